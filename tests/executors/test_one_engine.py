"""Promise 9: which threads do what, whatever a sample's fields and wherever it lies."""

import gc
import sys
import threading

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import headrace as hr
from headrace import _native
from headrace._executors.python_stages import PythonStages
from headrace._sources.tables.blobs import Blobs

from support import encode, joined, picture, wait_for
from writers import tar_bytes, write_table

STEPS = [hr.RandomResizedCrop(8), hr.RandomHorizontalFlip()]


@pytest.fixture
def calls(monkeypatch):
    """For each task that Python's threads get: its index, its need, and whether it went back.

    Those for Pillow are left out.
    """
    seen, run = [], PythonStages.run

    def spy(self, task, job, tally):
        index, need = int(job.indices[task.slot]), task.need.name
        goes_back = run(self, task, job, tally)
        if need != "decode":
            seen.append((index, need, goes_back))
        return goes_back

    monkeypatch.setattr(PythonStages, "run", spy)
    return seen


def images_of(source, steps=STEPS, **options):
    return joined(hr.Loader(source, steps, **{"batch_size": 5} | options), "image")


def test_a_concat_reads_each_member_in_its_own_way(photos, bucket, calls):
    folder = hr.Folder(photos)
    expected = images_of(hr.Concat([folder] * 3))
    assert not calls
    assert_array_equal(
        images_of(hr.Concat([list(folder), folder, hr.Folder(bucket.upload(photos))])), expected
    )
    assert sorted(calls) == [(n, "fetch", True) for n in range(23)]


def test_boxes_are_moved_by_the_engines_threads(photos, tmp_path, calls):
    rows = (f'{path},"[[1, 2, 9, 8]]"\n' for path in sorted(photos.glob("*/*")))
    (tmp_path / "list.csv").write_text("image,boxes\n" + "".join(rows))
    steps = [hr.Decode(boxes="boxes"), hr.Resize((9, 9))]
    batch = next(iter(hr.Loader(hr.CSV(tmp_path / "list.csv"), steps, batch_size=23)))
    assert sorted(calls) == [(n, "prepare", True) for n in range(23)]
    for sample, boxes in zip(hr.Folder(photos), batch["boxes"], strict=True):
        height, width = hr.decode(sample["image"]).shape[:2]
        scale = [9 / width, 9 / height] * 2
        np.testing.assert_allclose(boxes, np.minimum([[1, 2, 9, 8]] * np.array(scale), 9), 1e-6)


@pytest.mark.parametrize("io", ["auto", "pread", "io_uring"])
@pytest.mark.parametrize("kind", [hr.Arrow, hr.Parquet])
def test_other_binary_columns_are_read_ahead_with_the_images(kind, io, rng, tmp_path, monkeypatch):
    columns = {
        "image": [encode(picture(rng, 9, 9)) for _ in range(12)],
        "audio": [rng.bytes(n * 1000) or None for n in range(12)],
        "depth": [b"depth %d" % n for n in range(12)],
    }
    source = kind(write_table(tmp_path / f"x.{kind.__name__.lower()}", columns))
    threads, fetch = [], Blobs.fetch
    monkeypatch.setattr(
        Blobs, "fetch", lambda *given: threads.append(threading.current_thread()) or fetch(*given)
    )
    loader = hr.Loader(hr.Concat([source, source]), STEPS, batch_size=5, shuffle=True, io=io)
    for _ in range(2):
        assert threading.current_thread() not in threads
        threads.clear()
        for batch in loader:
            for name in ("audio", "depth"):
                assert batch[name] == [columns[name][n % 12] for n in batch["_index"]]
    assert not threads, "once it is unpacked, the engine reads all of it"


def test_a_buckets_samples_go_straight_to_the_engine(bucket, calls):
    url = bucket.put({"x.tar": tar_bytes({f"{n}.jpg": b"%d" % n for n in range(200)})})
    batches = hr.Loader(hr.WebDataset(url), batch_size=20)
    assert [image for b in batches for image in b["image"]] == [b"%d" % n for n in range(200)]
    assert not calls


@pytest.mark.parametrize("side", [8, 400], ids=["copied", "rendered at once"])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("by_map", [False, True])
def test_users_code_may_fill_the_same_buffer_again(side, wrap, by_map):
    image, mask = np.empty((side, side, 3), np.uint8), np.empty((side, side), np.uint8)

    def filled(number):
        image[...], mask[...] = number, number + 1
        return {"image": wrap(image), "mask": wrap(mask)}

    class Reusing:
        def __len__(self):
            return 60

        def __getitem__(self, index):
            return {"image": b"", "number": index} if by_map else filled(index)

    steps = [hr.Map(lambda sample, rng: filled(sample["number"]), decode=False)] * by_map
    steps += [hr.Decode(masks="mask"), hr.Resize((2, 2))]
    source = hr.Samples(Reusing(), thread_safe=True)
    batches = list(hr.Loader(source, steps, batch_size=20, threads=1))
    assert joined(batches, "image")[:, 0, 0, 0].tolist() == list(range(60))
    assert joined(batches, "mask")[:, 0, 0].tolist() == list(range(1, 61))


@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("where", ["data set", "thread-safe data set", "Map", "a reader's Map"])
def test_any_field_may_be_filled_again(where, wrap):
    own = threading.local() if where != "data set" else lambda: None

    def filled(number):
        if not hasattr(own, "sample"):
            image, row = wrap(np.empty((300, 300, 3), np.uint8)), wrap(np.empty(2))
            own.sample = {"image": image, "row": row, "list": [0], "target": {"rows": [row]}}
        own.sample["image"][:] = own.sample["row"][:] = own.sample["list"][0] = number
        return own.sample

    class Reusing:
        def __len__(self):
            return 100

        def __getitem__(self, index):
            return (np.zeros((1, 1), np.uint8), index) if "Map" in where else filled(index)

    steps = {
        "Map": [hr.Map(lambda sample, rng: filled(sample["label"]))],
        "a reader's Map": [hr.Map(lambda sample, rng: filled(sample["label"]), decode=False)],
    }.get(where, [hr.Decode()])
    source = hr.Samples(Reusing(), thread_safe=where != "data set")
    for batch in hr.Loader(source, steps, batch_size=20, threads=3):
        for slot, index in enumerate(batch["_index"].tolist()):
            assert (np.asarray(batch["image"][slot]) == index).all()
            assert batch["row"][slot][0] == batch["target"][slot]["rows"][0][0] == index
            assert batch["list"][slot] == [index]


def test_closing_from_another_thread_is_the_same_error():
    consumer = threading.get_ident()

    def close(sample, rng):
        assert wait_for(lambda: sys._current_frames()[consumer].f_code.co_name == "wait")
        loader.close()
        return sample

    loader = hr.Loader([(b"x", 0)] * 9, [hr.Map(close, decode=False)], batch_size=9, threads=1)
    with pytest.raises(hr.Error, match="the loader is closed"):
        list(loader)


@pytest.mark.parametrize("count", [3, 40], ids=["left early", "to the end"])
def test_the_engine_lets_go_of_pythons_bytes(count, rng):
    data = encode(picture(rng, 64, 64))
    source = [(data, 0)] * 400
    before = sys.getrefcount(data)
    with hr.Loader(source, STEPS, batch_size=10) as loader:
        assert sum(1 for _ in zip(range(count), loader, strict=False)) == count
    gc.collect()
    _native.release_unowned()
    assert sys.getrefcount(data) == before


def test_decoding_stops_while_a_slow_map_has_enough_waiting():
    flat = encode(np.zeros((2048, 2048, 3), np.uint8))  # 12 MB once decoded
    go_on = threading.Event()
    steps = [hr.Map(lambda sample, rng: go_on.wait() and sample), hr.CenterCrop(1)]
    folder = hr.Samples([(flat, 0)] * 64)
    loader = hr.Loader(folder, steps, batch_size=64, threads=1)
    (consumer := threading.Thread(target=lambda: list(loader))).start()

    def decoded():
        jobs = loader._executor.running.pipeline._jobs if loader._executor.running else {}
        return sum(j.native.geometry(n)[1][0] > 0 for j in list(jobs.values()) for n in range(64))

    try:
        assert wait_for(lambda: decoded() >= 1)
        assert not wait_for(lambda: decoded() > 8, 0.5)
    finally:
        go_on.set()
        consumer.join()
