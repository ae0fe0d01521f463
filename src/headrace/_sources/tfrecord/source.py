import contextlib
import os
from collections.abc import Iterable
from functools import partial
from itertools import accumulate, chain

import numpy as np

from ... import _native
from ..._errors import SampleError, SourceError
from ..._io.data_file import DataFile
from ..._io.url import Url
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..field import Field, Fields, checked_fields
from ..parallel import for_each
from ..paths import Paths
from ..shards.scanning import scan_all
from ..shards.source import ShardedSource
from ..shards.streaming import ShardStream
from .features import Feature, stored_key
from .schema import chosen_features, default_features, find_image, stored_name
from .shards import (
    RecordShard,
    groups_of,
    is_compressed,
    is_data,
    open_shard,
    record_files,
    small_features,
    unpacked_copy,
    with_descriptor,
)
from .survey import Group, Survey, checked_groups

_COLUMN_PIECE = 4096  # records for one thread at a time
_COLUMN_CHECKS_BYTES = 32 << 10  # a larger record is mostly its image, which a column leaves unread

_Described = dict[str, tuple[_native.FeatureKind, int, bytes]]


class TFRecord(ShardedSource[RecordShard]):
    """The Examples or SequenceExamples in TFRecord files, plain or compressed. It needs no index.

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        image: the feature that holds the encoded image; by default it is found.
        fields: names of other features, or `{name: Field(...)}`; by default all, with None where a
            record lacks one.
        index: the file that `headrace index` wrote, which spares a scan of the files.
    """

    _noun, _kind = "records", "TFRecord"
    _is_data = staticmethod(is_data)
    _find_files = staticmethod(record_files)
    _scan = staticmethod(open_shard)
    _schema_of = staticmethod(groups_of)
    _merged = staticmethod(checked_groups)
    _unpacked_copy = staticmethod(unpacked_copy)

    def __init__(
        self,
        paths: Paths,
        *,
        image: str | None = None,
        fields: Fields = None,
        index: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(image, str | None):
            raise TypeError(f"image must be a feature's name, not {image!r}")
        wanted = checked_fields(fields)
        super().__init__(paths, index)
        sampled = None
        if self._indexed_schema is not None:
            survey = Survey(self._indexed_schema)
        elif self._is_counted:
            scanned = (shard.groups or () for shard in self._scanned.values())
            survey = sampled = Survey(chain(*map(_groups_of, self._heads()), *scanned))
        else:
            sampled = self._sampled_if_enough(wanted)
            survey = sampled or Survey(chain(*scan_all(groups_of, self._shards)))
        if not survey.records:
            raise self._unreadable()
        self._image = find_image(image, survey, self._examples, self._place)
        survey = survey.with_image(self._image)
        if wanted is None:
            self._features = default_features(self._image, survey, self._place)
        else:
            self._features = chosen_features(wanted, survey, self._place)
        self._refuses_others = wanted is None and (self._is_counted or sampled is not None)
        sizes = (len(feature.wanted()) for feature in self._features.values())
        self._numbers = dict(zip(self._features, accumulate(sizes, initial=0), strict=False))

    def _sampled_if_enough(self, wanted: dict[str, Field] | None) -> Survey | None:
        """Surveys only some records of indexed files. Returns None if all must be surveyed.

        That may miss features, but to find them all, a remote file would have to be
        downloaded. A feature that the survey has missed is then an error when it is met.
        """
        indexed = [shard.path for shard in self._shards if shard.groups is None]
        is_remote = any(isinstance(path, Url) for path in indexed)
        if not indexed or (wanted is None and not is_remote):
            return None

        found = for_each(lambda index: self._with_bytes(index, _groups_of), self._spread())
        survey = Survey(chain(*found))
        seen = survey.features()
        has_all = all(stored_name(field.key, seen) in seen for field in (wanted or {}).values())
        return survey if is_remote or has_all else None

    def _examples(self) -> dict[str, bytes]:
        """An example value for each feature that holds bytes."""

        def look(record: bytes | int) -> dict[str, bytes]:
            with contextlib.suppress(_native.SampleFailure):
                own = _described(record) if isinstance(record, bytes) else self._describe(record)
                return {key: first for key, (_, _, first) in own.items() if first}
            return {}

        records: list[bytes | int] = [*(self._heads() if self._is_counted else self._spread())]
        return {k: v for own in for_each(look, records)[::-1] for k, v in own.items()}

    def _unreadable(self) -> SourceError:
        """The error for files in which no record has any feature."""
        try:
            self._describe(0)
        except _native.SampleFailure as failure:
            return SourceError(f"{self.sample_name(0)}: {failure}")
        return SourceError(
            f"{self.sample_name(0)}: it has no features, and nor has any other record"
        )

    def _describe(self, index: int) -> _Described:
        return self._with_bytes(index, _described)

    def sample_name(self, index: int) -> str:
        shard, record = self._find(index)
        return f"{shard.path}, record {record} {_at(shard.start(record), shard.compressed)}"

    @staticmethod
    def _stream(file: DataFile, parser: _native.SampleIndex | None) -> ShardStream:
        return ShardStream(
            file,
            partial(_native.record_splitter, parser=parser),
            is_compressed,
            lambda offset, compressed: f"{file}, the record {_at(offset, compressed)}",
            has_end_mark=False,
        )

    def _index_of(self, numbers: Iterable[int]) -> _native.SampleIndex:
        wanted = [part for feature in self._features.values() for part in feature.wanted()]
        ends = {number: self._shard(number).ends for number in numbers}
        files, image = list(map(self._engine_file, ends)), stored_key(self._image)
        return _native.record_index(files, [*ends.values()], image, wanted, self._refuses_others)

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return {
            name: feature.column(features, self._numbers[name])
            for name, feature in self._features.items()
        }

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._features:
            raise no_such_field(name, list(self._features))
        feature, parts = self._features[name], by_part(self._starts, indices)
        self._scan_some(number for number, _, _ in parts)
        # A remote file is read as one piece, so that it is downloaded at most once.
        size = len(self) if isinstance(self._paths[0], Url) else _COLUMN_PIECE
        pieces = [
            (number, slots[start : start + size], records[start : start + size])
            for number, slots, records in parts
            for start in range(0, len(slots), size)
        ]
        columns = for_each(lambda own: self._read_piece(feature, own[0], own[2]), pieces)
        columns = columns or [feature.column(_native.Features(), 0)]
        return in_given_order(columns, [slots for _, slots, _ in pieces])

    def _read_piece(self, feature: Feature, number: int, records: Indices) -> Column:
        shard, indices, wanted = (
            self._shard(number),
            records + self._starts[number],
            feature.wanted(),
        )
        rows = _native.Features()

        def keep(read: tuple[_native.Features, str]) -> None:
            nonlocal rows
            rows, failure = read
            if failure:
                raise _native.SampleFailure(failure)

        def read_file(descriptor: int) -> None:
            # Check every CRC of a download, which is at hand, and of a cached copy, which may be
            # damaged.
            is_whole = shard.compressed or isinstance(shard.path, Url)
            checked_bytes = shard.unpacked_size if is_whole else _COLUMN_CHECKS_BYTES
            keep(
                _native.read_column(
                    descriptor, *_bounds(shard.ends, records), wanted, checked_bytes
                )
            )

        try:
            if (small := small_features(shard.file)) and feature.key not in small.left_out:
                keep(
                    _native.read_small_column(small.payloads, *_bounds(small.ends, records), wanted)
                )
            else:
                with_descriptor(shard.file, self._copy(number), read_file)
        except _native.SampleFailure as failure:
            index = int(indices[len(rows)])
            raise SampleError(f"{self.sample_name(index)}: {failure}", index) from None
        with self._naming(indices):
            return feature.column(rows, 0)


def _bounds(ends: Indices, records: Indices) -> tuple[Indices, Indices]:
    return np.where(records > 0, ends[records - 1], 0), ends[records]


def _at(offset: int, compressed: bool) -> str:
    return f"at offset {offset}" + " once unpacked" * compressed


def _described(record: bytes) -> _Described:
    return _native.describe_record(np.frombuffer(record, np.uint8))


def _groups_of(record: bytes) -> list[Group]:
    survey = _native.RecordSurvey()
    with contextlib.suppress(_native.SampleFailure):
        survey.add_record(np.frombuffer(record, np.uint8))
    return survey.groups()
