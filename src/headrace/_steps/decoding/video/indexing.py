"""Makes a video's frame table: from its container if that can be trusted, or else by decoding."""

import contextlib
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .... import _native
from ...._io import cache
from .decoding import checksum, plain_frames
from .matroska import blocks_of
from .mp4 import (
    Tables,
    changes_parameters,
    check_fragments,
    has_empty_packet,
    samples_of,
)
from .table import FrameTable, Numbers, check_frame_count, numbers
from .track import NO_STAMP, Track, pyav

_VERSION = 4  # of the tables in the cache
# In these, each packet gives one frame. So it does in any codec that has only keyframes.
_REGULAR = ("h264", "hevc", "vp9", "av1", "mpeg4")
# In MPEG-4, a packet this small may give no frame, or one that came with the packet before.
_PLACEHOLDER_BYTES = 19
_UNKNOWN_COUNT = 2**30  # in the header of an AVI file that was written to a pipe
_NONE = np.empty(0, np.int64)


class Packets(NamedTuple):
    """What the container says of them."""

    stamps: Numbers
    times: Numbers  # in the track's ticks
    keys: Numbers
    hidden: list[int]  # by an edit list
    least_size: int  # needed only for MPEG-4


def first_table(track: Track) -> FrameTable:
    """It depends only on the file, and not on what the cache holds."""
    tables = track.tables
    # FFmpeg passes on new parameters with a single packet, which a clip may jump over. Only the
    # frames' checksums would show that.
    if changes_parameters(track.file, tables):
        return decoded_table(track)
    # Only decoding tells a writer's empty packet from zeros in a damaged table.
    if has_empty_packet(track.file, tables, count := len(track.stream.index_entries)):
        if len((table := decoded_table(track)).packets) < len(table.stamps):
            raise _lacking(len(table.packets), count)
        return table
    if indexed := _indexed_packets(track, tables):
        return _listed_table(track, indexed) or decoded_table(track)

    def make() -> FrameTable:
        return _listed_table(track, _list_packets(track)) or decoded_table(track)

    return _cached(track, "first", make) if track.file.is_on_disk else make()


def decoded_table(track: Track) -> FrameTable:
    def make() -> FrameTable:
        track.probe()
        rows: list[tuple[int, int]] = []
        frames = plain_frames(
            track, lambda packet: rows.append((track.stamp(packet), packet.pts or 0))
        )
        made = [(frame.pts or 0, frame.key_frame, checksum(frame)) for frame in frames]
        if not made:
            raise _native.SampleFailure("the video has no frames")
        (stamps, times), (packets, are_keys, checksums) = np.array(rows).T, np.array(made).T
        starts = np.maximum.accumulate(np.where(are_keys, packets, 0))
        times = stamps if track.file.format == "avi" else times
        seconds = _seconds(track, np.sort(times[packets]))
        return FrameTable(stamps, np.unique(starts), packets, starts, seconds, checksums)

    return _cached(track, "decoded", make)


def _cached(track: Track, kind: str, make: Callable[[], FrameTable]) -> FrameTable:
    versions = _VERSION, pyav().ffmpeg_version_info
    name = cache.name_for("frames", kind, versions, track.file.identity())
    if data := cache.load(name):
        return FrameTable.from_bytes(data)
    table = make()
    cache.store(name, table.to_bytes())
    return table


def _indexed_packets(track: Track, tables: Tables) -> Packets | None:
    """Those of a plain MP4, which takes no scan. FFmpeg's index shows that no edit changes them."""
    if track.file.format != "mov" or b"moof" in track.boxes or track.codec == "mpeg4":
        return None
    index = track.stream.index_entries
    samples = samples_of(track.file, tables, len(index))
    if not samples:
        return None
    last = index[-1]
    if (
        last.timestamp - index[0].timestamp != samples.last_decoding_time
        or last.pos + last.size > track.file.size
        or any(index[number].is_discard for number in samples.ends)
        or (first := track.first_packet) is None
    ):
        return None
    times = samples.times + (track.stamp(first) - samples.times.item(0))
    return Packets(times, times, samples.keys, [], 0)


def _list_packets(track: Track) -> Packets:
    file, index = track.file, track.stream.index_entries
    if file.format == "matroska" and (blocks := blocks_of(file, track.number)) is not None:
        if any(block.is_laced for block in blocks):  # only FFmpeg splits those
            if len((packets := _scan(track)).stamps) < len(blocks):
                raise _lacking(len(packets.stamps), len(blocks))
            return packets
        return _packets((max(b.time, NO_STAMP), b.time, b.size, b.is_key, False) for b in blocks)
    check_fragments(file, track.boxes)
    if not file.is_on_disk:
        return _scan(track)
    if (
        file.format == "avi"
        and not track.decoder.has_b_frames
        and len(index) == track.stream.frames
    ):
        return _packets((e.timestamp, e.timestamp, e.size, e.is_keyframe, False) for e in index)
    # FFmpeg shows an edited or fragmented MP4's times only on its packets. Their content is
    # skipped, to spare reading it all. That leaves junk in FFmpeg's buffer, so it is opened anew.
    position = file.tell()
    with contextlib.closing(Track(file, track.max_pixels, probes=False)) as own:
        file.skips_media = True
        packets = _scan(own)
    file.skips_media = False
    file.seek(position)
    return packets


def _scan(track: Track) -> Packets:
    indexed = len(track.stream.index_entries)
    packets = _packets(
        (track.stamp(packet), packet.pts or 0, packet.size, packet.is_keyframe, packet.is_discard)
        for packet in track.all_packets()
    )
    found = len(packets.stamps)
    if found < indexed and found < sum(entry.size > 0 for entry in track.stream.index_entries):
        raise _lacking(found, indexed)
    # Without a whole index, only an AVI's header shows that frames were lost.
    declared = track.stream.frames if track.file.format == "avi" and found != indexed else 0
    if found and 0 < declared < _UNKNOWN_COUNT and declared != np.ptp(packets.stamps) + 1:
        raise _lacking(found, declared)
    return packets


def _lacking(found: int, declared: int) -> Exception:
    return _native.SampleFailure(
        f"the video is damaged or cut off: it has {found:,} of its {declared:,} frames"
    )


def _packets(rows: Iterable[tuple[int, ...]]) -> Packets:
    """From the stamp, the time and the size of each, and whether it is a key and is hidden."""
    stamps, times, sizes, are_keys, are_hidden = (
        np.array(list(rows), np.int64).reshape(-1, 5).T.copy()
    )
    keys, hidden = np.flatnonzero(are_keys), np.flatnonzero(are_hidden).tolist()
    return Packets(stamps, times, keys, hidden, sizes.min(initial=2**31))


def _listed_table(track: Track, listed: Packets) -> FrameTable | None:
    """None if the packets may not match the frames, one to one and in the order of their times."""
    stamps, times, keys, hidden, least_size = listed
    check_frame_count(len(times))
    if (
        (track.codec not in _REGULAR and len(keys) < len(times))
        or (track.codec == "mpeg4" and least_size <= _PLACEHOLDER_BYTES)
        or not (order := _native.frame_order(times, keys, hidden))
        or (dropped := _dropped(track, listed, early=order[2])) is None
        or (dropped and not (order := _native.frame_order(times, keys, sorted(hidden + dropped))))
    ):
        return None
    packets, starts = numbers(order[0]), numbers(order[1])
    return FrameTable(stamps, keys, packets, starts, _seconds(track, times[packets]), _NONE)


def _dropped(track: Track, listed: Packets, early: list[int]) -> list[int] | None:
    """A video that was cut from a longer one may start with packets that give no frame.

    `early` are those before its first keyframe. None if it takes a decode of all to tell.
    """
    first, first_key = track.first_packet, listed.keys.item(0)
    if not early and (first is None or not track.headers.is_doubtful_start(first)):
        return []
    track.probe()
    made = [frame.pts or 0 for frame in plain_frames(track, count=max([first_key, *early]) + 1)]
    if len(set(made)) < len(made):  # the decoder has made up the missing keyframe
        return None
    if first_key not in (*listed.hidden, *made):  # it is only marked as a keyframe
        return None
    return list(set(early).difference(made))


def _seconds(track: Track, ticks: Numbers) -> NDArray[np.float64]:
    """The last frame lasts as long as the others do on average."""
    elapsed = ticks - ticks[0].astype(np.float64)
    # A steady rate whose frames last no whole number of ticks, such as 29.97 in Matroska's
    # milliseconds, gets its exact times back. Rounded ones would make clips at 30 fps stutter.
    if (span := elapsed.item(-1)) and span % (gaps := len(ticks) - 1):
        steady = np.linspace(0, span, gaps + 1)
        if np.abs(elapsed - steady).max() <= min(1, span / gaps / 4):
            elapsed = steady
    times = elapsed * float(track.stream.time_base)
    if times[-1] > 0:
        return np.concatenate((times, [times[-1] * len(times) / (len(times) - 1)]))
    return np.arange(len(times) + 1) / float(track.stream.guessed_rate or 25)
