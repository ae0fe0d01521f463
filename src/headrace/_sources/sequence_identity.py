"""Identifies a Python sequence of samples for a saved state, without running its `__getitem__`."""

import os
import sys
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from .fingerprint import Part, names_identity
from .items import is_cell, is_image_list, to_sample

_END_BYTES = 64  # of a file, whose last bytes depend on much of what comes before them
_SOME_VALUES = 64  # of an array
_SOME_ROWS = 64


def sequence_identity(sequence: Any, image: str | int | None = None) -> Iterator[Part]:
    """A list's items, or else the lists of paths and indices that a data set holds."""
    if type(sequence) in (list, tuple):
        yield from _items_identity((_listed_image(item, image),) for item in sequence)
        return
    held = getattr(sequence, "__dict__", {})
    if "dataset" in held and "indices" in held:  # torch's Subset
        yield np.asarray(sequence.indices, np.int64)
        yield from sequence_identity(sequence.dataset, image)
    elif isinstance(held.get("datasets"), list):  # torch's ConcatDataset
        for part in sequence.datasets:
            yield from sequence_identity(part, image)
    elif is_hugging_face(sequence):
        yield from column_identity(sequence, _image_column(sequence))
    else:
        values = [value for _, value in sorted(held.items())]
        if inner := [v for v in values if is_hugging_face(v) and len(v) == len(sequence)]:
            yield from sequence_identity(inner[0])
        elif lists := [names for value in values for names in _name_lists(value, len(sequence))]:
            # Labels may be text too, but they repeat.
            yield from _items_identity(max(lists, key=lambda names: len(set(names))))


def is_hugging_face(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("datasets"), "Dataset", ()))


def _image_column(dataset: Any) -> str | None:
    names = [name for name, kind in dataset.features.items() if type(kind).__name__ == "Image"]
    names = names or [name for name in ("image", "images") if name in dataset.features]
    return min(names, default=None)


def column_identity(dataset: Any, name: str | None) -> Iterator[Part]:
    """From some cells, as stored. The data set's own fingerprint changes when its files move."""
    return _items_identity([] if name is None else _some_cells(dataset, name))


def _some_cells(dataset: Any, name: str) -> list[Any]:
    rows = np.linspace(0, len(dataset) - 1, min(len(dataset), _SOME_ROWS)).astype(int).tolist()
    cells = dataset.with_format("arrow")[rows][name].to_pylist()
    cells = [one for cell in cells for one in (cell if is_image_list(cell) else [cell])]
    return [_stored(cell) if type(cell) is dict else cell for cell in cells]


def _stored(cell: Mapping[str, Any]) -> Any:
    return cell.get("bytes") or cell.get("path")


def _name_lists(held: Any, length: int) -> Iterator[list[Any]]:
    """The lists, arrays or DataFrame's columns that have a name for each sample."""
    is_pandas = type(held).__module__.partition(".")[0] == "pandas"
    if is_pandas and hasattr(held, "columns"):
        for _, column in held.items():
            yield from _name_lists(column, length)
        return
    is_text = (is_pandas or isinstance(held, np.ndarray)) and getattr(held, "ndim", 0) == 1
    is_list = type(held) in (list, tuple) or (is_text and held.dtype.kind in "OUT")
    if is_list and len(held) == length:
        names = list(map(_image_of, held))
        if all(isinstance(name, str | os.PathLike) for name in names):
            yield names


def _image_of(item: Any) -> Any:
    if isinstance(item, Mapping):
        return item.get("image")
    return item[0] if isinstance(item, list | tuple) and item else item


def _listed_image(item: Any, key: str | int | None) -> Any:
    """The image of a list's item, which may have any form that a sample may have."""
    is_pair = isinstance(item, list | tuple) and len(item) == 2
    if key is None and (is_pair or (isinstance(item, Mapping) and "image" in item)):
        return _image_of(item)  # saved states rely on exactly this
    try:
        image = to_sample(item, key)["image"]
    except TypeError:
        return None
    return _stored(image) if is_cell(image) else image


def _each_image(image: Any) -> list[Any]:
    if not is_image_list(image):
        return [image]
    return [_stored(one) if is_cell(one) else one for one in image]


def _items_identity(items: Any) -> Iterator[Part]:
    """Identifies the images only, so that correcting a label doesn't invalidate a saved state."""
    paths, contents = [], []
    for image in chain.from_iterable(_each_image(_image_of(item)) for item in items):
        image = getattr(image, "filename", None) or image  # a Pillow image that was opened
        if isinstance(image, str | os.PathLike):
            paths.append(os.fsencode(image))
        elif isinstance(image, bytes | bytearray | memoryview):
            contents.append(b"%d:%b" % (len(image), bytes(image[-_END_BYTES:])))
        elif isinstance(image, np.ndarray):
            some = image.flat[:: image.size // _SOME_VALUES + 1]
            contents.append(b"%a:%b" % (image.shape, some.tobytes() * (image.dtype != object)))
    yield names_identity(paths)
    yield b"".join(contents)
