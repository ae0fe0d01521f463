"""Finds the size that an image will have when it is decoded, at the least cost."""

import contextlib
import threading
from typing import Any

from PIL import ExifTags, Image

from ... import _native
from ..._sources.rare_images import TIFF_STARTS
from ..stages import Decode, PillowDecode
from .decode import as_encoded, whole_image
from .forms import with_bands_last, with_channels_last
from .pillow import open_image, read_orientation

_FIRST_TRANSPOSING = 5  # of EXIF's orientations

_pillow_lock = threading.Lock()  # samples on several threads may share one Pillow image


def image_size(image: Any, decode: Decode) -> tuple[int, int]:
    """The (height, width) of a file's bytes, a Pillow image or pixels. It raises at a bad one."""
    if isinstance(image, Image.Image):
        with _pillow_lock:
            if image.format == "TIFF":
                image.load()  # which turns it upright, as the loader will
            return _upright(image.height, image.width, image, decode.exif)
    if (encoded := as_encoded(image)) is None:
        shape = (
            with_bands_last(image, 0) if decode._as_floats else with_channels_last(image)
        ).shape
        height, width = shape if len(shape) == 2 else shape[-3:-1]
        return height, width
    height, width = _native.image_size(encoded, decode.exif)
    if height:
        return height, width
    data = encoded.tobytes()
    if not (decode._as_floats and data.startswith(TIFF_STARTS)):  # whose pages may be its rows
        with contextlib.suppress(Exception):  # Pillow's plugins raise errors of many kinds
            return _from_header(open_image(data), decode)
    height, width = whole_image(image, decode).shape[-3:-1]  # decoding knows further formats
    return height, width


def _from_header(opened: Any, decode: Decode) -> tuple[int, int]:
    if opened.format != "TIFF":
        return _upright(opened.height, opened.width, opened, decode.exif)
    # Pillow's releases differ on whether a TIFF's size is turned before it is loaded.
    height, width = (opened.tag_v2[ExifTags.Base[name]] for name in ("ImageLength", "ImageWidth"))
    return _upright(height, width, opened, decode.exif or isinstance(decode, PillowDecode))


def _upright(height: int, width: int, image: Image.Image, turns: bool) -> tuple[int, int]:
    is_transposed = turns and read_orientation(image) >= _FIRST_TRANSPOSING
    return (width, height) if is_transposed else (height, width)
