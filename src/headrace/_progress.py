"""Where a loader is: the place after its last batch, and where its next loop starts."""

from collections.abc import Callable
from typing import NamedTuple

from . import _checks as checks


class Place(NamedTuple):
    epoch: int
    position: int = 0  # in the epoch's order, over all ranks


class Progress:
    def __init__(self) -> None:
        self.reached = Place(0)  # what a state names
        self._next = Place(0)
        self._restored = False  # `_next` comes from a state, and no set_epoch has confirmed it

    def next_start(self, has_steps: Callable[[Place], bool]) -> Place:
        if self._restored and self._next.position and not has_steps(self._next):
            return Place(self._next.epoch + 1)
        return self._next

    def start(self, place: Place) -> None:
        self.reached, self._next, self._restored = place, Place(place.epoch + 1), False

    def set_epoch(self, epoch: int) -> None:
        """A restored place in this epoch is kept, even at its end: no batch comes twice."""
        if checks.integer("epoch", epoch, 0) != self._next.epoch:
            self._next = Place(int(epoch))
        self.reached, self._restored = self._next, False

    def restore(self, place: Place) -> None:
        self.reached, self._next, self._restored = place, place, True
