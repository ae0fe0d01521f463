"""Reads boxes, and finds the labels that go with them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._sources.base import Indices, Sample

Labels = NDArray[Any] | list[Any]

_FORMS = {
    "xyxy": "(left, top, right, bottom)",
    "xywh": "(left, top, width, height)",
    "cxcywh": "(centre's x, centre's y, width, height)",
}
_MOST_RELATIVE = 1.5  # a box from 0 to 1 may overhang its image


def read_boxes(stored: Any, box_format: str | None, size: tuple[int, ...]) -> NDArray[np.float64]:
    """Returns (K, 4) corners in pixels, for an image of `size`.

    The numbers may lie end to end, or be JSON, as in a CSV file's cell. torchvision's boxes know
    their own format.
    """
    box_format = getattr(getattr(stored, "format", None), "name", "").lower() or box_format
    form = (box_format or "xyxy").removeprefix("relative_")
    if form not in _FORMS:
        raise _native.SampleFailure(f"its format is {form.upper()}: rotated boxes can't be moved")
    numbers = _read_numbers(stored, _FORMS[form])
    given = numbers.astype(np.float64)
    if box_format is None and numbers.dtype.kind not in "iu" and _look_relative(given, size):
        raise _native.SampleFailure(
            f"the box {given[0].tolist()} looks like fractions of the image: say which it is with "
            'Decode(box_format=...), such as "relative_xyxy", or "xyxy" for pixels'
        )
    first, second = given[:, :2], given[:, 2:]
    low = first - second / 2 if form == "cxcywh" else first
    boxes = np.hstack([low, second if form == "xyxy" else low + second])
    sound = np.isfinite(boxes).all(1) & (boxes[:, :2] <= boxes[:, 2:]).all(1)
    if not sound.all():
        advice = ': for another format, pass Decode(box_format=...), such as "xywh" for COCO\'s'
        raise _native.SampleFailure(
            f"the box {given[~sound][0].tolist()} is not {_FORMS[form]}{advice * (not box_format)}"
        )
    return boxes * np.tile(size[::-1], 2) if (box_format or "").startswith("relative_") else boxes


def _read_numbers(stored: Any, form: str) -> NDArray[Any]:
    try:
        boxes = np.asarray(from_text(stored))
        boxes = boxes if boxes.dtype.kind in "iu" else boxes.astype(np.float64)
    except (TypeError, ValueError):
        boxes = np.array(np.nan)
    if boxes.size % 4 or (boxes.size and boxes.shape[1:] not in ((), (4,))):
        found = f"of shape {boxes.shape}" if boxes.ndim else repr(stored)[:80]
        raise _native.SampleFailure(f"it must be boxes of {form}, not {found}")
    return boxes.reshape(-1, 4)


def _look_relative(boxes: NDArray[np.float64], size: tuple[int, ...]) -> bool:
    is_padding = (boxes == boxes[:, :1].round()).all(1)  # such as a row of zeros, or of -1
    return max(size) > 1 and bool(0 < boxes[~is_padding].max(initial=0) <= _MOST_RELATIVE)


def from_text(stored: Any) -> Any:
    return json.loads(stored.strip() or "[]") if isinstance(stored, str) else stored


def label_fields(getter: Any, sample: Sample) -> Iterator[str]:
    """See `SanitizeBoundingBoxes.labels_getter`."""
    if getter == "default":
        names = [name for name in sample if "label" in name.lower()]
        if not names:
            raise _native.SampleFailure(
                f"none of {list(sample)} looks like the boxes' labels: give SanitizeBoundingBoxes "
                "their name as labels_getter=, or None"
            )
        yield min(names, key=lambda name: name.lower() != "labels")
    elif callable(getter):
        picked = getter(sample)
        names = [name for name, value in sample.items() if value is picked]
        for labels in () if names or picked is None else picked:
            names += [name for name, value in sample.items() if value is labels][:1] or [""]
        if "" in names:
            raise _native.SampleFailure("labels_getter must return the values of fields, uncopied")
        yield from names
    else:
        yield from getter or ()


def read_labels(stored: Any) -> Labels:
    """A new array of numbers, or else a list. An empty list counts as one of integers."""
    is_json = isinstance(stored, str) and stored.lstrip()[:1] in ("", "[")
    given = from_text(stored) if is_json else stored
    if isinstance(given, list | tuple) and not given:
        return np.zeros(0, np.int64)
    labels = np.atleast_1d(given).copy()
    return labels if labels.dtype.kind in "biuf" else labels.tolist()


def kept_labels(labels: Labels, boxes: int, kept: Indices) -> Labels:
    if len(labels) != boxes:
        raise _native.SampleFailure(f"it has {len(labels)} labels for {boxes} boxes")
    return [labels[n] for n in kept] if isinstance(labels, list) else labels[kept]
