"""Our own connections to a cluster's nodes, and the thread that moves rows through them."""

import contextlib
import queue
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from time import monotonic
from typing import Any

from ... import _native
from ..._errors import SourceError
from ..._io.retry import POLL_SECONDS, TransientError, check_cancelled, retrying
from . import tls
from .channel import Channel, Connector
from .node import Node
from .requests import Answer, Entry, NoImage, Outcomes, Request, Statement, by_request
from .routing import Router

_MOST_ATTEMPTS = 4  # at once, on one node after another; later ones are the caller's, with back-off
_CHECK_MICROSECONDS = 100_000  # how often timeouts are looked for

# A round costs far more than a row in it. So while many reads are under way, each round lets
# replies gather, for a time that is too short for the server to run out of requests.
_FEW_READS = 16
_GATHERING_MICROSECONDS_A_READ, _LONGEST_GATHERING_MICROSECONDS = 10, 8000


class Pool:
    """Any thread may call `start`, `call` and `close`. All else happens on the pool's thread."""

    def __init__(self, connector: Connector, router: Router) -> None:
        self._connector, self._router, self._settings = connector, router, connector.settings
        self._requests: deque[tuple[Request, list[Entry]]] = deque()
        self._attempts: deque[tuple[Node, Channel | str]] = deque()  # to connect, that have ended
        self._outcomes = Outcomes()
        self._is_closed = self._is_woken = False
        self._bell, self._ringer = socket.socketpair()
        self._ringing = threading.RLock()  # a finalizer may close the pool at any moment
        threading.Thread(target=self._run, name="headrace-cassandra", daemon=True).start()

    def start(
        self,
        statement: Statement,
        values: Iterable[bytes],
        tickets: Sequence[Any],
        answer: Answer,
        no_image: NoImage | None,
    ) -> None:
        """`answer` gets groups of the tickets on the pool's thread, and must not wait."""
        request = Request(statement, answer, no_image, monotonic() + self._settings.timeout)
        self._requests.append((request, list(zip(repeat(request), tickets, values))))
        if self._is_closed:
            raise self._closed_error()
        self._wake()

    def call(
        self,
        statement: Statement,
        values: bytes,
        ticket: Any = None,
        no_image: NoImage | None = None,
    ) -> Any:
        """Waits for one row's answer, and retries."""

        def attempt() -> Any:
            box = queue.SimpleQueue[Any]()
            self.start(statement, [values], [ticket], lambda _, own: box.put(own[0]), no_image)
            return _awaited(box)

        return retrying(attempt, self._settings.retry_seconds, self._settings.address)

    def close(self) -> None:
        """Returns at once. The pool's thread fails the unanswered entries, and ends."""
        self._is_closed = True
        self._wake()

    def _closed_error(self) -> SourceError:
        return SourceError(f"the connection to {self._settings.address} is closed")

    def _wake(self) -> None:
        if not self._is_woken:
            self._is_woken = True
            with self._ringing, contextlib.suppress(OSError):  # the thread may have ended
                self._ringer.send(b"!")

    def _run(self) -> None:
        while not self._is_closed:
            try:
                self._round()
            except Exception as error:  # such as a lack of memory; no read may be left waiting
                self._give_up(partial(TransientError, f"{type(error).__name__}: {error}"))
        self._give_up(self._closed_error)
        self._discard_attempts()
        self._connector.buffers.close()
        with self._ringing:
            self._ringer.close()
        self._bell.close()

    def _round(self) -> None:
        self._is_woken = True  # answers lead to more reads, which need not ring
        self._retry()
        self._deliver()
        self._is_woken = False  # from here on, whatever comes too late for this round rings
        self._take_attempts()
        self._take_requests()
        if self._is_closed or self._outcomes.answered or self._outcomes.again:
            return
        nodes = list(self._router.nodes.values())
        self._exchange(nodes)
        now = monotonic()
        for node in nodes:
            if node.is_busy and node.is_overdue(now):
                self._disconnect(node, f"no reply within timeout={self._settings.timeout:g}")

    def _exchange(self, nodes: list[Node]) -> None:
        is_busy = any(node.is_busy for node in nodes)
        for node in nodes:
            node.send()
            is_due = is_busy and node.problem and node.retry_at < monotonic()
            if not (node.channel or node.is_connecting) and (node.is_busy or is_due):
                self._start_connecting(node)
        under_way = sum(node.under_way for node in nodes)
        wait = _CHECK_MICROSECONDS if is_busy else -1
        if gathers := under_way > _FEW_READS:
            wait = min(under_way * _GATHERING_MICROSECONDS_A_READ, _LONGEST_GATHERING_MICROSECONDS)
            self._is_woken = True  # new requests can wait that long
        connected = [(node, node.channel) for node in nodes if node.channel]
        for _, channel in connected:
            channel.gather(gathers)
        watches = [channel.watch for _, channel in connected]
        *ready, rang = _native.cql_exchange(
            [*watches, (self._bell.fileno(), None, False)], wait, gathers
        )
        if rang:
            self._bell.recv(4096)
        for (node, channel), is_ready in zip(connected, ready, strict=True):
            try:
                if is_ready or gathers:
                    node.receive(channel, self._outcomes)
            except OSError as error:
                self._disconnect(node, str(error))

    def _take_requests(self) -> None:
        if self._requests:
            for node in self._router.refresh():
                self._disconnect(node, "it has left the cluster")
        while self._requests:
            self._route(*self._requests[0])
            self._requests.popleft()

    def _route(self, request: Request, entries: list[Entry]) -> None:
        if not self._router.nodes:
            self._outcomes.fail(entries, partial(TransientError, "no node is up"))
            return
        for node, own in self._router.route(request.statement.keyspace, entries).items():
            node.add(request.statement, own)

    def _retry(self) -> None:
        """Routes entries again whose node has failed, or has forgotten their statement."""
        again, self._outcomes.again = self._outcomes.again, []
        for entries, problem in again:
            for old, own in by_request(entries).items():
                if old.attempt < _MOST_ATTEMPTS and self._router.up():
                    deadline = monotonic() + self._settings.timeout
                    new = replace(old, deadline=deadline, attempt=old.attempt + 1)
                    self._route(new, [(new, *entry[1:]) for entry in own])
                else:
                    self._outcomes.fail(own, partial(TransientError, problem))

    def _deliver(self) -> None:
        while self._outcomes.answered:
            answer, (tickets, answers) = self._outcomes.answered.popitem()
            answer(tickets, answers)

    def _disconnect(self, node: Node, problem: str) -> None:
        problem = f"{node.endpoint}: {problem}"
        self._outcomes.again.append((node.disconnect(problem), problem))
        self._router.forget_choices()

    def _give_up(self, error: Callable[[], Exception]) -> None:
        for node in self._router.nodes.values():
            self._disconnect(node, str(error()))
        while self._requests:
            self._outcomes.fail(self._requests.popleft()[1], error)
        while self._outcomes.again:
            self._outcomes.fail(self._outcomes.again.pop()[0], error)
        self._deliver()

    def _start_connecting(self, node: Node) -> None:
        """Connects on another thread, since a dead node would hold up the reads of all others."""

        def connect() -> None:
            try:
                channel = self._connector.open(node.endpoint)
                channel.socket.setblocking(False)
                self._attempts.append((node, channel))
            except Exception as error:  # a login's have no common base
                self._attempts.append((node, str(error)))
            self._wake()
            if self._is_closed:
                self._discard_attempts()

        threading.Thread(target=connect, name="headrace-connect", daemon=True).start()
        node.is_connecting = True

    def _take_attempts(self) -> None:
        while self._attempts:
            node, outcome = self._attempts.popleft()
            node.is_connecting = False
            if isinstance(outcome, str):
                self._disconnect(node, tls.explained(outcome, self._settings))
            elif self._router.nodes.get(node.endpoint) is node:
                node.connect(outcome)
                self._router.forget_choices()
            else:
                outcome.close()

    def _discard_attempts(self) -> None:
        with contextlib.suppress(IndexError):  # several threads may be at it
            while True:
                if isinstance(outcome := self._attempts.popleft()[1], Channel):
                    outcome.close()


def _awaited(box: queue.SimpleQueue[Any]) -> Any:
    while True:
        try:
            answer = box.get(timeout=POLL_SECONDS)
        except queue.Empty:
            check_cancelled()
            continue
        if not isinstance(answer, Exception):
            return answer
        try:
            raise answer
        finally:
            del answer  # its traceback has this frame, and the cycle would keep the source open
