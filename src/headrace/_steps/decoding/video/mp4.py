"""What FFmpeg doesn't tell of an MP4 or MOV file, from its boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .... import _native
from .file import Span, VideoFile, damaged_at
from .table import MOST_FRAMES, Numbers, check_frame_count, numbers

Tables = dict[bytes, Span]  # the boxes that describe a track's packets, by name


class Samples(NamedTuple):
    """A track's packets, with times in its ticks, before any edit list."""

    times: Numbers
    keys: Numbers
    last_decoding_time: int
    ends: tuple[int, int]  # the packets that are shown first and last


def _boxes(file: VideoFile, start: int, end: int) -> Iterator[tuple[bytes, Span]]:
    """The name and the content of each. The last may reach past `end`, or be empty if damaged."""
    while start + 8 <= end:
        header = file.read_at(start, 16)
        size, name, content = int.from_bytes(header[:4]), header[4:8], start + 8
        if size == 1:
            size, content = int.from_bytes(header[8:]), start + 16
        elif size == 0 and name == b"mdat":
            size = end - start
        yield name, (content, start + size)
        if start + size < content:
            return
        start += size


def top_boxes(file: VideoFile) -> dict[bytes, list[Span]]:
    """Raises if the file is cut off."""
    found: dict[bytes, list[Span]] = {}
    for name, (start, end) in _boxes(file, 0, file.size):
        if start <= end <= file.size:
            found.setdefault(name, []).append((start, end))
        elif end > file.size and name in (b"mdat", b"moov", b"moof"):
            raise file.cut_off(end)
        elif b"moof" in found and b"mfra" not in found:  # the index that follows all fragments
            # FFmpeg would take this for the video's end, and pass over the later fragments.
            raise damaged_at(start - 8)
        # Anything else is data that a camera has appended, and only looks like a box.
    return found


def _children(file: VideoFile, parents: list[Span], name: bytes) -> list[Span]:
    return [
        (start, end)
        for parent in parents
        for own, (start, end) in _boxes(file, *parent)
        if own == name and start <= end <= parent[1]
    ]


def check_fragments(file: VideoFile, boxes: dict[bytes, list[Span]]) -> None:
    """Raises if a fragment's header is damaged. FFmpeg would leave out its frames in silence."""
    fragments = boxes.get(b"moof", [])
    if fragments and (unnamed := [spans for name, spans in boxes.items() if 0 in name]):
        raise damaged_at(unnamed[0][0][0] - 8)
    parents = list(fragments)
    while parents:
        start, end = parents.pop()
        for name, (own_start, own_end) in _boxes(file, start, end):
            # Without samples, a "trun" has at most four numbers.
            is_blank = (
                name == b"trun"
                and own_end - own_start > 16
                and not any(file.read_at(own_start + 4, 4))
            )
            if is_blank or 0 in name or not own_start <= own_end <= end:
                raise damaged_at(own_start - 8)
            if name == b"traf":
                parents.append((own_start, own_end))


def sample_tables(file: VideoFile, movie: list[Span]) -> dict[int, Tables]:
    """Those of each track, by its number. Raises if one claims too many packets."""
    found = {}
    for number, track in enumerate(_children(file, movie, b"trak")):
        media = _children(file, [track], b"mdia")
        if boxes := _children(file, _children(file, media, b"minf"), b"stbl"):
            found[number] = dict(_boxes(file, *boxes[0]))
            _check_count(file, media, found[number])
    return found


def _check_count(file: VideoFile, media: list[Span], tables: Tables) -> None:
    """A few bytes can claim so many packets that FFmpeg would need gigabytes to open the file."""
    if not (sizes := tables.get(b"stsz") or tables.get(b"stz2")):
        return
    count = int.from_bytes(file.read_at(sizes[0] + 8, 4))
    if count <= min(file.size, MOST_FRAMES):
        return
    handlers = [file.read_at(start + 8, 4) for start, _ in _children(file, media, b"hdlr")]
    if b"vide" in handlers:
        check_frame_count(count)
    # Sound may count its samples in place of packets. Each then lasts one tick, and FFmpeg
    # indexes them in chunks.
    durations = file.read_at(tables[b"stts"][0] + 4, 12) if b"stts" in tables else b""
    is_in_chunks = handlers == [b"soun"] and durations[:4] == durations[8:] == (1).to_bytes(4)
    if count > file.size and not is_in_chunks:
        raise damaged_at(sizes[0] + 8)


def changes_parameters(file: VideoFile, tables: Tables) -> bool:
    """Whether the track has several sample descriptions, as when an editor joins videos."""
    return b"stsd" in tables and int.from_bytes(file.read_at(tables[b"stsd"][0] + 4, 4)) > 1


def has_empty_packet(file: VideoFile, tables: Tables, count: int) -> bool:
    start, end = tables.get(b"stsz", (0, 0))
    sizes = file.read_at(start + 12, max(0, min(end - start - 12, 4 * count)))
    return not np.frombuffer(sizes, np.uint32, len(sizes) // 4).all()


def samples_of(file: VideoFile, tables: Tables, count: int) -> Samples | None:
    """None unless the tables are plain, and list `count` packets."""

    def content(name: bytes) -> bytes:
        start, end = tables.get(name, (0, 0))
        return file.read_at(start, max(0, min(end - start, 8 + 8 * count)))

    delays = content(b"ctts") if b"ctts" in tables else None
    if not (found := _native.mp4_packets(content(b"stts"), delays, content(b"stss"), count)):
        return None
    times, keys, last_decoding_time, earliest, latest = found
    return Samples(numbers(times), numbers(keys), last_decoding_time, (earliest, latest))
