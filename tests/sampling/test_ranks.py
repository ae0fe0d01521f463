"""Promise 3, and finding the rank."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace._sampling.ranks import find_shard, local_ranks

from support import joined, numbered, picture, wait_for

LASTS = ["partial", "pad", "drop"]


@pytest.mark.parametrize("last", LASTS)
def test_ranks_stay_in_step_and_see_each_sample_once(last, rng):
    for _ in range(120):
        size, world, batch_size = rng.integers(1, [40, 7, 6]).tolist()
        stride, source = world * batch_size, numbered(size)
        options = {"shuffle": True, "seed": size, "threads": 1}
        order = joined(hr.Loader(source, batch_size=size, **options), "_index").tolist()
        options |= {"batch_size": batch_size, "last": last}
        if last == "drop" and size < stride:
            with pytest.raises(ValueError, match="leaves nothing"):
                hr.Loader(source, shard=(0, world), **options)
            continue
        steps = [order[start : start + stride] for start in range(0, size, stride)]
        steps = [step for step in steps if last != "drop" or len(step) == stride]
        for rank in range(world):
            loader = hr.Loader(source, shard=(rank, world), **options)
            assert len(loader) == len(steps)
            for batch, step in zip(loader, steps, strict=True):
                own = step[rank::world]
                length = batch_size if last == "pad" else -(-len(step) // world)
                assert batch["_valid"].tolist() == [True] * len(own) + [False] * (length - len(own))
                assert batch["_index"].tolist()[: len(own)] == own
                assert batch["label"].tolist() == batch["_index"].tolist()


def test_the_number_of_ranks_changes_no_byte(rng):
    source = [(picture(rng, 30, 30), n) for n in range(21)]
    options = {"steps": [hr.RandomResizedCrop(8), hr.RandomHorizontalFlip()], "shuffle": True}
    alone = hr.Loader(source, batch_size=8, last="pad", **options)
    ranks = [hr.Loader(source, batch_size=2, last="pad", shard=(r, 4), **options) for r in range(4)]
    for whole, *parts in zip(alone, *ranks, strict=True):
        dealt = np.stack([part["image"] for part in parts], axis=1).reshape(whole["image"].shape)
        assert np.array_equal(dealt, whole["image"])


def set_variables(monkeypatch, text):
    for pair in text.split():
        monkeypatch.setenv(*pair.split("="))


@pytest.mark.parametrize(
    ("variables", "shard", "local"),
    [
        ("", (0, 1), 1),
        ("RANK=5 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4", (5, 8), 4),
        ("RANK=-1 LOCAL_RANK=-1", (0, 1), 1),
        ("RANK=1 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1", (1, 2), 2),
        ("OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=2", (3, 4), 2),
        (
            "SLURM_PROCID=9 SLURM_NTASKS=16 SLURM_STEP_NUM_TASKS=11 SLURM_NODEID=2 "
            "SLURM_STEP_TASKS_PER_NODE=4(x2),3",
            (9, 11),
            3,
        ),
        ("RANK=5 WORLD_SIZE=8 LOCAL_SIZE=4", (5, 8), 4),
        # A task that was started from an interactive shell.
        (
            "SLURM_PROCID=3 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_TASKS_PER_NODE=8 SLURM_PTY_PORT=4000",
            (3, 8),
            8,
        ),
        # A batch script, two interactive shells, and torchrun inside a Slurm task.
        ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_TASKS_PER_NODE=8", (0, 1), 1),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_PTY_PORT=4000", (0, 1), 1),
        ("SLURM_STEP_NUM_TASKS=8 SLURM_STEP_ID=4294967290 SLURM_PTY_PORT=4000", (0, 1), 1),
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 RANK=6 WORLD_SIZE=8 LOCAL_WORLD_SIZE=4", (6, 8), 4),
    ],
)
def test_launchers(variables, shard, local, monkeypatch):
    set_variables(monkeypatch, variables)
    assert find_shard() == shard
    assert local_ranks(shard[1]) == local


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("WORLD_SIZE=2 LOCAL_RANK=0", "WORLD_SIZE is 2 and RANK is unset"),
        ("RANK=1", "WORLD_SIZE is unset and RANK is 1"),
        ("RANK=2 WORLD_SIZE=2", "WORLD_SIZE is 2 and RANK is 2"),
        ("SLURM_STEP_NUM_TASKS=4", "SLURM_PROCID is unset"),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=4000", r"task 0 of 8.*shard=\(0, 1"),
        ("LOCAL_RANK=1", "several local ranks"),
        ("RANK=one WORLD_SIZE=2", "RANK must be a whole number, not 'one'"),
    ],
)
def test_an_unknown_rank_is_an_error_unless_one_is_given(variables, message, monkeypatch):
    set_variables(monkeypatch, variables)
    loader = hr.Loader(numbered(4), batch_size=2)
    with pytest.raises(hr.Error, match=message):
        next(iter(loader))
    assert joined(hr.Loader(numbered(4), batch_size=2, shard=(1, 2)), "label").tolist() == [1, 3]


def test_the_rank_and_its_threads_are_found_late(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(4)))
    monkeypatch.setattr("headrace._machine._quotas", lambda root: [])
    loader = hr.Loader(numbered(8), batch_size=2)
    early = iter(loader)
    assert (len(loader), loader.peek()["label"].tolist(), loader.stats().threads) == (4, [0, 1], 4)
    set_variables(monkeypatch, "RANK=1 WORLD_SIZE=2 LOCAL_WORLD_SIZE=2")
    assert joined(early, "label").tolist() == [1, 3, 5, 7]
    assert (len(loader), loader.stats().threads) == (2, 2)


@pytest.mark.parametrize(
    ("command", "standard_input", "shard"),
    [
        (["bash"], "terminal", (0, 1)),
        (["-zsh", "-l"], "terminal", (0, 1)),
        (["python", "train.py"], "pipe", (0, 8)),
        (["bash", "wrapper.sh"], "pipe", (0, 8)),
        (["bash", "/var/spool/slurmd/job7/slurm_script"], "nothing", (0, 1)),
        (["python", "train.py"], "terminal", None),
    ],
)
def test_task_0_is_told_from_the_shell_whose_variables_it_has(
    command, standard_input, shard, monkeypatch, tmp_path
):
    """A real process stands for the one that Slurm starts, with its own number in its variables."""
    (tmp_path / "task.py").write_text(
        "import os, sys\n"
        "variables = {'SLURM_TASK_PID': str(os.getpid())}\n"
        "os.execve(sys.argv[1], sys.argv[2:], variables)\n"
    )
    # This is `cat`, under the command's name. It stays until the named pipe is opened.
    arguments = [f"./{word}" if word.startswith("/") else word for word in command[1:]]
    for name in arguments:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        os.mkfifo(tmp_path / name)
    arguments = ["--", *arguments] if command[0] == "-zsh" else arguments
    primary, terminal = pty.openpty()
    stdin = {"terminal": terminal, "pipe": subprocess.PIPE, "nothing": subprocess.DEVNULL}
    program = [sys.executable, "task.py", shutil.which("cat"), command[0], *arguments]
    with subprocess.Popen(program, stdin=stdin[standard_input], cwd=tmp_path) as task:
        try:
            assert wait_for(
                lambda: b"task.py" not in Path(f"/proc/{task.pid}/cmdline").read_bytes()
            )
            assert wait_for(lambda: b"SLURM" in Path(f"/proc/{task.pid}/environ").read_bytes())
            set_variables(monkeypatch, "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=4000")
            set_variables(monkeypatch, f"SLURM_STEP_TASKS_PER_NODE=8 SLURM_TASK_PID={task.pid}")
            if shard:
                assert (find_shard(), local_ranks(shard[1])) == (shard, shard[1])
            else:
                with pytest.raises(hr.Error, match="shard="):
                    find_shard()
        finally:
            task.kill()
            os.close(primary)
            os.close(terminal)


def test_a_length_needs_only_the_world_size(monkeypatch):
    set_variables(monkeypatch, "WORLD_SIZE=2 LOCAL_RANK=1")
    assert len(hr.Loader(numbered(8), batch_size=2)) == 2
