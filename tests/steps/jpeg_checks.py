"""Checks that the tests of progressive, sequential and hostile JPEGs share."""

import contextlib
import io
import os
import struct
from collections import Counter

import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import headrace as hr
from headrace._machine import instruction_set
from headrace._steps.plan import make_plan

from crafted import mutate
from steps.with_pillow import assert_decodes_like_pillow, assert_same_verdict, our_verdict
from support import pillow_pixels, pillow_reasons, transform

MUTATIONS = int(os.environ.get("HEADRACE_TEST_MUTATIONS", 4000))
LIMIT = 2_000_000  # pixels, since a changed header may claim a huge size


def assert_decoded_natively(files, rng, regions=3):
    """Each of a list or a dict of files equals Pillow's pixels, and none goes through Pillow."""
    named = files if isinstance(files, dict) else dict(enumerate(files))
    for name, data in named.items():
        assert_decodes_like_pillow(data, rng, regions, name=f"file {name} ")
    samples = [{"image": data} for data in named.values()]
    for steps in ([hr.Decode()], [hr.RandomResizedCrop(4)]):
        with hr.Loader(samples, steps, batch_size=len(samples), ragged=True) as loader:
            loader.peek()
            assert loader.stats().pillow == {}


def assert_left_to_pillow(data):
    """Pillow decides whether the file is an error, and what its pixels are if not."""
    expected = pillows_verdict(data)
    assert_same_verdict(our_verdict(data), expected)
    if expected is not None:
        assert sum(pillow_reasons([data]).values()) == 1


def assert_steps_see_pillows_pixels(files, steps):
    ours = transform(files, steps)
    expected = transform([pillow_pixels(data) for data in files], steps)
    for number, pair in enumerate(zip(ours, expected, strict=True)):
        assert_array_equal(*pair, f"file {number}")
    assert pillow_reasons(files, steps) == {}


def assert_changed_bytes_decode_like_pillow(originals, count, rng, least_share=1 / 40):
    """Errors, our decoder and Pillow must each take more than `least_share` of the mutations."""
    outcomes = Counter()
    for number in range(count):
        data = mutate(originals[number % len(originals)], rng)
        try:
            ours = hr.decode(data, max_pixels=LIMIT)
        except hr.SampleError as error:
            if "over the limit" in str(error):
                continue
            ours = None
        assert_same_verdict(ours, pillows_verdict(data), f"mutation {number}")
        outcomes["error" if ours is None else "ours" if takes_our_decoder(data) else "Pillow"] += 1
    assert min(outcomes[kind] for kind in ("error", "ours", "Pillow")) > count * least_share, (
        outcomes
    )


def pillows_verdict(data):
    """Upright pixels, or None if Pillow can't decode them. Unreadable EXIF data turns nothing."""
    try:
        image = Image.open(io.BytesIO(data))
        image.load()
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    unreadable = (SyntaxError, TypeError, ValueError, AttributeError, IndexError, struct.error)
    with contextlib.suppress(*unreadable):
        ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image.convert("RGB"))


def takes_our_decoder(data):
    program = make_plan([hr.Decode(max_pixels=LIMIT)]).final.compile()
    made = program.run(np.frombuffer(data, np.uint8), 1, instruction_set())
    return not isinstance(made, str)


# Steps that read pixels out of order, or skip some.
GATHERING_STEPS = {
    "reflect": [hr.Pad((5, 9, 17, 2), padding_mode="reflect")],
    "symmetric": [hr.Pad(19, padding_mode="symmetric"), hr.RandomCrop(30)],
    "nearest, smaller": [hr.Resize((5, 7), "nearest")],
    "nearest, larger": [hr.RandomResizedCrop(90, interpolation="nearest"), hr.RandomVerticalFlip()],
    "bilinear": [hr.RandomResizedCrop(16), hr.RandomHorizontalFlip()],
    "grey": [hr.Decode(mode="L"), hr.RandomCrop(17)],
}
