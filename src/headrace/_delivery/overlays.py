"""Finds a sample's masks, boxes and keypoints, and draws them over its image for a preview."""

import colorsys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from .._steps import Decode
from .._steps.annotations.nested import typed_kind, walk

SMALLEST_SIDE, _LARGEST_SIDE = 128, 320  # of an image's longer side, as it is shown

_GOLDEN_RATIO = 0.618  # hues this far apart keep neighbouring numbers distinct
_COLOURS = 255 * np.array([colorsys.hsv_to_rgb(n * _GOLDEN_RATIO % 1, 0.9, 1) for n in range(256)])
_IGNORED = 255
_POINT_RADIUS = 2.5


@dataclass
class Overlays:
    """A Map may have given these any form. What can't be drawn is left out."""

    masks: list[NDArray[Any]] = field(default_factory=list)
    boxes: list[NDArray[Any]] = field(default_factory=list)
    keypoints: list[NDArray[Any]] = field(default_factory=list)
    names: list[str] = field(default_factory=list)  # of the first field's boxes


def on_host(value: Any) -> NDArray[Any]:
    if hasattr(value, "is_floating_point"):  # torch's
        value = (value.float() if value.is_floating_point() else value).cpu()
    return np.asarray(value)


def printable(text: str) -> str:
    """The font has little beyond ASCII."""
    return " ".join(text[:200].split()).encode("ascii", "backslashreplace").decode()


def label_name(label: object, classes: Any) -> Any:
    """The label itself if it has no name."""
    known = classes if isinstance(classes, Mapping) else range(len(classes))
    return (type(label) is int and label in known and classes[label]) or label


def find_overlays(fields: Mapping[str, Any], decode: Decode, classes: Any) -> Overlays:
    """Of the fields that `decode` names, and the `tv_tensors` in a dict such as a target."""
    found, values = Overlays(), list(walk(fields))
    for kind, named, arrays in (
        ("Mask", decode.masks, found.masks),
        ("BoundingBoxes", decode.boxes, found.boxes),
        ("KeyPoints", decode.keypoints, found.keypoints),
    ):
        arrays += [on_host(fields[name]) for name in named if name in fields]
        arrays += [
            on_host(value) for path, value in values if path[1:] and typed_kind(value) == kind
        ]
    labels = {path[-1]: value for path, value in values if not isinstance(value, dict)}
    listed = labels.get("labels", labels.get("label"))
    listed = on_host(listed).tolist() if getattr(listed, "ndim", 0) == 1 else listed
    if found.boxes and isinstance(listed, list) and found.boxes[0].shape == (len(listed), 4):
        found.names = [str(label_name(label, classes)) for label in listed]
    return found


def overlaid(levels: NDArray[Any], overlays: Overlays, frame: int | None) -> Image.Image:
    """`frame` is for a clip, whose stacks have a mask for each frame and not for each instance."""
    for mask in overlays.masks:
        is_of_frames = mask.ndim == 3 and frame is not None and frame < len(mask)
        levels = _tinted(levels, mask[frame] if is_of_frames else mask)
    image = Image.fromarray(levels.round().astype(np.uint8))
    scale = np.clip(max(image.size), SMALLEST_SIDE, _LARGEST_SIDE) / max(image.size)
    image = image.resize(
        (max(round(image.width * scale), 1), max(round(image.height * scale), 1)),
        Image.Resampling.NEAREST if scale > 1 else Image.Resampling.BILINEAR,
    )
    for number, boxes in enumerate(overlays.boxes):
        if boxes.shape[1:] == (4,):
            corners = np.sort(boxes.reshape(-1, 2, 2) * scale, 1).reshape(-1, 4).tolist()
            _draw_boxes(image, corners, [] if number else overlays.names)
    for points in overlays.keypoints:
        if points.shape[-1:] in ((2,), (3,)):
            _draw_points(image, points.reshape(-1, points.shape[-1]).tolist(), scale)
    return image


def _tinted(levels: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
    if mask.dtype.kind == "f" and not np.all(np.isfinite(mask) & (mask == mask.round())):
        return levels  # it has depths, not classes
    if mask.ndim == 3 and len(mask):  # where instances overlap, the smallest is shown
        order = np.argsort((mask != 0).sum((1, 2)), kind="stable")
        covers = mask[order] != 0
        mask = (order[covers.argmax(0)] % (_IGNORED - 1) + 1) * covers.any(0)
    if mask.shape != levels.shape[:2]:
        return levels
    tint = np.where((mask == _IGNORED)[..., None], 255, _COLOURS[mask.astype(int) % 256])
    return np.where((mask != 0)[..., None], (levels + tint) / 2, levels)


def _draw_boxes(image: Image.Image, corners: list[list[float]], names: list[str]) -> None:
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(10)
    for box in corners:
        draw.rectangle(box, outline="yellow", width=2)
    for (left, top, right, bottom), name in zip(corners, map(printable, names), strict=False):
        if left < right and top < bottom:  # or else it has left the image
            _, _, width, height = font.getbbox(name)
            x, y = max(min(left, image.width - width - 2), 0), max(top - height, 0)
            draw.rectangle((x, y, x + width + 2, y + height), "yellow")
            draw.text((x + 1, y - 1), name, "black", font)


def _draw_points(image: Image.Image, points: list[list[float]], scale: float) -> None:
    """In COCO, a visibility of 0 is for no point at all, and 1 for one that is covered."""
    draw = ImageDraw.Draw(image)
    for x, y, *visibility in points:
        if visibility != [0] and np.isfinite([x, y]).all():
            colour = "blue" if visibility == [1] else "red"
            draw.circle((x * scale, y * scale), _POINT_RADIUS, colour, "white")
