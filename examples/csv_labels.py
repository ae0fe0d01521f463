"""Loads a manifest with `image,label1,label2`, and saves each batch as a titled grid."""

import argparse
import math
import os
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

import headrace as hr

SIDE, TITLE, COLUMNS = 224, 20, 4


def grid(images: Any, titles: list[str]) -> Image.Image:
    size = min(len(images), COLUMNS) * SIDE, math.ceil(len(images) / COLUMNS) * (SIDE + TITLE)
    sheet = Image.new("RGB", size, "white")
    for number, (image, title) in enumerate(zip(images, titles, strict=True)):
        left, top = number % COLUMNS * SIDE, number // COLUMNS * (SIDE + TITLE)
        ImageDraw.Draw(sheet).text((left + 3, top + 3), title, "black", font_size=13)
        sheet.paste(Image.fromarray(image), (left, top + TITLE))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-images_folder", default="images")
    parser.add_argument("-mos_file", default="images_info.csv", help="the manifest")
    parser.add_argument("-batch_size", type=int, default=3)
    parser.add_argument("-epochs", type=int, default=3)
    parser.add_argument("-output_folder", type=Path, default=Path("batches"))
    parser.add_argument("--device", default="cpu", help="cuda is this rank's GPU")
    parser.add_argument("--decoder", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()

    source = hr.CSV(args.mos_file, root=args.images_folder)
    steps = [hr.Resize((SIDE, SIDE))]
    with hr.Loader(
        source,
        steps,
        batch_size=args.batch_size,
        layout="HWC",
        output="numpy" if args.device == "cpu" else "torch",
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if args.device == "cuda" else args.device,
        decoder=args.decoder,
    ) as loader:
        args.output_folder.mkdir(parents=True, exist_ok=True)
        for epoch in range(args.epochs):
            for number, batch in enumerate(loader):
                batch = {k: v.cpu().numpy() if hasattr(v, "cpu") else v for k, v in batch.items()}
                images = batch["image"]
                labels = [name for name in batch if name not in ("image", "_index", "_valid")]
                titles = [
                    ", ".join(f"{name}={batch[name][n]!s}" for name in labels)
                    for n in range(len(images))
                ]
                path = args.output_folder / f"epoch{epoch}_batch{number}.png"
                grid(images, titles).save(path)
                print(f"epoch {epoch}, batch {number}: {len(images)} images, saved as {path}")


if __name__ == "__main__":
    try:
        main()
    except (hr.Error, OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
