"""The manual's training loops and examples/train_ddp.py on a real GPU, for `make gpu-check`.

Each takes the loader's `decoder`, and runs in a folder of its own.
"""

import contextlib
import functools
import re
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import torch
from torch.nn.functional import cross_entropy

import headrace as hr

from delivery.frameworks import jobs
from delivery.frameworks.jobs import SAMPLES, STEPS
from doc_pages import blocks, lay_out_photos, run_blocks, run_with_a_model, train_on_the_recipes
from support import PROJECT, draw_photos

CHECKS = []


def check(*needs):
    """Lists a check, if what it needs is installed. All of its loaders are for the GPU."""

    def add(function):
        @functools.wraps(function)
        def run(output, decoder):
            on_gpu = functools.partial(hr.Loader, device="cuda", decoder=decoder)
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                lay_out_photos(Path(folder), draw_photos(Path(folder, "drawn")))
                with mock.patch.object(hr, "Loader", on_gpu):
                    function(decoder)

        if missing := [name for name in needs if not find_spec(name)]:
            print(f"{function.__name__} is left out: {missing[0]} is not installed")
        else:
            CHECKS.append(run)

    return add


run_on_gpu = functools.partial(run_with_a_model, device="cuda")


@check()
def check_the_readme(decoder):
    seen = []
    run_blocks(blocks("README"), train_step=lambda *given: seen.extend(a.is_cuda for a in given))
    assert seen == [True] * 180


@check("torchvision")
def check_the_recipes(decoder):
    train_on_the_recipes("cuda")


@check()
def check_validating_and_resuming(decoder):
    with mock.patch.dict("os.environ", NCCL_SOCKET_IFNAME="lo"):
        group = f"file://{Path.cwd()}/group"
        torch.distributed.init_process_group("nccl", group, rank=0, world_size=1)
        try:
            names = run_on_gpu(blocks("distributed"), epochs=3, cross_entropy=cross_entropy)
        finally:
            torch.distributed.destroy_process_group()
    assert (names["totals"][1], names["loader"].state_dict()["epoch"]) == (SAMPLES, 2)


@check("lightning")
def check_lightning(decoder):
    import lightning

    from delivery.frameworks.programs.classifier import Classifier

    with_trainer, with_fabric = blocks("frameworks")[:2]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cuda", devices=1, **quiet)
    run_on_gpu(with_trainer, Classifier=Classifier, trainer=trainer)
    assert (trainer.global_step, "accuracy" in trainer.callback_metrics) == (2 * STEPS, True)
    fabric = lightning.Fabric(accelerator="cuda", devices=1)
    loaders = [run_on_gpu(with_fabric, fabric=fabric)["loader"] for _ in "ab"]
    assert [loader.state_dict()["epoch"] for loader in loaders] == [0, 1]


@check("accelerate")
def check_accelerate(decoder):
    import accelerate

    given = {"accelerate": accelerate, "accelerator": accelerate.Accelerator(), "results": []}
    run_on_gpu(blocks("frameworks")[2], **given)
    assert len(torch.cat(given["results"])) == SAMPLES


@check()
def check_the_example_under_torchrun(decoder):
    for name in ("train", "val"):
        Path(name).symlink_to("drawn")
    example = PROJECT / "examples/train_ddp.py", "--data_dir=.", "--batch_size=8"
    variables = {
        "CUDA_VISIBLE_DEVICES": f"GPU-{torch.cuda.get_device_properties().uuid}",
        "NCCL_SOCKET_IFNAME": "lo",
        "PYTHONPATH": ":".join(sys.path),
    }
    for epochs, expected in [
        (2, r"Epoch 1: \d+ of 23"),
        (3, r"after step 6\n.*Epoch 2: \d+ of 23"),
    ]:
        options = "--device=cuda", f"--decoder={decoder}", f"--epochs={epochs}"
        output = jobs.run(*jobs.torchrun(1), *example, *options, **variables)
        assert re.search(expected, output, re.DOTALL), output
