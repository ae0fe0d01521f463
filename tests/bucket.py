"""A folder in the test server's bucket, written with obstore alone."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import obstore
import pytest

import s3_server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    if not s3_server.find_program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(s3_server.MISSING)
    with s3_server.S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


def forget_cloud_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
        monkeypatch.delenv(name)
    for name in "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE":
        monkeypatch.setenv(name, os.devnull)


@pytest.fixture
def as_s3(web, monkeypatch):
    """Sends requests for s3:// to the web server, which can be told to misbehave."""
    forget_cloud_settings(monkeypatch)
    for name, value in s3_server.environment(web.server_port).items():
        monkeypatch.setenv(name, value)


class Bucket:
    def __init__(self, port, monkeypatch):
        self._monkeypatch, self.port = monkeypatch, port
        forget_cloud_settings(monkeypatch)
        self.reach_by(port)
        self.folder = f"{s3_server.BUCKET}/{uuid.uuid4().hex}"
        self.url = f"s3://{self.folder}"
        self.store = obstore.store.from_url(self.url, client_options={"allow_http": True})

    def reach_by(self, port):
        """For sources that are opened from now on."""
        for name, value in s3_server.environment(port).items():
            self._monkeypatch.setenv(name, value)

    def put(self, objects):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.store.put, objects, objects.values()))
        return self.url

    def upload(self, folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return self.put({str(path.relative_to(folder)): path.read_bytes() for path in files})


@pytest.fixture
def bucket(s3, monkeypatch):
    return Bucket(s3.port, monkeypatch)


@pytest.fixture(params=["disk", "store"])
def place(request, tmp_path):
    """Makes files on a disk or in the store, and returns their folder."""

    def make(*names, **contents):
        files = dict.fromkeys(names, b"data") | contents
        if request.param == "store":
            return request.getfixturevalue("bucket").put(files)
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return str(tmp_path)

    return make
