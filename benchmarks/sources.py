"""CSV, TFRecord, ways of reading, clips and other libraries' data sets, each beside a yardstick."""

import os
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time
from typing import Any, Literal

import numpy as np
import pyarrow.csv

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import Rates, race, rate, ratio

import clip_readers
import stored
from derived import folder_arguments
from memory import evict, in_new_process, megabytes

THREADS = 2
BATCH = 256
METHODS: tuple[Literal["auto", "io_uring", "pread"], ...] = ("auto", "io_uring", "pread")


def report(case: str, rates: Rates, yardstick: str) -> None:
    for name, rounds in rates.items():
        times = "" if name == yardstick else f"{ratio(rates, name, yardstick):.2f}"
        digits = 0 if median(rounds) > 20 else 1
        print(f"| {case} | {name} | {median(rounds):,.{digits}f} | {times} |", flush=True)


def reader(source: Any, steps: Any = (), **options: Any) -> Epoch:
    options = {"batch_size": BATCH, "threads": THREADS} | options
    return contenders.headrace(hr.Loader(source, steps, shuffle=True, **options))


def open_manifests(photos: Path, out: Path, rounds: int) -> None:
    for name, path in stored.manifests(out).items():
        runners: dict[str, Epoch] = {
            "CSV": partial(lambda file: len(hr.CSV(file)), path),
            "pyarrow.csv.read_csv": partial(lambda file: len(pyarrow.csv.read_csv(file)), path),
        }
        report(f"opening, {name}", race(runners, rounds), "pyarrow.csv.read_csv")


def dali_reader(shards: list[Path], size: int, depth: int, **options: bool) -> Epoch:
    from nvidia.dali import Pipeline, fn, tfrecord

    pipe = Pipeline(BATCH, THREADS, None, prefetch_queue_depth=depth, exec_dynamic=False)
    with pipe:
        features = fn.readers.tfrecord(
            path=list(map(str, shards)),
            index_path=[f"{shard}.idx" for shard in shards],
            features={
                "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
                "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
            },
            random_shuffle=True,
            prefetch_queue_depth=depth,
            **options,
        )
        pipe.set_outputs(features["image"], features["label"])
    return contenders.dali_epoch(pipe, size // BATCH, depth)


def read_records(photos: Path, out: Path, rounds: int) -> None:
    folder, shards = stored.photos_both_ways(photos, out)
    source = hr.TFRecord(shards)
    evict(shards)  # so that the page cache is as a first epoch leaves it, not as the writer did
    peers = {
        f"DALI, depth {depth}, {'read' if copies else 'mapped'}": dali_reader(
            shards, len(source), depth, dont_use_mmap=copies
        )
        for depth in (1, 2, 4)
        for copies in (False, True)
    }
    rates = race({"TFRecord": reader(source)} | peers, rounds)
    best = max(peers, key=lambda name: median(rates[name]))
    report("reading alone", {name: rates[name] for name in ("TFRecord", best)}, best)
    train = contenders.RECIPES["train"]
    runners = {"TFRecord": reader(source, train), "Folder": reader(hr.Folder(folder), train)}
    report("train recipe", race(runners, 3 * rounds), "Folder")


def race_after(prepare: Callable[[], None], runners: dict[str, Epoch], rounds: int) -> Rates:
    rates: Rates = {name: [] for name in runners}
    for _ in range(rounds):
        for name, epoch in runners.items():
            prepare()
            rates[name].append(rate(epoch, least_seconds=0))
    return rates


def compare_methods(photos: Path, out: Path, rounds: int) -> None:
    folder, shards = stored.photos_both_ways(photos, out)
    sources = {
        "records": (hr.TFRecord(shards), shards),
        "files": (hr.Folder(folder), list(folder.glob("*/*"))),
    }
    for kind, (source, files) in sources.items():
        runners = {f'io="{method}"': reader(source, io=method) for method in METHODS}
        report(f"{kind}, warm", race(runners, rounds), 'io="pread"')
        report(f"{kind}, cold", race_after(partial(evict, files), runners, rounds), 'io="pread"')


def open_records(photos: Path, out: Path, rounds: int) -> None:
    _, shards = stored.photos_both_ways(photos, out)
    bare, packed = stored.without_index(shards, out), stored.gzipped(shards, out)
    cache = Path(os.environ["HEADRACE_CACHE"])
    runners: dict[str, Epoch] = {
        name: partial(lambda files: len(hr.TFRecord(files)), files)
        for name, files in {"scanned": bare, "with .idx": shards, "GZIP": packed}.items()
    }

    def forget() -> None:
        shutil.rmtree(cache, ignore_errors=True)
        evict(shards + packed)

    report("first opening, cold", race_after(forget, runners, rounds), "scanned")
    runners = {"GZIP": reader(hr.TFRecord(packed)), "plain": reader(hr.TFRecord(bare))}
    report("reading alone, once unpacked", race(runners, rounds), "plain")


def read_clips(photos: Path, out: Path, rounds: int) -> None:
    files = stored.videos(photos, out)
    evict(files)  # so that the page cache is as a first epoch leaves it, not as the writer did
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # threads that start from here on inherit it
    ours = partial(reader, hr.ArrowClips(files), [hr.Resize((224, 224))], batch_size=8, threads=1)
    runners = {
        "ArrowClips": ours(),
        "mapped, torchvision": clip_readers.mapped(files),
        "ArrowClips, first epoch": lambda: ours()(),
        "mapped, torchvision, first epoch": lambda: clip_readers.mapped(files)(),
        "whole videos, torchvision": clip_readers.whole_videos(files),
    }
    report("720p clips, one core", race(runners, rounds), "mapped, torchvision")
    os.sched_setaffinity(0, cores)


def private_megabytes(files: list[Path]) -> float:
    """The most that is seen after any batch of an epoch, beyond what the imports took."""
    before = megabytes("RssAnon") + megabytes("VmPTE")
    loader = hr.Loader(hr.ArrowClips(files), [hr.Resize((224, 224))], batch_size=8, shuffle=True)
    return max(megabytes("RssAnon") + megabytes("VmPTE") for _ in loader) - before


def clip_memory(photos: Path, out: Path, rounds: int) -> None:
    files = stored.videos(photos, out)
    for some in (files * 2, files * 8, files * 32):
        size = sum(file.stat().st_size for file in some) / 1e9
        print(f"{size:.1f} GB of videos: {in_new_process(private_megabytes, some):.0f} MB private")


def race_for_cpu(runners: dict[str, Epoch], rounds: int) -> Rates:
    """Samples for each second of this process's CPU time."""
    rates: Rates = {name: [] for name in runners}
    for _ in range(1 + rounds):
        for name, epoch in runners.items():
            start = process_time()
            rates[name].append(epoch() / (process_time() - start))
    return {name: own[1:] for name, own in rates.items()}  # the first round fills the page cache


def read_data_sets(photos: Path, out: Path, rounds: int) -> None:
    import datasets
    from torch.utils.data import random_split
    from torchvision.datasets import ImageFolder

    train = partial(reader, steps=contenders.RECIPES["train"])
    folder, _ = stored.photos_both_ways(photos, out)
    images = ImageFolder(folder)
    runners = {
        "Folder": train(hr.Folder(folder)),
        "ImageFolder": train(images),
        "random_split of it": train(random_split(images, [0.75, 0.25])[0]),
        "a list of paths": train(images.samples),
    }
    report("train recipe, CPU time", race_for_cpu(runners, rounds), "Folder")
    saved, _ = stored.as_hugging_face(photos, out)
    runners = {
        "Arrow": train(hr.Arrow(saved)),
        "Hugging Face, shuffled": train(datasets.load_from_disk(str(saved)).shuffle(seed=0)),
    }
    report("train recipe, CPU time", race_for_cpu(runners, rounds), "Arrow")


def read_cifar(photos: Path, out: Path, rounds: int) -> None:
    """Random pixels in place of CIFAR's, which would have to be downloaded."""
    import torch
    from torchvision import datasets, transforms

    transform = transforms.Compose(
        [
            transforms.RandomCrop(32, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize([0.5] * 3, [0.25] * 3),
        ]
    )
    cifar, rng = datasets.CIFAR10.__new__(datasets.CIFAR10), np.random.default_rng(0)
    datasets.VisionDataset.__init__(cifar, out, transform=transform)
    cifar.data = rng.integers(0, 256, (20_000, 3, 32, 32), np.uint8).transpose(0, 2, 3, 1)
    cifar.targets = rng.integers(0, 10, len(cifar.data)).tolist()
    torch.set_num_threads(1)
    theirs = torch.utils.data.DataLoader(cifar, BATCH, shuffle=True)
    runners = {
        "Loader": reader(cifar, output="torch"),
        "DataLoader, no workers": lambda: sum(len(labels) for _, labels in theirs),
    }
    report("CIFAR10, CPU time", race_for_cpu(runners, rounds), "DataLoader, no workers")


CASES = {
    "csv": open_manifests,
    "records": read_records,
    "io": compare_methods,
    "opening": open_records,
    "clips": read_clips,
    "memory": clip_memory,
    "datasets": read_data_sets,
    "cifar": read_cifar,
}


def run_cases(description: str, cases: Mapping[str, Callable[[Path, Path, int], None]]) -> None:
    parser = folder_arguments(description)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=cases, default=list(cases))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    os.environ["HEADRACE_CACHE"] = str(args.out / "cache")
    print("| case | reader | samples/s | times the yardstick |\n| --- | --- | ---: | ---: |")
    for name in args.cases:
        cases[name](args.data / "imagenet", args.out, args.rounds)


if __name__ == "__main__":
    run_cases(__doc__, CASES)
