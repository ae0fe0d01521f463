"""In-memory forms of a table's column, other than plain arrays of numbers."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .arrow_joining import plain_type
from .base import Column, Indices, by_part, in_given_order
from .columns import MisfitError
from .stored import Rows


class Objects:
    """Text, and any other column that is delivered as a list of Python objects."""

    def __init__(self, key: object, array: pa.Array) -> None:
        self._key, self._array = key, array
        plain = plain_type(array.type)
        self._plain = None if plain == array.type else plain  # it converts to Python faster

    def __getitem__(self, rows: Indices) -> list[Any]:
        taken = self._array.take(rows)
        if self._plain is not None:
            taken = taken.cast(self._plain)
        try:
            return taken.to_pylist()  # type: ignore[no-any-return]
        except (ValueError, OverflowError):
            return [self._object(taken, slot) for slot in range(len(taken))]

    def _object(self, taken: pa.Array, slot: int) -> Any:
        try:
            return taken[slot].as_py()
        except (ValueError, OverflowError) as error:
            # Python's own times have no nanoseconds, and end with the year 9999.
            if pa.types.is_timestamp(taken.type) or pa.types.is_duration(taken.type):
                return taken[slot : slot + 1].to_numpy()[0]
            raise MisfitError(slot, f"its {self._key!r} can't be read: {error}") from None


@dataclass(frozen=True)
class Repeated:
    """Text or bytes, of which each distinct value is held once."""

    values: Rows
    count: int  # of the values
    codes: NDArray[np.int32]

    def __getitem__(self, rows: Indices) -> Column:
        codes = self.codes[rows]
        if len(codes) > self.count:  # the rows then share Python's objects too
            with contextlib.suppress(MisfitError):
                return list(map(self.values[np.arange(self.count)].__getitem__, codes.tolist()))
        return self.values[codes.astype(np.int64)]


@dataclass(frozen=True)
class WithFaults:
    """A column with some unusable values. Reading one fails only that row."""

    values: Rows
    faulty: NDArray[np.bool_]
    message: str

    def __getitem__(self, rows: Indices) -> Column:
        if (faulty := self.faulty[rows]).any():
            raise MisfitError(int(faulty.argmax()), self.message)
        return self.values[rows]


@dataclass(frozen=True)
class ByFile:
    """A column whose values keep the type of the file that they come from. It yields lists."""

    parts: list[Rows]
    starts: Indices

    def __getitem__(self, rows: Indices) -> Column:
        groups = by_part(self.starts, rows)
        columns: list[Column] = []
        for number, slots, own in groups:
            try:
                column = self.parts[number][own]
            except MisfitError as misfit:
                raise MisfitError(int(slots[misfit.slot]), str(misfit)) from None
            columns.append(column if isinstance(column, list) else column.tolist())
        return in_given_order(columns, [slots for _, slots, _ in groups])
