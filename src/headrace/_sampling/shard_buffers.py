"""An epoch of a `ShardShuffle`: a thread for each of this rank's runs fills that run's buffer."""

import atexit
import math
import threading
import weakref
from collections.abc import Iterator
from functools import cache
from itertools import chain
from time import monotonic

import numpy as np

from .. import _native
from .._io.retry import POLL_SECONDS, cancelled_by, check_cancelled
from .._io.sequential import Pace
from .._process import Process, after_fork
from .._sources.base import Indices, ShardSample
from .._sources.members import Members
from .._sources.parallel import unreadable
from .epochs import Buffered, IndexedEpoch, Request, Schedule
from .order import EpochOrder
from .shard_shuffle import Line

_PIECES_BYTES = 192 << 20  # one piece of each of a rank's runs
_SMALLEST_PIECE, _LARGEST_PIECE = 256 << 10, 8 << 20
_REQUESTS = 16  # under way for a rank. With this many runs, none needs to ask ahead.
_MOST_AHEAD = 4
_EXIT_SECONDS = 1
_SPARE_BATCHES = 2
_POSITIONS_AT_ONCE = 4096
_STAND_IN_SHARDS, _STAND_INS = 8, 32


class _Buffers:
    """The samples that have been read for this rank's positions from `start` on."""

    def __init__(self, line: Line, schedule: Schedule, start: int) -> None:
        self._line, self._world = line, schedule.shard.world
        self._first = start + schedule.shard.rank
        step = math.gcd(line.streams, self._world)
        runs = range(self._first % step, line.streams, step)
        piece = min(max(_PIECES_BYTES // len(runs), _SMALLEST_PIECE), _LARGEST_PIECE)
        self._pace = Pace(piece, min(_REQUESTS // len(runs), _MOST_AHEAD) * (len(runs) < _REQUESTS))
        # A run is read this far past the turn that is due. Past its buffer, it has a reserve for
        # the pause between two shards.
        reserve = max(line.buffer // 4, _SPARE_BATCHES * schedule.stride // line.streams + 1)
        self._lead, self._due = line.buffer + reserve, start // line.streams
        self._samples: dict[int, ShardSample] = {}  # by position
        self._failures: dict[int, BaseException] = {}  # by run
        self._waiting: dict[threading.Event, int] = {}  # until which turn is due
        self._arrived, self._closed = threading.Condition(), threading.Event()
        self._threads = [
            threading.Thread(target=self._fill, args=(run,), name="headrace-run", daemon=True)
            for run in runs
        ]

    def start(self) -> None:
        _running.add(self)
        for thread in self._threads:
            thread.start()

    def take(self, positions: list[int], block: bool) -> list[ShardSample] | None:
        """Removes and returns the samples. Without `block`, it gives None unless all are there."""
        samples, streams = self._samples, self._line.streams
        with self._arrived:
            self._due = max(self._due, positions[-1] // streams + 1)
            for event in [event for event, turn in self._waiting.items() if turn <= self._due]:
                del self._waiting[event]
                event.set()
            missing = positions
            while missing := [position for position in missing if position not in samples]:
                if not block or self._closed.is_set():
                    return None
                for position in missing if self._failures else ():
                    if failure := self._failures.get(position % streams):
                        raise failure
                self._arrived.wait(POLL_SECONDS)
            return list(map(samples.pop, positions))

    def close(self) -> None:
        self._closed.set()
        with self._arrived:
            self._samples.clear()
            for event in self._waiting:
                event.set()

    def join(self, deadline: float) -> None:
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(deadline - monotonic(), 0))

    def _fill(self, run: int) -> None:
        try:
            with cancelled_by(self._closed):
                self._read(run)
        except BaseException as error:  # `take` raises it, if it needs more of this run
            with self._arrived:
                self._failures[run] = unreadable(error) if isinstance(error, OSError) else error
                self._arrived.notify()

    def _read(self, run: int) -> None:
        line, slots, room = self._line, self._line.run(run), threading.Event()
        first_turn = max(-((run - self._first) // line.streams), 0)
        if first_turn >= len(slots):
            return
        turn = first_turn - first_turn % line.buffer
        positions = chain.from_iterable(self._positions(run, turn))
        for samples in line.read(slots[turn:], self._pace):
            # The samples come first, so that zip takes no position too many.
            own = {at: sample for sample, at in zip(samples, positions, strict=False) if at >= 0}
            turn += len(samples)
            samples.clear()
            with self._arrived:
                check_cancelled()
                self._samples.update(own)
                own.clear()
                self._arrived.notify()
                if is_full := turn - self._lead > self._due:
                    room.clear()
                    self._waiting[room] = turn - self._lead
            if is_full:
                room.wait()
                check_cancelled()

    def _positions(self, run: int, turn: int) -> Iterator[list[int]]:
        """The position of each slot from a block's start on, or -1 if it is not for this rank."""
        line, length = self._line, len(self._line.run(run))
        step = line.buffer * max(_POSITIONS_AT_ONCE // line.buffer, 1)
        for start in range(turn, length, step):
            positions = np.arange(start, min(start + step, length)) * line.streams + run
            positions = positions[np.argsort(line.slots(positions))]
            is_own = (positions >= self._first) & ((positions - self._first) % self._world == 0)
            yield np.where(is_own, positions, -1).tolist()


_running: "weakref.WeakSet[_Buffers]" = weakref.WeakSet()
after_fork(_running.clear)


@atexit.register
def _stop_all() -> None:
    """Python would end a thread that is still inside PyArrow in a way that aborts the process."""
    running, deadline = list(_running), monotonic() + _EXIT_SECONDS
    for buffers in running:
        buffers.close()
    for buffers in running:
        buffers.join(deadline)


class _StandIns:
    """The first samples of the epoch's first shards. They depend on no rank or batch size."""

    def __init__(self, line: Line) -> None:
        self._line, self._pool = line, cache(lambda number: _readable_head(line, number))

    def __call__(
        self, positions: Indices, attempt: int
    ) -> tuple[Indices, list[ShardSample]] | None:
        for number in range(min(_STAND_IN_SHARDS, len(self._line.shards))):
            indices, samples = self._pool(number)
            if attempt < len(samples):
                chosen = (positions // self._line.streams + attempt) % len(samples)
                return indices[chosen], [samples[n] for n in chosen.tolist()]
            attempt -= len(samples)
        return None


def _readable_head(line: Line, number: int) -> tuple[Indices, list[ShardSample]]:
    try:
        head = line.shards.head(shard := int(line.shuffled[number]), _STAND_INS)
    except OSError as error:
        raise unreadable(error) from None
    good = [n for n, sample in enumerate(head) if isinstance(sample.stored, _native.StoredSample)]
    rows = line.shards.starts[shard] + np.array(good, np.int64)
    return line.shards.indices(rows), [head[n] for n in good]


class BufferedEpoch:
    """Its threads refer only to its buffers, so dropping it stops them."""

    _buffers: _Buffers | None = None

    def __init__(self, members: Members, line: Line, schedule: Schedule, start: int) -> None:
        self._line, self._schedule = line, schedule
        self._requests = IndexedEpoch(members, EpochOrder(line.length, line.at), schedule, start)
        self._stand_ins, self.process = _StandIns(line), Process()
        self._next: Request | None = None

    def upcoming(self, block: bool) -> Request | None:
        if self._next is None and (request := self._requests.upcoming(block)):
            own = request.positions[request.valid]
            try:
                if not self._buffers:
                    self._buffers = _Buffers(self._line, self._schedule, self._requests.position)
                    self._buffers.start()
                samples = self._buffers.take(own.tolist(), block) if len(own) else []
                if samples is not None:
                    self._next = request._replace(buffered=self._padded(request, own, samples))
            except BaseException:  # even after Ctrl-C, the next call must find its samples
                self._stop()
                raise
        return self._next

    def _padded(self, request: Request, own: Indices, samples: list[ShardSample]) -> Buffered:
        """Padding repeats this rank's own samples, as another rank's would mean another run."""
        indices, size = self._line.at(own), len(request.positions)
        if not samples:
            first = request.positions[:1]
            indices, samples = self._stand_ins(first, 0) or (self._line.at(first), [_NO_PADDING])
        if len(samples) < size:
            indices, samples = np.resize(indices, size), (samples * size)[:size]
        return Buffered(indices, samples, self._stand_ins)

    def advance(self) -> None:
        self._next = None
        self._requests.advance()

    def put_back(self, requests: list[Request]) -> None:
        """Frees the buffers too. They are read again if the loop goes on."""
        self._stop()
        self._requests.put_back(requests)

    def _stop(self) -> None:
        buffers, self._buffers, self._next = self._buffers, None, None
        if buffers and not self.process.inherited:
            buffers.close()

    def close(self) -> None:
        self._stop()
        self._requests.close()

    __del__ = _stop


_NO_PADDING = ShardSample(_native.SampleFailure("no sample to repeat can be read"), str, "padding")
