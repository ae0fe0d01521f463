"""Creates the data and metadata tables, and writes rows to them."""

import contextlib
import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._errors import SampleError, SourceError
from ..._sources.cassandra.client import Client
from ..._sources.cassandra.settings import Settings
from ..._sources.cassandra.table import Table, cql_name, stored_name
from .rows import Row

Name = tuple[str, str]

_VERSION = 1  # of the tables' layout and of their ids
_COMMENT = "headrace format "
_LISTED = {"label": "int", "or_label": "text", "or_split": "text", "filename": "text"}
_LEADER_SECONDS = 10  # how long other ranks wait for rank 0 to create the tables
_UNKNOWN_TABLE = re.compile("does not exist|unconfigured table")
_PAGE_ROWS = 5000
_USUAL_WRITE_LIMIT = 16 << 20
_ROW_OVERHEAD = 512  # bytes
_LIMITS = (
    "SELECT value FROM system_views.settings "
    "WHERE name IN ('max_mutation_size', 'native_transport_max_frame_size')"
)


class Writer:
    def __init__(
        self, settings: Settings, data: Name, listing: Name, label_type: str | None, *, leads: bool
    ) -> None:
        self._client, self._leads = Client(settings), leads
        self._limit = self._write_limit()
        label = {"label": label_type} if label_type else {}
        table = self._open(data, label | {"data": "blob"})
        image = table.image_column(None)
        others = table.others(image)
        labels = ["label"] if "label" in others else others
        if [table.types[name] for name in labels] != list(label.values()):
            has = ", ".join(f"{name} {table.types[name]}" for name in labels) or "no label"
            raise SourceError(
                f"{table} has {has}, but the source needs {label_type or 'none'}: use another table"
            )
        self._insert = self._inserter(table, [image, *labels])

        names = ["label", "or_label"] if label_type == "int" else ["filename"]
        metadata = self._open(listing, {name: _LISTED[name] for name in [*names, "or_split"]})
        if "blob" in metadata.types.values():
            raise SourceError(f"{metadata} holds blobs, so it can't be the metadata table")
        self._listed = [name for name, kind in _LISTED.items() if metadata.types.get(name) == kind]
        self._list = self._inserter(metadata, self._listed)
        self._metadata = metadata

    def check_split(self, split: str | None) -> None:
        if split is not None and "or_split" not in self._listed:
            raise SourceError(f"{self._metadata} has no text column 'or_split' for the split")

    def labels_for(self, classes: list[str]) -> list[int]:
        """Each class's label. A split that lacks some classes reuses the table's numbering."""
        own = range(len(classes))
        if not classes or not {"label", "or_label"}.issubset(self._listed):
            return list(own)
        pairs = self._client.scan(self._metadata.select(["or_label", "label"]), _PAGE_ROWS)
        stored = {name: label for name, label in pairs if name is not None and label is not None}
        if all(name in stored for name in classes):
            return [stored[name] for name in classes]
        for name, label in stored.items():
            numbered_alike = classes[label] == name if label in own else name not in classes
            if not numbered_alike:
                raise SourceError(
                    f"{self._metadata} has the label {label} for {name!r}, but the source numbers "
                    "its classes otherwise: use another table, or give the source classes="
                )
        return list(own)

    def write(self, row: Row) -> None:
        """Writes the data before the metadata, so the metadata never names a missing row."""
        values = [row.image] if row.label is None else [row.image, row.label]
        size = sum(len(value) for value in values if isinstance(value, bytes))
        if size + _ROW_OVERHEAD > self._limit:
            raise SampleError(
                f"{row.place}: its {size:,} bytes don't fit the server's limit of {self._limit:,} "
                "for one write",
                row.index,
            )
        try:
            self._insert([row.id, *values])
        except SourceError as error:
            if "oversized" in str(error) or "too large" in str(error):
                raise SampleError(f"{row.place}: {error}", row.index) from None
            raise
        self._list([row.id, *(row.listed[name] for name in self._listed)])

    def stop(self) -> None:
        """Closes the connection, so that writes waiting for the server give up."""
        self._client.close()

    def _write_limit(self) -> int:
        """The server's limit on one write. It is asked first: a far larger write disconnects."""
        sizes = []
        with contextlib.suppress(SourceError):  # only Cassandra 4.1 and later tell
            for (value,) in self._client.execute(_LIMITS):
                if match := re.fullmatch(r"(\d+)([KMG])iB", value or ""):
                    sizes.append(int(match[1]) << 10 * " KMG".index(match[2]))
        return min(sizes, default=_USUAL_WRITE_LIMIT)

    def _open(self, name: Name, columns: dict[str, str]) -> Table:
        # Cassandra's schema can split if one table is created through two nodes at once.
        deadline = time.monotonic() + _LEADER_SECONDS
        while not (self._leads or self._exists(name)) and time.monotonic() < deadline:
            time.sleep(0.5)
            self._client.refresh_schema()
        if not self._exists(name):
            self._create(name, columns)
        table = Table.find(self._client.keyspaces, *name)
        if table.comment.startswith(_COMMENT) and table.comment != f"{_COMMENT}{_VERSION}":
            raise SourceError(f"{table} is in {table.comment}: upgrade Headrace to add to it")
        return table

    def _inserter(self, table: Table, columns: list[str]) -> Callable[[list[Any]], None]:
        """Retries, since another rank's new table is in the schema just before it is usable."""
        text, deadline = table.insert(columns), time.monotonic() + _LEADER_SECONDS
        while True:
            try:
                self._client.prepare(text)
                return partial(self._client.write, table.keyspace, text)
            except SourceError as error:
                if not _UNKNOWN_TABLE.search(str(error)) or time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    def _exists(self, name: Name) -> bool:
        keyspaces = self._client.keyspaces
        keyspace = stored_name(name[0], keyspaces)
        return bool(keyspace and stored_name(name[1], keyspaces[keyspace].tables))

    def _create(self, name: Name, columns: dict[str, str]) -> None:
        keyspace = stored_name(name[0], self._client.keyspaces)
        if keyspace is None:
            keyspace, copies = name[0], min(self._client.node_count, 3)
            self._client.execute(
                f"CREATE KEYSPACE IF NOT EXISTS {cql_name(keyspace)} WITH replication = "
                f"{{'class': 'NetworkTopologyStrategy', 'replication_factor': {copies}}}"
            )
        described = "".join(f", {column} {kind}" for column, kind in columns.items())
        # Images don't compress, and unpacking them would only slow every read. An empty map is the
        # one way to say so that both Cassandra and ScyllaDB take.
        plain = " AND compression = {}" * ("data" in columns)
        self._client.execute(
            f"CREATE TABLE IF NOT EXISTS {cql_name(keyspace, name[1])} "
            f"(id uuid PRIMARY KEY{described}) WITH comment = '{_COMMENT}{_VERSION}'{plain}"
        )
        self._client.refresh_schema()
