"""The step that gives each batch one of several sizes. `_sampling/buckets.py` groups the order."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from typing import Any

from .. import _checks as checks
from .base import LONGEST_SIDE, Step, checked_interpolation
from .cropping import RandomHorizontalFlip, RandomVerticalFlip, SanitizeBoundingBoxes
from .fused import all_steps
from .policies import AutoAugment, RandAugment, TrivialAugmentWide
from .variants import TimmOperation, TimmRandAugment
from .warping import RandomAffine, RandomPerspective, RandomRotation

FIELDS = ("original_size", "crop_top_left")  # that a batch gains
NO_LISTS = (
    "Buckets takes one image of each sample, and not a list of them: make each image a sample"
)

_KEEP_SIZE = (
    *(RandomHorizontalFlip, RandomVerticalFlip, RandomAffine, RandomPerspective),
    *(AutoAugment, RandAugment, TrivialAugmentWide, TimmOperation, TimmRandAugment),
    SanitizeBoundingBoxes,
)


@dataclass(frozen=True)
class Buckets(Step):
    """Resizes each image to cover the (height, width) of the nearest aspect ratio, and crops it.

    The loader groups its order, so that each training step has one size on all ranks. Batches get
    "original_size" as (height, width), and "crop_top_left" in the resized image. Without
    `random_crop`, it keeps the middle.
    """

    sizes: Sequence[Sequence[int]]
    _: KW_ONLY
    interpolation: Any = "bilinear"
    random_crop: bool = True

    _nests = False

    def __post_init__(self) -> None:
        self._settle(
            sizes=_checked_sizes(self.sizes),
            interpolation=checked_interpolation(self.interpolation),
            random_crop=checks.flag("random_crop", self.random_crop),
        )


def _checked_sizes(given: Any) -> tuple[tuple[int, ...], ...]:
    listed = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(size, Iterable) and not isinstance(size, str) for size in listed):
        raise TypeError(f"sizes must be a list of (height, width), not {given!r}")
    if not listed:
        raise ValueError("sizes must not be empty")
    by_ratio: dict[Fraction, tuple[int, ...]] = {}
    for item in listed:
        size = checks.integers("a size (height, width)", item, (2,), 1, LONGEST_SIDE)
        if (first := by_ratio.setdefault(Fraction(*size), size)) != size:
            raise ValueError(
                f"the sizes {first} and {size} have the same aspect ratio, so one would get no "
                "image: leave it out, or make a loader for each resolution"
            )
    return tuple(by_ratio.values())


def find_buckets(steps: Sequence[Step]) -> Buckets | None:
    """The one among all of a loader's steps. Raises if it can't work where it is."""
    found = [(at, step) for at, step in enumerate(steps) if isinstance(step, Buckets)]
    if not found:
        return None
    (at, buckets), *others = found
    if others:
        raise ValueError("Buckets must come once: give it all the sizes")
    for step in all_steps(steps[:at]):
        keeps_size = isinstance(step, _KEEP_SIZE) or not step._moves
        if not (keeps_size or (isinstance(step, RandomRotation) and not step.expand)):
            raise ValueError(
                f"Buckets goes by the size of the stored image, which {type(step).__name__} "
                "would change: put that after Buckets, or leave it out"
            )
    return buckets
