"""Sources made of other sources."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _native
from .._errors import SourceError
from .base import Column, Indices, Reads, Sample, Source, checked_indices
from .samples import to_source


class Subset(Source):
    """The samples at `indices`, in that order. A mask of booleans works too."""

    def __init__(self, source: Any, indices: ArrayLike) -> None:
        self._source = to_source(source)
        self._in_place = self._source._in_place
        self._indices = checked_indices("indices", indices, len(self._source), masks=True)

    @property
    def classes(self) -> list[str]:
        return self._source.classes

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

    def _reads(self, indices: Indices) -> Reads:
        return self._source._reads(self._indices[indices])

    def _fields(self, indices: Indices) -> dict[str, NDArray[Any]]:
        return self._source._fields(self._indices[indices])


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
        self._check_alike()
        if self._in_place:  # merged now, so that a batch costs the same however many there are
            wholes = [(source, np.arange(len(source))) for source in self._sources]
            self._files = _native.gather_files([source._reads(all_) for source, all_ in wholes])
            parts = [source._fields(all_) for source, all_ in wholes]
            self._columns = {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}

    def _check_alike(self) -> None:
        described = [source for source in self._sources if source._in_place]
        fields = [list(source._fields(np.arange(0))) for source in described]
        for source, names in zip(described, fields, strict=True):
            if names != fields[0]:
                raise SourceError(
                    f"{source!r} has the fields {names}, but {described[0]!r} has {fields[0]}"
                )
        classes = self.classes
        for source in self._sources:
            if source.classes and source.classes != classes:
                raise SourceError(
                    f"{source!r} has other classes than an earlier source, so their labels "
                    "would clash: give both the same list as classes="
                )

    @property
    def classes(self) -> list[str]:
        return next((source.classes for source in self._sources if source.classes), [])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __repr__(self) -> str:
        return f"<Concat: {len(self)} samples of {len(self._sources)} sources>"

    def _find(self, index: int) -> tuple[Source, int]:
        number = int(np.searchsorted(self._starts, index, "right")) - 1
        return self._sources[number], index - int(self._starts[number])

    def _column(self, name: str, indices: Indices) -> Column:
        if self._in_place:
            return super()._column(name, indices)
        order = np.argsort(indices)
        groups = np.split(indices[order], np.searchsorted(indices[order], self._starts[1:-1]))
        parts = [
            source._column(name, group - start)
            for source, start, group in zip(self._sources, self._starts, groups, strict=False)
            if len(group)
        ]
        if parts and all(isinstance(part, np.ndarray) for part in parts):
            return np.concatenate(parts)[np.argsort(order)]
        values = [value for part in parts for value in part]
        return [values[n] for n in np.argsort(order)]

    def _sample(self, index: int) -> Sample:
        source, own = self._find(index)
        return source._sample(own)

    def _name(self, index: int) -> str:
        source, own = self._find(index)
        return source._name(own) if source._in_place else f"{source._name(own)} of {source!r}"

    def _reads(self, indices: Indices) -> Reads:
        return self._files, indices

    def _fields(self, indices: Indices) -> dict[str, NDArray[Any]]:
        return {name: column[indices] for name, column in self._columns.items()}
