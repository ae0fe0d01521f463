import numpy as np

from ... import _native
from ..._errors import SampleError, SourceError
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..field import Fields, checked_fields
from ..paths import Paths, for_each
from ..sharded import Shard, ShardedSource
from .schema import Described, choose_features, find_image, stored_key, survey
from .shards import is_data, open_shards, unpacked_copy, with_descriptor

_SURVEYED_RECORDS = 1000
_SURVEYED_BYTES = 32 << 20
_SURVEYED_FILES = 16  # of compressed ones, which may have to be unpacked for it
_COLUMN_PIECE = 4096  # records for one thread at a time


class TFRecord(ShardedSource[Shard]):
    """The `tf.train.Example`s in TFRecord files, plain or compressed. No index file is needed.

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        image: the feature that holds the encoded image; by default it is found.
        fields: names of other features, or `{name: Field(...)}`; by default all.
    """

    _noun = "records"
    _is_data = staticmethod(is_data)
    _unpacked_copy = staticmethod(unpacked_copy)

    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        if not isinstance(image, str | None):
            raise TypeError(f"image must be a feature's name, not {image!r}")
        wanted = checked_fields(fields)
        super().__init__(open_shards(paths, self._client))
        features = survey(self._sample_records())
        self._image = find_image(image, features, self._place)
        self._features = choose_features(wanted, self._image, features, self._place)

    def _name(self, index: int) -> str:
        shard, record = self._find(index)
        unpacked = " once unpacked" if shard.compressed else ""
        return f"{shard.path}, record {record} at offset {shard.start(record)}{unpacked}"

    def _make_catalog(self) -> _native.Catalog:
        wanted = [feature.wanted() for feature in self._features.values()]
        ends = [shard.ends for shard in self._shards]
        return _native.record_catalog(self._catalog_files(), ends, stored_key(self._image), wanted)

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return {
            name: feature.column(features, number)
            for number, (name, feature) in enumerate(self._features.items())
        }

    def _sample_records(self) -> list[Described]:
        """Evenly spread ones, the same on every rank. Damaged ones have no say."""
        total = sum(shard.unpacked_size for shard in self._shards)
        count = min(max(_SURVEYED_BYTES * len(self) // total, 8), _SURVEYED_RECORDS, len(self))
        spread = np.linspace(0, len(self) - 1, count).round().astype(np.int64)
        parts = by_part(self._starts, spread)
        if len(parts) > _SURVEYED_FILES and any(self._copies):
            parts = parts[:: len(parts) // _SURVEYED_FILES]
        indices = np.concatenate([spread[places] for _, places, _ in parts])
        results = for_each(self._describe, indices.tolist())
        if whole := [result for result in results if not isinstance(result, str)]:
            return whole
        raise SourceError(str(results[0]))

    def _describe(self, index: int) -> Described | str:
        try:
            return self._with_bytes(
                index, lambda data: _native.describe_record(np.frombuffer(data, np.uint8))
            )
        except _native.SampleFailure as failure:
            return f"{self._name(index)}: {failure}"

    def _column(self, name: str, indices: Indices) -> Column:
        if name not in self._features:
            raise no_such_field(name, list(self._features))
        feature = self._features[name]
        wanted, copies = feature.wanted(), self._copies
        size = _COLUMN_PIECE if self._in_place else len(self)  # an object is downloaded once
        pieces = [
            (number, places[start : start + size], records[start : start + size])
            for number, places, records in by_part(self._starts, indices)
            for start in range(0, len(places), size)
        ]

        def read_piece(piece: tuple[int, Indices, Indices]) -> Column:
            number, places, records = piece
            shard, last = self._shards[number], [0]
            starts = np.where(records > 0, shard.ends[records - 1], 0)

            def read(descriptor: int) -> Column:
                # Only the CRC can tell that a copy in the cache is whole.
                rows, failure = _native.read_feature(
                    descriptor, starts, shard.ends[records], wanted, shard.compressed
                )
                if failure:
                    last[0] = int(indices[places[len(rows)]])
                    raise _native.SampleFailure(failure)
                return feature.column(rows, 0)

            try:
                return with_descriptor(shard.file, copies[number], read)
            except _native.SampleFailure as failure:
                raise SampleError(f"{self._name(last[0])}: {failure}", last[0]) from None

        columns = for_each(read_piece, pieces) or [feature.column(_native.Features(), 0)]
        return in_given_order(columns, [places for _, places, _ in pieces])
