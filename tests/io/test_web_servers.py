"""URLs reach the server as given, and whatever a web server may answer is understood."""

import base64
import gzip
import itertools
import os
import random
import ssl
import threading
import traceback

import numpy as np
import pyarrow as pa
import pytest
import trustme
from numpy.testing import assert_array_equal

import headrace as hr
from headrace._cli.opening import open_source
from headrace._io.stores import connections, failures
from headrace._io.stores.client import Client

from delaying_proxy import HOST
from support import encode, joined, run_python
from writers import tar_bytes, write_samples, write_table

QUERY = "?Key=a%2Fb%2f%7E+[1]|~*&Name=x/./y.csv&Signature=SECRET/"
IMAGES = [b"image %d" % n * 300 for n in range(6)]
TAR = tar_bytes({f"{n}.jpg": image for n, image in enumerate(IMAGES)})


def manifest(folder, urls):
    rows = "".join(f'"{url}",{n}\n' for n, url in enumerate(urls))
    (folder / "list.csv").write_text(f"image,label\n{rows}")
    return hr.CSV(folder / "list.csv")


def images(source):
    return [bytes(image) for batch in hr.Loader(source, batch_size=4) for image in batch["image"]]


def only_signed_gets(name):
    return lambda request: None if (request.method, request.path) == ("GET", name) else 403


@pytest.mark.parametrize("kind", ["tar", "tar.gz", "tfrecord", "arrow", "parquet"])
def test_a_presigned_shard(kind, web, tmp_path):
    source, data = {
        "tar": (hr.WebDataset, TAR),
        "tar.gz": (hr.WebDataset, gzip.compress(TAR)),
        "tfrecord": (hr.TFRecord, write_samples(tmp_path, [{"image": x} for x in IMAGES], 1)[0]),
        "arrow": (hr.Arrow, write_table(tmp_path / "x.arrow", {"image": IMAGES})),
        "parquet": (hr.Parquet, write_table(tmp_path / "x.parquet", {"image": IMAGES})),
    }[kind]
    web.files[f"a/b.{kind}"] = data if isinstance(data, bytes) else data.read_bytes()
    web.fault = only_signed_gets(target := f"/a%2Fb.{kind}{QUERY}")
    opened = source(web.url + target)
    assert type(open_source(web.url + target, None, None)) is source
    assert images(opened) == IMAGES
    assert "SECRET" not in repr(opened) + opened.sample_name(0)

    with pytest.raises(hr.SourceError, match=rf"b\.{kind}\?\.\.\.: .*403 Forbidden") as raised:
        source(f"{web.url}{target}x")
    assert "SECRET" not in "".join(traceback.format_exception(raised.value))


def test_a_shard_that_is_signed_anew_is_not_indexed_anew(web):
    web.files["x.tar"] = TAR
    hr.WebDataset(f"{web.url}/x.tar?v=1&X-Amz-Signature=1")
    for query, downloads in (("v=1&X-Amz-Signature=2", False), ("v=2&X-Amz-Signature=2", True)):
        web.requests.clear()
        hr.WebDataset(f"{web.url}/x.tar?{query}")
        ranges = [request.headers["Range"] for request in web.requests]
        assert (f"bytes=0-{len(TAR) - 1}" in ranges) == downloads


def test_a_presigned_manifest_with_its_images_and_masks(web):
    mask = encode(np.full((9, 9), 5, np.uint8), "PNG")
    rows = f'image,mask\n"{web.url}/i.jpg{QUERY}","{web.url}/m.png{QUERY}"\n'
    web.files = {"l.csv": rows.encode(), "i.jpg": encode(np.zeros((9, 9, 3), "u1")), "m.png": mask}
    source = open_source(f"{web.url}/l.csv{QUERY}", None, None)
    batch = hr.Loader(source, [hr.Decode(masks=["mask"])], batch_size=1).peek()
    assert_array_equal(batch["mask"], np.full((1, 9, 9), 5))
    assert set(web.targets) == {f"/{name}{QUERY}" for name in web.files}


@pytest.mark.parametrize("query", ["", QUERY])
def test_relative_names_below_a_web_root(query, web, tmp_path):
    names = ["a #1.jpg", "b.jpg?own", f"{web.url}/c.jpg", "d.jpg"]
    web.files = {"r/a #1.jpg": b"a", "r/b.jpg": b"b", "c.jpg": b"c"}
    (tmp_path / "list.csv").write_text("image,n\n" + "".join(f"{name},1\n" for name in names))
    source = hr.CSV(tmp_path / "list.csv", root=f"{web.url}/r{query}")
    assert [source[n]["image"] for n in range(3)] == [b"a", b"b", b"c"]
    assert web.targets == [f"/r/a%20%231.jpg{query}", "/r/b.jpg?own", "/c.jpg"]
    with pytest.raises(hr.SampleError, match=r"line 5: .*/r/d\.jpg(\?\.\.\.)?: No such object"):
        source[3]


def test_no_signature_of_a_tables_link_is_shown(web, tmp_path):
    links = [{"bytes": None, "path": f"{web.url}/{name}.jpg{QUERY}"} for name in "ab"]
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    web.files["a.jpg"] = b"a"
    source = hr.Parquet(write_table(tmp_path / "x.parquet", {"image": pa.array(links, kind)}))
    assert bytes(source[0]["image"]) == b"a"
    with pytest.raises(hr.SampleError, match="No such object") as raised:
        source[1]
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/a b/ä.jpg?c d", "/a%20b/%C3%A4.jpg?c%20d"),
        ("/100%.jpg", "/100%25.jpg"),
        ("/a//b/", "/a//b/"),
        ("/a/./b/../.c.jpg#top", "/a/.c.jpg"),
        ("/a.jpg?", "/a.jpg?"),
        ("?id=1", "/?id=1"),
        ("/a\r\nHost: b", "/a%0D%0AHost:%20b"),
    ],
)
def test_only_what_cannot_be_sent_is_respelled(given, sent, web):
    web.fault = lambda request: (200, {}, b"x")
    assert Client().read(web.url + given) == b"x"
    assert web.targets == [sent]


def test_any_target_and_any_reply_end_in_data_or_an_error(web, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0)
    rng, data = random.Random(0), bytes(range(100))
    words = [*"/?#%&=@:.\\ \t\0é\udcff[", "..", "%2F", "a"]
    ranges = ["", "bytes 10-19/100", "bytes 0-9/100", "bytes 10-19/*", "bytes 10-19/" + "9" * 5000]
    answered = 0
    for _ in range(250):
        text = "/" + "".join(rng.choices(words, k=6))
        headers = {"Content-Range": rng.choice(ranges), "Location": rng.choice(["/", "x:", ""])}
        reply = (
            rng.choice([200, 204, 206, 206, 302, 416, 999]),
            headers,
            data[10 : rng.choice([15, 20])],
        )
        web.fault = lambda request, reply=reply: reply
        try:
            assert Client().read(web.url + text, (10, 10)) == data[10:20]
            answered += 1
        except hr.SourceError:
            pass
    assert answered


def test_a_login_in_a_url_is_sent_to_its_host_alone_and_not_shown(web, web_servers):
    other = web_servers()
    web.fault = lambda request: (302, {"Location": f"{other.url}/x.tar"}, b"")
    with pytest.raises(hr.SourceError, match=f"no such file.*{web.url}/x.tar"):
        hr.WebDataset(web.url.replace("//", "//ann:p%40ss@") + "/x.tar")
    assert web.requests[0].headers["Authorization"][6:] == base64.b64encode(b"ann:p@ss").decode()
    assert "Authorization" not in other.requests[0].headers


def test_redirects_are_followed_with_their_ranges(web, web_servers):
    (other := web_servers()).files["ä.tar"] = TAR
    other.fault = only_signed_gets(f"/%C3%A4.tar{QUERY}")
    location = f"{other.url}/ä.tar{QUERY}".encode().decode("latin-1")
    web.fault = lambda r: (307, {"Location": location if r.path == "/next" else "next"}, b"")
    assert images(hr.WebDataset(f"{web.url}/x.tar")) == IMAGES


def test_chunked_replies(web):
    rows = "".join(f"{n}.jpg\n" for n in range(6))
    web.files = {f"{n}.jpg": image for n, image in enumerate(IMAGES)}
    web.files |= {"x.tar": TAR, "list.csv": f"image\n{rows}".encode()}
    web.fault = lambda request: "chunked"
    assert images(hr.CSV(f"{web.url}/list.csv")) == IMAGES
    assert images(hr.WebDataset(f"{web.url}/x.tar")) == IMAGES


def test_a_server_without_ranges_is_refused_at_once(web):
    web.files["x.tar"], web.fault = TAR, lambda request: "whole"
    with pytest.raises(hr.SourceError, match=r"x\.tar: its server doesn't serve ranges"):
        hr.WebDataset(f"{web.url}/x.tar")
    assert web.targets.count("/x.tar") == 2


def test_an_image_over_the_limit_is_not_downloaded(web, tmp_path):
    web.fault = lambda request: (200, {"Content-Length": 5 << 30}, b"")
    with pytest.raises(hr.SampleError, match="larger than the limit of 4,294,967,296 bytes"):
        manifest(tmp_path, [f"{web.url}/a.jpg"])[0]


def test_a_whole_image_is_known_by_its_content(web, tmp_path):
    source = manifest(tmp_path, [f"{web.url}/a.jpg"])
    web.fault = lambda request: (200, {"ETag": f'"{len(web.requests)}"'}, b"same")
    assert source[0]["image"] == source[0]["image"] == b"same"
    web.fault = lambda request: (200, {"ETag": '"1"'}, b"else")
    with pytest.raises(hr.SourceError, match=r"a\.jpg has changed"):
        source[0]


@pytest.mark.parametrize("by_connection", [False, True])
def test_replicas_that_each_have_their_own_tag(by_connection, web):
    versions, turns, replicas = {"a": TAR, "b": TAR, "c": TAR}, itertools.cycle("abc"), {}

    def serve(request):
        if request.path != "/x.tar":
            return 404
        tag = next(turns)
        if by_connection:  # each has its own thread
            tag = replicas.setdefault(threading.current_thread(), tag)
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        headers = {"ETag": tag, "Content-Range": f"bytes {first}-{last}/{len(TAR)}"}
        return 206, headers, versions[tag][first : last + 1]

    web.fault = serve
    source = hr.WebDataset(f"{web.url}/x.tar")
    assert images(source) == IMAGES
    versions["b"] = versions["c"] = TAR.replace(b"image", b"other")  # an update is spreading
    assert images(source) == IMAGES
    versions["d"], turns = versions["b"], itertools.repeat("d")
    replicas.clear()
    with pytest.raises(hr.SourceError, match=r"x\.tar has changed"):
        source[0]


def test_urls_share_connections_and_few_are_kept(web_servers, tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 2)
    servers = [web_servers() for _ in range(3)]
    for server in servers:
        server.files["a.jpg"] = b"x"
    visits = [*servers, servers[2], servers[0]]
    list(manifest(tmp_path, [f"{server.url}/a.jpg?{n}" for server in visits for n in range(9)]))
    assert [server.connections for server in servers] == [2, 1, 1]


def test_masks_that_a_list_names_share_a_connection(web):
    web.files["m.png"] = encode(np.full((4, 4), 5, np.uint8), "PNG")
    samples = [
        {"image": np.zeros((4, 4, 3), "u1"), "mask": f"{web.url}/m.png?{n}"} for n in range(9)
    ]
    loader = hr.Loader(samples, [hr.Decode(masks=["mask"])], batch_size=3, threads=1)
    assert_array_equal(joined(loader, "mask"), np.full((9, 4, 4), 5))
    assert web.connections == 1


def test_a_connection_that_the_server_has_closed_is_no_failure(web, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0)
    web.files["empty"], web.fault, client = b"", lambda request: "cut", Client()
    assert [client.read(f"{web.url}/empty") for _ in range(3)] == [b""] * 3


def test_https_trusts_only_a_known_authority(web_servers, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    (web := web_servers(tls=context)).files["x.tar"] = TAR
    with pytest.raises(hr.SourceError, match=r"can't read https://.*certificate.*SSL_CERT_FILE"):
        hr.WebDataset(f"{web.url}/x.tar")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert images(hr.WebDataset(f"{web.url}/x.tar")) == IMAGES


def test_the_environments_proxy_is_used(web, web_servers, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0)
    proxy = web_servers()
    proxy.files["a"], web.files["a"] = b"by proxy", b"directly"
    monkeypatch.setenv("no_proxy", "")
    for scheme in ("http", "https"):
        monkeypatch.setenv(f"{scheme}_proxy", proxy.url.replace("//", "//ann:secret@"))
    assert Client().read(f"{web.url}/a{QUERY}") == b"by proxy"
    with pytest.raises(hr.SourceError, match="Tunnel connection failed: 404"):
        Client().read(web.url.replace("http", "https"))
    assert proxy.targets == [f"{web.url}/a{QUERY}", web.url.removeprefix("http://")]
    assert all(request.headers["Proxy-Authorization"] for request in proxy.requests)
    monkeypatch.setenv("no_proxy", HOST)
    assert Client().read(f"{web.url}/a") == b"directly"


def test_a_forked_process_opens_its_own_connection(web):
    web.files["x.tar"] = TAR
    program = (
        f"import os, headrace as hr\nsource = hr.WebDataset('{web.url}/x.tar')\n"
        "os.wait() if os.fork() else print(bytes(source[1]['image'][:7]))"
    )
    served_by = []  # each connection has its own thread
    web.fault = lambda request: served_by.append(threading.current_thread())
    assert run_python("-W", "ignore", "-c", program, env=os.environ) == "b'image 1'\n"
    assert served_by[-1] not in served_by[:-1]
