"""Outlasting a server's outage."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from .._errors import SourceError

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_jitter = random.SystemRandom()  # leaves the user's seeded generator alone


class TransientError(Exception):
    """A request failed, but may well succeed later."""


def retrying(attempt: Callable[[], T], seconds: float, place: str) -> T:
    """Giving up is a `SourceError`, so that it is never skipped as a bad sample."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return attempt()
        except TransientError as error:
            left = deadline - time.monotonic()
            if left <= 0:
                raise SourceError(
                    f"{place}: still failing after retry_seconds={seconds:g}: {error}"
                ) from None
        time.sleep(min(pause * _jitter.uniform(0.5, 1), left))
        pause = min(2 * pause, _LONGEST_PAUSE)
