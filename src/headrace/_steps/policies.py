"""Steps that choose among other operations, or hold other steps."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import _checks as checks
from .base import Step, checked_numbers, checked_probability, checked_steps
from .colour import Normalize
from .warping import checked_warp

Steps = tuple[Step, ...]

_MOST_BINS = 2**20
MOST_OPERATIONS = 1000


def _held(holder: Step, name: str, given: object, also: tuple[type, ...] = ()) -> Steps:
    steps = checked_steps(name, given)
    for step in steps:
        if isinstance(step, Step) and not step._nests and not isinstance(step, also):
            raise ValueError(f"{type(holder).__name__} can't hold {step!r}: put that outside it")
    return steps


def _some(name: str, given: object) -> list[Any]:
    if callable(given):  # another library's transform
        return [given]
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise TypeError(f"{name} must be a list of steps, not {given!r}")
    if not (items := list(given)):
        raise ValueError(f"{name} must not be empty")
    return items


@dataclass(frozen=True)
class RandomApply(Step):
    """With probability `p`, runs all of `transforms`."""

    transforms: Sequence[Any]
    p: float = 0.5

    _takes_floats, _moves = True, False

    def __post_init__(self) -> None:
        steps = _held(self, "transforms", _some("transforms", self.transforms))
        self._settle(transforms=steps, p=checked_probability(self.p))

    @property
    def _branches(self) -> tuple[Steps, ...]:
        return (tuple(self.transforms),)


@dataclass(frozen=True)
class RandomChoice(Step):
    """Runs one of `transforms`, each a step or a list of steps, in proportion to `p`."""

    transforms: Sequence[Any]
    p: Sequence[float] | None = None

    _takes_floats, _moves = True, False

    def __post_init__(self) -> None:
        choices = tuple(
            _held(self, "transforms", choice if isinstance(choice, list | tuple) else [choice])
            for choice in _some("transforms", self.transforms)
        )
        given = [1] * len(choices) if self.p is None else self.p
        weights = checked_numbers("p", given, (len(choices),), 0, 1e100)
        if not any(weights):
            raise ValueError(f"p must not be all zeros, but is {self.p!r}")
        self._settle(transforms=choices, p=weights)

    @property
    def _branches(self) -> tuple[Steps, ...]:
        return tuple(choice for choice in self.transforms if isinstance(choice, tuple))


@dataclass(frozen=True)
class TrivialAugmentWide(Step):
    """One of 14 operations, at a random magnitude (Müller and Hutter, 2021)."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    _only_8_bit = True

    def __post_init__(self) -> None:
        bins = checks.integer("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        self._settle(num_magnitude_bins=bins, **checked_warp(self.interpolation, self.fill))


@dataclass(frozen=True)
class RandAugment(Step):
    """`num_ops` of 14 operations, at one `magnitude` (Cubuk and others, 2020)."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    _only_8_bit = True

    def __post_init__(self) -> None:
        bins = checks.integer("num_magnitude_bins", self.num_magnitude_bins, 2, _MOST_BINS)
        self._settle(
            num_ops=checks.integer("num_ops", self.num_ops, 0, MOST_OPERATIONS),
            magnitude=checks.integer("magnitude", self.magnitude, 0, bins - 1),
            num_magnitude_bins=bins,
            **checked_warp(self.interpolation, self.fill),
        )


@dataclass(frozen=True)
class AutoAugment(Step):
    """One of the 25 pairs of operations that were learned on a data set (Cubuk and others, 2019).

    `policy` is "imagenet", "cifar10" or "svhn", or torchvision's `AutoAugmentPolicy`.
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Any = None

    _only_8_bit = True

    def __post_init__(self) -> None:
        name = getattr(self.policy, "value", self.policy)
        self._settle(
            policy=checks.choice("policy", name, ("imagenet", "cifar10", "svhn")),
            **checked_warp(self.interpolation, self.fill),
        )


@dataclass(frozen=True)
class Views(Step):
    """Makes several images of each sample from one decoding, each with its own random values.

    In place of "image", a batch has each name: an array for a list of steps, and a list of arrays
    for a list of such lists. Views share the random values of earlier steps, but not of later ones.
    """

    views: Mapping[str, Any] = field(hash=False)

    _nests = False

    def __post_init__(self) -> None:
        if not isinstance(self.views, Mapping) or not self.views:
            raise TypeError(f'views must be like {{"global": [steps, steps]}}, not {self.views!r}')
        self._settle(views={name: self._checked(name, given) for name, given in self.views.items()})

    def _checked(self, name: object, given: object) -> Steps | tuple[Steps, ...]:
        if not isinstance(name, str) or name.startswith("_"):
            raise ValueError(f"a view's name must be text that doesn't start with _, not {name!r}")
        subject = f"the view {name!r}"
        items = [] if given in ([], ()) else _some(subject, given)
        if len(items) > 1 and all(
            item is items[0] and not isinstance(item, Sequence) for item in items
        ):
            message = f"{subject} runs one step {len(items)} times: for so many views, use [[step]]"
            warnings.warn(message, stacklevel=5)
        if items and all(isinstance(item, list | tuple) for item in items):
            return tuple(_held(self, subject, steps, (Normalize,)) for steps in items)
        return _held(self, subject, items, (Normalize,))
