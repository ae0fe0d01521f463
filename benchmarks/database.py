"""The Cassandra source: beside both drivers, and behind added latency."""

import asyncio
import multiprocessing
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from statistics import median
from uuid import UUID

import acsylla
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.query import tuple_factory

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch
from headrace._cli.bench.rounds import of_length, race, ratio
from headrace._steps.base import Step

from cassandra_server import HOST, Server
from delaying_proxy import DelayingProxy
from derived import folder_arguments
from memory import race_with_costs

TABLE, ROWS, EPOCH = "bench.photos", 2048, 8192
SELECT = f"SELECT data, label FROM {TABLE} WHERE id = ?"
TRAIN = contenders.RECIPES["train"]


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


def report(case: str, runners: dict[str, Epoch], rounds: int, yardstick: str) -> None:
    rates, costs = race_with_costs(runners, rounds)
    for name, found in rates.items():
        times = "" if name == yardstick else f"{ratio(rates, name, yardstick):.2f}"
        row = case, name, f"{median(found):,.0f}", times, f"{costs[name]:.0f}"
        print("|", " | ".join(row), "|", flush=True)


def fastest(runners: dict[str, Epoch]) -> tuple[str, Epoch]:
    rates = race(runners, 3, 0.7)
    name = max(rates, key=lambda name: median(rates[name]))
    return name, runners[name]


def read_alone(port: int, rounds: int) -> None:
    ids = hr.Cassandra(TABLE, port=port).ids
    driver = fastest(
        {
            f"cassandra-driver, protocol {v}, {n} at once": plain_driver(port, ids, v, n)
            for v, n in ((4, 4), (4, 16), (4, 64), (4, 256), (5, 64))
        }
    )
    other = fastest({f"acsylla, {n} at once": plain_acsylla(port, ids, n) for n in (8, 32, 128)})
    runners = dict([("Headrace", ours(port, [], ROWS)), driver, other])
    report("reading alone", runners, rounds, driver[0])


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


def behind_latency(port: int, rounds: int) -> None:
    with proxied(port, 0) as near, proxied(port, 0.1) as far:
        for case, steps in {"reading alone": [], "train recipe": TRAIN}.items():
            runners = {
                "100 ms added": ours(far, steps, EPOCH),
                "none added": ours(near, steps, EPOCH),
            }
            report(f"{case}, through the proxy", runners, rounds, "none added")


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), heap="4g") as server:
        hr.ingest(of_length(hr.Folder(args.data / "imagenet"), ROWS), TABLE, port=server.port)
        print("| case | client | samples/s | times the yardstick | client's CPU, microseconds |")
        print("| --- | --- | ---: | ---: | ---: |")
        read_alone(server.port, args.rounds)
        behind_latency(server.port, args.rounds)


if __name__ == "__main__":
    main()
