import contextlib
from itertools import accumulate

import numpy as np

from ... import _native
from ..._errors import SampleError, SourceError
from ..._io.url import Url
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..field import Field, Fields, checked_fields
from ..paths import Paths, for_each
from ..sharded import ShardedSource
from .features import stored_key
from .schema import chosen_features, default_features, find_image, stored_name
from .shards import RecordShard, is_data, open_shards, survey_all, unpacked_copy, with_descriptor
from .survey import Group, Survey

_COLUMN_PIECE = 4096  # records for one thread at a time
_COLUMN_CHECKS_BYTES = 32 << 10  # a larger record is mostly its image, which a column leaves unread


class TFRecord(ShardedSource[RecordShard]):
    """The Examples or SequenceExamples in TFRecord files, plain or compressed. It needs no index.

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        image: the feature that holds the encoded image; by default it is found.
        fields: names of other features, or `{name: Field(...)}`; by default all, with None where a
            record lacks one.
    """

    _noun = "records"
    _is_data = staticmethod(is_data)
    _unpacked_copy = staticmethod(unpacked_copy)

    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        if not isinstance(image, str | None):
            raise TypeError(f"image must be a feature's name, not {image!r}")
        wanted = checked_fields(fields)
        shards, survey = open_shards(paths, self._client)
        super().__init__(shards)
        sampled = None if survey else self._sampled_if_enough(wanted)
        survey = survey or sampled or survey_all(self._shards)
        if not survey.records:
            raise self._unreadable()
        self._image = find_image(image, survey, self._examples, self._place)
        survey = survey.with_image(self._image)
        if wanted is None:
            self._features = default_features(self._image, survey, self._place)
        else:
            self._features = chosen_features(wanted, survey, self._place)
        self._refuses_others = wanted is None and sampled is not None
        sizes = (len(feature.wanted()) for feature in self._features.values())
        self._numbers = dict(zip(self._features, accumulate(sizes, initial=0), strict=False))

    def _sampled_if_enough(self, wanted: dict[str, Field] | None) -> Survey | None:
        """Surveys only some records of indexed files. Returns None if all must be surveyed.

        That may miss features, but to find them all, a remote file would have to be
        downloaded. A feature that the survey has missed is then an error when it is met.
        """
        indexed = [shard.path for shard in self._shards if shard.indexed]
        is_remote = any(isinstance(path, Url) for path in indexed)
        if not indexed or (wanted is None and not is_remote):
            return None

        def look(index: int) -> list[Group]:
            own = _native.RecordSurvey()
            with contextlib.suppress(_native.SampleFailure):
                self._with_bytes(index, lambda data: own.add_record(np.frombuffer(data, np.uint8)))
            return own.groups()

        survey = Survey(group for own in for_each(look, self._spread()) for group in own)
        seen = survey.features()
        has_all = all(stored_name(field.key, seen) in seen for field in (wanted or {}).values())
        return survey if is_remote or has_all else None

    def _examples(self) -> dict[str, bytes]:
        """An example value for each feature that holds bytes."""

        def look(index: int) -> dict[str, bytes]:
            with contextlib.suppress(_native.SampleFailure):
                return {key: first for key, (_, _, first) in self._describe(index).items() if first}
            return {}

        return {k: v for own in for_each(look, self._spread())[::-1] for k, v in own.items()}

    def _unreadable(self) -> SourceError:
        """The error for files in which no record has any feature."""
        try:
            self._describe(0)
        except _native.SampleFailure as failure:
            return SourceError(f"{self.sample_name(0)}: {failure}")
        return SourceError(
            f"{self.sample_name(0)}: it has no features, and nor has any other record"
        )

    def _describe(self, index: int) -> dict[str, tuple[_native.FeatureKind, int, bytes]]:
        return self._with_bytes(
            index, lambda data: _native.describe_record(np.frombuffer(data, np.uint8))
        )

    def sample_name(self, index: int) -> str:
        shard, record = self._find(index)
        unpacked = " once unpacked" if shard.compressed else ""
        return f"{shard.path}, record {record} at offset {shard.start(record)}{unpacked}"

    def _make_sample_index(self) -> _native.SampleIndex:
        wanted = [part for feature in self._features.values() for part in feature.wanted()]
        files, ends = self._engine_files(), [shard.ends for shard in self._shards]
        image = stored_key(self._image)
        return _native.record_index(files, ends, image, wanted, self._refuses_others)

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return {
            name: feature.column(features, self._numbers[name])
            for name, feature in self._features.items()
        }

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._features:
            raise no_such_field(name, list(self._features))
        feature = self._features[name]
        wanted, copies = feature.wanted(), self._copies
        # A remote file is read as one piece, so that it is downloaded once.
        size = len(self) if self._read_ahead_bytes else _COLUMN_PIECE
        pieces = [
            (number, slots[start : start + size], records[start : start + size])
            for number, slots, records in by_part(self._starts, indices)
            for start in range(0, len(slots), size)
        ]

        def read_piece(piece: tuple[int, Indices, Indices]) -> Column:
            number, slots, records = piece
            shard, last = self._shards[number], [0]
            starts = np.where(records > 0, shard.ends[records - 1], 0)
            # Check every CRC of a download, which is at hand, and of a cached copy, which may be
            # damaged.
            is_whole = shard.compressed or isinstance(shard.path, Url)
            checked_bytes = shard.unpacked_size if is_whole else _COLUMN_CHECKS_BYTES

            def read(descriptor: int) -> Column:
                rows, failure = _native.read_column(
                    descriptor, starts, shard.ends[records], wanted, checked_bytes
                )
                if failure:
                    last[0] = int(indices[slots[len(rows)]])
                    raise _native.SampleFailure(failure)
                with self._naming(indices[slots]):
                    return feature.column(rows, 0)

            try:
                return with_descriptor(shard.file, copies[number], read)
            except _native.SampleFailure as failure:
                raise SampleError(f"{self.sample_name(last[0])}: {failure}", last[0]) from None

        columns = for_each(read_piece, pieces) or [feature.column(_native.Features(), 0)]
        return in_given_order(columns, [slots for _, slots, _ in pieces])
