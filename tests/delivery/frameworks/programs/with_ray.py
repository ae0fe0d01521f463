"""Trains on two workers, which fail once mid-epoch, so that Ray starts them from a checkpoint."""

import json
import os
import tempfile
from pathlib import Path

import ray
import ray.train.torch
import torch
from ray import train

from headrace.torch import DataLoader

from delivery.frameworks.jobs import EPOCHS, STEPS
from delivery.frameworks.programs import parts


def train_on_worker(config):
    loader, folder = config["loader"], Path(config["folder"])
    rank = train.get_context().get_world_rank()
    network = parts.make_network()
    model, optimizer = ray.train.torch.prepare_model(network), parts.make_optimizer(network)
    stateful = {"network": network, "optimizer": optimizer, "loader": loader}
    before_failure = folder / f"before{rank}.json"

    def steps_left():
        for epoch in range(loader.state_dict()["epoch"], EPOCHS):
            loader.set_epoch(epoch)
            for batch in loader:
                optimizer.zero_grad()
                parts.masked_loss(model, batch).backward()
                optimizer.step()
                yield parts.valid_indices(batch)

    if not (checkpoint := train.get_checkpoint()):
        steps = []
        for indices in steps_left():
            steps.append(indices)
            if len(steps) == STEPS + 1:
                with tempfile.TemporaryDirectory() as saved:
                    states = {name: part.state_dict() for name, part in stateful.items()}
                    torch.save(states, Path(saved, "state.pt"))
                    checkpoint = train.Checkpoint.from_directory(saved) if rank == 0 else None
                    train.report({}, checkpoint=checkpoint)
        before_failure.write_text(json.dumps({"steps": steps, "weights": parts.weights(model)}))
        train.get_all_reported_checkpoints()  # waits until Ray has taken the checkpoint
        torch.distributed.barrier()
        raise RuntimeError("the planned failure")

    with checkpoint.as_directory() as saved:
        for name, state in torch.load(Path(saved, "state.pt")).items():
            stateful[name].load_state_dict(state)
    resumed = {"steps": list(steps_left()), "weights": parts.weights(model)}
    counts = torch.zeros(len(network[1].bias), dtype=torch.int64)
    for batch in parts.make_loader():
        counts += batch["label"][batch["_valid"]].bincount(minlength=len(counts))
    torch.distributed.all_reduce(counts)
    report = {
        "unbroken": json.loads(before_failure.read_text()),
        "resumed": {f"step-{STEPS + 1}": resumed},
        "counted": torch.arange(len(counts)).repeat_interleave(counts).tolist(),
        "refusal": parts.refusal(ray.train.torch.prepare_data_loader, loader),
        "rebuilt": type(
            ray.train.torch.prepare_data_loader(DataLoader([1, 2]), True, False)
        ).__module__,
        "threads": loader.stats().threads,
        "local_world_size": os.environ["LOCAL_WORLD_SIZE"],
    }
    parts.write_report(rank, report, folder)


ray.init(
    address="local",
    num_cpus=2,
    num_gpus=0,
    resources={"TPU": 0},  # Ray would ask a cloud's metadata server about any that it found
    include_dashboard=False,
    object_store_memory=100 * 2**20,
    _node_ip_address="127.0.0.1",
    _temp_dir=os.environ["RAY_TMPDIR"],
)
try:
    ray.train.torch.TorchTrainer(
        train_on_worker,
        # The loader is made on the driver, and pickled.
        train_loop_config={"loader": parts.make_loader(shuffle=True), "folder": os.getcwd()},
        scaling_config=train.ScalingConfig(num_workers=2),
        run_config=train.RunConfig(
            storage_path=os.getcwd(), failure_config=train.FailureConfig(max_failures=1)
        ),
    ).fit()
finally:
    ray.shutdown()
