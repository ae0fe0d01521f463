"""Finds where the records of each file lie, and which features they have."""

import contextlib
import logging
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import GZIP, inflate
from ..._io.stores.client import Client
from ..._io.url import Location, read_range, size_of
from ..base import Indices
from ..paths import Paths, find_files, for_each, on_disk
from ..sharded import Shard
from .survey import Group, Survey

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
    indexed: bool  # an index file gave its offsets, so none of its records has been looked at


def is_data(name: str) -> bool:
    return bool(_DATA_NAME.search(name))


def unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy:
    return cache.Copy(cache_folder, file, 0, partial(_inflate, file.path))


def with_descriptor(file: DataFile, copy: cache.Copy | None, use: Callable[[int], T]) -> T:
    if container := file.container(copy):
        return container.read(use)
    with on_disk(file.path) as descriptor:
        return use(descriptor)


def open_shards(paths: Paths, client: Client) -> tuple[list[RecordShard], Survey | None]:
    """Returns the shards, and the survey of all their records if they were just scanned."""
    found = find_files(paths, client, "TFRecord", is_data, lambda n: n.endswith(_COMPANIONS))
    files = for_each(DataFile, found)
    entry = cache.name_for("record offsets and origins", [file.stamp for file in files])
    if stored := cache.load(entry):
        # Layout: the files' record counts, compressed flags and indexed flags, then all the ends.
        head, ends = np.split(np.frombuffer(stored, np.int64), [3 * len(files)])
        counts, *flags = head.reshape(3, -1)
        compressed, indexed = (map(bool, own) for own in flags)
        split = np.split(ends, np.cumsum(counts))
        return list(map(RecordShard, files, compressed, split, indexed)), None
    opened = for_each(partial(_open_shard, cache.folder()), files)
    shards = [shard for shard, _ in opened]
    head = np.array([(len(s.ends), s.compressed, s.indexed) for s in shards], np.int64).T.ravel()
    cache.store(entry, np.concatenate([head, *(shard.ends for shard in shards)]).tobytes())
    if any(shard.indexed for shard in shards):
        return shards, None
    survey = Survey(chain.from_iterable(groups for _, groups in opened))
    cache.store(_survey_entry(shards), survey.to_bytes())
    return shards, survey


def survey_all(shards: Sequence[RecordShard]) -> Survey:
    """Surveys every record, or loads that survey from the cache."""
    if stored := cache.load(_survey_entry(shards)):
        return Survey.from_bytes(stored)
    cache_folder = cache.folder()

    def look(shard: RecordShard) -> list[Group]:
        return _scan_and_survey(cache_folder, shard.file, shard.compressed, shard.ends)[1]

    survey = Survey(chain.from_iterable(for_each(look, shards)))
    cache.store(_survey_entry(shards), survey.to_bytes())
    return survey


def _survey_entry(shards: Sequence[RecordShard]) -> str:
    return cache.name_for("record features", [s.file.stamp for s in shards if len(s.ends)])


def _open_shard(cache_folder: Path, file: DataFile) -> tuple[RecordShard, list[Group]]:
    head = read_range(file.path, 0, HEADER_BYTES)
    # A record's length may well look like the start of a compressed stream.
    compressed = not _starts_record(head) and _is_compressed(head)
    if not compressed and (indexed := _from_index(file.path)) is not None:
        return RecordShard(file, False, indexed, True), []
    ends, groups = _scan_and_survey(cache_folder, file, compressed)
    return RecordShard(file, compressed, ends, False), groups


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


def _is_compressed(head: bytes) -> bool:
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0
    return is_zlib or head.startswith(GZIP)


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
