from functools import cached_property, partial

import numpy as np

from ... import _checks as checks
from ... import _native
from ..._errors import SourceError
from ..._io import cache
from ..._io.data_file import Container
from ..._io.url import Url
from ..base import Column, Indices, find_part, part_of
from ..field import Field, Fields, all_fields, checked_fields, quoted
from ..parallel import for_each
from ..partitions import is_companion
from ..paths import Paths, described, find_files
from ..stored import Rows, StoredSource

_OWN_FIELDS = ("video_index", "start_frame")


class ArrowClips(StoredSource):
    """Every whole clip of the videos in Arrow IPC files, as raw (T, H, W, C) frames.

    Each row is a video: its frames as bytes, and their "shape". Samples also have "video_index"
    and "start_frame".

    Args:
        paths: a file, a folder, a pattern, or a list of these.
        length: the frames in a clip.
        hop: the frames from one clip's start to the next; by default `length`.
        image: the column of frames; by default "frames", or the only binary one.
        fields: names of other columns, or `{name: Field(...)}`; by default all.
    """

    def __init__(
        self,
        paths: Paths,
        *,
        length: int = 4,
        hop: int | None = None,
        image: str | None = None,
        fields: Fields = None,
    ) -> None:
        from ..ipc import EXTENSIONS  # PyArrow is slow to import
        from .videos import VideoFile

        self._length = checks.integer("length", length, 1, 2**31 - 1)
        self._hop = self._length if hop is None else checks.integer("hop", hop, 1, 2**31 - 1)
        if not isinstance(image, str | None):
            raise TypeError(f"image must be a column's name, not {image!r}")
        wanted = checked_fields(fields)
        if wanted:  # these two always come
            wanted = {n: f for n, f in wanted.items() if n not in _OWN_FIELDS or f != Field(n)}
        for name, field in (wanted or {}).items():
            if name in _OWN_FIELDS or not isinstance(field.key, str):
                raise ValueError(f"fields takes columns by name, and not as {quoted(_OWN_FIELDS)}")
        keys = None if wanted is None else {field.key for field in wanted.values()}
        files = find_files(
            paths, self._client, "Arrow", lambda name: name.endswith(EXTENSIONS), is_companion
        )
        self._place = described(files)
        self._files = for_each(lambda path: VideoFile(path, image, keys), files)
        self._data_files = [file.data_file for file in self._files]
        self._image = image, self._length, self._hop

        self._batches = [(file, batch) for file in self._files for batch in file.batches]
        shapes = np.concatenate([np.zeros((0, 4), int), *(b.shapes for _, b in self._batches)])
        self._clips = np.maximum((shapes[:, 0] - self._length) // self._hop + 1, 0)
        self._first_videos = np.cumsum([0, *(len(batch.shapes) for _, batch in self._batches)])
        self._faults = {
            first + row: fault
            for first, (_, batch) in zip(self._first_videos.tolist(), self._batches, strict=False)
            for row, fault in batch.faults.items()
        }
        if not self._clips.any():
            for video, fault in self._faults.items():
                raise SourceError(f"{self._video_name(video)}: {fault}")
            longest = f"the longest has {shapes[:, 0].max()}" if len(shapes) else "there are none"
            raise SourceError(f"{self._place}: no video has {length} frames for a clip; {longest}")
        self._clips[list(self._faults)] = 1  # one clip that fails, so the fault is reported
        self._first_clips = np.cumsum(np.append(0, self._clips))
        self._columns, self._classes = self._convert(wanted)
        plain = [file.path for file, batch in self._batches if batch.offsets is not None]
        self._read_remotely(any(isinstance(path, Url) for path in plain))

    def _convert(
        self, wanted: dict[str, Field] | None
    ) -> tuple[dict[str, Rows], dict[str, list[str]]]:
        from ..small_columns import SmallColumns

        small = SmallColumns([f.columns for f in self._files if f.columns.rows], self._video_name)
        is_asked = wanted is not None
        if wanted is None:
            wanted = all_fields(small.stored_keys(), self._place, taken=_OWN_FIELDS)
        columns, classes = {}, {}
        for name, field in wanted.items():
            columns[name], classes[name] = small.field(name, field, is_asked=is_asked)
        return columns, classes

    def __len__(self) -> int:
        return int(self._first_clips[-1])

    def __repr__(self) -> str:
        return f"<ArrowClips {self._place}: {len(self)} clips of {len(self._clips)} videos>"

    def _rows(self, indices: Indices) -> Indices:
        return part_of(self._first_clips, indices)

    def _own_fields(self, indices: Indices) -> dict[str, Indices]:
        videos = self._rows(indices)
        starts = (indices - self._first_clips[videos]) * self._hop
        return dict(zip(_OWN_FIELDS, (videos, starts), strict=True))

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        return super()._fields(indices, features) | self._own_fields(indices)

    def read_column(self, name: str, indices: Indices) -> Column:
        for file in self._data_files:
            file.check()
        own = self._own_fields(indices)
        return own[name] if name in own else super().read_column(name, indices)

    def _video_name(self, video: int) -> str:
        number, row = find_part(self._first_videos, video)
        file, batch = self._batches[number]
        return f"{file.path}, row {batch.first_row + row}"

    def sample_name(self, index: int) -> str:
        (video,), (start,) = self._own_fields(np.array([index])).values()
        if video in self._faults:
            return self._video_name(video)
        return f"{self._video_name(video)}, frames {start} to {start + self._length - 1}"

    @cached_property
    def _copies(self) -> list[cache.Copy | None]:
        cache_folder = cache.folder() if any(b.offsets is None for _, b in self._batches) else None
        return [
            cache.Copy(cache_folder, file.data_file, batch.number, partial(file.unpack, batch))
            if cache_folder and batch.offsets is None
            else None
            for file, batch in self._batches
        ]

    def _container(self, index: int) -> Container | None:
        if (video := find_part(self._first_clips, index)[0]) in self._faults:
            return None
        number = find_part(self._first_videos, video)[0]
        return self._batches[number][0].data_file.container(self._copies[number])

    def _blocks(self, indices: Indices) -> Indices:
        return part_of(self._first_videos, self._rows(indices))

    def _unpacked_bytes(self) -> Indices:
        sizes = [b.unpacked_bounds()[-1] if b.offsets is None else 0 for _, b in self._batches]
        return np.array(sizes, np.int64)

    def _make_sample_index(self) -> _native.SampleIndex:
        containers, offsets, sides = [], [], []
        for (file, batch), copy in zip(self._batches, self._copies, strict=True):
            containers.append(file.data_file.for_engine(copy))
            offsets.append(batch.unpacked_bounds()[:-1] if batch.offsets is None else batch.offsets)
            sides.append(batch.shapes[:, 1:])
        numbers = np.repeat(np.arange(len(self._batches)), np.diff(self._first_videos))
        table = np.column_stack([numbers, np.concatenate(offsets), self._clips, np.vstack(sides)])
        faults = list(self._faults.items())
        return _native.clip_index(containers, table, faults, self._length, self._hop)
