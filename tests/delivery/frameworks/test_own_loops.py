"""Fabric, Accelerate and Ray Train, in which the user writes the loop, each on two ranks."""

import pytest

from headrace._machine import usable_cores

from delivery.frameworks.jobs import (
    PROGRAMS,
    SAMPLES,
    expected_steps,
    free_port,
    reports,
    run,
    torchrun,
)
from local_ray import ray_variables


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
    with ray_variables() as variables:
        run(PROGRAMS / "with_ray.py", cwd=folder, **variables)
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


def test_prepare_data_loader_rebuilds_our_dataloader_as_ours(ray):
    assert ray[0]["rebuilt"] == "headrace.torch"


def test_ray_workers_share_the_machines_cores(ray):
    for report in ray:
        assert report["local_world_size"] == "2"
        assert report["threads"] == usable_cores(local_ranks=2)
