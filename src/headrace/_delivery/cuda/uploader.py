"""The backends that take batches to a GPU. Only the consumer's thread calls CUDA.

Note [Replies]: with `decoder="cuda"`, only the GPU notices some kinds of damage in a JPEG, so a
batch can't be handed over until the GPU has replied. That reply is never read right after its
launch. The next batch is launched first, so the reply has had a whole batch's time to arrive.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._steps.plan import Plan
from ..backend import Backend
from .driver import open_driver
from .stream import CudaStream, KernelStream, StagingBuffer, with_headroom


@dataclass
class Upload:
    """The state of one batch's upload."""

    buffer: StagingBuffer
    loan: _native.Loan
    sent: bool = False
    images: Callable[[], list[Any]] | None = None


class Uploader(Backend):
    """The CPU makes uint8 images in a staging buffer, and the GPU normalizes them."""

    batches_ahead = 1

    def __init__(self, stream: CudaStream, plan: Plan, layout: str, left_to_cpu: str = "") -> None:
        """`left_to_cpu` says why decoder="cuda" decodes no sample of this plan."""
        # Ragged images are finished on the CPU, and go up like any other field.
        super().__init__(plan, layout, as_levels=bool(plan.final) and not plan.ragged)
        self.stream, self.device, self._left_to_cpu = stream, stream.index, left_to_cpu
        self._uploads: dict[int, Upload] = {}
        self._spare: deque[StagingBuffer] = deque()
        self._buffer_size = 0  # unknown until a batch has been made, in ordinary memory

    def start(self, batch: _native.Batch) -> None:
        if upload := self._uploads.get(batch.id):
            self._wait_for(upload.buffer)
            upload.sent, upload.images = False, None
        elif self.as_levels:
            buffer = self._take_buffer(self._buffer_size)
            self._uploads[batch.id] = Upload(buffer, _native.Loan(batch, buffer.memory))

    def _take_buffer(self, size: int, others: int = 0) -> StagingBuffer:
        """Reuses the oldest spare buffer, unless only `others` are left: those may be in use."""
        buffer = self._spare.popleft() if len(self._spare) > others else StagingBuffer()
        self._wait_for(buffer)
        return buffer if len(buffer.memory) >= size else self.stream.new_buffer(size)

    def upload(self, views: list[NDArray[Any]]) -> list[Any]:
        bounds = np.cumsum([0, *(-(-images.nbytes // 64) * 64 for images in views)]).tolist()
        buffer = self._take_buffer(bounds[-1], others=1)
        stacks = [(at, list(images.shape)) for at, images in zip(bounds, views, strict=False)]
        for images, (offset, shape) in zip(views, stacks, strict=True):
            np.ndarray(shape, images.dtype, buffer.memory, offset)[...] = images
        self._spare.append(buffer)
        return self.stream.upload_images(buffer, stacks)

    def send(self, batch: _native.Batch, *, is_whole: bool = True) -> None:
        if not (upload := self._uploads.get(batch.id)) or upload.sent:
            return
        if (size := upload.loan.room_needed()) > len(upload.buffer.memory):
            self._buffer_size = max(self._buffer_size, with_headroom(size) if self.packs else size)
            buffer = self.stream.new_buffer(self._buffer_size)
            upload.loan.move_to(buffer.memory)
            upload.buffer = buffer
        upload.images = self._queue(batch, upload, is_whole)
        upload.sent = True

    def images(self, batch: _native.Batch) -> list[Any]:
        self.send(batch)
        images = self._uploads[batch.id].images
        assert images
        return images()

    def release(self, batch: _native.Batch) -> None:
        """Calls no CUDA, because the garbage collector may be the caller."""
        if upload := self._uploads.pop(batch.id, None):
            upload.loan.end()
            self._spare.append(upload.buffer)

    def hand_over(self, batch: dict[str, Any], size: int) -> dict[str, Any]:
        if self._left_to_cpu:
            self.on_cpu[self._left_to_cpu] += size
        # "_index" is for looking samples up, which happens on the CPU.
        return batch | self.stream.hand_over({k: v for k, v in batch.items() if k != "_index"})

    def close(self) -> None:
        self._uploads.clear()
        self._spare.clear()
        self.stream.close()

    def _wait_for(self, buffer: StagingBuffer) -> None:
        start = perf_counter()
        buffer.wait()
        self.waited_seconds += perf_counter() - start

    def _queue(
        self, batch: _native.Batch, upload: Upload, is_whole: bool
    ) -> Callable[[], list[Any]] | None:
        images = self.stream.upload_images(upload.buffer, batch.stacks(self.channels_first))
        return lambda: images


class KernelUploader(Uploader):
    """The CPU packs a batch in a staging buffer, and our kernels make the images."""

    packs, batches_ahead = True, 2  # see Note [Replies]
    stream: KernelStream

    def __init__(
        self, stream: KernelStream, plan: Plan, layout: str, left_to_cpu: str = ""
    ) -> None:
        super().__init__(stream, plan, layout, left_to_cpu)
        self._driver = open_driver(stream.ordinal)
        values = stream.kernel_format.values
        self._bits = values.view(f"u{values.itemsize}").astype(np.uint32)
        self._value_bytes = values.itemsize

    def decode_failures(self, batch: _native.Batch, *, is_whole: bool) -> list[int]:
        self.send(batch, is_whole=is_whole)
        upload = self._uploads[batch.id]
        self._wait_for(upload.buffer)
        return upload.loan.take_decode_failures()

    def images(self, batch: _native.Batch) -> list[Any]:
        self.on_cpu.update(self._uploads[batch.id].loan.reasons_for_cpu())
        return super().images(batch)

    def _queue(
        self, batch: _native.Batch, upload: Upload, is_whole: bool
    ) -> Callable[[], list[Any]] | None:
        """Uploads the packed batch and launches the kernels.

        A batch that isn't whole is only checked, since its size may come from a damaged header.
        """
        stream, buffer = self.stream, upload.buffer
        size, reply_size, scratch_size, launches = upload.loan.seal(
            self._bits, self._value_bytes, self.channels_first, not is_whole
        )
        if not launches:
            return None
        out, images = 0, None
        if is_whole:
            [(_, shape)] = batch.stacks(self.channels_first)
            out, images = stream.new_images(buffer, shape)
        scratch = stream.scratch(scratch_size)
        packed = stream.upload(buffer, size)
        for kernel, tiles, threads, *entries in launches:
            arguments = packed, scratch, out, *entries
            self._driver.launch(kernel, tiles, threads, stream.handle, arguments)
        stream.download(buffer, reply_size)
        return (lambda: [images()]) if images else None
