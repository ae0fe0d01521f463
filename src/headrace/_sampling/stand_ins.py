"""Chooses the samples that stand in for those that can't be read.

A stand-in is the first readable one of the next few samples in the order, or else the order's last
readable sample. So it depends on no batch size or rank, a resumed run reads ahead rather than back,
and a source full of bad files is searched once, not once for each of them.
"""

from collections.abc import Callable

import numpy as np

from .._sources.base import Indices
from .epochs import Request

_NEIGHBOURS = 4

# Gives some slots the samples at some positions, and returns the slots that have failed again.
Refill = Callable[[Indices, Indices], Indices]
# Returns those of some positions whose samples can be read.
Probe = Callable[[Indices], Indices]


class StandIns:
    """Finds the stand-ins of one epoch, and remembers its last readable position."""

    def __init__(self) -> None:
        self._searched = range(0)
        self._last_readable: int | None = None

    def fill(self, request: Request, slots: Indices, refill: Refill, probe: Probe) -> bool:
        """Gives `slots` stand-ins. Returns False if none of the candidates can be read."""
        candidates = request.candidates
        for distance in range(1, _NEIGHBOURS + 1):
            later = request.positions[slots] + distance * candidates.step
            slots = refill(slots, np.minimum(later, candidates[-1]))
            if not len(slots):
                return True
        if self._searched != candidates:
            self._searched = candidates
            self._last_readable = _find_last_readable(request, candidates.stop, probe)
        while self._last_readable is not None:
            slots = refill(slots, np.full(len(slots), self._last_readable))
            if not len(slots):
                return True
            self._last_readable = _find_last_readable(request, self._last_readable, probe)
        return False


def _find_last_readable(request: Request, before: int, probe: Probe) -> int | None:
    size = max(len(request.positions), 16)
    earlier = range(request.candidates.start, before, request.candidates.step)
    for end in range(len(earlier), 0, -size):
        if len(readable := probe(np.array(earlier[max(end - size, 0) : end]))):
            return int(readable[-1])
    return None
