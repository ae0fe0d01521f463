from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from .._loader import Loader
from .._stats import as_rate
from .bench.contenders import CLIP_STEPS, RECIPES
from .bench.rounds import of_length
from .opening import Kind, Options, open_source
from .pictures import draw_data_set
from .preview import Picture
from .videos import has_videos


def demo(
    path: Annotated[
        str | None, typer.Argument(help="Your data. Without it, the demo draws its own.")
    ] = None,
    images: Annotated[
        int, typer.Option(min=1, help="How many images to load. A clip counts as 100.")
    ] = 20_000,
    picture: Picture = Path("headrace-demo.png"),
    kind: Kind = None,
    option: Options = None,
) -> None:
    """Turn images into training batches, and show how fast that goes."""
    with TemporaryDirectory() as drawn:
        if path is None:
            print("No folder was given, so the demo draws its own JPEGs.")
            draw_data_set(Path(drawn), per_class=32)
        source = open_source(drawn if path is None else path, kind, option)
        steps, batch_size, count, stored, made = RECIPES["train"], 256, images, "images", "images"
        if has_videos(source):
            steps, batch_size, count = [CLIP_STEPS["train"], *steps], 8, -(-images // 100)
            stored, made = "videos", "clips"
        print(f"Loading {count:,} samples of {len(source):,} {stored}. No pixel is cached.")
        source = of_length(source, count)
        with Loader(
            source, steps, batch_size=batch_size, shuffle=True, shard=(0, 1), on_error="skip"
        ) as loader:
            loader.explain()
            _run(loader, count, made)
            print(loader.stats())
            loader.preview().save(picture)
    print(f"Saved the start of a batch as {picture}")


def _run(loader: Loader, total: int, unit: str) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    with Progress(*columns) as progress:
        bar = progress.add_task("", total=total)
        for batch in loader:
            speed = f"{as_rate(loader.stats().images_per_second)} {unit}/s"
            progress.update(bar, advance=len(batch["image"]), description=speed)
