"""A binary column of several files, whose values are read one by one."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from ... import _native
from ..._io import cache
from ..._io.data_file import Container, DataFile
from ..._io.sequential import ReadAhead
from ..._io.stores.client import Client
from ..._io.stores.reply import Span
from ..._io.url import Location, Url, location_of
from ..arrow_columns import text_and_bounds
from ..base import Indices, find_part
from ..columns import MisfitError
from ..ipc import bytes_of
from ..stored import fetch
from .links import Links
from .list_cells import Cells, ListLayout, deserialized

CHECK_BYTES = 4


@dataclass(frozen=True)
class InPlace:
    file: DataFile
    ranges: Indices  # each row's offset and size
    links: Links | None  # for rows without bytes
    layout: ListLayout | None = None  # if its rows are lists

    unpacked_bytes = 0

    @property
    def has_lists(self) -> bool:
        return self.layout is not None

    @property
    def rows(self) -> int:
        return len(self.ranges)


@dataclass(frozen=True)
class Packed:
    """A row group or a record batch that is unpacked into the cache."""

    file: DataFile
    number: int
    rows: int
    unpacked_bytes: int  # about
    span: Span  # the bytes of the file that `read` needs
    read: Callable[[ReadAhead | None], Iterable[pa.Array]]
    links: Links | None
    has_lists: bool = False  # `read` serializes them

    def unpack(self, write: cache.Write) -> None:
        """Writes the unpacked copy, in the format of native/containers/value_index.h."""

        def write_checked(data: Any) -> int:
            write(data.data)
            write(_native.masked_crc(data).to_bytes(CHECK_BYTES, "little"))
            return len(data) + CHECK_BYTES

        tables, written = [without_bytes(0)], 0
        with cache.heavy_work():
            for chunk in filter(len, self.read(None)):
                values, codes = _distinct(bytes_of(chunk))
                text, bounds = text_and_bounds(values.cast(pa.large_binary()).fill_null(b""))
                each = np.split(text[bounds[0] :], bounds[1:-1] - bounds[0])
                sizes = np.array(list(map(write_checked, each)), np.int64)
                ends = written + np.cumsum(sizes)
                tables.append(np.stack([ends - sizes, sizes], axis=1)[codes])
                written = int(ends[-1])
        table = np.concatenate(tables).astype("<i8")
        if len(table) != self.rows:
            raise _native.SampleFailure("its part of the file is damaged")
        write_checked(table.reshape(-1).view(np.uint8))


Part = InPlace | Packed


def without_bytes(rows: int) -> Indices:
    """Empty (offset, size) ranges for `rows` rows."""
    return np.zeros((rows, 2), np.int64)


def _distinct(values: pa.Array) -> tuple[pa.Array, Indices | slice]:
    """The values to write, and which of them each row has."""
    if not pa.types.is_dictionary(values.type):
        return values, slice(None)
    used, codes = np.unique(values.indices.cast(pa.int64()).fill_null(-1), return_inverse=True)
    return values.dictionary.take(pa.array(used, mask=used < 0)), codes


class Blobs:
    """One binary column across all files. Read as a field, it gives `default` for a null."""

    def __init__(
        self,
        key: str,
        parts: Sequence[Part],
        client: Client,
        *,
        is_image: bool,
        default: object = None,
    ) -> None:
        self.default = default
        self.key, self.client, self._is_image = key, client, is_image
        self.extras: list[Blobs] = []  # other columns, whose values are read with these
        self.parts = [part for part in parts if part.rows]
        self.starts = np.cumsum([0, *(part.rows for part in self.parts)])
        self.has_lists = any(part.has_lists for part in self.parts)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: v for name, v in self.__dict__.items() if name not in ("sample_index", "_copies")
        }

    @property
    def is_remote(self) -> bool:
        objects = (isinstance(p, InPlace) and isinstance(p.file.path, Url) for p in self.parts)
        return any(objects) or any(part.links and part.links.has_urls for part in self.parts)

    def container(self, row: int) -> Container | None:
        number = find_part(self.starts, row)[0]
        return self.parts[number].file.container(self._copies[number])

    @cached_property
    def _copies(self) -> list[cache.Copy | None]:
        cache_folder = cache.folder() if any(isinstance(p, Packed) for p in self.parts) else None
        return [
            cache.Copy(cache_folder, part.file, ("values", self.key, part.number), part.unpack)
            if cache_folder and isinstance(part, Packed)
            else None
            for part in self.parts
        ]

    @cached_property
    def sample_index(self) -> _native.SampleIndex:
        files = [p.file.for_engine(copy) for p, copy in zip(self.parts, self._copies, strict=True)]
        tables = [
            part.ranges if isinstance(part, InPlace) else without_bytes(part.rows)
            for part in self.parts
        ]
        named = [part.links.files if part.links else None for part in self.parts]
        extras = [extra.sample_index for extra in self.extras]
        return _native.value_index(
            files, tables, named, self.has_lists or not self._is_image, extras
        )

    def linked_file(self, row: int) -> Location | None:
        """The path or URL that the row is read from, if it has been seen to hold no bytes."""
        if not self.parts[find_part(self.starts, row)[0]].links:
            return None
        path, span = self.sample_index.extent(row)
        name = os.fsdecode(path)
        return None if span else location_of(name, self.client)

    def fetch(self, row: int) -> _native.StoredSample:
        number = find_part(self.starts, row)[0]
        try:
            # Only unpacking shows which rows have no bytes of their own.
            if self.parts[number].links and (copy := self._copies[number]):
                copy.read(partial(self.sample_index.prepare, row))
            container = None if self.linked_file(row) else self.container(row)
            stored = fetch(self.sample_index, row, container, self.client)
        except _native.SampleFailure as failure:
            if self._is_image:
                raise
            file = f"{linked}: " if (linked := self.linked_file(row)) else ""
            raise _native.SampleFailure(f"its {self.key!r}: {file}{failure}") from None
        for extra in self.extras:
            stored.add_extra(extra.fetch(row))
        return stored

    def cells(self, row: int, data: bytes) -> Cells:
        """Splits the bytes of a row, in a column of lists."""
        number, own = find_part(self.starts, row)
        if isinstance(part := self.parts[number], InPlace):
            return part.layout.cells(own, data) if part.layout else None
        return deserialized(data)

    def value(self, row: int, data: bytes) -> Any:
        """The field's value, given the row's bytes."""
        found = self.cells(row, data) if self.has_lists else data or None
        return self.default if found is None else found

    def __getitem__(self, rows: Indices) -> list[Any]:
        values = []
        for slot, row in enumerate(rows.tolist()):
            try:
                values.append(self.value(row, self.fetch(row).image()))
            except _native.SampleFailure as failure:
                raise MisfitError(slot, str(failure)) from None
        return values
