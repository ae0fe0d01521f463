"""The data sets that hold the images, below any `Subset` and `ConcatDataset`."""

import bisect
import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import ConcatDataset, Subset

from .._interop.datasets.recognizing import HUGGING_FACE, recognize
from .._interop.datasets.rows import HuggingFaceRows, decoded_columns, video_columns
from .._interop.datasets.stored import Stored, UnreadableError
from .._interop.intercepting import intercepted
from .._interop.lazy_image import Original, lazy_original, ready_result
from .._names import class_name


class NotUnderstoodError(Exception):
    """Says why torch's own loader is used, and what to change."""


class Part:
    """A data set whose items are (image, target), as torchvision's are."""

    def __init__(self, dataset: Any, stored: Stored) -> None:
        assert stored.decode
        self.dataset, self.source, self.decode = dataset, stored.images, stored.decode
        self.transform, self.target = stored.transform, stored.target or _no_target
        self.runs_python = getattr(dataset, "target_transform", None) is not None

    def intercept(self) -> bool:
        """Makes ready for lazy images, and returns whether its function calls a known transform."""
        given, self.transform = self.transform, intercepted(self.transform, ready_result)
        return self.transform is not given

    def original(self, index: int) -> Original:
        return lazy_original(self.source, index, self.decode, self.open)

    def open(self, index: int) -> Any:
        plain = copy.copy(self.dataset)
        plain.transform = plain.target_transform = None
        return plain[index][0]

    def items(self, indices: Sequence[int], images: list[Any]) -> list[Any]:
        """What the data set gives if its loader gives these images."""
        made = images if self.transform is None else map(self.transform, images)
        return list(zip(made, map(self.target, indices), strict=True))


class HuggingFacePart(Part):
    """Its items are rows, and its transform is a function of several rows at once."""

    def __init__(self, dataset: Any, stored: Stored, column: str) -> None:
        super().__init__(dataset, stored)
        self._rows = HuggingFaceRows(dataset, column)
        self.transform, self.runs_python = self._rows.function, True

    def open(self, index: int) -> Any:
        return self._rows.image(index)

    def items(self, indices: Sequence[int], images: list[Any]) -> list[Any]:
        return self._rows.items(self.transform, indices, images)


def _no_target(index: int) -> None:
    """As in the unlabelled part of STL10."""


def _leaves(dataset: Any) -> Iterator[Any]:
    if type(dataset) is Subset:
        yield from _leaves(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        for inner in dataset.datasets:
            yield from _leaves(inner)
    else:
        yield dataset


def parts_of(dataset: Any) -> dict[int, Part]:
    """By the `id` of each data set. Empty ones are left out."""
    leaves = {id(leaf): leaf for leaf in _leaves(dataset)}
    return {key: part for key, leaf in leaves.items() if len((part := _part(leaf)).source)}


def _part(dataset: Any) -> Part:
    name = type(dataset).__name__
    column = _image_column(dataset) if class_name(dataset) == HUGGING_FACE else None
    try:
        stored = recognize(dataset, column)
    except UnreadableError as reason:
        raise NotUnderstoodError(
            f"only the {name} itself can read its images, as {reason}. Leave that to its default, "
            "which gives Pillow images to the transform"
        ) from None
    if stored is None:
        raise NotUnderstoodError(
            f"it can't look into the class {name}. Use an ImageFolder, CIFAR, MNIST or a Hugging "
            "Face Dataset, and no subclass. Or have your data set give each file's path or bytes, "
            "and pass it with its transform to headrace.Loader"
        )
    return Part(dataset, stored) if column is None else HuggingFacePart(dataset, stored, column)


def _image_column(dataset: Any) -> str:
    form, columns = dataset.format, decoded_columns(dataset)
    if not columns and video_columns(dataset):
        raise NotUnderstoodError(
            "the data set has videos. Pass it without a transform to headrace.Loader, with "
            "RandomClip as the first step"
        )
    if form["type"] not in (None, "custom"):
        raise NotUnderstoodError(
            f"the data set has the format {form['type']!r}. Give it a function that calls your "
            "transform on each image, with set_transform"
        )
    if len(columns) != 1:
        raise NotUnderstoodError(
            f"the data set needs one column of type Image(), and has {columns or 'none'}. Use "
            "cast_column or remove_columns, or for masks headrace.Loader with Decode(masks=...)"
        )
    return columns[0]


def locator(dataset: Any, parts: dict[int, Part]) -> Callable[[Any], tuple[Part, int]]:
    """A function from an index to its part and its index there. It raises at a bad index."""
    if type(dataset) is Subset:
        inner = locator(dataset.dataset, parts)
        return lambda index: inner(dataset.indices[index])
    if type(dataset) is ConcatDataset:
        inners, ends = [locator(own, parts) for own in dataset.datasets], dataset.cumulative_sizes

        def in_members(index: Any) -> tuple[Part, int]:
            index = range(ends[-1])[index]
            number = bisect.bisect_right(ends, index)
            return inners[number](index - ends[number - 1] if number else index)

        return in_members
    indices, key = range(len(dataset)), id(dataset)
    return lambda index: (parts[key], indices[operator.index(index)])


def fetches_together(dataset: Any) -> bool:
    """Whether torch asks it for all of a batch's items in one call."""
    if type(dataset) is Subset:
        return fetches_together(dataset.dataset)
    return hasattr(dataset, "__getitems__")
