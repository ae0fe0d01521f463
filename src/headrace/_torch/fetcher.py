"""Makes the batch that torch would make of some indices, with the engine's help."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import default_collate

from .. import _native
from .._delivery.backend import Backend
from .._errors import SampleError
from .._executors.base import Recipe
from .._executors.job import Job
from .._executors.local import LocalExecutor
from .._interop.lazy_image import LazyImage
from .._interop.transforms import Translation
from .._sources.thread_safety import holding
from .._sources.views import Concat
from .._steps.plan import Plan
from .analysis import VIEWS, Analysis
from .parts import Part
from .stacking import RecyclingStack


@dataclass
class Started:
    """A batch in the making. `found` is empty if an index is no integer, or is out of range."""

    indices: Any
    found: list[tuple[Part, int]] = field(default_factory=list)
    jobs: list[tuple["_Group", Job, list[int]]] = field(default_factory=list)  # with their slots


class _Group:
    """The parts that have the same native steps, and their pipeline."""

    def __init__(
        self, parts: list[Part], plan: Plan, seed: int, threads: int, prefetch: int
    ) -> None:
        recipe = Recipe(Concat(part.source for part in parts), plan, seed, "CHW", queue_depth=32)
        executor = LocalExecutor(recipe, Backend(plan, "CHW"), threads, prefetch)
        self.pipeline, self.members = executor.pipeline, executor.reader.members
        sizes = (len(part.source) for part in parts)
        self.starts = dict(zip(parts, accumulate(sizes, initial=0), strict=False))

    def stack(self, job: Job) -> NDArray[Any] | None:
        """All the images in one array, or None if one is bad or of another size."""
        try:
            if self.pipeline.check(job):
                return None
            return np.asarray(self.pipeline.collector.collect(job)["image"])
        except SampleError:
            return None

    def images(self, job: Job) -> list[Sequence[NDArray[Any]] | None]:
        """Each slot's views, or None where the engine could not make them."""
        if bad := self.pipeline.check(job):
            good = [slot for slot in range(len(job.indices)) if slot not in bad]
            if not good:
                return [None] * len(bad)
            slots = np.array(list(bad))
            copies = np.full(len(bad), good[0])  # a batch is collected only without gaps
            self.pipeline.refill(job, slots, job.positions[copies], job.indices[copies])
            if self.pipeline.check(job):
                return [None] * len(job.indices)
        batch = self.pipeline.collector.collect(job)
        views = zip(*batch[VIEWS] if VIEWS in batch else [batch["image"]], strict=True)
        return [None if slot in bad else own for slot, own in enumerate(views)]


class Fetcher:
    """Whatever the engine can't make, the data set makes itself, or raises its own error for."""

    def __init__(
        self,
        analysis: Analysis,
        seed: int,
        threads: int,
        prefetch: int,
        *,
        takes_turns: bool = False,
    ) -> None:
        self._analysis, self._is_stacked = analysis, analysis.is_stacked
        self._takes_turns, self._buffers = takes_turns, _native.Buffers(prefetch + 2)
        self._groups = [
            _Group(parts, plan, seed, threads, prefetch)
            for parts, plan in zip(analysis.groups, analysis.plans, strict=True)
        ]

    def start(self, indices: Any, epoch: int, position: int) -> Started:
        """Random values follow from the seed, `epoch`, and each sample's count from `position`."""
        try:
            started = Started(indices, list(map(self._analysis.locate, indices)))
        except (LookupError, TypeError):
            return Started(indices)
        for group in self._groups:
            starts = group.starts
            if slots := [n for n, (part, _) in enumerate(started.found) if part in starts]:
                own = np.array([starts[part] + n for part, n in started.found if part in starts])
                job = group.pipeline.submit(group.members, epoch, np.add(slots, position), own)
                started.jobs.append((group, job, slots))
        return started

    def finish(self, started: Started) -> Any:
        try:
            if not started.found:
                return self._own_batch(started.indices)
            return self._stacked(started) if self._is_stacked else self._collated(started)
        finally:
            self.release(started)

    def release(self, started: Started) -> None:
        for group, job, _ in started.jobs:
            group.pipeline.release(job)

    def close(self) -> None:
        for group in self._groups:
            group.pipeline.close()

    def _own_batch(self, indices: Any) -> Any:
        return own_batch(self._analysis.dataset, self._analysis.own_collate_fn, indices)

    def _stacked(self, started: Started) -> Any:
        [(group, job, _)] = started.jobs
        if (images := group.stack(job)) is None:
            return self._own_batch(started.indices)
        targets = [part.target(index) for part, index in started.found]
        return [torch.from_numpy(images), default_collate(targets)]

    def _collated(self, started: Started) -> Any:
        made: dict[int, Sequence[NDArray[Any]] | None] = {}
        for group, job, slots in started.jobs:
            made.update(zip(slots, group.images(job), strict=True))
        samples = [(part, index, made[slot]) for slot, (part, index) in enumerate(started.found)]
        # Two loaders may share a tokenizer, of which each of torch's workers would have a copy.
        with holding([__name__] * self._takes_turns), RecyclingStack(self._buffers):
            if self._analysis.together:
                indices = [index for _, index, _ in samples]
                items = samples[0][0].items(indices, [self._lazy(*own) for own in samples])
            else:
                items = [self._item(*own) for own in samples]
            return self._analysis.collate_fn(items)

    def _item(self, part: Part, index: int, views: Sequence[NDArray[Any]] | None) -> Any:
        work = self._analysis.work[part]
        if views is None:
            return part.dataset[index]
        if work.uses:
            return part.items([index], [self._lazy(part, index, views)])[0]
        return _finished(views[0], work.translations[0]), part.target(index)

    def _lazy(self, part: Part, index: int, views: Sequence[NDArray[Any]] | None) -> Any:
        work = self._analysis.work[part]
        original = part.original(index)
        if views is None or (work.stored_mode and work.stored_mode != original.read_mode()):
            return part.open(index)
        for use, view, translation in zip(work.uses, views, work.translations, strict=True):
            original.results.setdefault(use, []).append(partial(_finished, view, translation))
        return LazyImage(original)


def own_batch(dataset: Any, collate_fn: Callable[[Any], Any], indices: Any) -> Any:
    """The batch as torch makes it."""
    together = getattr(dataset, "__getitems__", None)
    return collate_fn(together(indices) if together else [dataset[index] for index in indices])


def _finished(planes: NDArray[Any], translation: Translation) -> Any:
    """What the whole chain gives, from the (C, H, W) result of its native steps."""
    image: Any = planes
    if translation.form == "pillow":
        bands = [Image.fromarray(plane) for plane in planes]
        image = Image.merge("RGB", bands) if len(bands) == 3 else bands[0].copy()
    elif translation.form != "array":
        image = torch.from_numpy(planes)
    if translation.form == "tv_image":
        from torchvision import tv_tensors

        image = tv_tensors.Image(image)
    for transform in translation.rest:
        image = transform(image)
    return image
