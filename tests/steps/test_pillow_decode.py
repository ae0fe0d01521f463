"""`PillowDecode` gives what other libraries' data sets get from Pillow."""

import io
import warnings

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps

import headrace as hr
from headrace._steps import PillowDecode

from support import encode, picture, pillow_reasons, transform


def odd_files():
    rng = np.random.default_rng(0)
    photo = Image.fromarray(picture(rng, 30, 44))
    alpha = rng.integers(0, 256, (30, 44), np.uint8)
    icon = np.dstack([np.zeros((30, 44, 3), np.uint8), alpha])
    files = [encode(photo.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]
    files += [encode(photo.convert(mode), orientation=6) for mode in ("L", "RGB", "CMYK")]
    files += [encode(photo, kind, orientation=8) for kind in ("PNG", "WEBP", "TIFF", "AVIF")]
    files += [encode(rng.integers(0, top, (30, 44), np.uint16), "PNG") for top in (600, 65536)]
    files += [encode(icon, "PNG"), encode(photo.convert("P"), "PNG", transparency=3)]
    files += [encode(photo, "TIFF", save_all=True, append_images=[photo.rotate(9)])]
    return [*files, encode(alpha.astype(np.float32) * 2, "TIFF"), encode(photo, "GIF")]


def opened(data, exif):
    image = Image.open(io.BytesIO(data))
    image.load()
    return ImageOps.exif_transpose(image) if exif else image


@pytest.mark.parametrize("exif", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_pixels_are_those_of_pillows_conversion(mode, exif):
    files = odd_files()
    with warnings.catch_warnings(action="ignore"):
        made = transform(files, [PillowDecode(mode=mode, exif=exif)])
        for number, (ours, data) in enumerate(zip(made, files, strict=True)):
            assert np.array_equal(ours, np.atleast_3d(opened(data, exif).convert(mode))), number


def test_unchanged_takes_only_grey_and_rgb():
    steps = [PillowDecode(mode="unchanged", exif=True)]
    for data in odd_files():
        if (image := opened(data, True)).mode in ("L", "RGB"):
            assert np.array_equal(transform([data], steps)[0], np.atleast_3d(image))
        else:
            with pytest.raises(hr.SampleError, match=f'in the mode "{image.mode}"'):
                transform([data], steps)


def test_jpeg_and_ordinary_png_stay_native():
    assert pillow_reasons(odd_files()[:8], [PillowDecode()]) == {}


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_cut_off_file_is_read_only_if_pillow_is_told_to(kind, monkeypatch):
    data = encode(picture(np.random.default_rng(1), 90, 90), kind)
    data = data[: len(data) * 2 // 3]
    with pytest.raises(hr.SampleError, match="cut off"):
        transform([data], [PillowDecode()])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.array_equal(transform([data], [PillowDecode()])[0], opened(data, False))
