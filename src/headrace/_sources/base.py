"""The types that all sources use, and how to find samples in a source's parts."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import SourceError

T = TypeVar("T")
Indices = NDArray[np.int64]
Sample = dict[str, Any]
Column = NDArray[Any] | list[Any]


class ShardSample(NamedTuple):
    """A sample that was read with its neighbours, as its shard went by from front to back."""

    stored: _native.StoredSample | Exception
    describe: Callable[[Any], str]  # turns `place` into a name for messages
    place: object  # its key, offset or row


def rows_of(columns: dict[str, Column], count: int) -> list[Sample]:
    """Splits columns into samples. Numbers keep their dtype, but int64 becomes Python's int."""
    rows: list[Sample] = [{} for _ in range(count)]
    for name, column in columns.items():
        is_plain = isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype == np.int64
        for row, value in zip(
            rows, np.asarray(column).tolist() if is_plain else column, strict=True
        ):
            row[name] = value
    return rows


def part_of(starts: Indices, indices: Indices) -> Indices:
    """`starts` has each part's first index, in rising order."""
    return starts.searchsorted(indices, "right") - 1


def find_part(starts: Indices, index: int) -> tuple[int, int]:
    """The part's number, and the index within it."""
    number = int(np.searchsorted(starts, index, "right")) - 1
    return number, index - int(starts[number])


def by_part(starts: Indices, indices: Indices) -> list[tuple[int, Indices, Indices]]:
    """For each part that `indices` reach: its number, their slots, and its own indices."""
    slots = np.argsort(indices, kind="stable")
    parts = part_of(starts, indices[slots])
    numbers, firsts = np.unique(parts, return_index=True)
    return [
        (number, group, indices[group] - starts[number])
        for number, group in zip(numbers.tolist(), np.split(slots, firsts[1:]), strict=False)
    ]


def in_given_order(columns: list[Column], slots: list[Indices]) -> Column:
    """Joins the columns that were made for the results of `by_part`."""
    return reordered(columns, np.argsort(np.concatenate([np.arange(0), *slots])))


def reordered(columns: list[Column], order: Indices) -> Column:
    """The rows at `order`, of the columns end to end."""
    if columns and all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate(columns)[order]
    return list(map(list(chain.from_iterable(columns)).__getitem__, order.tolist()))


def spread_out(items: Sequence[T], most: int) -> list[T]:
    """The first, the last, and some at even steps between them."""
    numbers = {(len(items) - 1) * n // (most - 1) for n in range(most)}
    return [items[number] for number in sorted(numbers)] if len(items) else []


def no_such_field(name: str, fields: list[str]) -> SourceError:
    known = ", ".join(map(repr, fields)) or "none but the image"
    return SourceError(f"the source has no column {name!r}; it has {known}")


def checked_indices(name: str, given: Any, length: int, *, masks: bool = False) -> Indices:
    """A new array of indices into a source of `length` samples."""
    array = np.asarray(list(given) if isinstance(given, Iterator) else given)
    if masks and array.dtype == bool and array.shape == (length,):
        return np.flatnonzero(array)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else repr(given)[:80]
        raise TypeError(f"{name} must be a list of integers, not {found}")
    outside = array[(array < 0) | (array >= length)]
    if outside.size:
        raise ValueError(f"{name} must be from 0 to {length - 1}, but one is {outside[0]}")
    return array.astype(np.int64)
