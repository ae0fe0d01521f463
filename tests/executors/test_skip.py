"""on_error="skip"."""

import gc
import io
import shutil
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ImageFile

import headrace as hr

from support import claim_size, encode, joined, numbered, picture
from writers import tar_bytes


def spoilt(size, bad):
    return [(b"junk", n) if n in bad else sample for n, sample in enumerate(numbered(size))]


def skipping(source, steps=(), **options):
    return hr.Loader(source, [hr.Decode(), *steps], on_error="skip", **options)


@pytest.mark.parametrize("last", ["partial", "pad"])
def test_ranks_stay_in_step_and_each_position_is_valid_or_an_error_once(last, rng):
    for _ in range(60):
        size, world, batch_size = rng.integers(1, [40, 5, 6]).tolist()
        bad = set(rng.permutation(size)[: rng.integers(size)].tolist())
        options = {"batch_size": batch_size, "last": last, "shuffle": True, "threads": 1}
        valid, errors, lengths = [], [], set()
        for rank in range(world):
            loader = skipping(spoilt(size, bad), shard=(rank, world), **options)
            batches = list(loader)
            indices = joined(batches, "_index")
            assert not bad & set(indices)
            assert_array_equal(joined(batches, "label"), indices)
            assert_array_equal(joined(batches, "image")[:, 0, 0, 0], indices)
            valid += indices[joined(batches, "_valid")].tolist()
            errors += [error.index for error in loader.errors]
            lengths.add(tuple(len(batch["image"]) for batch in batches))
        assert len(lengths) == 1
        assert (sorted(errors), sorted(valid)) == (sorted(bad), sorted(set(range(size)) - bad))


def test_stand_ins_depend_on_no_setting():
    source = spoilt(30, {3, *range(8, 20), 29})
    options = [{"batch_size": 1}, {"batch_size": 7, "threads": 3}, {"batch_size": 30}]
    [order] = {tuple(joined(skipping(source, **each), "_index")) for each in options}
    assert order == (0, 1, 2, 4, 4, 5, 6, 7, *[28] * 8, *[20] * 4, *range(20, 29), 28)


def test_stand_ins_come_from_the_order_alone():
    loader = skipping(spoilt(20, {5}), batch_size=2, order=lambda epoch, rng: [5, 15, 5])
    assert joined(loader, "_index").tolist() == [15, 15, 15]
    assert [error.index for error in loader.errors] == [5, 5]


@pytest.mark.parametrize("steps", [[hr.Resize((9, 9))], []], ids=["decoded", "plain"])
def test_bad_files_are_logged_once_and_listed_for_their_epoch(steps, photos, tmp_path, caplog):
    source = hr.Folder(shutil.copytree(photos, tmp_path / "copy"))
    (source.root / "class0/03.jpg").unlink()
    (source.root / "class1/01.jpg").write_bytes(b"")
    loader = hr.Loader(source, steps, batch_size=5, on_error="skip")
    assert loader.peek()["_valid"].tolist() == [True, False, True, True, True]
    assert (loader.errors, caplog.messages) == ([], [])
    for _ in range(2):
        loop = iter(loader)
        next(loop)
        assert [error.index for error in loader.errors] == [1]
        list(loop)
        assert [error.index for error in loader.errors] == [1, 8]
    assert caplog.messages == [f"skipped {error}" for error in loader.errors]
    assert "class1/01.jpg: the file is empty" in caplog.messages[1]


def test_errors_hold_no_image_data(caplog):
    images = []

    def fail_first(sample, rng):
        if sample["label"] == 0:
            images.append(weakref.ref(sample["image"]))
            raise ValueError("no good")
        return sample

    loader = skipping(numbered(3), [hr.Map(fail_first)], batch_size=3)
    list(loader)
    gc.collect()
    assert [str(error) for error in loader.errors] == ["sample 0: ValueError: no good"]
    assert [image() for image in images] == [None]


def test_a_source_in_which_nothing_can_be_read_is_searched_once():
    reads = []
    note = hr.Map(lambda sample, rng: reads.append(0) or sample, decode=False)
    loader = hr.Loader(spoilt(500, range(500)), [note, hr.Decode()], batch_size=10, on_error="skip")
    with pytest.raises(hr.SourceError, match=r"no sample.*can be read.*sample 0: not an image"):
        next(iter(loader))
    assert 500 <= len(reads) < 600


def test_unequal_sizes_are_never_skipped():
    samples = [(np.zeros((side, side, 3), np.uint8), 0) for side in (2, 3)]
    with pytest.raises(hr.SampleError, match="one size"):
        list(skipping(samples, batch_size=2))


@pytest.mark.parametrize("odd_one", [0, 1, 5])
@pytest.mark.parametrize("claimed", [64, 15_000])
def test_a_damaged_file_of_another_size_is_skipped_whenever_it_arrives(odd_one, claimed, rng):
    good = encode(picture(rng, 32, 32))
    images = [good] * 200
    images[odd_one] = claim_size(good[:-60], claimed, claimed)
    images[3] = good[:-60]
    loader = skipping([(data, 0) for data in images], [hr.Normalize()], batch_size=200, threads=1)
    [batch] = loader
    assert [error.index for error in loader.errors] == sorted([odd_one, 3])
    assert np.flatnonzero(~batch["_valid"]).tolist() == sorted([odd_one, 3])
    assert len({image.tobytes() for image in batch["image"]}) == 1


def test_a_lack_of_memory_is_no_bad_sample(monkeypatch, rng):
    def fail(image):
        raise MemoryError

    data = encode(picture(rng, 4, 4), "BMP")
    monkeypatch.setattr(ImageFile.ImageFile, "load", fail)
    with pytest.raises(MemoryError):
        list(skipping([(data, 0)], batch_size=1))


def tar_with_bad_members(path, extension, good, bad_ones):
    members = [
        member
        for n in range(24)
        for member in [
            (f"{n}.png", encode(np.full((2, 2), n, np.uint8), "PNG")),
            (f"{n}.cls", b"%d" % n),
            (f"{n}.{extension}", good(n)[:-3] if n in bad_ones else good(n)),
        ]
    ]
    path.write_bytes(tar_bytes(members))
    return hr.WebDataset(path)


def npy(n):
    np.save(file := io.BytesIO(), np.array([n]))
    return file.getvalue()


@pytest.mark.parametrize("more", [[], [hr.Map(lambda sample, rng: sample)]], ids=["native", "Map"])
@pytest.mark.parametrize(("extension", "good"), [("json", lambda n: b"[%d]  " % n), ("npy", npy)])
def test_a_bad_field_is_skipped_like_a_bad_image(extension, good, more, tmp_path):
    bad = {1, *range(5, 16), 23}
    shard = tar_with_bad_members(tmp_path / "a.tar", extension, good, bad)
    source = hr.Concat([hr.Subset(shard, range(3)), hr.Subset(shard, range(3, 24))])
    loader = skipping(source, more, batch_size=8)
    batches = list(loader)
    assert [error.index for error in loader.errors] == sorted(bad)
    labels = joined(batches, "label")
    assert labels[joined(batches, "_valid")].tolist() == sorted(set(range(24)) - bad)
    assert_array_equal(joined(batches, "image")[:, 0, 0, 0], labels)
    assert_array_equal(joined(batches, extension)[:, 0], labels)
    with pytest.raises(hr.SampleError, match=f"key '5': its '{extension}'"):
        list(hr.Loader(hr.Subset(source, range(2, 24)), [hr.Decode(), *more], batch_size=8))


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP"])
def test_a_batch_that_cannot_fit_is_refused(format, ragged, monkeypatch, rng):
    monkeypatch.setattr("headrace._executors.pipeline.usable_memory", lambda: 10**9)
    samples = [(encode(picture(rng, 8, 8), format), 0)] * 256
    steps = [hr.Resize((4000, 4000)), hr.Normalize()]
    with pytest.raises(MemoryError, match=r"batch of 256 samples takes 49.1 GB.*lower batch_size"):
        skipping(samples, steps, batch_size=256, ragged=ragged).peek()


def test_batches_that_are_made_ahead_must_fit_together(monkeypatch, rng):
    monkeypatch.setattr("headrace._executors.pipeline.usable_memory", lambda: 2 * 4 * 3 * 32 * 32)
    samples = [(encode(picture(rng, 32, 32)), 0)] * 16
    assert len(list(skipping(samples, batch_size=4, prefetch=1))) == 4
    with pytest.raises(MemoryError, match="prefetch"):
        list(skipping(samples, batch_size=4, prefetch=2))
