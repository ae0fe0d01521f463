import os
from pathlib import Path

import numpy as np
import pytest

from headrace import _native

from support import encode, picture

LEVELS = _native.supported_levels()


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
def photos(tmp_path_factory):
    """23 images of different sizes in three classes. Two of them go through Pillow."""
    root = tmp_path_factory.mktemp("photos")
    rng = np.random.default_rng(1)
    for n in range(23):
        pixels = picture(rng, *rng.integers(40, 160, 2))
        data = encode(pixels, "PNG" if n == 4 else "JPEG", progressive=n == 9, subsampling=n % 3)
        (root / f"class{n % 3}").mkdir(exist_ok=True)
        (root / f"class{n % 3}" / f"{n:02}.jpg").write_bytes(data)
    return root
