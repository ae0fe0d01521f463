"""Makes the picture in docs/steps.md: a drawing, with a mask and boxes, after each step."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import headrace as hr

SIDE, COLUMNS, TITLE = 176, 6, 22
IGNORED = 255
FILL = {"image": 0, "mask": IGNORED}
STEPS: dict[str, list[Any]] = {
    "(none)": [],
    "RandomResizedCrop": [hr.RandomResizedCrop(SIDE, (0.3, 0.5))],
    "RandomHorizontalFlip": [hr.RandomHorizontalFlip(1)],
    "Pad, reflect": [hr.Pad(40, padding_mode="reflect"), hr.Resize(SIDE)],
    "RandomRotation": [hr.RandomRotation((20, 40), "bilinear")],
    "RandomAffine": [hr.RandomAffine(0, (0.1, 0.1), (0.7, 0.8), (15, 25), "bilinear")],
    "RandomPerspective": [hr.RandomPerspective(0.6, 1)],
    "Letterbox, of a wide crop": [hr.CenterCrop((SIDE // 2, SIDE)), hr.Letterbox(SIDE)],
    "RandomZoomOut": [hr.RandomZoomOut(114, (1.5, 2), 1), hr.Resize(SIDE)],
    "ColorJitter": [hr.ColorJitter(0.3, 0.4, 0.4, (0.15, 0.3))],
    "RandomGrayscale": [hr.RandomGrayscale(1)],
    "GaussianBlur": [hr.GaussianBlur(15, 3)],
    "RandomSolarize": [hr.RandomSolarize(128, 1)],
    "RandomPosterize": [hr.RandomPosterize(2, 1)],
    "RandomEqualize": [hr.RandomEqualize(1)],
    "RandomInvert": [hr.RandomInvert(1)],
    "RandomErasing": [hr.RandomErasing(1, (0.1, 0.2), value="random")],
    "RandAugment": [hr.RandAugment(3, 15)],
}
ANNOTATED = [
    hr.Decode(masks="mask", boxes="boxes"),
    hr.RandomAffine(30, (0.2, 0.2), (0.7, 1.4), interpolation="bilinear", fill=FILL),
    hr.RandomHorizontalFlip(),
    hr.SanitizeBoundingBoxes(labels_getter=None),
]


def draw_mill() -> dict[str, Any]:
    """Twice as large as it is shown."""
    side = 2 * SIDE
    sky = np.linspace((70, 140, 225), (235, 240, 250), side).astype(np.uint8)
    image, mask = Image.fromarray(np.repeat(sky[:, None], side, 1)), Image.new("L", (side, side))
    pen, marker = ImageDraw.Draw(image), ImageDraw.Draw(mask)
    pen.ellipse((260, 25, 320, 85), "#ffd447")
    pen.ellipse((-150, 200, 420, 520), "#5c9e4a")
    pen.rectangle((0, 300, side, side), "#2a6fb0")
    house, wheel = [(40, 280), (40, 160), (110, 90), (180, 160), (180, 280)], (185, 185, 315, 315)
    pen.polygon(house, "#c4513c")
    pen.rectangle((90, 215, 130, 280), "#f5ecd7")
    pen.ellipse(wheel, outline="#4d3319", width=12)
    for angle in range(0, 360, 45):
        pen.pieslice(wheel, angle, angle + 9, "#4d3319")
    marker.polygon(house, 1)
    marker.ellipse(wheel, 2)
    return {"image": image, "mask": mask, "boxes": [(40, 90, 180, 280), wheel]}


def make_tiles() -> list[tuple[str, Image.Image]]:
    def batch(sample: dict[str, Any], steps: list[Any], size: int) -> Any:
        return hr.Loader([sample] * size, steps, batch_size=size, layout="HWC", seed=3).peek()

    mill, shrink = draw_mill(), hr.Resize(SIDE)
    tiles = [
        (title, Image.fromarray(batch({"image": mill["image"]}, [shrink, *steps], 1)["image"][0]))
        for title, steps in STEPS.items()
    ]
    moved = batch(mill, [*ANNOTATED, shrink], COLUMNS // 2)
    for pixels, indices, boxes in zip(moved["image"], moved["mask"], moved["boxes"], strict=True):
        image, mask = Image.fromarray(pixels), Image.fromarray(indices)
        for box in boxes.tolist():
            ImageDraw.Draw(image).rectangle(box, outline="yellow", width=2)
        mask.putpalette([30, 30, 30, 196, 81, 60, 240, 200, 90, *[200] * 3 * (IGNORED - 2)])
        tiles += [("an image with its boxes", image), ("and its mask", mask)]
    return tiles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    tiles = make_tiles()
    width, height = SIDE + 4, SIDE + TITLE
    sheet = Image.new("RGB", (COLUMNS * width, len(tiles) // COLUMNS * height), "white")
    for number, (title, tile) in enumerate(tiles):
        left, top = number % COLUMNS * width + 2, number // COLUMNS * height
        sheet.paste(tile, (left, top))
        ImageDraw.Draw(sheet).text((left, top + SIDE + 2), title, "black", font_size=13)
    sheet.save(parser.parse_args().path, optimize=True)


if __name__ == "__main__":
    main()
