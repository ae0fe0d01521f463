"""An epoch with Buckets that is resumed halfway, and ranks whose images differ, under torchrun."""

import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch.distributed as dist

import headrace as hr

dist.init_process_group("gloo")
rank, report = dist.get_rank(), {"shapes": [], "seen": []}


def make(source):
    return hr.Loader(source, [hr.Buckets([(8, 8), (6, 10), (10, 6)])], batch_size=2, shuffle=True)


def train(batches):
    for batch in batches:
        dist.barrier()
        report["shapes"].append(batch["image"].shape)
        report["seen"] += batch["_index"][batch["_valid"]].tolist()


first, second = make(hr.Folder(sys.argv[1])), make(hr.Folder(sys.argv[1]))
train(islice(first, 3))
report["state"] = first.state_dict()
second.load_state_dict(report["state"])
train(second)

differing = make([np.zeros((8, 8 + 8 * rank, 3), np.uint8)] * 4)
for turn in range(2):
    if turn == rank:
        try:
            next(iter(differing))
        except hr.Error as error:
            report["error"] = str(error)
    dist.barrier()

Path(f"rank{rank}.json").write_text(json.dumps(report))
dist.destroy_process_group()
