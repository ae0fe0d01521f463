"""What every source offers, to users and to the loader."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _native
from .._errors import SourceError
from .._io.data_file import Container
from .._io.stores.client import Client
from .._io.url import Location, Url, is_url
from .fingerprint import Part, fingerprint

Indices = NDArray[np.int64]
Sample = dict[str, Any]
Column = NDArray[Any] | list[Any]
Reads = tuple[_native.SampleIndex, Indices]  # where samples lie, and numbers there
Answer = Callable[[Sample | BaseException, int], None]  # and how many bytes came


class Source(ABC):
    # Whether `_reads` and `_fields` work, so that a batch needs no Python for each sample.
    _in_place = False
    # Whether `_fields` needs what the engine reads beside the images.
    _reads_fields = False
    # Above 0 if samples come from a server, and `_ask` works: how much may be asked for ahead.
    _read_ahead_bytes = 0
    # The names that each field's numbers stand for.
    _classes: Mapping[str, list[str]] = MappingProxyType({})

    @property
    def classes(self) -> list[str]:
        """The names that "label" indexes, if it has any."""
        return self._classes.get(self._label, [])

    @property
    def _label(self) -> str:
        """The field that `classes` is about."""
        named = [name for name, classes in self._classes.items() if classes]
        return "label" if "label" in named or not named else named[0]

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
        raise NotImplementedError

    @abstractmethod
    def _sample(self, index: int) -> Sample:
        """A dict that the caller may change."""

    def _name(self, index: int) -> str:
        """How error messages refer to a sample."""
        return f"sample {index}"

    def _key(self, index: int) -> str:
        """What a sample is called within its data set, wherever that lies."""
        return str(index)

    @cached_property
    def _client(self) -> Client:
        return Client()

    @cached_property
    def _fingerprint(self) -> int:
        """Tells this list of samples from another, wherever the data lies. States store it."""
        return fingerprint(len(self), *self._identity())

    def _identity(self) -> Iterable[Part]:
        """What is known of the samples and their order without reading them, such as names."""
        return ()

    def _file(self, index: int, name: str) -> Location:
        """The file that one of a sample's fields names."""
        return Url(name, self._client) if is_url(name) else Path(name)

    def _ask(self, index: int, answer: Answer) -> bool:
        """Sends one request for a sample and returns True, unless it needs no server."""
        return False

    def _lists(self) -> list[str]:
        """The fields whose arrays may vary in length."""
        return []

    def _reads(self, indices: Indices) -> Reads:
        raise NotImplementedError

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        """All but the image, in new arrays and lists. The engine read `features` for them."""
        raise NotImplementedError

    def _no_fields(self) -> dict[str, Column]:
        """The fields of no samples, which show their names and types."""
        return self._fields(np.arange(0), _native.Features())

    def _field_names(self) -> list[str]:
        return list(self._no_fields())

    def _container(self, index: int) -> Container | None:
        """The local file of many samples, or the unpacked copy, that a sample is read from."""
        return None

    def _unpacked_bytes(self) -> Indices:
        """What each block takes in the cache, which is nothing for one that is read in place."""
        return np.zeros(1, np.int64)

    def _blocks(self, indices: Indices) -> Indices:
        return np.zeros_like(indices)


def only_row(fields: dict[str, Column]) -> Sample:
    """Numbers keep their type. Python's own integers come back as int64 anyway."""
    values = {name: column[0] for name, column in fields.items()}
    return {name: int(v) if type(v) is np.int64 else v for name, v in values.items()}


def part_of(starts: Indices, indices: Indices) -> Indices:
    """`starts` has each part's first index, in rising order."""
    return starts.searchsorted(indices, "right") - 1


def find_part(starts: Indices, index: int) -> tuple[int, int]:
    """The part's number, and the index within it."""
    number = int(np.searchsorted(starts, index, "right")) - 1
    return number, index - int(starts[number])


def by_part(starts: Indices, indices: Indices) -> list[tuple[int, Indices, Indices]]:
    """For each part that `indices` reach: its number, their places, and its own indices."""
    places = np.argsort(indices, kind="stable")
    parts = part_of(starts, indices[places])
    numbers, firsts = np.unique(parts, return_index=True)
    return [
        (number, group, indices[group] - starts[number])
        for number, group in zip(numbers.tolist(), np.split(places, firsts[1:]), strict=False)
    ]


def in_given_order(columns: list[Column], places: list[Indices]) -> Column:
    """Joins the columns that were made for the results of `by_part`."""
    order = np.argsort(np.concatenate([np.arange(0), *places]))
    if columns and all(isinstance(column, np.ndarray) for column in columns):
        return np.concatenate(columns)[order]
    return list(map(list(chain.from_iterable(columns)).__getitem__, order.tolist()))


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
