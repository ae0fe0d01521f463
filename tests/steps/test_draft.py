"""Decode(draft=True) decodes a JPEG at a reduced size where a resize hides the difference."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr
from headrace import _native

from jpeg_writer import make_frame, random_file, write_frame
from support import difference, encode, picture, pillow_pixels, random_jpeg, transform

# Output sizes at which an image of 320 pixels or a little more is decoded at 1/2, 1/4 and 1/8.
SIDES = [75, 37, 18]


@pytest.fixture(scope="module")
def real_photos(public_data):
    paths = sorted((public_data / "imagenet").rglob("*.*"))[::10]
    paths += sorted((public_data / "coco").rglob("*.jpg"))[:6]
    files = [path.read_bytes() for path in paths]
    files = [data for data in files if 320 <= min(pillow_pixels(data).shape[:2]) < 600]
    assert len(files) >= 12
    return files


@pytest.fixture(scope="module")
def odd_photos(real_photos):
    """Pixels whose sides end at different offsets in a block."""
    return [
        pillow_pixels(data)[: 305 + 2 * n, : 319 - 2 * n] for n, data in enumerate(real_photos[:8])
    ]


def load(samples, steps, decode, **options):
    """Every sample's fields, as lists. Fails if an image goes through Pillow."""
    samples = [given if isinstance(given, dict) else {"image": given} for given in samples]
    options = {"batch_size": len(samples), "layout": "HWC", "ragged": True} | options
    with hr.Loader(samples, [decode, *steps], **options) as loader:
        batches = list(loader)
        assert loader.stats().pillow == {}
    return {name: [made for batch in batches for made in batch[name]] for name in batches[0]}


def draft_and_exact(samples, steps, name="image", **decoding):
    return [
        load(samples, steps, hr.Decode(draft=draft, **decoding))[name] for draft in (True, False)
    ]


def assert_close_but_reduced(drafts, exact):
    """A photo full of fine detail can be a little over the mean's limit, as with Pillow's draft."""
    means = np.array([difference(*pair).mean() for pair in zip(drafts, exact, strict=True)])
    assert means.mean() < 1, means
    assert means.max() < 2, means
    assert means.min() > 0, means


def assert_all_equal(ours, expected):
    for number, pair in enumerate(zip(ours, expected, strict=True)):
        assert_array_equal(*pair, f"sample {number}", strict=True)


def test_it_is_off_by_default(rng):
    data, steps = encode(picture(rng, 200, 200)), [hr.Resize(10)]
    assert hr.Decode().draft is False
    assert_all_equal(transform([data], steps), transform([pillow_pixels(data)], steps))


@pytest.mark.parametrize("given", ["yes", 2, 0.5, None])
def test_it_must_be_a_bool(given):
    with pytest.raises(TypeError, match="draft must be True or False"):
        hr.Decode(draft=given)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("side", SIDES)
def test_each_reduction_is_close_to_the_exact_result(side, interpolation, real_photos):
    assert_close_but_reduced(*draft_and_exact(real_photos, [hr.Resize(side, interpolation)]))


@pytest.mark.parametrize(
    "steps",
    [
        [hr.RandomResizedCrop(16)],
        [hr.RandomResizedCrop((48, 40), (0.6, 1), interpolation="bicubic")],
        [hr.Resize(64), hr.CenterCrop(56)],
        [hr.Resize((70, 15))],
        [hr.RandomCrop((203, 171)), hr.Resize(20)],
        [hr.RandomHorizontalFlip(), hr.RandomVerticalFlip(), hr.RandomResizedCrop(16)],
        [hr.RandomResizedCrop(16), hr.RandomHorizontalFlip(), hr.RandomVerticalFlip()],
        [hr.Resize(36), hr.Pad(3, padding_mode="reflect"), hr.RandomRotation(30, "bilinear")],
    ],
    ids=lambda steps: " ".join(type(step).__name__ for step in steps),
)
def test_crops_and_flips_show_the_same_window(steps, real_photos):
    assert_close_but_reduced(*draft_and_exact(real_photos, steps))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientations_of_odd_sizes(orientation, odd_photos):
    files = [encode(pixels, orientation=orientation, quality=90) for pixels in odd_photos]
    for step in (hr.Resize(18), hr.RandomResizedCrop((20, 30), (0.4, 1))):
        assert_close_but_reduced(*draft_and_exact(files, [step, hr.RandomHorizontalFlip()]))


def with_layout(pixels, sampling, scans=None):
    return write_frame(make_frame(pixels, sampling, coarseness=40, padding="edge"), scans)


ENCODERS = {
    "grey": lambda pixels: encode(Image.fromarray(pixels).convert("L"), quality=90),
    "4:4:4": lambda pixels: encode(pixels, subsampling=0, quality=90),
    "4:2:2": lambda pixels: encode(pixels, subsampling=1, quality=90),
    "4:2:0": lambda pixels: encode(pixels, subsampling=2, quality=90),
    "restarts": lambda pixels: encode(pixels, restart_marker_blocks=7),
    "progressive": lambda pixels: encode(pixels, progressive=True),
    "progressive grey": lambda pixels: encode(pixels[..., 1], progressive=True),
    "RGB": lambda pixels: encode(pixels, keep_rgb=True),
    "4:4:0": lambda pixels: with_layout(pixels, "1x2,1x1,1x1"),
    "4:1:1": lambda pixels: with_layout(pixels, "4x1,1x1,1x1"),
    "separate scans": lambda pixels: with_layout(pixels, "2x2,2x1,1x2", "0 12"),
}


@pytest.mark.parametrize("kind", ENCODERS)
def test_every_kind_of_jpeg(kind, odd_photos):
    files = [ENCODERS[kind](pixels) for pixels in odd_photos[:4]]
    for side in SIDES:
        assert_close_but_reduced(*draft_and_exact(files, [hr.Resize((side, side))]))


def test_grey_mode(real_photos):
    assert_close_but_reduced(*draft_and_exact(real_photos, [hr.Resize(37)], mode="L"))


def test_views(real_photos):
    small = [hr.RandomResizedCrop(12, (0.1, 0.4)), hr.RandomHorizontalFlip()]
    steps = [hr.Views({"a": [hr.RandomResizedCrop(32, (0.4, 1))], "b": small, "c": small})]
    drafts, exact = (load(real_photos, steps, hr.Decode(draft=draft)) for draft in (True, False))
    for name in "abc":
        assert_close_but_reduced(drafts[name], exact[name])


def test_a_view_that_allows_no_reduction_stays_exact(rng):
    steps = [hr.Views({"small": [hr.Resize(10)], "crop": [hr.CenterCrop(50)]})]
    assert_all_equal(*draft_and_exact([encode(picture(rng, 200, 200))], steps, "crop"))


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("size", "is_reduced"), [((32, 64), True), ((33, 8), False), ((8, 65), False)], ids=str
)
def test_the_crop_stays_twice_the_outputs_size_in_both_directions(
    size, is_reduced, orientation, rng
):
    stored = (128, 256) if orientation == 1 else (256, 128)
    data = encode(picture(rng, *stored), orientation=orientation)
    [draft], [exact] = draft_and_exact([data], [hr.Resize(size)])
    assert difference(draft, exact).any() == is_reduced


@pytest.mark.parametrize(("side", "is_an_eighth"), [(4, True), (8, True), (9, False)])
def test_an_eighth_needs_only_the_dc_coefficients(side, is_an_eighth, rng):
    frame = make_frame(picture(rng, 128, 128) // 2 + 64, "1x1")
    only_dc = dataclasses.replace(
        frame, coefficients=[frame.coefficients[0] * (np.arange(64) == 0)]
    )
    files = [write_frame(frame), write_frame(only_dc)]
    made = load(files, [hr.Resize(side)], hr.Decode(draft=True))["image"]
    assert np.array_equal(*made) == is_an_eighth


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([], id="no steps"),
        pytest.param([hr.RandomCrop(20)], id="a crop"),
        pytest.param([hr.Resize(60)], id="a slight resize"),
        pytest.param([hr.Resize(300)], id="an enlargement"),
        pytest.param([hr.CenterCrop(60), hr.Resize(16)], id="a small window"),
        pytest.param([hr.Resize(10, "nearest")], id="nearest"),
        pytest.param([hr.Resize(150, "nearest"), hr.Resize(10)], id="nearest first"),
        pytest.param([hr.Resize(150), hr.Resize(10)], id="a slight resize first"),
        pytest.param([hr.RandomRotation((20, 30)), hr.Resize(10)], id="a rotation first"),
    ],
)
def test_without_a_reduction_the_result_is_exact(steps, rng):
    files = [
        encode(picture(rng, 200, 231), progressive=n == 3, subsampling=n % 3) for n in range(4)
    ]
    assert_all_equal(*draft_and_exact(files, steps))


def test_other_images_stay_exact(rng):
    pixels = picture(rng, 200, 200)
    images = [
        pixels,
        encode(pixels, "PNG"),
        encode(pixels, "WEBP"),
        encode(Image.fromarray(pixels).convert("CMYK")),
    ]
    ours = transform(images, [hr.Decode(draft=True), hr.Resize(10)])
    assert_all_equal(ours, transform(images, [hr.Resize(10)]))


def test_the_bytes_depend_on_no_instruction_set_thread_count_or_batch_size(monkeypatch, rng):
    files = [random_jpeg(rng, 500) for _ in range(60)] + [random_file(rng, 150) for _ in range(40)]
    files += [
        encode(picture(rng, 301, 333), progressive=n > 2, subsampling=n % 3) for n in range(6)
    ]
    for steps in ([hr.Resize((1, 2))], [hr.RandomResizedCrop(7), hr.RandomHorizontalFlip()]):
        expected = load(files, steps, hr.Decode(draft=True), threads=1)["image"]
        for level in _native.instruction_sets():
            with monkeypatch.context() as patch:
                patch.setenv("HEADRACE_SIMD", level)
                for threads, batch_size in [(1, 1), (3, 53)]:
                    ours = load(
                        files, steps, hr.Decode(draft=True), threads=threads, batch_size=batch_size
                    )
                    assert_all_equal(ours["image"], expected)


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_masks_and_boxes_are_the_same_as_without_it(orientation, odd_photos, rng):
    samples = [
        {
            "image": encode(pixels, orientation=orientation),
            "mask": rng.integers(0, 21, pixels.shape[:2], np.uint8),
            "boxes": np.sort(rng.uniform(0, 300, (5, 2, 2)), 1).reshape(-1, 4),
        }
        for pixels in odd_photos
    ]
    steps = [hr.RandomResizedCrop((24, 17), (0.3, 1)), hr.RandomHorizontalFlip()]
    fields = {"masks": "mask", "boxes": "boxes", "annotations": "stored"}
    drafts, exact = (load(samples, steps, hr.Decode(draft=on, **fields)) for on in (True, False))
    assert_all_equal(drafts["mask"], exact["mask"])
    assert_all_equal(drafts["boxes"], exact["boxes"])
    assert_close_but_reduced(drafts["image"], exact["image"])


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_off_file_is_still_an_error(progressive, rng):
    data = encode(picture(rng, 200, 200), progressive=progressive)
    with pytest.raises(hr.SampleError, match="cut off"):
        transform([data[:-100]], [hr.Decode(draft=True), hr.Resize(10)])
