"""Trains ResNets on a GPU, fed by each loader, beside the same steps with no loader."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter

import torch
from torchvision.models import get_model

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Workload
from headrace._cli.bench.rounds import Rates, of_length, ratio
from headrace._machine import usable_cores

Feed = Callable[[], Iterable[torch.Tensor]]  # an epoch's normalized images, on the device

RESIDENT = "none: the same batch again and again"


def from_headrace(work: Workload) -> Feed:
    loader = work.loader()
    return lambda: (torch.as_tensor(batch["image"]) for batch in loader)


def from_data_loader(work: Workload) -> Feed:
    """Workers send uint8, which is pinned, uploaded on a side stream and normalized there."""
    files = contenders.Files(work.paths(), contenders.torchvision_reader(work.recipe))
    loader = contenders.persistent_loader(files, work.batch_size, work.threads)
    loader.pin_memory = work.device != "cpu"
    streams = torch.get_device_module(work.device)
    side = streams.Stream()
    mean, std = (
        255 * torch.tensor(values, device=work.device).view(3, 1, 1)
        for values in (hr.Normalize().mean, hr.Normalize().std)
    )

    def epoch() -> Iterator[torch.Tensor]:
        for levels, _ in loader:
            with streams.stream(side):
                images = (levels.to(work.device, non_blocking=True) - mean).div_(std)
            streams.current_stream().wait_stream(side)
            if images.is_cuda:
                images.record_stream(streams.current_stream())
            yield images

    return epoch


def training_rates(name: str, feeds: dict[str, Feed], work: Workload, rounds: int) -> Rates:
    model = get_model(name).to(work.device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    labels = torch.arange(work.batch_size, device=work.device)

    def rate(batches: Iterable[torch.Tensor]) -> float:
        # A real epoch is so long that the wait for its first batch doesn't count.
        start = count = 0.0
        for images in batches:
            start = start or perf_counter()
            with torch.autocast(work.device, torch.bfloat16):
                scores = model(images.contiguous(memory_format=torch.channels_last))
                loss = torch.nn.functional.cross_entropy(scores, labels)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            count += len(images)
        torch.get_device_module(work.device).synchronize()
        return count / (perf_counter() - start)

    rate(islice(feeds[RESIDENT](), 3))  # cuDNN picks its kernels
    rates: Rates = {loader: [] for loader in feeds}
    for _ in range(rounds):
        for loader, feed in feeds.items():
            rates[loader].append(rate(feed()))
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="of photographs")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="to train on")
    parser.add_argument(
        "--models", nargs="+", default=["resnet18", "resnet50"], help="torchvision's"
    )
    parser.add_argument("--batch-size", type=int, default=256, help="in images")
    parser.add_argument("--batches", type=int, default=128, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=3, help="for each loader")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch found no GPU: pass --device cpu to try this without one")
    torch.backends.cudnn.benchmark = True
    source = of_length(hr.Folder(args.folder, classes=False), args.batches * args.batch_size)
    work = Workload(source, "train", usable_cores(), args.batch_size, args.device)
    feeds = {
        f'Headrace, decoder="{decoder}"': from_headrace(replace(work, decoder=decoder))
        for decoder in (args.device, "cpu")
    }
    resident = next(iter(from_headrace(work)()))
    feeds = {RESIDENT: lambda: [resident] * args.batches, **feeds}
    feeds["DataLoader"] = from_data_loader(work)
    rates = {model: training_rates(model, feeds, work, args.rounds) for model in args.models}

    print(f"{work.threads} threads or workers, medians of {args.rounds} alternating rounds\n")
    print("| loader |", *(f"{model}, images/s |" for model in rates))
    print("| --- |" + " ---: |" * len(rates))
    for name in feeds:
        cells = (
            f"{median(r[name]):,.0f} ({ratio(r, name, RESIDENT):.0%}) |" for r in rates.values()
        )
        print(f"| {name} |", *cells)


if __name__ == "__main__":
    main()
