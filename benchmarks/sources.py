"""CSV, TFRecord, the ways of reading, and video clips, each beside its yardstick."""

import os
import shutil
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Literal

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


CASES = {
    "csv": open_manifests,
    "records": read_records,
    "io": compare_methods,
    "opening": open_records,
    "clips": read_clips,
    "memory": clip_memory,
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
