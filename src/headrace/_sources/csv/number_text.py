"""Reads numbers as programs and spreadsheets write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..._errors import SourceError
from ..arrow_columns import Conversion, first_true
from .cells import all_match, empty_as_null, matches, sample_of, share
from .numbers import FLOAT64_WHOLE

WHOLE = r"[-+]?\d+"
PLAIN = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)"
_WITH_POINT = rf"{PLAIN}|[-+]?[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?"
_WITH_COMMA = r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:e[-+]?\d+)?|inf|infinity)"
_HARD_SPACE = "[\xa0\u202f]"  # between thousands, in French and other spreadsheets
_SPACED = rf"[-+]?\d{{1,3}}(?:{_HARD_SPACE}\d{{3}})+(?:[.,]\d+)?"
_MINUS = "\u2212"  # as typesetters, and Swedish and other spreadsheets, write it
NUMBER = rf"{_MINUS}?(?:{_WITH_POINT}|{_WITH_COMMA}|{_SPACED})"
_MAYBE_GROUPED = r"[-+]?(?:\d{1,3}|[1-9]\d{0,2}(?:\.\d{3})+)"


def looks_numeric(cell: str) -> bool:
    return bool(re.fullmatch(NUMBER, cell, re.IGNORECASE))


def has_decimal_commas(cells: pa.ChunkedArray) -> bool:
    with_comma = cells.filter(pc.match_substring(cells, ","))
    return len(with_comma) > 0 and all_match(with_comma, f"{_WITH_COMMA}|{_SPACED}")


@dataclass(frozen=True)
class NumberText(Conversion):
    separator: str
    decimal: str | None
    has_commas: Callable[[], bool]  # whether any column uses a decimal comma

    def _require(self, cells: pa.ChunkedArray, pattern: str, meaning: str) -> None:
        if (row := first_true(pc.invert(matches(cells, pattern)))) >= 0:
            raise self._refusal(row, f"is {cells[row].as_py()!r}, not {meaning}")

    def _refusal(self, row: int, problem: str) -> SourceError:
        return self.fail(
            row,
            f"{problem}: mend it, or read the column alone, with Field(dtype=str) or "
            "Field(classes=True)",
        )

    def _parse_plain(
        self, cells: pa.ChunkedArray, sample: pa.ChunkedArray
    ) -> pa.ChunkedArray | None:
        """The fast path: casts to 64-bit numbers, with empty cells as null. None if it can't."""
        whole = all_match(sample, WHOLE)
        if any(map(_has_letters, cells.chunks)) or (self.decimal == "," and not whole):
            return None
        try:
            parsed = empty_as_null(cells).cast(pa.int64() if whole else pa.float64())
        except pa.ArrowInvalid:
            return None
        if not whole:
            self._check_points(cells, sample)
        return parsed

    def _as_plain(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Rewrites the numbers with a decimal point, and no plus sign or thousands separator."""
        self._require(cells, NUMBER, "a number")
        cells = pc.replace_substring(cells, _MINUS, "-")
        cells = pc.replace_substring_regex(cells, rf"^\+|{_HARD_SPACE}", "")
        decimal = self.decimal or self._find_decimal(cells)
        self._require(
            cells,
            _WITH_COMMA if decimal == "," else _WITH_POINT,
            f"a number with decimal={decimal!r}",
        )
        grouping = "." if decimal == "," else ","
        return pc.replace_substring(pc.replace_substring(cells, grouping, ""), ",", ".")

    def _check_points(self, cells: pa.ChunkedArray, sample: pa.ChunkedArray) -> None:
        """Refuses an ambiguous 1.311, which means 1311 where the comma is the decimal mark."""
        if self.decimal or self.separator == "," or not all_match(sample, _MAYBE_GROUPED):
            return
        row = first_true(pc.match_substring(cells, "."))
        if row < 0 or not all_match(cells, f"{_MAYBE_GROUPED}|"):
            return
        if (self.separator == ";" and share(cells, WHOLE)) or self.has_commas():
            raise self.fail(
                row,
                f"is {cells[row].as_py()!r}, whose point is ambiguous: pass decimal='.', or "
                "decimal=',' if it separates thousands",
            )

    def _find_decimal(self, cells: pa.ChunkedArray) -> str:
        two_points = pc.any(pc.match_substring_regex(cells, r"\..*\.")).as_py()
        if two_points and self.separator != "," and all_match(cells, _WITH_COMMA):
            return ","  # a number has only one decimal mark
        self._check_points(cells, sample_of(cells))
        row = first_true(pc.match_substring(cells, ","))
        if row < 0 or not all_match(cells, _WITH_COMMA):
            return "."
        # Spreadsheets separate with semicolons just where the comma is the decimal mark.
        if self.separator == ";" or (self.separator != "," and not all_match(cells, _WITH_POINT)):
            return ","
        raise self.fail(
            row,
            f"is {cells[row].as_py()!r}, whose comma is ambiguous: pass decimal=',' or "
            "decimal='.', or read a list with Field(dtype=list)",
        )

    def _exact(self, cells: pa.ChunkedArray, parsed: pa.ChunkedArray) -> NDArray[Any]:
        """The values, with 0 for nulls. Python numbers if float64 would round a large integer."""
        values: NDArray[Any] = (parsed.fill_null(0) if parsed.null_count else parsed).to_numpy()
        if values.dtype.kind != "f" or max(values.max(), -values.min()) < FLOAT64_WHOLE:
            return values
        overflows = pc.and_(pc.is_inf(parsed), pc.match_substring_regex(cells, r"\d"))
        if (row := first_true(overflows)) >= 0:
            raise self._refusal(row, f"is {cells[row].as_py()}, which does not fit float64")
        large = np.isfinite(values) & (np.abs(values) >= FLOAT64_WHOLE)
        written_whole = matches(cells, rf"{WHOLE}(?:\.0*)?").fill_null(False).to_numpy()
        kind = self.field.dtype.kind if self.field._is_number else None
        rows = np.flatnonzero(large if kind in ("i", "u") else large & written_whole)
        wholes = [int(Decimal(cell)) for cell in cells.take(rows).to_pylist()]
        if kind == "f" or (wholes == values[rows].tolist() and not all_match(cells, f"{WHOLE}|")):
            return values
        values = values.astype(object)
        small = written_whole & ~large
        values[small] = [int(value) for value in values[small]]
        values[rows] = wholes
        return values


def _has_letters(chunk: pa.Array) -> bool:
    """Whether there is a letter other than "e". PyArrow would parse "nan" and "0xff" as numbers."""
    text = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
    return bool(text.max(initial=0) > ord("9") and np.any(text[text > ord("9")] | 32 != ord("e")))
