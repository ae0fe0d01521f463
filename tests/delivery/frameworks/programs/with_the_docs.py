"""Runs the manual's blocks that need a framework, on one rank."""

import sys
from functools import partial
from pathlib import Path

import accelerate
import jax
import lightning
import ray
import ray.train.torch
import torch
from torch.nn.functional import cross_entropy

from delivery.frameworks.jobs import SAMPLES, STEPS
from delivery.frameworks.programs import parts
from delivery.frameworks.programs.classifier import Classifier
from doc_pages import blocks, run_with_a_model
from local_ray import HOST, NO_ACCELERATORS

address = f"{HOST}:{sys.argv[1]}"

with_trainer, with_fabric, with_accelerate, with_ray, with_jax = blocks("frameworks")

trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", logger=False)
run_with_a_model(with_trainer, Classifier=Classifier, trainer=trainer)
assert (trainer.global_step, "accuracy" in trainer.callback_metrics) == (2 * STEPS, True)

fabric = lightning.Fabric(accelerator="cpu")
assert [
    run_with_a_model(with_fabric, fabric=fabric)["loader"].state_dict()["epoch"] for _ in "ab"
] == [0, 1]

results, accelerator = [], accelerate.Accelerator(cpu=True)
run_with_a_model(with_accelerate, accelerate=accelerate, accelerator=accelerator, results=results)
assert len(torch.cat(results)) == SAMPLES

ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address=HOST, **NO_ACCELERATORS)
try:
    names = run_with_a_model(with_ray, ray=ray, network=parts.make_network())
    ray.train.torch.TorchTrainer(
        names["train_on_worker"],
        train_loop_config={"loader": names["loader"]},
        run_config=ray.train.RunConfig(storage_path=Path.cwd()),
    ).fit()
    sizes = []
    run_with_a_model(
        blocks("ray-workers"), train_step=lambda images, labels: sizes.append(len(images))
    )
    assert sizes == [SAMPLES]
    print("ran ray-workers")
finally:
    ray.shutdown()

# As in with_jax.py, this keeps JAX on loopback.
jax.config.update("jax_cpu_collectives_implementation", None)
local = {"coordinator_bind_address": address, "cluster_detection_method": "deactivate"}
jax.distributed.initialize = partial(jax.distributed.initialize, **local)
names = run_with_a_model(
    with_jax, jax=jax, coordinator_address=address, num_processes=1, process_id=0
)
assert isinstance(names["loader"].peek()["image"], jax.Array)
jax.distributed.shutdown()
print("ran frameworks")

torch.distributed.init_process_group("gloo", f"file://{Path.cwd()}/group", rank=0, world_size=1)
names = run_with_a_model(blocks("distributed"), epochs=3, cross_entropy=cross_entropy)
assert (names["totals"][1], names["loader"].state_dict()["epoch"]) == (SAMPLES, 2)
print("ran distributed")
