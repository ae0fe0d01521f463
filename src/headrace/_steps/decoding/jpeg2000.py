"""Reads with imagecodecs the JPEG 2000 files whose values Pillow would scale to 8 or 16 bits."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import _native
from .extra import installed, missing
from .pillow import explained
from .pixels import BANDS_A_PIXEL

_STREAM_START = b"\xff\x4f\xff\x51"
_STARTS = (_STREAM_START, b"\0\0\0\x0cjP  \r\n\x87\n")
# The image's far and near corners, its number of components, and the first one's bits less 1.
_SIZES = struct.Struct(">8x4I16xHB")
_MOST_OF_PILLOW = 4  # components


def read_jpeg2000(data: bytes, max_pixels: int) -> NDArray[Any] | None:
    """The (H, W, C) values. None if the file is one for Pillow."""
    if not data.startswith(_STARTS):
        return None
    with explained():
        right, bottom, left, top, count, bits = _SIZES.unpack_from(data, data.index(_STREAM_START))
    if (bits + 1 == 8 and count <= _MOST_OF_PILLOW) or (bits + 1, count) == (16, 1):
        return None
    if not (imagecodecs := installed("imagecodecs")):
        raise missing("imagecodecs", "JPEG 2000 file")
    height, width = (min(abs(side), 2**31 - 1) for side in (bottom - top, right - left))
    _native.check_pixel_limit(height, width, max_pixels // -(-max(count, 1) // BANDS_A_PIXEL))
    with explained():
        return np.atleast_3d(imagecodecs.jpeg2k_decode(data, planar=False))
