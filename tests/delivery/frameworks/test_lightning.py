"""Lightning's Trainer, on two ranks."""

import pytest

from delivery.frameworks.jobs import (
    EPOCHS,
    PROGRAMS,
    SAMPLES,
    STEPS,
    expected_steps,
    free_port,
    reports,
    run,
)

MEAN_LABEL = pytest.approx((SAMPLES - 1) / 2)
EPOCH_OF_STEP = [step // STEPS for step in range(EPOCHS * STEPS)]
# Each is named for the hook that saved it and the steps done. Steps 3 and 6 end an epoch.
CHECKPOINTS = [*(f"batch-{step}" for step in range(1, 7)), "epoch-3", "epoch-6"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainer")
    run(PROGRAMS / "with_trainer.py", cwd=folder, MASTER_PORT=str(free_port()))
    return reports(folder)


@pytest.mark.parametrize("job", ["plain", "validated"])
def test_each_epoch_comes_once_and_is_sharded_once(job, ranks):
    for rank, report in enumerate(ranks):
        assert report[job]["unbroken"]["steps"] == expected_steps(rank)
        assert report[job]["unbroken"]["epochs"] == EPOCH_OF_STEP


def test_no_stand_in_is_counted_in_a_metric(ranks):
    for report in ranks:
        assert report["validated"]["unbroken"]["metrics"] == [MEAN_LABEL] * EPOCHS


@pytest.mark.parametrize(
    ("job", "checkpoint"),
    [
        *(("plain", name) for name in CHECKPOINTS),
        *(("validated", name) for name in [*CHECKPOINTS, "validation-3", "validation-6"]),
    ],
)
def test_a_resumed_fit_replays_and_misses_nothing(job, checkpoint, ranks):
    done = int(checkpoint.split("-")[1])
    for rank, report in enumerate(ranks):
        resumed = report[job]["resumed"][checkpoint]
        assert resumed["steps"] == expected_steps(rank)[done:]
        assert resumed["epochs"] == EPOCH_OF_STEP[done:]
        assert resumed["weights"] == report[job]["unbroken"]["weights"]
        assert all(metric == MEAN_LABEL for metric in resumed["metrics"])


def test_before_fit_each_process_gets_what_the_first_did(ranks):
    whole = [list(range(SAMPLES))[start : start + 2] for start in range(0, SAMPLES, 2)]
    assert [report["before fit"] for report in ranks] == [[len(whole), whole]] * 2
