"""A Hugging Face `Dataset`: its images are read from its Arrow table, wherever that lies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._sources.arrow_columns import is_number, text_and_bounds
from ..._sources.base import Column, Indices
from ..._sources.columns import MisfitError, stacked
from ..._sources.fingerprint import Part
from ..._sources.items import field_name, usual_key
from ..._sources.stored import Rows
from ..._steps import Decode, PillowDecode
from .image_lists import can_stay_encoded
from .rows import is_image_feature
from .stored import DataSetImages, Stored, UnreadableError, Watched

# Features whose values come as Arrow holds them. The others, such as audio, are decoded.
_PLAIN = ("Value", "ClassLabel", "Translation", "Array2D", "Array3D", "Array4D", "Array5D")
_LISTS = ("List", "LargeList", "Sequence")
_EXIF_MARKS = (b"eXIf", b"Exif", b"exif", b"EXIF", b"Orientation")


class TableImages(DataSetImages):
    """The cells of an `Image` column, each with a file's bytes, its path, or both.

    It holds Hugging Face's table and not Arrow's, since that pickles as the names of its files.
    """

    def __init__(self, dataset: Any, column: str) -> None:
        super().__init__("Dataset", len(dataset))
        self._table, self._column = dataset.data, column
        # select, shuffle and filter leave the table as it is, and list the rows that they pick.
        listed = dataset._indices
        self._picked = None if listed is None else listed.column(0).to_numpy().astype(np.int64)
        self._named = self._named_files()

    def _rows(self, indices: Indices) -> Indices:
        return indices if self._picked is None else self._picked[indices]

    def _part(self, name: str) -> Any:
        return _part(self._table, self._column, name)

    def _named_files(self) -> _native.Files | None:
        """Each sample's path, or None if all have bytes."""
        if not (contents := self._part("bytes")).null_count:
            return None
        paths = pc.if_else(contents.is_null(), self._part("path").cast(pa.large_string()), "")
        paths = paths.fill_null("").combine_chunks()
        paths = paths if self._picked is None else paths.take(self._picked)
        if pc.any(pc.match_substring(paths, "://")).as_py():
            raise UnreadableError("some of its images lie in an archive or on a server")
        return _native.named_files(b"", [_values(paths)])

    def sample_name(self, index: int) -> str:
        row = int(self._rows(np.array([index]))[0])
        cell = self._table.column(self._column)[row]
        path = cell["path"].as_py() if cell.is_valid else None
        return f"row {index} of the Dataset" + (f" ({path})" if path else "")

    def identity(self) -> Iterator[Part]:
        yield self._rows(np.arange(len(self)))

    def _make_sample_index(self) -> _native.SampleIndex:
        buffers, tables = [], [np.zeros((0, 3), np.int64)]
        for number, chunk in enumerate(self._part("bytes").chunks):
            data, bounds = _values(chunk)
            table = np.empty((len(chunk), 3), np.int64)
            table[:, 0], table[:, 1], table[:, 2] = number, bounds[:-1], bounds[1:] - bounds[:-1]
            if chunk.null_count:
                table[chunk.is_null().to_numpy(zero_copy_only=False), 2] = 0
            buffers.append(data)
            tables.append(table)
        rows = np.concatenate(tables)[self._rows(np.arange(len(self)))]
        return _native.bytes_index(tuple(buffers), rows, self._named)


def _part(table: Any, column: str, name: str) -> Any:
    """The "bytes" or the "path" of each cell."""
    cells = table.column(column)
    return cells.flatten()[cells.type.get_field_index(name)]


def _values(array: Any) -> tuple[Any, Indices]:
    """An empty array may have no buffer of offsets."""
    return text_and_bounds(array) if len(array) else (np.zeros(0, np.uint8), np.zeros(1, np.int64))


@dataclass(frozen=True)
class _Cells:
    """A column as the data set's own items have it, stacked as a sequence's fields are."""

    table: Any
    key: str

    @cached_property
    def _numbers(self) -> Any:
        """The whole column, if it has a number in each row that Python's own types hold."""
        column = self.table.column(self.key)
        if column.null_count or not is_number(column.type) or column.type == pa.uint64():
            return None
        values = column.to_numpy()
        return values.astype({"b": bool, "f": np.float64}.get(values.dtype.kind, np.int64))

    def __getitem__(self, rows: Indices) -> Column:
        if self._numbers is not None:
            return self._numbers[rows]  # type: ignore[no-any-return]
        # Arrow's take() would join all the column's chunks for each batch.
        column = self.table.column(self.key)
        values = [column[row].as_py() for row in rows.tolist()]
        if column.null_count == len(column):
            return values
        if self.key == "label" and None in values:
            raise MisfitError(values.index(None), 'it has no "label", as others do')
        return stacked(self.key, values) if is_number(column.type) else values


@dataclass(frozen=True)
class _Masks:
    """An `Image` column as files' bytes, which the engine decodes."""

    table: Any
    key: str
    feature: Any

    def __getitem__(self, rows: Indices) -> Column:
        column = self.table.column(self.key)
        return [self._mask(slot, column[row].as_py()) for slot, row in enumerate(rows.tolist())]

    def _mask(self, slot: int, cell: dict[str, Any]) -> Any:
        """Hugging Face turns a mask by its own EXIF orientation, and the engine would not."""
        data = cell["bytes"]
        may_turn = data.startswith((b"II", b"MM")) or any(mark in data for mark in _EXIF_MARKS)
        if not (may_turn and self.feature.decode):
            return data
        try:
            return self.feature.decode_example(cell)
        except Exception as error:  # Pillow's plugins raise errors of many kinds
            raise MisfitError(slot, f"its {self.key!r} can't be read: {error}") from error


@dataclass(frozen=True)
class _ImageLists:
    """A `List(Image())` column as stored. A null row has no images."""

    table: Any
    key: str

    def __getitem__(self, rows: Indices) -> Column:
        column = self.table.column(self.key)
        return [column[row].as_py() or [] for row in rows.tolist()]


def _is_plain(feature: Any) -> bool:
    if isinstance(feature, dict | list):
        return all(map(_is_plain, feature.values() if isinstance(feature, dict) else feature))
    if (kind := type(feature).__name__) in _LISTS:
        return _is_plain(feature.feature)
    return kind in _PLAIN or (kind == "Image" and not feature.decode)


def _has_usual_cells(dataset: Any, column: str) -> bool:
    kind = dataset.data.schema.field(column).type
    parts = {part.name: part.type for part in kind} if pa.types.is_struct(kind) else {}
    return "path" in parts and parts.get("bytes") in (pa.binary(), pa.large_binary())


def _columns(dataset: Any, image: str, decode: Decode) -> dict[str, Rows] | None:
    columns: dict[str, Rows] = {}
    for key, feature in dataset.features.items():
        if key == image:
            continue
        if is_image_feature(feature) and key in decode._fields and feature.mode is None:
            if _part(dataset.data, key, "bytes").null_count:
                return None
            columns[key] = _Masks(dataset.data, key, feature)
        elif key in decode.images and can_stay_encoded(dataset, key):
            columns[key] = _ImageLists(dataset.data, key)
        elif _is_plain(feature) and key not in ("_index", "_valid"):
            columns[field_name(key)] = _Cells(dataset.data, key)
        else:
            return None
    return columns


def image_column(dataset: Any) -> str | None:
    """The column with the images, if there can be no doubt."""
    if "image" in dataset.features:
        return "image"
    return usual_key(
        [key for key, feature in dataset.features.items() if is_image_feature(feature)]
    )


def hugging_face_dataset(dataset: Any, column: str | None) -> Stored:
    """It leaves out the data set's format and `set_transform` function."""
    column = image_column(dataset) if column is None else column
    if column is None or not is_image_feature(feature := dataset.features.get(column)):
        raise UnreadableError("its images are not in one column of the type Image")
    if not _has_usual_cells(dataset, column):
        raise UnreadableError("its images are stored in an unusual Arrow type")
    if feature.mode not in (None, "RGB", "L"):
        raise UnreadableError(f"it converts its images to the mode {feature.mode!r}")
    decode = PillowDecode(mode=feature.mode or "unchanged", exif=True) if feature.decode else None
    return Stored(
        TableImages(dataset, column),
        decode,
        partial(_columns, dataset, column),
        lambda: [Watched(dataset, name) for name in ("_format_type", "_format_columns")],
    )
