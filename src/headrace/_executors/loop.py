"""One pass over an epoch: keeps batches in the making, and finishes them in order."""

import contextlib
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from .._errors import SampleError, SourceError
from .._io.window import Window
from .._sampling.epochs import Epoch, Request
from .._sampling.stand_ins import StandIns
from .._sources.stream import Chunk
from .pipeline import Job, Pipeline
from .read_ahead import ReadingAhead

_IDLE_TURNS = 4  # so that loops that take turns, as in zip(loader, loader), all keep working ahead

Batch = dict[str, Any]
# Hears of each bad sample that is skipped. Without one, a bad sample raises.
Skipper = Callable[[SampleError], None] | None


class Maker(Protocol):
    """Makes one epoch's batches, here or elsewhere."""

    unreadable: SampleError | None  # the first error of a stream's batch that had nothing else

    @property
    def inherited(self) -> bool: ...

    def submit(self, request: Request) -> Any: ...

    def settle(self, job: Any) -> None:
        """Waits, and changes nothing."""

    def finish(self, job: Any, request: Request, skip: Skipper) -> Batch | None:
        """Also releases the job. None for a stream's batch that has no readable sample."""

    def send_ahead(self, job: Any) -> None: ...

    def release(self, job: Any) -> None: ...


class Loop:
    """It makes batches from a `run_on` to the next `pause`."""

    _maker: Maker
    _epoch: Epoch

    def __init__(self, epoch: Epoch, number: int) -> None:
        self._ahead: deque[tuple[Any, Request]] = deque()
        self._steps, self.number = epoch, number
        self._prefetch, self._delivered = 0, False
        self.paused, self.ended = True, False

    def run_on(self, maker: Maker, prefetch: int, window: Window | None = None) -> None:
        self._maker, self._prefetch, self.paused = maker, prefetch, False
        self._epoch = ReadingAhead(self._steps, window) if window else self._steps

    def pause(self) -> None:
        """Frees the batches and reads that are under way, and keeps the loop's place."""
        if not (self.paused or self.ended):
            self._epoch.put_back([request for _, request in self._ahead])
            self.release()
            self.paused = True

    @property
    def inherited(self) -> bool:
        return self._maker.inherited

    def take(self, skip: Skipper) -> tuple[Batch, int] | None:
        """The next batch, and the position after its step. After an error, it goes on."""
        maker = self._maker
        while self._submit_ahead():
            job, request = self._ahead[0]
            maker.settle(job)  # Ctrl-C here loses nothing
            self._ahead.popleft()
            if batch := maker.finish(job, request, skip):
                self._delivered = True
                return batch, request.end
        if maker.unreadable and not self._delivered:
            first, maker.unreadable = maker.unreadable, None
            raise _nothing_readable(first)
        return None

    def send_ahead(self) -> None:
        """Lets the GPU work on the next batch beside the training step."""
        if self._ahead:
            # After an error it is tried again, and raises, with its own batch.
            with contextlib.suppress(Exception):
                self._maker.send_ahead(self._ahead[0][0])

    def peek(self, skip: Skipper) -> Batch | None:
        """Makes the next batch a second time, so that the caller may keep or change it."""
        request = self._ahead[0][1] if self._ahead else self._epoch.upcoming(block=True)
        if request is None:
            return None
        batch = self._maker.finish(self._maker.submit(request._replace(reads=None)), request, skip)
        if batch is None and self._maker.unreadable:
            raise self._maker.unreadable
        return batch

    def release(self) -> None:
        while self._ahead:
            self._maker.release(self._ahead.pop()[0])

    def end(self) -> None:
        self.ended = True
        self._epoch.close()
        self.release()

    __del__ = release

    def _submit_ahead(self) -> bool:
        while len(self._ahead) <= self._prefetch:
            request = self._epoch.upcoming(block=not self._ahead)
            if request is None:
                break
            self._ahead.append((self._maker.submit(request), request))
            self._epoch.advance()
        return bool(self._ahead)


class OpenLoops:
    """A loader's loops that may yet be taken up again, held weakly.

    One that is set aside is paused, or it would hold on to its batches' memory, and its reads
    would fill the window of requests that all loops share.
    """

    def __init__(self) -> None:
        self._last_turns: weakref.WeakKeyDictionary[Loop, int] = weakref.WeakKeyDictionary()
        self._turn = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a loader has no loops."""
        return OpenLoops, ()

    def __iter__(self) -> Iterator[Loop]:
        """The one that was used last comes first."""
        turns = dict(self._last_turns)
        loops = sorted(turns, key=turns.__getitem__, reverse=True)
        return (loop for loop in loops if not (loop.ended or loop.inherited))

    def note_turn(self, loop: Loop) -> None:
        self._last_turns[loop] = self._turn = self._turn + 1
        for other in self if len(self._last_turns) > 1 else ():
            if self._turn - self._last_turns[other] > _IDLE_TURNS:
                other.pause()


class LocalMaker:
    def __init__(self, pipeline: Pipeline, epoch: int) -> None:
        self._pipeline, self._epoch = pipeline, epoch
        self._stand_ins = StandIns(pipeline)
        self.unreadable: SampleError | None = None

    @property
    def inherited(self) -> bool:
        return self._pipeline.inherited

    def submit(self, request: Request) -> Job:
        indices = request.order.at(request.positions)
        return self._pipeline.submit(
            request.source, self._epoch, request.positions, indices, request.reads
        )

    def settle(self, job: Job) -> None:
        self._pipeline.settle(job)

    def send_ahead(self, job: Job) -> None:
        self._pipeline.send_ahead(job)

    def release(self, job: Job) -> None:
        self._pipeline.release(job)

    def finish(self, job: Job, request: Request, skip: Skipper) -> Batch | None:
        try:
            valid = request.valid.copy()
            if errors := self._pipeline.wait(job):
                first = next(iter(errors.values()))
                if skip is None:
                    raise first
                filled = self._stand_ins.fill(job, request, errors)
                if not filled and not isinstance(request.source, Chunk):
                    raise _nothing_readable(first)
                for slot, error in errors.items():
                    if valid[slot]:  # a stand-in is reported at its own position
                        skip(error)
                    valid[slot] = False
                if not filled:
                    self.unreadable = self.unreadable or first
                    return None
            return self._pipeline.collect(job) | {"_index": job.indices, "_valid": valid}
        finally:
            self._pipeline.release(job)


def _nothing_readable(first: SampleError) -> SourceError:
    error = SourceError(f"no sample of the source can be read. The first error: {first}")
    error.__cause__ = first.__cause__
    return error
