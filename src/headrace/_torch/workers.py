"""Runs the engine inside torch's worker processes, for Python code that belongs there.

A Python transform would be slow under one GIL, and code that draws from the global generators is
reproducible only where each worker has its own.
"""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

from torch.utils.data import DataLoader, get_worker_info
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

from .._interop.random_state import try_out
from .._process import PerProcess
from .analysis import TRIAL_SAMPLES, Analysis, name_of
from .fetcher import Fetcher, own_batch
from .seeding import only_seeds
from .threads import own_shard


def need_for_workers(loader: DataLoader[Any], analysis: Analysis) -> str | None:
    """Why one thread can't stand in for the loader's workers, and what to change."""
    if not loader.num_workers:
        return None
    if python := analysis.python_transforms:
        return (
            f"{name_of(python[0])} has no native step at its place in the chain, so it and later "
            "transforms run there. Put geometry and colour before ToTensor, replace a transform of "
            "your own by torchvision's, or apply it to the batch in your loop"
        )
    if loader.worker_init_fn and not only_seeds(loader.worker_init_fn):
        return "worker_init_fn may do more than seed the generators. Do the rest before the loop"
    if not analysis.calls_functions:
        return None
    fetcher = Fetcher(analysis, 0, 1, 0)
    try:
        random_use = try_out(lambda: fetcher.finish(fetcher.start([0] * TRIAL_SAMPLES, 0, 0)))
        reason = "draws random values" if any(random_use) else None
    except Exception as error:
        reason = f"raised {error!r} in a trial outside them"
    finally:
        fetcher.close()
    return reason and (
        f"collate_fn or a function of the data set {reason}. Move that part, such as MixUp, into "
        "your loop"
    )


class _WholeBatches:
    """Stands in for a data set, and gives collated batches. Its attributes are the data set's."""

    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any], rank: int) -> None:
        vars(self)["_worker"] = _Worker(dataset, collate_fn, rank)

    def __getattr__(self, name: str) -> Any:
        if name == "_worker" or name.startswith("__"):  # as pickle asks, before there is any state
            raise AttributeError(name)
        return getattr(self._worker.dataset, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._worker.dataset, name, value)

    def __len__(self) -> int:
        return len(self._worker.dataset)

    def __getitems__(self, indices: Any) -> Any:
        return self._worker.batch(indices)


class _Worker:
    def __init__(self, dataset: Any, collate_fn: Callable[[Any], Any], rank: int) -> None:
        self.dataset, self._collate_fn, self._rank, self._position = dataset, collate_fn, rank, 0
        self._fetcher = PerProcess(self._open)

    def _open(self) -> Fetcher | None:
        """Is called at the first batch, so that it sees what `worker_init_fn` has changed."""
        with contextlib.suppress(Exception):  # as in `DataLoader._choose`
            return Fetcher(Analysis(self.dataset, self._collate_fn), self._rank, 1, 0)
        return None

    def batch(self, indices: Any) -> Any:
        if not ((fetcher := self._fetcher()) and (worker := get_worker_info())):
            return own_batch(self.dataset, self._collate_fn, indices)
        started = fetcher.start(indices := list(indices), worker.seed, self._position)
        self._position += len(indices)
        return fetcher.finish(started)


def _unchanged(batch: Any) -> Any:
    return batch


def workers_iterator(loader: DataLoader[Any]) -> _MultiProcessingDataLoaderIter:
    batches = _WholeBatches(loader.dataset, loader.collate_fn, own_shard().rank)
    inner = copy.copy(loader)
    vars(inner).update(dataset=batches, collate_fn=_unchanged)
    return _MultiProcessingDataLoaderIter(inner)
