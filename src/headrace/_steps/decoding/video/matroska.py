"""Lists the blocks of a Matroska or WebM file from their headers.

The format has no index of frames. FFmpeg could list them, but it would read every byte, and it
passes over damage in silence, which gives the later frames wrong numbers.
"""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

from .file import VideoFile, damaged_at

_SEGMENT, _CLUSTER, _TRACKS, _TRACK = 0x18538067, 0x1F43B675, 0x1654AE6B, 0xAE
_TRACK_NUMBER, _TRACK_TYPE, _VIDEO_TYPE = 0xD7, 0x83, 1
_CLUSTER_TIME, _SIMPLE_BLOCK, _GROUP, _BLOCK, _REFERENCE = 0xE7, 0xA3, 0xA0, 0xA1, 0xFB
_CHECKSUM = 0xBF
_FILE_HEADER = b"\x1a\x45\xdf\xa3"
_KEY_FLAG, _LACING_FLAGS = 0x80, 0x06
# A live recording gives no size for the first two, so none of these is skipped by its size.
_PARENTS = (_SEGMENT, _CLUSTER, _TRACKS, _TRACK, _GROUP)
# What else may stand in a cluster: its position, the last one's size, a checksum and padding.
_BESIDE_BLOCKS = (_CLUSTER_TIME, _SIMPLE_BLOCK, _GROUP, 0xA7, 0xAB, _CHECKSUM, 0xEC, 0x5854)
_HEAD_BYTES = 24  # of an element's header, and a block's or a number


class Block(NamedTuple):
    time: int  # in the file's ticks
    size: int
    is_key: bool
    is_laced: bool  # it holds several frames


def blocks_of(file: VideoFile, video_track: int) -> list[Block] | None:
    """Those of the nth video track, or None if the file describes it only later."""
    tracks: list[dict[int, int]] = []
    numbers: set[int] = set()  # of all tracks
    blocks: list[Block] = []
    wanted, cluster_time, group_start, has_reference = None, 0, 0, False
    for place, name, size, head in _elements(file):
        if name in (_SIMPLE_BLOCK, _BLOCK):
            if wanted is None:
                videos = [own for own in tracks if own.get(_TRACK_TYPE) == _VIDEO_TYPE]
                if video_track >= len(videos):
                    return None
                wanted = videos[video_track].get(_TRACK_NUMBER)
            track, at = _number(head, 0)
            if track not in numbers:
                raise damaged_at(place)
            if track != wanted or len(head) <= at + 3:  # an empty block gives no packet
                continue
            time = cluster_time + int.from_bytes(head[at : at + 2], signed=True)
            is_key = head[at + 2] & _KEY_FLAG if name == _SIMPLE_BLOCK else not has_reference
            is_laced = head[at + 2] & _LACING_FLAGS
            blocks.append(Block(time, size - at - 3, bool(is_key), bool(is_laced)))
        elif name == _CLUSTER_TIME:
            cluster_time = int.from_bytes(head[:7])
        elif name == _GROUP:
            group_start, has_reference = len(blocks), False
        elif name == _REFERENCE:  # it may come before or after its group's block
            has_reference = True
            if len(blocks) > group_start:
                blocks[-1] = blocks[-1]._replace(is_key=False)
        elif name == _TRACK:
            tracks.append({})
        elif name in (_TRACK_NUMBER, _TRACK_TYPE) and tracks:
            tracks[-1][name] = int.from_bytes(head)
            if name == _TRACK_NUMBER:
                numbers.add(tracks[-1][name])
    return blocks


def _elements(file: VideoFile) -> Iterator[tuple[int, int, int, bytes]]:
    """The place, id, size and first bytes of each. A parent comes before its children."""
    at, end, cluster_end, group_end = 0, file.size, 0, 0
    while at < end:
        head = file.read_at(at, _HEAD_BYTES)
        size_at = _number(head, 0)[1]
        size, start = _number(head, size_at)
        name = int.from_bytes(head[:size_at])
        is_unknown = size == (1 << 7 * (start - size_at)) - 1 and name in (_SEGMENT, _CLUSTER)
        own_end = at + start + (0 if is_unknown else size)
        is_stray = group_end <= at < cluster_end and name not in _BESIDE_BLOCKS
        if size_at > 4 or start - size_at > 8 or is_stray or at < cluster_end < own_end:
            raise damaged_at(at)
        if own_end > file.size:
            raise file.cut_off(own_end)
        yield at, name, size, head[start : start + size]
        if name == _GROUP:
            group_end = own_end
        elif name == _CLUSTER:
            cluster_end = own_end
        elif name == _CHECKSUM and group_end <= at < cluster_end and not file.is_on_disk:
            stored = int.from_bytes(head[start : start + size], "little")
            if zlib.crc32(file.read_at(own_end, cluster_end - own_end)) != stored:
                raise damaged_at(at)
        elif name == _SEGMENT and not is_unknown and file.read_at(own_end, 4) != _FILE_HEADER:
            end = own_end  # FFmpeg plays a further file after it, but ignores anything else
        at = at + start if name in _PARENTS else own_end


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A number whose leading zero bits count its further bytes, and where it ends."""
    length = 9 - data[at].bit_length() if at < len(data) else 1
    return int.from_bytes(data[at : at + length]) & (1 << 7 * length) - 1, at + length
