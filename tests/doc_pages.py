"""Runs the Python blocks of the manual's pages, among small data sets under the names they use."""

import re
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import headrace as hr

from delivery.frameworks.programs import parts
from support import PROJECT

PAGES = {path.stem: path for path in [PROJECT / "README.md", *(PROJECT / "docs").glob("*.md")]}


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


def run_blocks(code, **given):
    """Returns the names that are then defined."""
    steps = [hr.RandomResizedCrop(32), hr.Normalize()]
    names = {"hr": hr, "np": np, "torch": torch, "Path": Path, "steps": steps, "__name__": __name__}
    names |= given
    exec("".join(code), names)
    return names


def run_with_a_model(code, device="cpu", **more):
    network, loader = parts.make_network().to(device), parts.make_loader(shuffle=True)
    given = {"model": network, "optimizer": parts.make_optimizer(network), "path": Path("saved.pt")}
    given |= {"loader": loader, "validation": parts.make_loader(), "source": loader._sampler.source}
    return run_blocks(code, **given | more)


def lay_out_photos(root, photos):
    for name in ("photos", "images", "imagenet/train"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).symlink_to(photos)
    paths, rng = sorted(photos.glob("*/*")), np.random.default_rng(0)
    rows = (f"{path.relative_to(photos)},{path.parent.name}\n" for path in paths)
    (root / "train.csv").write_text("file,breed\n" + "".join(rows))
    (root / "boxes.csv").write_text(blocks("recipes", "csv")[0])
    for path in paths:
        mask = (root / "masks" / path.relative_to(photos)).with_suffix(".png")
        mask.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 4, Image.open(path).size[::-1], "u1")).save(mask)


def train_on_the_recipes(device="cpu"):
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    nn, shapes = torch.nn, []
    models = {
        "classifier": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3)),
        "segmenter": nn.Conv2d(3, 4, 1),
        "detector": fasterrcnn_mobilenet_v3_large_320_fpn(weights_backbone=None, num_classes=3),
    }
    models = {name: model.to(device) for name, model in models.items()}
    run_blocks(blocks("recipes"), **models, distil=lambda *v: shapes.append([a.shape for a in v]))
    assert shapes[0] == [(16, 3, 224, 224), (64, 3, 96, 96)]
    for model in models.values():
        gradient = list(model.parameters())[-1].grad
        assert gradient.isfinite().all()
        assert gradient.any()
