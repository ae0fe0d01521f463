"""Turns an item of a user's sequence or stream into a sample: finds its image, names its fields."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import numpy as np
from PIL import Image

from .base import Sample, T
from .columns import holds
from .videos import VIDEO_KEYS, has_video_extension, is_video, usual_videos

_PIXEL_NAMES = frozenset(
    [
        "image",
        "images",
        "img",
        "imgs",
        "im",
        "pixel_values",
        "pixels",
        "photo",
        "picture",
        "frame",
        "jpg",
        "jpeg",
        "png",
        "webp",
    ]
)
_PLURAL_NAMES = ("images", "imgs")
_PATH_NAMES = frozenset(
    [
        "path",
        "file",
        "filename",
        "file_name",
        "filepath",
        "file_path",
        "image_path",
        "img_path",
        "image_file",
    ]
)
# Such fields often hold an array or a picture, but never the sample's own image.
_ANNOTATION = re.compile(
    r"mask|label|target|annotation|segment|(^|_)(seg|gt|ids)($|_)|depth|box|keypoint", re.IGNORECASE
)
_IMAGE_FILE = re.compile(r"\.(jpe?g|jfif|png|webp|avif|bmp|gif|tiff?|jp2|p[pgbn]m)$", re.IGNORECASE)


class ImageList(list[Any]):
    """A list that is known to hold separate images, and not the frames of a clip."""


def is_image_list(value: object) -> TypeGuard[Sequence[Any]]:
    """Whether it is a list of images, or of none. Nested lists of numbers are pixels."""
    if not (isinstance(value, list) or type(value) is tuple):
        return False
    return not value or isinstance(value, ImageList) or _may_be_image(value[0])


def _may_be_image(value: object) -> bool:
    return value is None or isinstance(value, str | os.PathLike) or _holds_image(value)


def is_clip(images: Sequence[Any]) -> bool:
    """Whether a list of images is two or more arrays of one shape, which are a clip's frames."""
    shapes = {tuple(getattr(image, "shape", ())) for image in images}
    is_stack = len(images) > 1 and len(shapes) == 1 and len(shapes.pop()) == 3
    return is_stack and not isinstance(images, ImageList)


def to_sample(item: object, image: str | int | None = None) -> Sample:
    """`image` is the key or position of the image, if the user has given it."""
    if image is None and type(item) is dict and "image" in item:
        sample = dict(item)
    elif isinstance(item, tuple | list) and item:
        sample = _of_tuple(item, image)
    elif isinstance(item, Mapping) and not (image is None and _is_lone_cell(item)):
        sample = _of_mapping(item, _image_key(item) if image is None else image)
    elif image is None and (isinstance(item, str | os.PathLike) or _holds_image(item)):
        sample = {"image": item}
    else:
        wanted = "an image, or a dict or tuple" if image is None else "a dict or tuple"
        raise TypeError(f"a sample must be {wanted} with one, not {type(item).__name__}")
    if "label" in sample:
        sample["label"] = as_int64(sample["label"])
    return sample


def _of_tuple(item: Sequence[Any], image: str | int | None) -> Sample:
    if image is None and len(item) == 2 and getattr(item, "_fields", "  ")[1] != "image":
        return {"image": item[0], "label": item[1]}
    if isinstance(image, int) and not -len(item) <= image < len(item):
        raise TypeError(f"image={image} is not a position in a sample of {len(item)} values")
    if names := getattr(item, "_fields", None):
        fields = dict(zip(names, item, strict=True))
        if image is None:
            image = "image" if "image" in fields else 0
        return _of_mapping(fields, names[image] if isinstance(image, int) else image)
    if isinstance(image, str):
        raise TypeError(f"image={image!r} is a key, but the sample is a {type(item).__name__}")
    at = (image or 0) % len(item)
    others = [n for n in range(len(item)) if n != at]
    named = {f"field_{n}" if n != others[0] else "label": item[n] for n in others}
    return {"image": item[at]} | named


def _of_mapping(item: Mapping[Any, Any], key: object) -> Sample:
    if key not in item:
        raise TypeError(
            f"image={key!r} is not among the sample's keys, {list(item)}. For a sample of text "
            "alone, give that key an empty list"
        )
    image = item[key]
    if key in _PLURAL_NAMES:
        image = ImageList(listed) if is_image_list(listed := _as_list(image)) else image
    return {"image": image} | {field_name(n): v for n, v in item.items() if n != key}


def _as_list(value: Any) -> Any:
    """A table's null, and the array of objects that pandas makes of a list, are lists too."""
    is_of_objects = isinstance(value, np.ndarray) and value.dtype == object and value.ndim == 1
    return [] if value is None else list(value) if is_of_objects else value


def field_name(key: str) -> str:
    """The name in a batch of a field that is not the image."""
    return "other_image" if key == "image" else key


def _image_key(item: Mapping[Any, Any]) -> object:
    if "image" in item:
        return "image"
    # A missing image under a usual name must fail its sample, and not let another field stand in.
    held = [
        key
        for key, value in item.items()
        if _holds_image(value) or (value is None and key in _PIXEL_NAMES)
    ]
    paths = [key for key, value in item.items() if _names_image(key, value)]
    held, paths = _without_annotations(held), _without_annotations(paths)
    # Beside pixels under an unusual name, a path may be the image or only its origin.
    key = usual_key(held + paths) or (None if held else _only(paths, _PATH_NAMES))
    if key is None and not held:
        key = usual_key([key for key, value in item.items() if _lists_images(key, value)])
    if key is None:
        key = _video_key(item, has_rivals=bool(held or paths))
    if key is not None:
        return key
    found = f"could be any of {held + paths}" if held + paths else f"is none of {list(item)}"
    raise TypeError(
        f'the image of a dict without an "image" {found}, as far as their values show: name its '
        'key, as in Samples(dataset, image="key"). In a Stream, call it "image". For a sample '
        "of text alone, give that key an empty list"
    )


def _video_key(item: Mapping[Any, Any], *, has_rivals: bool) -> object:
    """Without `has_rivals`, nothing else could be the image, and a usual name is enough."""
    keys = usual_videos(_without_annotations([key for key in item if _holds_video(item[key])]))
    if not keys and not has_rivals:
        named = [key for key in item if str(key).lower() in VIDEO_KEYS]
        keys = [key for key in named if _may_be_image(item[key])]
    return keys[0] if len(keys) == 1 else None


def _holds_video(value: Any) -> bool:
    if is_cell(value):
        value = value.get("bytes") or value.get("path")
    if isinstance(value, str | os.PathLike):
        return has_video_extension(os.fsdecode(value))
    return isinstance(value, bytes | bytearray | memoryview) and is_video(value)


def usual_key(keys: Sequence[T]) -> T | None:
    """Of the keys whose values may be the image, the only one, or the only one of a usual name."""
    keys = _without_annotations(keys)
    return keys[0] if len(keys) == 1 else _only(keys, _PIXEL_NAMES)


def _only(keys: Sequence[T], names: frozenset[str]) -> T | None:
    usual = [key for key in keys if str(key).lower() in names]
    return usual[0] if len(usual) == 1 else None


def _without_annotations(keys: Sequence[Any]) -> list[Any]:
    return [key for key in keys if not _ANNOTATION.search(str(key))]


def is_cell(value: object) -> bool:
    """Whether it is an image as Hugging Face stores one: a dict of "bytes", "path" or both."""
    return isinstance(value, Mapping) and bool(value) and value.keys() <= {"bytes", "path"}


def _is_lone_cell(item: Mapping[Any, Any]) -> bool:
    return "bytes" in item and is_cell(item)


def _holds_image(value: Any) -> bool:
    if isinstance(value, bytes | bytearray | memoryview | Image.Image) or is_cell(value):
        return True
    axes = getattr(value, "ndim", 0) if hasattr(value, "__array__") else 0
    return axes in (2, 3, 4) or (axes == 1 and str(value.dtype).endswith("uint8"))


def _lists_images(key: object, value: Any) -> bool:
    """An empty list counts only under a usual name."""
    if isinstance(value, np.ndarray):
        value = _as_list(value)
    if not isinstance(value, list | tuple):
        return False
    if not value:
        return str(key).lower() in _PIXEL_NAMES
    return _holds_image(value[0]) or _names_image(key, value[0])


def _names_image(key: object, value: object) -> bool:
    if not isinstance(value, str | os.PathLike):
        return False
    name = str(key).lower()
    return name in _PATH_NAMES or name in _PIXEL_NAMES or bool(_IMAGE_FILE.search(str(value)))


def as_int64(label: Any) -> Any:
    """Casts an integer label to int64, as losses require. A mask (2-D or more) keeps its type."""
    if not hasattr(label, "__array__"):
        return label
    with contextlib.suppress(TypeError):  # NumPy lacks some of torch's types
        array = np.asarray(label) if getattr(label, "ndim", 2) < 2 else None
        if array is not None and array.dtype.kind in "iu" and array.dtype != np.int64:
            return array.astype(np.int64)[()] if holds(np.dtype(np.int64), array) else label
    return label
