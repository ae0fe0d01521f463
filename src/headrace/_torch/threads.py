"""One loop over a `DataLoader`, without worker processes."""

import contextlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from torch.utils.data import DataLoader
from torch.utils.data._utils.pin_memory import pin_memory
from torch.utils.data.dataloader import _BaseDataLoaderIter

from .._errors import Error
from .._machine import usable_cores
from .._process import Process, finalize
from .._sampling.ranks import RankShare, find_shard, local_ranks
from .analysis import Analysis
from .fetcher import Fetcher, Started

_SAMPLES_FOR_A_THREAD = 8  # that are under way at least, however small the batches
_PLAIN_SAMPLERS = ("torch", "accelerate", "lightning", "lightning_fabric", "pytorch_lightning")


def own_shard() -> RankShare:
    """Only random values and the count of threads depend on it, so an unknown rank is no error."""
    with contextlib.suppress(Error):
        return find_shard()
    return RankShare(0, 1)


def thread_count(loader: DataLoader[Any]) -> int:
    return loader.num_workers or usable_cores(local_ranks(own_shard().world))


class ThreadsIterator(_BaseDataLoaderIter):
    """torch's base class draws from `generator` as its own loops do, so the orders are equal.

    With `num_workers`, one more thread collates and pins the batches ahead of the loop. Without,
    the user's code runs on the loop's thread, as it does in torch.
    """

    def __init__(self, loader: DataLoader[Any], analysis: Analysis) -> None:
        super().__init__(loader)
        self._process, self._threads = Process(), thread_count(loader)
        self._prefetch = loader.prefetch_factor or 2
        self._looks_ahead = bool(self._num_workers) or _is_plain(self._index_sampler)
        self._fetcher = Fetcher(
            analysis,
            own_shard().rank,
            self._threads,
            self._prefetch,
            takes_turns=bool(self._num_workers),
        )
        self._thread = ThreadPoolExecutor(1, "headrace") if self._num_workers else None
        if self._thread and self._pin_memory:
            device = torch.accelerator.current_device_index()
            self._thread.submit(torch.accelerator.set_device_index, device)
        self._close = finalize(self, _close, self._fetcher, self._thread)
        self._ahead: deque[tuple[Started, Future[Any] | None]] = deque()
        self._position = 0  # which goes on counting where `persistent_workers` keeps the seed
        if self._thread:
            self._reset(loader, first_iter=True)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        while self._ahead:
            started, future = self._ahead.pop()
            if future and future.cancel():
                self._fetcher.release(started)
        self._start_batches()

    def _start_batches(self) -> None:
        while self._has_room() and (indices := next(self._sampler_iter, None)) is not None:
            indices = list(indices)  # a sampler may fill the same list again
            started = self._fetcher.start(indices, int(self._base_seed), self._position)
            self._position += len(indices)
            # The thread must not hold this iterator, or a loop that was left would never end.
            task = _finish, self._fetcher, started, self._pin_memory
            self._ahead.append((started, self._thread.submit(*task) if self._thread else None))

    def _has_room(self) -> bool:
        if not self._looks_ahead:
            return not self._ahead
        samples = sum(len(started.indices) or 1 for started, _ in self._ahead)
        return len(self._ahead) <= self._prefetch or samples < _SAMPLES_FOR_A_THREAD * self._threads

    def _next_data(self) -> Any:
        if self._process.inherited:
            raise Error("this loop began before the process forked: start a new one")
        if self._close.alive:
            self._start_batches()
        if not self._ahead:
            if not self._persistent_workers:
                self._close()
            raise StopIteration
        started, future = self._ahead[0]
        if future:
            try:
                future.exception(self._timeout or None)
            except TimeoutError:
                raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds") from None
        self._ahead.popleft()
        return future.result() if future else _finish(self._fetcher, started, self._pin_memory)


def _finish(fetcher: Fetcher, started: Started, pins: bool) -> Any:
    batch = fetcher.finish(started)
    return pin_memory(batch) if pins else batch  # type: ignore[no-untyped-call]


def _close(fetcher: Fetcher, thread: ThreadPoolExecutor | None) -> None:
    if thread:
        thread.shutdown(wait=False, cancel_futures=True)
    fetcher.close()


def _is_plain(sampler: object) -> bool:
    """Whether it can be asked early. A user's own may follow the losses of the latest batch."""
    if type(sampler) in (list, tuple, range):
        return True
    inner = [getattr(sampler, name, None) for name in ("sampler", "batch_sampler")]
    inner.append(getattr(getattr(sampler, "dataset", None), "_sampler", None))  # Lightning's way
    is_known = type(sampler).__module__.partition(".")[0] in _PLAIN_SAMPLERS
    return is_known and all(_is_plain(own) for own in inner if own is not None)
