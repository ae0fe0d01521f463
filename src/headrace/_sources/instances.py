"""Instance masks in COCO's forms, which are drawn only when their pixels are needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .base import Sample


@dataclass(frozen=True, slots=True)
class InstanceMasks:
    """A (K, H, W) stack. Each instance is a list of polygons, or a run-length code."""

    size: tuple[int, int]
    segmentations: Sequence[Any]

    def __len__(self) -> int:
        return len(self.segmentations)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), *self.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        instances = self.to_native()
        instances.draw(masks := np.empty(self.shape, np.uint8))
        return np.asarray(masks, dtype)

    def to_native(self) -> _native.Instances:
        """Raises `SampleFailure`."""
        instances = _native.Instances(*self.size)
        for number, segmentation in enumerate(self.segmentations):
            try:
                self._add(instances, segmentation)
            except (KeyError, OverflowError, TypeError, ValueError):
                raise _native.SampleFailure(
                    f'instance {number} must be polygons, or a dict of "size" and "counts", not '
                    f"{repr(segmentation)[:80]}"
                ) from None
            except _native.SampleFailure as failure:
                raise _native.SampleFailure(f"instance {number}: {failure}") from None
        return instances

    def _add(self, instances: _native.Instances, segmentation: Any) -> None:
        if not isinstance(segmentation, Mapping):
            is_bare = len(segmentation) and isinstance(segmentation[0], Number)
            polygons = [segmentation] if is_bare else segmentation
            instances.add_polygons([np.ascontiguousarray(p, np.float64) for p in polygons])
        elif (size := tuple(map(int, segmentation["size"]))) != self.size:
            raise _native.SampleFailure(
                f"its run-length code is for the size {size}, but the image's is {self.size}"
            )
        elif isinstance(counts := segmentation["counts"], str | bytes):
            instances.add_compressed(counts.encode() if isinstance(counts, str) else counts)
        else:
            instances.add_runs(np.ascontiguousarray(counts, np.int64))


def with_drawn_masks(sample: Sample) -> Sample:
    """The sample with arrays in place of its `InstanceMasks`, for a user's own code."""
    drawn = {}
    for name, value in sample.items():
        try:
            if isinstance(value, InstanceMasks):
                drawn[name] = np.asarray(value)
        except _native.SampleFailure as failure:
            raise _native.SampleFailure(f"its {name!r}: {failure}") from None
    return sample | drawn if drawn else sample
