import contextlib
import os
from collections.abc import Iterable
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _native
from ..._errors import SampleError
from ..._io import cache
from ..._io.data_file import DataFile
from ..._io.inflate import GZIP, inflate
from ..._io.stores.client import Client
from ..._io.url import Location
from ..base import Column, Indices, by_part, in_given_order, no_such_field
from ..field import Fields, checked_fields
from ..parallel import for_each
from ..paths import Paths, find_files
from ..shards.index import Schema
from ..shards.source import ShardedSource
from ..shards.streaming import LOST_TO_A_REPEAT, ShardStream
from ..stored import fetch
from .extensions import (
    Layout,
    all_extensions,
    checked_layouts,
    default_fields,
    find_image,
    given_image,
    merged,
)
from .members import KEY, Member, choose_member, default_member

if TYPE_CHECKING:
    from .shards import TarShard


def _is_companion(name: str) -> bool:
    return name.endswith((".idx", ".index", ".json", ".parquet", ".txt", ".md5", ".sha256"))


class WebDataset(ShardedSource["TarShard"]):
    """The samples in tar shards, plain or gzipped: runs of members that differ only in extension.

    Args:
        paths: a file, a folder, a pattern such as "train-{0000..0146}.tar", or a list of these.
        image: the images' or videos' extension, or several as "jpg;png"; by default it is found.
        fields: other extensions, or `{name: Field(...)}`; by default all, with "cls" as "label" and
            None where a sample lacks one. "json.width" reaches into JSON, and "__key__" is the
            sample's name.
        index: the file that `headrace index` wrote, which spares a scan of the shards.
    """

    _noun, _kind = "samples", "WebDataset"

    def __init__(
        self,
        paths: Paths,
        *,
        image: str | None = None,
        fields: Fields = None,
        index: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(image, str | None):
            raise TypeError(f"image must be an extension such as 'jpg', not {image!r}")
        wanted = checked_fields(fields)
        super().__init__(paths, index)
        is_sampled = self._is_counted and self._indexed_schema is None
        heads = self._members_of_heads() if is_sampled else None
        place, layouts = self._place, merged(self._layouts(heads or []))
        extensions = all_extensions(layouts)
        # With fields=, other members are simply left out.
        self._known = extensions if self._is_counted and wanted is None else []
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
        self._members = {
            name: self._completed(name, member, heads) for name, member in members.items()
        }
        self._classes = {name: list(member.labels) for name, member in self._members.items()}

    @staticmethod
    def _is_data(name: str) -> bool:
        return name.endswith((".tar", ".tar.gz", ".tgz"))

    @staticmethod
    def _unpacked_copy(cache_folder: Path, file: DataFile) -> cache.Copy:
        return cache.Copy(cache_folder, file, "tar", partial(inflate, file.path))

    @staticmethod
    def _find_files(paths: Paths, client: Client) -> list[Location]:
        return find_files(paths, client, "tar", WebDataset._is_data, _is_companion)

    @staticmethod
    def _scan(path: Location, waits: bool) -> "TarShard":
        from .shards import open_shard  # PyArrow is slow to import

        return open_shard(path, waits)

    @staticmethod
    def _schema_of(shard: "TarShard") -> Schema:
        return shard.layouts

    _merged = staticmethod(checked_layouts)

    @staticmethod
    def _stream(file: DataFile, parser: _native.SampleIndex | None) -> ShardStream:
        return ShardStream(
            file,
            partial(_native.tar_splitter, parser=parser),
            lambda head: head.startswith(GZIP),
            lambda key, compressed: f"{file}, key {os.fsdecode(key)!r}",
            has_end_mark=True,
        )

    def _members_of_heads(self) -> list[dict[str, bytes]]:
        samples = []
        for data in self._heads():
            with contextlib.suppress(_native.SampleFailure):  # it fails again when it is read
                samples.append({os.fsdecode(e): v for e, v in _native.tar_members(data).items()})
        return samples

    def _layouts(self, heads: list[dict[str, bytes]]) -> Iterable[Layout]:
        yield from self._indexed_schema or ()
        yield from chain.from_iterable(shard.layouts for shard in self._scanned.values())
        yield from (Layout(tuple(members), 1, 0) for members in heads)

    def _completed(self, name: str, member: Member, heads: list[dict[str, bytes]] | None) -> Member:
        """Adds what only the data can tell: the member's class names, or a label's type."""
        extension = member.extension
        if member.field.classes is True:
            stored = for_each(lambda shard: shard.members(extension), self._shards)
            return member.with_classes(list(chain.from_iterable(stored)))
        if name != "label" or not member.may_hold_integers:
            return member
        if not self._is_counted:
            return member.as_label(self._some_stored(extension))
        heads = self._members_of_heads() if heads is None else heads
        return member.as_label(own[extension] for own in heads if extension in own)

    def _some_stored(self, extension: str) -> Iterable[Any]:
        """The members of that extension, in samples from all over the data."""
        wanted = _native.WantedMember(os.fsencode(extension), False, True)
        sample_index = self._index_with(range(len(self._paths)), [wanted])

        def read(index: int) -> list[Any]:
            try:
                stored = fetch(sample_index, index, self._container(index), self._client)
            except _native.SampleFailure:
                return []
            return list(stored.features().strings(0, False)[0])

        return chain.from_iterable(for_each(read, self._spread()))

    def _key(self, index: int) -> str:
        """It is empty for a sample that a repeated key has cost."""
        shard, sample = self._find(index)
        return os.fsdecode(shard.keys[sample].as_py()) if sample < len(shard.keys) else ""

    def sample_name(self, index: int) -> str:
        (shard, sample), key = self._find(index), self._key(index)
        return f"{shard.path}, key {key!r}" if key else f"{shard.path}, sample {sample}"

    def _index_of(self, numbers: Iterable[int]) -> _native.SampleIndex:
        wanted = [member.wanted() for member in self._members.values()]
        key = _native.WantedMember(_native.KEY_MEMBER, False, False)
        return self._index_with(numbers, wanted + [key] * bool(self._key_fields))

    def _index_with(
        self, numbers: Iterable[int], wanted: list[_native.WantedMember]
    ) -> _native.SampleIndex:
        shards = {number: self._shard(number) for number in numbers}
        ends = list(map(self._ends, shards))
        crcs, scattered = [np.arange(0)], [np.arange(0)]
        starts = accumulate(map(len, ends), initial=0)
        for shard, own, start in zip(shards.values(), ends, starts, strict=False):
            crcs += shard.crcs, np.zeros(len(own) - len(shard.crcs), np.int64)
            scattered.append(shard.scattered + start)
        return _native.tar_index(
            list(map(self._engine_file, shards)),
            ends,
            np.concatenate(crcs),
            np.concatenate(scattered),
            list(map(os.fsencode, self._image)),
            wanted,
            list(map(os.fsencode, self._known)),
        )

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        fields: dict[str, Column] = {
            name: member.from_features(features, number)
            for number, (name, member) in enumerate(self._members.items())
        }
        for name in self._key_fields:
            fields[name] = list(map(os.fsdecode, features.strings(len(self._members), False)[0]))
        return fields

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._members and name not in self._key_fields:
            raise no_such_field(name, list(self._empty_fields()))
        parts = by_part(self._starts, indices)
        self._scan_some(number for number, _, _ in parts)
        if name in self._key_fields:
            return list(map(self._key, indices.tolist()))
        member = self._members[name]

        def read(part: tuple[int, Indices, Indices]) -> Column:
            number, slots, own = part
            stored = self._shard(number).members(member.extension)
            if own[-1] >= len(stored):
                lost = int(indices[slots[-1]])
                raise SampleError(f"{self.sample_name(lost)}: {LOST_TO_A_REPEAT}", lost)
            with self._naming(indices[slots]):
                return member.column([stored[sample] for sample in own.tolist()])

        columns = for_each(read, parts) or [member.column([])]
        return in_given_order(columns, [slots for _, slots, _ in parts])
