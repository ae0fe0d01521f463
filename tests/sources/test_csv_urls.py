"""Manifests of URLs, on a web server that answers with the path that it was asked for."""

import http.server
import threading

import numpy as np
import pytest

import headrace as hr

from manifests import assert_batch, open_manifest


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.path)))
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def host():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


PATHS = ["/{}.png?key=a%2Fb&at=1", "/images/{}", "/get?id={}", "/{}.png?a=1;b=2", "/w_3,h_2/{}.png"]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("url\tlabel\n", "{}\t{}\n"),
        ("label,Adresse\n", '{1},"{0}"\n'),
        ("", '"{}",{}\n'),
        ("", "{} {}\n"),
    ],
)
def test_urls_are_passed_on_as_they_are(path, header, row, host, tmp_path):
    paths = [path.format(n) for n in range(3)]
    text = header + "".join(row.format(host + own, n) for n, own in enumerate(paths))
    source = open_manifest(tmp_path, text, ["0.png", "1.png"])
    assert_batch(source, paths, {"label": np.arange(3)})


@pytest.mark.parametrize("path", PATHS)
def test_urls_alone(path, host, tmp_path):
    paths = [path.format(n) for n in range(3)]
    assert_batch(open_manifest(tmp_path, "\n".join(host + own for own in paths)), paths, {})


@pytest.mark.parametrize("order", [1, -1])
def test_urls_among_paths_and_ids(order, host, tmp_path):
    cells = ["sub\\e.jpg", "a", f"{tmp_path}/a.jpg", f"{host}/17"][::order]
    source = open_manifest(tmp_path, "\n".join(cells), ["sub/e.jpg", "a.jpg"], header=False)
    assert_batch(source, ["sub/e.jpg", "a.jpg", "a.jpg", "/17"][::order], {})


def test_a_url_is_not_respelled(host, tmp_path):
    url = f"{host}/e\u0301.png?key=a\\b"
    source = open_manifest(tmp_path, f"sub\\e.jpg\n{url}\n", ["sub/e.jpg"])
    assert source._key(1) == url


def test_a_comma_that_may_be_part_of_the_query(host, tmp_path):
    text = f"{host}/a.png?size=3,2 7\n"
    with pytest.raises(hr.SourceError, match="part of the URLs: pass separator=' '"):
        open_manifest(tmp_path, text)
    source = open_manifest(tmp_path, text, separator=" ")
    assert_batch(source, ["/a.png?size=3,2"], {"label": np.array([7])})


def test_urls_of_images_beside_masks(host, tmp_path):
    source = open_manifest(tmp_path, f"url,mask\n{host}/17,a.jpg\n")
    assert_batch(source, ["/17"], {"mask": ["a.jpg"]})
