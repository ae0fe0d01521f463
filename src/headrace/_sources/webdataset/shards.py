"""Finds the samples of one tar file."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import GZIP, inflate
from ..._io.url import Location, read_range
from ..base import Indices
from ..paths import on_disk
from ..shards.shard import Shard
from .extensions import FORMATS, VIDEO_FORMATS, Layout

_INDEX = pa.schema(
    {"key": pa.large_binary(), "end": pa.int64(), "crc": pa.int64(), "scattered": pa.bool_()}
)
_VALUES = pa.schema({"sample": pa.int64(), "extension": pa.binary(), "data": pa.large_binary()})
_LENGTH_BYTES = 8
_SMALL_BYTES = 16 << 10  # a scan keeps members of up to this size, unless they are images


@dataclass(frozen=True)
class TarShard(Shard):
    keys: pa.Array
    crcs: Indices  # each sample's checksum, if the shard is compressed
    scattered: Indices  # the samples whose key recurs elsewhere in the shard
    layouts: list[Layout]

    def members(self, extension: str) -> list[bytes | None]:
        """Each sample's member of that extension. Only large ones need another scan."""
        self.file.check()
        due = sum(layout.samples for layout in self.layouts if extension in layout.extensions)
        found = _with_extension(cache.load(_values_entry(self.file, None)), extension)
        if len(found) < due:
            entry = _values_entry(self.file, extension)
            stored = cache.load(entry) or _scan(self.file, self.compressed, extension)[1]
            found = _with_extension(stored, extension)
        return list(map(found.get, range(len(self.ends))))


def _with_extension(stored: bytes | None, extension: str) -> dict[int, bytes]:
    if not stored:
        return {}
    values = pa.ipc.read_record_batch(pa.py_buffer(stored), _VALUES)
    own = values.filter(pc.equal(values["extension"], os.fsencode(extension)))
    return dict(zip(own["sample"].to_pylist(), own["data"].to_pylist(), strict=True))


def _values_entry(file: DataFile, extension: str | None) -> str:
    return cache.name_for("tar members", file.stamp, extension)


def open_shard(path: Location, waits: bool = True) -> TarShard:
    file = DataFile(path)

    def scan() -> bytes:
        return _scan(file, read_range(path, 0, len(GZIP)) == GZIP, None)[0]

    stored = cache.shared(cache.name_for("tar samples", file.stamp), scan, waits=waits)
    size = int.from_bytes(stored[-_LENGTH_BYTES:])
    compressed, repeats, named, _ = json.loads(stored[size:-_LENGTH_BYTES])
    index = pa.ipc.read_record_batch(pa.py_buffer(stored)[:size], _INDEX)
    if not compressed:  # gzip ends with a checksum of everything
        file.note_index([stored], partial(_reopen, path))
    ends, crcs = index["end"].to_numpy(), index["crc"].to_numpy()
    scattered = index["scattered"].to_numpy(zero_copy_only=False).nonzero()[0]
    layouts = [Layout(tuple(extensions), *counts) for extensions, *counts in named]
    return TarShard(file, compressed, ends, repeats, index["key"], crcs, scattered, layouts)


def _reopen(path: Location) -> DataFile:
    return open_shard(path).file


def _scan(file: DataFile, compressed: bool, extension: str | None) -> tuple[bytes, bytes]:
    """Returns two cache entries, and stores the second.

    The first is the index, then the other findings as JSON, then the index's length. The second has
    the members with that extension, or without one, all the small members.
    """
    path, images = file.path, list(map(os.fsencode, FORMATS + VIDEO_FORMATS))
    wanted, small = (None, _SMALL_BYTES) if extension is None else (os.fsencode(extension), 0)
    # Never scan a cached copy: verifying one needs the checksums that this scan computes.
    with (
        file.checked(),
        on_disk(path, partial(inflate, path) if compressed else None) as descriptor,
    ):
        try:
            found = _native.scan_tar(descriptor, wanted, small, images, compressed)
        except _native.SampleFailure as failure:
            raise SourceError(f"{path}: {failure}") from None
    rows, layouts, members, repeats = found
    index, values = _serialized(rows, _INDEX), _serialized(members, _VALUES)
    cache.store(_values_entry(file, extension), values)
    named = [(list(map(os.fsdecode, extensions)), *counts) for extensions, *counts in layouts]
    # With the digest, a file whose labels have changed gives another entry.
    findings = json.dumps([compressed, repeats, named, hashlib.sha256(values).hexdigest()])
    return index + findings.encode() + len(index).to_bytes(_LENGTH_BYTES), values


def _serialized(rows: Sequence[tuple[Any, ...]], schema: pa.Schema) -> bytes:
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    return bytes(pa.record_batch(columns, schema).serialize())
