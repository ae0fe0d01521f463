"""What a packet shows without being decoded: that no other frame refers to it, or damage.

FFmpeg's `skip_frame` would skip the same packets, but it also hides that one was damaged, and in
HEVC it skips frames that a higher temporal layer needs.
"""

from collections.abc import Container, Iterator
from typing import NamedTuple

_VOP_START, _B_VOP = b"\0\0\1\xb6", 2
# A slice never has three zeros in a row, but a bad sector or an unfinished download does.
_HOLE = bytes(16)
_VP9_HOLE = bytes(128)  # VP9 has no such rule, but even blank frames have only a few in a row


class _Syntax(NamedTuple):
    """The first bytes of the kinds of NAL unit."""

    slices: Container[int]
    unreferenced: Container[int]  # among the slices
    extras: Container[int]  # messages, delimiters and filler, which may be dropped with them


_H264 = _Syntax({kind | idc << 5 for kind in (1, 5) for idc in range(4)}, {1}, {6, 9, 12})
_HEVC = _Syntax(range(64), range(0, 17, 4), {kind << 1 for kind in (35, 38, 39, 40, 62)})


class PacketHeaders:
    def __init__(self, codec: str, configuration: bytes) -> None:
        self._codec = codec
        self._syntax = _HEVC if codec == "hevc" else _H264
        # In AVI, units have start codes in place of lengths, and are not looked at.
        self._length_bytes = 0
        self._top_layer: int | None = None  # counted from 1, as in a unit's second byte
        if codec == "h264" and configuration[:1] == b"\1" and len(configuration) > 4:
            self._length_bytes = (configuration[4] & 3) + 1
        elif codec == "hevc" and configuration[:1] == b"\1" and len(configuration) > 21:
            self._length_bytes = (configuration[21] & 3) + 1
            self._top_layer = configuration[21] >> 3 & 7

    def is_disposable(self, data: bytes) -> bool:
        if self._codec == "mpeg4":
            return data[:4] == _VOP_START and len(data) > 4 and data[4] >> 6 == _B_VOP
        has_slice, end = False, 0
        for start, end in self._units(data):  # noqa: B007
            is_on_top = self._top_layer in (None, data[start + 1])
            if data[start] in self._syntax.unreferenced and is_on_top:
                has_slice = True
            elif data[start] not in self._syntax.extras:
                return False
        return has_slice and end == len(data)

    def has_hole(self, data: bytes) -> bool:
        """Zeros at a slice's end may be padding."""
        if self._codec == "vp9":
            return _VP9_HOLE in data.rstrip(b"\0")
        return (
            self._length_bytes > 0
            and _HOLE in data
            and any(
                data[start] in self._syntax.slices and _HOLE in data[start:end].rstrip(b"\0")
                for start, end in self._units(data)
            )
        )

    def _units(self, data: bytes) -> Iterator[tuple[int, int]]:
        at = 0
        while self._length_bytes and (start := at + self._length_bytes) + 1 < len(data):
            at = start + int.from_bytes(data[at:start])
            yield start, at
