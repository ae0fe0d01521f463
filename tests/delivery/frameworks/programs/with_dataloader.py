"""Runs headrace.torch.DataLoader, and torch's beside it, under each framework that rebuilds one.

A sample's label is its index, and all have the same picture, so equal crops mean equal random
values. While our loader runs, the data set can't decode: so no rebuilt loader may be torch's own.
"""

import contextlib
import os
import zlib

import datasets
import lightning
import numpy as np
import torch
import transformers
from accelerate import Accelerator
from PIL import ImageFile
from torchvision import transforms
from torchvision.datasets import ImageFolder

import headrace.torch

from delivery.frameworks.jobs import BATCH_SIZE, SAMPLES
from delivery.frameworks.programs import parts
from support import encode, picture

RANK = int(os.environ["RANK"])
TRANSFORM = transforms.Compose([transforms.RandomResizedCrop(2), transforms.ToTensor()])
FILE = encode(picture(np.random.default_rng(0), 200, 200))
for label in range(SAMPLES):
    os.makedirs(f"photos{RANK}/{label:02}")
    with open(f"photos{RANK}/{label:02}/a.jpg", "wb") as file:
        file.write(FILE)
FOLDER = ImageFolder(f"photos{RANK}", TRANSFORM)


def seen(images, labels):
    return {"labels": labels.tolist(), "crops": [zlib.crc32(bytes(own.numpy())) for own in images]}


def make(kind, **options):
    torch.manual_seed(0)
    return kind(FOLDER, BATCH_SIZE, shuffle=True, num_workers=1, **options)


@contextlib.contextmanager
def unable_to_decode():
    load, ImageFile.ImageFile.load = ImageFile.ImageFile.load, None
    yield
    ImageFile.ImageFile.load = load


def with_fabric(kind):
    loader = fabric.setup_dataloaders(make(kind))
    return [seen(*batch) for _ in range(2) for batch in loader]


def with_lightning(kind):
    steps = []

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = parts.make_network()

        def train_dataloader(self):
            return make(kind)

        def training_step(self, batch):
            steps.append(seen(*batch))
            return self.network(batch[0]).sum()

        def configure_optimizers(self):
            return parts.make_optimizer(self.network)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, **quiet).fit(Model())
    return steps


def with_accelerate(kind):
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(make(kind))
    assert isinstance(loader, headrace.torch.DataLoader) == (kind is headrace.torch.DataLoader)
    steps = [seen(*batch) for _ in range(2) for batch in loader]
    steps += [seen(*batch) for batch in accelerator.skip_first_batches(loader, 1)]
    gathered = [accelerator.gather_for_metrics(labels) for _, labels in loader]
    assert sorted(torch.cat(gathered).tolist()) == list(range(SAMPLES))
    return steps


class Recording(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.network, self.steps = parts.make_network(), []

    def forward(self, pixel_values, labels):
        if self.training:
            self.steps.append(seen(pixel_values, labels))
        logits = self.network(pixel_values)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def prepare(rows):
    images = [TRANSFORM(image.convert("RGB")) for image in rows["image"]]
    return {"pixel_values": images, "labels": rows["label"]}


def with_trainer(folder, checkpoint=None):
    cells = [{"bytes": FILE, "path": None}] * SAMPLES
    rows = datasets.Dataset.from_dict({"image": cells, "label": range(SAMPLES)})
    rows = rows.cast_column("image", datasets.Image()).with_transform(prepare)
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=2,
        per_device_train_batch_size=BATCH_SIZE,
        per_device_eval_batch_size=BATCH_SIZE,
        dataloader_num_workers=1,
        remove_unused_columns=False,
        save_steps=1,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(Recording(), arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train(checkpoint)
    trainer.accelerator.wait_for_everyone()
    evaluated = trainer.evaluation_loop(trainer.get_eval_dataloader(), "", False).label_ids
    return {"steps": trainer.model.steps, "evaluated": evaluated.tolist()}


fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
fabric.launch()
report = {}
for job in (with_fabric, with_lightning, with_accelerate):
    report[job.__name__] = {"torch": job(torch.utils.data.DataLoader)}
    with unable_to_decode():
        report[job.__name__]["ours"] = job(headrace.torch.DataLoader)

theirs = with_trainer("theirs")
transformers.trainer.DataLoader = headrace.torch.DataLoader
# A function's trial decodes in this process. Only torch's own loader would do so in a worker.
os.register_at_fork(after_in_child=lambda: setattr(ImageFile.ImageFile, "load", None))
ours = with_trainer("ours")
report["with_trainer"] = {"torch": theirs["steps"], "ours": ours["steps"]}
report["evaluated"] = ours["evaluated"]
report["resumed"] = {n: with_trainer("again", f"ours/checkpoint-{n}")["steps"] for n in (1, 3, 4)}
parts.write_report(RANK, report)
