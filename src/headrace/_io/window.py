"""Keeps enough requests to a server under way to cover its latency.

The window counts the samples that have been asked for and not yet taken. It doubles, once a round
trip, while takers have to wait. It stops when answers come much later than the fastest did: the
requests are then queueing, and more of them would only time out.
"""

import enum
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from time import monotonic
from typing import Any, Protocol, runtime_checkable

from .._errors import Error, SourceError
from .retry import TransientError, cancelled_by

MOST_REQUESTS = 4096
_LEAST_REQUESTS = 4
_GIVING_UP_SECONDS = 1  # once a read gives up, others fail at once for this long
_QUEUEING_SECONDS = 0.05  # beyond twice the fastest answer's time


# Takes some reads, and for each a `StoredSample` or an error.
Answer = Callable[[Sequence["Read"], Sequence[Any]], None]


@runtime_checkable
class Served(Protocol):
    """A source whose samples may come from a server."""

    _read_ahead_bytes: int  # how much may be asked for ahead, or 0 if there is no server

    def _request(self, reads: Sequence["Read"], answer: Answer) -> None:
        """Starts the reads, and doesn't wait for the server.

        Any thread may call `answer`, with any group of them. It is cheapest with large groups, and
        may call `_request` again. After a `TransientError`, `_fetch` retries that read.
        """

    def _fetch(self, index: int) -> Any:
        """Waits for the sample, and retries."""


class _State(enum.Enum):
    WAITING = enum.auto()
    ASKED = enum.auto()
    ANSWERED = enum.auto()
    GONE = enum.auto()


@dataclass(slots=True, eq=False)
class Read:
    source: Served
    index: int
    state: _State = _State.WAITING
    asked_at: float = 0.0
    latency: float = 0.0
    size: int = 0
    answer: Any = None  # the sample, or an error
    # Held until the read is answered or gone. A lock is the cheapest thing to wait for.
    pending: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self.pending.acquire()


class Window:
    """The reads that are queued, under way or answered. Any thread may call any method."""

    def __init__(self, most_bytes: int) -> None:
        self.size = _LEAST_REQUESTS
        self.answers = 0
        self._most_bytes = most_bytes
        self._lock = threading.RLock()  # a finalizer may drop reads at any moment
        self._waiting: deque[Read] = deque()
        self._asked: set[Read] = set()
        self._failed: set[Read] = set()
        self._answered = self._answered_bytes = 0
        self._usual_bytes = 0.0
        self._fastest = float("inf")
        self._resized_at = 0.0
        self._fault: tuple[str, float] | None = None
        self._closed = threading.Event()

    def add(self, reads: Sequence[Read], *, urgent: bool = False) -> None:
        """Queues reads, at the front if `urgent`. Each must later be taken or dropped."""
        with self._lock:
            if urgent:
                self._waiting.extendleft(reversed(reads))
            else:
                self._waiting.extend(reads)
        try:
            self._ask_more()
        except BaseException:  # Ctrl-C
            self.drop(reads)
            raise

    def take(self, read: Read) -> Any:
        """Waits for the sample."""
        start = monotonic()
        self._check_fault(read, start)
        with self._lock:
            waits = read.state is not _State.ANSWERED
            # Later samples may fill the window, so this one can't wait its turn.
            overdue = read.state is _State.WAITING
            if overdue:
                self._note_asked(read)
        if overdue:
            self._ask([read])
        read.pending.acquire()
        with self._lock:
            if read.state is _State.GONE:
                raise Error("the read was cancelled")
            answer = read.answer
            if waits and not isinstance(answer, BaseException):
                self._resize(read)
            self._forget(read)
        self._check_fault(read, start)
        try:
            if isinstance(answer, TransientError):
                return self._retry_until_back(read)
            if isinstance(answer, BaseException):
                raise answer
        except SourceError as error:
            self._fault = str(error), monotonic() + _GIVING_UP_SECONDS
            raise
        finally:
            self._ask_more()
        return answer

    def drop(self, reads: Iterable[Read]) -> None:
        with self._lock:
            for read in reads:
                self._forget(read)
            while self._waiting and self._waiting[0].state is not _State.WAITING:
                self._waiting.popleft()

    def close(self) -> None:
        """Drops the unanswered reads, and ends all retries."""
        self._closed.set()
        with self._lock:
            self.drop([*self._waiting, *self._asked])

    def _check_fault(self, read: Read, start: float) -> None:
        if (fault := self._fault) and start < fault[1]:
            self.drop([read])
            raise SourceError(fault[0])

    def _has_room(self) -> bool:
        held = len(self._asked) + self._answered
        if not self._usual_bytes:
            return not held  # the first answer tells how large samples are
        expected = self._answered_bytes + (len(self._asked) + 1) * self._usual_bytes
        return held < self.size and (not held or expected <= self._most_bytes)

    def _ask_more(self) -> None:
        while True:
            reads = []
            with self._lock:
                while self._waiting and self._has_room():
                    if (read := self._waiting.popleft()).state is _State.WAITING:
                        self._note_asked(read)
                        reads.append(read)
            if not reads:
                return
            self._ask(reads)

    def _note_asked(self, read: Read) -> None:
        read.state, read.asked_at = _State.ASKED, monotonic()
        self._asked.add(read)

    def _ask(self, reads: Sequence[Read]) -> None:
        for source, group in groupby(reads, attrgetter("source")):
            own = list(group)
            try:
                with cancelled_by(self._closed):
                    source._request(own, self._receive)
            except Exception as error:
                self._receive(own, [error] * len(own))

    def _receive(self, reads: Sequence[Read], answers: Sequence[Any]) -> None:
        with self._lock:
            for read, answer in zip(reads, answers, strict=True):
                if read.state is not _State.ASKED:
                    continue
                self._asked.remove(read)
                self._settle(read, answer, size := _size_of(answer))
                if isinstance(answer, TransientError):
                    self._failed.add(read)
                elif not isinstance(answer, BaseException):
                    self.answers += 1
                    read.latency = monotonic() - read.asked_at
                    self._fastest = min(self._fastest, read.latency)
                    self._usual_bytes += (max(size, 1) - self._usual_bytes) / min(self.answers, 32)

    def _settle(self, read: Read, answer: Any, size: int) -> None:
        read.state, read.answer, read.size = _State.ANSWERED, answer, size
        self._answered += 1
        self._answered_bytes += size
        read.pending.release()

    def _forget(self, read: Read) -> None:
        if read.state is _State.ANSWERED:
            self._answered -= 1
            self._answered_bytes -= read.size
            self._failed.discard(read)
        elif read.state is not _State.GONE:
            self._asked.discard(read)
            read.pending.release()
        read.state, read.answer = _State.GONE, None

    def _resize(self, late: Read) -> None:
        if late.asked_at < self._resized_at:
            return
        tolerated = 2 * self._fastest + _QUEUEING_SECONDS
        if late.latency < tolerated:
            self.size, self._resized_at = min(2 * self.size, MOST_REQUESTS), monotonic()
        elif late.latency > 4 * tolerated:
            self.size, self._resized_at = max(self.size // 2, _LEAST_REQUESTS), monotonic()

    def _retry_until_back(self, read: Read) -> Any:
        """Retries one read until the server is back, and only then the others that failed."""
        with cancelled_by(self._closed):
            sample = read.source._fetch(read.index)
        with self._lock:
            # Skip a read whose lock is held: a thread in `take` already has it.
            again = [other for other in self._failed if other.pending.acquire(blocking=False)]
            for other in again:
                self._forget(other)
                self._note_asked(other)
        self._ask(again)
        return sample


def _size_of(answer: Any) -> int:
    if isinstance(answer, dict):
        return sum(len(value) for value in answer.values() if type(value) is bytes)
    return 0 if isinstance(answer, BaseException) else int(answer.size)
