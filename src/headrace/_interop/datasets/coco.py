"""torchvision's `CocoDetection` and `CocoCaptions`, also in its wrapper for v2 transforms."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from PIL import Image

from ..._names import class_name
from ..._sources.base import Indices
from ..._sources.coco.categories import classes_by_id
from ..._sources.columns import MisfitError
from ..._sources.stored import Rows
from ..._steps import PillowDecode
from ..._steps.annotations.nested import UndrawnMask
from ..transforms.annotations import may_move
from ..transforms.objects import described, kind, leaves
from .recognizing import has_own_method
from .stored import ListedFiles, Stored, UnreadableError, Watched
from .vision import Labels

_DETECTION, _CAPTIONS = (f"torchvision.datasets.coco.Coco{n}" for n in ("Detection", "Captions"))
_WRAPPER = "torchvision.tv_tensors._dataset_wrapper.VisionDatasetTVTensorWrapper"
_IMAGE_ALONE = "torchvision.datasets.vision.StandardTransform"
_MADE_KEYS = ("image_id", "boxes", "masks", "labels")
_STORED_KEYS = ("segmentation", "area", "iscrowd", "bbox", "category_id")
# These do no more to a target than move it with the image, and drop what has left it.
_GEOMETRIC = {
    *("Resize", "RandomResizedCrop", "RandomResize", "RandomShortestSize", "ScaleJitter"),
    *("RandomIoUCrop", "RandomZoomOut", "ElasticTransform", "CenterCrop", "RandomCrop", "Pad"),
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomRotation", "RandomAffine"),
    *("RandomPerspective", "SanitizeBoundingBoxes", "ClampBoundingBoxes"),
}


def coco_dataset(dataset: Any) -> Stored | None:
    """None for any other type. Raises `UnreadableError` for one that is set up oddly."""
    bases = [f"{base.__module__}.{base.__qualname__}" for base in type(dataset).__bases__]
    is_wrapped = bases[:1] == [_WRAPPER] and type(dataset).__name__.startswith("Wrapped")
    inner = dataset._dataset if is_wrapped else dataset
    if class_name(inner) not in (_DETECTION, _CAPTIONS):
        return None
    methods = product((dataset, inner), ("__getitem__", "_load_image", "_load_target"))
    if not all(has_own_method(own, name) and name not in vars(own) for own, name in methods):
        raise UnreadableError("it has been given other methods")
    paths = [os.path.join(inner.root, inner.coco.imgs[key]["file_name"]) for key in inner.ids]
    images = ListedFiles(type(dataset).__name__, paths)
    column: Rows
    if is_wrapped and class_name(inner) == _DETECTION:
        column = _Targets(inner, _target_keys(dataset._target_keys))
        transform = _joint_transform(dataset.transforms, column.keys)
        names = {key: own.get("name", "") for key, own in inner.coco.cats.items()}
        if all(type(key) is int for key in names):
            images._classes = {"labels": classes_by_id(list(names.items()))}
        # Targets need their image's header, which is then read after the engine has read the file.
        images._has_features = images._has_typed_fields = True
    else:
        column, transform = Labels(dataset, _plain_targets), _image_transform(dataset, inner)
    watched = [(inner, "ids"), (inner, "root"), (dataset, "transforms")]
    return Stored(
        images,
        PillowDecode(mode="RGB"),
        lambda _: {"label": column},
        lambda: [Watched(*held) for held in watched],
        transform,
    )


def _image_transform(dataset: Any, inner: Any) -> Any:
    if (pair := dataset.transforms) is None and dataset.target_transform is None:
        return None
    if class_name(pair) != _IMAGE_ALONE or pair.target_transform is not dataset.target_transform:
        raise UnreadableError("its transforms get the target too")
    if class_name(inner) == _DETECTION:
        raise UnreadableError("its transforms leave the annotations as they are")
    return pair.transform


def _joint_transform(transform: Any, keys: frozenset[str]) -> Any:
    if transform is None:
        return None
    if "bbox" in keys:
        raise UnreadableError('its transforms leave "bbox" as it is')
    for leaf in leaves([transform]):
        library, name = kind(leaf)
        is_known = library == "torchvision v2" and (name in _GEOMETRIC or not may_move(leaf))
        is_by_type = isinstance(getattr(leaf, "dtype", None), Mapping)
        if not is_known or is_by_type or callable(getattr(leaf, "labels_getter", None)):
            raise UnreadableError(f"{described(leaf)} may do anything to its target")
    return transform


def _target_keys(given: Any) -> frozenset[str]:
    if given == "all":
        return frozenset((*_MADE_KEYS, *_STORED_KEYS))
    return frozenset(("image_id", "boxes", "labels") if given is None else given)


def _plain_targets(dataset: Any, rows: Indices) -> list[Any]:
    return [dataset._load_target(dataset.ids[row]) for row in rows.tolist()]


@dataclass(frozen=True)
class _Targets:
    """The wrapper's dicts. Unlike it, this gives all keys for an image without annotations."""

    dataset: Any
    keys: frozenset[str]

    def __getitem__(self, rows: Indices) -> list[dict[str, Any]]:
        targets = []
        for slot, row in enumerate(rows.tolist()):
            try:
                targets.append(self._target(self.dataset.ids[row]))
            except Exception as error:  # Pillow's readers raise all kinds
                raise MisfitError(slot, f"{type(error).__name__}: {error}") from error
        return targets

    def _target(self, image_id: Any) -> dict[str, Any]:
        torch, types = sys.modules["torch"], sys.modules["torchvision.tv_tensors"]
        annotations, keys = self.dataset._load_target(image_id), self.keys
        name = self.dataset.coco.imgs[image_id]["file_name"]
        with Image.open(os.path.join(self.dataset.root, name)) as image:
            size = image.height, image.width

        def values(key: str) -> list[Any]:
            return [annotation[key] for annotation in annotations]

        has_id = "image_id" in keys or not annotations
        target: dict[str, Any] = {"image_id": image_id} if has_id else {}
        if "boxes" in keys:
            boxes = np.array(values("bbox"), np.float32).reshape(len(annotations), 4)
            boxes[:, 2:] += boxes[:, :2]
            tensor = torch.from_numpy(boxes)
            target["boxes"] = types.BoundingBoxes(tensor, format="XYXY", canvas_size=size)
        if "masks" in keys:
            target["masks"] = UndrawnMask(size, values("segmentation"))
        if "labels" in keys:
            target["labels"] = torch.tensor(values("category_id"), dtype=torch.int64)
        return target | {key: values(key) for key in _STORED_KEYS if key in keys}
