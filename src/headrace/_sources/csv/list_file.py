"""Parses a list file. White space separates its cells, but may also be in a name or a class."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._io.url import Location
from ..arrow_columns import text_and_bounds
from .cells import spread
from .layout import Layout
from .names import Naming
from .remarks import Remarks
from .table import Table, ragged_row, read_lines
from .words import (
    LONGEST_ID,
    QUOTED_SPACE,
    Shape,
    after_the_name,
    existing_name,
    from_the_right,
    name_end,
    split_words,
    with_spaces,
    without_quotes,
)

_SAMPLED = 20


def read_list(
    data: bytes, layout: Layout, path: Location, remarks: Remarks, naming: Naming
) -> Table:
    start, quotes = layout.start, data.find(b'"', layout.start) >= 0
    if quotes:
        data, start = without_quotes(data[start:].decode()).encode(), 0
    lines = read_lines(data, start, layout.first_line)
    shape = Shape(layout.before, layout.width - layout.before - 1)
    table = _ListReader(layout, path, remarks, naming).read(lines, shape)
    if not quotes:
        return table
    spaced = (pc.replace_substring(column, QUOTED_SPACE, " ") for column in table.columns)
    return Table([pc.utf8_trim(column, " ") for column in spaced], table.lines)


class _ListReader:
    """PyArrow splits all lines from the right. Python then redoes those that came out wrong."""

    def __init__(self, layout: Layout, path: Location, remarks: Remarks, naming: Naming) -> None:
        self._layout, self._path, self._remarks, self._naming = layout, path, remarks, naming

    def read(self, table: Table, shape: Shape) -> Table:
        (lines,) = table.columns
        columns, odd = _split(lines, shape)
        odd |= self._overruns(columns[shape.before], shape)
        rows = np.flatnonzero(odd)
        if not len(rows):
            return Table(columns, table.lines)
        mended = self._split_again(lines.take(rows).to_pylist(), shape)
        left_out, misfits, varies = [], [], False
        for row, cells in zip(rows.tolist(), mended, strict=True):
            if self._fits(cells, shape):
                varies = varies or (shape.after > 0 and len(split_words(cells[-1])) > 1)
            elif self._remarks.is_ragged_remark(list(map(with_spaces, cells))):
                self._remarks.note(int(table.lines[row]), cells)
                left_out.append(row)
                cells[:] = [""] * len(columns)
            else:
                misfits.append(row)
        if (varies or misfits) and (joined := self._with_text_joined(columns, shape)) != shape:
            return self.read(table, joined)
        for row in misfits:
            words = len(split_words(lines[row].as_py()))
            raise ragged_row(self._path, table.lines[row], words, self._layout)
        columns = [
            pc.replace_with_mask(column, odd, pa.array(cells, pa.string()))
            for column, cells in zip(columns, zip(*mended, strict=True), strict=True)
        ]
        return Table(columns, table.lines).without(left_out)

    def _overruns(self, names: pa.ChunkedArray, shape: Shape) -> NDArray[np.bool_]:
        """Flags the names that may have swallowed words of the following cells."""
        if not any(np.any(text <= ord(" ")) for text, _ in map(text_and_bounds, names.chunks)):
            return np.zeros(len(names), bool)
        extension = self._naming.extension_pattern
        found = pc.match_substring_regex(names, rf"{extension}\s|^\w+://.*\s")
        if shape.after and not self._layout.numeric[-1]:
            spaced = pc.match_substring_regex(names, r"\s")
            is_id = pc.invert(pc.match_substring_regex(names, f"{extension}$"))
            found = pc.or_(found, pc.and_(spaced, is_id))
        return np.asarray(found.to_numpy())

    def _split_again(self, lines: list[str], shape: Shape) -> list[list[str]]:
        rows = [from_the_right(line, shape) for line in lines]
        ids = {}
        for number, (line, cells) in enumerate(zip(lines, rows, strict=True)):
            if len(cells) <= shape.before or existing_name(cells[shape.before], self._naming):
                continue
            may_end = "." in line or ":" in line
            if end := may_end and name_end(split_words(line)[shape.before :], self._naming):
                rows[number] = after_the_name(line, shape, end)
            else:
                ids[number] = cells
        # If an id matches no file, take the fewest words that do match one, or else one word.
        for words in range(1, LONGEST_ID + 1):
            found = self._naming.existing(
                with_spaces(cells[shape.before]) for cells in ids.values()
            )
            for number, cells in list(ids.items()):
                if with_spaces(cells[shape.before]) in found:
                    rows[number] = ids.pop(number)
                else:
                    ids[number] = after_the_name(lines[number], shape, words)
        for number in ids:
            rows[number] = after_the_name(lines[number], shape, 1)
        return rows

    def _fits(self, cells: list[str], shape: Shape) -> bool:
        """Whether the cells fit `shape`. Only text, or one file's name, may hold spaces."""
        if len(cells) != shape.before + 1 + shape.after:
            return False
        *inner, _ = split_words(cells[-1])
        if not inner or not shape.after:
            return True
        return not self._layout.numeric[len(cells) - 1] and not any(
            map(self._naming.names_image, inner)
        )

    def _with_text_joined(self, columns: list[pa.ChunkedArray], shape: Shape) -> Shape:
        """A shape that joins the last words into one class or text, for lines of varying length."""
        if self._layout.header:
            return shape
        first = len(columns)
        while first > shape.before + 1 and not self._layout.numeric[first - 1]:
            if any(map(self._naming.names_image, spread(columns[first - 1], _SAMPLED).to_pylist())):
                break
            first -= 1
        return Shape(shape.before, min(shape.after, first - shape.before))


def _split(lines: pa.ChunkedArray, shape: Shape) -> tuple[list[pa.ChunkedArray], NDArray[np.bool_]]:
    """Returns the columns, and which lines have too few words. Those get placeholder cells."""
    short = np.zeros(len(lines), bool)

    def cut(text: pa.ChunkedArray, count: int, reverse: bool) -> list[pa.ChunkedArray]:
        if not count:
            return [text]
        parts = pc.ascii_split_whitespace(text, max_splits=count, reverse=reverse)
        too_few = pc.less_equal(pc.list_value_length(parts), count)
        if pc.any(too_few).as_py():
            short[too_few.to_numpy()] = True
            parts = pc.if_else(too_few, pa.scalar(["-"] * (count + 1), parts.type), parts)
        return [pc.list_element(parts, n) for n in range(count + 1)]

    *before, rest = cut(lines, shape.before, reverse=False)
    return before + cut(rest, shape.after, reverse=True), short
