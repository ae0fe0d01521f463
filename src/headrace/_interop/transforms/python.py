"""Runs the transforms that have no steps, on the Pillow image or tensor that they expect."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from ..._errors import SourceError
from ..._names import class_name
from ..._sources.base import Sample
from ..._sources.items import ImageList, is_clip, is_image_list
from ..._sources.thread_safety import detached, holding
from ..._steps import Map
from ..._steps.policies import RandomApply, RandomChoice
from ..._steps.stages import Finished
from .annotations import Annotations, is_target, may_move
from .objects import TORCHVISION, described, kind, leaves
from .state import Form
from .transformers import is_processor, is_video_processor

_MOST_CHANNELS = 4


@dataclass(frozen=True)
class PythonTransforms:
    """A `Map`'s function.

    Args:
        form: how the first transform gets the image.
        annotations: None if no transform may move pixels.
        later: the transforms after these, if they have become steps. Those steps take a grey or
            an RGB Pillow image; for any other result, these are called instead.
        goes_on: whether any steps follow.
    """

    transforms: tuple[Any, ...]
    form: Form
    annotations: Annotations | None
    later: tuple[Any, ...]
    goes_on: bool

    @cached_property
    def _knows_videos(self) -> bool:
        return any(kind(leaf)[0] == "torchvision v2" for leaf in leaves(self.transforms))

    def __call__(self, sample: Sample, rng: "np.random.Generator") -> Sample:
        if is_image_list(images := sample["image"]) and not is_clip(images):
            each = (self(sample | {"image": image}, rng)["image"] for image in images)
            return sample | {"image": ImageList(each)}
        fields = self.annotations.as_typed(sample) if self.annotations else {}
        image, last = _in_form(sample["image"], self.form, self._knows_videos), self.transforms[-1]
        image, fields = _called_with(self.transforms, image, fields, rng)
        if self.later and not (isinstance(image, Image.Image) and image.mode in ("RGB", "L")):
            image, fields = _called_with(self.later, image, fields, rng)
            image = _finished(image, self.later[-1])
        else:
            made = _finished(image, last)
            is_usual = made.has_channels and made.array.dtype == np.uint8 and made.array.ndim == 3
            image = made.array if self.goes_on or (is_usual and fields) else made
        if self.annotations:
            sample = sample | self.annotations.as_stored(fields, sample)
        return sample | {"image": image}


@dataclass(frozen=True)
class PythonStep(Map):
    fn: PythonTransforms

    _is_direct = True

    @property
    def _description(self) -> str:
        note = "those with their own random generator are not reproducible"
        return "\n  ".join([f"other transforms; {note}", *map(described, self.fn.transforms)])


def _in_form(pixels: Any, form: Form, knows_videos: bool) -> Any:
    array = np.asarray(pixels)
    array = array[..., None] if array.ndim == 2 else array
    if form == "pillow" and array.ndim == 3 and array.dtype == np.uint8:
        return Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
    planes = np.moveaxis(array, -1, -3).copy()
    if form == "array":
        return planes
    tensor = import_module("torch").from_numpy(planes)
    if knows_videos and tensor.ndim == 4:  # or else v2's AugMix would mix each frame in its own way
        return import_module("torchvision.tv_tensors").Video(tensor)
    return import_module("torchvision.tv_tensors").Image(tensor) if form == "tv_image" else tensor


def _called_with(
    transforms: Iterable[Any], image: Any, fields: Sample, rng: "np.random.Generator"
) -> tuple[Any, Sample]:
    for transform in transforms:
        if is_target(fields) and may_move(transform):
            image, *target = _called([transform], (image, *fields.values()), rng)
            fields = dict(zip(fields, target, strict=True))
        elif fields and may_move(transform):
            fields = dict(_called([transform], {"image": image, **fields}, rng))
            image = fields.pop("image")
        else:
            image = _called([transform], image, rng)
    return image, fields


def _called(transforms: Iterable[Any], image: Any, rng: "np.random.Generator") -> Any:
    for transform in transforms:
        if isinstance(transform, RandomApply):
            held = transform.transforms if rng.random() < transform.p else ()
            image = _called(held, image, rng)
        elif isinstance(transform, RandomChoice):
            weights = np.array(transform.p)
            choice = rng.choice(len(weights), p=weights / weights.sum())
            image = _called(transform._branches[choice], image, rng)
        else:
            image = _call(transform, image)
    return image


def _call(transform: Any, image: Any) -> Any:
    """Under DataLoader each process has its own copy of a transform, so it may keep state.

    The locks are for classes, since two objects may share that state. A result is copied before
    the next thread's turn, since it may lie in a buffer of the transform's.
    """
    names = sorted({_owner(leaf) for leaf in leaves([transform]) if _may_keep_state(leaf)})
    with holding(names):
        result = _process(transform, image) if is_processor(transform) else transform(image)
        if not names or result is image:
            return result
        return result.copy() if isinstance(result, Image.Image) else detached(result)


def _may_keep_state(transform: object) -> bool:
    library, name = kind(transform)
    return library not in (*TORCHVISION, "timm", "OpenCLIP") or name == "Lambda"


def _owner(transform: object) -> str:
    function = getattr(transform, "lambd", transform)
    owner = getattr(function, "__self__", function)
    return getattr(owner, "__qualname__", None) or class_name(owner)


def _process(processor: Any, image: Any) -> Any:
    if is_video_processor(processor):  # the clip step has picked the frames
        made = processor(videos=image, do_sample_frames=False, return_tensors="pt")
    elif getattr(image, "ndim", 0) == 4:
        made = processor(images=list(image), return_tensors="pt")
        if list(made) == ["pixel_values"] and made["pixel_values"].shape[:-3] == (len(image),):
            return made["pixel_values"]  # it knows no videos, and took each frame for an image
    else:
        made = processor(images=image, return_tensors="pt")
    [name, *others] = made
    if others or name not in ("pixel_values", "pixel_values_videos") or len(made[name]) != 1:
        raise SourceError(
            f"{described(processor)} gives {list(made)}, and not just one image: call it in a "
            "Map(fn), or for whole batches in collate="
        )
    return made[name][0]


def _finished(image: Any, transform: object) -> Finished:
    """Images get the loader's layout. Anything else keeps its shape."""
    if isinstance(image, Image.Image):
        pixels = np.asarray(image.convert("RGB") if image.mode == "P" else image)
        return Finished(np.atleast_3d(pixels), has_channels=True)
    array = image if isinstance(image, np.ndarray) else _tensors_array(image, transform)
    if array.ndim >= 3 and array is image and array.shape[-1] <= _MOST_CHANNELS:
        return Finished(array, has_channels=True)
    if array.ndim >= 3 and array.shape[-3] <= _MOST_CHANNELS:
        return Finished(np.moveaxis(array, -3, -1), has_channels=True)
    return Finished(array, has_channels=False)


def _tensors_array(image: Any, transform: object) -> Any:
    torch = sys.modules.get("torch")
    if not (torch and isinstance(image, torch.Tensor)):
        several = isinstance(image, list | tuple | Mapping)
        advice = ": for several images of a sample use Views, and for other fields Map(fn)"
        raise SourceError(
            f"{described(transform)} must return a Pillow image, a tensor or an array, not "
            f"{type(image).__name__}{advice * several}"
        )
    if image.dtype == torch.bfloat16:
        raise SourceError(
            f"{described(transform)} gives bfloat16, which NumPy lacks: end with headrace's "
            'Normalize(dtype="bfloat16"), or convert the batch'
        )
    return image.detach().cpu().numpy()
