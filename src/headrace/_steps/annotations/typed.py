"""Moves the `tv_tensors` that `Decode` does not name. Their classes say what they are."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import _native
from ..._sources.base import Indices
from ..fused import FusedSteps
from .boxes import read_boxes
from .masks import move_planes, native_type
from .nested import typed_kind
from .orientation import size_of


def canvas_of(value: Any) -> tuple[int, ...]:
    """The (H, W) of the image that it was made for."""
    return tuple(getattr(value, "canvas_size", None) or value.shape[-2:])


def check_canvas(value: Any, origin: _native.Origin) -> None:
    if canvas_of(value) != size_of(origin):
        raise _native.SampleFailure(
            f"it is for an image of size {canvas_of(value)}, but the image's is {size_of(origin)}"
        )


@dataclass(frozen=True)
class TypedMover:
    """For one sample. Each result keeps its class, so that a later pass knows it again."""

    fused: FusedSteps
    program: _native.Program
    mask_program: _native.Program
    key: tuple[int, int, int]
    level: str
    kept: tuple[int, Indices] | None  # how many boxes there were, and which of them are left

    def move(self, value: Any, origin: _native.Origin) -> Any:
        movers: dict[str, Callable[[Any, _native.Origin], Any]] = {
            "BoundingBoxes": self._boxes,
            "KeyPoints": self._points,
            "Mask": self._mask,
            "Image": self._image,
            "Video": self._image,
        }
        if (kind := typed_kind(value)) not in movers:
            raise _native.SampleFailure(f"a {kind} can't be moved: make it a plain tensor")
        check_canvas(value, origin)
        return movers[kind](value, origin)

    def _boxes(self, value: Any, origin: _native.Origin) -> Any:
        boxes = read_boxes(value, None, size_of(origin))
        corners, kept = self.program.move_boxes(boxes, origin, self.key)
        if len(kept) != len(boxes):
            raise _native.SampleFailure("SanitizeBoundingBoxes takes only one field of boxes")
        size = self.program.movement(origin, self.key)[1]
        moved = corners.astype(np.float32).reshape(-1, 4)
        return _types().BoundingBoxes(moved, format="XYXY", canvas_size=size)

    def _points(self, value: Any, origin: _native.Origin) -> Any:
        flat, size = self.program.movement(origin, self.key)
        matrix = flat.reshape(2, 3)
        points = np.asarray(value) @ matrix[:, :2].T + matrix[:, 2]
        return _types().KeyPoints(self._of_kept_boxes(points.astype(np.float32)), canvas_size=size)

    def _mask(self, value: Any, origin: _native.Origin) -> Any:
        given = np.asarray(value)
        count = int(np.prod(given.shape[:-2]))
        planes = (
            given.reshape(count, *given.shape[-2:]) if count else np.zeros(canvas_of(value), "u1")
        )
        moved = move_planes(native_type(planes), self.mask_program, origin, self.key, self.level)
        masks = moved.ravel()[: moved.size * bool(count)].reshape(
            *given.shape[:-2], *moved.shape[-2:]
        )
        return _types().Mask(self._of_kept_boxes(masks).astype(given.dtype, copy=False))

    def _image(self, value: Any, origin: _native.Origin) -> Any:
        torch = sys.modules["torch"]
        if value.dtype != torch.uint8 or value.ndim > 4 or value.shape[-3] not in (1, 3):
            raise _native.SampleFailure(
                "only uint8 grey or RGB can follow the image: make it a plain tensor to leave it"
            )
        pixels = np.moveaxis(np.asarray(value), -3, -1)
        data, shape, _ = self.program.run(pixels, origin.orientation, self.key, self.level)
        made = torch.from_numpy(data).view(getattr(torch, self.fused.views[0].dtype))
        return type(value)(made.reshape(shape).movedim(-1, -3))

    def _of_kept_boxes(self, stack: Any) -> Any:
        """A stack with an entry for each box loses those whose boxes were dropped."""
        is_per_box = self.kept and stack.ndim > 2 and len(stack) == self.kept[0]
        return stack[self.kept[1]] if self.kept and is_per_box else stack


def _types() -> Any:
    return sys.modules["torchvision.tv_tensors"]
