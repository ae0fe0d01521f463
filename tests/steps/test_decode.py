"""Promise 1: decoding equals Pillow's, bit for bit, for any region."""

import io
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from steps.with_pillow import assert_decodes_like_pillow, for_pillow
from support import (
    claim_size,
    encode,
    picture,
    pillow_pixels,
    pillow_reasons,
    random_jpeg,
    segment,
    segments,
    transform,
)


@pytest.mark.parametrize("folder", ["imagenet", "coco", "jpeg", "png", "other"])
def test_public_images(public_data, folder, level, rng):
    paths = sorted(path for path in (public_data / folder).rglob("*.*") if path.suffix != ".json")
    assert len(paths) >= 18
    for path in paths:
        if "_dnl" in path.name or "x12_ycbcr" in path.name:
            with pytest.raises(hr.SampleError, match="of a kind that Pillow lacks"):
                hr.decode(path.read_bytes())
        elif path.name == "tm3n3p02.png":  # all blue, with a pattern in its alpha
            with pytest.raises(hr.SampleError, match="background="):
                hr.decode(path.read_bytes())
        else:
            assert_decodes_like_pillow(path.read_bytes(), rng, name=path.name)


def test_real_photos_take_our_decoder(public_data):
    for folder in ("imagenet", "coco"):
        source = hr.Folder(public_data / folder, classes=False)
        assert pillow_reasons(sample["image"] for sample in source) == {}


def test_random_jpegs(level, rng):
    jpegs = [random_jpeg(rng) for _ in range(400)] + [random_jpeg(rng, 900) for _ in range(40)]
    for number, data in enumerate(jpegs):
        assert_decodes_like_pillow(data, rng, name=f"number {number} ")
    assert pillow_reasons(jpegs) == {}


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_every_small_size(subsampling, level, rng):
    for height in range(1, 19):
        for width in range(1, 19):
            data = encode(picture(rng, height, width, "noise"), subsampling=subsampling)
            assert_decodes_like_pillow(data, rng, regions=1)


@pytest.mark.parametrize("subsampling", [1, 2])
def test_every_single_pixel_sees_its_chroma_neighbours(subsampling, rng):
    data = encode(picture(rng, 35, 34, "noise"), subsampling=subsampling, quality=95)
    ours = [[hr.decode(data, region=(y, x, 1, 1))[0, 0] for x in range(34)] for y in range(35)]
    assert_array_equal(ours, pillow_pixels(data))


@pytest.mark.parametrize("restarts", [0, 1, 7, 100, 3000])
def test_scans_longer_than_one_span_of_the_walk(restarts, level, rng):
    data = encode(picture(rng, 700, 900, "noise"), quality=98, restart_marker_blocks=restarts)
    assert len(data) > 4 * 2**20 // 8
    assert_decodes_like_pillow(data, rng)
    assert pillow_reasons([data]) == {}


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(format, orientation, level, rng):
    data = encode(picture(rng, 70, 101), format, orientation)
    assert hr.decode(data).shape == ((101, 70, 3) if orientation > 4 else (70, 101, 3))
    assert_decodes_like_pillow(data, rng)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_can_be_ignored(format, orientation, rng):
    pixels = picture(rng, 20, 30)
    [ours] = transform([encode(pixels, format, orientation)], [hr.Decode(exif=False)])
    assert_array_equal(ours, pillow_pixels(encode(pixels, format)))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientations_of_a_png_or_jpeg_that_goes_through_pillow(orientation, rng):
    image = Image.fromarray(picture(rng, 20, 30))
    assert_decodes_like_pillow(for_pillow(encode(image, "PNG", orientation)), rng)
    assert_decodes_like_pillow(encode(image.convert("CMYK"), "JPEG", orientation), rng)


@pytest.mark.parametrize(
    "xmp", [b'tiff:Orientation="6"', b"<tiff:Orientation>3</tiff:Orientation>"]
)
@pytest.mark.parametrize("orientation", [None, 1, 8])
def test_xmp_counts_where_exif_is_silent(xmp, orientation, rng):
    data = encode(picture(rng, 20, 30), orientation=orientation, xmp=b"<x " + xmp + b" />")
    assert_decodes_like_pillow(data, rng)
    assert pillow_reasons([data]) == {}


def test_unreadable_exif_leaves_the_image_as_stored(rng):
    plain = encode(picture(rng, 20, 30))
    data = plain[:2] + segment(0xE1, b"Exif\0\0garbage!") + plain[2:]
    assert_array_equal(hr.decode(data), pillow_pixels(plain))


@pytest.mark.parametrize(
    ("adobe", "ids"), [(None, b"\1\2\3"), (None, b"RGB"), (0, b"\1\2\3"), (1, b"RGB")]
)
def test_colour_space_without_jfif(adobe, ids, rng):
    data = bytearray(encode(picture(rng, 20, 30), subsampling=0))
    found = {marker: (start, end) for marker, start, end in segments(data)}
    data[found[0xC0][0] + 10 : found[0xC0][1] : 3] = ids
    data[found[0xDA][0] + 5 : found[0xDA][0] + 11 : 2] = ids
    start, end = found[0xE0]
    data[start:end] = b"" if adobe is None else segment(0xEE, b"Adobe\0d\0\0\0\0" + bytes([adobe]))
    assert_decodes_like_pillow(bytes(data), rng)
    assert pillow_reasons([data]) == {}


def test_other_kinds_go_through_pillow_and_say_why(rng):
    pixels = picture(rng, 40, 50)
    images = {
        "CMYK JPEG": encode(Image.fromarray(pixels).convert("CMYK")),
        **{name: encode(pixels, name) for name in ("WEBP", "TIFF", "GIF", "BMP")},
        "irregular header": for_pillow(encode(pixels, "PNG")),
    }
    for data in images.values():
        assert_decodes_like_pillow(data, rng)
    assert pillow_reasons(images.values()) == dict.fromkeys(images, 1)


@pytest.mark.parametrize(("setting", "value"), [("block_size", 4096), ("alignment", 64)])
def test_however_pillow_lays_out_its_memory(setting, value, rng):
    pixels = picture(rng, 90, 101)
    usual = getattr(Image.core, f"get_{setting}")()
    getattr(Image.core, f"set_{setting}")(value)
    try:
        assert_array_equal(hr.decode(encode(pixels, "BMP")), pixels)
    finally:
        getattr(Image.core, f"set_{setting}")(usual)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bit_samples_are_scaled(format):
    levels = np.array([[0, 255, 257, 100 * 257, 32896, 65535]], np.uint16)
    data = encode(levels, format)
    for file in (data, for_pillow(data)) if format == "PNG" else (data,):
        assert hr.decode(file)[0, :, 1].tolist() == [0, 0, 1, 100, 128, 255]


@pytest.mark.parametrize(
    ("bits", "kind", "stored"),
    [(16, 2, np.array([-5, 16384, 32767, 128], "<i2").tobytes()), (12, 1, b"\0\x08\0\xff\xf0\x10")],
    ids=["signed", "12 bits"],
)
def test_other_deep_tiffs_are_scaled_too(bits, kind, stored):
    tags = {256: 4, 257: 1, 258: bits, 262: 1, 273: 8, 278: 1, 279: len(stored), 339: kind}
    entries = b"".join(struct.pack("<HHIHxx", tag, 3, 1, value) for tag, value in tags.items())
    tiff = b"II*\0" + struct.pack("<I8sH", 16, stored, len(tags)) + entries + bytes(4)
    assert hr.decode(tiff)[0, :, 0].tolist() == [0, 128, 255, 1]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_grey_mode(format, level, rng):
    pixels = picture(rng, 33, 70)
    images = [encode(pixels, format), encode(pixels[..., 0], format)]
    for data, ours in zip(images, transform(images, [hr.Decode(mode="L")]), strict=True):
        assert_array_equal(ours, np.asarray(Image.open(io.BytesIO(data)).convert("L"))[..., None])


@pytest.mark.parametrize("wrap", [bytearray, memoryview, lambda b: np.frombuffer(b, np.uint8)])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_any_bytes_like_object(wrap, format, rng):
    data = encode(picture(rng, 9, 9), format)
    assert_array_equal(hr.decode(wrap(data)), pillow_pixels(data))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_a_cut_off_image_is_an_error_even_below_the_region(format, rng):
    data = encode(picture(rng, 200, 200), format)
    for length in (0, 1, 10, 100, len(data) // 2, len(data) - 100):
        with pytest.raises(hr.SampleError, match=r"no bytes|cut off|not an image"):
            hr.decode(data[:length], region=(0, 0, 8, 8))


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(encode, id="JPEG"),
        pytest.param(lambda pixels: encode(pixels, progressive=True), id="progressive"),
        pytest.param(lambda pixels: encode(Image.fromarray(pixels).convert("CMYK")), id="CMYK"),
        pytest.param(lambda pixels: encode(pixels, "PNG"), id="PNG"),
        pytest.param(lambda pixels: for_pillow(encode(pixels, "PNG")), id="PNG for Pillow"),
    ],
)
def test_the_pixel_limit(write, monkeypatch, rng):
    data = write(picture(rng, 10, 20))
    if Image.open(io.BytesIO(data)).mode == "CMYK":
        # From 13.1, Pillow applies its own limit before we see a JPEG's size.
        monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", None)
    with pytest.raises(hr.SampleError, match=r"60000 x 50000 = 3000000000 pixels.* 250000000 pix"):
        hr.decode(claim_size(data, 60_000, 50_000))
    with pytest.raises(hr.SampleError, match="200 pixels, over the limit of 199 pixels"):
        hr.decode(data, max_pixels=199)
    with pytest.raises(hr.SampleError, match="over the limit of 199 pixels"):
        transform([data], [hr.Decode(max_pixels=199), hr.CenterCrop(4)])
    assert hr.decode(data, max_pixels=200).shape == (10, 20, 3)


def test_a_huge_cmyk_jpeg_names_the_limit_that_refused_it(rng):
    data = encode(Image.fromarray(picture(rng, 10, 20)).convert("CMYK"))
    with pytest.raises(hr.SampleError, match=r"3000000000 pixels.*(250000000|MAX_IMAGE_PIXELS)"):
        hr.decode(claim_size(data, 60_000, 50_000))


@pytest.mark.filterwarnings("error")
def test_our_limit_stands_in_for_pillows(monkeypatch, rng):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    pixels = picture(rng, 10, 20)
    for data in (encode(pixels, "BMP"), for_pillow(encode(pixels, "PNG"))):
        assert_array_equal(hr.decode(data), pixels)


@pytest.mark.parametrize(
    ("region", "message"),
    [
        ((0, 0, 11, 20), "only 20 wide and 10 high"),
        ((0, 20, 1, 1), "only 20 wide and 10 high"),
        ((-1, 0, 1, 1), "top must be an integer from 0"),
        ((0, 0, 1, 0), "width must be an integer from 1"),
        ((0, 0, 1), "must have 4 values"),
    ],
)
def test_a_bad_region(region, message, rng):
    with pytest.raises(ValueError, match=message):
        hr.decode(encode(picture(rng, 10, 20)), region=region)


def test_a_path_is_not_data():
    with pytest.raises(TypeError, match="an image file's bytes, not str"):
        hr.decode("cat.jpg")


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("HEADRACE_SIMD", "mmx")
    with pytest.raises(hr.Error, match="'mmx', but this processor runs portable"):
        hr.decode(b"")
