"""Detects "remarks", the rows that are not samples: totals, notes and repeated headers."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress

from ..._errors import SourceError
from .layout import BLANKS, Layout
from .names import IMAGE_OR_VIDEO_HEADING, Naming, has_digit
from .number_text import looks_numeric

_log = logging.getLogger("headrace")

_SUMMARY = re.compile(
    r"(grand |sub ?-?)?(totals?|totale|totaal|summe|gesamt|итого|合计|合計|总计)([\s:(].*)?"
    r"|(sum|count|mean|average|avg|median|min|max|std|overall|all)(\s*[:(].*|\sof\s.*)?"
    r"|.+ (total|average|count)( [\d .,]+)?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"(#|//|\*|©|[-=_`]{3}|\(\d+ rows).*|(notes?|sources?)(\s*:.*)?|end( of .*)?"
    r"|(exported|generated|created|updated|last updated|copyright)[\s:].*",
    re.IGNORECASE,
)
_NO_UNIT = re.compile(r"\W*|[(\[].*[)\]]")  # the image column's cell in a row of units
_SHOWN = 5


@dataclass(frozen=True)
class Style:
    """What the images' names have in common."""

    extensions: bool
    digits: bool
    spaces: bool
    _naming: Naming

    @classmethod
    def of(cls, names: list[str], naming: Naming) -> "Style":
        def mostly(tests: Iterable[bool]) -> bool:
            return 2 * sum(tests) >= len(names) > 0

        return cls(
            extensions=mostly(map(naming.may_name_file, names)),
            digits=mostly(map(has_digit, names)),
            spaces=mostly(" " in name for name in names),
            _naming=naming,
        )

    def is_unlike(self, name: str) -> bool:
        return not self._naming.may_name_file(name) and (
            not name
            or self.extensions
            or (self.digits and not has_digit(name))
            or (" " in name and not self.spaces)
        )


class Remarks:
    """A row is a remark only if its text says so. Any other is a sample with a missing image."""

    def __init__(self, layout: Layout, place: object, naming: Naming) -> None:
        self._layout, self._place, self._naming = layout, place, naming
        self._header = _headings(layout.header or [])
        self._left_out: dict[int, str] = {}

    def heading(self, column: int) -> str:
        return self._layout.header[column] if self._layout.header else ""

    def is_header(self, cells: list[str], name: str) -> bool:
        """Whether the row repeats the header, as happens when manifests are concatenated."""
        if self._header:
            return sorted(_headings(cells)) == sorted(self._header)
        return bool(IMAGE_OR_VIDEO_HEADING.fullmatch(name)) and not self._has_numbers(cells)

    def is_ragged_remark(self, cells: list[str]) -> bool:
        """Whether a row with too few or too many cells is a remark."""
        first = next(filter(None, cells), "")
        if not first or any(map(self._naming.names_image, cells)):
            return False
        is_prose = " " in first and not self._naming.may_name_file(first)
        looks_like_one = self.is_header(cells, first) or self._starts_like_remark(cells) or is_prose
        return looks_like_one and not self._naming.existing([first])

    def is_remark(self, cells: list[str], image: int, style: Style) -> bool:
        """Whether a row is a remark, given that its cell `image` names no existing file."""
        name = cells[image]
        if self._naming.may_name_file(name):
            return bool(_NOTE.fullmatch(name)) and not self._naming.names_image(name)
        unlike = style.is_unlike(name)
        if _is_remark_text(name) or (unlike and self._starts_like_remark(cells)):
            return True
        has_units = any(compress(cells, self._layout.numeric))
        if _NO_UNIT.fullmatch(name) and has_units and not self._has_numbers(cells):
            return True
        if self._layout.separator == BLANKS and any(self._layout.numeric):
            return unlike and " " in name and not self._has_numbers(cells)
        others = [(n, cell) for n, cell in enumerate(cells) if n != image and cell]
        has_values = any(not self._layout.numeric[n] or looks_numeric(c) for n, c in others)
        return unlike and " " in name and len(cells) > 1 and not has_values

    def note(self, line: int, cells: list[str]) -> None:
        """Records a row that is left out."""
        own = _headings(cells)
        if own != self._header and sorted(own) == sorted(self._header):
            raise SourceError(
                f"{self._place}, line {line}: a second header has the columns in another order: "
                "save each part as a manifest of its own, and join them with Concat"
            )
        if own != self._header and not " ".join(cells).startswith("# "):
            self._left_out[line] = " ".join(filter(None, cells))[:40]

    def report(self) -> None:
        rows = [f"line {line} ({text!r})" for line, text in sorted(self._left_out.items())]
        if rows:
            more = f" and {len(rows) - _SHOWN} more" * (len(rows) > _SHOWN)
            shown = ", ".join(rows[:_SHOWN])
            _log.warning("%s: left out totals and notes: %s%s", self._place, shown, more)

    def _starts_like_remark(self, cells: list[str]) -> bool:
        """In a list file, the words of a remark are spread over its cells."""
        filled = list(filter(None, cells))
        is_list = self._layout.separator == BLANKS
        return any(map(_is_remark_text, filled[:1])) or (
            is_list and _is_remark_text(" ".join(filled))
        )

    def _has_numbers(self, cells: list[str]) -> bool:
        return any(map(looks_numeric, compress(cells, self._layout.numeric)))


def is_count_of_rows(cells: list[str], image: int, others: int) -> bool:
    """Detects a last row like "Total, 500", whose count may match a numbered image by chance."""
    return image > 0 and cells[image] == str(others) and bool(_SUMMARY.fullmatch(cells[0]))


def _is_remark_text(cell: str) -> bool:
    return bool(_SUMMARY.fullmatch(cell) or _NOTE.fullmatch(cell))


def _headings(cells: list[str]) -> list[str]:
    return [cell.lstrip("\ufeff").strip('"').casefold() for cell in cells if cell]
