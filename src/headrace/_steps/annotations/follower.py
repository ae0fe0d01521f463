"""Hands the fields that follow an image to the engine, and takes back what it made of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._native import FieldKind
from ..._sources.base import Sample
from ..._sources.members import Members
from .. import SanitizeBoundingBoxes, Views
from ..decoding.decode import PillowLog
from ..fused import FusedSteps, all_steps
from ..plan import NO_BOXES, Plan
from .boxes import read_labels
from .instances import Kept, Unlisted, per_instance
from .named import NamedFields, Naming
from .nested import Path, described, found_at, naming, replaced, typed_kind, walk
from .typed import add_typed, as_typed
from .undeclared import may_be_annotation, undeclared


@dataclass(slots=True)
class Followed:
    """One sample's fields, while the engine has them."""

    follower: "Follower"
    sample: Sample
    named: NamedFields
    suspects: list[tuple[Path, Any]]  # they may be annotations that Decode doesn't name
    typed: dict[Path, Any]
    box_count: int = 0
    per_instance: list[Path] = field(default_factory=list)
    # An error of a field that matters only if the photo turns out to have an EXIF orientation.
    if_rotated: Exception | None = None


class Follower:
    """Serves one program. The fields that `Decode` names are attached first, then tv_tensors."""

    def __init__(self, fused: FusedSteps, plan: Plan, channels_first: bool) -> None:
        decode = self._decode = fused.decode
        self._fused, self._plan = fused, plan
        self._is_last = is_last = fused is plan.final
        self._may_move = fused.decodes or fused.moves
        kinds = dict.fromkeys(
            decode.images if self._may_move or fused.steps else (), FieldKind.image
        )
        if self._may_move:
            kinds |= dict.fromkeys(decode.masks, FieldKind.mask)
            kinds |= dict.fromkeys(decode.boxes, FieldKind.boxes)
            kinds |= dict.fromkeys(decode.keypoints, FieldKind.keypoints)
        self._naming = Naming(fused, kinds, is_last and channels_first, is_last and not plan.ragged)
        self._has_views = any(isinstance(step, Views) for step in fused.steps)
        self._getters = [
            step.labels_getter
            for step in all_steps(fused.steps)
            if isinstance(step, SanitizeBoundingBoxes)
        ]
        self._unlisted = Unlisted() if "default" in self._getters else None
        self.lists: set[str] = set()  # further fields whose length goes with the number of boxes
        self.stacks: set[str] = set()  # the fields that have held instance masks

    def inspect(self, sample: Sample) -> Followed | None:
        """Finds the fields that may follow the image. None if there are none, as is usual."""
        kinds = self._naming.kinds
        others = {n: v for n, v in sample.items() if type(v) is not int and n not in kinds}
        if not (kinds or self._getters or (others and self._may_move)):
            return None
        values = list(walk(others)) if self._may_move else []
        # A Map may yet use a field that the user doesn't get.
        wanted = [v for v in values if not self._is_last or self._plan.hands_over(v[0][0])]
        suspects = [value for value in wanted if may_be_annotation(*value)]
        typed = {path: value for path, value in values if typed_kind(value)}
        if not (kinds or self._getters or suspects or typed):
            return None
        return Followed(self, sample, NamedFields(self._naming, sample), suspects, typed)

    def attach(
        self, followed: Followed, task: _native.Task, members: Members, index: int, log: PillowLog
    ) -> list[Any]:
        """Attaches the fields to the task, and returns the arrays that it borrows."""
        borrowed = followed.named.attach(task, members, index, log, bool(self._boxes(followed)))
        borrowed += [self._attach_typed(followed, task, path) for path in list(followed.typed)]
        self._find_per_instance(followed)
        return borrowed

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
        sample, named, boxes = followed.sample, followed.named, self._boxes(followed)
        if self._getters:
            if len(boxes) != 1:
                raise SourceError(f"{NO_BOXES}, not {[described(path) for path in boxes]}")
            typed = followed.typed.get(boxes[0])
            followed.box_count = named.box_count if typed is None else typed.numel() // 4
            paths = list(per_instance(self._getters, sample, boxes[0], followed.box_count))
            paths += [(name,) for name in named.declared.per_instance if name in sample]
            followed.per_instance = [
                p for p in dict.fromkeys(paths) if p[0] not in self._naming.kinds
            ]
        plain = {path[0] for path in followed.per_instance if len(path) == 1}
        self.lists |= plain
        has_labels = "labels" in sample and any(n in named.attached for n in self._decode.boxes)
        for name in plain | ({"labels"} if has_labels else set()):
            with naming(sample, name):
                sample[name] = read_labels(sample[name])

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
        sample, named, made = followed.sample, followed.named, batch.take_fields(slot)
        paths = [*((name,) for name in named.attached), *followed.typed]
        results, kept = dict(zip(paths, made, strict=True)), None
        if self._getters:
            [boxes] = self._boxes(followed)
            kept = Kept(followed.box_count, results[boxes][1])
            if self._unlisted:
                unused = [(n,) for n in sample if self._is_last and not self._plan.hands_over(n)]
                listed = {*paths, *followed.per_instance, *zip(named.stacks), *unused}
                self._unlisted.check(sample, boxes, listed, kept)
        if named.stacks and batch.is_clip(slot):  # they have a mask for each frame
            named.stacks.clear()
        self.stacks.update(named.stacks)
        named.finish(made[: len(named.attached)], size, kept)
        for path in followed.per_instance:
            assert kept
            with naming(sample, *path):
                left = kept.of(found_at(sample, path), "labels")
            sample[path[0]] = replaced(sample[path[0]], path[1:], left)
        for path, value in followed.typed.items():
            if (result := results[path]) is not None or kept:  # an emptied stack has no result
                with naming(sample, *path):
                    dtype, channels_first = self._fused.views[0].dtype, self._naming.channels_first
                    moved = as_typed(result, value, size, dtype, channels_first, kept)
                self._store_typed(followed, path, moved)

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
