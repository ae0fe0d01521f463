import gzip
import io
import json
import os
import subprocess
import tarfile

import numpy as np
import pytest
import webdataset
from numpy.testing import assert_array_equal

import headrace as hr
from headrace import _native

from support import encode, joined, picture, pillow_pixels
from writers import tar_bytes

JPEG = encode(picture(np.random.default_rng(0), 16, 16))


def members(count, start=0, key="{:03}", **more):
    """Each image has its number after its end."""
    own = [{"jpg": JPEG + b"%d" % n, "cls": b"%d" % n} | more for n in range(start, start + count)]
    return {
        f"{key.format(n)}.{extension}": data
        for n, sample in enumerate(own, start)
        for extension, data in sample.items()
    }


@pytest.fixture
def shard(tmp_path):
    def write(content, name="x.tar"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else tar_bytes(content))
        return tmp_path / name

    return write


def whole(source, **options):
    return hr.Loader(source, batch_size=len(source), **options).peek()


def assert_numbered(source, count):
    batch = whole(source)
    assert list(map(bytes, batch["image"])) == [JPEG + b"%d" % n for n in range(count)]
    assert_array_equal(batch["label"], np.arange(count), strict=True)
    assert_array_equal(source.column("label"), np.arange(count), strict=True)


@pytest.mark.parametrize("name", ["clipretrieval_image1.tar", "wds_sample.tgz"])
def test_public_shards_read_as_with_the_webdataset_library(name, public_data):
    path = public_data / "webdataset" / name
    theirs = list(webdataset.WebDataset(str(path), shardshuffle=False))
    source = hr.WebDataset(path)
    assert hr.WebDataset(path, fields={"key": "__key__"}).column("key") == [
        sample["__key__"] for sample in theirs
    ]
    for batch, sample in zip(
        hr.Loader(source, [hr.Decode()], batch_size=1, layout="HWC"), theirs, strict=True
    ):
        assert_array_equal(batch["image"][0], pillow_pixels(sample.get("jpg") or sample["png"]))
        assert "cls" not in sample or batch["label"] == int(sample["cls"])


def test_what_the_webdataset_library_writes(tmp_path):
    samples = [
        {"jpg": JPEG, "cls": n, "txt": f"ein Bär {n}", "json": {"size": [n, 2]}, "npy": np.eye(n)}
        for n in range(1, 6)
    ]
    with webdataset.TarWriter(str(tmp_path / "x.tar")) as writer:
        for n, sample in enumerate(samples):
            writer.write({"__key__": f"a/{n}"} | sample)
    batch = whole(hr.WebDataset(tmp_path))
    assert batch["label"].tolist() == [1, 2, 3, 4, 5]
    assert batch["txt"] == [sample["txt"] for sample in samples]
    assert batch["json"] == [sample["json"] for sample in samples]
    assert [array.tolist() for array in batch["npy"]] == [s["npy"].tolist() for s in samples]


@pytest.mark.parametrize(
    ("form", "key"),
    [
        (tarfile.USTAR_FORMAT, "{:03}"),
        (tarfile.USTAR_FORMAT, "folder/" * 18 + "{}"),
        (tarfile.GNU_FORMAT, "v1.2/" + "long" * 200 + "{}"),
        (tarfile.PAX_FORMAT, "v1.2/" + "long" * 200 + "{}"),
        (tarfile.PAX_FORMAT, "Bär 猫/{}"),
    ],
    ids=["ustar", "ustar's prefix", "GNU", "PAX", "not ASCII"],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_formats_and_long_names(form, key, pack, shard):
    path = shard(pack(tar_bytes(members(5, key=key), form)))
    assert_numbered(hr.WebDataset(path), 5)
    assert hr.WebDataset(path, fields={"key": "__key__"})[4]["key"] == key.format(4)


@pytest.mark.parametrize("form", ["gnu", "posix", "v7"])
def test_a_folder_that_tar_has_packed(form, tmp_path):
    (folder := tmp_path / "in/sub.folder").mkdir(parents=True)
    litter = {"._001.jpg": b"x", ".DS_Store": b"x", "README": b"x"}
    for name, data in (members(3) | litter).items():
        (folder / name.replace("002.jpg", "002.JPG")).write_bytes(data)
    command = ["tar", f"--format={form}", "--sort=name", "-cf", "../x.tar", "."]
    subprocess.run(command, cwd=tmp_path / "in", check=True)
    assert_numbered(hr.WebDataset(tmp_path / "x.tar"), 3)


def test_shards_that_were_joined_with_cat(shard):
    parts = tar_bytes(members(2)), tar_bytes(members(3, 2))
    assert_numbered(hr.WebDataset(shard(b"".join(parts))), 5)
    assert_numbered(hr.WebDataset(shard(b"".join(map(gzip.compress, parts)), "y.tgz")), 5)


@pytest.mark.parametrize("pattern", ["", "s-{08..11}.tar", "s-{08,09,10,11}.tar", "s-*"])
def test_patterns(pattern, shard, tmp_path):
    for n in range(4):
        shard(members(2, 2 * n), f"s-{8 + n:02}.tar")
    shard(b"{}", "s-08_stats.json")
    assert_numbered(hr.WebDataset(tmp_path / pattern), 8)


def test_braces_name_no_missing_shard_and_not_too_many(shard, tmp_path):
    shard(members(1), "s-0.tar")
    with pytest.raises(hr.SourceError, match=r"no such file.*s-1\.tar"):
        hr.WebDataset(tmp_path / "s-{0..1}.tar")
    for braces in ("{0..99999}{0..99999}", "{1..0}", "{0,{0,0}}"):
        with pytest.raises(ValueError, match="from 1 to 1,000,000 names, and not nest"):
            hr.WebDataset(tmp_path / f"s-{braces}.tar")


def test_fields(shard):
    more = {"json": json.dumps({"size": {"width": 7}, "kind": "b"}).encode(), "score.txt": b"0.5\n"}
    content = members(1, **more) | members(1, 1, json=b'{"kind": "a", "size": null}')
    fields = {
        "width": hr.Field("json.size.width", "int16", default=-1),
        "label": hr.Field("json.kind", classes=True),
        "score": hr.Field("score.txt", "float32", default=2),
        "raw": hr.Field("cls", bytes),
    }
    source = hr.WebDataset(shard(content), fields=fields)
    assert source.classes == ["a", "b"]
    for found in (whole(source), {name: source.column(name) for name in fields}):
        assert_array_equal(found["width"], np.array([7, -1], np.int16), strict=True)
        assert_array_equal(found["score"], np.array([0.5, 2], np.float32), strict=True)
        assert (found["label"].tolist(), found["raw"]) == ([1, 0], [b"0", b"1"])


def test_images_of_several_formats_and_a_mask(shard):
    png = encode(np.full((16, 16), 3, np.uint8), "PNG")
    mixed = hr.WebDataset(shard({"0.jpg": JPEG, "1.png": png, "2.JPEG": JPEG}))
    assert list(map(bytes, whole(mixed)["image"])) == [JPEG, png, JPEG]
    path = shard({"0.jpg": JPEG, "0.seg.png": png}, "y.tar")
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 'jpg', 'seg\.png'"):
        hr.WebDataset(path)
    source = hr.WebDataset(path, fields={"mask": "seg.png"})
    batch = whole(source, steps=[hr.Decode(masks=["mask"]), hr.CenterCrop(4)])
    assert_array_equal(batch["mask"], np.full((1, 4, 4), 3))


def test_members_are_indexed_once(shard, monkeypatch):
    hr.WebDataset(path := shard(members(3)))
    monkeypatch.delattr(_native, "scan_tar")
    assert_numbered(hr.WebDataset(path), 3)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_shard_that_is_cut_off_anywhere(pack, shard):
    data = tar_bytes(members(3))
    last = tarfile.open(fileobj=io.BytesIO(data)).getmembers()[-1]  # noqa: SIM115
    for size in range(0, last.offset_data + 513, 256):
        with pytest.raises(hr.SourceError, match=r"x\.tar: .*(cut off|no tar file)"):
            hr.WebDataset(shard(pack(data[:size])))
    with pytest.raises(hr.SourceError, match=r"x\.tar: it is cut off within its member '002\.cls'"):
        hr.WebDataset(shard(pack(data[: last.offset_data])))


def test_a_gzipped_shard_that_is_cut_off(shard):
    with pytest.raises(hr.SourceError, match=r"x\.tar: at offset \d+: the file is cut off"):
        hr.WebDataset(shard(gzip.compress(tar_bytes(members(3)))[:-20]))


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ([("odd.cls", b"1")], r"it has no member \.jpg, only \.cls"),
        ([("odd.jpg", JPEG)], r"it has no member \.cls, only \.jpg"),
        ([("odd.jpg", JPEG), ("odd.cls", b"cat")], r"its member \.cls is no whole number"),
        ([("odd.jpg", b""), ("odd.cls", b"1")], "no bytes"),
        ([("odd.jpg", JPEG), ("odd.cls", b"1"), ("odd.JPG", JPEG)], r"it has two members \.jpg"),
    ],
)
def test_a_bad_sample_is_named_and_can_be_skipped(odd, message, shard):
    source = hr.WebDataset(shard([*members(2).items(), *odd, *members(1, 3).items()]))
    with pytest.raises(hr.SampleError, match=rf"x\.tar, key 'odd': .*{message}") as caught:
        whole(source, steps=[hr.Decode()])
    assert caught.value.index == 2
    batches = hr.Loader(source, [hr.Decode()], batch_size=3, on_error="skip")
    assert joined(batches, "_valid").tolist() == [True, True, False, True]


def test_bad_json_is_named(shard):
    source = hr.WebDataset(shard(members(1, json=b"{}") | members(1, 1, json=b"{")))
    with pytest.raises(hr.SampleError, match=r"x\.tar, key '001': its 'json'"):
        whole(source)


def test_what_is_no_shard(shard, tmp_path):
    with pytest.raises(hr.SourceError, match=r"x\.tar: it is no tar file"):
        hr.WebDataset(shard(JPEG * 3))
    with pytest.raises(hr.SourceError, match="no samples"):
        hr.WebDataset(shard({}))
    with pytest.raises(hr.SourceError, match=r"no member 'caption'; it has 'cls', 'jpg'"):
        hr.WebDataset(shard(members(1)), fields=["caption"])
    (tmp_path / "0.jpg").symlink_to("elsewhere.jpg")
    with tarfile.open(tmp_path / "x.tar", "w") as archive:
        archive.add(tmp_path / "0.jpg", "0.jpg")
    with pytest.raises(hr.SourceError, match=r"'0\.jpg' is a link"):
        hr.WebDataset(tmp_path / "x.tar")


def test_a_shard_that_shrinks_under_an_open_source(shard):
    source = hr.WebDataset(path := shard(members(20)))
    os.truncate(path, 2048)
    with pytest.raises(hr.SourceError, match=r"x\.tar has changed"):
        whole(source)
