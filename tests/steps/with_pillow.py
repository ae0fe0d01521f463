"""Pillow as the reference for decoding, and as what a native decode must not use."""

import contextlib
from unittest import mock

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

import headrace as hr
from headrace import _native
from headrace._steps.decoding.pillow import read_pixels

from png_writer import chunk
from support import cut, pillow_pixels, random_region


def assert_decodes_like_pillow(data, rng, regions=3, name=""):
    expected = pillow_pixels(data)
    assert_array_equal(hr.decode(data), expected, name)
    for _ in range(regions):
        region = random_region(rng, *expected.shape[:2])
        assert_array_equal(hr.decode(data, region=region), cut(expected, region), f"{name}{region}")


def our_verdict(data, **arguments):
    """What `hr.decode` gives, or None if it fails."""
    with contextlib.suppress(hr.SampleError):
        return hr.decode(data, **arguments)
    return None


def assert_same_verdict(ours, expected, name=""):
    assert (ours is None) == (expected is None), f"{name}: only one of Pillow and we failed"
    if ours is not None:
        assert_array_equal(ours, expected, name, strict=True)


def for_pillow(png):
    """The same PNG with an unknown critical chunk, which our decoder declines and Pillow skips."""
    return png[:33] + chunk(b"NOTE") + png[33:]


@contextlib.contextmanager
def without_pillow():
    """Fails if Pillow opens a PNG meanwhile, in any thread."""
    opened, usual = [], PngImageFile._open

    def counting(image):
        opened.append(True)
        usual(image)

    with mock.patch.object(PngImageFile, "_open", counting):
        yield
    assert not opened, f"Pillow opened a PNG {len(opened)} times"


def upright(pixels, orientation):
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    pixels = pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def in_mode(pixels, mode):
    """(H, W, C) pixels after Pillow's conversion to one of `Decode`'s modes."""
    if mode == "unchanged":
        return pixels
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return np.atleast_3d(image.convert(mode or "RGB"))


def by_pillow(data, **arguments):
    """What `Decode(**arguments)` gives when it leaves a file to Pillow, or None if it fails."""
    decode = hr.Decode(**arguments)
    try:
        pixels, orientation, _ = read_pixels(data, decode)
    except _native.SampleFailure:
        return None
    return in_mode(upright(pixels, orientation), decode.mode)
