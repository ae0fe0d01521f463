"""Finds the samples of one tar file."""

import json
import os
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import GZIP, inflate
from ..._io.url import Location, read_range
from ..base import Indices
from ..paths import on_disk
from ..sharded import Shard
from .extensions import Layout

_INDEX = pa.schema(
    {
        "key": pa.large_binary(),
        "end": pa.int64(),
        "crc": pa.int64(),
        "value": pa.large_binary(),
        "scattered": pa.bool_(),
    }
)
_LENGTH_BYTES = 8


@dataclass(frozen=True)
class TarShard(Shard):
    keys: pa.Array
    crcs: Indices  # each sample's checksum, if the shard is compressed
    scattered: Indices  # the samples whose key recurs elsewhere in the shard
    layouts: list[Layout]

    def members(self, extension: str) -> list[bytes | None]:
        """Each sample's member of that extension."""
        index, _ = _index(self.file, self.compressed, extension)
        return index["value"].to_pylist()  # type: ignore[no-any-return]


def open_shard(path: Location) -> TarShard:
    file = DataFile(path)
    compressed = read_range(path, 0, len(GZIP)) == GZIP
    # Index the "cls" labels too: that costs little, and they are often requested.
    index, layouts = _index(file, compressed, "cls")
    ends, crcs = index["end"].to_numpy(), index["crc"].to_numpy()
    if not compressed:  # gzip ends with a checksum of everything
        file.note_index([index.serialize()], partial(_reopen, path))
    scattered = index["scattered"].to_numpy(zero_copy_only=False).nonzero()[0]
    return TarShard(file, compressed, ends, index["key"], crcs, scattered, layouts)


def _reopen(path: Location) -> DataFile:
    return open_shard(path).file


def _index(file: DataFile, compressed: bool, extension: str) -> tuple[pa.RecordBatch, list[Layout]]:
    file.check()
    entry = cache.name_for("tar samples and layouts", file.stamp, extension)
    if not (stored := cache.load(entry)):
        cache.store(entry, stored := _scan(file, compressed, extension))
    size = int.from_bytes(stored[-_LENGTH_BYTES:])
    layouts = json.loads(stored[size:-_LENGTH_BYTES])
    index = pa.ipc.read_record_batch(pa.py_buffer(stored)[:size], _INDEX)
    return index, [Layout(tuple(extensions), *counts) for extensions, *counts in layouts]


def _scan(file: DataFile, compressed: bool, extension: str) -> bytes:
    """Builds the cache entry: the index, then the layouts as JSON, then the index's length."""
    path = file.path
    # Never scan a cached copy: verifying one needs the checksums that this scan computes.
    with (
        file.checked(),
        on_disk(path, partial(inflate, path) if compressed else None) as descriptor,
    ):
        try:
            rows, layouts = _native.scan_tar(descriptor, os.fsencode(extension), compressed)
        except _native.SampleFailure as failure:
            raise SourceError(f"{path}: {failure}") from None
    columns = list(zip(*rows, strict=True)) or [()] * len(_INDEX)
    index: bytes = pa.record_batch(columns, _INDEX).serialize().to_pybytes()
    named = [(list(map(os.fsdecode, extensions)), *counts) for extensions, *counts in layouts]
    return index + json.dumps(named).encode() + len(index).to_bytes(_LENGTH_BYTES)
