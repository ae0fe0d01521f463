"""Converts one value at a time, so that no number is rounded to suit its neighbours."""

import math
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from ..field import limits
from ..npy import BadValueError


def to_number(value: Any, dtype: np.dtype[Any]) -> int | float:
    """`value` as a Python number that fits `dtype`. It is rounded only for a float type."""
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    try:
        number = Decimal(value) if isinstance(value, str) else value
    except InvalidOperation:
        number = None
    if not isinstance(number, int | float | Decimal):
        raise BadValueError(f"it is {repr(value)[:80]}, not one number")
    lowest, highest = limits(dtype)
    is_finite = number.is_finite() if isinstance(number, Decimal) else abs(number) < math.inf
    # Python compares numbers of different types exactly.
    in_range = is_finite and lowest <= number <= highest
    if dtype.kind == "f" and (in_range or not is_finite):
        return float(number)
    if in_range and number == int(number):
        return int(number)
    raise BadValueError(
        f"it is {str(value).strip()[:80]}, which does not fit {dtype}: give it a Field with "
        "another dtype"
    )
