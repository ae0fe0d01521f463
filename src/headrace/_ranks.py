"""Finds this process's place among the ranks of a training job."""

import os
import re
import sys
from typing import NamedTuple

from . import _checks as checks
from ._errors import Error


class Shard(NamedTuple):
    rank: int
    world: int


# The variables for the rank and the world size: torchrun and its imitators, Open MPI, other MPIs.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)
_LOCAL_SIZES = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_REMEDY = "start the process group before using the loader, or pass shard=(rank, world)"


def checked_shard(shard: object) -> Shard:
    rank, world = checks.values("shard (rank, world)", shard, (2,))
    world = checks.integer("shard's world", world, 1, 2**24)
    return Shard(checks.integer("shard's rank", rank, 0, world - 1), world)


def find_shard(uses_jax: bool = False) -> Shard:
    """Never kept, since a process group may start at any time. It imports no framework."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Shard(distributed.get_rank(), distributed.get_world_size())
    jax = sys.modules.get("jax")
    # Asking JAX starts its back end, so a program that merely imported it is left alone.
    if jax and (uses_jax or jax.distributed.is_initialized()) and jax.process_count() > 1:
        return Shard(jax.process_index(), jax.process_count())
    for rank_name, world_name in (*_LAUNCHERS, *_slurm_variables()):
        rank, world = _number(rank_name), _number(world_name)
        if world == 1:
            return Shard(0, 1)
        if world is not None and rank is not None and rank < world:
            return Shard(rank, world)
        if world is not None or rank:
            found = (
                f"{name} is {os.environ.get(name, 'unset')}" for name in (world_name, rank_name)
            )
            raise Error(f"this process's rank is unknown, as {' and '.join(found)}: {_REMEDY}")
    if _number("LOCAL_RANK") or (_number("LOCAL_WORLD_SIZE") or 1) > 1:
        raise Error(f"this is one of several local ranks, but WORLD_SIZE is unset: {_REMEDY}")
    return Shard(0, 1)


def local_ranks(world: int) -> int:
    """How many ranks share this machine."""
    for name in _LOCAL_SIZES:
        if count := _number(name):
            return count
    if _slurm_variables():
        # A count for each node, written like "4(x2),3".
        runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
        counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
        node = _number("SLURM_NODEID") or 0
        if node < len(counts) and counts[node] > 1:
            return counts[node]
    # Lightning and torch.multiprocessing state no local size, but ranks that meet on loopback
    # are all here.
    return world if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1") else 1


def _slurm_variables() -> list[tuple[str, str]]:
    # A batch script and an interactive shell see their allocation's task count too, but are one
    # process. Only the tasks that srun starts are ranks.
    if "SLURM_PTY_PORT" in os.environ:
        return []
    if "SLURM_STEP_NUM_TASKS" in os.environ:
        return [("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")]
    return [("SLURM_PROCID", "SLURM_NTASKS")] if _number("SLURM_PROCID") else []


def _number(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text in ("", "-1"):  # scripts use -1 for "not distributed"
        return None
    if not text.isdecimal():
        raise Error(f"the environment variable {name} must be a whole number, not {text!r}")
    return int(text)
