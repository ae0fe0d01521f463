"""Finds the samples of one tar file."""

import os
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from ... import _cache, _native
from ..._cloud.url import Location, read_range
from ..._errors import SourceError
from ..base import Indices
from ..data_file import DataFile
from ..inflate import GZIP, inflate
from ..paths import on_disk
from ..sharded import Shard

_INDEX = pa.schema(
    {"key": pa.large_binary(), "end": pa.int64(), "crc": pa.int64(), "value": pa.large_binary()}
)


@dataclass(frozen=True)
class TarShard(Shard):
    keys: pa.Array
    crcs: Indices  # of each sample, if it is compressed

    def key(self, sample: int) -> str:
        return os.fsdecode(self.keys[sample].as_py())

    def members(self, ending: str) -> list[bytes | None]:
        """Each sample's member of that ending."""
        return _index(self.file, self.compressed, ending)["value"].to_pylist()  # type: ignore[no-any-return]


def open_shard(path: Location) -> TarShard:
    file = DataFile(path)
    compressed = read_range(path, 0, len(GZIP)) == GZIP
    index = _index(file, compressed, "cls")  # the labels cost little more, and are often asked for
    ends, crcs = index["end"].to_numpy(), index["crc"].to_numpy()
    if not compressed:  # gzip ends with a checksum of everything
        file.note_index([index.serialize()], partial(_reopen, path))
    return TarShard(file, compressed, ends, index["key"], crcs)


def _reopen(path: Location) -> DataFile:
    return open_shard(path).file


def _index(file: DataFile, compressed: bool, ending: str) -> pa.RecordBatch:
    file.check()
    path, entry = file.path, _cache.name_for("tar index", file.stamp, ending)
    if stored := _cache.load(entry):
        return pa.ipc.read_record_batch(stored, _INDEX)
    # Not from a copy in the cache, which can't be trusted without these very checksums.
    with (
        file.checked(),
        on_disk(path, partial(inflate, path) if compressed else None) as descriptor,
    ):
        try:
            rows = _native.scan_tar(descriptor, os.fsencode(ending), compressed)
        except _native.SampleFailure as failure:
            raise SourceError(f"{path}: {failure}") from None
    index = pa.record_batch(list(zip(*rows, strict=True)) or [()] * len(_INDEX), _INDEX)
    _cache.store(entry, index.serialize().to_pybytes())
    return index
