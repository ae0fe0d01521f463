"""Fills the slots of samples that can't be read.

A stand-in is the first readable one of the next few samples in the order, or else the order's last
readable sample. So it depends on no batch size or rank, a resumed run reads ahead rather than back,
and a source full of bad files is searched once, not once for each of them.
"""

import numpy as np

from .._errors import SampleError
from .._executors.pipeline import Job, Pipeline
from .._sources.base import Indices
from .epochs import Request

_NEIGHBOURS = 4


class StandIns:
    """Serves one epoch."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._reach = range(0)  # that was searched
        self._last_readable: int | None = None

    def fill(self, job: Job, request: Request, errors: dict[int, SampleError]) -> bool:
        """Returns False if nothing within the request's reach can be read.

        `errors` has the bad slots, and gains any that goes bad meanwhile.
        """

        def refill(slots: Indices, positions: Indices) -> Indices:
            self._pipeline.refill(job, slots, positions, request.order.at(positions))
            failed = self._pipeline.wait(job)
            errors.update(failed | errors)
            return np.array(list(failed), np.int64)

        slots = np.array(list(errors))
        for distance in range(1, _NEIGHBOURS + 1):
            later = request.positions[slots] + distance * request.reach.step
            slots = refill(slots, np.minimum(later, request.reach[-1]))
            if not len(slots):
                return True
        if self._reach != request.reach:
            self._reach = request.reach
            self._last_readable = self._find_last_readable(job, request, request.reach.stop)
        while self._last_readable is not None:
            slots = refill(slots, np.full(len(slots), self._last_readable))
            if not len(slots):
                return True
            self._last_readable = self._find_last_readable(job, request, self._last_readable)
        return False

    def _find_last_readable(self, job: Job, request: Request, before: int) -> int | None:
        size, earlier = (
            max(len(job.indices), 16),
            range(request.reach.start, before, request.reach.step),
        )
        for end in range(len(earlier), 0, -size):
            positions = np.array(earlier[max(end - size, 0) : end])
            probe = self._pipeline.submit(
                job.source, job.epoch, positions, request.order.at(positions)
            )
            try:
                readable = np.delete(positions, list(self._pipeline.wait(probe)))
            finally:
                self._pipeline.release(probe)
            if len(readable):
                return int(readable[-1])
        return None
