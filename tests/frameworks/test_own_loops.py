"""Fabric, Accelerate and Ray Train, in which the user writes the loop, each on two ranks."""

import socket
import tempfile
from pathlib import Path

import pytest

from headrace._machine import usable_cores

from frameworks.jobs import PROGRAMS, SAMPLES, expected_steps, free_port, reports, run, torchrun


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fabric")
    run(PROGRAMS / "with_fabric.py", cwd=folder, MASTER_PORT=str(free_port()))
    return reports(folder)


@pytest.fixture(scope="module")
def accelerate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    run(*torchrun(2), PROGRAMS / "with_accelerate.py", cwd=folder)
    return reports(folder)


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ray")
    with (
        # Ray's sockets lie here, and a socket's path is limited to 107 bytes.
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home,
        socket.socket() as no_dashboard,
    ):
        # Ray Train polls the dashboard even when it is off, and its usual port may be another's.
        no_dashboard.bind(("127.0.0.1", 0))
        # Without this file, Ray asks the metadata servers of three clouds where it is, even with
        # the dashboard and usage reports switched off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        run(
            PROGRAMS / "with_ray.py",
            cwd=folder,
            HOME=home,
            RAY_TMPDIR=home,
            RAY_API_SERVER_ADDRESS=f"http://127.0.0.1:{no_dashboard.getsockname()[1]}",
            RAY_USAGE_STATS_ENABLED="0",
            RAY_TRAIN_ENABLE_PREEMPTION_WATCHER="0",  # one process fewer to start
            RAY_TRAIN_HEALTH_CHECK_INTERVAL_S="0.2",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on Linux too, this keeps Ray on loopback
        )
    return reports(folder)


@pytest.fixture(params=["fabric", "accelerate", "ray"])
def ranks(request):
    return request.getfixturevalue(request.param)


def test_each_epoch_comes_once_and_is_sharded_once(ranks):
    for rank, report in enumerate(ranks):
        assert report["unbroken"]["steps"] == expected_steps(rank)
    assert ranks[0]["unbroken"]["weights"] == ranks[1]["unbroken"]["weights"]


def test_a_resumed_run_replays_and_misses_nothing(ranks):
    for rank, report in enumerate(ranks):
        assert report["resumed"]
        for checkpoint, resumed in report["resumed"].items():
            done = int(checkpoint.removeprefix("step-"))
            assert resumed["steps"] == expected_steps(rank)[done:], checkpoint
            assert resumed["weights"] == report["unbroken"]["weights"], checkpoint


def test_no_stand_in_is_counted_in_a_metric(ranks):
    for report in ranks:
        assert sorted(report["counted"]) == list(range(SAMPLES))


def test_setup_dataloaders_refuses_the_loader(fabric):
    assert fabric[0]["refusal"].startswith("TypeError: Only PyTorch DataLoader")


def test_gather_for_metrics_alone_keeps_the_stand_in(accelerate):
    assert len(accelerate[0]["gathered"]) == SAMPLES + 1


def test_prepare_data_loader_refuses_the_loader(ray):
    assert ray[0]["refusal"].startswith("AttributeError")


def test_ray_workers_share_the_machines_cores(ray):
    for report in ray:
        assert report["local_world_size"] == "2"
        assert report["threads"] == usable_cores(local_ranks=2)
