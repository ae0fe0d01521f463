"""The few calls that we make to CUDA's driver, all in a GPU's primary context."""

import ctypes
import functools
import importlib
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import Error
from .kernels import compile_kernels

Wait = Callable[[], object]

# Each kernel takes the packed batch, the scratch, the images, and its entries' offset and number.
_PARAMETERS = (*[ctypes.c_uint64] * 4, ctypes.c_uint32)


@dataclass
class Block:
    """A block of GPU memory. `readers` wait for work on other streams that may still read it."""

    address: int
    size: int
    readers: list[Wait] = field(default_factory=list)

    def wait_for_readers(self) -> None:
        while self.readers:
            self.readers.pop()()


@dataclass
class Event:
    handle: Any


class Driver:
    def __init__(self, ordinal: int) -> None:
        self.ordinal = ordinal
        self._api = api = importlib.import_module("cuda.bindings.driver")
        self._call("cuInit", 0)
        device = self._call("cuDeviceGet", ordinal)
        self._context = self._call("cuDevicePrimaryCtxRetain", device)
        major, minor = (
            self._call("cuDeviceGetAttribute", attribute, device)
            for attribute in (
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        cubin = compile_kernels(f"sm_{major}{minor}").cubin
        self._module = self._run("cuModuleLoadData", cubin)
        self._functions: dict[str, Any] = {}
        # Finalizers only list memory here: they may run at any time, even in CUDA graph capture.
        self._unused: list[tuple[str, Block]] = []
        self._spare_events: list[Any] = []

    def _call(self, name: str, *arguments: Any) -> Any:
        status, *results = getattr(self._api, name)(*arguments)
        if status != self._api.CUresult.CUDA_SUCCESS:
            raise Error(f"CUDA's {name} failed on GPU {self.ordinal}: {status.name}")
        return results[0] if results else None

    @contextmanager
    def _current(self) -> Iterator[None]:
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")

    def _run(self, name: str, *arguments: Any) -> Any:
        with self._current():
            return self._call(name, *arguments)

    def launch(
        self, kernel: str, tiles: int, threads: int, stream: int, arguments: tuple[int, ...]
    ) -> None:
        if kernel not in self._functions:
            self._functions[kernel] = self._run(
                "cuModuleGetFunction", self._module, kernel.encode()
            )
        geometry = (tiles, 1, 1, threads, 1, 1, 0)
        function = self._functions[kernel]
        self._run("cuLaunchKernel", function, *geometry, stream, (arguments, _PARAMETERS), 0)

    # The rest is for frameworks that lend no stream or memory.

    @functools.cached_property
    def stream(self) -> int:
        flags = self._api.CUstream_flags.CU_STREAM_NON_BLOCKING
        return int(self._run("cuStreamCreateWithPriority", flags, -1))

    def new_event(self) -> Event:
        flags = self._api.CUevent_flags
        sleeps = flags.CU_EVENT_BLOCKING_SYNC | flags.CU_EVENT_DISABLE_TIMING
        spare = self._spare_events
        event = Event(spare.pop() if spare else self._run("cuEventCreate", sleeps))
        weakref.finalize(event, spare.append, event.handle)
        return event

    def mark(self, event: Event) -> Wait:
        """Records the event. Returns a function that waits for its latest recording."""
        self._run("cuEventRecord", event.handle, self.stream)
        return lambda: self._run("cuEventSynchronize", event.handle)

    def allocate(self, size: int) -> Block:
        self.free_unused()
        block = Block(int(self._run("cuMemAlloc", size)), size)
        remains = Block(block.address, size, block.readers)
        weakref.finalize(block, self._unused.append, ("cuMemFree", remains))
        return block

    def allocate_pinned(self, size: int) -> NDArray[np.uint8]:
        self.free_unused()
        address = int(self._run("cuMemHostAlloc", size, 0))
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, self._unused.append, ("cuMemFreeHost", Block(address, size)))
        return np.ctypeslib.as_array(memory)

    def free_unused(self) -> None:
        while self._unused:
            free, block = self._unused.pop()
            self.mark(self.new_event())()
            block.wait_for_readers()
            self._run(free, block.address)

    def upload(self, to: Block, pinned: NDArray[np.uint8]) -> None:
        self._run("cuMemcpyHtoDAsync", to.address, pinned.ctypes.data, len(pinned), self.stream)

    def download(self, pinned: NDArray[np.uint8], source: Block) -> None:
        self._run("cuMemcpyDtoHAsync", pinned.ctypes.data, source.address, len(pinned), self.stream)


open_driver = functools.cache(Driver)
