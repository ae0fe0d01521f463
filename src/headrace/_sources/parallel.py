"""Works on many files at once."""

import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from .._errors import SourceError
from .._io.retry import pool_initializer

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 16


def unreadable(error: OSError) -> SourceError:
    if error.filename is None:
        return SourceError(f"can't read the data: {error}")
    return SourceError(f"can't read {error.filename}: {error.strerror}")


def for_each(function: Callable[[T], R], items: Sequence[T], threads: int = _THREADS) -> list[R]:
    """Maps on several threads, to hide storage latency. The earliest item's error is raised."""
    results: list[Any] = [None] * len(items)
    outcomes: SimpleQueue[tuple[int, BaseException | None]] = SimpleQueue()
    waiting = deque(range(len(items)))  # a future for each of very many items would take long

    def work(initializer: Callable[[], object]) -> None:
        initializer()
        with contextlib.suppress(IndexError):
            while True:
                number = waiting.popleft()
                try:
                    results[number] = function(items[number])
                except BaseException as error:  # the caller raises it
                    waiting.clear()
                    outcomes.put((number, error))
                else:
                    outcomes.put((number, None))

    early: dict[int, BaseException | None] = {}
    with pool_initializer() as initializer:
        # Unlike an executor's, these hold up the program's exit only if the calling thread does.
        count = min(threads, len(items))
        workers = [Thread(target=work, args=[initializer], name="headrace") for _ in range(count)]
        try:
            for worker in workers:
                worker.start()
            for number in range(len(items)):
                while number not in early:
                    early.update([outcomes.get()])
                if failure := early.pop(number):
                    raise unreadable(failure) if isinstance(failure, OSError) else failure
        finally:
            waiting.clear()
    for worker in workers:
        worker.join()
    return results
