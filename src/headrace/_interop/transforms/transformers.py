"""The rule for Hugging Face's image processors."""

import re
from typing import Any

import numpy as np
from PIL import Image

from ..._steps import Decode, Step
from ..._steps.cropping import Resize
from ..._steps.libraries import CenterCropOrPad
from .objects import kind
from .state import Change, State, normalized, require, resize_filter
from .torchvision import to_rgb

# DINOv2 uses Bit's. Each name has a suffix for one backend: "Fast" in version 4, "Pil" in 5.
_IMAGE_PROCESSORS = re.compile(r"(ViT|CLIP|Siglip|Bit|ConvNext)ImageProcessor(Fast|Pil)?")
_WITH_TOKENIZERS = ("CLIPProcessor", "SiglipProcessor")
_CONVNEXT_SQUASHES_FROM = 384


def _bases(value: object) -> set[str]:
    classes = type(value).__mro__
    return {base.__name__ for base in classes if base.__module__.startswith("transformers.")}


def is_processor(value: object) -> bool:
    """Whether it is any processor of images, also one that has no rule."""
    return bool(_bases(value) & {"ImageProcessingMixin", "ProcessorMixin"})


def is_video_processor(value: object) -> bool:
    return "BaseVideoProcessor" in _bases(value)


def uses_torch(processor: object) -> bool:
    """Whether it works on tensors, and not on Pillow's images and NumPy's arrays."""
    return bool(_bases(processor) & {"TorchvisionBackend", "BaseImageProcessorFast"})


def decode_for(processor: Any) -> Decode:
    """Newer versions put white under transparent pixels, so a trial shows what this one does."""
    inner = getattr(processor, "image_processor", processor)
    if not getattr(inner, "do_convert_rgb", False):
        return Decode()
    is_white = converted_by(inner, Image.new("RGBA", (8, 8))).getbbox()
    return Decode(background=255) if is_white else Decode()


def converted_by(processor: Any, image: Image.Image) -> Image.Image:
    """The image after the processor's own conversion to RGB."""
    off = dict.fromkeys(("do_resize", "do_center_crop", "do_rescale", "do_normalize"), False)
    [planes] = processor(image, **off)["pixel_values"]
    return Image.fromarray(np.moveaxis(np.asarray(planes, np.uint8), 0, -1))


def processor_rule(processor: Any, state: State) -> Change:
    """What it gives as "pixel_values", if it is called with default arguments."""
    library, name = kind(processor)
    require(library == "transformers" and not state.has_floats)
    if name in _WITH_TOKENIZERS:
        return processor_rule(processor.image_processor, state)
    require(_IMAGE_PROCESSORS.fullmatch(name))
    for option in ("do_pad", "data_format", "input_data_format", "device"):
        require(getattr(processor, option, None) in (None, False, "channels_first", "cpu"))
    state = state._replace(form="tensor" if uses_torch(processor) else "pillow")
    steps: list[Step] = []
    if getattr(processor, "do_convert_rgb", None):
        first, state = to_rgb(state)
        steps += first
    if processor.do_resize:
        steps += _resizing(processor, state)
    if getattr(processor, "do_center_crop", None):
        steps.append(_center_crop(_sides(processor.crop_size), state))
    white = 255 * processor.rescale_factor if processor.do_rescale else None
    state = state._replace(form="tensor", white=white)
    if not processor.do_normalize:
        return Change(steps, state)
    floats = state._replace(white=white or 255.0)
    last, state = normalized(processor.image_mean, processor.image_std, floats)
    return Change([*steps, *last], state)


def _given(size: Any) -> dict[str, int]:
    entries = size if isinstance(size, dict) else vars(size)
    return {name: length for name, length in entries.items() if length is not None}


def _sides(size: Any) -> tuple[int, int]:
    given = _given(size)
    require(len(given) == 2)
    return given["height"], given["width"]


def _resizing(processor: Any, state: State) -> list[Step]:
    name, size = resize_filter(processor.resample, state), _given(processor.size)
    is_convnext = type(processor).__name__.startswith("ConvNext")
    if size.keys() != {"shortest_edge"}:
        require(not is_convnext)
        return [Resize(_sides(size), name)]
    side = size["shortest_edge"]
    if not is_convnext:
        return [Resize(side, name)]
    if side >= _CONVNEXT_SQUASHES_FROM:
        return [Resize((side, side), name)]
    return [Resize(int(side / processor.crop_pct), name), _center_crop((side, side), state)]


def _center_crop(size: tuple[int, int], state: State) -> Step:
    return CenterCropOrPad(size, rounds_down=True, pads_start=state.form == "pillow")
