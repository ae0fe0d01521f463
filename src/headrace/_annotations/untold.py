"""Finds boxes and masks that `Decode` was not told of, which would not follow their image."""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from .._steps import Decode
from .nested import Path, described, typed_kind

_WITHIN = ". Decode takes a whole field, so first make it one, with fields= or a Map(decode=False)"


def untold(
    values: Iterable[tuple[Path, Any]], decode: Decode, size: tuple[int, ...] | None = None
) -> Iterator[str]:
    """A message for each. An array counts as a mask only if it has the image's `size`."""
    for path, value in values:
        kind = _kind_by_name(path[-1])
        if not kind or path[0] in (*decode.boxes, *decode.masks) or typed_kind(value):
            continue
        if isinstance(value, list) and value and typed_kind(value[0]):
            continue
        # Without their numbers, so that a list's items give one message.
        subject = described(tuple(0 if isinstance(key, int) else key for key in path))
        within = _WITHIN * (len(path) > 1)
        if kind == "boxes":
            yield (
                f"the boxes in {subject} would not follow the image, because their format is "
                "unknown: name them with Decode(boxes=..., box_format=...), or else leave them out "
                f"or rename them, as the source's fields= can{within}"
            )
        elif size and size in _sizes(value):
            yield (
                f"the mask in {subject} would not follow the image: name it with "
                f"Decode(masks=...), or else leave it out or rename it{within}"
            )


@functools.lru_cache(4096)
def _kind_by_name(key: object) -> str:
    last = re.split(r"[/.]", str(key).lower())[-1]
    return "boxes" if last in ("boxes", "bbox", "bboxes") else "masks" * (last in ("mask", "masks"))


def _sizes(value: Any) -> list[tuple[int, ...]]:
    if isinstance(value, Image.Image):
        return [(value.height, value.width)]
    shape = tuple(np.shape(value)) if hasattr(value, "shape") else ()
    return [shape[:2], shape[-2:]]
