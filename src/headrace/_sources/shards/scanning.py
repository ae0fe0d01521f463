"""Scans many shards. Ranks that share a cache divide them among themselves."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..._io.cache_space import BusyError
from ..parallel import for_each

T = TypeVar("T")
R = TypeVar("R")

_QUIET_SECONDS = 1.0  # a quicker scan shows no bar


def scan_all(
    scan: Callable[[T, bool], R], shards: Sequence[T], title: str = "Scanning shards"
) -> list[R]:
    """`scan(shard, waits)` raises `BusyError` if another rank is at that shard, unless `waits`."""
    results: dict[int, R] = {}
    with _progress(title, len(shards)) as advance:

        def attempt(number: int, waits: bool) -> None:
            with contextlib.suppress(BusyError):
                results[number] = scan(shards[number], waits)
                advance()

        for_each(lambda number: attempt(number, False), range(len(shards)))
        rest = [number for number in range(len(shards)) if number not in results]
        for_each(lambda number: attempt(number, True), rest)
    return [results[number] for number in range(len(shards))]


@contextlib.contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call for each shard. Of a machine's ranks, only the first has a bar."""
    lock, done = threading.Lock(), 0
    bars: list[Any] = []

    def advance() -> None:
        nonlocal done
        with lock:
            done += 1
            for bar in bars:
                bar.update(bar.task_ids[0], completed=done)

    def show() -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        console = Console(stderr=True)
        bar = Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False)
        with lock:
            bar.add_task(title, total=total, completed=done)
            bar.start()
            bars.append(bar)

    timer = threading.Timer(_QUIET_SECONDS, show)
    if total > 1 and os.environ.get("LOCAL_RANK", "0") in ("0", "-1", ""):
        timer.start()
    try:
        yield advance
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        for bar in bars:
            bar.stop()
