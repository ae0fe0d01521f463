"""Runs a transform through its own library and through Headrace."""

import io

import numpy as np
from PIL import Image

import headrace as hr
from headrace._interop.transforms import to_steps

from support import encode, picture

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Odd and even differences from a crop, a tie for rounding, and sides shorter than any crop.
ODD_SIZES = [(33, 50), (47, 32), (39, 39), (41, 126), (91, 30), (13, 18), (10, 75)]


def odd_files():
    rng = np.random.default_rng(0)
    return [encode(picture(rng, *size), "PNG") for size in ODD_SIZES]


def some_photos(public_data, count):
    paths = sorted((public_data / "imagenet").glob("*/*"))
    return [path.read_bytes() for path in paths[:: len(paths) // count][:count]]


def opened(file, mode="RGB"):
    return Image.open(io.BytesIO(file)).convert(mode)


def planes(image):
    """What a library gives, as (C, H, W)."""
    array = np.asarray(image)
    return np.moveaxis(np.atleast_3d(array), -1, 0) if isinstance(image, Image.Image) else array


def loaded(files, steps, **options):
    samples = [{"image": file} for file in files]
    with hr.Loader(samples, steps, batch_size=len(files), ragged=True, **options) as loader:
        return loader.peek()["image"]


def is_native(steps):
    return not any(isinstance(step, hr.Map) for step in to_steps(steps))


def assert_close(ours, theirs, level, most=None, mean=0.5):
    """`level` is what one of 255 levels has become."""
    for one, other in zip(ours, map(planes, theirs), strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        error = np.abs(one.astype(float) - other) / level
        assert error.mean() <= mean
        assert most is None or error.max() <= most + 0.01


def assert_translated(transform, files, level, **tolerance):
    assert is_native(transform)
    theirs = [transform(opened(file)) for file in files]
    assert_close(loaded(files, transform), theirs, level, **tolerance)
