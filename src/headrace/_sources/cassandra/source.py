import copy
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, cast
from uuid import UUID

import numpy as np

from ... import _checks as checks
from ... import _native
from ..._errors import SampleError, SourceError
from ..._io.retry import TransientError, retrying
from ..._io.window import MOST_REQUESTS, Answer, Read, Window
from ..._process import PerProcess
from ..base import Column, Indices, no_such_field
from ..columns import stacked
from ..field import Field, Fields, all_fields, checked_fields
from ..fingerprint import Part
from ..npy import is_npy
from ..stored import StoredSource
from .frames import KEY_BYTES
from .ids import GivenIds, found_ids, given_ids
from .requests import Statement
from .settings import Settings
from .table import Table, split_name
from .values import Conversion, choose_conversion

if TYPE_CHECKING:
    from .client import Client

_PROBED_ROWS = 8  # to tell whether a blob column holds .npy files
_connecting = PerProcess(threading.Lock)


def _open(settings: Settings) -> "Client":
    from .client import Client  # the driver is an extra

    return Client(settings)


class Cassandra(StoredSource):
    """The rows of a table in Cassandra or ScyllaDB, as cassandra-dali-plugin lays it out.

    Args:
        table: "keyspace.table", with one uuid as its primary key.
        ids: UUIDs, a text file of them, or the plugin's pickle; by default the table is scanned.
        split: which of the pickle's splits, from 0.
        metadata: a table to find the ids in instead.
        where: `{column: value}`, to keep only some of the rows that are scanned.
        image: the blob column of images; by default it is found.
        fields: names of other columns, or `{name: Field(...)}`; by default all, and a lone one
            as "label".
        read_ahead_bytes: the most that a loader asks for before it is needed.
        connection: username, password, tls, ca_file, cert_file, key_file, key_password,
            server_name, cloud_bundle, consistency, local_dc, timeout and retry_seconds.
    """

    _has_features = True

    def __init__(
        self,
        table: str,
        *,
        hosts: Iterable[str] = ("127.0.0.1",),
        port: int = 9042,
        ids: GivenIds | None = None,
        split: int | None = None,
        metadata: str | None = None,
        where: Mapping[str, Any] | None = None,
        image: str | None = None,
        fields: Fields = None,
        read_ahead_bytes: int = 256 << 20,
        **connection: Any,
    ) -> None:
        name = split_name("table", table)
        listing = name if metadata is None else split_name("metadata", metadata)
        self._settings = Settings.of({"hosts": hosts, "port": port} | connection)
        self._read_ahead_bytes = checks.integer("read_ahead_bytes", read_ahead_bytes, 1)
        wanted = checked_fields(fields)
        if not isinstance(where, Mapping | None):
            raise TypeError(f"where must be like {{'or_split': 'train'}}, not {where!r}")
        if ids is not None and (metadata is not None or where is not None):
            raise ValueError("give either ids=, or metadata= and where=")
        given = (
            None if ids is None and split is None else given_ids(() if ids is None else ids, split)
        )

        client = _open(self._settings)
        self._opened: Client | None = client
        self._table = Table.find(client.keyspaces, *name)
        self._image = self._table.image_column(image)
        wanted = self._usual_fields() if wanted is None else wanted
        columns = {name: self._table.column(field.key) for name, field in wanted.items()}
        selected = [self._table.key, self._image, *columns.values()]
        types = client.column_types(self._table.select_row(selected))
        self._wire_types = dict(zip(selected, types, strict=True))
        if given is None:
            self._ids = found_ids(client, Table.find(client.keyspaces, *listing), where or {})
        else:
            self._ids = given
        conversions = {name: self._conversion(name, wanted[name], columns[name]) for name in wanted}
        self._pick(self._image, conversions)

    def _usual_fields(self) -> dict[str, Field]:
        others = self._table.others(self._image)
        return {"label": Field(others[0])} if len(others) == 1 else all_fields(others, self._table)

    def _conversion(self, name: str, field: Field, column: str) -> Conversion:
        """Chooses a field's conversion from the whole table, so that all its splits agree."""
        kind, select = self._table.types[column], self._table.select([column])
        client, holds_npy = self._connection(), False
        if kind == "blob":
            blobs = (blob for (blob,) in client.scan(select, _PROBED_ROWS) if blob)
            holds_npy = any(map(is_npy, islice(blobs, _PROBED_ROWS)))  # the first may be damaged
        classes = [] if isinstance(field.classes, bool) else list(field.classes)
        if field.classes is True:
            names = {str(value) for (value,) in client.scan(select, 500) if value is not None}
            classes = sorted(names | ({field.default} if isinstance(field.default, str) else set()))
        wire_type = self._wire_types[column]
        return choose_conversion(name, field, column, kind, wire_type, holds_npy, classes)

    def _pick(self, first: str, conversions: dict[str, Conversion]) -> None:
        """`first` is the column that stands as the image."""
        self._conversions = conversions
        self._classes = {name: list(c.labels) for name, c in conversions.items()}
        columns = [first, *(conversion.column for conversion in conversions.values())]
        types = b"".join(map(self._wire_types.__getitem__, columns))
        self._statement = Statement(self._table.keyspace, self._table.select_row(columns), types)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_opened": None}

    def _connected(self) -> "Client | None":
        return self._opened if self._opened and not self._opened.process.inherited else None

    def _connection(self) -> "Client":
        """Reconnects after a pickle or a fork, with retries, since the settings worked before."""

        def connect() -> "Client":
            with _connecting():
                try:
                    self._opened = self._connected() or _open(self._settings)
                except SourceError as error:
                    raise TransientError(str(error)) from None
                return self._opened

        return self._connected() or retrying(
            connect, self._settings.retry_seconds, str(self._table)
        )

    @property
    def ids(self) -> list[UUID]:
        """Each sample's id."""
        return list(map(self._id, range(len(self))))

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"<Cassandra {self._table} at {self._settings.address}: {len(self)} rows>"

    def _id(self, index: int) -> UUID:
        return UUID(bytes=self._ids[index].tobytes())

    def sample_name(self, index: int) -> str:
        return f"{self._table}, id {self._id(index)}"

    def _key(self, index: int) -> str:
        return str(self._id(index))

    def identity(self) -> Iterator[Part]:
        yield self._ids

    def _make_sample_index(self) -> _native.SampleIndex:
        raise TypeError("rows lie in no file, so they have no sample index")

    def _request(self, reads: Sequence[Read], answer: Answer) -> None:
        # Connecting may be slow, so it is left to the window's retry.
        if client := self._connected():
            ids = self._ids[[read.index for read in reads]]
            keys = ids.view(f"V{KEY_BYTES}").ravel().tolist()
            client.pool.start(self._statement, keys, reads, answer, self._no_image)
        else:
            answer(reads, [TransientError("not connected yet") for _ in reads])

    def _no_image(self, read: Read, has_row: bool) -> SampleError:
        problem = f"its {self._image!r} is null or empty" if has_row else "no such row"
        return SampleError(f"{self.sample_name(read.index)}: {problem}", read.index)

    def _fetch(self, index: int) -> _native.StoredSample:
        key, read = self._ids[index].tobytes(), Read(self, index)
        sample = self._connection().pool.call(self._statement, key, read, self._no_image)
        return cast(_native.StoredSample, sample)

    def _empty_fields(self) -> dict[str, Column]:
        return {name: conversion.empty() for name, conversion in self._conversions.items()}

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return {
            name: self._field(name, indices, *features.strings(number, False))
            for number, name in enumerate(self._conversions)
        }

    def _field(self, name: str, indices: Indices, cells: list[bytes], counts: Indices) -> Column:
        """`counts` has a 0 for each null, and a 1 for each of the `cells`."""
        conversion = self._conversions[name]
        if len(cells) == len(indices) and (array := conversion.unpack(cells)) is not None:
            return array
        rest = iter(cells)
        values = conversion.convert_each([next(rest) if n else None for n in counts.tolist()])
        if isinstance(conversion.empty(), list):
            return values
        # Unlike a bad value, unequal shapes are no one sample's fault, so they are never skipped.
        with self._naming(indices):
            return stacked(name, values)

    def _only(self, name: str) -> Self:
        self._connection()
        narrow = copy.copy(self)
        narrow._opened = self._opened
        narrow._pick(self._table.key, {name: self._conversions[name]})
        return narrow

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._conversions:
            raise no_such_field(name, list(self._conversions))
        if not len(indices):
            return []
        narrow, window = self._only(name), Window(self._read_ahead_bytes)
        cells: list[bytes] = []
        counts: list[int] = []
        try:
            for piece in np.array_split(indices, len(indices) // (16 * MOST_REQUESTS) + 1):
                window.add(reads := [Read(narrow, index) for index in piece.tolist()])
                for read in reads:
                    own, _ = window.take(read).features().strings(0, False)
                    cells += own
                    counts.append(len(own))
        finally:
            window.close()
        with self._naming(indices):
            return self._field(name, indices, cells, np.array(counts))
