"""Tracks a loader's progress: the cursor after its last batch, and where its next loop starts."""

from collections.abc import Callable
from typing import NamedTuple

from .. import _checks as checks


class Cursor(NamedTuple):
    epoch: int
    position: int = 0  # in the epoch's order, over all ranks
    stride: int = 0  # batch_size x world on the way there; see Note [Buckets]


class Progress:
    def __init__(self) -> None:
        self.reached = Cursor(0)  # the cursor that a saved state records
        self._chosen: Cursor | None = Cursor(0)  # next loop's start, from set_epoch or a state
        self._restored = False  # `_chosen` comes from a state, and no set_epoch has confirmed it
        self._last_ended = -1  # the latest epoch that a loop has run to its end

    def next_start(self, has_batches: Callable[[Cursor], bool]) -> Cursor:
        if (chosen := self._chosen) is None:
            # The next epoch follows from the cursor, so peeking at the loader inside a loop uses up
            # no epoch. Otherwise a resumed run, or a rank that didn't peek, would get another
            # epoch.
            return Cursor(max(self.reached.epoch, self._last_ended) + 1)
        if self._restored and chosen.position and not has_batches(chosen):
            return Cursor(chosen.epoch + 1)
        return chosen

    def start(self, cursor: Cursor) -> None:
        if self._chosen is not None:
            self._last_ended = -1
        self.reached, self._chosen, self._restored = cursor, None, False

    def end(self, cursor: Cursor) -> None:
        self._last_ended = max(self._last_ended, cursor.epoch)
        if self._chosen is None:
            self.reached = cursor

    def set_epoch(self, epoch: int) -> None:
        """A restored cursor in this epoch is kept, even at its end, so that no batch repeats."""
        number = checks.integer("epoch", epoch, 0)
        if self._chosen is None or self._chosen.epoch != number:
            self._chosen = Cursor(number)
        self.reached, self._restored = self._chosen, False

    def restore(self, cursor: Cursor) -> None:
        self.reached, self._chosen, self._restored = cursor, cursor, True
