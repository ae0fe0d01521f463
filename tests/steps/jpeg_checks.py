"""Checks that the tests of progressive JPEGs and of sequential layouts share."""

from collections import Counter

from numpy.testing import assert_array_equal

import headrace as hr

from crafted import mutate
from steps.test_decode import assert_decodes_like_pillow
from steps.test_hostile_jpegs import LIMIT, pillows_verdict, takes_our_decoder
from support import pillow_pixels, pillow_reasons, transform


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
    with hr.Loader([{"image": data} for data in files], steps, batch_size=1) as loader:
        list(loader)
        assert loader.stats().pillow == {}


def assert_changed_bytes_decode_like_pillow(originals, count, rng):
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
    assert min(outcomes[kind] for kind in ("error", "ours", "Pillow")) > count // 40, outcomes


def our_verdict(data):
    try:
        return hr.decode(data)
    except hr.SampleError:
        return None


def assert_same_verdict(ours, expected, name=""):
    assert (ours is None) == (expected is None), name
    if ours is not None:
        assert_array_equal(ours, expected, name)


# Steps that read pixels out of order, or skip some.
GATHERING_STEPS = {
    "reflect": [hr.Pad((5, 9, 17, 2), padding_mode="reflect")],
    "symmetric": [hr.Pad(19, padding_mode="symmetric"), hr.RandomCrop(30)],
    "nearest, smaller": [hr.Resize((5, 7), "nearest")],
    "nearest, larger": [hr.RandomResizedCrop(90, interpolation="nearest"), hr.RandomVerticalFlip()],
    "bilinear": [hr.RandomResizedCrop(16), hr.RandomHorizontalFlip()],
    "grey": [hr.Decode(mode="L"), hr.RandomCrop(17)],
}
