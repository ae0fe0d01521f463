"""Progressive JPEGs equal Pillow's pixels, bit for bit, without going through Pillow."""

import functools
import itertools
import re

import mozjpeg_lossless_optimization as mozjpeg
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from jpeg_writer import (
    Scan,
    make_frame,
    parse_script,
    random_file,
    random_frame,
    random_progressive_script,
    write_frame,
)
from steps.jpeg_checks import (
    GATHERING_STEPS,
    MUTATIONS,
    assert_changed_bytes_decode_like_pillow,
    assert_decoded_natively,
    assert_left_to_pillow,
    assert_steps_see_pillows_pixels,
)
from support import encode, picture, pillow_pixels, segment, segments, transform


def each(*bands):
    """Scans of each band for the three components in turn."""
    return " ".join(f"{component}:{band}" for band in bands for component in range(3))


AC = each("1-63:0,0")
JPEGLI_1, JPEGLI_2 = (
    each("1-63:0,1", "1-63:1,0"),
    each("1-2:0,0", "3-63:0,2", "3-63:2,1", "3-63:1,0"),
)
SCRIPTS = {
    "libjpeg": "012:0-0:0,1 0:1-5:0,2 2:1-63:0,1 1:1-63:0,1 0:6-63:0,2 0:1-63:2,1 012:0-0:1,0 "
    "2:1-63:1,0 1:1-63:1,0 0:1-63:1,0",
    "mozjpeg": "012:0-0:0,0 0:1-12:0,3 0:13-63:0,3 0:1-63:3,2 0:1-63:2,1 1:1-2:0,1 1:3-63:0,1 "
    f"2:1-2:0,1 2:3-63:0,1 {each('1-63:1,0')}",
    # jpegli interleaves the DC scan only without subsampling.
    "jpegli level 1": f"012:0-0:0,0 {JPEGLI_1}",
    "jpegli level 1, subsampled": f"{each('0-0:0,0')} {JPEGLI_1}",
    "jpegli level 2": f"012:0-0:0,0 {JPEGLI_2}",
    "jpegli level 2, subsampled": f"{each('0-0:0,0')} {JPEGLI_2}",
    "chroma DC together": f"0:0-0:0,0 12:0-0:0,0 {AC}",
    "DC regrouped by refinements": f"01:0-0:0,2 2:0-0:0,2 02:0-0:2,1 1:0-0:2,1 {AC} 012:0-0:1,0",
    "one component after another": " ".join(f"{c}:0-0:0,0 {c}:1-63:0,0" for c in (2, 0, 1)),
    "bands from the top": f"012:0-0:0,0 {each('63-63:0,0', '32-62:0,0', '2-31:0,0', '1-1:0,0')}",
    "bands split by refinements": "012:0-0:0,0 "
    + each("1-63:0,2", "9-63:2,1", "40-63:1,0", "1-8:2,1", "1-39:1,0"),
    "every bit on its own": f"012:0-0:0,13 {each('1-63:0,13')} "
    + " ".join(f"012:0-0:{n + 1},{n} {each(f'1-63:{n + 1},{n}')}" for n in range(12, -1, -1)),
}
SAMPLINGS = [
    "1x1,1x1,1x1",
    "2x1,1x1,1x1",
    "2x2,1x1,1x1",
    "1x2,1x1,1x1",
    "4x1,1x1,1x1",
    "2x2,2x1,1x2",
]


@functools.cache
def files_with_script(name):
    rng = np.random.default_rng(0)
    files = {}
    for number, sampling in enumerate(SAMPLINGS):
        frame = make_frame(picture(rng, 35, 41), sampling, is_rgb=number == 3)
        files[sampling] = write_frame(
            frame, SCRIPTS[name], restarts=number % 2 * 3, long_codes=number % 3 == 0
        )
        assert_array_equal(pillow_pixels(files[sampling]), pillow_pixels(write_frame(frame)))
    return files


@pytest.fixture(scope="module")
def random_files():
    rng = np.random.default_rng(1)
    return [random_file(rng, longest, progressive=True) for longest in [60] * 120 + [250] * 12]


def test_our_writer_keeps_the_coefficients_whatever_the_script(rng):
    for _ in range(30):
        frame = random_frame(rng, 50)
        sequential = write_frame(frame, [Scan((c,)) for c in range(len(frame.sampling))])
        script = random_progressive_script(rng, frame)
        data = write_frame(frame, script, restarts=[0, 1, 5], late_quantizers=True)
        assert_array_equal(pillow_pixels(data), pillow_pixels(sequential))


@pytest.mark.parametrize("name", SCRIPTS)
def test_scan_scripts(name, level, rng):
    assert_decoded_natively(files_with_script(name), rng)


def test_random_scripts_and_samplings(random_files, level, rng):
    assert_decoded_natively(random_files, rng)


def test_files_from_libjpeg(level, rng):
    files = []
    for number in range(60):
        pixels = picture(rng, *rng.integers(1, 200, 2), rng.choice(["photo", "noise", "flat"]))
        options = {
            "quality": int(rng.choice([1, 10, 50, 75, 90])),
            "restart_marker_blocks": int(rng.choice([0, 0, 1, 9])),
            "orientation": number % 8 + 1,
        }
        options |= {"keep_rgb": True} if number % 7 == 1 else {"subsampling": number % 3}
        files.append(encode(pixels if number % 7 else pixels[..., 0], progressive=True, **options))
    assert_decoded_natively(files, rng)


def test_files_from_mozjpeg(level, rng):
    files = []
    for number in range(12):
        pixels = picture(rng, *rng.integers(100, 200, 2))
        baseline = encode(
            pixels if number % 4 else pixels[..., 0],
            quality=45 + 5 * number,
            subsampling=number % 3,
        )
        files.append(mozjpeg.optimize(baseline))
        assert 0xC2 in (marker for marker, _, _ in segments(files[-1]))
    assert_decoded_natively(files, rng)


def test_photos_from_libjpeg_and_mozjpeg(public_data, rng):
    photos = [path.read_bytes() for path in sorted((public_data / "imagenet").rglob("*.*"))[::40]]
    files = [encode(pillow_pixels(data), progressive=True, quality=90) for data in photos]
    assert_decoded_natively(files + [mozjpeg.optimize(data) for data in photos], rng)


def test_public_files(public_data, level, rng):
    paths = sorted((public_data / "jpeg").glob("*progressive*"))
    files = {
        path.name: path.read_bytes()
        for path in paths
        if not re.search("arithmetic|cmyk", path.name)
    }
    assert len(files) >= 25
    assert_decoded_natively(files, rng)


@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_every_small_size(subsampling, level, rng):
    files = {
        size: encode(picture(rng, *size, "noise"), progressive=True, subsampling=subsampling)
        for size in itertools.product([1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17], repeat=2)
    }
    assert_decoded_natively(files, rng, regions=1)


@pytest.mark.parametrize(
    ("sampling", "dc"),
    [
        ("4x2,1x1,1x1", "012:0-0:0,0"),  # 10 blocks, the most that an MCU may have
        ("2x2,2x2,1x1", "012:0-0:0,0"),
        ("4x4,2x2,1x1", "0:0-0:0,0 12:0-0:0,0"),
        ("3x3,3x3,3x3", each("0-0:0,0")),
    ],
)
def test_large_sampling_factors(sampling, dc, level, rng):
    frame = make_frame(picture(rng, 41, 70), sampling)
    assert_decoded_natively([write_frame(frame, f"{dc} {JPEGLI_1}")], rng)


@functools.cache
def with_long_eob_runs():
    """Of 33,856 blocks, so that a run has the greatest length and is followed by another."""
    frame = make_frame(np.full((1472, 1472, 3), 90, np.uint8), "1x1")
    [blocks] = frame.coefficients
    blocks[::7, ::5, 1] = 7  # correction bits inside the refinement's runs
    blocks[0, 3, 2] = blocks[-2, 9, 2] = -1
    # A run for each of the shorter EOB symbols.
    blocks.reshape(-1, 64)[np.cumsum(2 ** np.arange(14) + 1), 3] = 5
    return write_frame(frame, "0:0-0:0,0 0:1-2:0,1 0:3-63:0,0 0:1-2:1,0")


def test_long_eob_runs(level, rng):
    assert_decoded_natively([with_long_eob_runs()], rng)


@pytest.mark.parametrize("restarts", [1, 5, 65535, [0, 2], [7, 1, 0, 3]], ids=str)
def test_restart_intervals_may_change_between_scans(restarts, level, rng):
    data = write_frame(make_frame(picture(rng, 40, 57)), SCRIPTS["libjpeg"], restarts=restarts)
    assert_decoded_natively([data], rng)


@pytest.mark.parametrize("name", ["libjpeg", "one component after another"])
def test_a_component_keeps_the_quantization_table_of_its_first_scan(name, rng):
    frame = make_frame(picture(rng, 30, 40))
    data = write_frame(frame, SCRIPTS[name], late_quantizers=True)
    assert_array_equal(pillow_pixels(data), pillow_pixels(write_frame(frame)))
    assert_decoded_natively([data], rng)


def test_comments_between_scans_and_bytes_after_the_end_are_skipped(rng):
    data = write_frame(make_frame(picture(rng, 30, 40)), SCRIPTS["libjpeg"])
    with_comments = data.replace(b"\xff\xda", segment(0xFE, b"\xff\xda\xff\xd9") + b"\xff\xda")
    assert_decoded_natively([with_comments, data + data], rng)


@pytest.mark.parametrize("name", GATHERING_STEPS)
def test_steps_see_pillows_pixels(name, level):
    files = [*files_with_script("libjpeg").values(), *files_with_script("jpegli level 2").values()]
    assert_steps_see_pillows_pixels(files, GATHERING_STEPS[name])


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("012:0-0:0,0", id="no AC"),
        pytest.param(f"012:0-0:0,1 {AC}", id="DC lacks a bit"),
        pytest.param(f"012:0-0:0,0 {each('1-63:0,1')}", id="AC lacks a bit"),
        pytest.param(f"012:0-0:0,0 {each('1-63:0,1', '1-62:1,0')}", id="the last AC lacks a bit"),
        pytest.param(f"012:0-0:0,0 {each('1-19:0,0', '21-63:0,0')}", id="a gap between bands"),
        pytest.param("0:0-0:0,0 0:1-63:0,0", id="no chroma"),
        pytest.param(f"{AC} 012:0-0:0,0", id="AC before DC"),
        pytest.param(f"012:0-0:0,0 {each('1-63:1,0')}", id="a refinement comes first"),
        pytest.param(f"012:0-0:0,0 {each('1-63:0,2', '1-63:1,0')}", id="a refinement is missing"),
        pytest.param(f"012:0-0:0,0 {each('1-63:0,2', '1-63:2,0')}", id="two bits at once"),
        pytest.param(f"012:0-0:0,0 {JPEGLI_1} 0:1-63:1,0", id="a refinement twice"),
        pytest.param(f"012:0-0:0,0 {AC} 0:1-63:0,0", id="a first scan twice"),
        pytest.param(f"012:0-0:0,0 {each('1-9:0,0', '9-63:0,0')}", id="bands overlap"),
        pytest.param(f"012:0-5:0,0 {each('6-63:0,0')}", id="DC and AC together"),
        pytest.param("012:0-0:0,0 012:1-63:0,0", id="interleaved AC"),
        pytest.param(f"012:0-0:0,0 {AC} 0:1-64:0,0", id="a band beyond the block"),
        pytest.param(f"012:0-0:0,14 {AC}", id="too large a shift"),
    ],
)
def test_incomplete_and_illegal_progressions_are_left_to_pillow(script, rng):
    assert_left_to_pillow(write_frame(make_frame(picture(rng, 40, 50)), script))


def test_cmyk_is_left_to_pillow(rng):
    image = Image.fromarray(picture(rng, 20, 30)).convert("CMYK")
    assert_left_to_pillow(encode(image, progressive=True))


def test_arithmetic_coding_is_left_to_pillow(public_data):
    paths = sorted((public_data / "jpeg").glob("*arithmetic*"))
    assert paths
    for path in paths:
        assert_left_to_pillow(path.read_bytes())


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["cut off", "ended early"])
def test_a_file_cut_anywhere_is_left_to_pillow(ending, rng):
    data = encode(picture(rng, 30, 40), progressive=True)
    scans = [found.start() for found in re.finditer(b"\xff\xda", data)]
    for length in [*scans, *range(scans[0], len(data) - 4, 13)]:
        assert_left_to_pillow(data[:length] + ending)


def test_a_cut_off_file_is_an_error_even_below_the_region(rng):
    data = encode(picture(rng, 200, 200), progressive=True)
    with pytest.raises(hr.SampleError, match="cut off"):
        hr.decode(data[:-100], region=(0, 0, 8, 8))


def legal_script(count):
    """A grey image's progression in `count` scans, each of one bit of one coefficient."""
    scans = []
    for index in range(64):
        top = (count + index) // 64 - 1
        scans.append(Scan((0,), index, index, 0, top))
        scans += [Scan((0,), index, index, shift + 1, shift) for shift in reversed(range(top))]
    assert len(scans) == count
    return scans


def test_500_scans_are_decoded(level, rng):
    frame = make_frame(picture(rng, 9, 17, "noise"), "1x1", coarseness=0)
    assert_decoded_natively([write_frame(frame, legal_script(500))], rng)


def with_last_scan_repeated(data, count):
    """Repeats the last scan until there are `count`."""
    last = data[data.rindex(b"\xff\xda") : -2]
    return data[:-2] + last * (count - data.count(b"\xff\xda")) + data[-2:]


def with_many_scans(kind, count, rng):
    pixels = picture(rng, 9, 17)
    if kind == "legal":
        return write_frame(make_frame(pixels, "1x1"), legal_script(count))
    if kind == "illegal from the start":
        return write_frame(make_frame(pixels), parse_script("0:1-63:1,0") * count)
    if kind == "sequential":
        return with_last_scan_repeated(write_frame(make_frame(pixels), "0 1 2"), count)
    image = Image.fromarray(pixels).convert("CMYK" if kind == "CMYK" else "RGB")
    data = with_last_scan_repeated(encode(image, progressive=True), count)
    if kind == "arithmetic":
        return data.replace(b"\xff\xc2", b"\xff\xca")
    if kind == "with stray bytes":  # which libjpeg skips with a warning
        return data.replace(b"\xff\xc2", b"stray\xff\xc2").replace(b"\xff\xda", b"\0\xff\xff\xda")
    return data[:-2] if kind == "cut off" else data


@pytest.mark.parametrize(
    "kind",
    [
        "legal",
        "repeated",
        "illegal from the start",
        "sequential",
        "CMYK",
        "arithmetic",
        "with stray bytes",
        "cut off",
    ],
)
def test_more_than_500_scans_are_refused(kind, rng):
    data = with_many_scans(kind, 501, rng)
    with pytest.raises(hr.SampleError, match="500 scans"):
        hr.decode(data)
    with pytest.raises(hr.SampleError, match="500 scans"):
        hr.decode(data, region=(0, 0, 1, 1))


@pytest.mark.parametrize("options", [{}, {"mode": "RGBA"}, {"range": (10, 200)}], ids=str)
def test_the_scan_limit_holds_with_options_that_need_pillow(options, rng):
    with pytest.raises(hr.SampleError, match="500 scans"):
        transform([with_many_scans("repeated", 20_000, rng)], [hr.Decode(**options)])


@pytest.mark.parametrize("kind", ["repeated", "illegal from the start", "CMYK"])
def test_500_scans_of_other_kinds_are_left_to_pillow(kind, rng):
    assert_left_to_pillow(with_many_scans(kind, 500, rng))


def test_scan_markers_in_metadata_or_after_the_end_do_not_count(rng):
    data, many = (
        encode(picture(rng, 9, 17), progressive=True),
        with_many_scans("repeated", 501, rng),
    )
    assert_decoded_natively([data[:2] + segment(0xFE, many) + data[2:], data + many], rng)


@pytest.mark.filterwarnings("ignore")
def test_changed_bytes_give_pillows_pixels_or_an_error(random_files, level, rng):
    originals = random_files[:40] + [
        encode(picture(rng, 50, 70), progressive=True, subsampling=n % 3) for n in range(20)
    ]
    assert_changed_bytes_decode_like_pillow(originals, MUTATIONS // 4, rng)
