"""Checks of users' arguments. Each returns the value in its plain form."""

import importlib
import math
import numbers
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

LARGEST_INT = 2**63 - 1


def integer(name: str, value: object, low: int, high: int = LARGEST_INT) -> int:
    wanted = f"an integer from {low}" + (f" to {high}" if high < LARGEST_INT else " up")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be {wanted}, not {value!r}")
    if not low <= int(value) <= high:
        limit = "" if int(value) < low or high < LARGEST_INT else f" to {high}"
        raise ValueError(f"{name} must be {wanted}{limit}, not {value!r}")
    return int(value)


def real(name: str, value: object) -> float:
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise TypeError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser().absolute()


def flag(name: str, value: object) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: T, valid: Collection[str]) -> T:
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"{name} must be {' or '.join(map(repr, valid))}, not {value!r}")
    return value


def values(name: str, given: Any, counts: Collection[int] | None) -> tuple[Any, ...]:
    """The items of a list, tuple, array or tensor. A lone value counts as one item.

    With None for `counts`, there may be any number but 0.
    """
    plain = given.tolist() if hasattr(given, "tolist") else given
    items = tuple(plain) if isinstance(plain, Iterable) and not isinstance(plain, str) else (plain,)
    if counts is None and not items:
        raise ValueError(f"{name} must have at least one value, not {given!r}")
    if counts is not None and len(items) not in counts:
        raise ValueError(f"{name} must have {' or '.join(map(str, counts))} values, not {given!r}")
    return items


def integers(
    name: str, given: object, counts: Collection[int], low: int, high: int
) -> tuple[int, ...]:
    return tuple(integer(name, value, low, high) for value in values(name, given, counts))


def reals(name: str, given: object, counts: Collection[int] | None) -> tuple[float, ...]:
    return tuple(real(name, value) for value in values(name, given, counts))


def import_extra(module: str, needed_for: str, package: str = "") -> ModuleType:
    """Imports what only some users install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise ModuleNotFoundError(
            f"{needed_for} needs the module {module}: pip install {package or module}", name=module
        ) from None
