"""Where a loader's batches are made: its threads or Ray's actors, and its GPU."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from .._delivery.cuda.stream import Lane
from .._delivery.cuda.target import Target
from .._delivery.cuda.uploader import Uploader
from .._machine import instruction_set
from .._stats import STAGES, Stats
from .loop import LocalMaker, Loop
from .pipeline import Pipeline, Recipe
from .ray.options import RayWorkers
from .self_check import check_gpu

if TYPE_CHECKING:
    from .ray.actor_pool import ActorPool


@dataclass
class Handed:
    """What the user's loops have taken."""

    images: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0
    until: float = 0.0  # the moment up to which `seconds` has been counted


class Workshop:
    """It opens when first needed. What runs belongs to one process, and stays out of a pickle."""

    def __init__(
        self, recipe: Recipe, prefetch: int, workers: RayWorkers | None, target: Target | None
    ) -> None:
        self._recipe, self._prefetch, self.workers, self.target = recipe, prefetch, workers, target
        self._pipeline: Pipeline | ActorPool | None = None
        self.handed = Handed()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_pipeline": None, "handed": Handed()}

    @property
    def running(self) -> "Pipeline | ActorPool | None":
        return self._pipeline if self._pipeline and not self._pipeline.inherited else None

    @property
    def lane(self) -> Lane | None:
        return self._pipeline.gpu.lane if self._pipeline and self._pipeline.gpu else None

    def open(self, threads: int) -> "Pipeline | ActorPool":
        if running := self.running:
            return running
        recipe, gpu = self._recipe, self._open_gpu()
        if self.workers:
            from .ray.actor_pool import ActorPool

            self._pipeline = ActorPool(self.workers, recipe, threads, gpu)
        else:
            self._pipeline = recipe.open(threads=threads, prefetch=self._prefetch, gpu=gpu)
        self.handed = Handed()
        return self._pipeline

    def _open_gpu(self) -> Uploader | None:
        if not self.target:
            return None
        target = replace(self.target, index=self.target.current_index())
        for view in self._recipe.plan.views:
            check_gpu(target, view.dtype, self._recipe.layout)
        return target.open(self._recipe.plan, self._recipe.layout)

    def close_if_outdated(self, threads: int) -> None:
        """A peek before the launcher's set-up may have taken too many cores, or the wrong GPU."""
        if pipeline := self._pipeline:
            moved = self.target and self.lane and self.lane.index != self.target.current_index()
            if moved or pipeline.broken or pipeline.threads != threads:
                pipeline.close()
                self._pipeline = None

    def close(self) -> None:
        if self._pipeline:
            self._pipeline.close()

    def run(self, loop: Loop, threads: int, skips: bool, *, reads_ahead: bool = True) -> None:
        pipeline = self.open(threads)
        if isinstance(pipeline, Pipeline):
            window = pipeline.window if reads_ahead else None
            loop.run_on(LocalMaker(pipeline, loop.number), self._prefetch, window)
        else:
            loop.run_on(pipeline.maker(loop.number, skips), self._prefetch * pipeline.size)

    def stats(self, threads: int) -> Stats:
        pipeline = self.running
        counts, pillow = pipeline.tally() if pipeline else ({}, Counter())
        gpu = pipeline.gpu if pipeline else None
        return Stats(
            images=self.handed.images,
            bytes=int(counts.get("bytes", 0)),
            seconds=self.handed.seconds,
            waited_seconds=self.handed.waited_seconds,
            stage_seconds={stage: counts.get(stage, 0.0) for stage in STAGES},
            storage_seconds=counts.get("stalled", 0.0),
            serial_seconds=counts.get("serial", 0.0) / (pipeline.size if pipeline else 1),
            pillow=dict(pillow.most_common()),
            threads=threads,
            simd=pipeline.level if pipeline else instruction_set(),
            io=pipeline.io if pipeline else "",
            read_ahead=int(counts.get("read_ahead", 0)),
            decoder="cuda" if self.target and self.target.decodes else "cpu",
            on_cpu=dict(gpu.on_cpu.most_common()) if gpu else {},
            gpu_seconds=gpu.waited_seconds if gpu else 0.0,
        )
