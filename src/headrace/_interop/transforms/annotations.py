"""Keeps masks and boxes with their image through transforms that run as Python."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ..._errors import SourceError
from ..._sources.base import Sample
from ..._steps import Decode
from ..._steps.annotations import nested
from ..._steps.annotations.boxes import label_fields, read_labels
from ..._steps.annotations.undeclared import undeclared
from .objects import TORCHVISION, described, kind, leaves

# torchvision's transforms that leave each pixel where it is.
_MOVE_NOTHING = {
    *("ColorJitter", "Grayscale", "RandomGrayscale", "RGB", "RandomChannelPermutation"),
    *("RandomPhotometricDistort", "RandomInvert", "RandomPosterize", "RandomSolarize"),
    *("RandomAdjustSharpness", "RandomAutocontrast", "RandomEqualize", "RandomErasing"),
    *("GaussianBlur", "GaussianNoise", "JPEG", "Normalize", "Identity", "ConvertImageDtype"),
    *("ToDtype", "ToTensor", "PILToTensor", "ToImage", "ToPureTensor", "ToPILImage"),
}
# These would pass a mask on as it is, or call a function on each field alike.
_FOR_IMAGES_ONLY = ("Lambda", "AugMix", "AutoAugment", "RandAugment", "TrivialAugmentWide")


def may_move(transform: object) -> bool:
    kinds = map(kind, leaves([transform]))
    return not all(library in TORCHVISION and name in _MOVE_NOTHING for library, name in kinds)


def takes_fields(transform: object) -> bool:
    """Whether it moves the masks and boxes in a dict along with the image."""
    kinds = map(kind, leaves([transform]))
    return all(
        library == "torchvision v2" and name not in _FOR_IMAGES_ONLY for library, name in kinds
    )


def is_target(fields: Sample) -> bool:
    """Whether they are one dict, which torchvision expects second in an (image, target) pair."""
    return len(fields) == 1 and all(isinstance(value, dict) for value in fields.values())


@dataclass(frozen=True)
class Annotations:
    """For some transforms that run in turn, of which at least one may move pixels."""

    decode: Decode
    mover: str  # the name of one of those
    is_alone: bool  # whether it takes only an image, as none does if this is False
    labels_getters: tuple[Any, ...]

    @classmethod
    def of(cls, transforms: Iterable[Any], decode: Decode) -> "Annotations | None":
        transforms = list(transforms)
        if decode.images and transforms:
            cls(decode, described(transforms[0]), True, ())._refuse(decode.images)
        if not (movers := sorted(filter(may_move, transforms), key=takes_fields)):
            return None
        getters = [t.labels_getter for t in leaves(movers) if kind(t)[1] == "SanitizeBoundingBoxes"]
        made = cls(decode, described(movers[0]), not takes_fields(movers[0]), tuple(getters))
        made._refuse(decode._fields if made.is_alone else decode.keypoints)
        return made

    def _refuse(self, named: Sequence[str]) -> None:
        if named:
            raise ValueError(self._left_behind(repr(named[0])))

    def _left_behind(self, field: str) -> str:
        return (
            f"{self.mover} runs as Python on the image alone, so {field} would not follow it: call "
            "it in a Map(fn), where fn(sample, rng) has all the fields"
        )

    def as_typed(self, sample: Sample) -> Sample:
        """The fields that must follow the image, as torchvision v2 takes them."""
        size = np.shape(sample["image"])[-3:-1]
        others = {
            n: value for n, value in sample.items() if n != "image" and type(value) is not int
        }
        values = list(nested.walk(others))
        for message in undeclared(values, self.decode, size):
            raise SourceError(message)
        typed = [path for path, value in values if nested.typed_kind(value)]
        if self.is_alone:
            if typed:
                raise SourceError(self._left_behind(nested.described(typed[0])))
            return {}
        torch, types = import_module("torch"), import_module("torchvision.tv_tensors")
        fields = {path[0]: sample[path[0]] for path in typed}
        for name in self.decode.masks:
            mask = np.asarray(sample[name])
            fields[name] = types.Mask(mask.astype(np.int32 if mask.itemsize > 1 else mask.dtype))
        for name in self.decode.boxes:
            boxes = np.array(sample[name], np.float32).reshape(-1, 4)
            fields[name] = types.BoundingBoxes(boxes, format="XYXY", canvas_size=size)
        for getter in self.labels_getters if fields and not is_target(fields) else ():
            for name in label_fields(getter, sample):
                fields.setdefault(name, torch.as_tensor(read_labels(sample[name])))
        return fields

    def as_stored(self, fields: Sample, sample: Sample) -> Sample:
        """Those that were arrays in `sample` become arrays again."""
        arrays = {name for name in fields if isinstance(sample[name], np.ndarray)}
        return fields | {n: np.asarray(fields[n]).astype(sample[n].dtype) for n in arrays}
