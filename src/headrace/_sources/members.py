"""Looks through `Subset` and `Concat`, to the sources that hold the samples."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from .._errors import SourceError
from .._io.stores.client import Client
from .._io.url import Location, location_of
from .base import Column, Indices, by_part, find_part, in_given_order
from .columns import ANY_SHAPE, holds
from .kinds import Annotated, FieldKinds
from .source import (
    Blocked,
    BuiltinSource,
    Columnar,
    Keyed,
    NamesFiles,
    Typed,
    column_of_samples,
    name_of,
)
from .stored import StoredSource

S = TypeVar("S", bound=BuiltinSource)
Types = dict[str, np.dtype[Any] | None]  # None for a field that comes as a list


class Members:
    """Some sources end to end, and the samples that are picked from them.

    It uses each member's optional abilities (see source.py), with defaults for missing ones.
    """

    def __init__(self, sources: Sequence[BuiltinSource], picked: Indices | None = None) -> None:
        self.sources, self.picked = sources, picked
        self.starts = np.cumsum([0, *map(len, sources)])

    def __len__(self) -> int:
        return int(self.starts[-1]) if self.picked is None else len(self.picked)

    @cached_property
    def _client(self) -> Client:
        return Client()

    def numbers(self, indices: Indices) -> Indices:
        """Where the samples are when all members lie end to end."""
        return indices if self.picked is None else self.picked[indices]

    def find(self, index: int) -> tuple[BuiltinSource, int]:
        """The sample's member, and its index there."""
        member, own = self._part(index)
        return self.sources[member], own

    def _part(self, index: int) -> tuple[int, int]:
        number = index if self.picked is None else int(self.picked[index])
        return find_part(self.starts, number) if len(self.sources) > 1 else (0, number)

    def split(self, indices: Indices) -> list[tuple[int, Indices, Indices]]:
        """For each member that `indices` reach: its number, their slots, and its own indices."""
        if len(self.sources) == 1 or not len(indices):
            return [(0, np.arange(len(indices)), self.numbers(indices))]
        return by_part(self.starts, self.numbers(indices))

    def name(self, index: int) -> str:
        source, own = self.find(index)
        name = name_of(source, own)
        is_bare = name == f"sample {own}" and len(self.sources) > 1
        return f"{name} of {source!r}" if is_bare else name

    def key(self, index: int) -> str:
        source, own = self.find(index)
        return source._key(own) if isinstance(source, Keyed) else str(own)

    def file(self, index: int, name: str) -> Location:
        source, own = self.find(index)
        if isinstance(source, NamesFiles):
            return source._file(own, name)
        return location_of(name, self._client)

    @cached_property
    def kinds(self) -> list[FieldKinds | None]:
        return [own._field_kinds() if isinstance(own, Annotated) else None for own in self.sources]

    def annotations(self, index: int) -> tuple[FieldKinds, tuple[int, int] | None] | None:
        """What the sample's source knows of its annotations, and the size that they are for."""
        member, own = self._part(index)
        if (kinds := self.kinds[member]) is None:
            return None
        return kinds, cast(Annotated, self.sources[member])._canvas(own)

    @cached_property
    def lists(self) -> set[str]:
        """The fields whose arrays may vary in length."""
        typed = (
            source._empty_fields()
            for source in _distinct(self.sources)
            if isinstance(source, Typed)
        )
        return {name for own in typed for name, column in own.items() if isinstance(column, list)}

    @cached_property
    def stored(self) -> dict[int, StoredSource]:
        """The members that are stored sources, by member number."""
        return {n: own for n, own in enumerate(self.sources) if isinstance(own, StoredSource)}

    @cached_property
    def has_image_lists(self) -> bool:
        """Whether a stored member has them. Other members show that only in their samples."""
        return any(source._has_image_lists for source in self.stored.values())

    @cached_property
    def list_fields(self) -> set[str]:
        return {name for source in self.stored.values() for name in source._list_fields}

    def images(self, index: int, data: Any) -> Any:
        """A stored sample's image, or its list of them, given the bytes that were read."""
        if not self.has_image_lists:
            return data
        source, own = self.find(index)
        return source._images(own, data) if isinstance(source, StoredSource) else data

    @cached_property
    def all_stored(self) -> bool:
        return len(self.stored) == len(self.sources)

    @cached_property
    def types(self) -> Types:
        """Each field's dtype across the stored members. Raises if their fields differ."""
        described = [(source, source._empty_fields()) for source in _distinct(self.stored.values())]
        first_source, first = described[0] if described else (None, {})
        for source, fields in described:
            if fields.keys() != first.keys():
                raise SourceError(
                    f"{source!r} has the fields {list(fields)}, "
                    f"but {first_source!r} has {list(first)}"
                )
            for name in first:
                if not _are_alike(fields[name], first[name]):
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

    def column(self, name: str, indices: Indices) -> Column:
        parts = self.split(indices)
        columns = [_column(self.sources[member], name, own) for member, _, own in parts]
        if len(self.sources) == 1:
            return columns[0]
        return self.join(name, columns, [slots for _, slots, _ in parts])

    def join(self, name: str, columns: list[Column], slots: list[Indices]) -> Column:
        """Joins the columns that were made for the results of `split`."""
        arrays = [column for column in columns if isinstance(column, np.ndarray)]
        if len(arrays) == len(columns):
            if len(shapes := sorted({array.shape[1:] for array in arrays})) > 1:
                raise SourceError(
                    f"{name!r} has the shape {shapes[0]} in one member of a Concat, but "
                    f"{shapes[1]} in another: read it with Field(dtype=list)"
                )
            declared = self.types.get(name) if self.all_stored else None
            dtype = (
                np.result_type(*arrays) if declared is None else np.result_type(*arrays, declared)
            )
            if all(holds(dtype, array) for array in arrays):
                return in_given_order([a.astype(dtype, copy=False) for a in arrays], slots)
        # No type holds both a long id and a float, for example.
        lists = [
            c.tolist() if isinstance(c, np.ndarray) and c.ndim == 1 else list(c) for c in columns
        ]
        return in_given_order(list[Column](lists), slots)

    def find_offsets(self) -> None:
        for source in self.stored.values():
            source._find_offsets()

    def _block_sizes(self) -> list[Indices]:
        none = np.zeros(1, np.int64)
        return [own._unpacked_bytes() if isinstance(own, Blocked) else none for own in self.sources]

    def unpacked_bytes(self) -> Indices:
        return np.concatenate(self._block_sizes())

    def blocks(self) -> Indices:
        """Each sample's block, numbered through all members."""
        firsts = np.cumsum([0, *map(len, self._block_sizes())])
        blocks = np.empty(len(self), np.int64)
        for member, slots, own in self.split(np.arange(len(self))):
            source = self.sources[member]
            within = source._blocks(own) if isinstance(source, Blocked) else 0
            blocks[slots] = firsts[member] + within
        return blocks


class Composite(BuiltinSource):
    """A source that is made of others."""

    _members: Members

    def __len__(self) -> int:
        return len(self._members)

    def _sample(self, index: int) -> dict[str, Any]:
        source, own = self._members.find(index)
        return source._sample(own)

    def sample_name(self, index: int) -> str:
        return self._members.name(index)

    def read_column(self, name: str, indices: Indices) -> Column:
        return self._members.column(name, indices)


def members_of(source: BuiltinSource) -> Members:
    return source._members if isinstance(source, Composite) else Members([source])


def _distinct(sources: Iterable[S]) -> Iterable[S]:
    """Drops repeats, which arise when a `Concat` has several `Subset`s of one source."""
    return {id(source): source for source in sources}.values()


def _column(source: BuiltinSource, name: str, indices: Indices) -> Column:
    if isinstance(source, Columnar):
        return source.read_column(name, indices)
    return column_of_samples(source, source._sample, name, indices)


def _are_alike(one: Column, other: Column) -> bool:
    shapes = [column.shape[1:] for column in (one, other) if isinstance(column, np.ndarray)]
    return _form(one) == _form(other) or (len(shapes) == 2 and ANY_SHAPE in shapes)


def _form(column: Column) -> str:
    return f"numbers of shape {column.shape[1:]}" if isinstance(column, np.ndarray) else "a list"
