"""Steps that are fused into one pass over the image: crops, flips, padding and resizing."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from .. import _checks as checks
from .base import (
    LONGEST_SIDE,
    Size,
    Step,
    WithProbability,
    checked_bounds,
    checked_fill,
    checked_interpolation,
    checked_numbers,
)
from .stages import field_names

PaddingMode = Literal["constant", "edge", "reflect", "symmetric"]


def _sides(size: object) -> tuple[int, ...]:
    return checks.integers("size", size, (1, 2), 1, LONGEST_SIDE)


def checked_size(size: object) -> tuple[int, int]:
    sides = _sides(size)
    return sides[0], sides[-1]


def _padding(given: object) -> tuple[int, ...]:
    numbers = checks.integers("padding", given, (1, 2, 4), -LONGEST_SIDE, LONGEST_SIDE)
    return (numbers * 4)[:4]


def checked_padding_mode(given: str) -> str:
    return checks.choice("padding_mode", given, get_args(PaddingMode))


@dataclass(frozen=True)
class Region(Step):
    """The crop of `decode()`."""

    top: int
    left: int
    height: int
    width: int

    def __post_init__(self) -> None:
        for name, least in {"top": 0, "left": 0, "height": 1, "width": 1}.items():
            checks.integer(f"region's {name}", getattr(self, name), least, 2**29)


@dataclass(frozen=True)
class Resize(Step):
    """Resizes to (height, width), or the shorter side to one number.

    `max_size` limits the longer side; with `size=None` it is the longer side.
    """

    size: Size | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    _is_random = False

    def __post_init__(self) -> None:
        sides = () if self.size is None else _sides(self.size)
        if len(sides) == 2 and self.max_size is not None:
            raise ValueError(f"max_size needs a size that is one number or None, not {self.size!r}")
        if not sides or self.max_size is not None:
            least = sides[0] + 1 if sides else 1
            self._settle(max_size=checks.integer("max_size", self.max_size, least, LONGEST_SIDE))
        self._settle(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=checked_interpolation(self.interpolation, self.antialias),
        )


@dataclass(frozen=True)
class RandomResize(Step):
    """Resizes the shorter side to a length from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        least = checks.integer("min_size", self.min_size, 1, LONGEST_SIDE)
        self._settle(
            min_size=least,
            max_size=checks.integer("max_size", self.max_size, least + 1, LONGEST_SIDE),
            interpolation=checked_interpolation(self.interpolation, self.antialias),
        )


@dataclass(frozen=True)
class Pad(Step):
    """Adds a border. A negative one crops.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    """

    padding: Size
    fill: Any = 0
    padding_mode: PaddingMode = "constant"

    _is_random = False

    def __post_init__(self) -> None:
        self._settle(
            padding=_padding(self.padding),
            fill=checked_fill(self.fill),
            padding_mode=checked_padding_mode(self.padding_mode),
        )


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keeps the middle. An image that is too small is padded with black."""

    size: Size

    _is_random = False
    _takes_floats = True

    def __post_init__(self) -> None:
        self._settle(size=checked_size(self.size))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pads as `Pad` does, then keeps a window at a random position."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: PaddingMode = "constant"

    @property
    def _takes_floats(self) -> bool:
        return not (self.padding or self.pad_if_needed)

    def __post_init__(self) -> None:
        sides = _padding(0 if self.padding is None else self.padding)
        self._settle(
            size=checked_size(self.size),
            padding=sides if any(sides) else None,
            pad_if_needed=checks.flag("pad_if_needed", self.pad_if_needed),
            fill=checked_fill(self.fill),
            padding_mode=checked_padding_mode(self.padding_mode),
        )


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Resizes a window of random area (`scale`) and width-to-height `ratio`.

    If no window fits in `attempts` tries, it takes the middle.
    """

    size: Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True
    _: KW_ONLY
    attempts: int = 10

    def __post_init__(self) -> None:
        self._settle(
            size=checked_size(self.size),
            scale=checked_bounds("scale", self.scale),
            ratio=checked_bounds("ratio", self.ratio),
            interpolation=checked_interpolation(self.interpolation, self.antialias),
            attempts=checks.integer("attempts", self.attempts, 0, 1_000_000),
        )


class _RandomFlip(WithProbability):
    _takes_floats = True


@dataclass(frozen=True)
class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right with probability `p`."""


@dataclass(frozen=True)
class RandomVerticalFlip(_RandomFlip):
    """Swaps top and bottom with probability `p`."""


@dataclass(frozen=True)
class SanitizeBoundingBoxes(Step):
    """Drops the boxes that have become too small, and their labels.

    `labels_getter` is "default" for the field "labels" (or else the first whose name holds
    "label"), None, names of fields, or a function that picks their values from a sample.
    """

    min_size: float = 1.0
    min_area: float = 1.0
    labels_getter: Any = "default"

    _is_random = False
    _takes_floats = True

    def __post_init__(self) -> None:
        for name in ("min_size", "min_area"):
            self._settle(**{name: checked_numbers(name, getattr(self, name), (1,), 1, 2**62)[0]})
        getter = self.labels_getter
        if not (callable(getter) or getter is None or getter == "default"):
            self._settle(labels_getter=field_names("labels_getter", getter))
