"""The work that Python's threads do for the engine: fetching samples, `Map`s, Pillow and PyAV."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

from .. import _native
from .._native import Need, Prepares
from .._sampling.order import seeded_generator
from .._sources.base import Sample, rows_of
from .._sources.instances import with_drawn_masks
from .._sources.items import ImageList, is_image_list
from .._sources.samples import private_copy
from .._sources.thread_safety import detached, with_detached_fields
from .._sources.thread_safety import times as fetch_times
from .._steps import Map
from .._steps.annotations.follower import Follower
from .._steps.base import field_is_taken
from .._steps.clips import FRAME_INDICES
from .._steps.decoding.decode import as_array, as_encoded, native_input
from .._steps.decoding.forms import is_finished, local_path, unwrapped
from .._steps.decoding.pillow import read_orientation
from .._steps.plan import Plan
from .._steps.stages import Finished
from .image_lists import ImageLists
from .job import Job
from .reader import Reader
from .videos import open_video

_IMAGE_LOCKS = 64


class PythonTally:
    """One thread's statistics. `counts` has seconds and bytes, under the engine's tally names."""

    def __init__(self) -> None:
        self.counts: defaultdict[str, float] = defaultdict(float)
        self.pillow: Counter[str] = Counter()

    def log_pillow(self, reason: str, seconds: float) -> None:
        self.pillow[reason] += 1
        self.counts["pillow"] += seconds


class PythonStages:
    def __init__(self, plan: Plan, seed: int, reader: Reader, channels_first: bool) -> None:
        self._plan, self._seed, self._reader = plan, seed, reader
        self._followers = [Follower(fused, plan, channels_first) for fused in plan.fused]
        self._channels_first = channels_first
        self._load = partial(_load, plan, [threading.Lock() for _ in range(_IMAGE_LOCKS)])
        self.image_lists = ImageLists(plan, channels_first, self._load)
        # With no decoding, images come as memoryviews if Python has nothing to do, else as bytes.
        draws = any(kinds.masks for kinds in reader.members.kinds if kinds)
        is_native = plan.final or (reader.members.all_stored and not draws)
        self._sees_image = bool(plan.maps[0]) or not is_native or reader.members.has_image_lists
        self.prepares = Prepares.never
        has_typed = any(member._has_typed_fields for member in reader.members.stored.values())
        if self._sees_image or has_typed or plan.early or plan.annotations:
            is_late = self._sees_image or reader.has_features
            self.prepares = Prepares.after_reading if is_late else Prepares.before_reading

    def varying(self, samples: list[Sample]) -> set[str]:
        """The fields whose arrays vary in length because of the steps."""
        final = self._plan.final
        if not final:
            return set()
        decode = final.decode
        named = decode._fields if self._plan.ragged else (*decode.boxes, *decode.keypoints)
        names = {*named, *["labels"] * bool(decode.boxes)}
        for follower in self._followers:  # whose sets grow on other threads
            names |= follower.lists.copy()
            for name in follower.stacks.copy():  # a later Map may have merged them into one mask
                if any(getattr(sample.get(name), "ndim", None) != 2 for sample in samples):
                    names.add(name)
        return names

    def run(self, task: _native.Task, job: Job, tally: PythonTally) -> bool:
        """Gives a task what it needs. Returns True if it is to go back to the engine's queue.

        Pixels that have just been made here are rendered here too. They are in this core's cache,
        and may lie in a buffer that the user's code fills again when this thread next calls it.
        """
        borrowed: list[Any] = []  # the arrays that the task refers to
        may_leave, pillow_seconds = task.program == 0, tally.counts["pillow"]
        video = None
        try:
            while (need := task.need) is not Need.nothing:
                if need is Need.decode and (number := task.declined_field) is not None:
                    named = job.followed[task.slot].named
                    borrowed.append(named.decode(task, number, tally.log_pillow))
                elif need is Need.frames and video:
                    video.add_frames()
                elif need is Need.decode:
                    video = open_video(task, self._plan, tally.counts)
                    if not video:
                        self._set_image(task, task.image(), task.declined, borrowed, tally)
                elif not self._prepare(task, job, borrowed, tally):
                    return False
                may_leave = may_leave and not video and tally.counts["pillow"] == pillow_seconds
                if may_leave and task.detach():
                    return True
                may_leave = False
                if not task.process():
                    return False
        finally:
            if video:
                video.close()
        self.take_fields(job, task.slot)
        return False

    def _prepare(
        self, task: _native.Task, job: Job, borrowed: list[Any], tally: PythonTally
    ) -> bool:
        """Readies the task for its next program. Returns False if it needs none."""
        slot, final = task.slot, self._plan.final
        if (sample := self._sample(task, job, tally)) is None:
            return True
        sample = self._mapped(sample, task, job, tally)
        while final and self.image_lists.takes(job, slot, sample):
            sample = job.samples[slot] = self.image_lists.run(task, job, sample, tally)
            if self._plan.fused[task.program] is final:
                return False
            _native.skip_program(task)
            sample = self._mapped(sample, task, job, tally)
        job.samples[slot] = sample
        if isinstance(image := sample.get("image"), Finished):
            sample["image"] = image._replace(array=image.array.copy())
            return False
        only_copies = self._plan.only_copies(task.program)
        if final:
            self.image_lists.run_fields(task, job, sample, tally)
        if only_copies:
            self._lay_out_images(sample)
        if not final or (only_copies and is_finished(image)):
            if self._plan.maps[task.program]:  # its image waits for the rest of the batch
                sample["image"] = detached(image)
            return False
        self._hand_over(task, job, sample, borrowed, tally)
        return True

    def _sample(self, task: _native.Task, job: Job, tally: PythonTally) -> Sample | None:
        """The task's sample so far. None if the engine has to go on with it first."""
        fetched = self._fetch(job, task.slot, tally) if task.need is Need.fetch else None
        if isinstance(fetched, _native.StoredSample):
            task.set_stored(fetched)
            if task.prepared or self.prepares is Prepares.never:
                return None
        sample = fetched if isinstance(fetched, dict) else self._engines_sample(task, job)
        is_for_user = not task.program and self._plan.shows_stored
        return with_drawn_masks(sample) if is_for_user else sample

    def _hand_over(
        self, task: _native.Task, job: Job, sample: Sample, borrowed: list[Any], tally: PythonTally
    ) -> None:
        """Gives the engine the sample's image, and the fields that follow it."""
        slot, number = task.slot, task.program
        if "image" in sample:
            image = sample.pop("image") if number else unwrapped(sample.pop("image"))
            if not number and (path := local_path(image)):
                job.paths[slot] = path
                task.set_path(os.fsencode(path))  # the engine reads it, without the GIL
            else:
                self._set_image(task, image, None, borrowed, tally)
        follower, index = self._followers[number], job.indices.item(slot)
        if followed := follower.inspect(sample):
            borrowed += follower.attach(followed, task, job.members, index, tally.log_pillow)
            job.followed[slot] = followed
        task.prepared = True

    def _mapped(self, sample: Sample, task: _native.Task, job: Job, tally: PythonTally) -> Sample:
        """Calls the Maps that come before the task's program."""
        for count, step in self._plan.maps[task.program]:
            key = self._seed, job.epoch, job.positions.item(task.slot), count
            had_list = isinstance(sample["image"], ImageList)
            sample = _call(step, sample, key, tally)
            if had_list and is_image_list(sample["image"]):
                sample["image"] = ImageList(sample["image"])
        return sample

    def _lay_out_images(self, sample: Sample) -> None:
        """Gives the loader's layout to further images that no step follows."""
        for name in self._plan.further_images:
            image = sample.get(name, 0)
            if self._channels_first and not is_image_list(image) and np.ndim(image) > 1:
                sample[name] = np.moveaxis(np.atleast_3d(image), -1, -3).copy()

    def _engines_sample(self, task: _native.Task, job: Job) -> Sample:
        """Builds the sample that the engine holds. It has an "image" only if Python needs one."""
        slot = task.slot
        if task.program:
            self.take_fields(job, slot)
            made = as_array(job.native.take_image(slot), self._plan.fused[task.program - 1])
            sample = {"image": made} | job.samples[slot]
            if self._plan.clip and task.program == 1:
                if FRAME_INDICES in sample:
                    raise field_is_taken(self._plan.clip, FRAME_INDICES)
                sample[FRAME_INDICES] = np.array(_native.picked_frames(task), np.int64)
            return sample
        if self._reader.has_features:
            columns = self._reader.fields(job.indices[slot : slot + 1], task.features())
            [job.samples[slot]] = rows_of(columns, 1)
        if not self._sees_image or task.has_long_video:
            return dict(job.samples[slot])
        image = job.members.images(job.indices.item(slot), task.image())
        return {"image": image} | job.samples[slot]

    def inspect(self, job: Job, slot: int, sample: Sample) -> None:
        """Looks for annotations in a sample that the engine has made without Python."""
        if self._followers and (followed := self._followers[-1].inspect(sample)):
            job.followed[slot] = followed

    def take_fields(self, job: Job, slot: int) -> None:
        """Puts what the last program made of the fields that follow the image into the sample."""
        if followed := job.followed.pop(slot, None):
            followed.follower.finish(followed, job.native, slot)

    def _set_image(
        self,
        task: _native.Task,
        image: Any,
        declined: str | None,
        borrowed: list[Any],
        tally: PythonTally,
    ) -> None:
        if type(image) is bytes and declined is None:
            task.set_bytes(image)
            return
        fused = self._plan.fused[task.program]
        array, orientation = native_input(image, fused, tally.log_pillow, declined)
        borrowed.append(array)
        task.set_array(array, orientation)

    def _fetch(self, job: Job, slot: int, tally: PythonTally) -> Sample | _native.StoredSample:
        counts, read = tally.counts, job.reads.get(slot)
        start = perf_counter() - fetch_times.waiting  # which leaves out the wait for a lock
        sample = self._reader.fetch(job.members, job.indices.item(slot), read)
        if isinstance(sample, _native.StoredSample):
            counts["stalled" if read else "unpack"] += perf_counter() - fetch_times.waiting - start
            counts["bytes"] += sample.size
            return sample
        image = sample["image"]
        for name in self._plan.annotations:
            if isinstance(sample.get(name), Image.Image):
                self._load(sample[name])
        if type(image) is bytes:
            counts["bytes"] += len(image)
        elif isinstance(image, Image.Image):
            self._load(image)
        elif not is_image_list(image) and (encoded := as_encoded(image)) is not None:
            counts["bytes"] += len(encoded)
        if self._plan.early and not read:  # a Map must not change the source's own objects
            sample = private_copy(sample, but_image=not self._plan.maps[0])
        counts["stalled" if read else "python"] += perf_counter() - fetch_times.waiting - start
        counts["serial"] = fetch_times.fetching
        return sample


def _load(plan: Plan, locks: list[threading.Lock], image: Image.Image) -> None:
    """Loads a Pillow image under a lock, since samples on other threads may share it."""
    if final := plan.final:
        with locks[object.__hash__(image) % len(locks)]:
            _native.check_pixel_limit(image.height, image.width, final.decode.max_pixels)
            image.load()
            if final.decode.exif:
                read_orientation(image)


def _call(step: Map, sample: Sample, key: tuple[int, ...], tally: PythonTally) -> Sample:
    start = perf_counter()
    rng, given = seeded_generator(*key), dict(sample)
    result: Any = step.fn(sample, rng)
    tally.counts["python"] += perf_counter() - start
    if not isinstance(result, Mapping) or "image" not in result:
        message = f'Map must return the sample, a dict with an "image", not {type(result).__name__}'
        raise _native.SampleFailure(message)
    return with_detached_fields(result, given)
