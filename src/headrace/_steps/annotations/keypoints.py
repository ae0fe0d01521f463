"""Passes keypoints to the engine and back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._errors import SourceError
from .boxes import from_text

_MOST_RELATIVE = 1.5  # as for boxes, in native/plan/annotations.cpp


def read_keypoints(stored: Any, box_count: int) -> NDArray[np.float64]:
    """Points along the last axis, as (x, y) or (x, y, visibility). They may lie end to end."""
    try:
        points = np.array(from_text(stored), np.float64)
    except (TypeError, ValueError):
        points = np.array(np.nan)
    if points.ndim == 1 and box_count and points.size and points.size % box_count == 0:
        points = points.reshape(box_count, -1)
    length = points.shape[-1] if points.ndim else 1
    if length in (2, 3):
        return np.atleast_2d(points)
    if points.ndim in (1, 2) and not points.size:
        return np.zeros((len(points), length // 3, 3))
    widths = [width for width in (2, 3) if length % width == 0 and points.ndim <= 2]
    if len(widths) == 1:
        return points.reshape(*points.shape[:-1], -1, widths[0])
    found = f"of shape {points.shape}" if points.ndim else repr(stored)[:80]
    advice = ", which may be either: reshape it in a Map(decode=False)" * bool(widths)
    raise _native.SampleFailure(
        f"it must be points of (x, y) or (x, y, visibility), not {found}{advice}"
    )


def give_keypoints(field: _native.Field, points: NDArray[Any], box_format: str | None) -> None:
    """They are fractions of the image if boxes are."""
    places = np.ascontiguousarray(points[..., :2])
    is_relative = bool(box_format and box_format.startswith("relative_"))
    largest = np.fmax.reduce(places, None, initial=0)
    if is_relative and largest > _MOST_RELATIVE:
        raise _native.SampleFailure(
            f"it has the coordinate {largest:g}, but box_format={box_format!r} says that keypoints "
            "are fractions of the image: give them and the boxes the same unit"
        )
    if not box_format and 0 < largest <= _MOST_RELATIVE and np.any(places % 1):
        raise _native.SampleFailure(
            "its points look like fractions of the image: say which they are with "
            'Decode(box_format=...), such as "relative_xyxy", or "xyxy" for pixels'
        )
    field.set_numbers(places, None, is_relative, False)


def as_keypoints(
    result: Any, given: NDArray[Any], partners: tuple[int, ...] | None
) -> NDArray[Any]:
    """`partners` has the keypoint that takes each one's place in a mirror image."""
    places, inside, is_mirrored = result
    points = given.astype(np.float32)
    points[..., :2] = places.reshape(*given.shape[:-1], 2)
    if given.shape[-1] == 3:
        has_left = np.ones(given.size // 3, bool)
        has_left[inside] = False
        points[has_left.reshape(given.shape[:-1]), 2] = 0
        points[~given.any(-1)] = 0  # COCO's mark for a point that was not labelled
    if not (is_mirrored and points.size) or partners == ():
        return points
    if partners is None:
        raise SourceError(
            "a flip must exchange left and right keypoints, but the file's categories name them in "
            "different orders, or name too few or too many: mend their names, or flip in a Map"
        )
    if len(partners) != points.shape[-2]:
        raise SourceError(
            f"a flip must exchange the left and right of the source's {len(partners)} keypoints, "
            f"but a Map has left {points.shape[-2]}: put that Map after the flips"
        )
    return points.take(partners, -2)
