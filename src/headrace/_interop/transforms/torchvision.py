"""Rules for torchvision's transforms, v1 and v2, and for `weights.transforms()`."""

from collections.abc import Callable, Mapping
from typing import Any

from ..._steps import Step, colour, cropping, detection, policies, warping
from ..._steps.base import Fill
from ..._steps.variants import AsPillow
from .objects import converts_to_rgb, does_nothing, kind
from .state import (
    Change,
    Form,
    Rule,
    State,
    erasing,
    fill,
    filter_name,
    normalized,
    require,
    resize_filter,
    threshold,
    to_floats,
)

# The class that v2 looks up in a dict of fills or dtypes, for the image in each form.
_CLASSES = {
    "tensor": "torch.Tensor",
    "tv_image": "torchvision.tv_tensors._image.Image",
}
_MASK = "torchvision.tv_tensors._mask.Mask"
_BLENDS = (colour.ColorJitter, colour.Grayscale, colour.RandomGrayscale)


def _is_v2(transform: object) -> bool:
    return kind(transform)[0] == "torchvision v2"


def _entry(given: Any, name: str) -> Any:
    if not isinstance(given, Mapping):
        return given
    by_name = {f"{key.__module__}.{key.__name__}": given[key] for key in given if key != "others"}
    return by_name[name] if name in by_name else given["others"]


def _fill(transform: Any, state: State) -> Fill:
    given = transform._fill if _is_v2(transform) else transform.fill
    if isinstance(given, Mapping):
        # A Pillow image's class depends on its file's format and on the transforms before.
        require(state.is_tensor or not any("PIL" in str(key) for key in given))
        given = {"others": None, **given}
    mask = _entry(given, _MASK)
    mask = mask if isinstance(mask, int | float) else 0
    return fill(_entry(given, _CLASSES.get(state.form, "")), state, mask)


def _plain(make: Callable[[Any, State], Step | list[Step]]) -> Rule:
    """A rule for a transform that changes only the pixels."""

    def rule(transform: Any, state: State) -> Change:
        require(state.form != "array")
        steps = make(transform, state)
        if state.is_tensor and not _is_v2(transform):
            state = state._replace(form="tensor")
        return Change(steps if isinstance(steps, list) else [steps], state)

    return rule


def as_library(step: Step, state: State) -> Step:
    """A colour step or a warp, with the arithmetic of whichever library would do it."""
    require(state.white in (None, 1))  # torchvision takes all floats to go up to 1
    if state.has_floats and isinstance(step, _BLENDS):
        # Pillow's arithmetic rounds. That for uint8 tensors truncates, and so would darken floats.
        return AsPillow([step], with_hue=False)
    return AsPillow([step]) if state.form == "pillow" else step


def _copied(step: Callable[..., Step], *names: str, takes_floats: bool = True) -> Rule:
    """A rule for a colour step or a warp whose arguments are the transform's attributes."""

    def make(transform: Any, state: State) -> Step:
        require(takes_floats or not state.has_floats)
        arguments = {name: getattr(transform, name) for name in names}
        if "interpolation" in arguments:
            name = filter_name(transform.interpolation)
            require(name in ("nearest", "bilinear") or (name == "bicubic" and not state.is_tensor))
            arguments |= {"interpolation": name, "fill": _fill(transform, state)}
        return as_library(step(**arguments), state)

    return _plain(make)


def _filter(transform: Any, state: State) -> str:
    return resize_filter(transform.interpolation, state, transform.antialias)


def _random_crop(crop: Any, state: State) -> list[Step]:
    border = _fill(crop, state), crop.padding_mode
    padding = crop.padding
    if padding and _is_v2(crop):
        left, right, top, bottom = padding
        padding = left, top, right, bottom
    elif padding and crop.pad_if_needed:  # v1 pads twice, which shows if it mirrors
        return [cropping.Pad(padding, *border), cropping.RandomCrop(crop.size, None, True, *border)]
    return [cropping.RandomCrop(crop.size, padding, crop.pad_if_needed, *border)]


def _center_crop(crop: Any, state: State) -> Step:
    require(not state.normalized)  # it may have to pad, with a value that is no level
    return cropping.CenterCrop(crop.size)


def _iou_crop(crop: Any, _: State) -> Step:
    scales, ratios = (
        (crop.min_scale, crop.max_scale),
        (crop.min_aspect_ratio, crop.max_aspect_ratio),
    )
    return detection.RandomIoUCrop(*scales, *ratios, crop.options, crop.trials)


def _sanitize(transform: Any, state: State) -> Step:
    # With tv_tensors, a function may expect an (image, target) pair, and a step gives it a dict.
    takes_pair = callable(transform.labels_getter)
    require(state.has_boxes or (state.may_have_typed_boxes and not takes_pair))
    limits = transform.min_size, transform.min_area
    return cropping.SanitizeBoundingBoxes(*limits, transform.labels_getter)


def _box_format(transform: Any, state: State) -> Step:
    """Any step that may move boxes leaves them as xyxy, also one that moves nothing."""
    require(state.has_boxes or state.may_have_typed_boxes)
    require(getattr(transform.format, "value", transform.format) == "XYXY")
    return cropping.Pad(0)


def _erasing(transform: Any, state: State) -> Change:
    require(state.is_tensor or (state.form == "pillow" and _is_v2(transform)))
    value = None if isinstance(transform.value, str) else transform.value
    return erasing(transform.p, transform.scale, transform.ratio, value, state)


def _auto_augment(transform: Any, state: State) -> Change:
    used = transform._policies if _is_v2(transform) else transform.policies
    require(used == transform._get_policies(transform.policy))
    rule = _copied(policies.AutoAugment, "policy", "interpolation", takes_floats=False)
    return rule(transform, state)


def grey(channels: int, state: State) -> Change:
    require(state.form != "array" and not state.normalized)
    step = as_library(colour.Grayscale(channels), state)
    return Change([step], state._replace(channels=channels))


def _grayscale(transform: Any, state: State) -> Change:
    # v1 leaves a tensor with one channel as it is.
    require(state.channels == 3 or not state.is_tensor or _is_v2(transform))
    return grey(transform.num_output_channels, state)


def to_rgb(state: State) -> Change:
    """For a Pillow image, `convert("RGB")`."""
    require(state.channels)
    return Change([], state) if state.channels == 3 else grey(3, state)


def function(given: object, state: State) -> Change:
    if does_nothing(given):
        return Change([], state)
    require(state.form == "pillow" and converts_to_rgb(given))
    return to_rgb(state)


def _lambda(transform: Any, state: State) -> Change:
    require(getattr(transform, "types", (object,)) == (object,))
    return function(transform.lambd, state)


def from_pillow(state: State, form: Form = "tensor", white: float | None = None) -> Change:
    require(state.form == "pillow")
    return Change([], state._replace(form=form, white=white))


def _converter(white: float | None) -> Rule:
    def rule(transform: Any, state: State) -> Change:
        if state.is_tensor and (_is_v2(transform) or state.stored_floats):
            return Change([], state)
        return from_pillow(state, white=white)

    return rule


def _to_image(_: Any, state: State) -> Change:
    require(state.form != "array")
    return Change([], state._replace(form="tv_image"))


def _to_pure_tensor(_: Any, state: State) -> Change:
    return Change([], state._replace(form="tensor") if state.is_tensor else state)


def _to_pillow(transform: Any, state: State) -> Change:
    require(state.is_tensor or (state.form == "pillow" and _is_v2(transform)))
    require(transform.mode is None and not state.has_floats)  # it would round floats down
    return Change([], state._replace(form="pillow"))


def _to_dtype(transform: Any, state: State) -> Change:
    if state.form == "pillow" and kind(transform)[1] == "ToDtype":
        return Change([], state)
    require(state.is_tensor)
    dtype = _entry(transform.dtype, _CLASSES[state.form])
    if dtype is None or str(dtype) == ("torch.float32" if state.has_floats else "torch.uint8"):
        return Change([], state)
    require(str(dtype) == "torch.float32")
    state = state if _is_v2(transform) else state._replace(form="tensor")
    return to_floats(state, 1.0 if getattr(transform, "scale", True) else 255.0)


def _normalize(transform: Any, state: State) -> Change:
    require(state.is_tensor)
    return normalized(transform.mean, transform.std, state)


def _preset(preset: Any, state: State) -> Change:
    require(state.form != "array" and state.white in (None, 1) and not state.stored_floats)
    steps: list[Step] = []
    if getattr(preset, "resize_size", None):
        steps.append(cropping.Resize(preset.resize_size, _filter(preset, state)))
    if hasattr(preset, "crop_size"):
        steps.append(cropping.CenterCrop(preset.crop_size))
    require(not state.normalized)
    state = state._replace(form="tensor", white=1.0)
    if not hasattr(preset, "mean"):
        return Change(steps, state)
    last, state = normalized(preset.mean, preset.std, state)
    return Change([*steps, *last], state)


_BOTH: dict[str, Rule] = {
    "Resize": _plain(lambda t, state: cropping.Resize(t.size, _filter(t, state), t.max_size)),
    "CenterCrop": _plain(_center_crop),
    "Pad": _plain(lambda t, state: cropping.Pad(t.padding, _fill(t, state), t.padding_mode)),
    "RandomCrop": _plain(_random_crop),
    "RandomResizedCrop": _plain(
        lambda t, state: cropping.RandomResizedCrop(t.size, t.scale, t.ratio, _filter(t, state))
    ),
    "RandomHorizontalFlip": _plain(lambda t, _: cropping.RandomHorizontalFlip(t.p)),
    "RandomVerticalFlip": _plain(lambda t, _: cropping.RandomVerticalFlip(t.p)),
    "RandomRotation": _copied(
        warping.RandomRotation, "degrees", "interpolation", "expand", "center"
    ),
    "RandomAffine": _copied(
        warping.RandomAffine, "degrees", "translate", "scale", "shear", "interpolation", "center"
    ),
    "RandomPerspective": _copied(
        warping.RandomPerspective, "distortion_scale", "p", "interpolation"
    ),
    "ColorJitter": _copied(colour.ColorJitter, "brightness", "contrast", "saturation", "hue"),
    "Grayscale": _grayscale,
    "RandomInvert": _copied(colour.RandomInvert, "p"),
    "RandomPosterize": _copied(colour.RandomPosterize, "bits", "p", takes_floats=False),
    "RandomEqualize": _copied(colour.RandomEqualize, "p", takes_floats=False),
    "RandomAutocontrast": _copied(colour.RandomAutocontrast, "p", takes_floats=False),
    "RandomAdjustSharpness": _copied(colour.RandomAdjustSharpness, "sharpness_factor", "p"),
    "RandomGrayscale": _copied(colour.RandomGrayscale, "p"),
    "RandomSolarize": _plain(
        lambda t, state: as_library(
            colour.RandomSolarize(threshold(t.threshold, state), t.p), state
        )
    ),
    # torchvision blurs a Pillow image as a tensor.
    "GaussianBlur": _plain(lambda t, _: colour.GaussianBlur(t.kernel_size, t.sigma)),
    "RandomErasing": _erasing,
    "TrivialAugmentWide": _copied(
        policies.TrivialAugmentWide, "num_magnitude_bins", "interpolation", takes_floats=False
    ),
    "RandAugment": _copied(
        policies.RandAugment,
        *("num_ops", "magnitude", "num_magnitude_bins", "interpolation"),
        takes_floats=False,
    ),
    "AutoAugment": _auto_augment,
    "Lambda": _lambda,
    "ToTensor": _converter(white=1.0),
    "PILToTensor": _converter(white=None),
    "ToPILImage": _to_pillow,
    "ConvertImageDtype": _to_dtype,
    "Normalize": _normalize,
}

V1_RULES = _BOTH | dict.fromkeys(
    ("ImageClassification", "SemanticSegmentation", "ObjectDetection"), _preset
)

V2_RULES: dict[str, Rule] = _BOTH | {
    "RandomResize": _plain(
        lambda t, state: cropping.RandomResize(t.min_size, t.max_size, _filter(t, state))
    ),
    "ScaleJitter": _plain(
        lambda t, state: detection.ScaleJitter(t.target_size, t.scale_range, _filter(t, state))
    ),
    "RandomShortestSize": _plain(
        lambda t, state: detection.RandomShortestSize(t.min_size, t.max_size, _filter(t, state))
    ),
    "RandomZoomOut": _plain(
        lambda t, state: detection.RandomZoomOut(_fill(t, state), t.side_range, t.p)
    ),
    "RandomIoUCrop": _plain(_iou_crop),
    "SanitizeBoundingBoxes": _plain(_sanitize),
    "ConvertBoundingBoxFormat": _plain(_box_format),
    "Identity": lambda _, state: Change([], state),
    "RGB": lambda _, state: to_rgb(state),
    "ToImage": _to_image,
    "ToPureTensor": _to_pure_tensor,
    "ToDtype": _to_dtype,
}
