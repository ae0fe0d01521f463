"""Rows of Arrow and Parquet files that name their image, in place of holding it."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr

from support import encode, joined
from writers import write_table

COUNT = 12
IMAGES = [encode(np.full((4, 4), n, np.uint8), "PNG") for n in range(COUNT)]
NAMES = [f"photos/{n}.png" for n in range(COUNT)]


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "photos").mkdir()
    for name, image in zip(NAMES, IMAGES, strict=True):
        (tmp_path / name).write_bytes(image)


def mixed(prefix=""):
    """Record batches of five rows with only paths, with both, and with only bytes."""
    return [
        {"bytes": None, "path": prefix + NAMES[n]}
        if n < 5 or n in (6, 8)
        else {"bytes": IMAGES[n], "path": NAMES[0]}
        for n in range(COUNT)
    ]


def check(source, in_engine=True):
    with hr.Loader(source, batch_size=5) as loader:
        for _ in range(2):
            assert [bytes(image) for batch in loader for image in batch["image"]] == IMAGES
        assert (loader.stats().io != "requests") == in_engine
    assert [sample["image"] for sample in pickle.loads(pickle.dumps(source))] == IMAGES


@pytest.mark.parametrize("prefix", ["", "./", "{}/", "file://{}/"])
def test_paths_among_bytes(prefix, table, tmp_path):
    before = [{"tags": ["a"], "n": 1}] * COUNT
    check(table({"before": before, "image": mixed(prefix.format(tmp_path))}))


@pytest.mark.parametrize(
    "columns",
    [
        {"image": [{"bytes": None, "path": name} for name in NAMES]},
        {"image": [{"path": name} for name in NAMES]},
        {"image": NAMES, "hash": [b"1234"] * COUNT},
        {"caption": ["A cat."] * COUNT, "file": NAMES},
    ],
    ids=["bytes of no type", "no bytes", "text named image", "other text"],
)
def test_columns_of_only_paths(columns, table):
    check(table(columns))
    check(table(columns, fields=[]))


def test_parquet_without_statistics(tmp_path):
    pq.write_table(pa.table({"image": mixed()}), tmp_path / "x.parquet", 5, write_statistics=False)
    check(hr.Parquet(tmp_path))


def test_where_relative_paths_start(tmp_path, monkeypatch):
    for folder in ("label=1", "data", "far/away"):
        (tmp_path / folder).mkdir(parents=True)
        write_table(tmp_path / folder / "x.parquet", {"image": mixed()})
    check(hr.Parquet(tmp_path / "label=1"))
    check(hr.Parquet(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    source = hr.Parquet("far/away")
    monkeypatch.chdir("data")
    check(source)


def test_urls(table, tmp_path, bucket):
    url = bucket.upload(tmp_path)
    check(table({"image": mixed(f"{url}/")}), in_engine=False)
    table({"image": mixed()})
    check(table.kind(bucket.upload(tmp_path)), in_engine=False)


@pytest.mark.parametrize("masks", [mixed(), NAMES], ids=["structs", "text"])
def test_masks_and_the_path_as_a_field(masks, table):
    source = table({"image": mixed(), "mask": masks}, fields={"mask": "mask", "name": "image.path"})
    batch = hr.Loader(source, [hr.Decode(masks=["mask"])], batch_size=COUNT).peek()
    assert batch["mask"][:, 0, 0].tolist() == batch["image"][:, 0, 0, 0].tolist() == [*range(COUNT)]
    assert batch["name"] == [row["path"] for row in mixed()]


def test_a_missing_file_is_named_and_can_be_skipped(table, tmp_path):
    source = table({"image": mixed()})
    for n in (0, 6):
        (tmp_path / NAMES[n]).unlink()
    loader = hr.Loader(source, [hr.Decode()], batch_size=COUNT, on_error="skip")
    assert np.flatnonzero(~joined(loader, "_valid")).tolist() == [0, 6]
    assert f"row 6: {tmp_path / NAMES[6]}: can't read the file: No such" in str(loader.errors[1])
