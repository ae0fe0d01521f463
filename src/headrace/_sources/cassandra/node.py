"""The requests that one node has been given, and its connection. Only the pool's thread uses it."""

from functools import partial
from itertools import chain, islice
from operator import itemgetter
from time import monotonic
from typing import Any

from ... import _native
from ..._errors import SourceError
from ..._io.retry import TransientError
from ..._native import CqlKind
from . import frames
from .channel import Channel
from .requests import Entry, Outcomes, Statement

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 4.0  # between attempts to connect, in seconds


class Node:
    def __init__(self, endpoint: Any, consistency: int, problem: str | None) -> None:
        self.endpoint, self._consistency = endpoint, consistency
        self.channel: Channel | None = None
        self.is_connecting = False
        self.problem = problem  # why it is down, until it is connected again
        self.retry_at, self._pause = 0.0, _FIRST_PAUSE
        self._waiting: dict[Statement, list[Entry]] = {}  # for the channel, an id or a stream
        self._sent: dict[int, Entry] = {}  # by stream, the oldest first
        self._preparing: dict[int, Statement] = {}
        self._ids: dict[Statement, bytes] = {}
        self._free: list[int] = []  # streams that were used; all above them are free too

    @property
    def under_way(self) -> int:
        return len(self._sent)

    @property
    def is_busy(self) -> bool:
        return bool(self._sent or self._waiting)

    def is_overdue(self, now: float) -> bool:
        oldest = chain(islice(self._sent.values(), 1), (own[0] for own in self._waiting.values()))
        return any(request.deadline < now for request, _, _ in oldest)

    def add(self, statement: Statement, entries: list[Entry]) -> None:
        self._waiting.setdefault(statement, []).extend(entries)

    def connect(self, channel: Channel) -> None:
        self.channel, self.problem, self._pause = channel, None, _FIRST_PAUSE

    def disconnect(self, problem: str) -> list[Entry]:
        """Marks the node as down, and returns its unanswered entries."""
        if self.channel:
            self.channel.close()
        entries = [*self._sent.values(), *chain.from_iterable(self._waiting.values())]
        self.channel, self.problem = None, problem
        self._waiting, self._sent, self._preparing, self._ids, self._free = {}, {}, {}, {}, []
        self.retry_at, self._pause = monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return entries

    def send(self) -> None:
        """Sends all the entries that it can, or else prepares their statement."""
        if not (channel := self.channel):
            return
        for statement, entries in list(self._waiting.items()):
            if statement_id := self._ids.get(statement):
                streams = self._take_streams(len(entries))
                self._sent.update(zip(streams, entries, strict=False))
                rows = zip(streams, map(itemgetter(2), entries), strict=False)
                count = statement.value_count
                channel.send(frames.executes(statement_id, self._consistency, count, rows))
                del entries[: len(streams)]
                if not entries:
                    del self._waiting[statement]
            elif statement not in self._preparing.values():
                for stream in self._take_streams(1):
                    self._preparing[stream] = statement
                    channel.send(frames.prepare(stream, statement.text))

    def _take_streams(self, count: int) -> list[int]:
        """As many of `count` as are free."""
        unused = len(self._free) + len(self._sent) + len(self._preparing)
        streams = self._free[-count:]
        del self._free[-count:]
        return [*streams, *range(unused, min(unused + count - len(streams), frames.STREAMS))]

    def receive(self, channel: Channel, outcomes: Outcomes) -> None:
        """Takes the replies that have come. Raises `OSError`."""
        channel.move()
        for rows in channel.wire.take_rows():
            self._take_rows(*rows, outcomes)
        for message in channel.wire.take_messages():
            if message.stream in self._preparing:
                self._take_prepared(message, outcomes)
            elif message.stream >= 0:  # the others are events
                self._take_other(message, outcomes)
        if channel.wire.failure:
            raise ConnectionError(channel.wire.failure)

    def _take_rows(
        self, types: bytes, streams: list[int], samples: list[Any], outcomes: Outcomes
    ) -> None:
        last = None
        for stream, sample in zip(streams, samples, strict=True):
            request, ticket, _ = self._finish(stream)
            if request is not last:
                last, (tickets, answers) = request, outcomes.group(request)
                is_same = types == request.statement.types
            tickets.append(ticket)
            answers.append(sample if is_same else _changed(request.statement))

    def _finish(self, stream: int) -> Entry:
        if not (entry := self._sent.pop(stream, None)):
            raise ConnectionError("a reply came to no request")
        self._free.append(stream)
        return entry

    def _take_prepared(self, message: _native.CqlMessage, outcomes: Outcomes) -> None:
        statement = self._preparing.pop(message.stream)
        self._free.append(message.stream)
        if message.kind is CqlKind.prepared and message.text:
            self._ids[statement] = message.text
        else:
            outcomes.fail(
                self._waiting.pop(statement, ()), partial(failure, message, self.endpoint)
            )

    def _take_other(self, message: _native.CqlMessage, outcomes: Outcomes) -> None:
        request, ticket, _ = entry = self._finish(message.stream)
        if message.error_code == frames.UNPREPARED:
            self._ids.pop(request.statement, None)
            outcomes.again.append(([entry], frames.described(message)))
        elif message.kind is CqlKind.written and not request.no_image:
            outcomes.add(entry, None)
        elif message.kind is not CqlKind.rows or not request.no_image:
            outcomes.add(entry, failure(message, self.endpoint))
        elif b"".join(message.types) != request.statement.types:
            outcomes.add(entry, _changed(request.statement))
        else:
            outcomes.add(entry, request.no_image(ticket, message.has_row))


def failure(message: _native.CqlMessage, endpoint: Any) -> Exception:
    if frames.is_refusal(message):
        return SourceError(f"{endpoint} refuses the request: {frames.described(message)}")
    return TransientError(f"{endpoint}: {frames.described(message)}")


def _changed(statement: Statement) -> SourceError:
    return SourceError(
        "a column's type has changed since the source was opened, so open it again: "
        f"{statement.text}"
    )
