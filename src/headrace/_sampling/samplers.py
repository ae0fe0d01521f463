"""The ways to go through a source: by index, shard by shard, or as a stream yields it."""

import logging
from functools import cached_property
from typing import Any, NoReturn, Protocol

import numpy as np

from .._errors import Error, SourceError
from .._io.url import Url
from .._sources.fingerprint import fingerprint
from .._sources.members import members_of
from .._sources.samples import to_source
from .._sources.source import BuiltinSource, InShards
from .._sources.stream import Stream
from .._steps.plan import Plan
from .buckets import BucketEpoch, Grouping, TrainingSteps, check_fits, warn_of_lost_buckets
from .epochs import Epoch, IndexedEpoch, Schedule, StreamedEpoch
from .order import Order, OrderFunction, Ordering, Repeated, Weighted, warn_if_cache_thrashes
from .peers import PeerCheck, Shuffle, check_same_buckets
from .progress import Cursor
from .ranks import RankShare
from .shard_buffers import BufferedEpoch
from .shard_shuffle import Line, ShardShuffle
from .sizes import image_sizes
from .state import Origin, check_stride

_log = logging.getLogger("headrace")


class Sampler(Protocol):
    """Its `repr` is that of the user's source."""

    source: BuiltinSource  # empty for a stream, whose requests each bring their own

    def batches_left(self, cursor: Cursor, schedule: Schedule) -> int:
        """In the cursor's epoch. Raises if the cursor does not hold for this schedule."""

    def origin(self) -> Origin: ...

    def describe(self, shard: RankShare) -> list[str]:
        """Lines for `explain`, about what reading in this order costs."""

    def open_epoch(self, cursor: Cursor, schedule: Schedule) -> Epoch: ...

    def peek_epoch(self, cursor: Cursor, schedule: Schedule) -> tuple[Epoch, int]:
        """The next batch's epoch, and its number. A later loop still gets all its samples."""

    def check_peers(self, epoch: int, shard: RankShare, *, is_given: bool) -> PeerCheck: ...

    def close(self) -> None: ...


def make_sampler(
    source: Any,
    seed: int,
    shuffle: bool,
    order: Order,
    schedule: Schedule,
    *,
    plan: Plan,
    prefetch: int,
    has_workers: bool,
) -> Sampler:
    """`schedule` has the rank that the user gave, or else that of a lone process."""
    if plan.buckets:
        if isinstance(source, Stream):
            raise ValueError(
                "Buckets needs all images' sizes beforehand, so it takes no Stream: give the "
                "loader a source with a length, such as a WebDataset or a list"
            )
        if isinstance(order, ShardShuffle):
            raise ValueError(
                "Buckets picks each batch's samples from all shards, so it takes no ShardShuffle: "
                "pass shuffle=True, or for compressed shards order=BlockShuffle(source)"
            )
        return BucketSampler(to_source(source), seed, shuffle, order, schedule, plan)
    if not isinstance(source, Stream):
        if not isinstance(order, ShardShuffle):
            return IndexedSampler(to_source(source), seed, shuffle, order, schedule)
        if has_workers:
            raise ValueError("workers take any batch that is due, so they take no ShardShuffle")
        return ShardSampler(to_source(source), seed, order, schedule)
    if shuffle or order is not None:
        raise ValueError("a Stream is read in order: it takes no shuffle or order")
    if schedule.shard.world > 1 and source.sharded is None:
        raise ValueError("with shard=, a Stream needs sharded=True or sharded=False")
    if has_workers:
        raise ValueError("workers read the source themselves: they take no Stream")
    return StreamSampler(source, prefetch)


def _with_batches(sampler: Sampler, cursor: Cursor, schedule: Schedule) -> Cursor:
    """Moves on from the very end of an epoch, where set_epoch may have kept the cursor."""
    return cursor if sampler.batches_left(cursor, schedule) else Cursor(cursor.epoch + 1)


class IndexedSampler:
    def __init__(
        self,
        source: BuiltinSource,
        seed: int,
        shuffle: bool,
        order: OrderFunction | Repeated | None,
        schedule: Schedule,
    ) -> None:
        if len(source) == 0:
            raise SourceError(f"the source has no samples: {source!r}")
        self.source, self._seed = source, seed
        self._ordering = Ordering(len(source), seed, shuffle, order)
        self._order = order
        self._may_thrash = (shuffle or order is not None) and not warn_if_cache_thrashes(
            source, order
        )
        if order is None:
            schedule.check_fits(len(source))

    def __repr__(self) -> str:
        return repr(self.source)

    def batches_left(self, cursor: Cursor, schedule: Schedule) -> int:
        return len(schedule.batch_starts(self._ordering[cursor.epoch].length, cursor.position))

    def origin(self) -> Origin:
        source = self.source
        return Origin(self._seed, source, lambda: source._fingerprint, self._ordering.fingerprint)

    def describe(self, shard: RankShare) -> list[str]:
        members, requests, is_remote = members_of(self.source), 0, False
        counts = (
            np.diff(members.starts)
            if members.picked is None
            else np.histogram(members.picked, members.starts)[0]
        )
        for number, own in members.stored.items():
            if isinstance(own, InShards) and any(isinstance(path, Url) for path in own._paths):
                requests += int(counts[number]) * own._requests_for_a_sample()
                is_remote = True
        if not is_remote:
            return []
        if isinstance(self._order, Repeated | Weighted):
            requests = requests * self._ordering[0].length // len(self.source)
        cost = (
            f"{requests:,} an epoch, as each sample is asked for by itself"
            if requests
            else "none for single samples, as compressed data is downloaded into the cache"
        )
        return [f"requests: {cost}; order=ShardShuffle(source) streams shards in large requests"]

    def open_epoch(self, cursor: Cursor, schedule: Schedule) -> Epoch:
        if self._may_thrash:  # the sizes of counted shards are known only once they are scanned
            members_of(self.source).find_offsets()
            warn_if_cache_thrashes(self.source, self._order)
            self._may_thrash = False
        return self._epoch(cursor, schedule)

    def _epoch(self, cursor: Cursor, schedule: Schedule) -> Epoch:
        order = self._ordering[cursor.epoch]
        return IndexedEpoch(members_of(self.source), order, schedule, cursor.position)

    def peek_epoch(self, cursor: Cursor, schedule: Schedule) -> tuple[Epoch, int]:
        cursor = _with_batches(self, cursor, schedule)
        return self.open_epoch(cursor, schedule), cursor.epoch

    def check_peers(self, epoch: int, shard: RankShare, *, is_given: bool) -> PeerCheck:
        shuffle = Shuffle(self._seed, epoch) if self._ordering.is_shuffle else None
        return PeerCheck(self._shared_name, shard.world, shuffle, is_given=is_given)

    def _shared_name(self) -> int:
        """An id for the source that ranks agree on, even if their paths or random data differ."""
        last = len(self.source) - 1
        return fingerprint(last, *map(members_of(self.source).key, (0, last // 2, last)))

    def close(self) -> None:
        pass


class BucketSampler(IndexedSampler):
    """See Note [Buckets] in buckets.py."""

    def __init__(
        self,
        source: BuiltinSource,
        seed: int,
        shuffle: bool,
        order: OrderFunction | Repeated | None,
        schedule: Schedule,
        plan: Plan,
    ) -> None:
        super().__init__(source, seed, shuffle, order, schedule)
        assert plan.buckets
        images = image_sizes(source, plan.fused[0])
        self._grouping = Grouping(self._ordering, seed, plan.buckets.sizes, images)
        self._warned = order is not None  # other orders may repeat a sample, or skip it anyway
        if order is None:
            check_fits(self._grouping.counts, schedule)

    def _is_under_way(self, cursor: Cursor) -> bool:
        return bool(cursor.position) and cursor.position < self._ordering[cursor.epoch].length

    def _steps(self, cursor: Cursor, schedule: Schedule) -> TrainingSteps:
        if self._is_under_way(cursor):
            check_stride(cursor, schedule)
        return self._grouping.steps(cursor.epoch, schedule)

    def batches_left(self, cursor: Cursor, schedule: Schedule) -> int:
        steps = self._steps(cursor, schedule)
        return len(steps.ends) - steps.taken_before(cursor.position)

    def _epoch(self, cursor: Cursor, schedule: Schedule) -> Epoch:
        steps = self._steps(cursor, schedule)
        epoch = BucketEpoch(members_of(self.source), steps, schedule, cursor.position)
        self._warned = self._warned or warn_of_lost_buckets(self._grouping, schedule)
        return epoch

    def origin(self) -> Origin:
        sizes, order = np.array(self._grouping.sizes, "<i8"), self._ordering.fingerprint
        return (
            super()
            .origin()
            ._replace(
                order_fingerprint=lambda *cursor: fingerprint(order(*cursor), sizes),
                buckets_fingerprint=lambda at: self._grouping.fingerprint * self._is_under_way(at),
            )
        )

    def check_peers(self, epoch: int, shard: RankShare, *, is_given: bool) -> PeerCheck:
        if shard.world > 1 and not is_given:
            name = fingerprint(self._shared_name(), repr(self._grouping.sizes))
            check_same_buckets(name, self._grouping.fingerprint, shard.world)
        return super().check_peers(epoch, shard, is_given=is_given)

    def describe(self, shard: RankShare) -> list[str]:
        pairs = zip(self._grouping.sizes, self._grouping.counts.tolist(), strict=True)
        counts = ", ".join(f"{count:,} of {height} x {width}" for (height, width), count in pairs)
        # The advice to stream shards is left out, as Buckets can't follow it.
        return [*(line.partition(";")[0] for line in super().describe(shard)), f"buckets: {counts}"]


class ShardSampler:
    def __init__(
        self, source: BuiltinSource, seed: int, order: ShardShuffle, schedule: Schedule
    ) -> None:
        self.source, self._seed, self._order = source, seed, order
        self._shards = order._shards_of(source)
        schedule.check_fits(len(source))
        self._warned = False
        # The next epoch, whose buffers peek() has filled.
        self._peeked: tuple[tuple[Cursor, Schedule], BufferedEpoch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_peeked": None}

    def __repr__(self) -> str:
        return repr(self.source)

    def batches_left(self, cursor: Cursor, schedule: Schedule) -> int:
        return len(schedule.batch_starts(len(self.source), cursor.position))

    @cached_property
    def _fingerprint(self) -> int:
        """Stands in for the source's own, which would need every shard's offsets."""
        return fingerprint(self._shards.fingerprint, self._shards.probe.fingerprint)

    def origin(self) -> Origin:
        kind = fingerprint("shards", self._order.streams, self._order.buffer)
        return Origin(self._seed, self.source, lambda: self._fingerprint, lambda *cursor: kind)

    def describe(self, shard: RankShare) -> list[str]:
        return [f"order: {self._order!r}", *filter(None, [self._order._waste(shard.world)])]

    def open_epoch(self, cursor: Cursor, schedule: Schedule) -> BufferedEpoch:
        peeked, self._peeked = self._peeked, None
        if peeked and peeked[0] == (cursor, schedule) and not peeked[1].process.inherited:
            return peeked[1]
        if not self._warned and (waste := self._order._waste(schedule.shard.world)):
            _log.warning("%s", waste)
            self._warned = True
        line = Line(self._order, self._shards, self._seed, cursor.epoch)
        return BufferedEpoch(members_of(self.source), line, schedule, cursor.position)

    def peek_epoch(self, cursor: Cursor, schedule: Schedule) -> tuple[Epoch, int]:
        cursor = _with_batches(self, cursor, schedule)
        self._peeked = (cursor, schedule), self.open_epoch(cursor, schedule)
        return self._peeked[1], cursor.epoch

    def check_peers(self, epoch: int, shard: RankShare, *, is_given: bool) -> PeerCheck:
        name, shuffle = fingerprint(self._shards.starts), Shuffle(self._seed, epoch)
        return PeerCheck(lambda: name, shard.world, shuffle, is_given=is_given)

    def close(self) -> None:
        self._peeked = None


class StreamSampler:
    def __init__(self, stream: Stream, prefetch: int) -> None:
        self.source, self._stream, self._prefetch = to_source([]), stream, prefetch
        self._peeked: StreamedEpoch | None = None  # the next epoch, which peek() has begun to read

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_peeked": None}

    def __repr__(self) -> str:
        return repr(self._stream)

    def batches_left(self, cursor: Cursor, schedule: Schedule) -> NoReturn:
        raise TypeError("a loader of a Stream has no length")

    def origin(self) -> NoReturn:
        raise Error("a loader of a Stream has no state")

    def describe(self, shard: RankShare) -> list[str]:
        return []

    def open_epoch(self, cursor: Cursor, schedule: Schedule) -> StreamedEpoch:
        peeked, self._peeked = self._peeked, None
        if peeked and peeked.shard == schedule.shard:  # a process group may have started since
            return peeked
        return StreamedEpoch(self._stream, schedule, self._prefetch)

    def peek_epoch(self, cursor: Cursor, schedule: Schedule) -> tuple[Epoch, int]:
        self._peeked = self.open_epoch(cursor, schedule)
        return self._peeked, cursor.epoch

    def check_peers(self, epoch: int, shard: RankShare, *, is_given: bool) -> PeerCheck:
        world = 1 if self._stream.sharded else shard.world
        return PeerCheck(lambda: 0, world, None, is_given=is_given)

    def close(self) -> None:
        self._peeked = None
