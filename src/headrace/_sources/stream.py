"""Samples from any Python iterable."""

import threading
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from itertools import islice
from typing import Any

from .. import _checks as checks
from .._errors import Error, SourceError
from .._process import Process
from .base import Sample
from .items import to_sample
from .samples import private_copy
from .source import BuiltinSource

_EMPTY = "the stream has no samples: make_iterator must return a new iterator for each epoch"


@dataclass(frozen=True)
class Stream:
    """Each epoch calls `make_iterator()` and reads its samples in order.

    With several ranks, `sharded` is True if it yields only this rank's samples. It is False if it
    yields the same samples on every rank, and the loader then splits them.
    """

    make_iterator: Callable[[], Iterable[Any]]
    _: KW_ONLY
    sharded: bool | None = None

    def __post_init__(self) -> None:
        if self.sharded is not None:
            checks.flag("sharded", self.sharded)
        if not callable(self.make_iterator):
            raise TypeError(
                "make_iterator must be a function that returns the samples, such as "
                f"lambda: my_samples(), not {type(self.make_iterator).__name__}"
            )


class Chunk(BuiltinSource):
    """Consecutive samples of a stream, indexed by their position in it."""

    def __init__(self, start: int, items: list[Any]) -> None:
        self.start, self._items = start, items

    def __len__(self) -> int:
        return len(self._items)

    def _sample(self, index: int) -> Sample:
        item = self._items[index - self.start]
        if isinstance(item, Exception):
            raise item
        return dict(item)


def _keep(item: object) -> Sample | Exception:
    """Copies an item, since an iterator may reuse its arrays. An error is returned, not raised."""
    try:
        return private_copy(to_sample(item))
    except Exception as error:
        return error


class ChunkReader:
    """Reads a stream on a thread of its own, so that a slow iterator overlaps with training."""

    def __init__(self, stream: Stream, size: int, ahead: int) -> None:
        self._process = Process()
        self._chunks: deque[Chunk] = deque()
        self._failure: BaseException | None = None
        self._changed = threading.Condition()
        self._wanted = ahead  # how many chunks may wait
        self._ended = False
        threading.Thread(
            target=self._read, args=(stream, size), name="headrace", daemon=True
        ).start()

    def first(self, block: bool) -> Chunk | None:
        """Peeks at the next chunk. The stream's error is raised only with `block`."""
        if self._process.inherited:
            raise Error("this Stream was being read when the process forked: make a new loader")
        with self._changed:
            if block:
                self._wanted += 1
                self._changed.notify_all()
                try:
                    self._changed.wait_for(lambda: self._chunks or self._ended)
                finally:
                    self._wanted -= 1
                if not self._chunks and self._failure:
                    failure, self._failure = self._failure, None
                    raise failure
            return self._chunks[0] if self._chunks else None

    def drop_first(self) -> None:
        with self._changed:
            self._chunks.popleft()
            self._changed.notify_all()

    def put_back(self, chunks: list[Chunk]) -> None:
        with self._changed:
            self._chunks.extendleft(reversed(chunks))

    def close(self) -> None:
        if not self._process.inherited:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _read(self, stream: Stream, size: int) -> None:
        start = 0
        items: list[Any] = []
        try:
            iterator = iter(stream.make_iterator())
            while self._wait_for_room():
                for item in islice(iterator, size):
                    items.append(_keep(item))
                    if self._ended:
                        return
                if not items:
                    self._failure = None if start else SourceError(_EMPTY)
                    break
                with self._changed:
                    self._chunks.append(Chunk(start, items))
                    self._changed.notify_all()
                start, items = start + len(items), []
        except BaseException as cause:  # the consumer raises it, after the batches before it
            position = start + len(items)
            message = f"the stream failed at sample {position}: {type(cause).__name__}: {cause}"
            self._failure = SourceError(message)
            self._failure.__cause__ = cause
        finally:
            self.close()

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._ended or len(self._chunks) < self._wanted)
            return not self._ended
