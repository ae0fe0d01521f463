"""Columns whose rows are lists of binary values, such as Hugging Face's `List(Image())`.

The engine, the cache and the streams take one run of bytes for each row. Where a row's values lie
end to end in the file, that is the run, and a `ListLayout` splits it. Otherwise the row is
serialized while its part of the file is unpacked.
"""

import marshal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._io.sequential import ReadAhead
from ..arrow_joining import is_text
from ..base import Indices
from ..ipc import bytes_of, has_path
from .links import without_file_scheme

# Each value is bytes, a dict of "bytes" and "path", or None. A null row is None.
Cells = list[Any] | None

_MARSHAL_VERSION = 4  # fixed, since other versions of Python may share the cache


def serialized(
    read: Callable[[ReadAhead | None], Iterable[pa.Array]], ahead: ReadAhead | None
) -> Iterator[pa.Array]:
    for chunk in read(ahead):
        rows = (marshal.dumps(row.as_py(), _MARSHAL_VERSION) for row in chunk)
        yield pa.array(rows, pa.large_binary())


def deserialized(data: bytes) -> Cells:
    cells: Cells = marshal.loads(data) if data else None
    return cells


@dataclass(frozen=True)
class ListLayout:
    """All that a record batch's lists hold, except for the bytes."""

    is_null: NDArray[np.bool_]  # for each row
    starts: Indices  # each row's first value, and then the end
    bounds: Indices  # where each value starts, and then the end
    has_bytes: NDArray[np.bool_]  # for each value
    paths: pa.Array | None  # None if the values have none
    keys: tuple[str, ...]  # of the values, if they are structs

    @classmethod
    def of(cls, column: pa.Array, ranges: Indices) -> "tuple[ListLayout, Indices] | None":
        """Also gives each row's range in the file. `ranges` has those of `column.values`."""
        values, (offsets, sizes) = column.values, ranges.T
        bounds = np.concatenate([[0], np.cumsum(sizes)])
        bases = np.unique((offsets - bounds[:-1])[sizes > 0])
        if len(bases) > 1:
            return None
        if pa.types.is_fixed_size_list(column.type):
            starts = np.arange(len(column) + 1) * column.type.list_size
        else:
            starts = np.array(column.offsets, np.int64)
        paths = None
        if has_path(values.type):  # a copy, since the column lies in a mapping that will go
            paths = pa.concat_arrays([pc.struct_field(values, "path").cast(pa.large_string())])
        layout = cls(
            np.array(column.is_null()),
            starts,
            bounds,
            np.array(bytes_of(values).is_valid()),
            paths,
            tuple(field.name for field in values.type) if pa.types.is_struct(values.type) else (),
        )
        ends = bounds[starts] + bases.sum()
        return layout, np.stack([ends[:-1], np.diff(ends)], axis=1)

    def cells(self, row: int, data: bytes) -> Cells:
        if self.is_null[row]:
            return None
        first, end = self.starts[row : row + 2].tolist()
        bounds = (self.bounds[first : end + 1] - self.bounds[first]).tolist()
        contents = [
            data[bounds[n] : bounds[n + 1]] if self.has_bytes[first + n] else None
            for n in range(end - first)
        ]
        if not self.keys:
            return contents
        paths = [None] * len(contents) if self.paths is None else self.paths[first:end].to_pylist()
        return [
            {key: content if key == "bytes" else path for key in self.keys}
            for content, path in zip(contents, paths, strict=True)
        ]


def lists_paths(column: pa.Array) -> bool:
    """If all its lists are empty, the file's writer may not have known their type."""
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    return is_list and (is_text(column.type.value_type) or pa.types.is_null(column.type.value_type))


def path_lists(column: pa.Array) -> ListLayout:
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    paths = without_file_scheme(column.flatten().cast(pa.large_string()))
    starts = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0), dtype=np.int64))
    bounds, has_bytes = np.zeros(len(paths) + 1, np.int64), np.zeros(len(paths), bool)
    return ListLayout(np.array(column.is_null()), starts, bounds, has_bytes, paths, ("path",))
