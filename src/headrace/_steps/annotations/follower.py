"""Hands the fields that follow an image to the engine, and takes back what it made of them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

from ... import _native
from ..._errors import SourceError
from ..._native import FieldKind
from ..._sources.base import Sample
from ..._sources.instances import InstanceMasks
from ..._sources.items import ImageList
from ..._sources.kinds import FieldKinds
from ..._sources.members import Members
from .. import SanitizeBoundingBoxes, Views
from ..decoding.decode import PillowLog, native_input
from ..fused import FusedSteps, all_steps
from ..plan import NO_BOXES, Plan
from .boxes import as_boxes, give_boxes, read_labels
from .files import EncodedFile, Locate, find_file
from .instances import Kept, per_instance
from .keypoints import as_keypoints, give_keypoints, read_keypoints
from .masks import as_mask, as_pixels, decode_mask, read_mask
from .nested import Path, described, found_at, naming, replaced, typed_kind, walk
from .typed import add_typed, as_typed
from .undeclared import may_be_annotation, undeclared

_UNDECLARED = FieldKinds()


@dataclass(slots=True)
class Followed:
    """One sample's fields, while the engine has them."""

    follower: "Follower"
    sample: Sample
    suspects: list[tuple[Path, Any]]  # they may be annotations that Decode doesn't name
    typed: dict[Path, Any]
    named: list[tuple[str, FieldKind]] = field(default_factory=list)  # in the engine's order
    files: dict[str, EncodedFile] = field(default_factory=dict)
    stacks: dict[str, tuple[int, Any]] = field(default_factory=dict)  # each one's length and type
    kinds: FieldKinds = _UNDECLARED
    box_count: int = 0
    per_instance: list[Path] = field(default_factory=list)
    # An error of a field that matters only if the photo turns out to have an EXIF orientation.
    if_rotated: Exception | None = None


class Follower:
    """Serves one program. The fields that `Decode` names are attached first, then tv_tensors."""

    def __init__(self, fused: FusedSteps, plan: Plan, channels_first: bool) -> None:
        decode = self._decode = fused.decode
        self._fused, self._plan = fused, plan
        self._is_last = fused is plan.final
        self._channels_first = channels_first and self._is_last
        self._may_move = fused.decodes or fused.moves
        images = decode.images if self._may_move or fused.steps else ()
        self._named = dict.fromkeys(images, FieldKind.image)
        if self._may_move:
            self._named |= dict.fromkeys(decode.masks, FieldKind.mask)
            self._named |= dict.fromkeys(decode.boxes, FieldKind.boxes)
            self._named |= dict.fromkeys(decode.keypoints, FieldKind.keypoints)
        self._has_views = any(isinstance(step, Views) for step in fused.steps)
        self._getters = [
            step.labels_getter
            for step in all_steps(fused.steps)
            if isinstance(step, SanitizeBoundingBoxes)
        ]
        self.lists: set[str] = set()  # further fields whose length goes with the number of boxes

    def inspect(self, sample: Sample) -> Followed | None:
        """Finds the fields that may follow the image. None if there are none, as is usual."""
        is_needed = self._named or self._getters
        others = {n: v for n, v in sample.items() if type(v) is not int and n not in self._named}
        if not (others and self._may_move):
            return Followed(self, sample, [], {}) if is_needed else None
        values = list(walk(others))
        # A Map may yet use a field that the user doesn't get.
        wanted = [v for v in values if not self._is_last or self._plan.hands_over(v[0][0])]
        suspects = [value for value in wanted if may_be_annotation(*value)]
        typed = {path: value for path, value in values if typed_kind(value)}
        return Followed(self, sample, suspects, typed) if suspects or typed or is_needed else None

    def attach(
        self, followed: Followed, task: _native.Task, members: Members, index: int, log: PillowLog
    ) -> list[Any]:
        """Attaches the fields to the task, and returns the arrays that it borrows."""
        sample, decode, borrowed = followed.sample, self._decode, []
        followed.kinds, canvas = members.annotations(index) or (_UNDECLARED, None)
        declared = (*followed.kinds.masks, *followed.kinds.boxes, *followed.kinds.keypoints)
        locate = partial(members.file, index)
        for name, kind in self._named.items():
            if name in declared and name not in sample:  # a Map has used it up
                continue
            if isinstance(sample.get(name), ImageList):  # its images have been made one by one
                continue
            as_source = name in declared and self._fused.decodes
            box_format = followed.kinds.box_format if as_source else decode.box_format
            box_format = box_format if self._fused.decodes else "xyxy"
            with naming(sample, name):
                if kind in (FieldKind.image, FieldKind.mask):
                    attach = self._attach_image if kind is FieldKind.image else self._attach_mask
                    add = partial(task.add_field, repr(name), kind, None)
                    borrowed.append(attach(followed, name, add, locate, log))
                    continue
                size = getattr(sample[name], "canvas_size", canvas if as_source else None)
                added = task.add_field(repr(name), kind, size)
                is_upright = as_source and followed.kinds.annotations == "upright"
                added.drawn_upright = is_upright and not decode.annotations
                followed.named.append((name, kind))
                if kind is FieldKind.boxes:
                    followed.box_count = give_boxes(added, sample[name], box_format)
                else:
                    sample[name] = read_keypoints(sample[name])
                    give_keypoints(added, sample[name], box_format)
        borrowed += [self._attach_typed(followed, task, path) for path in list(followed.typed)]
        self._find_per_instance(followed)
        return borrowed

    def _attach_image(
        self,
        followed: Followed,
        name: str,
        add: Callable[[], _native.Field],
        locate: Locate,
        log: PillowLog,
    ) -> Any:
        followed.named.append((name, FieldKind.image))
        added, stored = add(), followed.sample[name]
        added.joins_batch = self._is_last and not self._plan.ragged
        if file := find_file(stored, locate):
            followed.files[name] = file
            return file.give_to(added)
        pixels, orientation = native_input(stored, self._fused, log)
        added.set_array(pixels, orientation)
        return pixels

    def _attach_mask(
        self,
        followed: Followed,
        name: str,
        add: Callable[[], _native.Field],
        locate: Locate,
        log: PillowLog,
    ) -> Any:
        stored, start, mask = followed.sample[name], perf_counter(), None
        if isinstance(stored, InstanceMasks):
            followed.stacks[name] = len(stored), np.uint8
        elif file := find_file(stored, locate):
            followed.named.append((name, FieldKind.mask))
            followed.files[name] = file
            return file.give_to(add())
        else:
            may_be_stack = name.endswith("s") or bool(self._boxes(followed))
            mask = read_mask(stored, self._decode.max_pixels, may_be_stack)
            if isinstance(stored, Image.Image):
                log("mask", perf_counter() - start)
            if may_be_stack and mask.ndim == 3:
                followed.stacks[name] = len(mask), mask.dtype
        if name in followed.stacks and not followed.stacks[name][0]:
            return None
        followed.named.append((name, FieldKind.mask))
        added = add()
        added.is_stack = name in followed.stacks
        if mask is None:
            return added.set_instances(stored.to_native())
        added.set_array(pixels := as_pixels(mask), 1)
        return pixels

    def _attach_typed(self, followed: Followed, task: _native.Task, path: Path) -> Any:
        value = followed.typed[path]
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
            with naming(followed.sample, *path):
                return add_typed(task, described(path), value, self._fused, only_if_rotated)
        except (SourceError, _native.SampleFailure) as error:
            if not only_if_rotated:
                raise
            followed.if_rotated = followed.if_rotated or error.with_traceback(None)
            del followed.typed[path]
            return None

    def _boxes(self, followed: Followed) -> list[Path]:
        typed = [p for p, value in followed.typed.items() if typed_kind(value) == "BoundingBoxes"]
        return [(name,) for name in self._decode.boxes if name in followed.sample] + typed

    def _find_per_instance(self, followed: Followed) -> None:
        sample, boxes = followed.sample, self._boxes(followed)
        if self._getters:
            if len(boxes) != 1:
                raise SourceError(f"{NO_BOXES}, not {[described(path) for path in boxes]}")
            if boxes[0] in followed.typed:
                followed.box_count = followed.typed[boxes[0]].numel() // 4
            paths = list(per_instance(self._getters, sample, boxes[0], followed.box_count))
            paths += [(name,) for name in followed.kinds.per_instance if name in sample]
            followed.per_instance = [p for p in dict.fromkeys(paths) if p[0] not in self._named]
        plain = {path[0] for path in followed.per_instance if len(path) == 1}
        self.lists |= plain
        has_labels = "labels" in sample and any(k is FieldKind.boxes for _, k in followed.named)
        for name in plain | ({"labels"} if has_labels else set()):
            with naming(sample, name):
                sample[name] = read_labels(sample[name])

    def decode_field(
        self, followed: Followed, task: _native.Task, number: int, log: PillowLog
    ) -> Any:
        """Has Pillow decode a file that the engine has declined. Returns what the task borrows."""
        (name, kind), start = followed.named[number], perf_counter()
        with naming(followed.sample, name), followed.files[name].opened() as data:
            if kind is FieldKind.image:
                pixels, orientation = native_input(data, self._fused, log, "")
            else:
                pixels, orientation = as_pixels(decode_mask(data, self._decode.max_pixels)), 1
                log("mask", perf_counter() - start)
        task.field(number).set_array(pixels, orientation)
        return pixels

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
        sample = followed.sample
        paths = [*((name,) for name, _ in followed.named), *followed.typed]
        results = dict(zip(paths, batch.take_fields(slot), strict=True))
        kept = None
        if self._getters:
            kept = Kept(followed.box_count, results[self._boxes(followed)[0]][1])
        if followed.stacks and not batch.is_clip(slot):
            self.lists |= followed.stacks.keys()
            for name, (count, dtype) in followed.stacks.items():
                sample[name] = np.zeros((0, *size), dtype)
                if kept and count not in (1, kept.before):  # one alone may be of classes
                    with naming(sample, name):
                        kept.of(range(count), "masks")
        for name, kind in followed.named:
            if (result := results[name,]) is not None:
                with naming(sample, name):
                    sample[name] = self._named_result(followed, name, kind, result, kept)
        for path in followed.per_instance:
            assert kept
            with naming(sample, *path):
                left = kept.of(found_at(sample, path), "labels")
            sample[path[0]] = replaced(sample[path[0]], path[1:], left)
        for path, value in followed.typed.items():
            if (result := results[path]) is not None:
                with naming(sample, *path):
                    view = self._fused.views[0]
                    moved = as_typed(result, value, size, view.dtype, self._channels_first, kept)
                self._store_typed(followed, path, moved)

    def _named_result(
        self, followed: Followed, name: str, kind: FieldKind, result: Any, kept: Kept | None
    ) -> Any:
        if kind is FieldKind.boxes:
            return as_boxes(result)
        if kind is FieldKind.mask:
            return as_mask(result)
        if kind is FieldKind.image:
            data, (*frames, height, width, channels) = result
            axes = (channels, height, width) if self._channels_first else (height, width, channels)
            return data.view(self._fused.views[0].stored_dtype).reshape(*frames, *axes)
        partners = followed.kinds.mirrored if name in followed.kinds.keypoints else ()
        points = as_keypoints(result, followed.sample[name], partners)
        if kept and (points.ndim > 2 or len(points) == kept.before):
            return kept.of(points, "sets of keypoints")
        return points

    def _store_typed(self, followed: Followed, path: Path, moved: Any) -> None:
        if has_boxes := self._boxes(followed):
            self.lists.add("labels")
        if len(path) == 1:
            kind = typed_kind(moved)
            is_stack = kind == "Mask" and moved.ndim > 2 and has_boxes
            if self._plan.ragged or is_stack or kind in ("BoundingBoxes", "KeyPoints"):
                self.lists.add(path[0])
            if self._is_last and not str(moved.dtype).endswith("bfloat16"):
                moved = np.asarray(moved)
        followed.sample[path[0]] = replaced(followed.sample[path[0]], path[1:], moved)
