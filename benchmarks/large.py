"""Tar, Arrow and Parquet files, an S3 server, and Ray workers."""

import os
import shutil
import sys
from pathlib import Path
from statistics import median
from subprocess import run
from tempfile import TemporaryDirectory
from typing import Any

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import race, ratio

import beyond_memory
import s3_server
import stored
from delaying_proxy import DelayingProxy
from local_ray import HOST, NO_ACCELERATORS, ray_variables
from memory import evict, in_new_process, race_with_costs
from sources import BATCH, THREADS, reader, report, run_cases

TRAIN = contenders.RECIPES["train"]


def peers(shards: list[Path], saved: Path, size: int) -> dict[str, Any]:
    """Both leave decoding to torchvision, which is faster than their own way through Pillow."""
    import datasets
    import torch
    import webdataset

    read = contenders.torchvision_reader("train")
    rows = datasets.load_from_disk(saved).cast_column("image", datasets.Image(decode=False))

    def pair(image: bytes, label: Any) -> tuple[Any, int]:
        return read(torch.frombuffer(bytearray(image), dtype=torch.uint8)), int(label)

    class Rows:
        def __len__(self) -> int:
            return size

        def __getitems__(self, indices: list[int]) -> list[tuple[Any, int]]:
            own = rows[indices]
            return list(map(pair, (image["bytes"] for image in own["image"]), own["label"]))

    stream = webdataset.WebDataset(list(map(str, shards)), shardshuffle=len(shards)).shuffle(1000)
    return {"webdataset": stream.map(lambda s: pair(s["jpg"], s["cls"])), "datasets": Rows()}


def compare_formats(photos: Path, out: Path, rounds: int) -> None:
    folder = hr.Folder(stored.photos_both_ways(photos, out)[0])
    shards, (saved, parquet) = stored.as_tar(photos, out), stored.as_hugging_face(photos, out)
    evict([*shards, *saved.iterdir()])  # so that the page cache is as a first epoch leaves it
    work = contenders.Workload(folder, "train", THREADS, BATCH)
    theirs = {
        name: contenders.data_loader(work, pairs)
        for name, pairs in peers(shards, saved, len(folder)).items()
    }
    for epoch in theirs.values():
        epoch()  # DataLoader forks, which would make our buffers copy-on-write
    sources = hr.WebDataset(shards), hr.Arrow(saved), hr.Parquet(parquet), folder
    ours = {type(source).__name__: reader(source, TRAIN) for source in sources}
    report("train recipe", race(ours, 2 * rounds), "Folder")
    pairs = {"WebDataset": "webdataset", "Arrow": "datasets"}
    rates = race({name: (ours | theirs)[name] for pair in pairs.items() for name in pair}, rounds)
    for name, peer in pairs.items():
        report("train recipe", {name: rates[name], peer: rates[peer]}, peer)


def exceed_memory(photos: Path, out: Path, rounds: int) -> None:
    originals = sorted(stored.as_hugging_face(photos, out)[1].iterdir())

    def fill(folder: Path) -> None:
        for n in range(int(10 * beyond_memory.BUDGET / originals[0].stat().st_size) + 1):
            shutil.copy(originals[n % len(originals)], folder / f"{n:03}.parquet")

    files = stored.made(out / "more parquet", fill)
    for order in ("complete", "blocks"):
        run(
            [sys.executable, beyond_memory.__file__, files[0].parent, out / "own", order],
            check=True,
        )
    shutil.rmtree(out / "own")


def report_with_costs(case: str, runners: dict[str, Epoch], rounds: int) -> None:
    """Also this process's CPU time. The first runner is the yardstick."""
    rates, costs = race_with_costs(runners, rounds)
    for name in rates:
        times, cost = ratio(rates, name, next(iter(rates))), costs[name]
        print(f"| {case} | {name} | {median(rates[name]):,.0f} | {times:.2f}; {cost:.0f} us |")


def through_proxies(url: str, ports: dict[str, int], rounds: int) -> None:
    sources = {}
    for name, port in ports.items():
        os.environ.update(s3_server.environment(port))
        sources[name] = hr.WebDataset(url)
    for case, steps in {"S3, reading alone": [], "S3, train recipe": TRAIN}.items():
        report_with_costs(case, {name: reader(s, steps) for name, s in sources.items()}, rounds)


def read_objects(photos: Path, out: Path, rounds: int) -> None:
    import obstore

    with TemporaryDirectory(dir=out) as folder, s3_server.S3Server(Path(folder)) as server:
        os.environ.update(s3_server.environment(server.port))
        url = f"s3://{s3_server.BUCKET}/tar"
        store = obstore.store.from_url(url, client_options={"allow_http": True})
        for shard in stored.as_tar(photos, out):
            store.put(shard.name, shard)
        with DelayingProxy(server.port) as near, DelayingProxy(server.port, 0.05) as far:
            in_new_process(through_proxies, url, {"no delay": near.port, "50 ms": far.port}, rounds)


def with_workers(folder: Path, rounds: int) -> None:
    with ray_variables() as variables:
        os.environ.update(variables)
        import ray

        ray.init("local", include_dashboard=False, _node_ip_address=HOST, **NO_ACCELERATORS)
        source, workers = hr.Folder(folder), hr.RayWorkers(1, num_cpus=THREADS)
        runners = {
            "local": reader(source, TRAIN),
            "a worker": reader(source, TRAIN, workers=workers),
        }
        report_with_costs("Ray, train recipe", runners, rounds)
        ray.shutdown()


def use_workers(photos: Path, out: Path, rounds: int) -> None:
    in_new_process(with_workers, stored.photos_both_ways(photos, out)[0], rounds)


CASES = {
    "formats": compare_formats,
    "memory": exceed_memory,
    "s3": read_objects,
    "ray": use_workers,
}

if __name__ == "__main__":
    os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_DISABLE_PROGRESS_BARS="1")
    run_cases(__doc__, CASES)
