"""Turns Arrow's columns into fields."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .._errors import SourceError
from .arrow_joining import is_text, plain_type, wide_type
from .arrow_rows import Objects, Repeated, WithFaults
from .base import Indices, find_part, part_of
from .field import Field, cast_exactly, checked_default, quoted
from .lists import NumberLists
from .stored import Rows


@dataclass(frozen=True)
class Conversion:
    name: str
    field: Field
    place: Callable[[int], str]  # of a row, for messages

    def fail(self, row: int, problem: str) -> SourceError:
        return SourceError(f"{self.place(row)}: {self.field.key!r} {problem}")

    def convert(
        self, column: pa.ChunkedArray, *, keeps_nulls: bool = False
    ) -> tuple[Rows, list[str]]:
        """Returns the field's rows, and its class names if it has any.

        With `keeps_nulls`, the user has not said what a null should become, so it becomes None.
        """
        field = self.field
        if pa.types.is_dictionary(column.type):
            return self._repeated(column, keeps_nulls)
        if keeps_nulls and _has_nulls(column):
            return self._with_nulls(column), []
        if field.classes:
            return self._classes(column)
        if field.dtype is str or field.dtype is bytes:
            kind = pa.large_string() if field.dtype is str else pa.large_binary()
            column = self._cast(column, kind)
        if pa.types.is_null(column.type) and field.default is not None:
            column = column.cast(pa.scalar(field.default).type)
        if is_number(column.type):
            return self.numbers(column), []
        if _holds_number_lists(column):
            return self._number_lists(column), []
        if field._is_number:
            raise self.fail(0, f"holds {column.type}, not numbers; for names, use classes=True")
        return self._objects(self._filled(column.cast(wide_type(column.type)))), []

    def as_text(self, part: pa.Array) -> pa.Array:
        return part if is_text(part.type) else self._cast(part, pa.large_string())

    def _objects(self, column: pa.ChunkedArray) -> Objects:
        return Objects(self.field.key, column.combine_chunks())

    def _with_nulls(self, column: pa.ChunkedArray) -> Rows:
        """Nulls become None, but a null label fails its row, unless all are null (a test set)."""
        is_label = self.name == "label" and pa.types.is_integer(column.type)
        if not is_label or column.null_count == len(column):
            return self._objects(column)
        return WithFaults(
            self.numbers(column.fill_null(0)),
            column.is_null().to_numpy(),
            f"its {self.field.key!r} is null: give it a Field(default=...) in fields=",
        )

    def _repeated(self, column: pa.ChunkedArray, keeps_nulls: bool) -> tuple[Rows, list[str]]:
        """Converts each distinct value once."""
        whole = column.combine_chunks()
        null = len(whole.dictionary)
        stored = whole.indices.fill_null(null).to_numpy()
        is_used = np.bincount(stored) > 0
        codes, used = (np.cumsum(is_used, dtype=np.int32) - 1)[stored], np.flatnonzero(is_used)
        values = pa.chunked_array([whole.dictionary.take(pa.array(used, mask=used == null))])
        own = replace(self, place=lambda code: self.place(int(np.argmax(codes == code))))
        rows, classes = own.convert(values, keeps_nulls=keeps_nulls)
        if isinstance(rows, np.ndarray):
            return rows[codes.astype(np.int64)], classes
        return Repeated(rows, len(used), codes), classes

    def numbers(self, column: pa.ChunkedArray) -> NDArray[Any]:
        if not column.null_count:
            return self._fitted(column.to_numpy(), lambda row: row)
        missing = column.is_null().to_numpy()
        if self.field.default is None:
            raise self._empty(int(missing.argmax()))
        present = self._present(column, missing, lambda row: row)
        values = np.empty(len(column), self._type_with_default(present))
        values[~missing] = present
        values[missing] = checked_default(self.name, self.field.default, values.dtype)
        return values

    def _present(
        self, column: pa.ChunkedArray, missing: NDArray[np.bool_], row_of: Callable[[int], int]
    ) -> NDArray[Any]:
        """The non-null numbers. With nulls among them, PyArrow would convert all to floats."""
        values = column.drop_null().to_numpy()
        return self._fitted(values, lambda index: row_of(int(np.flatnonzero(~missing)[index])))

    def _type_with_default(self, values: NDArray[Any]) -> np.dtype[Any]:
        """The stored type, widened to hold a default like -1 or NaN unless a dtype was given."""
        default = np.asarray(self.field.default)
        if self.field._is_number or default.dtype.kind not in "biuf":
            return values.dtype
        for dtype in (values.dtype, np.dtype(np.int64), np.dtype(np.float64)):
            if cast_exactly(default, dtype)[1] is None:
                cast, misfit = cast_exactly(values, dtype)
                back = cast_exactly(cast, values.dtype)[0]
                if misfit is None and np.array_equal(back, values, equal_nan=True):
                    return dtype
        return values.dtype

    def _empty(self, row: int) -> SourceError:
        return self.fail(
            row, "is empty or N/A: give it a Field(default=...), or leave it out of fields="
        )

    def _fitted(self, values: NDArray[Any], row_of: Callable[[int], int]) -> NDArray[Any]:
        if self.field._is_number:
            dtype = self.field.dtype
        elif self.name == "label" and values.dtype.kind in "iu":
            dtype = np.dtype(np.int64)
        else:
            return values
        if dtype.shape:
            raise ValueError(f"the dtype of {self.name!r} can have a shape only for a TFRecord")
        cast, misfit = cast_exactly(values, dtype)
        if misfit is not None:
            raise self.fail(row_of(misfit), f"is {values[misfit]}, which does not fit {cast.dtype}")
        return cast

    def _number_lists(self, column: pa.ChunkedArray) -> Rows:
        fixed = pa.types.is_fixed_size_list(column.type) and self.field.dtype is not list
        if fixed and column.null_count and self.field.default is None:
            raise self._empty(first_true(column.is_null()))
        column = self._filled(column)
        bounds = np.cumsum(np.append(0, pc.list_value_length(column).fill_null(0).to_numpy()))
        flat = pc.list_flatten(column)

        def row_of(index: int) -> int:
            return find_part(bounds, index)[0]

        if not flat.null_count:
            values = self._fitted(flat.to_numpy(), row_of)
        else:
            is_hole = flat.is_null().to_numpy()
            present = self._present(flat, is_hole, row_of)
            values = np.zeros(len(flat), present.dtype)
            values[~is_hole] = present
        rows: Rows = NumberLists(values, bounds)
        if fixed:
            rows = values.reshape(len(column), column.type.list_size)
        if not flat.null_count:
            return rows
        faulty = np.zeros(len(column), bool)
        faulty[part_of(bounds, np.flatnonzero(is_hole))] = True
        return WithFaults(rows, faulty, f"its {self.field.key!r} has a null in its list")

    def _classes(self, column: pa.ChunkedArray) -> tuple[NDArray[Any], list[str]]:
        default = self.field.default
        column = self._cast(column, pa.large_string())
        if isinstance(default, str):
            column = column.fill_null(default)
        names = self.field.classes
        if isinstance(names, bool):
            names = sorted(column.unique().drop_null().to_pylist())
        labels = pc.index_in(column, pa.array(names, column.type)).cast(pa.int64())
        if labels.null_count > column.null_count:
            row = first_true(pc.and_(labels.is_null(), column.is_valid()))
            raise self.fail(row, f"is {column[row].as_py()!r}, but classes has {quoted(names)}")
        return self.numbers(labels), list(names)

    def _cast(self, column: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray:
        try:
            return column.cast(to)
        except pa.ArrowException as error:
            raise self.fail(0, f"holds {column.type}, which is no text: {error}") from None

    def _filled(self, column: pa.ChunkedArray) -> pa.ChunkedArray:
        default = self.field.default
        if default is None or not column.null_count:
            return column
        try:
            column = column.cast(plain_type(column.type))
            return column.fill_null(pa.scalar(default, column.type))
        except (pa.ArrowException, TypeError, OverflowError):
            raise ValueError(
                f"the default of {self.name!r} must fit {column.type}, but is {default!r}"
            ) from None


def first_true(mask: pa.ChunkedArray) -> int:
    """The index of the first True, or -1."""
    return int(pc.index(mask, True).as_py())


def text_and_bounds(chunk: pa.Array) -> tuple[NDArray[np.uint8], Indices]:
    """A string or binary array's concatenated bytes, and its offsets (one more than rows)."""
    _, offsets, text = chunk.buffers()
    bounds = np.frombuffer(
        offsets, np.int32 if chunk.type in (pa.string(), pa.binary()) else np.int64
    )
    own = bounds[chunk.offset :][: len(chunk) + 1].astype(np.int64)
    return np.frombuffer(text or b"", np.uint8)[: own[-1]], own


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_())


def _holds_number_lists(column: pa.ChunkedArray) -> bool:
    is_list = isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
    return is_list and is_number(column.type.value_type)


def _has_nulls(column: pa.ChunkedArray) -> bool:
    if column.null_count:
        return True
    return _holds_number_lists(column) and bool(pc.list_flatten(column).null_count)
