"""ShardShuffle keeps the promises about order, ranks and resuming."""

import gc
import gzip
import pickle
import random
import threading
from itertools import chain, islice, zip_longest

import numpy as np
import pytest

import headrace as hr

from shard_sets import COUNTS, FORMS, TOTAL, kind_of, labels, streaming, write_shards
from support import joined, run_python, wait_for
from writers import tar_bytes


@pytest.fixture
def source(tmp_path):
    return hr.WebDataset(write_shards(tmp_path))


def interleaved(shares):
    return [n for n in chain(*zip_longest(*shares)) if n is not None]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_order_without_a_disk(form, tmp_path, cache):
    loader = streaming(kind_of(form)(write_shards(tmp_path, form)), seed=3)
    first = list(loader)
    assert labels(first)[:12] == [
        14,
        35,
        49,
        20,
        15,
        31,
        48,
        64,
        13,
        34,
        2,
        63,
    ]  # states rest on it
    assert sorted(labels(first)) == list(range(TOTAL))
    assert joined(first, "_index").tolist() == labels(first)
    second = labels(loader)
    assert second != labels(first)
    assert sorted(second) == list(range(TOTAL))
    assert not list(cache.iterdir())


def test_a_run_goes_through_whole_shards_and_shuffles_within_its_buffer(source):
    plain = labels(streaming(source, 1, 1))
    shards = [own.tolist() for own in np.split(np.arange(TOTAL), np.cumsum(COUNTS)[:-1])]
    assert plain == list(chain(*sorted(shards, key=lambda own: plain.index(own[0]))))
    runs = [own.tolist() for own in np.array_split(plain, 3)]
    assert labels(streaming(source, 3, 1)) == interleaved(runs)
    mixed = labels(streaming(source, 3, 6))
    assert mixed != interleaved(runs)
    for number, run in enumerate(runs):
        for start in range(0, len(run), 6):
            assert set(mixed[number::3][start : start + 6]) == set(run[start : start + 6])


@pytest.mark.parametrize("seed", range(24))
def test_any_ranks_share_one_order_and_resume_on_any_others(seed, tmp_path):
    rng = random.Random(seed)
    counts = [rng.randint(1, 12) for _ in range(rng.randint(1, 7))]
    form = FORMS[seed % len(FORMS)]
    source = kind_of(form)(write_shards(tmp_path, form, counts, sidecar=rng.random() < 0.5))
    order = {"streams": rng.choice([1, 2, 3, 4, 8, 50]), "buffer": rng.choice([1, 2, 5, 1000])}
    whole = labels(streaming(source, **order, seed=seed))
    assert sorted(whole) == list(range(sum(counts)))

    def ranks():
        world, size, last = rng.randint(1, 4), rng.randint(1, 4), rng.choice(["partial", "pad"])
        options = order | {"seed": seed, "batch_size": size, "last": last}
        return [streaming(source, shard=(rank, world), **options) for rank in range(world)]

    before, after = ranks(), ranks()
    steps = rng.randrange(len(before[0]))
    taken = interleaved(labels(islice(loader, steps)) for loader in before)
    for loader in after:
        loader.load_state_dict(before[-1].state_dict())
    rest = [list(loader) for loader in after]
    assert len({tuple(len(batch["label"]) for batch in batches) for batches in rest}) == 1
    assert taken + interleaved(map(labels, rest)) == whole


def test_batches_equal_those_of_the_same_order_read_by_index(photos, tmp_path):
    samples = list(hr.Folder(photos))
    for shard in range(3):
        own = list(enumerate(samples))[shard::3]
        pairs = [((f"{n}.jpg", s["image"]), (f"{n}.txt", b"photo %d" % n)) for n, s in own]
        (tmp_path / f"{shard}.tar").write_bytes(tar_bytes(list(chain(*pairs))))
    source = hr.WebDataset(tmp_path, fields={"txt": "txt", "key": "__key__"})
    steps = [hr.Map(lambda s, rng: s | {"txt": s["txt"].upper()}), hr.RandomResizedCrop(16)]
    streamed = list(hr.Loader(source, steps, batch_size=5, order=hr.ShardShuffle(source)))
    order = joined(streamed, "_index")
    indexed = list(hr.Loader(source, steps, batch_size=5, order=lambda epoch, rng: order))
    for name in ("image", "txt", "key"):
        assert np.array_equal(joined(streamed, name), joined(indexed, name))


def test_subsets_and_concats_stream_only_their_samples(source, tmp_path):
    table = hr.Parquet(write_shards(tmp_path / "table", "parquet", (4, 9)))
    both = hr.Concat([hr.Subset(source, [40, 3, 3, 66, 14, 0]), table, hr.Subset(table, [12])])
    batches = list(streaming(both, 2, 3))
    indices = joined(batches, "_index")
    assert sorted(indices) == list(range(len(both)))
    assert labels(batches) == both.column("label")[indices].tolist()


def test_last_drop_leaves_out_the_end_of_the_order(source):
    shares = [labels(streaming(source, shard=(rank, 2), last="drop")) for rank in range(2)]
    assert interleaved(shares) == labels(streaming(source))[: TOTAL // 8 * 8]


def test_a_loop_goes_on_after_peeks_and_other_loops(source):
    whole, loader = labels(streaming(source)), streaming(source)
    assert labels([loader.peek()]) == whole[:4]
    first = iter(loader)
    taken = labels(islice(first, 3))
    assert labels([loader.peek()]) == whole[12:16]
    assert sorted(labels(loader)) == list(range(TOTAL))
    assert taken + labels(first) == whole


def test_a_pickled_loader_goes_on(source):
    loader = streaming(source)
    loader.peek()
    assert labels(pickle.loads(pickle.dumps(loader))) == labels(loader)


def test_samples_of_all_sizes_stay_whole_while_others_come_and_go(tmp_path):
    rng = random.Random(0)
    images = [rng.randbytes(int(2 ** rng.uniform(0, 22.5))) for _ in range(200)]
    (tmp_path / "0.tar").write_bytes(tar_bytes({f"{n}.jpg": own for n, own in enumerate(images)}))
    loader, kept = streaming(hr.WebDataset(tmp_path), 4, 20), []
    for batch in chain(loader, loader):
        assert [bytes(own) for own in batch["image"]] == [images[n] for n in batch["_index"]]
        kept.append((batch["_index"][0], batch["image"][0]))
    assert len(kept) == 100
    assert all(bytes(own) == images[n] for n, own in kept)


def runs_alive():
    return any(thread.name == "headrace-run" for thread in threading.enumerate())


@pytest.mark.parametrize("closes", [True, False])
def test_a_loop_that_is_left_ends_its_threads(closes, tmp_path):
    loader = streaming(hr.WebDataset(write_shards(tmp_path, "tar", [60], 100_000)), 1, 1)
    gc.collect()
    assert wait_for(lambda: not runs_alive())
    next(batches := iter(loader))
    assert runs_alive()
    if closes:
        loader.close()
    else:
        del batches
    assert wait_for(lambda: not runs_alive())


@pytest.mark.parametrize("form", ["tar.gz", "parquet"])
def test_a_program_may_end_within_an_epoch(form, tmp_path):
    write_shards(tmp_path, form, [40] * 4, 100_000)
    code = (
        f"import sys, headrace as hr; source = hr.{kind_of(form).__name__}(sys.argv[1]);"
        "order = hr.ShardShuffle(source, buffer=1);"
        "next(batches := iter(hr.Loader(source, batch_size=64, order=order, prefetch=0)))"
    )
    assert run_python("-c", code, tmp_path) == ""


def test_a_state_of_another_order_or_source_is_refused(source, tmp_path):
    state = streaming(source).state_dict()
    others = streaming(source, 2), streaming(source, 4, 6)
    for other in (*others, hr.Loader(source, batch_size=4, shuffle=True)):
        with pytest.raises(ValueError, match="another order"):
            other.load_state_dict(state)
    for options in ({"size": 301}, {"counts": COUNTS[::-1]}):
        with pytest.raises(ValueError, match="other samples"):
            streaming(hr.WebDataset(write_shards(tmp_path / "other", **options))).load_state_dict(
                state
            )
    moved = hr.WebDataset(write_shards(tmp_path / "moved", sidecar=False))
    assert streaming(moved).state_dict() == state


def test_a_world_that_does_not_divide_streams_is_told_a_better_value(source, caplog):
    advice = (
        "3 ranks don't divide streams=8, so together they read each shard 3 times: pass streams=9"
    )
    loader = streaming(source, 8, shard=(1, 3))
    assert advice in loader.explain()
    list(loader), list(loader)
    assert caplog.text.count(advice) == 1
    assert "divide" not in streaming(source, 8, shard=(1, 4)).explain()


@pytest.mark.parametrize(("shards", "streams"), [(1, 1), (3, 2), (5, 4), (70, 8), (600, 64)])
def test_the_default_streams_follow_the_number_of_shards(shards, streams, tmp_path):
    source = hr.TFRecord(write_shards(tmp_path, "tfrecord", [1] * shards))
    assert hr.ShardShuffle(source).streams == streams


def test_the_default_buffers_go_by_the_unpacked_size(tmp_path):
    data = tar_bytes({f"{n}.jpg": bytes(1_000_000) for n in range(4)})
    (tmp_path / "0.tar.gz").write_bytes(gzip.compress(data))
    order = hr.ShardShuffle(hr.WebDataset(tmp_path), streams=8)
    assert 160e6 < order.streams * order.buffer * 1e6 < 320e6


def test_wrong_arguments_are_named(source, photos, tmp_path):
    with pytest.raises(TypeError, match=r"Folder.* has no shards: pass shuffle=True"):
        hr.ShardShuffle(hr.Folder(photos))
    for name in ("streams", "buffer"):
        with pytest.raises(ValueError, match=name):
            hr.ShardShuffle(source, **{name: 0})
    order = hr.ShardShuffle(source)
    with pytest.raises(ValueError, match="made for another source"):
        hr.Loader(hr.Subset(source, range(9)), batch_size=2, order=order)
    with pytest.raises(ValueError, match="no ShardShuffle"):
        hr.Loader(source, batch_size=2, order=order, workers=hr.RayWorkers(1))
