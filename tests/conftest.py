import os
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import _native

from cassandra_server import Server
from cassandra_tables import Database, require_java
from support import draw_photos

pytest_plugins = ["bucket", "delivery.cuda.fixtures", "table_forms", "web_server"]

LEVELS = _native.instruction_sets()


def pytest_report_header():
    return f"instruction sets that this processor runs: {', '.join(LEVELS)}"


@pytest.fixture(params=LEVELS)
def level(request, monkeypatch):
    monkeypatch.setenv("HEADRACE_SIMD", request.param)
    return request.param


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("HEADRACE_CACHE", str(folder))
    monkeypatch.delenv("HEADRACE_CACHE_GB", raising=False)
    monkeypatch.delenv("HEADRACE_CACHE_DOWNLOADS", raising=False)
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("HEADRACE_TEST_DATA")
    if not folder:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("set HEADRACE_TEST_DATA to the folder of public test files")
    assert Path(folder, "imagenet").is_dir(), f"{folder} lacks the public test files"
    return Path(folder)


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    require_java()
    # With this log, a write may have 4 MiB.
    with Server(tmp_path_factory.mktemp("cassandra"), commitlog_segment_size="8MiB") as server:
        opened = Database(server)
        yield opened
        opened.cluster.shutdown()


@pytest.fixture(scope="session")
def photo_table(database, photos):
    """Row n has the n-th of `photos`, the label n, and a name."""
    rows = [(sample["image"], n, f"name {n}") for n, sample in enumerate(hr.Folder(photos))]
    return database.table({"data": "blob", "label": "int", "name": "text"}, rows)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return draw_photos(tmp_path_factory.mktemp("photos"))
