"""The Cassandra source: beside both drivers, behind added latency, and its hold on the GIL."""

import argparse
import asyncio
import multiprocessing
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from uuid import UUID

import acsylla
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import tuple_factory

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import Rates, of_length, ratio
from headrace._steps.base import Step

import gil
from cassandra_server import HOST, Server
from delaying_proxy import DelayingProxy
from derived import folder_arguments

TABLE, ROWS, EPOCH = "bench.photos", 2048, 8192
SELECT = f"SELECT data, label FROM {TABLE} WHERE id = ?"
# Steps, and the length of an epoch behind latency. Each epoch begins by waiting for a round trip,
# so it must last a few seconds to stand for a real one.
CASES: dict[str, tuple[list[Step], int]] = {
    "reading alone": ([], 4 * EPOCH),
    "train recipe": (contenders.RECIPES["train"], EPOCH),
}

Target = tuple[str, str, str]  # a measure, its target, and the result


def ours(port: int, steps: list[Step], length: int) -> Epoch:
    source = of_length(hr.Cassandra(TABLE, port=port), length)
    return contenders.headrace(hr.Loader(source, steps, batch_size=256, shuffle=True, threads=2))


def plain_driver(port: int, ids: list[UUID], protocol: int, concurrency: int) -> Epoch:
    cluster = Cluster(
        [HOST],
        port,
        compression=False,
        protocol_version=protocol,
        monitor_reporting_enabled=False,
        execution_profiles={EXEC_PROFILE_DEFAULT: ExecutionProfile(row_factory=tuple_factory)},
    )
    session = cluster.connect()
    select, keys = session.prepare(SELECT), [(key,) for key in ids]

    def epoch() -> int:
        results = execute_concurrent_with_args(
            session, select, keys, concurrency=concurrency, results_generator=True
        )
        return sum(bool(rows.one()[0]) for _, rows in results)

    return epoch


def plain_acsylla(port: int, ids: list[UUID], concurrency: int) -> Epoch:
    async def connect() -> tuple[acsylla.Session, acsylla.PreparedStatement]:
        cluster = acsylla.create_cluster(
            [HOST], port=port, log_level="critical", monitor_reporting_interval_sec=0
        )
        session = await cluster.create_session()
        return session, await session.create_prepared(SELECT)

    async def read(keys: Iterator[UUID]) -> int:
        return sum([bool((await session.execute(select.bind([k]))).first().data) for k in keys])

    async def read_all() -> int:
        keys = iter(ids)
        return sum(await asyncio.gather(*(read(keys) for _ in range(concurrency))))

    loop = asyncio.new_event_loop()
    session, select = loop.run_until_complete(connect())
    return lambda: loop.run_until_complete(read_all())


def costs_of(runners: dict[str, Epoch], rounds: int, seconds: float) -> tuple[Rates, Rates]:
    """Samples a second, and this process's CPU time for each in microseconds, in every round."""
    rates: Rates = {name: [] for name in runners}
    costs: Rates = {name: [] for name in runners}
    for epoch in runners.values():
        epoch()
    for _ in range(rounds):
        for name, epoch in runners.items():
            start, cpu = perf_counter(), process_time()
            count = epoch()
            while perf_counter() - start < seconds:
                count += epoch()
            costs[name].append((process_time() - cpu) / count * 1e6)
            rates[name].append(count / (perf_counter() - start))
    return rates, costs


def report(case: str, runners: dict[str, Epoch], rounds: int) -> tuple[Rates, Rates]:
    rates, costs = costs_of(runners, rounds, 1.5)
    for name in runners:
        figures = f"{median(rates[name]):,.0f} | {median(costs[name]):.0f}"
        print(f"| {case} | {name} | {figures} |", flush=True)
    return rates, costs


def cheapest(runners: dict[str, Epoch]) -> tuple[str, Epoch]:
    _, costs = costs_of(runners, 3, 0.5)
    name = min(runners, key=lambda name: median(costs[name]))
    return name, runners[name]


def read_alone(port: int, rounds: int) -> Iterator[Target]:
    ids = hr.Cassandra(TABLE, port=port).ids
    driver = cheapest(
        {
            f"cassandra-driver, protocol {v}, {n} at once": plain_driver(port, ids, v, n)
            for v, n in ((4, 4), (4, 16), (4, 64), (4, 256), (5, 64))
        }
    )
    other = cheapest(
        {f"acsylla, {n} at once": plain_acsylla(port, ids, n) for n in (8, 32, 128, 512)}
    )
    runners = dict([("Headrace", ours(port, [], EPOCH)), driver, other])
    _, costs = report("reading alone", runners, rounds)
    for (name, _), goal in ((driver, "7 or more"), (other, "above 1")):
        times = ratio(costs, name, "Headrace")
        yield f"CPU time of {name.partition(',')[0]}, times Headrace's", goal, f"{times:.1f}"


def _serve_proxy(port: int, round_trip: float, pipe: Connection) -> None:
    with DelayingProxy(port, round_trip) as proxy:
        pipe.send(proxy.port)
        pipe.recv()


@contextmanager
def proxied(port: int, round_trip: float) -> Iterator[int]:
    """In a process of its own, which shares no GIL with the loader."""
    context = multiprocessing.get_context("spawn")
    here, there = context.Pipe()
    process = context.Process(target=_serve_proxy, args=(port, round_trip, there), daemon=True)
    process.start()
    yield here.recv()
    here.send(None)
    process.join()


def behind_latency(port: int, rounds: int) -> Iterator[Target]:
    with proxied(port, 0) as near, proxied(port, 0.1) as far:
        for case, (steps, length) in CASES.items():
            runners = {
                "100 ms added": ours(far, steps, length),
                "none added": ours(near, steps, length),
            }
            rates, _ = report(f"{case}, through the proxy", runners, rounds)
            share = ratio(rates, *runners)
            yield f"speed with 100 ms added, {case}", "85% or more", f"{share:.0%}"


def gil_microseconds(port: int, case: str) -> float:
    epoch = ours(port, CASES[case][0], EPOCH)
    epoch()

    def held() -> float:
        before, count = gil.held_seconds(), epoch()
        return (gil.held_seconds() - before) / count * 1e6

    return median(held() for _ in range(3))


def gil_held(port: int, data: Path) -> Iterator[Target]:
    """In another process, since the meter would add to the CPU time of all clients."""
    for case in CASES:
        command = sys.executable, __file__, data, "--gil-of", str(port), case
        held = float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        yield f"GIL held for each sample, {case}, microseconds", "under 15", f"{held:.1f}"


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--gil-of", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.gil_of:
        gil.preload()
        print(gil_microseconds(int(args.gil_of[0]), args.gil_of[1]))
        return
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), heap="4g") as server:
        hr.ingest(of_length(hr.Folder(args.data / "imagenet"), ROWS), TABLE, port=server.port)
        print("| case | client | samples/s | client's CPU for each sample, microseconds |")
        print("| --- | --- | ---: | ---: |")
        targets = [
            *read_alone(server.port, args.rounds),
            *behind_latency(server.port, args.rounds),
            *gil_held(server.port, args.data),
        ]
    print("\n| measure | target | result |\n| --- | --- | ---: |")
    for target in targets:
        print("|", " | ".join(target), "|")


if __name__ == "__main__":
    main()
