"""Opens many Parquet files from their footers alone, and each by itself when its rows are needed.

A field's form may depend on its values: numbers with a null among them come as a list. So this
serves only where the footers settle the form that reading all the files would give.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import DataFile, stamp_of
from ..._io.url import Location
from ..arrow_columns import Conversion
from ..arrow_errors import damage_as
from ..base import Column, Indices, by_part, reordered
from ..columns import MisfitError
from ..field import Field
from ..parallel import for_each
from ..partitions import partitions
from ..small_columns import reaches
from .parquet_file import read_footer
from .rows import TableRows
from .table import Request

_THREADS = 64
_Forms = dict[str, np.dtype[Any] | None]  # None for a list


class Footers(NamedTuple):
    rows: list[int]  # of each file
    are_alike: bool  # they have the same columns, types and class names
    with_nulls: list[str]  # the leaves, other than text and bytes, that have nulls anywhere
    uncounted: list[str]  # those of which some footer does not say


def read_footers(files: Sequence[Location]) -> Footers:
    """The ranks that share a cache read them once."""
    kinds, request = set[bytes](), Request(None, None)
    with_nulls, uncounted = set[str](), set[str]()

    def read(path: Location) -> int:
        with damage_as(SourceError, f"{path}: no Parquet file, or cut off or damaged"):
            metadata, schema = read_footer(path)
            leaves = pq.ParquetSchema(metadata)
            groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
            for number, leaf in enumerate(map(leaves.column, range(metadata.num_columns))):
                if leaf.physical_type != "BYTE_ARRAY" and leaf.max_definition_level:
                    counts = _null_counts(group.column(number) for group in groups)
                    with_nulls.update([leaf.path] * any(counts))
                    uncounted.update([leaf.path] * (None in counts))
        if rows := sum(group.num_rows for group in groups):
            kind = repr((schema.names, schema.types, request.class_names(schema)))
            kinds.add(hashlib.sha256(kind.encode(errors="replace")).digest())
        return int(rows)

    def read_all() -> bytes:
        rows = for_each(read, files, _THREADS)
        return json.dumps([rows, len(kinds) == 1, list(with_nulls), list(uncounted)]).encode()

    entry = cache.name_for("footers", for_each(stamp_of, files, _THREADS))
    return Footers(*json.loads(cache.shared(entry, read_all)))


def _null_counts(chunks: Iterable[pq.ColumnChunkMetaData]) -> set[int | None]:
    """None stands for a count that the writer has left out."""
    found = (chunk.statistics for chunk in chunks)
    return {own.null_count if own is not None and own.has_null_count else None for own in found}


def _forms(first: Location, footers: Footers, wanted: dict[str, Field] | None) -> _Forms | None:
    """The forms of the fields that a file without nulls would get wrong, if they are sure."""
    schema, forms = read_footer(first)[1], _Forms()
    fields = {key.lstrip("_"): Field(key) for key in schema.names} if wanted is None else wanted
    for name, field in fields.items():
        key = str(field.key)
        if field.classes is True or (field.classes and field.default is not None):
            return None
        column = key if key in schema.names else key.partition(".")[0]
        is_unknown = any(reaches(leaf, column) for leaf in footers.uncounted)
        if not (is_unknown or any(reaches(leaf, column) for leaf in footers.with_nulls)):
            continue
        kind = schema.field(key).type if key in schema.names else None
        is_number = kind and (
            pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()
        )
        if kind and pa.types.is_struct(kind):
            continue  # it comes as a list of dicts in any case
        if is_unknown or not is_number or (name == "label" and wanted is None):
            return None
        if wanted is None:
            forms[name] = None
        elif field.default is not None and field.dtype is None:
            null = pa.chunked_array([pa.nulls(1, kind)])
            forms[name] = Conversion(name, field, str).numbers(null).dtype
    return forms


class CountedFiles:
    """The files that have rows. Only the first, and those whose samples are in use, stay open."""

    def __init__(
        self,
        paths: Sequence[Location],
        footers: Footers,
        forms: _Forms,
        open_file: Callable[[Location, str | None], TableRows],
    ) -> None:
        self.paths = paths
        self.starts = np.cumsum([0, *filter(None, footers.rows)])
        self._forms, self._open_file = forms, open_file
        self.first = self._recent = open_file(paths[0], None)
        self._opened = WeakValueDictionary({0: self.first})
        self._first_reads: dict[int, DataFile] = {}  # a file must stay as it was then

    @classmethod
    def if_sure(
        cls,
        files: Sequence[Location],
        wanted: dict[str, Field] | None,
        open_file: Callable[[Location, str | None], TableRows],
    ) -> "CountedFiles | None":
        if any(partitions(files)) or not (footers := read_footers(files)).are_alike:
            return None
        paths = [path for path, rows in zip(files, footers.rows, strict=True) if rows]
        forms = _forms(paths[0], footers, wanted)
        return None if forms is None else cls(paths, footers, forms, open_file)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None, "_recent": self.first}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _opened=WeakValueDictionary({0: state["first"]}))

    def check_rows(self, number: int, rows: int) -> None:
        if rows != self.starts[number + 1] - self.starts[number]:
            raise SourceError(
                f"{self.paths[number]} has changed since the source was opened: open it again"
            )

    def file(self, number: int) -> TableRows:
        if (rows := self._opened.get(number)) is None:
            rows = self._open_file(self.paths[number], self.first.image)
            self.check_rows(number, int(rows.starts[-1]))
            self._first_reads.setdefault(number, rows.files[0]).check()
            rows = self._opened.setdefault(number, rows)
        self._recent = rows
        return rows

    def fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        parts, found = by_part(self.starts, indices) or [(0, indices, indices)], []
        for number, slots, own in parts:
            try:
                own_features = features.take(slots) if len(features) else features
                found.append(self.file(number).fields(own, own_features))
            except MisfitError as misfit:
                raise MisfitError(int(slots[misfit.slot]), str(misfit)) from None
        order = np.argsort(np.concatenate([slots for _, slots, _ in parts]))
        return {
            name: reordered([self._in_form(name, own[name]) for own in found], order)
            for name in found[0]
        }

    def _in_form(self, name: str, column: Column) -> Column:
        if name not in self._forms or not isinstance(column, np.ndarray):
            return column
        dtype = self._forms[name]
        return column.tolist() if dtype is None else column.astype(dtype, copy=False)
