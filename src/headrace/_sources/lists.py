"""Fields whose length varies from sample to sample."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .base import Indices


def split(values: NDArray[Any] | list[Any], counts: Indices) -> list[Any]:
    ends = np.cumsum(counts).tolist()
    return list(map(values.__getitem__, map(slice, [0, *ends], ends)))


@dataclass(frozen=True)
class NumberLists:
    values: NDArray[Any]
    bounds: Indices  # one more than there are rows

    def __getitem__(self, rows: Indices) -> list[NDArray[Any]]:
        starts = self.bounds[rows]
        counts = self.bounds[rows + 1] - starts
        shifts = np.repeat(starts - (np.cumsum(counts) - counts), counts)
        return split(self.values[np.arange(len(shifts)) + shifts], counts)
