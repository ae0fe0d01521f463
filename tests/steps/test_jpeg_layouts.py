"""Sequential JPEGs of any sampling, in RGB, or in several scans equal Pillow's pixels, bit for bit,
without going through Pillow."""

import functools
import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from jpeg_writer import make_frame, random_file, write_frame
from steps.jpeg_checks import (
    GATHERING_STEPS,
    MUTATIONS,
    assert_changed_bytes_decode_like_pillow,
    assert_decoded_natively,
    assert_left_to_pillow,
    assert_steps_see_pillows_pixels,
)
from steps.with_pillow import assert_decodes_like_pillow
from support import difference, encode, picture, pillow_pixels, pillow_reasons

# Between them, these take each of libjpeg's ways to upsample.
SAMPLINGS = ["1x2,1x1,1x1", "4x1,1x1,1x1", "2x2,2x1,1x2", "3x2,1x1,1x1", "1x1,2x2,1x1"]


@pytest.fixture(scope="module")
def every_sampling():
    """A file for each sampling with whole-number ratios and at most 8 blocks in an MCU."""
    rng, files = np.random.default_rng(1), {}
    for factors in itertools.product(itertools.product(range(1, 5), repeat=2), repeat=3):
        if not (np.max(factors, 0) % factors).any() and np.prod(factors, 1).sum() <= 8:
            sampling = ",".join(f"{horizontal}x{vertical}" for horizontal, vertical in factors)
            frame = make_frame(picture(rng, *rng.integers(33, 50, 2)), sampling, coarseness=20)
            files[sampling] = write_frame(frame, restarts=len(files) % 3)
    return files


@pytest.fixture(scope="module")
def random_files():
    rng = np.random.default_rng(2)
    return [random_file(rng, longest, progressive=False) for longest in [60] * 150 + [300] * 15]


@pytest.mark.parametrize("is_rgb", [False, True])
def test_our_writer_keeps_the_picture(is_rgb, rng):
    pixels = picture(rng, 30, 41)
    data = write_frame(make_frame(pixels, "1x1,1x1,1x1", coarseness=0, is_rgb=is_rgb))
    assert difference(pillow_pixels(data), pixels).mean() < 1.5


def test_every_sampling(every_sampling, level, rng):
    assert_decoded_natively(every_sampling, rng)


def test_random_samplings_and_scans(random_files, level, rng):
    assert_decoded_natively(random_files, rng)


def test_public_files(public_data, level, rng):
    others = "progressive|arithmetic|cmyk|_dnl|x12_ycbcr|410"  # 4:1:0 has 10 blocks in an MCU
    paths = sorted((public_data / "jpeg").glob("*.jpg"))
    files = {path.name: path.read_bytes() for path in paths if not re.search(others, path.name)}
    del files["turbo_testimgari.jpg"]  # arithmetic too
    assert len(files) >= 60
    assert_decoded_natively(files, rng)


@functools.cache
def small_files(sampling):
    rng = np.random.default_rng(0)
    return {
        size: write_frame(make_frame(picture(rng, *size, "noise"), sampling, coarseness=40))
        for size in itertools.product([1, 2, 3, 5, 8, 9, 17], [1, 2, 3, 4, 5, 6, 9, 16, 17, 33])
    }


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_small_sizes(sampling, level, rng):
    assert_decoded_natively(small_files(sampling), rng, regions=1)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_every_single_pixel_sees_its_neighbours(sampling, rng):
    data = write_frame(make_frame(picture(rng, 19, 34, "noise"), sampling))
    ours = [[hr.decode(data, region=(y, x, 1, 1))[0, 0] for x in range(34)] for y in range(19)]
    assert_array_equal(ours, pillow_pixels(data))
    assert pillow_reasons([data]) == {}


@functools.cache
def files_with_scans(script):
    rng, files = np.random.default_rng(0), {}
    for sampling in ["1x1,1x1,1x1", "2x1,1x1,1x1", "2x2,1x1,1x1", "2x2,2x1,1x2"]:
        # At this size a component has fewer blocks in a scan of its own than when interleaved.
        frame = make_frame(picture(rng, 35, 50), sampling)
        expected = pillow_pixels(write_frame(frame))
        for restarts in (0, 2, [3, 0, 1]):
            data = write_frame(frame, script, restarts=restarts, late_quantizers=restarts == 2)
            assert_array_equal(pillow_pixels(data), expected)
            files[f"{sampling} {restarts}"] = data
    return files


@pytest.mark.parametrize("script", ["0 1 2", "0 12", "2 0 1", "12 0", "01 2", "02 1"])
def test_separate_scans(script, level, rng):
    assert_decoded_natively(files_with_scans(script), rng)


@functools.cache
def large_file(sampling, script, restarts):
    pixels = picture(np.random.default_rng(0), 260, 330, "noise")
    return write_frame(make_frame(pixels, sampling, coarseness=0), script, restarts=restarts)


@pytest.mark.parametrize(
    "layout",
    [("1x2,1x1,1x1", "012", 0), ("2x2,2x1,1x2", "012", 100), ("2x2,1x1,1x1", "0 12", 0)],
    ids=str,
)
def test_long_scans(layout, level, rng):
    assert_decoded_natively([large_file(*layout)], rng, regions=6)


@pytest.mark.parametrize("sampling", ["2x2", "1x2", "4x1", "3x3", "4x4"])
def test_a_grey_images_sampling_means_nothing(sampling, rng):
    data = write_frame(make_frame(picture(rng, 35, 41), sampling), restarts=4)
    assert_decoded_natively([data], rng)


def test_rgb(level, rng):
    pixels = picture(rng, 45, 70)
    files = [encode(pixels, keep_rgb=True, restart_marker_blocks=n) for n in (0, 5)]
    for sampling, script in [
        ("1x1,1x1,1x1", "0 1 2"),
        ("2x2,1x1,1x1", "012"),
        ("2x2,2x2,1x1", "0 1 2"),
    ]:
        files.append(write_frame(make_frame(pixels, sampling, is_rgb=True), script))
    assert_decoded_natively(files, rng)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(orientation, rng):
    frames = [make_frame(picture(rng, 21, 38), sampling) for sampling in SAMPLINGS]
    assert_decoded_natively([write_frame(frame, orientation=orientation) for frame in frames], rng)


@pytest.mark.parametrize("name", GATHERING_STEPS)
def test_steps_see_pillows_pixels(name, every_sampling, level, rng):
    files = [every_sampling[sampling] for sampling in SAMPLINGS]
    files += [*files_with_scans("0 12").values(), encode(picture(rng, 40, 50), keep_rgb=True)]
    assert_steps_see_pillows_pixels(files, GATHERING_STEPS[name])


@pytest.mark.parametrize("sampling", ["4x2,1x1,1x1", "2x2,2x2,1x1"])
def test_9_or_10_blocks_in_an_mcu_give_pillows_pixels(sampling, rng):
    assert_decodes_like_pillow(write_frame(make_frame(picture(rng, 40, 50), sampling)), rng)


@pytest.mark.parametrize(
    ("sampling", "script"),
    [
        pytest.param("3x1,2x1,1x1", "012", id="a fractional ratio"),
        pytest.param("1x3,1x2,1x1", "0 1 2", id="a fractional ratio in separate scans"),
        pytest.param("2x2,2x2,2x2", "012", id="12 blocks in an MCU"),
        pytest.param("2x2,1x1,1x1", "0 1", id="a component is missing"),
        pytest.param("2x2,1x1,1x1", "0 1 1 2", id="a component comes twice"),
        pytest.param("2x2,1x1,1x1", "0 1 2 0", id="a scan after the last"),
    ],
)
def test_illegal_layouts_are_left_to_pillow(sampling, script, rng):
    assert_left_to_pillow(write_frame(make_frame(picture(rng, 40, 50), sampling), script))


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut off", "ended early"])
def test_separate_scans_cut_anywhere_are_left_to_pillow(ending, rng):
    data = write_frame(make_frame(picture(rng, 30, 40)), "0 1 2")
    scans = [found.start() for found in re.finditer(b"\xff\xda", data)]
    for length in [*scans, *range(scans[0], len(data) - 4, 17)]:
        assert_left_to_pillow(data[:length] + ending)


@pytest.mark.filterwarnings("ignore")
def test_changed_bytes_give_pillows_pixels_or_an_error(random_files, level, rng):
    originals = [*random_files[:50], *files_with_scans("0 12").values()]
    assert_changed_bytes_decode_like_pillow(originals, MUTATIONS // 4, rng)
