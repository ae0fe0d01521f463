"""Keeps enough requests to a server under way to cover its latency.

The window counts the samples that have been asked for and not yet taken. It doubles, once a round
trip, while takers have to wait. It stops when answers come much later than the fastest did: the
requests are then queueing, and more of them would only time out.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from operator import attrgetter
from time import monotonic
from typing import Any, Protocol, runtime_checkable

from .._errors import Error, SourceError
from .._native import StoredSample
from .retry import TransientError, cancelled_by

MOST_REQUESTS = 4096
_LEAST_REQUESTS = 4
_GIVING_UP_SECONDS = 1  # once a read gives up, others fail at once for this long
_QUEUEING_SECONDS = 0.05  # beyond twice the fastest answer's time
_MOST_TAKEN, _MOST_TAKEN_BYTES = 128, 8 << 20  # at once

# The states of a read. An enum's members take several times as long to look up.
_WAITING, _ASKED, _ANSWERED, _GONE = range(4)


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


class _Waiter:
    """Wakes a thread once, when all of its reads are answered or one of them has failed."""

    def __init__(self, reads: Sequence["Read"]) -> None:
        self._left, self._lock = len(reads), threading.Lock()
        self._lock.acquire()
        for read in reads:
            read.waiter = self

    def wait(self) -> None:
        self._lock.acquire()

    def count(self) -> None:
        self._left -= 1
        if not self._left:
            self._lock.release()

    def wake(self) -> None:
        self._left = min(self._left, 1)
        self.count()


@dataclass(slots=True, eq=False)
class Read:
    source: Served
    index: int
    state: int = _WAITING
    asked_at: float = 0.0
    answered_at: float = 0.0
    size: int = 0
    answer: Any = None  # the sample, or an error
    waiter: _Waiter | None = None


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
        waits = read.state != _ANSWERED
        while True:  # since a read that has failed may be asked for again at any moment
            self._wait([read])
            with self._lock:
                if read.state == _GONE:
                    raise Error("the read was cancelled")
                if read.state == _ANSWERED:
                    answer = read.answer
                    if waits and not isinstance(answer, BaseException):
                        self._resize(read)
                    self._forget(read)
                    break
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

    def take_group(self, reads: Sequence[Read], start: int) -> list[StoredSample]:
        """Waits for a few samples from `start` on, at much less cost than for each of them.

        It gives none if one of them has failed or is no `StoredSample`: use `take` for those.
        """
        if (fault := self._fault) and monotonic() < fault[1]:
            return []
        # The rest of the window keeps the server busy until the whole group has come.
        count = min((len(self._asked) + self._answered) // 4, _MOST_TAKEN)
        count = min(count, int(_MOST_TAKEN_BYTES / (self._usual_bytes or 1)))
        group = [reads[start]]
        group += takewhile(attrgetter("state"), reads[start + 1 : start + count])  # asked already
        late = self._wait(group)
        with self._lock:
            samples = [read.answer for read in group]
            if set(map(type, samples)) != {StoredSample}:
                return []
            if late:
                self._resize(late)
            for read in group:
                self._forget(read)
        self._ask_more()
        return samples

    def drop(self, reads: Iterable[Read]) -> None:
        with self._lock:
            for read in reads:
                self._forget(read)
            while self._waiting and self._waiting[0].state != _WAITING:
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

    def _wait(self, reads: Sequence[Read]) -> Read | None:
        """Waits until all are answered, or one has failed. Returns the first that it waited for."""
        with self._lock:
            # Later samples may fill the window, so the first one can't wait its turn.
            overdue = reads[:1] if reads[0].state == _WAITING else ()
            self._note_asked(overdue)
            late = [read for read in reads if read.state == _ASKED]
            come = [read for read in reads if type(read.answer) is StoredSample]
            waiter = _Waiter(late) if late and len(late) + len(come) == len(reads) else None
        self._ask(overdue)
        if not waiter:
            return None
        waiter.wait()
        return late[0]

    def _room(self) -> int:
        """How many more reads may be asked for."""
        held = len(self._asked) + self._answered
        if not self._usual_bytes:
            return not held  # the first answer tells how large samples are
        fitting = int((self._most_bytes - self._answered_bytes) / self._usual_bytes)
        return max(min(self.size - held, fitting - len(self._asked)), not held)

    def _ask_more(self) -> None:
        while True:
            with self._lock:
                if not (count := min(self._room(), len(self._waiting))):
                    return
                waiting = self._waiting
                # A finalizer may shorten the queue meanwhile.
                reads = [waiting.popleft() for _ in range(count) if waiting]
                self._note_asked(reads := [read for read in reads if read.state == _WAITING])
            self._ask(reads)

    def _note_asked(self, reads: Sequence[Read]) -> None:
        now = monotonic()
        for read in reads:
            read.state, read.asked_at = _ASKED, now
        self._asked.update(reads)

    def _ask(self, reads: Sequence[Read]) -> None:
        for source, group in groupby(reads, attrgetter("source")):
            own = list(group)
            try:
                with cancelled_by(self._closed):
                    source._request(own, self._receive)
            except Exception as error:
                self._receive(own, [error] * len(own))

    def _receive(self, reads: Sequence[Read], answers: Sequence[Any]) -> None:
        now, count, total, latest = monotonic(), 0, 0, 0.0
        with self._lock:
            for read, answer in zip(reads, answers, strict=True):
                if read.state != _ASKED:
                    continue
                self._asked.remove(read)
                is_stored = type(answer) is StoredSample
                read.size = size = answer.size if is_stored else _size_of(answer)
                read.state, read.answer, read.answered_at = _ANSWERED, answer, now
                self._answered += 1
                self._answered_bytes += size
                if is_stored or not isinstance(answer, BaseException):
                    count, total = count + 1, total + size
                    if read.asked_at > latest:
                        latest = read.asked_at
                elif isinstance(answer, TransientError):
                    self._failed.add(read)
                if waiter := read.waiter:
                    waiter.count() if is_stored else waiter.wake()
            if count:
                self.answers += count
                self._fastest = min(self._fastest, now - latest)
                weight = min(count / min(self.answers, 32), 1)
                self._usual_bytes += weight * (max(total / count, 1) - self._usual_bytes)

    def _forget(self, read: Read) -> None:
        if read.state == _ANSWERED:
            self._answered -= 1
            self._answered_bytes -= read.size
            self._failed.discard(read)
        elif read.state == _ASKED:
            self._asked.discard(read)
            if read.waiter:
                read.waiter.wake()
        read.state, read.answer, read.waiter = _GONE, None, None

    def _resize(self, late: Read) -> None:
        if late.asked_at < self._resized_at:
            return
        latency = late.answered_at - late.asked_at
        tolerated = 2 * self._fastest + _QUEUEING_SECONDS
        if latency < tolerated:
            self.size, self._resized_at = min(2 * self.size, MOST_REQUESTS), monotonic()
        elif latency > 4 * tolerated:
            self.size, self._resized_at = max(self.size // 2, _LEAST_REQUESTS), monotonic()

    def _retry_until_back(self, read: Read) -> Any:
        """Retries one read until the server is back, and only then the others that failed."""
        with cancelled_by(self._closed):
            sample = read.source._fetch(read.index)
        with self._lock:
            for other in (again := list(self._failed)):
                self._forget(other)
            self._note_asked(again)
        self._ask(again)
        return sample


def _size_of(answer: Any) -> int:
    values = answer.values() if isinstance(answer, dict) else ()
    return sum(len(value) for value in values if type(value) is bytes)
