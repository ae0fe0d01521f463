"""Crops, flips and resizes, against Pillow and torchvision."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps
from scipy import stats
from torchvision.transforms import InterpolationMode, v2

import headrace as hr

from support import difference, encode, joined, picture, pillow_image, random_jpeg, transform

FILTERS = ["bilinear", "bicubic", "lanczos", "nearest"]


def assert_resized_like(ours, theirs, interpolation):
    error = difference(ours, theirs)
    assert error.max() <= {"nearest": 0, "bilinear": 1, "bicubic": 2, "lanczos": 2}[interpolation]
    assert error.size < 100 or error.mean() < 0.5


def both(name, *args, **options):
    return getattr(hr, name)(*args, **options), getattr(v2, name)(*args, **options)


@pytest.mark.parametrize("interpolation", FILTERS)
def test_resizing_between_random_sizes(interpolation, level, rng):
    for _ in range(120):
        height, width, *size = (int(400 ** rng.uniform(0, 1)) for _ in range(4))
        pixels = picture(rng, height, width, rng.choice(["noise", "photo"]))
        if rng.random() < 0.3:  # hard edges, where bicubic overshoots most
            pixels = pixels // 128 * 255
        ours, theirs = both("Resize", size, interpolation)
        [resized] = transform([pixels], [ours])
        assert_resized_like(resized, theirs(Image.fromarray(pixels)), interpolation)


@pytest.mark.parametrize("interpolation", FILTERS)
@pytest.mark.parametrize("shape", [(3, 40_000), (9_000, 100)])
def test_extreme_reductions_of_stripes(interpolation, shape, level):
    # With 255 the mean is a tie, which the last bits of Lanczos' weights round either way.
    stripes = np.indices(shape).sum(0) // 3 % 2 * (254 if interpolation == "lanczos" else 255)
    pixels = np.stack([stripes, 255 - stripes, np.full(shape, 255)], -1).astype(np.uint8)
    for side in (1, 7, 90):
        ours, theirs = both("Resize", (side, side), interpolation)
        [resized] = transform([pixels], [ours])
        assert_resized_like(resized, theirs(Image.fromarray(pixels)), interpolation)


@pytest.mark.parametrize(
    "arguments",
    [
        {"size": 37},
        {"size": [37]},
        {"size": (20, 31)},
        {"size": 37, "max_size": 50},
        {"size": None, "max_size": 50},
        {"size": 20, "interpolation": InterpolationMode.NEAREST_EXACT},
        {"size": 20, "interpolation": Image.Resampling.BILINEAR, "antialias": None},
    ],
)
def test_resize_finds_torchvisions_size(arguments, rng):
    images = [picture(rng, *rng.integers(20, 130, 2)) for _ in range(60)]
    ours, theirs = both("Resize", **arguments)
    for pixels, resized in zip(images, transform(images, [ours]), strict=True):
        assert difference(resized, theirs(Image.fromarray(pixels))).max() <= 1


@pytest.mark.parametrize("size", [7, (8, 13), [10]])
def test_center_crop_rounds_and_pads_like_torchvision(size, rng):
    images = [picture(rng, h, w, "noise") for h in range(3, 16) for w in range(3, 19)]
    ours, theirs = both("CenterCrop", size)
    for pixels, cropped in zip(images, transform(images, [ours]), strict=True):
        assert_array_equal(cropped, theirs(Image.fromarray(pixels)))


@pytest.mark.parametrize("padding", [3, (2, 5), (1, 2, 3, 4), 25, (-2, 3, 1, -1)])
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("grey", [False, True])
def test_padding(padding, mode, grey, rng):
    pixels = picture(rng, 9, 12, "noise")
    data = encode(pixels[..., 0] if grey else pixels)
    # torchvision cuts negative padding off with NumPy integers, which Pillow 13.1 refuses.
    sides = np.resize(padding, 4)
    image = ImageOps.crop(pillow_image(data), tuple(np.maximum(-sides, 0).tolist()))
    added = padding if sides.min() >= 0 else np.maximum(sides, 0).tolist()
    expected = v2.Pad(added, (9, 80, 200), mode)(image)
    step = hr.RandomCrop(expected.size[::-1], padding, fill=(9, 80, 200), padding_mode=mode)
    assert_array_equal(transform([data], [step])[0], expected)


def random_step(rng):
    size = rng.integers(1, 90, 2).tolist()
    return [
        both("Resize", size, str(rng.choice(FILTERS))),
        both("CenterCrop", size),
        both("RandomHorizontalFlip", 1),
        both("RandomVerticalFlip", 1),
    ][rng.integers(4)]


def test_fusing_changes_no_pixel(level, rng):
    """A chain equals its steps run one at a time, and each of those follows torchvision."""
    for _ in range(150):
        data = random_jpeg(rng)
        chain = [random_step(rng) for _ in range(rng.integers(2, 6))]
        pixels = hr.decode(data)
        for ours, theirs in chain:
            expected = theirs(Image.fromarray(pixels))
            [pixels] = transform([pixels], [ours])
            assert_resized_like(pixels, expected, getattr(ours, "interpolation", "nearest"))
        assert_array_equal(transform([data], [ours for ours, _ in chain])[0], pixels)


def test_fusing_random_steps_changes_no_pixel(rng):
    images = [random_jpeg(rng) for _ in range(150)]
    steps = [
        hr.RandomHorizontalFlip(),
        hr.RandomCrop(40, padding=9, pad_if_needed=True, padding_mode="reflect"),
        hr.RandomResizedCrop(50, interpolation="bicubic"),
        hr.RandomVerticalFlip(),
        hr.RandomCrop(20, padding=30, fill=7),
    ]
    apart = [part for step in steps for part in (hr.Map(lambda sample, rng: sample), step)]
    assert_array_equal(transform(images, steps), transform(images, apart))


def test_the_validation_recipe_on_real_photos(public_data):
    source = hr.Folder(public_data / "imagenet")
    ours, theirs = zip(both("Resize", 256), both("CenterCrop", 224), strict=True)
    [batch] = hr.Loader(source, ours, batch_size=200, layout="HWC")
    for image, sample in zip(batch["image"], source, strict=True):
        assert difference(image, v2.Compose(theirs)(pillow_image(sample["image"]))).max() <= 1


def windows(step, height, width, count):
    """(top, left, height, width) of each draw, read from an image of its own coordinates."""
    coordinates = np.zeros((height, width, 3), np.uint8)
    coordinates[..., 0], coordinates[..., 1] = np.indices((height, width))
    loader = hr.Loader([{"image": coordinates}] * count, [step], batch_size=500, layout="HWC")
    images = joined(loader, "image")[..., :2].astype(int)
    return np.hstack([images[:, 0, 0], images[:, -1, -1] - images[:, 0, 0] + 1])


@pytest.mark.parametrize(
    ("shape", "arguments"),
    [
        ((75, 100), {}),
        ((100, 20), {}),
        ((90, 90), {"scale": (0.5, 0.9), "ratio": (0.5, 3)}),
    ],
)
def test_random_resized_crops_are_distributed_like_torchvisions(shape, arguments):
    step, reference = both("RandomResizedCrop", 100, interpolation="nearest", **arguments)
    ours = windows(step, *shape, 3000)
    torch.manual_seed(0)
    draws = [reference.make_params([torch.empty(3, *shape)]) for _ in range(3000)]
    theirs = np.array([list(draw.values()) for draw in draws])

    def measures(top, left, height, width):
        return top, left, height, width, height * width, width / height, top + height, left + width

    for one, other in zip(measures(*ours.T), measures(*theirs.T), strict=True):
        assert stats.ks_2samp(one, other).pvalue > 1e-3


@pytest.mark.parametrize("shape", [(100, 20), (21, 100), (50, 50)])
def test_without_a_fitting_draw_it_takes_torchvisions_middle(shape):
    step, reference = both("RandomResizedCrop", 100, (2, 3), interpolation="nearest")
    expected = list(reference.make_params([torch.empty(3, *shape)]).values())
    assert windows(step, *shape, 3).tolist() == [expected] * 3


def test_more_attempts_find_rare_windows():
    def middles(attempts):
        step = hr.RandomResizedCrop(100, interpolation="nearest", attempts=attempts)
        return np.all(windows(step, 100, 20, 300) == [36, 0, 27, 20], axis=1).mean()

    assert middles(0) == 1
    assert 0.15 < middles(10) < 0.6
    assert middles(200) < 0.02


def test_random_crops_are_uniform():
    top, left, *_ = windows(hr.RandomCrop((5, 6)), 10, 13, 4800).T
    counts = np.bincount(top * 8 + left)
    assert len(counts) == 6 * 8
    assert stats.chisquare(counts).pvalue > 1e-3


def test_a_random_resized_crop_sees_only_its_window(rng):
    data = encode(picture(rng, 90, 100))
    draws = windows(hr.RandomResizedCrop(100, interpolation="nearest"), 90, 100, 40)
    for draw, ours in zip(draws, transform([data] * 40, [hr.RandomResizedCrop(48)]), strict=True):
        expected = v2.functional.resized_crop(pillow_image(data), *draw.tolist(), [48, 48])
        assert difference(ours, expected).max() <= 1


def test_pad_if_needed_gives_torchvisions_outcomes(rng):
    pixels = picture(rng, 3, 6, "noise")
    ours, theirs = both("RandomCrop", 5, pad_if_needed=True, fill=99)
    torch.manual_seed(0)
    expected = {theirs(Image.fromarray(pixels)).tobytes() for _ in range(200)}
    assert {crop.tobytes() for crop in transform([pixels] * 200, [ours])} == expected


def test_flips_have_their_probabilities_and_are_independent():
    corner = np.array([[0, 1], [2, 3]], np.uint8)
    steps = [hr.RandomHorizontalFlip(), hr.RandomVerticalFlip(0.25)]
    seen = joined(hr.Loader([{"image": corner}] * 4000, steps, batch_size=500), "image")[:, 0, 0, 0]
    assert stats.chisquare(np.bincount(seen), [1500, 1500, 500, 500]).pvalue > 1e-3


def test_the_frames_of_a_clip_share_their_draws(rng):
    clips = [np.stack([picture(rng, 40, 50) for _ in range(3)]) for _ in range(5)]
    steps = [hr.RandomResizedCrop(16), hr.RandomHorizontalFlip()]
    [batch] = hr.Loader([{"image": clip} for clip in clips], steps, batch_size=5)
    assert batch["image"].shape == (5, 3, 3, 16, 16)
    for frame in range(3):
        stills = transform([clip[frame] for clip in clips], steps)
        assert_array_equal(batch["image"][:, frame].transpose(0, 2, 3, 1), stills)


def test_a_crop_larger_than_the_image_says_what_to_do(rng):
    with pytest.raises(hr.SampleError, match=r"sample 0: .*30 wide and 20 high.*pad_if_needed"):
        transform([picture(rng, 20, 30)], [hr.RandomCrop(24)])


def test_a_sliver_is_resized_only_where_the_crop_looks(rng):
    sliver = picture(rng, 1, 60_000)
    assert transform([sliver], [hr.Resize(256), hr.CenterCrop(224)])[0].shape == (224, 224, 3)
    with pytest.raises(hr.SampleError, match="would be 15360000 x 256"):
        transform([sliver], [hr.Resize(256)])
