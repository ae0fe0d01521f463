"""Reads a group of samples from a bucket, with as little Python as possible for each.

Each request waits on a thread. That holds the GIL a third as long as obstore's asynchronous calls
do. But a thread that wakes finds the processor's caches cold, and runs Python several times slower.
So it only stores its reply, and one thread deals with all the replies that come within a moment.
"""

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ..retry import check_cancelled
from .buckets import Buckets, hand_on, obstore_for, range_options, reply_of
from .reply import Reply, Span
from .waiters import in_background

Request = tuple[Any, str, Span | None]  # the caller's name for it, the URL and the range

_GATHERING_SECONDS = 0.025  # the longest that a reply waits for the rest of its group


class GroupRead:
    """Makes one attempt at each request. Its callbacks run on any thread, and must not raise.

    `arrived` gets replies. `failed` gets each other request, and should read it again on that
    thread: the first attempt there has this one's outcome.
    """

    def __init__(
        self,
        arrived: Callable[[list[tuple[Request, Reply]]], None],
        failed: Callable[[Request], None],
        most_bytes: int,
    ) -> None:
        self._arrived, self._failed, self._most_bytes = arrived, failed, most_bytes
        self._context = contextvars.copy_context()  # which says when to cancel
        self._results: deque[tuple[Request, Any, Any]] = deque()
        self._gathering = threading.Lock()
        self._unfinished = threading.Lock()  # held until the last request has ended
        self._unfinished.acquire()

    def start(self, buckets: Buckets, requests: Sequence[Request]) -> None:
        self._get = obstore_for(requests[0][1]).get
        self._countdown = iter(range(len(requests) - 1, -1, -1))  # `next` needs no lock
        calls = [(own, *buckets.locate(own[1]), range_options(own[2])) for own in requests]
        buckets.sample_requests.start(self._read, calls)

    def _read(self, request: Request, store: Any, key: str, options: Any) -> None:
        try:
            self._context.copy().run(check_cancelled)
            result = self._get(store, key, options=options)
            if options or result.range[1] <= self._most_bytes:
                self._results.append((request, result, result.bytes()))
            else:
                self._fail(request, result)
        except Exception as error:
            self._fail(request, error)
        if not next(self._countdown):
            self._unfinished.release()
        if self._results and self._gathering.acquire(False):
            self._context.copy().run(self._gather)

    def _fail(self, request: Request, outcome: Any) -> None:
        context = self._context.copy()
        context.run(hand_on, request[1], request[2], outcome)
        context.run(in_background, partial(self._failed, request))

    def _gather(self) -> None:
        if self._unfinished.acquire(timeout=_GATHERING_SECONDS):
            self._unfinished.release()
        self._gathering.release()  # first, so that a result that comes now is not left behind
        replies: list[tuple[Request, Reply]] = []
        while True:
            try:
                request, result, data = self._results.popleft()
            except IndexError:
                return self._arrived(replies)
            replies.append((request, reply_of(result, memoryview(data))))
