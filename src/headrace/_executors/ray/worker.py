"""What runs in each actor."""

import threading
import uuid
from typing import Any, NamedTuple

import ray

from ..._delivery.backend import Backend
from ..._errors import SampleError
from ..._sampling.epochs import Request
from ..._sampling.order import EpochOrder
from ..base import Batch, LoopContext, Tally
from ..local import LocalExecutor

BATCHES_AT_ONCE = 2  # one is decoded while the other is sent


class Reply(NamedTuple):
    result: Batch | SampleError
    raised: Exception | None  # it travels as a value, so that Ray doesn't wrap or retry it
    skipped: list[SampleError]
    worker: str
    tally: Tally


class Worker:
    """Each call's `shared` holds a reference to the recipe, which the first call fetches.

    The constructor doesn't take it, because Ray logs an error if an actor that may restart has a
    reference among its arguments.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._id, self._lock = threads, uuid.uuid4().hex, threading.Lock()
        self._executor: LocalExecutor | None = None

    def _open(self, shared: list[Any]) -> LocalExecutor:
        with self._lock:
            if self._executor is None:
                recipe = ray.get(shared[0])
                backend = Backend(recipe.plan, recipe.layout, as_levels=True)
                self._executor = LocalExecutor(recipe, backend, self._threads, BATCHES_AT_ONCE)
            return self._executor

    def ready(self, shared: list[Any]) -> None:
        self._open(shared)

    def make(
        self, shared: list[Any], epoch: int, order: EpochOrder, part: dict[str, Any], skips: bool
    ) -> Reply:
        executor, skipped = self._open(shared), list[SampleError]()
        request = Request(executor.reader.members, order, **part)
        try:
            result = executor.submit(request, LoopContext(epoch, skips)).result(skipped.append)
        except Exception as error:
            return Reply({}, error, skipped, self._id, executor.tally())
        # A plain reader's views of its bytes don't pickle.
        if isinstance(result, dict) and isinstance(images := result.get("image"), list):
            result["image"] = [bytes(i) if isinstance(i, memoryview) else i for i in images]
        return Reply(result, None, skipped, self._id, executor.tally())
