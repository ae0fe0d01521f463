"""Chooses the samples that stand in for those that can't be read.

A stand-in is the first readable one of the next few samples in the order, or else the order's last
readable sample. So it depends on no batch size or rank, a resumed run reads ahead rather than back,
and a source full of bad files is searched once, not once for each of them.

With `Buckets`, the candidates are the bucket's samples. Only if none of those can be read does one
come from another bucket, and it is then cropped to the batch's size.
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
        self._last_readable: dict[range, int | None] = {}  # by the candidates

    def fill(self, request: Request, slots: Indices, refill: Refill, probe: Probe) -> bool:
        """Gives `slots` stand-ins. Returns False if none of the candidates can be read."""
        candidates = request.candidates
        for distance in range(1, _NEIGHBOURS + 1):
            later = request.positions[slots] + distance * candidates.step
            slots = refill(slots, np.minimum(later, candidates[-1]))
            if not len(slots):
                return True
        if request.is_streamed:
            self._last_readable.clear()  # each batch has other candidates
        size = max(len(request.positions), 16)
        for among in [candidates] + [range(request.order.length)] * (request.bucket is not None):
            if among not in self._last_readable:
                self._last_readable[among] = _find_last_readable(among, size, probe)
            while (last := self._last_readable[among]) is not None:
                slots = refill(slots, np.full(len(slots), last))
                if not len(slots):
                    return True
                earlier = range(among.start, last, among.step)
                self._last_readable[among] = _find_last_readable(earlier, size, probe)
        return False


def _find_last_readable(candidates: range, size: int, probe: Probe) -> int | None:
    for end in range(len(candidates), 0, -size):
        if len(readable := probe(np.array(candidates[max(end - size, 0) : end]))):
            return int(readable[-1])
    return None
