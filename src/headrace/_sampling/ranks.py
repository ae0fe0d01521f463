"""Finds this process's rank, and the world size, in a distributed training job."""

import os
import sys
from collections.abc import Iterator
from itertools import chain
from types import ModuleType
from typing import NamedTuple

from .. import _checks as checks
from .._errors import Error
from . import slurm


class RankShare(NamedTuple):
    rank: int
    world: int


# The variables for the rank and the world size: torchrun and its imitators, Open MPI, other MPIs.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
)
# The variables for the local rank count: torchrun, DeepSpeed, Open MPI, other MPIs.
_LOCAL_SIZES = ("LOCAL_WORLD_SIZE", "LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_LIGHTNING = {"lightning", "pytorch_lightning", "lightning_fabric"}
_REMEDY = "start the process group before using the loader, or pass shard=(rank, world)"


def checked_shard(shard: object) -> RankShare:
    rank, world = checks.values("shard (rank, world)", shard, (2,))
    world = checks.integer("shard's world", world, 1, 2**24)
    return RankShare(checks.integer("shard's rank", rank, 0, world - 1), world)


def torch_distributed() -> ModuleType | None:
    """`torch.distributed`, if a process group has started."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def find_shard(uses_jax: bool = False, *, any_rank: bool = False) -> RankShare:
    """The rank and world size. Not cached, since a process group may start at any time.

    It imports no framework. With `any_rank`, it is enough that the world size is known.
    """
    if distributed := torch_distributed():
        return RankShare(distributed.get_rank(), distributed.get_world_size())
    jax = sys.modules.get("jax")
    # Asking JAX starts its back end, so a program that merely imported it is left alone.
    if jax and (uses_jax or jax.distributed.is_initialized()) and jax.process_count() > 1:
        return RankShare(jax.process_index(), jax.process_count())
    if _is_before_lightnings_fit():
        return RankShare(0, 1)
    for rank_name, world_name in chain(_LAUNCHERS, _slurm_variables()):
        rank, world = _number(rank_name), _number(world_name)
        if world == 1:
            return RankShare(0, 1)
        if world is not None and rank is not None and rank < world:
            return RankShare(rank, world)
        if world and any_rank:
            return RankShare(0, world)
        if world is not None or rank:
            found = (
                f"{name} is {os.environ.get(name, 'unset')}" for name in (world_name, rank_name)
            )
            raise Error(f"this process's rank is unknown, as {' and '.join(found)}: {_REMEDY}")
    if _number("LOCAL_RANK") or (_number("LOCAL_WORLD_SIZE") or 1) > 1:
        raise Error(f"this is one of several local ranks, but WORLD_SIZE is unset: {_REMEDY}")
    return RankShare(0, 1)


def local_ranks(world: int) -> int:
    """How many ranks share this machine."""
    for name in _LOCAL_SIZES:
        if count := _number(name):
            return count
    is_srun_task = _number("SLURM_PROCID") or slurm.kind_of_task_0() == "rank"
    if is_srun_task and (tasks := slurm.tasks_on_node(_number("SLURM_NODEID") or 0)) > 1:
        return tasks
    # Lightning and torch.multiprocessing state no local size, but ranks that meet on loopback
    # are all here.
    return world if os.environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1") else 1


def _is_before_lightnings_fit() -> bool:
    """Lightning starts the other ranks in `fit`, and they run the script again from its top.

    Up to there, the first process was alone. The others must get the same lengths and batches as
    it did, or they would set up other schedules and weights.
    """
    is_launched = "NODE_RANK" in os.environ and "WORLD_SIZE" in os.environ
    states_rank = any(_number(name) is not None for name, _ in _LAUNCHERS)
    return is_launched and not states_rank and not _LIGHTNING.isdisjoint(sys.modules)


def _slurm_variables() -> Iterator[tuple[str, str]]:
    # A batch script and an interactive shell see their allocation's task count too, but are one
    # process. Only the tasks that srun starts are ranks.
    tasks = _number("SLURM_STEP_NUM_TASKS")
    if _number("SLURM_PROCID"):
        yield "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" if tasks else "SLURM_NTASKS"
    elif tasks and tasks > 1 and (kind := slurm.kind_of_task_0()) != "shell":
        if kind == "unknown":
            raise Error(
                f"can't tell whether this process is task 0 of {tasks} that srun started, or runs "
                f"alone in an interactive shell: pass shard=(0, 1) if it runs alone, and otherwise "
                "shard=(rank, world)"
            )
        yield "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"


def _number(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text in ("", "-1"):  # scripts use -1 for "not distributed"
        return None
    if not text.isdecimal():
        raise Error(f"the environment variable {name} must be a whole number, not {text!r}")
    return int(text)
