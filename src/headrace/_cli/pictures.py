"""Pictures for the demo: those it reads when it has no others, and the one it saves."""

import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from .._steps import Normalize

_CORNERS = {"triangle": 3, "square": 4, "hexagon": 6, "disc": 60}


def draw_data_set(root: Path, per_class: int) -> None:
    """JPEGs of shapes, with enough grain to be about as large as photographs."""
    rng = np.random.default_rng(0)
    grain = rng.integers(-7, 8, (375, 500, 3), np.int16)
    for name, corners in _CORNERS.items():
        (root / name).mkdir()
        for number in range(per_class):
            sky = Image.fromarray(rng.integers(60, 240, (3, 4, 3), np.uint8))
            image = sky.resize((500, 375), Image.Resampling.BICUBIC)
            for _ in range(5):
                x, y, radius, turn = rng.integers([50, 50, 30, 0], [450, 325, 90, 360]).tolist()
                colour = tuple(rng.integers(0, 256, 3).tolist())
                ImageDraw.Draw(image).regular_polygon(
                    (x, y, radius), corners, turn, colour, "white"
                )
            pixels = np.clip(np.asarray(image) + grain, 0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{number:03}.jpg", quality=95)


def batch_picture(images: NDArray[np.float32], titles: list[str], columns: int = 8) -> Image.Image:
    """A grid of (N, 3, H, W) images that the default `Normalize` made."""
    levels = (images.transpose(0, 2, 3, 1) * Normalize().std + Normalize().mean) * 255
    height, width = images.shape[2] + 22, images.shape[3] + 4
    size = min(columns, len(images)) * width, math.ceil(len(images) / columns) * height
    sheet = Image.new("RGB", size, "white")
    for number, (image, title) in enumerate(zip(levels, titles, strict=True)):
        left, top = number % columns * width + 2, number // columns * height + 2
        sheet.paste(Image.fromarray(image.round().astype(np.uint8)), (left, top))
        ImageDraw.Draw(sheet).text((left, top + height - 21), title[:32], "black", font_size=13)
    return sheet
