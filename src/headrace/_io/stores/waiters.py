"""The threads on which requests wait for their servers."""

import contextvars
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from ..._errors import SourceError
from ..._process import PerProcess
from ..retry import POLL_SECONDS, check_cancelled
from .connections import MOST_CONNECTIONS

T = TypeVar("T")

Job = Callable[..., None]
Arguments = tuple[Any, ...]

_IDLE_SECONDS = 10


class _Waiters:
    """Unlike an executor's threads, these end when idle, and don't hold up the program's exit."""

    def __init__(self) -> None:
        self._jobs = queue.SimpleQueue[tuple[contextvars.Context, Job, Arguments]]()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def start(self, job: Job, calls: Sequence[Arguments]) -> None:
        with self._lock:
            self._unfinished += len(calls)
            missing = max(min(self._unfinished, MOST_CONNECTIONS) - self._threads, 0)
            self._threads += missing
        for arguments in calls:
            self._jobs.put((contextvars.copy_context(), job, arguments))
        try:
            while missing:
                threading.Thread(target=self._serve, name="headrace-request", daemon=True).start()
                missing -= 1
        except RuntimeError as error:  # as under a container's limit; fewer threads are only slower
            if self._threads == missing:
                raise SourceError(f"no thread is left for requests: {error}") from None
        finally:
            with self._lock:
                self._threads -= missing  # the next call tries to start them

    def _serve(self) -> None:
        while True:
            try:
                context, job, arguments = self._jobs.get(timeout=_IDLE_SECONDS)
                context.run(job, *arguments)
                del context, job, arguments
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._unfinished -= 1


_waiters = PerProcess(_Waiters)


def each_in_background(job: Job, calls: Sequence[Arguments]) -> None:
    """Makes each call of `job` on a thread. It must not raise, and is cancelled with the caller."""
    _waiters().start(job, calls)


def in_background(job: Callable[[], None]) -> None:
    each_in_background(job, [()])


def started(request: Callable[[], T]) -> Future[T]:
    """Runs `request` in the background, and keeps its result or its error for `awaited`."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(request())
        except BaseException as error:  # the caller raises it
            future.set_exception(error)

    in_background(run)
    return future


def awaited(future: Future[T]) -> T:
    """As `future.result()`, but it can be cancelled."""
    while not wait([future], POLL_SECONDS).done:
        check_cancelled()
    return future.result()


def interruptibly(request: Callable[[], T]) -> T:
    """Runs `request` on a daemon thread, so a silent server can't block Ctrl-C or exit."""
    if threading.current_thread().daemon:  # nobody waits for such a thread
        return request()
    check_cancelled()
    return awaited(started(request))
