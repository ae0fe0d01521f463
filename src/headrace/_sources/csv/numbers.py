"""Chooses a field's number type, so that no value is rounded because of the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import Indices
from ..stored import Rows

# Above these limits, the float types can't represent every integer.
_FLOAT32_WHOLE = 2**24
FLOAT64_WHOLE = 2**53


@dataclass(frozen=True)
class PythonValues:
    """Numbers kept as Python objects, because no single NumPy type holds them all."""

    values: NDArray[np.object_]

    def __getitem__(self, rows: Indices) -> list[Any]:
        return self.values[rows].tolist()  # type: ignore[no-any-return]


def common_type(parts: list[NDArray[Any]]) -> np.dtype[Any]:
    """`np.result_type`, or `object` if that type would round an integer."""
    dtype = np.result_type(*parts)
    whole = (part for part in parts if part.dtype.kind in "iu" and part.size)
    if dtype.kind == "f" and any(max(int(p.max()), -int(p.min())) > FLOAT64_WHOLE for p in whole):
        return np.dtype(object)
    return dtype


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Casts floats to float32 if in its safe range, and Python numbers to (u)int64 if they fit."""
    if values.dtype == object:
        return _from_python(values)
    if values.dtype != np.float64:
        return values
    with np.errstate(over="ignore", under="ignore"):
        narrow = values.astype(np.float32)
    sizes = np.abs(narrow)
    at_risk = values[(sizes >= _FLOAT32_WHOLE) | (sizes < np.finfo(np.float32).smallest_normal)]
    return values if np.any(np.isfinite(at_risk) & (at_risk != 0)) else narrow


def as_rows(values: NDArray[Any]) -> Rows:
    return PythonValues(values) if values.dtype == object else values


def _from_python(values: NDArray[np.object_]) -> NDArray[Any]:
    numbers = values.ravel().tolist()
    if all(isinstance(number, int) or number.is_integer() for number in numbers):
        low, high = min(numbers), max(numbers)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return values.astype(dtype)
    return values
