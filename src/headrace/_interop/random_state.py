"""Lets a user's function be tried without a trace in the global random generators."""

import contextlib
import pickle
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def keeping_random_state() -> Iterator[Callable[[], bool]]:
    """Undoes what is drawn meanwhile. Gives a function that says whether anything was."""
    torch = sys.modules.get("torch")

    def states() -> tuple[Any, ...]:
        torchs = torch.get_rng_state().numpy() if torch else None
        return torchs, np.random.get_state(False), random.getstate()

    before = states()
    try:
        yield lambda: pickle.dumps(states()) != pickle.dumps(before)
    finally:
        if torch:
            torch.set_rng_state(torch.from_numpy(before[0]))
        np.random.set_state(before[1])
        random.setstate(before[2])
