"""Tells the tasks that srun starts, which are ranks, from a shell that sees the same variables."""

import os
import re
from pathlib import Path
from typing import Literal

_SHELLS = (b"bash", b"sh", b"zsh", b"fish", b"csh", b"tcsh", b"dash", b"ksh")
_INTERACTIVE_STEP = "4294967290"  # the shell that salloc starts


def kind_of_task_0() -> Literal["rank", "shell", "unknown"]:
    """Classifies a process whose variables say that it belongs to task 0 of several.

    `srun --pty bash` sets SLURM_PTY_PORT, and everything started from that shell inherits it, even
    job steps and batch scripts. So we must inspect the process that Slurm itself started.
    """
    if "SLURM_PTY_PORT" not in os.environ:
        return "rank"
    if os.environ.get("SLURM_STEP_ID") == _INTERACTIVE_STEP:
        return "shell"
    number = os.environ.get("SLURM_TASK_PID", "")
    task = Path("/proc", number)
    try:
        # In a container, that number may be another process's.
        if f"SLURM_TASK_PID={number}".encode() not in (task / "environ").read_bytes().split(b"\0"):
            return "unknown"
        program, *arguments = (task / "cmdline").read_bytes().rstrip(b"\0").split(b"\0")
        standard_input = os.readlink(task / "fd/0")
    except OSError:
        return "unknown"
    if any(argument.endswith(b"/slurm_script") for argument in arguments):
        return "shell"
    if standard_input.startswith(("pipe:", "socket:")):  # as srun connects its tasks
        return "rank"
    is_shell = os.path.basename(program).lstrip(b"-") in _SHELLS
    runs_no_script = all(argument.startswith(b"-") for argument in arguments)
    return "shell" if is_shell and runs_no_script else "unknown"


def tasks_on_node(node: int) -> int:
    # A count for each node, written like "4(x2),3".
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    counts = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))]
    return counts[node] if node < len(counts) else 1
