import dataclasses
import os
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ... import _cache, _native
from ..._errors import SourceError
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..data_file import DataFile
from ..field import Fields, checked_fields
from ..inflate import inflate
from ..paths import Paths, find_files, for_each
from ..sharded import ShardedSource
from .members import KEY, Member, choose_image, choose_member, default_fields

if TYPE_CHECKING:
    from .shards import TarShard  # noqa: F401


def _is_companion(name: str) -> bool:
    return name.endswith((".idx", ".index", ".json", ".parquet", ".txt", ".md5", ".sha256"))


class WebDataset(ShardedSource["TarShard"]):
    """The samples in tar shards, plain or gzipped: runs of members that differ only in ending.

    Args:
        paths: a file, a folder, a pattern such as "train-{0000..0146}.tar", or a list of these.
        image: the images' ending, or several as "jpg;png"; by default it is found.
        fields: other endings, or `{name: Field(...)}`; by default those of the first sample, with
            "cls" as "label". "json.width" reaches into JSON, and "__key__" is the sample's name.
    """

    _noun = "samples"

    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        from .shards import open_shard  # PyArrow is slow to import

        if not isinstance(image, str | None):
            raise TypeError(f"image must be an ending such as 'jpg', not {image!r}")
        wanted = checked_fields(fields)
        files = find_files(paths, self._client, "tar", self._is_data, _is_companion)
        super().__init__(for_each(open_shard, files))
        place, endings = self._name(0), self._first_endings()
        self._key_fields = [name for name, field in (wanted or {}).items() if field.key == KEY]
        self._members = {
            name: self._member(choose_member(name, field, endings, place))
            for name, field in (wanted or {}).items()
            if field.key != KEY
        }
        taken = [member.ending for member in self._members.values()]
        self._image = choose_image(image, endings, taken, place)
        if wanted is None:
            others = default_fields([e for e in endings if e not in self._image], place)
            self._members = {n: choose_member(n, f, endings, place) for n, f in others.items()}
        self._classes = {name: list(member.labels) for name, member in self._members.items()}

    @staticmethod
    def _is_data(name: str) -> bool:
        return name.endswith((".tar", ".tar.gz", ".tgz"))

    @staticmethod
    def _unpacked_copy(cache: Path, file: DataFile) -> _cache.Copy:
        return _cache.Copy(cache, file, "tar", partial(inflate, file.path))

    def _first_endings(self) -> list[str]:
        shard = self._shards[0]

        def endings(data: bytes) -> list[str]:
            sample = np.frombuffer(data, np.uint8)
            if shard.compressed and _native.masked_crc(sample) != shard.crcs[0]:
                raise _native.SampleFailure("its unpacked copy in the cache is damaged")
            return list(map(os.fsdecode, _native.tar_endings(sample)))

        try:
            return self._with_bytes(0, endings)
        except _native.SampleFailure as failure:
            raise SourceError(f"{self._name(0)}: {failure}") from None

    def _member(self, member: Member) -> Member:
        if member.field.classes is not True:
            return member
        stored = chain.from_iterable(for_each(lambda s: s.members(member.ending), self._shards))
        with self._naming(np.arange(len(self))):
            names = member.class_names(stored)
        return dataclasses.replace(member, labels={name: n for n, name in enumerate(names)})

    def _key(self, index: int) -> str:
        shard, sample = self._find(index)
        return shard.key(sample)

    def _name(self, index: int) -> str:
        return f"{self._find(index)[0].path}, key {self._key(index)!r}"

    def _make_catalog(self) -> _native.Catalog:
        return _native.tar_catalog(
            self._catalog_files(),
            [shard.ends for shard in self._shards],
            np.concatenate([shard.crcs for shard in self._shards]),
            list(map(os.fsencode, self._image)),
            [member.wanted() for member in self._members.values()],
        )

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        fields: dict[str, Column] = {
            name: member.from_features(features, number)
            for number, (name, member) in enumerate(self._members.items())
        }
        return fields | {name: self._column(name, indices) for name in self._key_fields}

    def _column(self, name: str, indices: Indices) -> Column:
        if name in self._key_fields:
            return list(map(self._key, indices.tolist()))
        if name not in self._members:
            raise no_such_field(name, self._field_names())
        member, parts = self._members[name], by_part(self._starts, indices)

        def read(part: tuple[int, Indices, Indices]) -> Column:
            number, places, own = part
            stored = self._shards[number].members(member.ending)
            with self._naming(indices[places]):
                return member.column([stored[sample] for sample in own.tolist()])

        columns = for_each(read, parts) or [member.column([])]
        return in_given_order(columns, [places for _, places, _ in parts])
