"""A range whose reply breaks off is resumed at its byte."""

import random
import threading

import pytest

import headrace as hr
from headrace._io import retry
from headrace._io.stores import failures
from headrace._io.stores.client import Client

from web_server import DROPS_AFTER

DATA = random.Random(0).randbytes(100_000)


@pytest.fixture(params=["http", "s3"])
def url(request, web, as_s3):
    web.files["b/x"] = DATA
    return f"{web.url}/b/x" if request.param == "http" else "s3://b/x"


@pytest.fixture(params=["read", "read_pieces"])
def read(request, url):
    client = Client()
    if request.param == "read":
        return lambda span: client.read(url, span)
    return lambda span: b"".join(client.read_pieces(url, span))


def starts(web):
    return [int(request.headers["Range"][6:].partition("-")[0]) for request in web.requests]


@pytest.mark.parametrize("fault", [None, "chunked"])
def test_ranges_within_and_past_the_end(fault, read, web):
    web.fault = lambda request: fault
    for offset, size in (7, 50_000), (99_000, 5000), (5, 0), (0, 1 << 20):
        assert read((offset, size)) == DATA[offset : offset + size]


def test_the_next_request_starts_where_the_bytes_stopped(read, web):
    web.fail(2, "drop")
    assert read((10, 50_000)) == DATA[10:50_010]
    assert starts(web) == [10, 10 + DROPS_AFTER, 10 + 2 * DROPS_AFTER]


@pytest.mark.parametrize("fault", ["drop", "reset"])
def test_progress_needs_no_time_for_retries(fault, read, web, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0 if fault == "drop" else 60)
    monkeypatch.setattr(retry, "_LONGEST_PAUSE", 0.01)
    web.fault = lambda request: fault
    assert read((0, 60_000)) == DATA[:60_000]
    web.requests.clear()
    assert read((60_000, 40_000)) == DATA[60_000:]
    assert starts(web) == sorted(starts(web))


def test_the_rest_never_comes_from_another_version(read, web):
    def drop_then_change(request):
        if len(web.requests) == 2:
            return "drop"
        web.files["b/x"] = DATA[::-1]
        return None

    read((0, 1))
    web.fault = drop_then_change
    with pytest.raises(hr.SourceError, match="has changed"):
        read((0, 50_000))


def test_a_slow_trickle_can_be_cancelled(read, web):
    cancelled = threading.Event()
    web.fault = lambda request: cancelled.set() or "drop"
    with retry.cancelled_by(cancelled), pytest.raises(hr.SourceError, match="cancelled"):
        read((0, 100_000))
    assert len(web.requests) < 10
