"""The base of sources whose samples lie end to end in files, plain or compressed whole.

Note [Counted shards]: a shard whose count is known from another file is not scanned on opening.
The fields are then taken from an index, or from the first samples of a few shards. A shard is
scanned when its offsets are first needed, which a `ShardShuffle` never asks for.
"""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import Container, DataFile
from ..._io.inflate import DamagedError
from ..._io.sequential import HEAD_PACE, Pace
from ..._io.stores.client import Client
from ..._io.url import Location, Url, locate, read_range
from ..base import Indices, ShardSample, by_part, find_part, part_of, spread_out
from ..fingerprint import Part
from ..parallel import for_each
from ..paths import Paths, described
from ..stored import StoredSource, fetch
from .counts import find_counts
from .index import Schema, read_index
from .scanning import scan_all
from .shard import Count, Shard
from .streaming import ShardStream

_SAMPLED = 1000
_SAMPLED_BYTES = 32 << 20
_SAMPLED_FILES = 16  # of compressed ones, which may have to be unpacked for it
_HEADS = 4
_HEAD_SAMPLES = 32
_HEAD_BYTES = 4 << 20

T = TypeVar("T")
S = TypeVar("S", bound=Shard)


class ShardedSource(StoredSource, Generic[S]):
    _has_features = True
    _noun: str  # what messages call its samples
    _kind: str  # what an index calls the source

    def __init__(self, paths: Paths, index: str | os.PathLike[str] | None) -> None:
        files = self._find_files(paths, self._client)
        self._place = described(files)
        self._indexed_schema: Schema | None = None
        if index is None:
            counts = find_counts(files)
        else:
            location = locate("index", index, self._client)
            counts, self._indexed_schema = read_index(location, self._kind, files, self._merged)
        uncounted = [number for number, count in enumerate(counts) if count is None]
        scanned = dict(
            zip(uncounted, scan_all(self._scan, [files[n] for n in uncounted]), strict=True)
        )
        sizes = [count.samples if count else len(scanned[n].ends) for n, count in enumerate(counts)]
        if not (kept := np.flatnonzero(sizes).tolist()):
            raise SourceError(f"{self._place}: no {self._noun}")
        self._paths, self._counts = [files[n] for n in kept], [counts[n] for n in kept]
        self._starts = np.cumsum([0, *(sizes[n] for n in kept)])
        self._scanned = {own: scanned[n] for own, n in enumerate(kept) if n in scanned}
        self._first_reads: dict[int, DataFile] = {}  # of the counted shards
        self._is_counted = len(self._scanned) < len(kept)  # see Note [Counted shards]
        self._choose_how_to_read()

    @staticmethod
    @abstractmethod
    def _find_files(paths: Paths, client: Client) -> list[Location]: ...

    @staticmethod
    @abstractmethod
    def _scan(path: Location, waits: bool) -> S:
        """See `scan_all`."""

    @staticmethod
    @abstractmethod
    def _schema_of(shard: Any) -> Schema:
        """Which fields a scanned shard's samples have."""

    @staticmethod
    @abstractmethod
    def _merged(schema: Schema, /) -> Schema:
        """Condenses several schemas that lie end to end. It raises if one is malformed."""

    @staticmethod
    @abstractmethod
    def _unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy: ...

    @staticmethod
    @abstractmethod
    def _stream(file: DataFile, parser: _native.SampleIndex | None) -> ShardStream:
        """Without a parser, a sample's image is all its bytes."""

    @abstractmethod
    def _index_of(self, numbers: Iterable[int]) -> _native.SampleIndex:
        """A sample index of some shards. One of none can still parse samples."""

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._place}: {len(self)} {self._noun}>"

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_recent_index"}

    def _count(self, number: int) -> Count:
        samples = int(self._starts[number + 1] - self._starts[number])
        return self._counts[number] or Count(samples, "the scan on opening")

    def _data_file(self, number: int) -> DataFile:
        """A counted shard must stay as it was when it was first read."""
        if scanned := self._scanned.get(number):
            return scanned.file
        if number not in self._first_reads:
            self._first_reads.setdefault(number, DataFile(self._paths[number]))
        return self._first_reads[number]

    def _scan_some(self, numbers: Iterable[int]) -> None:
        def scan(number: int, waits: bool) -> None:
            if earlier := self._first_reads.get(number):
                earlier.check()
            shard, count = self._scan(self._paths[number], waits), self._count(number)
            if not 0 <= count.samples - len(shard.ends) <= shard.repeats:
                raise count.contradicted(shard.path, f"it has {len(shard.ends):,}")
            count.check_size(shard.file)
            self._scanned[number] = shard

        if lacking := [number for number in numbers if number not in self._scanned]:
            scan_all(scan, lacking)

    def _shard(self, number: int) -> S:
        self._scan_some([number])
        return self._scanned[number]

    @property
    def _shards(self) -> list[S]:
        self._scan_some(numbers := range(len(self._paths)))
        return [self._scanned[number] for number in numbers]

    def _find_offsets(self) -> None:
        self._data_files = [shard.file for shard in self._shards]
        self._choose_how_to_read()

    def _choose_how_to_read(self) -> None:
        def is_compressed(number: int) -> bool:
            shard = self._scanned.get(number)
            return shard.compressed if shard else self._paths[number].name.endswith("gz")

        remote = (n for n, path in enumerate(self._paths) if isinstance(path, Url))
        self._read_remotely(not all(map(is_compressed, remote)))

    def _ends(self, number: int) -> Indices:
        """As `Shard.ends`, with an empty sample for each that a repeated key has cost."""
        ends = self._shard(number).ends
        return np.pad(ends, (0, self._count(number).samples - len(ends)), "edge")

    def _find(self, index: int) -> tuple[S, int]:
        number, own = find_part(self._starts, index)
        return self._shard(number), own

    def identity(self) -> Iterator[Part]:
        self._find_offsets()
        yield from super().identity()
        yield from map(self._ends, range(len(self._paths)))

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._index_of(range(len(self._shards)))

    def _fetch(self, index: int) -> _native.StoredSample:
        if len(self._scanned) == len(self._paths):
            return super()._fetch(index)
        number, own = find_part(self._starts, index)
        recent = self.__dict__.get("_recent_index")
        if not recent or recent[0] != number:
            self._recent_index = recent = number, self._index_of([number])
        return fetch(recent[1], own, self._container(index), self._client)

    def _read_shard(self, number: int, wanted: range, pace: Pace) -> Iterator[list[ShardSample]]:
        stream = self._stream(self._data_file(number), self._index_of([]))
        return stream.read(wanted, self._count(number), self._scanned.get(number), pace)

    def _requests_for_a_sample(self) -> int:
        return int(self._read_ahead_bytes > 0)

    def _stream_bytes(self) -> int:
        return 0

    def _heads(self) -> list[bytes]:
        """The first samples of a few counted shards, as they are stored."""
        failures: dict[int, str] = {}

        def read(number: int) -> list[bytes]:
            file, count = self._data_file(number), self._count(number).samples
            mean = max(file.size // count, 1)
            wanted = max(min(_HEAD_SAMPLES, count // 4, _HEAD_BYTES // mean), 1)
            found: list[bytes] = []
            try:
                for samples, _ in self._stream(file, None).split(0, wanted * mean, HEAD_PACE):
                    found += (sample.image() for sample in samples)
                    if len(found) >= wanted:
                        break
            except DamagedError as error:
                failures[number] = f"{file}: {error}"
            return found[:wanted]

        counted = [number for number, count in enumerate(self._counts) if count]
        heads = [data for own in for_each(read, spread_out(counted, _HEADS)) for data in own]
        if not heads and not self._scanned:
            if failures:
                raise SourceError(failures[min(failures)])
            raise self._count(0).contradicted(self._paths[0], "it has none")
        return heads

    def _spread(self) -> list[int]:
        """Some samples from all over the data, the same on every rank."""
        total = sum(shard.unpacked_size for shard in self._shards)
        count = min(max(_SAMPLED_BYTES * len(self) // total, 8), _SAMPLED, len(self))
        spread = np.linspace(0, len(self) - 1, count).round().astype(np.int64)
        parts = by_part(self._starts, spread)
        if len(parts) > _SAMPLED_FILES and any(shard.compressed for shard in self._shards):
            parts = parts[:: len(parts) // _SAMPLED_FILES]
        return [index for _, slots, _ in parts for index in spread[slots].tolist()]

    def _with_bytes(self, index: int, use: Callable[[bytes], T]) -> T:
        """Calls `use` with a sample as it is stored."""
        shard, own = self._find(index)
        start, size = shard.start(own), shard.start(own + 1) - shard.start(own)
        if container := self._container(index):
            return container.read(lambda descriptor: use(os.pread(descriptor, size, start)))
        return use(read_range(shard.path, start, size))

    @cached_property
    def _copies(self) -> dict[int, cache.Copy]:
        return {}

    def _copy(self, number: int) -> cache.Copy | None:
        if (shard := self._shard(number)).compressed and number not in self._copies:
            self._copies.setdefault(number, self._unpacked_copy(cache.folder(), shard.file))
        return self._copies.get(number)

    def _container(self, index: int) -> Container | None:
        number = find_part(self._starts, index)[0]
        return self._shard(number).file.container(self._copy(number))

    def _engine_file(self, number: int) -> tuple[bytes, bool, _native.Identity | None]:
        return self._shard(number).file.for_engine(self._copy(number))

    def _blocks(self, indices: Indices) -> Indices:
        return part_of(self._starts, indices)

    def _unpacked_bytes(self) -> Indices:
        """Nothing yet for a shard that has not been scanned."""
        sizes = np.zeros(len(self._paths), np.int64)
        for number, shard in list(self._scanned.items()):
            sizes[number] = shard.unpacked_size * shard.compressed
        return sizes
