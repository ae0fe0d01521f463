"""Arrow and Parquet."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from headrace._sources.tables.blobs import Packed

from support import encode, joined, picture, pillow_pixels
from writers import write_table

IMAGES = [encode(picture(np.random.default_rng(n), 16, 16)) for n in range(12)]


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    return pytest.importorskip("datasets")


def whole(source, **options):
    return hr.Loader(source, batch_size=len(source), **options).peek()


def stored(source):
    return list(map(bytes, whole(source)["image"]))


@pytest.mark.parametrize(
    "images",
    [
        pa.array(IMAGES),
        pa.array(IMAGES, pa.large_binary()),
        pa.array(IMAGES, pa.binary_view()),
        pa.array(IMAGES).dictionary_encode(),
        pa.array([{"bytes": image, "path": None} for image in IMAGES]),
        pa.array([{"path": "a.jpg", "bytes": image} for image in IMAGES]),
    ],
    ids=lambda images: str(images.type),
)
def test_each_type_of_image_column(images, table):
    if images.type == pa.binary_view() and table.kind is hr.Parquet and pa.__version__ < "21":
        pytest.skip("this PyArrow can't write views to Parquet")
    source = table({"label": pa.array(range(12), pa.int8()), "photo": images})
    assert stored(source) == [sample["image"] for sample in source] == IMAGES
    assert_array_equal(whole(source)["label"], np.arange(12, dtype=np.int64), strict=True)


def test_fields(table):
    objects = [{"box": [n, 0.5], "kind": "ab"[n % 2]} for n in range(12)]
    columns = {
        "image": IMAGES,
        "caption": [None, *"bcdefghijkl"],
        "blob": [None, *IMAGES[1:]],
        "object": objects,
    }
    batch = whole(table(columns))
    assert [batch[name] for name in list(columns)[1:]] == list(columns.values())[1:]
    fields = {"box": "object.box", "label": hr.Field("object.kind", classes=True)}
    source = table(columns, fields=fields | {"caption": hr.Field(default="a")})
    batch = whole(source)
    assert (source.classes, batch["label"].tolist()) == (["a", "b"], [0, 1] * 6)
    assert [box.tolist() for box in batch["box"]] == [own["box"] for own in objects]
    assert batch["caption"] == list("abcdefghijkl")


def test_the_image_is_found_or_the_candidates_are_listed(table):
    assert stored(table({"hash": [b"1234"] * 12, "jpg": IMAGES})) == IMAGES
    with pytest.raises(hr.SourceError, match="pass image=, as one of 'left', 'right'"):
        table(two := {"left": IMAGES[::-1], "right": IMAGES})
    assert stored(table(two, image="right")) == IMAGES
    with pytest.raises(hr.SourceError, match=r"no column 'lable'; it has 'image', 'label'"):
        table({"image": IMAGES, "label": range(12)}, fields=["lable"])


def test_errors_offer_only_columns_that_can_hold_images(table):
    with pytest.raises(hr.SourceError, match=r"no column holds images' .*; it has 'a', 'b'$"):
        table({"a": [1], "b": [2]})
    with pytest.raises(hr.SourceError, match=r"image='a' is no column of .*; it has 'a', 'b'$"):
        table({"a": [1], "b": IMAGES[:1]}, image="a")
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 'b'$"):
        table({"a": [1], "b": ["17"]})


def test_several_files_and_an_empty_one(table):
    table({"image": IMAGES[:7], "label": pa.array(range(7), pa.int8())}, "0")
    table({"image": pa.array([], pa.binary()), "label": pa.array([], pa.int8())}, "1")
    source = table({"label": range(7, 12), "image": IMAGES[7:]}, "2")
    assert stored(source) == IMAGES
    assert source.column("label").tolist() == list(range(12))
    with pytest.raises(hr.SourceError, match=r"3x\.\w+: no bytes in a column 'image'"):
        table({"jpg": IMAGES, "label": range(12)}, "3")


@pytest.mark.parametrize("null", [None, {"bytes": None, "path": None}])
def test_a_null_image_is_named_and_can_be_skipped(null, table):
    source = table({"image": [null if n == 7 else {"bytes": x} for n, x in enumerate(IMAGES)]})
    with pytest.raises(hr.SampleError, match=r"x\.\w+, row 7: its image is null") as caught:
        whole(source)
    assert caught.value.index == 7
    batches = hr.Loader(source, [hr.Decode()], batch_size=5, on_error="skip")
    assert np.flatnonzero(~joined(batches, "_valid")).tolist() == [7]


def test_a_null_label_is_named(table):
    with pytest.raises(hr.SourceError, match=r"row 1: 'label' is empty.*default"):
        table({"image": IMAGES[:2], "label": [0, None]}, fields=["label"])


def test_a_file_that_is_cut_off(table):
    table({"image": IMAGES})
    for share in (0.8, 0.5, 0.01, 0):
        os.truncate(table.path, int(table.path.stat().st_size * share))
        with pytest.raises(hr.SourceError, match=r"x\.\w+: no .* file, or cut off"):
            table.kind(table.path)


def test_a_damaged_row_group_spoils_only_its_rows(tmp_path):
    pq.write_table(
        pa.table({"image": IMAGES}), path := tmp_path / "x.parquet", 4, write_page_checksum=True
    )
    data = bytearray(path.read_bytes())
    data[pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset + 300] ^= 1
    path.write_bytes(data)
    loader = hr.Loader(hr.Parquet(path), batch_size=12, on_error="skip")
    assert joined(loader, "_valid").tolist() == [True] * 4 + [False] * 4 + [True] * 4
    assert "x.parquet, row 4: its row group is damaged" in str(loader.errors[0])


def test_a_shuffled_epoch_unpacks_each_row_group_once(tmp_path, monkeypatch):
    unpacked, unpack = [], Packed.unpack
    monkeypatch.setattr(
        Packed, "unpack", lambda part, write: (unpacked.append(part.number), unpack(part, write))
    )
    source = hr.Parquet(write_table(tmp_path / "x.parquet", {"image": IMAGES * 10}, 12))
    loader, plain = (
        hr.Loader(own, batch_size=7, shuffle=True, threads=4)
        for own in (source, [{"image": image} for image in IMAGES * 10])
    )
    for _ in range(2):
        for ours, theirs in zip(loader, plain, strict=True):
            assert list(map(bytes, ours["image"])) == theirs["image"]
    assert sorted(unpacked) == list(range(10))


def test_what_hugging_face_writes(datasets, tmp_path):
    features = {"img": datasets.Image(), "label": datasets.ClassLabel(names=["zebra", "ant"])}
    columns = {"img": [{"bytes": image, "path": None} for image in IMAGES], "label": [0, 1] * 6}
    written = datasets.Dataset.from_dict(columns, datasets.Features(features))
    written.save_to_disk(tmp_path / "saved", num_shards=3)
    datasets.load_from_disk(tmp_path / "saved").map(lambda row: {"more": 1})  # leaves a cache file
    written.to_parquet(tmp_path / "hub/train-00000-of-00001.parquet")
    for source in (hr.Arrow(tmp_path / "saved"), hr.Parquet(tmp_path / "hub")):
        assert stored(source) == IMAGES
        assert (source.classes, source.column("label").tolist()) == (["zebra", "ant"], [0, 1] * 6)

    written.to_parquet(tmp_path / "hub/test-00000-of-00001.parquet")
    with pytest.raises(hr.SourceError, match=r"has the splits 'test', 'train': pick one"):
        hr.Parquet(tmp_path / "hub")
    assert len(hr.Parquet(tmp_path / "hub/train-*")) == 12
    datasets.DatasetDict(train=written, test=written).save_to_disk(tmp_path / "both")
    with pytest.raises(hr.SourceError, match=r"no Arrow files in .*both.*'test', 'train'"):
        hr.Arrow(tmp_path / "both")


def test_the_public_hugging_face_folder(datasets, public_data):
    folder = public_data / "arrow/hf_lerobot_pusht"
    theirs = datasets.load_from_disk(folder).with_format(None)[:]
    batch = whole(hr.Arrow(folder), steps=[hr.Decode()], layout="HWC")
    assert_array_equal(batch["image"], theirs.pop("observation.image"))
    for name, values in theirs.items():
        assert_array_equal(batch[name], values)


def test_the_public_parquet_file(public_data):
    path = public_data / "arrow/petastorm_image_png.parquet"
    theirs = pq.ParquetFile(path).read().to_pydict()
    batch = whole(hr.Parquet(path), steps=[hr.Decode()], layout="HWC")
    assert_array_equal(batch["image"], list(map(pillow_pixels, theirs.pop("image_png"))))
    for name, values in theirs.items():
        assert_array_equal(batch[name], values, name)
