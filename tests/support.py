"""Pictures for the tests, and what Pillow makes of them."""

import io
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import headrace as hr

PROJECT = Path(__file__).parents[1]


def picture(rng, height, width, kind="photo"):
    """RGB pixels: "noise", "flat", or a "photo" with smooth parts, edges and grain."""
    if kind == "noise":
        return rng.integers(0, 256, (height, width, 3), np.uint8)
    if kind == "flat":
        return np.full((height, width, 3), rng.integers(0, 256, 3), np.uint8)
    coarse = Image.fromarray(rng.integers(0, 256, (height // 24 + 2, width // 24 + 2, 3), np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC), np.float32)
    edges = np.where(smooth[..., :1] > 150, 255 - smooth, smooth)
    grain = rng.normal(size=smooth.shape) * smooth[..., 1:2] / 24
    return np.clip(edges + grain, 0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", orientation=None, **options):
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x112] = orientation
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        file, format, **options
    )
    return file.getvalue()


def random_jpeg(rng, longest=200):
    """A JPEG of a kind that our decoder takes, with every option drawn at random."""
    height, width = (int(longest ** rng.uniform(0, 1) + rng.uniform(0, 1)) for _ in range(2))
    pixels = picture(rng, height, width, rng.choice(["photo", "photo", "noise", "flat"]))
    restarts = [{}, {"restart_marker_blocks": int(rng.integers(1, 40))}, {"restart_marker_rows": 1}]
    return encode(
        pixels[..., 0] if rng.random() < 0.2 else pixels,
        quality=int(rng.choice([1, 10, 50, 75, 90, 96, 100])),
        subsampling=int(rng.integers(3)),
        optimize=bool(rng.integers(2)) and height * width < 20_000,
        orientation=int(rng.integers(1, 9)),
        **restarts[rng.integers(3)],
    )


def random_region(rng, height, width):
    top, left = int(rng.integers(height)), int(rng.integers(width))
    rows, columns = rng.integers(1, [height - top, width - left], endpoint=True).tolist()
    return top, left, rows, columns


def cut(pixels, region):
    top, left, height, width = region
    return pixels[top : top + height, left : left + width]


def pillow_image(data):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) // 256).astype(np.uint8))
    image.info.pop("transparency", None)
    return image.convert("RGB")


def pillow_pixels(data):
    return np.asarray(pillow_image(data))


def transform(images, steps, **options):
    """Each image after the steps, as (H, W, C)."""
    samples = [{"image": image} for image in images]
    with hr.Loader(samples, steps, batch_size=1, layout="HWC", **options) as loader:
        return [batch["image"][0] for batch in loader]


def pillow_reasons(images, steps=()):
    """Why our decoder left images to Pillow."""
    samples = [{"image": image} for image in images]
    with hr.Loader(samples, steps or [hr.Decode()], batch_size=1) as loader:
        for _ in loader:
            pass
        return dict(loader.stats().pillow)


def difference(ours, theirs):
    assert ours.shape == np.shape(theirs)
    return np.abs(ours.astype(np.int32) - np.asarray(theirs))


def joined(batches, name):
    return np.concatenate([np.asarray(batch[name]) for batch in batches])


def numbered(count):
    """Samples whose one pixel and label both tell their index."""
    return [(np.full((1, 1, 3), n % 256, np.uint8), n) for n in range(count)]


def segments(jpeg):
    """(marker, start, end) of each segment up to and including the scan's header."""
    at, marker = 2, None
    while marker != 0xDA:
        marker, end = jpeg[at + 1], at + 2 + int.from_bytes(jpeg[at + 2 : at + 4])
        yield marker, at, end
        at = end


def segment(marker, payload):
    return bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload


def wait_for(condition, seconds=30):
    """Whether `condition` comes true. The time is a guard against hanging, not a measure."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def run_python(*arguments, status=0, timeout=300, **options):
    """Returns all that the process printed."""
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, f"exit status {done.returncode}:\n{done.stdout}"
    return done.stdout


def claim_size(data, width, height):
    if data.startswith(b"\x89PNG"):
        header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    start = next(start for marker, start, _ in segments(data) if marker in (0xC0, 0xC2))
    return data[: start + 5] + struct.pack(">HH", height, width) + data[start + 9 :]


def repeated(sample, steps, count, **options):
    """One batch of `count` draws for one image or sample, as (H, W, C)."""
    samples = [sample if isinstance(sample, dict) else {"image": sample}] * count
    with hr.Loader(samples, steps, batch_size=count, **{"layout": "HWC"} | options) as loader:
        return loader.peek()


def draw_photos(root):
    """23 images of different sizes in three classes.

    Number 4 is a PNG and number 9 a progressive JPEG. Two go through Pillow: number 13, a WebP, and
    number 17, a CMYK JPEG.
    """
    rng = np.random.default_rng(1)
    for n in range(23):
        image = Image.fromarray(picture(rng, *rng.integers(40, 160, 2)))
        image = image.convert("CMYK") if n == 17 else image
        format = {4: "PNG", 13: "WEBP"}.get(n, "JPEG")
        data = encode(image, format, progressive=n == 9, subsampling=n % 3)
        (root / f"class{n % 3}").mkdir(parents=True, exist_ok=True)
        (root / f"class{n % 3}" / f"{n:02}.jpg").write_bytes(data)
    return root
