"""Whatever the bytes, the result is Pillow's pixels or a clear error."""

import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from crafted import END, SIXTEEN_ZEROS, crafted_jpegs, value, with_block, with_random_codes
from steps.jpeg_checks import MUTATIONS, assert_changed_bytes_decode_like_pillow
from support import (
    cut,
    encode,
    picture,
    pillow_pixels,
    pillow_reasons,
    random_jpeg,
    random_region,
)

CRAFTED = crafted_jpegs(side=200)


@pytest.mark.parametrize("name", CRAFTED)
def test_streams_that_are_hard_to_walk(name, level, rng):
    expected = pillow_pixels(CRAFTED[name])
    assert pillow_reasons([CRAFTED[name]]) == {}
    for region in [(0, 0, 200, 200), *(random_region(rng, 200, 200) for _ in range(5))]:
        assert_array_equal(hr.decode(CRAFTED[name], region=region), cut(expected, region))


def test_random_huffman_tables(level, rng):
    files = [with_random_codes(int(rng.integers(8, 100)), rng) for _ in range(30)]
    assert pillow_reasons(files) == {}
    for data in files:
        assert_array_equal(hr.decode(data), pillow_pixels(data))


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_large_flat_images(subsampling, level, rng):
    pixels = picture(rng, 1500, 2000, "flat")
    pixels[700:900, 900:1200] = picture(rng, 200, 300, "noise")
    data = encode(pixels, subsampling=subsampling)
    assert_array_equal(hr.decode(data), pillow_pixels(data))
    assert pillow_reasons([data]) == {}


DC, DAMAGED, OVERFLOW = value(0, 0), "damaged JPEG data", "JPEG whose values overflow"


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (with_block(DC, *[(SIXTEEN_ZEROS, "")] * 3, value(15, 9)), DAMAGED),
        (with_block(DC, *[value(0, 1)] * 62, value(1, 1)), DAMAGED),
        (with_block(DC, (None, "1" * 17), (END, "")), DAMAGED),
        (with_block((None, "1" * 17), (END, "")), DAMAGED),
        (with_block(DC, (END, ""))[:-400] + b"\xff\xd9", DAMAGED),
        (with_block(DC, (END, "")).replace(b"\xff\xd9", b"\xff\xd0\xff\xd9"), "misplaced marker"),
        (with_block(DC, value(0, 1023), (END, ""), quantizer=8), OVERFLOW),
        (with_block(DC, value(0, 512), (END, ""), quantizer=128), OVERFLOW),  # wraps to 0
        (with_block(value(0, 2047), (END, ""), quantizer=32), OVERFLOW),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_surprises_are_left_to_pillow(data, reason, level):
    assert_array_equal(hr.decode(data), pillow_pixels(data))
    [found] = pillow_reasons([data])
    assert reason in found


def test_a_run_of_zeros_may_end_a_block(level):
    data = with_block(DC, value(14, 3), *[(SIXTEEN_ZEROS, "")] * 3)
    assert_array_equal(hr.decode(data), pillow_pixels(data))


@pytest.mark.filterwarnings("ignore")
def test_changed_bytes_give_pillows_pixels_or_an_error(level, rng):
    originals = [random_jpeg(rng) for _ in range(60)] + list(crafted_jpegs(side=64).values())
    originals += [encode(picture(rng, 120, 160), subsampling=n % 3, quality=90) for n in range(9)]
    assert_changed_bytes_decode_like_pillow(originals, MUTATIONS, rng, least_share=1 / 10)
