"""The columns of Arrow and Parquet files that are read into memory, and the fields they make."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Number

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._errors import SourceError
from .._io.url import Location
from .arrow_columns import Conversion
from .arrow_joining import concatenated, joined_column
from .arrow_rows import ByFile
from .field import Field, quoted
from .partitions import partitions, typed
from .stored import Rows


@dataclass(frozen=True)
class FileColumns:
    path: Location
    rows: int
    names: list[str]  # of all its columns
    arrays: Mapping[str, pa.Array]  # those that were read
    class_names: Mapping[str, tuple[str, ...]]  # by column


def reaches(key: object, column: str) -> bool:
    """Whether a field's key names the column, or something within it, as "objects.bbox" does."""
    return f"{key}.".startswith(f"{column}.")


class SmallColumns:
    """The small columns of all a source's files and partition folders. `place` names a row."""

    def __init__(self, files: Sequence[FileColumns], place: Callable[[int], str]) -> None:
        self._files, self._place = files, place
        self._partitions = partitions([file.path for file in files])
        self._starts = np.cumsum([0, *(file.rows for file in files)])

    def stored_keys(self) -> list[str]:
        names = [name for file in self._files for name in file.names]
        return list(dict.fromkeys(names + [key for own in self._partitions for key in own]))

    def field(self, name: str, field: Field, *, is_asked: bool) -> tuple[Rows, list[str]]:
        """A field's values and classes. Unless it is named in fields=, a null becomes None."""
        key = str(field.key)
        may_lack = field.default is not None or not (is_asked or name == "label")
        parts = self._parts(name, field, may_lack)
        stored = [file.class_names.get(key, ()) for file in self._files]
        agree = all(names == stored[0] for names in stored)
        if field.classes is True and stored[0] and agree and not isinstance(field.default, str):
            field = dataclasses.replace(field, classes=False)  # it is numbered already
        if field.classes:
            parts = [_named(part, own, field) for part, own in zip(parts, stored, strict=True)]
        elif not agree:
            other = next(f for f, own in zip(self._files, stored, strict=True) if own != stored[0])
            raise SourceError(
                f"{other.path}: {key!r} has other class names than in {self._files[0].path}: "
                "number all by their names with Field(classes=True), or leave it out with fields="
            )
        conversion = Conversion(name, field, self._place)
        if field.classes or field.dtype is str:
            parts = [self._in_file(conversion, n).as_text(part) for n, part in enumerate(parts)]
        paths = [file.path for file in self._files]
        column = joined_column(key, list(zip(paths, parts, strict=True)))
        if column is None:
            return self._by_file(conversion, parts, is_asked), list(stored[0])
        rows, classes = conversion.convert(column, keeps_nulls=not is_asked)
        return rows, classes or list(stored[0])

    def _in_file(self, conversion: Conversion, number: int) -> Conversion:
        start = int(self._starts[number])
        return dataclasses.replace(conversion, place=lambda row: self._place(start + row))

    def _by_file(self, conversion: Conversion, parts: list[pa.Array], is_asked: bool) -> Rows:
        """Converts file by file, where a common type would round, as with large ints and floats."""
        converted = [
            self._in_file(conversion, n).convert(pa.chunked_array([p]), keeps_nulls=not is_asked)[0]
            for n, p in enumerate(parts)
        ]
        arrays = [rows for rows in converted if isinstance(rows, np.ndarray)]
        if len(arrays) == len(parts) and len({(a.dtype, a.shape[1:]) for a in arrays}) == 1:
            return np.concatenate(arrays)
        return ByFile(converted, self._starts)

    def _parts(self, name: str, field: Field, may_lack: bool) -> list[pa.Array]:
        key = str(field.key)
        texts = [own.get(key) for own in self._partitions]
        stays_text = field.classes or field.dtype in (str, bytes)
        is_number = name == "label" or field._is_number or isinstance(field.default, Number)
        values = pa.array(texts if stays_text else typed(texts, may_be_ids=not is_number))
        parts = []
        for number, (file, folders) in enumerate(zip(self._files, self._partitions, strict=True)):
            part = _stored(file, key)
            if part is None and key in folders:
                first = pa.array(np.zeros(file.rows, np.int8))
                repeated = pa.DictionaryArray.from_arrays(first, values[number : number + 1])
                part = concatenated([repeated])
            if part is None and not may_lack:
                raise self._no_column(file, key, [*file.names, *folders])
            parts.append(pa.nulls(file.rows) if part is None else part)
        return parts

    def _no_column(self, file: FileColumns, key: str, names: list[str]) -> SourceError:
        remedy = ": give it a Field(default=...), or leave it out with fields="
        return SourceError(
            f"{file.path}: no column {key!r}; it has {quoted(names)}"
            + remedy * (key in self.stored_keys())
        )


def _stored(file: FileColumns, key: str) -> pa.Array | None:
    if key in file.arrays:
        return file.arrays[key]
    for name, column in file.arrays.items():
        if reaches(key, name):
            try:
                return pc.struct_field(column, key[len(name) + 1 :].split("."))
            except pa.ArrowException:
                raise SourceError(f"{file.path}: no {key!r} within {column.type}") from None
    return None


def _named(part: pa.Array, names: tuple[str, ...], field: Field) -> pa.Array:
    """Replaces class numbers with their stored names. A number without one, like -1, is null."""
    are_meant = isinstance(field.classes, bool) or not set(names).isdisjoint(field.classes)
    if not (names and are_meant and pa.types.is_integer(part.type)):
        return part
    numbers = part.cast(pa.int64(), safe=False)
    has_name = pc.and_(pc.greater_equal(numbers, 0), pc.less(numbers, len(names)))
    named = pa.DictionaryArray.from_arrays(pc.if_else(has_name, numbers, None), pa.array(names))
    return concatenated([named])
