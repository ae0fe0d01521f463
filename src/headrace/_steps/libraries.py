"""Geometry that only other libraries' transforms have. These steps are not public."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import _checks as checks
from .base import Size, Step, checked_bounds, checked_fill, checked_interpolation
from .cropping import PaddingMode, checked_padding_mode, checked_size


@dataclass(frozen=True)
class _CropOrPad(Step):
    size: Size
    fill: Any = 0
    padding_mode: PaddingMode = "constant"

    def __post_init__(self) -> None:
        self._settle(
            size=checked_size(self.size),
            fill=checked_fill(self.fill),
            padding_mode=checked_padding_mode(self.padding_mode),
        )


@dataclass(frozen=True)
class CenterCropOrPad(_CropOrPad):
    """`CenterCrop` with any border, and with each library's way to split an odd number of pixels.

    Args:
        rounds_down: the window's corner is rounded down, and not to the even neighbour.
        pads_start: the odd pixel of padding goes to the top or left, and not to the other side.
    """

    rounds_down: bool = False
    pads_start: bool = False

    _is_random = False


@dataclass(frozen=True)
class RandomCropOrPad(_CropOrPad):
    """In each direction, crops or pads to `size` at a random position."""


@dataclass(frozen=True)
class ResizeKeepRatio(Step):
    """Resizes to cover `size` if `longest` is 0, or to fit within it if 1. Sides are rounded.

    With probability `scale_p` both sides are then multiplied by a factor from `scale`, or with
    `scales_area` divided by its root. With probability `ratio_p` their ratio changes by `ratio`.
    """

    size: Size
    longest: float = 0.0
    interpolation: Any = "bilinear"
    scale_p: float = 0.0
    scale: Sequence[float] = (1.0, 1.0)
    scales_area: bool = False
    ratio_p: float = 0.0
    ratio: Sequence[float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        if not 0 <= checks.real("longest", self.longest) <= 1:
            raise ValueError(f"longest must be from 0 to 1, not {self.longest!r}")
        self._settle(
            size=checked_size(self.size),
            interpolation=checked_interpolation(self.interpolation),
            scale=checked_bounds("scale", self.scale),
            ratio=checked_bounds("ratio", self.ratio),
        )
