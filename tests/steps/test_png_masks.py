"""PNG masks keep their stored values, and are read without Pillow."""

import io
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from deflate_writer import invalid_pngs
from png_writer import COLOURS, KINDS, chunk, exif, plain_png, random_png, random_values, write_png
from steps.with_pillow import upright, without_pillow
from support import claim_size, encode, picture, pillow_pixels, repeated

MASKS = hr.Decode(masks="mask")
SEVERAL_CHANNELS = [kind for kind in KINDS if COLOURS[kind[0]][1] > 1]
GEOMETRY = {
    "whole": [],
    "crop": [hr.RandomCrop((9, 14), pad_if_needed=True, fill={"mask": 1}), hr.RandomVerticalFlip()],
    "pad": [hr.Resize((12, 40)), hr.Pad(7, padding_mode="reflect"), hr.RandomCrop(20)],
    "resize": [hr.RandomResizedCrop((5, 33)), hr.RandomHorizontalFlip(), hr.Normalize()],
    "warp": [hr.RandomAffine(40, (0.1, 0.1), shear=9, fill={"mask": 255})],
}


def as_channels(classes, colour, alpha=1):
    """Class numbers as equal colour channels, with a constant alpha."""
    values = np.repeat(classes[..., None], COLOURS[colour][1], axis=-1)
    if values.shape[-1] % 2 == 0:
        values[..., -1] = alpha
    return values


def random_mask(rng, colour, depth, size):
    """A file, with any orientation of its own, and the mask that it stands for."""
    classes = random_values(rng, *size, 1, depth, rng.choice(["noise", "blobs"]))[..., 0]
    values = as_channels(classes, colour, rng.integers(2**depth))
    scale = 255 // (2**depth - 1) if colour == "grey" and depth in (2, 4) else 1
    data = random_png(rng, kind=(colour, depth), values=values).data
    return data, (classes * scale).astype(np.uint16 if depth == 16 else np.uint8)


def load(source, steps):
    """The batches, of one sample each, and what went through Pillow."""
    with hr.Loader(source, steps, batch_size=1) as loader:
        return list(loader), dict(loader.stats().pillow)


def assert_same_batches(ours, expected):
    for number, (batch, other) in enumerate(zip(ours, expected, strict=True)):
        for name in other.keys() - {"label"}:
            assert_array_equal(batch[name], other[name], f"{name} of {number}", strict=True)


def stored(data, place, folder):
    """A mask field: the bytes themselves, or the name of a file that has them."""
    if place == "bytes":
        return data
    (folder / "mask.png").write_bytes(data)
    return str(folder / "mask.png")


@pytest.fixture(scope="module")
def pairs():
    """An image's file, its mask's file, and the mask, for each kind of PNG."""
    rng, made = np.random.default_rng(0), []
    for number, kind in enumerate(KINDS * 3):
        size = rng.integers(1, 5 if number % 4 == 0 else 70, 2)
        image = encode(picture(rng, *size), "PNG" if number % 2 else "JPEG")
        made.append((image, *random_mask(rng, *kind, size)))
    return made


def with_arrays(pairs):
    return [{"image": pillow_pixels(image), "mask": mask} for image, _, mask in pairs]


def test_the_masks_are_what_pillow_reads(pairs):
    for _, data, mask in pairs:
        theirs = np.atleast_3d(Image.open(io.BytesIO(data)))
        has_high_bytes_only = mask.dtype == np.uint16 and theirs.shape[-1] > 1
        assert_array_equal(theirs[..., 0], mask >> 8 if has_high_bytes_only else mask)


@pytest.mark.parametrize("steps", GEOMETRY.values(), ids=GEOMETRY)
def test_a_file_moves_as_its_values_would(steps, pairs, level):
    expected, _ = load(with_arrays(pairs), [MASKS, *steps])
    with without_pillow():
        ours, reasons = load([{"image": i, "mask": data} for i, data, _ in pairs], [MASKS, *steps])
    assert_same_batches(ours, expected)
    assert reasons == {}


@pytest.mark.parametrize("kind", ["Folder", "CSV", "names", "paths", "bytearrays", "byte arrays"])
def test_every_way_to_give_a_file(kind, pairs, tmp_path):
    names = [(f"images/a/{n:02}.jpg", f"masks/a/{n:02}.png") for n in range(len(pairs))]
    for both, (*contents, _) in zip(names, pairs, strict=True):
        for name, content in zip(both, contents, strict=True):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)
    if kind == "Folder":
        source = hr.Folder(tmp_path / "images", masks=tmp_path / "masks")
    elif kind == "CSV":
        (tmp_path / "pairs.csv").write_text("\n".join(map(",".join, [("image", "mask"), *names])))
        source = hr.CSV(tmp_path / "pairs.csv")
    else:
        form = {
            "names": str,
            "paths": lambda path: path,
            "bytearrays": lambda path: bytearray(path.read_bytes()),
            "byte arrays": lambda path: np.fromfile(path, np.uint8),
        }[kind]
        source = [
            {"image": (tmp_path / i).read_bytes(), "mask": form(tmp_path / m)} for i, m in names
        ]
    steps = [MASKS, *GEOMETRY["crop"]]
    expected, _ = load(with_arrays(pairs), steps)
    with without_pillow():
        ours, reasons = load(source, steps)
    assert_same_batches(ours, expected)
    assert reasons == {}


def test_public_pngs_as_masks(public_data, level):
    paths = sorted((public_data / "png").glob("????[03][gp]??.png"))
    assert len(paths) >= 30
    masks = [np.asarray(Image.open(path)) for path in paths]
    samples = [
        {"image": np.zeros(m.shape, "u1"), "mask": p} for p, m in zip(paths, masks, strict=True)
    ]
    with without_pillow():
        batches, _ = load(samples, [MASKS])
    for path, batch, mask in zip(paths, batches, masks, strict=True):
        assert_array_equal(batch["mask"][0], mask, path.name)


@pytest.mark.parametrize("annotations", ["stored", "upright"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_only_the_images_orientation_counts(orientation, annotations, rng):
    classes = rng.integers(0, 256, (20, 30), np.uint8)
    expected = upright(classes, orientation)
    given = classes if annotations == "stored" else expected
    sample = {
        "image": encode(picture(rng, 20, 30), "JPEG", orientation),
        "mask": write_png(given, "grey", before=chunk(b"eXIf", exif(6))).data,
    }
    with without_pillow():
        batch = repeated(sample, [hr.Decode(masks="mask", annotations=annotations)], 1)
    assert_array_equal(batch["mask"][0], expected, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "L"},
        {"mode": "RGBA"},
        {"background": 9},
        {"range": (0, 4095)},
        {"range": (50, 201)},
    ],
    ids=str,
)
def test_the_images_options_leave_a_mask_alone(options, pairs):
    samples = [{"image": np.zeros(mask.shape, "u1"), "mask": data} for _, data, mask in pairs]
    with without_pillow():
        batches, _ = load(samples, [hr.Decode(masks="mask", **options)])
    for batch, (*_, mask) in zip(batches, pairs, strict=True):
        assert_array_equal(batch["mask"][0], mask, strict=True)


def test_what_is_refused_as_an_image_is_a_good_mask(rng):
    classes = rng.integers(0, 4, (9, 9))
    dark = write_png(classes, "grey", 16)
    in_alpha = write_png(classes, "palette", 2, palette=bytes(12), transparency=b"\0\1\2\3")
    with without_pillow():
        for png in (dark, in_alpha):
            batch = repeated({"image": picture(rng, 9, 9), "mask": png.data}, [MASKS], 1)
            assert_array_equal(batch["mask"][0], classes)


@pytest.mark.parametrize("colour", ["grey+alpha", "RGB", "RGBA"])
@pytest.mark.parametrize("crc", ["right", "wrong"])
def test_16_bit_channels_keep_their_low_bytes(crc, colour, rng):
    classes = rng.integers(0, 300, (9, 20), np.uint16)
    text = chunk(b"tEXt", b"note\0text")
    text = text if crc == "right" else text[:-4] + bytes(4)  # which leaves the file to Pillow
    data = write_png(as_channels(classes, colour, 65535), colour, 16, before=text).data
    batch = repeated({"image": picture(rng, 9, 20), "mask": data}, [MASKS], 1)
    assert_array_equal(batch["mask"][0], classes, strict=True)


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("colour", "depth"), SEVERAL_CHANNELS)
def test_colours_and_alpha_are_judged_on_the_whole_mask(colour, depth, interlaced, level, rng):
    classes, channels = rng.integers(0, 2**depth, (41, 35)), COLOURS[colour][1]
    for channel in range(1 if channels == 2 else 0, channels):
        values = as_channels(classes, colour)
        values[-1, -1, channel] ^= 1 << depth - 8
        data = write_png(values, colour, depth, interlaced=interlaced).data
        is_alpha = channels % 2 == 0 and channel == channels - 1
        message = "its alpha channel varies" if is_alpha else "it has colours, not class numbers"
        with pytest.raises(hr.SampleError, match=f"sample 0: its 'mask': {message}"):
            repeated({"image": picture(rng, 41, 35), "mask": data}, [MASKS, hr.CenterCrop(2)], 1)


def test_16_bit_colours_that_differ_only_in_a_low_byte_are_colours(rng):
    values = np.full((9, 9, 3), 7)
    values[-1, -1, 2] = 8
    sample = {"image": picture(rng, 9, 9), "mask": write_png(values, "RGB", 16).data}
    with pytest.raises(hr.SampleError, match="colours, not class numbers"):
        repeated(sample, [MASKS], 1)


@pytest.mark.parametrize("place", ["bytes", "file"])
@pytest.mark.parametrize("order", [("mask", "other"), ("other", "mask")], ids="-".join)
def test_a_png_mask_beside_one_that_needs_pillow(order, place, rng, tmp_path):
    data, mask = random_mask(rng, "grey", 16, (20, 30))
    other, image = rng.integers(0, 256, (20, 30), np.uint8), encode(picture(rng, 20, 30))
    steps = [hr.Decode(masks=order), *GEOMETRY["crop"]]
    expected, _ = load([{"image": image, "mask": mask, "other": other}] * 3, steps)
    sample = {"image": image, "mask": stored(data, place, tmp_path), "other": encode(other, "BMP")}
    ours, reasons = load([sample] * 3, steps)
    assert_same_batches(ours, expected)
    assert reasons.keys() == {"mask"}


@pytest.mark.parametrize("place", ["bytes", "file"])
@pytest.mark.parametrize(
    ("reason", "mode", "format"), [("WEBP", "RGB", "WEBP"), ("CMYK JPEG", "CMYK", "JPEG")]
)
def test_a_png_mask_beside_an_image_that_needs_pillow(reason, mode, format, place, rng, tmp_path):
    data, mask = random_mask(rng, "palette", 4, (20, 30))
    image = encode(Image.fromarray(picture(rng, 20, 30)).convert(mode), format)
    steps = [MASKS, *GEOMETRY["crop"]]
    expected, _ = load([{"image": pillow_pixels(image), "mask": mask}] * 3, steps)
    ours, reasons = load([{"image": image, "mask": stored(data, place, tmp_path)}] * 3, steps)
    assert_same_batches(ours, expected)
    assert reasons == {reason: 3}


@pytest.mark.parametrize("place", ["bytes", "file"])
@pytest.mark.parametrize("format", ["BMP", "TIFF", "GIF", "JPEG"])
def test_other_formats_go_through_pillow(format, place, rng, tmp_path):
    data = encode(rng.integers(0, 21, (20, 30), np.uint8), format)
    sample = {"image": picture(rng, 20, 30), "mask": stored(data, place, tmp_path)}
    [batch], reasons = load([sample], [MASKS])
    assert_array_equal(batch["mask"][0], np.asarray(Image.open(io.BytesIO(data))), strict=True)
    assert reasons == {"mask": 1}


def test_a_map_sees_a_mask_as_its_steps_left_it(pairs):
    def run(samples):
        add = hr.Map(lambda sample, rng: sample | {"mask": sample["mask"] // 2})
        return load(samples, [MASKS, *GEOMETRY["crop"], add, hr.RandomHorizontalFlip()])[0]

    expected = run(with_arrays(pairs))
    with without_pillow():
        ours = run([{"image": image, "mask": data} for image, data, _ in pairs])
    assert_same_batches(ours, expected)


def test_masks_of_two_depths_share_a_batch(rng):
    files, masks = zip(*(random_mask(rng, "grey", n, (9, 9)) for n in (8, 16, 1)), strict=True)
    samples = [{"image": picture(rng, 9, 9), "mask": data} for data in files]
    with without_pillow(), hr.Loader(samples, [MASKS], batch_size=3) as loader:
        assert_array_equal(loader.peek()["mask"], masks)


GOOD = plain_png(np.random.default_rng(0), 40, 30, "grey").data
BAD = {
    "empty": (b"", "the image has no bytes"),
    "text": (b"no image", "not an image that Pillow knows"),
    "cut off": (GOOD[:-99], "the image is damaged or cut off"),
    "changed below the crop": (GOOD[:-99] + b"!" + GOOD[-98:], "the image is damaged or cut off"),
    "too large": (claim_size(GOOD, 60_000, 50_000), ".*60000 x 50000 .* limit of 1200 pixels"),
    "a row too large": (claim_size(GOOD, 30, 41), ".*1230 pixels, over the limit of 1200 pixels"),
    "coloured": (plain_png(np.random.default_rng(0), 40, 30, "RGB").data, "it has colours"),
}


@pytest.mark.parametrize("place", ["bytes", "file"])
@pytest.mark.parametrize(("data", "message"), BAD.values(), ids=BAD)
def test_an_error_names_the_field_and_the_file(data, message, place, rng, tmp_path):
    sample = {"image": encode(picture(rng, 40, 30)), "first": GOOD}
    sample["mask"] = stored(data, place, tmp_path)
    file = re.escape(f"{sample['mask']}: ") if place == "file" else ""
    steps = [hr.Decode(masks=["first", "mask"], max_pixels=1200), hr.CenterCrop(2)]
    with pytest.raises(hr.SampleError, match=f"sample 0: its 'mask': {file}{message}"):
        repeated(sample, steps, 1)


@pytest.mark.parametrize("place", ["bytes", "file"])
@pytest.mark.parametrize("size", [(30, 40), (41, 30), (40, 29)], ids=str)
def test_a_mask_of_another_size_is_an_error(size, place, rng, tmp_path):
    sample = {"image": encode(picture(rng, *size)), "mask": stored(GOOD, place, tmp_path)}
    message = re.escape(f"its shape is (40, 30), but the image's is {size}")
    with pytest.raises(hr.SampleError, match=f"sample 0: its 'mask': .*{message}"):
        repeated(sample, [MASKS, hr.CenterCrop(2)], 1)


def test_unreadable_files_are_named_and_can_be_skipped(rng, tmp_path):
    (tmp_path / "folder.png").mkdir()
    (tmp_path / "good.png").write_bytes(GOOD)
    names = [str(tmp_path / f"{stem}.png") for stem in ("missing", "good", "folder")]
    samples = [{"image": encode(picture(rng, 40, 30)), "mask": name} for name in names]
    with hr.Loader(samples, [MASKS], batch_size=3, on_error="skip") as loader:
        [batch] = loader
    assert batch["_valid"].tolist() == [False, True, False]
    assert (batch["mask"] == np.asarray(Image.open(io.BytesIO(GOOD)))).all()
    missing, folder = map(str, loader.errors)
    assert missing.endswith(f"its 'mask': {names[0]}: No such file or directory")
    assert folder.endswith(f"its 'mask': {names[2]}: Is a directory")


def test_pillow_decides_about_an_invalid_stream():
    image = np.zeros((40, 30), np.uint8)
    for name, data in invalid_pngs().items():
        try:
            expected = np.asarray(Image.open(io.BytesIO(data)))
        except OSError:
            with pytest.raises(hr.SampleError, match=r"its 'mask': .*damaged or cut off"):
                repeated({"image": image, "mask": data}, [MASKS], 1, threads=1)
        else:
            batch = repeated({"image": image, "mask": data}, [MASKS], 1, threads=1)
            assert_array_equal(batch["mask"][0], expected, name)
