"""The fields of an annotation file, as columns with a row for each image."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..base import Column, Indices
from ..columns import MisfitError
from ..instances import InstanceMasks
from ..lists import NumberLists, split
from ..stored import Rows
from .table import Table

Size = tuple[int, int]


@dataclass(frozen=True)
class Checked:
    """A column that fails for the images with a bad annotation."""

    column: Rows
    faults: dict[int, str]

    def __getitem__(self, images: Indices) -> Column:
        for slot, image in enumerate(images.tolist()):
            if image in self.faults:
                raise MisfitError(slot, self.faults[image])
        return self.column[images]


def _rows(table: Table, name: str, images: Indices) -> list[Indices]:
    return NumberLists(table.arrays[name], table.arrays[f"{name}_bounds"])[images]


@dataclass(frozen=True)
class Numbers:
    table: Table
    name: str

    def __getitem__(self, images: Indices) -> list[NDArray[Any]]:
        values = self.table.arrays[self.name]
        dtype = np.int64 if values.dtype.kind == "i" else values.dtype
        rows = _rows(self.table, "instances", images)
        return [values[own].astype(dtype, copy=False) for own in rows]


@dataclass(frozen=True)
class Captions:
    table: Table

    def __getitem__(self, images: Indices) -> list[list[str]]:
        texts, captioned = self.table.texts("captions"), self.table.arrays["captions_rows"]
        return [
            texts[captioned.searchsorted(own)] for own in _rows(self.table, "captioned", images)
        ]


@dataclass(frozen=True)
class Keypoints:
    """An instance with fewer points than others is filled up with unlabelled ones."""

    table: Table

    def __getitem__(self, images: Indices) -> list[NDArray[np.float32]]:
        rows, count = _rows(self.table, "instances", images), self.table.arrays["keypoint_count"]
        stored = _rows(self.table, "keypoints", np.concatenate([np.arange(0), *rows]))
        points = np.zeros((len(stored), 3 * int(count)), np.float32)
        for filled, own in zip(points, stored, strict=True):
            filled[: len(own)] = own
        return split(points.reshape(len(stored), int(count), 3), np.array([*map(len, rows)], int))


@dataclass(frozen=True)
class Masks:
    table: Table
    size_of: Callable[[int], Size]

    def __getitem__(self, images: Indices) -> list[InstanceMasks]:
        made = []
        for slot, rows in enumerate(_rows(self.table, "instances", images)):
            try:
                size = self.size_of(int(images[slot]))
            except MisfitError as misfit:
                raise MisfitError(slot, str(misfit)) from None
            made.append(InstanceMasks(size, self._segmentations(rows)))
        return made

    def _segmentations(self, rows: Indices) -> list[Any]:
        arrays = self.table.arrays
        polygon_bounds, coded = arrays["polygons_bounds"], arrays["codes_rows"]
        spans = zip(polygon_bounds[rows].tolist(), polygon_bounds[rows + 1].tolist(), strict=True)
        found: list[Any] = [self._polygons(*span) for span in spans]
        for n, row in enumerate(rows.tolist()):
            if not found[n] and (at := coded.searchsorted(row)) < len(coded) and coded[at] == row:
                found[n] = json.loads(self.table.texts("codes")[np.array([at])][0])
        return found

    def _polygons(self, first: int, end: int) -> list[NDArray[np.float64]]:
        stored, bounds = self.table.arrays["coordinates"], self.table.arrays["coordinates_bounds"]
        scale = 1.0 if stored.dtype.kind == "f" else 100.0
        return [stored[a:b] / scale for a, b in pairwise(bounds[first : end + 1].tolist())]
