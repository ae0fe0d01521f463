"""Promise 2. The pinned values must never change: users' runs depend on them."""

import hashlib
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import headrace as hr
from headrace import _native
from headrace._sampling.order import Ordering

from support import joined, numbered, random_jpeg

STEPS = [hr.RandomResizedCrop(40), hr.RandomHorizontalFlip(), hr.RandomCrop(37), hr.Normalize()]


def shuffled(length, seed=0, epoch=0):
    return Ordering(length, seed, True, None)[epoch].at(np.arange(length))


@pytest.mark.parametrize("length", [1, 2, 3, 255, 256, 257, 1000, 65_536, 100_003])
def test_a_shuffle_is_a_permutation(length):
    assert_array_equal(np.sort(shuffled(length, seed=length)), np.arange(length))


def test_the_shuffle_is_pinned():
    loader = hr.Loader(numbered(12), batch_size=5, shuffle=True, seed=7)
    assert joined(loader, "_index").tolist() == [10, 8, 9, 5, 2, 3, 6, 4, 1, 7, 0, 11]
    assert joined(loader, "_index").tolist() == [10, 8, 0, 7, 2, 4, 11, 3, 9, 6, 5, 1]
    assert shuffled(1_281_167)[:4].tolist() == [880447, 197066, 307119, 864918]


def test_the_draws_and_pixels_are_pinned(level):
    pixels = (np.arange(60 * 80 * 3) ** 2 % 251).astype(np.uint8).reshape(60, 80, 3)
    [batch] = hr.Loader([{"image": pixels}] * 16, STEPS, batch_size=16, seed=7)
    assert hashlib.sha256(batch["image"]).hexdigest()[:16] == "933d9ebc95fb5c0d"


def test_all_orders_are_equally_likely():
    counts = Counter(tuple(shuffled(4, epoch=epoch)) for epoch in range(4800))
    assert len(counts) == 24
    assert stats.chisquare(list(counts.values())).pvalue > 1e-3


def test_a_shuffle_mixes_the_whole_data_set():
    order = shuffled(100_000)
    for one, other in [(np.arange(100_000), order), (order[:-1], order[1:])]:
        assert stats.chisquare(np.histogram2d(one, other, 30)[0].ravel()).pvalue > 1e-3


def test_neighbouring_seeds_share_no_order():
    assert len({tuple(shuffled(30, seed, epoch)) for seed in range(9) for epoch in range(9)}) == 81


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_no_setting_changes_a_byte(interpolation, dtype, monkeypatch, rng):
    samples = [{"image": random_jpeg(rng, 500)} for _ in range(40)]
    steps = [hr.RandomResizedCrop(40, interpolation=interpolation), *STEPS[1:3]]
    steps.append(hr.Normalize(dtype=dtype))
    results = set()
    for level in _native.instruction_sets():
        monkeypatch.setenv("HEADRACE_SIMD", level)
        for threads, batch_size, prefetch in [(1, 40, 0), (5, 7, 3)]:
            options = {"threads": threads, "batch_size": batch_size, "prefetch": prefetch}
            loader = hr.Loader(samples, steps, shuffle=True, **options)
            results.add(joined(loader, "image").tobytes())
            assert loader.stats().simd == level
    assert len(results) == 1


def test_the_route_changes_no_byte(photos):
    """Files read natively, bytes from Python and pixels from Python."""
    folder = hr.Folder(photos)
    sources = [folder, list(folder), [{"image": hr.decode(s["image"])} for s in folder]]
    loaders = [hr.Loader(source, STEPS, batch_size=8, shuffle=True) for source in sources]
    assert len({joined(loader, "image").tobytes() for loader in loaders}) == 1


def test_draws_differ_between_positions_epochs_and_seeds(photos):
    samples = [hr.Folder(photos)[0]] * 10
    loader, other = (hr.Loader(samples, STEPS, batch_size=10, seed=seed) for seed in (0, 1))
    images = np.concatenate([joined(source, "image") for source in (loader, loader, other)])
    assert len({image.tobytes() for image in images}) == 30
