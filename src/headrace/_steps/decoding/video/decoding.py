"""Decodes the wanted frames of a track, and checks that they are the right ones."""

import contextlib
import itertools
import math
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .... import _native
from .table import FrameTable
from .track import Mismatch, Track, pyav

if TYPE_CHECKING:
    from av import Packet, VideoFrame

_AT_ONCE = 64  # packets that are readied before any of them is decoded
_CHECKED_ROWS = 16  # of each plane
_REORDERING = ("h264", "hevc", "mpeg4")  # the codecs that may have B-frames


def plain_frames(
    track: Track, note: Callable[["Packet[Any]"], None] | None = None, count: int | None = None
) -> Iterator["VideoFrame"]:
    """The frames of the first `count` packets, or of all. `note` is called with each packet."""
    hidden, shown = set(), 0

    def decoded() -> Iterator["VideoFrame"]:
        sound_from = math.inf  # the time of the first frame that needs nothing before the file
        packets = itertools.islice(track.all_packets(), count)
        for number, packet in enumerate(packets):
            if note:
                note(packet)
            stamp = track.stamp(packet)
            if packet.is_keyframe and sound_from == math.inf:
                sound_from = stamp if number else -math.inf
            if packet.is_discard:
                hidden.add(number)
            try:
                yield from track.decode(track.numbered(packet, number))
            except pyav().FFmpegError:
                if stamp >= sound_from:  # earlier ones were cut from their group, and not damaged
                    raise
        yield from track.decode(None)

    try:
        for frame in decoded():
            if frame.pts in hidden:
                continue
            if frame.is_corrupt:
                raise _damaged(shown)
            shown += 1
            yield frame
    except pyav().FFmpegError:
        raise _damaged(shown) from None


def checksum(frame: "VideoFrame") -> int:
    """Of some rows of its first two planes, less their padding."""
    crc = 0
    for plane in frame.planes[:2]:
        data = memoryview(plane)
        stride = abs(plane.line_size) or len(data)  # a palette has none
        for start in range(0, len(data), stride * -(-plane.height // _CHECKED_ROWS)):
            crc = zlib.crc32(data[start : start + min(plane.width, stride)], crc)
    return crc


def _damaged(number: int) -> Exception:
    return _native.SampleFailure(f"the video is damaged near frame {number:,}")


def _groups(table: FrameTable, numbers: Sequence[int]) -> Iterator[list[int]]:
    """Splits the frames wherever there are packets between them that neither side needs."""
    group: list[int] = []
    end = 0
    for number in numbers:
        if group and table.starts[number] > end:
            yield group
            group = []
        group.append(number)
        end = max(end, table.packets.item(number) + 1)
    yield group


def frames_by_packet(
    track: Track, table: FrameTable, numbers: Sequence[int]
) -> Iterator["VideoFrame"]:
    """For a table from the container. Raises `Mismatch` if the decoder contradicts it."""
    for group in _groups(table, numbers):
        start, left = min(map(table.starts.item, group)), deque(group)
        try:
            yield from _decode_group(track, table, start, group, left)
        except (Mismatch, _native.SampleFailure):
            # A packet that is marked as a keyframe may be none, or only start a gradual refresh. So
            # the one before is tried. Real damage shows again.
            if not len(earlier := table.keys[table.keys < start]):
                raise
            yield from _decode_group(track, table, earlier[-1].item(), group, left)


def _decode_group(
    track: Track, table: FrameTable, start: int, group: list[int], left: deque[int]
) -> Iterator["VideoFrame"]:
    """Yields the frames in `left`, and takes each from there."""
    wanted = set(map(table.packets.item, group))
    end = max(wanted) + 1
    skips = True
    if (
        track.codec in _REORDERING
        and not table.is_reordered
        and len(table.keys) < len(table.stamps)
    ):
        # Some writers give B-frames the times of the decoding order. That shows only if B-frames
        # are decoded. So none is skipped, nor is one that follows the last wanted packet.
        end, skips = min(end + 1, len(table.stamps)), False
    # Frames that need earlier packets are left out, as decoders drop or garble them.
    sound = np.flatnonzero((table.starts >= start) & (table.packets < end))
    number_of = dict(zip(table.packets[sound].tolist(), sound.tolist(), strict=True))
    due: set[int] = set()  # the decoded packets whose frames have yet to come

    def needed() -> Iterator["Packet[Any]"]:
        for at, packet in enumerate(track.packets(table.stamps, start, end), start):
            if at in wanted or not (skips and track.headers.is_disposable(packet)):
                if at in number_of:
                    due.add(at)
                yield track.numbered(packet, at)

    has_started, last = start == 0, -1
    try:
        for frame in _decoded(track, needed()):
            has_started |= frame.pts == start and frame.key_frame
            number = number_of.get(at := frame.pts or 0)
            if has_started and frame.is_corrupt:
                raise _damaged(group[0] if number is None else number)
            if number is None:
                continue
            if not has_started or number <= last:
                raise Mismatch
            due.discard(at)
            last = number
            if left and number == left[0]:
                left.popleft()
                yield frame
    except pyav().FFmpegError:
        raise _damaged(max(last + 1, sound[0].item())) if has_started else Mismatch from None
    if due or left:
        raise Mismatch


def _decoded(track: Track, packets: Iterator["Packet[Any]"]) -> Iterator["VideoFrame"]:
    # Python is several times as slow just after a decoder has filled the caches.
    while ready := list(itertools.islice(packets, _AT_ONCE)):
        yield from itertools.chain.from_iterable(map(track.decoder.decode, ready))
    yield from track.decode(None)


def frames_by_count(
    track: Track, table: FrameTable, numbers: Sequence[int]
) -> Iterator["VideoFrame"]:
    """For a table that was made by decoding."""
    left = deque(numbers)

    def take(frames: Iterator["VideoFrame"], first: int, last: int) -> Iterator["VideoFrame"]:
        for number, frame in zip(range(first, last + 1), frames, strict=False):
            if number == left[0]:
                if checksum(frame) != table.checksums[number]:
                    raise Mismatch
                left.popleft()
                yield frame
        if left and left[0] <= last:
            raise Mismatch

    with contextlib.suppress(Mismatch, pyav().FFmpegError):
        for group in _groups(table, numbers):
            first = np.searchsorted(table.starts, table.starts[group[0]]).item()
            yield from take(_frames_between(track, table, first, group[-1]), first, group[-1])
    if not left:
        return
    try:  # seeking gave other frames, so only a decode from the start will do
        yield from take(plain_frames(track), 0, numbers[-1])
    except Mismatch:
        raise _native.SampleFailure("the video has changed while it was read") from None


def _frames_between(
    track: Track, table: FrameTable, first: int, last: int
) -> Iterator["VideoFrame"]:
    """Both are included, and `first` is a keyframe."""
    start, shown = table.starts.item(first), set(table.packets[first : last + 1].tolist())
    for at, packet in enumerate(track.packets(table.stamps, start, len(table.stamps)), start):
        yield from (own for own in track.decode(track.numbered(packet, at)) if own.pts in shown)
    yield from track.decode(None)
