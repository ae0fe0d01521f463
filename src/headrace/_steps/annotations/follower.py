"""Takes a sample's masks and boxes the way that one pass took its image."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from ... import _native
from ..._errors import SourceError
from ..._io.url import Location
from ..._sources.base import Indices, Sample
from .. import SanitizeBoundingBoxes, Views
from ..decoding.decode import PillowLog
from ..fused import FusedSteps, all_steps
from ..plan import Plan
from .boxes import kept_labels, label_fields, read_boxes, read_labels
from .masks import check_shape, move_planes, read_mask
from .nested import Path, described, replaced, typed_kind, walk
from .orientation import ambiguous, drawn_on, size_of, told_by_size
from .typed import TypedMover, canvas_of, check_canvas
from .untold import untold

Key = tuple[int, int, int]


class Follower:
    def __init__(self, fused: FusedSteps, plan: Plan, level: str) -> None:
        self._fused, self._decode, self._level = fused, fused.decode, level
        self._plan, self._is_last, self._ragged = plan, fused is plan.final, plan.ragged
        self._named = (*fused.decode.masks, *fused.decode.boxes)
        self._has_views = any(isinstance(step, Views) for step in fused.steps)
        self._getters = [
            step.labels_getter
            for step in all_steps(fused.steps)
            if isinstance(step, SanitizeBoundingBoxes)
        ]
        self.lists: set[str] = set()  # further fields whose length goes with the number of boxes

    @cached_property
    def _program(self) -> _native.Program:
        return self._fused.compile()

    @cached_property
    def _mask_program(self) -> _native.Program:
        return self._fused.compile_for_masks()

    def follow(
        self,
        sample: Sample,
        origin: _native.Origin,
        key: Key,
        locate: Callable[[str], Location],
        log: PillowLog,
    ) -> None:
        unnamed = {n: v for n, v in sample.items() if n != "image" and n not in self._named}
        if not self._named and all(type(value) is int for value in unnamed.values()):
            return  # most samples have only a label
        others = list(walk(unnamed))
        self._check_untold(others, origin)
        typed = {path: value for path, value in others if typed_kind(value)}
        if not self._fused.moves and origin.orientation == 1:
            # Nothing moves, but a batch has the same forms as if another sample were rotated.
            kinds = ("BoundingBoxes", "KeyPoints", "Mask") * (self._is_last and not self._has_views)
            typed = {path: value for path, value in typed.items() if typed_kind(value) in kinds}
        if not (typed or self._named):
            return
        masks = {name: self._read_mask(sample, name, locate, log) for name in self._decode.masks}
        canvases = [*typed.values(), *filter(typed_kind, map(sample.get, self._decode.boxes))]
        sizes = [mask.shape[-2:] for mask in masks.values()] + list(map(canvas_of, canvases))
        # A Map has seen the upright image, so only what comes from the source can be in doubt.
        given = self._decode.annotations if self._fused.decodes else "stored"
        drawn = drawn_on(origin, given, sizes)
        for name, mask in masks.items():
            with _field(sample, name):
                own = told_by_size(origin, mask.shape[-2:]) or drawn
                check_shape(mask, own or origin)
                if not own:
                    raise ambiguous(origin)
                sample[name] = move_planes(mask, self._mask_program, own, key, self._level)
        kept = self._move_boxes(sample, origin, drawn, key)
        if typed:
            self._move_typed(sample, typed, origin, drawn, key, kept)

    def _check_untold(self, values: list[tuple[Path, Any]], origin: _native.Origin) -> None:
        if not self._fused.moves and origin.orientation == 1:
            return
        if self._is_last:  # otherwise a Map may use a field that the user doesn't get
            values = [(path, value) for path, value in values if self._plan.hands_over(path[0])]
        for message in untold(values, self._decode, lambda: size_of(origin)):
            if self._fused.moves:
                raise SourceError(message)
            raise _native.SampleFailure(f"its EXIF orientation turns the photo, and {message}")

    def _read_mask(
        self, sample: Sample, name: str, locate: Callable[[str], Location], log: PillowLog
    ) -> Any:
        with _field(sample, name):
            start = perf_counter()
            mask = read_mask(sample[name], locate, self._decode.max_pixels)
            if not isinstance(sample[name], np.ndarray):
                log("mask", perf_counter() - start)
            return mask

    def _move_boxes(
        self, sample: Sample, origin: _native.Origin, drawn: _native.Origin | None, key: Key
    ) -> tuple[int, Indices] | None:
        """If it may have dropped some, returns how many there were, and which are left."""
        labelled = {name for getter in self._getters for name in label_fields(getter, sample)}
        labelled = {n for n in labelled - set(self._decode.boxes) if not typed_kind(sample.get(n))}
        self.lists |= labelled
        for name in labelled | ({"labels"} & sample.keys() if self._decode.boxes else set()):
            with _field(sample, name):
                sample[name] = read_labels(sample[name])
        form, outcome = self._decode.box_format if self._fused.decodes else "xyxy", None
        for name in self._decode.boxes:
            with _field(sample, name):
                boxes = read_boxes(sample[name], form, size_of(drawn or origin))
                if len(boxes) and not drawn:
                    raise ambiguous(origin)
                if typed_kind(sample[name]):
                    check_canvas(sample[name], drawn or origin)
                corners, kept = self._program.move_boxes(boxes, drawn or origin, key)
                sample[name] = corners.astype(np.float32).reshape(-1, 4)
                outcome = len(boxes), kept
            for labels in labelled:
                with _field(sample, labels):
                    sample[labels] = kept_labels(sample[labels], len(boxes), kept)
        return outcome if self._getters else None

    def _move_typed(
        self,
        sample: Sample,
        typed: dict[Path, Any],
        origin: _native.Origin,
        drawn: _native.Origin | None,
        key: Key,
        kept: tuple[int, Indices] | None,
    ) -> None:
        if self._has_views:
            raise SourceError(
                f"Views makes only images, and {described(next(iter(typed)))} would stay put: "
                "leave it out, or make it a plain tensor"
            )
        mover = TypedMover(self._fused, self._program, self._mask_program, key, self._level, kept)
        has_boxes = self._decode.boxes or "BoundingBoxes" in map(typed_kind, typed.values())
        if has_boxes:
            self.lists.add("labels")
        for path, value in typed.items():
            with _field(sample, *path):
                if not (own := told_by_size(origin, canvas_of(value)) or drawn):
                    raise ambiguous(origin)
                moved = mover.move(value, own)
            if len(path) == 1:
                kind = typed_kind(value)
                is_stack = kind == "Mask" and value.ndim > 2 and has_boxes
                if self._ragged or is_stack or kind in ("BoundingBoxes", "KeyPoints"):
                    self.lists.add(path[0])
                if self._is_last and not str(moved.dtype).endswith("bfloat16"):
                    moved = np.asarray(moved)
            sample[path[0]] = replaced(sample[path[0]], path[1:], moved)


@contextmanager
def _field(sample: Sample, *path: Any) -> Iterator[None]:
    """Has errors name the field."""
    if path[0] not in sample:
        raise _native.SampleFailure(f"it has no field {path[0]!r}, only {list(sample)}")
    try:
        yield
    except (_native.SampleFailure, ValueError) as failure:
        raise _native.SampleFailure(f"its {described(path)}: {failure}") from None
