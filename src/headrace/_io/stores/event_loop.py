"""The one thread on which obstore's asynchronous requests are awaited."""

import threading
from collections.abc import Coroutine
from typing import Any

from ..._process import PerProcess


class _EventLoop:
    def __init__(self) -> None:
        import asyncio  # which is slow to import

        self.loop = asyncio.new_event_loop()
        self._tasks: set[Any] = set()  # the loop itself holds them only weakly
        threading.Thread(target=self.loop.run_forever, name="headrace-request", daemon=True).start()

    def start(self, request: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := self.loop.create_task(request))
        task.add_done_callback(self._tasks.discard)


_event_loop = PerProcess(_EventLoop)


def run_soon(request: Coroutine[Any, Any, None]) -> None:
    """It runs in a copy of the caller's context, and must raise nothing."""
    running = _event_loop()
    running.loop.call_soon_threadsafe(running.start, request)
