"""The steps. Names, arguments and geometry are those of `torchvision.transforms.v2`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from . import _checks as checks

MAX_PIXELS = 250_000_000
_LONGEST_SIDE = 2**24

Sample = dict[str, Any]
Size = int | Sequence[int]

# Pillow's numbers and torchvision's names.
_INTERPOLATIONS = {0: "nearest", 2: "bilinear", 3: "bicubic", "nearest-exact": "nearest"}


class Step:
    def _settle(self, **checked: object) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def _sides(size: object) -> tuple[int, ...]:
    sides = checks.values("size", size, (1, 2))
    return tuple(checks.integer("size", side, 1, _LONGEST_SIDE) for side in sides)


def _height_and_width(size: object) -> tuple[int, int]:
    sides = _sides(size)
    return sides[0], sides[-1]


def _interpolation(given: Any, antialias: object) -> str:
    name = getattr(given, "value", given)
    if isinstance(name, int | str):
        name = _INTERPOLATIONS.get(name, name)
    valid = ("bilinear", "bicubic", "nearest")
    checks.choice("interpolation", name if name in valid else given, valid)
    if antialias is not None and not checks.flag("antialias", antialias) and name != "nearest":
        message = "antialias=False is ignored: like Pillow, Headrace always antialiases"
        warnings.warn(message, stacklevel=4)
    return str(name)


def _bounds(name: str, given: object) -> tuple[float, float]:
    low, high = sorted(checks.real(name, bound) for bound in checks.values(name, given, (2,)))
    if low < 0 or high == 0 or (name == "ratio" and low == 0):
        raise ValueError(f"{name} must be two positive numbers, not {given!r}")
    return low, high


def _fill(given: object) -> tuple[int, ...]:
    if isinstance(given, Mapping):  # v2's form, with a fill for each kind of input
        by_name = {getattr(kind, "__name__", kind): fill for kind, fill in given.items()}
        given = by_name.get("Image", by_name.get("Tensor", by_name.get("others")))
    levels = checks.values("fill", 0 if given is None else given, (1, 2, 3, 4))
    return tuple(checks.integer("fill", int(checks.real("fill", n)), 0, 255) for n in levels)


@dataclass(frozen=True, kw_only=True)
class Decode(Step):
    """Turns bytes into pixels. The first step that needs pixels implies it.

    `mode` is "RGB" or "L" (grey), and `exif` applies the stored orientation. An image of more than
    `max_pixels` is refused from its header.
    """

    mode: Literal["RGB", "L"] = "RGB"
    exif: bool = True
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        self._settle(
            mode=checks.choice("mode", self.mode, ("RGB", "L")),
            exif=checks.flag("exif", self.exif),
            max_pixels=checks.integer("max_pixels", self.max_pixels, 1),
        )


@dataclass(frozen=True)
class Resize(Step):
    """Resizes to (height, width), or the shorter side to one number.

    `max_size` limits the longer side; with `size=None` it is the longer side.
    """

    size: Size | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        sides = () if self.size is None else _sides(self.size)
        if len(sides) == 2 and self.max_size is not None:
            raise ValueError(f"max_size needs a size that is one number or None, not {self.size!r}")
        if not sides or self.max_size is not None:
            least = sides[0] + 1 if sides else 1
            self._settle(max_size=checks.integer("max_size", self.max_size, least, _LONGEST_SIDE))
        self._settle(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=_interpolation(self.interpolation, self.antialias),
        )


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keeps the middle. An image that is too small is padded with black."""

    size: Size

    def __post_init__(self) -> None:
        self._settle(size=_height_and_width(self.size))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Pads, then keeps a window at a random place.

    `padding` is one number, (left and right, top and bottom), or (left, top, right, bottom).
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: Literal["constant", "edge", "reflect", "symmetric"] = "constant"

    def __post_init__(self) -> None:
        given = checks.values("padding", 0 if self.padding is None else self.padding, (1, 2, 4))
        sides = [checks.integer("padding", n, -_LONGEST_SIDE, _LONGEST_SIDE) for n in given]
        modes = ("constant", "edge", "reflect", "symmetric")
        self._settle(
            size=_height_and_width(self.size),
            padding=tuple((sides * 4)[:4]) if any(sides) else None,
            pad_if_needed=checks.flag("pad_if_needed", self.pad_if_needed),
            fill=_fill(self.fill),
            padding_mode=checks.choice("padding_mode", self.padding_mode, modes),
        )


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Resizes a window of random area (`scale`) and width-to-height `ratio`.

    If none fits in `attempts` draws, it takes the middle.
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
            size=_height_and_width(self.size),
            scale=_bounds("scale", self.scale),
            ratio=_bounds("ratio", self.ratio),
            interpolation=_interpolation(self.interpolation, self.antialias),
            attempts=checks.integer("attempts", self.attempts, 0, 1_000_000),
        )


@dataclass(frozen=True)
class _RandomFlip(Step):
    p: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= checks.real("p", self.p) <= 1:
            raise ValueError(f"p must be a probability from 0 to 1, not {self.p!r}")
        self._settle(p=float(self.p))


@dataclass(frozen=True)
class RandomHorizontalFlip(_RandomFlip):
    """Swaps left and right with probability `p`."""


@dataclass(frozen=True)
class RandomVerticalFlip(_RandomFlip):
    """Swaps top and bottom with probability `p`."""


@dataclass(frozen=True)
class Normalize(Step):
    """Gives (level / 255 - mean) / std. The defaults are ImageNet's."""

    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)
    _: KW_ONLY
    dtype: Any = "float32"

    def __post_init__(self) -> None:
        mean, std = (
            tuple(checks.real(name, n) for n in checks.values(name, given, (1, 2, 3, 4)))
            for name, given in (("mean", self.mean), ("std", self.std))
        )
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            raise ValueError(f"mean {mean} and std {std} must have as many values, or one")
        if 0 in std:
            raise ValueError(f"std must not be zero, but is {self.std!r}")
        if max(mean) > 1 and max(std) > 1:
            message = f"Normalize works on the 0-1 scale: divide mean {mean} and std {std} by 255"
            warnings.warn(message, stacklevel=3)
        # NumPy's and torch's types stand for their names.
        dtype = getattr(self.dtype, "__name__", str(self.dtype)).removeprefix("torch.")
        dtype = checks.choice("dtype", dtype, ("float32", "float16", "bfloat16"))
        self._settle(mean=mean, std=std, dtype=dtype)


@dataclass(frozen=True)
class Map(Step):
    """Calls `fn(sample, rng)`, which returns the sample, from several threads.

    The image is an (H, W, C) array, or with `decode=False` as stored. `rng` is seeded for this
    sample and epoch.
    """

    fn: Callable[[Sample, np.random.Generator], Sample]
    _: KW_ONLY
    decode: bool = True

    def __post_init__(self) -> None:
        if not callable(self.fn):
            raise TypeError(f"fn must be a function of (sample, rng), not {self.fn!r}")
        self._settle(decode=checks.flag("decode", self.decode))
