"""Trains with a checkpoint at every step, then resumes from each. Fabric starts the second rank."""

from lightning import Fabric

from delivery.frameworks.jobs import EPOCHS
from delivery.frameworks.programs import parts

validation = parts.make_loader()  # made before the process group
fabric = Fabric(accelerator="cpu", devices=2, strategy="ddp")
fabric.launch()


def train(checkpoint=None):
    loader, network = parts.make_loader(shuffle=True), parts.make_network()
    model, optimizer = fabric.setup(network, parts.make_optimizer(network))
    state = {"model": model, "optimizer": optimizer, "loader": loader}
    if checkpoint:
        fabric.load(checkpoint, state)
    steps = []
    for epoch in range(loader.state_dict()["epoch"], EPOCHS):
        loader.set_epoch(epoch)
        for batch in loader:
            batch = fabric.to_device(batch)
            optimizer.zero_grad()
            fabric.backward(parts.masked_loss(model, batch))
            optimizer.step()
            steps.append(parts.valid_indices(batch))
            if not checkpoint:
                fabric.save(f"step-{len(steps)}", state)
    return {"steps": steps, "weights": parts.weights(model)}


unbroken = train()
resumed = {f"step-{n}": train(f"step-{n}") for n in range(1, len(unbroken["steps"]) + 1)}
counted = []
for batch in validation:
    labels, valid = fabric.all_gather((batch["label"], batch["_valid"]))
    counted += labels[valid.bool()].tolist()
report = {"unbroken": unbroken, "resumed": resumed, "counted": counted}
report["refusal"] = parts.refusal(fabric.setup_dataloaders, validation)
parts.write_report(fabric.global_rank, report)
