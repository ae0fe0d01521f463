"""The one thread on which obstore's asynchronous requests are awaited."""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from ..._process import PerProcess
from .connections import MOST_CONNECTIONS

Request = Callable[[], Coroutine[Any, Any, None]]


class _EventLoop:
    def __init__(self) -> None:
        import asyncio  # which is slow to import

        self._loop, self._woken = asyncio.new_event_loop(), False
        self._waiting: deque[tuple[Request, contextvars.Context]] = deque()
        self._tasks: set[Any] = set()
        threading.Thread(
            target=self._loop.run_forever, name="headrace-request", daemon=True
        ).start()

    def run_soon(self, request: Request) -> None:
        """Schedules `request`, which must not raise, in a copy of the caller's context."""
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
        while self._waiting and len(self._tasks) < MOST_CONNECTIONS:
            request, context = self._waiting.popleft()
            self._tasks.add(task := self._loop.create_task(request(), context=context))
            task.add_done_callback(self._start_more)


event_loop = PerProcess(_EventLoop)
