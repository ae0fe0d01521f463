"""Where a batch's images are finished. `cuda/uploader.py` has the backends for a GPU."""

from collections import Counter
from typing import Any

import numpy as np

from .. import _native
from .._steps.plan import Plan


class Backend:
    """The CPU backend, and the base of the others. The engine has done its work already."""

    device: int | None = None  # the GPU's number
    packs = False  # the engine only packs the images, for the device to render
    batches_ahead = 0  # how many batches the device works on before they are asked for
    waited_seconds = 0.0  # for the device

    def __init__(self, plan: Plan, layout: str, *, as_levels: bool = False) -> None:
        """With `as_levels`, the images stay uint8, and somebody else normalizes them."""
        self.as_levels, self.channels_first = as_levels, layout == "CHW"
        self.on_cpu: Counter[str] = Counter()  # images left to the CPU, by reason
        self._dtypes = [
            np.dtype(np.uint8) if as_levels and not view.needs_floats else view.stored_dtype
            for view in plan.views
        ]

    def start(self, batch: _native.Batch) -> None:
        """Is called before any of a batch's slots are made, or made again."""

    def send(self, batch: _native.Batch) -> None:
        """Queues the device's work on a batch that the engine has made without errors."""

    def decode_failures(self, batch: _native.Batch, *, is_whole: bool) -> list[int]:
        """The slots that the engine must make again, because the device could not."""
        return []

    def images(self, batch: _native.Batch) -> list[Any]:
        """A stack for each view."""
        return self.arrays(batch.images(), batch.stacks(self.channels_first))

    def arrays(self, memory: Any, stacks: list[tuple[int, list[int]]]) -> list[Any]:
        return [
            np.ndarray(shape, dtype, memory, offset)
            for dtype, (offset, shape) in zip(self._dtypes, stacks, strict=True)
        ]

    def release(self, batch: _native.Batch) -> None:
        pass

    def upload(self, views: list[Any]) -> list[Any]:
        """Moves image stacks that Ray's workers made to the device."""
        return views

    def hand_over(self, batch: dict[str, Any], size: int) -> dict[str, Any]:
        """Moves the framework's arrays to the device."""
        return batch

    def close(self) -> None:
        pass
