"""The part of a sample's way that needs Python: Pillow, `Map`, and Python's own sequences."""

import threading
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

from .. import _native
from .._io.window import Read, Window
from .._sampling.order import seeded_generator
from .._sources.base import Sample, Source, only_row
from .._sources.samples import private_copy
from .._sources.thread_safety import times as fetch_times
from .._steps import Map
from .._steps.annotations.follower import Follower
from .._steps.decoding.decode import as_encoded, feed, run_pass
from .._steps.decoding.pillow import read_orientation
from .._steps.fused import FusedSteps
from .._steps.plan import Plan

_IMAGE_LOCKS = 64


@dataclass
class PythonTally:
    """What one thread has done."""

    python_seconds: float = 0.0
    pillow_seconds: float = 0.0
    unpack_seconds: float = 0.0
    server_seconds: float = 0.0
    serial_seconds: float = 0.0  # of those in Python, fetching while other threads could not
    pillow: Counter[str] = field(default_factory=Counter)
    bytes: int = 0

    def log_pillow(self, reason: str, seconds: float) -> None:
        self.pillow[reason] += 1
        self.pillow_seconds += seconds


class PythonRoute:
    def __init__(self, plan: Plan, seed: int, level: str, window: Window | None) -> None:
        self._plan, self._seed, self._level, self._window = plan, seed, level, window
        self._programs = [s.compile() if isinstance(s, FusedSteps) else None for s in plan.early]
        self._followers = {
            id(stage): Follower(stage, plan, level)
            for stage in (*plan.early, plan.final)
            if isinstance(stage, FusedSteps) and (stage.decodes or stage.moves)
        }
        self._image_locks = [threading.Lock() for _ in range(_IMAGE_LOCKS)]

    def varying(self) -> set[str]:
        """The fields whose arrays vary in length because of the steps."""
        final = self._plan.final
        if not final:
            return set()
        named = (*final.decode.boxes, *(final.decode.masks if self._plan.ragged else ()))
        others = [follower.lists.copy() for follower in self._followers.values()]
        return {*named, *["labels"] * bool(final.decode.boxes)}.union(*others)

    def run(
        self,
        task: _native.Task,
        source: Source,
        index: int,
        read: Read | None,
        epoch: int,
        position: int,
        tally: PythonTally,
    ) -> Sample:
        """Returns the sample. It lacks its "image" if that went straight into the batch."""
        sample = self._fetch(task, source, index, read, tally)
        key = (self._seed, epoch, position)

        def follow(fused: FusedSteps, sample: Sample, origin: _native.Origin) -> None:
            if follower := self._followers.get(id(fused)):
                follower.follow(
                    sample, origin, key, lambda name: source._file(index, name), tally.log_pillow
                )

        maps = 0
        for stage, program in zip(self._plan.early, self._programs, strict=True):
            if isinstance(stage, Map):
                sample = _call(stage, sample, (*key, maps), tally)
                maps += 1
            elif program:
                sample["image"], origin = run_pass(
                    stage, program, sample["image"], key, self._level, tally.log_pillow
                )
                follow(stage, sample, origin)
        final = self._plan.final
        if final and (final.decodes or final.steps or not _is_finished(sample["image"])):
            image = sample.pop("image")
            origin = feed(task.render, image, final, tally.log_pillow, task.declined)
            follow(final, sample, origin)
        return sample

    def _fetch(
        self, task: _native.Task, source: Source, index: int, read: Read | None, tally: PythonTally
    ) -> Sample:
        if (stored := task.image()) is not None:
            if not self._plan.in_python:
                return {"image": stored}
            return {"image": stored} | only_row(source._fields(np.array([index]), task.features()))
        start = perf_counter()
        if read and self._window and (answered := self._window.take(read)):
            tally.server_seconds += perf_counter() - start
            tally.bytes += len(answered["image"])
            return answered
        waited = fetch_times.waiting
        sample = source._sample(index)
        start, tally.serial_seconds = start + fetch_times.waiting - waited, fetch_times.fetching
        image = sample["image"]
        for name in self._plan.final.decode.masks if self._plan.final else ():
            if isinstance(sample.get(name), Image.Image):
                self._load(sample[name])
        if isinstance(image, Image.Image):
            self._load(image)
        elif (encoded := as_encoded(image)) is not None:
            tally.bytes += len(encoded)
        if self._plan.early:  # a Map must not change the source's own objects
            sample = private_copy(sample, but_image=isinstance(self._plan.early[0], FusedSteps))
        tally.python_seconds += perf_counter() - start
        return sample

    def _load(self, image: Image.Image) -> None:
        """An image that several samples share must not be read by two threads at once."""
        if final := self._plan.final:
            with self._image_locks[object.__hash__(image) % _IMAGE_LOCKS]:
                _native.check_pixel_limit(image.height, image.width, final.decode.max_pixels)
                image.load()
                if final.decode.exif:
                    read_orientation(image)


def _call(step: Map, sample: Sample, key: tuple[int, ...], tally: PythonTally) -> Sample:
    start = perf_counter()
    rng = seeded_generator(*key)
    result: Any = step.fn(sample, rng)
    tally.python_seconds += perf_counter() - start
    if not isinstance(result, Mapping) or "image" not in result:
        message = f'Map must return the sample, a dict with an "image", not {type(result).__name__}'
        raise _native.SampleFailure(message)
    return dict(result)


def _is_finished(image: object) -> bool:
    """Whether a last Map left an array that native code can't take, such as one of floats."""
    if isinstance(image, Image.Image) or not hasattr(image, "__array__"):
        return False
    array = np.asarray(image)
    if array.ndim > 2 and array.shape[-3] in (1, 3) and array.shape[-1] > 4:
        raise _native.SampleFailure(
            f"Map gave an image of shape {array.shape}, which looks like (C, H, W): return "
            "(H, W, C), and the loader's layout= does the rest"
        )
    return array.ndim in (2, 3, 4) and (
        array.dtype != np.uint8 or (array.ndim > 2 and array.shape[-1] > 4)
    )
