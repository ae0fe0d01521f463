"""Finds the size that an image will have when it is decoded, at the least cost."""

import contextlib
import threading
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ... import _native
from ..._sources.videos import SIGNATURE_BYTES, is_video
from ..fused import FusedSteps
from ..stages import Decode, PillowDecode
from .decode import as_encoded, native_input
from .floats import float_array
from .forms import with_channels_last
from .pillow import open_image, read_orientation
from .video import Video

_FIRST_TRANSPOSING = 5  # of EXIF's orientations

_pillow_lock = threading.Lock()  # samples on several threads may share one Pillow image


def image_size(image: Any, fused: FusedSteps) -> tuple[int, int]:
    """The (height, width) of a file's bytes, a Pillow image or pixels. It raises at a bad one."""
    decode = fused.decode
    if isinstance(image, Image.Image):
        with _pillow_lock:
            if image.format == "TIFF":
                image.load()  # which turns it upright, as the loader will
            return _turned(image.height, image.width, decode.exif and read_orientation(image))
    if (encoded := as_encoded(image)) is None:
        pixels = float_array(image, fused) if decode._as_floats else with_channels_last(image)
        height, width = np.atleast_3d(pixels).shape[-3:-1]
        return height, width
    if is_video(encoded.data):
        return _video_size(encoded.data, decode)
    height, width = _native.image_size(encoded, decode.exif)
    if height:
        return height, width
    with contextlib.suppress(Exception):  # Pillow's plugins raise errors of many kinds
        opened = open_image(encoded.tobytes())
        if not (decode._as_floats and getattr(opened, "is_animated", False)):  # pages may be rows
            return _from_header(opened, decode)
    pixels, orientation = native_input(encoded, fused, lambda *_: None, declined="")
    height, width = pixels.shape[-3:-1]
    return _turned(height, width, orientation)


def size_of_video_file(path: str, decode: Decode) -> tuple[int, int] | None:
    """None if it is no video. A video may be far too long to be read whole."""
    with open(path, "rb", buffering=0) as file:
        head = file.read(SIGNATURE_BYTES)
    return _video_size(path, decode) if is_video(head) else None


def _video_size(data: memoryview | str, decode: Decode) -> tuple[int, int]:
    with Video(data, decode) as video:
        return video.size


def _from_header(opened: Any, decode: Decode) -> tuple[int, int]:
    if opened.format != "TIFF":
        return _turned(opened.height, opened.width, decode.exif and read_orientation(opened))
    # Pillow's releases differ on whether a TIFF's size is turned before it is loaded.
    height, width = (opened.tag_v2[ExifTags.Base[name]] for name in ("ImageLength", "ImageWidth"))
    turns = decode.exif or isinstance(decode, PillowDecode)
    return _turned(height, width, turns and read_orientation(opened))


def _turned(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation >= _FIRST_TRANSPOSING else (height, width)
