"""The geometry of detection and vision-language models."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from .. import _checks as checks
from .base import (
    LONGEST_SIDE,
    Fill,
    Size,
    Step,
    checked_bounds,
    checked_fill,
    checked_interpolation,
    checked_numbers,
    checked_probability,
)
from .cropping import checked_size

GREY = 114
_LEAST_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class Letterbox(Step):
    """Resizes to fit within `size`, keeping the aspect ratio, and pads to it on both sides.

    A level or a colour as `fill` is for the image, and masks get 0. A dict can set both.
    """

    size: Size
    fill: Any = GREY

    _is_random = False

    def __post_init__(self) -> None:
        given = self.fill
        fill = checked_fill(given if isinstance(given, Mapping | Fill) else {"image": given})
        if isinstance(given, Mapping) and not fill.image:
            fill = fill._replace(image=(GREY,))
        self._settle(size=checked_size(self.size), fill=fill)


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """With probability `p`, puts the image anywhere on a canvas `side_range` times as long."""

    fill: Any = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        low, high = checked_numbers("side_range", self.side_range, (2,), 1, LONGEST_SIDE)
        if low > high:
            raise ValueError(f"side_range must be (low, high), not {self.side_range!r}")
        self._settle(
            fill=checked_fill(self.fill), side_range=(low, high), p=checked_probability(self.p)
        )


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """SSD's crop: a window that holds a box's centre and overlaps that box enough.

    The least intersection over union is drawn from `sampler_options`, where 1 keeps the whole
    image, and drawn again after `trials` windows. Boxes whose centre is outside become zeros, for
    `SanitizeBoundingBoxes` to drop. An image without boxes, or where no window fits, stays whole.
    """

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Sequence[float] | None = None
    trials: int = 40

    _takes_floats = True

    def __post_init__(self) -> None:
        for name, most in {"scale": 1, "aspect_ratio": 2**62}.items():
            [low] = checked_numbers(f"min_{name}", getattr(self, f"min_{name}"), (1,), 0, most)
            [high] = checked_numbers(f"max_{name}", getattr(self, f"max_{name}"), (1,), low, most)
            self._settle(**{f"min_{name}": low, f"max_{name}": high})
        given = _LEAST_OVERLAPS if self.sampler_options is None else self.sampler_options
        options = checks.values("sampler_options", given, None)
        self._settle(
            sampler_options=tuple(checks.real("sampler_options", one) for one in options),
            trials=checks.integer("trials", self.trials, 1, 100_000),
        )


@dataclass(frozen=True)
class ScaleJitter(Step):
    """Resizes to fit within `target_size`, times a factor from `scale_range`.

    As in torchvision, the first number of `target_size` limits the width.
    """

    target_size: Size
    scale_range: Sequence[float] = (0.1, 2.0)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        sides = checks.integers("target_size", self.target_size, (1, 2), 1, LONGEST_SIDE)
        self._settle(
            target_size=(sides[0], sides[-1]),
            scale_range=checked_bounds("scale_range", self.scale_range),
            interpolation=checked_interpolation(self.interpolation, self.antialias),
        )


@dataclass(frozen=True)
class RandomShortestSize(Step):
    """Resizes the shorter side to one of `min_size`, or to less if `max_size` limits the longer."""

    min_size: Size
    max_size: int | None = None
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        if self.max_size is not None:
            self._settle(max_size=checks.integer("max_size", self.max_size, 1))
        choices = checks.values("min_size", self.min_size, None)
        self._settle(
            min_size=tuple(checks.integer("min_size", one, 1, LONGEST_SIDE) for one in choices),
            interpolation=checked_interpolation(self.interpolation, self.antialias),
        )


@dataclass(frozen=True)
class ResizeToPatches(Step):
    """Rounds both sides to multiples of `patch`, within a budget of pixels, as Qwen-VL does.

    For Qwen2-VL `patch` is 28: the model merges 2 x 2 patches of 14 pixels.
    """

    patch: int
    _: KW_ONLY
    min_pixels: int
    max_pixels: int
    interpolation: Any = "bicubic"

    _is_random = False

    def __post_init__(self) -> None:
        least = checks.integer("min_pixels", self.min_pixels, 1)
        self._settle(
            patch=checks.integer("patch", self.patch, 1, LONGEST_SIDE),
            min_pixels=least,
            max_pixels=checks.integer("max_pixels", self.max_pixels, least),
            interpolation=checked_interpolation(self.interpolation),
        )
