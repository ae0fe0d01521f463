"""Tries a user's function, to see what it does with the global random generators."""

import pickle
import random
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

_TORCHS_SETTERS = ("manual_seed", "set_state")  # the methods of a generator


class RandomUse(NamedTuple):
    draws: bool
    # It seeds or restores a generator, usually so that a mask gets the same crop as its image.
    # Native steps would not follow that.
    sets: bool


def try_out(work: Callable[[], object]) -> RandomUse:
    """Calls `work`, and then puts the generators back as they were."""
    torch = sys.modules.get("torch")

    def states() -> tuple[Any, ...]:
        torchs = torch.get_rng_state().numpy() if torch else None
        return torchs, np.random.get_state(False), random.getstate()

    before = states()
    try:
        if sys.getprofile() is None:
            sets = _sets_a_generator(work)
        else:  # a thread has room for only one profiler
            with ThreadPoolExecutor(1) as thread:
                sets = thread.submit(_sets_a_generator, work).result()
        return RandomUse(pickle.dumps(states()) != pickle.dumps(before), sets)
    finally:
        if torch:
            torch.set_rng_state(torch.from_numpy(before[0]))
        np.random.set_state(before[1])
        random.setstate(before[2])


def _sets_a_generator(work: Callable[[], object]) -> bool:
    """Watches the calls, since the states alone can't tell a new seed from a draw.

    Every random transform that has a native step draws from torch's generator or from Python's.
    """
    torchs = getattr(sys.modules.get("torch"), "default_generator", object())
    pythons = (random.Random.seed.__code__, random.Random.setstate.__code__)
    shared, found = getattr(random.seed, "__self__", None), []

    def watch(frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and called.__name__ in _TORCHS_SETTERS:
            found.append(getattr(called, "__self__", None) is torchs)
        elif event == "call" and frame.f_code in pythons:
            found.append(frame.f_locals["self"] is shared)

    sys.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
    return any(found)
