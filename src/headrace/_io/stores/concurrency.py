"""Runs as many requests at once as it takes to keep a store busy, and queues the others.

Each further connection costs CPU time, since its buffers push the others' out of the caches. So the
limit doubles only while requests take about as long as they did at their best. It compares
medians, which a store's slow tail doesn't move. If the store itself becomes slower, the limit falls
to the least, where the usual time is measured anew.
"""

import threading
from collections import deque
from collections.abc import Iterable
from time import monotonic

from .connections import MOST_CONNECTIONS
from .waiters import Arguments, Job, each_in_background

_LEAST = 16
_UNHINDERED, _CONGESTED = 1.5, 2.0  # times the usual time


class LimitedRequests:
    def __init__(self) -> None:
        self.limit = _LEAST
        self._queue: deque[tuple[Job, Arguments]] = deque()
        self._lock = threading.Lock()
        self._threads = 0
        self._times: list[float] = []  # of the requests that began with the limit reached
        self._usual_seconds = 0.0

    def start(self, job: Job, calls: Iterable[Arguments]) -> None:
        """Makes each call of `job`, which must not raise, on some thread and in no set context."""
        self._queue.extend([(job, arguments) for arguments in calls])
        self._add_threads()

    def _add_threads(self) -> None:
        missing = 0
        try:
            with self._lock:
                missing = max(min(self.limit - self._threads, len(self._queue)), 0)
                self._threads += missing
            each_in_background(self._serve, [()] * missing)
        except BaseException:  # after Ctrl-C, too many threads would do less harm than none
            self._threads -= missing
            raise

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue or self._threads > self.limit:
                    self._threads -= 1
                    return
                job, arguments = self._queue.popleft()
            times, is_full, start = self._times, self._threads >= self.limit, monotonic()
            job(*arguments)
            if is_full and times is self._times:
                times.append(monotonic() - start)
                if len(times) >= self.limit:
                    self._times = []
                    self._resize(times)

    def _resize(self, times: list[float]) -> None:
        seconds = sorted(times)[len(times) // 2]
        if self.limit == _LEAST or seconds < self._usual_seconds:
            self._usual_seconds = seconds
        if seconds < _UNHINDERED * self._usual_seconds:
            self.limit = min(2 * self.limit, MOST_CONNECTIONS)
            self._add_threads()
        elif seconds > _CONGESTED * self._usual_seconds:
            self.limit = max(self.limit // 2, _LEAST)
