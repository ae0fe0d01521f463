"""Threads for the requests that block: those to web servers, and any that is retried."""

import contextvars
import functools
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ..._process import PerProcess
from ..retry import POLL_SECONDS, check_cancelled
from .connections import MOST_CONNECTIONS

T = TypeVar("T")

_IDLE_SECONDS = 10


class _Waiters:
    """Unlike an executor's threads, these end when idle, and don't hold up the program's exit."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._unfinished = 0

    def start(self, job: Callable[[], None]) -> None:
        with self._lock:
            self._unfinished += 1
            grows = self._threads < min(self._unfinished, MOST_CONNECTIONS)
            self._threads += grows
        self._jobs.put(job)
        if grows:
            threading.Thread(target=self._serve, name="headrace-request", daemon=True).start()

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=_IDLE_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
            else:
                with self._lock:
                    self._unfinished -= 1


_waiters = PerProcess(_Waiters)


def in_background(job: Callable[[], None]) -> None:
    """Runs `job`, which must not raise, on a thread. It is cancelled along with the caller."""
    _waiters().start(functools.partial(contextvars.copy_context().run, job))


def interruptibly(request: Callable[[], T]) -> T:
    """Runs `request` on a daemon thread, so a silent server can't block Ctrl-C or exit."""
    if threading.current_thread().daemon:  # nobody waits for such a thread
        return request()
    check_cancelled()
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(request())
        except BaseException as error:  # the caller raises it
            future.set_exception(error)

    in_background(run)
    while not wait([future], POLL_SECONDS).done:
        check_cancelled()
    return future.result()
