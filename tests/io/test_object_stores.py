"""Against a real S3 server on loopback."""

import gzip
import json
import pickle
import shutil
from datetime import timedelta

import numpy as np
import obstore
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from headrace._io.stores import failures

from delaying_proxy import HOST, DelayingProxy
from support import encode, joined, run_python
from writers import tar_bytes, write_samples, write_table, write_videos

STEPS = [hr.RandomResizedCrop(8)]


def write_all(photos, folder):
    shutil.copytree(photos, folder / "photos")
    images = [sample["image"] for sample in hr.Folder(photos)]
    names = sorted(path.relative_to(folder) for path in folder.glob("photos/*/*"))
    rows = "".join(f"{name},{n}\n" for n, name in enumerate(names))
    (folder / "list.csv").write_text("image,label\n" + rows)
    records = write_samples(folder / "records", [{"image": x, "label": 1} for x in images])
    (folder / "records.gz").write_bytes(gzip.compress(records[0].read_bytes()))
    members = {f"{n}.{e}": d for n, x in enumerate(images) for e, d in (("jpg", x), ("cls", b"3"))}
    (folder / "0.tar").write_bytes(tar_bytes(members))
    (folder / "1.tar").write_bytes(gzip.compress(tar_bytes(members)))
    padded = [{"bytes": image + bytes(30_000), "path": "x"} for image in images]
    columns = {"image": padded, "label": pa.array(list(map(str, range(23)))).dictionary_encode()}
    write_table(folder / "file.arrow", columns)
    write_table(folder / "stream.arrow", columns, form="stream")
    write_table(folder / "packed.arrow", columns, compression="zstd")
    write_table(folder / "x.parquet", columns)
    videos = np.random.default_rng(0).integers(0, 256, (3, 9, 60, 60, 3), np.uint8)
    write_videos(folder / "videos.arrow", list(videos), label=range(3))
    write_videos(folder / "packed videos.arrow", list(videos), label=range(3), compression="lz4")


@pytest.fixture(scope="module")
def local(photos, tmp_path_factory):
    write_all(photos, folder := tmp_path_factory.mktemp("formats"))
    return folder


@pytest.fixture
def proxy(bucket):
    with DelayingProxy(bucket.port) as running:
        bucket.reach_by(running.port)
        yield running


def epoch(source, **options):
    with hr.Loader(source, STEPS, batch_size=6, shuffle=True, **options) as loader:
        return list(loader)


def assert_same(remote, near):
    ours, theirs = epoch(remote), epoch(near)
    for name in theirs[0]:
        assert_array_equal(joined(ours, name), joined(theirs, name))
    assert remote.classes == near.classes
    assert_array_equal(remote.column("label"), near.column("label"))


SOURCES = {
    "photos": hr.Folder,
    "list.csv": hr.CSV,
    "records": hr.TFRecord,
    "records/train-0000[01]*": hr.TFRecord,
    "records.gz": hr.TFRecord,
    "0.tar": hr.WebDataset,
    "1.tar": hr.WebDataset,
    "{0..1}.tar": hr.WebDataset,
    "file.arrow": hr.Arrow,
    "stream.arrow": hr.Arrow,
    "packed.arrow": hr.Arrow,
    "**/*.parquet": hr.Parquet,
    "videos.arrow": hr.ArrowClips,
    "packed videos.arrow": hr.ArrowClips,
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_what_it_gives_from_a_disk(name, local, bucket):
    remote = SOURCES[name](f"{bucket.upload(local)}/{name}")
    assert_same(pickle.loads(pickle.dumps(remote)), SOURCES[name](local / name))


@pytest.mark.parametrize("name", ["list.csv", "{0..1}.tar", "stream.arrow", "x.parquet"])
def test_http(name, local, bucket):
    bucket.upload(local)
    remote = SOURCES.get(name, hr.Parquet)(f"http://{HOST}:{bucket.port}/{bucket.folder}/{name}")
    assert_same(remote, SOURCES.get(name, hr.Parquet)(local / name))


def test_gs_through_the_xml_interface_that_it_shares_with_s3(local, bucket, monkeypatch):
    bucket.upload(local)
    account = {"gcs_base_url": f"http://{HOST}:{bucket.port}", "disable_oauth": True}
    dummies = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account | dummies))
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    assert_same(hr.WebDataset(f"gs://{bucket.folder}/0.tar"), hr.WebDataset(local / "0.tar"))


def test_urls_that_the_server_has_presigned(local, bucket, tmp_path):
    bucket.upload(local)
    url = obstore.sign(bucket.store, "GET", "0.tar", timedelta(minutes=5))
    assert "%2F" in url
    assert_same(hr.WebDataset(url), hr.WebDataset(local / "0.tar"))
    with pytest.raises(hr.SourceError, match=r"0\.tar\?\.\.\.: the server answers 403"):
        hr.WebDataset(url.replace("Expires=300", "Expires=301"))


def test_a_folder_of_over_a_thousand_keys_with_odd_names(bucket, tmp_path):
    names = [f"{'ab'[n % 2]}/{'deep/' * (n % 3)}{n}.jpg" for n in range(2100)]
    names += ["a b/x+y %20#?.JPG", "a-/Bär.png", "a/.hidden.jpg", "a/notes.txt", "__MACOSX/x.jpg"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    remote, near = hr.Folder(bucket.upload(tmp_path) + "/"), hr.Folder(tmp_path)
    batch = hr.Loader(remote, batch_size=3000).peek()
    assert list(map(bytes, batch["image"])) == [sample["image"] for sample in near]
    assert (remote.classes, batch["label"].tolist()) == (near.classes, list(near.column("label")))


def test_masks_and_a_local_manifest_of_urls(photos, bucket, tmp_path):
    image = encode(np.zeros((9, 9, 3), np.uint8))
    url = bucket.put({"i/0.jpg": image, "m/0.png": encode(np.full((9, 9), 5, np.uint8), "PNG")})
    (tmp_path / "x.csv").write_text(f"image,mask\n{url}/i/0.jpg,{url}/m/0.png\n")
    for source in (hr.Folder(f"{url}/i", masks=f"{url}/m"), hr.CSV(tmp_path / "x.csv")):
        batch = hr.Loader(source, [hr.Decode(masks=["mask"])], batch_size=1).peek()
        assert_array_equal(batch["mask"], np.full((1, 9, 9), 5))


def test_opening_arrow_leaves_the_images_where_they_are(bucket, proxy, tmp_path, rng):
    path = write_table(tmp_path / "x.arrow", {"image": [rng.bytes(500_000) for _ in range(20)]})
    assert len(hr.Arrow(bucket.upload(tmp_path))) == 20
    assert proxy.bytes_from_target < path.stat().st_size / 10


def test_dropped_connections_lose_nothing(bucket, proxy, rng):
    images = [rng.bytes(200_000) for _ in range(120)]
    url = bucket.put({"x.tar": tar_bytes({f"{n}.jpg": data for n, data in enumerate(images)})})
    loader = hr.Loader(hr.WebDataset(url), batch_size=4, shuffle=True)
    proxy.round_trip = 0.02
    for step, batch in enumerate(loader):
        assert list(map(bytes, batch["image"])) == [images[n] for n in batch["_index"]]
        if step % 6 == 0:
            proxy.drop_connections()
    assert step == 29


def test_the_window_grows_to_cover_the_latency(bucket, proxy):
    url = bucket.put({"x.tar": tar_bytes({f"{n}.jpg": b"x" for n in range(400)})})
    loader = hr.Loader(hr.WebDataset(url), batch_size=20)
    proxy.round_trip = 0.1
    assert len(joined(loader, "_index")) == 400
    assert loader._executor.running.reader.window.size >= 32
    assert loader.stats().io == "requests"


def test_a_store_that_stays_away_is_no_samples_fault(local, bucket, proxy, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0.2)
    source = hr.Folder(f"{bucket.upload(local)}/photos")
    proxy.close()
    with pytest.raises(hr.SourceError, match=r"can't read s3://.*\.jpg"):
        epoch(source, on_error="skip")


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("photos", "photos/class0/00.jpg"),
        ("0.tar", "0.tar"),
        ("file.arrow", "file.arrow"),
        ("**/*.parquet", "x.parquet"),
        ("records", "records/train-00001-of-00003"),
    ],
)
@pytest.mark.parametrize("change", [lambda data: data[:-1] + b"?", lambda data: data[:10]])
def test_an_object_that_changes_is_an_error_also_when_skipping(
    name, changed, change, local, bucket
):
    source = SOURCES[name](f"{bucket.upload(local)}/{name}")
    bucket.put({changed: change((local / changed).read_bytes())})
    with pytest.raises(hr.SourceError, match=f"{changed} has changed since the source was opened"):
        epoch(source, on_error="skip")


def test_what_is_missing_or_forbidden_is_named(local, bucket, monkeypatch):
    source = hr.CSV(f"{bucket.upload(local)}/list.csv")
    bucket.store.delete("photos/class0/03.jpg")
    with pytest.raises(hr.SampleError, match=r"photos/class0/03\.jpg.*No such object"):
        epoch(source)
    with pytest.raises(hr.SourceError, match=r"no such file.*s3://.*/2\.tar"):
        hr.WebDataset(bucket.url + "/{0..2}.tar")
    with pytest.raises(hr.SourceError, match=r"no images in s3://.*/fotos"):
        hr.Folder(bucket.url + "/fotos")
    with pytest.raises(hr.SourceError, match="can't be listed: name its files"):
        hr.Folder(f"http://{HOST}:{bucket.port}/{bucket.folder}")
    with pytest.raises(ValueError, match=r"may start with s3:// or gs://"):
        hr.Folder("ftp://x/y")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(hr.SourceError, match=r"can't read s3://.*403"):
        hr.Folder(bucket.url)


def test_kept_downloads_are_used_within_the_limit(local, bucket, proxy, cache, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DOWNLOADS", "1")
    url = f"{bucket.upload(local)}/0.tar"
    expected = joined(epoch(hr.WebDataset(url)), "image")
    source, before = hr.WebDataset(url), proxy.bytes_from_target
    assert_array_equal(joined(epoch(source), "image"), expected)
    assert proxy.bytes_from_target == before

    monkeypatch.setenv("HEADRACE_CACHE", str(small := cache / "small"))
    monkeypatch.setenv("HEADRACE_CACHE_GB", "0.00005")
    assert_array_equal(joined(epoch(hr.WebDataset(url)), "image"), expected)
    assert 0 < sum(path.stat().st_size for path in small.glob("*") if path.is_file()) <= 50_000


def test_a_kept_download_of_an_older_object_is_not_used(bucket, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DOWNLOADS", "1")
    for data in (b"old", b"new"):
        url = bucket.put({"x.jpg": data, "list.csv": b"image\nx.jpg\n"})
        assert hr.Folder(url)[0]["image"] == hr.CSV(f"{url}/list.csv")[0]["image"] == data


def test_a_forked_process_is_refused_rather_than_left_hanging(bucket):
    program = (
        f"import os, headrace as hr\nsource = hr.Folder({bucket.put({'x.jpg': b'x'})!r})\n"
        "os.wait() if os.fork() else source[0]"
    )
    assert 'start processes with the "spawn" method' in run_python("-c", program)
