"""Columns that are stored in the names of folders, as Hive, Spark and PyArrow write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from writers import write_table, write_videos

COLUMNS = {
    "label": [10, 2, 2, -1],
    "city": ["New York", "a/b=c%20", None, "Zürich"],
    "score": [0.5, 1.0, 0.5, 2.25],
    "good": [True, False, True, True],
}


@pytest.fixture(params=["parquet", "ipc"])
def kind(request, tmp_path):
    table = pa.table({"image": [b"0", b"1", b"2", b"3"]} | COLUMNS)
    options = {"partitioning": list(COLUMNS), "partitioning_flavor": "hive"}
    ds.write_dataset(table, tmp_path / "seed=1/parts", format=request.param, **options)
    for folder in tmp_path.rglob("*/"):
        for name in ("_SUCCESS", "_metadata", ".part-0.crc"):
            (folder / name).write_bytes(b"1")
    return hr.Parquet if request.param == "parquet" else hr.Arrow


def as_written(source):
    samples = sorted(source, key=lambda sample: sample["image"])
    return {name: [sample[name] for sample in samples] for name in samples[0] if name != "image"}


def test_a_folder_a_pattern_and_a_list(kind, tmp_path):
    parts = tmp_path / "seed=1/parts"
    for paths in (parts, f"{parts}/**", f"{parts}/*/*/*/*/*", sorted(parts.glob("label=*"))):
        assert as_written(kind(paths)) == COLUMNS
    one = kind(parts / "label=10")
    assert as_written(one) == {name: values[:1] for name, values in COLUMNS.items()}
    assert_array_equal(hr.Loader(one, batch_size=1).peek()["label"], np.int64([10]), strict=True)


def test_in_an_object_store(kind, tmp_path, bucket):
    assert as_written(kind(f"{bucket.upload(tmp_path)}/seed=1/parts")) == COLUMNS


def test_fields_pick_and_convert_them(kind, tmp_path):
    fields = {"label": hr.Field("city", default="?", classes=True), "id": hr.Field("label", str)}
    source = kind(tmp_path / "seed=1/parts", fields=fields)
    assert source.classes == ["?", "New York", "Zürich", "a/b=c%20"]
    assert as_written(source) == {"label": [1, 3, 0, 2], "id": ["10", "2", "2", "-1"]}


@pytest.mark.parametrize(
    ("names", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["0", "10"], [0, 10]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["1", "x"], ["1", "x"]),
        (["1", "9" * 19], ["1", "9" * 19]),
        (["0.5", str(2**53 + 1)], ["0.5", str(2**53 + 1)]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, None]),
    ],
)
def test_names_become_numbers_only_if_they_stay_apart(names, values, table):
    for name in names:
        source = table({"image": [b"x"]}, f"key={name}/")
    assert list(source.column("key")) == values


@pytest.mark.parametrize("layout", ["split={}", "set={}/a=1", "a=1/split={}"])
def test_partitions_that_are_splits(layout, place, tmp_path):
    data = write_table(tmp_path / "x.parquet", {"image": [b"x"]}).read_bytes()
    root = place(**{f"d/{layout.format(split)}/0.parquet": data for split in ("train", "test")})
    with pytest.raises(hr.SourceError, match="has the splits 'test', 'train'") as error:
        hr.Parquet(f"{root}/d")
    one, key, both = re.search(
        r"as in (.*), or read all, with '(.*)' as a field, as (.*)", str(error.value)
    ).groups()
    assert hr.Parquet(one).column(key) == ["test"]
    assert hr.Parquet(both).column(key) == ["test", "train"]


def test_labels_and_fields_of_a_number_type_lose_their_zeros(table):
    columns, folder = {"image": [b"x"]}, "label=03/month=01/"
    assert table(columns, folder).column("label").tolist() == [3]
    for field in (hr.Field(dtype=int), hr.Field(default=0)):
        assert table(columns, folder, fields={"month": field}).column("month").tolist() == [1]


def test_a_stored_column_counts_over_its_folder(table):
    assert table({"image": [b"x"], "label": [7]}, "label=1/").column("label").tolist() == [7]


def test_clips(tmp_path):
    for label in (3, 5):
        (folder := tmp_path / f"label={label}").mkdir()
        write_videos(folder / "x.arrow", [np.zeros((8, 2, 2, 3), np.uint8)])
    assert hr.ArrowClips(tmp_path).column("label").tolist() == [3, 3, 5, 5]
