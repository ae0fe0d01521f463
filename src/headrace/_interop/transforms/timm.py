"""Rules for what `timm.data.create_transform` returns."""

import math
from collections.abc import Callable
from typing import Any

from ..._steps import Step, cropping, libraries
from ..._steps.policies import RandomApply, RandomChoice
from .state import Change, Rule, State, erasing, fill, require, resize_filter, with_floats
from .torchvision import from_pillow


def _resizing(make: Callable[[str], Step], interpolation: Any, state: State) -> Change:
    """A random interpolation is a choice between whole resizes."""
    given = interpolation if isinstance(interpolation, tuple | list) else [interpolation]
    steps = [make(resize_filter(name, state)) for name in given]
    return _geometry(RandomChoice(steps) if len(steps) > 1 else steps[0], state)


def _geometry(step: Step, state: State) -> Change:
    require(state.form in ("pillow", "tensor"))
    return Change([step], state)


def _random_resized_crop(crop: Any, state: State) -> Change:
    def make(name: str) -> Step:
        return cropping.RandomResizedCrop(crop.size, crop.scale, crop.ratio, name)

    return _resizing(make, crop.interpolation, state)


def _resize_keep_ratio(resize: Any, state: State) -> Change:
    def make(name: str) -> Step:
        return libraries.ResizeKeepRatio(
            resize.size,
            resize.longest,
            name,
            resize.random_scale_prob,
            resize.random_scale_range,
            resize.random_scale_area,
            resize.random_aspect_prob,
            resize.random_aspect_range,
        )

    return _resizing(make, resize.interpolation, state)


def _crop_or_pad(step: Callable[..., Step]) -> Rule:
    return lambda t, state: _geometry(step(t.size, fill(t.fill, state), t.padding_mode), state)


def _trim_border(trim: Any, state: State) -> Change:
    require(trim.border_size >= 0)
    return _geometry(cropping.Pad(-trim.border_size), state)


def _erasing(transform: Any, state: State) -> Change:
    """Erases a random number of patches, which share the area between them."""
    require(state.is_tensor and not transform.rand_color)
    value = None if transform.per_pixel else 0
    ratio = [math.exp(bound) for bound in transform.log_aspect_ratio]
    if transform.min_count == transform.max_count == 1:
        scale = transform.min_area, transform.max_area
        return erasing(transform.probability, scale, ratio, value, state)
    first, state = with_floats(state)
    choices = []
    for count in range(transform.min_count, transform.max_count + 1):
        scale = transform.min_area / count, transform.max_area / count
        choices.append([*erasing(1, scale, ratio, value, state).steps] * count)
    return Change([*first, RandomApply([RandomChoice(choices)], transform.probability)], state)


def _unless_tensor(white: float | None) -> Rule:
    return lambda _, state: (
        Change([], state) if state.is_tensor else from_pillow(state, white=white)
    )


def _to_tensor(transform: Any, state: State) -> Change:
    """It keeps the levels' values."""
    whites = {"torch.float32": 255.0, "torch.uint8": None}
    return from_pillow(state, white=whites[str(transform.dtype)])


RULES: dict[str, Rule] = {
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _crop_or_pad(libraries.CenterCropOrPad),
    "RandomCropOrPad": _crop_or_pad(libraries.RandomCropOrPad),
    "TrimBorder": _trim_border,
    "RandomErasing": _erasing,
    "MaybeToTensor": _unless_tensor(white=1.0),
    "MaybePILToTensor": _unless_tensor(white=None),
    "ToTensor": _to_tensor,
    "ToNumpy": lambda _, state: from_pillow(state, "array"),
}
