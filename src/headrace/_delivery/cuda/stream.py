"""What a framework lends the loader on one GPU: a side stream, and memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Shape = list[int]
Stacks = list[tuple[int, Shape]]  # each view's offset and shape


class Format(NamedTuple):
    dtype: str
    channels_first: bool
    values: NDArray[Any]  # (4, 256): what each level of each channel becomes; bfloat16 as its bits
    as_levels: bool = True  # or else the CPU has made the values


@dataclass
class StagingBuffer:
    """Host memory from which one batch is uploaded."""

    memory: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    owner: Any = None  # the stream's own object for this buffer, such as a pinned tensor
    # Waits until no queued work uses the memory.
    wait: Callable[[], object] = lambda: None


class CudaStream(Protocol):
    """All of its work is queued in order. A call that uses a buffer renews `wait`."""

    index: int  # in the framework's numbering

    def new_buffer(self, size: int) -> StagingBuffer: ...

    def upload_images(self, buffer: StagingBuffer, stacks: Stacks) -> list[Any]:
        """Uploads the buffer's images, and returns each view in its format."""

    def hand_over(self, values: dict[str, Any]) -> dict[str, Any]:
        """Moves arrays to the GPU, and makes all of them safe for the consumer to use."""

    def read_back(self, images: Any) -> bytes: ...

    def close(self) -> None: ...


class KernelStream(CudaStream, Protocol):
    """A stream on which our own kernels run. Addresses are the GPU's."""

    ordinal: int  # in the driver's numbering
    handle: int
    kernel_format: Format  # in which kernels write

    def upload(self, buffer: StagingBuffer, size: int) -> int: ...

    def download(self, buffer: StagingBuffer, size: int) -> None:
        """Copies the start of the last upload back."""

    def scratch(self, size: int) -> int: ...

    def new_images(self, buffer: StagingBuffer, shape: Shape) -> tuple[int, Callable[[], Any]]:
        """The output's address, and a function that gives the images after `buffer.wait()`."""


def with_headroom(size: int) -> int:
    """Adds a quarter, because packed batches vary in size and reallocating is slow."""
    return size + size // 4
