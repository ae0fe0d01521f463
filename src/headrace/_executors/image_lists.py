"""Samples whose image, or one of whose further images, is a list of any number of images.

Each image is planned alone, at its own size, with its sample's random values. One of Python's
threads runs the programs on them in turn, and holds the GIL only between two images.
"""

import os
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from .. import _native
from .._errors import SourceError
from .._machine import instruction_set
from .._sources.base import Sample
from .._sources.items import ImageList, is_clip, is_image_list
from .._steps import Decode, Views
from .._steps.annotations.nested import described, naming, typed_kind, walk
from .._steps.annotations.undeclared import undeclared
from .._steps.buckets import NO_LISTS
from .._steps.decoding.decode import Array, as_array, as_encoded, native_input
from .._steps.decoding.forms import is_finished, unwrapped
from .._steps.fused import FusedSteps
from .._steps.plan import Plan
from .._steps.stages import Finished
from .job import Job

if TYPE_CHECKING:
    from .python_stages import PythonTally


class ImageLists:
    def __init__(
        self, plan: Plan, channels_first: bool, load: Callable[[Image.Image], None]
    ) -> None:
        """`load` loads a Pillow image that other threads may share."""
        self._plan, self._channels_first, self._load = plan, channels_first, load

    @cached_property
    def _programs(self) -> list[_native.Program]:
        """Unlike the engine's, they never leave normalizing to a GPU or another machine."""
        return [
            fused.compile(channels_first=self._channels_first and fused is self._plan.final)
            for fused in self._plan.fused
        ]

    @cached_property
    def _normalizer(self) -> _native.Program:
        steps = tuple(filter(None, [self._plan.views[0].normalize]))
        fused = FusedSteps(Decode(max_pixels=2**62), False, steps)
        return fused.compile(channels_first=self._channels_first)

    def takes(self, job: Job, slot: int, sample: Sample) -> bool:
        """Whether the sample's image is a list that must be run here. The job notes a clip."""
        if not is_image_list(images := sample.get("image")):
            return False
        if not is_clip(images):
            return True
        job.stacked_lists.add(slot)
        return False

    def to_redo(self, job: Job) -> list[int]:
        """The slots that went into the batch's stack, if that has turned out to be of no use."""
        if job.stacked_lists and not (job.has_lists or self._plan.ragged) and job.native.mismatch():
            _give_up_stack(job)
        if not job.has_lists:
            return []
        return [
            slot
            for slot in range(len(job.indices))
            if "image" not in job.samples.get(slot, ())
            and not _native.has_own_image(job.native, slot)
        ]

    def run(self, task: _native.Task, job: Job, sample: Sample, tally: "PythonTally") -> Sample:
        """Runs the task's program on a sample whose "image" is a list."""
        fused = self._plan.fused[task.program]
        if fused is self._plan.final:
            _give_up_stack(job)
        self._check_fields(fused, sample)
        made = self._each(task, job, "its image", sample["image"], tally)
        sample = sample | {"image": made}
        self.run_fields(task, job, sample, tally)
        return sample

    def run_fields(
        self, task: _native.Task, job: Job, sample: Sample, tally: "PythonTally"
    ) -> None:
        """Runs the program on the further images that are lists, or that lie beside one."""
        for name in self._plan.further_images:
            with naming(sample, name):
                value = sample[name]
            if value is None and name in job.members.list_fields:
                sample[name] = ImageList()
            elif is_image_list(value):
                sample[name] = self._each(task, job, f"its {name!r}: image", value, tally)
            elif isinstance(sample.get("image"), ImageList):
                sample[name] = self._one(task, job, f"its {name!r}", value, tally)

    def _check_fields(self, fused: FusedSteps, sample: Sample) -> None:
        if any(isinstance(step, Views) for step in fused.steps):
            raise SourceError("Views takes one image of each sample, and not a list of them")
        if self._plan.buckets:
            raise SourceError(NO_LISTS)
        if fused.decodes and (clip := self._plan.clip):
            raise _native.SampleFailure(
                f"{type(clip).__name__} takes a video or an array of shape (T, H, W, C), and not a "
                "list of files or of images that differ in size"
            )
        decode, is_last = fused.decode, fused is self._plan.final
        others = {
            name: value
            for name, value in sample.items()
            if name not in ("image", *decode.images)
            and (not is_last or self._plan.hands_over(name))
        }
        values = list(walk(others))
        names = [repr(name) for name in decode._fields if name in others]
        names += [described(path) for path, value in values if typed_kind(value)]
        if names:
            raise SourceError(
                f"{names[0]} can't follow a list of images, since each has its own geometry: "
                "leave it out, or make each image a sample"
            )
        for message in undeclared(values, decode) if fused.moves else ():
            raise SourceError(message)

    def _each(
        self, task: _native.Task, job: Job, subject: str, images: Any, tally: "PythonTally"
    ) -> ImageList:
        return ImageList(
            self._one(task, job, f"{subject} {number}", image, tally)
            for number, image in enumerate(images)
        )

    def _one(
        self, task: _native.Task, job: Job, subject: str, image: Any, tally: "PythonTally"
    ) -> Array:
        fused = self._plan.fused[task.program]
        try:
            if fused.decodes and self._plan.clip:
                raise _native.SampleFailure("beside a clip, it must be an array of all frames")
            if isinstance(image, Finished):
                return self._laid_out(*image)
            if self._plan.only_copies(task.program) and is_finished(image):
                return self._laid_out(np.atleast_3d(image), has_channels=True)
            if isinstance(image := unwrapped(image), str | os.PathLike):
                file = job.members.file(job.indices.item(task.slot), os.fsdecode(image))
                subject += f" ({file})"
                image = file.read_bytes()
            elif image is None:
                raise _native.SampleFailure("it is null")
            elif isinstance(image, Image.Image):
                self._load(image)
            if fused.decodes and (encoded := as_encoded(image)) is not None:
                tally.counts["bytes"] += len(encoded)
            return self._rendered(task, image, tally)
        except OSError as error:
            raise _native.SampleFailure(f"{subject}: {error.strerror or error}") from None
        except (_native.SampleFailure, ValueError) as failure:
            raise _native.SampleFailure(f"{subject}: {failure}") from None

    def _rendered(self, task: _native.Task, image: Any, tally: "PythonTally") -> Array:
        fused = self._plan.fused[task.program]
        render = partial(_native.render_alone, task, self._programs[task.program])
        made = render(*native_input(image, fused, tally.log_pillow))
        if isinstance(made, str):
            made = render(*native_input(image, fused, tally.log_pillow, made))
        return as_array(made, fused, self._channels_first and fused is self._plan.final)

    def _laid_out(self, array: Array, has_channels: bool) -> Array:
        return np.array(
            np.moveaxis(array, -1, -3) if has_channels and self._channels_first else array,
            order="C",
        )

    def collect(self, job: Job, kept: dict[int, Any], as_levels: bool) -> list[Any]:
        """The images of a batch that has lists. `kept` has those that the engine did not write."""
        return [
            self._collected(kept[slot]) if slot in kept else self._taken(job, slot, as_levels)
            for slot in range(len(job.indices))
        ]

    def _collected(self, image: Any) -> Any:
        if isinstance(image, Finished):
            return self._laid_out(*image)
        return (
            list(image) if isinstance(image, list) else self._laid_out(np.atleast_3d(image), True)
        )

    def _taken(self, job: Job, slot: int, as_levels: bool) -> Any:
        data, shape = job.native.take_image(slot)
        final, view = self._plan.fused[-1], self._plan.views[0]
        if as_levels and view.normalize and not view.needs_floats:
            if self._channels_first:  # the shape is (H, W, C) in either layout
                planes = data.reshape(*shape[:-3], shape[-1], *shape[-3:-1])
                pixels = np.moveaxis(planes, -3, -1)
            else:
                pixels = data.reshape(shape)
            made: Any = self._normalizer.run(pixels, 1, instruction_set())
            data = made[0]
        image = as_array((data, shape), final, self._channels_first)
        return list(image) if slot in job.stacked_lists and image.ndim == 4 else image


def _give_up_stack(job: Job) -> None:
    job.has_lists = True
    _native.make_ragged(job.native)
