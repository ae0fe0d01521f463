"""The executor that makes batches on this process's threads."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from .._delivery.backend import Backend
from .._errors import SampleError
from .._sampling.epochs import Epoch, Request
from .._sources.base import Indices
from .base import Batch, LoopContext, Recipe, Skip, Tally
from .job import Job
from .pipeline import Pipeline
from .read_ahead import ReadingAhead
from .reader import Reader


class LocalExecutor:
    size = 1

    def __init__(self, recipe: Recipe, backend: Backend, threads: int, prefetch: int) -> None:
        self.backend, self.threads = backend, threads
        self.reader = Reader(recipe.source, is_buffered=recipe.is_buffered)
        self.pipeline = Pipeline(recipe, self.reader, backend, threads, prefetch)
        self.process, self.instruction_set = self.pipeline.process, self.pipeline.instruction_set
        self.io = "requests" if self.reader.window else self.pipeline.io

    @property
    def broken(self) -> bool:
        return self.pipeline.broken

    def read_ahead(self, epoch: Epoch) -> Epoch:
        return ReadingAhead(epoch, self.reader) if self.reader.window else epoch

    def submit(self, request: Request, loop: LoopContext) -> "LocalBatch":
        if buffered := request.buffered:
            indices, samples = buffered.indices.copy(), buffered.samples
        else:
            indices, samples = request.order.at(request.positions), []
        job = self.pipeline.submit(
            request.members,
            loop.epoch,
            request.positions,
            indices,
            request.reads,
            samples,
            request.bucket,
        )
        return LocalBatch(self.pipeline, job, request, loop)

    def tally(self) -> Tally:
        counts, pillow = self.pipeline.tally()
        counts["read_ahead"] += self.reader.window.answers if self.reader.window else 0
        return counts, pillow

    def close(self) -> None:
        self.pipeline.close()


@dataclass
class LocalBatch:
    pipeline: Pipeline
    job: Job
    request: Request
    loop: LoopContext

    def wait(self) -> None:
        self.pipeline.wait(self.job)

    def send(self, *, waits: bool) -> None:
        self.pipeline.send(self.job, waits=waits)

    def cancel(self) -> None:
        self.pipeline.release(self.job)

    def result(self, skip: Skip) -> Batch | SampleError:
        try:
            valid = self.request.valid.copy()
            if errors := self.pipeline.check(self.job):
                first = next(iter(errors.values()))
                if not self.loop.skips:
                    raise first
                filled = self._fill(errors)
                # Where the whole source has failed, the loop raises, and reports nothing.
                for slot, error in errors.items() if filled or self.request.is_streamed else ():
                    if valid[slot]:  # a stand-in is reported at its own position
                        skip(error)
                    valid[slot] = False
                if not filled:
                    return first
            return self.pipeline.collector.collect(self.job) | {
                "_index": self.job.indices,
                "_valid": valid,
            }
        finally:
            self.cancel()

    def _fill(self, errors: dict[int, SampleError]) -> bool:
        """Puts stand-ins in the slots of `errors`, which gains any slot that fails meanwhile."""
        pipeline, job, order = self.pipeline, self.job, self.request.order

        def refill(slots: Indices, positions: Indices, indices: Indices | None = None) -> Indices:
            indices = order.at(positions) if indices is None else indices
            pipeline.refill(job, slots, positions, indices)
            failed = pipeline.check(job)
            errors.update(failed | errors)
            return np.array(list(failed), np.int64)

        def probe(positions: Indices) -> Indices:
            trial = pipeline.submit(
                job.members, job.epoch, positions, order.at(positions), bucket=self.request.bucket
            )
            try:
                return np.delete(positions, list(pipeline.check(trial)))
            finally:
                pipeline.release(trial)

        slots = np.array(list(errors))
        if not (buffered := self.request.buffered):
            return self.loop.stand_ins.fill(self.request, slots, refill, probe)
        attempts = count()
        while len(slots) and (found := buffered.stand_ins(job.positions[slots], next(attempts))):
            job.buffered.update(zip(slots.tolist(), found[1], strict=True))
            slots = refill(slots, job.positions[slots], found[0])
        return not len(slots)
