"""The one thread on which obstore's asynchronous requests are awaited.

Note [Exit]: obstore delivers each reply from a Rust thread, which calls `call_soon_threadsafe`.
Python ends any thread that runs while it shuts down, and ending a Rust thread aborts the process.
So an exit handler sees the requests to their end, and waits until those threads have left Python.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import wait
from typing import Any

from ..._errors import Error
from ..._process import at_exit
from .connections import MOST_CONNECTIONS

Request = Callable[[], Coroutine[Any, Any, None]]

_FINISHING_SECONDS = 1  # on exit, requests that take longer are cancelled
_CANCELLING_SECONDS = 0.25
_MOST_EXIT_SECONDS = 10


class _CountingLoop(asyncio.SelectorEventLoop):
    callers = 0  # the other threads that are in `call_soon_threadsafe`

    def call_soon_threadsafe(self, *arguments: Any, **options: Any) -> asyncio.Handle:  # type: ignore[override]
        self.callers += 1
        try:
            return super().call_soon_threadsafe(*arguments, **options)
        finally:
            self.callers -= 1


class EventLoop:
    def __init__(self) -> None:
        self._loop, self._woken, self._exiting = _CountingLoop(), False, False
        self._waiting: deque[tuple[Request, contextvars.Context]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        threading.Thread(
            target=self._loop.run_forever, name="headrace-request", daemon=True
        ).start()
        at_exit(self._stop)

    def run_soon(self, request: Request) -> None:
        """Schedules `request`, which must not raise, in a copy of the caller's context."""
        if self._exiting:
            raise Error("can't read from an object store while the program exits")
        self._waiting.append((request, contextvars.copy_context()))
        if not self._woken:  # waking it takes a system call
            try:
                self._woken = True
                self._loop.call_soon_threadsafe(self._start_more)
            except BaseException:  # after Ctrl-C, the next request must still wake it
                self._woken = False
                raise

    def _start_more(self, ended: Any = None) -> None:
        self._woken = False
        self._tasks.discard(ended)
        while self._waiting and len(self._tasks) < MOST_CONNECTIONS and not self._exiting:
            request, context = self._waiting.popleft()
            self._tasks.add(task := self._loop.create_task(request(), context=context))
            task.add_done_callback(self._start_more)

    def _stop(self) -> None:
        self._exiting = True
        wait([asyncio.run_coroutine_threadsafe(self._finish(), self._loop)], _MOST_EXIT_SECONDS)

    async def _finish(self) -> None:
        """See Note [Exit]."""
        if self._tasks:
            _, slow = await asyncio.wait(self._tasks, timeout=_FINISHING_SECONDS)
            for task in slow:
                task.cancel()
            # obstore's threads call Python once more for each, and nothing says when they have.
            await asyncio.sleep(_CANCELLING_SECONDS if slow else 0)
        while self._loop.callers:
            await asyncio.sleep(0.001)
