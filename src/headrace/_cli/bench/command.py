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
from ..._stats import as_rate
from ..decoding import DecodeOptions, decoding
from ..opening import AsJson, Data, Kind, Options, open_source
from ..videos import has_videos
from . import torchcodec_peer
from .contenders import CLIP_LENGTH, CLIP_STRIDE, Epoch, Workload, headrace, installed_peers
from .rounds import Rates, of_length, race, ratio


def bench(
    path: Data,
    recipe: Annotated[
        Literal["train", "validation"], typer.Option(help="The steps: train or validation.")
    ] = "train",
    threads: Annotated[
        int | None, typer.Option(min=1, max=4096, help="Default: all usable cores.")
    ] = None,
    batch_size: Annotated[
        int | None,
        typer.Option(min=1, max=65536, help="Samples in a batch. Default: 256, or 4 of videos."),
    ] = None,
    batches: Annotated[
        int | None, typer.Option(min=1, help="In an epoch. Default: four a thread.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Of timing, for each loader.")] = 3,
    peers: Annotated[
        bool,
        typer.Option(help="On a folder, also time DALI and torch, or TorchCodec, if installed."),
    ] = True,
    kind: Kind = None,
    option: Options = None,
    decode: DecodeOptions = None,
    as_json: AsJson = False,
) -> None:
    """Time Headrace on your own data, and name the bottleneck."""
    threads, source = threads or usable_cores(), open_source(path, kind, option)
    peers = peers and isinstance(source, Folder) and not source._read_ahead_bytes
    of_videos = has_videos(source)
    batch_size = batch_size or (4 if of_videos else 256)
    size = (batches or 4 * threads) * batch_size
    first_steps = (decoding(source, None, None, decode),) if decode else ()
    work = Workload(
        of_length(source, size),
        recipe,
        threads,
        batch_size,
        first_steps=first_steps,
        of_videos=of_videos,
    )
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
    clips = f" on {CLIP_LENGTH} frames at stride {CLIP_STRIDE}" if of_videos else ""
    caption = f"{recipe}{clips}, {threads} threads, medians of {rounds} later rounds"
    Console().print(_table(rates, "clips/s" if of_videos else "images/s", caption))
    if peers and len(rates) == 1:
        others = ", torchcodec and FFmpeg" if of_videos else " or nvidia-dali-cuda130"
        print(f"To compare, install torchvision{others}.")


def _peers(work: Workload) -> Iterator[tuple[str, Epoch]]:
    peers = torchcodec_peer.installed() if work.of_videos else installed_peers()
    for name, make in peers.items():
        try:
            (epoch := make(work))()
            yield name, epoch
        except Exception as error:  # a peer that can't read these files is a result too
            cause = str(error).strip().rpartition("\n")[2]
            print(f"{name} failed on this data: {cause}", file=sys.stderr)


def _table(rates: Rates, unit: str, caption: str) -> Table:
    table = Table("loader", unit, "Headrace's speed over it", caption=caption)
    for name in rates:
        times = f"{ratio(rates, 'Headrace', name):.1f}x" if name != "Headrace" else ""
        table.add_row(name, as_rate(median(rates[name])), times)
    return table
