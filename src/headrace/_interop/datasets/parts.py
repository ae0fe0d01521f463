"""Takes a source apart, through our `Subset` and `Concat` and torch's, and joins it again."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._errors import SourceError
from ..._names import class_name
from ..._sources.base import Indices, checked_indices
from ..._sources.members import Composite, members_of
from ..._sources.samples import Samples
from ..._sources.source import BuiltinSource
from ..._sources.stored import Rows
from ..._sources.views import Concat, Subset
from .recognizing import has_own_method
from .stored import Stored, Watched

_TORCH = "torch.utils.data.dataset."

Joiner = Callable[[], BuiltinSource]


@dataclass(eq=False)
class Part:
    """A source that is not made of others."""

    source: BuiltinSource
    read: BuiltinSource  # what the loader reads in its place
    stored: Stored | None = None
    note: str = ""  # how it is read

    def read_as_stored(self, stored: Stored, columns: Mapping[str, Rows]) -> None:
        stored.images._columns = columns
        stored.images._classes = {**stored.images._classes, **self.source._classes}
        self.read, self.note = stored.images, "as stored, without Python"


class Parts:
    def __init__(self, source: BuiltinSource) -> None:
        self.all: list[Part] = []
        self.watched: list[Watched] = []
        self._seen: dict[object, Part] = {}  # several subsets may share a data set
        self.joined = self._split(source)  # gives the source again, of each part's `read`

    def _split(self, source: BuiltinSource) -> Joiner:
        if type(source) in (Subset, Concat) and isinstance(source, Composite):
            members = source._members
            return _joiner([self._split(member) for member in members.sources], members.picked)
        if type(source) is not Samples:
            return self._add(source, id(source))
        dataset = source._sequence
        if (name := class_name(dataset)) in (f"{_TORCH}Subset", f"{_TORCH}ConcatDataset"):
            is_subset = name.endswith("Subset")
            picked = _picked(dataset) if is_subset else None
            if has_own_method(dataset, "__getitem__") and is_subset == (picked is not None):
                inner = [dataset.dataset] if is_subset else dataset.datasets
                held = ("dataset", "indices") if is_subset else ("datasets",)
                self.watched += [Watched(dataset, attribute) for attribute in held]
                return _joiner([self._split(_like(source, one)) for one in inner], picked)
        return self._add(source, (id(dataset), source._image, source._thread_safe))

    def _add(self, source: BuiltinSource, key: object) -> Joiner:
        if key not in self._seen:
            self._seen[key] = Part(source, source)
            self.all.append(self._seen[key])
        return lambda: self._seen[key].read


def _like(outer: Samples, dataset: Any) -> BuiltinSource:
    if isinstance(dataset, BuiltinSource) and any(members_of(dataset).kinds):
        return dataset  # as a mere sequence, it could not say which fields are annotations
    return Samples(dataset, image=outer._image, thread_safe=outer._thread_safe)


def _picked(subset: Any) -> Indices | None:
    """None if the indices are not plain ones. Only the data set then knows what they mean."""
    with contextlib.suppress(TypeError, ValueError):
        indices, length = np.asarray(subset.indices), len(subset.dataset)
        if indices.dtype.kind == "i":
            indices = np.where(indices < 0, indices.astype(np.int64) + length, indices)
        return checked_indices("indices", indices, length)
    return None


class _Joined(Concat):
    """torch allows each part its own classes, since a target_transform may reconcile them."""

    def _common_classes(self) -> dict[str, list[str]]:
        try:
            return super()._common_classes()
        except SourceError:
            return {}


def _joiner(inner: list[Joiner], picked: Indices | None) -> Joiner:
    def join() -> BuiltinSource:
        sources = [joiner() for joiner in inner]
        whole = sources[0] if len(sources) == 1 else _Joined(sources)
        return whole if picked is None else Subset(whole, picked)

    return join
