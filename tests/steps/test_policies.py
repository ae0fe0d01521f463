"""Steps that choose, and what holds for any list of steps."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torchvision.transforms import v2

import headrace as hr
from headrace import _native
from headrace._steps.variants import AsPillow, TimmOperation, TimmRandAugment

from steps.with_torchvision import assert_alike, assert_shares, by_torchvision, pictures
from support import difference, picture, random_jpeg, repeated, transform

BLACK = np.zeros((4, 4, 3), np.uint8)


def outcomes(policy, image, bins):
    """(operation, probability, image) for all that one of torchvision's operations may do."""
    for name, (magnitudes, signed) in policy._AUGMENTATION_SPACE.items():
        scale = magnitudes(policy.num_magnitude_bins, *image.shape[:2])
        amounts = [0.0] if scale is None else [float(scale[n]) for n in bins]
        # In float32, a shift of 16 is 15.99999, which torchvision truncates.
        amounts = [float(Fraction(amount).limit_denominator(10_000)) for amount in amounts]
        amounts += [-amount for amount in amounts] * signed
        for amount in amounts:
            arguments = name, amount, policy.interpolation, policy._fill
            made = by_torchvision(policy._apply_image_or_video_transform, image, *arguments)
            yield name, 1 / len(amounts), made


def closest(made, candidates):
    return int(np.abs(candidates.astype(np.int16) - made).sum((1, 2, 3)).argmin())


@pytest.mark.parametrize(
    ("name", "options", "bins"),
    [
        ("TrivialAugmentWide", {}, range(31)),
        ("TrivialAugmentWide", {"num_magnitude_bins": 4, "fill": (9, 99, 199)}, range(4)),
        ("RandAugment", {"num_ops": 1}, [9]),
        ("RandAugment", {"num_ops": 1, "magnitude": 30}, [30]),
    ],
)
def test_each_outcome_is_one_of_torchvisions_and_as_likely(name, options, bins, rng):
    image = picture(rng, 19, 38) // 2 + picture(rng, 19, 38, "noise") // 4 + 20
    options = options | {"interpolation": "bilinear"}  # which has no ties
    _, shares, candidates = zip(*outcomes(getattr(v2, name)(**options), image, bins), strict=True)
    candidates = np.array(candidates)
    expected = Counter()
    for share, candidate in zip(shares, candidates, strict=True):
        expected[closest(candidate, candidates)] += share  # several change nothing
    ours = repeated(image, [getattr(hr, name)(**options)], 20 * len(candidates))["image"]
    distinct, counts = np.unique(ours, axis=0, return_counts=True)
    found = Counter()
    for made, count in zip(distinct, counts, strict=True):
        number = closest(made, candidates)
        assert difference(made, candidates[number]).max() <= 1
        found[number] += count
    assert found.keys() == expected.keys()
    assert_shares([found[number] for number in expected], list(expected.values()))


def test_each_operation_on_images_of_every_shape(level, rng):
    options = {"num_ops": 1, "magnitude": 23, "interpolation": "bilinear"}
    for image in pictures(rng):
        candidates = np.array(
            [made for *_, made in outcomes(v2.RandAugment(**options), image, [23])]
        )
        for made in repeated(image, [hr.RandAugment(**options)], 100)["image"]:
            assert difference(made, candidates[closest(made, candidates)]).max() <= 1


def test_rand_augment_with_its_defaults_is_distributed_as_torchvisions(rng):
    def measures(images):
        return np.stack([np.mean(images, (1, 2, 3)), np.std(images, (1, 2, 3))], 1).round()

    image = picture(rng, 24, 30)
    torch.manual_seed(0)
    theirs = [by_torchvision(v2.RandAugment(), image) for _ in range(2000)]
    assert_alike(measures(repeated(image, [hr.RandAugment()], 2000)["image"]), measures(theirs))


@pytest.mark.parametrize("policy", list(v2.AutoAugmentPolicy))
def test_auto_augment_has_torchvisions_pairs(policy, rng):
    image = picture(rng, 13, 17, "noise") // 5 * 4 + 23
    theirs = v2.AutoAugment(policy, "bilinear")

    def after(pixels, name, p, magnitude):
        magnitudes, signed = theirs._AUGMENTATION_SPACE[name]
        amount = 0.0 if magnitude is None else float(magnitudes(10, 13, 17)[magnitude])
        yield 1 - p, pixels
        for sign in (1, -1)[: 1 + signed]:
            arguments = name, sign * amount, theirs.interpolation, theirs._fill
            apply = theirs._apply_image_or_video_transform
            yield p / (1 + signed), by_torchvision(apply, pixels, *arguments)

    possible = [
        (p * q, made)
        for first, second in theirs._policies
        for p, between in after(image, *first)
        for q, made in after(between, *second)
        if p * q > 0
    ]
    candidates = np.array([made for _, made in possible])
    expected, found = Counter(), Counter()
    for share, made in possible:
        expected[closest(made, candidates)] += share
    ours = repeated(image, [hr.AutoAugment(policy, "bilinear")], 20_000)["image"]
    for made, count in Counter(map(bytes, ours)).items():
        pixels = np.frombuffer(made, np.uint8).reshape(image.shape)
        number = closest(pixels, candidates)
        assert difference(pixels, candidates[number]).mean() < 0.5
        found[number] += count
    assert_shares([found[number] for number in expected], list(expected.values()))


def heights(steps):
    return [len(image) - 4 for image in repeated(BLACK, steps, 3000, ragged=True)["image"]]


def taller(rows):
    return hr.Pad((0, rows, 0, 0))


def test_apply_runs_all_or_none_and_each_draws_for_itself():
    inner = hr.RandomApply([taller(1)], 0.5)
    steps = [hr.RandomApply([inner, taller(1), inner], 0.6)]
    assert_shares(np.bincount(heights(steps)), [0.4, 0.15, 0.3, 0.15])


def test_choice_follows_its_weights():
    choices = [[], taller(1), [taller(1), taller(1)], taller(3)]
    assert_shares(np.bincount(heights([hr.RandomChoice(choices)])), [1] * 4)
    assert_shares(np.bincount(heights([hr.RandomChoice(choices, (1, 5, 2, 0))])), [1, 5, 2])


def random_steps(rng):
    kind = str(rng.choice(["nearest", "bilinear", "bicubic"]))
    steps = [
        hr.ColorJitter(0.4, 0.4, 0.2, 0.1),
        hr.RandomGrayscale(0.5),
        hr.RandomPerspective(0.9, 1, kind),
        hr.Resize(rng.integers(1, 90, 2), "lanczos"),
        AsPillow([hr.ColorJitter(0.4, 0.4, 0.2, 0.1), hr.AutoAugment(interpolation=kind)]),
        TimmRandAugment([TimmOperation(name, 1, 7, 2) for name in sorted(TimmOperation.NAMES)], 4),
        hr.GaussianBlur((9, 5)),
        hr.RandomErasing(value="random"),
        hr.TrivialAugmentWide(interpolation=kind),
        hr.RandAugment(fill=(1, 2, 3)),
        hr.RandomApply([hr.RandomSolarize(128), hr.RandomVerticalFlip()]),
        hr.RandomChoice([hr.Pad(3, padding_mode="reflect"), hr.RandomHorizontalFlip()]),
        hr.RandomAffine(30, (0.2, 0.2), (0.5, 2), 9, kind),
        hr.RandomRotation(180, kind, expand=True),
        hr.RandomResizedCrop(rng.integers(1, 90, 2), interpolation="bicubic"),
        hr.RandomCrop(rng.integers(1, 90, 2), pad_if_needed=True),
    ]
    return list(rng.choice(steps, rng.integers(1, 6)))


def test_fusing_threads_and_levels_change_no_byte(rng, monkeypatch):
    for _ in range(40):
        images, steps = [random_jpeg(rng, 120) for _ in range(6)], random_steps(rng)
        apart = [s for step in steps for s in (step, hr.Map(lambda sample, rng: sample))]
        expected = transform(images, apart, threads=1)
        for level in _native.instruction_sets():
            monkeypatch.setenv("HEADRACE_SIMD", level)
            for ours, theirs in zip(transform(images, steps, threads=3), expected, strict=True):
                assert_array_equal(ours, theirs, str(steps))


def test_a_clips_frames_share_their_draws(rng):
    for _ in range(30):
        clip = np.array([picture(rng, 30, 41) for _ in range(3)])
        steps = [*random_steps(rng), hr.Normalize(), hr.RandomErasing(0.8, value="random")]
        expected = [transform([frame], steps)[0] for frame in clip]
        assert_array_equal(transform([clip], steps)[0], expected, str(steps))
