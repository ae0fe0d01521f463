"""The case "instances" of recipes.py: COCO's masks, with large-scale jitter and a flip."""

import contextlib
from pathlib import Path
from typing import Any

import torch
from torchvision import datasets, tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import headrace as hr
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import of_length

from cases import THREADS, Case, Normalizer

SIDE, BATCH_SIZE, LENGTH = 1024, 4, 160


def jitter(steps: Any) -> list[Any]:
    return [
        steps.ScaleJitter((SIDE, SIDE)),
        steps.RandomHorizontalFlip(),
        steps.RandomCrop(SIDE, pad_if_needed=True),
        steps.SanitizeBoundingBoxes(),
    ]


class AsTensors(datasets.CocoDetection):  # type: ignore[misc]
    def _load_image(self, key: int) -> Any:
        path = Path(self.root, self.coco.imgs[key]["file_name"])
        return tv_tensors.Image(decode_image(path, mode="RGB"))


def collate(samples: list[Any]) -> tuple[Any, list[Any]]:
    images, targets = zip(*samples, strict=True)
    return torch.utils.data.default_collate(list(images)), list(targets)


def data_loader(kind: Any, images: Path, annotations: Path) -> Epoch:
    transforms = v2.Compose([*jitter(v2), v2.ToImage(), v2.ToPureTensor()])
    with contextlib.redirect_stdout(None):  # pycocotools reports its progress
        plain = kind(images, annotations, transforms=transforms)
    dataset = datasets.wrap_dataset_for_transforms_v2(plain, ("boxes", "labels", "masks"))
    torch.set_num_threads(1)
    loader = torch.utils.data.DataLoader(
        torch.utils.data.Subset(dataset, [n * len(dataset) // LENGTH for n in range(LENGTH)]),
        BATCH_SIZE,
        shuffle=True,
        num_workers=THREADS,
        collate_fn=collate,
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    normalize = Normalizer()
    return lambda: sum(len(normalize(0, images)) for images, _ in loader)


def case(data: Path, out: Path) -> Case:
    files = data / "coco/train2017", data / "coco/annotations/instances_train2017.json"
    source = of_length(hr.COCO(*files, fields=["boxes", "labels", "masks"]), LENGTH)
    peers = {
        "DataLoader, tensors": data_loader(AsTensors, *files),
        "DataLoader, Pillow": data_loader(datasets.CocoDetection, *files),
    }
    return Case(source, [*jitter(hr), hr.Normalize()], BATCH_SIZE, peers)
