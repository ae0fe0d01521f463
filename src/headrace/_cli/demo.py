from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from .._loader import Loader
from .bench.contenders import RECIPES
from .bench.rounds import of_length
from .opening import Kind, Options, open_source
from .pictures import draw_data_set
from .preview import Picture


def demo(
    path: Annotated[
        str | None, typer.Argument(help="Your data. Without it, the demo draws its own.")
    ] = None,
    images: Annotated[int, typer.Option(min=1, help="How many images to load.")] = 20_000,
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
        print(f"Loading {images:,} samples of {len(source):,} images. No pixel is cached.")
        source = of_length(source, images)
        with Loader(
            source, RECIPES["train"], batch_size=256, shuffle=True, shard=(0, 1), on_error="skip"
        ) as loader:
            loader.explain()
            _run(loader, images)
            print(loader.stats())
            loader.preview().save(picture)
    print(f"Saved the start of a batch as {picture}")


def _run(loader: Loader, total: int) -> None:
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    with Progress(*columns) as progress:
        bar = progress.add_task("", total=total)
        for batch in loader:
            speed = f"{loader.stats().images_per_second:,.0f} images/s"
            progress.update(bar, advance=len(batch["image"]), description=speed)
