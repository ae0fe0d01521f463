"""Small data sets in COCO's and YOLO's forms."""

import json

import numpy as np
from PIL import Image

from support import picture

SIZES = (40, 60), (50, 30), (32, 32), (36, 48)


def content():
    """Image 3 has no annotations. Neither the images nor the annotations are in order."""

    def annotation(number, image, category, box, **more):
        x, y, w, h = box
        outline = [[x, y, x + w, y, x + w, y + h / 2, x, y + h]]
        known = {"id": number, "image_id": image, "category_id": category, "bbox": box}
        return known | {"area": w * h * 0.75, "iscrowd": 0, "segmentation": outline} | more

    crowd = {"size": [40, 60], "counts": [405, 20, 20, 20, 1935]}
    return {
        "images": [
            {"id": key, "file_name": f"{key}.jpg", "height": height, "width": width}
            for key, (height, width) in zip((9, 0, 3, 5), SIZES, strict=True)
        ],
        "annotations": [
            annotation(7, 9, 4, [20.5, 4.25, 30, 20]),
            annotation(2, 0, 1, [2, 3, 20, 40]),
            annotation(5, 9, 1, [10, 5, 2, 20], iscrowd=1, segmentation=crowd),
            annotation(1, 5, 4, [1, 1, 9.75, 8]),
            annotation(3, 9, 1, [0, 0, 25, 12.5]),
        ],
        "categories": [{"id": 4, "name": "dog"}, {"id": 1, "name": "cat"}],
    }


def write_coco(root, given=None):
    """Returns the folder of images and the annotation file."""
    images, rng = root / "pictures", np.random.default_rng(0)
    images.mkdir(exist_ok=True)
    for image in content()["images"]:
        pixels = picture(rng, image["height"], image["width"])
        Image.fromarray(pixels).save(images / image["file_name"])
    (root / "instances.json").write_text(json.dumps(content() if given is None else given))
    return images, root / "instances.json"


def write_yolo(root):
    """Ultralytics' layout. Image c has no file. Returns the folders of images and of labels."""
    images, labels, rng = root / "images/train", root / "labels/train", np.random.default_rng(0)
    for folder in images, labels:
        folder.mkdir(parents=True)
    for name, size in zip("abcd", SIZES, strict=True):
        Image.fromarray(picture(rng, *size)).save(images / f"{name}.jpg")
    (labels / "a.txt").write_text("1 0.5 0.25 0.5 0.25\n0 0.25 0.5 0.125 1\n")
    (labels / "b.txt").write_text("0 0.5 0.5 1 1\n")
    (labels / "d.txt").write_text("")
    (labels / "classes.txt").write_text("cat\ntraffic light\n")
    return images, labels
