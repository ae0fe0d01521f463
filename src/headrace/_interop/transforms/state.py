"""What a library would hold between two transforms, and what all libraries' rules share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._steps import Step
from ..._steps.base import Fill
from ..._steps.colour import Normalize, RandomErasing

# A Pillow image, a (C, H, W) tensor, a tv_tensors.Image, or a (C, H, W) NumPy array.
Form = Literal["pillow", "tensor", "tv_image", "array"]

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


class Unsupported(Exception):  # noqa: N818, since it is no error
    """A rule raises this if no step would give the library's result."""


class State(NamedTuple):
    """The library's image. Ours stays uint8 until `normalized`, also where theirs has floats."""

    form: Form = "pillow"
    channels: int = 3  # 0 if it may be grey or RGB
    white: float | None = None  # what level 255 has become, once the library has made floats
    normalized: bool = False
    has_boxes: bool = False  # whether Decode names the one field that SanitizeBoundingBoxes needs
    may_have_typed_boxes: bool = False  # it names none, so a sample's would be a tv_tensor
    stored_floats: bool = False  # the image has the values of Decode(dtype="float32")

    @property
    def has_floats(self) -> bool:
        return self.normalized or self.stored_floats or self.white is not None

    @property
    def is_tensor(self) -> bool:
        return self.form in ("tensor", "tv_image")


class Change(NamedTuple):
    """What a transform does: our steps, and the library's image after it."""

    steps: Sequence[Step]
    state: State


Rule = Callable[[Any, State], Change]


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def with_floats(state: State) -> Change:
    """Makes the floats that the library has already, which we put off for as long as we can."""
    if state.white is None:
        return Change([], state)
    return Change([Normalize(0, 1 / state.white)], state._replace(white=None, normalized=True))


def to_floats(state: State, white: float = 1.0) -> Change:
    require(not state.has_floats)
    return Change([], state._replace(white=white))


def normalized(mean: Any, std: Any, state: State) -> Change:
    if state.stored_floats and not state.normalized:
        step = Normalize(per_channel(mean, state), per_channel(std, state))
        return Change([step], state._replace(normalized=True))
    if state.white is None:
        raise Unsupported
    means, stds = (
        [value / state.white for value in per_channel(given, state)] for given in (mean, std)
    )
    require(max(means) <= 1 or max(stds) <= 1)  # Normalize would warn of the scale
    return Change([Normalize(means, stds)], state._replace(white=None, normalized=True))


def per_channel(given: Any, state: State) -> list[float]:
    """One number, or one for each channel."""
    values = np.asarray(given.tolist() if hasattr(given, "tolist") else given, float)
    require(values.ndim <= 1 and (state.stored_floats or values.size in (1, state.channels or 3)))
    return list(values.ravel().tolist())


def levels(given: Any, state: State) -> list[int]:
    """The levels that pixel values stand for. Those between two levels have none."""
    exact = [value * 255 / (state.white or 255) for value in per_channel(given, state)]
    require(all(0 <= value <= 255 and abs(value - round(value)) < 1e-3 for value in exact))
    return [round(value) for value in exact]


def fill(given: Any, state: State, mask: float = 0) -> Fill:
    if given is None:
        return Fill((), mask)
    if state.stored_floats:
        return Fill(tuple(per_channel(given, state)), mask)
    if state.white is None:
        return Fill(tuple(levels(np.trunc(per_channel(given, state)), state)), mask)
    # Half a level is less than a resize may be off.
    nearest = np.round(np.multiply(per_channel(given, state), 255 / state.white))
    return Fill(tuple(levels(nearest, state._replace(white=None))), mask)


def threshold(given: float, state: State) -> int:
    """The first level that is at least `given`."""
    return math.ceil(given * 255 / (state.white or 255) - 1e-4)


def filter_name(given: Any) -> str:
    name = getattr(given, "value", given)
    return str(_PILLOW_FILTERS.get(name, name))


def resize_filter(given: Any, state: State, antialias: object = True) -> str:
    """Ours are Pillow's filters. torch has the same with `antialias`, except for "nearest"."""
    name = filter_name(given)
    if state.form != "pillow":
        # The others overshoot, and floats keep that.
        is_clipped = state.has_floats and not state.stored_floats
        same = ("bilinear",) if is_clipped else ("bilinear", "bicubic", "lanczos")
        require(antialias is True and name in same)
    return name


def erasing(p: float, scale: Any, ratio: Any, value: Any, state: State) -> Change:
    """`value` is None for standard normal noise."""
    if value is None:
        require(state.has_floats)
    elif not (state.normalized or state.stored_floats):
        try:
            return Change([RandomErasing(p, scale, ratio, levels(value, state))], state)
        except Unsupported:
            require(state.has_floats)
    steps, state = with_floats(state)
    painted: Any = "random" if value is None else per_channel(value, state)
    return Change([*steps, RandomErasing(p, scale, ratio, painted)], state)
