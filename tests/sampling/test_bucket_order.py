"""The order that Buckets gives, on ranks, with bad samples, and across a saved state."""

import json
import pickle
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_equal

import headrace as hr

from delivery.frameworks.jobs import PROGRAMS, reports, run, torchrun
from support import encode, joined, picture
from writers import write_samples

SIZES = [(4, 4), (2, 8), (8, 2), (3, 5)]
COUNTS = [29, 17, 12, 1]
BUCKETS = np.random.default_rng(0).permutation(np.repeat(range(4), COUNTS))
SAMPLES = [
    picture(np.random.default_rng(0), 4 * h + 3, 4 * w) for h, w in np.take(SIZES, BUCKETS, 0)
]
ORDERS = {
    "plain": {},
    "shuffle": {"shuffle": True},
    "function": {"order": lambda epoch, rng: rng.permutation(len(SAMPLES))[:50]},
    "Weighted": {"order": hr.Weighted(np.arange(len(SAMPLES)))},
    "Repeated": {"order": hr.Repeated(2)},
}


def make(source=SAMPLES, sizes=SIZES, **options):
    return hr.Loader(source, [hr.Buckets(sizes)], **{"batch_size": 6, "threads": 1} | options)


def valid(batch):
    return batch["_index"][batch["_valid"]].tolist()


def bucket_of(batch):
    return SIZES.index(batch["image"].shape[2:])


def crops(batches):
    """Each valid sample's index and pixels."""
    pairs = (zip(b["_index"][b["_valid"]], b["image"][b["_valid"]], strict=True) for b in batches)
    return sorted((index, image.tobytes()) for own in pairs for index, image in own)


@pytest.mark.parametrize("last", ["partial", "pad", "drop"])
@pytest.mark.parametrize("order", ORDERS)
def test_ranks_share_steps_of_one_size_and_each_sample_comes_once(order, last):
    ranks = [make(batch_size=2, shard=(rank, 3), last=last, **ORDERS[order]) for rank in range(3)]
    ungrouped = hr.Loader(SAMPLES, batch_size=99, **ORDERS[order])
    for _ in range(2):
        [wanted] = [batch["_index"] for batch in ungrouped]
        lengths, steps = list(map(len, ranks)), list(zip(*ranks, strict=True))
        assert lengths == [len(steps)] * 3
        seen = []
        for step in steps:
            [bucket] = set(map(bucket_of, step))
            assert set(BUCKETS[joined(step, "_index")]) == {bucket}
            [size] = {len(batch["_index"]) for batch in step}
            seen += (own := [index for batch in step for index in valid(batch)])
            assert size == (-(-len(own) // 3) if last == "partial" else 2)
        expected = []
        for bucket in range(4):
            own = wanted[BUCKETS[wanted] == bucket].tolist()
            expected += own[: len(own) // 6 * 6] if last == "drop" else own
            count = sum(bucket_of(step[0]) == bucket for step in steps)
            assert count == (len(own) // 6 if last == "drop" else -(-len(own) // 6))
        assert Counter(seen) == Counter(expected)


def test_batch_size_ranks_and_threads_change_no_samples_pixels():
    shares = [b for rank in range(2) for b in make(batch_size=4, shard=(rank, 2), shuffle=True)]
    assert crops(shares) == crops(make(batch_size=5, shuffle=True, threads=3))


def test_shuffled_steps_are_interleaved_and_the_dropped_samples_change(caplog):
    loader, dropping = make(shuffle=True), make(shuffle=True, last="drop")
    epochs = [list(loader) for _ in range(12)]
    assert len({tuple(map(bucket_of, epoch)) for epoch in epochs}) == 12
    short = [n for e in epochs for n, b in enumerate(e) if len(b["_index"]) == 5]
    assert 3 < np.mean(short) < 7
    seen = [frozenset(joined(dropping, "_index")) for _ in range(5)]
    assert len(set(seen)) == 5
    assert frozenset.union(*seen) == set(np.flatnonzero(BUCKETS != 3))
    assert caplog.text.count("never gives the 1 samples of the buckets (3, 5)") == 1


@pytest.mark.parametrize("order", [None, lambda epoch, rng: range(len(SAMPLES))])
def test_other_orders_keep_their_sequence(order):
    firsts = [batch["_index"][0] for batch in make(order=order)]
    assert firsts == sorted(firsts)


def test_the_order_and_the_state_are_the_same_in_later_releases():
    loader = make(shuffle=True, seed=3, batch_size=3)
    batches = iter(loader)
    first = [next(batches) for _ in range(3)]
    assert joined(first, "_index").tolist() == [28, 7, 3, 15, 18, 58, 53, 22]
    assert joined(first, "crop_top_left").sum(1).tolist() == [0, 0, 0, 1, 1, 0, 1, 1]
    assert loader.state_dict() == {
        "version": 3,
        "seed": 3,
        "source_length": 59,
        "epoch": 0,
        "position": 8,
        "order_fingerprint": 600561504,
        "source_fingerprint": 1374732845,
        "stride": 3,
        "buckets_fingerprint": 364829490,
    }


def test_drop_that_leaves_nothing_is_an_error():
    message = "the fullest bucket has 29 samples and batches have 15 on each of 2 ranks"
    with pytest.raises(ValueError, match=message):
        make(batch_size=15, shard=(0, 2), last="drop", shuffle=True)
    loader = make(batch_size=15, shard=(0, 2), last="drop", order=lambda e, rng: range(59))
    with pytest.raises(ValueError, match=message):
        next(iter(loader))


@pytest.mark.parametrize(
    ("order", "last"), [("shuffle", "drop"), ("shuffle", "pad"), ("function", "partial")]
)
def test_resume_is_exact_from_every_step_also_on_other_ranks(order, last):
    options = ORDERS[order] | {"last": last}
    whole = make(**options)
    states, batches = [], []
    for _ in range(3):
        for batch in whole:
            states.append(json.loads(json.dumps(whole.state_dict())))
            batches.append(batch)
    ranks = [make(batch_size=3, shard=(rank, 2), **options) for rank in range(2)]
    for done, state in enumerate(states[: len(states) // 2], 1):
        for loader in ranks:
            loader.load_state_dict(state)
            assert loader.state_dict() == state
        assert bucket_of(ranks[0].peek()) == bucket_of(batches[done])
        steps = list(zip(*ranks, strict=True))
        assert list(map(crops, steps)) == [crops([b]) for b in batches[done:][: len(steps)]]
        assert ranks[1].state_dict() == states[done + len(steps) - 1]


@pytest.mark.parametrize("last", ["partial", "drop"])
def test_another_stride_is_refused_only_within_an_epoch(last):
    first, other, unbroken = (make(shuffle=True, last=last, batch_size=n) for n in (6, 4, 4))
    other.load_state_dict(first.state_dict())
    batches = iter(first)
    next(batches)
    with pytest.raises(ValueError, match=r"same batch_size x world.* has 6, but .* 4 x 1 = 4"):
        other.load_state_dict(first.state_dict())
    list(batches)
    other.load_state_dict(first.state_dict())
    unbroken.set_epoch(1)
    assert_equal(list(other), list(unbroken))


def test_ranks_that_start_after_the_state_was_loaded_are_noticed(monkeypatch):
    first, second = make(), make()
    next(iter(first))
    second.load_state_dict(first.state_dict())
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    with pytest.raises(ValueError, match="6 x 2 = 12"):
        next(iter(second))


def test_states_of_other_buckets_are_refused():
    def state(loader):
        next(iter(loader))
        return loader.state_dict()

    def described(sizes):
        return [{"image": SAMPLES[0], "height": h, "width": w} for h, w in sizes]

    plain = hr.Loader(SAMPLES, batch_size=6)
    for saved, loader, message in [
        (make(), make(sizes=SIZES[:3]), "another order.*Buckets the same sizes"),
        (make(), plain, "with Buckets, which has another order"),
        (plain, make(), "without Buckets, which has another order"),
        (make(described(SIZES)), make(described(SIZES[::-1])), "fell into other buckets"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader.load_state_dict(state(saved))


def test_a_pickled_loader_goes_on():
    loader = make(shuffle=True)
    list(loader)
    assert_equal(list(pickle.loads(pickle.dumps(loader))), list(loader))


@pytest.fixture(scope="module")
def damaged():
    """Files with good headers and cut-off pixels, which fill bucket 2, and two with no header."""
    files = [encode(pixels, "PNG") for pixels in SAMPLES]
    cut = [*np.flatnonzero(BUCKETS == 2), *np.flatnonzero(BUCKETS == 1)[-7:]]
    for index in cut:
        files[index] = files[index][:50]
    headless = np.flatnonzero(BUCKETS == 1)[:2].tolist()
    files[headless[0]], files[headless[1]] = b"no image", "/no/such/file.png"
    return files, sorted(cut + headless)


def test_a_stand_in_is_from_the_same_bucket_if_that_has_a_readable_sample(damaged):
    files, bad = damaged
    ranks = [make(files, batch_size=3, shard=(n, 2), on_error="skip") for n in range(2)]
    seen = []
    for step in zip(*ranks, strict=True):
        [bucket] = set(map(bucket_of, step))
        indices = joined(step, "_index")
        assert not set(indices) & set(bad)
        assert bucket == 2 or set(BUCKETS[indices]) == {bucket}
        assert joined(step, "original_size").tolist() == [[*SAMPLES[n].shape[:2]] for n in indices]
        seen += valid(step[0]) + valid(step[1])
    failed = sorted(error.index for loader in ranks for error in loader.errors)
    assert failed == bad
    assert sorted(seen + failed) == list(range(len(files)))


def test_a_file_without_a_header_raises_in_its_own_batch():
    files = [encode(picture(np.random.default_rng(0), 8, 8))] * 9
    files[7] = b"no image"
    batches = iter(make(files, batch_size=3))
    assert valid(next(batches)) + valid(next(batches)) == list(range(6))
    with pytest.raises(hr.SampleError, match="sample 7: not an image"):
        next(batches)


def test_streams_are_refused(tmp_path):
    with pytest.raises(ValueError, match="takes no Stream: give the loader a source with a length"):
        make(hr.Stream(lambda: SAMPLES))
    write_samples(tmp_path, [{"image": encode(pixels)} for pixels in SAMPLES])
    source = hr.TFRecord(tmp_path)
    with pytest.raises(ValueError, match="takes no ShardShuffle: pass shuffle=True"):
        make(source, order=hr.ShardShuffle(source))
    assert sorted(joined(make(source, order=hr.BlockShuffle(source)), "_index")) == [*range(59)]


def test_real_ranks(photos, tmp_path):
    run(*torchrun(2), PROGRAMS / "with_buckets.py", photos, cwd=tmp_path)
    first, second = reports(tmp_path)
    assert first["shapes"] == second["shapes"]
    assert len({tuple(shape[2:]) for shape in first["shapes"]}) == 3
    assert sorted(first["seen"] + second["seen"]) == list(range(23))
    assert first["state"] == second["state"]
    assert "ranks 1 and 0 have put the samples in different buckets" in second["error"]
