"""The forms in which a user's sequence may give an image, beside bytes and (H, W, C) pixels."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _native
from ..._io.url import is_url
from ..._sources.items import is_cell
from ..._sources.videos import SIGNATURE_BYTES, is_video

_MOST_CHANNELS = 4
_MOST_BANDS = 32  # of a multispectral image; more could as well be a short side


def unwrapped(image: Any) -> Any:
    """The bytes of a `{"bytes", "path"}`, or else its path. A `file://` URL becomes a path too."""
    if isinstance(image, str):
        return image.removeprefix("file://")
    if not is_cell(image):
        return image
    if (data := image.get("bytes")) is not None:
        return data
    if image.get("path") is None:
        raise _native.SampleFailure('its image has neither "bytes" nor a "path"')
    return image["path"]


def local_path(image: object) -> str | None:
    if not isinstance(image, str | os.PathLike):
        return None
    path = os.fsdecode(image)
    if is_url(path):
        raise _native.SampleFailure(
            "its image is a URL, and a sequence's paths must be local: list URLs in a CSV manifest"
        )
    if not path or "\0" in path:
        raise _native.SampleFailure(f"its image, {path[:80]!r}, names no file")
    return path


def loaded(image: object) -> Any:
    """Reads the file that an image names, for code that has no engine to do it."""
    if (path := local_path(image := unwrapped(image))) is None:
        return image
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise _native.SampleFailure(f"{path}: {error.strerror}") from None


def as_video(image: Any) -> bytes | memoryview | str | None:
    """The bytes or the path of an image that is a video. Of a file, only the start is read."""
    if (path := local_path(image := unwrapped(image))) is None:
        return image if isinstance(image, bytes | memoryview) and is_video(image) else None
    try:
        with open(path, "rb") as file:
            return path if is_video(file.read(SIGNATURE_BYTES)) else None
    except OSError as error:
        raise _native.SampleFailure(f"{path}: {error.strerror}") from None


def _is_tensor(image: object) -> bool:
    return isinstance(image, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_tv_tensor(image: object) -> bool:
    return type(image).__module__.startswith("torchvision.tv_tensors.")


def _has_channels_first(image: Any) -> bool | None:
    """None for a tensor so small that it could be either. An array is then (H, W, C)."""
    shape: tuple[int, ...] = getattr(image, "shape", ())
    if len(shape) < 3:
        return False
    if is_tv_tensor(image):
        return True
    if shape[-1] > _MOST_CHANNELS:
        return shape[-3] <= _MOST_CHANNELS or _is_tensor(image)
    is_unclear = _is_tensor(image) and shape[-3] <= _MOST_CHANNELS and max(shape[-3:]) > 1
    return None if is_unclear else False


def with_channels_last(image: Any) -> NDArray[Any]:
    """A view of an array or a tensor."""
    if (are_first := _has_channels_first(image)) is None:
        raise _native.SampleFailure(
            f"a tensor of shape {tuple(image.shape)} may be (C, H, W) or (H, W, C): give the first "
            "as a torchvision.tv_tensors.Image, or the second as a NumPy array"
        )
    array = np.asarray(image)
    return np.moveaxis(array, -3, -1) if are_first else array


def with_bands_last(image: Any, count: int, *, usually_first: bool = False) -> NDArray[Any]:
    """As `with_channels_last`, for any number of them. `count` is that number, or 0 if unknown."""
    array = np.asarray(image)
    if array.ndim < 3:
        return array[..., None]
    first, middle, last = array.shape[-3:]
    if is_tv_tensor(image):
        are_first = True
    elif (first == count) != (last == count):
        are_first = first == count
    elif min(first, last) <= _MOST_CHANNELS and not (first == middle and last > _MOST_CHANNELS):
        return with_channels_last(image)
    else:
        usually_first = usually_first or _is_tensor(image)
        are_first = _is_bands(first, middle, last, is_usual=usually_first)
        # A strip from the edge of a scene may be narrower than it has bands.
        longer_end = max(first, last)
        is_strip = longer_end <= _MOST_BANDS and middle >= 4 * longer_end
        if is_strip or not (
            are_first or _is_bands(last, middle, first, is_usual=not usually_first)
        ):
            raise _native.SampleFailure(
                f"its shape {array.shape} may be (C, H, W) or (H, W, C): give Normalize a mean for "
                "each channel, which tells their number, or give the image as a "
                "torchvision.tv_tensors.Image, which has them first"
            )
    return np.moveaxis(array, -3, -1) if are_first else array


def _is_bands(length: int, middle: int, other: int, *, is_usual: bool) -> bool:
    """Whether an outer axis is plainly that of the channels. An unusual place takes more proof."""
    if middle == other:
        return length != other
    side = min(middle, other)
    return length < side if is_usual else length <= min(side // 2, _MOST_BANDS)


def is_transformed(image: Any) -> bool:
    """Whether a data set has readied it for a model: it is (C, H, W), or a tensor of floats."""
    has_floats = _is_tensor(image) and image.ndim >= 2 and image.is_floating_point()
    return has_floats or bool(_has_channels_first(image))


def is_finished(image: object) -> bool:
    """Whether a last Map left an array that native code can't take, such as one of floats."""
    if isinstance(image, Image.Image) or not hasattr(image, "__array__"):
        return False
    array = np.asarray(image)
    if array.ndim > 2 and array.shape[-3] in (1, 3) and array.shape[-1] > 4:
        raise _native.SampleFailure(
            f"Map gave an image of shape {array.shape}, which looks like (C, H, W): return "
            "(H, W, C), and the loader's layout= does the rest"
        )
    return array.ndim in (2, 3, 4) and (
        array.dtype != np.uint8 or (array.ndim > 2 and array.shape[-1] > 4)
    )
