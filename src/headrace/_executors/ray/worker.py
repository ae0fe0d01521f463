"""What runs in each actor."""

import threading
import uuid
from collections import Counter
from typing import Any, NamedTuple

import ray

from ..._errors import SampleError
from ..._sampling.epochs import Request
from ..._sampling.order import EpochOrder
from ..._sources.base import Source
from ..loop import Batch, LocalMaker
from ..pipeline import Pipeline

BATCHES_AT_ONCE = 2  # one is decoded while the other is sent


class Reply(NamedTuple):
    """An error travels as a value, so that Ray doesn't wrap or retry it."""

    outcome: Batch | Exception | None
    skipped: list[SampleError]
    worker: str
    tally: tuple[dict[str, float], Counter[str]]


class Worker:
    """Each call's `shared` holds a reference to the recipe, which the first one fetches. Among the
    arguments of an actor that may restart, a reference would make Ray log an error.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._id, self._lock = threads, uuid.uuid4().hex, threading.Lock()
        self._opened: tuple[Source, Pipeline] | None = None

    def _open(self, shared: list[Any]) -> tuple[Source, Pipeline]:
        with self._lock:
            if self._opened is None:
                recipe = ray.get(shared[0])
                pipeline = recipe.open(
                    threads=self._threads, prefetch=BATCHES_AT_ONCE, as_levels=True
                )
                self._opened = recipe.source, pipeline
            return self._opened

    def ready(self, shared: list[Any]) -> None:
        self._open(shared)

    def make(
        self, shared: list[Any], epoch: int, order: EpochOrder, step: dict[str, Any], skips: bool
    ) -> Reply:
        source, pipeline = self._open(shared)
        request = Request(source, order, **step)
        maker, skipped = LocalMaker(pipeline, epoch), list[SampleError]()
        outcome: Batch | Exception | None
        try:
            outcome = maker.finish(
                maker.submit(request), request, skipped.append if skips else None
            )
        except Exception as error:
            outcome = error
        if isinstance(outcome, dict) and not pipeline.plan.final:  # views don't pickle
            images = outcome["image"]
            outcome["image"] = [bytes(i) if isinstance(i, memoryview) else i for i in images]
        return Reply(outcome, skipped, self._id, pipeline.tally())
