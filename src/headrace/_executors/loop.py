"""One `for` loop over a loader: keeps batches in the making, and finishes them in order."""

import contextlib
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from itertools import islice
from typing import Any

from .._errors import SampleError
from .._sampling.epochs import Epoch, Request
from .base import Batch, Executor, LoopContext, PendingBatch, Skip, nothing_readable
from .collating import CollatingBatch

# A loop is paused once other loops have taken more than this many batches since its last one. So
# loops that alternate, as in zip(loader, loader), all keep prefetching.
_IDLE_BATCHES = 4


class Loop:
    """One epoch's batches. It starts paused, and prefetches from `run_on` until `pause`."""

    _executor: Executor
    _epoch: Epoch

    def __init__(
        self,
        epoch: Epoch,
        context: LoopContext,
        collate: Callable[[Batch], "Future[Any]"] | None = None,
    ) -> None:
        self._collate = collate
        self._ahead: deque[tuple[PendingBatch, Request]] = deque()
        self._requests, self._context, self.number = epoch, context, context.epoch
        self._prefetch, self._delivered = 0, False
        # The first error of a stream's batch that had no readable sample.
        self._unreadable: SampleError | None = None
        self.paused, self.ended = True, False

    def run_on(self, executor: Executor, prefetch: int, *, reads_ahead: bool = True) -> None:
        self._executor, self._prefetch, self.paused = executor, prefetch * executor.size, False
        self._epoch = executor.read_ahead(self._requests) if reads_ahead else self._requests

    def pause(self) -> None:
        """Frees the batches and reads that are under way, and keeps the loop's position."""
        if not (self.paused or self.ended):
            self._epoch.put_back([request for _, request in self._ahead])
            self.release()
            self.paused = True

    @property
    def inherited(self) -> bool:
        return self._executor.process.inherited

    def take(self, skip: Skip) -> tuple[Batch, int] | None:
        """The next batch, and the position after it on all ranks. The loop survives an error."""
        while self._submit_ahead():
            pending, request = self._ahead[0]
            for early, _ in islice(self._ahead, 2):  # the second is collated while the loop trains
                if isinstance(early, CollatingBatch):
                    early.start()
            pending.wait()
            if self._executor.backend.batches_ahead > 1:
                self.send_ahead(waits=True)  # see Note [Replies] in _delivery/cuda/uploader.py
            self._ahead.popleft()
            if isinstance(batch := pending.result(skip), dict):
                self._delivered = True
                return batch, request.end
            if not request.is_streamed:
                raise nothing_readable(batch)
            self._unreadable = self._unreadable or batch
        if self._unreadable and not self._delivered:
            first, self._unreadable = self._unreadable, None
            raise nothing_readable(first)
        return None

    def send_ahead(self, *, waits: bool = False) -> None:
        """Lets a GPU work on the next batches beside the training loop."""
        for pending, _ in islice(self._ahead, self._executor.backend.batches_ahead):
            # Errors are ignored here: the send is repeated, and raises, when that batch is due.
            with contextlib.suppress(Exception):
                pending.send(waits=waits)

    def peek(self) -> Batch | None:
        """Makes the next batch a second time, so that the caller may keep or change it."""
        request = self._ahead[0][1] if self._ahead else self._epoch.upcoming(block=True)
        if request is None:
            return None
        pending = self._executor.submit(request._replace(reads=None), self._context)
        if isinstance(batch := pending.result(lambda error: None), dict):
            return batch
        raise batch if request.is_streamed else nothing_readable(batch)

    def release(self) -> None:
        while self._ahead:
            self._ahead.pop()[0].cancel()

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
            pending = self._executor.submit(request, self._context)
            if self._collate:
                pending = CollatingBatch(pending, self._collate)
            self._ahead.append((pending, request))
            self._epoch.advance()
        return bool(self._ahead)


class OpenLoops:
    """A loader's loops that may yet be taken up again, held weakly.

    An idle loop is paused. Otherwise it would hold on to its batches' memory, and its reads
    would fill the window of requests that all loops share.
    """

    def __init__(self) -> None:
        self._last_uses: weakref.WeakKeyDictionary[Loop, int] = weakref.WeakKeyDictionary()
        self._uses = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of a loader has no loops."""
        return OpenLoops, ()

    def __iter__(self) -> Iterator[Loop]:
        """Yields this process's unfinished loops, the most recently used first."""
        uses = dict(self._last_uses)
        loops = sorted(uses, key=uses.__getitem__, reverse=True)
        return (loop for loop in loops if not (loop.ended or loop.inherited))

    def note_use(self, loop: Loop) -> None:
        self._last_uses[loop] = self._uses = self._uses + 1
        for other in self if len(self._last_uses) > 1 else ():
            if self._uses - self._last_uses[other] > _IDLE_BATCHES:
                other.pause()
