"""Loader(collate=)."""

import inspect
import itertools
import pickle
import threading

import pytest
import torch

import headrace as hr

from support import numbered, wait_for


def labels(batch):
    return batch["label"].tolist()


def make(source=None, **options):
    return hr.Loader(source or numbered(20), **{"batch_size": 3, "collate": labels} | options)


@pytest.mark.parametrize("prefetch", [0, 1, 3])
def test_the_loop_and_peek_get_what_it_returns(prefetch):
    plain = make(shuffle=True, collate=None)
    loader = pickle.loads(pickle.dumps(make(shuffle=True, prefetch=prefetch)))
    for _ in range(2):
        expected = list(map(labels, plain))
        assert loader.peek() == expected[0]
        for number, batch in enumerate(loader):
            assert batch == expected[number]
            assert number == 6 or loader.peek() == expected[number + 1]
        assert number == 6
    assert loader.stats().images == 40


def test_it_gets_the_frameworks_tuple():
    loader = make(output="torch", as_tuple=("label",), collate=lambda batch: batch[0] + 1)
    assert torch.equal(loader.peek(), torch.tensor([1, 2, 3]))


@pytest.mark.parametrize("prefetch", [0, 2])
def test_it_may_empty_the_batch(prefetch):
    assert list(make(collate=dict.clear, prefetch=prefetch)) == [None] * 7


@pytest.mark.parametrize("source", [numbered(20), hr.Stream(lambda: numbered(20))])
def test_it_runs_ahead_of_the_loop_on_another_thread(source):
    calls = []
    loop = iter(make(source, collate=lambda batch: calls.append(threading.get_ident())))
    for taken in range(1, 7):
        next(loop)
        if isinstance(source, list):
            wait_for(lambda taken=taken: len(calls) == taken + 1)
    assert len(set(calls)) == 1
    assert calls[0] != threading.get_ident()


def test_a_state_does_not_count_the_batch_that_is_ahead():
    loader, resumed = make(shuffle=True), make(shuffle=True)
    loop = iter(loader)
    next(loop), next(loop)
    resumed.load_state_dict(loader.state_dict())
    assert list(resumed) == list(loop)


def test_a_loop_that_was_set_aside_goes_on():
    loader = make()
    first = iter(loader)
    start = list(itertools.islice(first, 2))
    whole = list(loader)
    assert start + list(first) == whole


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_its_error_comes_when_its_batch_is_due(raised, seen, prefetch):
    def fails(batch):
        if 3 in batch["label"]:
            raise raised
        return labels(batch)

    loop = iter(make(collate=fails, prefetch=prefetch))
    assert next(loop) == [0, 1, 2]
    with pytest.raises(seen):
        next(loop)
    assert next(loop) == [6, 7, 8]


def test_a_bad_sample_is_raised_or_reported_with_its_own_batch():
    source = numbered(9)
    source[4] = None
    loop = iter(make(source))
    assert next(loop) == [0, 1, 2]
    with pytest.raises(hr.SampleError, match="sample 4"):
        next(loop)
    loader = make(source, on_error="skip", collate=lambda batch: batch["_valid"].sum())
    assert [(valid, len(loader.errors)) for valid in loader] == [(3, 0), (2, 1), (3, 1)]


def test_the_preview_is_of_the_batch_before_it(photos):
    assert hr.Loader(hr.Folder(photos), [hr.CenterCrop(8)], batch_size=2, collate=len).preview()


def test_it_must_be_a_function():
    with pytest.raises(TypeError, match="collate must be a function"):
        make(collate="default")


def test_each_argument_of_torchs_loader_gets_advice_that_names_one_of_ours():
    ours = set(inspect.signature(hr.Loader).parameters)
    theirs = set(inspect.signature(torch.utils.data.DataLoader).parameters) - ours
    assert "num_workers" in theirs
    for name in theirs:
        with pytest.raises(TypeError, match=rf"DataLoader's {name}= .*headrace\.torch") as caught:
            make(**{name: 1})
        advice = str(caught.value).split(" (")[1]
        assert any(f" {own}=" in advice for own in ours) or "source" in advice
