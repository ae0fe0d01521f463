"""Trains with a checkpoint at every step, then resumes from each."""

import torch
from accelerate import Accelerator

from delivery.frameworks.jobs import EPOCHS
from delivery.frameworks.programs import parts


def train(checkpoint=None):
    accelerator = Accelerator(cpu=True)
    loader, network = parts.make_loader(shuffle=True), parts.make_network()
    model, optimizer, prepared = accelerator.prepare(network, parts.make_optimizer(network), loader)
    assert prepared is loader
    accelerator.register_for_checkpointing(loader)
    if checkpoint:
        accelerator.load_state(checkpoint)
    steps = []
    for epoch in range(loader.state_dict()["epoch"], EPOCHS):
        loader.set_epoch(epoch)
        for batch in loader:
            optimizer.zero_grad()
            accelerator.backward(parts.masked_loss(model, batch))
            optimizer.step()
            steps.append(parts.valid_indices(batch))
            if not checkpoint:
                accelerator.save_state(f"step-{len(steps)}")
    accelerator.wait_for_everyone()
    return {"steps": steps, "weights": parts.weights(model)}


unbroken = train()
resumed = {f"step-{n}": train(f"step-{n}") for n in range(1, len(unbroken["steps"]) + 1)}
accelerator, counted, gathered = Accelerator(cpu=True), [], []
for batch in parts.make_loader():
    labels, valid = accelerator.gather_for_metrics((batch["label"], batch["_valid"]))
    counted += labels[valid].tolist()
    gathered += labels.tolist()
report = {"unbroken": unbroken, "resumed": resumed, "counted": counted, "gathered": gathered}
parts.write_report(accelerator.process_index, report)
torch.distributed.destroy_process_group()
