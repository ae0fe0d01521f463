"""The order that reads shards from front to back.

Note [Streams]: an epoch shuffles the shards and lays them end to end. A sample's number in that
line is its slot. The line is cut into `streams` equal runs, and position p takes the next sample of
run p mod `streams`. Each run is shuffled in blocks of `buffer` slots. So the order needs only the
shards' counts, and if the world size divides `streams`, no two ranks need the same run.

States and results rest on this order and on its defaults, so later releases must give the same.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _checks as checks
from .. import _native
from .._io.sequential import Pace
from .._sources.base import Indices, ShardSample, find_part, part_of
from .._sources.samples import to_source
from .._sources.source import BuiltinSource
from .shards import Shards

_BUFFERS_BYTES = 320e6  # by default; reading ahead takes more than as much again
_READERS_BYTES = 256 << 20
_SAMPLE_OVERHEAD = 1024
_SHARDS_A_STREAM = 8  # a run's first shard is read from its front, so half of one is wasted
_FEWEST_STREAMS, _MOST_STREAMS = 4, 64  # by default
_USUAL_RANKS = 8  # of one machine, which should not have to read a shard twice
_STREAMS_LIMIT = 4096  # a rank has a thread for each of its own
_SHARD_STREAM, _FIRST_BLOCK_STREAM = 1, 2  # of random values; shuffle=True has 0


class ShardShuffle:
    """An order that reads each shard from front to back, in large requests and without a disk.

    It takes WebDataset, TFRecord, Parquet and Arrow. The shards are shuffled and dealt into
    `streams` runs, which are read side by side, and each is shuffled within a buffer.

    Args:
        streams: best a multiple of the world size, as each rank then reads only its own runs. By
            default a power of two from 4 to 64, with at least 8 shards for each.
        buffer: how many samples each stream shuffles at a time. By default, all the streams'
            buffers together hold up to 320 MB.
    """

    def __init__(
        self, source: Any, *, streams: int | None = None, buffer: int | None = None
    ) -> None:
        self._source = to_source(source)
        self._shards = shards = Shards(self._source)
        if not len(shards):
            raise ValueError("the source has no samples")
        each = max(source._stream_bytes() for source in shards.sources)
        if streams is None:
            streams = _power_of_two(min(len(shards) / _SHARDS_A_STREAM, _MOST_STREAMS))
            streams = min(streams, _power_of_two(max(_READERS_BYTES / max(each, 1), _USUAL_RANKS)))
            streams = max(streams, _power_of_two(min(len(shards), _FEWEST_STREAMS)))
        self.streams = checks.integer("streams", streams, 1, _STREAMS_LIMIT)
        if buffer is None:
            sample_bytes = shards.probe.sample_bytes + _SAMPLE_OVERHEAD
            room = max(_BUFFERS_BYTES - self.streams * each / 2, _BUFFERS_BYTES / 4)
            buffer = _power_of_two(room / self.streams / sample_bytes)
        self.buffer = checks.integer("buffer", buffer, 1, 2**31)

    def __repr__(self) -> str:
        shards = len(self._shards)
        return f"ShardShuffle({shards} shards, streams={self.streams}, buffer={self.buffer})"

    def _shards_of(self, source: BuiltinSource) -> Shards:
        """A loader's source may be another object, such as the same files with other fields."""
        if source is self._source:
            return self._shards
        if (shards := Shards(source)).fingerprint != self._shards.fingerprint:
            raise ValueError(f"{self!r} was made for another source than {source!r}")
        return shards

    def _waste(self, world: int) -> str:
        """What to tell a user whose ranks would download the same shards, or else nothing."""
        if (times := world // math.gcd(world, self.streams)) == 1:
            return ""
        better = world * max(round(self.streams / world), 1)
        return (
            f"{world} ranks don't divide streams={self.streams}, so together they read each shard "
            f"{times} times: pass streams={better} to read it once. That is another order, "
            "in which an older state does not resume"
        )


def _power_of_two(most: float) -> int:
    return 1 << (max(int(most), 1).bit_length() - 1)


class Line:
    """One epoch's shards, end to end. See Note [Streams]."""

    def __init__(self, order: ShardShuffle, shards: Shards, seed: int, epoch: int) -> None:
        self.shards, self.streams, self.buffer = shards, order.streams, order.buffer
        self._seed, self._epoch = seed, epoch
        self.shuffled = np.arange(len(shards))
        _native.permute(self.shuffled, len(shards), seed, epoch, _SHARD_STREAM)
        self._starts = np.append(0, np.cumsum(np.diff(shards.starts)[self.shuffled]))
        self.length = int(self._starts[-1])

    def _run_starts(self, runs: Any) -> Any:
        size, longer = divmod(self.length, self.streams)
        return runs * size + np.minimum(runs, longer)

    def run(self, number: int) -> range:
        return range(self._run_starts(number), self._run_starts(number + 1))

    def slots(self, positions: Indices) -> Indices:
        turns, runs = np.divmod(positions, self.streams)
        within = turns % self.buffer
        blocks = self._run_starts(runs) + turns - within
        sizes = np.minimum(self._run_starts(runs + 1) - blocks, self.buffer)
        _native.permute_each(within, sizes, self._seed, self._epoch, blocks + _FIRST_BLOCK_STREAM)
        slots: Indices = blocks + within
        return slots

    def at(self, positions: Indices) -> Indices:
        numbers = part_of(self._starts, slots := self.slots(positions))
        firsts = self.shards.starts[self.shuffled[numbers]]
        return self.shards.indices(firsts + slots - self._starts[numbers])

    def read(self, slots: range, pace: Pace) -> Iterator[list[ShardSample]]:
        at = slots.start
        while at < slots.stop:
            number, skipped = find_part(self._starts, at)
            count = min(int(self._starts[number + 1]), slots.stop) - at
            row = int(self.shards.starts[shard := int(self.shuffled[number])]) + skipped
            yield from self.shards.read(shard, range(row, row + count), pace)
            at += count
