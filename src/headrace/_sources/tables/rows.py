"""The rows of some files whose small columns have been read, and which are numbered end to end."""

from collections.abc import Iterator, Sequence

import numpy as np

from ... import _native
from ..._io.sequential import Pace
from ..._io.stores.client import Client
from ..base import Column, Indices, ShardSample, find_part
from ..field import Field
from .blobs import Blobs
from .schema import Tables
from .streaming import read_rows
from .table import Table


class TableRows:
    def __init__(
        self,
        read: Sequence[Table],
        client: Client,
        image: str | None,
        wanted: dict[str, Field] | None,
    ) -> None:
        self.files = [table.file for table in read]
        self.starts = np.cumsum([0, *(table.columns.rows for table in read)])
        tables, keys = Tables(read, client), [field.key for field in (wanted or {}).values()]
        self.image, self.images = tables.images(image, keys)
        self.columns, self.classes = tables.fields(wanted, self.image, self._row_name)
        # The other binary columns are read with the images, and come as features.
        self.extras = {name: own for name, own in self.columns.items() if isinstance(own, Blobs)}
        self.images.extras = list(self.extras.values())

    @property
    def remote_columns(self) -> int:
        return sum(own.is_remote for own in (self.images, *self.extras.values()))

    def name(self, row: int) -> str:
        linked = self.images.linked_file(row)
        return self._row_name(row) + (f": {linked}" if linked else "")

    def _row_name(self, row: int) -> str:
        file, own = find_part(self.starts, row)
        return f"{self.files[file]}, row {own}"

    def fields(self, rows: Indices, features: _native.Features) -> dict[str, Column]:
        extras: dict[str, Column] = {
            name: list(map(own.value, rows.tolist(), features.strings(number, False)[0]))
            for number, (name, own) in enumerate(self.extras.items())
        }
        return {n: extras[n] if n in extras else own[rows] for n, own in self.columns.items()}

    def read(self, rows: range, pace: Pace) -> Iterator[list[ShardSample]]:
        """Each sample refers to this object, and so keeps its fields in memory."""
        return read_rows(self.images, rows, pace, self.name)
