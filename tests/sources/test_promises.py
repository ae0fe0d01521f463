"""What holds for every source that reads stored data."""

import gzip
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

import headrace as hr

from gpu_checks import compare
from support import joined, run_python
from writers import tar_bytes, write_samples, write_table, write_videos

STEPS = [hr.RandomResizedCrop(8), hr.RandomHorizontalFlip()]


def make_csv(photos, folder):
    rows = (f"{path},{n},name {n}\n" for n, path in enumerate(sorted(photos.glob("*/*"))))
    (folder / "list.csv").write_text("image,label,name\n" + "".join(rows))
    return hr.CSV(folder / "list.csv")


def make_records(photos, folder, pack=bytes):
    images = [sample["image"] for sample in hr.Folder(photos)]
    samples = [{"image": x, "label": n, "name": b"name %d" % n} for n, x in enumerate(images)]
    for path in write_samples(folder, samples):
        path.write_bytes(pack(path.read_bytes()))
    return hr.TFRecord(
        folder, fields={"name": hr.Field(dtype=str), "label": hr.Field(dtype="int16")}
    )


def make_clips(photos, folder, compression=None):
    videos = list(np.random.default_rng(0).integers(0, 256, (23, 4, 12, 12, 3), np.uint8))
    columns = {"label": range(23), "name": [f"name {n}" for n in range(23)]}
    write_videos(folder / "x.arrow", videos, rows=5, compression=compression, **columns)
    return hr.ArrowClips(folder)


def make_tar(photos, folder, pack=bytes):
    members = {}
    for n, sample in enumerate(hr.Folder(photos)):
        members |= {f"{n}.jpg": sample["image"], f"{n}.cls": b"%d" % n, f"{n}.txt": b"name %d" % n}
    (folder / "x.tar").write_bytes(pack(tar_bytes(members)))
    return hr.WebDataset(folder, fields={"label": "cls", "name": "txt"})


def make_table(photos, folder, kind=hr.Arrow):
    images = [sample["image"] for sample in hr.Folder(photos)]
    columns = {"image": images, "label": range(23), "name": [f"name {n}" for n in range(23)]}
    return kind(write_table(folder / f"x.{kind.__name__.lower()}", columns))


def make_mixture(photos, folder):
    parts = make_csv(photos, folder), make_records(photos, folder, gzip.compress)
    return hr.Concat(hr.Subset(parts[n // 4 % 2], [n]) for n in range(23))


MAKERS = {
    "CSV": make_csv,
    "TFRecord": make_records,
    "TFRecord, gzip": lambda *given: make_records(*given, gzip.compress),
    "ArrowClips": make_clips,
    "ArrowClips, zstd": lambda *given: make_clips(*given, "zstd"),
    "WebDataset": make_tar,
    "WebDataset, gzip": lambda *given: make_tar(*given, gzip.compress),
    "Arrow": make_table,
    "Parquet": lambda *given: make_table(*given, hr.Parquet),
    "CSV and TFRecord": make_mixture,
}


@pytest.fixture(params=[*MAKERS, "Cassandra", "Cassandra and CSV", "S3", "S3 and Parquet"])
def source(request, photos, tmp_path):
    if request.param.startswith("S3"):
        make_tar(photos, tmp_path)
        url = request.getfixturevalue("bucket").upload(tmp_path)
        parts = [hr.WebDataset(url, fields={"label": "cls", "name": "txt"})]
        if request.param == "S3":
            return parts[0]
        parts.append(make_table(photos, tmp_path, hr.Parquet))
        return hr.Concat(hr.Subset(parts[n // 4 % 2], [n]) for n in range(23))
    if request.param.startswith("Cassandra"):
        database, table = map(request.getfixturevalue, ("database", "photo_table"))
        parts = [database.open(table, fields={"label": hr.Field(dtype="int64"), "name": "name"})]
        if request.param == "Cassandra":
            return parts[0]
        parts.append(make_csv(photos, tmp_path))
        return hr.Concat(hr.Subset(parts[n // 4 % 2], [n]) for n in range(23))
    return MAKERS[request.param](photos, tmp_path)


def epoch(source, steps=STEPS, **options):
    return list(hr.Loader(source, steps, shuffle=True, **{"batch_size": 6} | options))


@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
def test_it_gives_the_same_on_a_gpu(source, decoder, gpu):
    for output in ("torch", "jax"):
        compare(source, [*STEPS, hr.Normalize()], output=output, decoder=decoder, shuffle=True)


def test_it_gives_what_its_samples_give_from_a_list(source):
    for steps in (STEPS, [*STEPS, hr.Map(lambda sample, rng: sample)]):
        ours, theirs = epoch(source, steps), epoch(list(source), steps)
        for name in ("image", "label", "name", "_index"):
            assert_array_equal(joined(ours, name), joined(theirs, name))
        assert_array_equal(joined(ours, "label"), joined(ours, "_index"))
        assert len({batch["label"].dtype for batch in ours}) == 1
    assert source.column("name") == [f"name {n}" for n in range(23)]
    with pytest.raises(hr.SourceError, match=r"no column 'nome'; it has .*'name'"):
        source.column("nome")


def test_buckets_are_those_of_its_samples_in_a_list(source):
    steps = [hr.Buckets([(8, 8), (6, 10), (10, 6)])]
    theirs = epoch(list(source), steps)
    for _ in range(2):  # the second time, the sizes may come from the cache
        assert_equal(
            *([(b["image"], b["_index"]) for b in e] for e in (epoch(source, steps), theirs))
        )


def test_ranks_share_each_step(source):
    alone = epoch(source, last="pad")
    for rank in range(3):
        for ours, whole in zip(
            epoch(source, batch_size=2, shard=(rank, 3), last="pad"), alone, strict=True
        ):
            valid = ours["_valid"]
            assert_array_equal(ours["image"][valid], whole["image"][rank::3][valid])
            assert_array_equal(ours["label"], ours["_index"])


def test_resume(source):
    first, second = (hr.Loader(source, STEPS, batch_size=6, shuffle=True) for _ in range(2))
    loop = iter(first)
    next(loop)
    second.load_state_dict(first.state_dict())
    assert_array_equal(joined(second, "image"), joined(loop, "image"))


def test_a_stand_in_has_its_own_fields(source):
    def refuse(sample, rng):
        if sample["label"] % 5 == 0:
            raise ValueError("refused")
        return sample

    batches = epoch(source, [hr.Map(refuse), *STEPS], on_error="skip")
    assert joined(batches, "name").tolist() == [f"name {n}" for n in joined(batches, "_index")]
    assert joined(batches, "_valid").sum() == 18


def test_a_pickle_works_with_another_cache(source, tmp_path, monkeypatch):
    expected = joined(epoch(source), "image")
    pickled = pickle.dumps(source)
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "elsewhere"))
    assert_array_equal(joined(epoch(pickle.loads(pickled)), "image"), expected)


def test_nothing_is_written_beside_the_data(source, tmp_path):
    epoch(source)
    names = {path.name.split("-")[0] for path in tmp_path.iterdir()}
    assert names <= {"list.csv", "train", "x.arrow", "x.parquet", "x.tar"}


def test_a_field_of_another_form_does_not_join(photos, tmp_path):
    table = make_csv(photos, tmp_path)
    with pytest.raises(hr.SourceError, match=r"'label' comes as a list from .* but as numbers"):
        hr.Concat([table, hr.CSV(table._path, fields={"label": "name", "name": "name"})])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: hr.Field(dtype="float33"), TypeError, "dtype must be .* not 'float33'"),
        (lambda: hr.Field(1.5), TypeError, "key must be"),
        (lambda: hr.Field(dtype=str, classes=True), ValueError, "classes gives numbers"),
        (lambda: hr.CSV("x", fields="label"), TypeError, "fields must be a list"),
        (lambda: hr.CSV("x", fields=["_index"]), ValueError, "reserved"),
        (lambda: hr.CSV("x", encoding="utf-9"), ValueError, "encoding must be .* not 'utf-9'"),
        (lambda: hr.CSV("nowhere.csv"), hr.SourceError, "nowhere.csv: No such file"),
        (lambda: hr.TFRecord([]), ValueError, "at least one"),
        (lambda: hr.TFRecord(3), TypeError, "paths must be"),
        (lambda: hr.ArrowClips("x", hop=0), ValueError, "hop must be"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make()


def test_only_the_sources_that_need_pyarrow_import_it(photos, tmp_path):
    make_records(photos, tmp_path), make_csv(photos, tmp_path)
    code = """
import sys
from headrace import *
for source in Folder(sys.argv[1]), TFRecord(sys.argv[2] + "/train-*"):
    list(Loader(source, [Resize((4, 4))], batch_size=8))
print("pyarrow" in sys.modules)
CSV(sys.argv[2] + "/list.csv")
print("pyarrow" in sys.modules)
"""
    assert run_python("-c", code, photos, tmp_path).split() == ["False", "True"]
