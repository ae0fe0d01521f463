"""Turns the cells of a column into a field."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import SourceError
from ..base import Column
from ..columns import ANY_SHAPE, MisfitError
from ..field import Field, cast_exactly, checked_default, quoted
from ..npy import BadValueError, read_npy

_NUMBERS = {
    "boolean": np.dtype(bool),
    "tinyint": np.dtype(np.int8),
    "smallint": np.dtype(np.int16),
    "int": np.dtype(np.int32),
    "bigint": np.dtype(np.int64),
    "varint": np.dtype(np.int64),
    "counter": np.dtype(np.int64),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_OF_NUMBERS = re.compile(rf"(?:frozen<)?(list|vector)<({'|'.join(_NUMBERS)})\b(?:, *(\d+))?")
_BLOB = b"\0\3"  # as replies write that type


@dataclass(frozen=True)
class Conversion:
    column: str
    wire_type: bytes  # as replies write it
    packed: np.dtype[Any] | None  # a cell's layout, if it is a fixed count of plain numbers
    shape: tuple[int, ...]  # of a vector
    stored: np.dtype[Any] | None  # set if the column holds numbers or lists of numbers
    from_npy: bool
    is_label: bool
    is_list: bool  # its arrays may vary in length
    field: Field
    labels: dict[str, int]  # class name -> label

    def empty(self) -> Column:
        """A column without rows. Only the rows of .npy files tell their shape and type."""
        dtype = self.field.dtype.base if self.field._is_number else None
        if self.is_list:
            return []
        if self.field.classes:
            return np.empty(0, dtype or np.int64)
        if self.from_npy:
            return np.empty((0, *ANY_SHAPE), dtype or bool)
        return np.empty((0, *self.shape), dtype or self.stored) if self.stored else []

    def unpack(self, cells: list[bytes]) -> NDArray[Any] | None:
        """All cells at once, if they are plain numbers that fit. None of them is null."""
        if not self.packed or set(map(len, cells)) != {self.packed.itemsize}:
            return None
        array = np.frombuffer(b"".join(cells), self.packed).astype(self.stored)
        if not self.field._is_number:
            return array
        cast, misfit = cast_exactly(array, self.field.dtype.base)
        return cast if misfit is None else None

    def convert_each(self, cells: list[bytes | None]) -> list[Any]:
        """Raises `MisfitError` for the first bad cell."""
        try:
            values = self._decoded(cells)
        except BadValueError:
            values = None  # they are decoded one by one, to find it
        converted: list[Any] = []
        try:
            for slot, cell in enumerate(cells):
                converted.append(
                    self._convert(values[slot] if values else self._decoded([cell])[0])
                )
        except BadValueError as error:
            raise MisfitError(len(converted), str(error)) from None
        return converted

    def _decoded(self, cells: list[bytes | None]) -> list[Any]:
        if self.wire_type == _BLOB:
            return cells
        from .cells import decoded  # the driver is an extra

        return decoded(self.column, self.wire_type, cells)

    def _convert(self, value: Any) -> Any:
        try:
            return self._default() if value is None else self._converted(value)
        except BadValueError as error:
            raise BadValueError(f"its {self.column!r} {error}") from None

    def _converted(self, value: Any) -> Any:
        if self.field.classes:
            if str(value) not in self.labels:
                raise BadValueError(f"is {value!r}, but classes has {quoted(self.labels)}")
            return self._fitted(np.array(self.labels[str(value)]))
        if self.field.dtype is str:
            return value.decode(errors="surrogateescape") if type(value) is bytes else str(value)
        if self.field.dtype is bytes and type(value) is not bytes:
            return str(value).encode()
        if self.from_npy:
            array = read_npy(value)
            is_class = self.is_label and array.ndim == 0 and array.dtype.kind in "iu"
            return self._fitted(array, np.dtype(np.int64) if is_class else None)
        if self.stored is None:
            return value
        if isinstance(value, list) and None in value:
            raise BadValueError("has an empty value among its numbers")
        try:
            return self._fitted(np.array(value, self.stored))
        except OverflowError:
            raise BadValueError("does not fit int64: read it with Field(dtype=str)") from None

    def _fitted(self, array: NDArray[Any], usual: np.dtype[Any] | None = None) -> Any:
        dtype = self.field.dtype.base if self.field._is_number else usual
        if dtype is not None:
            cast, misfit = cast_exactly(array, dtype)
            if misfit is not None:
                raise BadValueError(f"has {array.flat[misfit]}, which does not fit {cast.dtype}")
            array = cast
        return array[()]

    def _default(self) -> Any:
        default = self.field.default
        if default is None and self.is_list and self.stored:
            default = []  # Cassandra stores an empty list as null
        if default is None:
            raise BadValueError("is null: give it a Field(default=...), or leave it out of fields=")
        if self.field.classes and isinstance(default, str):
            return self._converted(default)
        if self.field.classes or self.field._is_number or self.from_npy:
            return self._fitted(np.array(default))
        if self.stored:
            return np.array(default, self.stored)[()]
        return default


def choose_conversion(
    name: str,
    field: Field,
    column: str,
    kind: str,
    wire_type: bytes,
    holds_npy: bool,
    classes: list[str],
) -> Conversion:
    """`kind` is the column's type in CQL."""
    several = _OF_NUMBERS.match(kind)
    number = several[2] if several else kind
    own = stored = _NUMBERS.get(number)
    if name == "label" and stored is not None and stored.kind == "i":
        stored = np.dtype(np.int64)  # the type that loss functions expect
    from_npy = kind == "blob" and (field._is_number or (holds_npy and field.dtype in (None, list)))
    if field.dtype is str or field.dtype is bytes:
        stored = None
    if field._is_number and not (stored or from_npy or field.classes):
        raise SourceError(
            f"{column!r} holds {kind}, not numbers: leave out its dtype, or for names pass "
            "Field(classes=True)"
        )
    if field.default is not None and stored and not field.classes:
        dtype = field.dtype.base if field._is_number else stored
        checked_default(name, field.default, np.dtype((dtype, np.shape(field.default))))
    is_list = field.dtype is list or bool(several and several[1] == "list")
    labels = {text: label for label, text in enumerate(classes)}
    shape = (int(several[3]),) if several and several[3] else ()
    packed = None
    if own and stored and number != "varint" and not (is_list or field.classes):
        packed = np.dtype((np.dtype("u1") if own.kind == "b" else own.newbyteorder(">"), shape))
    is_label = name == "label"
    return Conversion(
        column, wire_type, packed, shape, stored, from_npy, is_label, is_list, field, labels
    )
