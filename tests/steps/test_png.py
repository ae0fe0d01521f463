"""Our PNG decoder gives Pillow's pixels, bit for bit, for any region, and without Pillow."""

import itertools

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from torchvision.io import encode_png

import headrace as hr

from png_writer import (
    ANCILLARY,
    COLOURS,
    CONTENTS,
    FILTERS,
    KINDS,
    STRATEGIES,
    chunk,
    chunks,
    exif,
    plain_png,
    random_png,
    random_values,
    write_png,
    xmp,
)
from steps.with_pillow import by_pillow, in_mode, upright, without_pillow
from support import cut, encode, picture, pillow_pixels, pillow_reasons, random_region, transform

DARK, DRAWN_IN_ALPHA = "16-bit values from .*range=", "one colour.*background="
OPTIONS = [
    *({"mode": mode} for mode in (None, "RGB", "L", "RGBA", "unchanged")),
    {"background": 200},
    {"background": (0, 80, 255)},
    {"background": 7, "mode": "L"},
    {"background": (0, 80, 255), "mode": "L"},
    {"range": (0, 4095)},
    {"range": (1000, 50_001), "mode": "RGBA"},
    {"range": (-300.5, 70_000), "mode": "unchanged"},
    {"range": (300, 60_001), "background": (9, 0, 99)},
    {"range": (0, 1), "mode": "L"},
    {"exif": False},
]


def stored_channels(png):
    """The colours and the alpha, which may have no channel. Both have 8 or 16 bits."""
    values = png.values
    if png.colour == "palette":
        table = np.frombuffer(png.palette.ljust(768, b"\0"), np.uint8).reshape(256, 3)
        if (alphas := png.transparency) is not None:
            # Pillow looks for a lone transparent entry with a pattern whose $ skips a last 10.
            if alphas.replace(b"\xff", b"") == b"\0\n" and alphas.endswith(b"\n"):
                alphas = alphas[:-1]
            table = np.column_stack([table, np.frombuffer(alphas.ljust(256, b"\xff"), np.uint8)])
        values = table[values[..., 0]]
    elif png.depth < 8:
        values = values * np.uint8(255 // (2**png.depth - 1))
    elif (png.colour, png.depth) == ("grey+alpha", 16):
        values = values[..., [0, 0, 0, 1]]  # Pillow opens it as RGBA
    return np.split(values, [1 if values.shape[-1] < 3 else 3], axis=-1)


def from_stored_values(png, mode=None, background=None, range=None, exif=True):
    """The pixels that `Decode` must give, or the pattern of its error. No colour key counts."""
    colours, alpha = stored_channels(png)
    if png.depth == 16:
        if range:
            low, high = range
            colours = np.rint((colours.astype(float).clip(low, high) - low) * (255 / (high - low)))
        elif 0 < colours.max() < 4096:
            return DARK
        colours, alpha = (colours if range else colours >> 8).astype(np.uint8), alpha >> 8
    if alpha.size and background is not None:
        colours = np.rint(colours * (alpha / 255) + np.array(background) * (1 - alpha / 255))
    elif mode in ("RGBA", "unchanged"):
        colours = np.dstack([colours, alpha])
    elif alpha.size and np.ptp(alpha) and (colours == colours[0, 0]).all():
        return DRAWN_IN_ALPHA
    return in_mode(upright(colours.astype(np.uint8), png.orientation if exif else 1), mode)


def assert_decodes(cases, rng, regions=2):
    """Each case is a file, its pixels and its name."""
    cases = list(cases)
    assert cases
    with without_pillow():
        for data, expected, name in cases:
            assert_array_equal(hr.decode(data), expected, str(name), strict=True)
            for _ in range(regions):
                region = random_region(rng, *expected.shape[:2])
                ours = hr.decode(data, region=region)
                assert_array_equal(ours, cut(expected, region), f"{name}, {region}")


def accepted(pngs, **options):
    """The cases of the files that `Decode` doesn't refuse."""
    cases = [(png.data, from_stored_values(png, **options), png) for png in pngs]
    return [case for case in cases if not isinstance(case[1], str)]


def as_pillow_reads(files):
    return [(data, pillow_pixels(data), f"number {n}") for n, data in enumerate(files)]


@pytest.fixture(scope="module")
def random_pngs():
    rng = np.random.default_rng(0)
    return [random_png(rng, 150, kind) for _ in range(24) for kind in KINDS]


def test_the_stored_values_are_what_pillow_reads(random_pngs):
    cases = accepted(random_pngs)
    assert len(cases) > 0.9 * len(random_pngs)
    for data, expected, png in cases:
        assert_array_equal(pillow_pixels(data), expected, repr(png))


def test_random_pngs(random_pngs, level, rng):
    assert_decodes(cases := accepted(random_pngs), rng)
    assert pillow_reasons(data for data, *_ in cases) == {}


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_modes_backgrounds_and_ranges(options, random_pngs, level):
    uses_key = "background" in options or options.get("mode") in ("RGBA", "unchanged")
    pngs = [png for png in random_pngs[:120] if not (uses_key and png.has_colour_key)]
    files, expected, names = zip(*accepted(pngs, **options), strict=True)
    decode = hr.Decode(**options)
    cropping = [hr.RandomResizedCrop((9, 7), interpolation="nearest")]
    cropped = transform(expected, [hr.Decode(mode="unchanged"), *cropping])
    with without_pillow():
        for steps, results in (([decode], expected), ([decode, *cropping], cropped)):
            for ours, theirs, name in zip(transform(files, steps), results, names, strict=True):
                assert_array_equal(ours, theirs, repr(name), strict=True)


def test_public_pngs(public_data, level, rng):
    paths = [
        path for path in sorted((public_data / "png").glob("*.png")) if path.stem != "tm3n3p02"
    ]
    assert len(paths) >= 49  # the one left out is all blue, with a pattern in its alpha
    files = [path.read_bytes() for path in paths]
    assert_decodes(zip(files, map(pillow_pixels, files), paths, strict=True), rng, regions=5)


@pytest.mark.parametrize("options", OPTIONS[3:7], ids=str)
def test_alpha_in_the_public_pngs(options, public_data):
    files = [path.read_bytes() for path in sorted((public_data / "png").glob("*.png"))]
    keyed = [data for data in files if data[25] != COLOURS["palette"][0] and b"tRNS" in data]
    others = [data for data in files if data not in keyed]
    with without_pillow():
        results = transform(others, [hr.Decode(**options)])
    results += transform(keyed, [hr.Decode(**options)])
    for data, ours in zip(others + keyed, results, strict=True):
        assert_array_equal(ours, by_pillow(data, **options), strict=True)


@pytest.mark.filterwarnings("ignore:The image decoding and encoding:DeprecationWarning")
def test_files_from_pillow_and_libpng(level, rng):
    files = []
    for content, compression in zip(CONTENTS, (0, 6, 9, 1), strict=True):
        pixels = random_values(rng, *rng.integers(20, 150, 2), 4, 8, content).astype(np.uint8)
        image = Image.fromarray(pixels)
        images = [image.convert(mode) for mode in ("1", "L", "LA", "RGB", "RGBA")]
        images += [image.quantize(colours) for colours in (2, 4, 16, 200)]
        images += [Image.fromarray(pixels[..., 0] * np.uint16(200) + 4096)]
        files += [encode(image, "PNG", compress_level=compression) for image in images]
        for channels in (1, 3):
            tensor = torch.from_numpy(pixels[..., :channels]).permute(2, 0, 1)
            files.append(encode_png(tensor, compression).numpy().tobytes())
    assert_decodes(as_pillow_reads(files), rng)


@pytest.fixture(scope="module")
def filtered():
    """For each filter, an image of each kind with more rows than are unfiltered at once."""
    rng = np.random.default_rng(0)
    return {
        name: accepted(plain_png(rng, 37, 67, *kind, filters=[type]) for kind in KINDS)
        for name, type in FILTERS.items()
    }


@pytest.mark.parametrize("name", FILTERS)
def test_each_filter_alone(name, filtered, level, rng):
    assert_decodes(filtered[name], rng)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_paeth_ties_and_averages_that_overflow(channels, level, rng):
    values = rng.choice([0, 1, 2, 3, 4, 127, 128, 251, 253, 254, 255], (70, 200, channels))
    colour = {1: "grey", 3: "RGB", 4: "RGBA"}[channels]
    pngs = [write_png(values, colour, filters=filters) for filters in ([3], [4], [3, 4])]
    assert_decodes(accepted(pngs), rng)


@pytest.fixture(scope="module")
def small_sizes():
    rng = np.random.default_rng(0)
    sizes = [(*size, True) for size in itertools.product(range(1, 10), repeat=2)]
    edges = [1, 2, 3, 15, 16, 17, 31, 32, 33, 48, 49, 64, 65]
    sizes += [(*size, False) for size in itertools.product(edges, repeat=2)]
    return accepted(
        plain_png(rng, height, width, *KINDS[n], interlaced=interlaced, filters=rng.choice(5, 33))
        for height, width, interlaced in sizes
        for n in rng.choice(len(KINDS), 3, replace=False)
    )


def test_small_sizes(small_sizes, level, rng):
    assert_decodes(small_sizes, rng, regions=1)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("kind", [("grey", 1), ("palette", 4), ("RGB", 8), ("RGBA", 16)], ids=str)
def test_every_single_pixel(kind, interlaced, rng):
    png = plain_png(rng, 18, 17, *kind, interlaced=interlaced)
    with without_pillow():
        ours = [[hr.decode(png.data, region=(y, x, 1, 1)) for x in range(17)] for y in range(18)]
    assert_array_equal(np.squeeze(ours), from_stored_values(png))


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    pngs = {
        "rows of 66 KB": plain_png(rng, 19, 22_000, "RGB", 8, "blobs"),
        "interlaced rows of 72 KB": plain_png(rng, 5, 9_000, "RGBA", 16, interlaced=True),
        "one row of 1-bit pixels": plain_png(rng, 1, 530_001, "grey", 1, filters=[4]),
        "one column": plain_png(rng, 70_000, 1, "palette", 2),
        "a photo": plain_png(rng, 500, 700, "RGB", 8, "photo", filters=rng.choice(5, 99)),
        "an interlaced photo": plain_png(rng, 400, 300, "RGBA", 8, "photo", interlaced=True),
        "stored blocks": plain_png(rng, 300, 300, "RGB", compression={"level": 0}, sizes=[8192]),
        "one colour": plain_png(rng, 700, 900, "grey", 8, "flat", compression={"level": 9}),
    }
    return accepted(pngs.values())


def test_large_images(large, level, rng):
    assert len(large) == 8
    assert_decodes(large, rng)


def test_every_setting_of_zlib(level, rng):
    values = random_values(rng, 40, 50, 3, 8, "photo")
    values[20:] = values[:20] // 64 * 64
    settings = [{"level": n, "strategy": s} for n in range(10) for s in STRATEGIES]
    settings += [{"window_bits": n} for n in range(9, 16)] + [{"memory": n} for n in range(1, 10)]
    settings += [{"flush_every": n, "level": level} for n in (1, 151) for level in (0, 6)]
    pngs = [write_png(values, "RGB", compression=setting) for setting in settings]
    assert_decodes(accepted(pngs), rng, regions=1)


def test_long_matches_at_any_distance(level, rng):
    pngs = []
    for period in [*range(1, 36), 63, 64, 65, 257, 258, 259, 4096, 32_500]:
        values = np.resize(rng.integers(0, 256, period), (1, 2 * period + 1500))
        pngs.append(write_png(values, "grey", filters=[0], compression={"level": 9}))
    assert_decodes(accepted(pngs), rng, regions=1)


@pytest.mark.parametrize(
    "sizes", [[1], [0, 0, 1], [0, 2, 3, 5, 7], [15, 16, 17], [0, 10**6]], ids=str
)
def test_however_the_stream_is_split(sizes, level, rng):
    side = 90 if sizes == [1] else 30
    pngs = [
        plain_png(rng, side, side, "RGB", 8, "photo", sizes=sizes, after=chunk(b"IDAT") * 2),
        plain_png(rng, 30, 30, "RGB", compression={"level": 0}, sizes=sizes),
    ]
    assert sizes != [1] or len(list(chunks(pngs[0].data))) > 20_000
    assert_decodes(accepted(pngs), rng, regions=1)


@pytest.mark.parametrize("place", ["before", "after"])
def test_ancillary_chunks_change_no_pixel(place, rng):
    suggested = chunk(b"PLTE", rng.bytes(30)) + chunk(b"bKGD", bytes(6)) + chunk(b"sBIT", b"\5\6\5")
    extras = [*ANCILLARY, b"".join(ANCILLARY), chunk(b"prVt", bytes(200_000))]
    extras += [suggested] * (place == "before")
    assert_decodes(accepted(plain_png(rng, 9, 9, "RGB", **{place: extra}) for extra in extras), rng)


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations(orientation, place, rng):
    extras = [chunk(b"eXIf", exif(orientation, order)) for order in "<>"]
    extras += [chunk(b"iTXt", xmp(orientation, as_element)) for as_element in (False, True)]
    kinds = [("RGB", 8), ("palette", 2), ("grey", 16), ("RGBA", 8)]
    files = [
        plain_png(rng, 21, 38, *kind, **{place: extra}).data
        for kind, extra in zip(kinds, extras, strict=True)
    ]
    cases = as_pillow_reads(files)
    assert {pixels.shape for _, pixels, _ in cases} == {
        (38, 21, 3) if orientation > 4 else (21, 38, 3)
    }
    assert_decodes(cases, rng, regions=4)


def test_exif_outranks_xmp_wherever_they_stand(rng):
    pngs = []
    for orientation in (1, 8):
        both = chunk(b"eXIf", exif(orientation)), chunk(b"iTXt", xmp(3))
        for before, after in (both, both[::-1]):
            pngs.append(
                plain_png(rng, 5, 7, "RGB", orientation=orientation, before=before, after=after)
            )
    assert_decodes(accepted(pngs), rng)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_indices_past_a_short_palette_are_opaque_black(depth, level, rng):
    indices = np.resize(np.arange(2**depth), (3, 256))
    png = write_png(indices, "palette", depth, palette=b"\1\2\3", transparency=b"\x09")
    with without_pillow():
        [ours] = transform([png.data], [hr.Decode(mode="RGBA")])
    assert_array_equal(ours, np.where(indices[..., None], [0, 0, 0, 255], [1, 2, 3, 9]))


GEOMETRY = {
    "reflect": [hr.Pad((3, 9, 11, 2), padding_mode="reflect"), hr.RandomCrop(20)],
    "symmetric": [hr.RandomCrop(20), hr.Pad(17, padding_mode="symmetric")],
    "flips": [hr.RandomVerticalFlip(1), hr.RandomCrop((7, 19)), hr.RandomHorizontalFlip()],
    "fewer rows": [hr.Resize((3, 50), "nearest")],
    "more rows": [hr.Resize((150, 9), "nearest"), hr.RandomVerticalFlip()],
    "bilinear": [hr.RandomResizedCrop(16), hr.Normalize()],
    "rotation": [hr.RandomRotation(50), hr.CenterCrop(15)],
    "views": [
        hr.Views({"a": [hr.RandomCrop(5)], "b": [hr.RandomVerticalFlip(), hr.RandomCrop(9)]})
    ],
}


@pytest.fixture(scope="module")
def medium():
    rng, pngs = np.random.default_rng(0), []
    for colour, depth in KINDS * 2:
        values = random_values(rng, *rng.integers(20, 70, 2), COLOURS[colour][1], depth)
        pngs.append(random_png(rng, kind=(colour, depth), values=values))
    return as_pillow_reads(data for data, *_ in accepted(pngs))


@pytest.mark.parametrize("steps", GEOMETRY.values(), ids=GEOMETRY)
def test_steps_give_what_they_give_for_pillows_pixels(steps, medium, level):
    files, pixels, _ = zip(*medium, strict=True)

    def batch(images):
        with hr.Loader([{"image": i} for i in images], steps, batch_size=len(images)) as loader:
            return loader.peek()

    with without_pillow():
        ours = batch(files)
    for name, expected in batch(pixels).items():
        assert_array_equal(ours[name], expected, name)


def test_random_pngs_are_refused_as_their_values_say(random_pngs, level):
    errors = [(png.data, from_stored_values(png)) for png in random_pngs]
    errors = [(data, message) for data, message in errors if isinstance(message, str)]
    assert {message for _, message in errors} == {DARK, DRAWN_IN_ALPHA}
    for data, message in errors:
        with pytest.raises(hr.SampleError, match=message):
            hr.decode(data, region=(0, 0, 1, 1))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("colour", ["grey", "grey+alpha", "RGB", "RGBA"])
def test_darkness_is_judged_on_the_whole_image(colour, interlaced, level, rng):
    channels = COLOURS[colour][1]
    colours = 1 if channels < 3 else 3

    def corner(background, last):
        values = np.full((41, 35, channels), 65535)
        values[..., :colours] = background
        values[-1, -1, colours - 1] = last
        data = write_png(values, colour, 16, interlaced=interlaced).data
        return hr.decode(data, region=(0, 0, 2, 2))

    for background, last in [(0, 1), (300, 4095)]:
        with pytest.raises(hr.SampleError, match=f"16-bit values from {background} to {last},"):
            corner(background, last)
    with without_pillow():
        assert (corner(300, 4096) == 1).all()
        assert (corner(0, 0) == 0).all()


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize("depth", [8, 16])
@pytest.mark.parametrize("colour", ["grey+alpha", "RGBA"])
def test_a_drawing_in_alpha_is_judged_on_the_whole_image(colour, depth, interlaced, level, rng):
    values = np.full((41, 35, COLOURS[colour][1]), 99 << depth - 8)
    values += rng.integers(0, 2 ** (depth - 8), values.shape)  # low bytes don't count

    def corner():
        data = write_png(values, colour, depth, interlaced=interlaced).data
        return hr.decode(data, region=(0, 0, 2, 2))

    with without_pillow():
        assert (corner() == 99).all()
    values[-1, -1, -1] = 0
    with pytest.raises(hr.SampleError, match=DRAWN_IN_ALPHA):
        corner()
    values[-2, 1, -2] = 0
    with without_pillow():
        assert (corner() == 99).all()


@pytest.mark.parametrize("depth", [2, 8])
def test_only_the_palette_entries_in_use_make_a_drawing_in_alpha(depth, level):
    def corner(last):
        indices = np.zeros((41, 35))
        indices[-1, -2:] = last
        palette = {"palette": bytes([9] * 9 + [9, 9, 8]), "transparency": b"\x80\x80\0"}
        return hr.decode(write_png(indices, "palette", depth, **palette).data, region=(0, 0, 2, 2))

    with pytest.raises(hr.SampleError, match=DRAWN_IN_ALPHA):
        corner([1, 2])
    with without_pillow():
        assert (corner([0, 1]) == 9).all()
        assert (corner([2, 3]) == 9).all()


@pytest.mark.parametrize("options", OPTIONS[3:7], ids=str)
def test_colour_keys(options, rng):
    files = []
    for colour, depth in KINDS[:7]:
        values = random_values(rng, 20, 30, COLOURS[colour][1], depth, "blobs")
        key = values[0, 0].astype(">u2").tobytes()
        files.append(write_png(values, colour, depth, transparency=key).data)
    for data, ours in zip(files, transform(files, [hr.Decode(**options)]), strict=True):
        assert_array_equal(ours, by_pillow(data, **options), strict=True)


def test_a_range_that_rescales_8_bit_values(rng):
    options = {"range": (50, 201), "mode": "RGBA"}
    for png in (plain_png(rng, 9, 9, *kind) for kind in KINDS):
        [ours] = transform([png.data], [hr.Decode(**options)])
        assert_array_equal(ours, by_pillow(png.data, **options), repr(png))


def test_an_animation_gives_its_first_frame(rng):
    first, second = (Image.fromarray(picture(rng, 20, 30)) for _ in range(2))
    for default_image in (False, True):
        options = {"save_all": True, "append_images": [second], "default_image": default_image}
        assert_array_equal(hr.decode(encode(first, "PNG", **options)), first)
