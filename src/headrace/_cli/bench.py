from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from .._bench.contenders import Workload, headrace, installed_peers
from .._bench.rounds import of_length, race, ratio
from .._machine import usable_cores
from .._sources.folder import Folder


def bench(
    path: Annotated[Path, typer.Argument(help="A folder of images.")],
    recipe: Annotated[Literal["train", "validation"], typer.Option(help="The steps.")] = "train",
    threads: Annotated[int | None, typer.Option(min=1, help="Default: all usable cores.")] = None,
    batch_size: Annotated[int, typer.Option(min=1)] = 256,
    batches: Annotated[
        int | None, typer.Option(min=1, help="In an epoch. Default: four a thread.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 3,
    peers: Annotated[bool, typer.Option(help="Also time DALI and torch, if installed.")] = True,
) -> None:
    """Time Headrace on your own images, and name the bottleneck."""
    threads = threads or usable_cores()
    source = of_length(Folder(path, classes=False), (batches or 4 * threads) * batch_size)
    work = Workload(source, recipe, threads, batch_size)
    with work.loader() as loader:
        headrace(loader)()
        print(f"The first epoch, from wherever the files lie:\n{loader.stats()}\n")
        contenders = {"Headrace": headrace(loader)}
        for name, make in installed_peers().items() if peers else ():
            try:
                epoch = make(work)
                epoch()
                contenders[name] = epoch
            except Exception as error:  # a peer that can't read these files is a result too
                print(f"{name} failed on this data: {str(error).strip().splitlines()[-1]}")
        rates = race(contenders, rounds)

    title = f"{recipe}, {threads} threads, page cache warm, medians of {rounds} rounds"
    table = Table("loader", "images/s", "Headrace's speed over it", caption=title)
    for name in rates:
        times = f"{ratio(rates, 'Headrace', name):.1f}x" if name != "Headrace" else ""
        table.add_row(name, f"{median(rates[name]):,.0f}", times)
    Console().print(table)
    if peers and len(rates) == 1:
        print("To compare, install torchvision or nvidia-dali-cuda130.")
