"""The `tv_tensors` that `Decode` does not name. Their classes say what they are."""

import math
import sys
from typing import Any

import numpy as np

from ... import _native
from ..._native import FieldKind
from ..decoding.floats import float_array
from ..fused import FusedSteps
from .boxes import as_boxes, give_boxes
from .instances import Kept
from .masks import as_mask, as_pixels, native_type
from .nested import UndrawnMask, typed_kind


def add_typed(
    task: _native.Task, name: str, value: Any, fused: FusedSteps, only_if_rotated: bool
) -> Any:
    """Returns the array that the task borrows, if any."""
    kind, borrowed = typed_kind(value), None
    canvas = tuple(getattr(value, "canvas_size", None) or value.shape[-2:])
    if kind == "BoundingBoxes":
        give_boxes(field := task.add_field(name, FieldKind.boxes, canvas), value, None)
    elif kind == "KeyPoints":
        field = task.add_field(name, FieldKind.keypoints, canvas)
        field.set_numbers(np.ascontiguousarray(value, np.float64), None, False, False)
    elif type(value) is UndrawnMask and len(value):
        (field := task.add_field(name, FieldKind.mask, canvas)).set_instances(value.to_native())
    elif kind == "Mask":
        borrowed = as_pixels(native_type(_planes(value)))
        (field := task.add_field(name, FieldKind.mask, canvas)).set_array(borrowed, 1)
    elif kind not in ("Image", "Video"):
        raise _native.SampleFailure(f"a {kind} can't be moved: make it a plain tensor")
    elif fused.decode._as_floats:
        borrowed = float_array(value, fused)
        (field := task.add_field(name, FieldKind.image, canvas)).set_array(borrowed, 1)
    elif str(value.dtype) != "torch.uint8" or value.ndim > 4 or value.shape[-3] not in (1, 3):
        raise _native.SampleFailure(
            "only uint8 grey or RGB can follow an 8-bit image: make it a plain tensor to leave it, "
            'or pass Decode(dtype="float32")'
        )
    else:
        borrowed = np.moveaxis(np.asarray(value), -3, -1)
        (field := task.add_field(name, FieldKind.image, canvas)).set_array(borrowed, 1)
    field.is_stack = kind == "Mask" and len(value.shape) == 3 and len(value) > 0
    field.only_if_rotated = only_if_rotated and type(value) is not UndrawnMask
    return borrowed


def _planes(mask: Any) -> Any:
    """An empty stack is sent as one plane, so that its size still changes."""
    given, count = np.asarray(mask), math.prod(mask.shape[:-2])
    if not count:
        return np.zeros(mask.shape[-2:], given.dtype)
    return given.reshape(count, *mask.shape[-2:])


def as_typed(
    result: Any,
    value: Any,
    size: tuple[int, int],
    dtype: str,
    channels_first: bool,
    kept: Kept | None,
) -> Any:
    """The result keeps the value's class, so that the steps after a Map know it again."""
    types, kind = sys.modules["torchvision.tv_tensors"], typed_kind(value)

    def of_kept_boxes(stack: Any) -> Any:
        """A stack with an entry for each box loses those whose boxes were dropped."""
        if kept and stack.ndim > 2 and len(stack) == kept.before:
            return kept.of(stack, "entries")
        return stack

    if kind == "BoundingBoxes":
        return types.BoundingBoxes(as_boxes(result), format="XYXY", canvas_size=size)
    if kind == "KeyPoints":
        return types.KeyPoints(of_kept_boxes(result[0].reshape(value.shape)), canvas_size=size)
    if kind == "Mask":
        masks = as_mask(result) if result and all(value.shape) else np.zeros(0)
        # The engine has dropped the instances of a plain stack already.
        masks = masks.reshape(*((-1,) if len(value.shape) == 3 else value.shape[:-2]), *size)
        own_type = np.uint8 if type(value) is UndrawnMask else np.asarray(value).dtype
        return types.Mask(of_kept_boxes(masks).astype(own_type, copy=False))
    torch = sys.modules["torch"]
    pixels = torch.from_numpy(result[0]).view(getattr(torch, dtype))
    if channels_first:
        return type(value)(pixels.reshape(*result[1][:-3], -1, *size))
    return type(value)(pixels.reshape(result[1]).movedim(-1, -3))
