"""Retries requests through a server's outage, until a deadline or a cancellation."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from .._errors import SourceError

T = TypeVar("T")

POLL_SECONDS = 0.25  # how often a wait checks whether it is cancelled

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_jitter = random.SystemRandom()  # leaves the user's seeded generator alone
_cancellations: ContextVar[tuple[threading.Event, ...]] = ContextVar("cancellations", default=())


class TransientError(Exception):
    """A request failed, but may well succeed later."""


def retrying(attempt: Callable[[], T], seconds: float, place: str) -> T:
    """Retries for `seconds`, then raises `SourceError`, which is never skipped as a bad sample."""
    deadline = time.monotonic() + seconds
    try:
        return retrying_until(attempt, lambda error: deadline)
    except TransientError as error:
        raise SourceError(
            f"{place}: still failing after retry_seconds={seconds:g}: {error}"
        ) from None


def retrying_until(attempt: Callable[[], T], deadline: Callable[[TransientError], float]) -> T:
    """Asks for the deadline after each failure, and raises that failure if it has passed."""
    pause = _FIRST_PAUSE
    while True:
        try:
            return attempt()
        except TransientError as error:
            if (left := deadline(error) - time.monotonic()) <= 0:
                raise
        wake = time.monotonic() + min(pause * _jitter.uniform(0.5, 1), left)
        while (left := wake - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            check_cancelled()
        pause = min(2 * pause, _LONGEST_PAUSE)


def check_cancelled() -> None:
    for event in _cancellations.get():
        if event.is_set():
            raise SourceError("the request was cancelled")


@contextlib.contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Setting `event` cancels the body's requests, including those it hands to other threads."""
    token = _cancellations.set((*_cancellations.get(), event))
    try:
        yield
    finally:
        _cancellations.reset(token)


@contextlib.contextmanager
def pool_initializer() -> Iterator[Callable[[], object]]:
    """Yields a thread pool initializer that cancels the pool's requests when the body ends.

    Python joins a pool's threads on exit, so after Ctrl-C it would wait for all their retries.
    """
    events = (*_cancellations.get(), ended := threading.Event())
    try:
        yield lambda: _cancellations.set(events)
    finally:
        ended.set()
