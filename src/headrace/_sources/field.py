"""`Field`, with which users pick a source's fields, and the checks that all sources share."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._errors import SourceError

_MOST_OPTIONAL = 1000


@dataclass(frozen=True)
class Field:
    """Where one field of a source comes from, and what it becomes.

    Args:
        key: the stored column or feature; by default the field's own name. For a CSV also a
            column's number from 0, or a list of columns to stack.
        dtype: a NumPy number type, `str`, or `list` for any number of values. For a TFRecord also
            a type with a shape, such as `("float32", 4)`.
        default: stands in for an empty or missing value.
        classes: turns names into numbers: True for their sorted order, or the names in order.
    """

    key: str | int | Sequence[str | int] | None = None
    dtype: Any = None
    default: Any = None
    _: KW_ONLY
    classes: Sequence[str] | bool = False

    def __post_init__(self) -> None:
        keys = self.key if isinstance(self.key, list | tuple) else [self.key]
        if self.key is not None and not (keys and all(type(key) in (str, int) for key in keys)):
            raise TypeError(f"key must be a name, a number or a list of them, not {self.key!r}")
        object.__setattr__(self, "dtype", _checked_dtype(self.dtype))
        if not isinstance(self.classes, bool):
            object.__setattr__(self, "classes", tuple(class_names(self.classes)))
        if self.classes and self.dtype is not None and not self._is_number:
            raise ValueError(f"classes gives numbers, so dtype can't be {self.dtype.__name__}")

    @property
    def _is_number(self) -> bool:
        return isinstance(self.dtype, np.dtype)


Fields: TypeAlias = Iterable[str] | Mapping[str, Field | str] | None


def _checked_dtype(given: Any) -> Any:
    if given is None or given is list:
        return given
    try:
        dtype = np.dtype(given)
    except (TypeError, ValueError):
        dtype = np.dtype(object)
    if dtype.base.kind not in "biufUS":
        raise TypeError(f"dtype must be a NumPy number type, str, bytes or list, not {given!r}")
    return {"U": str, "S": bytes}.get(dtype.base.kind, dtype)


def class_names(classes: Iterable[str]) -> list[str]:
    names = list(classes) if isinstance(classes, Iterable) and not isinstance(classes, str) else []
    if isinstance(classes, set) or not names or not all(isinstance(n, str) and n for n in names):
        raise TypeError(f"classes must be a list of names, True or False, not {classes!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"classes names one twice: {classes!r}")
    return names


def checked_fields(fields: Fields) -> dict[str, Field] | None:
    """Validates fields=, and fills in each field's key. None means all the stored fields."""
    if fields is None:
        return None
    if isinstance(fields, str | set) or not isinstance(fields, Iterable):
        raise TypeError(f"fields must be a list of names or a dict of Fields, not {fields!r}")
    pairs = fields.items() if isinstance(fields, Mapping) else [(name, name) for name in fields]
    checked = {}
    for name, given in pairs:
        if not isinstance(name, str) or not isinstance(given, Field | str):
            raise TypeError(f"fields must hold names or name: Field(...), not {given!r}")
        if _is_reserved(name):
            raise ValueError(
                f"the field name {name!r} is reserved: pick another, as in "
                f"{{'mine': Field({name!r})}}"
            )
        field = Field(given) if isinstance(given, str) else given
        checked[name] = field if field.key is not None else dataclasses.replace(field, key=name)
    return checked


def all_fields(keys: Iterable[str], place: object, taken: Sequence[str] = ()) -> dict[str, Field]:
    """Every stored key as a field of its own name, less leading underscores."""
    fields: dict[str, Field] = {}
    for key in keys:
        name = key.lstrip("_")
        if name in fields or name in taken or _is_reserved(name):
            raise SourceError(
                f"{place}: {key!r} can't be a field, because that name is taken: choose and name "
                "the fields with fields="
            )
        fields[name] = Field(key)
    return fields


def check_few_optional(keys: Collection[str], place: object, advice: str = "") -> None:
    """Refuses too many optional keys, since each would become a field of every sample."""
    if len(keys) > _MOST_OPTIONAL:
        raise SourceError(
            f"{place}: {len(keys):,} fields that only some samples have, such as "
            f"{quoted(sorted(keys)[:3])}, are over the limit of {_MOST_OPTIONAL:,}: name those "
            f"to read with fields={advice}"
        )


def _is_reserved(name: str) -> bool:
    return name == "image" or name.startswith("_")


@functools.cache
def limits(dtype: np.dtype[Any]) -> tuple[float, float]:
    """The lowest and the highest finite number of a type."""
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def cast_exactly(values: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], int | None]:
    """The cast values, and the flat index of the first that doesn't fit. Floats may be rounded."""
    if values.dtype == dtype:
        return values, None
    with np.errstate(all="ignore"):
        cast = values.astype(dtype)
    misfits = np.isfinite(values) & ~np.isfinite(cast) if dtype.kind == "f" else cast != values
    return cast, int(misfits.argmax()) if misfits.any() else None


def checked_default(name: str, default: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    given = np.asarray(default)
    if given.dtype.kind in "biuf":
        cast, misfit = cast_exactly(given, dtype.base)
        if misfit is None and given.shape in ((), dtype.shape):
            return cast
    raise ValueError(f"the default of {name!r} must fit {dtype}, but is {default!r}")


def quoted(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    return ", ".join([*shown[:30], "..."] if len(shown) > 30 else shown) or "none"
