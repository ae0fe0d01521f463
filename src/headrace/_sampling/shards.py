"""Sees a source as a row of shards, through any `Subset` and `Concat`."""

import os
from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from .. import _native
from .._io.sequential import HEAD_PACE, Pace
from .._io.url import size_of
from .._sources.base import Indices, ShardSample, find_part, spread_out
from .._sources.fingerprint import fingerprint, names_identity
from .._sources.members import members_of
from .._sources.parallel import for_each
from .._sources.source import BuiltinSource, InShards

_PROBED_SHARDS, _PROBED_SAMPLES = 4, 4


class Probe(NamedTuple):
    """What the first samples of a few shards show."""

    sample_bytes: float
    fingerprint: int


class Shards:
    """The shards that hold a source's samples. A row is a sample's number in their stored order."""

    def __init__(self, source: BuiltinSource) -> None:
        members = members_of(source)
        self.sources = [own for own in members.sources if isinstance(own, InShards)]
        for other in (own for own in members.sources if not isinstance(own, InShards)):
            raise TypeError(
                f"ShardShuffle takes WebDataset, TFRecord, Parquet and Arrow, but {other!r} has no "
                "shards: pass shuffle=True"
            )
        pairs = zip(self.sources, members.starts, strict=False)
        # Each file's first sample when all the members lie end to end.
        self._firsts = np.concatenate(
            [*(own._starts[:-1] + at for own, at in pairs), members.starts[-1:]]
        )
        self._first_files = np.cumsum([0, *(len(own._paths) for own in self.sources)])
        self._indices = self._picked = None
        starts = self._firsts
        if members.picked is not None:
            self._indices = np.argsort(members.picked, kind="stable")
            self._picked = members.picked[self._indices]
            starts = self._picked.searchsorted(self._firsts)
        self._files = np.flatnonzero(np.diff(starts))
        self.starts: Indices = np.append(starts[self._files], starts[-1])

    def __len__(self) -> int:
        return len(self._files)

    def indices(self, rows: Indices) -> Indices:
        return rows if self._indices is None else self._indices[rows]

    def find(self, shard: int) -> tuple[InShards, int]:
        """The shard's source, and its number there."""
        member, number = find_part(self._first_files, int(self._files[shard]))
        return self.sources[member], number

    def read(self, shard: int, rows: range, pace: Pace) -> Iterator[list[ShardSample]]:
        (source, number), first = self.find(shard), int(self._firsts[self._files[shard]])
        if self._picked is None:
            yield from source._read_shard(
                number, range(rows.start - first, rows.stop - first), pace
            )
            return
        picked = self._picked[rows.start : rows.stop] - first
        wanted = range(int(picked[0]), int(picked[-1]) + 1)
        at = wanted.start
        for samples in source._read_shard(number, wanted, pace):
            low, high = picked.searchsorted([at, at + len(samples)])
            yield [samples[n] for n in (picked[low:high] - at).tolist()]
            at += len(samples)

    def head(self, shard: int, count: int) -> list[ShardSample]:
        start, stop = self.starts[shard : shard + 2].tolist()
        return list(chain(*self.read(shard, range(start, min(start + count, stop)), HEAD_PACE)))

    @cached_property
    def fingerprint(self) -> int:
        """Of the names, the counts and the picks. A lone file may be moved under any name."""
        paths = [list(map(os.fsencode, source._paths)) for source in self.sources]
        names = [names_identity(own) if len(own) > 1 else b"" for own in paths]
        picks = (
            () if self._picked is None or self._indices is None else (self._picked, self._indices)
        )
        return fingerprint(*names, self._firsts, *picks)

    @cached_property
    def probe(self) -> Probe:
        looks = for_each(self._look_at, spread_out(range(len(self)), _PROBED_SHARDS))
        sizes, images = zip(*looks, strict=True)
        return Probe(sum(sizes) / len(sizes), fingerprint(*images))

    def _look_at(self, shard: int) -> Probe:
        source, number = self.find(shard)
        count = int(source._starts[number + 1] - source._starts[number])
        samples = chain(*source._read_shard(number, range(min(count, _PROBED_SAMPLES)), HEAD_PACE))
        stored = [own.stored for own in samples if isinstance(own.stored, _native.StoredSample)]
        # The file's size is the surer guide, but a compressed one hides its samples' sizes.
        seen = sum(own.size for own in stored) / max(len(stored), 1)
        size = max(size_of(source._paths[number]) / count, seen)
        return Probe(size, fingerprint(*(own.image() for own in stored)))
