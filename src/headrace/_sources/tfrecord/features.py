"""Turns the values that the engine read of one feature into a field."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..base import Column, Indices
from ..columns import MisfitError
from ..field import limits
from ..lists import split
from .survey import Kind

Part = _native.FeaturePart
Values = NDArray[Any] | list[Any]


def stored_key(key: str) -> bytes:
    return key.encode(errors="surrogateescape")


@dataclass(frozen=True)
class Feature:
    key: str
    kind: Kind
    shape: tuple[int, ...] | None  # None for a list. In a feature list, one step's shape.
    dtype: np.dtype[Any] | None  # None for bytes and text
    as_text: bool
    default: Any
    is_sequence: bool = False
    may_be_none: bool = False  # if so, a batch of scalars is delivered as a list
    may_round: bool = False  # the user has asked for the dtype

    def wanted(self) -> list[_native.WantedFeature]:
        lowest, highest = (-math.inf, math.inf) if self.dtype is None else limits(self.dtype)
        key, bounds = stored_key(self.key), (str(self.dtype), float(lowest), float(highest))
        if self.is_sequence:
            return [
                _native.WantedFeature(key, self.kind, 0, True, *bounds, Part.step_values),
                _native.WantedFeature(key, Kind.ints, 0, True, "", 0, math.inf, Part.step_sizes),
            ]
        count = 0 if self.shape is None else math.prod(self.shape)
        optional = self.shape is None or self.may_be_none or self.default is not None
        return [_native.WantedFeature(key, self.kind, count, optional, *bounds, Part.values)]

    def column(self, features: _native.Features, number: int) -> Column:
        """Builds the field. `number` indexes its first `wanted()` entry. Raises `MisfitError`."""
        values, counts = self._values(features, number)
        if self.is_sequence:
            sizes, steps = features.ints(number + 1)
            return self._lists(self._steps(values, sizes, steps), steps)
        if self.shape is None:
            return self._lists(values, counts)
        if self.may_be_none:
            present = iter(values if isinstance(values, list) else values.tolist())
            return [next(present) if count else None for count in counts.tolist()]
        if self.shape:
            values = np.reshape(values, (-1, *self.shape))
        if len(values) == len(counts):
            return values
        filled = np.empty((len(counts), *self.shape), self.dtype or object)
        filled[:], filled[counts > 0] = self.default, np.asarray(values, filled.dtype)
        return filled.tolist() if self.dtype is None else filled

    def _values(self, features: _native.Features, number: int) -> tuple[Values, Indices]:
        """All samples' values concatenated, and how many each sample has."""
        if self.dtype is None:
            return features.strings(number, self.as_text)
        if self.kind == Kind.ints:
            ints, counts = features.ints(number)
            return ints.astype(self.dtype, copy=False), counts
        floats, counts = features.floats(number)
        if counts.all():
            return floats.astype(self.dtype, copy=False), counts
        ints, int_counts = features.ints(number)
        counts = counts + int_counts
        are_ints = np.repeat(int_counts > 0, counts)
        values = np.empty(len(are_ints), self.dtype)
        values[~are_ints], values[are_ints] = floats, ints
        if not self.may_round:
            pairs = zip(ints.tolist(), values[are_ints].tolist(), strict=True)
            for index, (own, cast) in enumerate(pairs):
                if own != cast:
                    raise MisfitError(
                        _slot_of(index, int_counts),
                        f"its feature {self.key!r} is {own}, but other records have floats there "
                        f"and {self.dtype} would round it: allow that with Field(dtype=float)",
                    )
        return values, counts

    def _steps(self, values: Values, sizes: Indices, steps: Indices) -> Values:
        """Groups the values by time step of the feature list, for all samples together."""
        if self.shape is None:
            return split(values, sizes)
        if (odd := np.flatnonzero(sizes != math.prod(self.shape))).size:
            raise MisfitError(
                _slot_of(int(odd[0]), steps),
                f"its feature list {self.key!r} has a step of {sizes[odd[0]]} values, not "
                f"{math.prod(self.shape)}: ask for steps of any length with Field(dtype=list)",
            )
        return np.reshape(values, (-1, *self.shape)) if self.shape else values

    def _lists(self, values: Values, counts: Indices) -> list[Any]:
        lists = split(values, counts)
        for row in np.flatnonzero(counts == 0) if self.default is not None else ():
            lists[row] = copy.deepcopy(self.default)
        return lists


def _slot_of(index: int, counts: Indices) -> int:
    """The sample that owns the value at `index` in the concatenated values."""
    return int(np.searchsorted(np.cumsum(counts), index, "right"))
