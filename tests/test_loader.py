"""Batches, epochs, errors and the life of a loader on one rank."""

import gc
import hashlib
import os
import shutil
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import headrace as hr

from support import joined, numbered, transform, wait_for

TRAIN = [hr.RandomResizedCrop(32), hr.RandomHorizontalFlip(), hr.Normalize()]


def test_a_batch(photos):
    source = hr.Folder(photos)
    batch = next(iter(hr.Loader(source, TRAIN, batch_size=8, shuffle=True)))
    assert {name: (value.shape, value.dtype) for name, value in batch.items()} == {
        "image": ((8, 3, 32, 32), np.float32),
        "label": ((8,), np.int64),
        "_index": ((8,), np.int64),
        "_valid": ((8,), bool),
    }
    assert batch["label"].tolist() == [source[index]["label"] for index in batch["_index"]]


def test_layouts_hold_the_same_pixels(photos, level):
    def images(layout):
        steps = [hr.Resize((20, 35))]
        return joined(hr.Loader(hr.Folder(photos), steps, batch_size=8, layout=layout), "image")

    assert images("HWC").dtype == np.uint8
    assert_array_equal(images("CHW"), images("HWC").transpose(0, 3, 1, 2))


def test_channels_go_last_at_every_width(level):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (4, width, 3), np.uint8) for width in range(1, 131)]
    flipped = transform(images, [hr.RandomVerticalFlip(1.0)])
    for image, result in zip(images, flipped, strict=True):
        assert_array_equal(result, image[::-1])


def test_without_steps_it_is_a_plain_reader(photos):
    source = hr.Folder(photos)
    batches = list(hr.Loader(source, batch_size=10))
    assert [bytes(data) for b in batches for data in b["image"]] == [s["image"] for s in source]


@pytest.mark.parametrize(
    ("last", "sizes", "valid"),
    [("partial", [4, 4, 2], 10), ("pad", [4, 4, 4], 10), ("drop", [4, 4], 8)],
)
def test_the_last_batch(last, sizes, valid):
    loader = hr.Loader(numbered(10), [hr.Decode()], batch_size=4, last=last)
    batches = list(loader)
    assert [len(batch["image"]) for batch in batches] == sizes
    assert len(loader) == len(sizes)
    indices = joined(batches, "_index")
    assert indices[joined(batches, "_valid")].tolist() == list(range(valid))
    assert_array_equal(joined(batches, "label"), indices)
    assert_array_equal(joined(batches, "image")[:, 0, 0, 0], indices)


def test_padding_a_source_smaller_than_a_batch():
    [batch] = hr.Loader(numbered(2), batch_size=5, last="pad")
    assert batch["label"].tolist() == [0, 1, 0, 1, 0]
    assert batch["_valid"].tolist() == [True, True, False, False, False]


def test_each_loop_is_the_next_epoch_also_after_a_break():
    whole = hr.Loader(numbered(50), batch_size=5, shuffle=True)
    epochs = [joined(whole, "_index").tolist() for _ in range(3)]
    assert len({tuple(epoch) for epoch in epochs}) == 3
    broken = hr.Loader(numbered(50), batch_size=5, shuffle=True)
    for epoch in epochs:
        for batch in broken:
            assert batch["_index"].tolist() == epoch[:5]
            break


def test_an_iterator_takes_its_place_at_its_first_next():
    reference = hr.Loader(numbered(20), batch_size=5, shuffle=True)
    epochs = [joined(reference, "_index").tolist() for _ in range(2)]
    loader = hr.Loader(numbered(20), batch_size=5, shuffle=True)
    late, early = iter(loader), iter(loader)
    assert next(early)["_index"].tolist() == epochs[0][:5]
    assert joined(late, "_index").tolist() == epochs[1]
    assert joined(early, "_index").tolist() == epochs[0][5:]


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_a_batch_is_yours(photos, output):
    """Any view keeps the memory, through later epochs and after the loader is gone."""
    loader = hr.Loader(hr.Folder(photos), TRAIN, batch_size=2, output=output)
    views, copies = [], []
    for batch in loader:
        views.append(batch["image"][-1, :, 3:])
        copies.append(np.asarray(views[-1]).copy())
    for _ in range(3):
        for batch in loader:
            batch["image"][:] = 0
    loader.close()
    del loader, batch
    gc.collect()
    assert_array_equal(np.array([np.asarray(view) for view in views]), copies)


@pytest.mark.parametrize("output", ["numpy", "torch"])
def test_memory_that_nothing_refers_to_is_recycled_and_never_copied(photos, output):
    """A mark in a buffer's spare end shows up again only if we are handed that very memory."""
    source = hr.Folder(photos)
    loader = hr.Loader(source, TRAIN, batch_size=12, prefetch=0, output=output)
    loop = iter(loader)
    first = np.asarray(next(loop)["image"])
    first[11] = 1234
    del first
    second = np.asarray(next(loop)["image"])
    assert len(second) == 11
    assert np.all(np.lib.stride_tricks.as_strided(second, (12, 3, 32, 32))[11] == 1234)


def test_torch_output(photos):
    [ours] = hr.Loader(hr.Folder(photos), TRAIN, batch_size=23, output="torch")
    [plain] = hr.Loader(hr.Folder(photos), TRAIN, batch_size=23)
    for name, value in plain.items():
        assert isinstance(ours[name], torch.Tensor)
        assert_array_equal(ours[name].numpy(), value, strict=True)


@pytest.mark.parametrize("prefetch", [0, 1, 3])
def test_prefetch_is_how_many_batches_are_made_ahead(prefetch):
    made = threading.Semaphore(0)

    def count(sample, rng):
        made.release()
        return sample

    with hr.Loader(numbered(40), [hr.Map(count)], batch_size=4, prefetch=prefetch) as loader:
        loop = iter(loader)
        next(loop)
        assert all(made.acquire(timeout=30) for _ in range(4 * (1 + prefetch)))
        assert not made.acquire(timeout=0.05)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b""), "the file is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "cut off"),
        (lambda path: path.write_bytes(b"<html>404</html>"), "not an image.*<html>"),
        (lambda path: os.truncate(path, 5 << 30), "over the limit of 4 GiB"),
    ],
)
def test_a_bad_file_is_named_with_its_own_batch(spoil, message, photos, tmp_path):
    source = hr.Folder(shutil.copytree(photos / "class0", tmp_path / "copy"))
    spoil(source.root / "15.jpg")
    loop = iter(hr.Loader(source, TRAIN, batch_size=2, prefetch=4))
    assert [next(loop)["_index"].tolist() for _ in range(2)] == [[0, 1], [2, 3]]
    with pytest.raises(hr.SampleError, match=f"copy/15.jpg: .*{message}") as caught:
        next(loop)
    assert caught.value.index == 5
    assert next(loop)["_index"].tolist() == [6, 7]


def test_unequal_sizes_say_which_step_to_add(photos):
    with pytest.raises(hr.SampleError, match=r"03.jpg: its shape.*00.jpg.*Resize\(\(224, 224\)\)"):
        list(hr.Loader(hr.Folder(photos), [hr.Resize(20)], batch_size=4))


def thread_ids():
    gc.collect()
    return set(os.listdir("/proc/self/task"))


def test_closing_or_dropping_a_loader_ends_its_threads(photos):
    before = thread_ids()
    with hr.Loader(hr.Folder(photos), TRAIN, batch_size=2, threads=3) as loader:
        assert thread_ids() <= before
        loop = iter(loader)
        next(loop)
        assert len(thread_ids() - before) >= 3
    assert wait_for(lambda: thread_ids() <= before)
    for closed in (loop, iter(loader)):
        with pytest.raises(hr.Error, match="closed"):
            next(closed)
    next(iter(hr.Loader(hr.Folder(photos), TRAIN, batch_size=2)))
    assert wait_for(lambda: thread_ids() <= before)


def test_a_loader_whose_map_refers_back_to_it_is_freed():
    class Module:
        def augment(self, sample, rng):
            return sample

    before = thread_ids()
    module = Module()
    module.loader = hr.Loader(numbered(9), [hr.Map(module.augment)], batch_size=2)
    next(iter(module.loader))
    del module
    assert wait_for(lambda: thread_ids() <= before)


def test_the_data_is_never_changed(photos):
    def snapshot():
        return {
            path: (
                path.stat().st_mtime_ns,
                path.is_dir() or hashlib.md5(path.read_bytes()).digest(),
            )
            for path in [photos, *photos.rglob("*")]
        }

    before = snapshot()
    assert len(list(hr.Loader(hr.Folder(photos), TRAIN, batch_size=8, shuffle=True))) == 3
    assert snapshot() == before


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"batch_size": 0}, ValueError, "batch_size must be an integer from 1.*not 0"),
        ({"batch_size": "8"}, TypeError, "not '8'"),
        ({"seed": -1}, ValueError, "seed must be an integer from 0"),
        ({"shuffle": "yes"}, TypeError, "True or False, not 'yes'"),
        ({"last": "fill"}, ValueError, "'partial' or 'pad' or 'drop', not 'fill'"),
        ({"last": "drop", "batch_size": 4}, ValueError, "leaves nothing of 3 samples"),
        ({"threads": 0}, ValueError, "threads must be an integer from 1"),
        ({"prefetch": -1}, ValueError, "prefetch must be an integer from 0"),
        ({"layout": "NCHW"}, ValueError, "'CHW' or 'HWC', not 'NCHW'"),
        ({"output": "tf"}, ValueError, "'numpy' or 'torch'.*not 'tf'"),
        ({"shard": (2, 2)}, ValueError, "rank must be an integer from 0 to 1, not 2"),
        ({"shard": (0, 4), "last": "drop"}, ValueError, "batches of 1 on each of 4 ranks"),
        ({"on_error": "ignore"}, ValueError, "'raise' or 'skip', not 'ignore'"),
        ({"as_tuple": "image"}, TypeError, "names like"),
        ({"order": [0, 1]}, TypeError, "function of"),
        ({"device": "tpu"}, ValueError, "'cpu', not 'tpu'"),
    ],
)
def test_a_bad_argument_is_refused_at_construction(arguments, error, message):
    with pytest.raises(error, match=message):
        hr.Loader(numbered(3), **{"batch_size": 1} | arguments)
