"""A manifest's columns by name: which one holds the images, and what the others become."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._errors import SourceError
from ..._io.url import Location, Url
from ..field import Field, all_fields, quoted
from ..stored import Rows
from .image_column import INDEX_HEADING, ImageColumn
from .images import ImageRoot, has_urls
from .layout import BLANKS, find_layout
from .list_file import read_list
from .names import lists_videos
from .number_text import has_decimal_commas
from .numbers import as_rows, common_type, narrowed
from .remarks import Remarks
from .rows import SampleRows
from .table import Table, parsing, read_separated, read_text
from .values import TextConversion


class Manifest:
    def __init__(
        self,
        path: Location,
        root: Location,
        *,
        image: str | int | None,
        fields: dict[str, Field] | None,
        encoding: str,
        separator: str | None,
        decimal: str | None,
        header: bool | None,
    ) -> None:
        data = read_text(path, encoding)
        self._path, self._decimal = path, decimal
        self._root = ImageRoot(root, of_videos=lists_videos(data))
        self._root_is_remote = isinstance(root, Url)
        keys = [image, *(key for field in (fields or {}).values() for key in _keys(field))]
        self._layout = find_layout(
            data,
            path,
            separator=separator,
            header=header,
            image=image,
            headings=[key for key in keys if isinstance(key, str)],
            naming=self._root.naming,
        )
        remarks = Remarks(self._layout, path, self._root.naming)
        table = self._read_table(data, remarks)
        self._names = self._layout.header or [""] * len(table.columns)
        self._image = self._find_image(table) if image is None else self._find_column(image)
        self._rows = SampleRows(table, self._image, self._root, remarks, path)
        remarks.report()
        self._cells, self.lines = self._rows.table.columns, self._rows.table.lines
        self.nameless = self._rows.nameless
        self._name_the_rest()
        self._fields = fields

    def read(self) -> tuple[_native.Files, dict[str, Rows], dict[str, list[str]]]:
        """The images, each field's values, and each field's classes."""
        with ThreadPoolExecutor(1) as pool:
            columns = pool.submit(self._columns)
            files = self._rows.files()
        return files, *columns.result()

    def is_remote(self, files: _native.Files) -> bool:
        """Whether any image lies on a server."""
        relative, absolute = files.counts()
        return bool(relative and self._root_is_remote) or bool(
            absolute and has_urls(self._cells[self._image])
        )

    def _read_table(self, data: bytes, remarks: Remarks) -> Table:
        layout, path = self._layout, self._path
        if layout.start < len(data):
            with parsing(path):
                if layout.separator == BLANKS:
                    table = read_list(data, layout, path, remarks, self._root.naming)
                else:
                    table = read_separated(data, layout, path, remarks)
            if len(table.lines):
                return table
        raise SourceError(f"{path} has a header, but no rows")

    def _columns(self) -> tuple[dict[str, Rows], dict[str, list[str]]]:
        fields = self._fields
        if fields is None:
            others = [name for n, name in enumerate(self._names) if name and n != self._image]
            # Users rely on the field name "label", so "Label" and "LABEL" are renamed to it.
            if "label" not in others:
                others = ["label" if name.lower() == "label" else name for name in others]
            fields = all_fields(others, self._path)
        columns: dict[str, Rows] = {}
        classes: dict[str, list[str]] = {}
        for name, field in fields.items():
            parts = [self._conversion(name, field, key) for key in _keys(field)]
            if isinstance(field.key, list | tuple):
                columns[name], classes[name] = self._stacked(name, field, parts)
            else:
                ((conversion, cells),) = parts
                columns[name], classes[name] = conversion.read(cells)
        return columns, classes

    def _conversion(
        self, name: str, field: Field, key: str | int
    ) -> tuple[TextConversion, pa.ChunkedArray]:
        column = self._find_column(key)
        field = dataclasses.replace(field, key=self._names[column] or column)
        if field.classes is True:
            self._rows.check_classes(column)
        conversion = TextConversion(
            name,
            field,
            self._rows.place,
            self._layout.separator,
            self._decimal,
            lambda: self._has_commas,
        )
        return conversion, self._cells[column]

    @functools.cached_property
    def _has_commas(self) -> bool:
        return any(map(has_decimal_commas, self._cells))

    def _stacked(
        self, name: str, field: Field, parts: list[tuple[TextConversion, pa.ChunkedArray]]
    ) -> tuple[Rows, list[str]]:
        if field.classes is True:
            # The columns share one class list, so that a label means the same in each.
            names = sorted({text for own, cells in parts for text in own.read(cells)[1]})
            parts = [(own.with_field(classes=names), own.class_names(c)) for own, c in parts]
        if field.classes:
            labels, classes = zip(*(own.read(cells) for own, cells in parts), strict=True)
            return np.stack(labels, axis=1), classes[0]
        arrays = []
        for conversion, cells in parts:
            if (numbers := conversion.read_numbers(cells)) is None:
                raise SourceError(
                    f"{self._path}: only columns of numbers can be stacked as {name!r}, and "
                    f"{conversion.field.key!r} is read as text"
                )
            arrays.append(numbers)
        stacked = np.stack(arrays, axis=1, dtype=common_type(arrays))
        return stacked if field._is_number else as_rows(narrowed(stacked)), []

    def _find_column(self, key: str | int) -> int:
        names = self._names
        if isinstance(key, int):
            found = [key] if 0 <= key < len(names) else []
        else:
            alike = [n for n, name in enumerate(names) if name.casefold() == key.casefold()]
            found = [n for n in alike if names[n] == key] or alike
        if len(found) == 1:
            return found[0]
        if found:
            raise SourceError(
                f"{self._path}: several columns are named {key!r}: pick one by its number, of "
                f"{quoted(found)}"
            )
        known = quoted(map(self._key_of, range(len(names))))
        raise SourceError(f"{self._path}: no column {key!r}; its columns are {known}")

    def _key_of(self, column: int) -> str | int:
        """What a user can pass to pick the column."""
        name = self._names[column]
        return name if name and self._names.count(name) == 1 else column

    def _find_image(self, table: Table) -> int:
        found = ImageColumn(table.columns, self._layout.header, self._root).candidates()
        if len(found) > 1:
            raise SourceError(
                f"{self._path}: can't tell which column names the images: pass image=, as one of "
                f"{quoted(map(self._key_of, found))}"
            )
        return found[0]

    def _name_the_rest(self) -> None:
        if self._layout.header:
            self._names = ["" if INDEX_HEADING.fullmatch(name) else name for name in self._names]
            return
        others = [n for n in range(len(self._names)) if n != self._image]
        if others and not pc.max(pc.binary_length(self._cells[others[-1]])).as_py():
            others.pop()  # after a trailing separator
        columns = ImageColumn(self._cells, None, self._root)
        if len(masks := [n for n in others if columns.is_mask(n, self._image)]) == 1:
            self._names[masks[0]] = "mask"
            others.remove(masks[0])
        for number, column in enumerate(others, 1):
            self._names[column] = f"label{number}" if len(others) > 1 else "label"


def _keys(field: Field) -> list[str | int]:
    return [field.key] if isinstance(field.key, str | int) else list(field.key or ())
