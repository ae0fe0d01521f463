"""The public photos, stored in the formats that the sources read."""

import gzip
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from PIL import Image
from tfrecord.tools.tfrecord2idx import create_index
from tfrecord.writer import TFRecordWriter

import headrace as hr

from derived import tiled

ROWS = 1_000_000
SHARDS, SHARD_SIZE = 16, 512
VIDEOS, FRAMES = 8, 100


def made(folder: Path, fill: Callable[[Path], None]) -> list[Path]:
    if not folder.exists():
        draft = folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        fill(draft)
        draft.rename(folder)
    return sorted(folder.iterdir())


def manifests(out: Path) -> dict[str, Path]:
    def fill(folder: Path) -> None:
        rng = np.random.default_rng(0)
        rows = list(enumerate(zip(rng.integers(1000, size=ROWS), rng.random(ROWS), strict=True)))
        numbers = "".join(f"{n:08}.jpg,{a},{b:.4f}\n" for n, (a, b) in rows)
        (folder / "two labels.csv").write_text("image,label1,label2\n" + numbers)
        texts = "".join(f"train/n{a:08}/{n}.JPEG,class {a},{a}\n" for n, (a, _) in rows)
        (folder / "paths and text.csv").write_text("path,name,label\n" + texts)

    return {path.stem: path for path in made(out / "manifests", fill)}


def photos_both_ways(photos: Path, out: Path) -> tuple[Path, list[Path]]:
    """Real copies, so that neither form fits the processor's cache."""
    samples = list(hr.Folder(photos))

    def fill_folder(folder: Path) -> None:
        for n in range(SHARDS * SHARD_SIZE):
            sample = samples[n % len(samples)]
            (folder / f"{sample['label']}").mkdir(exist_ok=True)
            (folder / f"{sample['label']}/{n}.jpg").write_bytes(sample["image"])

    def fill_shards(folder: Path) -> None:
        for shard in range(SHARDS):
            writer = TFRecordWriter(path := f"{folder}/{shard:02}.tfrecord")
            for n in range(shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE):
                sample = samples[n % len(samples)]
                writer.write(
                    {"image": (sample["image"], "byte"), "label": (sample["label"], "int")}
                )
            writer.close()
            create_index(path, f"{path}.idx")

    made(out / "copies", fill_folder)
    return out / "copies", [p for p in made(out / "records", fill_shards) if p.suffix != ".idx"]


def without_index(shards: list[Path], out: Path) -> list[Path]:
    def fill(folder: Path) -> None:
        for shard in shards:
            (folder / shard.name).symlink_to(shard.absolute())

    return made(out / "bare", fill)


def gzipped(shards: list[Path], out: Path) -> list[Path]:
    def fill(folder: Path) -> None:
        for shard in shards:
            (folder / f"{shard.name}.gz").write_bytes(gzip.compress(shard.read_bytes(), 6))

    return made(out / "gzip", fill)


def videos(photos: Path, out: Path) -> list[Path]:
    """Pans across tiled photos, at 720p, one video to a record batch."""

    def fill(folder: Path) -> None:
        images = [Image.fromarray(hr.decode(sample["image"])) for sample in hr.Folder(photos)]
        schema = pa.schema({"frames": pa.large_binary(), "shape": pa.list_(pa.int32())})
        for n in range(VIDEOS):
            scene = np.asarray(tiled(images[10 * n :], 1280 + FRAMES, 720))
            video = np.stack([scene[:, left : left + 1280] for left in range(FRAMES)])
            with pa.ipc.new_file(folder / f"{n}.arrow", schema) as writer:
                writer.write(pa.record_batch([[video.tobytes()], [video.shape]], schema))

    return made(out / "videos", fill)
