"""ShardShuffle: its cost beside Folder and the webdataset library, and what it downloads."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import mean, median
from subprocess import check_output
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import race, ratio

import gil
import s3_server
import shard_memory
import stored
from delaying_proxy import HOST, DelayingProxy
from memory import in_new_process
from shard_memory import KINDS
from sources import BATCH, THREADS, reader, run_cases

TRAIN = contenders.RECIPES["train"]
ROOT = f"s3://{s3_server.BUCKET}"
BILLION = 100_000, 10_000  # shards, and samples in each
LAPS = 4  # an epoch lists the shards this often, so that filling the buffers is not most of it


@contextmanager
def serving(photos: Path, out: Path, *kinds: str) -> Iterator[int]:
    """Yields the port of an S3 server that has a folder of shards for each kind."""
    import obstore

    arrow, parquet = stored.as_hugging_face(photos, out)
    files = {
        "tar": stored.as_tar(photos, out),
        "records": stored.photos_both_ways(photos, out)[1],
        "parquet": sorted(parquet.iterdir()),
        "arrow": sorted(arrow.glob("*.arrow")),
    }
    with TemporaryDirectory(dir=out) as folder, s3_server.S3Server(Path(folder)) as server:
        os.environ.update(s3_server.environment(server.port))
        store = obstore.store.from_url(ROOT, client_options={"allow_http": True})
        for kind in kinds:
            sizes = {file.name: stored.SHARD_SIZE for file in files[kind]}
            store.put(f"{kind}/sizes.json", json.dumps(sizes).encode())
            for file in files[kind]:
                store.put(f"{kind}/{file.name}", file)
        os.sync()
        yield server.port


def web_urls(port: int) -> list[str]:
    return [f"http://{HOST}:{port}/{s3_server.BUCKET}/tar/{n:02}.tar" for n in range(stored.SHARDS)]


def streamer(source: Any, **options: Any) -> Epoch:
    order = hr.ShardShuffle(source)
    options = {"batch_size": BATCH, "threads": THREADS} | options
    return contenders.headrace(hr.Loader(source, TRAIN, order=order, **options))


def report(case: str, runners: dict[str, Epoch], rounds: int) -> None:
    """Also this process's CPU time, and the GIL's. The first runner is the yardstick."""
    costs: dict[str, list[float]] = {name: [] for name in runners}
    held: dict[str, list[float]] = {name: [] for name in runners}

    def timed(name: str) -> int:
        cpu, locked, count = process_time(), gil.held_seconds(), runners[name]()
        costs[name].append((process_time() - cpu) / count * 1e6)
        held[name].append((gil.held_seconds() - locked) / count * 1e6)
        return count

    rates = race({name: partial(timed, name) for name in runners}, rounds, least_seconds=0)
    costs, first = {name: own[1:] for name, own in costs.items()}, next(iter(runners))
    for name in runners:
        print(
            f"| {case} | {name} | {median(rates[name]):,.0f} | {ratio(rates, name, first):.2f}; "
            f"CPU {median(costs[name]):.0f} us, {ratio(costs, name, first):.2f} times; "
            f"GIL {median(held[name]):.1f} us |",
            flush=True,
        )


def race_with_folder(folder: Path, tars: list[Path], port: int, rounds: int) -> None:
    runners = {"Folder": reader(hr.Concat([hr.Folder(folder)] * LAPS), TRAIN)}
    runners["WebDataset, local"] = streamer(hr.WebDataset(tars * LAPS))
    runners["WebDataset, HTTP"] = streamer(hr.WebDataset(web_urls(port) * LAPS))
    for name, kind in KINDS.items():
        runners[f"{kind.__name__}, S3"] = streamer(kind([f"{ROOT}/{name}"] * LAPS))
    report("train recipe", runners, rounds)


def compare_costs(photos: Path, out: Path, rounds: int) -> None:
    folder, tars = stored.photos_both_ways(photos, out)[0], stored.as_tar(photos, out)
    with serving(photos, out, *KINDS) as port:
        in_new_process(race_with_folder, folder, tars, port, rounds)


def race_with_library(folder: Path, port: int, rounds: int) -> None:
    """The library leaves decoding to torchvision, which is faster than its own way."""
    import torch
    import webdataset

    read, urls = contenders.torchvision_reader("train"), web_urls(port)

    def pair(sample: dict[str, Any]) -> tuple[Any, int]:
        image = torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8)
        return read(image), int(sample["cls"])

    stream = webdataset.WebDataset(urls, shardshuffle=len(urls)).shuffle(1000).map(pair)
    work = contenders.Workload(hr.Folder(folder), "train", THREADS, BATCH)
    (theirs := contenders.data_loader(work, stream))()  # it forks, so it starts first
    ours = streamer(hr.WebDataset(urls * LAPS))
    rates = race({"webdataset": theirs, "WebDataset": ours}, rounds, least_seconds=0)
    for name, own in rates.items():
        print(
            f"| same URLs | {name} | {median(own):,.0f} | {ratio(rates, name, 'webdataset'):.2f} |"
        )


def compare_with_library(photos: Path, out: Path, rounds: int) -> None:
    with serving(photos, out, "tar") as port:
        in_new_process(race_with_library, stored.photos_both_ways(photos, out)[0], port, rounds)


def race_through(ports: dict[str, int], rounds: int) -> None:
    runners = {}
    for name, port in ports.items():
        os.environ.update(s3_server.environment(port))
        runners[name] = streamer(hr.WebDataset([f"{ROOT}/tar"] * LAPS))
    report("through a proxy", runners, rounds)


def add_latency(photos: Path, out: Path, rounds: int) -> None:
    with (
        serving(photos, out, "tar") as port,
        DelayingProxy(port) as near,
        DelayingProxy(port, 0.05) as far,
    ):
        in_new_process(race_through, {"no delay": near.port, "50 ms": far.port}, rounds)


def one_rank(urls: list[str], rank: int) -> int:
    return streamer(hr.WebDataset(urls), shard=(rank, 4))()


def count_downloads(photos: Path, out: Path, rounds: int) -> None:
    """Each rank is a process with an empty cache, and its opening counts too."""
    tars = stored.as_tar(photos, out)
    with serving(photos, out, "tar") as port, DelayingProxy(port) as proxy:
        os.environ.update(s3_server.environment(proxy.port))
        for count in (16, 37, 67):  # the runs of the last two start within shards
            files, before = [tars[n % len(tars)] for n in range(count)], proxy.bytes_from_target
            urls, samples = [f"{ROOT}/tar/{file.name}" for file in files], 0
            for rank in range(4):
                with TemporaryDirectory() as os.environ["HEADRACE_CACHE"]:
                    samples += in_new_process(one_rank, urls, rank)
            times = (proxy.bytes_from_target - before) / sum(file.stat().st_size for file in files)
            print(f"| 4 ranks, {count} shards | {samples:,} samples | | {times:.3f} of the data |")
    os.environ["HEADRACE_CACHE"] = str(out / "cache")


def report_memory(case: str, *arguments: object) -> None:
    command = [sys.executable, shard_memory.__file__, *map(str, arguments)]
    print(f"| memory | {case} | | {check_output(command, text=True).strip()} |", flush=True)


def fill_buffers(photos: Path, out: Path, rounds: int) -> None:
    with serving(photos, out, "tar", "parquet", "arrow"):
        for kind, laps in product(("tar", "parquet", "arrow"), (2, 8, 32)):
            report_memory(kind, "buffers", kind, f"{ROOT}/{kind}", laps)


def linked_shards(out: Path, shards: int, samples: int, writer: str) -> Path:
    """Links to one real shard of tiny samples, with counts as `writer` leaves them."""

    def fill(folder: Path) -> None:
        from webdataset import TarWriter

        with TarWriter(str(folder / ".shard")) as shard:
            for n in range(samples):
                shard.write({"__key__": f"{n}", "jpg": b"image", "cls": n})
        names = [f"{n:06}.tar" for n in range(shards)]
        for name in names:
            (folder / name).symlink_to(".shard")
            if writer == "img2dataset":
                (folder / f"{name[:-4]}_stats.json").write_text(json.dumps({"successes": samples}))
        if writer == "OpenCLIP":
            (folder / "sizes.json").write_text(json.dumps(dict.fromkeys(names, samples)))

    stored.made(folder := out / f"{shards} shards, {writer}", fill)
    return folder


def linked_tables(out: Path, shards: int, samples: int) -> Path:
    def fill(folder: Path) -> None:
        rows = pa.table({"image": [b"image"] * samples, "label": range(samples)})
        pq.write_table(rows, folder / ".shard")
        for n in range(shards):
            (folder / f"{n:06}.parquet").symlink_to(".shard")

    stored.made(folder := out / f"{shards} tables", fill)
    return folder


def open_a_billion(photos: Path, out: Path, rounds: int) -> None:
    for writer in ("OpenCLIP", "img2dataset"):
        report_memory(writer, "opening", "tar", folder := linked_shards(out, *BILLION, writer))
        shutil.rmtree(folder)
    report_memory("Parquet", "opening", "parquet", folder := linked_tables(out, *BILLION))
    shutil.rmtree(folder)


def mix_classes(photos: Path, out: Path, rounds: int) -> None:
    """ImageNet's shape, sorted by class. A buffer is what the default is for 110 KB samples."""
    source = hr.WebDataset(linked_shards(out, 1024, 1251, "OpenCLIP"))
    orders = {"shuffle=True": None} | {
        f"streams={streams}": hr.ShardShuffle(source, streams=streams, buffer=2048 // streams)
        for streams in (8, 64, 256, 1024)
    }
    for name, order in orders.items():
        if order:
            loader = hr.Loader(source, batch_size=1024, order=order)
            batches = [batch["_index"] for batch in islice(loader, 100)]
        else:
            batches = list(
                np.random.default_rng(0).permutation(len(source))[:102_400].reshape(100, -1)
            )
        classes = [indices * 1000 // len(source) for indices in batches]
        one, all_ = mean(len(set(own)) for own in classes), len(np.unique(classes))
        print(f"| classes | {name} | | {one:.0f} in a batch of 1,024, {all_} in 100 batches |")


CASES = {
    "cost": compare_costs,
    "library": compare_with_library,
    "latency": add_latency,
    "downloads": count_downloads,
    "memory": fill_buffers,
    "billion": open_a_billion,
    "mixing": mix_classes,
}

if __name__ == "__main__":
    gil.preload()
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    run_cases(__doc__, CASES)
