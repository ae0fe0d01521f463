"""Promises 4 and 5."""

import json
import pickle
from pathlib import Path

import pytest
import torch

import headrace as hr

from support import joined, numbered


def draw(sample, rng):
    return sample | {"draw": rng.random()}


def make(size=20, batch_size=4, steps=(), **options):
    options = {"shuffle": True, "seed": 7, "threads": 1} | options
    return hr.Loader(numbered(size), steps, batch_size=batch_size, **options)


def indices(batches):
    return [index for batch in batches for index in batch["_index"].tolist()]


def dealt(parts):
    """The valid (index, draw) pairs of one step, in the epoch's order."""
    slots = range(len(parts[0]["_valid"]))
    return [(p["_index"][n], p["draw"][n]) for n in slots for p in parts if p["_valid"][n]]


@pytest.mark.parametrize("last", ["partial", "pad", "drop"])
@pytest.mark.parametrize("order", [None, "repeated", "weighted"])
def test_resuming_anywhere_on_any_ranks_and_batch_size(last, order, rng):
    for _ in range(25):
        worlds, batch_sizes = rng.integers(1, 5, (2, 2))
        size = int(rng.integers(max(worlds * batch_sizes) if last == "drop" else 1, 30))
        orders = {"repeated": hr.Repeated(3), "weighted": hr.Weighted(rng.random(size))}
        options = {"steps": [hr.Map(draw, decode=False)], "order": orders.get(order)}
        before, after = (
            [make(size, batch, shard=(rank, world), last=last, **options) for rank in range(world)]
            for world, batch in zip(worlds, batch_sizes, strict=True)
        )
        whole = make(size, size, **options)
        first, second, third = (dealt(list(whole)) for _ in range(3))

        for loader in before:
            list(loader)
        loops = [iter(loader) for loader in before]
        stop = rng.integers(1, len(before[0]), endpoint=True)
        seen = [pair for _ in range(stop) for pair in dealt([next(loop) for loop in loops])]
        [text] = {json.dumps(loader.state_dict()) for loader in before}
        assert seen == second[: len(seen)] != first[: len(seen)]

        stride = worlds[1] * batch_sizes[1]
        rest = second[len(seen) :]
        if len(rest) < (stride if last == "drop" else 1):
            rest = third
        for loader in after:
            loader.load_state_dict(json.loads(text))
        resumed = [pair for parts in zip(*after, strict=True) for pair in dealt(parts)]
        assert resumed == rest[: len(rest) // stride * stride if last == "drop" else None]


def test_resuming_decodes_nothing_that_was_consumed():
    loader, touched = make(22), []
    loop = iter(loader)
    consumed = indices([next(loop), next(loop), next(loop)])
    note = hr.Map(lambda sample, rng: touched.append(sample["label"]) or sample)
    resumed = make(22, steps=[note], last="pad")
    resumed.load_state_dict(loader.state_dict())
    list(resumed)
    assert set(touched) == set(range(22)) - set(consumed)


def test_the_stored_state_of_version_1_opens():
    stored = json.loads((Path(__file__).parents[1] / "fixtures/state_v1.json").read_text())
    loader = make(12)
    loader.load_state_dict(stored)
    assert loader.state_dict().items() >= (stored | {"version": 2}).items()
    assert indices(loader) == [4, 11, 3, 9, 6, 5, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 8}, "seed is 8, but this one's is 7"),
        ({"source_length": 21}, "source length is 21, but this one's is 20"),
        ({"version": 3}, "format version 3"),
        ({"position": -1}, "position must be an integer from 0"),
    ],
)
def test_a_foreign_state_says_what_differs(change, message):
    with pytest.raises(ValueError, match=message):
        make().load_state_dict(make().state_dict() | change)


def test_a_whole_checkpoint_is_no_state():
    with pytest.raises(ValueError, match="must come from state_dict"):
        make().load_state_dict({"epoch": 3, "loader": make().state_dict()})


def test_a_state_may_come_back_as_tensors():
    state = make().state_dict() | {"epoch": 2, "position": 8}
    loader = make()
    loader.load_state_dict({name: torch.tensor(value) for name, value in state.items()})
    assert json.dumps(loader.state_dict()) == json.dumps(state)


@pytest.fixture
def epochs():
    loader = make()
    return [indices(loader) for _ in range(4)]


@pytest.mark.parametrize("through", [lambda loader: loader, lambda loader: loader.sampler])
def test_set_epoch_picks_the_epoch(through, epochs):
    loader = make()
    early = iter(loader)
    through(loader).set_epoch(2)
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (2, 0)
    assert [indices(early), indices(loader)] == epochs[2:]
    through(loader).set_epoch(2)
    assert indices(loader) == epochs[2]


@pytest.mark.parametrize(
    ("position", "epoch", "expected"),
    [(8, 1, (1, 8)), (8, 2, (2, 0)), (8, 0, (0, 0)), (20, 1, (1, 20)), (20, None, (2, 0))],
)
def test_set_epoch_keeps_a_restored_place_in_its_epoch(position, epoch, expected, epochs):
    loader = make()
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "position": position})
    if epoch is not None:
        loader.set_epoch(epoch)
    number, start = expected
    assert indices([loader.peek()]) == (epochs[number][start:] + epochs[number + 1])[:4]
    assert indices(loader) == epochs[number][start:]
    assert indices(loader) == epochs[number + 1]


def test_the_state_counts_batches_handed_over_and_not_those_made_ahead(epochs):
    loader = make(prefetch=4)
    assert loader.state_dict()["position"] == 0
    for _ in loader:
        break
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (0, 4)
    running = iter(loader)
    next(running)
    loader.load_state_dict(loader.state_dict() | {"epoch": 0})
    assert (indices(running), indices(loader)) == ([], epochs[0][4:])


def test_peek_uses_up_nothing(epochs):
    loader = make()
    loader.peek()["_index"][:] = 0
    assert indices([loader.peek()]) == epochs[0][:4]
    seen, peeked = [], []
    for batch in loader:
        state = loader.state_dict()
        seen += indices([batch])
        peeked += indices([loader.peek()])
        assert loader.state_dict() == state
    assert (seen, peeked) == (epochs[0], epochs[0][4:] + epochs[1][:4])


def test_a_loader_pickles_with_its_place(photos):
    steps = [hr.RandomResizedCrop(8), hr.Map(draw), hr.Normalize()]
    source = hr.Subset(hr.Concat([hr.Folder(photos)] * 2), range(3, 40))
    loader = hr.Loader(source, steps, batch_size=4, order=hr.Repeated(2), output="torch")
    running = iter(loader)
    next(running)
    twin = pickle.loads(pickle.dumps(loader))
    assert twin.state_dict() == loader.state_dict()
    assert joined(twin, "image").tobytes() == joined(loader, "image").tobytes()
