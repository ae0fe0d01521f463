"""Steps that rotate, shear and tilt."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .. import _checks as checks
from .base import (
    LONGEST_SIDE,
    Step,
    checked_fill,
    checked_interpolation,
    checked_numbers,
    checked_probability,
)

_MOST = 1e6  # degrees, and times larger or smaller


def checked_warp_interpolation(given: object) -> str:
    return checked_interpolation(given, valid=("bilinear", "bicubic", "nearest"))


def checked_warp(interpolation: object, fill: object) -> dict[str, object]:
    return {"interpolation": checked_warp_interpolation(interpolation), "fill": checked_fill(fill)}


def _angles(name: str, given: object, counts: Sequence[int]) -> tuple[float, ...]:
    if len(checks.values(name, given, counts)) > 1:
        return checked_numbers(name, given, counts, -_MOST, _MOST)
    [most] = checked_numbers(name, given, (1,), 0, _MOST)
    return -most, most


def _pair(name: str, given: object, least: float, most: float) -> tuple[float, ...] | None:
    return None if given is None else checked_numbers(name, given, (2,), least, most)


@dataclass(frozen=True)
class RandomRotation(Step):
    """Turns anticlockwise by (least, most) `degrees`, or by up to one number either way.

    `center` is (x, y). With `expand`, the image grows to hold its corners.
    """

    degrees: float | Sequence[float]
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Any = 0

    def __post_init__(self) -> None:
        self._settle(
            degrees=_angles("degrees", self.degrees, (1, 2)),
            expand=checks.flag("expand", self.expand),
            center=_pair("center", self.center, -LONGEST_SIDE, LONGEST_SIDE),
            **checked_warp(self.interpolation, self.fill),
        )


@dataclass(frozen=True)
class RandomAffine(Step):
    """Shears, turns clockwise, scales and shifts, each by a random amount.

    `translate` is the most as a share of (width, height). `shear` is in degrees, like `degrees`;
    two more numbers shear vertically.
    """

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        shear = None if self.shear is None else _angles("shear", self.shear, (1, 2, 4))
        if shear and max(map(abs, shear)) >= 90:
            raise ValueError(f"shear must be less than 90 degrees either way, not {self.shear!r}")
        self._settle(
            degrees=_angles("degrees", self.degrees, (1, 2)),
            translate=_pair("translate", self.translate, 0, 1),
            scale=_pair("scale", self.scale, 1 / _MOST, _MOST),
            shear=shear,
            center=_pair("center", self.center, -LONGEST_SIDE, LONGEST_SIDE),
            **checked_warp(self.interpolation, self.fill),
        )


@dataclass(frozen=True)
class RandomPerspective(Step):
    """With probability `p`, moves each corner in by up to `distortion_scale` of half a side."""

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Any = 0

    def __post_init__(self) -> None:
        [scale] = checked_numbers("distortion_scale", self.distortion_scale, (1,), 0, 1)
        self._settle(
            distortion_scale=scale,
            p=checked_probability(self.p),
            **checked_warp(self.interpolation, self.fill),
        )
