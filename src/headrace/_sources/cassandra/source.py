import copy
import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

import numpy as np

from ... import _checks as checks
from ..._errors import SampleError, SourceError
from ..._io.retry import TransientError, retrying
from ..._io.window import MOST_REQUESTS, Answer, Read, Window
from ..._process import PerProcess
from ..base import Column, Indices, Sample, no_such_field
from ..columns import MisfitError, stacked
from ..field import Field, Fields, all_fields, checked_fields
from ..fingerprint import Part
from ..npy import BadValueError, is_npy
from ..source import BuiltinSource
from .ids import GivenIds, found_ids, given_ids
from .settings import Settings
from .table import Table, split_name
from .values import Conversion, choose_conversion

if TYPE_CHECKING:
    from .client import Client, Row

_PROBED_ROWS = 8  # to tell whether a blob column holds .npy files
_connecting = PerProcess(threading.Lock)


def _open(settings: Settings) -> "Client":
    from .client import Client  # the driver is an extra

    return Client(settings)


class Cassandra(BuiltinSource):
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
        if given is None:
            self._ids = found_ids(client, Table.find(client.keyspaces, *listing), where or {})
        else:
            self._ids = given
        self._pick({name: self._conversion(name, wanted[name], columns[name]) for name in wanted})
        client.prepare(self._query)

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
        return choose_conversion(name, field, column, kind, holds_npy, classes)

    def _pick(self, conversions: dict[str, Conversion], *, with_image: bool = True) -> None:
        self._conversions, self._with_image = conversions, with_image
        self._classes = {name: list(c.labels) for name, c in conversions.items()}
        columns = [conversion.column for conversion in conversions.values()]
        self._query = self._table.select_row([self._image] * with_image + columns)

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

    def identity(self) -> list[Part]:
        return [self._ids]

    def _empty_fields(self) -> dict[str, Column]:
        return {name: [] if own.is_list else np.empty(0) for name, own in self._conversions.items()}

    def _sample(self, index: int) -> Sample:
        client = self._connection()
        try:
            rows = client.execute(client.prepare(self._query), [self._id(index)])
        except BadValueError as error:
            raise self._bad_row(index, error) from None
        return self._to_sample(index, rows)

    _fetch = _sample

    def _request(self, reads: Sequence[Read], answer: Answer) -> None:
        for read in reads:
            self._request_one(read, answer)

    def _request_one(self, read: Read, answer: Answer) -> None:
        index = read.index

        def done(rows: "list[Row] | Exception") -> None:
            if isinstance(rows, BadValueError):
                return answer([read], [self._bad_row(index, rows)])
            if isinstance(rows, Exception):
                return answer([read], [rows])
            try:
                sample = self._to_sample(index, rows)
            except Exception as error:  # the taker raises it
                return answer([read], [error])
            return answer([read], [sample])

        # Connecting and preparing may be slow, so they are left to the retry in `Window.take`.
        client = self._connected()
        if client and (statement := client.prepared.get(self._query)):
            client.start(statement, [self._id(index)], done)
        else:
            answer([read], [TransientError("not connected yet")])

    def _to_sample(self, index: int, rows: "list[Row]") -> Sample:
        try:
            if not rows:
                raise BadValueError("no such row")
            values = iter(rows[0])
            sample = {"image": next(values)} if self._with_image else {}
            if self._with_image and not sample["image"]:
                raise BadValueError(f"its {self._image!r} is null or empty")
            for name, conversion in self._conversions.items():
                sample[name] = conversion.convert(next(values))
        except BadValueError as error:
            raise self._bad_row(index, error) from None
        return sample

    def _bad_row(self, index: int, error: Exception) -> SampleError:
        return SampleError(f"{self.sample_name(index)}: {error}", index)

    def _only(self, name: str) -> Self:
        self._connection()
        narrow = copy.copy(self)
        narrow._opened = self._opened
        narrow._pick({name: self._conversions[name]}, with_image=False)
        return narrow

    def read_column(self, name: str, indices: Indices) -> Column:
        if name not in self._conversions:
            raise no_such_field(name, list(self._conversions))
        narrow, window = self._only(name), Window(self._read_ahead_bytes)
        values: list[Any] = []
        try:
            for piece in np.array_split(indices, len(indices) // (16 * MOST_REQUESTS) + 1):
                window.add(reads := [Read(narrow, index) for index in piece.tolist()])
                values += [window.take(read)[name] for read in reads]
            return (
                values if self._conversions[name].is_list or not values else stacked(name, values)
            )
        except MisfitError as misfit:
            raise self._bad_row(int(indices[misfit.slot]), misfit) from None
        finally:
            window.close()
