"""Converts a column of text to numbers, booleans, tags or plain text."""

import contextlib
import dataclasses
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ..arrow_columns import first_true, text_and_bounds
from ..base import find_part
from ..field import checked_default, limits
from ..lists import NumberLists, split
from ..stored import Rows
from .cells import all_match, empty_as_null, matches, missing_as_null, sample_of, share
from .number_text import NUMBER, PLAIN, WHOLE, NumberText
from .numbers import PythonValues, as_rows, common_type, narrowed
from .tags import split_tags

# Missing values in R, NumPy, databases and spreadsheets. "none" and "null" are often real classes.
_MISSING_CLASS = pa.array(["NA", "N/A", "#N/A", "<NA>", "nan", "NaN", "NULL"])
_NUMBERS = rf"{PLAIN}(?:[ |;,]+{PLAIN})+"
_TRUTH = "true|false"
_LABEL = re.compile(r"label\d*")


@dataclass(frozen=True)
class TextConversion(NumberText):
    def read(self, cells: pa.ChunkedArray) -> tuple[Rows, list[str]]:
        field = self.field
        if field.dtype is list:
            return self._tags(cells), []
        if field.classes:
            return self.convert(self.class_names(cells))
        self._check_labels_stay_apart(cells)
        values = None if self._are_codes(cells) else self.read_numbers(cells)
        if values is None:
            return self.convert(cells if field.default is None else empty_as_null(cells))
        if field._is_number:
            return values, []
        values = narrowed(values)
        if self.name == "label" and values.dtype.kind in "uO" and all_match(cells, f"{WHOLE}|"):
            values = self._in_range(values, np.dtype(np.int64))
        return as_rows(values), []

    def read_numbers(self, cells: pa.ChunkedArray) -> NDArray[Any] | None:
        """The numbers in the field's dtype, or else at full precision. None for a text column."""
        field = self.field
        if field.dtype is not None and not field._is_number:
            return None
        sample = sample_of(cells)
        if share(sample, _TRUTH) > 0.5:
            return self.numbers(self._truths(cells))
        expected = field._is_number or (not len(sample) and _is_number(field.default))
        if not expected and not share(sample, NUMBER):
            return None
        parsed = self._parse_plain(cells, sample)
        if parsed is None:
            cells = missing_as_null(cells)
            if not expected and not _are_mostly_numbers(cells):
                return None
            cells = self._as_plain(cells)
            parsed = cells.cast(pa.float64())
            if all_match(cells, WHOLE):
                with contextlib.suppress(pa.ArrowInvalid):
                    parsed = cells.cast(pa.int64())
        return self._filled_numbers(self._exact(cells, parsed), parsed)

    def _are_codes(self, cells: pa.ChunkedArray) -> bool:
        """Whether numbers such as 007 are ids, which would lose their zeros."""
        field = self.field
        if field._is_number or _is_number(field.default) or _LABEL.fullmatch(self.name):
            return False
        return (
            all_match(sample_of(cells), WHOLE)
            and any(map(_has_leading_zeros, cells.chunks))
            and all_match(missing_as_null(cells), WHOLE)
        )

    def _check_labels_stay_apart(self, cells: pa.ChunkedArray) -> None:
        """Refuses labels like 042 and 0042, which may be two classes but parse as one number."""
        if self.field.dtype is not None or not _LABEL.fullmatch(self.name):
            return
        if not any(map(_has_leading_zeros, cells.chunks)) or not all_match(sample_of(cells), WHOLE):
            return
        spellings: dict[str, str] = {}
        for text in filter(str.isdecimal, cells.unique().drop_null().to_pylist()):
            if (other := spellings.setdefault(text.lstrip("0"), text)) != text:
                raise self.fail(
                    first_true(pc.equal(cells, text)),
                    f"is {text!r}, and elsewhere {other!r}: give it a Field(classes=True) in "
                    "fields= if they are two classes, or a Field(dtype=int) if they are one",
                )

    def class_names(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = empty_as_null(cells)
        names = cells.unique().drop_null()
        is_mark = pc.is_in(names, _MISSING_CLASS)
        if self.field.classes is not True or not pc.any(is_mark).as_py():
            return cells
        if all_match(names, "(?-i:[A-Z]{2,4})"):
            return cells  # NA is one code among others, such as EU
        missing = pc.is_in(cells, _MISSING_CLASS)
        if self.field.default is None:
            row = first_true(missing)
            raise self.fail(
                row,
                f"is {cells[row].as_py()!r}: give it a Field(default=...) if the class is missing, "
                "or list all names in Field(classes=[...]) if it is one of them",
            )
        return pc.if_else(missing, None, cells)

    def with_field(self, **changes: Any) -> "TextConversion":
        return dataclasses.replace(self, field=dataclasses.replace(self.field, **changes))

    def _truths(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = missing_as_null(cells)
        self._require(cells, f"{_TRUTH}|0|1", "true or false")
        return cells.cast(pa.bool_())

    def _filled_numbers(self, values: NDArray[Any], parsed: pa.ChunkedArray) -> NDArray[Any]:
        """Fills in the default where `parsed` is null. A float default makes all values floats."""
        field = self.field
        missing = parsed.is_null().to_numpy() if parsed.null_count else None
        if field._is_number:
            if values.dtype == object:
                values = self._in_range(values, field.dtype)
            return self.numbers(pa.chunked_array([pa.array(values, mask=missing)]))
        if field.default is None:
            if missing is not None:
                raise self._empty(int(missing.argmax()))
            return values
        if not _is_number(field.default):
            if missing is not None:
                checked_default(self.name, field.default, values.dtype)
            return values
        default = np.asarray(np.asarray(field.default).item())
        values = values.astype(common_type([values, default]))
        if missing is not None:
            values[missing] = default.item()
        return values

    def _in_range(self, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
        low, high = limits(dtype)
        for row, value in enumerate(values.tolist()):
            if not low <= value <= high or value % 1:
                raise self._refusal(row, f"is {value}, which does not fit {dtype}")
        return values.astype(dtype)

    def _tags(self, cells: pa.ChunkedArray) -> Rows:
        tags, default = split_tags(cells), self.field.default
        flat = pc.list_flatten(tags)
        if default is not None and not isinstance(default, list | tuple | np.ndarray):
            raise ValueError(f"the default of {self.name!r} must be a list, but is {default!r}")
        default = [] if default is None else list(default)
        numeric = len(flat) and all_match(flat, PLAIN) and all(map(_is_number, default))
        if not numeric or self._are_codes(flat):
            return self.with_field(default=default).convert(tags)[0]
        tags = tags.fill_null(pa.scalar(list(map(str, default)), tags.type))
        counts = pc.list_value_length(tags).to_numpy()
        bounds = np.cumsum(np.append(0, counts))
        each = dataclasses.replace(
            self.with_field(dtype=None, default=None),
            place=lambda item: self.place(find_part(bounds, item)[0]),
            decimal=".",
        )
        values = each.read_numbers(pc.list_flatten(tags))
        assert values is not None
        if (values := narrowed(values)).dtype != object:
            return NumberLists(values, bounds)
        return PythonValues(np.fromiter(split(values.tolist(), counts), object))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | np.number)


def _are_mostly_numbers(cells: pa.ChunkedArray) -> bool:
    others = cells.filter(pc.invert(matches(cells, NUMBER)))
    has_tags = len(others) and all_match(others, _NUMBERS)
    return 2 * len(others) <= len(cells) - cells.null_count and not has_tags


def _has_leading_zeros(chunk: pa.Array) -> bool:
    text, bounds = text_and_bounds(chunk)
    if not len(text):
        return False
    zeros = np.flatnonzero(text.take(bounds[:-1], mode="clip") == ord("0"))
    return bool(np.any(bounds[zeros + 1] - bounds[zeros] > 1))
