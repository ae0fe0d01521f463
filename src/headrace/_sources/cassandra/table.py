"""A table as the cluster describes it."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Self

from ..._errors import SourceError
from ..field import quoted

_NAME = re.compile(r'("?)(\w+)\1\.("?)(\w+)\3', re.ASCII)
_IMAGE_NAMES = ("data", "image", "img", "image_data", "jpeg", "jpg")
_LABEL_NAME = re.compile(r"label|mask|target", re.IGNORECASE)


def split_name(argument: str, name: object) -> tuple[str, str]:
    if not (match := _NAME.fullmatch(name) if isinstance(name, str) else None):
        raise ValueError(f'{argument} must be like "keyspace.table", not {name!r}')
    return match[2], match[4]


def cql_name(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def stored_name(name: str, known: Collection[str]) -> str | None:
    """CQL stores a name in lower case, unless it was quoted."""
    return next((form for form in (name, name.lower()) if form in known), None)


@dataclass(frozen=True)
class Table:
    keyspace: str
    name: str
    key: str
    types: dict[str, str]  # each column's CQL type
    comment: str

    @classmethod
    def find(cls, keyspaces: dict[str, Any], keyspace: str, name: str) -> Self:
        if not (space := stored_name(keyspace, keyspaces)):
            others = sorted(other for other in keyspaces if not other.startswith("system"))
            raise SourceError(f"no keyspace {keyspace!r}; the cluster has {quoted(others)}")
        tables = keyspaces[space].tables
        if not (table := stored_name(name, tables)):
            raise SourceError(f"no table {space}.{name}; {space} has {quoted(sorted(tables))}")
        found = tables[table]
        key, *more = found.primary_key
        if more or key.cql_type not in ("uuid", "timeuuid"):
            has = ", ".join(f"{column.name} {column.cql_type}" for column in found.primary_key)
            raise SourceError(f"{space}.{table}: the primary key must be one uuid, not ({has})")
        types = {column.name: column.cql_type for column in found.columns.values()}
        return cls(space, table, key.name, types, found.options.get("comment", ""))

    def __str__(self) -> str:
        return f"{self.keyspace}.{self.name}"

    def column(self, name: object) -> str:
        if found := isinstance(name, str) and stored_name(name, self.types):
            return found
        raise SourceError(f"{self}: no column {name!r}; it has {quoted(self.types)}")

    def image_column(self, given: str | None) -> str:
        blobs = [name for name, kind in self.types.items() if kind == "blob"]
        if given is None:
            found = [name for name in blobs if name.lower() in _IMAGE_NAMES]
            found = found or [name for name in blobs if not _LABEL_NAME.search(name)] or blobs
        else:
            found = [name for name in blobs if name == self.column(given)]
        if len(found) == 1:
            return found[0]
        if not blobs:
            raise SourceError(f"{self} has no blob column for images; it has {quoted(self.types)}")
        problem = (
            "can't tell which column is the image" if given is None else f"{given!r} is no blob"
        )
        raise SourceError(f"{self}: {problem}: pass image=, as one of {quoted(found or blobs)}")

    def others(self, image: str) -> list[str]:
        return [name for name in self.types if name not in (self.key, image)]

    def select(self, columns: Iterable[str]) -> str:
        return f"SELECT {', '.join(map(cql_name, columns))} FROM {self._cql}"

    def select_row(self, columns: Iterable[str]) -> str:
        return f"{self.select(columns)} WHERE {cql_name(self.key)} = ?"

    def insert(self, columns: list[str]) -> str:
        names = ", ".join(map(cql_name, [self.key, *columns]))
        return f"INSERT INTO {self._cql} ({names}) VALUES (?{', ?' * len(columns)})"

    @property
    def _cql(self) -> str:
        return cql_name(self.keyspace, self.name)
