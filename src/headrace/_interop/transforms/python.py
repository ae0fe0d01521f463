"""Runs the transforms that have no steps, on the Pillow image or tensor that they expect."""

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from ... import _native
from ..._errors import SourceError
from ..._process import PerProcess
from ..._sources.base import Sample
from ..._sources.thread_safety import detached
from ..._steps import Decode, Map
from ..._steps.annotations.nested import described as described_field
from ..._steps.annotations.nested import typed_kind, walk
from ..._steps.annotations.undeclared import undeclared
from ..._steps.policies import RandomApply, RandomChoice
from ..._steps.stages import Finished
from ..names import class_name
from .objects import described, flattened, kind
from .state import Form
from .transformers import is_processor

_TORCHVISION = ("torchvision", "torchvision v2")
_CONTAINERS = ("RandomApply", "RandomChoice", "RandomOrder")
# torchvision's transforms that leave each pixel where it is.
_MOVE_NOTHING = {
    *("ColorJitter", "Grayscale", "RandomGrayscale", "RGB", "RandomChannelPermutation"),
    *("RandomPhotometricDistort", "RandomInvert", "RandomPosterize", "RandomSolarize"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize", "RandomErasing"),
    *("GaussianBlur", "GaussianNoise", "JPEG", "Normalize", "Identity", "ConvertImageDtype"),
    *("ToDtype", "ToTensor", "PILToTensor", "ToImage", "ToPureTensor", "ToPILImage"),
}

_locks = PerProcess(dict[str, "threading.RLock"])


def leaves(transforms: Iterable[Any]) -> Iterator[Any]:
    """The transforms that these may call, without those that only choose among others."""
    for part in (part for given in transforms for part in flattened(given)):
        library, name = kind(part)
        if isinstance(part, RandomApply | RandomChoice):
            yield from leaves(held for branch in part._branches for held in branch)
        elif library in _TORCHVISION and name in _CONTAINERS:
            yield from leaves(part.transforms)
        else:
            yield part


def may_move(transforms: Iterable[Any]) -> Any | None:
    """The first that may move pixels, and so would part them from their masks and boxes."""
    for leaf in leaves(transforms):
        library, name = kind(leaf)
        if library not in _TORCHVISION or name not in _MOVE_NOTHING:
            return leaf
    return None


def left_behind(transform: object, field: str) -> str:
    return (
        f"{described(transform)} runs as Python on the image alone, so {field} would not follow "
        "it: call it in a Map(fn), where fn(sample, rng) has all the fields"
    )


@dataclass(frozen=True)
class PythonTransforms:
    """A `Map`'s function.

    Args:
        form: how the first transform gets the image.
        later: the transforms after these, if they have become steps. Those steps take a grey or
            an RGB Pillow image; for any other result, these are called instead.
        goes_on: whether any steps follow.
    """

    transforms: tuple[Any, ...]
    form: Form
    later: tuple[Any, ...] = ()
    goes_on: bool = False

    def __call__(self, sample: Sample, rng: np.random.Generator) -> Sample:
        pixels = sample["image"]
        if self._mover is not None:
            self._check_fields(sample, np.shape(pixels)[-3:-1])
        image = _called(self.transforms, _in_form(pixels, self.form), rng)
        is_usual = isinstance(image, Image.Image) and image.mode in ("RGB", "L")
        if self.later and not is_usual:
            image = _called(self.later, image, rng)
            return sample | {"image": _finished(image, self.later[-1])}
        if not self.goes_on:
            return sample | {"image": _finished(image, self.transforms[-1])}
        array, has_channels_first = _as_array(image, self.transforms[-1])
        return sample | {"image": np.moveaxis(array, -3, -1) if has_channels_first else array}

    @cached_property
    def _mover(self) -> Any | None:
        return may_move(self.transforms)

    def _check_fields(self, sample: Sample, size: tuple[int, ...]) -> None:
        fields = {
            n: value for n, value in sample.items() if n != "image" and type(value) is not int
        }
        for path, value in walk(fields):
            if typed_kind(value) or any(undeclared([(path, value)], Decode(), size)):
                raise SourceError(left_behind(self._mover, described_field(path)))


@dataclass(frozen=True)
class PythonStep(Map):
    fn: PythonTransforms

    @property
    def _description(self) -> str:
        note = "those with their own random generator are not reproducible"
        return "\n  ".join([f"other transforms; {note}", *map(described, self.fn.transforms)])


def _in_form(pixels: Any, form: Form) -> Any:
    array = np.asarray(pixels)
    array = array[..., None] if array.ndim == 2 else array
    if form == "pillow" and array.ndim == 3 and array.dtype == np.uint8:
        return Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array)
    planes = np.moveaxis(array, -1, -3).copy()
    if form == "array":
        return planes
    tensor = import_module("torch").from_numpy(planes)
    return import_module("torchvision.tv_tensors").Image(tensor) if form == "tv_image" else tensor


def _called(transforms: Iterable[Any], image: Any, rng: np.random.Generator) -> Any:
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
    with contextlib.ExitStack() as held:
        for name in names:
            held.enter_context(_locks().setdefault(name, threading.RLock()))
        result = _process(transform, image) if is_processor(transform) else transform(image)
        if not names or result is image:
            return result
        return result.copy() if isinstance(result, Image.Image) else detached(result)


def _may_keep_state(transform: object) -> bool:
    library, name = kind(transform)
    return library not in (*_TORCHVISION, "timm", "OpenCLIP") or name == "Lambda"


def _owner(transform: object) -> str:
    function = getattr(transform, "lambd", transform)
    owner = getattr(function, "__self__", function)
    return getattr(owner, "__qualname__", None) or class_name(owner)


def _process(processor: Any, image: Any) -> Any:
    made = processor(images=image, return_tensors="pt")
    if list(made) != ["pixel_values"] or len(made["pixel_values"]) != 1:
        raise SourceError(
            f"{described(processor)} gives {list(made)}, and not just one image: call it in a "
            "Map(fn), or for whole batches in collate="
        )
    return made["pixel_values"][0]


def _as_array(image: Any, transform: object) -> tuple[Any, bool]:
    """The array, and whether it is an image with its channels first."""
    torch = sys.modules.get("torch")
    if torch and isinstance(image, torch.Tensor):
        if image.dtype == torch.bfloat16:
            raise SourceError(
                f"{described(transform)} gives bfloat16, which NumPy lacks: end with headrace's "
                'Normalize(dtype="bfloat16"), or convert the batch'
            )
        return image.detach().cpu().numpy(), image.ndim >= 3
    if isinstance(image, Image.Image):
        pixels = np.asarray(image.convert("RGB") if image.mode == "P" else image)
        return np.atleast_3d(pixels), False
    if not isinstance(image, np.ndarray):
        several = isinstance(image, list | tuple | Mapping)
        advice = ": for several images of a sample use Views, and for other fields Map(fn)"
        raise _native.SampleFailure(
            f"{described(transform)} must return a Pillow image, a tensor or an array, not "
            f"{type(image).__name__}{advice * several}"
        )
    return image, image.ndim >= 3 and image.shape[-3] <= 4 < image.shape[-1]


def _finished(image: Any, transform: object) -> Finished:
    """Images get the loader's layout. Anything else keeps its shape."""
    array, has_channels_first = _as_array(image, transform)
    if has_channels_first:
        return Finished(np.moveaxis(array, -3, -1), has_channels=True)
    return Finished(array, has_channels=array.ndim >= 3 and array.shape[-1] <= 4)
