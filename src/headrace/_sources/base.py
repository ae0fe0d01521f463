"""What every source offers, to users and to the loader."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import SourceError

Indices = NDArray[np.int64]
Sample = dict[str, Any]
Column = NDArray[Any] | list[Any]
Reads = tuple[_native.Files, Indices]  # a list of files, and numbers in it


class Source(ABC):
    # Whether `_reads` and `_fields` work, so that a batch needs no Python for each sample.
    _in_place = False

    @property
    def classes(self) -> list[str]:
        """The names that "label" indexes, if it has any."""
        return []

    @abstractmethod
    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Sample:
        """The sample's fields, and its "image" as stored."""
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return self._sample(number % len(self))

    def __iter__(self) -> Iterator[Sample]:
        return map(self._sample, range(len(self)))

    def column(self, name: str) -> Column:
        """One field of every sample, without reading the images."""
        return self._column(name, np.arange(len(self)))

    def _column(self, name: str, indices: Indices) -> Column:
        fields = self._fields(indices)
        if name not in fields:
            raise no_such_field(name, list(fields))
        return fields[name]

    @abstractmethod
    def _sample(self, index: int) -> Sample:
        """A dict that the caller may change."""

    def _name(self, index: int) -> str:
        """How error messages refer to a sample."""
        return f"sample {index}"

    def _reads(self, indices: Indices) -> Reads:
        raise NotImplementedError

    def _fields(self, indices: Indices) -> dict[str, NDArray[Any]]:
        """All but the image, in new arrays."""
        raise NotImplementedError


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
