"""Usage: seeds.py FOLDER. Writes each kind of image that the tests make, for the native checks."""

import sys
from pathlib import Path

import numpy as np

from crafted import crafted_jpegs, with_random_codes
from deflate_writer import invalid_pngs, unusual_pngs
from jpeg_writer import random_file
from png_writer import random_png
from support import encode, picture, random_jpeg

rng = np.random.default_rng(0)
groups = {
    "random": [random_jpeg(rng, 150) for _ in range(200)],
    "larger": [encode(picture(rng, 150, 200), subsampling=n % 3, quality=90) for n in range(6)],
    "crafted": list(crafted_jpegs(side=96).values()),
    "codes": [with_random_codes(40, rng) for _ in range(8)],
    "scans": [random_file(rng, 70) for _ in range(120)]
    + [encode(picture(rng, 120, 160), progressive=True, subsampling=n) for n in range(3)],
    "png": [random_png(rng, 70).data for _ in range(150)]
    + [encode(picture(rng, 60, 90), "PNG", compress_level=n) for n in (1, 6, 9)]
    + [*unusual_pngs().values(), *invalid_pngs().values()],
    "others": [
        encode(picture(rng, 20, 20), "BMP"),
        encode(picture(rng, 20, 20), xmp=b'tiff:Orientation="6"', icc_profile=b"profile"),
        *(encode(picture(rng, 20, 20), "WEBP", lossless=n) for n in range(2)),
    ],
}
for group, files in groups.items():
    folder = Path(sys.argv[1], group)
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(files):
        (folder / f"{number:03}.{'png' if group == 'png' else 'jpg'}").write_bytes(data)
