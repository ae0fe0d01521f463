"""What a request for each sample costs this process, beside obstore's asynchronous calls alone."""

import asyncio
import os
import random
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import obstore

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import of_length
from headrace._io.window import Answer, Read

import gil
import s3_server
import stored
from delaying_proxy import DelayingProxy
from derived import folder_arguments
from memory import in_new_process

BATCH, THREADS = 256, 2
SHARDS = 8
AT_ONCE = (16, 32, 64)  # more only makes obstore slower on loopback
ROOT = f"s3://{s3_server.BUCKET}"

Costs = dict[str, list[tuple[float, ...]]]  # CPU, GIL and wall microseconds a sample, in each round


class Instant(hr.Folder):
    """Another thread answers its requests at once, which leaves what all served sources share."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._read_remotely(True)
        self._samples = [self._fetch(index) for index in range(len(self))]
        self._asked = SimpleQueue[tuple[Sequence[Read], Answer]]()
        threading.Thread(target=self._serve, daemon=True).start()

    def _request(self, reads: Sequence[Read], answer: Answer) -> None:
        self._asked.put((reads, answer))

    def _serve(self) -> None:
        while True:
            reads, answer = self._asked.get()
            answer(reads, [self._samples[read.index] for read in reads])


def loader(source: hr.Source) -> Epoch:
    """With no steps, so nothing is decoded."""
    return contenders.headrace(hr.Loader(source, batch_size=BATCH, threads=THREADS, shuffle=True))


def obstore_alone(source: hr.Folder | hr.WebDataset, sizes: dict[str, int], at_once: int) -> Epoch:
    """Gets the same bytes with its cheapest call, which tells no version, and drops them."""
    store = obstore.store.from_url(ROOT, client_options={"allow_http": True})
    ranges = []
    for path, span in map(source._sample_index.extent, range(len(source))):
        key = path.decode().removeprefix(f"{ROOT}/")
        ranges.append((key, *(span or (0, sizes[key]))))
    random.Random(0).shuffle(ranges)

    async def epoch() -> int:
        async def work() -> None:
            for key, start, length in left:
                await obstore.get_range_async(store, key, start=start, length=length)

        left = iter(ranges)
        await asyncio.gather(*(work() for _ in range(at_once)))
        return len(ranges)

    return lambda: asyncio.run(epoch())


def race(runners: dict[str, Epoch], rounds: int) -> Costs:
    def clocks() -> tuple[float, ...]:
        return process_time(), gil.held_seconds(), perf_counter()

    costs: Costs = {name: [] for name in runners}
    for _ in range(rounds + 1):
        for name, epoch in runners.items():
            before, count = clocks(), epoch()
            spent = zip(before, clocks(), strict=True)
            costs[name].append(tuple((end - start) / count * 1e6 for start, end in spent))
    return {name: own[1:] for name, own in costs.items()}  # the first opens the connections


def report(case: str, costs: Costs) -> None:
    """The yardstick is the cheapest of the readers after the first."""
    others = list(costs.values())[1:] or list(costs.values())
    yardstick = min(others, key=lambda own: median(cpu for cpu, _, _ in own))
    for name, own in costs.items():
        cpu, held, wall = map(median, zip(*own, strict=True))
        times = median(ours[0] / theirs[0] for ours, theirs in zip(own, yardstick, strict=True))
        ratio = f"{times:.2f}" if len(costs) > 1 else ""
        print(f"| {case} | {name} | {1e6 / wall:,.0f} | {cpu:.1f} | {held:.1f} | {ratio} |")


def compare(photos: Path, sizes: dict[str, int], far_port: int, rounds: int) -> None:
    print("| case | reader | samples/s | CPU, us | GIL, us | CPU, times obstore's |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for source in hr.Folder(f"{ROOT}/photos"), hr.WebDataset(f"{ROOT}/tar"):
        peers = {f"obstore, {n} at once": obstore_alone(source, sizes, n) for n in AT_ONCE}
        report(type(source).__name__, race({"Headrace": loader(source)} | peers, rounds))
    os.environ.update(s3_server.environment(far_port))
    far = hr.WebDataset(f"{ROOT}/tar")
    runners = {"Headrace": loader(far), "obstore, 256 at once": obstore_alone(far, sizes, 256)}
    report("WebDataset, 50 ms away", race(runners, rounds))
    instant = of_length(Instant(photos), 200 * BATCH)
    report("a server that costs nothing", race({"Headrace": loader(instant)}, rounds))


def upload(shards: list[Path]) -> dict[str, int]:
    """The shards, and their photos as objects of their own. Gives those objects' sizes."""
    store = obstore.store.from_url(ROOT, client_options={"allow_http": True})
    for shard in shards:
        store.put(f"tar/{shard.name}", shard)
    samples = enumerate(hr.WebDataset(shards))
    photos = {f"photos/{sample['label']}/{n}.jpg": sample["image"] for n, sample in samples}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store.put, photos, photos.values()))
    return {key: len(data) for key, data in photos.items()}


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    photos = args.data / "imagenet"
    with TemporaryDirectory(dir=args.out) as folder, s3_server.S3Server(Path(folder)) as server:
        os.environ.update(s3_server.environment(server.port), HEADRACE_CACHE=f"{folder}/cache")
        sizes = upload(stored.as_tar(photos, args.out)[:SHARDS])
        with DelayingProxy(server.port, 0.05) as far:
            in_new_process(compare, photos, sizes, far.port, args.rounds)


if __name__ == "__main__":
    gil.preload()
    main()
