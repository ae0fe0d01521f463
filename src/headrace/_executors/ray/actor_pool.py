"""A loader's actors. Ray places them, starts them again when they die, and retries their work."""

import os
import weakref
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray

from ..._delivery.cuda.uploader import Uploader
from ..._errors import Error, SampleError
from ..._machine import instruction_set
from ..._sampling.epochs import Request
from ..loop import Batch, Skipper
from ..pipeline import Recipe
from .arrival import Arrival
from .options import RayWorkers
from .worker import BATCHES_AT_ONCE, Reply, Worker

_MOST_RETRIES = 10  # of one batch: a sample that kills its worker must not do so for ever


class ActorPool:
    """To the loader, it is as a pipeline."""

    broken, window, io = False, None, ""

    def __init__(
        self, workers: RayWorkers, recipe: Recipe, threads: int, gpu: Uploader | None
    ) -> None:
        self.threads, self.level, self.gpu = threads, instruction_set(), gpu
        self.size, self._process = workers._count, os.getpid()
        self._recipe = recipe
        options = {
            "num_cpus": workers._num_cpus,
            "max_restarts": -1,
            "max_task_retries": _MOST_RETRIES,
            "max_concurrency": BATCHES_AT_ONCE,
        }
        actor: Any = ray.remote(Worker)
        self._shared = [ray.put(recipe)]  # in a list, so that Ray doesn't unpack it for each call
        actors = [
            actor.options(**options | workers._options).remote(workers._num_cpus)
            for _ in range(workers._count)
        ]
        self._starting = {actor.ready.remote(self._shared): actor for actor in actors}
        self._load: Counter[Any] = Counter()  # of the actors that have started
        self._arrival = Arrival(recipe.plan, recipe.layout, self.level, threads + 4)
        self._receivers = ThreadPoolExecutor(threads, "headrace")
        self._tallies: dict[str, tuple[dict[str, float], Counter[str]]] = {}
        self._stop = weakref.finalize(self, _stop, actors, self._receivers, self._process)

    @property
    def inherited(self) -> bool:
        return os.getpid() != self._process

    def maker(self, epoch: int, skips: bool) -> "FleetMaker":
        return FleetMaker(self, epoch, skips)

    def close(self) -> None:
        self._stop()
        if self.gpu and not self.inherited:
            self.gpu.close()

    def tally(self) -> tuple[dict[str, float], Counter[str]]:
        counts: Counter[str] = Counter()
        for own, _ in self._tallies.values():
            counts.update(own)
        return dict(counts), sum((reasons for _, reasons in self._tallies.values()), Counter())

    def send(self, *arguments: Any) -> "Delivery":
        """To the least busy of the actors that have started. The cluster may lack room for all."""
        if self._starting and not self._load:
            ray.wait(list(self._starting))
        if starting := list(self._starting):
            for answer in ray.wait(starting, num_returns=len(starting), timeout=0)[0]:
                _result(answer)
                self._load[self._starting.pop(answer)] = 0
        actor = min(self._load, key=self._load.__getitem__)
        self._load[actor] += 1
        answer = actor.make.remote(self._shared, *arguments)
        arrived = self._receivers.submit(_receive, answer, self._arrival, bool(self.gpu))
        return Delivery(actor, arrived)

    def accept(self, reply: Reply, skip: Skipper) -> Batch | None:
        self._tallies[reply.worker] = reply.tally
        if isinstance(reply.outcome, Exception):
            raise reply.outcome
        if skip:
            for error in reply.skipped:
                skip(error)
        batch, final = reply.outcome, self._recipe.plan.final
        if batch and final and self.gpu and self._arrival.suits_gpu(batch):
            return batch | final.by_name(self.gpu.upload(self._arrival.views_of(batch)))
        return batch

    def forget(self, delivery: "Delivery") -> None:
        self._load[delivery.actor] -= 1
        delivery.future.cancel()


@dataclass(frozen=True)
class Delivery:
    actor: Any
    future: Future[Reply]


class FleetMaker:
    """Makes one epoch's batches."""

    unreadable: SampleError | None = None  # only a stream has such a batch

    def __init__(self, fleet: ActorPool, epoch: int, skips: bool) -> None:
        self._fleet, self._epoch, self._skips = fleet, epoch, skips
        self._order: Any = None

    @property
    def inherited(self) -> bool:
        return self._fleet.inherited

    def submit(self, request: Request) -> Delivery:
        # The order itself travels, since a user's function might give another one elsewhere.
        self._order = self._order or ray.put(request.order)
        step = {name: getattr(request, name) for name in ("positions", "valid", "end", "reach")}
        return self._fleet.send(self._epoch, self._order, step, self._skips)

    def settle(self, job: Delivery) -> None:
        job.future.exception()

    def finish(self, job: Delivery, request: Request, skip: Skipper) -> Batch | None:
        try:
            return self._fleet.accept(job.future.result(), skip)
        finally:
            self.release(job)

    def send_ahead(self, job: Delivery) -> None:
        pass

    def release(self, job: Delivery) -> None:
        self._fleet.forget(job)


def _result(answer: Any) -> Any:
    try:
        return ray.get(answer)
    except ray.exceptions.RayError as error:
        raise Error(f"a Ray worker failed, and Ray has given up on it: {error}") from error


def _receive(answer: Any, arrival: Arrival, has_gpu: bool) -> Reply:
    reply: Reply = _result(answer)
    if not isinstance(reply.outcome, dict):
        return reply
    batch = arrival.own_fields(reply.outcome)
    on_gpu = has_gpu and arrival.suits_gpu(batch)
    return reply._replace(outcome=batch if on_gpu else arrival.normalized(batch))


def _stop(actors: list[Any], receivers: ThreadPoolExecutor, process: int) -> None:
    if os.getpid() == process:
        receivers.shutdown(wait=False, cancel_futures=True)
        for actor in actors if ray.is_initialized() else ():
            ray.kill(actor)
