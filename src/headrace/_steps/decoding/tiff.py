"""Reads a TIFF's stored values with tifffile. Pictures, such as a palette's, are left to Pillow."""

import io
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, TiffImagePlugin

from ... import _native
from ..._sources.rare_images import TIFF_STARTS
from .extra import installed, missing
from .forms import with_bands_last
from .pillow import THUMBNAIL_OR_MASK, explained, has_second_page, open_image
from .pixels import BANDS_A_PIXEL

Array = NDArray[Any]

_Tag = ExifTags.Base
_GREY, _RGB = 1, 2  # photometric interpretations
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3  # sample formats
_GREYS_OF_PILLOW = {(16, _UNSIGNED), (16, _SIGNED), (32, _SIGNED), (32, _FLOAT)}
_OLD_JPEG, _JPEG = 6, 7


def read_tiff(data: bytes, max_pixels: int, band_count: int) -> tuple[Array, int] | None:
    """The (H, W, C) values and their orientation. None if the file is one for Pillow.

    `band_count` is the number of channels that is expected, or 0.
    """
    if not data.startswith(TIFF_STARTS):
        return None
    tifffile = installed("tifffile")
    try:
        if tifffile:
            with explained(), tifffile.TiffFile(io.BytesIO(data)) as tiff:
                return _read(tiff, data, max_pixels, band_count)
    except _native.SampleFailure as failure:
        if installed("imagecodecs") or "imagecodecs" not in str(failure):
            raise
    with explained():
        if _suits_pillow(data):
            return None
    raise missing("imagecodecs" if tifffile else "tifffile", "TIFF")


def _read(tiff: Any, data: bytes, max_pixels: int, band_count: int) -> tuple[Array, int] | None:
    pages = _full_pages(tiff, data)
    first = pages[0]
    if len(pages) == 1 and _is_picture(first):
        return None
    planes, depth, height, width, samples = first.shaped
    bands = len(pages) * planes * depth * samples
    _native.check_pixel_limit(min(height, 2**31 - 1), min(width, 2**31 - 1), max_pixels)
    tile_values = first.tiledepth * first.tilelength * first.tilewidth * samples
    if (count := max(bands * height * width, tile_values)) > BANDS_A_PIXEL * max_pixels:
        raise _native.SampleFailure(
            f"its bands hold {count} values, over the limit of {BANDS_A_PIXEL} for each of "
            f"{max_pixels} pixels: raise max_pixels in Decode() if that is intended"
        )
    if first.dtype is None or first.dtype.kind not in "biuf" or not bands * height * width:
        raise _native.SampleFailure(f"it has no real numbers, but {first.dtype} in {first.shape}")
    stack = np.empty((len(pages), *first.shaped), first.dtype)
    for page, out in zip(pages, stack, strict=True):
        page.asarray(out=out, squeeze=False, maxworkers=1)
    if len(pages) == bands > 1 and (shape := _shape_of_plain_array(tiff)):
        values = with_bands_last(stack.reshape(shape), band_count, usually_first=True)
    else:
        values = np.moveaxis(stack, (3, 4), (0, 1)).reshape(height, width, bands)
    orientation = first.tags.valueof(_Tag.Orientation)
    return values, int(orientation) if orientation in range(1, 9) else 1


def _full_pages(tiff: Any, data: bytes) -> list[Any]:
    """Those that are no overview, thumbnail or mask. They must be alike."""
    pages = list(tiff.pages)
    end = tiff.pages.next_page_offset
    if not pages or any(data[end : end + tiff.tiff.offsetsize]):
        raise ValueError("a page is missing")
    pages = [page for page in pages if not page.subfiletype & THUMBNAIL_OR_MASK] or pages[:1]
    area = max(page.imagelength * page.imagewidth for page in pages)
    large = [page for page in pages if 2 * page.imagelength * page.imagewidth > area] or pages
    # Unmarked small pages are overviews of a lone page. Beside several, they may be coarser bands.
    small = {(page.dtype, page.samplesperpixel) for page in pages if page not in large}
    if len(large) == 1 or (large[0].dtype, large[0].samplesperpixel) not in small:
        pages = large
    if len(kinds := {f"{page.dtype} of shape {page.shape}" for page in pages}) > 1:
        raise _native.SampleFailure(
            f"its pages can't be bands, since they differ: {' and '.join(sorted(kinds)[:2])}"
        )
    for page in pages:
        pieces = itertools.zip_longest(page.dataoffsets, page.databytecounts, fillvalue=len(data))
        if any(start + size > len(data) for start, size in pieces):
            raise ValueError("its data ends early")
    # These writers may describe only the first of many planes.
    if (tiff.imagej_metadata or {}).get("images", 1) > len(pages) * pages[0].samplesperpixel or (
        '"truncated": true' in pages[0].description
    ):
        raise _native.SampleFailure("it is a stack with only one page described: save it in full")
    return pages


def _is_picture(page: Any) -> bool:
    """Whether its values stand for colours, which Pillow converts as it does for uint8."""
    if page.bitspersample > 8 or page.sampleformat != _UNSIGNED or page.samplesperpixel > 4:
        return False
    if page.photometric in (_GREY, _RGB):
        is_lossy = page.compression in (_OLD_JPEG, _JPEG) and not page.extrasamples
        return bool(is_lossy or (page.bitspersample < 8 and page.samplesperpixel == 1))
    return True


def _shape_of_plain_array(tiff: Any) -> tuple[int, ...]:
    """tifffile makes pages of an array's leading axes, also if one is the image's rows."""
    first, *others = tiff.shaped_metadata or [{}]
    is_plain = len(first.get("shape", ())) in (3, 4) and "axes" not in first and not others
    return tuple(first["shape"]) if is_plain else ()


def needs_tifffile(data: bytes) -> bool:
    """Whether it is a TIFF of floats or of signed bytes, which Pillow would take for unsigned."""
    with explained():
        tags = _tags(data) if data.startswith(TIFF_STARTS) else {}
        kinds = tags.get(_Tag.SampleFormat, ())
        return _FLOAT in kinds or (_SIGNED in kinds and 8 in tags.get(_Tag.BitsPerSample, ()))


def _tags(data: bytes) -> Any:
    """The first page's, which Pillow parses also if it can't read the pixels."""
    file = io.BytesIO(data)
    tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if b"+" in data[2:4] else 8))
    file.seek(tags.next or 0)
    tags.load(file)
    return tags


def _suits_pillow(data: bytes) -> bool:
    """Whether Pillow reads all of the file, and changes no value."""
    tags = _tags(data)
    samples, kind = tags.get(_Tag.SamplesPerPixel, 1), tags.get(_Tag.SampleFormat, (1,))[0]
    bits = tags.get(_Tag.BitsPerSample, (1,))[0]
    if bits <= 8:
        is_known = kind == _UNSIGNED and samples <= 4 and 1 not in tags.get(_Tag.ExtraSamples, ())
    else:
        is_grey = (samples, tags.get(_Tag.PhotometricInterpretation)) == (1, _GREY)
        # Pillow swaps the bytes twice in some compressed files of the other order.
        is_swapped = data.startswith(b"MM") and tags.get(_Tag.Compression, 1) != 1
        is_known = is_grey and (bits, kind) in _GREYS_OF_PILLOW and not is_swapped
    image = open_image(data) if is_known else None
    return bool(image and len(image.getbands()) >= samples and not has_second_page(image))
