"""Starts the programs in programs/ as real jobs on loopback, and checks what their ranks saw."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import headrace as hr

PROGRAMS = Path(__file__).parent / "programs"
# With two ranks, an epoch has three steps, and the last one has a stand-in.
SAMPLES, BATCH_SIZE, STEPS, EPOCHS, SEED = 11, 2, 3, 3, 5

_LAUNCHERS = ("RANK", "WORLD_SIZE", "LOCAL_", "MASTER_", "SLURM_", "OMPI_", "PMI_", "RAY_", "JAX_")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(**more):
    """For a job on the CPU and loopback, whatever launcher started the tests."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHERS)}
    return kept | {
        "PYTHONPATH": str(PROGRAMS.parents[2]),
        "CUDA_VISIBLE_DEVICES": "",
        "GLOO_SOCKET_IFNAME": "lo",
        "RES_OPTIONS": "attempts:0",  # torch would ask a name server about its peers' addresses
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        **more,
    }


def torchrun(ranks):
    address = "--master-addr=127.0.0.1", f"--master-port={free_port()}", "--local-addr=127.0.0.1"
    return "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *address


def run(*arguments, status=0, cwd=None, **variables):
    """Returns all that the job printed. Its processes end with it, also if it hangs."""
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        cwd=cwd,
        env=environment(**variables),
        start_new_session=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=600)
        finally:
            job.terminate()  # lets torchrun and Ray end the processes in groups of their own
            with contextlib.suppress(subprocess.TimeoutExpired):
                job.wait(40)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == status, output
    return output


def reports(folder):
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]


def order(epoch, samples=SAMPLES):
    """An epoch's indices, as one process with no framework gets them."""
    source = [{"image": b""}] * samples
    with hr.Loader(source, batch_size=samples, shuffle=True, seed=SEED, shard=(0, 1)) as loader:
        loader.set_epoch(epoch)
        return loader.peek()["_index"].tolist()


def expected_steps(rank):
    """The valid indices that one of two ranks gets at each step of an unbroken run."""
    return [
        order(epoch)[start : start + 2 * BATCH_SIZE][rank::2]
        for epoch in range(EPOCHS)
        for start in range(0, SAMPLES, 2 * BATCH_SIZE)
    ]
