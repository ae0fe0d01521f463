"""Sizes from the fields "height" and "width"."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import SampleError
from ..._sources.base import Column, Indices, Sample
from ..._sources.samples import Samples
from ..._sources.source import BuiltinSource, Columnar, Typed

Sizes = NDArray[np.int32]  # a (height, width) for each sample, or zeros where it is not known

_SIDES = ("height", "width")
_LONGEST_SIDE = 2**31 - 1


def unknown(count: int) -> Sizes:
    return np.zeros((count, 2), np.int32)


def sizes_in_fields(source: BuiltinSource, indices: Indices) -> Sizes:
    """For a source that has its fields as columns. Others give theirs with each sample."""
    names = _size_names(_column_names(source, int(indices[0])))
    if not names or not isinstance(source, Columnar):
        return unknown(len(indices))
    try:
        columns = [_numbers(source, name, source.read_column(name, indices)) for name in names]
    except SampleError:  # the loader reports that sample when its turn comes
        return unknown(len(indices))
    are_usable = _are_sides(columns[0]) & _are_sides(columns[1])
    return np.stack([np.where(are_usable, own, 0).astype(np.int32) for own in columns], 1)


def size_in_sample(sample: Sample) -> tuple[int, int] | None:
    sides = [_number(sample[name]) for name in _size_names(sample)]
    return (int(sides[0]), int(sides[1])) if sides and all(map(_are_sides, sides)) else None


def _column_names(source: BuiltinSource, index: int) -> Iterable[str]:
    if isinstance(source, Typed):
        return source._empty_fields()
    if isinstance(source, Samples) and isinstance(source._own_source, Columnar):
        with contextlib.suppress(Exception):  # a bad sample, which the loader reports
            return source._sample(index)
    return ()


def _size_names(fields: Iterable[object]) -> list[str]:
    """Both names or none. LAION has them in capitals, and TFRecords as "image/height"."""
    names = [name for name in fields if isinstance(name, str)]
    plain = {name.lower().removeprefix("image/"): name for name in names}
    found = [side if side in names else plain.get(side, "") for side in _SIDES]
    return found if all(found) else []


def _numbers(source: BuiltinSource, name: str, column: Column) -> NDArray[Any]:
    if not (isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "iuf"):
        return np.fromiter(map(_number, column), float, len(column))
    if classes := source._classes.get(name):  # text, which the source has numbered
        numbers: NDArray[Any] = np.array(list(map(_number, classes)))[column]
        return numbers
    return column


def _number(value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return math.nan


def _are_sides(numbers: Any) -> Any:
    """Nulls, zeros and fractions of an image are no sizes."""
    return (numbers >= 1) & (numbers <= _LONGEST_SIDE) & (np.floor(numbers) == numbers)
