"""examples/train_ddp.py, under torchrun and alone."""

import json
import shutil

import numpy as np
import pytest
import torch

from delivery.frameworks.jobs import PROGRAMS, SEED, order, reports, run, torchrun
from support import PROJECT, encode

WATCHED = PROGRAMS / "watch_example.py"
# An epoch has 5 steps on two ranks. The run dies after step 8, and its checkpoint is of step 7.
SAMPLES, BATCH_SIZE, EPOCHS, SAVED, KILLED = 39, 4, 4, 7, 8
BROKEN = 0  # the index of a file that is no image


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    """For a data set of noisy red, green and blue images."""
    root, rng = tmp_path_factory.mktemp("colours"), np.random.default_rng(0)
    for split, count in (("train", SAMPLES), ("val", 9)):
        for n in range(count):
            pixels = rng.integers(0, 100, (24, 32, 3), np.uint8)
            pixels[..., n % 3] += 150
            path = root / split / f"class{n % 3}" / f"{n:02}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"no image" if n == BROKEN else encode(pixels))
    return (
        *("--data_dir", root, "--image_size", 16, "--batch_size", BATCH_SIZE),
        *("--epochs", EPOCHS, "--seed", SEED, "--checkpoint_every", SAVED),
    )


@pytest.fixture(scope="module")
def unbroken(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return folder, run(*torchrun(2), WATCHED, *options, cwd=folder)


@pytest.fixture(scope="module")
def killed(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("killed")
    output = run(*torchrun(2), WATCHED, *options, cwd=folder, status=1, KILL_AFTER=str(KILLED))
    assert "SIGKILL" in output
    state = torch.load(folder / "checkpoint.pt")
    assert state["step"] == SAVED
    assert 0 < state["loader"]["position"] < SAMPLES
    return folder


def test_the_network_learns_and_validation_counts_no_stand_in(unbroken):
    _, output = unbroken
    # Two ranks are handed ten images: one fills a gap, and one stands in for the broken file.
    assert f"Epoch {EPOCHS - 1}: 8 of 8 validation images are right" in output
    assert "val/class0/00.jpg: not an image" in output


def test_a_killed_run_resumes_to_the_same_weights(unbroken, killed, options, tmp_path):
    shutil.copy(killed / "checkpoint.pt", tmp_path)
    run(*torchrun(2), WATCHED, *options, cwd=tmp_path)
    assert reports(tmp_path) == [steps[SAVED:] for steps in reports(unbroken[0])]
    ours, theirs = (torch.load(folder / "checkpoint.pt") for folder in (tmp_path, unbroken[0]))
    torch.testing.assert_close(ours["network"], theirs["network"], rtol=0, atol=0)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_run_resumed_on_other_ranks_sees_every_sample_once(ranks, killed, options, tmp_path):
    shutil.copy(killed / "checkpoint.pt", tmp_path)
    output = run(*(torchrun(ranks) if ranks > 1 else ()), WATCHED, *options, cwd=tmp_path)
    assert "8 of 8 validation images" in output
    before = [steps[:SAVED] for steps in reports(killed)]
    after = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    steps = [*zip(*before, strict=True), *zip(*after, strict=True)]
    left = [index for epoch in range(EPOCHS) for index in order(epoch, SAMPLES) if index != BROKEN]
    for step in steps:
        seen = [index for batch in step for index in batch]
        assert sorted(seen) == sorted(left[: len(seen)])
        del left[: len(seen)]
    assert not left


def test_a_missing_folder_is_a_plain_error(tmp_path):
    output = run(PROJECT / "examples/train_ddp.py", "--data_dir", tmp_path, cwd=tmp_path, status=1)
    assert "error: " in output
    assert "Traceback" not in output
