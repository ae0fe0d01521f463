"""Reads a file from front to back in large pieces, and asks a server for them ahead of time."""

import os
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .data_file import DataFile
from .retry import cancelled_by
from .stores.reply import Buffer, Span
from .stores.waiters import awaited, started
from .url import SeekableFile, Url

_LOCAL_PIECE = 1 << 20  # still in the processor's cache when its samples are copied out
_SMALLEST_PIECE = 32 << 10
_LARGEST_REUSED_BLOCK = 31 << 20
_SMALL_GAP = 64 << 10  # is cheaper to download than to leave out with another request


class Pace(NamedTuple):
    piece_bytes: int
    ahead: int  # how many requests are under way while a piece is being used


HEAD_PACE = Pace(256 << 10, 0)  # for a look at a shard's first few samples


def pieces(file: DataFile, start: int, likely_end: int, pace: Pace) -> Iterator[Buffer]:
    """The bytes from `start` on. After `likely_end`, only what the caller takes is requested."""
    size, likely_end = _piece_size(file, pace), min(max(likely_end, start), file.size)
    yield from _read_spans(file, _cut(start, likely_end, size), pace.ahead)
    size = min(max(file.size // 64, _SMALLEST_PIECE), size)
    yield from _read_spans(file, _cut(likely_end, file.size, size), 0)


def _piece_size(file: DataFile, pace: Pace) -> int:
    return pace.piece_bytes if isinstance(file.path, Url) else min(pace.piece_bytes, _LOCAL_PIECE)


def _cut(start: int, end: int, size: int) -> Iterator[Span]:
    return ((at, min(size, end - at)) for at in range(start, end, size))


@cache
def _keep_freed_pieces() -> None:
    """glibc returns free memory beyond twice the largest block that it has seen freed. One large
    block, never touched, spares each later piece its page faults."""
    np.empty(_LARGEST_REUSED_BLOCK, np.uint8)


def _read(file: DataFile, span: Span) -> list[Buffer]:
    if isinstance(file.path, Url):
        _keep_freed_pieces()
        return file.path.client.read_pieces(file.path.text, span)
    return [file.read(lambda descriptor: os.pread(descriptor, span[1], span[0]))]


def _read_spans(file: DataFile, spans: Iterator[Span], ahead: int) -> Iterator[Buffer]:
    if not (ahead and isinstance(file.path, Url)):  # the kernel reads ahead in a local file
        for arrived in map(partial(_read, file), spans):
            while arrived:  # so that no piece is kept here while its reader waits
                yield arrived.pop(0)
        return
    closed, under_way = threading.Event(), deque[Future[list[Buffer]]]()

    def request(count: int) -> None:
        with cancelled_by(closed):
            under_way.extend(started(partial(_read, file, span)) for span in islice(spans, count))

    try:
        request(ahead)
        while under_way:
            arrived = awaited(under_way.popleft())
            request(1)
            while arrived:
                yield arrived.pop(0)
    finally:
        closed.set()


class ReadAhead:
    """Reads at any offset, but is fast for the `planned` spans, if they are read in their order."""

    def __init__(
        self, file: DataFile, planned: Iterable[Span], pace: Pace, gap: int = _SMALL_GAP
    ) -> None:
        """Spans that are at most `gap` apart share a request."""
        self._file, self.size = file, file.size
        self._spans = _requests(planned, file.size, _piece_size(file, pace), gap)
        self._starts = [start for start, _ in self._spans]
        self._pieces = _placed(self._spans, _read_spans(file, iter(self._spans), pace.ahead))
        self._start, self._piece = 0, memoryview(b"")
        self._unplanned: tuple[Span, memoryview] | None = None  # a footer is read again and again

    def read(self, offset: int, size: int) -> memoryview:
        """Gives fewer bytes only if the file ends first."""
        parts, end = [], min(offset + size, self.size)
        while offset < end:
            parts.append(self._some(offset, end - offset))
            offset += len(parts[-1])
        return _joined(parts)

    def wait_for(self, offset: int) -> bool:
        """Returns False at once if the offset is not planned, or has been passed."""
        number = bisect_right(self._starts, offset) - 1
        if offset < self._start or number < 0 or offset >= sum(self._spans[number]):
            return False
        while offset >= self._start + len(self._piece):
            self._start, self._piece = next(self._pieces)
        return True

    def _some(self, offset: int, most: int) -> memoryview:
        if not self.wait_for(offset):
            return self._read_unplanned((offset, most))
        some = self._piece[offset - self._start :][:most]
        if offset + len(some) == self._start + len(self._piece):  # it is used up
            self._start, self._piece = offset + len(some), memoryview(b"")
        return some

    def _read_unplanned(self, span: Span) -> memoryview:
        if not self._unplanned or self._unplanned[0] != span:
            self._unplanned = span, _joined(_read(self._file, span))
        return self._unplanned[1]


class AsFile(SeekableFile):
    """For PyArrow, which takes what `read` gives without a copy."""

    def __init__(self, ahead: ReadAhead) -> None:
        super().__init__(ahead.size)
        self._ahead = ahead

    def read(self, size: int = -1) -> Any:
        data = self._ahead.read(self._offset, self._ahead.size if size < 0 else size)
        self._offset += len(data)
        return data


def _requests(planned: Iterable[Span], file_size: int, most: int, gap: int) -> list[Span]:
    """Joins short spans that lie close together. It cuts only very long ones, since a span that
    comes in two pieces has to be copied."""
    joined: list[list[int]] = []
    for start, size in sorted(span for span in planned if span[1] > 0):
        first, last = joined[-1] if joined else (0, 0)
        if joined and (start < last or (start <= last + gap and start + size <= first + most)):
            joined[-1][1] = max(last, start + size)
        else:
            joined.append([max(start, 0), start + size])
    spans: list[Span] = []
    for start, end in joined:
        spans += _cut(start, min(end, file_size), most if end - start > 2 * most else 2 * most)
    return spans


def _placed(spans: Sequence[Span], read: Iterator[Buffer]) -> Iterator[tuple[int, memoryview]]:
    """Each piece with its offset. A span comes in several if its connection has dropped."""
    for start, size in spans:
        end = start + size
        while start < end:
            held = [memoryview(next(read))]  # so that this frame lets go of it
            start, offset = start + len(held[0]), start
            yield offset, held.pop()


def _joined(parts: Sequence[Buffer]) -> memoryview:
    if len(parts) < 2:
        return memoryview(parts[0] if parts else b"")
    return np.concatenate([np.frombuffer(part, np.uint8) for part in parts]).data  # without the GIL
