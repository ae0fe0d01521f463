"""Latency and outages."""

import contextlib
import pickle
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from cassandra_tables import assert_each_sample_once, connections
from delaying_proxy import DelayingProxy
from support import joined, wait_for

ROW_BYTES = 20_000
MOST_REPLY_BYTES = ROW_BYTES + 100  # with the label, and the columns' names and types


@pytest.fixture(scope="module")
def table(database):
    rows = [(bytes([n % 256]) * ROW_BYTES, n) for n in range(600)]
    return database.table({"data": "blob", "label": "int"}, rows)


@pytest.fixture
def proxy(database):
    with DelayingProxy(database.port) as opened:
        yield opened


def test_the_window_grows_with_the_latency_and_the_order_stays(database, table, proxy):
    near, far = (
        hr.Loader(database.open(table, port=port), batch_size=4, shuffle=True, prefetch=0)
        for port in (database.port, proxy.port)
    )
    proxy.round_trip = 0.2
    assert_array_equal(joined(far, "label"), joined(near, "label"))
    assert far._executor.running.reader.window.size >= 64
    assert proxy.bytes_from_target > 600 * ROW_BYTES
    stats = far.stats()
    assert (stats.io, stats.read_ahead) == ("requests", 600)
    assert 600 * ROW_BYTES <= stats.bytes <= 600 * MOST_REPLY_BYTES
    assert "Bottleneck: the server" in str(stats)


@pytest.mark.parametrize("rows", [0.01, 10])
def test_reading_ahead_keeps_to_its_budget(rows, database, table, proxy):
    source = database.open(table, port=proxy.port, read_ahead_bytes=int(rows * MOST_REPLY_BYTES))
    loader = hr.Loader(source, batch_size=4, prefetch=0, threads=1)
    proxy.round_trip = 0.02
    ahead = [loader.stats().read_ahead - 4 * n for n, _ in zip(range(1, 30), loader, strict=False)]
    assert max(ahead) <= max(rows, 1)
    loop = iter(loader)
    before = loader.stats().read_ahead
    next(loop)
    assert wait_for(lambda: loader.stats().read_ahead >= before + 4 + max(rows, 1))


def small_loader(source):
    return hr.Loader(source, batch_size=10, shuffle=True, on_error="skip")


def test_dropped_connections(database, table, proxy):
    source = database.open(table, port=proxy.port, read_ahead_bytes=20 * ROW_BYTES)
    assert_each_sample_once(small_loader(source), lambda n: n % 15 or proxy.drop_connections())


def test_timeouts(database, table, proxy):
    source = database.open(table, port=proxy.port, timeout=2, read_ahead_bytes=20 * ROW_BYTES)

    def stall(batches):
        if batches == 5:
            proxy.round_trip = 5
            threading.Timer(1, setattr, (proxy, "round_trip", 0)).start()

    assert_each_sample_once(small_loader(source), stall)


def test_an_outage_is_never_skipped(database, table, proxy):
    source = database.open(table, port=proxy.port, retry_seconds=1, read_ahead_bytes=ROW_BYTES)
    loader = small_loader(source)
    with pytest.raises(hr.SourceError, match="still failing after retry_seconds=1"):
        assert_each_sample_once(loader, lambda n: proxy.close())
    assert not loader.errors
    resumed = small_loader(database.open(table))
    resumed.load_state_dict(state := loader.state_dict())
    assert state["position"] + len(joined(resumed, "label")) == 600


def test_a_loader_that_saw_an_outage_can_be_dropped(database, table, proxy):
    def fail():
        source = database.open(table, port=proxy.port, retry_seconds=0, read_ahead_bytes=ROW_BYTES)
        assert connections(proxy.port) == 1
        assert_each_sample_once(small_loader(source), lambda n: proxy.close())

    with pytest.raises(hr.SourceError, match="still failing"):
        fail()
    assert wait_for(lambda: connections(proxy.port) == 0)


def test_a_refused_source_leaves_no_connection(database, table, proxy):
    with pytest.raises(hr.SourceError, match="no local_dc"):
        database.open(table, port=proxy.port, local_dc="moon")
    assert wait_for(lambda: connections(proxy.port) == 0)


def test_the_loop_goes_on_when_the_server_is_back(database, table, proxy):
    options = {"port": proxy.port, "timeout": 2, "retry_seconds": 0, "read_ahead_bytes": 1}
    loop = iter(small_loader(source := database.open(table, **options)))
    next(loop)
    proxy.round_trip = 5
    with pytest.raises(hr.SourceError, match="still failing"):
        list(loop)
    proxy.round_trip = 0

    def gives_a_batch():
        time.sleep(1.1)
        with contextlib.suppress(hr.SourceError):
            return source[0] and next(loop)["_valid"].all()

    assert wait_for(gives_a_batch, 60)


def test_a_restart_of_the_server_mid_epoch(database, table):
    source = database.open(table, read_ahead_bytes=20 * ROW_BYTES, retry_seconds=300)
    starting = threading.Thread(target=database.server.start)
    pool, copied = ThreadPoolExecutor(1), []

    def restart(batches):
        if batches == 10:
            database.cluster.shutdown()
            database.server.stop(signal.SIGTERM)
            starting.start()
            copied.append(pool.submit(pickle.loads(pickle.dumps(source)).__getitem__, 7))

    try:
        assert_each_sample_once(small_loader(source), restart)
        assert copied[0].result()["label"] == 7
    finally:
        starting.join()
        database.reconnect()
