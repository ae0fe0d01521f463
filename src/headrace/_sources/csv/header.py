"""Tells a manifest's title and header from its first row of data."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._errors import SourceError
from ..._io.url import is_url
from .names import IMAGE_OR_VIDEO_HEADING, URL_HEADING, Naming, has_digit, may_head_files
from .number_text import looks_numeric


class Row(NamedTuple):
    cells: list[str]
    lines: range  # the lines that the row spans, counted from 0


def usual_width(rows: Sequence[Row], naming: Naming) -> int:
    """The commonest cell count. Rows that name an image decide, if any do, not titles or totals."""
    rows = [row for row in rows if any(map(naming.names_image, row.cells))] or rows
    counts = Counter(len(row.cells) for row in rows)
    return max(counts, key=lambda width: (counts[width], width > 1))


class Top:
    """A manifest's first rows. `headings` are the column names that the user asked for."""

    def __init__(
        self,
        rows: list[Row],
        headings: Iterable[str],
        naming: Naming,
        *,
        is_quoted: bool,
        is_list: bool,
    ) -> None:
        self._rows, self._naming = rows, naming
        self._headings = {heading.casefold() for heading in headings} | {"label"}
        cells = {cell for row in rows for cell in row.cells if cell}
        named = set(filter(self._naming.names_image, cells))
        self._splits_titles = is_list and bool(named) and not is_quoted
        self._images = (named or self._naming.existing(cells)) | set(filter(is_url, cells))
        samples = [row for row in rows if self._images.intersection(row.cells)] or rows
        later = samples[len(samples) // 2 :]
        self.width = usual_width(later, naming)
        whole = [row.cells for row in later if len(row.cells) == self.width]
        self._columns = list(zip(*whole, strict=True))
        self.numeric = [2 * sum(map(looks_numeric, c)) >= len(c) for c in self._columns]
        if is_list:  # captions vary in length, and only a few have a number at the same position
            counts = Counter(n for r in samples for n, c in enumerate(r.cells) if looks_numeric(c))
            self.numeric = [
                own and 2 * counts[n] > len(samples) for n, own in enumerate(self.numeric)
            ]
        self._image_columns = [n for n, c in enumerate(self._columns) if self._images.issuperset(c)]
        # One cell above two columns is a title, unless R quoted it or it follows CelebA's count.
        self._short_header = rows[0] if is_quoted else None
        if rows[0].cells == list(map(str, range(self.width))) and named:
            self._rows = rows[1:]  # what pandas writes above columns that have no names
        elif len(rows) > 2 and self._is_count(*rows[:2]):
            self._short_header, self._rows = rows[1], rows[1:]

    def find(self, header: bool | None, place: object) -> tuple[Row | None, Row]:
        """The header if there is one, and the first row of data."""
        rows = self._rows
        first = next((n for n, row in enumerate(rows) if self._is_data(row)), None)
        above = [row for row in rows[:first] if self._spans_table(row)]
        named = [row for row in above if self._has_heading(row)]
        spanning = next(filter(self._spans_table, rows), rows[0])
        if header is False:
            return None, rows[min(rows.index(spanning), len(rows) if first is None else first)]
        if named:
            return (named[0] if first is None else named[-1]), spanning
        if first is None and header is None:
            raise SourceError(
                f"{place}: can't tell whether line {spanning.lines.start + 1} is a header, and "
                "found none of the images: check root=, or pass header=True or header=False"
            )
        if first is not None and above:
            if header is None and self._may_be_a_sample(above[-1]):
                raise SourceError(
                    f"{place}: can't tell whether line {above[-1].lines.start + 1} is a header, "
                    "or a row whose image is missing: pass header=True or header=False"
                )
            return above[-1], rows[first]
        if header and first and len(rows[first - 1].cells) == self.width - 1:
            return rows[first - 1], rows[first]
        return (spanning, spanning) if header else (None, rows[first or 0])

    def lacks_first_heading(self, names: list[str]) -> bool:
        """Whether a header is one cell short as it omits the row names, as in CelebA and R."""
        if len(names) != self.width - 1:
            return False
        of_files = [n for n, name in enumerate(names, 1) if may_head_files(name)]
        return not of_files or (bool(set(of_files) & set(self._image_columns)) and self._are_keys())

    def _are_keys(self) -> bool:
        """Whether the first column holds the rows' own names or numbers, and not files."""
        first = self._columns[0]
        return len(set(first)) == len(first) and not any(map(self._naming.names_image, first))

    def _is_count(self, row: Row, below: Row) -> bool:
        """CelebA's files start with the number of rows, which may be an image's id by chance."""
        is_number = len(row.cells) == 1 and row.cells[0].isdecimal()
        return is_number and self.width > 1 and not self._is_data(below)

    def _is_heading(self, cell: str) -> bool:
        known = IMAGE_OR_VIDEO_HEADING.fullmatch(cell) or URL_HEADING.fullmatch(cell)
        return bool(known) or cell.casefold() in self._headings

    def _has_heading(self, row: Row) -> bool:
        return any(map(self._is_heading, row.cells))

    def _spans_table(self, row: Row) -> bool:
        """Whether the row is as wide as the table, unlike a title, which fills only one cell."""
        if self.width == 2 and row is self._short_header:
            return True
        if self._splits_titles and any(" " in cell for cell in row.cells):
            return self._has_heading(row)  # it has more words than there are columns
        filled = any(row.cells[1:]) and len(row.cells) >= self.width - 1
        return filled or self.width == 1 or self._has_heading(row)

    def _may_name_image(self, cell: str) -> bool:
        """Accepts mistyped names too, or their row would be silently dropped as a header."""
        return not self._is_heading(cell) and (
            cell in self._images or self._naming.may_name_file(cell)
        )

    def _is_data(self, row: Row) -> bool:
        if any(map(self._naming.names_image, row.cells)):
            return True
        whole = len(row.cells) == self.width
        names = [row.cells[n] for n in self._image_columns] if whole else []
        if names and all(map(self._may_name_image, names)):
            return True
        if names and self._is_like_the_ids(row):
            return True
        if self._has_heading(row):
            return False
        # A row above one with a known heading is a title, whatever numbers it has.
        below = self._rows[self._rows.index(row) + 1 :][:10]
        below = below[: next((n for n, r in enumerate(below) if self._images & set(r.cells)), 10)]
        if any(map(self._has_heading, below)):
            return False
        if whole and any(
            looks_numeric(cell) if numeric else names and cell and cell in column
            for cell, numeric, column in zip(row.cells, self.numeric, self._columns, strict=True)
        ):
            return True
        return bool(self._naming.existing(filter(None, row.cells)))

    def _is_like_the_ids(self, row: Row) -> bool:
        """Whether the row's image id equals one of the ids below it, apart from the digits."""

        def letters(name: str) -> str:
            return "".join(character for character in name if not character.isdigit())

        name, ids = row.cells[self._image_columns[0]], self._columns[self._image_columns[0]]
        return has_digit(name) and letters(name) in map(letters, ids)

    def _may_be_a_sample(self, row: Row) -> bool:
        """Whether nothing sets a row with unknown headings apart from the rows of ids below it."""
        if len(row.cells) != self.width or not self._image_columns:
            return False
        name, ids = row.cells[self._image_columns[0]], self._columns[self._image_columns[0]]
        if not name or may_head_files(name) or any(map(self._naming.may_name_file, ids)):
            return False
        return not any(self.numeric) and has_digit(name) == all(map(has_digit, ids))
