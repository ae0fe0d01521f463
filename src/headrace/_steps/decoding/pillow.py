"""Decodes with Pillow every image that the native decoder doesn't handle."""

import contextlib
import dataclasses
import io
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile

from ... import _native
from ..._sources.rare_images import TIFF_STARTS
from ..stages import Decode, PillowDecode
from .deep_images import deep_values
from .metadata import with_less_metadata
from .pixels import KEEPING_BANDS, check_alpha_can_go, scaled, with_channels

_Tag = ExifTags.Base
THUMBNAIL_OR_MASK = 0b101  # in a TIFF's NewSubfileType
_MOST_THUMBNAILS = 32
_PNG_COLOUR_TYPE, _GREY_AND_ALPHA = slice(25, 26), b"\4"
# Each block that Pillow reads costs a copy and a wait for the GIL. For WebP, it reads raw pixels.
_BLOCK_BYTES = 1 << 30

# What Pillow's plugins raise at a file of another format, or at damaged metadata.
_NOT_UNDERSTOOD = (SyntaxError, IndexError, TypeError, struct.error)


def open_image(data: bytes) -> ImageFile.ImageFile:
    """Reads the header, like `Image.open`, but without its process-wide limit on the size."""
    Image.init()
    # Plugins that know their format by its first bytes are quick to say no, so they go first.
    for factory, accept in sorted(Image.OPEN.values(), key=lambda plugin: plugin[1] is None):
        try:
            verdict = accept is None or accept(data[:16])
            if verdict and not isinstance(verdict, str):  # text says that a codec is missing
                image = factory(io.BytesIO(data), "")
                image.decodermaxblock = max(len(data), _BLOCK_BYTES)
                return image
        except _NOT_UNDERSTOOD:
            continue
    if not data:
        raise _native.SampleFailure("the image has no bytes")
    if data.startswith(b"\xff\xd8"):
        raise _native.SampleFailure("the JPEG is cut off, damaged, or of a kind that Pillow lacks")
    if data.startswith(TIFF_STARTS):
        raise _native.SampleFailure(
            f"the TIFF is damaged, or has bands or values that Pillow can't read. {KEEPING_BANDS}"
        )
    raise _native.SampleFailure(f"not an image that Pillow knows; it starts with {data[:16]!r}")


def read_pixels(image: bytes | Image.Image, decode: Decode) -> tuple[NDArray[np.uint8], int, str]:
    """Returns pixels as (H, W, C), their EXIF orientation, and the format's name."""
    with explained():
        opened, applied, data = _load(image, decode.max_pixels)
        orientation = max(applied, read_orientation(opened)) if decode.exif else 1
        _check_bands(opened, decode)
        pixels = _to_array(opened, data, decode)
    check_alpha_can_go(pixels, decode)
    if pixels.shape[-1] % 2 == 0 and not (decode._keeps_alpha or decode.background):
        pixels = pixels[..., :-1]
    pixels = _as_stored(with_channels(pixels, decode), applied)
    return pixels, orientation, opened.format or "Pillow image"


def read_unscaled(image: bytes | Image.Image, decode: Decode) -> tuple[NDArray[Any], int, str]:
    """As `read_pixels`, but with the values and the channels that are stored."""
    with explained():
        opened, applied, data = _load(image, decode.max_pixels)
        orientation = max(applied, read_orientation(opened)) if decode.exif else 1
        _check_bands(opened, decode)
        if deep := deep_values(opened, data, True, open_image):
            # Pillow makes RGBA of 16-bit grey with alpha.
            is_grey = opened.format == "PNG" and data[_PNG_COLOUR_TYPE] == _GREY_AND_ALPHA
            values = deep[0][..., ::3] if is_grey else deep[0]
        else:
            values = _to_array(opened, data, dataclasses.replace(decode, range=None))
    return _as_stored(values, applied), orientation, opened.format or "Pillow image"


def converted_pixels(
    image: bytes | Image.Image, decode: PillowDecode
) -> tuple[NDArray[np.uint8], int, str]:
    """As `read_pixels`, but the pixels are those of Pillow's own conversion."""
    with explained():
        opened = open_image(image) if isinstance(image, bytes) else image
        _native.check_pixel_limit(opened.height, opened.width, decode.max_pixels)
        if isinstance(image, bytes):
            _native.check_scan_limit(image)
        opened.load()  # which turns a TIFF upright, and removes its orientation
        orientation = read_orientation(opened) if decode.exif else 1
        mode = opened.mode if decode.mode == "unchanged" else decode.mode
        if mode not in ("L", "RGB"):
            raise _native.SampleFailure(
                f'Pillow opens it in the mode "{mode}", and the transform needs "RGB" or "L": '
                'convert it first, as with .convert("RGB")'
            )
        converted = opened if opened.mode == mode else opened.convert(mode)
        pixels = _levels(converted).reshape(converted.height, converted.width, -1)
    return pixels[..., : len(mode)], orientation, opened.format or "Pillow image"


def read_values(image: Any, max_pixels: int) -> NDArray[Any]:
    """The file's stored values, unconverted, such as a palette's indices."""
    with explained():
        opened, applied, data = _load(image, max_pixels)
        if opened.mode in ("L", "P"):
            return _as_stored(_levels(opened).reshape(opened.height, opened.width), applied)
        deep = opened.mode in ("RGB", "RGBA") and deep_values(opened, data, True, open_image)
        return _as_stored(deep[0] if deep else np.asarray(opened), applied)


def _as_stored(pixels: NDArray[Any], applied: int) -> NDArray[Any]:
    """Undoes an orientation, without a copy."""
    pixels = pixels[:: -1 if applied % 4 in (3, 0) else 1, :: -1 if applied % 4 in (2, 3) else 1]
    return pixels.swapaxes(0, 1) if applied >= 5 else pixels


def _load(image: bytes | Image.Image, max_pixels: int) -> tuple[Image.Image, int, bytes]:
    """Returns the loaded image, the orientation that Pillow applied, and the bytes read, if any.

    Pillow turns a TIFF upright as it loads it.
    """

    def load(opened: Image.Image, data: bytes) -> tuple[Image.Image, int, bytes]:
        _native.check_pixel_limit(opened.height, opened.width, max_pixels)
        applied = 1
        if opened.format == "TIFF":
            _check_pages(opened, data)
            applied = read_orientation(opened)
        opened.load()
        return opened, applied, data

    if isinstance(image, Image.Image):
        return load(image, b"")
    _native.check_scan_limit(image)
    try:
        return load(open_image(image), image)
    except MemoryError:
        raise
    except Exception:
        for data in with_less_metadata(image):
            with contextlib.suppress(_native.SampleFailure, *_NOT_UNDERSTOOD, ValueError, OSError):
                return load(open_image(data), data)
        raise


def _check_pages(tiff: Image.Image, data: bytes) -> None:
    """Refuses a multi-page TIFF, unless the user has picked a page. Thumbnails and the reduced
    images of a pyramid don't count as pages."""
    if not getattr(tiff, "is_animated", False) or tiff.tell():
        return
    if not data or has_second_page(open_image(data)):
        raise _native.SampleFailure(
            "it is a TIFF of several pages, and all but the first would be lost: turn the ones "
            "that you want into an array, in a Map(decode=False) or in your data set. If they are "
            f"bands, {KEEPING_BANDS}"
        )


def has_second_page(tiff: Any) -> bool:
    area = tiff.width * tiff.height
    with contextlib.suppress(EOFError, *_NOT_UNDERSTOOD, ValueError, OSError):
        for number in range(1, _MOST_THUMBNAILS):
            tiff.seek(number)
            is_extra = tiff.tag_v2.get(_Tag.NewSubfileType, 0) & THUMBNAIL_OR_MASK
            if not is_extra and 2 * tiff.width * tiff.height > area:
                return True
    return False


def _check_bands(image: Image.Image, decode: Decode) -> None:
    """Refuses a TIFF whose extra bands, such as near infrared, Pillow would silently drop."""
    bands = getattr(image, "tag_v2", {}).get(_Tag.SamplesPerPixel, 1)
    if bands > len(image.getbands()) and decode.mode not in ("RGB", "L"):
        raise _native.SampleFailure(
            f"it has {bands} bands, and only the first {len(image.getbands())} can be read: pass "
            f'Decode(mode="RGB") to drop the others. {KEEPING_BANDS}'
        )


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (_native.SampleFailure, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        message = f"{error} For this format, raise PIL.Image.MAX_IMAGE_PIXELS too."
        raise _native.SampleFailure(message) from None
    except Exception as error:  # Pillow's plugins raise errors of many kinds at damaged files
        message = f"the image is damaged or cut off: {str(error) or type(error).__name__}"
        raise _native.SampleFailure(message) from None


def read_orientation(image: Image.Image) -> int:
    try:
        tag: Any = image.getexif().get(_Tag.Orientation)
    except (*_NOT_UNDERSTOOD, ValueError, OSError):
        return 1  # the pixels are good, whatever the metadata
    return int(tag) if tag in range(1, 9) else 1


def _to_array(image: Image.Image, data: bytes, decode: Decode) -> NDArray[np.uint8]:
    """The pixels as grey or RGB, followed by alpha if the image has it."""
    key = image.info.get("transparency") if decode._keeps_alpha or decode.background else None
    if deep := deep_values(image, data, bool(decode.range), open_image):
        values, bits = deep
        count = 1 if values.shape[-1] < 3 else 3
        pixels, alpha = scaled(values[..., :count], decode, bits), values[..., count:]
        if alpha.size:
            return np.dstack([pixels, np.asarray(alpha >> 8, np.uint8)])
        if key is not None:
            return np.dstack([pixels, np.any(values != key, -1) * np.uint8(255)])
        return pixels
    # Pillow warns if a palette's transparency is dropped.
    has_alpha = key is not None or (
        image.mode not in ("1", "L", "RGB") and image.has_transparency_data
    )
    mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * has_alpha
    image = image if image.mode == mode else image.convert(mode)
    pixels = _levels(image).reshape(image.height, image.width, -1)
    # In Pillow's memory, a pixel of two or three channels takes four bytes, with alpha last.
    pixels = pixels[..., ::3] if (mode, pixels.shape[-1]) == ("LA", 4) else pixels[..., : len(mode)]
    if has_alpha and decode._scales_levels:
        return np.dstack([scaled(pixels[..., :-1], decode), pixels[..., -1]])
    return scaled(pixels, decode)


def _levels(image: Image.Image) -> NDArray[np.uint8]:
    """The pixels, in Pillow's own memory if that is contiguous: copying would hold the GIL."""
    if not image.readonly and Image.core.get_alignment() == 1:  # type: ignore[attr-defined]
        with contextlib.suppress(ValueError):  # a large image lies in several blocks
            return _native.exported_bytes(image.__arrow_c_array__()[1])
    return np.asarray(image)
