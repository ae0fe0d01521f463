"""Samples go from a server to the engine in groups."""

import contextlib
import itertools
import random
import threading
from types import SimpleNamespace

import pytest

import headrace as hr
from headrace._io.stores import concurrency, waiters

from support import joined, wait_for


@pytest.fixture
def source(web, as_s3, tmp_path):
    web.files = {f"b/{n}.jpg": b"%d" % n for n in range(300)}
    (tmp_path / "list.csv").write_text("image\n" + "".join(f"s3://{key}\n" for key in web.files))
    return hr.CSV(tmp_path / "list.csv")


@pytest.mark.parametrize("most", [0, 3])
def test_a_process_that_may_start_few_threads_loses_no_sample(most, source, web, monkeypatch):
    class Limited(threading.Thread):
        def start(self):
            if next(started) >= most:
                raise RuntimeError("can't start new thread")
            super().start()

    started, own = itertools.count(), waiters._Waiters()
    monkeypatch.setattr(waiters, "_waiters", lambda: own)
    monkeypatch.setattr(
        waiters, "threading", SimpleNamespace(**vars(threading) | {"Thread": Limited})
    )
    loader = hr.Loader(source, batch_size=60, on_error="skip")
    with contextlib.nullcontext() if most else pytest.raises(hr.SourceError, match="no thread"):
        assert [image for batch in loader for image in batch["image"]] == list(web.files.values())


def test_a_slow_reply_holds_up_no_earlier_batch(source, web):
    let_through = threading.Event()
    web.fault = lambda request: (
        None if request.path != "/b/295.jpg" or let_through.wait(20) else 404
    )
    images = []
    for batch in hr.Loader(source, batch_size=59):
        if len(images := images + batch["image"]) == 295:
            let_through.set()
    assert images == list(web.files.values())
    assert len(web.requests) == 300


def test_a_bucket_and_a_disk_in_one_batch(bucket, tmp_path):
    (tmp_path / "near").mkdir()
    for n in range(40):
        (tmp_path / f"near/{n:02}.jpg").write_text(str(n))
    url = bucket.put({f"{n}.jpg": b"%d" % n for n in range(40, 80)})
    source = hr.Concat([hr.Folder(tmp_path / "near"), hr.Folder(url)])
    bucket.store.delete("50.jpg")
    batches = list(hr.Loader(source, batch_size=16, shuffle=True, on_error="skip"))
    indices = joined(batches, "_index")
    assert [int(bytes(image)) for batch in batches for image in batch["image"]] == list(indices)
    assert sorted(indices[joined(batches, "_valid")]) == [n for n in range(80) if n != 50]


def test_samples_wait_on_the_server_while_the_engine_is_full(tmp_path):
    class Served(hr.Folder):
        def _request(self, reads, answer):
            answer(reads, [sample] * len(reads))

    def stall(item, rng):
        go_on.wait(60)
        return item | {"image": b""}

    (tmp_path / "0.jpg").write_bytes(bytes(1 << 20))
    source, go_on = Served(tmp_path), threading.Event()
    sample, source._read_ahead_bytes = source._fetch(0), 8 << 20
    steps = [hr.Map(stall, decode=False)]
    loader = hr.Loader(hr.Subset(source, [0] * 200), steps, batch_size=200, threads=1)
    (consumer := threading.Thread(target=lambda: list(loader))).start()
    assert wait_for(lambda: loader.stats().read_ahead > 64)
    assert not wait_for(lambda: loader.stats().read_ahead > 64 + 8 + 8 + 2, 0.3)
    go_on.set()
    consumer.join()
    assert loader.stats().images == 200


@pytest.mark.parametrize("tail", [1, 30])
def test_the_limit_follows_what_a_store_can_serve_at_once(tail):
    """The store is simulated: beyond its capacity, requests wait in its queue."""
    requests, rng = concurrency.LimitedRequests(), random.Random(0)

    def settles_at(seconds, capacity):
        for _ in range(20):
            queueing = max(requests.limit / capacity, 1)
            slowdowns = rng.choices([1, 1.2, tail], [5, 4, 1], k=requests.limit)
            requests._resize([seconds * queueing * slowdown for slowdown in slowdowns])
        return requests.limit

    assert settles_at(0.001, capacity=4) in (16, 32)
    assert settles_at(0.1, capacity=10_000) == 512
    assert settles_at(0.1, capacity=100) in (128, 256)
