"""Gets the stored values of an image of more than 8 bits out of Pillow.

Pillow's conversion clips deep grey, and keeps only the high byte of each 16-bit colour value.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from ... import _native
from .pixels import KEEPING_VALUES, LARGEST_12_BITS

Opener = Callable[[bytes], ImageFile.ImageFile]

_PNG_DEPTH_AT = 24
# Reading a value in the other byte order gives its low byte.
_SWAPPED = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_BRIGHTEST_DARK_LEVEL = (LARGEST_12_BITS + 1) >> 8  # with room for rounding


def deep_values(
    image: Image.Image, data: bytes, are_needed: bool, reopen: Opener
) -> tuple[NDArray[Any], int | None] | None:
    """Returns the (H, W, C) values, and their bit depth if the file states it.

    None if Pillow's own 8 bits are right. `image` has been loaded, from `data` if there is any.
    """
    if data and image.format == "PPM" and image.mode in ("I", "RGB"):
        values = _netpbm_values(image, data, are_needed, reopen)
        if values is not None and (are_needed or values.max() <= LARGEST_12_BITS):
            return values, 16
    if image.mode == "F" or image.mode.startswith("I"):
        return np.asarray(image)[..., None], _grey_bits(image)
    if not (data and _is_16_bit_colour(image, data)):
        return None
    high = np.asarray(image)
    if _is_planar(image) and image.info.get("compression") == "raw":
        raise _unreadable()  # Pillow takes each byte for a value
    if not (are_needed or _is_dark(high) or "transparency" in image.info):
        return None
    return high.astype(np.uint16) << 8 | _low_bytes(reopen(data)), 16


def _tag(image: Image.Image, tag: int, default: Any) -> Any:
    return getattr(image, "tag_v2", {}).get(tag, default)


def _is_planar(image: Image.Image) -> bool:
    return bool(_tag(image, ExifTags.Base.PlanarConfiguration, 1) == 2)


def _is_dark(levels: NDArray[Any]) -> bool:
    return bool(levels[..., :3].max() <= _BRIGHTEST_DARK_LEVEL)


def _grey_bits(image: Image.Image) -> int | None:
    stored: int = _tag(image, ExifTags.Base.BitsPerSample, (16,))[0]
    if image.mode.startswith("I;") or (image.mode, image.format) == ("I", "PPM"):
        return stored
    return 15 if image.format == "TIFF" and stored == 16 else None  # such a TIFF is signed


def _is_16_bit_colour(image: Image.Image, data: bytes) -> bool:
    if image.format == "PNG":
        return data[_PNG_DEPTH_AT] == 16
    is_colour = image.mode in ("RGB", "RGBA")
    return is_colour and _tag(image, ExifTags.Base.BitsPerSample, (8,))[0] == 16


def _low_bytes(image: ImageFile.ImageFile) -> NDArray[Any]:
    """Has Pillow decode a file once more, and keep the other byte of each value."""
    tiles, is_grey = [], False
    for tile in image.tile:
        layout, *others = (tile.args,) if isinstance(tile.args, str) else tile.args or ()
        if _is_planar(image) or str(layout).startswith("RGBa"):
            raise _unreadable()
        is_grey = layout == "LA;16B"  # has no swapped mode, but RGBA keeps all four bytes
        layout = "RGBA" if is_grey else layout[:-1] + _SWAPPED[layout[-1]]
        tiles.append(tile._replace(args=(layout, *others) if others else layout))
    image.tile = tiles
    return np.asarray(image)[..., [1, 1, 1, 3]] if is_grey else np.asarray(image)


def _netpbm_values(
    image: Image.Image, data: bytes, are_needed: bool, reopen: Opener
) -> NDArray[Any] | None:
    """A Netpbm file's raw values, which Pillow would scale by the header's maximum."""
    if not (are_needed or (image.mode == "RGB" and _is_dark(np.asarray(image)))):
        return None
    [tile] = reopen(data).tile
    largest = int(tile.args[-1]) if isinstance(tile.args, tuple) else 0
    if tile.codec_name != "ppm" or largest < (256 if are_needed else 65535):
        return None
    shape = image.height, image.width, len(image.getbands())
    return np.ndarray(shape, ">u2", data, tile.offset).astype(np.uint16)


def _unreadable() -> _native.SampleFailure:
    return _native.SampleFailure(
        "Pillow can't read the values of a 16-bit TIFF with separate planes or premultiplied "
        f"alpha. {KEEPING_VALUES}"
    )
