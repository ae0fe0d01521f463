"""The steps' arguments, and the planner."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest
from torchvision.transforms import v2

import headrace as hr
from headrace._steps.plan import make_plan

from support import numbered

SHARED = sorted({*hr.__all__} & {*dir(v2)} - {"Normalize"})
VIEWS = hr.Views({"a": [[hr.Pad(1)], [hr.Normalize()]], "b": []})


@pytest.mark.parametrize("name", SHARED)
def test_positional_arguments_and_defaults_are_torchvisions(name):
    def positional(step):
        parameters = inspect.signature(step).parameters.values()
        return [
            (p.name, getattr(p.default, "value", p.default))
            for p in parameters
            if p.kind is not p.KEYWORD_ONLY
        ]

    assert positional(getattr(hr, name)) == positional(getattr(v2, name))


def test_steps_are_frozen_values():
    step = hr.RandomCrop([4, np.int64(4)], padding=[1, 2], fill={"others": 3})
    assert step == hr.RandomCrop(4, (1, 2, 1, 2), fill=3) == pickle.loads(pickle.dumps(step))
    choice = hr.RandomChoice([hr.RandAugment(), [hr.RandomApply([hr.ColorJitter(0.1)])]])
    for other in (step, choice, VIEWS, hr.RandomAffine(9, shear=9), hr.RandomErasing()):
        assert {other} == {dataclasses.replace(other)}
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
        (lambda: hr.Resize(9, "box"), ValueError, "'lanczos' or 'nearest', not 'box'"),
        (lambda: hr.RandomRotation(9, "lanczos"), ValueError, "or 'nearest', not 'lanczos'"),
        (lambda: hr.RandomPerspective(1.5), ValueError, "distortion_scale must be from 0 to 1"),
        (lambda: hr.AutoAugment("mnist"), ValueError, "'svhn', not 'mnist'"),
        (lambda: hr.Grayscale(2), ValueError, "must be 1 or 3, not 2"),
        (lambda: hr.RandomPosterize(9), ValueError, "bits must be an integer from 0 to 8"),
        (lambda: hr.RandomAdjustSharpness(-1), ValueError, "sharpness_factor must be from 0"),
        (lambda: hr.RandomCrop(9, (1, 2, 3)), ValueError, "padding must have 1 or 2 or 4"),
        (lambda: make_plan([hr.Pad(9, 256)]), ValueError, "fill must be an integer from 0 to 255"),
        (lambda: hr.RandomCrop(9, padding_mode="wrap"), ValueError, "'symmetric', not 'wrap'"),
        (lambda: hr.RandomResizedCrop(9, ratio=(0, 1)), ValueError, "ratio must be two positive"),
        (lambda: hr.RandomResizedCrop(9, (0, np.nan)), ValueError, "scale must be a finite"),
        (lambda: hr.RandomHorizontalFlip(1.5), ValueError, "from 0 to 1, not 1.5"),
        (lambda: hr.Normalize(std=0), ValueError, "std must not be zero"),
        (lambda: hr.Normalize((0, 0)), ValueError, "as many values"),
        (lambda: hr.Normalize(dtype="int8"), ValueError, "'bfloat16', not 'int8'"),
        (lambda: hr.Decode(mode="BGR"), ValueError, "'RGB' or 'L', not 'BGR'"),
        (lambda: hr.Decode(exif="no"), TypeError, "True or False, not 'no'"),
        (lambda: hr.ColorJitter(-1), ValueError, "brightness must be from 0 to"),
        (lambda: hr.ColorJitter(hue=0.6), ValueError, "hue must be from 0 to 0.5, not 0.6"),
        (lambda: hr.ColorJitter(contrast=(2, 1)), ValueError, r"must be \(least, most\)"),
        (lambda: hr.GaussianBlur((3, 4)), ValueError, r"must be odd, not \(3, 4\)"),
        (lambda: hr.GaussianBlur(3, 0), ValueError, "sigma must be positive"),
        (lambda: hr.RandomSolarize(256), ValueError, "threshold must be from 0 to 255"),
        (lambda: hr.RandomErasing(value="noise"), ValueError, "'random', not 'noise'"),
        (lambda: hr.RandomErasing(scale=(0, 2)), ValueError, "scale must be from 0 to 1"),
        (lambda: hr.RandomResize(9, 9), ValueError, "max_size must be an integer from 10"),
        (lambda: hr.Pad(1, {"masks": 9}), ValueError, 'the keys of fill must be "image", "mask"'),
        (lambda: hr.RandomRotation(-9), ValueError, "degrees must be from 0"),
        (lambda: hr.RandomAffine(0, (9, 9)), ValueError, "translate must be from 0 to 1"),
        (lambda: hr.RandomAffine(0, scale=(0, 1)), ValueError, "scale must be from 1e-06"),
        (lambda: hr.RandomAffine(0, shear=90), ValueError, "less than 90 degrees"),
        (lambda: hr.RandAugment(2, 31), ValueError, "magnitude must be an integer from 0 to 30"),
        (lambda: hr.RandomApply([]), ValueError, "must not be empty"),
        (lambda: hr.RandomApply(hr.Pad(1)), TypeError, "must be a list"),
        (lambda: hr.RandomApply([hr.Map(max)]), ValueError, "RandomApply can't hold Map"),
        (lambda: hr.RandomChoice([hr.Normalize()]), ValueError, "can't hold Normalize"),
        (lambda: hr.RandomChoice([7]), TypeError, "not one of Headrace's steps"),
        (lambda: hr.RandomChoice([hr.Pad(1)], (1, 2)), ValueError, "p must have 1 values"),
        (lambda: hr.Views([hr.Pad(1)]), TypeError, "views must be like"),
        (lambda: hr.Views({"_a": [hr.Pad(1)]}), ValueError, "doesn't start with _"),
        (lambda: hr.Views({"a": [[hr.Decode()]]}), ValueError, "Views can't hold Decode"),
        (lambda: hr.Decode(masks="a", boxes="a"), ValueError, "name a field twice"),
        (lambda: hr.Decode(masks=True), TypeError, "masks must be a field's name"),
        (lambda: hr.Map(3), TypeError, "function of"),
    ],
)
def test_a_bad_argument_names_the_value(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_likely_mistakes_are_pointed_out():
    with pytest.warns(UserWarning, match="always antialiases"):
        hr.Resize(9, antialias=False)
    for mistake, message in [
        (lambda: hr.RandomSolarize(0.5), r"threshold is in levels.*multiply \[0.5\] by 255"),
        (lambda: make_plan([hr.Pad(1, (0.4, 0.5, 0.4))]), "fill is in levels"),
        (lambda: make_plan([hr.RandomErasing(value=0.5)]), "before Normalize, value is in levels"),
        (lambda: hr.Views({"a": [hr.RandomCrop(1)] * 8}), "runs one step 8 times"),
    ]:
        with pytest.warns(UserWarning, match=message):
            mistake()
    with pytest.warns(UserWarning, match="0-1 scale"):
        make_plan([hr.Normalize((124, 116, 104), (58, 57, 57))])


@pytest.mark.parametrize(
    ("steps", "error", "message"),
    [
        ([hr.Resize(9), hr.Decode()], ValueError, "Decode must come once, before"),
        ([hr.Normalize(), hr.Resize(9)], ValueError, "put it last"),
        ([hr.Normalize(), hr.Normalize()], ValueError, "one Normalize"),
        ([hr.Normalize(), hr.RandomCrop(9, 1)], ValueError, "put it last"),
        ([hr.Resize(9), hr.Map(max, decode=False)], ValueError, "must come before"),
        ([hr.Decode(mode="L"), hr.Normalize()], ValueError, "1 value for mode 'L'"),
        ([hr.Grayscale(), hr.Normalize()], ValueError, "mean must have 1 value after Grayscale"),
        ([hr.Normalize(), hr.RandomApply([hr.GaussianBlur(3)])], ValueError, "put it last"),
        ([hr.Normalize(), hr.RandomErasing(), hr.CenterCrop(1)], ValueError, "before the Random"),
        ([hr.RandomErasing(value=-1)], ValueError, "before Normalize.* from 0 to 255"),
        ([hr.RandomErasing(value=(1, 2))], ValueError, "value must have 1 or 3 values"),
        ([hr.Decode(boxes=("a", "b")), hr.SanitizeBoundingBoxes()], ValueError, "needs one field"),
        ([VIEWS, hr.Normalize()], ValueError, "one Normalize"),
        ([VIEWS, VIEWS], ValueError, "Views must come once"),
        ([VIEWS, hr.Map(max)], ValueError, "put it before Views"),
        ([hr.Decode(masks="label"), VIEWS], ValueError, "'label' would stay put"),
        (["resize"], TypeError, "not one of Headrace's steps"),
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


def test_warnings_name_the_users_own_line():
    steps = [hr.Pad(1, fill=0.5), hr.Normalize(120, 60)]
    with pytest.warns(UserWarning, match="255|antialias") as caught:
        hr.Loader([b""], [hr.Resize(8, antialias=False), *steps], batch_size=1)
    assert [warning.filename for warning in caught] == [__file__] * 3
