"""Where a loader is: the place after its last batch, and where its next loop starts."""

from collections.abc import Callable
from typing import NamedTuple

from .. import _checks as checks


class Cursor(NamedTuple):
    epoch: int
    position: int = 0  # in the epoch's order, over all ranks


class Progress:
    def __init__(self) -> None:
        self.reached = Cursor(0)  # what a state names
        self._chosen: Cursor | None = Cursor(0)  # for the next loop, by set_epoch or a state
        self._restored = False  # `_chosen` comes from a state, and no set_epoch has confirmed it
        self._last_ended = -1  # the latest epoch that a loop has run to its end

    def next_start(self, has_steps: Callable[[Cursor], bool]) -> Cursor:
        if (chosen := self._chosen) is None:
            # It follows the place, so a look inside a loop uses up no epoch. Otherwise a resumed
            # run, or a rank that took no look, would go on with another epoch than this one.
            return Cursor(max(self.reached.epoch, self._last_ended) + 1)
        if self._restored and chosen.position and not has_steps(chosen):
            return Cursor(chosen.epoch + 1)
        return chosen

    def start(self, place: Cursor) -> None:
        if self._chosen is not None:
            self._last_ended = -1
        self.reached, self._chosen, self._restored = place, None, False

    def end(self, place: Cursor) -> None:
        self._last_ended = max(self._last_ended, place.epoch)
        if self._chosen is None:
            self.reached = place

    def set_epoch(self, epoch: int) -> None:
        """A restored place in this epoch is kept, even at its end: no batch comes twice."""
        number = checks.integer("epoch", epoch, 0)
        if self._chosen is None or self._chosen.epoch != number:
            self._chosen = Cursor(number)
        self.reached, self._restored = self._chosen, False

    def restore(self, place: Cursor) -> None:
        self.reached, self._chosen, self._restored = place, place, True
