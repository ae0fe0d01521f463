"""A file's video track, opened by FFmpeg: its packets by number, and its decoder."""

import contextlib
import functools
import importlib
import itertools
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .... import _native
from ...._errors import SourceError
from ...._sources.videos import SIGNATURE_BYTES, not_a_video
from .file import VideoFile, check_riff_chunks
from .mp4 import Tables, sample_tables, top_boxes
from .table import check_frame_count

if TYPE_CHECKING:
    from av import Packet, VideoFrame

NO_STAMP = -1  # FFmpeg gives no time to a Matroska block whose own is negative

_OLDEST_PYAV = 19
_BUFFER_BYTES = 1 << 17  # each read of the file takes the GIL
_NEAR = 16  # packets that are read rather than sought past
_SEEKS = 3
# These decoders conceal damage and mark the frame. Told to stop at errors, they would also refuse
# sound videos, for a camera's odd metadata or an open group of pictures.
_MARK_DAMAGE = ("h264", "mpeg4")
_SELF_DESCRIBING = ("h264", "hevc", "vp9", "av1")  # their decoders need nothing from probing


@functools.cache
def pyav() -> ModuleType:
    """Its lack is no sample's fault, so that error is never skipped."""
    remedy = 'pip install "headrace[video]"'
    try:
        av = importlib.import_module("av")
    except ModuleNotFoundError as error:
        raise SourceError(f"a video needs the module av: {remedy}") from error
    if int(av.__version__.partition(".")[0]) < _OLDEST_PYAV:
        raise SourceError(f"a video needs av {_OLDEST_PYAV}, not {av.__version__}: {remedy}")
    return av


@contextlib.contextmanager
def as_failures() -> Iterator[None]:
    av = pyav()
    try:
        yield
    except av.FFmpegError as error:
        raise _native.SampleFailure(f"the video is damaged: {error.strerror}") from None
    except OSError as error:
        raise _native.SampleFailure(f"the video can't be read: {error.strerror}") from None


class Mismatch(Exception):  # noqa: N818
    """The file's packets, or the decoder's frames, are not those of the frame table."""


class Track:
    """Packets are numbered in the order in which they are decoded."""

    def __init__(self, file: VideoFile, max_pixels: int, *, probes: bool) -> None:
        if not file.format:
            raise not_a_video(file.read_at(0, SIGNATURE_BYTES))
        self.file, self.max_pixels = file, max_pixels
        self.boxes = top_boxes(file) if file.format == "mov" else {}
        file.media = self.boxes.get(b"mdat", [])
        self._tables = sample_tables(file, self.boxes.get(b"moov", []))
        if file.format == "avi":
            check_riff_chunks(file)
        self.decoded = 0  # how many packets
        self.is_probed = probes or file.format == "avi"
        self._cleanup = contextlib.ExitStack()
        try:
            self._open()
            is_plain = self.codec in _SELF_DESCRIBING and len(self._container.streams.video) == 1
            if not (is_plain and 0 < self.decoder.height * self.decoder.width <= max_pixels):
                self.probe()
        except BaseException:  # its traceback would keep FFmpeg's index, which may be huge
            self.close()
            raise

    def probe(self) -> None:
        """Has FFmpeg find the size and other parameters by decoding, which takes a frame or more.

        Until then, the container is believed.
        """
        if not self.is_probed:
            self.is_probed = True
            self._reopen()
        _native.check_pixel_limit(*self.size, self.max_pixels)
        if not all(self.size):
            raise _native.SampleFailure("the video is damaged: it gives no size")

    def _open(self) -> None:
        av, file = pyav(), self.file
        # FFmpeg counts the padding around a frame too, so this only guards its memory.
        limit = {"max_pixels": str(min(2 * self.max_pixels + 2**18, 2**31 - 1))}
        options = {"protocol_whitelist": "none"} | ({} if self.is_probed else {"probesize": "32"})
        if file.format != "avi":  # which stores no times, so FFmpeg must look into its packets
            options["fflags"] = "-genpts+nofillin+noparse"
        file.seek(0)
        self._container = av.open(
            file,
            "r",
            file.format,
            options=limit | ({} if self.is_probed else {"skip_frame": "all"}),
            container_options=options,
            buffer_size=_BUFFER_BYTES,
        )
        self._cleanup.callback(self._container.close)
        self.stream = _best_stream(self._container)
        self.decoder = decoder = self.stream.codec_context
        self.codec: str = decoder.codec.canonical_name
        self.size: tuple[int, int] = decoder.height, decoder.width
        self.headers = _native.PacketHeaders(self.codec, decoder.extradata or b"")
        decoder.thread_count = 1
        decoder.options = limit | (
            {} if self.codec in _MARK_DAMAGE else {"err_detect": "explode+crccheck"}
        )
        self._next: int | None = 0  # the packet that demuxing gives next, if that is known

    def close(self) -> None:
        self._cleanup.close()

    @property
    def number(self) -> int:
        """Its place among the file's video tracks."""
        return [own.index for own in self._container.streams.video].index(self.stream.index)

    @property
    def tables(self) -> Tables:
        """Empty, except in an MP4."""
        return self._tables.get(self.stream.index, {})

    def stamp(self, packet: "Packet[Any]") -> int:
        """The time by which the container finds a packet."""
        time = packet.dts if self.file.format == "avi" else packet.pts
        return NO_STAMP if time is None else time

    @functools.cached_property
    def first_packet(self) -> "Packet[Any] | None":
        return next(self.all_packets(), None)

    def all_packets(self) -> Iterator["Packet[Any]"]:
        if self._next != 0:
            self._reopen()
        self._next = None
        self.decoder.flush_buffers()
        return self._demux()

    def packets(self, stamps: NDArray[np.int64], start: int, end: int) -> Iterator["Packet[Any]"]:
        """Those from `start` up to `end`, for a new start of decoding. `stamps` has all times."""
        self.decoder.flush_buffers()
        number, packets = self._find(stamps, start)
        self._next = None
        for stamp in stamps[number:end].data:  # no list, as the caller may stop early
            if (packet := next(packets, None)) is None or self.stamp(packet) != stamp:
                raise Mismatch
            if number >= start:
                yield packet
            number += 1
        self._next = end

    def _find(self, stamps: NDArray[np.int64], start: int) -> tuple[int, Iterator["Packet[Any]"]]:
        """Packets from `start` on or from an earlier one, and the number of the first."""
        if self._next is not None and 0 <= start - self._next <= _NEAR:
            return self._next, self._demux()
        # A container may take a time for that of a later keyframe, so earlier ones are tried too.
        for back in range(_SEEKS):
            with contextlib.suppress(pyav().FFmpegError):
                target = stamps[max(start - back * _NEAR, 0)].item()
                self._container.seek(target, stream=self.stream)
                if (first := next(packets := self._demux(), None)) is not None:
                    found = np.flatnonzero(stamps == self.stamp(first))
                    if len(found) == 1 and found[0] <= start:
                        return found.item(), itertools.chain([first], packets)
        self._reopen()
        return 0, self._demux()

    def _reopen(self) -> None:
        self.close()
        self._open()

    def _demux(self) -> Iterator["Packet[Any]"]:
        for packet in self._container.demux(self.stream):
            if packet.is_corrupt:
                raise _native.SampleFailure(f"the video is damaged or cut off{_place(packet)}")
            if packet.size:
                yield packet

    def numbered(self, packet: "Packet[Any]", number: int) -> "Packet[Any]":
        """Readies a packet for the decoder. Its frame's `pts` will be `number`."""
        if self.headers.has_hole(packet):
            raise _native.SampleFailure(
                f"the video is damaged: it has a run of zeros{_place(packet)}"
            )
        if packet.is_discard:  # an edit list hides its frame, in which damage must show too
            packet = _shown(packet)
        packet.pts = number
        self.decoded += 1
        return packet

    def decode(self, packet: "Packet[Any] | None") -> list["VideoFrame"]:
        """None gives the frames that the decoder still holds."""
        frames: list[VideoFrame] = self.decoder.decode(packet)
        return frames


def _place(packet: "Packet[Any]") -> str:
    return "" if packet.pos is None else f" in the packet at byte {packet.pos:,}"


def _shown(packet: "Packet[Any]") -> "Packet[Any]":
    copy: Packet[Any] = pyav().Packet(bytes(packet))
    copy.is_keyframe = packet.is_keyframe
    for data in packet.iter_sidedata():
        copy.set_sidedata(data)
    return copy


def _best_stream(container: Any) -> Any:
    """The one that FFmpeg would play. The others are not read."""
    kinds = pyav().stream
    videos = [
        own
        for own in container.streams.video
        if not own.disposition & kinds.Disposition.attached_pic
    ]
    if not videos:
        raise _native.SampleFailure("the file has no video track")
    best = container.streams.best("video")
    stream = best if best in videos else videos[0]
    if stream.codec_context is None:
        raise _native.SampleFailure("FFmpeg has no decoder for the video's codec")
    check_frame_count(len(stream.index_entries))
    for other in container.streams:
        if other is not stream:
            other.discard = kinds.Discard.all
    return stream
