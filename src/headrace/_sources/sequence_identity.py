"""What tells one Python sequence of samples from another, without running its `__getitem__`."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .._fingerprint import Part, names_identity

_END_BYTES = 64  # of a file, whose last bytes depend on much of what comes before them
_SOME_VALUES = 64  # of an array


def sequence_identity(sequence: Any) -> Iterator[Part]:
    """A list's items, or else the lists of paths and indices that a data set holds."""
    if type(sequence) in (list, tuple):
        yield from _items_identity(sequence)
        return
    held = getattr(sequence, "__dict__", {})
    if "dataset" in held and "indices" in held:  # torch's Subset
        yield np.asarray(sequence.indices, np.int64)
        yield from sequence_identity(sequence.dataset)
    elif isinstance(held.get("datasets"), list):  # torch's ConcatDataset
        for part in sequence.datasets:
            yield from sequence_identity(part)
    else:
        for _, items in sorted(held.items()):
            is_whole = type(items) in (list, tuple) and len(items) == len(sequence)
            if is_whole and all(isinstance(_image_of(item), str | os.PathLike) for item in items):
                yield from _items_identity(items)
                return


def _image_of(item: Any) -> Any:
    if isinstance(item, Mapping):
        return item.get("image")
    return item[0] if isinstance(item, list | tuple) and item else item


def _items_identity(items: Any) -> Iterator[Part]:
    """Labels are left out, so that mending one costs no run its place."""
    paths, contents = [], []
    for image in map(_image_of, items):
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
