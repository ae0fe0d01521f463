"""The benchmarks' data: the public photos, and other sizes and formats made from them."""

import argparse
from itertools import product
from pathlib import Path

from PIL import Image, ImageFilter

import headrace as hr

_FORMATS: dict[str, tuple[str, dict[str, int]]] = {
    "progressive": ("jpg", {"quality": 90, "progressive": True}),
    "png": ("png", {}),
    "webp": ("webp", {"quality": 90}),
}
_MIX = ["original"] * 13 + ["progressive"] * 5 + ["png", "webp"]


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
    """A folder of "giant", "large", "tiny", "progressive", "png", "webp" or "mix" images."""
    folder = cache / kind
    if not folder.exists():
        draft = cache / f"{kind}.draft"
        draft.mkdir(parents=True, exist_ok=True)
        files = [sample["image"] for sample in hr.Folder(photos)]
        images = [Image.fromarray(hr.decode(file)) for file in files]
        if kind == "large":
            images = [tiled(images[7 * n :] + images[: 7 * n], 4000, 3000) for n in range(16)]
        elif kind == "giant":
            images = [tiled(images, 12_000, 8_400)]
        elif kind == "tiny":
            images = [image.resize((32, 32), Image.Resampling.BILINEAR) for image in images]
        for number, image in enumerate(images):
            own_kind = _MIX[number % len(_MIX)] if kind == "mix" else kind
            extension, options = _FORMATS.get(own_kind, ("jpg", {"quality": 90}))
            path = draft / f"{number:03}.{extension}"
            if own_kind == "original":
                path.write_bytes(files[number])
            else:
                image.save(path, None, **options)
        draft.rename(folder)
    return folder


def with_masks(photos: Path, cache: Path) -> hr.Folder:
    """The photographs, each with a palette PNG of some blobs that follow it."""
    plain, folder = hr.Folder(photos), cache / "masks"
    for index in range(len(plain)):
        path = (folder / plain._key(index)).with_suffix(".png")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            photo = Image.fromarray(hr.decode(plain[index]["image"]))
            mask = photo.filter(ImageFilter.GaussianBlur(12)).quantize(4)
            mask.putpalette(bytes(range(256)) * 3)  # for 8 bits a pixel
            mask.save(path)
    return hr.Folder(photos, masks=folder)


def tiled(photos: list[Image.Image], width: int, height: int) -> Image.Image:
    sheet = Image.new("RGB", (width, height))
    for number, corner in enumerate(product(range(0, width, 500), range(0, height, 375))):
        sheet.paste(photos[number % len(photos)].resize((500, 375)), corner)
    return sheet
