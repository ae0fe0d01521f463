"""Moves the samples that servers have sent from the window into the engine, a group at a time."""

import queue
from time import perf_counter

from .. import _native
from .._io.window import Window
from .._sources.base import Indices
from .job import Job


class Forwarder:
    """One thread calls `run`. It refers to a job and its window only until the job is forwarded."""

    def __init__(self, engine: _native.Engine) -> None:
        self.waited_seconds = 0.0  # for servers
        self._engine = engine
        self._jobs = queue.SimpleQueue[tuple[Window, Job, Indices, Indices] | None]()

    def add(self, window: Window, job: Job, slots: Indices, positions: Indices) -> None:
        """Each of the slots has a read in `job.reads`."""
        self._engine.open_batch(job.native)
        self._jobs.put((window, job, slots, positions))

    def close(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        while item := self._jobs.get():
            try:
                self._forward(*item)
            except Exception as error:  # the consumer raises it with its batch
                item[1].errors |= dict.fromkeys(item[2].tolist(), error)
            self._engine.close_batch(item[1].native)
            del item

    def _forward(self, window: Window, job: Job, slots: Indices, positions: Indices) -> None:
        reads, start = list(map(job.reads.__getitem__, slots.tolist())), 0
        while start < len(reads):
            self._engine.wait_for_room()
            before = perf_counter()
            samples = window.take_group(reads, start)
            self.waited_seconds += perf_counter() - before
            if not samples:
                break
            own = slice(start, start := start + len(samples))
            self._engine.submit_stored(job.native, slots[own], positions[own], samples)
        # After a failure, Python's threads take the rest one by one, with their retries and errors.
        if start < len(reads):
            self._engine.submit(job.native, slots[start:], positions[start:], None, slots[start:])
