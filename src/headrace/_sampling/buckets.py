"""Groups an order by the sizes of `Buckets`, so that each training step has one of them.

Note [Buckets]: an epoch's order is sorted by bucket, and keeps its sequence within each. A sample's
position is where it then stands, so its random values and its stand-ins depend on no batch size or
rank. Each bucket is cut into training steps, and those are interleaved. A cursor counts the samples
of the training steps so far, dropped ones too, so within an epoch it holds for only one stride.

States and results rest on this order, so later releases must give the same.
"""

import logging
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import SourceError
from .._sources.base import Indices, part_of
from .._sources.fingerprint import fingerprint
from .._sources.members import Members
from .epochs import Request, Schedule
from .order import EpochOrder, Ordering
from .sizes.fields import Sizes

_log = logging.getLogger("headrace")

_STEP_STREAM = 1  # of random values; shuffle=True has 0
_AT_ONCE = 1 << 20  # samples, so that temporary arrays stay small


def assign(images: Sizes, sizes: Sequence[Sequence[int]]) -> NDArray[np.unsignedinteger[Any]]:
    """Each image's bucket. One of unknown size joins the fullest, which has stand-ins for it."""
    is_known = images[:, 0] > 0
    if not is_known.any():
        raise SourceError(
            "Buckets can read the size of none of the images. If only a Map can decode them, give "
            'the source the fields "width" and "height"'
        )
    heights, widths = np.array(sizes, float).T
    rising = np.argsort(heights / widths)
    # On a logarithmic scale, the middle of two ratios is their geometric mean. Squares of ratios
    # need no logarithm, whose last bit may differ between machines.
    middles = (
        heights[rising[1:]] * heights[rising[:-1]] / (widths[rising[1:]] * widths[rising[:-1]])
    )
    buckets = np.empty(len(images), np.min_scalar_type(len(sizes)))
    for start in range(0, len(images), _AT_ONCE):
        own = np.maximum(images[start : start + _AT_ONCE], 1).astype(float) ** 2
        squares = own[:, 0] / own[:, 1]
        lower, upper = middles.searchsorted(squares), middles.searchsorted(squares, "right")
        buckets[start : start + _AT_ONCE] = np.minimum(rising[lower], rising[upper])
    buckets[~is_known] = np.bincount(buckets[is_known]).argmax()
    return buckets


class TrainingSteps(NamedTuple):
    """Those of one epoch, in their order. Each array has a value for each."""

    order: EpochOrder  # sorted by bucket
    bounds: list[int]  # each bucket's first position, and then the length
    buckets: Indices
    starts: Indices  # the first position
    counts: Indices
    ends: Indices  # the cursor's position afterwards

    def taken_before(self, position: int) -> int:
        return int(self.ends.searchsorted(position, "right"))


class Grouping:
    """The buckets of a source's samples, and the training steps that they give each epoch."""

    def __init__(
        self, ordering: Ordering, seed: int, sizes: Sequence[Sequence[int]], images: Sizes
    ) -> None:
        self._ordering, self._seed, self.sizes = ordering, seed, sizes
        self._buckets = assign(images, sizes)
        self.counts = np.bincount(self._buckets, minlength=len(sizes))
        self.fingerprint = fingerprint(self._buckets)
        self._recent: tuple[tuple[int, int, bool], TrainingSteps] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_recent": None}

    def steps(self, epoch: int, schedule: Schedule) -> TrainingSteps:
        key = epoch, schedule.stride, schedule.last == "drop"
        if self._recent is None or self._recent[0] != key:
            self._recent = None  # frees its memory first
            self._recent = key, self._make(*key)
        return self._recent[1]

    def _make(self, epoch: int, stride: int, drops: bool) -> TrainingSteps:
        order = self._ordering[epoch]
        indices = order.at(np.arange(order.length))
        of_samples = self._buckets[indices]
        sorting = np.argsort(of_samples, kind="stable")  # a radix sort, for such small integers
        bounds = np.append(0, np.cumsum(np.bincount(of_samples, minlength=len(self.sizes))))
        starts = np.concatenate([np.arange(*own, stride) for own in pairwise(bounds.tolist())])
        if self._ordering.is_random_throughout:
            turns = np.arange(len(starts))
            _native.permute(turns, len(starts), self._seed, epoch, _STEP_STREAM)
        else:  # the sequence has a purpose, so a training step comes where its first sample does
            turns = np.argsort(sorting[starts])
        starts = starts[turns]
        buckets = part_of(bounds, starts)
        counts = np.minimum(bounds[buckets + 1] - starts, stride)
        ends = np.cumsum(counts)
        kept = counts == stride if drops else slice(None)
        ends = ends[kept]
        ends[-1:] = order.length  # so that an epoch's end is the same for any stride
        grouped = EpochOrder(order.length, indices[sorting].__getitem__)
        return TrainingSteps(
            grouped, bounds.tolist(), buckets[kept], starts[kept], counts[kept], ends
        )


def check_fits(bucket_counts: Indices, schedule: Schedule) -> None:
    if schedule.last == "drop" and (most := bucket_counts.max()) < schedule.stride:
        ranks = f" on each of {schedule.shard.world} ranks" if schedule.shard.world > 1 else ""
        raise ValueError(
            f'last="drop" leaves nothing, as the fullest bucket has {most} samples and batches '
            f"have {schedule.batch_size}{ranks}: lower batch_size, give Buckets fewer sizes, or "
            "use another last="
        )


def warn_of_lost_buckets(grouping: Grouping, schedule: Schedule) -> bool:
    """Warns if some samples are dropped in every epoch, and returns whether it has."""
    lost = np.flatnonzero((grouping.counts > 0) & (grouping.counts < schedule.stride))
    if schedule.last != "drop" or not len(lost):
        return False
    _log.warning(
        'last="drop" never gives the %d samples of the buckets %s, which each have fewer than a '
        "training step takes: leave those sizes out, and their samples join the nearest others",
        grouping.counts[lost].sum(),
        ", ".join(str(grouping.sizes[bucket]) for bucket in lost.tolist()),
    )
    return True


class BucketEpoch:
    def __init__(
        self, members: Members, steps: TrainingSteps, schedule: Schedule, start: int
    ) -> None:
        check_fits(np.diff(steps.bounds), schedule)
        self._members, self._steps, self._schedule = members, steps, schedule
        self._taken, self._count = steps.taken_before(start), len(steps.ends)

    def upcoming(self, block: bool) -> Request | None:
        if self._taken >= self._count:
            return None
        order, bounds, *columns = self._steps
        bucket, start, count, end = (column.item(self._taken) for column in columns)
        share = self._schedule.share(start, count)
        own = range(bounds[bucket], bounds[bucket + 1])
        return Request(self._members, order, *share, end, own, bucket=bucket)

    def advance(self) -> None:
        self._taken += 1

    def put_back(self, requests: list[Request]) -> None:
        self._taken -= len(requests)

    def close(self) -> None:
        self._taken = self._count = 0
