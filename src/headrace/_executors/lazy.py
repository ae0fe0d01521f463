"""Opens a loader's executor and backend when they are first needed."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from .._delivery.backend import Backend
from .._delivery.cuda.target import Target
from .._machine import instruction_set
from .._stats import STAGES, Stats
from .base import Executor, Recipe
from .local import LocalExecutor
from .ray.options import RayWorkers
from .self_check import check_gpu


@dataclass
class Delivered:
    """What the user's loops have taken."""

    images: int = 0
    seconds: float = 0.0
    waited_seconds: float = 0.0
    until: float = 0.0  # the moment up to which `seconds` has been counted


class LazyExecutor:
    """Holds the executor, which belongs to one process and is left out of pickles."""

    def __init__(
        self, recipe: Recipe, prefetch: int, workers: RayWorkers | None, target: Target | None
    ) -> None:
        self._recipe, self._prefetch, self.workers, self.target = recipe, prefetch, workers, target
        self._executor: Executor | None = None
        self.delivered = Delivered()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_executor": None, "delivered": Delivered()}

    @property
    def running(self) -> Executor | None:
        return self._executor if self._executor and not self._executor.process.inherited else None

    def open(self, threads: int) -> Executor:
        if running := self.running:
            return running
        backend = self._open_backend()
        if self.workers:
            from .ray.actor_pool import ActorPool

            self._executor = ActorPool(self.workers, self._recipe, backend, threads)
        else:
            self._executor = LocalExecutor(self._recipe, backend, threads, self._prefetch)
        self.delivered = Delivered()
        return self._executor

    def _open_backend(self) -> Backend:
        plan, layout = self._recipe.plan, self._recipe.layout
        if not self.target:
            return Backend(plan, layout)
        target = replace(self.target, index=self.target.current_index())
        for view in plan.views:
            check_gpu(target, view.dtype, layout)
        return target.open(plan, layout)

    def close_if_outdated(self, threads: int) -> None:
        """Closes an executor that is broken, or whose threads or GPU changed since a peek."""
        if executor := self._executor:
            moved = self.target and executor.backend.device != self.target.current_index()
            if moved or executor.broken or executor.threads != threads:
                executor.close()
                self._executor = None

    def close(self) -> None:
        if self._executor:
            self._executor.close()

    def stats(self, threads: int) -> Stats:
        executor = self.running
        counts, pillow = executor.tally() if executor else ({}, Counter())
        return Stats(
            images=self.delivered.images,
            bytes=int(counts.get("bytes", 0)),
            seconds=self.delivered.seconds,
            waited_seconds=self.delivered.waited_seconds,
            stage_seconds={stage: counts.get(stage, 0.0) for stage in STAGES},
            storage_seconds=counts.get("stalled", 0.0),
            serial_seconds=counts.get("serial", 0.0) / (executor.size if executor else 1),
            clips=int(counts.get("clips", 0)),
            video_frames=int(counts.get("video_frames", 0)),
            pillow=dict(pillow.most_common()),
            threads=threads,
            simd=executor.instruction_set if executor else instruction_set(),
            io=executor.io if executor else "",
            read_ahead=int(counts.get("read_ahead", 0)),
            decoder="cuda" if self.target and self.target.decodes else "cpu",
            on_cpu=dict(executor.backend.on_cpu.most_common()) if executor else {},
            gpu_seconds=executor.backend.waited_seconds if executor else 0.0,
        )
