"""Outages, refusals and dead links. A web server that misbehaves also stands in for S3."""

import contextlib
import gc
import gzip
import json
import threading
import time
import zlib
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest

import headrace as hr
from headrace._io import retry, window
from headrace._io.stores import failures, waiters

from support import encode, wait_for
from writers import tar_bytes, write_samples

IMAGES = [b"image %d" % n * 300 for n in range(12)]
TAR = tar_bytes({f"{n}.jpg": image for n, image in enumerate(IMAGES)})


@pytest.fixture
def clock(monkeypatch):
    """Pauses between retries take no time, but move this clock."""

    def is_quiet():
        if busy := waiters._waiters()._unfinished:
            gc.collect()  # which closes the loaders of earlier tests
        return not busy

    with monkeypatch.context() as impatient:  # earlier tests' requests would move it too
        impatient.setattr(failures, "RETRY_SECONDS", 0)
        assert wait_for(is_quiet, 60)
    clock = SimpleNamespace(now=1000.0)

    # Threads that earlier tests have left may start retrying at any moment. They keep real time.
    left = {own for own in threading.enumerate() if own.name != "headrace-request"}
    left.remove(threading.current_thread())

    def sleep(seconds):
        if threading.current_thread() in left:
            time.sleep(seconds)
        else:
            clock.now += max(seconds, 1e-6)

    def monotonic():
        if threading.current_thread() in left:
            return time.monotonic()
        clock.now += 1e-6
        return clock.now

    monkeypatch.setattr(retry, "time", SimpleNamespace(monotonic=monotonic, sleep=sleep))
    monkeypatch.setattr(failures, "monotonic", monotonic)
    return clock


@pytest.fixture(params=["http", "s3"])
def root(request, web, as_s3):
    """Where the files that `web` has below "b" lie."""
    web.files |= {"b/x.tar": TAR} | {f"b/{n}.jpg": IMAGES[n % 12] for n in range(700)}
    return f"{web.url}/b" if request.param == "http" else "s3://b"


def manifest(folder, urls):
    rows = "".join(f"{url},{n}\n" for n, url in enumerate(urls))
    (folder / "list.csv").write_text(f"image,label\n{rows}")
    return hr.CSV(folder / "list.csv")


def numbered(folder, root, count):
    return manifest(folder, [f"{root}/{n}.jpg" for n in range(count)])


def skipping(source, batch_size=4):
    return hr.Loader(source, batch_size=batch_size, on_error="skip")


def skipped(loader):
    """Checks the images of an epoch, and gives the errors by index."""
    valid = []
    for batch in loader:
        for index, image, ok in zip(batch["_index"], batch["image"], batch["_valid"], strict=True):
            assert bytes(image) == IMAGES[index % 12]
            valid += [index] * bool(ok)
    errors = {error.index: str(error) for error in loader.errors}
    assert sorted([*valid, *errors]) == list(range(max([*valid, *errors]) + 1))
    return errors


def number(request):
    return int(request.path.split("/")[-1].split(".")[0])


def s3_error(status, code, message=""):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message><Token>SECRET</Token></Error>"
    return status, {}, body.encode()


@pytest.mark.parametrize("fault", [503, 500, 429, "cut", "short"])
def test_failures_are_retried_for_a_minute(fault, root, web, clock, caplog):
    source, start = hr.WebDataset(f"{root}/x.tar"), clock.now
    web.fault = lambda request: fault if clock.now < start + 59 else None
    assert bytes(source[1]["image"]) == IMAGES[1]
    assert caplog.text.count("is failing, and is retried") == 1

    web.fault, start = lambda request: fault, clock.now
    web.requests.clear()
    with pytest.raises(hr.SourceError, match=r"can't read .*x\.tar, after 60 seconds"):
        source[2]
    assert 60 <= clock.now - start < 61
    assert len(web.requests) < 70


@pytest.mark.parametrize("fault", [503, "cut"])
def test_opening_is_retried(fault, root, web, clock):
    web.files["b/list.csv"] = b"image\n0.jpg\n1.jpg\n"
    web.fail(25, fault)
    assert len(hr.WebDataset(f"{root}/x.tar")) == 12
    web.fail(25, fault)
    assert len(hr.CSV(f"{root}/list.csv")) == 2


def test_an_outage_is_not_taken_for_ids_that_have_no_files(web, as_s3, clock, tmp_path):
    (tmp_path / "list.csv").write_text("image,label\n17,0\n18,1\n")
    web.fault = lambda request: 503
    with pytest.raises(hr.SourceError, match="after 60 seconds of failures"):
        hr.CSV(tmp_path / "list.csv", root="s3://b")


def test_one_outage_takes_one_minute_and_the_next_gets_its_own(root, web, clock, tmp_path):
    source, start = numbered(tmp_path, root, 12), clock.now
    web.fault = lambda request: 503
    for index in range(12):
        with pytest.raises(hr.SourceError, match="503 Service Unavailable"):
            source[index]
    assert clock.now - start < 61
    with pytest.raises(hr.SourceError, match="503 Service Unavailable"):
        list(skipping(source))
    clock.now += 600
    web.fail(20, 503)
    assert source[0]["image"] == IMAGES[0]


def test_closing_the_loader_ends_its_retries(root, web, monkeypatch):
    source, ended = hr.WebDataset(f"{root}/x.tar"), threading.Event()
    loader = hr.Loader(source, batch_size=1)
    under_way = source._client._failures.under_way
    loop = iter(loader)
    web.requests.clear()
    web.fault = lambda request: 503 if not request.headers["Range"].startswith("bytes=0") else None
    monkeypatch.setattr(failures, "RETRY_SECONDS", 3600)
    next(loop)
    assert wait_for(lambda: len(web.requests) > 12 and under_way)
    threading.Thread(target=lambda: (loader.close(), ended.set()), daemon=True).start()
    assert wait_for(lambda: ended.is_set() and not under_way)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 451])
def test_a_refused_image_is_one_samples_fault(status, root, web, tmp_path):
    source = numbered(tmp_path, root, 12)
    web.fault = lambda request: status if number(request) in (0, 7) else None
    errors = skipped(skipping(source))
    assert list(errors) == [0, 7]
    assert f"7.jpg: {'No such' if status == 404 else f'the server answers {status}'}" in errors[7]


@pytest.mark.parametrize("fault", [500, 503, "cut"])
@pytest.mark.parametrize("broken", [(0, 1), (7, 11)])
def test_an_image_that_always_fails_is_one_samples_fault(fault, broken, root, web, clock, tmp_path):
    source, start = numbered(tmp_path, root, 12), clock.now
    web.fault = lambda request: fault if number(request) in broken else None
    with pytest.raises(hr.SampleError, match="though it serves other samples"):
        source[broken[0]]
    assert 59 <= clock.now - start < 65
    assert tuple(skipped(skipping(source))) == broken
    assert clock.now - start < 100


def test_an_outage_after_a_broken_image_still_gets_its_minute(root, web, clock, tmp_path):
    source = numbered(tmp_path, root, 12)
    web.fault = lambda request: 500 if number(request) == 0 else None
    with pytest.raises(hr.SampleError):
        source[0]
    start = clock.now
    web.fault = lambda request: 500 if clock.now < start + 55 else None
    assert source[1]["image"] == IMAGES[1]
    web.fault = lambda request: 500
    with pytest.raises(hr.SourceError, match="after 60 seconds"):
        source[2]


def test_a_long_run_of_broken_images(root, web, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "_LONG_RUN", 5)
    source = numbered(tmp_path, root, 12)
    web.fault = lambda request: 500 if number(request) else None
    for index in range(1, 5):
        with pytest.raises(hr.SampleError):
            source[index]
    with pytest.raises(hr.SourceError, match=r"5 objects in a row can't be read.*500"):
        source[5]


def test_throttling_is_no_samples_fault(root, web, clock, tmp_path):
    web.fault = lambda request: 429 if number(request) == 1 else None
    with pytest.raises(hr.SourceError, match="429 Too Many Requests"):
        numbered(tmp_path, root, 12)[1]


def test_images_that_are_served_with_gzip(root, web, tmp_path, monkeypatch):
    def packed(request):
        data = gzip.compress(IMAGES[n := number(request)], mtime=len(web.requests))
        headers = {"Content-Encoding": "gzip", "ETag": '"1"'}
        return 200, headers, {1: IMAGES[1], 2: data[:-9]}.get(n, data)

    source, web.fault = numbered(tmp_path, root, 12), packed
    for _ in range(2):
        errors = skipped(skipping(source))
        assert list(errors) == [2]
    assert "its gzip encoding is damaged" in errors[2]
    monkeypatch.setattr("headrace._io.stores.reply._MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(hr.SampleError, match="unpacks to over 1,000 bytes"):
        source[0]


def test_a_refused_mask_is_one_samples_fault(root, web):
    web.files["b/m.png"] = encode(np.zeros((4, 4), np.uint8), "PNG")
    web.fault = lambda request: None if "m.png" in request.path else 403
    samples = [{"image": np.zeros((4, 4, 3), "u1"), "mask": f"{root}/{n}.png"} for n in "mxm"]
    loader = hr.Loader(samples, [hr.Decode(masks=["mask"])], batch_size=3, on_error="skip")
    assert next(iter(loader))["_valid"].tolist() == [True, False, True]
    assert "x.png: the server answers 403" in str(loader.errors[0])


@pytest.mark.parametrize("status", [403, 410])
def test_a_refused_index_file_is_no_index(status, root, web, tmp_path):
    (path,) = write_samples(tmp_path, [{"image": image} for image in IMAGES], shards=1)
    web.files["b/x.tfrecord"] = path.read_bytes()
    web.fault = lambda request: None if request.path == "/b/x.tfrecord" else status
    assert skipped(skipping(hr.TFRecord(f"{root}/x.tfrecord"))) == {}


def test_a_refused_shard_is_no_samples_fault(root, web):
    source = hr.WebDataset(f"{root}/x.tar")
    web.fault = lambda request: 403
    with pytest.raises(hr.SourceError, match=r"x\.tar: the server answers 403"):
        list(skipping(source))


def test_expired_credentials_are_no_samples_fault(root, web, tmp_path):
    loader = skipping(numbered(tmp_path, root, 700))
    web.fault = lambda request: 403 if len(web.requests) > 20 else None
    with pytest.raises(hr.SourceError, match=r"objects in a row can't be read.*expired.*403"):
        list(loader)
    assert len(set(web.targets)) < 400


def test_refusals_count_once_each_and_until_a_success(root, web, tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "_LONG_RUN", 5)
    source = numbered(tmp_path, root, 30)
    web.fault = lambda request: None if (n := number(request)) == 0 else 403 if n < 20 else 404
    for index in [1, 2, 3, 4] * 3 + [0, 5, 6, 7, *range(20, 30), 8]:
        with pytest.raises(hr.SampleError) if index else contextlib.nullcontext():
            source[index]
    with pytest.raises(hr.SourceError, match="5 objects in a row"):
        source[9]


def test_masks_that_have_expired_beside_images_that_have_not(web, tmp_path, monkeypatch):
    monkeypatch.setattr(failures, "_LONG_RUN", 5)
    web.files["a.jpg"] = encode(np.zeros((4, 4, 3), np.uint8))
    web.fault = lambda request: 403 if "png" in request.path else None
    rows = "".join(f"{web.url}/a.jpg,{web.url}/{n}.png\n" for n in range(200))
    (tmp_path / "list.csv").write_text(f"image,mask\n{rows}")
    steps = [hr.Decode(masks=["mask"])]
    with pytest.raises(hr.SourceError, match="objects in a row"):
        list(hr.Loader(hr.CSV(tmp_path / "list.csv"), steps, batch_size=4, on_error="skip"))


def test_many_refusals_among_successes_are_skipped(root, web, tmp_path):
    web.fault = lambda request: 403 if number(request) % 2 else None
    assert len(skipped(skipping(numbered(tmp_path, root, 400), 100))) == 200


@pytest.mark.parametrize("most_requests", [4, window.MOST_REQUESTS])  # bad links fill the first
def test_a_manifest_of_scraped_urls(most_requests, web_servers, tmp_path, monkeypatch):
    monkeypatch.setattr(window, "MOST_REQUESTS", most_requests)
    monkeypatch.setattr(failures, "_BRIEF_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(failures, "RETRY_SECONDS", 3600)
    servers = [web_servers() for _ in range(12)]
    for n, server in enumerate(servers):
        server.files["a.jpg"] = IMAGES[n]
    servers[1].stop()
    servers[2].fault = lambda request: 502
    servers[3].fault = lambda request: (302, {"Location": "/a.jpg"}, b"")
    servers[4].fault = lambda request: (302, {"Location": "file:///a.jpg"}, b"")
    urls = [f"{server.url}/a.jpg" for server in servers]
    urls[5], urls[6] = "http://127.0.0.1:port/a.jpg", "http:///a.jpg"
    loader = skipping(manifest(tmp_path, urls * 2))
    reasons = ["stays away", "502", "more than 10 times", "something other", *["no valid URL"] * 2]
    errors = skipped(loader)
    assert [reasons[index % 12 - 1] in error for index, error in errors.items()] == [True] * 12

    servers[7].files["a.jpg"] = b"a placeholder"
    assert "has changed" in skipped(loader)[7]


def test_one_of_two_servers_gets_one_minute(web, web_servers, clock, tmp_path):
    web.files |= {f"{n}.jpg": image for n, image in enumerate(IMAGES)}
    (dead := web_servers()).stop()
    source = manifest(tmp_path, [f"{(web if n % 3 else dead).url}/{n}.jpg" for n in range(12)])
    start = clock.now
    with pytest.raises(hr.SampleError, match=r"its server stays away.*refused"):
        source[0]
    assert clock.now - start >= 60
    clock.now += 600
    assert list(skipped(skipping(source))) == [0, 3, 6, 9]
    assert clock.now - start < 661


def test_losing_the_network_is_no_samples_fault(web_servers, clock, tmp_path):
    servers = [web_servers() for _ in range(12)]
    source = manifest(tmp_path, [f"{server.url}/a.jpg" for server in servers])
    for server in servers:
        server.stop()
    with pytest.raises(hr.SourceError, match="failures on all servers"):
        list(skipping(source))


@pytest.mark.parametrize("source", [hr.Folder, hr.WebDataset, hr.CSV])
@pytest.mark.parametrize(
    "reply",
    [
        s3_error(301, "PermanentRedirect"),
        s3_error(400, "AuthorizationHeaderMalformed", "the region 'us-east-1' is wrong"),
    ],
)
def test_a_bucket_in_another_region(reply, source, web, as_s3):
    web.fault = lambda request: reply
    with pytest.raises(hr.SourceError, match=r"s3://b/x.*another region: set AWS_REGION"):
        source("s3://b/x")


def test_a_token_that_s3_calls_expired_is_not_skipped_once(web, as_s3, tmp_path):
    web.fault = lambda request: s3_error(400, "ExpiredToken", "It has expired.")
    with pytest.raises(hr.SourceError, match=r"400 Bad Request: ExpiredToken: It has expired\.$"):
        numbered(tmp_path, "s3://b", 1)[0]


def test_a_machine_without_credentials(web, as_s3, clock, monkeypatch):
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", web.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(hr.SourceError, match=r"no credentials.*AWS_SKIP_SIGNATURE=true"):
        hr.Folder("s3://b")


def listing(keys, request):
    """A page of S3's ListObjectsV2."""
    query = {name: values[0] for name, values in parse_qs(urlsplit(request.path).query).items()}
    after = query.get("continuation-token") or query.get("start-after", "")
    prefix = query.get("prefix", "")
    page = [key for key in keys if key > after and key.startswith(prefix)][:1000]
    deeper = [key for key in page if "delimiter" in query and "/" in key[len(prefix) :]]
    folders = sorted({key[: key.index("/", len(prefix)) + 1] for key in deeper})
    page = [key for key in page if key not in deeper]
    more = f"<NextContinuationToken>{page[-1]}</NextContinuationToken>" if page[999:] else ""
    entries = "".join(
        f"<Contents><Key>{key}</Key><Size>{len(data)}</Size><ETag>{zlib.crc32(data)}</ETag>"
        "<LastModified>2020-01-01T00:00:00Z</LastModified></Contents>"
        for key in page
        for data in [request.files.get(f"b/{key}", b"x")]
    )
    entries += "".join(f"<CommonPrefixes><Prefix>{f}</Prefix></CommonPrefixes>" for f in folders)
    return 200, {}, f"<ListBucketResult>{entries}{more}</ListBucketResult>".encode()


def test_a_listing_goes_on_where_it_failed(web, as_s3, clock):
    keys = sorted(f"a/{n:04}{'' if n % 1000 < 990 else '%ä'}.jpg" for n in range(2500))
    web.fault = lambda request: 503 if len(web.requests) % 10 else listing(keys, request)
    source = hr.Folder("s3://b")
    assert list(map(source._key, range(len(source)))) == keys
    assert web.targets[-1].endswith("start-after=a%2F1989.jpg")


@pytest.mark.parametrize("odd", ["d//notes.txt", "d/a//", "d/logs//x.txt", "d/a/../x", "d/a/x\t"])
def test_a_listing_passes_a_key_that_obstore_refuses(odd, web, as_s3):
    web.files = {"b/d/-x.tar": TAR, "b/d/a/-0.jpg": IMAGES[0], "b/d/z/1.jpg": IMAGES[1]}
    keys = sorted([odd, *(name[2:] for name in web.files)])
    web.fault = lambda request: listing(keys, request) if "list-type" in request.path else None
    source = hr.Folder("s3://b/d")
    assert (source.classes, [sample["image"] for sample in source]) == (["a", "z"], IMAGES[:2])
    assert len(hr.WebDataset("s3://b/d")) == len(hr.WebDataset("s3://b/d/**/*.tar")) == 12


def test_an_image_under_such_a_key_is_not_lost_or_mistaken(web, as_s3):
    web.files = {"b/a//0.jpg": IMAGES[0], "b/a/0.jpg": IMAGES[1]}
    keys = [name[2:] for name in web.files]
    web.fault = lambda request: listing(keys, request) if "list-type" in request.path else None
    source = hr.Folder("s3://b")
    assert source[0]["image"] == IMAGES[1]
    with pytest.raises(hr.SampleError, match=r"the key 'a//0\.jpg' has an empty part.*rename it"):
        source[1]


def test_chunked_replies_from_a_bucket(root, web, tmp_path):
    web.fault = lambda request: "chunked"
    assert skipped(skipping(hr.WebDataset(f"{root}/x.tar"))) == {}
    assert skipped(skipping(numbered(tmp_path, root, 12))) == {}


def test_googles_listing_passes_a_key_with_two_slashes(web, as_s3, monkeypatch):
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    keys = ["a/0.jpg", "logs//x.txt", "z/1.jpg"]
    items = {"items": [{"bucket": "b", "name": key, "size": "1"} for key in keys]}
    as_json = 200, {}, json.dumps(items).encode()
    web.fault = lambda r: as_json if r.path.startswith("/storage/v1/") else listing(keys, r)
    assert hr.Folder("gs://b").classes == ["a", "z"]
