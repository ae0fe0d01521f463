"""Alternating rounds, so that a noisy machine treats all contenders alike."""

from collections.abc import Mapping
from statistics import median
from time import perf_counter

import numpy as np

from ..._sources.source import BuiltinSource
from ..._sources.views import Subset
from .contenders import Epoch

Rates = dict[str, list[float]]  # images/s in each round


def of_length(source: BuiltinSource, length: int) -> BuiltinSource:
    """Samples from all over a larger source, or a smaller one listed several times over."""
    return Subset(source, np.arange(length) * len(source) // length)


def rate(epoch: Epoch, least_seconds: float) -> float:
    start, images = perf_counter(), epoch()
    while perf_counter() - start < least_seconds:
        images += epoch()
    return images / (perf_counter() - start)


def race(contenders: Mapping[str, Epoch], rounds: int, least_seconds: float = 1.5) -> Rates:
    for epoch in contenders.values():
        epoch()  # starts its threads, and fills the page cache
    rates: Rates = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, epoch in contenders.items():
            rates[name].append(rate(epoch, least_seconds))
    return rates


def ratio(rates: Rates, name: str, other: str) -> float:
    return median(ours / theirs for ours, theirs in zip(rates[name], rates[other], strict=True))
