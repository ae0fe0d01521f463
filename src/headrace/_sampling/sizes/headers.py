"""Reads images' sizes from their headers, on several threads, and caches them.

Note [Cached sizes]: the samples are cut into groups, which ranks that share a cache divide among
themselves. A group's entry is named after the stamps of all its files, so a changed file costs
only its group. What has no stamp, such as a Python sequence or a database, is never cached: ranks
with an old entry and ranks without one would group their orders differently.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from functools import partial

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.url import is_url
from ..._sources.base import Indices
from ..._sources.items import is_clip, is_image_list
from ..._sources.parallel import for_each
from ..._sources.shards.scanning import scan_all
from ..._sources.source import BuiltinSource
from ..._sources.stored import StoredSource
from ..._sources.videos import has_video_extension
from ..._steps import PillowDecode
from ..._steps.buckets import NO_LISTS
from ..._steps.decoding.forms import loaded, local_path, unwrapped
from ..._steps.decoding.metadata import PNG_SIGNATURE
from ..._steps.decoding.sizes import image_size, size_of_video_file
from ..._steps.fused import FusedSteps
from .fields import Sizes, size_in_sample, unknown

_VERSION = 1
_GROUPS, _SMALLEST_GROUP, _LARGEST_GROUP = 64, 64, 16384
_REQUESTS = 8  # under way for each group
_HEAD_BYTES = 96 << 10  # of an object; a JPEG's EXIF data comes before its size, and takes 64 KiB


def read_sizes(source: BuiltinSource, indices: Indices, fused: FusedSteps) -> Sizes:
    """A sample that can't be read gets zeros. The loader reports it when its turn comes."""
    # A power of two, so that most groups stay as they are when samples are appended.
    size = min(max(1 << (len(indices) // _GROUPS).bit_length(), _SMALLEST_GROUP), _LARGEST_GROUP)
    groups = [indices[start : start + size] for start in range(0, len(indices), size)]
    reader = _Stored(source, fused) if isinstance(source, StoredSource) else _Items(source, fused)
    return np.concatenate(scan_all(reader.read, groups, "Reading image sizes"))


class _Stored:
    def __init__(self, source: StoredSource, fused: FusedSteps) -> None:
        if source._has_image_lists:
            raise SourceError(NO_LISTS)
        self._source, self._fused = source, fused
        self._is_remote = bool(source._read_ahead_bytes)
        self._index: _native.SampleIndex | None = None
        with contextlib.suppress(TypeError):  # a database has none
            self._index = source._sample_index
        # Only now: a source may leave its files unopened until its index is made.
        stamps = [file.stamp for file in source._data_files]
        contents = (len(source), source._image) if stamps else ()
        self._containers = _digest(repr((stamps, contents)).encode())

    def read(self, indices: Indices, waits: bool) -> Sizes:
        def make() -> Sizes:
            is_native = self._index is not None and not self._is_remote
            index = self._index if is_native else None
            return self._complete(indices, _from_files(index, indices, self._fused))

        sizes, is_new = _cached(self._stamps(indices), indices, self._fused, make, waits)
        return sizes if is_new else self._complete(indices, sizes)

    def _stamps(self, indices: Indices) -> bytes | None:
        if self._index is None or (files := _native.file_stamps(self._index, indices)) is None:
            return None
        versions = []
        for index in indices.tolist() if self._is_remote else ():
            path, span = self._index.extent(index)
            if not span and is_url(url := os.fsdecode(path)):
                versions.append(self._source._client.known_version(url))
        return None if None in versions else repr((self._containers, versions)).encode() + files

    def _complete(self, indices: Indices, sizes: Sizes) -> Sizes:
        missing = np.flatnonzero(sizes[:, 0] == 0)
        size_of, own = partial(_or_zeros, self._size), indices[missing].tolist()
        if own:
            sizes[missing] = (
                for_each(size_of, own, _REQUESTS) if self._is_remote else list(map(size_of, own))
            )
        return sizes

    def _size(self, index: int) -> tuple[int, int]:
        if size := self._size_in_own_file(index):
            return size
        stored = self._source._fetch(index)
        height, width = _native.stored_image_size(stored, self._fused.decode.exif)
        return (height, width) if height else image_size(stored.image(), self._fused)

    def _size_in_own_file(self, index: int) -> tuple[int, int] | None:
        """None unless a part of the sample's file tells it."""
        name, span = (b"", None) if self._index is None else self._index.extent(index)
        if span or not name:
            return None
        if not is_url(path := os.fsdecode(name)):
            return size_of_video_file(path, self._fused.decode)
        has_head = path.startswith(("s3://", "gs://")) and not has_video_extension(path)
        return self._size_in_head(path) if has_head else None

    def _size_in_head(self, url: str) -> tuple[int, int] | None:
        """Asks a bucket for just the start of an image. Many web servers would not oblige."""
        try:
            head = self._source._client.read(url, (0, _HEAD_BYTES), is_image=True)
        except SourceError:  # reading all of it tells a bad sample from a bad server
            return None
        if len(head) == _HEAD_BYTES and head.startswith(PNG_SIGNATURE):
            return None  # its orientation may follow its pixels
        height, width = _native.image_size(np.frombuffer(head, np.uint8), self._fused.decode.exif)
        return (height, width) if height else None


class _Items:
    """For a Python sequence, whose items tell their sizes, hold their images or name files."""

    def __init__(self, source: BuiltinSource, fused: FusedSteps) -> None:
        self._source, self._fused = source, fused

    def read(self, indices: Indices, waits: bool) -> Sizes:
        """It always waits for another rank, rather than fetch the items a second time."""
        paths: dict[int, str] = {}

        def size_of(slot: int) -> tuple[int, int]:
            sample = self._source._sample(indices.item(slot))
            if size := size_in_sample(sample):
                return size
            if is_image_list(sample["image"]) and not is_clip(sample["image"]):
                raise SourceError(NO_LISTS)
            if (path := local_path(image := unwrapped(sample["image"]))) is None:
                return image_size(image, self._fused)
            paths[slot] = os.path.abspath(path)
            return 0, 0

        sizes = np.array([_or_zeros(size_of, slot) for slot in range(len(indices))], np.int32)
        if paths:
            sizes[list(paths)] = self._of_files(list(paths.values()))
        return sizes

    def _of_files(self, paths: list[str]) -> Sizes:
        names, numbers = list(map(os.fsencode, paths)), np.arange(len(paths))
        text, ends = np.frombuffer(b"".join(names), np.uint8), np.cumsum([0, *map(len, names)])
        files = _native.named_files(b"", [(text, ends)])

        def complete(sizes: Sizes) -> Sizes:
            for number in np.flatnonzero(sizes[:, 0] == 0).tolist():
                sizes[number] = _or_zeros(size_of, number)
            return sizes

        def size_of(number: int) -> tuple[int, int]:
            size = size_of_video_file(paths[number], self._fused.decode)
            return size or image_size(loaded(paths[number]), self._fused)

        def make() -> Sizes:
            return complete(_from_files(files, numbers, self._fused))

        stamps = _native.file_stamps(files, numbers)
        sizes, is_new = _cached(stamps, numbers, self._fused, make, waits=True)
        return sizes if is_new else complete(sizes)


def _from_files(index: _native.SampleIndex | None, numbers: Indices, fused: FusedSteps) -> Sizes:
    if index is None:
        return unknown(len(numbers))
    return np.reshape(_native.image_sizes(index, numbers, fused.decode.exif), (-1, 2))


def _cached(
    stamps: bytes | None,
    indices: Indices,
    fused: FusedSteps,
    make: Callable[[], Sizes],
    waits: bool,
) -> tuple[Sizes, bool]:
    """Also returns whether they were just made. If not, the caller tries failed samples again."""
    if stamps is None:
        return make(), True
    is_new = False

    def make_bytes() -> bytes:
        nonlocal is_new
        is_new = True
        return make().astype("<i4").tobytes()

    decode = fused.decode
    # With floats, Normalize may tell which of an array's axes has the channels.
    floats = decode._as_floats and repr([decode.mode, *(view.normalize for view in fused.views)])
    options = decode.exif, isinstance(decode, PillowDecode), floats
    name = cache.name_for("image sizes", _VERSION, options, _digest(indices.tobytes() + stamps))
    stored = cache.shared(name, make_bytes, waits=waits)
    return np.frombuffer(stored, "<i4").reshape(-1, 2).astype(np.int32), is_new


def _or_zeros(size_of: Callable[[int], tuple[int, int]], index: int) -> tuple[int, int]:
    try:
        height, width = size_of(index)
    except (SourceError, MemoryError):
        raise
    except Exception:
        return 0, 0
    return (height, width) if 0 < height < 2**31 and 0 < width < 2**31 else (0, 0)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
