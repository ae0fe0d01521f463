"""Rules for what `timm.data.create_transform` returns."""

import math
import sys
from collections.abc import Callable
from typing import Any

from ..._steps import Step, cropping, libraries
from ..._steps.policies import RandomChoice
from ..._steps.variants import TimmErasing, TimmOperation, TimmRandAugment
from .objects import kind
from .state import Change, Rule, State, fill, filter_name, require, resize_filter, with_floats
from .torchvision import from_pillow


def _options(given: Any) -> list[Any]:
    return list(given) if isinstance(given, tuple | list) else [given]


def _resizing(make: Callable[[str], Step], interpolation: Any, state: State) -> Change:
    """A random interpolation is a choice between whole resizes."""
    steps = [make(resize_filter(name, state)) for name in _options(interpolation)]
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
    is_noise = transform.per_pixel or transform.rand_color
    require(state.is_tensor and (state.has_floats or not is_noise))
    first, state = with_floats(state) if is_noise else Change([], state)
    step = TimmErasing(
        transform.probability,
        (transform.min_area, transform.max_area),
        [math.exp(bound) for bound in transform.log_aspect_ratio],
        "random" if is_noise else 0,
        count=(transform.min_count, transform.max_count),
        per_pixel=bool(transform.per_pixel),
    )
    return Change([*first, step], state)


def _operation(operation: Any, state: State) -> TimmOperation:
    require(state.form == "pillow" and kind(operation) == ("timm", "AugmentOp"))
    module, name = sys.modules[type(operation).__module__], operation.name
    require(operation.aug_fn is module.NAME_TO_OP[name])
    require(operation.level_fn is module.LEVEL_TO_ARG[name])
    require(operation.kwargs.keys() == {"fillcolor", "resample"})
    colour = operation.kwargs["fillcolor"]
    # To Pillow, one number is a packed colour.
    require(state.channels == 1 or len(colour) == 3)
    return TimmOperation(
        name,
        operation.prob,
        operation.magnitude,
        operation.magnitude_std,
        operation.magnitude_max,
        operation.hparams["translate_const"] if name in ("TranslateX", "TranslateY") else 0,
        operation.hparams.get("translate_pct", 0.45),
        [filter_name(given) for given in _options(operation.kwargs["resample"])],
        fill(colour, state),
    )


def _rand_augment(policy: Any, state: State) -> Change:
    operations = [_operation(operation, state) for operation in policy.ops]
    weights = None if policy.choice_weights is None else list(map(float, policy.choice_weights))
    return Change([TimmRandAugment(operations, policy.num_layers, weights)], state)


def _auto_augment(policy: Any, state: State) -> Change:
    choices = [[_operation(operation, state) for operation in one] for one in policy.policy]
    return Change([RandomChoice(choices)], state)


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
    "AugmentOp": lambda operation, state: Change([_operation(operation, state)], state),
    "RandAugment": _rand_augment,
    "AutoAugment": _auto_augment,
    "RandomErasing": _erasing,
    "MaybeToTensor": _unless_tensor(white=1.0),
    "MaybePILToTensor": _unless_tensor(white=None),
    "ToTensor": _to_tensor,
    "ToNumpy": lambda _, state: from_pillow(state, "array"),
}
