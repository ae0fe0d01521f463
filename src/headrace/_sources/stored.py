"""What the sources share whose samples lie in files, for the engine to read."""

import logging
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from .. import _cache, _native
from .._errors import SampleError
from .base import Column, Indices, Reads, Sample, Source, no_such_field, only_row

_log = logging.getLogger("headrace")


class Rows(Protocol):
    """A whole column in memory."""

    def __getitem__(self, rows: Indices, /) -> Column: ...


class StoredSource(Source):
    _in_place = True
    _columns: Mapping[str, Rows]

    @abstractmethod
    def _make_catalog(self) -> _native.Catalog: ...

    @cached_property
    def _catalog(self) -> _native.Catalog:
        return self._make_catalog()

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out what refers to this machine's cache."""
        return {name: v for name, v in self.__dict__.items() if name not in ("_catalog", "_copies")}

    def _reads(self, indices: Indices) -> Reads:
        return self._catalog, indices

    def _rows(self, indices: Indices) -> Indices:
        """Where the samples' fields are in the columns."""
        return indices

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        rows = self._rows(indices)
        return {name: column[rows] for name, column in self._columns.items()}

    def _column(self, name: str, indices: Indices) -> Column:
        if name not in self._columns:
            raise no_such_field(name, list(self._no_fields()))
        return self._columns[name][self._rows(indices)]

    def _sample(self, index: int) -> Sample:
        catalog = self._catalog
        try:
            if copy := self._copy(index):
                image, features = copy.read(lambda descriptor: catalog.fetch(index, descriptor))
            else:
                image, features = catalog.fetch(index, None)
        except _native.SampleFailure as failure:
            raise SampleError(f"{self._name(index)}: {failure}", index) from None
        return {"image": image} | only_row(self._fields(np.array([index]), features))


def label_classes(classes: dict[str, list[str]]) -> list[str]:
    """Those of "label", or else of the first field that has any."""
    return classes.get("label") or next(filter(None, classes.values()), [])


def warn_if_over_limit(place: str, unpacked_bytes: int) -> None:
    if unpacked_bytes > _cache.limit():
        _log.warning(
            "%s unpacks to %.3g GB, more than the cache holds, so a shuffled epoch will unpack it "
            "again and again: raise HEADRACE_CACHE_GB, or store the data uncompressed",
            place,
            unpacked_bytes / 1e9,
        )
