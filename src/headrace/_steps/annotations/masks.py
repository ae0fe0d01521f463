"""Reads a mask's values, and passes them to the engine and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ... import _native
from ..._sources.field import cast_exactly
from ..decoding.pillow import read_values
from ..decoding.stored_values import as_float32, mask_values

Array = NDArray[Any]


def decode_mask(data: bytes, max_pixels: int) -> Array:
    """Decodes a file in Python."""
    return _one_channel(native_type(mask_values(data, max_pixels)))


def read_mask(stored: Any, max_pixels: int, may_be_stack: bool, is_declared: bool) -> Array:
    """Returns (H, W) values, or a stack of them, as uint8, uint16, int32 or float32.

    If the source has declared it a stack, a short last axis is the width, and not channels.
    """
    values = read_values(stored, max_pixels) if isinstance(stored, Image.Image) else stored
    if may_be_stack and np.shape(values)[:1] == (0,):
        given = np.asarray(values) if hasattr(values, "dtype") else np.zeros(0, np.uint8)
        return native_type(np.zeros((1, 1, 1), given.dtype))[:0]
    mask = native_type(values)
    if not is_declared or isinstance(stored, Image.Image):
        mask = _one_channel(mask)
    return mask[0] if mask.shape[:-2] == (1,) and not may_be_stack else mask


def native_type(given: object) -> Array:
    values = np.asarray(given)
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        found = f"{values.dtype} of shape {values.shape}" if values.ndim else repr(given)[:80]
        raise _native.SampleFailure(
            f"it must be an image, its file's name or bytes, or (H, W) numbers, not {found}"
        )
    if values.dtype.kind == "f":
        return as_float32(values)
    small = values.dtype.kind != "i" and values.itemsize <= 2
    cast, misfit = cast_exactly(values, np.dtype(f"u{values.itemsize}" if small else np.int32))
    if misfit is not None:
        raise _native.SampleFailure(f"its value {values.flat[misfit]} does not fit int32")
    return cast


def _one_channel(values: Array) -> Array:
    """Reduces a mask to one channel. Grey is often saved as three equal ones, or with alpha."""
    if values.ndim == 2 or values.shape[-1] > 4:
        return values
    if values.shape[-1] >= 3 and not _is_grey(values):
        raise _native.SampleFailure(
            "it has colours, not class numbers: save it with a palette or in grey, or turn its "
            "colours into numbers in a Map(decode=False)"
        )
    if values.shape[-1] % 2 == 0 and np.ptp(values[..., -1]):
        raise _native.SampleFailure("its alpha channel varies: save the class numbers alone")
    return values[..., 0]


def _is_grey(values: Array) -> bool:
    return all(np.array_equal(values[..., 0], values[..., c], equal_nan=True) for c in (1, 2))


def as_pixels(mask: Array) -> Array:
    """An integer's bytes move as a pixel's channels."""
    return mask[..., None] if mask.dtype.kind == "f" else mask[..., None].view(np.uint8)


def as_mask(result: tuple[Array, list[int]]) -> Array:
    data, (*shape, value_bytes) = result
    is_float = data.size > math.prod(shape) * value_bytes  # one channel, of four bytes
    dtype = np.float32 if is_float else {1: np.uint8, 2: np.uint16, 4: np.int32}[value_bytes]
    return data.view(dtype).reshape(shape)
