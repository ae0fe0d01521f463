"""The rows of a manifest that are samples, and their images."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import _native
from ..._errors import SourceError
from ..base import Indices
from .cells import spread
from .images import ImageRoot
from .number_text import looks_numeric
from .remarks import Remarks, Style, is_count_of_rows
from .table import Table

_SAMPLED = 50
# Ids of this form are never headings or remarks, so most missing images need no closer look.
_PLAIN_ID = r"^#?(?:\w\S*\d\S*|\d+)$"


class SampleRows:
    """Drops remarks. A row can be one only if its image name has no extension and is no file."""

    def __init__(
        self, table: Table, image: int, root: ImageRoot, remarks: Remarks, path: object
    ) -> None:
        self._image, self._root, self._path = image, root, path
        last = len(table.lines) - 1
        if is_count_of_rows(table.row(last), image, last):
            remarks.note(int(table.lines[last]), table.row(last))
            table = table.without([last])
        self.table = table
        self._ids = root.find_ids(table.columns[image])
        self._found = pa.array([], pa.large_binary())
        self._unusual: list[int] = []  # the rows whose names are unlike the others
        self.nameless: frozenset[int] = frozenset()
        if len(self._ids):
            ids = table.columns[image].take(self._ids)
            self._found = root.look_up(ids, lambda n: self.place(int(self._ids[n])))
            self._leave_out_remarks(ids, remarks)
        if not len(self.table.lines):
            raise SourceError(f"{path} has no rows that name an image")

    def files(self) -> _native.Files:
        return self._root.files(self.table.columns[self._image], self._ids, self._found)

    def check_classes(self, column: int) -> None:
        """Refuses a class that only an unrecognized total has: it would shift the other labels."""
        if not self._unusual:
            return
        cells = self.table.columns[column]
        classes = set(self.table.without(self._unusual).columns[column].unique().to_pylist())
        kinds = set(map(_kind, classes))
        for number, row in enumerate(self._unusual):
            value = cells[row].as_py()
            at_the_end = row + len(self._unusual) - number == len(cells)
            if value and value not in classes and (at_the_end or _kind(value) not in kinds):
                name = self.table.columns[self._image][row].as_py()
                raise SourceError(
                    f"{self.place(row)}: {name!r} is no image, and no other row has the class "
                    f"{value!r}: delete the row if it is a total or a note, or else list all "
                    "names in Field(classes=[...])"
                )

    def place(self, row: int) -> str:
        return f"{self._path}, line {self.table.lines[row]}"

    def _leave_out_remarks(self, ids: pa.ChunkedArray, remarks: Remarks) -> None:
        table, image = self.table, self._image
        style = Style.of(spread(table.columns[image], _SAMPLED).to_pylist(), self._root.naming)
        missing = np.asarray(self._found.is_null())
        suspect = missing
        if missing.any() and not style.extensions:
            suspect = missing & ~pc.match_substring_regex(ids, _PLAIN_ID).to_numpy()
        if heading := remarks.heading(image):  # a file may have that name too
            suspect = suspect | pc.equal(ids, heading).to_numpy()
        indices = np.flatnonzero(suspect)
        rows = self._ids[indices]
        texts = zip(*(column.take(rows).to_pylist() for column in table.columns), strict=True)
        left_out, unusual, nameless = [], [], []
        for index, row, cells in zip(
            indices.tolist(), rows.tolist(), map(list, texts), strict=True
        ):
            name = cells[image]
            if remarks.is_header(cells, name) or (
                missing[index] and remarks.is_remark(cells, image, style)
            ):
                remarks.note(int(table.lines[row]), cells)
                left_out.append(index)
            elif missing[index] and style.is_unlike(name):
                unusual.append(row)
                nameless += [row] * (not name)
        gone = self._ids[left_out]

        def renumbered(rows: Indices | list[int]) -> Indices:
            return np.asarray(rows, np.int64) - gone.searchsorted(rows)

        kept = np.ones(len(self._ids), bool)
        kept[left_out] = False
        self.table = table.without(gone)
        self._ids, self._found = renumbered(self._ids[kept]), self._found.filter(kept)
        self._unusual = renumbered(unusual).tolist()
        self.nameless = frozenset(renumbered(nameless).tolist())


def _kind(value: str) -> tuple[bool, bool]:
    """Tells numbers, words and prose apart."""
    return looks_numeric(value), value.count(" ") > 1
