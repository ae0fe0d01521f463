"""What the programs share. Each program writes a report for each rank to its working folder."""

import atexit
import json
import time
from pathlib import Path

import numpy as np

import headrace as hr

from delivery.frameworks.jobs import BATCH_SIZE, SAMPLES, SEED

# Gloo's threads free a collective's tensors after it has returned. If one of them gets to that only
# while Python shuts down, torch aborts the process.
atexit.register(time.sleep, 0.5)


def make_loader(output="torch", **options):
    """A sample's label is its index, so the labels' mean shows whether a stand-in was counted."""
    pixels = np.random.default_rng(0).integers(0, 256, (SAMPLES, 4, 4, 3), np.uint8)
    source = [(image, label) for label, image in enumerate(pixels)]
    steps = [hr.RandomCrop(2), hr.Normalize()]
    return hr.Loader(source, steps, batch_size=BATCH_SIZE, seed=SEED, output=output, **options)


def make_network():
    import torch

    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(12, SAMPLES))


def make_optimizer(network):
    import torch

    return torch.optim.SGD(network.parameters(), lr=0.1, momentum=0.9)


def masked_loss(network, batch):
    from torch.nn.functional import cross_entropy

    losses = cross_entropy(network(batch["image"]), batch["label"], reduction="none")
    return (losses * batch["_valid"]).mean()


def valid_indices(batch):
    return batch["_index"][batch["_valid"]].tolist()


def weights(network):
    return [value for parameter in network.parameters() for value in parameter.flatten().tolist()]


def refusal(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def write_report(rank, report, folder="."):
    Path(folder, f"rank{rank}.json").write_text(json.dumps(report))
