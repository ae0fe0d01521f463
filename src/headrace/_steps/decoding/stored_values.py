"""The values in a file, for masks and for arrays that were saved as they are."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from ..._sources.npy import BadValueError, is_npy, view_npy
from .pillow import read_values
from .tiff import needs_tifffile, read_tiff

Array = NDArray[Any]


def npy_values(data: bytes, max_pixels: int) -> Array:
    """A view of the file's array."""
    try:
        values = view_npy(data)
    except BadValueError as error:
        raise _native.SampleFailure(f"it {error}") from None
    # Whichever end has the channels, the image has at least this many pixels.
    if values.ndim >= 2:
        height, width = (min(side, 2**31 - 1) for side in _sides(values.shape))
        _native.check_pixel_limit(height, width, max_pixels)
    return values


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if len(shape) == 2 else min(shape[-3:-1], shape[-2:], key=math.prod)


def mask_values(data: bytes, max_pixels: int) -> Array:
    if is_npy(data):
        return npy_values(data, max_pixels)
    if needs_tifffile(data) and (tiff := read_tiff(data, max_pixels, 0)):
        if (count := tiff[0].shape[-1]) > 4:
            raise _native.SampleFailure(f"it has {count} bands, and a mask has one")
        return tiff[0]
    return read_values(data, max_pixels)


def as_float32(values: Array) -> Array:
    """A float64 beyond float32's range, such as a mark for missing data, becomes infinite."""
    with np.errstate(over="ignore"):
        return np.require(values, np.float32, "A")
