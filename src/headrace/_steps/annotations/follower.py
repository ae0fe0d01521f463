"""Hands a sample's masks and boxes to the engine, and takes back what the steps made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

from ... import _native
from ..._errors import SourceError
from ..._io.url import Location
from ..._sources.base import Sample
from .. import SanitizeBoundingBoxes, Views
from ..decoding.decode import PillowLog
from ..fused import FusedSteps, all_steps
from ..plan import Plan
from .boxes import add_boxes, as_boxes, kept_labels, label_fields, read_labels
from .masks import EncodedMask, add_mask, as_mask, as_pixels, find_mask
from .nested import Path, described, naming, replaced, typed_kind, walk
from .typed import Kept, add_typed, as_typed
from .undeclared import may_be_annotation, undeclared


@dataclass(slots=True)
class Followed:
    """One sample's fields, while the engine has them."""

    follower: "Follower"
    sample: Sample
    suspects: list[tuple[Path, Any]]  # they may be masks or boxes that Decode doesn't name
    typed: dict[Path, Any]
    encoded: dict[str, EncodedMask] = field(default_factory=dict)
    box_count: int = 0
    labelled: set[str] = field(default_factory=set)  # the fields with a value for each box
    # An error of a field that matters only if the photo turns out to have an EXIF orientation.
    if_rotated: Exception | None = None


class Follower:
    """Serves one program. Fields are attached in order: named masks, named boxes, tv_tensors."""

    def __init__(self, fused: FusedSteps, plan: Plan) -> None:
        self._fused, self._decode, self._plan = fused, fused.decode, plan
        self._is_last = fused is plan.final
        self._named = (*fused.decode.masks, *fused.decode.boxes)
        self._has_views = any(isinstance(step, Views) for step in fused.steps)
        self._getters = [
            step.labels_getter
            for step in all_steps(fused.steps)
            if isinstance(step, SanitizeBoundingBoxes)
        ]
        self.lists: set[str] = set()  # further fields whose length goes with the number of boxes

    def inspect(self, sample: Sample) -> Followed | None:
        """Finds the fields that may follow the image. None if there are none, as is usual."""
        if not (self._fused.decodes or self._fused.moves):
            return None
        others = {n: v for n, v in sample.items() if type(v) is not int and n not in self._named}
        if not (others or self._named):
            return None
        values = list(walk(others))
        # A Map may yet use a field that the user doesn't get.
        wanted = [v for v in values if not self._is_last or self._plan.hands_over(v[0][0])]
        suspects = [value for value in wanted if may_be_annotation(*value)]
        typed = {path: value for path, value in values if typed_kind(value)}
        return Followed(self, sample, suspects, typed) if suspects or typed or self._named else None

    def attach(
        self,
        followed: Followed,
        task: _native.Task,
        borrowed: list[Any],
        locate: Callable[[str], Location],
        log: PillowLog,
    ) -> None:
        """Attaches the fields to the task, and adds the arrays it refers to to `borrowed`."""
        sample, decode = followed.sample, self._decode
        for name in decode.masks:
            with naming(sample, name):
                start = perf_counter()
                mask = find_mask(sample[name], locate, decode.max_pixels)
            if isinstance(mask, EncodedMask):
                mask.add_to(task, repr(name))
                followed.encoded[name] = mask
                continue
            if isinstance(sample[name], Image.Image):
                log("mask", perf_counter() - start)
            borrowed.append(add_mask(task, repr(name), mask))
        self._attach_boxes(followed, task)
        for path, value in list(followed.typed.items()):
            # Convert even if no step moves them, so that forms don't depend on EXIF rotation.
            has_form = self._is_last and not self._has_views
            is_image = typed_kind(value) not in ("BoundingBoxes", "KeyPoints", "Mask")
            only_if_rotated = not self._fused.moves and (is_image or not has_form)
            try:
                if self._has_views:
                    raise SourceError(
                        f"Views makes only images, and {described(path)} would stay put: leave it "
                        "out, or make it a plain tensor"
                    )
                with naming(sample, *path):
                    borrowed.append(add_typed(task, described(path), value, only_if_rotated))
            except (SourceError, _native.SampleFailure) as error:
                if not only_if_rotated:
                    raise
                followed.if_rotated = followed.if_rotated or error.with_traceback(None)
                del followed.typed[path]

    def decode_mask(
        self, followed: Followed, task: _native.Task, number: int, log: PillowLog
    ) -> Any:
        """Has Pillow decode a mask that the engine has declined. Returns what the task borrows."""
        name, start = self._decode.masks[number], perf_counter()
        with naming(followed.sample, name):
            pixels = as_pixels(followed.encoded[name].read(self._decode.max_pixels))
        log("mask", perf_counter() - start)
        task.set_field_pixels(number, pixels)
        return pixels

    def _attach_boxes(self, followed: Followed, task: _native.Task) -> None:
        sample, boxes = followed.sample, self._decode.boxes
        labelled = {name for getter in self._getters for name in label_fields(getter, sample)}
        followed.labelled = {
            n for n in labelled if n not in boxes and not typed_kind(sample.get(n))
        }
        self.lists |= followed.labelled
        for name in followed.labelled | ({"labels"} & sample.keys() if boxes else set()):
            with naming(sample, name):
                sample[name] = read_labels(sample[name])
        box_format = self._decode.box_format if self._fused.decodes else "xyxy"
        for name in boxes:
            with naming(sample, name):
                followed.box_count = add_boxes(task, repr(name), sample[name], box_format)

    def finish(self, followed: Followed, batch: _native.Batch, slot: int) -> None:
        orientation, stored_size, size = batch.geometry(slot)
        # What was drawn on the upright photo is right as it is after the rotation.
        if self._fused.moves or (orientation != 1 and self._decode.annotations != "upright"):
            for message in undeclared(followed.suspects, self._decode, stored_size):
                if self._fused.moves:
                    raise SourceError(message)
                raise _native.SampleFailure(f"its EXIF orientation turns the photo, and {message}")
        if followed.if_rotated and (self._fused.moves or orientation != 1):
            raise followed.if_rotated
        sample, results, kept = followed.sample, iter(batch.take_fields(slot)), None
        for name in self._decode.masks:
            sample[name] = as_mask(next(results))
        for name in self._decode.boxes:
            sample[name], numbers = as_boxes(next(results))
            kept = Kept(followed.box_count, numbers) if self._getters else None
            for labels in followed.labelled:
                with naming(sample, labels):
                    sample[labels] = kept_labels(sample[labels], followed.box_count, numbers)
        for (path, value), result in zip(followed.typed.items(), results, strict=True):
            if result is not None:
                with naming(sample, *path):
                    moved = as_typed(result, value, size, self._fused.views[0].dtype, kept)
                self._store_typed(followed, path, moved)

    def _store_typed(self, followed: Followed, path: Path, moved: Any) -> None:
        has_boxes = self._decode.boxes or "BoundingBoxes" in map(
            typed_kind, followed.typed.values()
        )
        if has_boxes:
            self.lists.add("labels")
        if len(path) == 1:
            kind = typed_kind(moved)
            is_stack = kind == "Mask" and moved.ndim > 2 and has_boxes
            if self._plan.ragged or is_stack or kind in ("BoundingBoxes", "KeyPoints"):
                self.lists.add(path[0])
            if self._is_last and not str(moved.dtype).endswith("bfloat16"):
                moved = np.asarray(moved)
        followed.sample[path[0]] = replaced(followed.sample[path[0]], path[1:], moved)
