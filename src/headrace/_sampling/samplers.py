"""The two ways to go through a source: by index in some order, or as a stream yields it."""

from typing import Any, NoReturn, Protocol

from .._errors import Error, SourceError
from .._sources.fingerprint import fingerprint
from .._sources.members import members_of
from .._sources.samples import to_source
from .._sources.source import BuiltinSource
from .._sources.stream import Stream
from .epochs import Epoch, IndexedEpoch, Schedule, StreamedEpoch
from .order import OrderFunction, Ordering, Repeated, warn_if_cache_thrashes
from .peers import PeerCheck, Shuffle
from .progress import Cursor
from .ranks import RankShare
from .state import Origin

Order = OrderFunction | Repeated | None


class Sampler(Protocol):
    """Its `repr` is that of the user's source."""

    source: BuiltinSource  # empty for a stream, whose requests each bring their own

    def length(self, epoch: int) -> int:
        """The number of samples."""

    def origin(self) -> Origin: ...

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
    prefetch: int,
    has_workers: bool,
) -> Sampler:
    """`schedule` has the rank that the user gave, or else that of a lone process."""
    if not isinstance(source, Stream):
        return IndexedSampler(to_source(source), seed, shuffle, order, schedule)
    if shuffle or order is not None:
        raise ValueError("a Stream is read in order: it takes no shuffle or order")
    if schedule.shard.world > 1 and source.sharded is None:
        raise ValueError("with shard=, a Stream needs sharded=True or sharded=False")
    if has_workers:
        raise ValueError("workers read the source themselves: they take no Stream")
    return StreamSampler(source, prefetch)


class IndexedSampler:
    def __init__(
        self, source: BuiltinSource, seed: int, shuffle: bool, order: Order, schedule: Schedule
    ) -> None:
        if len(source) == 0:
            raise SourceError(f"the source has no samples: {source!r}")
        self.source, self._seed = source, seed
        self._ordering = Ordering(len(source), seed, shuffle, order)
        if shuffle or order is not None:
            warn_if_cache_thrashes(source, order)
        if order is None:
            schedule.check_fits(len(source))

    def __repr__(self) -> str:
        return repr(self.source)

    def length(self, epoch: int) -> int:
        return self._ordering[epoch].length

    def origin(self) -> Origin:
        return Origin(self._seed, self.source, self._ordering)

    def open_epoch(self, cursor: Cursor, schedule: Schedule) -> Epoch:
        order = self._ordering[cursor.epoch]
        return IndexedEpoch(members_of(self.source), order, schedule, cursor.position)

    def peek_epoch(self, cursor: Cursor, schedule: Schedule) -> tuple[Epoch, int]:
        # set_epoch may have kept a cursor at the very end of its epoch.
        if not schedule.batch_starts(self.length(cursor.epoch), cursor.position):
            cursor = Cursor(cursor.epoch + 1)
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


class StreamSampler:
    def __init__(self, stream: Stream, prefetch: int) -> None:
        self.source, self._stream, self._prefetch = to_source([]), stream, prefetch
        self._peeked: StreamedEpoch | None = None  # the next epoch, which peek() has begun to read

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_peeked": None}

    def __repr__(self) -> str:
        return repr(self._stream)

    def length(self, epoch: int) -> NoReturn:
        raise TypeError("a loader of a Stream has no length")

    def origin(self) -> NoReturn:
        raise Error("a loader of a Stream has no state")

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
