"""Gathers the fields of samples that Python made into a batch's columns."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from .._sources.base import Column, Sample
from .._sources.columns import MisfitError, stacked


class Transformed(list[Any]):
    """A ragged batch of a data set's own tensors, which unlike stored images are converted."""


class Collator:
    """A field keeps the first batch's type for as long as that holds its values exactly."""

    def __init__(self) -> None:
        self._first: dict[str, np.dtype[Any] | None] = {}  # None for a field that comes as a list
        self._has_begun = self._has_labels = False

    def unlabelled(self, samples: dict[int, Sample]) -> list[int]:
        """The slots that lack the label that other samples have."""
        slots = [slot for slot, sample in samples.items() if sample.get("label") is None]
        self._has_labels |= len(slots) < len(samples)
        return slots if self._has_labels else []

    def collate(
        self,
        samples: Sequence[Sample],
        varying: Collection[str] = (),
        lists: Collection[str] = (),
        ready: Mapping[str, Column] = MappingProxyType({}),
    ) -> dict[str, Column]:
        """The fields in `lists` come as lists, and those in `varying` do if they hold arrays.

        A sample that lacks a field has None there. The columns in `ready` are stacked already.
        """
        names = self._first | {name: None for sample in samples for name in sample}
        for name in names.keys() & {"_index", "_valid"}:
            slot = next(n for n, sample in enumerate(samples) if name in sample)
            raise MisfitError(slot, f"the field name {name!r} is reserved")
        columns: dict[str, Column] = {}
        for name in names:
            values, first = [sample.get(name) for sample in samples], self._first.get(name)
            is_list = name in lists or (name in varying and any(map(_is_array, values)))
            is_list |= self._has_begun and first is None
            if name in ready:
                columns[name] = ready[name]
            else:
                columns[name] = values if is_list else stacked(name, values, first)
        firsts = {name: getattr(column, "dtype", None) for name, column in columns.items()}
        self._first, self._has_begun = firsts | self._first, True
        return columns


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and np.ndim(value) > 0
