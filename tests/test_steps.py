"""The steps' arguments, and the planner."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest
from torchvision.transforms import v2

import headrace as hr

from support import numbered

SHARED = [
    "Resize",
    "CenterCrop",
    "RandomCrop",
    "RandomResizedCrop",
    "RandomHorizontalFlip",
    "RandomVerticalFlip",
]


@pytest.mark.parametrize("name", SHARED)
def test_positional_arguments_and_defaults_are_torchvisions(name):
    def positional(step):
        parameters = inspect.signature(step).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind is not p.KEYWORD_ONLY]

    assert positional(getattr(hr, name)) == positional(getattr(v2, name))


def test_steps_are_frozen_values():
    step = hr.RandomCrop([4, np.int64(4)], padding=[1, 2], fill={"others": 3})
    assert step == hr.RandomCrop(4, (1, 2, 1, 2), fill=3) == pickle.loads(pickle.dumps(step))
    assert hash(step) == hash(dataclasses.replace(step))
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.size = 5


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: hr.Resize(0), ValueError, "size must be an integer from 1.*not 0"),
        (lambda: hr.Resize(22.4), TypeError, "size must be an integer.*not 22.4"),
        (lambda: hr.Resize((1, 2, 3)), ValueError, r"1 or 2 values, not \(1, 2, 3\)"),
        (lambda: hr.Resize(None), TypeError, "max_size must be an integer"),
        (lambda: hr.Resize(9, max_size=9), ValueError, "max_size must be an integer from 10"),
        (lambda: hr.Resize((4, 4), max_size=9), ValueError, "max_size needs a size that is one"),
        (lambda: hr.Resize(9, "lanczos"), ValueError, "'bicubic' or 'nearest', not 'lanczos'"),
        (lambda: hr.RandomCrop(9, (1, 2, 3)), ValueError, "padding must have 1 or 2 or 4"),
        (lambda: hr.RandomCrop(9, fill=256), ValueError, "fill must be an integer from 0 to 255"),
        (lambda: hr.RandomCrop(9, padding_mode="wrap"), ValueError, "'symmetric', not 'wrap'"),
        (lambda: hr.RandomResizedCrop(9, ratio=(0, 1)), ValueError, "ratio must be two positive"),
        (lambda: hr.RandomResizedCrop(9, (0, np.nan)), ValueError, "scale must be a finite"),
        (lambda: hr.RandomHorizontalFlip(1.5), ValueError, "from 0 to 1, not 1.5"),
        (lambda: hr.Normalize(std=0), ValueError, "std must not be zero"),
        (lambda: hr.Normalize((0, 0)), ValueError, "as many values"),
        (lambda: hr.Normalize(dtype="int8"), ValueError, "'bfloat16', not 'int8'"),
        (lambda: hr.Decode(mode="BGR"), ValueError, "'RGB' or 'L', not 'BGR'"),
        (lambda: hr.Decode(exif="no"), TypeError, "True or False, not 'no'"),
        (lambda: hr.Map(3), TypeError, "function of"),
    ],
)
def test_a_bad_argument_names_the_value(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_likely_mistakes_are_pointed_out():
    with pytest.warns(UserWarning, match="always antialiases"):
        hr.Resize(9, antialias=False)
    with pytest.warns(UserWarning, match="0-1 scale"):
        hr.Normalize((124, 116, 104), (58, 57, 57))


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([hr.Resize(9), hr.Decode()], ValueError, "Decode must come once, before"),
        ([hr.Normalize(), hr.Resize(9)], ValueError, "put it last"),
        ([hr.Normalize(), hr.Normalize()], ValueError, "one Normalize"),
        ([hr.Normalize(), hr.RandomCrop(9, 1)], ValueError, "put it last"),
        ([hr.Resize(9), hr.Map(max, decode=False)], ValueError, "must come before"),
        ([hr.Decode(mode="L"), hr.Normalize()], ValueError, "1 value for mode 'L'"),
        ([v2.Resize(9)], TypeError, "not one of Headrace's steps"),
        ([hr.Normalize], TypeError, r"write Normalize\(...\)"),
        (hr.Resize(9), TypeError, "must be a list"),
    ],
)
def test_an_order_that_makes_no_sense_is_refused_at_once(steps, error, message):
    with pytest.raises(error, match=message):
        hr.Loader(numbered(1), steps, batch_size=1)


def test_explain_prints_the_passes(capsys):
    def sharpen(sample, rng):
        return sample

    steps = [hr.RandomResizedCrop(8), hr.RandomHorizontalFlip(), hr.Map(sharpen), hr.Normalize()]
    text = hr.Loader(numbered(5), steps, batch_size=2).explain()
    assert capsys.readouterr().out == text + "\n"
    _, first, second = text.split("one fused native pass")
    assert first.index("Decode") < first.index("RandomResizedCrop") < first.index("RandomHoriz")
    assert first.index("RandomHoriz") < first.index("sharpen")
    assert "Normalize" in second
