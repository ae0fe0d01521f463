"""Headrace beside DALI, torch's DataLoader and, if installed, FFCV, as a table and a chart."""

import functools
import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from headrace import Decode, _native
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import MEAN, STD, Epoch, Files, Workload
from headrace._cli.bench.rounds import Rates, of_length, race, ratio

from derived import folder_arguments, open_images

THREADS = 2
DRAFT = "Headrace with drafts"
ALL_PEERS = ("DALI", "DataLoader", "FFCV")


@dataclass(frozen=True)
class Case:
    data: str
    recipe: str
    peers: tuple[str, ...]
    images: int = 3072
    batch_size: int = 256
    every_instruction_set: bool = False
    with_draft: bool = False


CASES = {
    "train": Case("imagenet", "train", ALL_PEERS, every_instruction_set=True),
    "validation": Case("imagenet", "validation", ALL_PEERS, every_instruction_set=True),
    "coco": Case("coco", "train", ("DALI", "DataLoader"), 2048),
    "12-megapixel-train": Case("large", "train", ("DALI",), 128, 32),
    "12-megapixel-validation": Case("large", "validation", ("DALI",), 128, 32, with_draft=True),
    "32x32": Case("tiny", "small", ("DataLoader",), 16384),
    "progressive": Case("progressive", "train", ("DALI", "DataLoader"), 1024),
    "png": Case("png", "train", ("DALI", "DataLoader"), 1024),
    "webp": Case("webp", "train", ("DALI", "DataLoader"), 1024),
    "mix": Case("mix", "train", ("DALI", "DataLoader"), 2048),
}


def ffcv(work: Workload, beton: Path) -> Epoch:
    """FFCV reads its own re-encoded file, which this writes to `beton`."""
    from ffcv import transforms
    from ffcv.fields import IntField, RGBImageField, decoders
    from ffcv.loader import Loader as FfcvLoader
    from ffcv.loader import OrderOption
    from ffcv.writer import DatasetWriter

    fields = {"image": RGBImageField(write_mode="jpg", jpeg_quality=90), "label": IntField()}
    DatasetWriter(str(beton), fields, num_workers=work.threads).from_indexed_dataset(
        Files(work.paths(), lambda path: Image.open(path).convert("RGB"))
    )
    if work.recipe == "train":
        crop = decoders.RandomResizedCropRGBImageDecoder((224, 224))
        steps = [crop, transforms.RandomHorizontalFlip()]
    else:
        steps = [decoders.CenterCropRGBImageDecoder((224, 224), ratio=224 / 256)]
    steps += [
        transforms.NormalizeImage(MEAN, STD, np.float32),
        transforms.ToTensor(),
        transforms.ToTorchImage(),
    ]
    loader = FfcvLoader(
        str(beton),
        work.batch_size,
        num_workers=work.threads,
        order=OrderOption.RANDOM,
        batches_ahead=1,
        pipelines={"image": steps, "label": [decoders.IntDecoder(), transforms.ToTensor()]},
    )
    # FFCV allocates its buffers again each epoch, which would weigh unfairly on short ones.
    loader.graph.allocate_memory = functools.cache(loader.graph.allocate_memory)
    return lambda: sum(len(images) for images, _ in loader)


def run(case: Case, data: Path, out: Path, rounds: int) -> Rates:
    source = of_length(open_images(case.data, data, out), case.images)
    work = Workload(source, case.recipe, THREADS, case.batch_size)
    # DataLoader forks, which would make every buffer that exists by then copy-on-write.
    data_loader = contenders.data_loader(work) if "DataLoader" in case.peers else None
    if data_loader:
        data_loader()
    instruction_sets = _native.instruction_sets()[::-1]
    runners = {}
    for instruction_set in instruction_sets if case.every_instruction_set else instruction_sets[:1]:
        runners[f"Headrace {instruction_set}"] = epoch = contenders.headrace(work.loader())
        with patch.dict(os.environ, HEADRACE_SIMD=instruction_set):
            epoch()  # a loader keeps the instruction set that it starts with
    if case.with_draft:
        drafts = replace(work, first_steps=(Decode(draft=True),))
        runners[DRAFT] = contenders.headrace(drafts.loader())
    if "DALI" in case.peers:
        runners["DALI"] = contenders.dali(work)
    if data_loader:
        runners["DataLoader"] = data_loader
    if "FFCV" in case.peers and find_spec("ffcv"):
        runners["FFCV, on its own re-encoded file"] = ffcv(work, out / "ffcv.beton")
    return race(runners, rounds)


def print_rows(case: str, rates: Rates) -> None:
    for name, rounds in rates.items():
        over = [
            f"{ratio(rates, name, peer):.1f}" if peer in rates and "Headrace" in name else ""
            for peer in ("DALI", "DataLoader")
        ]
        spread = f"{min(rounds):,.0f} to {max(rounds):,.0f}"
        print(f"| {case} | {name} | {median(rounds):,.0f} | {spread} | {' | '.join(over)} |")


def draw_chart(results: dict[str, Rates], path: Path) -> None:
    figure = Figure(figsize=(8, 2.1 * len(results)), dpi=130, layout="constrained")
    panels = figure.subplots(len(results), sharex=True, squeeze=False)[:, 0]
    for axes, (case, rates) in zip(panels, results.items(), strict=True):
        colours = ["#0b6fa4" if "Headrace" in name else "#a9b4bb" for name in rates]
        bars = axes.barh(list(rates), [median(rounds) for rounds in rates.values()], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.set_title(case, loc="left", fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel(f"images/s with {THREADS} threads")
    figure.savefig(path)


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    print(f"This processor runs these instruction sets: {', '.join(_native.instruction_sets())}.\n")
    print("| case | loader | images/s | rounds | times DALI | times DataLoader |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    results = {}
    for name in args.cases:
        results[name] = run(CASES[name], args.data, args.out, args.rounds)
        print_rows(name, results[name])
    for name, rates in results.items():
        if DRAFT in rates:
            times = ratio(rates, DRAFT, next(iter(rates)))
            print(f"\nIn {name}, drafts are {times:.2f} times as fast as exact decoding.")
    charted = {name: rates for name, rates in results.items() if CASES[name].every_instruction_set}
    if charted:
        draw_chart(charted, args.out / "speed.png")
        print(f"\nThe chart is {args.out / 'speed.png'}")


if __name__ == "__main__":
    main()
