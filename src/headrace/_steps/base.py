"""What all steps share: the base class, and the checks of their usual arguments."""

import inspect
import math
import numbers
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from .. import _checks as checks
from .._errors import SourceError

LONGEST_SIDE = 2**24

Size = int | Sequence[int]

# Pillow's numbers and torchvision's names.
_INTERPOLATIONS = {
    0: "nearest",
    1: "lanczos",
    2: "bilinear",
    3: "bicubic",
    "nearest-exact": "nearest",
}
_LARGEST_FLOAT = 3.4028235e38  # as float32's is printed

_FILLED = ("image", "video", "tensor", "mask", "others", "boundingboxes", "keypoints")


class Step:
    """The base of all transforms. Its fields go to the rule of the same name in `native/steps`."""

    _is_random: ClassVar[bool] = True  # whether it takes one of a sample's random streams
    _moves: ClassVar[bool] = True  # whether it may change masks or boxes
    _nests: ClassVar[bool] = True  # whether RandomApply, RandomChoice and Views may contain it
    _only_8_bit: ClassVar[bool] = False  # whether it can't go with Decode(dtype="float32")
    _stands_for: tuple[str, ...] = ()  # the other libraries' transforms that it was made from

    @property
    def _takes_floats(self) -> bool:
        """Whether it may follow Normalize."""
        return False

    @property
    def _branches(self) -> tuple[tuple["Step", ...], ...]:
        return ()

    def _settle(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class WithProbability(Step):
    """The base of steps whose only argument is how likely they are to run."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._settle(p=checked_probability(self.p))


class Fill(NamedTuple):
    image: tuple[float, ...]
    mask: float


def field_is_taken(step: object, name: str) -> SourceError:
    return SourceError(
        f"{type(step).__name__} gives batches {name!r}, but the samples have that field too: give "
        "it another name, with the source's fields= or in a Map"
    )


def checked_steps(name: str, steps: object) -> tuple[Any, ...]:
    """Steps, and other libraries' transforms, which the loader translates. One needs no list."""
    if not callable(steps) and (not isinstance(steps, Iterable) or isinstance(steps, str)):
        raise TypeError(f"{name} must be a list of steps or a transform, not {steps!r}")
    listed = (steps,) if callable(steps) else tuple(steps)
    for step in listed:
        if isinstance(step, type):
            raise TypeError(f"{name} holds the class {step.__name__}: write {step.__name__}(...)")
        if not isinstance(step, Step):
            _check_transform(step)
    return listed


def _check_transform(transform: object) -> None:
    if not callable(transform):
        raise TypeError(f"{transform!r} is not one of Headrace's steps, nor a transform to call")
    if any(base.__module__.startswith("albumentations.") for base in type(transform).__mro__):
        raise TypeError(
            f"Albumentations' {type(transform).__name__} takes named arrays: call it in a Map, as "
            'in Map(lambda sample, rng: sample | transform(image=sample["image"]))'
        )
    try:
        inspect.signature(transform).bind(None)
    except ValueError:  # it is written in C, and has no signature
        pass
    except TypeError:
        raise TypeError(
            f"{transform!r} is not one of Headrace's steps, and can't be called with just an "
            "image: for a function of (sample, rng), use Map(fn)"
        ) from None


def checked_interpolation(
    given: Any,
    antialias: object = None,
    valid: Sequence[str] = ("bilinear", "bicubic", "lanczos", "nearest"),
) -> str:
    name = getattr(given, "value", given)
    if isinstance(name, int | str):
        name = _INTERPOLATIONS.get(name, name)
    checks.choice("interpolation", name if name in valid else given, valid)
    if antialias is not None and not checks.flag("antialias", antialias) and name != "nearest":
        warn_user("antialias=False is ignored: like Pillow, Headrace always antialiases")
    return str(name)


def checked_probability(p: object) -> float:
    if not 0 <= (probability := checks.real("p", p)) <= 1:
        raise ValueError(f"p must be a probability from 0 to 1, not {p!r}")
    return probability


def checked_bounds(name: str, given: object) -> tuple[float, float]:
    low, high = sorted(checks.reals(name, given, (2,)))
    if low < 0 or high == 0 or (name == "ratio" and low == 0):
        raise ValueError(f"{name} must be two positive numbers, not {given!r}")
    return low, high


def checked_numbers(
    name: str, given: object, counts: Sequence[int] | None, least: float, most: float
) -> tuple[float, ...]:
    values = checks.reals(name, given, counts)
    if min(values) < least or max(values) > most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {given!r}")
    return values


def checked_dtype(given: object, valid: Sequence[str]) -> str:
    """NumPy's and torch's types stand for their names."""
    name = getattr(given, "__name__", str(given)).removeprefix("torch.")
    return checks.choice("dtype", name, valid)


def warn_user(message: str) -> None:
    """The warning names the user's own line, however deep the check is that gives it."""
    frame, level = inspect.currentframe(), 1
    # A dataclass's __init__ has its module's globals, though it is in no file.
    while frame and frame.f_globals.get("__name__", "").startswith("headrace."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def warn_of_fractions(name: str, levels: Sequence[float]) -> None:
    if any(0 < level < 1 for level in levels):
        warn_user(f"{name} is in levels, up to 255: multiply {levels} by 255")


def checked_fill(given: object) -> Fill:
    """As in torchvision v2, a dict has a fill for each kind of input, and a number serves all."""
    image = mask = given
    if isinstance(given, Fill):
        image, mask = given.image or None, given.mask
    elif isinstance(given, Mapping):
        fills = {str(getattr(kind, "__name__", kind)).lower(): fill for kind, fill in given.items()}
        if not fills.keys() <= set(_FILLED):
            raise ValueError(f'the keys of fill must be "image", "mask" or "others", not {given!r}')
        image = next((fills[k] for k in ("image", "video", "tensor", "others") if k in fills), None)
        mask = fills.get("mask", fills.get("others"))
    levels = () if image is None else checks.values("fill", image, None)
    values = (0,) if mask is None else checks.values("fill", mask, None)
    return Fill(tuple(map(_fill_value, levels)), _fill_value(values[0]) if len(values) == 1 else 0)


def _fill_value(given: object) -> float:
    """Any float32, also NaN. The plan checks those of 8-bit images, and the engine a mask's."""
    if not isinstance(given, numbers.Real):
        raise TypeError(f"fill must be a number, not {given!r}")
    if math.isfinite(value := float(given)) and abs(value) > _LARGEST_FLOAT:
        raise ValueError(f"fill must fit float32, but is {given!r}")
    return int(value) if value.is_integer() and abs(value) < 2**32 else value
