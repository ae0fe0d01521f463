"""Gathers a job's fields and images into a batch, on the consumer's thread."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._delivery.backend import Backend
from .._delivery.collate import Collator, Transformed
from .._errors import SourceError
from .._sources.base import Column, Indices, rows_of
from .._sources.columns import MisfitError
from .._sources.items import ImageList
from .._steps.annotations.nested import walk
from .._steps.annotations.undeclared import undeclared
from .._steps.base import field_is_taken
from .._steps.buckets import FIELDS as BUCKET_FIELDS
from .._steps.clips import FRAME_INDICES
from .._steps.decoding.forms import is_transformed, with_channels_last
from .._steps.plan import Plan
from .._steps.stages import Finished
from .job import Job, all_slots
from .python_stages import PythonStages
from .reader import Reader

_NO_FEATURES = _native.Features()


class Collector:
    def __init__(self, plan: Plan, reader: Reader, stages: PythonStages, backend: Backend) -> None:
        self._plan, self._reader, self._stages, self._backend = plan, reader, stages, backend
        self._is_prepared = stages.prepares != _native.Prepares.never
        self._by_column = reader.members.all_stored and not self._is_prepared
        self._collator = Collator()

    def before_reading(self, job: Job, slots: Indices) -> list[int]:
        """Gives Python's threads the fields that are known already. Returns the bad slots."""
        if not self._is_prepared or self._reader.has_features:
            return []
        self._add_samples(job, self._reader.stored_slots(slots, job.indices[slots]).tolist())
        return [slot for slot in slots.tolist() if slot in job.errors] if job.errors else []

    def finish_fields(self, job: Job) -> None:
        """Completes the fields before errors are gathered, so a bad one is skipped too."""
        if self._by_column:
            self._add_columns(job)
        else:
            self._add_missing_samples(job)
        for slot in [slot for slot in job.followed if slot not in job.errors]:
            try:
                self._stages.take_fields(job, slot)
            except Exception as error:
                job.errors[slot] = error
        if not self._by_column:
            self._check_labels(job)

    def _add_columns(self, job: Job) -> None:
        good, final = job.good_slots(), self._plan.final
        job.columns = self._columns(job, good)
        # Where steps move the image, collect() looks for undeclared annotations instead.
        if not final or final.moves or not job.columns:
            return
        for n, slot in enumerate(good):
            if job.native.geometry(slot)[0] != 1:  # its EXIF orientation moves it
                own = {name: column[n] for name, column in job.columns.items()}
                self._stages.inspect(job, slot, own)

    def _add_missing_samples(self, job: Job) -> None:
        """Adds those that the engine has made without Python's threads."""
        missing = [slot for slot in job.good_slots() if slot not in job.samples]
        self._add_samples(job, missing)
        for slot in missing:
            self._stages.inspect(job, slot, job.samples[slot])

    def _check_labels(self, job: Job) -> None:
        if "label" in {*job.members.lists, *self._plan.annotations}:
            return
        samples = {slot: job.samples[slot] for slot in job.good_slots()}
        for slot in self._collator.unlabelled(samples):
            job.errors[slot] = _native.SampleFailure('it has no "label", as others do')

    def _add_samples(self, job: Job, slots: list[int]) -> None:
        columns = self._columns(job, slots)
        job.samples.update(zip(slots, rows_of(columns, len(slots)), strict=True))

    def _columns(self, job: Job, slots: list[int]) -> dict[str, Column]:
        """The slots' fields. A slot with a bad one moves from `slots` to the job's errors."""
        has_features = self._reader.has_features
        while slots:
            at = np.array(slots) if len(slots) < len(job.indices) else all_slots(len(slots))
            features = job.native.take_features(at) if has_features else _NO_FEATURES
            try:
                return self._reader.fields(job.indices[at], features)
            except MisfitError as misfit:
                job.errors[slots.pop(misfit.slot)] = _native.SampleFailure(str(misfit))
            finally:
                if has_features:  # the good slots keep theirs while the others are refilled
                    job.native.put_features(at, features)
        return {}

    def collect(self, job: Job) -> dict[str, Any]:
        """The images and fields of a job whose slots have all succeeded."""
        batch = self._gather(job)
        names = added_fields(self._plan, batch)
        if self._plan.buckets:
            numbers = np.reshape(job.native.bucket_crops(), (-1, len(BUCKET_FIELDS), 2))
            batch |= {name: numbers[:, n].astype(np.int64) for n, name in enumerate(BUCKET_FIELDS)}
        if FRAME_INDICES in names:
            frames = _native.frame_indices(job.native).astype(np.int64)  # and not C's long long
            batch[FRAME_INDICES] = np.reshape(frames, (len(job.indices), -1))
        return batch

    def _gather(self, job: Job) -> dict[str, Any]:
        try:
            if self._by_column:
                self._check_undeclared(job)
                return _joined(self._images(job, {}), job.columns)
            samples = [job.samples[slot] for slot in range(len(job.indices))]
            kept = {n: sample.pop("image") for n, sample in enumerate(samples) if "image" in sample}
            own = job.members.lists.difference(self._plan.annotations)
            # A Map may turn a list of names into numbers, for example.
            lists = () if self._plan.early else own
            varying, stacks = (
                own | self._stages.varying(samples),
                self._further_images(job, samples),
            )
            fields = self._collator.collate(samples, varying, lists, stacks)
            return _joined(self._images(job, kept), fields)
        except MisfitError as misfit:
            raise job.error(misfit.slot, misfit) from None

    def _further_images(self, job: Job, samples: list[dict[str, Any]]) -> dict[str, Column]:
        """Those that the engine has written side by side, and those that are lists."""
        stacks: dict[str, Column] = {}
        for name in self._plan.further_images:
            images = [sample.get(name) for sample in samples]
            first = images[0]
            if any(isinstance(image, ImageList) for image in images):
                stacks[name] = [list(own) if isinstance(own, ImageList) else own for own in images]
            elif isinstance(first, np.ndarray) and not self._plan.ragged:
                # The engine never sees a stand-in with a list, so its stack may be out of date.
                memory = None if job.has_lists else job.native.field_stack(repr(name))
                if memory is not None:
                    stacks[name] = memory.view(first.dtype).reshape(len(samples), *first.shape)
                    continue
                for slot, image in enumerate(images):
                    if isinstance(image, np.ndarray) and image.shape != first.shape:
                        raise _unequal(
                            job, slot, first.shape, image.shape, f"{name!r} has the shape"
                        )
        return stacks

    def _check_undeclared(self, job: Job) -> None:
        """Looks for undeclared masks and boxes in values. The loader checked only the names."""
        if not ((final := self._plan.final) and final.moves):
            return
        for name, column in job.columns.items():
            if self._plan.hands_over(name) and (isinstance(column, list) or column.ndim > 2):
                slot = next((n for n, value in enumerate(column) if not _is_empty(value)), 0)
                size = job.native.geometry(slot)[1]
                for message in undeclared(walk({name: column[slot]}), final.decode, size):
                    raise SourceError(message)

    def _images(self, job: Job, kept: dict[int, Any]) -> dict[str, Any]:
        """`kept` has the images that the engine did not write: a plain reader's, or a Map's."""
        final, backend = self._plan.final, self._backend
        if final is None and not self._plan.early and any(map(is_transformed, kept.values())):
            stack = self._stack(job, {slot: _finished(slot, one) for slot, one in kept.items()})
            return {"image": Transformed(stack) if self._plan.ragged else stack}
        if final is None:
            return {"image": list(kept.values()) if kept else job.native.take_stored()}
        if job.has_lists:
            return {"image": self._stages.image_lists.collect(job, kept, backend.as_levels)}
        if kept:
            return {"image": self._stack(job, kept)}
        if self._plan.ragged:
            made = job.native.ragged_images(backend.channels_first)
            samples = [backend.arrays(*own) for own in made]
            return final.by_name(map(list, zip(*samples, strict=True)))
        if mismatch := job.native.mismatch():
            raise _unequal(job, *mismatch)
        return final.by_name(backend.images(job.native))

    def _stack(self, job: Job, kept: dict[int, Any]) -> Any:
        made = {
            slot: image if isinstance(image, Finished) else Finished(np.atleast_3d(image), True)
            for slot, image in kept.items()
        }
        arrays = {slot: image.array for slot, image in made.items()}
        first = next(iter(arrays.values()))
        for slot in range(len(job.indices)):
            if slot not in arrays or arrays[slot].dtype != first.dtype:
                maker = "Map" if self._plan.early else "the data set"
                message = f"{maker} gave other images as {first.dtype}, but not this one"
                raise MisfitError(slot, message)
            if arrays[slot].shape != first.shape and not self._plan.ragged:
                raise _unequal(job, slot, first.shape, arrays[slot].shape)
        channels_to = -3 if self._backend.channels_first else -1
        images = [
            np.moveaxis(array, -1, channels_to) if moves else array
            for array, moves in made.values()
        ]
        return [image.copy() for image in images] if self._plan.ragged else np.array(images)


def added_fields(plan: Plan, others: Collection[str]) -> tuple[str, ...]:
    """The fields that the steps add to a batch, which must not have them already."""
    makers: dict[str, object] = dict.fromkeys(BUCKET_FIELDS if plan.buckets else (), plan.buckets)
    if plan.clip and len(plan.fused) == 1:  # a Map after it gets the field, and may change it
        makers[FRAME_INDICES] = plan.clip
    for name, step in makers.items():
        if name in others and plan.hands_over(name):
            raise field_is_taken(step, name)
    return tuple(makers)


def _finished(slot: int, image: Any) -> Finished:
    try:
        if is_transformed(image):
            return Finished(np.atleast_3d(with_channels_last(image)), has_channels=True)
    except _native.SampleFailure as failure:
        raise MisfitError(slot, str(failure)) from None
    raise MisfitError(slot, "its image is not a transformed tensor, as others in its batch are")


def _unequal(
    job: Job, slot: int, first: Sequence[int], other: Sequence[int], subject: str = "shape is"
) -> MisfitError:
    advice = (
        "give all images the same channels, as with Decode's mode= or a Map"
        if subject == "shape is" and tuple(first[:-1]) == tuple(other[:-1])
        else "add a step that gives all images one size, such as Resize((224, 224)), "
        "CenterCrop(224) or RandomResizedCrop(224)"
    )
    return MisfitError(
        slot,
        f"its {subject} {tuple(other)}, but {job.name(0)} in the same batch has {tuple(first)}: "
        f"{advice}, or pass ragged=True",
    )


def _joined(images: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    if taken := images.keys() & fields.keys():
        raise SourceError(f"{taken.pop()!r} is both a field and a view: give the view another name")
    return images | fields


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, dict | list | str | bytes) and not value)
