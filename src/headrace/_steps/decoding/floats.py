"""Readies an image for `Decode(dtype="float32")`. The engine converts just the part it needs."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _native
from ..fused import FusedSteps
from .forms import is_tv_tensor, with_bands_last
from .jpeg2000 import read_jpeg2000
from .pillow import read_unscaled
from .stored_values import as_float32
from .tiff import read_tiff

Array = NDArray[Any]

_NATIVE_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.int16)))  # beside float32


def float_input(
    image: Any, fused: FusedSteps, log: Callable[[str, float], None], declined: str | None
) -> tuple[Array, int]:
    """As `native_input`, for what no native codec reads."""
    if not isinstance(image, bytes | Image.Image):
        return float_array(image, fused), 1
    decode, start = fused.decoding, perf_counter()
    tiff = isinstance(image, bytes) and read_tiff(image, decode.max_pixels, _band_count(fused))
    if tiff:
        values, orientation, reason = tiff[0], tiff[1] if decode.exif else 1, "TIFF, by tifffile"
    elif isinstance(image, bytes) and (deep := read_jpeg2000(image, decode.max_pixels)) is not None:
        values, orientation, reason = deep, 1, "JPEG 2000, by imagecodecs"
    else:
        values, orientation, kind = read_unscaled(image, decode)
        reason = "Pillow image" if declined is None else declined or kind
    log(reason, perf_counter() - start)
    return _native_values(_in_mode(values, fused, is_file=True)), orientation


def float_array(image: Any, fused: FusedSteps) -> Array:
    """An array or a tensor, with its channels last. A Map's arrays have them there already."""
    may_be_first = fused.decodes or is_tv_tensor(image)
    _check_array(image)
    values = with_bands_last(image, _band_count(fused)) if may_be_first else np.atleast_3d(image)
    return _native_values(_in_mode(values, fused, is_file=False))


def _native_values(values: Array) -> Array:
    dtype = values.dtype.newbyteorder("=")
    return np.require(values, dtype, "A") if dtype in _NATIVE_TYPES else as_float32(values)


def _band_count(fused: FusedSteps) -> int:
    """The number of channels that Normalize expects of the stored image, or 0."""
    steps = [view.normalize for view in fused.views if view.normalize]
    count = max((np.broadcast(step.mean, step.std).size for step in steps), default=0)
    return count if count > 1 and fused.decode.mode == "unchanged" else 0


def _check_array(image: Any) -> None:
    array = np.asarray(image)
    if array.dtype.kind not in "biuf" or array.ndim not in (2, 3, 4) or not array.size:
        found = f"{array.dtype} of shape {array.shape}" if array.ndim else repr(image)[:80]
        raise _native.SampleFailure(
            "the image must be a file's bytes, a Pillow image, or real numbers of shape (H, W), "
            f"(H, W, C) or (T, H, W, C), not {found}"
        )


def _in_mode(values: Array, fused: FusedSteps, is_file: bool) -> Array:
    """Native code drops alpha, and converts between grey and RGB."""
    decode, channels = fused.decode, values.shape[-1]
    if decode.mode == "unchanged" or not fused.decodes:
        return values
    if decode.mode is None and channels not in (1, 3) and not (is_file and _is_opaque(values)):
        raise _native.SampleFailure(
            f"the image has {channels} channels, and RGB would lose some: pass "
            'Decode(mode="unchanged") to keep all, or mode="RGB" to drop the others'
        )
    if decode.mode != "RGBA" or channels >= 4:
        return values[..., :4]
    opaque = decode.range[1] if decode.range else _opaque(values)
    rgba = np.full((*values.shape[:-1], 4), opaque, np.float32)
    rgba[..., :3] = as_float32(values[..., :1] if channels == 2 else values)
    if channels == 2:
        rgba[..., 3] = as_float32(values[..., 1])
    return rgba


def _opaque(values: Array) -> float:
    return np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1


def _is_opaque(values: Array) -> bool:
    return values.shape[-1] in (2, 4) and bool(np.all(values[..., -1] == _opaque(values)))
