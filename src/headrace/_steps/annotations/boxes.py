"""Reads boxes, and finds the labels that go with them."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._sources.base import Sample

Labels = NDArray[Any] | list[Any]

_FORMS = {
    "xyxy": "(left, top, right, bottom)",
    "xywh": "(left, top, width, height)",
    "cxcywh": "(centre's x, centre's y, width, height)",
}
_NATIVE_FORMS = {form: _native.BoxFormat[form] for form in _FORMS}


def give_boxes(field: _native.Field, stored: Any, box_format: str | None) -> int:
    """Gives the engine a field's boxes, and returns how many there are.

    The numbers may lie end to end, or be JSON, as in a CSV file's cell. torchvision's boxes know
    their own format.
    """
    box_format = getattr(getattr(stored, "format", None), "name", "").lower() or box_format
    form = (box_format or "xyxy").removeprefix("relative_")
    if form not in _FORMS:
        raise _native.SampleFailure(f"its format is {form.upper()}: rotated boxes can't be moved")
    numbers = _read_numbers(stored, _FORMS[form])
    field.set_numbers(
        np.ascontiguousarray(numbers, np.float64),
        _NATIVE_FORMS[form] if box_format else None,
        box_format not in (None, form),
        numbers.dtype.kind in "iu",
    )
    return numbers.size // 4


def as_boxes(result: Any) -> NDArray[np.float32]:
    """The (K, 4) corners of the boxes that are left."""
    return np.reshape(result[0], (-1, 4))


def _read_numbers(stored: Any, form: str) -> NDArray[Any]:
    try:
        boxes = np.asarray(from_text(stored))
        boxes = boxes if boxes.dtype.kind in "iuf" else boxes.astype(np.float64)
    except (TypeError, ValueError):
        boxes = np.array(np.nan)
    if boxes.size % 4 or (boxes.size and boxes.shape[1:] not in ((), (4,))):
        found = f"of shape {boxes.shape}" if boxes.ndim else repr(stored)[:80]
        raise _native.SampleFailure(f"it must be boxes of {form}, not {found}")
    return boxes


def from_text(stored: Any) -> Any:
    return json.loads(stored.strip() or "[]") if isinstance(stored, str) else stored


def label_fields(getter: Any, fields: Sample, sample: Sample | None = None) -> Iterator[str]:
    """The names among `fields` that `SanitizeBoundingBoxes.labels_getter` selects.

    Those are a sample, or a dict within `sample`.
    """
    if getter == "default":
        names = [name for name in fields if "label" in str(name).lower()]
        if not names:
            raise _native.SampleFailure(
                f"none of {list(fields)} looks like the boxes' labels: give SanitizeBoundingBoxes "
                "their name as labels_getter=, or None"
            )
        yield min(names, key=lambda name: name.lower() != "labels")
    elif callable(getter):
        picked = getter(sample or fields)
        names = [name for name, value in fields.items() if value is picked]
        for labels in () if names or picked is None else picked:
            names += [name for name, value in fields.items() if value is labels][:1] or [""]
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
