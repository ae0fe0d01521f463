"""Trains a small classifier on DATA_DIR/train and validates it on DATA_DIR/val.

Run it with python, or with torchrun for several ranks. If the checkpoint exists, the run goes on
from there, with any number of ranks.
"""

import argparse
import logging
import math
import os
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import headrace as hr

log = logging.getLogger("train_ddp")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--epochs", type=positive, default=10)
    parser.add_argument("--batch_size", type=positive, default=32, help="on each rank")
    parser.add_argument("--image_size", type=positive, default=128)
    parser.add_argument("--learning_rate", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--checkpoint_every", type=positive, default=100, metavar="STEPS")
    parser.add_argument(
        "--device",
        default="cuda" if torch.cuda.is_available() else "cpu",
        help="cuda is this rank's GPU",
    )
    parser.add_argument("--decoder", choices=["cpu", "cuda"], default="cpu")
    return parser.parse_args()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def make_loaders(
    args: argparse.Namespace, device: torch.device
) -> tuple[hr.Loader, hr.Loader, int]:
    """The loaders for training and validation, and the number of classes."""
    source, size = hr.Folder(args.data_dir / "train"), args.image_size
    if not source.classes:
        raise ValueError(f"{args.data_dir / 'train'} needs a folder for each class")
    # "skip" keeps the ranks in step when one of them meets a bad file.
    options: dict[str, Any] = {"batch_size": args.batch_size, "on_error": "skip", "output": "torch"}
    options |= {"device": device, "decoder": args.decoder}
    training = hr.Loader(
        source,
        [hr.RandomResizedCrop(size), hr.RandomHorizontalFlip(), hr.Normalize()],
        shuffle=True,
        seed=args.seed,
        **options,
    )
    validation = hr.Loader(
        hr.Folder(args.data_dir / "val", classes=source.classes),
        [hr.Resize(size * 8 // 7), hr.CenterCrop(size), hr.Normalize()],
        **options,
    )
    return training, validation, len(source.classes)


def make_network(classes: int) -> nn.Module:
    # Unlike batch norm, group norm lets no stand-in affect the other samples.
    layers: list[nn.Module] = []
    for before, after in pairwise((3, 32, 64, 128)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.GroupNorm(8, after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, classes))


def save(state: dict[str, Any], path: Path) -> None:
    """A run that is killed meanwhile leaves the older checkpoint whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + ".part")
    with unfinished.open("wb") as file:
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    unfinished.replace(path)


@torch.no_grad()
def validate(network: nn.Module, loader: hr.Loader, device: torch.device) -> tuple[int, int]:
    """How many images are classified rightly, and of how many, over all ranks."""
    network.eval()
    totals = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        right = network(batch["image"]).argmax(1) == batch["label"]
        valid = batch["_valid"]
        totals += torch.stack([(right & valid).sum(), valid.sum()])
    if dist.is_initialized():
        dist.all_reduce(totals)
    return int(totals[0]), int(totals[1])


def train(args: argparse.Namespace, device: torch.device, rank: int) -> None:
    loader, validation, classes = make_loaders(args, device)
    torch.manual_seed(args.seed)
    network = make_network(classes).to(device)
    optimizer = torch.optim.AdamW(network.parameters())
    parts: dict[str, Any] = {"network": network, "optimizer": optimizer, "loader": loader}
    step = 0
    if args.checkpoint.exists():
        state = torch.load(args.checkpoint, map_location="cpu")
        for name, part in parts.items():
            part.load_state_dict(state[name])
        step = state["step"]
        log.info("Resuming after step %d", step)
    model = nn.parallel.DistributedDataParallel(network) if dist.is_initialized() else network

    def checkpoint() -> None:
        if rank == 0:  # the loader's state is the same on all ranks
            states = {name: part.state_dict() for name, part in parts.items()}
            save(states | {"step": step}, args.checkpoint)

    for epoch in range(loader.state_dict()["epoch"], args.epochs):
        loader.set_epoch(epoch)  # keeps a restored place in this epoch
        for group in optimizer.param_groups:
            group["lr"] = args.learning_rate * (1 + math.cos(math.pi * epoch / args.epochs)) / 2
        model.train()
        for batch in loader:
            images, labels, valid = batch["image"], batch["label"], batch["_valid"]
            losses = nn.functional.cross_entropy(model(images), labels, reduction="none")
            loss = (losses * valid).mean()
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            step += 1
            if step % args.checkpoint_every == 0:
                checkpoint()
                log.info("Step %d: loss %.3f", step, loss.item())
        right, count = validate(network, validation, device)
        log.info("Epoch %d: %d of %d validation images are right", epoch, right, count)
        loader.set_epoch(epoch + 1)  # so that a resumed run doesn't validate this epoch again
        checkpoint()


def main() -> None:
    args = parse_arguments()
    device = torch.device(
        f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if args.device == "cuda" else args.device
    )
    if device.type == "cuda":
        if not torch.cuda.is_available():
            raise ValueError(f"--device {args.device}, but torch found no GPU")
        torch.cuda.set_device(device)
    if dist.is_torchelastic_launched():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    rank = dist.get_rank() if dist.is_initialized() else 0
    # Every rank reports the files that it skips.
    level = logging.INFO if rank == 0 else logging.WARNING
    logging.basicConfig(level=level, format="%(levelname)s %(message)s")
    train(args, device, rank)
    if dist.is_initialized():
        dist.destroy_process_group()


if __name__ == "__main__":
    try:
        main()
    except (hr.Error, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
