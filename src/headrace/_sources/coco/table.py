"""All that is kept of an annotation file, in flat arrays, and their form in the cache."""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..base import Indices

Arrays = dict[str, NDArray[Any]]

VERSION = 2  # of what the cache holds


@dataclass(frozen=True)
class Texts:
    """Many strings in one buffer."""

    data: NDArray[np.uint8]
    bounds: Indices  # one more than there are strings

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        bounds = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), bounds)

    def __getitem__(self, rows: Indices) -> list[str]:
        data, spans = self.data.data, (self.bounds[rows].tolist(), self.bounds[rows + 1].tolist())
        return [str(data[span], "utf-8", "surrogatepass") for span in map(slice, *spans)]

    def as_arrays(self, name: str) -> Arrays:
        return {name: self.data, f"{name}_bounds": self.bounds}


@dataclass(frozen=True)
class Table:
    """The arrays have a row for each image, or for each annotation in the file's order.

    "instances" and "captioned" list the annotations' rows image by image. An array "x_bounds" says
    where each image's, annotation's or polygon's part of "x" starts.
    """

    arrays: Arrays
    found: list[str]  # the fields that the file has values for
    has_annotations: bool
    categories: list[tuple[int, str]]
    mirrored: list[int] | None
    faults: dict[str, list[tuple[int, str]]]  # for each field, the images with a bad value

    def texts(self, name: str) -> Texts:
        return Texts(self.arrays[name], self.arrays[f"{name}_bounds"])

    def to_bytes(self) -> bytes:
        facts = json.dumps({name: v for name, v in vars(self).items() if name != "arrays"})
        arrays: dict[str, Any] = {"facts": np.frombuffer(facts.encode(), np.uint8), **self.arrays}
        np.savez(file := io.BytesIO(), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = dict(np.load(io.BytesIO(data)))
        facts = json.loads(arrays.pop("facts").tobytes())
        return cls(arrays, **facts)
