import os
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _native
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import inflate
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..field import Fields, checked_fields
from ..paths import Paths, find_files, for_each
from ..sharded import ShardedSource
from ..stored import fetch
from .extensions import all_extensions, default_fields, find_image, given_image, merged
from .members import KEY, Member, choose_member, default_member

if TYPE_CHECKING:
    from .shards import TarShard  # noqa: F401


def _is_companion(name: str) -> bool:
    return name.endswith((".idx", ".index", ".json", ".parquet", ".txt", ".md5", ".sha256"))


class WebDataset(ShardedSource["TarShard"]):
    """The samples in tar shards, plain or gzipped: runs of members that differ only in extension.

    Args:
        paths: a file, a folder, a pattern such as "train-{0000..0146}.tar", or a list of these.
        image: the images' extension, or several as "jpg;png"; by default it is found.
        fields: other extensions, or `{name: Field(...)}`; by default all, with "cls" as "label" and
            None where a sample lacks one. "json.width" reaches into JSON, and "__key__" is the
            sample's name.
    """

    _noun = "samples"

    def __init__(self, paths: Paths, *, image: str | None = None, fields: Fields = None) -> None:
        from .shards import open_shard  # PyArrow is slow to import

        if not isinstance(image, str | None):
            raise TypeError(f"image must be an extension such as 'jpg', not {image!r}")
        wanted = checked_fields(fields)
        files = find_files(paths, self._client, "tar", self._is_data, _is_companion)
        super().__init__(for_each(open_shard, files))
        place, layouts = self._place, merged(chain.from_iterable(s.layouts for s in self._shards))
        extensions = all_extensions(layouts)
        self._key_fields = [name for name, field in (wanted or {}).items() if field.key == KEY]
        members = {
            name: choose_member(name, field, extensions, place)
            for name, field in (wanted or {}).items()
            if field.key != KEY
        }
        if image is None:
            self._image = find_image(layouts, {m.extension for m in members.values()}, place)
        else:
            self._image = given_image(image, layouts, place)
        if wanted is None:
            others, optional = default_fields(layouts, self._image, place)
            members = {n: default_member(n, field, optional) for n, field in others.items()}
        self._members = {name: self._completed(name, member) for name, member in members.items()}
        self._classes = {name: list(member.labels) for name, member in self._members.items()}

    @staticmethod
    def _is_data(name: str) -> bool:
        return name.endswith((".tar", ".tar.gz", ".tgz"))

    @staticmethod
    def _unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy:
        return cache.Copy(cache_folder, file, "tar", partial(inflate, file.path))

    def _completed(self, name: str, member: Member) -> Member:
        """Adds what only the data can tell: the member's class names, or a label's type."""
        if member.field.classes is True:
            stored = for_each(lambda shard: shard.members(member.extension), self._shards)
            return member.with_classes(list(chain.from_iterable(stored)))
        if name == "label" and member.may_hold_integers:
            return member.as_label(self._some_stored(member.extension))
        return member

    def _some_stored(self, extension: str) -> Iterable[Any]:
        """The members of that extension, in samples from all over the data."""
        wanted = _native.WantedMember(os.fsencode(extension), False, True)
        sample_index = self._sample_index_of([wanted])

        def read(index: int) -> list[Any]:
            try:
                stored = fetch(sample_index, index, self._container(index), self._client)
            except _native.SampleFailure:
                return []
            return list(stored.features().strings(0, False)[0])

        return chain.from_iterable(for_each(read, self._spread()))

    def _key(self, index: int) -> str:
        shard, sample = self._find(index)
        return os.fsdecode(shard.keys[sample].as_py())

    def sample_name(self, index: int) -> str:
        return f"{self._find(index)[0].path}, key {self._key(index)!r}"

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._sample_index_of([member.wanted() for member in self._members.values()])

    def _sample_index_of(self, wanted: list[_native.WantedMember]) -> _native.SampleIndex:
        starts = zip(self._shards, self._starts, strict=False)
        return _native.tar_index(
            self._engine_files(),
            [shard.ends for shard in self._shards],
            np.concatenate([shard.crcs for shard in self._shards]),
            np.concatenate([shard.scattered + start for shard, start in starts]),
            list(map(os.fsencode, self._image)),
            wanted,
        )

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        fields: dict[str, Column] = {
            name: member.from_features(features, number)
            for number, (name, member) in enumerate(self._members.items())
        }
        return fields | {name: self.read_column(name, indices) for name in self._key_fields}

    def read_column(self, name: str, indices: Indices) -> Column:
        if name in self._key_fields:
            return list(map(self._key, indices.tolist()))
        if name not in self._members:
            raise no_such_field(name, list(self._empty_fields()))
        member, parts = self._members[name], by_part(self._starts, indices)

        def read(part: tuple[int, Indices, Indices]) -> Column:
            number, slots, own = part
            stored = self._shards[number].members(member.extension)
            with self._naming(indices[slots]):
                return member.column([stored[sample] for sample in own.tolist()])

        columns = for_each(read, parts) or [member.column([])]
        return in_given_order(columns, [slots for _, slots, _ in parts])
