"""Which positions each rank's batches take in an epoch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from .._errors import Error
from .._io.window import Read
from .._sources.base import Indices, ShardSample
from .._sources.members import Members
from .._sources.stream import Chunk, ChunkReader, Stream
from .order import EpochOrder
from .ranks import RankShare


class Buffered(NamedTuple):
    """A batch's samples, which have come from the buffers of a `ShardShuffle`."""

    indices: Indices
    samples: list[ShardSample]
    # Takes positions and the number of the attempt. Gives None when there is no more to try.
    stand_ins: Callable[[Indices, int], tuple[Indices, list[ShardSample]] | None]


class Request(NamedTuple):
    """One rank's batch. All ranks' batches together take `stride` positions of the order."""

    members: Members
    order: EpochOrder
    positions: Indices
    valid: NDArray[np.bool_]  # shared between requests: copy it
    end: int  # the position after all ranks' batches
    candidates: range  # the positions that may stand in
    reads: dict[int, Read] | None = None  # by slot, if servers have been asked already
    buffered: Buffered | None = None
    bucket: int | None = None  # the number of its size, with Buckets

    @property
    def is_streamed(self) -> bool:
        return isinstance(self.members.sources[0], Chunk)


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    last: str
    shard: RankShare

    @cached_property
    def stride(self) -> int:
        return self.batch_size * self.shard.world

    @cached_property
    def _all_valid(self) -> NDArray[np.bool_]:
        return np.ones(self.batch_size, bool)

    def batch_starts(self, length: int, start: int = 0) -> range:
        return range(
            start, length - self.stride + 1 if self.last == "drop" else length, self.stride
        )

    def share(self, start: int, count: int) -> tuple[Indices, NDArray[np.bool_]]:
        """This rank's positions among the next `count`, and a mask that is False for padding."""
        rank, world = self.shard
        if count == self.stride:
            return np.arange(start + rank, start + count, world), self._all_valid
        size = self.batch_size if self.last == "pad" else -(-count // world)
        offsets = np.arange(rank, rank + size * world, world)
        # Padding repeats samples of this same batch, so resuming never reads a consumed one.
        return start + offsets % count, offsets < count

    def check_fits(self, length: int) -> None:
        if not self.batch_starts(length):
            ranks = f" on each of {self.shard.world} ranks" if self.shard.world > 1 else ""
            raise ValueError(
                f'last="drop" leaves nothing of {length} samples in batches of '
                f"{self.batch_size}{ranks}: lower batch_size, or use another last="
            )


class Epoch(Protocol):
    def upcoming(self, block: bool) -> Request | None:
        """The next request. None at the end or, without `block`, if it isn't known yet."""

    def advance(self) -> None: ...

    def put_back(self, requests: list[Request]) -> None:
        """Undoes `advance` for the latest requests, so that they come next again."""

    def close(self) -> None: ...


class IndexedEpoch:
    def __init__(self, members: Members, order: EpochOrder, schedule: Schedule, start: int) -> None:
        schedule.check_fits(order.length)
        self._members, self._order, self._schedule = members, order, schedule
        self._starts, self._taken = schedule.batch_starts(order.length, start), 0

    @property
    def position(self) -> int:
        """Where the upcoming batches of all ranks start."""
        return self._starts[self._taken]

    def upcoming(self, block: bool) -> Request | None:
        if self._taken >= len(self._starts):
            return None
        start, length = self.position, self._order.length
        end = min(start + self._schedule.stride, length)
        share = self._schedule.share(start, end - start)
        return Request(self._members, self._order, *share, end, range(length))

    def advance(self) -> None:
        self._taken += 1

    def put_back(self, requests: list[Request]) -> None:
        self._taken -= len(requests)

    def close(self) -> None:
        self._starts, self._taken = range(0), 0


class StreamedEpoch:
    def __init__(self, stream: Stream, schedule: Schedule, prefetch: int) -> None:
        self._closed = True
        self.shard = rank, world = schedule.shard
        if world > 1 and stream.sharded is None:
            raise Error(
                f"this is one of {world} ranks, and the Stream may yield all samples or only this "
                "rank's: pass sharded=False to have the loader split them, or sharded=True if "
                "make_iterator has split them already"
            )
        # A rank's own samples take the positions that they would have if the loader split them,
        # so that each rank gets other random values.
        self._first, self._spacing = (rank, world) if stream.sharded else (0, 1)
        self._schedule = replace(schedule, shard=RankShare(0, 1)) if stream.sharded else schedule
        self._reader = ChunkReader(stream, self._schedule.stride, prefetch)
        self._closed = False

    def upcoming(self, block: bool) -> Request | None:
        chunk = None if self._closed else self._reader.first(block)
        if chunk is None or not self._schedule.batch_starts(len(chunk)):
            return None
        first, spacing = self._first, self._spacing
        start, end = chunk.start * spacing, (chunk.start + len(chunk)) * spacing
        indices, valid = self._schedule.share(chunk.start, len(chunk))
        order = EpochOrder(end, lambda positions: positions // spacing)
        candidates = range(start + first, end, spacing)
        return Request(Members([chunk]), order, indices * spacing + first, valid, end, candidates)

    def advance(self) -> None:
        self._reader.drop_first()

    def put_back(self, requests: list[Request]) -> None:
        self._reader.put_back([cast(Chunk, request.members.sources[0]) for request in requests])

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._reader.close()

    __del__ = close
