"""Compressed video, through PyAV. docs/video.md says how frames are numbered and found."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from .... import _native
from ...stages import Decode
from .decoding import frames_by_count, frames_by_packet, plain_frames
from .file import VideoFile
from .indexing import decoded_table, first_table
from .orientation import orientation_of
from .table import FrameTable
from .track import Mismatch, Track, as_failures

if TYPE_CHECKING:
    from av import VideoFrame


class DescriptionChanged(Exception):  # noqa: N818
    """Decoding has shown the container to be wrong. Read the video's size and table again."""


class Video:
    """An open video, from its bytes or its path. A bad one raises `SampleFailure`."""

    def __init__(
        self, data: bytes | memoryview | str, decode: Decode, *, probes: bool = True
    ) -> None:
        """With `probes=False` it opens faster, and believes the container: see `Track.probe`."""
        _check_options(decode)
        with contextlib.ExitStack() as stack, as_failures():
            self._file = stack.enter_context(contextlib.closing(VideoFile(data)))
            self._track = track = Track(self._file, decode.max_pixels, probes=probes)
            stack.callback(track.close)
            self.orientation = orientation_of(track.decoder) if decode.exif else 1
            self.container, self.codec = self._file.kind, track.codec
            self.pixel_format = track.decoder.pix_fmt or "unknown"
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def stored_size(self) -> tuple[int, int]:
        return self._track.size

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        height, width = self.stored_size
        return (width, height) if self.orientation >= 5 else (height, width)

    @cached_property
    def table(self) -> FrameTable:
        with as_failures():
            if (table := first_table(self._track)).is_decoded:
                self._track.probe()
            return table

    @property
    def frame_count(self) -> int:
        return len(self.table.packets)

    @property
    def seconds(self) -> float:
        return float(self.table.times[-1] - self.table.times[0])

    def frames(self, numbers: Sequence[int]) -> Iterator["VideoFrame"]:
        """The frames with these rising numbers. They are sound only if the loop ends normally."""
        track, table = self._track, self.table
        find = frames_by_count if table.is_decoded else frames_by_packet
        with as_failures():
            try:
                for frame in find(track, table, numbers):
                    if (frame.height, frame.width) != track.size:
                        _native.check_pixel_limit(frame.height, frame.width, track.max_pixels)
                        if not track.is_probed:
                            raise Mismatch
                    yield frame
            except Mismatch:
                if track.is_probed:
                    self.table = decoded_table(track)
                track.probe()
                raise DescriptionChanged from None

    def check(self) -> None:
        """Decodes every frame."""
        if not self.table.is_decoded:  # or else that has been done
            with as_failures():
                for _ in plain_frames(self._track):
                    pass

    def take_counts(self) -> tuple[int, int]:
        """The packets that were decoded since the last call, and the bytes read from a disk."""
        counts = self._track.decoded, self._file.bytes_read
        self._track.decoded = self._file.bytes_read = 0
        return counts


def _check_options(decode: Decode) -> None:
    if decode.mode == "RGBA" or decode.background is not None:
        raise _native.SampleFailure(
            'a video is decoded without alpha: leave out Decode\'s mode="RGBA" or background='
        )
    if decode.range and not decode._as_floats:
        raise _native.SampleFailure(
            "a video is decoded to levels from 0 to 255: leave out Decode's range="
        )
