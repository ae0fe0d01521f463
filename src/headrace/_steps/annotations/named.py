"""The fields that `Decode` names, for one sample while the engine has them."""

from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ... import _native
from ..._native import FieldKind
from ..._sources.base import Sample
from ..._sources.instances import InstanceMasks
from ..._sources.items import ImageList
from ..._sources.kinds import FieldKinds
from ..._sources.members import Members
from ..decoding.decode import PillowLog, as_array, native_input
from ..fused import FusedSteps
from .boxes import as_boxes, give_boxes
from .files import EncodedFile, find_file
from .instances import Kept
from .keypoints import as_keypoints, give_keypoints, read_keypoints
from .masks import as_mask, as_pixels, decode_mask, read_mask
from .nested import naming

_UNDECLARED = FieldKinds()


class Naming(NamedTuple):
    """What is the same for all of a program's samples."""

    fused: FusedSteps
    kinds: dict[str, FieldKind]
    channels_first: bool
    joins_batch: bool  # further images are written side by side


@dataclass(slots=True)
class NamedFields:
    _naming: Naming
    _sample: Sample
    attached: list[str] = field(default_factory=list)  # in the engine's order
    stacks: dict[str, tuple[int, Any]] = field(default_factory=dict)  # each one's length and type
    declared: FieldKinds = _UNDECLARED
    box_count: int = 0
    _files: dict[str, EncodedFile] = field(default_factory=dict)

    def attach(
        self, task: _native.Task, members: Members, index: int, log: PillowLog, has_boxes: bool
    ) -> list[Any]:
        """Returns the arrays that the task borrows."""
        sample, (fused, kinds, *_), borrowed = self._sample, self._naming, []
        self.declared, canvas = members.annotations(index) or (_UNDECLARED, None)
        declared = (*self.declared.masks, *self.declared.boxes, *self.declared.keypoints)
        for name, kind in kinds.items():
            if name in declared and name not in sample:  # a Map has used it up
                continue
            if isinstance(sample.get(name), ImageList):  # Python's thread has made these already
                continue
            with naming(sample, name):
                stored = sample[name]
                if kind in (FieldKind.boxes, FieldKind.keypoints):
                    self._attach_numbers(task, name, name in declared and fused.decodes, canvas)
                elif isinstance(stored, InstanceMasks):
                    self.stacks[name] = len(stored), np.uint8
                    if len(stored):
                        self._add(task, name).set_instances(stored.to_native())
                elif file := find_file(stored, members, index):
                    self._files[name] = file
                    file.give_to(self._add(task, name))
                elif kind is FieldKind.image:
                    pixels, orientation = native_input(stored, fused, log)
                    self._add(task, name).set_array(pixels, orientation)
                    borrowed.append(pixels)
                else:
                    borrowed.append(self._attach_mask(task, name, log, has_boxes))
        return borrowed

    def _add(self, task: _native.Task, name: str, canvas: Any = None) -> _native.Field:
        kind = self._naming.kinds[name]
        added = task.add_field(repr(name), kind, canvas)
        added.is_stack = name in self.stacks
        added.joins_batch = kind is FieldKind.image and self._naming.joins_batch
        self.attached.append(name)
        return added

    def _attach_numbers(
        self, task: _native.Task, name: str, is_declared: bool, canvas: tuple[int, int] | None
    ) -> None:
        fused, stored = self._naming.fused, self._sample[name]
        added = self._add(
            task, name, getattr(stored, "canvas_size", canvas if is_declared else None)
        )
        box_format = fused.decode.box_format if fused.decodes else "xyxy"
        if is_declared:
            box_format = self.declared.box_format
            added.drawn_upright = bool(self.declared.annotations and not fused.decode.annotations)
        if self._naming.kinds[name] is FieldKind.boxes:
            self.box_count = give_boxes(added, stored, box_format)
        else:
            self._sample[name] = read_keypoints(stored, self.box_count)
            give_keypoints(added, self._sample[name], box_format)

    def _attach_mask(self, task: _native.Task, name: str, log: PillowLog, has_boxes: bool) -> Any:
        stored, start = self._sample[name], perf_counter()
        may_be_stack = has_boxes or name.endswith("s")
        max_pixels = self._naming.fused.decode.max_pixels
        mask = read_mask(stored, max_pixels, may_be_stack, name in self.declared.masks)
        if isinstance(stored, Image.Image):
            log("mask", perf_counter() - start)
        if may_be_stack and mask.ndim == 3:
            self.stacks[name] = len(mask), mask.dtype
        pixels = as_pixels(mask)
        if len(mask):
            self._add(task, name).set_array(pixels, 1)
        return pixels

    def decode(self, task: _native.Task, number: int, log: PillowLog) -> Any:
        """Has Pillow decode a file that the engine has declined. Returns what the task borrows."""
        name, fused, start = self.attached[number], self._naming.fused, perf_counter()
        with naming(self._sample, name), self._files[name].opened() as data:
            if self._naming.kinds[name] is FieldKind.image:
                pixels, orientation = native_input(data, fused, log, "")
            else:
                pixels, orientation = as_pixels(decode_mask(data, fused.decode.max_pixels)), 1
                log("mask", perf_counter() - start)
        task.field(number).set_array(pixels, orientation)
        return pixels

    def finish(self, results: list[Any], size: tuple[int, int], kept: Kept | None) -> None:
        """Puts the results for `attached` into the sample. An empty stack has none."""
        for name, (count, dtype) in self.stacks.items():
            self._sample[name] = np.zeros((0, *size), dtype)
            if kept and count != 1:  # a lone mask may be one of classes
                with naming(self._sample, name):
                    kept.check(count, "masks")
        for name, result in zip(self.attached, results, strict=True):
            if result is not None:
                with naming(self._sample, name):
                    self._sample[name] = self._value(name, result, kept)

    def _value(self, name: str, result: Any, kept: Kept | None) -> Any:
        fused, kinds, channels_first, _ = self._naming
        if kinds[name] is FieldKind.boxes:
            return as_boxes(result)
        if kinds[name] is FieldKind.mask:
            return as_mask(result)
        if kinds[name] is FieldKind.image:
            return as_array(result, fused, channels_first)
        partners = self.declared.mirrored if name in self.declared.keypoints else ()
        points = as_keypoints(result, self._sample[name], partners)
        if kept and (points.ndim > 2 or len(points) == kept.before):
            return kept.of(points, "sets of keypoints")
        return points
