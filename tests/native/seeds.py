"""Usage: seeds.py FOLDER. Writes JPEGs of every kind that the tests make, for the native checks."""

import sys
from pathlib import Path

import numpy as np

from crafted import crafted_jpegs, with_random_codes
from support import encode, picture, random_jpeg

rng = np.random.default_rng(0)
groups = {
    "random": [random_jpeg(rng, 150) for _ in range(200)],
    "larger": [encode(picture(rng, 150, 200), subsampling=n % 3, quality=90) for n in range(6)],
    "crafted": list(crafted_jpegs(side=96).values()),
    "codes": [with_random_codes(40, rng) for _ in range(8)],
    "others": [
        encode(picture(rng, 20, 20), progressive=True),
        encode(picture(rng, 20, 20), "PNG"),
        encode(picture(rng, 20, 20), xmp=b'tiff:Orientation="6"', icc_profile=b"profile"),
    ],
}
for group, files in groups.items():
    folder = Path(sys.argv[1], group)
    folder.mkdir(parents=True, exist_ok=True)
    for number, data in enumerate(files):
        (folder / f"{number:03}.jpg").write_bytes(data)
