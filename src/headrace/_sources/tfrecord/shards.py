"""Finds where the records of each file lie."""

import logging
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from ... import _cache, _native
from ..._cloud.client import Client
from ..._cloud.url import Location, read_range, size_of
from ..._errors import SourceError
from ..base import Indices
from ..data_file import DataFile
from ..inflate import GZIP, inflate
from ..paths import Paths, find_files, for_each, on_disk
from ..sharded import Shard

T = TypeVar("T")

_log = logging.getLogger("headrace")

HEADER_BYTES = 12
_FRAMING_BYTES = 16
_INDEX_ENDINGS = (".idx", ".tfindex", ".index")
_DATA_NAME = re.compile(r"\.tfrec|\.records?\b|\d-of-\d")
_COMPANIONS = (*_INDEX_ENDINGS, ".json", ".txt", ".crc", ".md5", ".sha256")
_SPOT_CHECKS = 8


def is_data(name: str) -> bool:
    return bool(_DATA_NAME.search(name))


def unpacked_copy(cache: Path, file: DataFile) -> _cache.Copy:
    return _cache.Copy(cache, file, 0, partial(_inflate, file.path))


def with_descriptor(file: DataFile, copy: _cache.Copy | None, use: Callable[[int], T]) -> T:
    if container := file.container(copy):
        return container.read(use)
    with on_disk(file.path) as descriptor:
        return use(descriptor)


def open_shards(paths: Paths, client: Client) -> list[Shard]:
    found = find_files(paths, client, "TFRecord", is_data, lambda n: n.endswith(_COMPANIONS))
    files = for_each(DataFile, found)
    entry = _cache.name_for("record offsets", [file.stamp for file in files])
    if stored := _cache.load(entry):
        # Each file's count, then whether each is compressed, then all the ends.
        counts, compressed, ends = np.split(
            np.frombuffer(stored, np.int64), [len(files), 2 * len(files)]
        )
        return list(map(Shard, files, map(bool, compressed), np.split(ends, np.cumsum(counts))))
    shards = for_each(partial(_open_shard, _cache.folder()), files)
    described = [len(shard.ends) for shard in shards] + [shard.compressed for shard in shards]
    _cache.store(entry, np.concatenate([described, *(shard.ends for shard in shards)]).tobytes())
    return shards


def _open_shard(cache: Path, file: DataFile) -> Shard:
    path = file.path
    head = read_range(path, 0, HEADER_BYTES)
    # A record's length may well look like the start of a compressed stream.
    compressed = not _starts_record(head) and _is_compressed(head)
    try:
        if compressed:
            scan = partial(_scan, trailer_bytes=_cache.TRAILER_BYTES)
            return Shard(file, True, unpacked_copy(cache, file).read(scan))
        indexed = _from_index(path)
        return Shard(
            file, False, with_descriptor(file, None, _scan) if indexed is None else indexed
        )
    except _native.SampleFailure as failure:
        raise SourceError(f"{path}{', once unpacked' * compressed}: {failure}") from None


def _scan(descriptor: int, trailer_bytes: int = 0) -> Indices:
    return _native.scan_records(descriptor, os.fstat(descriptor).st_size - trailer_bytes)


def _starts_record(head: bytes) -> bool:
    return _native.starts_record(np.frombuffer(head, np.uint8))


def _is_compressed(head: bytes) -> bool:
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return is_zlib or head.startswith(GZIP)


def _inflate(path: Location, write: _cache.Write) -> None:
    started = False

    def checked(data: bytes | memoryview) -> None:
        nonlocal started
        if not started and len(data) >= HEADER_BYTES and not _starts_record(bytes(data)):
            raise SourceError(f"{path}: at offset 0: it unpacks, but to no TFRecord file")
        started = started or bool(data)
        write(data)

    inflate(path, checked)


def _from_index(path: Location) -> Indices | None:
    """The ends that an index file gives, if it passes for this file's.

    A wrong entry that passes is still caught when its record is read.
    """
    stems = dict.fromkeys([path.name, path.stem])
    indices = (path.with_name(stem + ending) for stem in stems for ending in _INDEX_ENDINGS)
    index = next((index for index in indices if index.is_file()), None)
    if index is None:
        return None
    try:
        starts, sizes = np.array(index.read_bytes().split(), np.int64).reshape(-1, 2).T
    except (OSError, ValueError, OverflowError):
        starts = sizes = np.zeros(1, np.int64)
    bounds = np.cumsum(np.append(0, sizes))

    def agrees(record: int) -> bool:
        head = read_range(path, int(starts[record]), HEADER_BYTES)
        length = int.from_bytes(head[:8], "little")
        return _starts_record(head) and length + _FRAMING_BYTES == int(sizes[record])

    spots = np.linspace(0, len(sizes) - 1, min(len(sizes), _SPOT_CHECKS)).astype(int)
    if (
        np.array_equal(starts, bounds[:-1])
        and np.all((sizes >= _FRAMING_BYTES) & (sizes < 2**31))
        and bounds[-1] == size_of(path)
        and all(map(agrees, spots))
    ):
        return bounds[1:]
    _log.warning("the index %s does not match %s, which is scanned instead", index, path)
    return None
