"""Tests that test_ray_workers.py runs. The head node has no CPU, so workers are on the other."""

import os
import pickle
import signal
import time

import numpy as np
import pytest
import ray
from numpy.testing import assert_array_equal, assert_equal
from ray.cluster_utils import Cluster
from torchvision import transforms

import headrace as hr

from gpu_checks import compare
from local_ray import HOST, NO_ACCELERATORS
from support import encode, joined, wait_for
from video_files import video
from writers import write_table, write_videos

CROP = [hr.RandomResizedCrop(24), hr.RandomHorizontalFlip()]
# The function's floats skip the steps that the last two transforms have become.
OTHERS = [*CROP, lambda image: np.float32(image), transforms.ToTensor(), transforms.Normalize(0, 2)]
NODE = NO_ACCELERATORS | {"object_store_memory": 100 * 2**20, "node_ip_address": HOST}


@pytest.fixture(scope="module", autouse=True)
def cluster():
    head = {"num_cpus": 0, "include_dashboard": False}
    started = Cluster(initialize_head=True, head_node_args=NODE | head)
    try:
        started.add_node(num_cpus=3, **NODE)
        ray.init(address=started.address, _node_ip_address=HOST)
        yield started
    finally:
        ray.shutdown()
        started.shutdown()


def both(source, steps, count=1, **options):
    """A loader with workers, and one without."""
    options = {"batch_size": 5, "shuffle": True} | options
    return [hr.Loader(source, steps, workers=w, **options) for w in (hr.RayWorkers(count), None)]


def assert_same_epochs(remote, local, epochs=1):
    with remote:
        for _ in range(epochs):
            for ours, theirs in zip(remote, local, strict=True):
                assert_equal(ours, theirs)
                assert repr(ours) == repr(theirs)  # which shows the types


def test_lists_of_images(photos):
    files = [sample["image"] for sample in hr.Folder(photos)]
    samples = [{"image": files[n] if n % 4 == 3 else files[n : n + n % 4]} for n in range(12)]
    assert_same_epochs(*both(samples, [*CROP, hr.Normalize()]))


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([*CROP, hr.Normalize()], {"shard": (1, 2), "last": "pad"}),
        ([*CROP, hr.Normalize(dtype="bfloat16")], {"layout": "HWC"}),
        ([hr.Resize(20), hr.Normalize(dtype="float16")], {"ragged": True}),
        ([*CROP, hr.Normalize(), hr.RandomErasing(1, value="random")], {}),
        (
            [hr.Views({"one": CROP, "two": [CROP, [*CROP, hr.RandomGrayscale()]]}), hr.Normalize()],
            {},
        ),
        ([*CROP, hr.Map(lambda s, rng: s | {"image": s["image"] * rng.random()})], {}),
        (OTHERS, {}),
        ([hr.Decode(dtype="float32"), *CROP, hr.Normalize(100, 50, dtype="float16")], {}),
        ([hr.Buckets([(16, 16), (12, 20), (20, 12)]), hr.Normalize()], {"shard": (1, 2)}),
        (CROP, {"order": lambda epoch, rng: rng.integers(23, size=11)}),
    ],
)
def test_the_bytes_are_the_local_loaders(steps, options, photos):
    assert_same_epochs(*both(hr.Folder(photos), steps, **options), epochs=2)


def test_clips_and_stored_images(photos, tmp_path, rng):
    write_videos(tmp_path / "x.arrow", list(rng.integers(0, 256, (3, 9, 30, 30, 3), np.uint8)))
    assert_same_epochs(*both(hr.ArrowClips(tmp_path), [*CROP, hr.Normalize()]))
    images = [sample["image"] for sample in hr.Folder(photos)]
    with both(hr.Parquet(write_table(tmp_path / "x.parquet", {"image": images})), [])[0] as loader:
        for batch in loader:
            assert batch["image"] == [images[index] for index in batch["_index"]]


def test_videos():
    samples = [(video(8, seed=n % 2), n) for n in range(6)]
    assert_same_epochs(*both(samples, [hr.RandomClip(3), *CROP, hr.Normalize()]))


def test_uint8_travels_and_a_batch_is_yours(photos, monkeypatch):
    got, get = [], ray.get
    monkeypatch.setattr(ray, "get", lambda answer: got.append(found := get(answer)) or found)
    with both(hr.Folder(photos), [*CROP, hr.Normalize()])[0] as loader:
        batches = list(loader)
        assert loader.stats().images == 23
        assert loader.stats().stage_seconds["decode"] > 0
    assert {reply.result["image"].dtype.name for reply in filter(None, got)} == {"uint8"}
    assert all(array.flags.writeable for batch in batches for array in batch.values())


def test_stats_miss_nothing_when_a_later_batch_is_done_first():
    def slow_first(sample, rng):
        time.sleep(sample["label"] == 0)
        return sample

    samples = [(encode(np.zeros((8, 8, 3), np.uint8), "BMP"), n) for n in range(2)]
    steps, workers = [hr.Map(slow_first, decode=False), *CROP], hr.RayWorkers(1, num_cpus=2)
    with hr.Loader(samples, steps, batch_size=1, workers=workers) as loader:
        list(loader)
        assert loader.stats().pillow == {"BMP": 2}


def test_resume_and_pickle(photos):
    remote, local = both(hr.Folder(photos), CROP)
    next(iter(local))
    remote.load_state_dict(local.state_dict())
    local.load_state_dict(local.state_dict())
    assert_same_epochs(pickle.loads(pickle.dumps(remote)), local)


def test_errors_come_with_their_batch_or_are_skipped(photos):
    samples = list(hr.Folder(photos))
    samples[7]["image"] = b"no image"
    with both(samples, CROP, shuffle=False)[0] as loader:
        batches = iter(loader)
        next(batches)
        with pytest.raises(hr.SampleError, match="sample 7") as caught:
            next(batches)
        assert caught.value.index == 7
        assert next(batches)["_index"][0] == 10
    remote, local = both(samples, CROP, on_error="skip")
    assert_same_epochs(remote, local)
    assert [error.index for error in remote.errors] == [7]


def test_a_killed_worker_costs_no_sample(photos):
    def where(sample, rng):
        return sample | {"process": os.getpid(), "node": ray.get_runtime_context().get_node_id()}

    source = hr.Concat([hr.Folder(photos)] * 20)
    expected = joined(both(source, CROP)[1], "image")
    batches = []
    with both(source, [hr.Map(where, decode=False), *CROP], count=2)[0] as loader:
        for step, batch in enumerate(loader):
            batches.append(batch)
            if step == 3:
                os.kill(killed := int(batch["process"][0]), signal.SIGKILL)
    assert_array_equal(joined(batches, "image"), expected)
    assert batches[-1]["process"][0] != killed
    assert ray.get_runtime_context().get_node_id() not in joined(batches, "node")


def test_a_lost_node_costs_no_sample(photos, cluster):
    node = {"resources": {"TPU": 0, "spot": 1}, "num_cpus": 1}
    first = cluster.add_node(**NODE | node)
    workers = hr.RayWorkers(1, resources={"spot": 1})
    with hr.Loader(hr.Folder(photos), CROP, batch_size=2, workers=workers) as loader:
        batches = iter(loader)
        taken = [next(batches)]
        cluster.remove_node(first)
        cluster.add_node(**NODE | node)
        taken += batches
    expected = hr.Loader(hr.Folder(photos), CROP, batch_size=2)
    assert_array_equal(joined(taken, "image"), joined(expected, "image"))


def test_more_workers_than_the_cluster_has_room_for_and_closing_frees_them(photos):
    assert_same_epochs(*both(hr.Folder(photos), CROP, count=6))
    assert wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])


def test_on_a_gpu(photos, gpu):
    for output in ("torch", "jax"):
        options = {"output": output, "decoder": "cpu", "workers": hr.RayWorkers(1)}
        compare(hr.Folder(photos), [*CROP, hr.Normalize()], **options)


def test_bad_arguments(photos):
    with pytest.raises(TypeError, match="not 4; on this machine, pass threads="):
        hr.Loader(hr.Folder(photos), batch_size=1, workers=4)
    with pytest.raises(ValueError, match="they take no Stream"):
        hr.Loader(hr.Stream(list), batch_size=1, workers=hr.RayWorkers(1))
