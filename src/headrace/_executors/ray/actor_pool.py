"""An executor that makes batches on Ray's actors.

Ray schedules the actors, restarts them when they die, and retries their work.
"""

import weakref
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray

from ..._delivery.backend import Backend
from ..._errors import Error, SampleError
from ..._machine import instruction_set
from ..._process import Process, finalize
from ..._sampling.epochs import Epoch, Request
from ..._sources.members import members_of
from ..base import Batch, LoopContext, Recipe, Skip, Tally
from .arrival import Arrival
from .options import RayWorkers
from .worker import BATCHES_AT_ONCE, Reply, Worker

_MOST_RETRIES = 10  # of one batch: a sample that kills its worker must not do so for ever


class ActorPool:
    broken, io = False, ""

    def __init__(self, workers: RayWorkers, recipe: Recipe, backend: Backend, threads: int) -> None:
        self.threads, self.instruction_set, self.backend = threads, instruction_set(), backend
        self.size, self.process = workers._count, Process()
        self._recipe, self._has_gpu = recipe, backend.device is not None
        options = {
            "num_cpus": workers._num_cpus,
            "max_restarts": -1,
            "max_task_retries": _MOST_RETRIES,
            "max_concurrency": BATCHES_AT_ONCE,
        }
        for stored in members_of(recipe.source).stored.values():
            stored._find_offsets()  # here, or else each worker would
        actor: Any = ray.remote(Worker)
        self._shared = [ray.put(recipe)]  # in a list, so that Ray doesn't unpack it for each call
        actors = [
            actor.options(**options | workers._options).remote(workers._num_cpus)
            for _ in range(workers._count)
        ]
        self._starting = {actor.ready.remote(self._shared): actor for actor in actors}
        self._load: Counter[Any] = Counter()  # of the actors that have started
        self._orders: weakref.WeakKeyDictionary[LoopContext, Any] = weakref.WeakKeyDictionary()
        self._arrival = Arrival(recipe.plan, recipe.layout, self.instruction_set, threads + 4)
        self._receivers = ThreadPoolExecutor(threads, "headrace")
        self._tallies: dict[str, Tally] = {}
        self._stop = finalize(self, _stop, actors, self._receivers)

    def read_ahead(self, epoch: Epoch) -> Epoch:
        return epoch

    def submit(self, request: Request, loop: LoopContext) -> "RemoteBatch":
        """Sends to the least busy started actor. Some may never start, if the cluster is full."""
        if self._starting and not self._load:
            ray.wait(list(self._starting))
        if starting := list(self._starting):
            for answer in ray.wait(starting, num_returns=len(starting), timeout=0)[0]:
                _result(answer)
                self._load[self._starting.pop(answer)] = 0
        # Send the computed order: a user's order function might give another one on a worker.
        if loop not in self._orders:
            self._orders[loop] = ray.put(request.order)
        part = {
            name: getattr(request, name)
            for name in ("positions", "valid", "end", "candidates", "bucket")
        }
        actor = min(self._load, key=self._load.__getitem__)
        self._load[actor] += 1
        answer = actor.make.remote(self._shared, loop.epoch, self._orders[loop], part, loop.skips)
        arrived = self._receivers.submit(_receive, answer, self._arrival, self._has_gpu)
        return RemoteBatch(self, actor, arrived)

    def accept(self, reply: Reply, skip: Skip) -> Batch | SampleError:
        self._note_tally(reply.worker, reply.tally)
        if reply.raised:
            raise reply.raised
        for error in reply.skipped:
            skip(error)
        batch, final = reply.result, self._recipe.plan.final
        if isinstance(batch, dict) and final and self._has_gpu and self._arrival.suits_gpu(batch):
            return batch | final.by_name(self.backend.upload(self._arrival.views_of(batch)))
        return batch

    def _note_tally(self, worker: str, tally: Tally) -> None:
        """Keeps the larger of each running total: a worker may finish batches out of order."""
        counts, pillow = tally
        known, known_pillow = self._tallies.get(worker, tally)
        larger = {name: max(count, known.get(name, 0)) for name, count in counts.items()}
        self._tallies[worker] = known | larger, known_pillow | pillow

    def tally(self) -> Tally:
        counts: Counter[str] = Counter()
        for own, _ in self._tallies.values():
            counts.update(own)
        return dict(counts), sum((reasons for _, reasons in self._tallies.values()), Counter())

    def close(self) -> None:
        self._stop()
        if not self.process.inherited:
            self.backend.close()


@dataclass(frozen=True)
class RemoteBatch:
    pool: ActorPool
    actor: Any
    future: Future[Reply]

    def wait(self) -> None:
        self.future.exception()

    def send(self, *, waits: bool) -> None:
        pass

    def result(self, skip: Skip) -> Batch | SampleError:
        try:
            return self.pool.accept(self.future.result(), skip)
        finally:
            self.cancel()

    def cancel(self) -> None:
        self.pool._load[self.actor] -= 1
        self.future.cancel()


def _result(answer: Any) -> Any:
    try:
        return ray.get(answer)
    except ray.exceptions.RayError as error:
        raise Error(f"a Ray worker failed, and Ray has given up on it: {error}") from error


def _receive(answer: Any, arrival: Arrival, has_gpu: bool) -> Reply:
    reply: Reply = _result(answer)
    if reply.raised or not isinstance(reply.result, dict):
        return reply
    batch = arrival.own_fields(reply.result)
    on_gpu = has_gpu and arrival.suits_gpu(batch)
    return reply._replace(result=batch if on_gpu else arrival.normalized(batch))


def _stop(actors: list[Any], receivers: ThreadPoolExecutor) -> None:
    receivers.shutdown(wait=False, cancel_futures=True)
    for actor in actors if ray.is_initialized() else ():
        ray.kill(actor)
