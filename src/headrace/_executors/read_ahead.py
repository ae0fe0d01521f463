"""Asks a server for an epoch's samples long before their batches are begun."""

from collections import deque

from .._io.window import MOST_REQUESTS
from .._process import Process
from .._sampling.epochs import Epoch, Request
from .reader import Reader


class ReadingAhead:
    """Wraps an epoch, and starts its requests' reads. It owns each read until `advance`."""

    def __init__(self, epoch: Epoch, reader: Reader) -> None:
        self._epoch, self._reader = epoch, reader
        self._planned: deque[Request] = deque()
        self._process = Process()

    def upcoming(self, block: bool) -> Request | None:
        while request := self._epoch.upcoming(block):
            if len(self._planned) * len(request.positions) > MOST_REQUESTS:
                break
            reads = self._reader.request(request.order.at(request.positions), urgent=False)
            self._planned.append(request._replace(reads=reads))
            self._epoch.advance()
        return self._planned[0] if self._planned else None

    def advance(self) -> None:
        self._planned.popleft()

    def put_back(self, requests: list[Request]) -> None:
        self._epoch.put_back([*requests, *self._planned])
        self._drop_reads()

    def close(self) -> None:
        self._epoch.close()
        self._drop_reads()

    def _drop_reads(self) -> None:
        while self._planned and not self._process.inherited:
            self._reader.drop((self._planned.popleft().reads or {}).values())

    __del__ = _drop_reads
