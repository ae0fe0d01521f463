from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from .._bench.contenders import RECIPES
from .._bench.rounds import of_length
from .._loader import Loader
from .._sources.folder import Folder
from .pictures import batch_picture, draw_data_set

_BATCH_SIZE = 256
_SHOWN = 32


def demo(
    data: Annotated[
        Path | None, typer.Argument(help="A folder of images. Without it, the demo draws its own.")
    ] = None,
    images: Annotated[int, typer.Option(min=1, help="How many images to load.")] = 20_000,
    picture: Annotated[Path, typer.Option(help="Where to save a picture of one batch.")] = Path(
        "headrace-demo.png"
    ),
) -> None:
    """Turn a folder of images into training batches, and show how fast that goes."""
    if picture.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise typer.BadParameter("must end in .png, .jpg or .webp", param_hint="--picture")
    with TemporaryDirectory() as drawn:
        if data is None:
            print("No folder was given, so the demo draws its own JPEGs.")
            draw_data_set(Path(drawn), per_class=32)
        folder = Folder(data or drawn)
        print(f"Loading {images:,} samples of {len(folder):,} images. Nothing is cached.")
        source = of_length(folder, images)
        with Loader(source, RECIPES["train"], batch_size=_BATCH_SIZE, shuffle=True) as loader:
            loader.explain()
            shown, indices = _run(loader, images)
            print(loader.stats())
    labels = source.column("label") if folder.classes else None
    titles = [
        Path(source._name(index)).name if labels is None else folder.classes[labels[index]]
        for index in indices
    ]
    batch_picture(shown, [ascii(title)[1:-1] for title in titles]).save(picture)
    print(f"Saved the first {len(shown)} images of a batch as {picture}")


def _run(loader: Loader, total: int) -> tuple[NDArray[np.float32], list[int]]:
    """Returns the start of the first batch, and its indices."""
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}")
    first = None
    with Progress(*columns) as progress:
        bar = progress.add_task("", total=total)
        for batch in loader:
            first = first or batch
            speed = f"{loader.stats().images_per_second:,.0f} images/s"
            progress.update(bar, advance=len(batch["image"]), description=speed)
    assert first is not None
    return first["image"][:_SHOWN], first["_index"][:_SHOWN].tolist()
