"""A video's bytes, in memory or on a disk, as the file object that FFmpeg reads."""

import bisect
import hashlib
import os

from .... import _native

Span = tuple[int, int]  # from a byte up to another

_UNKNOWN_RIFF_SIZE = 2**32 - 1  # its writer could not seek back


class VideoFile:
    def __init__(self, data: bytes | memoryview | str) -> None:
        self.is_on_disk = isinstance(data, str)
        self.bytes_read = self._position = 0  # only a disk's bytes are counted
        self._memory = memoryview(b"" if isinstance(data, str) else data)
        self._file = open(data, "rb", buffering=0) if isinstance(data, str) else None  # noqa: SIM115
        self._status = self._file and os.fstat(self._file.fileno())
        self.size = self._status.st_size if self._status else len(self._memory)
        self.media: list[Span] = []  # where an MP4 has its packets
        self.skips_media = False  # reads there then succeed, and fetch nothing
        head = self.read_at(0, 64)
        self.format = _native.video_container(head)  # FFmpeg's name
        self.kind = _kind(self.format, head)

    def identity(self) -> object:
        """Differs for any other content."""
        if status := self._status:
            return status.st_dev, status.st_ino, self.size, status.st_mtime_ns, status.st_ctime_ns
        return hashlib.sha256(self._memory).digest()

    def read_at(self, start: int, count: int) -> bytes:
        if not self._file:
            return bytes(self._memory[start : start + count])
        data = os.pread(self._file.fileno(), count, start)
        self.bytes_read += len(data)
        return data

    def readinto(self, buffer: memoryview) -> int:
        start = self._position
        count = max(0, min(len(buffer), self.size - start))
        # A read of a fragment's header stops before its packets.
        after = bisect.bisect_right(self.media, (start, self.size + 1))
        if after < len(self.media):
            count = min(count, self.media[after][0] - start)
        if self.skips_media and after and start < (end := self.media[after - 1][1]):
            count = min(count, end - start)
        elif not self._file:
            buffer[:count] = self._memory[start : start + count]
        elif count:
            count = os.preadv(self._file.fileno(), [buffer[:count]], start)
            self.bytes_read += count
        self._position += count
        return count

    def read(self, count: int) -> bytes:
        buffer = memoryview(bytearray(count))
        return bytes(buffer[: self.readinto(buffer)])

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        if self._file:
            self._file.close()

    def cut_off(self, end: int) -> Exception:
        return _native.SampleFailure(
            f"the video is cut off: it has {self.size:,} bytes, but should have {end:,} or more"
        )


def damaged_at(byte: int) -> Exception:
    return _native.SampleFailure(f"the video is damaged at byte {byte:,}")


def _kind(format: str, head: bytes) -> str:
    if format == "mov":
        return "MP4" if head[4:8] == b"ftyp" and head[8:12] != b"qt  " else "MOV"
    if format == "matroska":
        return "WebM" if b"webm" in head else "Matroska"
    return format.upper()


def check_riff_chunks(file: VideoFile) -> None:
    """Raises if an AVI file is cut off. A large one has several such chunks."""
    start = 0
    while (header := file.read_at(start, 8))[:4] == b"RIFF":
        if (size := int.from_bytes(header[4:], "little")) == _UNKNOWN_RIFF_SIZE:
            return
        if start + 8 + size > file.size:
            raise file.cut_off(start + 8 + size)
        start += 8 + size + size % 2
