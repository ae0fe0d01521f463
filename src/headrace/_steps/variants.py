"""Steps that are not public: what other libraries' transforms become where ours would differ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from .. import _checks as checks
from .base import LONGEST_SIDE, Step, checked_fill, checked_numbers, checked_probability
from .colour import RandomErasing
from .policies import MOST_OPERATIONS, Steps
from .warping import checked_warp_interpolation

_MOST_MAGNITUDE = 1000


@dataclass(frozen=True)
class AsPillow(Step):
    """Runs `transforms` with the arithmetic that torchvision has for Pillow's images.

    They get the random values that they would get without it. Pillow turns a hue in steps of 8
    bits; without `with_hue`, that is done as for tensors.
    """

    transforms: Sequence[Step]
    with_hue: bool = True

    _is_random, _takes_floats, _moves = False, True, False

    def __post_init__(self) -> None:
        steps = tuple(self.transforms)
        for step in steps:
            if not isinstance(step, Step) or not step._nests:
                raise ValueError(f"AsPillow can't hold {step!r}: put that outside it")
        self._settle(transforms=steps)

    def __repr__(self) -> str:
        return f"AsPillow({', '.join(map(repr, self.transforms))})"

    @property
    def _branches(self) -> tuple[Steps, ...]:
        return (tuple(self.transforms),)


@dataclass(frozen=True)
class TimmOperation(Step):
    """With probability `p`, one of the operations in timm's policies, with Pillow's arithmetic.

    `magnitude` is on timm's scale, where 10 is the usual most. It gets normal noise of
    `magnitude_std`, or is uniform from 0 if that is infinite, and is then clipped to
    `magnitude_max`. A shift of magnitude 10 is `translate_pixels`, or in the operations that end
    in "Rel" `translate_share` of the side. A warp takes one of `interpolations` at random.
    """

    NAMES: ClassVar[frozenset[str]] = frozenset(
        {"AutoContrast", "Equalize", "Invert", "PosterizeOriginal", "SolarizeAdd", "Desaturate"}
        | {"GaussianBlur", "GaussianBlurRand", "Rotate", "ShearX", "ShearY"}
        | {"TranslateX", "TranslateY", "TranslateXRel", "TranslateYRel"}
        | {
            name + ending
            for name in ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
            for ending in ("", "Increasing")
        }
    )

    name: str
    p: float = 0.5
    magnitude: float = 10
    magnitude_std: float = 0
    magnitude_max: float | None = None
    translate_pixels: float = 250
    translate_share: float = 0.45
    interpolations: Sequence[Any] = ("bilinear", "bicubic")
    fill: Any = 128

    _only_8_bit = True

    def __post_init__(self) -> None:
        def number(name: str, given: object, most: float = _MOST_MAGNITUDE) -> float:
            return checked_numbers(name, given, (1,), 0, most)[0]

        if not self.interpolations:
            raise ValueError("interpolations must not be empty")
        std = self.magnitude_std
        self._settle(
            name=checks.choice("name", self.name, sorted(self.NAMES)),
            p=checked_probability(self.p),
            magnitude=number("magnitude", self.magnitude),
            magnitude_std=std if std == math.inf else number("magnitude_std", std),
            magnitude_max=number("magnitude_max", self.magnitude_max or 10),
            translate_pixels=number("translate_pixels", self.translate_pixels, LONGEST_SIDE),
            translate_share=number("translate_share", self.translate_share),
            interpolations=tuple(map(checked_warp_interpolation, self.interpolations)),
            fill=checked_fill(self.fill),
        )

    def __repr__(self) -> str:
        return f"TimmOperation({self.name!r}, {self._strength})"

    @property
    def _strength(self) -> str:
        noise = f", magnitude_std={self.magnitude_std:g}" if self.magnitude_std else ""
        return f"p={self.p:g}, magnitude={self.magnitude:g}{noise}"


@dataclass(frozen=True)
class TimmRandAugment(Step):
    """Runs `num_layers` of `operations`. With `weights`, it chooses none of them twice."""

    operations: Sequence[TimmOperation]
    num_layers: int = 2
    weights: Sequence[float] | None = None

    _only_8_bit = True

    def __post_init__(self) -> None:
        operations = tuple(self.operations)
        if not operations or not all(isinstance(step, TimmOperation) for step in operations):
            raise ValueError(f"operations must be some TimmOperations, not {self.operations!r}")
        weights, most = None, MOST_OPERATIONS
        if self.weights is not None:
            weights = checked_numbers("weights", self.weights, (len(operations),), 0, 1e100)
            most = sum(weight > 0 for weight in weights)
        layers = checks.integer("num_layers", self.num_layers, 0, most)
        self._settle(operations=operations, num_layers=layers, weights=weights)

    def __repr__(self) -> str:
        kind = "weighted operations" if self.weights else "operations"
        strengths = {operation._strength for operation in self.operations}
        shared = f", {strengths.pop()}" if len(strengths) == 1 else ""
        return f"TimmRandAugment({self.num_layers} of {len(self.operations)} {kind}{shared})"

    @property
    def _branches(self) -> tuple[Steps, ...]:
        return (tuple(self.operations),)


@dataclass(frozen=True)
class TimmErasing(RandomErasing):
    """Erases (least, most) `count` patches, which share the area of `scale`.

    Without `per_pixel`, a `value` of "random" is one colour for each patch.
    """

    count: Sequence[int] = (1, 1)
    per_pixel: bool = True

    _only_8_bit = True

    def __post_init__(self) -> None:
        super().__post_init__()
        least, most = checks.integers("count", self.count, (2,), 0, MOST_OPERATIONS)
        if least > most:
            raise ValueError(f"count must be (least, most), not {self.count!r}")
        self._settle(count=(least, most), per_pixel=checks.flag("per_pixel", self.per_pixel))
