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
    crcs: Indices  # of each sample, if it is compressed
    scattered: Indices  # the samples whose key comes again elsewhere
    layouts: list[Layout]

    def key(self, sample: int) -> str:
        return os.fsdecode(self.keys[sample].as_py())

    def members(self, extension: str) -> list[bytes | None]:
        """Each sample's member of that extension."""
        index, _ = _index(self.file, self.compressed, extension)
        return index["value"].to_pylist()  # type: ignore[no-any-return]


def open_shard(path: Location) -> TarShard:
    file = DataFile(path)
    compressed = read_range(path, 0, len(GZIP)) == GZIP
    # The labels cost little more, and are often asked for.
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
    """The index, then the layouts as JSON, and then the length of the index."""
    path = file.path
    # Not from a copy in the cache, which can't be trusted without these very checksums.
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
