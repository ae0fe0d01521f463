"""The base of sources whose samples lie end to end in files, plain or compressed whole."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from .. import _native
from .._errors import SourceError
from .._io import cache
from .._io.data_file import Container, DataFile
from .._io.url import Location, Url, read_range
from .base import Indices, by_part, find_part, part_of
from .fingerprint import Part
from .paths import described
from .stored import StoredSource

_SAMPLED = 1000
_SAMPLED_BYTES = 32 << 20
_SAMPLED_FILES = 16  # of compressed ones, which may have to be unpacked for it


@dataclass(frozen=True)
class Shard:
    file: DataFile
    compressed: bool
    ends: Indices  # the offset after each sample, once unpacked

    @property
    def path(self) -> Location:
        return self.file.path

    def start(self, sample: int) -> int:
        return int(self.ends[sample - 1]) if sample else 0

    @property
    def unpacked_size(self) -> int:
        return self.start(len(self.ends))


T = TypeVar("T")
S = TypeVar("S", bound=Shard)


class ShardedSource(StoredSource, Generic[S]):
    _has_features = True
    _noun: str  # what messages call its samples

    def __init__(self, shards: Sequence[S]) -> None:
        self._place = described([shard.path for shard in shards])
        self._shards = [shard for shard in shards if len(shard.ends)]
        if not self._shards:
            raise SourceError(f"{self._place}: no {self._noun}")
        self._data_files = [shard.file for shard in self._shards]
        self._starts = np.cumsum([0, *(len(shard.ends) for shard in self._shards)])
        self._read_remotely(any(isinstance(s.path, Url) and not s.compressed for s in self._shards))

    @staticmethod
    @abstractmethod
    def _unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy: ...

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._place}: {len(self)} {self._noun}>"

    def _find(self, index: int) -> tuple[S, int]:
        number, own = find_part(self._starts, index)
        return self._shards[number], own

    def identity(self) -> Iterator[Part]:
        yield from super().identity()
        yield from (shard.ends for shard in self._shards)

    def _spread(self) -> list[int]:
        """Some samples from all over the data, the same on every rank."""
        total = sum(shard.unpacked_size for shard in self._shards)
        count = min(max(_SAMPLED_BYTES * len(self) // total, 8), _SAMPLED, len(self))
        spread = np.linspace(0, len(self) - 1, count).round().astype(np.int64)
        parts = by_part(self._starts, spread)
        if len(parts) > _SAMPLED_FILES and any(self._copies):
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
    def _copies(self) -> list[cache.Copy | None]:
        cache_folder = cache.folder()
        return [
            self._unpacked_copy(cache_folder, s.file) if s.compressed else None
            for s in self._shards
        ]

    def _container(self, index: int) -> Container | None:
        number = find_part(self._starts, index)[0]
        return self._shards[number].file.container(self._copies[number])

    def _engine_files(self) -> list[tuple[bytes, bool, _native.Identity | None]]:
        return [s.file.for_engine(c) for s, c in zip(self._shards, self._copies, strict=True)]

    def _blocks(self, indices: Indices) -> Indices:
        return part_of(self._starts, indices)

    def _unpacked_bytes(self) -> Indices:
        return np.array([s.unpacked_size * s.compressed for s in self._shards], np.int64)
