"""Large bilinear reductions, which have kernels of their own."""

import ctypes
import mmap

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from support import difference, encode, picture, transform


def resized_by_pillow(pixels, size):
    """float32 pixels stay unrounded."""
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
    return np.stack([plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes], -1)


def assert_within_a_level_of_pillow(resized, pixels):
    error = difference(resized, resized_by_pillow(pixels, resized.shape[:2]))
    assert error.max() <= 1
    assert error.mean() < 0.5


def resize_arrays(images, size):
    """On one thread, and through a Map, which keeps any number of channels."""
    numbered = [np.full((1, 1, 3), n, np.uint8) for n in range(len(images))]
    look_up = hr.Map(lambda sample, rng: {"image": images[sample["image"][0, 0, 0]]})
    resized = transform(numbered, [look_up, hr.Resize(size)], threads=1)
    assert {image.shape[:2] for image in resized} == {size}
    return resized


@pytest.mark.parametrize("scale", [2, 2.01, 3.2, 7.9, 15.99, 16, 16.1])
def test_reductions_whose_rows_are_filtered_first(scale, level, rng):
    """However the pixels lie in memory, and whichever of them a later step keeps."""
    for across in (2.9, 3, 3.01, 5.7, 16):
        size = rng.integers(8, 80, 2).tolist()
        pixels = picture(rng, round(size[0] * scale), round(size[1] * across), "noise") // 128 * 255
        ours = hr.Resize(size)
        padded = np.pad(pixels, [(0, 0), (0, 0), (0, 1)])[..., :3]
        planar = np.moveaxis(np.moveaxis(pixels, -1, 0).copy(), 0, -1)
        resized, *others = transform([pixels, padded, planar], [ours])
        assert_within_a_level_of_pillow(resized, pixels)
        flips = [hr.RandomVerticalFlip(1), hr.RandomHorizontalFlip(1)]
        others += transform([pixels[::-1, ::-1].copy()], [*flips, ours])
        for other in others:
            assert_array_equal(other, resized)
        [cropped] = transform([pixels], [ours, *flips, hr.CenterCrop([n - 4 for n in size])])
        assert_array_equal(cropped, resized[::-1, ::-1][2:-2, 2:-2])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_reductions_of_any_number_of_channels(channels, level, rng):
    """Sizes follow each other that share one axis, so that weights are kept and replaced."""
    shapes = [(90, 700), (90, 701), (131, 701), (90, 700)]
    images = [rng.integers(0, 256, (*shape, channels), np.uint8) for shape in shapes]
    for pixels, resized in zip(images, resize_arrays(images, (37, 45)), strict=True):
        assert_within_a_level_of_pillow(resized, pixels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_reductions_with_every_length_of_window(channels, level, rng):
    """Kernels are specialised for the length. The rows also lie bottom to top in memory."""
    scales = np.arange(6, 33) / 2
    shapes = [(int(9 * (scale - 1)), int(21 * scale), channels) for scale in scales]
    images = [rng.integers(0, 2, shape, np.uint8)[::-1] for shape in shapes]
    for pixels in images:
        pixels *= 255
    for pixels, resized in zip(images, resize_arrays(images, (9, 21)), strict=True):
        assert_within_a_level_of_pillow(resized, pixels)


@pytest.mark.parametrize("flips", [[], [hr.RandomVerticalFlip(1)], [hr.RandomHorizontalFlip(1)]])
def test_reductions_are_the_same_in_both_layouts(flips, level, rng):
    """Planes are written straight into the batch, where a byte too many would hit a neighbour."""
    for width in range(1, 26):
        height = int(rng.integers(8, 14))
        pixels = rng.integers(0, 256, (3 * height, 5 * width, 4), np.uint8)
        colour = pixels[..., :3]
        images = [colour.copy(), colour, pixels[..., :1].copy(), encode(colour.copy()), colour]
        steps = [hr.Resize((height, width)), *flips]
        samples = [{"image": image} for image in images]
        [batch] = hr.Loader(samples, steps, batch_size=len(samples), layout="CHW")
        assert_array_equal(np.moveaxis(batch["image"], 1, -1), transform(images, steps))


def test_every_scale_is_rounded_almost_to_nearest(level, rng):
    """Weights have more or fewer bits with the scale. No level may drift or overflow."""
    shapes = [(height, int(rng.integers(60, 321)), 3) for height in range(22, 177)]
    images = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    images += [(pixels[:, :1] // 128 * 255).repeat(pixels.shape[1], 1) for pixels in images]
    errors = [
        resized - resized_by_pillow(pixels.astype(np.float32), (11, 20))
        for pixels, resized in zip(images, transform(images, [hr.Resize((11, 20))]), strict=True)
    ]
    assert np.abs(errors).max() < 0.75
    assert abs(np.mean(errors[: len(shapes)])) < 0.03


def test_flat_images_stay_flat_at_every_scale(level, rng):
    colours = {height: (0, rng.integers(256), 255) for height in range(50, 401)}
    images = [np.full((n, rng.integers(27, 145), 3), c, np.uint8) for n, c in colours.items()]
    for pixels, resized in zip(images, transform(images, [hr.Resize((25, 9))]), strict=True):
        assert (resized == pixels[0, 0]).all()


@pytest.mark.parametrize("height", [21, 27, 33, 39, 45, 51, 81, 117, 135])
@pytest.mark.parametrize("before", [[], [hr.RandomVerticalFlip(1)]])
def test_a_crop_changes_nothing_where_rows_lie_right_on_a_centre(height, before, level, rng):
    """Such a row has no weight in the neighbours' windows, so a crop may leave it unread."""
    images = [rng.integers(0, 256, (height, 640, 3), np.uint8)] * 40
    steps = [*before, hr.Resize((9, 200))]
    [whole] = transform(images[:1], steps)
    places = set()
    for cropped in transform(images, [*steps, hr.RandomCrop((3, 200))]):
        [top] = [y for y in range(7) if np.array_equal(cropped, whole[y : y + 3])]
        places.add(top)
    assert len(places) > 5


@pytest.mark.parametrize(("width", "reduced"), [(1280, 224), (300, 100), (450, 60), (1000, 135)])
@pytest.mark.parametrize("flips", [[], [hr.RandomHorizontalFlip(1)]])
def test_round_sizes_whose_weights_repeat(width, reduced, flips, level, rng):
    pixels = rng.integers(0, 2, (24, width, 3), np.uint8) * 255
    [resized] = transform([pixels], [hr.Resize((8, reduced)), *flips])
    assert_within_a_level_of_pillow(resized[:, ::-1] if flips else resized, pixels)


def fenced_bytes(pages):
    """Reading a byte before or after them is a crash."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * page), np.uint8)
    for fence in (memory[:page], memory[-page:]):
        assert ctypes.CDLL(None).mprotect(fence.ctypes, ctypes.c_size_t(page), 0) == 0
    return memory[page:-page]


@pytest.mark.parametrize("frames", [(), (3,)])
@pytest.mark.parametrize("step", [1, -1])
def test_arrays_at_any_address_are_not_read_past_their_ends(frames, step, level, rng):
    """Rows are read in whole cache lines, beyond their ends where the array goes on."""
    memory = fenced_bytes(8)
    memory[:] = rng.integers(0, 256, len(memory))
    images = []
    for width in range(12, 65):
        shape = (*frames, int(rng.integers(16, 40)), width, 3)
        for flat in (memory[: np.prod(shape)], memory[-np.prod(shape) :]):
            images.append(flat.reshape(shape)[..., ::step, :, :])
    steps = [hr.Resize((8, 4))]
    planar = [np.moveaxis(np.moveaxis(pixels, -1, 0).copy(), 0, -1) for pixels in images]
    assert_array_equal(transform(images, steps), transform(planar, steps))
