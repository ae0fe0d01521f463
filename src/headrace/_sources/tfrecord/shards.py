"""Finds where the records of each file lie, and which features they have."""

import contextlib
import json
import logging
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import GZIP, inflate
from ..._io.stores.client import Client
from ..._io.url import Location, Url, read_range, size_of
from ..base import Indices
from ..paths import Paths, find_files, on_disk
from ..shards.shard import Shard
from .survey import Group

T = TypeVar("T")

_log = logging.getLogger("headrace")

HEADER_BYTES = 12
_FRAMING_BYTES = 16
_INDEX_EXTENSIONS = (".idx", ".tfindex", ".index")
_DATA_NAME = re.compile(r"\.tfrec|\.records?\b|\d-of-\d")
_COMPANIONS = (*_INDEX_EXTENSIONS, ".json", ".txt", ".crc", ".md5", ".sha256")
_SPOT_CHECKS = 8


@dataclass(frozen=True)
class RecordShard(Shard):
    groups: list[Group] | None  # None if a DALI index gave the offsets, and no record was read


class SmallFeatures(NamedTuple):
    """A remote file's records without their images, which its scan has left in the cache."""

    payloads: NDArray[np.uint8]
    ends: Indices
    left_out: list[str]  # keys


def is_data(name: str) -> bool:
    return bool(_DATA_NAME.search(name))


def unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy:
    return cache.Copy(cache_folder, file, 0, partial(_inflate, file.path))


def with_descriptor(file: DataFile, copy: cache.Copy | None, use: Callable[[int], T]) -> T:
    if container := file.container(copy):
        return container.read(use)
    with on_disk(file.path) as descriptor:
        return use(descriptor)


def record_files(paths: Paths, client: Client) -> list[Location]:
    return find_files(paths, client, "TFRecord", is_data, lambda n: n.endswith(_COMPANIONS))


def open_shard(path: Location, waits: bool) -> RecordShard:
    file = DataFile(path)

    def scan() -> bytes:
        compressed = is_compressed(read_range(path, 0, HEADER_BYTES))
        if not compressed and (indexed := _from_index(path)) is not None:
            return _packed([False, None], indexed)
        ends, groups = _scan_and_survey(cache.folder(), file, compressed)
        return _packed([compressed, groups], ends)

    stored = cache.shared(cache.name_for("records", file.stamp), scan, waits=waits)
    (compressed, groups), ends, _ = _unpacked(stored)
    return RecordShard(file, compressed, ends, 0, groups)


def groups_of(shard: RecordShard, waits: bool = True) -> list[Group]:
    """Surveys every record, unless the scan has done that."""

    def survey() -> bytes:
        groups = _scan_and_survey(cache.folder(), shard.file, False, shard.ends)[1]
        return json.dumps(groups).encode()

    if shard.groups is not None:
        return shard.groups
    entry = cache.name_for("record survey", shard.file.stamp)
    return list(json.loads(cache.shared(entry, survey, waits=waits)))


def small_features(file: DataFile) -> SmallFeatures | None:
    if not (stored := isinstance(file.path, Url) and cache.load(_small_entry(file))):
        return None
    left_out, ends, payloads = _unpacked(stored)
    return SmallFeatures(payloads, ends, left_out)


def _small_entry(file: DataFile) -> str:
    return cache.name_for("small features", file.stamp)


def _packed(findings: list[Any], ends: Indices, rest: bytes = b"") -> bytes:
    """A cache entry: a line of JSON, padded so that `ends` is aligned, then `ends` and `rest`."""
    line = json.dumps([findings, len(ends)]).encode()
    return line + b" " * (7 - len(line) % 8) + b"\n" + ends.tobytes() + rest


def _unpacked(stored: bytes) -> tuple[list[Any], Indices, NDArray[np.uint8]]:
    findings, count = json.loads(stored[: (start := stored.index(b"\n") + 1)])
    ends = np.frombuffer(stored, np.int64, count, start)
    return findings, ends, np.frombuffer(stored, np.uint8)[start + ends.nbytes :]


def _scan_and_survey(
    cache_folder: Path, file: DataFile, compressed: bool, known_ends: Indices | None = None
) -> tuple[Indices, list[Group]]:
    """Scans and surveys a file in one go, so that an object is downloaded once."""
    found: list[tuple[Indices, list[Group]]] = []

    def look(descriptor: int) -> None:
        size = os.fstat(descriptor).st_size - cache.TRAILER_BYTES * compressed
        ends = _native.scan_records(descriptor, size) if known_ends is None else known_ends
        survey = _native.RecordSurvey()
        damaged = survey.add_file(descriptor, ends, compressed)
        found.append((ends, survey.groups()))
        if isinstance(file.path, Url):
            with contextlib.suppress(_native.SampleFailure):  # column() then finds the bad record
                payloads, small_ends, left_out = _native.small_features(descriptor, ends)
                cache.store(_small_entry(file), _packed(left_out, small_ends, payloads))
        if damaged and compressed:  # the cached copy may be at fault; raising rebuilds it
            raise _DamagedRecordsError

    try:
        with contextlib.suppress(_DamagedRecordsError):
            with_descriptor(file, unpacked_copy(cache_folder, file) if compressed else None, look)
    except _native.SampleFailure as failure:
        raise SourceError(f"{file}{', once unpacked' * compressed}: {failure}") from None
    return found[-1]


class _DamagedRecordsError(_native.SampleFailure):
    pass


def _starts_record(head: bytes) -> bool:
    return _native.starts_record(np.frombuffer(head, np.uint8))


def is_compressed(head: bytes) -> bool:
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    # A record's length may well look like the start of a compressed stream.
    return (is_zlib or head.startswith(GZIP)) and not _starts_record(head)


def _inflate(path: Location, write: cache.Write) -> None:
    started = False

    def checked(data: bytes | memoryview) -> None:
        nonlocal started
        if not started and len(data) >= HEADER_BYTES and not _starts_record(bytes(data)):
            raise SourceError(f"{path}: at offset 0: it unpacks, but to no TFRecord file")
        started = started or bool(data)
        write(data)

    inflate(path, checked)


def _from_index(path: Location) -> Indices | None:
    """The records' end offsets from an index file, if it passes spot checks against this file.

    A wrong entry that the checks miss is still caught when its record is read.
    """
    stems = dict.fromkeys([path.name, path.stem])
    indices = (
        path.with_name(stem + extension) for stem in stems for extension in _INDEX_EXTENSIONS
    )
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
