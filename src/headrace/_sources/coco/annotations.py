"""Gathers a file's annotations into flat arrays, one at a time, as the JSON parser meets them."""

import json
import math
from array import array
from collections import defaultdict
from typing import Any

import numpy as np

from ... import _native
from ..instances import InstanceMasks

_LARGEST = 1e30  # of a box's numbers; a comparison with it also finds NaN
_NO_BOX = [math.nan] * 4
_BAD_VALUE = (TypeError, ValueError, OverflowError, KeyError, _native.SampleFailure)
_FLAGS = {None: 0, 0: 0, 1: 1, "": 0, "0": 0, "1": 1, "false": 0, "true": 1}


class Row(int):
    """Stands for an annotation in the parsed file: its row in the arrays."""

    __slots__ = ()


class Annotations:
    """Every annotation has a row. A bad value is noted in `faults`, and fails only its image."""

    def __init__(self, with_masks: bool) -> None:
        self._with_masks = with_masks
        self.image_ids: list[Any] = []
        self.instances = array("q")  # the rows that are more than a caption
        self.captions: dict[int, str] = {}
        self.boxes, self.area = array("d"), array("d")  # NaN where there is none
        self.labels, self.iscrowd = array("q"), array("b")
        self.keypoints, self.keypoint_ends = array("f"), array("q")
        # Each row has some polygons, and each polygon some coordinates.
        self.coordinates, self.coordinate_ends = array("d"), array("q")
        self.polygon_ends = array("q")
        self.codes: dict[int, str] = {}  # run-length codes, as JSON
        self.found: set[str] = set()  # the fields that any annotation has a value for
        self.faults: defaultdict[str, dict[int, str]] = defaultdict(dict)

    def take(self, entry: dict[str, Any]) -> Any:
        """The parser's hook for every object. Millions of numbers thus never exist at once."""
        is_annotation = "image_id" in entry and "file_name" not in entry and "coco_url" not in entry
        return self.add(entry) if is_annotation else entry

    def add(self, entry: dict[str, Any]) -> Row:
        row, get = len(self.image_ids), entry.get
        self.image_ids.append(entry["image_id"])
        box, label, segmentation = get("bbox"), get("category_id"), get("segmentation")
        if box or segmentation or label is not None or get("keypoints"):
            self.instances.append(row)
        elif "caption" not in entry:
            self.faults["all"][row] = _about(entry, "has no bbox, category_id or caption")
        if "caption" in entry:
            self._add_caption(row, entry)
        if segmentation:
            self.found.add("masks")
            if self._with_masks:
                self._add_mask(row, entry)
        self.polygon_ends.append(len(self.coordinate_ends))
        if get("keypoints"):
            self._add_keypoints(row, entry)
        self.keypoint_ends.append(len(self.keypoints))
        self._add_box(row, entry)
        self._add_numbers(row, entry)
        return Row(row)

    def _refuse(self, field: str, row: int, entry: dict[str, Any], key: str, wanted: str) -> None:
        found = f"has the {key} {_shown(entry[key])}" if key in entry else f"has no {key}"
        self.faults[field][row] = _about(entry, f"{found}, which must be {wanted}")

    def _add_caption(self, row: int, entry: dict[str, Any]) -> None:
        self.found.add("captions")
        if isinstance(entry["caption"], str):
            self.captions[row] = entry["caption"]
        else:
            self._refuse("captions", row, entry, "caption", "text")

    def _add_box(self, row: int, entry: dict[str, Any]) -> None:
        box, start = entry.get("bbox"), 4 * row
        try:
            if box := box or _around(entry.get("segmentation")):
                self.found.add("boxes")
                if _extend(self.boxes, box) == 4 and abs(sum(self.boxes[start:])) < _LARGEST:
                    return
        except _BAD_VALUE:
            pass
        del self.boxes[start:]
        self.boxes.fromlist(_NO_BOX)
        if self.instances and self.instances[-1] == row:
            self._refuse("boxes", row, entry, "bbox", "[left, top, width, height]")

    def _add_numbers(self, row: int, entry: dict[str, Any]) -> None:
        label, crowd, area = entry.get("category_id"), entry.get("iscrowd"), entry.get("area")
        try:
            self.labels.append(label if type(label) is int else whole_number(label))
            self.found.add("labels")
        except _BAD_VALUE:
            self.labels.append(0)
            if label is not None:
                self.found.add("labels")
            if self.instances and self.instances[-1] == row:
                self._refuse("labels", row, entry, "category_id", "an integer")
        if crowd is not None:
            self.found.add("iscrowd")
        try:
            self.iscrowd.append(_FLAGS[crowd.strip().lower() if type(crowd) is str else crowd])
        except _BAD_VALUE:
            self.iscrowd.append(0)
            self._refuse("iscrowd", row, entry, "iscrowd", "0 or 1")
        if area is None or area == "":
            self.area.append(math.nan)
            return
        self.found.add("area")
        try:
            self.area.append(float(area))
        except _BAD_VALUE:
            self.area.append(math.nan)
            self._refuse("area", row, entry, "area", "a number")

    def _add_keypoints(self, row: int, entry: dict[str, Any]) -> None:
        self.found.add("keypoints")
        start = len(self.keypoints)
        try:
            if _extend(self.keypoints, entry["keypoints"]) % 3 == 0:
                return
        except _BAD_VALUE:
            pass
        del self.keypoints[start:]
        self._refuse("keypoints", row, entry, "keypoints", "x, y and visibility for each point")

    def _add_mask(self, row: int, entry: dict[str, Any]) -> None:
        segmentation, ends = entry["segmentation"], self.coordinate_ends
        try:
            if type(segmentation) is dict:
                self.codes[row] = json.dumps(_code(segmentation), separators=(",", ":"))
                return
            for polygon in _polygons(segmentation):
                if _extend(self.coordinates, polygon) % 2:
                    raise ValueError
                ends.append(len(self.coordinates))
        except _BAD_VALUE:
            del self.coordinates[ends[-1] if ends else 0 :]
            wanted = 'polygons of x, y, x, y..., or a run-length code of "size" and "counts"'
            self._refuse("masks", row, entry, "segmentation", wanted)


def whole_number(value: Any) -> int:
    """Exports write 3 as "3" or 3.0 too."""
    if type(value) is int or (type(value) is str and value.strip().isdecimal()):
        return int(value)
    if isinstance(value, bool) or not float(value).is_integer():
        raise ValueError(value)
    return int(float(value))


def _extend(numbers: "array[float]", values: Any) -> int:
    """Appends the values, which may be text or in pairs or triples, and returns their count."""
    start = len(numbers)
    try:
        numbers.fromlist(values)
    except TypeError:
        if type(values) is not list:
            raise
        numbers.fromlist(list(map(float, np.array(values, object).ravel().tolist())))
    return len(numbers) - start


def _polygons(segmentation: Any) -> list[Any]:
    """Some tools leave out the list around a lone polygon, or make a list of its points."""
    if type(segmentation) is not list:
        raise TypeError(segmentation)
    first = segmentation[0]
    if type(first) is not list or (len(first) == 2 and {*map(len, segmentation)} == {2}):
        return [segmentation]
    return segmentation


def _code(segmentation: dict[str, Any]) -> dict[str, Any]:
    height, width = map(whole_number, segmentation["size"])
    counts = segmentation["counts"]
    if type(counts) is not str and {*map(type, counts)} != {int}:
        counts = list(map(whole_number, counts))
    return {"size": [height, width], "counts": counts}


def _around(segmentation: Any) -> list[float] | None:
    """The box around a segmentation, for an annotation that has no box of its own."""
    if not segmentation:
        return None
    if type(segmentation) is dict:
        code = _code(segmentation)
        [mask] = np.asarray(InstanceMasks(tuple(code["size"]), [code]))
        xs, ys = (np.flatnonzero(mask.any(axis)).tolist() for axis in (0, 1))
        return [xs[0], ys[0], xs[-1] + 1 - xs[0], ys[-1] + 1 - ys[0]] if xs else [0, 0, 0, 0]
    numbers = array("d")
    for polygon in _polygons(segmentation):
        _extend(numbers, polygon)
    left, top = min(numbers[::2]), min(numbers[1::2])
    return [left, top, max(numbers[::2]) - left, max(numbers[1::2]) - top]


def _about(entry: dict[str, Any], fault: str) -> str:
    subject = f"annotation {_shown(entry['id'])}" if "id" in entry else "an annotation"
    return f"{subject} {fault}"


def _shown(value: object) -> str:
    text = json.dumps(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
