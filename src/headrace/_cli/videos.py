"""Finds the videos in a source, without reading a long local one whole."""

import contextlib
import os
from collections import Counter

import numpy as np

from .. import _native
from .._errors import SampleError, SourceError
from .._io.url import Location
from .._sources.base import Sample, rows_of
from .._sources.folder import Folder
from .._sources.kinds import FieldKinds
from .._sources.members import members_of
from .._sources.source import BuiltinSource
from .._sources.stored import StoredSource
from .._sources.videos import VIDEO_EXTENSIONS
from .._steps.decoding.forms import as_video
from .._steps.decoding.metadata import JPEG_START, PNG_SIGNATURE

_LOOKED_AT = 4  # more than one, since a damaged video may not look like one


class LongFilesByPath(BuiltinSource):
    """Gives a long local file as its path, where a source would give its bytes."""

    def __init__(self, source: BuiltinSource) -> None:
        self._members = members_of(source)
        self._members.find_offsets()

    def __len__(self) -> int:
        return len(self._members)

    def sample_name(self, index: int) -> str:
        return self._members.name(index)

    def _file(self, index: int, name: str) -> Location:
        return self._members.file(index, name)

    def _field_kinds(self) -> FieldKinds | None:
        return self._members.kinds[0]

    def _canvas(self, index: int) -> tuple[int, int] | None:
        return known[1] if (known := self._members.annotations(index)) else None

    def _sample(self, index: int) -> Sample:
        source, own = self._members.find(index)
        if not isinstance(source, StoredSource) or not (path := _long_file(source, own)):
            return source._sample(own)
        with source._naming(indices := np.array([own])):
            [fields] = rows_of(source._fields(indices, _native.Features()), 1)
        return {"image": path} | fields


def _long_file(source: StoredSource, index: int) -> str | None:
    if source._read_ahead_bytes or source._has_features or source._has_image_lists:
        return None
    with contextlib.suppress(OSError, ValueError, _native.SampleFailure):  # reading will say why
        path, span = source._sample_index.extent(index)
        if not span and os.path.getsize(path) > _native.LONG_VIDEO_BYTES:
            return os.fsdecode(path)
    return None


def has_videos(source: BuiltinSource) -> bool:
    """Whether its first samples have a video, and no more JPEGs and PNGs than videos."""
    samples, videos, stills = LongFilesByPath(source), 0, 0
    for index in range(min(_LOOKED_AT, len(source))):
        with contextlib.suppress(SampleError, _native.SampleFailure):
            if as_video(image := samples[index]["image"]):
                videos += 1
            elif isinstance(image, bytes):
                stills += image.startswith((JPEG_START, PNG_SIGNATURE))
    return videos >= max(stills, 1)


def videos_beside(source: BuiltinSource) -> Counter[str]:
    """How many of each extension a folder of images has too. Its images may be thumbnails."""
    with contextlib.suppress(SourceError):  # as for none
        if isinstance(source, Folder) and isinstance(source.root, os.PathLike):
            videos = Folder(source.root, classes=False, extensions=VIDEO_EXTENSIONS)
            names = map(videos.sample_name, range(len(videos)))
            return Counter(os.path.splitext(name)[1].lower() for name in names)
    return Counter()
