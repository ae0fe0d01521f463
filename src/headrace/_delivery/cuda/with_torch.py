"""The CUDA stream for torch. All memory comes from torch's stream-aware allocator."""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .stream import Format, Shape, Stacks, StagingBuffer, with_headroom

_VALUES_AT_ONCE = 2**24  # each takes four bytes of scratch while it is looked up


def _is_small(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_cuda and value.numel() < 2**14


def gpu_count() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def current_index() -> int:
    return torch.cuda.current_device()


def open_stream(index: int, formats: list[Format], for_kernels: bool) -> "TorchStream":
    return TorchStream(index, formats)


@functools.cache
def side_stream(index: int) -> torch.cuda.Stream:
    """One stream for all loaders, since torch reuses freed memory only on its own stream."""
    # With a high priority, a batch's few kernels don't queue behind a whole training step.
    return torch.cuda.Stream(torch.device("cuda", index), priority=-1)  # type: ignore[no-untyped-call]


class TorchStream:
    def __init__(self, index: int, formats: list[Format]) -> None:
        self.index = self.ordinal = index
        self._formats = formats
        self._device = torch.device("cuda", index)
        self._stream = side_stream(index)
        self.handle: int = self._stream.cuda_stream
        self._blocks: dict[str, torch.Tensor] = {}
        with self._active():
            self._tables = [
                self._moved(torch.tensor(values, device="cpu").view(getattr(torch, dtype)))
                for dtype, _, values, _ in formats
            ]
            self._channel_starts = self._moved(
                torch.arange(0, 4 * 256, 256, dtype=torch.int32, device="cpu")
            )

    @property
    def kernel_format(self) -> Format:
        return self._formats[0]

    @contextmanager
    def _active(self) -> Iterator[None]:
        # Tensors made in inference mode could not be written, or trained on, outside it.
        # Without the device's guard, leaving the stream could start a context on another GPU.
        device, stream = torch.cuda.device(self._device), torch.cuda.stream
        with torch.inference_mode(False), device, stream(self._stream):
            yield

    def _moved(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.pin_memory().to(self._device, non_blocking=True)

    def _block(self, name: str, size: int) -> torch.Tensor:
        """A named GPU buffer. Only this stream uses it, so every batch can reuse it."""
        if name not in self._blocks or len(self._blocks[name]) < size:
            self._blocks.pop(name, None)
            self._blocks[name] = torch.empty(
                with_headroom(size), dtype=torch.uint8, device=self._device
            )
        return self._blocks[name][:size]

    def _copy(self, to: torch.Tensor, source: torch.Tensor, buffer: StagingBuffer) -> None:
        to.copy_(source, non_blocking=True)
        copied = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
        copied.record(self._stream)
        buffer.wait = copied.synchronize

    def new_buffer(self, size: int) -> StagingBuffer:
        with self._active():
            pinned = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        return StagingBuffer(pinned.numpy(), pinned)

    def upload_images(self, buffer: StagingBuffer, stacks: Stacks) -> list[torch.Tensor]:
        views = []
        with self._active():
            for format, table, (at, shape) in zip(self._formats, self._tables, stacks, strict=True):
                images = torch.empty(shape, dtype=table.dtype, device=self._device)
                looks_up = format.as_levels and table.dtype != torch.uint8
                if looks_up:
                    uploaded = self._block("uploaded", math.prod(shape))
                else:
                    uploaded = images.view(-1).view(torch.uint8)
                self._copy(uploaded, buffer.owner[at : at + len(uploaded)], buffer)
                if looks_up:
                    self._look_up(table, uploaded.view(shape), images)
                views.append(images)
        return views

    def _look_up(self, table: torch.Tensor, levels: torch.Tensor, images: torch.Tensor) -> None:
        if self.kernel_format.channels_first:
            starts = self._channel_starts[: levels.shape[-3]].view(-1, 1, 1)
        else:
            starts = self._channel_starts[: levels.shape[-1]]
        samples = max(_VALUES_AT_ONCE // levels[0].numel(), 1)
        for first in range(0, len(levels), samples):
            part, out = levels[first : first + samples], images[first : first + samples]
            indices = self._block("scratch", 4 * part.numel()).view(torch.int32)
            torch.add(part, starts, out=indices.view(part.shape))
            torch.index_select(table.view(-1), 0, indices, out=out.view(-1))

    def upload(self, buffer: StagingBuffer, size: int) -> int:
        with self._active():
            uploaded = self._block("uploaded", size)
            self._copy(uploaded, buffer.owner[:size], buffer)
        return uploaded.data_ptr()

    def download(self, buffer: StagingBuffer, size: int) -> None:
        with self._active():
            self._copy(buffer.owner[:size], self._block("uploaded", size), buffer)

    def scratch(self, size: int) -> int:
        with self._active():
            return self._block("scratch", size).data_ptr()

    def new_images(self, buffer: StagingBuffer, shape: Shape) -> tuple[int, Callable[[], Any]]:
        with self._active():
            images = torch.empty(shape, dtype=self._tables[0].dtype, device=self._device)
        return images.data_ptr(), lambda: images

    def hand_over(self, values: dict[str, Any]) -> dict[str, Any]:
        consumer = torch.cuda.current_stream(self._device)
        with self._active():
            moved = {name: self._for_consumer(value, consumer) for name, value in values.items()}
        consumer.wait_stream(self._stream)
        return moved

    def _for_consumer(self, value: Any, consumer: torch.cuda.Stream) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], torch.Tensor | list):
            if not all(map(_is_small, value)) or len({item.dtype for item in value}) > 1:
                return [self._for_consumer(item, consumer) for item in value]
            joined = torch.cat([item.reshape(-1) for item in value])  # for one copy
            parts = self._for_consumer(joined, consumer).split([item.numel() for item in value])
            return [part.view(item.shape) for part, item in zip(parts, value, strict=True)]
        if not isinstance(value, torch.Tensor):
            return value
        moved = value if value.is_cuda else self._moved(value)
        # Otherwise its memory could serve a later batch while the consumer still reads it.
        moved.record_stream(consumer)
        return moved

    def read_back(self, images: torch.Tensor) -> bytes:
        return images.cpu().view(torch.uint8).numpy().tobytes()

    def close(self) -> None:
        self._blocks.clear()
