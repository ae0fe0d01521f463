"""Runs a loader's `collate` function beside the training loop."""

from collections.abc import Callable
from concurrent import futures
from typing import Any

from .._errors import SampleError
from .._process import PerProcess
from .base import Batch, PendingBatch, Skip

COLLATED = "_collated"  # the key under which a batch carries the function's result


def _one_thread() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(1, "headrace")


def call_collate(fn: Callable[[Any], Any], batch: Any) -> Any:
    try:
        return fn(batch)
    except StopIteration as error:  # the loop would take it for the epoch's end
        raise RuntimeError("collate raised StopIteration") from error
    except (TypeError, LookupError, ValueError) as error:
        error.add_note("collate gets the stacked batch, and not a list of samples as in torch.")
        raise


class CollateThread:
    """Calls the function for one batch at a time, since a tokenizer may not be thread-safe."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn, self._thread = fn, PerProcess(_one_thread)

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return CollateThread, (self._fn,)

    def submit(self, batch: Any) -> "futures.Future[Any]":
        return self._thread().submit(call_collate, self._fn, batch)


class CollatingBatch:
    """A pending batch that can go to `collate` before it is due. Its errors wait for their turn."""

    def __init__(
        self, pending: PendingBatch, submit: Callable[[Batch], "futures.Future[Any]"]
    ) -> None:
        self._pending, self._submit = pending, submit
        self._skipped: list[SampleError] = []
        self._made: Batch | SampleError | None = None
        self._collated: futures.Future[Any] | None = None

    def start(self) -> "futures.Future[Any]":
        """Waits for the samples, and passes them on."""
        if not self._collated:
            collated: futures.Future[Any] = futures.Future()
            try:
                self._pending.wait()
                self._made = self._pending.result(self._skipped.append)
                if isinstance(self._made, dict):
                    collated = self._submit(dict(self._made))
                else:
                    collated.set_result(None)
            except Exception as error:
                collated.set_exception(error)
            self._collated = collated
        return self._collated

    def wait(self) -> None:
        futures.wait([self.start()])

    def send(self, *, waits: bool) -> None:
        pass  # only batches on the CPU are collated ahead

    def result(self, skip: Skip) -> Batch | SampleError:
        self.wait()
        for error in self._skipped:
            skip(error)
        collated = self.start().result()
        assert self._made is not None
        return self._made | {COLLATED: collated} if isinstance(self._made, dict) else self._made

    def cancel(self) -> None:
        (self._collated or self._pending).cancel()
