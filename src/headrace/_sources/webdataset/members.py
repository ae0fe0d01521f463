"""Turns a sample's members into fields."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..base import Column
from ..columns import MisfitError
from ..field import Field, cast_exactly, checked_default, quoted
from ..npy import BadValueError, read_npy
from .extensions import last_part
from .numbers import to_number

KEY = "__key__"

_INTEGERS = ("cls", "cls2", "class", "index", "inx", "id")
_TEXTS = ("txt", "text", "transcript", "caption")
_INT64 = np.dtype(np.int64)
_WHOLE_NUMBER = re.compile(rb"[ \t\r\n]*(-?\d+)[ \t\r\n]*")  # as the engine reads one
_BAD_MEMBER = (BadValueError, ValueError, RecursionError)


@dataclass(frozen=True)
class Member:
    extension: str
    within: tuple[str, ...]  # the path of keys to a value inside JSON
    field: Field
    labels: dict[str, int]  # class name -> label
    may_be_none: bool = False  # then the field is a list

    @cached_property
    def _kind(self) -> str:
        return last_part(self.extension)

    @cached_property
    def _is_integer(self) -> bool:
        """Whether the native engine parses this member, which it does as int64."""
        dtype = self.field.dtype
        fits = dtype is None or dtype is list
        fits |= self.field._is_number and np.can_cast(dtype, _INT64)
        return self._kind in _INTEGERS and fits and not self.field.classes

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """None for a field that comes as a list."""
        if self.field._is_number:
            return cast("np.dtype[Any]", self.field.dtype)
        is_array = self.field.classes or (self._is_integer and not self.may_be_none)
        return _INT64 if is_array else None

    def wanted(self) -> _native.WantedMember:
        optional = self.may_be_none or self.field.default is not None
        return _native.WantedMember(os.fsencode(self.extension), self._is_integer, optional)

    def from_features(self, features: _native.Features, number: int) -> Column:
        """Raises `MisfitError`, as `column` does."""
        if not self._is_integer:
            stored, counts = features.strings(number, False)
            return self.column(_with_gaps(stored, counts))
        numbers, counts = features.ints(number)
        if self.dtype is not None and len(numbers) == len(counts):
            fitted, misfit = cast_exactly(numbers, self.dtype)
            if misfit is None:
                return fitted
        return self.column(_with_gaps([b"%d" % n for n in numbers.tolist()], counts))

    def column(self, stored: Sequence[bytes | None]) -> Column:
        """Converts one member per sample. None in `stored` means that the member is missing."""
        values = []
        for slot, data in enumerate(stored):
            try:
                values.append(self._value(data))
            except _BAD_MEMBER as error:
                raise MisfitError(slot, f"its {self.field.key!r}: {error}") from None
        return values if self.dtype is None else np.array(values, self.dtype)

    def _value(self, data: bytes | None) -> Any:
        if (stored := self._stored(data)) is None and self.may_be_none:
            return None
        if (value := self.field.default if stored is None else stored) is None:
            raise BadValueError("it is missing, empty or null: give it a Field(default=...)")
        if self.field.classes and (stored is not None or isinstance(value, str)):
            if (name := str(value).strip()) not in self.labels:
                raise BadValueError(f"it is {name[:80]!r}, but classes has {quoted(self.labels)}")
            value = self.labels[name]
        return value if self.dtype is None else to_number(value, self.dtype)

    def _stored(self, data: bytes | None) -> Any:
        """A member's value, or None. For a number or a class, blank text counts as missing."""
        if data is None or (self.dtype is not None and not data.strip()):
            return None
        value = self._parsed(data)
        for name in self.within:
            value = value.get(name) if isinstance(value, dict) else None
        is_blank = self.dtype is not None and isinstance(value, str) and not value.strip()
        return None if is_blank else value

    def _parsed(self, data: bytes) -> Any:
        dtype = self.field.dtype
        if self.within or (self._kind == "json" and dtype is not str and dtype is not bytes):
            return json.loads(data)
        if dtype is bytes:
            return data
        if self._kind == "npy":
            return read_npy(data)
        if self._is_integer:
            return _whole_number(data)
        is_text = self._kind in _TEXTS or dtype is str or self.dtype is not None
        return data.decode("utf-8-sig", "surrogateescape") if is_text else data

    def _readable(self, stored: Iterable[bytes | None]) -> Iterator[Any]:
        """The values that parse. A bad member is skipped here, and reported when it is read."""
        for data in stored:
            with contextlib.suppress(*_BAD_MEMBER):
                if (value := self._stored(data)) is not None:
                    yield value

    def with_classes(self, stored: Sequence[bytes | None]) -> "Member":
        """A copy whose classes are the sorted names found in `stored`."""
        values = list(self._readable(stored))
        names = {str(value).strip() for value in values}
        if isinstance(self.field.default, str) and len(values) < len(stored):
            names.add(self.field.default.strip())
        return replace(self, labels={name: n for n, name in enumerate(sorted(names))})

    @property
    def may_hold_integers(self) -> bool:
        """Whether only the contents can tell its type. Text stays text, like a captcha's digits."""
        is_open = self.field.dtype is None and not self.field.classes
        has_fitting_default = isinstance(self.field.default, int | np.integer | None)
        return is_open and has_fitting_default and self._kind in ("json", "npy", "label")

    def as_label(self, stored: Iterable[bytes]) -> "Member":
        """A copy typed int64, if most members hold an integer and none holds another number."""
        values = list(self._readable(stored))
        if self._kind == "label":
            values = [int(v) if _WHOLE_NUMBER.fullmatch(v[:100]) else v for v in values]
        scalars = [v.item() if isinstance(v, np.ndarray) and not v.ndim else v for v in values]
        numbers = [value for value in scalars if isinstance(value, int | float)]
        fit = all(type(number) is int and -(2**63) <= number < 2**63 for number in numbers)
        if fit and 2 * len(numbers) > len(values):
            return replace(self, field=replace(self.field, dtype=_INT64))
        return self


def _with_gaps(values: Iterable[Any], counts: Any) -> list[Any]:
    present = iter(values)
    return [next(present) if count else None for count in counts.tolist()]


def _whole_number(data: bytes) -> int | None:
    if not data.strip():
        return None
    if (digits := _WHOLE_NUMBER.fullmatch(data)) and -(2**63) <= int(digits[1]) < 2**63:
        return int(digits[1])
    raise BadValueError(
        "it is no whole number that fits int64: give it a Field with classes=True for names, or "
        "with another dtype, such as float or str"
    )


def default_member(name: str, field: Field, optional: Collection[str]) -> Member:
    """The member of a field not named in fields=. `optional` has extensions some samples lack."""
    extension = str(field.key)
    is_array = last_part(extension) in _INTEGERS and extension not in optional
    return Member(extension, (), field, {}, may_be_none=name != "label" and not is_array)


def choose_member(name: str, field: Field, extensions: Sequence[str], place: str) -> Member:
    if not isinstance(field.key, str) or (field._is_number and field.dtype.shape):
        raise ValueError(f"the field {name!r} must name a member's extension, with no shape")
    key = "cls" if field.key == "label" and "label" not in extensions else field.key.lstrip(".")
    head, in_json, tail = f".{key}".partition(".json.")
    extension = (f"{head}.json"[1:] if in_json else key).lower()
    if extension not in extensions and field.default is None:
        raise SourceError(f"{place}: no member {extension!r}; it has {quoted(extensions)}")
    labels = {} if isinstance(field.classes, bool) else {c: n for n, c in enumerate(field.classes)}
    member = Member(extension, tuple(tail.split(".")) if in_json else (), field, labels)
    if field.default is not None and not field.classes and member.dtype is not None:
        checked_default(name, field.default, member.dtype)
    return member
