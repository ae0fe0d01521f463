"""Sources made of other sources."""

from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import _native
from .._errors import SourceError
from .._io.data_file import Container
from .._io.url import Location
from .base import (
    Answer,
    Column,
    Indices,
    Reads,
    Sample,
    Source,
    by_part,
    checked_indices,
    find_part,
    in_given_order,
)
from .columns import MisfitError, holds
from .fingerprint import Part
from .samples import to_source


class Subset(Source):
    """The samples at `indices`, in that order. A mask of booleans works too."""

    def __init__(self, source: Any, indices: ArrayLike) -> None:
        self._source = to_source(source)
        self._in_place, self._reads_fields = self._source._in_place, self._source._reads_fields
        self._read_ahead_bytes = self._source._read_ahead_bytes
        self._classes = dict(self._source._classes)
        self._indices = checked_indices("indices", indices, len(self._source), masks=True)

    def __len__(self) -> int:
        return len(self._indices)

    def __repr__(self) -> str:
        return f"<Subset: {len(self)} of {self._source!r}>"

    def _column(self, name: str, indices: Indices) -> Column:
        return self._source._column(name, self._indices[indices])

    def _sample(self, index: int) -> Sample:
        return self._source._sample(int(self._indices[index]))

    def _name(self, index: int) -> str:
        return self._source._name(int(self._indices[index]))

    def _key(self, index: int) -> str:
        return self._source._key(int(self._indices[index]))

    def _identity(self) -> Iterable[Part]:
        return self._source._fingerprint, self._indices

    def _file(self, index: int, name: str) -> Location:
        return self._source._file(int(self._indices[index]), name)

    def _ask(self, index: int, answer: Answer) -> bool:
        return self._source._ask(int(self._indices[index]), answer)

    def _lists(self) -> list[str]:
        return self._source._lists()

    def _reads(self, indices: Indices) -> Reads:
        return self._source._reads(self._indices[indices])

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return self._source._fields(self._indices[indices], features)

    def _container(self, index: int) -> Container | None:
        return self._source._container(int(self._indices[index]))

    def _unpacked_bytes(self) -> Indices:
        return self._source._unpacked_bytes()

    def _blocks(self, indices: Indices) -> Indices:
        return self._source._blocks(self._indices[indices])


class Concat(Source):
    """The samples of each source in turn. They must have the same fields, and the same classes."""

    def __init__(self, sources: Iterable[Any]) -> None:
        if isinstance(sources, Source) or not isinstance(sources, Iterable):
            raise TypeError(f"sources must be a list of sources, not {sources!r}")
        self._sources = [to_source(source) for source in sources]
        if not self._sources:
            raise ValueError("sources must hold at least one source")
        self._starts = np.cumsum([0, *map(len, self._sources)])
        self._in_place = all(source._in_place for source in self._sources)
        self._reads_fields = any(source._reads_fields for source in self._sources)
        self._read_ahead_bytes = max(source._read_ahead_bytes for source in self._sources)
        self._list_names = sorted({name for s in self._sources for name in s._lists()})
        self._types = self._common_types()
        self._classes = self._common_classes()
        self._merged: dict[str, Any] | None = None
        if self._in_place and not self._reads_fields and None not in self._types.values():
            # Merged now, so that a batch costs the same however many sources there are.
            merged = {name: self.column(name) for name in self._types}
            if all(isinstance(column, np.ndarray) for column in merged.values()):
                self._merged = merged

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_joined"}

    def _common_types(self) -> dict[str, np.dtype[Any] | None]:
        """None for a field that comes as a list."""
        described = [(source, source._no_fields()) for source in self._sources if source._in_place]
        if not described:
            return {}
        first_source, first = described[0]
        for source, fields in described:
            if fields.keys() != first.keys():
                raise SourceError(
                    f"{source!r} has the fields {list(fields)}, "
                    f"but {first_source!r} has {list(first)}"
                )
            for name in first:
                if _form(fields[name]) != _form(first[name]):
                    raise SourceError(
                        f"{name!r} comes as {_form(fields[name])} from {source!r}, but as "
                        f"{_form(first[name])} from {first_source!r}"
                    )
        return {
            name: np.result_type(*{np.asarray(fields[name]).dtype for _, fields in described})
            if isinstance(column, np.ndarray)
            else None
            for name, column in first.items()
        }

    def _common_classes(self) -> dict[str, list[str]]:
        first: dict[str, list[str]] = {}
        for source in self._sources:
            for name, classes in source._classes.items():
                if classes and first.setdefault(name, classes) != classes:
                    raise SourceError(
                        f"{source!r} has other classes for {name!r} than an earlier source, so "
                        "their labels would clash: give both the same list as classes="
                    )
        return first

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<Concat: {len(self)} samples of {len(self._sources)} sources>"

    def _find(self, index: int) -> tuple[Source, int]:
        number, own = find_part(self._starts, index)
        return self._sources[number], own

    def _column(self, name: str, indices: Indices) -> Column:
        parts = by_part(self._starts, indices) or [(0, indices, indices)]
        columns = [self._sources[number]._column(name, own) for number, _, own in parts]
        return self._join(name, columns, [places for _, places, _ in parts])

    def _join(self, name: str, columns: list[Column], places: list[Indices]) -> Column:
        arrays = [column for column in columns if isinstance(column, np.ndarray)]
        if len(arrays) == len(columns):
            dtype = self._types.get(name) if self._in_place else None
            dtype = np.result_type(*arrays) if dtype is None else dtype
            if all(holds(dtype, array) for array in arrays):
                return in_given_order([a.astype(dtype, copy=False) for a in arrays], places)
        # No type holds both a long id and a float, for example.
        lists = [
            c.tolist() if isinstance(c, np.ndarray) and c.ndim == 1 else list(c) for c in columns
        ]
        return in_given_order(list[Column](lists), places)

    def _sample(self, index: int) -> Sample:
        source, own = self._find(index)
        return source._sample(own)

    def _name(self, index: int) -> str:
        source, own = self._find(index)
        return source._name(own) if source._in_place else f"{source._name(own)} of {source!r}"

    def _container(self, index: int) -> Container | None:
        source, own = self._find(index)
        return source._container(own)

    def _unpacked_bytes(self) -> Indices:
        return np.concatenate([source._unpacked_bytes() for source in self._sources])

    def _blocks(self, indices: Indices) -> Indices:
        firsts = np.cumsum([0, *(len(source._unpacked_bytes()) for source in self._sources)])
        blocks = np.empty_like(indices)
        for number, places, own in by_part(self._starts, indices):
            blocks[places] = firsts[number] + self._sources[number]._blocks(own)
        return blocks

    def _key(self, index: int) -> str:
        source, own = self._find(index)
        return source._key(own)

    def _identity(self) -> Iterable[Part]:
        return [source._fingerprint for source in self._sources]

    def _file(self, index: int, name: str) -> Location:
        source, own = self._find(index)
        return source._file(own, name)

    def _ask(self, index: int, answer: Answer) -> bool:
        source, own = self._find(index)
        return source._ask(own, answer)

    def _lists(self) -> list[str]:
        return self._list_names

    @cached_property
    def _joined(self) -> Reads:
        reads = [source._reads(np.arange(len(source))) for source in self._sources]
        firsts = accumulate((len(sample_index) for sample_index, _ in reads), initial=0)
        numbers = [own + first for (_, own), first in zip(reads, firsts, strict=False)]
        return _native.join_indexes([sample_index for sample_index, _ in reads]), np.concatenate(
            numbers
        )

    def _reads(self, indices: Indices) -> Reads:
        sample_index, numbers = self._joined
        return sample_index, numbers[indices]

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        if self._merged is not None:
            return {name: column[indices] for name, column in self._merged.items()}
        parts = by_part(self._starts, indices) or [(0, indices, indices)]
        found = []
        for number, at, own in parts:
            try:
                own_features = features.take(at) if self._reads_fields else features
                found.append(self._sources[number]._fields(own, own_features))
            except MisfitError as misfit:
                raise MisfitError(int(at[misfit.slot]), str(misfit)) from None
        places = [at for _, at, _ in parts]
        return {name: self._join(name, [f[name] for f in found], places) for name in self._types}


def _form(column: Column) -> str:
    return f"numbers of shape {column.shape[1:]}" if isinstance(column, np.ndarray) else "a list"
