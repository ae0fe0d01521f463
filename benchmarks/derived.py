"""The benchmarks' data: the public photos, and other sizes and formats made from them."""

import argparse
from itertools import product
from pathlib import Path

from PIL import Image

import headrace as hr

_FORMATS: dict[str, tuple[str, dict[str, int]]] = {
    "progressive": ("jpg", {"quality": 90, "progressive": True}),
    "png": ("png", {}),
    "webp": ("webp", {"quality": 90}),
}


def folder_arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds imagenet/ and coco/")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="for what is made")
    return parser


def open_images(kind: str, data: Path, cache: Path) -> hr.Folder:
    """The public "imagenet" or "coco" photographs, or a kind that `derive` makes."""
    if kind in ("imagenet", "coco"):
        return hr.Folder(data / kind, classes=True)  # COCO's folders are named like splits
    return hr.Folder(derive(kind, data / "imagenet", cache))


def derive(kind: str, photos: Path, cache: Path) -> Path:
    """A folder of "giant", "large", "tiny", "progressive", "png" or "webp" images."""
    folder = cache / kind
    if not folder.exists():
        draft = cache / f"{kind}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        images = [Image.fromarray(hr.decode(sample["image"])) for sample in hr.Folder(photos)]
        if kind == "large":
            images = [tiled(images[7 * n :] + images[: 7 * n], 4000, 3000) for n in range(16)]
        elif kind == "giant":
            images = [tiled(images, 12_000, 8_400)]
        elif kind == "tiny":
            images = [image.resize((32, 32), Image.Resampling.BILINEAR) for image in images]
        extension, options = _FORMATS.get(kind, ("jpg", {"quality": 90}))
        for number, image in enumerate(images):
            image.save(draft / f"{number:03}.{extension}", None, **options)
        draft.rename(folder)
    return folder


def tiled(photos: list[Image.Image], width: int, height: int) -> Image.Image:
    sheet = Image.new("RGB", (width, height))
    for number, corner in enumerate(product(range(0, width, 500), range(0, height, 375))):
        sheet.paste(photos[number % len(photos)].resize((500, 375)), corner)
    return sheet
