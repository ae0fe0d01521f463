"""A manifest's cells as text, and the line that each row starts on."""

import codecs
import contextlib
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from ..._errors import SourceError
from ..._io.url import Location, Url
from ..arrow_columns import text_and_bounds
from ..base import Indices
from ..parallel import unreadable
from .layout import Layout
from .remarks import Remarks

_PADDING = " \t\xa0"
_BLOCK_BYTES = 4 << 20  # also the limit on a row's size
_PIECE_BYTES = 1 << 16
_NO_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Table:
    columns: list[pa.ChunkedArray]
    lines: range | Indices

    def without(self, rows: Indices | list[int]) -> "Table":
        if not len(rows):
            return self
        kept, lines = np.ones(len(self.lines), bool), self.lines
        kept[rows] = False
        numbers = np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines
        return Table([column.filter(kept) for column in self.columns], numbers[kept])

    def row(self, number: int) -> list[str]:
        return [column[number].as_py() for column in self.columns]


def read_text(path: Location, encoding: str) -> bytes:
    """The file as UTF-8. Converted in pieces: allocating whole copies takes longer than parsing."""
    text = io.BytesIO()
    try:
        # One request, which any web server can answer.
        with io.BytesIO(path.read_bytes()) if isinstance(path, Url) else path.open("rb") as file:
            pieces = iter(partial(file.read, _PIECE_BYTES), b"")
            text.writelines(map(str.encode, codecs.iterdecode(pieces, encoding)))
    except OSError as error:
        raise unreadable(error) from None
    except UnicodeError as error:
        problem = str(error)
        if isinstance(error, UnicodeDecodeError):
            line = len((text.getvalue() + error.object[: error.start + 1]).splitlines())
            problem = f"{error.reason} at byte {error.object[error.start]:#04x}, on line {line}"
        raise SourceError(f"{path} is not text in encoding={encoding!r}: {problem}") from None
    data = text.getvalue().removeprefix(codecs.BOM_UTF8)
    if b"\0" in data:
        raise SourceError(f"{path} is not text in encoding={encoding!r}: it has NUL characters")
    return data


@contextlib.contextmanager
def parsing(path: Location) -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        raise SourceError(
            f"{path}: a quote is never closed, or a row is over {_BLOCK_BYTES >> 20} MiB: {error}"
        ) from None


def _arrow_copy(data: bytes, start: int = 0) -> pa.Buffer:
    """Copies `data` into Arrow's memory. Arrow's threads release the buffer after the read returns.
    Releasing Python's bytes would take the GIL, which aborts a program that is exiting."""
    buffer = pa.allocate_buffer(len(data) - start)
    pa.FixedSizeBufferWriter(buffer).write(memoryview(data)[start:])
    return buffer


def _parse(
    body: pa.Buffer, width: int, options: pyarrow.csv.ParseOptions, *, in_order: bool = False
) -> list[pa.ChunkedArray]:
    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(
            column_names=names, use_threads=not in_order, block_size=_BLOCK_BYTES
        ),
        options,
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    return list(table.columns)


def read_separated(data: bytes, layout: Layout, path: Location, remarks: Remarks) -> Table:
    body, separator = _arrow_copy(data, layout.start), layout.separator
    quotes = data.find(b'"', layout.start) >= 0
    if quotes and f'{separator} "'.encode() in data:
        # PyArrow sees a quote only right after the separator.
        spaced = re.compile(rf'(?:(?<={re.escape(separator)}) +)?("[^"]*")'.encode())
        body = _arrow_copy(spaced.sub(rb"\1", data[layout.start :]))
    options = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=quotes, ignore_empty_lines=False
    )
    left_out: list[pyarrow.csv.InvalidRow] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def leave_out(row: pyarrow.csv.InvalidRow) -> str:
        if not ragged:
            is_empty = not row.text.strip(_PADDING + separator)
            is_remark = is_empty or remarks.is_ragged_remark(_cells(row.text, separator))
            (left_out if is_remark else ragged).append(row)
        return "skip"

    try:
        columns = _parse(body, layout.width, options)
    except pa.ArrowInvalid:
        # PyArrow reports the numbers of invalid rows only when it reads on one thread.
        options.invalid_row_handler = leave_out
        columns = _parse(body, layout.width, options, in_order=True)

    lines: range | Indices = range(layout.first_line, layout.first_line + len(columns[0]) + 1)
    if quotes or left_out or ragged:
        spans = np.ones(len(columns[0]), np.int64)
        for column in columns if quotes else ():
            spans += _line_breaks(column)
        if spans.max(initial=1) > 1:
            _check_closing_quotes(data, layout, path)
        # With each row that was left out, the rows after it start a line later.
        before = np.array([row.number - 1 - n for n, row in enumerate(left_out)], np.int64)
        skipped = np.bincount(before, minlength=len(lines))
        lines = layout.first_line + np.cumsum(np.append(0, spans) + skipped)
        for number, row in enumerate(left_out):
            if row.text.strip(_PADDING + separator):
                below = before.searchsorted(before[number], "right") - number
                remarks.note(int(lines[before[number]] - below), _cells(row.text, separator))
    for row in ragged:
        line = lines[row.number - 1 - len(left_out)]
        raise ragged_row(path, line, row.actual_columns, layout)
    if quotes and _ends_in_open_quote(columns, data):
        raise SourceError(f"{path}, line {lines[-2]}: a quote is never closed")
    paddings = {b" ", b"\t", b"\xa0"} - {separator.encode()}
    if any(data.find(padding, layout.start) >= 0 for padding in paddings):
        columns = [pc.utf8_trim(c, _PADDING) if _may_be_padded(c) else c for c in columns]
    return _without_empty_rows(columns, lines[:-1])


def _cells(text: str, separator: str) -> list[str]:
    """One line's cells. Empty for multi-line text, which may be rows joined by a stray quote."""
    if "\n" not in text and "\r" not in text:
        with contextlib.suppress(csv.Error):
            return [cell.strip(_PADDING) for cell in next(csv.reader([text], delimiter=separator))]
    return []


def _may_be_padded(column: pa.ChunkedArray) -> bool:
    """Whether any cell starts or ends with a byte that may be padding."""

    def any_blank(text: NDArray[np.uint8]) -> bool:
        return bool(text.view(np.int8).min(initial=127) <= ord(" "))  # or is beyond ASCII

    for chunk in column.chunks:
        if any_blank(np.frombuffer(chunk.buffers()[2] or b"", np.uint8)):
            text, bounds = text_and_bounds(chunk)
            if any(any_blank(text.take(edges, mode="clip")) for edges in (bounds, bounds - 1)):
                return True
    return False


def _line_breaks(column: pa.ChunkedArray) -> Indices | int:
    texts = (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in column.chunks)
    if not any(text.min(initial=255) <= ord("\r") for text in texts):
        return 0
    return pc.count_substring_regex(column, r"\r\n|\r|\n").to_numpy()  # type: ignore[no-any-return]


def _check_closing_quotes(data: bytes, layout: Layout, path: Location) -> None:
    """Detects a stray quote: its cell spans lines up to the next quote, and text follows that."""
    ends = re.escape(layout.separator) + r"\r\n"
    cell = re.compile(rf'(?<![^{ends}]) *"[^"]*+(?:""[^"]*+)*+"([^{ends}]*)'.encode())
    for match in cell.finditer(data, layout.start):
        if match[1].strip() and len(match[0].splitlines()) > 1:
            line = len(data[: match.start() + 1].splitlines())
            raise SourceError(f"{path}, line {line}: a quote is never closed")


def _ends_in_open_quote(columns: list[pa.ChunkedArray], data: bytes) -> bool:
    """Whether the last quote is unclosed. PyArrow then reads all remaining rows as one cell."""
    last: str = columns[-1][-1].as_py() if len(columns[-1]) else ""
    return (
        bool(last)
        and data.endswith(b'"' + last.replace('"', '""').encode())
        and not data.endswith(b'"')
    )


def read_lines(data: bytes, start: int, first_line: int) -> Table:
    """A table whose only column holds the non-blank lines."""
    options = pyarrow.csv.ParseOptions(
        delimiter=_NO_SEPARATOR, quote_char=False, ignore_empty_lines=False
    )
    (rows,) = _parse(_arrow_copy(data, start), 1, options)
    lines = range(first_line, first_line + len(rows))
    return _without_empty_rows([pc.ascii_trim_whitespace(rows)], lines)


def ragged_row(path: Location, line: int, cells: int, layout: Layout) -> SourceError:
    others = "the header has" if layout.header else "other rows have"
    return SourceError(
        f"{path}, line {line}: the row has {cells} cell{'s' * (cells != 1)}, but {others} "
        f"{layout.width} (with separator={layout.separator!r})"
    )


def _without_empty_rows(columns: list[pa.ChunkedArray], lines: range | Indices) -> Table:
    empty = pa.scalar(True)
    for column in columns:
        empty = pc.and_(empty, pc.equal(pc.binary_length(column), 0))
        if not pc.any(empty).as_py():
            return Table(columns, lines)
    return Table(columns, lines).without(np.flatnonzero(empty.to_numpy()))
