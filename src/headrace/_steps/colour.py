"""Steps that change pixels' values and move nothing."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal

from .. import _checks as checks
from .base import (
    Size,
    Step,
    WithProbability,
    checked_bounds,
    checked_dtype,
    checked_numbers,
    checked_probability,
    warn_of_fractions,
)

_MOST_FACTOR = 1e6  # multiplied by a pixel value, it still fits 31 bits
_LONGEST_KERNEL = 9999


class _Colour(Step):
    _moves, _only_8_bit = False, True


@dataclass(frozen=True)
class ColorJitter(_Colour):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is (least, most), or one number: how far a factor may be from 1, or the hue's shift from 0.
    """

    brightness: float | Sequence[float] | None = None
    contrast: float | Sequence[float] | None = None
    saturation: float | Sequence[float] | None = None
    hue: float | Sequence[float] | None = None

    def __post_init__(self) -> None:
        self._settle(
            brightness=_jitter("brightness", self.brightness, 1, 0, _MOST_FACTOR),
            contrast=_jitter("contrast", self.contrast, 1, 0, _MOST_FACTOR),
            saturation=_jitter("saturation", self.saturation, 1, 0, _MOST_FACTOR),
            hue=_jitter("hue", self.hue, 0, -0.5, 0.5),
        )


def _jitter(
    name: str, given: object, neutral: float, least: float, most: float
) -> tuple[float, ...] | None:
    if given is None:
        return None
    if len(checks.values(name, given, (1, 2))) == 1:
        [reach] = checked_numbers(name, given, (1,), 0, most)
        given = max(neutral - reach, least), min(neutral + reach, most)
    low, high = checked_numbers(name, given, (2,), least, most)
    if low > high:
        raise ValueError(f"{name} must be (least, most), not {given!r}")
    return None if low == high == neutral else (low, high)


@dataclass(frozen=True)
class Grayscale(_Colour):
    """Makes 1 or 3 channels of each pixel's brightness, and drops alpha."""

    num_output_channels: int = 1

    _is_random = False

    def __post_init__(self) -> None:
        channels = checks.integer("num_output_channels", self.num_output_channels, 1, 3)
        if channels == 2:
            raise ValueError("num_output_channels must be 1 or 3, not 2")
        self._settle(num_output_channels=channels)


@dataclass(frozen=True)
class RandomGrayscale(_Colour, WithProbability):
    """With probability `p`, gives all channels the pixel's brightness."""

    p: float = 0.1


@dataclass(frozen=True)
class RandomSolarize(_Colour):
    """With probability `p`, inverts the levels from `threshold` up to 255."""

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        [threshold] = checked_numbers("threshold", self.threshold, (1,), 0, 255)
        warn_of_fractions("threshold", [threshold])
        self._settle(threshold=threshold, p=checked_probability(self.p))


@dataclass(frozen=True)
class RandomPosterize(_Colour):
    """With probability `p`, keeps only the highest `bits` of each level."""

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._settle(bits=checks.integer("bits", self.bits, 0, 8), p=checked_probability(self.p))


@dataclass(frozen=True)
class RandomEqualize(_Colour, WithProbability):
    """With probability `p`, flattens each channel's histogram."""


@dataclass(frozen=True)
class RandomAutocontrast(_Colour, WithProbability):
    """With probability `p`, stretches each channel to go from 0 to 255."""


@dataclass(frozen=True)
class RandomInvert(_Colour, WithProbability):
    """With probability `p`, takes each level from 255."""


@dataclass(frozen=True)
class RandomAdjustSharpness(_Colour):
    """With probability `p`, sharpens by a `sharpness_factor` above 1, or smooths by one below."""

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        [factor] = checked_numbers("sharpness_factor", self.sharpness_factor, (1,), 0, _MOST_FACTOR)
        self._settle(sharpness_factor=factor, p=checked_probability(self.p))


@dataclass(frozen=True)
class GaussianBlur(_Colour):
    """Blurs with a random `sigma`. `kernel_size` is one odd number, or (width, height)."""

    kernel_size: Size
    sigma: float | Sequence[float] = (0.1, 2.0)

    _only_8_bit = False

    def __post_init__(self) -> None:
        sides = checks.integers("kernel_size", self.kernel_size, (1, 2), 1, _LONGEST_KERNEL)
        if not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size!r}")
        sigmas = checks.reals("sigma", self.sigma, (1, 2))
        if not 0 < sigmas[0] <= sigmas[-1]:
            raise ValueError(f"sigma must be positive, and (least, most), not {self.sigma!r}")
        self._settle(kernel_size=(sides[0], sides[-1]), sigma=(sigmas[0], sigmas[-1]))


@dataclass(frozen=True)
class RandomErasing(_Colour):
    """With probability `p`, paints over a patch of random area (`scale`) and height-to-width ratio.

    `value` is like the image's values before Normalize, and a normalized one after it. "random" is
    noise: uniform in levels, or standard normal in floats. `inplace` makes no difference.
    """

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | Literal["random"] = 0.0
    inplace: bool = False

    _takes_floats, _only_8_bit = True, False

    def __post_init__(self) -> None:
        self._settle(
            p=checked_probability(self.p),
            scale=checked_numbers("scale", checked_bounds("scale", self.scale), (2,), 0, 1),
            ratio=checked_bounds("ratio", self.ratio),
            value=checks.choice("value", self.value, ("random",))
            if isinstance(self.value, str)
            else _floats("value", self.value),
            inplace=checks.flag("inplace", self.inplace),
        )


@dataclass(frozen=True)
class Normalize(_Colour):
    """Gives (level / 255 - mean) / std, or (value - mean) / std for an image decoded as floats.

    The defaults are ImageNet's, and `inplace` is ignored.
    """

    mean: float | Sequence[float] = (0.485, 0.456, 0.406)
    std: float | Sequence[float] = (0.229, 0.224, 0.225)
    inplace: bool = field(default=False, repr=False)
    _: KW_ONLY
    dtype: Any = "float32"

    _is_random = _nests = _only_8_bit = False

    def __post_init__(self) -> None:
        mean, std = _floats("mean", self.mean), _floats("std", self.std)
        if len(mean) != len(std) and min(len(mean), len(std)) > 1:
            raise ValueError(f"mean {mean} and std {std} must have as many values, or one")
        if 0 in std:
            raise ValueError(f"std must not be zero, but is {self.std!r}")
        dtype = checked_dtype(self.dtype, ("float32", "float16", "bfloat16"))
        self._settle(mean=mean, std=std, dtype=dtype)


def _floats(name: str, given: object) -> tuple[float, ...]:
    return checked_numbers(name, given, None, -1e38, 1e38)
