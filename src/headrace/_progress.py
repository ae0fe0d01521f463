"""Where a loader is: the place after its last batch, and where its next loop starts."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import _checks as checks

STATE_VERSION = 1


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

    def state(self, seed: int, source_length: int) -> dict[str, int]:
        identity = {"version": STATE_VERSION, "seed": seed, "source_length": source_length}
        return identity | self.reached._asdict()

    def restore(self, state: Mapping[str, Any], seed: int, source_length: int) -> None:
        own = self.state(seed, source_length)
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a dict from state_dict(), not {type(state).__name__}")
        if state.get("version", STATE_VERSION) != STATE_VERSION:
            raise ValueError(
                f"the state has format version {state['version']!r}, but this release of Headrace "
                f"reads version {STATE_VERSION}: upgrade it"
            )
        if missing := [name for name in own if name not in state]:
            raise ValueError(f"the state lacks {missing}: it must come from state_dict()")
        # Checkpoint libraries may hand numbers back as arrays or tensors.
        plain = {name: checks.values(name, state[name], (1,))[0] for name in own}
        for name in ("seed", "source_length"):
            if plain[name] != own[name]:
                raise ValueError(
                    f"the state is from a loader whose {name.replace('_', ' ')} is "
                    f"{plain[name]!r}, but this one's is {own[name]}"
                )
        place = Place(*(checks.integer(f"the state's {n}", plain[n], 0) for n in Place._fields))
        self.reached, self._next, self._restored = place, place, True
