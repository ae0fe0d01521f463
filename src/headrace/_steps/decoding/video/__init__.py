"""Compressed video, through PyAV. docs/video.md says how frames are numbered and found."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from .... import _native
from ...stages import Decode
from .decoding import check_all, frames_by_count, frames_by_packet
from .file import VideoFile
from .orientation import orientation_of
from .table import FrameTable
from .tables import decoded_table, first_table
from .track import Mismatch, Track, as_failures

if TYPE_CHECKING:
    from av import VideoFrame


def is_video(head: bytes) -> bool:
    return bool(_native.video_container(head))


class FrameTableChanged(Exception):  # noqa: N818
    """The container's frames are not those that the decoder shows. `Video.table` now has those."""


class Video:
    """An open video, from its bytes or its path. A bad one raises `SampleFailure`."""

    def __init__(self, data: bytes | memoryview | str, decode: Decode) -> None:
        with contextlib.ExitStack() as stack, as_failures():
            self._file = stack.enter_context(contextlib.closing(VideoFile(data)))
            self._track = Track(self._file, decode.max_pixels)
            stack.callback(self._track.close)
            decoder = self._track.decoder
            self.stored_size = decoder.height, decoder.width
            self.orientation = orientation_of(decoder) if decode.exif else 1
            self.container, self.codec = self._file.kind, self._track.codec
            self.pixel_format = decoder.pix_fmt or "unknown"
            self.close = stack.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def size(self) -> tuple[int, int]:
        """The upright (height, width)."""
        height, width = self.stored_size
        return (width, height) if self.orientation >= 5 else (height, width)

    @cached_property
    def table(self) -> FrameTable:
        with as_failures():
            return first_table(self._track)

    @property
    def frame_count(self) -> int:
        return len(self.table.packets)

    @property
    def seconds(self) -> float:
        return float(self.table.times[-1] - self.table.times[0])

    def frames(self, numbers: Sequence[int]) -> Iterator["VideoFrame"]:
        """The frames with these rising numbers. They are sound only if the loop ends normally."""
        with as_failures():
            if self.table.is_decoded:
                yield from frames_by_count(self._track, self.table, numbers)
                return
            try:
                yield from frames_by_packet(self._track, self.table, numbers)
            except Mismatch:
                self.table = decoded_table(self._track)
                raise FrameTableChanged from None

    def check(self) -> None:
        """Decodes every frame."""
        if not self.table.is_decoded:  # or else that has been done
            with as_failures():
                check_all(self._track)

    def take_counts(self) -> tuple[int, int]:
        """The packets that were decoded since the last call, and the bytes read from a disk."""
        counts = self._track.decoded, self._file.bytes_read
        self._track.decoded = self._file.bytes_read = 0
        return counts
