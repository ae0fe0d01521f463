import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from statistics import median
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from ..._machine import usable_cores
from ..._sources.folder import Folder
from ..decoding import DecodeOptions, decoding
from ..opening import AsJson, Data, Kind, Options, open_source
from .contenders import Epoch, Workload, headrace, installed_peers
from .rounds import Rates, of_length, race, ratio


def bench(
    path: Data,
    recipe: Annotated[
        Literal["train", "validation"], typer.Option(help="The steps: train or validation.")
    ] = "train",
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Default: all usable cores.")
    ] = None,
    batch_size: Annotated[int, typer.Option(min=1, max=65536, help="Samples in a batch.")] = 256,
    batches: Annotated[
        int | None, typer.Option(min=1, help="In an epoch. Default: four a thread.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Of timing, for each loader.")] = 3,
    peers: Annotated[
        bool, typer.Option(help="On a folder, also time DALI and torch, if installed.")
    ] = True,
    kind: Kind = None,
    option: Options = None,
    decode: DecodeOptions = None,
    as_json: AsJson = False,
) -> None:
    """Time Headrace on your own data, and name the bottleneck."""
    threads, source = threads or usable_cores(), open_source(path, kind, option)
    peers = peers and isinstance(source, Folder) and not source._read_ahead_bytes
    size = (batches or 4 * threads) * batch_size
    first_steps = (decoding(source, None, None, decode),) if decode else ()
    work = Workload(of_length(source, size), recipe, threads, batch_size, first_steps=first_steps)
    with work.loader() as loader:
        headrace(loader)()
        first = loader.stats()
        if not as_json:
            print(f"The first epoch, from wherever the data lies:\n{first}\n")
        rates = race({"Headrace": headrace(loader)} | dict(_peers(work) if peers else ()), rounds)
    if as_json:
        report = {
            "first_epoch": asdict(first) | {"bottleneck": first.bottleneck},
            "images_per_second": {name: median(own) for name, own in rates.items()},
            "times": {name: ratio(rates, "Headrace", name) for name in list(rates)[1:]},
        }
        print(json.dumps(report, indent=2))
        return
    Console().print(_table(rates, f"{recipe}, {threads} threads, medians of {rounds} later rounds"))
    if peers and len(rates) == 1:
        print("To compare, install torchvision or nvidia-dali-cuda130.")


def _peers(work: Workload) -> Iterator[tuple[str, Epoch]]:
    for name, make in installed_peers().items():
        try:
            (epoch := make(work))()
            yield name, epoch
        except Exception as error:  # a peer that can't read these files is a result too
            cause = str(error).strip().rpartition("\n")[2]
            print(f"{name} failed on this data: {cause}", file=sys.stderr)


def _table(rates: Rates, caption: str) -> Table:
    table = Table("loader", "images/s", "Headrace's speed over it", caption=caption)
    for name in rates:
        times = f"{ratio(rates, 'Headrace', name):.1f}x" if name != "Headrace" else ""
        table.add_row(name, f"{median(rates[name]):,.0f}", times)
    return table
