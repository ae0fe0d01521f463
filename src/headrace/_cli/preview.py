from pathlib import Path
from typing import Annotated, Literal

import typer

from .._delivery.preview import FRAMES_OF_A_VIDEO
from .._loader import Loader
from .._steps.clips import UniformClip
from .._steps.colour import Normalize
from .._steps.cropping import SanitizeBoundingBoxes
from .bench.contenders import CLIP_STEPS, RECIPES
from .decoding import Boxes, DecodeOptions, Masks, decoding
from .opening import Data, Kind, Options, open_source
from .terminal import show
from .videos import has_videos


def checked_picture(path: Path) -> Path:
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise typer.BadParameter("must end in .png, .jpg or .webp")
    if not path.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {path.parent}")
    return path


Picture = Annotated[Path, typer.Option(help="Where to save the picture.", callback=checked_picture)]


def preview(
    path: Data,
    picture: Picture = Path("headrace-preview.png"),
    recipe: Annotated[
        Literal["train", "validation", "none"],
        typer.Option(help="The steps: train, validation or none."),
    ] = "train",
    count: Annotated[int, typer.Option(min=1, max=256, help="How many samples to show.")] = 24,
    seed: Annotated[
        int, typer.Option(min=0, help="Picks the samples and their random values.")
    ] = 0,
    kind: Kind = None,
    option: Options = None,
    masks: Masks = None,
    boxes: Boxes = None,
    decode: DecodeOptions = None,
) -> None:
    """Save a labelled picture of a shuffled, augmented batch."""
    source = open_source(path, kind, option)
    first = decoding(source, masks, boxes, decode)
    # The picture would only undo Normalize, whose three means may not fit the channels.
    steps = [first, *(step for step in RECIPES.get(recipe, ()) if not isinstance(step, Normalize))]
    if has_videos(source):
        steps.insert(1, CLIP_STEPS.get(recipe, UniformClip(FRAMES_OF_A_VIDEO)))
    if len(first.boxes) == 1:
        steps.append(SanitizeBoundingBoxes(labels_getter=None))
    with Loader(
        source,
        steps,
        batch_size=count,
        shuffle=True,
        seed=seed,
        shard=(0, 1),
        ragged=True,
        on_error="skip",
    ) as loader:
        loader.preview(count).save(picture)
    show(f"Saved {min(count, len(source))} samples of {source!r} as {picture}")
