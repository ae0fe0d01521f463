"""Stacks the values of one field, in a type that holds them exactly."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Column

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}  # a type holds no values of a higher rank
_PYTHONS = {bool: "b", int: "i", float: "f", complex: "c"}
_WIDEST = tuple(map(np.dtype, (bool, np.int64, np.uint64, np.float64, np.complex128)))

# The shape of a row in an empty column, when only reading the rows can tell the real one.
ANY_SHAPE = (0,)


class MisfitError(Exception):
    """The sample in `slot` has a bad field, or doesn't go with the others."""

    def __init__(self, slot: int, message: str) -> None:
        super().__init__(message)
        self.slot = slot


def stacked(name: str, values: list[Any], preferred: np.dtype[Any] | None = None) -> Column:
    """An array of a type that holds all the values exactly, or else the list."""
    may_be_int64 = preferred is None or preferred == np.int64
    if may_be_int64 and all(type(v) is int and abs(v) < 2**63 for v in values):
        return np.array(values, np.int64)  # labels are common enough for a short cut
    numbers = list(map(_as_number, values))
    if any(number is None for number in numbers):
        return values
    shapes = [getattr(number, "shape", ()) for number in numbers]
    for slot, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise MisfitError(
                slot,
                f"its {name!r} has the shape {shape}, others {shapes[0]}: give a field of varying "
                "length as a list, with .tolist()",
            )
    for dtype in _candidates(numbers, preferred):
        if all(holds(dtype, number) for number in numbers):
            return _joined(numbers, dtype)
    return values


def _joined(numbers: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy gives up the GIL for each large array, and a busy thread then keeps it for 5 ms."""
    if numbers and all(
        np.ndim(n) and n.size and n.dtype == dtype and n.flags.c_contiguous for n in numbers
    ):
        return np.frombuffer(bytearray().join(numbers), dtype).reshape(-1, *numbers[0].shape)
    return np.array(numbers, dtype)


def _as_number(value: Any) -> Any:
    """One of Python's own numbers or an array, or None for anything else."""
    if not hasattr(value, "__array__"):
        return next((kind(value) for kind in _PYTHONS if isinstance(value, kind)), None)
    with contextlib.suppress(TypeError):  # NumPy lacks some of torch's types
        if (array := np.asarray(value)).dtype.kind in _RANKS:
            return array
    return None


def _candidates(numbers: list[Any], preferred: np.dtype[Any] | None) -> Iterator[np.dtype[Any]]:
    own = {number.dtype for number in numbers if isinstance(number, np.ndarray)}
    kinds = {dtype.kind for dtype in own} | {_PYTHONS.get(type(n), "b") for n in numbers}
    rank = max(map(_RANKS.__getitem__, kinds))
    for dtype in [] if preferred is None else [preferred]:
        if _RANKS[dtype.kind] >= rank and all(np.can_cast(other, dtype) for other in own):
            yield dtype
    for dtype in (*([np.result_type(*own)] if own else ()), *_WIDEST):
        # Integers that no integer type holds stay integers, in a list.
        if _RANKS[dtype.kind] == rank:
            yield dtype


def holds(dtype: np.dtype[Any], number: NDArray[Any] | complex) -> bool:
    if not isinstance(number, np.ndarray):
        with contextlib.suppress(OverflowError), np.errstate(over="ignore"):
            return bool(dtype.type(number).item() == number or number != number)
        return False
    if number.dtype == dtype:
        return True
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        cast = number.astype(dtype)
        same_signs = dtype.kind == "c" or np.array_equal(cast < 0, number < 0)
        return same_signs and np.array_equal(cast.astype(number.dtype), number, equal_nan=True)
