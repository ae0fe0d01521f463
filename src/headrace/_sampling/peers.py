"""Notices when rank 0 has looped over its share of a source, and no other rank over the rest.

The other ranks leave a key in the process group's store for each loop that they begin, and rank 0
looks for it when its own loop ends. So there is no collective, and only rank 0 ever waits.

A loop that is left early, such as a look at one batch, may be made by all ranks or by one. So the
others also leave a key for each of those, and rank 0 counts only the ones that both sides have.

Further keys tell which shuffle a loop had, since the shares of two shuffles overlap.
"""

import contextlib
import sys
import time
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from .._errors import Error
from .._process import after_fork
from .ranks import torch_distributed

PATIENCE_SECONDS = 120

_counts: "weakref.WeakKeyDictionary[Any, Counter[str]]" = weakref.WeakKeyDictionary()  # by group
_inherited: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Shuffle(NamedTuple):
    seed: int
    epoch: int


class _Store(NamedTuple):
    group: Any
    rank: int
    set: Callable[[str], object]
    has: Callable[[str], bool]


def _find_store() -> _Store | None:
    """The process group's store. Not cached, as it would hold its port after the group ends."""
    if (torch := torch_distributed()) and torch.get_world_size() > 1:
        if torch.group.WORLD in _inherited:
            return None
        store = torch.distributed_c10d._get_default_store()
        return _Store(
            torch.group.WORLD,
            torch.get_rank(),
            lambda key: store.set(key, "1"),
            lambda key: store.check([key]),
        )
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    if state and state.client and state.num_processes > 1:
        return _Store(
            state,
            state.process_id,
            lambda key: state.client.key_value_set(f"{key}/set", "1", allow_overwrite=True),
            lambda key: bool(state.client.key_value_dir_get(key)),
        )
    return None


def _note_fork() -> None:
    """A forked child shares its parent's connection to the store, and must not write to it."""
    if torch := torch_distributed():
        _inherited.add(torch.group.WORLD)


after_fork(_note_fork)


class PeerCheck:
    """One rank's part in the check of one loop. Dropped before `end`, it counts as left early."""

    def __init__(
        self, name: Callable[[], int], world: int, shuffle: Shuffle | None, *, is_given: bool
    ) -> None:
        """`world` ranks split the source, whose `name` is the same on all of them. `is_given` says
        that the user has passed shard=."""
        self._world, self._shuffle, self._left = world, shuffle, None
        store = _find_store() if world > 1 else None
        if store and (store.rank or not is_given):
            self._prefix, self._is_given = f"headrace/{name()}", is_given
            _count(f"{self._prefix}/{shuffle}")
            _count(f"{self._prefix}/begun")
            self._left = weakref.finalize(self, _count, f"{self._prefix}/left")
            self._left.atexit = False

    def end(self) -> None:
        if not (self._left and self._left.detach()):
            return
        if (store := _find_store()) and not self._is_given:
            counts = _counts.setdefault(store.group, Counter())
            if not store.rank:
                self._check_begun(store, counts)
            self._check_order(store, counts)

    def _check_begun(self, store: _Store, counts: Counter[str]) -> None:
        prefix = self._prefix
        ended, left, both_left = (f"{prefix}/{name}" for name in ("ended", "left", "both left"))
        while counts[both_left] < counts[left] and store.has(f"{left}/{counts[both_left] + 1}"):
            counts[both_left] += 1
        if not _appears(store, f"{prefix}/begun/{counts[ended] + counts[both_left] + 1}"):
            raise Error(
                f"this loop gave rank 0 only its share, 1/{self._world} of the samples, and in "
                f"{PATIENCE_SECONDS:g} seconds no other rank began a loop over the same source. "
                "For a loop that rank 0 runs alone, or a source that each rank has to itself, pass "
                "shard=(0, 1). If the others are merely late, pass shard=(rank, world)"
            )
        counts[ended] += 1

    def _check_order(self, store: _Store, counts: Counter[str]) -> None:
        """Checks that the other ranks have rank 0's shuffle.

        Ended loops are compared too: a rank that is an epoch behind also begins this epoch, but
        ends another one first.
        """
        seed, epoch = self._shuffle or (None, None)
        counts[loops := f"{self._prefix}/ended with seed {seed}"] += 1
        loop = f"{loops}/{counts[loops]}"
        if store.rank:
            with contextlib.suppress(RuntimeError):  # as in _count
                store.set(f"{loop}/epoch {epoch}")
                store.set(f"{loop}/any")
        elif not _appears(store, f"{self._prefix}/{self._shuffle}/1") or (
            store.has(f"{loop}/any") and not store.has(f"{loop}/epoch {epoch}")
        ):
            raise Error(
                "no other rank has rank 0's order, so their shares overlap and miss samples. Give "
                "every rank the same shuffle= and seed=: they still get different random values. "
                "And keep them in one epoch: on one rank alone, look at a batch with peek(), "
                "since next(iter(loader)) uses up an epoch"
            )


def check_same_buckets(name: int, buckets: int, world: int) -> None:
    """Compares each rank's fingerprint of its samples' buckets with rank 0's, and never waits.

    Of two ranks that differ, the later one raises. Their steps would be of other sizes and numbers.
    """
    if not (store := _find_store()):
        return
    counts, prefix = _counts.setdefault(store.group, Counter()), f"headrace/{name}/buckets"
    if not counts[own := f"{prefix} {buckets}"]:  # two sources may have the same name
        counts[own] = counts[prefix] = counts[prefix] + 1
    prefix, differing = f"{prefix}/{counts[own]}", []
    with contextlib.suppress(RuntimeError):  # as in _count
        store.set(f"{prefix}/{store.rank}/has {buckets}")
        store.set(f"{prefix}/{store.rank}/any")
        differing = [
            rank
            for rank in ([0] if store.rank else range(1, world))
            if store.has(f"{prefix}/{rank}/any") and not store.has(f"{prefix}/{rank}/has {buckets}")
        ]
    if differing:
        raise Error(
            f"ranks {store.rank} and {differing[0]} have put the samples in different buckets, so "
            "some image has another size on one of them, or can't be read there: give all ranks "
            'the same images, or give the source the fields "width" and "height"'
        )


def _appears(store: _Store, key: str) -> bool:
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.001
    while not store.has(key):
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(2 * pause, 0.25))
    return True


def _count(event: str) -> None:
    # The store is gone if rank 0 has ended, and then nobody is left to tell.
    with contextlib.suppress(RuntimeError):
        if store := _find_store():
            counts = _counts.setdefault(store.group, Counter())
            counts[event] += 1
            if store.rank:
                store.set(f"{event}/{counts[event]}")
