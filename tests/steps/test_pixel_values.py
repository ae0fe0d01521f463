"""Images that Pillow's convert("RGB") would destroy: deep, drawn in alpha, or of more bands."""

import io
import struct
import zlib
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, PngImagePlugin

import headrace as hr

from png_writer import chunk, write_png
from steps.with_pillow import for_pillow
from support import encode, joined, picture, pillow_pixels, segment, segments, transform
from writers import write_videos


@pytest.fixture(params=["native", "Pillow"])
def routed(request):
    """A function that sends a PNG to one decoder or the other, since each has its own checks."""
    return for_pillow if request.param == "Pillow" else lambda png: png


def png_16(values):
    """Pillow writes no 16-bit colour."""
    return write_png(values, ["grey", "grey+alpha", "RGB", "RGBA"][values.shape[-1] - 1], 16).data


def encode_as(image, format):
    """`encode`, with one more format: "PNG for Pillow"."""
    return for_pillow(encode(image, "PNG")) if format == "PNG for Pillow" else encode(image, format)


def tiff(values, order="<", deflate=False, more=()):
    height, width, channels = values.shape
    stored = values.astype(values.dtype.newbyteorder(order)).tobytes()
    stored = zlib.compress(stored) if deflate else stored
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if deflate else 1}
    tags |= {262: 2 if channels > 2 else 1, 273: 8, 277: channels, 278: height, 279: len(stored)}
    tags |= {339: {"u": 1, "i": 2}[values.dtype.kind], **dict(more)}
    entries = (struct.pack(f"{order}HHIHxx", tag, 3, 1, tags[tag]) for tag in sorted(tags))
    stored += bytes(len(stored) % 2)
    head = (b"II*\0" if order == "<" else b"MM\0*") + struct.pack(f"{order}I", 8 + len(stored))
    return head + stored + struct.pack(f"{order}H", len(tags)) + b"".join(entries) + bytes(4)


def netpbm(values, largest=65535):
    kind = 6 if values.shape[-1] == 3 else 5
    return (
        b"P%d %d %d %d\n" % (kind, *values.shape[1::-1], largest) + values.astype(">u2").tobytes()
    )


def stretched(values, low, high):
    levels = np.rint((np.asarray(values, float) - low) / (high - low) * 255).clip(0, 255)
    return np.broadcast_to(levels, (*levels.shape[:2], 3))


WRITERS = {
    "PNG": png_16,
    "PNG for Pillow": lambda values: for_pillow(png_16(values)),
    "TIFF": tiff,
    "big-endian TIFF": lambda values: tiff(values, ">"),
    "deflated TIFF": lambda values: tiff(values, deflate=True),
    "Netpbm": netpbm,
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("largest", [1, 255, 4095])
def test_16_bits_of_which_few_are_used_need_a_range(largest, write, channels, rng):
    values = rng.integers(0, largest, (9, 7, channels), np.uint16, endpoint=True)
    values[-1, -1] = largest
    with pytest.raises(hr.SampleError, match=f"16-bit values from .* to {largest},.*range="):
        hr.decode(write(values))
    assert_array_equal(hr.decode(write(values), range=(0, largest)), stretched(values, 0, largest))
    values[-1, -1, 0] = 4096  # outside the region, because the whole image is judged
    assert hr.decode(write(values), region=(0, 0, 2, 2)).max() <= 16
    assert not hr.decode(write(values * 0)).any()


@pytest.mark.parametrize("channels", [2, 4])
def test_the_range_leaves_16_bit_alpha_alone(channels, routed, rng):
    values = rng.integers(0, 1000, (5, 6, channels), np.uint16)
    values[..., -1] = rng.integers(0, 65536, (5, 6))
    with pytest.raises(hr.SampleError, match="range="):
        hr.decode(routed(png_16(values)))
    [ours] = transform([routed(png_16(values))], [hr.Decode(mode="RGBA", range=(0, 997))])
    assert_array_equal(ours[..., :3], stretched(values[..., :-1], 0, 997))
    assert_array_equal(ours[..., 3], values[..., -1] >> 8)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_header_that_states_12_bits_needs_no_range(channels, rng):
    values = rng.integers(0, 4096, (5, 6, channels), np.uint16)
    data = netpbm(values, 4095)
    assert np.abs(hr.decode(data) - stretched(values, 0, 4095)).max() <= 1
    assert_array_equal(hr.decode(data, range=(100, 2001)), stretched(values, 100, 2001))


@pytest.mark.parametrize("dtype", ["float32", "int32", "int16"])
def test_floats_and_signed_integers_need_a_range(dtype, rng):
    values = rng.uniform(-1500, 3000, (6, 5, 1)).astype(dtype)
    data = tiff(values) if dtype == "int16" else encode(values[..., 0], "TIFF")
    for image in (data, values, Image.open(io.BytesIO(data))):
        with pytest.raises(hr.SampleError, match="range="):
            transform([image], [hr.Decode()])
        steps = [hr.Decode(range=(-1000, 2501)), hr.Map(lambda sample, rng: sample), hr.Pad(0)]
        assert_array_equal(transform([image], steps)[0], stretched(values, -1000, 2501))


def test_values_that_are_no_numbers():
    data = encode(np.float32([[np.nan, -np.inf, np.inf, 0.2]]), "TIFF")
    assert hr.decode(data, range=(0, 1))[0, :, 0].tolist() == [0, 0, 255, 51]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_a_range_for_deeper_images_leaves_8_bit_ones_as_they_are(format, rng, tmp_path):
    (tmp_path / "a.png").write_bytes(data := encode(picture(rng, 9, 9), format))

    def decoded(range):
        return hr.Loader(hr.Folder(tmp_path), [hr.Decode(range=range)], batch_size=1, layout="HWC")

    for range in [(0, 1), (0, 4095), (-1000, 200)]:
        assert_array_equal(decoded(range).peek()["image"][0], pillow_pixels(data))
    assert_array_equal(
        decoded((50, 201)).peek()["image"][0], stretched(pillow_pixels(data), 50, 201)
    )


def drawing(mode):
    pixels = np.full((40, 40, 4), 30, np.uint8)
    pixels[..., 3], pixels[33:, 33:, 3] = 0, 200
    image = Image.fromarray(pixels)
    return image.quantize(2) if mode == "P" else image.convert(mode)


def on_colour(image, colour):
    under = Image.new("RGBA", image.size, (*colour, 255))
    return np.asarray(Image.alpha_composite(under, image.convert("RGBA")))[..., :3]


@pytest.mark.parametrize(
    ("mode", "format"), [*product(["RGBA", "LA", "P"], ["PNG", "PNG for Pillow"]), ("RGBA", "TIFF")]
)
def test_a_drawing_in_alpha_needs_a_background(mode, format):
    data = encode_as(drawing(mode), format)
    with pytest.raises(hr.SampleError, match="background="):
        hr.decode(data, region=(0, 0, 4, 4))
    assert_array_equal(hr.decode(data, background=255), on_colour(drawing(mode), [255] * 3))
    assert_array_equal(hr.decode(data, background=(9, 0, 99)), on_colour(drawing(mode), (9, 0, 99)))
    assert_array_equal(
        transform([data], [hr.Decode(mode="RGBA")])[0], drawing(mode).convert("RGBA")
    )


def test_alpha_is_dropped_from_an_image_with_a_second_colour_or_no_drawing(routed):
    spotted, plain = drawing("RGBA").copy(), Image.new("RGBA", (4, 4), (1, 2, 3, 100))
    spotted.putpixel((39, 1), (31, 30, 30, 0))
    for image in (spotted, plain):
        assert_array_equal(hr.decode(routed(encode(image, "PNG"))), image.convert("RGB"))


def test_backgrounds_and_alpha_in_the_public_pngs(public_data, routed):
    for path in (public_data / "png").iterdir():
        if not path.stem.endswith("16"):  # Pillow misses these files' transparent colour
            data, image = routed(path.read_bytes()), Image.open(path)
            assert_array_equal(
                transform([data], [hr.Decode(mode="RGBA")])[0], image.convert("RGBA")
            )
            assert_array_equal(
                hr.decode(data, background=(0, 80, 255)), on_colour(image, (0, 80, 255))
            )
    for name in ("tbbn2c16.png", "tbwn0g16.png"):
        ours = hr.decode(routed((public_data / "png" / name).read_bytes()), background=(0, 80, 255))
        assert ours[0, 0].tolist() == [0, 80, 255] != ours[16, 16].tolist()


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("kind", ["array", "clips"])
def test_an_array_loses_no_channel_unasked(kind, channels, rng, tmp_path):
    frames = rng.integers(0, 256, (1, 5, 6, channels), np.uint8)
    write_videos(tmp_path / "v.arrow", [frames])
    source = hr.ArrowClips(tmp_path, length=1) if kind == "clips" else [{"image": frames[0]}]

    def decoded(**arguments):
        batch = hr.Loader(source, [hr.Decode(**arguments)], batch_size=1, layout="HWC").peek()
        return batch["image"].reshape(5, 6, -1)

    image = Image.fromarray(frames[0])
    with pytest.raises(hr.SampleError, match=f"{channels} channels.*mode="):
        decoded()
    assert_array_equal(decoded(mode="unchanged"), frames[0])
    for mode in ("RGB", "L", "RGBA"):
        assert_array_equal(decoded(mode=mode), np.atleast_3d(image.convert(mode)))
    assert_array_equal(decoded(background=(7, 8, 9)), on_colour(image, (7, 8, 9)))


@pytest.mark.parametrize(
    ("mode", "format"),
    [*product(["L", "RGB"], ["JPEG", "TIFF"]), *product(["LA", "RGBA"], ["PNG", "TIFF"])],
)
def test_a_file_keeps_its_channels_or_gains_alpha(mode, format, rng):
    pixels = rng.integers(0, 256, (8, 9, 4), np.uint8)
    data = encode(Image.fromarray(pixels).convert(mode), format)
    theirs = Image.open(io.BytesIO(data))
    assert_array_equal(transform([data], [hr.Decode(mode="unchanged")])[0], np.atleast_3d(theirs))
    assert_array_equal(transform([data], [hr.Decode(mode="RGBA")])[0], theirs.convert("RGBA"))


def test_a_tiff_loses_no_band_unasked(rng):
    values = rng.integers(0, 256, (4, 5, 4), np.uint8)
    data = tiff(values, more={338: 0})
    with pytest.raises(hr.SampleError, match=r"4 bands.*mode="):
        hr.decode(data)
    assert_array_equal(transform([data], [hr.Decode(mode="RGB")])[0], values[..., :3])


def test_a_tiff_stack_is_refused_but_one_with_thumbnails_is_not(rng):
    first, second = (Image.fromarray(picture(rng, 32, 32)) for _ in range(2))
    stack = encode(first, "TIFF", save_all=True, append_images=[first.reduce(4), second])
    for image in (stack, Image.open(io.BytesIO(stack))):
        with pytest.raises(hr.SampleError, match="several pages"):
            transform([image], [hr.Decode()])
    (picked := Image.open(io.BytesIO(stack))).seek(2)
    assert_array_equal(transform([picked], [hr.Decode()])[0], second)
    pyramid = encode(first, "TIFF", save_all=True, append_images=[first.reduce(2), first.reduce(4)])
    assert_array_equal(hr.decode(pyramid), first)


def test_such_images_are_skipped_and_listed_like_any_other(rng):
    images = [encode(np.ones((2, 2), "f4"), "TIFF"), encode(drawing("RGBA"), "PNG")]
    images += [np.zeros((2, 2, 4), np.uint8), encode(picture(rng, 9, 9))]
    loader = hr.Loader([(i, 0) for i in images], [hr.Resize((4, 4))], batch_size=4, on_error="skip")
    assert joined(loader, "_valid").tolist() == [False, False, False, True]
    for error, argument in zip(loader.errors, ["range=", "background=", "mode="], strict=True):
        assert argument in str(error)


LONG = zlib.compress(b"abc " * 400_000)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(
    "odd",
    [
        chunk(b"zTXt", b"note\0\0" + LONG),
        chunk(b"iCCP", b"profile\0\0" + LONG),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + LONG),
        chunk(b"tEXt", b"note\0text")[:-1] + b"!",
        chunk(b"pHYs", b"\0"),
        chunk(b"zTXt", b"note\0\7"),
        chunk(b"acTL", b""),
    ],
    ids=lambda odd: odd[4:8].decode(),
)
def test_png_metadata_fails_no_pixels_and_loses_no_orientation(odd, at_end, routed, rng):
    good = encode(picture(rng, 5, 7), "PNG", orientation=6)
    at = len(good) - 12 if at_end else 33
    assert_array_equal(hr.decode(routed(good[:at] + odd + good[at:])), pillow_pixels(good))


def test_any_damage_to_png_metadata_keeps_the_pixels_and_any_other_gives_a_sample_error(rng):
    info = PngImagePlugin.PngInfo()
    info.add_text("a", "text")
    info.add_text("b", "packed", zip=True)
    info.add_itxt("c", "international", zip=True)
    pixels = picture(rng, 6, 6)
    good = encode(pixels, "PNG", pnginfo=info, dpi=(72, 72), icc_profile=b"profile")
    contents, start = [], 33
    while good[start + 4 : start + 8] != b"IDAT":
        length = int.from_bytes(good[start : start + 4])
        contents += range(start + 8, start + 12 + length)
        start += 12 + length
    for _ in range(500):
        data = np.frombuffer(good, np.uint8).copy()
        data[rng.choice(contents, 3)] = rng.integers(256, size=3)
        assert_array_equal(hr.decode(data), pixels)
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        try:
            assert hr.decode(data[: rng.integers(len(data) + 1)], max_pixels=10**5).ndim == 3
        except hr.SampleError:
            continue


@pytest.mark.parametrize("mode", ["RGB", "CMYK"], ids=["native", "Pillow"])
def test_damaged_jpeg_metadata_fails_no_pixels_either(mode, rng):
    image = Image.fromarray(picture(rng, 9, 16)).convert(mode)
    good = encode(image, orientation=6, progressive=True)
    _, _, at = next(segments(good))
    heads = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xED: b"Photoshop 3.0\08BIM\3\xed"}
    for marker, head in heads.items():
        for length in range(12):
            data = good[:at] + segment(marker, head + rng.bytes(length)) + good[at:]
            assert_array_equal(hr.decode(data), pillow_pixels(good))
            for end in rng.integers(len(data) // 2, size=9):
                with pytest.raises(hr.SampleError):
                    hr.decode(data[:end])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"range": (5, 5)}, "low below high"),
        ({"range": 4095}, "range must have 2 values"),
        ({"background": (0, 0)}, "background must have 1 or 3 values"),
        ({"background": 256}, "from 0 to 255"),
        ({"background": 0, "mode": "RGBA"}, "removes the alpha"),
        ({"annotations": "upright", "exif": False}, "leave out exif=False"),
        ({"box_format": "coco"}, "'xyxy' or 'xywh'"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        hr.Decode(**arguments)
