import numpy as np
import pytest
import torch
from scipy import stats

import headrace as hr

from support import joined, numbered, picture


def epoch_of(order, size, **options):
    return joined(hr.Loader(numbered(size), batch_size=500, order=order, **options), "_index")


def test_weighted_draws_in_proportion():
    assert len(epoch_of(hr.Weighted(np.ones(9)), 9)) == 9
    counts = np.bincount(epoch_of(hr.Weighted(torch.tensor([0, 1, 3, 0, 4, 0]), 4000), 6))
    assert (len(counts), counts[0], counts[3]) == (5, 0, 0)
    assert stats.chisquare(counts[[1, 2, 4]], [500, 1500, 2000]).pvalue > 1e-3


def test_weighted_without_replacement_is_distributed_like_torchs():
    weights, rng = [1.0, 0, 2, 7], np.random.default_rng(0)
    order = hr.Weighted(weights, 2, replacement=False)
    ours = np.array([order(0, rng) for _ in range(3000)])
    torch.manual_seed(0)
    theirs = torch.multinomial(torch.tensor([weights] * 3000), 2).numpy()
    counts = np.array([np.bincount(pairs @ [4, 1], minlength=16) for pairs in (ours, theirs)])
    assert np.count_nonzero(counts.sum(0)) == 6
    assert stats.chi2_contingency(counts[:, counts.sum(0) > 0]).pvalue > 1e-3


def test_repeated_gives_each_shuffled_index_in_a_row_with_its_own_draws(rng):
    shuffled = epoch_of(None, 10, shuffle=True)
    assert epoch_of(hr.Repeated(3), 10).tolist() == shuffled.repeat(3)[:10].tolist()
    assert epoch_of(hr.Repeated(2, num_samples=20), 10).tolist() == shuffled.repeat(2).tolist()
    source = [(picture(rng, 40, 40), 0)] * 3
    [batch] = hr.Loader(source, [hr.RandomResizedCrop(9)], batch_size=3, order=hr.Repeated(3))
    assert len(set(batch["_index"])) == 1
    assert len({image.tobytes() for image in batch["image"]}) == 3


def test_your_own_order_is_called_once_an_epoch_and_may_change_its_length():
    calls = []

    def curriculum(epoch, rng):
        calls.append((epoch, rng.random()))
        return (index for index in range(4 * (epoch + 1)))

    loader = hr.Loader(numbered(12), batch_size=2, order=curriculum, shard=(1, 2))
    for expected in ([1, 3], [1, 3, 5, 7], [1, 3, 5, 7, 9, 11]):
        assert len(loader) == len(expected) // 2
        assert joined(loader, "_index").tolist() == expected
    len(hr.Loader(numbered(12), batch_size=5, order=curriculum))
    assert [epoch for epoch, _ in calls] == [0, 1, 2, 0]
    assert calls[3] == calls[0]
    assert len({draw for _, draw in calls}) == 3


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: hr.Weighted([1, -1, 1]), ValueError, "number 1 is -1.0"),
        (lambda: hr.Weighted([1, 1, np.nan]), ValueError, "number 2 is nan"),
        (lambda: hr.Weighted([0, 0, 0]), ValueError, "not all be zero"),
        (lambda: hr.Weighted([1, 1]), ValueError, "2 weights for 3 samples"),
        (lambda: hr.Weighted([1, 0, 1], replacement=False), ValueError, "from 1 to 2, not 3"),
        (lambda: hr.Repeated(0), ValueError, "times must be an integer from 1"),
        (lambda: hr.Repeated(2, num_samples=7), ValueError, "from 1 to 6, not 7"),
        (lambda: lambda epoch, rng: [0, 3], ValueError, "epoch 0 must be from 0 to 2.* is 3"),
        (lambda: lambda epoch, rng: [0.5], TypeError, "list of integers, not float64"),
        (lambda: lambda epoch, rng: None, TypeError, "list of integers, not None"),
        (lambda: lambda epoch, rng: [], ValueError, "no indices for epoch 0"),
    ],
)
def test_a_bad_order(make, error, message):
    with pytest.raises(error, match=message):
        epoch_of(make(), 3)
