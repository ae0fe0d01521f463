"""Takes batches from the engine to the GPU. Only the consumer's thread calls CUDA."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from .driver import open_driver
from .stream import KernelStream, Lane, Slot, with_headroom


@dataclass
class Upload:
    """One batch's way to the GPU."""

    batch: _native.Batch
    slot: Slot
    loan: _native.Loan
    sent: bool = False
    images: Callable[[], list[Any]] | None = None


class Uploader:
    """The CPU makes uint8 images in a slot, and the GPU normalizes them."""

    packs = False

    def __init__(self, lane: Lane, channels_first: bool, left_to_cpu: str = "") -> None:
        self.lane, self._channels_first = lane, channels_first
        self.left_to_cpu = left_to_cpu  # why decoder="cuda" decodes no sample of this plan
        self._spare: deque[Slot] = deque()
        self._slot_size = 0  # unknown until a batch has been made, in ordinary memory
        self.waited_seconds = 0.0
        self.on_cpu: Counter[str] = Counter()

    def open(self, batch: _native.Batch) -> Upload:
        slot = self._spare.popleft() if self._spare else Slot()
        self._settle(slot)
        if len(slot.memory) < self._slot_size:
            slot = self.lane.new_slot(self._slot_size)
        return Upload(batch, slot, _native.Loan(batch, slot.memory))

    def upload(self, views: list[NDArray[Any]]) -> list[Any]:
        """For images that were made elsewhere."""
        bounds = np.cumsum([0, *(-(-images.nbytes // 64) * 64 for images in views)]).tolist()
        slot = self._spare.popleft() if len(self._spare) > 1 else Slot()  # two take turns
        self._settle(slot)
        if len(slot.memory) < bounds[-1]:
            slot = self.lane.new_slot(bounds[-1])
        stacks = [(offset, images.shape) for offset, images in zip(bounds, views, strict=False)]
        for images, (offset, shape) in zip(views, stacks, strict=True):
            np.ndarray(shape, images.dtype, slot.memory, offset)[...] = images
        self._spare.append(slot)
        return self.lane.upload_images(slot, stacks)

    def reopen(self, upload: Upload) -> None:
        """Before some of its samples are made again."""
        self._settle(upload.slot)
        upload.sent, upload.images = False, None

    def send(self, upload: Upload, whole: bool) -> None:
        """Queues the GPU's work for a batch that the CPU has finished, unless it is queued."""
        if upload.sent:
            return
        if (needed := upload.loan.room_needed()) > len(upload.slot.memory):
            self._slot_size = max(self._slot_size, with_headroom(needed) if self.packs else needed)
            slot = self.lane.new_slot(self._slot_size)
            upload.loan.move_to(slot.memory)
            upload.slot = slot
        upload.images = self._queue(upload, whole)
        upload.sent = True

    def doubts(self, upload: Upload, whole: bool) -> list[int]:
        """The slots that the CPU must make again."""
        return []

    def collect(self, upload: Upload) -> list[Any]:
        """The images of each view."""
        self.send(upload, whole=True)
        self.on_cpu.update(upload.loan.reasons_for_cpu())
        assert upload.images
        return upload.images()

    def release(self, upload: Upload) -> None:
        """Calls no CUDA, because the garbage collector may be the caller."""
        upload.loan.end()
        self._spare.append(upload.slot)
        upload.slot, upload.images = Slot(), None

    def close(self) -> None:
        self._spare.clear()
        self.lane.close()

    def _settle(self, slot: Slot) -> None:
        start = perf_counter()
        slot.settle()
        self.waited_seconds += perf_counter() - start

    def _queue(self, upload: Upload, whole: bool) -> Callable[[], list[Any]] | None:
        images = self.lane.upload_images(upload.slot, upload.batch.stacks(self._channels_first))
        return lambda: images


class KernelUploader(Uploader):
    """The CPU packs a packed_batch in a slot, and our kernels make the images."""

    packs = True
    lane: KernelStream

    def __init__(self, lane: KernelStream, channels_first: bool, left_to_cpu: str = "") -> None:
        super().__init__(lane, channels_first, left_to_cpu)
        self._driver = open_driver(lane.ordinal)
        values = lane.kernel_format.values
        self._bits = values.view(f"u{values.itemsize}").astype(np.uint32)
        self._value_bytes = values.itemsize

    def doubts(self, upload: Upload, whole: bool) -> list[int]:
        self.send(upload, whole)
        self._settle(upload.slot)
        return upload.loan.take_doubts()

    def _queue(self, upload: Upload, whole: bool) -> Callable[[], list[Any]] | None:
        """A batch that isn't whole is only checked: its size may be a damaged header's claim."""
        lane, slot = self.lane, upload.slot
        size, reply_size, scratch_size, launches = upload.loan.seal(
            self._bits, self._value_bytes, self._channels_first, not whole
        )
        if not launches:
            return None
        out, images = 0, None
        if whole:
            [(_, shape)] = upload.batch.stacks(self._channels_first)
            out, images = lane.new_images(slot, shape)
        scratch = lane.scratch(scratch_size)
        packed_batch = lane.upload(slot, size)
        for kernel, tiles, threads, *entries in launches:
            self._driver.launch(
                kernel, tiles, threads, lane.stream, (packed_batch, scratch, out, *entries)
            )
        lane.download(slot, reply_size)
        return (lambda: [images()]) if images else None
