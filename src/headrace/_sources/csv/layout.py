"""Works out, from the first rows, how a manifest was saved: its separator, title and header."""

import contextlib
import csv
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from ..._errors import SourceError
from ..._io.url import is_url
from .header import Row, Top, usual_width
from .names import IMAGE_OR_VIDEO_HEADING, Naming, may_head_files
from .number_text import looks_numeric
from .words import split_head, split_words

BLANKS = " "  # the separator of a list file: any run of white space

_SEPARATORS = ("\t", ";", ",", "|", BLANKS)  # a tie goes to the earlier one
_HEAD_BYTES = 1 << 20
_HEAD_ROWS = 100
_URLS_TRIED = 5


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    header: list[str] | None  # as wide as the rows
    first_line: int  # after the header, from 1
    start: int  # the byte offset of `first_line`
    numeric: list[bool]  # whether each column holds numbers, judged by the first rows
    before: int  # in a list file, how many cells precede the name, which may hold spaces


def find_layout(
    data: bytes,
    place: object,
    *,
    separator: str | None,
    header: bool | None,
    image: str | int | None,
    headings: Iterable[str],
    naming: Naming,
) -> Layout:
    """Detects the layout. `headings` are the column names that the user asked for."""
    raw_lines = data[:_HEAD_BYTES].splitlines(keepends=True)
    if len(data) > _HEAD_BYTES:
        raw_lines.pop()
    lines = [line.decode() for line in raw_lines[: 100 * _HEAD_ROWS]]
    separator = separator or _find_separator(lines, image, naming, place)
    before, rows = _split(lines, separator, image, naming)
    rows = _without_comments(rows, lines, separator, naming)
    if not rows:
        huge = f", or the first has a cell of over {csv.field_size_limit()} characters"
        raise SourceError(f"{place} has no rows{huge if data.strip() else ''}")

    is_quoted = all(lines[row.lines.start].startswith('"') for row in rows[:2])
    top = Top(rows, headings, naming, is_quoted=is_quoted, is_list=separator == BLANKS)
    heading, first = top.find(header, place)
    skipped = heading.lines.stop if heading else first.lines.start
    body = [row for row in rows if row.lines.start >= skipped]
    width, names = top.width, None
    if heading:
        names = _fit_header(heading.cells, body, top)
        width = len(names)
    start = sum(map(len, raw_lines[:skipped]))
    numeric = (top.numeric + [False] * width)[:width]
    return Layout(separator, width, names, skipped + 1, start, numeric, min(before, width - 1))


def _split(
    lines: list[str], separator: str, image: object, naming: Naming
) -> tuple[int, list[Row]]:
    """Returns how many cells precede the name (in a list file), and the first rows."""
    if separator == BLANKS:
        filled = list(islice((n for n, line in enumerate(lines) if line.strip()), _HEAD_ROWS))
        shape, split = split_head([lines[n].strip() for n in filled], image, naming)
        spans = (range(n, n + 1) for n in filled)
        return shape.before, list(map(Row, split, spans))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    start = 0
    with contextlib.suppress(csv.Error):  # a huge cell ends the sample
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(Row(stripped, range(start, reader.line_num)))
            start = reader.line_num
            if len(rows) == _HEAD_ROWS:
                break
    return 0, rows


def _find_separator(lines: list[str], image: object, naming: Naming, place: object) -> str:
    # Separators absent from the text all give the same single column, so only the first is tried.
    text = "".join(lines)
    tried = [sep for sep in _SEPARATORS if sep in text or sep == _SEPARATORS[0]]
    by_text = replace(naming, existing=lambda cells: set())
    readings = {sep: _split(lines, sep, None, by_text)[1] for sep in tried}
    separator = max(readings, key=lambda sep: _plausibility(readings[sep], sep, naming))
    rows = readings[separator]
    cells = {cell for row in rows for cell in row.cells if cell}
    if separator == BLANKS or not rows:
        return separator
    if usual_width(rows, naming) == 1 and _split(lines, BLANKS, image, naming)[0]:
        return BLANKS  # as in `7 a.jpg`, where that is not the file's name
    mentions_images = any(
        naming.names_image(c) or IMAGE_OR_VIDEO_HEADING.fullmatch(c) for c in cells
    )
    if any(map(is_url, cells)):
        _check_queries(rows, separator, naming, place)
    elif not mentions_images and not naming.existing(cells):
        # Only the disk can show that `n01440764_18 tench, Tinca tinca` is a list file, not a CSV.
        listed = _split(lines, BLANKS, None, naming)[1]
        names = {row.cells[0] for row in listed}
        if 2 * len(naming.existing(names)) > len(names):
            return BLANKS
    return separator


def _plausibility(
    rows: list[Row], separator: str, naming: Naming
) -> tuple[bool, bool, bool, bool, float]:
    # Only rows that name an image vote, so that a long title can't decide the separator.
    named = [row for row in rows if any(map(naming.names_image, row.cells))]
    voters = named or rows[len(rows) // 2 :]
    if not voters:
        return False, False, False, False, 0
    width = usual_width(voters, naming)
    after_urls = _after_urls(rows, separator, naming)
    rests = [cell for url, cell in after_urls if _may_continue_url(url, cell, naming)]
    share = sum(len(row.cells) == width for row in rows) / len(rows)
    return (
        bool(named),
        not rests or bool(naming.existing(rests[:_URLS_TRIED])),
        width > 1,
        separator != BLANKS,
        share,
    )


def _after_urls(rows: list[Row], separator: str, naming: Naming) -> list[tuple[str, str]]:
    """Each URL with the cell after it. Empty if a header confirms the separator."""
    width = usual_width(rows[len(rows) // 2 :], naming)
    has_header = any(len(r.cells) == width and not any(map(is_url, r.cells)) for r in rows[:5])
    if separator in (BLANKS, "\t") or has_header:
        return []
    pairs = (pair for row in rows for pair in pairwise(row.cells))
    return [(url, cell) for url, cell in pairs if is_url(url) and cell and not is_url(cell)]


def _may_continue_url(url: str, cell: str, naming: Naming) -> bool:
    """Whether `cell` is the rest of a URL that was split, like `/w_3,h_2/a.png` or `?a=1;b=2`."""
    word = cell.split()[0]
    return "=" in word if "?" in url else naming.names_image(word) and not naming.names_image(url)


def _check_queries(rows: list[Row], separator: str, naming: Naming, place: object) -> None:
    """Refuses `?size=300,200 7`: it may be a list file's line, or a row with the tags 200 and 7."""
    last = [row.cells[-1].split() for row in rows]
    cut = any("?" in url for url, _ in _after_urls(rows, separator, naming))
    if cut and all(len(words) == 2 and all(map(looks_numeric, words)) for words in last):
        raise SourceError(
            f"{place}: can't tell whether {separator!r} is part of the URLs: pass separator=' ' "
            f"if it is, or else separator={separator!r}"
        )


def _without_comments(
    rows: list[Row], lines: list[str], separator: str, naming: Naming
) -> list[Row]:
    """Leaves out the `#` lines at the top. One that names the columns stays, as the header."""
    count = 0
    while count < len(rows) - 1 and rows[count].cells[0].startswith("#"):
        cells = rows[count].cells
        if any(map(naming.names_image, cells)) or (
            " " not in cells[0] and naming.existing(cells[:1])
        ):
            break
        count += 1
    if not count:
        return rows
    comments, rest = rows[:count], rows[count:]
    width = usual_width(rest[len(rest) // 2 :], naming)
    for row in reversed(comments):
        cells = row.cells
        if separator == BLANKS:
            cells = split_words(lines[row.lines.start].lstrip("# \t"))
            is_header = len(cells) == width and any(map(IMAGE_OR_VIDEO_HEADING.fullmatch, cells))
        else:
            is_header = len(cells) >= width and (any(cells[1:]) or may_head_files(cells[0]))
        if is_header:
            return [Row(cells, row.lines), *rest]
    return rest


def _fit_header(names: list[str], rows: list[Row], top: Top) -> list[str]:
    width = top.width
    # A trailing separator in only the header, or in only the rows, is not an error.
    if not any(names[width:]) and not any(any(row.cells[len(names) :]) for row in rows):
        return (names + [""] * width)[:width]
    return ["", *names] if top.lacks_first_heading(names) else names
