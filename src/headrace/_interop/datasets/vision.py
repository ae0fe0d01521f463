"""The classification data sets of torchvision and timm: lists of paths, and arrays of pixels."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from ..._names import class_name
from ..._sources.base import Column, Indices
from ..._sources.columns import MisfitError, stacked
from ..._sources.items import as_int64
from ..._steps import PillowDecode
from .stored import DataSetImages, ImageArray, ListedFiles, Stored, UnreadableError, Watched

_VISION = "torchvision.datasets."
_TIMM_FOLDER = "timm.data.readers.reader_image_folder.ReaderImageFolder"


@dataclass(frozen=True)
class Labels:
    """Labels are looked up for each batch, since programs change them between epochs."""

    dataset: Any
    read: Callable[[Any, Indices], Sequence[Any]]

    def __getitem__(self, rows: Indices) -> Column:
        if not len(rows):  # only a label can show the type of them all
            try:
                return self[np.zeros(1, np.int64)][:0]
            except (MisfitError, IndexError):  # it is bad, or there is none
                return np.arange(0)
        labels, transform = self.read(self.dataset, rows), self.dataset.target_transform
        if transform is not None or set(map(type, labels)) != {int}:
            return stacked("label", [self._label(*pair) for pair in enumerate(labels)])
        return np.array(labels, np.int64)

    def _label(self, slot: int, label: Any) -> Any:
        if label is None and class_name(self.dataset).startswith("timm."):
            return -1
        if (transform := self.dataset.target_transform) is not None:
            try:
                label = transform(label)
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
                raise MisfitError(slot, f"its target_transform raised {cause}") from error
        if label is None:
            raise MisfitError(slot, 'it has no "label"')
        return as_int64(label)


@dataclass(frozen=True)
class _Paired:
    """Reads the labels of a list of (path, label)."""

    name: str

    def __call__(self, dataset: Any, rows: Indices) -> list[Any]:
        pairs = getattr(getattr(dataset, "reader", dataset), self.name)
        return [pairs[row][1] for row in rows.tolist()]

    def one(self, dataset: Any, row: int) -> Any:
        return getattr(getattr(dataset, "reader", dataset), self.name)[row][1]


@dataclass(frozen=True)
class _Listed:
    """Reads the labels of a list, an array or a tensor."""

    name: str
    are_ints: bool = False  # whether the data set calls int() on each

    def __call__(self, dataset: Any, rows: Indices) -> list[Any]:
        labels = getattr(dataset, self.name)
        if hasattr(labels, "__array__") and not hasattr(labels, "iloc"):
            array = np.asarray(labels)
            is_plain = array.ndim == 1 and array.dtype.kind in "iu"
            if is_plain and (self.are_ints or dataset.target_transform is None):
                return list(array[rows].tolist())
        picked = [labels[row] for row in rows.tolist()]
        return list(map(int, picked)) if self.are_ints else picked

    def one(self, dataset: Any, row: int) -> Any:
        label = getattr(dataset, self.name)[row]
        return int(label) if self.are_ints else label


def _target(dataset: Any, read: _Paired | _Listed, row: int) -> Any:
    label, transform = read.one(dataset, row), dataset.target_transform
    if label is None and class_name(dataset).startswith("timm."):
        return -1
    return label if transform is None else transform(label)


def _stored(
    dataset: Any,
    images: DataSetImages,
    mode: Literal["RGB", "L", "unchanged"],
    read: _Paired | _Listed | None,
    held: tuple[object, str],
) -> Stored:
    columns = {"label": Labels(dataset, read)} if read else None

    def watched() -> list[Watched]:
        return [Watched(*held, has_pairs=isinstance(read, _Paired)), Watched(dataset, "transform")]

    decode, target = PillowDecode(mode=mode), partial(_target, dataset, read) if read else None
    return Stored(images, decode, lambda _: columns, watched, dataset.transform, target)


def _of_files(dataset: Any, name: str, labels: str | None = None) -> Stored:
    """`name` is the list of paths, or without `labels`, of (path, label)."""
    folder = sys.modules[_VISION + "folder"]
    loader = getattr(dataset, "loader", folder.pil_loader)  # older releases have no such argument
    is_default = loader is folder.default_loader
    uses_pillow = is_default and sys.modules["torchvision"].get_image_backend() == "PIL"
    if not (uses_pillow or loader is folder.pil_loader):
        raise UnreadableError("it has a loader of its own")
    listed = getattr(dataset, name)
    paths = listed if labels else list(map(itemgetter(0), listed))
    images = ListedFiles(type(dataset).__name__, paths)
    read = _Listed(labels) if labels else _Paired(name)
    return _stored(dataset, images, "RGB", read, (dataset, name))


def _of_timm(dataset: Any) -> Stored:
    if class_name(reader := dataset.reader) != _TIMM_FOLDER:
        raise UnreadableError(f"its reader is a {type(reader).__name__}")
    mode: Any = getattr(dataset, "input_img_mode", "RGB")
    if getattr(dataset, "additional_features", None) is not None:
        raise UnreadableError("it has additional features")
    if dataset.load_bytes or mode not in ("RGB", "L"):
        raise UnreadableError('it does not convert its images to "RGB" or "L"')
    images = ListedFiles("ImageDataset", list(map(itemgetter(0), reader.samples)))
    return _stored(dataset, images, mode, _Paired("samples"), (reader, "samples"))


def _of_array(dataset: Any, axes: str, labels: _Listed) -> Stored:
    """`axes` are those of one image in the data set's `data`."""
    data = dataset.data
    pixels: Any = np.asarray(data) if hasattr(data, "__array__") else np.zeros(0)
    if pixels.dtype == np.uint8 and pixels.ndim == len(axes) + 1:
        pixels = np.moveaxis(pixels, 1 + axes.index("C"), -1) if "C" in axes else pixels[..., None]
        if pixels.size and pixels.shape[-1] == (3 if "C" in axes else 1):
            images = ImageArray(type(dataset).__name__, pixels)
            read = None if getattr(dataset, labels.name) is None else labels
            return _stored(dataset, images, "RGB" if "C" in axes else "L", read, (dataset, "data"))
    raise UnreadableError(f"its data is not an array of uint8 images of shape {axes}")


def vision_dataset(dataset: Any) -> Stored | None:
    name = class_name(dataset)
    if name == "timm.data.dataset.ImageDataset":
        return _of_timm(dataset)
    match name.removeprefix(_VISION) if name.startswith(_VISION) else "":
        case "folder.ImageFolder" | "folder.DatasetFolder" | "imagenet.ImageNet":
            return _of_files(dataset, "samples")
        case "imagenette.Imagenette":
            return _of_files(dataset, "_samples")
        case "food101.Food101" | "flowers102.Flowers102":
            return _of_files(dataset, "_image_files", "_labels")
        case "cifar.CIFAR10" | "cifar.CIFAR100":
            return _of_array(dataset, "HWC", _Listed("targets"))
        case "mnist.MNIST" | "mnist.FashionMNIST" | "mnist.KMNIST" | "mnist.EMNIST":
            return _of_array(dataset, "HW", _Listed("targets", are_ints=True))
        case "svhn.SVHN" | "stl10.STL10":
            return _of_array(dataset, "CHW", _Listed("labels", are_ints=True))
    return None
