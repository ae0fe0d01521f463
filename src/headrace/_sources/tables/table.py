"""`Request` says what to read from an Arrow or Parquet file, and `Table` is the result."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..._errors import SourceError
from ..._io.data_file import DataFile
from ..._io.url import Location
from ..arrow_joining import is_text
from ..field import Field, quoted
from ..ipc import has_path, holds_bytes, lists_bytes
from ..small_columns import FileColumns, reaches
from .blobs import Part

ClassNames = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Table:
    file: DataFile
    columns: FileColumns
    blobs: dict[str, list[Part]]


@dataclass(frozen=True)
class Request:
    """The columns to read. A source's files share one request, and so their class names."""

    fields: dict[str, Field] | None
    image: str | None
    _parsed: dict[bytes, ClassNames] = field(default_factory=dict)
    _lists: dict[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)

    def anew(self) -> "Request":
        return Request(self.fields, self.image)

    def split(self, path: Location, schema: pa.Schema) -> tuple[list[str], list[str], list[str]]:
        """Returns the columns to read into memory, the binary columns to read a row at a time, and
        the binary columns whose "path" is requested as a field."""
        if len(set(schema.names)) < len(schema.names):
            raise SourceError(f"{path}: two columns have one name: {quoted(schema.names)}")
        fields = list((self.fields or {}).values())
        keys = [own.key for own in fields]
        converted = [own.key for own in fields if own.classes or own.dtype not in (None, bytes)]
        binary = [c.name for c in schema if holds_bytes(c.type) and c.name not in converted]
        seeks_paths = not self.image and all(name in keys for name in binary)
        binary += [c.name for c in schema if lists_bytes(c.type) and c.name not in converted]

        def is_wanted(column: pa.Field) -> bool:
            if is_text(column.type) and (seeks_paths or column.name == (self.image or "image")):
                return True  # it may name the images
            if column.type in (pa.list_(pa.null()), pa.large_list(pa.null())):
                return True  # other files may have images in it
            return self.fields is None or any(reaches(key, column.name) for key in keys)

        small = [c.name for c in schema if c.name not in binary and is_wanted(c)]
        with_path = [n for n in binary if f"{n}.path" in keys and has_path(schema.field(n).type)]
        return small, binary, with_path

    def class_names(self, schema: pa.Schema) -> ClassNames:
        """The names of Hugging Face's ClassLabel features, by column."""
        stored = (schema.metadata or {}).get(b"huggingface", b"{}")
        if (parsed := self._parsed.get(stored)) is None:
            try:
                found = dict(_class_labels("", json.loads(stored)["info"]["features"]))
            except (ValueError, LookupError, TypeError, RecursionError):
                found = {}
            parsed = {key: self._lists.setdefault(names, names) for key, names in found.items()}
            self._parsed.clear()  # keep one entry: with some writers, each file's metadata differs
            self._parsed[stored] = parsed
        return parsed


def _class_labels(key: str, feature: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each ClassLabel's key and names, including those inside lists and structs."""
    if isinstance(feature, list) and feature:
        yield from _class_labels(key, feature[0])
    elif isinstance(feature, dict) and key and isinstance(feature.get("names"), list):
        yield key, tuple(map(str, feature["names"]))
    elif isinstance(feature, dict):
        for name, inner in feature.items():
            is_item = key and name == "feature"
            yield from _class_labels(key if is_item else f"{key}.{name}" if key else name, inner)
