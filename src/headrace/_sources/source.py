"""The interface of a source, and its optional abilities."""

import operator
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._errors import SampleError, SourceError
from .._io.sequential import Pace
from .._io.url import Location
from .base import Column, Indices, Sample, ShardSample, no_such_field
from .columns import MisfitError, stacked
from .fingerprint import Part, fingerprint
from .items import to_sample


class Source(ABC):
    """The base of all sources but `Stream`. One of your own needs `__len__` and `__getitem__`.

    It may also set `classes`, and define `sample_name`, `identity` and `read_column`.
    """

    classes: Sequence[str] = ()  # the names that "label" indexes

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Any:
        """A dict of the sample's fields and its "image" as stored, or (image, label)."""

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def column(self, name: str) -> Column:
        """One field of every sample. The built-in formats read no images for it."""
        indices = np.arange(len(self))
        if isinstance(self, Columnar):
            return checked_column(self, name, indices)
        return column_of_samples(self, lambda index: to_sample(self[index]), name, indices)


@runtime_checkable
class Named(Protocol):
    def sample_name(self, index: int) -> str:
        """How error messages refer to a sample."""


@runtime_checkable
class Identified(Protocol):
    def identity(self) -> Iterable[Part]:
        """What tells these samples and their order from others, wherever the data lies."""


@runtime_checkable
class Columnar(Protocol):
    def read_column(self, name: str, indices: Indices) -> Column:
        """One field of some samples, without reading their images."""


# The abilities below are not public. Two more are `StoredSource` and `_io.window.Served`.


@runtime_checkable
class Typed(Protocol):
    def _empty_fields(self) -> dict[str, Column]:
        """Empty columns, which show the fields' names and which of them come as lists."""


@runtime_checkable
class Keyed(Protocol):
    def _key(self, index: int) -> str:
        """What a sample is called within its data set, wherever that lies."""


@runtime_checkable
class NamesFiles(Protocol):
    def _file(self, index: int, name: str) -> Location:
        """The file that one of a sample's fields names."""


@runtime_checkable
class Blocked(Protocol):
    """Its samples lie in blocks, such as files or row groups, which are unpacked whole."""

    def _unpacked_bytes(self) -> Indices:
        """What each block takes in the cache, which is nothing for one that is read in place."""

    def _blocks(self, indices: Indices) -> Indices: ...


@runtime_checkable
class InShards(Protocol):
    """Its samples lie in files that can be read from front to back."""

    _paths: Sequence[Location]
    _starts: Indices  # each file's first index, and then the length

    def _read_shard(self, number: int, wanted: range, pace: Pace) -> Iterator[list[ShardSample]]:
        """Some of one file's samples, in their order, and a few at a time."""

    def _requests_for_a_sample(self) -> int:
        """How many it takes in other orders."""

    def _stream_bytes(self) -> int:
        """About how much memory it takes to read a file, beside the pieces of `pace`."""


class BuiltinSource(Source):
    """A built-in source, which any thread may read. `Samples` wraps any other sequence in one."""

    # The names that each field's numbers stand for.
    _classes: Mapping[str, list[str]] = MappingProxyType({})

    @property
    def classes(self) -> list[str]:  # type: ignore[override]
        """The names that "label" indexes, if it has any."""
        return self._classes.get(self._label, [])

    @property
    def _label(self) -> str:
        """The field that `classes` is about."""
        named = [name for name, classes in self._classes.items() if classes]
        return "label" if "label" in named or not named else named[0]

    def __getitem__(self, index: int) -> Sample:
        number = operator.index(index)
        if not -len(self) <= number < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} samples")
        return self._sample(number % len(self))

    @abstractmethod
    def _sample(self, index: int) -> Sample:
        """Reads one sample into a new dict, which the caller may change."""

    @cached_property
    def _fingerprint(self) -> int:
        """A hash of the length and identity, by which a loader's state recognizes its source."""
        return fingerprint(len(self), *(self.identity() if isinstance(self, Identified) else ()))


def name_of(source: object, index: int) -> str:
    return str(source.sample_name(index)) if isinstance(source, Named) else f"sample {index}"


def checked_column(source: Columnar, name: str, indices: Indices) -> Column:
    column: Any = source.read_column(name, indices)
    if not isinstance(column, Collection) or len(column) != len(indices):
        found = f"{len(column)} values" if isinstance(column, Collection) else type(column).__name__
        raise SourceError(
            f"{type(source).__name__}.read_column must give an array or a list with a value for "
            f"each of its {len(indices)} indices, not {found}"
        )
    return np.asarray(column) if hasattr(column, "__array__") else list(column)


def checked_identity(source: Identified) -> list[Part]:
    """The source's identity. Sets and other objects are refused, as they hash unreliably."""
    given: Any = source.identity()
    parts = list(given) if isinstance(given, list | tuple | range | Iterator) else [given]
    for part in parts:
        is_array = isinstance(part, np.ndarray) and not part.dtype.hasobject
        if not (is_array or isinstance(part, str | bytes | int | float | np.generic | os.PathLike)):
            raise TypeError(
                f"{type(source).__name__}.identity must give a list of strings, paths, bytes, "
                f"numbers or arrays of numbers, but it has {repr(part)[:80]}"
            )
    return parts


def column_of_samples(
    source: object, read: Callable[[int], Sample], name: str, indices: Indices
) -> Column:
    """Collects one field by reading whole samples, for a source that has no cheaper way."""
    values, names = [], dict[str, None]()
    for index in indices.tolist():
        fields = read(index)
        del fields["image"]
        names |= dict.fromkeys(fields)
        values.append(fields.get(name))
    if values and name not in names:
        raise no_such_field(name, list(names))
    try:
        return stacked(name, values) if values else []
    except MisfitError as misfit:
        index = int(indices[misfit.slot])
        raise SampleError(f"{name_of(source, index)}: {misfit}", index) from None
