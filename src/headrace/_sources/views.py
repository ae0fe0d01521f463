"""Sources made of other sources."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._errors import SourceError
from .base import checked_indices
from .fingerprint import Part
from .members import Composite, Members, members_of
from .samples import to_source
from .source import Source


class Subset(Composite):
    """The samples at `indices`, in that order. A mask of booleans works too."""

    def __init__(self, source: Any, indices: ArrayLike) -> None:
        self._source = to_source(source)
        self._classes = dict(self._source._classes)
        self._indices = checked_indices("indices", indices, len(self._source), masks=True)
        whole = members_of(self._source)
        self._members = Members(whole.sources, whole.numbers(self._indices))

    def __repr__(self) -> str:
        return f"<Subset: {len(self)} of {self._source!r}>"

    def identity(self) -> Iterable[Part]:
        return self._source._fingerprint, self._indices


class Concat(Composite):
    """The samples of each source in turn. They must have the same fields, and the same classes."""

    def __init__(self, sources: Iterable[Any]) -> None:
        if isinstance(sources, Source) or not isinstance(sources, Iterable):
            raise TypeError(f"sources must be a list of sources, not {sources!r}")
        self._sources = [to_source(source) for source in sources]
        if not self._sources:
            raise ValueError("sources must hold at least one source")
        parts, picked = list(map(members_of, self._sources)), None
        if any(part.picked is not None for part in parts):
            firsts = accumulate((part.starts[-1] for part in parts), initial=0)
            own = (part.numbers(np.arange(len(part))) for part in parts)
            picked = np.concatenate(list(map(np.add, own, firsts)))
        self._members = Members([member for part in parts for member in part.sources], picked)
        self._members.types  # noqa: B018 (it checks that the fields agree)
        self._classes = self._common_classes()

    def _common_classes(self) -> dict[str, list[str]]:
        first: dict[str, list[str]] = {}
        for source in self._sources:
            for name, classes in source._classes.items():
                if classes and first.setdefault(name, classes) != classes:
                    raise SourceError(
                        f"{source!r} has other classes for {name!r} than an earlier source, so "
                        "their labels would clash: give both the same list as classes=, or for "
                        "COCO the same categories"
                    )
        return first

    def __repr__(self) -> str:
        return f"<Concat: {len(self)} samples of {len(self._sources)} sources>"

    def identity(self) -> Iterable[Part]:
        return [source._fingerprint for source in self._sources]
