"""The streams for JAX, which stages uploads in pinned memory and on a stream of its own."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from ... import _native
from ..._errors import Error
from .driver import Block, Event, open_driver
from .stream import Format, Shape, Stacks, StagingBuffer, with_headroom


def gpus() -> list[Any]:
    try:
        return list(jax.local_devices(backend="cuda"))
    except RuntimeError as error:
        raise Error(f'device="cuda", but JAX found no GPU: {error}') from None


def gpu_count() -> int:
    return len(gpus())


def current_index() -> int:
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    return gpus().index(default) if default in gpus() else 0


def open_stream(index: int, formats: list[Format], for_kernels: bool) -> "JaxStream":
    return (JaxKernelStream if for_kernels else JaxStream)(index, formats)


@functools.partial(jax.jit, static_argnums=2)
def _look_up(values: Any, levels: Any, channels_first: bool) -> tuple[Any, Any]:
    """Normalizes by table. Also returns a marker to wait on, as the user may delete the images."""
    if values is None:  # the CPU has made them
        return levels, levels.ravel()[0]
    channels = np.arange(levels.shape[-3 if channels_first else -1])
    images = values[channels[:, None, None] if channels_first else channels, levels]
    return images, levels.ravel()[0]


class JaxStream:
    def __init__(self, index: int, formats: list[Format]) -> None:
        self.index, self._device = index, gpus()[index]
        self._formats = formats
        self._tables = [
            jax.device_put(values.view(jax.numpy.dtype(dtype)), self._device) if as_levels else None
            for dtype, _, values, as_levels in formats
        ]

    def new_buffer(self, size: int) -> StagingBuffer:
        return StagingBuffer(np.empty(size, np.uint8))

    def upload_images(self, buffer: StagingBuffer, stacks: Stacks) -> list[Any]:
        made = []
        for format, table, (offset, shape) in zip(self._formats, self._tables, stacks, strict=True):
            dtype = jax.numpy.dtype("uint8" if format.as_levels else format.dtype)
            staged = jax.device_put(np.ndarray(shape, dtype, buffer.memory, offset), self._device)
            made.append(_look_up(table, staged, format.channels_first))
        markers = [marker for _, marker in made]
        buffer.wait = lambda: [marker.block_until_ready() for marker in markers]
        return [images for images, _ in made]

    def hand_over(self, values: dict[str, Any]) -> dict[str, Any]:
        def holds_arrays(value: Any) -> bool:
            if not isinstance(value, list):
                return isinstance(value, jax.Array)
            # A sample's list of images may be empty.
            first = next((item for item in value if not isinstance(item, list) or item), None)
            return holds_arrays(first)

        arrays = {name: value for name, value in values.items() if holds_arrays(value)}
        return values | dict(jax.device_put(arrays, self._device))

    def read_back(self, images: Any) -> bytes:
        return np.asarray(images).tobytes()

    def close(self) -> None:
        pass


class _Owner(NamedTuple):
    """A staging buffer's GPU memory, and its own event, so a wait excludes later batches."""

    blocks: dict[str, Block]
    event: Event


class JaxKernelStream(JaxStream):
    """Uses our own stream and memory, as JAX exposes none. JAX normalizes the kernels' uint8."""

    def __init__(self, index: int, formats: list[Format]) -> None:
        super().__init__(index, formats)
        [format] = formats
        levels = np.tile(np.arange(256, dtype=np.uint8), (len(format.values), 1))
        self.kernel_format = Format("uint8", format.channels_first, levels)
        self._driver = open_driver(self._device.local_hardware_id)
        self.ordinal, self.handle = self._driver.ordinal, self._driver.stream
        self._blocks: dict[str, Block] = {}

    def _block(self, blocks: dict[str, Block], name: str, size: int) -> Block:
        if name not in blocks or blocks[name].size < size:
            blocks.pop(name, None)
            blocks[name] = self._driver.allocate(with_headroom(size))
        return blocks[name]

    def new_buffer(self, size: int) -> StagingBuffer:
        return StagingBuffer(
            self._driver.allocate_pinned(size), owner=_Owner({}, self._driver.new_event())
        )

    def upload(self, buffer: StagingBuffer, size: int) -> int:
        uploaded = self._block(self._blocks, "uploaded", size)
        self._driver.upload(uploaded, buffer.memory[:size])
        buffer.wait = self._driver.mark(buffer.owner.event)
        return uploaded.address

    def download(self, buffer: StagingBuffer, size: int) -> None:
        self._driver.download(buffer.memory[:size], self._blocks["uploaded"])
        buffer.wait = self._driver.mark(buffer.owner.event)

    def scratch(self, size: int) -> int:
        return self._block(self._blocks, "scratch", size).address

    def new_images(self, buffer: StagingBuffer, shape: Shape) -> tuple[int, Callable[[], Any]]:
        block = self._block(buffer.owner.blocks, "images", math.prod(shape))
        block.wait_for_readers()

        def images() -> Any:
            exported = _native.device_array(block.address, shape, self.ordinal)
            levels = jax.dlpack.from_dlpack(exported, copy=False)
            made, marker = _look_up(self._tables[0], levels, self.kernel_format.channels_first)
            block.readers.append(marker.block_until_ready)
            return made

        return block.address, images

    def close(self) -> None:
        self._blocks.clear()
        self._driver.free_unused()
