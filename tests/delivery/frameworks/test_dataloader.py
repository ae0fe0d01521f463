"""headrace.torch.DataLoader on two ranks, under the frameworks that rebuild a loader."""

import pytest

from delivery.frameworks.jobs import PROGRAMS, SAMPLES, STEPS, reports, run, torchrun

JOBS = ["with_fabric", "with_lightning", "with_accelerate", "with_trainer"]


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataloader")
    run(*torchrun(2), PROGRAMS / "with_dataloader.py", cwd=folder)
    return reports(folder)


def labels(steps):
    return [step["labels"] for step in steps]


@pytest.mark.parametrize("job", JOBS)
def test_each_rank_gets_the_samples_that_torchs_loader_gives_it(ranks, job):
    for report in ranks:
        assert labels(report[job]["ours"]) == labels(report[job]["torch"])
    epoch = [n for report in ranks for step in labels(report[job]["ours"])[:STEPS] for n in step]
    assert (len(epoch), set(epoch)) == (SAMPLES + 1, set(range(SAMPLES)))


@pytest.mark.parametrize("job", JOBS)
def test_ranks_and_epochs_get_other_random_values(ranks, job):
    crops = [tuple(step["crops"]) for report in ranks for step in report[job]["ours"][: 2 * STEPS]]
    assert len(set(crops)) == len(crops) == 4 * STEPS


def test_the_trainer_resumes_in_the_middle_of_an_epoch(ranks):
    for report in ranks:
        assert list(report["resumed"]) == ["1", "3", "4"]
        for done, steps in report["resumed"].items():
            assert labels(steps) == labels(report["with_trainer"]["ours"])[int(done) :]


def test_the_trainer_counts_each_evaluation_sample_once(ranks):
    for report in ranks:
        assert report["evaluated"] == list(range(SAMPLES))
