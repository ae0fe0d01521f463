"""Rules for OpenCLIP's own transforms. The rest of its chains is torchvision's or timm's."""

from typing import Any

from ..._steps.libraries import CenterCropOrPad, ResizeKeepRatio
from .state import Change, Rule, State, fill, require, resize_filter, to_floats
from .torchvision import from_pillow, to_rgb


def _resize_keep_ratio(resize: Any, state: State) -> Change:
    require(state.form in ("pillow", "tensor"))
    require(not (resize.random_scale_prob or resize.random_aspect_prob))
    name = resize_filter(resize.interpolation, state)
    return Change([ResizeKeepRatio(resize.size, resize.longest, name)], state)


def _center_crop_or_pad(crop: Any, state: State) -> Change:
    require(state.form in ("pillow", "tensor"))
    return Change([CenterCropOrPad(crop.size, fill(crop.fill, state))], state)


def _convert_mode(convert: Any, state: State) -> Change:
    if state.form != "pillow":
        return Change([], state)
    require(convert.mode == "RGB")
    return to_rgb(state)


def _to_tensor(_: Any, state: State) -> Change:
    if not state.is_tensor:
        return from_pillow(state, white=1.0)
    return Change([], state) if state.has_floats else to_floats(state._replace(form="tensor"))


RULES: dict[str, Rule] = {
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _center_crop_or_pad,
    "MaybeConvertMode": _convert_mode,
    "MaybeToTensor": _to_tensor,
}
