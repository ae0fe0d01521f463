"""What is known of another library's data set, and sources for images as such a one holds them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._sources.fingerprint import Part
from ..._sources.stored import Rows, StoredSource
from ..._steps import Decode, PillowDecode


class DataSetImages(StoredSource):
    """The images of a data set. They have no fields until they are given `_columns`."""

    _has_fixed_fields = False

    def __init__(self, kind: str, length: int) -> None:
        self._kind, self._length, self._columns = kind, length, {}

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<{self._kind}: {len(self)} samples>"


class Watched:
    """An attribute that a source was built from. A loader must not go on with an outdated one."""

    def __init__(self, owner: object, name: str, *, has_pairs: bool = False) -> None:
        """With `has_pairs` it is a list of (path, label), and only the paths count."""
        self._owner, self._name, self._has_pairs = owner, name, has_pairs
        self._seen = self._value()

    def __str__(self) -> str:
        return f"{type(self._owner).__name__}.{self._name.lstrip('_')}"

    def _value(self) -> Any:
        value = getattr(self._owner, self._name)
        if self._has_pairs:
            return list(map(itemgetter(0), value))
        if getattr(value, "ndim", 0) == 1:
            return np.asarray(value).tolist()
        # Pixels are read where they lie, so it does no harm if they change in place.
        return list(value) if isinstance(value, list) else value

    def has_changed(self) -> bool:
        value = self._value()
        if type(value) in (list, str) and type(value) is type(self._seen):
            return bool(value != self._seen)
        return value is not self._seen


@dataclass(frozen=True)
class Stored:
    """How a data set stores its samples, and what its `__getitem__` does with them."""

    images: DataSetImages
    decode: PillowDecode | None  # None if it hands the images over undecoded
    # The fields, for a loader with this `Decode`. None if only the data set can give them.
    columns: Callable[[Decode], Mapping[str, Rows] | None]
    watched: Callable[[], list[Watched]]
    transform: Any = None
    target: Callable[[int], Any] | None = None  # the second half of an item that is a pair


class UnreadableError(Exception):
    """Only a data set's own `__getitem__` can read it. The message says why, for `explain`."""


class ListedFiles(DataSetImages):
    """A file for each image. None of them is looked at before it is read."""

    def __init__(self, kind: str, paths: Sequence[Any]) -> None:
        super().__init__(kind, len(paths))
        self._files = _files(paths)

    def sample_name(self, index: int) -> str:
        return os.fsdecode(self._files.path(index))

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._files


def _files(paths: Sequence[Any]) -> _native.Files:
    """Encodes all paths in one go, which is several times as fast as one by one."""
    try:
        joined = "\0".join(paths)
    except TypeError:
        try:
            joined = "\0".join(map(os.fsdecode, paths))
        except TypeError:
            raise UnreadableError("not all its samples are paths") from None
    text = os.fsencode(joined + "\0") if len(paths) else b""
    ends = np.flatnonzero(np.frombuffer(text, np.uint8) == 0)
    if len(ends) != len(paths):
        raise UnreadableError("one of its paths has a null character")
    bounds = np.concatenate([[0], ends - np.arange(len(ends))])
    return _native.named_files(b"", [(np.frombuffer(text.replace(b"\0", b""), np.uint8), bounds)])


class ImageArray(DataSetImages):
    """Pixels of shape (N, H, W, C), which are read where they lie."""

    def __init__(self, kind: str, pixels: NDArray[np.uint8]) -> None:
        super().__init__(kind, len(pixels))
        self._pixels = pixels

    def sample_name(self, index: int) -> str:
        return f"{self._kind}, sample {index}"

    def identity(self) -> Iterator[Part]:
        yield self._pixels[[0, -1]]

    def _make_sample_index(self) -> _native.SampleIndex:
        return _native.array_index(self._pixels)
