"""Makes batches of given samples: the native engine, and the Python threads beside it."""

import functools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._delivery.cuda.uploader import Upload, Uploader
from .._errors import SampleError, SourceError
from .._io.window import Read, Window
from .._machine import instruction_set, usable_memory
from .._sources.base import Column, Indices, Sample, Source
from .._sources.columns import Collator, MisfitError
from .._sources.stream import Stream
from .._steps import Decode
from .._steps.annotations.nested import walk
from .._steps.annotations.untold import untold
from .._steps.decoding.decode import whole_image
from .._steps.plan import Plan
from .python_stages import PythonRoute, PythonTally

_CLOSING_SECONDS = 0.25  # a thread that is stuck in a user's function is left behind
_NO_FEATURES = _native.Features()
_all_slots: Callable[[int], Indices] = functools.lru_cache(8)(np.arange)


class ReadOptions(NamedTuple):
    method: str
    queue_depth: int


@dataclass
class Job:
    """A batch in the making."""

    native: _native.Batch
    source: Source
    epoch: int
    positions: Indices
    indices: Indices
    upload: Upload | None
    settled: bool = False
    samples: dict[int, Sample] = field(default_factory=dict)
    reads: dict[int, Read] = field(default_factory=dict)  # from a server
    errors: dict[int, BaseException] = field(default_factory=dict)
    fields: dict[str, Column] = field(default_factory=dict)  # if the samples need no Python

    def error(self, slot: int, cause: BaseException) -> SampleError:
        if isinstance(cause, MemoryError):
            raise _no_memory(cause) from cause
        if isinstance(cause, SourceError) or not isinstance(cause, Exception):
            raise cause  # no sample's fault
        index = int(self.indices[slot])
        name = self.source._name(index)
        if isinstance(cause, _native.SampleFailure | MisfitError | SampleError):
            return SampleError(f"{name}: {str(cause).removeprefix(name + ': ')}", index)
        error = SampleError(f"{name}: {type(cause).__name__}: {cause}", index)
        error.__cause__ = cause
        return error


class Pipeline:
    size = 1  # how many processes make the batches

    def __init__(
        self,
        plan: Plan,
        *,
        seed: int,
        layout: str,
        threads: int,
        prefetch: int,
        reads: ReadOptions | None = None,
        window: Window | None = None,
        gpu: Uploader | None = None,
        as_levels: bool = False,
    ) -> None:
        """`as_levels` leaves the normalizing to whoever gets the batches, as a GPU does."""
        self.plan, self._layout = plan, layout
        self._process = os.getpid()
        self.broken = False  # a native thread has ended for lack of memory
        self.threads, self.level = threads, instruction_set()
        self.window, self.gpu = window, gpu
        self._route = PythonRoute(plan, seed, self.level, window)
        self._collator, self._has_collected = Collator(), False
        self._jobs: dict[int, Job] = {}
        self._memory = usable_memory()
        final, packs = plan.final, bool(gpu and gpu.packs)
        self._ships = bool(gpu and final and not plan.ragged)  # through a staging slot
        program = (
            final.compile(channels_first=layout == "CHW", as_levels=self._ships or as_levels)
            if final
            else None
        )
        self._dtypes = [
            np.dtype(np.uint8) if as_levels and not view.erases_floats else view.stored_dtype
            for view in plan.views
        ]
        # Beside those made ahead, one batch is being handed over and the user holds the last.
        buffers = 0 if gpu else prefetch + 2
        method, depth = reads or ("auto", 0)
        counts = _native.Threads(threads, depth, method == "io_uring", method == "auto")
        self._engine = _native.Engine(
            program, plan.in_python, packs, plan.ragged, seed, self.level, counts, buffers
        )
        self.io = "requests" if window else ""
        if reads:
            self.io = "io_uring" if self._engine.has_ring() else "pread"
        self._tallies = [PythonTally() for _ in range(threads)]
        # The threads hold this object weakly: a Map's function may well refer back to the loader.
        helpers = [
            threading.Thread(
                target=_help,
                args=(self._engine, weakref.ref(self), tally),
                name="headrace",
                daemon=True,
            )
            for tally in self._tallies
        ]
        # So may a window's errors, through their tracebacks, and a finalizer's arguments never die.
        weak_window = weakref.ref(window) if window else lambda: None
        self._stop = weakref.finalize(
            self, _stop, self._engine, helpers, weak_window, self._process
        )
        for helper in helpers:
            helper.start()

    @property
    def inherited(self) -> bool:
        """Whether this process was forked from the one that has the threads."""
        return os.getpid() != self._process

    def submit(
        self,
        source: Source,
        epoch: int,
        positions: Indices,
        indices: Indices,
        reads: list[Read] | None = None,
    ) -> Job:
        """The job takes over `indices`, and any reads of them."""
        native = self._engine.new_batch(epoch, len(indices))
        native.limit_memory(self._memory // (len(self._jobs) + 1))  # all of them are held at once
        upload = self.gpu.open(native) if self.gpu and self._ships else None
        job = self._jobs[native.id] = Job(native, source, epoch, positions, indices, upload)
        self._send(job, _all_slots(len(indices)), positions, indices, reads)
        return job

    def refill(self, job: Job, slots: Indices, positions: Indices, indices: Indices) -> None:
        """Gives other samples to some slots of a job that has been waited for."""
        job.positions = job.positions.copy()
        job.positions[slots], job.indices[slots] = positions, indices
        self._send(job, slots, positions, indices)

    def _send(
        self,
        job: Job,
        slots: Indices,
        positions: Indices,
        indices: Indices,
        reads: list[Read] | None = None,
    ) -> None:
        if self.window:
            reads = reads or self.window.add(job.source, indices, urgent=True)
            job.reads.update(zip(slots.tolist(), reads, strict=True))
        sample_index, numbers = (
            job.source._reads(indices) if job.source._in_place else (None, indices)
        )
        if self.gpu and job.upload:
            self.gpu.reopen(job.upload)
        job.settled = False
        self._engine.submit(job.native, slots, positions, sample_index, numbers)

    def settle(self, job: Job) -> None:
        try:
            while not job.settled:
                job.settled = self._engine.wait(job.native)
        except MemoryError as error:
            self.broken = True
            raise _no_memory(error) from None

    def wait(self, job: Job) -> dict[int, SampleError]:
        """Returns the errors of the slots that failed, in their order."""
        self.settle(job)
        while self.gpu and job.upload and (doubts := self.gpu.doubts(job.upload, _is_whole(job))):
            self._send(job, np.array(doubts), job.positions[doubts], job.indices[doubts])
            self.settle(job)
        for slot, text in job.native.take_failures().items():
            job.errors[slot] = _native.SampleFailure(text)
        self._read_fields(job)
        if job.errors:
            causes, job.errors = job.errors, {}
            return {slot: job.error(slot, causes[slot]) for slot in sorted(causes)}
        if job.native.needs_second_try():
            self._send(job, _all_slots(len(job.indices)), job.positions, job.indices)
            return self.wait(job)
        return {}

    def _is_native(self, job: Job) -> bool:
        return job.source._in_place and not self.plan.in_python

    def _read_fields(self, job: Job) -> None:
        """Done before the job counts as good, so that a bad field is skipped like a bad image."""
        source = job.source
        good = list(range(len(job.indices)))
        for slot in sorted(job.errors, reverse=True):
            del good[slot]
        if not self._is_native(job):
            if "label" not in source._lists() and "label" not in self.plan.annotations:
                for slot in self._collator.unlabelled({slot: job.samples[slot] for slot in good}):
                    job.errors[slot] = _native.SampleFailure('it has no "label", as others do')
            return
        features = job.native.take_features() if source._reads_fields else _NO_FEATURES
        while good:
            slots = np.array(good) if job.errors else slice(None)
            own = features.take(np.array(good)) if job.errors and len(features) else features
            try:
                job.fields = source._fields(job.indices[slots], own)
                break
            except MisfitError as misfit:
                job.errors[good.pop(misfit.slot)] = _native.SampleFailure(str(misfit))
        if len(features):  # the good slots keep theirs while the others are refilled
            job.native.put_features(features)

    def send_ahead(self, job: Job) -> None:
        """Starts the GPU's work on a job if the CPU happens to have finished it without errors."""
        if self.gpu and job.upload:
            job.settled = job.settled or self._engine.is_done(job.native)
            if job.settled and _is_whole(job):
                self.gpu.send(job.upload, whole=True)

    def collect(self, job: Job) -> dict[str, Any]:
        """The images and fields of a job whose slots have all succeeded."""
        try:
            if self._is_native(job):
                self._check_untold(job)
                return _joined(self._images(job, {}), job.fields)
            samples = [job.samples[slot] for slot in range(len(job.indices))]
            kept = {n: sample.pop("image") for n, sample in enumerate(samples) if "image" in sample}
            own = {*job.source._lists()}.difference(self.plan.annotations)
            # A Map may turn a list of names into numbers, for example.
            lists = () if self.plan.early else own
            fields = self._collator.collate(samples, own | self._route.varying(), lists)
            return _joined(self._images(job, kept), fields)
        except MisfitError as misfit:
            raise job.error(misfit.slot, misfit) from None

    def _check_untold(self, job: Job) -> None:
        """The loader has checked the fields' names, but only values show what lies in them."""
        if not ((final := self.plan.final) and final.moves):
            return
        is_first, self._has_collected = not self._has_collected, True
        for name, column in job.fields.items():
            if self.plan.hands_over(name) and (isinstance(column, list) or column.ndim > 2):
                slot = next((n for n, value in enumerate(column) if not _is_empty(value)), 0)
                # The image's size costs a decoding, and one batch shows if an array is a mask.
                size = functools.partial(_image_size, job, slot, final.decode) if is_first else None
                for message in untold(walk({name: column[slot]}), final.decode, size):
                    raise SourceError(message)

    def _images(self, job: Job, kept: dict[int, Any]) -> dict[str, Any]:
        final, channels_first = self.plan.final, self._layout == "CHW"
        if final is None:
            return {"image": list(kept.values()) if kept else job.native.take_stored()}
        if self.gpu and self.gpu.left_to_cpu:
            self.gpu.on_cpu[self.gpu.left_to_cpu] += len(job.indices)
        if kept:
            return {"image": self._stack(job, kept)}
        if self.plan.ragged:
            samples = [self._arrays(*own) for own in job.native.ragged_images(channels_first)]
            return final.by_name(map(list, zip(*samples, strict=True)))
        if mismatch := job.native.mismatch():
            raise self._unequal(job, *mismatch)
        if self.gpu and job.upload:
            return final.by_name(self.gpu.collect(job.upload))
        return final.by_name(self._arrays(job.native.images(), job.native.stacks(channels_first)))

    def _arrays(self, memory: Any, stacks: list[tuple[int, tuple[int, ...]]]) -> list[Any]:
        return [
            np.ndarray(shape, dtype, memory, offset)
            for dtype, (offset, shape) in zip(self._dtypes, stacks, strict=True)
        ]

    def _stack(self, job: Job, kept: dict[int, Any]) -> Any:
        arrays = {slot: np.atleast_3d(np.asarray(image)) for slot, image in kept.items()}
        first = next(iter(arrays.values()))
        for slot in range(len(job.indices)):
            if slot not in arrays or arrays[slot].dtype != first.dtype:
                raise MisfitError(slot, f"Map gave other images as {first.dtype}, but not this one")
            if arrays[slot].shape != first.shape and not self.plan.ragged:
                raise self._unequal(job, slot, first.shape, arrays[slot].shape)
        channels_to = -3 if self._layout == "CHW" else -1
        images = [np.moveaxis(array, -1, channels_to) for array in arrays.values()]
        return [image.copy() for image in images] if self.plan.ragged else np.array(images)

    def _unequal(
        self, job: Job, slot: int, first: tuple[int, ...], other: tuple[int, ...]
    ) -> MisfitError:
        return MisfitError(
            slot,
            f"its shape is {other}, but {job.source._name(int(job.indices[0]))} in the same "
            f"batch has {first}: add a step that gives all images one size, such as "
            "Resize((224, 224)), CenterCrop(224) or RandomResizedCrop(224), or pass ragged=True",
        )

    def release(self, job: Job) -> None:
        """Forgets a job, done or not."""
        if not self._jobs.pop(job.native.id, None) or self.inherited:
            return
        if not job.settled:
            self._engine.cancel(job.native)
            if self.window:
                self.window.drop(job.reads.values())
        if self.gpu and job.upload:
            self.gpu.release(job.upload)

    def close(self) -> None:
        self._stop()
        self._jobs.clear()
        if self.gpu and not self.inherited:
            self.gpu.close()

    def tally(self) -> tuple[dict[str, float], Counter[str]]:
        """The threads' seconds and counts so far, and the reasons for using Pillow."""
        counts = self._engine.tally()
        counts["pillow"] = sum(tally.pillow_seconds for tally in self._tallies)
        counts["python"] = sum(tally.python_seconds for tally in self._tallies)
        counts["serial"] = sum(tally.serial_seconds for tally in self._tallies)
        counts["unpack"] = sum(tally.unpack_seconds for tally in self._tallies)
        counts["stalled"] += sum(tally.server_seconds for tally in self._tallies)
        counts["read_ahead"] += self.window.answers if self.window else 0
        counts["bytes"] += sum(tally.bytes for tally in self._tallies)
        return counts, sum((Counter(dict(tally.pillow)) for tally in self._tallies), Counter())

    def _serve(self, task: _native.Task, tally: PythonTally) -> None:
        if job := self._jobs.get(task.batch_id):
            slot = task.slot
            index, position = int(job.indices[slot]), int(job.positions[slot])
            try:
                if task.lost and (container := job.source._container(index)):
                    start = monotonic()
                    container.read(task.restore)  # the engine goes on with it
                    tally.unpack_seconds += monotonic() - start
                else:
                    sample = self._route.run(
                        task, job.source, index, job.reads.get(slot), job.epoch, position, tally
                    )
                    job.samples[slot] = sample
            except BaseException as error:  # the consumer raises it with its batch
                job.errors[slot] = error


@dataclass(frozen=True)
class Recipe:
    """All that decides a batch's bytes, beside its epoch and positions, and how to read."""

    source: Source | Stream
    plan: Plan
    seed: int
    layout: str
    reads: ReadOptions

    def open(self, **options: Any) -> Pipeline:
        """A pipeline that reads ahead as the source needs."""
        source = self.source if isinstance(self.source, Source) else None
        reads = self.reads if source is not None and source._in_place else None
        ahead = 0 if source is None else source._read_ahead_bytes
        window = Window(ahead) if ahead else None
        return Pipeline(
            self.plan, seed=self.seed, layout=self.layout, reads=reads, window=window, **options
        )


def _joined(images: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    if taken := images.keys() & fields.keys():
        raise SourceError(f"{taken.pop()!r} is both a field and a view: give the view another name")
    return images | fields


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, dict | list | str | bytes) and not value)


def _image_size(job: Job, slot: int, decode: Decode) -> tuple[int, ...]:
    image = job.source._sample(int(job.indices[slot]))["image"]
    return whole_image(image, decode).shape[-3:-1]


def _no_memory(error: MemoryError) -> MemoryError:
    cause = str(error) if "batch" in str(error) else "no memory for a batch"
    return MemoryError(f"{cause}: lower batch_size, prefetch or the images' size")


def _is_whole(job: Job) -> bool:
    return not job.errors and job.native.is_whole()


def _help(engine: _native.Engine, owner: "weakref.ref[Pipeline]", tally: PythonTally) -> None:
    while task := engine.take_over():
        if pipeline := owner():
            pipeline._serve(task, tally)
        del pipeline  # first, so that whoever gets the batch may be the one to drop the loader
        engine.finish(task)
        del task


def _stop(
    engine: _native.Engine,
    helpers: list[threading.Thread],
    weak_window: Callable[[], Window | None],
    process: int,
) -> None:
    engine.close()
    if (window := weak_window()) and os.getpid() == process:
        window.close()
    deadline = monotonic() + _CLOSING_SECONDS
    for helper in helpers:
        if helper.is_alive() and helper is not threading.current_thread():
            helper.join(max(deadline - monotonic(), 0))
