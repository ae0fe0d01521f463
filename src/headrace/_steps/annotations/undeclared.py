"""Finds annotations that `Decode` was not told of, which would not follow their image."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from numbers import Number
from typing import Any

from PIL import Image

from .. import Decode
from .nested import Path, described, typed_kind

Size = tuple[int, ...]

_KINDS = {
    **dict.fromkeys(("boxes", "bbox", "bboxes", "bndbox", "bounding_box"), "boxes"),
    **dict.fromkeys(("mask", "masks", "seg", "segmentation", "segmentation_mask"), "mask"),
    **dict.fromkeys(("instance_masks", "depth", "depth_map", "conditioning_image"), "mask"),
    "keypoints": "keypoints",
    # These names usually hold class numbers. As for all masks, `_is_mask` checks the value.
    **dict.fromkeys(("label", "labels", "target", "annotation"), "mask"),
}
_MEMBER_EXTENSIONS = ("json", "npy", "png", "tif", "tiff")  # as in a WebDataset's "seg.png"
_IMAGE_EXTENSIONS = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".gif", ".bmp")
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"GIF8")
_WITHIN = ". Decode takes whole fields, so first move it to a field in a Map(decode=False)"


def may_be_annotation(path: Path, value: Any) -> bool:
    return bool(_kind_by_name(path[-1])) and not isinstance(value, Number)


def undeclared(
    values: Iterable[tuple[Path, Any]], decode: Decode, size: Size | None = None
) -> Iterator[str]:
    """A message for each undeclared field. Pixels are a mask only if of the image's `size`."""
    for path, value in values:
        if not may_be_annotation(path, value) or path[0] in decode._fields:
            continue
        if typed_kind(value[0] if isinstance(value, list) and value else value):
            continue
        if (kind := _kind_by_name(path[-1])) == "mask" and not _is_mask(value, size):
            continue
        # Without their numbers, so that a list's items give one message.
        subject = described(tuple(0 if isinstance(key, int) else key for key in path))
        within = _WITHIN * (len(path) > 1)
        if kind == "boxes":
            yield (
                f"the boxes in {subject} would not follow the image, because their format is "
                "unknown: name them with Decode(boxes=..., box_format=...), or else leave them out "
                f"or rename them, with the source's fields= or in your data set{within}"
            )
        elif kind == "keypoints":
            yield (
                f"the keypoints in {subject} would not follow the image: name them with "
                f"Decode(keypoints=...), or else leave them out or rename them{within}"
            )
        else:
            yield (
                f"the mask in {subject} would not follow the image: name it with "
                f"Decode(masks=...), or with images=... if it is a picture, or else leave it out "
                f"or rename it{within}"
            )


@functools.lru_cache(4096)
def _kind_by_name(key: object) -> str:
    *others, last = re.split(r"[/.]", str(key).lower())
    return _KINDS.get(others[-1] if others and last in _MEMBER_EXTENSIONS else last, "")


def _is_mask(value: Any, size: Size | None) -> bool:
    if isinstance(value, str | os.PathLike):
        return str(value).lower().endswith(_IMAGE_EXTENSIONS)
    if isinstance(value, bytes | memoryview):
        return bytes(value[:4]).startswith(_IMAGE_SIGNATURES)
    shape = value.size[::-1] if isinstance(value, Image.Image) else getattr(value, "shape", ())
    return len(shape) > 1 and size in (shape[:2], shape[-2:])
