import io
import itertools
import threading

import numpy as np
import pytest
from PIL import Image

import headrace as hr

from support import encode, joined, numbered, picture, wait_for


def loader_of(make_iterator, batch_size=4, **options):
    return hr.Loader(hr.Stream(make_iterator), [hr.Decode()], batch_size=batch_size, **options)


@pytest.mark.parametrize("prefetch", [0, 2])
@pytest.mark.parametrize(("last", "length"), [("partial", 10), ("pad", 12), ("drop", 8)])
def test_each_epoch_reads_it_in_order(last, length, prefetch):
    loader = loader_of(lambda: iter(numbered(10)), last=last, prefetch=prefetch)
    for _ in range(2):
        batches = list(loader)
        expected = [*range(10), 8, 9][:length]
        assert joined(batches, "label").tolist() == joined(batches, "_index").tolist() == expected
        assert joined(batches, "_valid").tolist() == [n < 10 for n in range(length)]


def test_an_endless_iterator_may_reuse_its_array_and_is_let_go_after_a_break():
    closed = threading.Event()

    def frames():
        frame = np.zeros((2, 2, 3), np.uint8)
        try:
            for n in itertools.count():
                frame[:] = n
                yield {"image": frame}
        finally:
            closed.set()

    loader = loader_of(frames)
    assert joined(itertools.islice(loader, 3), "image")[:, 0, 0, 0].tolist() == list(range(12))
    assert wait_for(closed.is_set)


def test_a_batch_does_not_wait_for_later_samples():
    received = threading.Event()

    def live():
        yield from numbered(4)
        assert received.wait(30)
        yield from numbered(1)

    loop = iter(loader_of(live))
    next(loop)
    received.set()
    assert [len(batch["label"]) for batch in loop] == [1]


def test_peek_takes_nothing_from_an_iterator_that_runs_once():
    once = iter(numbered(6))
    loader = loader_of(lambda: once)
    assert loader.peek()["label"].tolist() == loader.peek()["label"].tolist() == [0, 1, 2, 3]
    assert joined(loader, "label").tolist() == list(range(6))
    with pytest.raises(hr.SourceError, match="a new iterator for each epoch"):
        list(loader)


def test_an_item_that_cannot_be_copied_is_one_bad_sample(rng):
    data = encode(picture(rng, 40, 40))
    images = [Image.open(io.BytesIO(data[:-200])), memoryview(data), Image.open(io.BytesIO(data))]
    loader = loader_of(lambda: ({"image": image} for image in images), on_error="skip")
    assert joined(loader, "_valid").tolist() == [False, True, True]


def test_a_failure_arrives_after_the_batches_before_it():
    def failing():
        yield from numbered(9)
        raise OSError("unplugged")

    loop = iter(loader_of(failing))
    assert joined([next(loop), next(loop)], "label").tolist() == list(range(8))
    with pytest.raises(hr.SourceError, match="failed at sample 9: OSError: unplugged"):
        next(loop)


def test_skipping_fills_from_the_same_batch_and_leaves_out_one_that_is_all_bad():
    bad = [1, 4, 5, 6, 7, 11]
    samples = [(b"junk", n) if n in bad else sample for n, sample in enumerate(numbered(12))]
    loader = loader_of(lambda: samples, on_error="skip")
    assert joined(loader, "label").tolist() == [0, 2, 2, 3, 8, 9, 10, 10]
    assert [error.index for error in loader.errors] == bad
    with pytest.raises(hr.SourceError, match="no sample of the source can be read"):
        list(loader_of(lambda: samples[4:8], on_error="skip"))


def test_what_needs_a_length_is_refused():
    with pytest.raises(TypeError, match="has no length"):
        len(loader_of(list))
    with pytest.raises(hr.Error, match="has no state"):
        loader_of(list).state_dict()
    with pytest.raises(ValueError, match="read in order"):
        loader_of(list, shuffle=True)
    with pytest.raises(TypeError, match="must be a function"):
        hr.Stream(iter([]))


def test_several_ranks_must_say_whether_it_is_sharded(monkeypatch):
    with pytest.raises(ValueError, match="sharded=True or sharded=False"):
        loader_of(list, shard=(0, 2))
    loader = loader_of(lambda: numbered(4))
    loader.peek()
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(hr.Error, match=r"one of 2 ranks.*sharded=False.*sharded=True"):
        list(loader)
    assert joined(loader_of(lambda: numbered(4), shard=(0, 1)), "label").tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("sharded", [False, True])
def test_ranks_get_the_samples_and_crops_that_one_rank_would(sharded, rng):
    samples = [(picture(rng, 30, 30, "noise"), n) for n in range(14)]
    samples[7] = b"junk", 7

    def crops(stream, **options):
        batches = list(hr.Loader(stream, [hr.RandomCrop(4)], on_error="skip", **options))
        valid = joined(batches, "_valid")
        assert 7 not in joined(batches, "label")
        pairs = zip(joined(batches, "label")[valid], joined(batches, "image")[valid], strict=True)
        return len(batches), {label: image.tobytes() for label, image in pairs}

    _, alone = crops(hr.Stream(lambda: samples), batch_size=6)
    for rank in range(3):
        own = samples[rank::3] if sharded else samples
        stream = hr.Stream(own.copy, sharded=sharded)
        expected = {n: alone[n] for n in range(rank, 14, 3) if n != 7}
        steps = 2 if sharded and rank == 2 else 3
        assert crops(stream, batch_size=2, shard=(rank, 3)) == (steps, expected)


def test_a_stand_in_is_found_far_away_in_a_ranks_own_samples():
    samples = numbered(1) + [(b"junk", n) for n in range(1, 30)]
    stream = hr.Stream(lambda: samples, sharded=True)
    [batch] = hr.Loader(stream, [hr.Decode()], batch_size=30, shard=(2, 3), on_error="skip")
    assert batch["label"].tolist() == batch["_index"].tolist() == [0] * 30
