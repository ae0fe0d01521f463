"""Takes batches of given samples through the native engine, and the Python threads beside it."""

import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from time import monotonic

import numpy as np

from .. import _native
from .._delivery.backend import Backend
from .._errors import Error, SampleError
from .._io.window import Read, Window
from .._machine import instruction_set, usable_memory
from .._process import Process, finalize
from .._sources.base import Indices, ShardSample
from .._sources.members import Members
from .base import Recipe, Tally
from .collector import Collector
from .forwarder import Forwarder
from .job import Job, all_slots, no_memory
from .python_stages import PythonStages, PythonTally
from .reader import Reader

_CLOSING_SECONDS = 0.25  # a thread that is stuck in a user's function is left behind


class Pipeline:
    def __init__(
        self, recipe: Recipe, reader: Reader, backend: Backend, threads: int, prefetch: int
    ) -> None:
        self._reader, self._backend = reader, backend
        self.process, self.instruction_set = Process(), instruction_set()
        self.broken = False  # a native thread has ended for lack of memory
        self._jobs: dict[int, Job] = {}
        self._memory = usable_memory()
        plan = recipe.plan
        self._stages = PythonStages(plan, recipe.seed, reader, backend.channels_first)
        self.collector = Collector(plan, reader, self._stages, backend)
        programs = [fused.compile() for fused in plan.fused[:-1]] + [
            fused.compile(channels_first=backend.channels_first, as_levels=backend.as_levels)
            for fused in plan.fused[-1:]
        ]
        depth = recipe.queue_depth * reader.reads_disk
        workers_read = recipe.io == "auto" or not depth  # any source may name masks on disk
        self._engine = _native.Engine(
            _native.Recipe(
                programs, self._stages.prepares, recipe.seed, plan.ragged, not plan.shows_stored
            ),
            self.instruction_set,
            _native.Threads(threads, depth, recipe.io == "io_uring", workers_read),
            # Beside those made ahead, one batch is being handed over and the user holds the last.
            (prefetch + 2) * ((backend.device is None) + len(plan.further_images)),
        )
        self.io = ("io_uring" if self._engine.has_ring() else "pread") if depth else ""
        self._tallies = [PythonTally() for _ in range(threads)]
        # The threads hold this object weakly, because a Map's function may refer to the loader.
        helpers = [
            threading.Thread(
                target=_serve,
                args=(self._engine, weakref.ref(self), tally),
                name="headrace",
                daemon=True,
            )
            for tally in self._tallies
        ]
        self._forwarder = forwarder = Forwarder(self._engine)
        if reader.window:
            helpers.append(threading.Thread(target=forwarder.run, name="headrace", daemon=True))
        # The window is held weakly too: a stored error's traceback can refer to the loader, and the
        # finalizer would then keep it alive. Its requests keep it for as long as it needs closing.
        window = weakref.ref(reader.window) if reader.window else None
        self._stop = finalize(self, _stop, self._engine, forwarder, helpers, window)
        for helper in helpers:
            helper.start()

    def submit(
        self,
        members: Members,
        epoch: int,
        positions: Indices,
        indices: Indices,
        reads: dict[int, Read] | None = None,
        buffered: Sequence[ShardSample] = (),
        bucket: int | None = None,
    ) -> Job:
        """Starts a job, which takes ownership of `indices` and of any `reads` already begun."""
        most_bytes = self._memory // (len(self._jobs) + 1)  # all the jobs are held at once
        native = self._engine.new_batch(epoch, len(indices), self._backend.packs, most_bytes)
        if bucket is not None:
            native.set_bucket(bucket)
        job = self._jobs[native.id] = Job(native, members, epoch, positions, indices)
        job.buffered.update(enumerate(buffered))
        try:
            self._start(job, all_slots(len(indices)), positions, indices, reads)
        except BaseException:
            if reads is not None:  # the request keeps them, and will be submitted again
                job.reads.clear()
            self.release(job)
            raise
        return job

    def refill(self, job: Job, slots: Indices, positions: Indices, indices: Indices) -> None:
        """Gives other samples to some slots of a job that is done."""
        job.positions = job.positions.copy()
        job.positions[slots], job.indices[slots] = positions, indices
        self._restart(job, slots)

    def _restart(self, job: Job, slots: Indices) -> None:
        for slot in slots.tolist():
            for entries in (job.reads, job.samples, job.followed, job.paths):
                entries.pop(slot, None)
            job.stacked_lists.discard(slot)
        self._start(job, slots, job.positions[slots], job.indices[slots])

    def _start(
        self,
        job: Job,
        slots: Indices,
        positions: Indices,
        indices: Indices,
        reads: dict[int, Read] | None = None,
    ) -> None:
        self._backend.start(job.native)
        if reads is None:
            reads = self._reader.request(indices, urgent=True)
        if reads:
            job.reads.update(zip(slots[list(reads)].tolist(), reads.values(), strict=True))
        if bad := self.collector.before_reading(job, slots):
            self._reader.drop(job.reads[slot] for slot in bad if slot in job.reads)
            good = ~np.isin(slots, bad)
            slots, positions, indices = slots[good], positions[good], indices[good]
        job.done = False
        if job.buffered:
            self._submit_buffered(job, slots, positions)
        elif reads and (window := self._reader.window):
            if len(job.reads) < len(job.indices):  # a Concat has members without a server too
                served = np.isin(slots, list(job.reads))
                index, rows = self._reader.locate(indices[~served])
                self._engine.submit(job.native, slots[~served], positions[~served], index, rows)
                slots, positions = slots[served], positions[served]
            self._forwarder.add(window, job, slots, positions)
        else:
            self._engine.submit(job.native, slots, positions, *self._reader.locate(indices))

    def _submit_buffered(self, job: Job, slots: Indices, positions: Indices) -> None:
        outcomes = [job.buffered[slot].stored for slot in slots.tolist()]
        samples = [own for own in outcomes if isinstance(own, _native.StoredSample)]
        if len(samples) < len(outcomes):
            pairs = zip(slots.tolist(), outcomes, strict=True)
            job.errors |= {slot: own for slot, own in pairs if isinstance(own, Exception)}
            good = [isinstance(own, _native.StoredSample) for own in outcomes]
            slots, positions = slots[good], positions[good]
        self._engine.submit_stored(job.native, slots, positions, samples)

    def wait(self, job: Job) -> None:
        try:
            while not job.done:
                job.done = self._engine.wait(job.native)
        except MemoryError as error:
            self.broken = True
            raise no_memory(error) from None
        except RuntimeError:
            if self._stop.alive:
                raise
            raise Error("the loader is closed") from None

    def send(self, job: Job, *, waits: bool) -> None:
        """Gives the backend a job that is done and has no errors. It `waits` only briefly."""
        job.done = job.done or (self._engine.wait if waits else self._engine.is_done)(job.native)
        if job.done and job.is_whole:
            self._backend.send(job.native)

    def check(self, job: Job) -> dict[int, SampleError]:
        """Waits, and returns the errors of the slots that failed, in their order."""
        self.wait(job)
        while failed := self._backend.decode_failures(job.native, is_whole=job.is_whole):
            self._restart(job, np.array(failed))
            self.wait(job)
        for slot, text in job.native.take_failures().items():
            job.errors[slot] = _native.SampleFailure(text)
        self.collector.finish_fields(job)
        if job.errors:
            causes, job.errors = job.errors, {}
            return {slot: job.error(slot, causes[slot]) for slot in sorted(causes)}
        if stacked := self._stages.image_lists.to_redo(job):
            self._restart(job, np.array(stacked))
            return self.check(job)
        if not job.has_lists and job.native.needs_second_try():
            self._restart(job, all_slots(len(job.indices)))
            return self.check(job)
        return {}

    def release(self, job: Job) -> None:
        """Forgets a job, done or not."""
        if not self._jobs.pop(job.native.id, None) or self.process.inherited:
            return
        if not job.done:
            self._engine.cancel(job.native)
            self._reader.drop(job.reads.values())
        self._backend.release(job.native)

    def close(self) -> None:
        self._stop()
        self._jobs.clear()
        if not self.process.inherited:
            self._backend.close()

    def tally(self) -> Tally:
        counts = self._engine.tally()
        counts["stalled"] += self._forwarder.waited_seconds * len(self._tallies)
        for tally in self._tallies:
            for name, count in dict(tally.counts).items():
                counts[name] = counts.get(name, 0) + count
        return counts, sum((Counter(dict(tally.pillow)) for tally in self._tallies), Counter())


def _serve(engine: _native.Engine, owner: "weakref.ref[Pipeline]", tally: PythonTally) -> None:
    while task := engine.take_over():
        # No reference to the pipeline outlives this line, so whoever gets the batch may be the one
        # to drop the loader.
        goes_on = _run(owner(), task, tally)
        (engine.resume if goes_on else engine.finish)(task)


def _run(pipeline: Pipeline | None, task: _native.Task, tally: PythonTally) -> bool:
    """Returns whether the engine is to go on with the task."""
    if pipeline and (job := pipeline._jobs.get(task.batch_id)):
        try:
            return pipeline._stages.run(task, job, tally)
        except BaseException as error:  # the consumer raises it with its batch
            job.errors[task.slot] = error
    return False


def _stop(
    engine: _native.Engine,
    forwarder: Forwarder,
    helpers: list[threading.Thread],
    window: "weakref.ref[Window] | None",
) -> None:
    engine.close()
    forwarder.close()
    if window and (alive := window()):
        alive.close()
    deadline = monotonic() + _CLOSING_SECONDS
    for helper in helpers:
        if helper.is_alive() and helper is not threading.current_thread():
            helper.join(max(deadline - monotonic(), 0))
    _native.release_unowned()
