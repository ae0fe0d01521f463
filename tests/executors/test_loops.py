"""Promise 4: several loops over one loader."""

import itertools

import pytest

import headrace as hr
from headrace._sources.source import BuiltinSource

from support import numbered


class Served(BuiltinSource):
    """Its samples come through the window of requests, as a server's do."""

    _read_ahead_bytes = 1 << 20

    def __len__(self):
        return 40

    def _sample(self, index):
        return {"image": b"pixels", "label": index}

    _fetch = _sample

    def _request(self, reads, answer):
        answer(reads, [self._sample(read.index) for read in reads])


def draw(sample, rng):
    return sample | {"draw": rng.random()}


def make(kind, **options):
    sources = {"list": numbered(40), "served": Served(), "stream": hr.Stream(lambda: numbered(40))}
    options = {"batch_size": 3, "shuffle": kind != "stream"} | options
    return hr.Loader(sources[kind], [hr.Map(draw, decode=False)], **options)


def content(batch):
    return batch["label"].tolist(), batch["draw"].tolist()


@pytest.mark.parametrize("kind", ["list", "served", "stream"])
@pytest.mark.parametrize("prefetch", [0, 2])
def test_each_loop_goes_on_to_its_own_end_however_they_take_turns(kind, prefetch, rng):
    reference = make(kind)
    epochs = [list(map(content, reference)) for _ in range(5)]
    loader, loops, seen = make(kind, prefetch=prefetch), [], []
    while len(loops) < 5 or any(len(own) < 14 for own in seen):
        number = rng.integers(min(len(loops) + 1, 5))
        if number == len(loops):
            loader.set_epoch(int(number))
            loops.append(iter(loader))
            seen.append([])
        seen[number] += map(content, itertools.islice(loops[number], rng.integers(1, 7)))
        if kind != "stream" and len(seen[number]) < 14:
            state = loader.state_dict()
            assert (state["epoch"], state["position"]) == (number, 3 * len(seen[number]))
            assert content(loader.peek()) == epochs[number][len(seen[number])]
    assert seen == epochs
    assert all(list(loop) == [] for loop in loops)


def test_looks_inside_loops_change_neither_their_batches_nor_their_states():
    loader, plain = make("list"), make("list")
    for _ in range(3):
        for ours, theirs in zip(loader, plain, strict=True):
            assert (content(ours), loader.state_dict()) == (content(theirs), plain.state_dict())
            next(iter(loader))
        assert loader.state_dict() == plain.state_dict()


def test_an_epoch_that_ran_to_its_end_inside_another_does_not_come_again():
    loader, plain = make("list"), make("list")
    outer = iter(loader)
    batches = [next(outer), *loader, *outer, *loader]
    first, second, third = (list(plain) for _ in range(3))
    assert list(map(content, batches)) == list(
        map(content, [first[0], *second, *first[1:], *third])
    )


def test_a_loop_that_is_set_aside_frees_its_batches_and_requests():
    loader = make("served")
    aside = iter(loader)
    next(aside)
    outer = iter(loader)
    next(outer)
    look = iter(loader)
    next(look)
    list(outer)
    executor = loader._executor.running
    assert (executor.pipeline._jobs, executor.reader.window._answered) == ({}, 0)
    assert len(list(aside)) == len(list(look)) == 13


def test_a_loop_outlives_the_threads_that_it_began_on(monkeypatch):
    monkeypatch.setattr("headrace._loader.usable_cores", lambda ranks: 1)
    loader = make("list")
    older = iter(loader)
    batches = [next(older)]
    monkeypatch.setattr("headrace._loader.usable_cores", lambda ranks: 2)
    next(iter(loader))
    assert loader.stats().threads == 2
    assert list(map(content, [*batches, *older])) == list(map(content, make("list")))


def test_each_loop_keeps_its_own_errors():
    samples = [(b"junk", n) if n in (0, 7) else sample for n, sample in enumerate(numbered(8))]
    loader = hr.Loader(samples, [hr.Decode()], batch_size=2, on_error="skip")
    for _ in loader:
        next(iter(loader))
    assert [error.index for error in loader.errors] == [0, 7]
