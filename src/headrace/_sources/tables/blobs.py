"""A binary column of several files, whose values are read one by one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _cache, _native
from ..._cloud.client import Client
from ..._cloud.url import Url
from ..arrow_columns import text_and_bounds
from ..base import Indices, find_part
from ..collate import MisfitError
from ..data_file import Container, DataFile
from ..stored import fetch

CHECK_BYTES = 4


@dataclass(frozen=True)
class InPlace:
    file: DataFile
    ranges: Indices  # each row's offset and size

    unpacked_bytes = 0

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
    read: Callable[[], Iterable[pa.Array]]

    def unpack(self, write: _cache.Write) -> None:
        """In the format of native/formats/value_catalog.h."""

        def write_checked(data: Any) -> int:
            write(data.data)
            write(_native.masked_crc(data).to_bytes(CHECK_BYTES, "little"))
            return len(data) + CHECK_BYTES

        sizes: list[int] = []
        with _cache.heavy_work():
            for chunk in filter(len, self.read()):
                text, bounds = text_and_bounds(
                    bytes_of(chunk).cast(pa.large_binary()).fill_null(b"")
                )
                sizes += map(write_checked, np.split(text[bounds[0] :], bounds[1:-1] - bounds[0]))
        if len(sizes) != self.rows:
            raise _native.SampleFailure("its part of the file is damaged, or has changed")
        write_checked(np.cumsum(sizes, dtype="<i8").view(np.uint8))


Part = InPlace | Packed


def bytes_of(column: pa.Array) -> pa.Array:
    return pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column


class Blobs:
    """As a field, it gives None for a null."""

    def __init__(self, key: str, parts: Sequence[Part], client: Client, *, is_image: bool) -> None:
        self._key, self._client, self._is_image = key, client, is_image
        self.parts = [part for part in parts if part.rows]
        self.starts = np.cumsum([0, *(part.rows for part in self.parts)])

    def __getstate__(self) -> dict[str, Any]:
        return {name: v for name, v in self.__dict__.items() if name not in ("catalog", "_copies")}

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def is_remote(self) -> bool:
        return any(
            isinstance(part, InPlace) and isinstance(part.file.path, Url) for part in self.parts
        )

    def container(self, row: int) -> Container | None:
        number = find_part(self.starts, row)[0]
        return self.parts[number].file.container(self._copies[number])

    @cached_property
    def _copies(self) -> list[_cache.Copy | None]:
        cache = _cache.folder() if any(isinstance(part, Packed) for part in self.parts) else None
        return [
            _cache.Copy(cache, part.file, (self._key, part.number), part.unpack)
            if cache and isinstance(part, Packed)
            else None
            for part in self.parts
        ]

    @cached_property
    def catalog(self) -> _native.Catalog:
        files = [p.file.for_catalog(copy) for p, copy in zip(self.parts, self._copies, strict=True)]
        tables = [
            part.ranges if isinstance(part, InPlace) else np.zeros((part.rows, 2), np.int64)
            for part in self.parts
        ]
        return _native.value_catalog(files, tables, not self._is_image)

    def __getitem__(self, rows: Indices) -> list[Any]:
        values = []
        for slot, row in enumerate(rows.tolist()):
            try:
                values.append(
                    fetch(self.catalog, row, self.container(row), self._client)[0] or None
                )
            except _native.SampleFailure as failure:
                raise MisfitError(slot, f"its {self._key!r}: {failure}") from None
        return values
