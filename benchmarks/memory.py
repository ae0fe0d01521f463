"""Start-up time and memory: importing, 1.3 million files, 200 epochs, and giant images."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import TypeVar

import numpy as np
from PIL import Image

import headrace as hr
from headrace._cli.bench.contenders import RECIPES, Epoch, headrace
from headrace._cli.bench.rounds import Rates, of_length, race

from derived import derive, folder_arguments

T = TypeVar("T")

CLASSES, FILES_IN_CLASS = 1000, 1300


def megabytes(measure: str = "VmRSS") -> float:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[measure].split()[0]) * 1024 / 1e6


def evict(files: list[Path]) -> None:
    for path in files:
        with suppress(FileNotFoundError), path.open("rb") as file:
            os.fdatasync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def race_with_costs(runners: dict[str, Epoch], rounds: int) -> tuple[Rates, dict[str, float]]:
    """Also this process's median CPU time for a sample, in microseconds."""
    costs: dict[str, list[float]] = {name: [] for name in runners}

    def timed(name: str) -> int:
        start, count = process_time(), runners[name]()
        costs[name].append((process_time() - start) / count * 1e6)
        return count

    rates = race({name: partial(timed, name) for name in runners}, rounds)
    return rates, {name: median(own) for name, own in costs.items()}


def link_farm(photos: Path, root: Path) -> Path:
    if not root.exists():
        draft = root.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        originals = sorted(shutil.copytree(photos, draft / ".originals").glob("*/*"))
        for label in range(CLASSES):
            (folder := draft / f"n{label:08}").mkdir()
            for n in range(FILES_IN_CLASS):
                os.link(originals[n % len(originals)], f"{folder}/n{label:08}_{n:05}.JPEG")
        draft.rename(root)
    return root


def walk(folder: str) -> int:
    with os.scandir(folder) as entries:
        return sum(walk(entry.path) if entry.is_dir() else 1 for entry in entries)


def time_walk(root: Path) -> float:
    start = perf_counter()
    walk(str(root))
    return perf_counter() - start


def time_first_batch(root: Path) -> float:
    start = perf_counter()
    with hr.Loader(hr.Folder(root), RECIPES["train"], batch_size=256, shuffle=True) as loader:
        next(iter(loader))
        return perf_counter() - start


def bytes_a_sample(root: Path) -> float:
    """The peak, with batches too small to count."""
    before = megabytes()
    with hr.Loader(hr.Folder(root), [hr.CenterCrop(1)], batch_size=1, shuffle=True) as loader:
        next(iter(loader))
        return (megabytes("VmHWM") - before) * 1e6 / (CLASSES * FILES_IN_CLASS)


def over_epochs(photos: Path) -> list[float]:
    loader = hr.Loader(hr.Folder(photos), RECIPES["train"], batch_size=32, shuffle=True)
    sizes = []
    for _ in range(200):
        headrace(loader)()
        sizes.append(megabytes())
    return sizes


def around_giant(photos: Path, giant: Path) -> tuple[float, float, float]:
    many = of_length(hr.Folder(photos, classes=False), 640)
    source = hr.Concat([many, hr.Folder(giant), many])
    loader = hr.Loader(source, [hr.Resize((224, 224))], batch_size=32, threads=1)
    sizes = [megabytes() for _ in loader]
    return sizes[15], megabytes("VmHWM"), sizes[-1]


def growth_for(png: Path) -> float:
    """The megabytes by which shrinking one image raises the peak."""
    steps = [hr.Resize((224, 224))]
    hr.Loader([{"image": np.zeros((1, 1), "u1")}], steps, batch_size=1, threads=1).peek()
    before = megabytes("VmHWM")
    hr.Loader([{"image": png.read_bytes()}], steps, batch_size=1, threads=1).peek()
    return megabytes("VmHWM") - before


def time_imports(out: Path) -> None:
    """With compiled modules, as pip leaves them."""
    variables = os.environ | {
        "PYTHONPYCACHEPREFIX": str(out / "pyc"),
        "PYTHONDONTWRITEBYTECODE": "",
    }

    def seconds(line: str) -> float:
        code = f"from time import perf_counter as now; start = now(); {line}; print(now() - start)"
        return float(subprocess.check_output([sys.executable, "-c", code], env=variables))

    for line in ("import headrace", "from headrace import Folder, Loader, Normalize"):
        rounds = [(seconds(line), seconds("import numpy, PIL.Image")) for _ in range(21)]
        own, times = median(r[0] for r in rounds), median(ours / theirs for ours, theirs in rounds)
        print(f"{line}: {own:.3f} s, {times:.2f} times importing NumPy and Pillow")


def main() -> None:
    args = folder_arguments(__doc__).parse_args()
    photos = args.data / "imagenet"
    time_imports(args.out)

    root = link_farm(photos, args.out / "links")
    rounds = [[in_new_process(f, root) for f in (time_first_batch, time_walk)] for _ in range(5)]
    first, walked = map(median, zip(*rounds, strict=True))
    times = median(ours / theirs for ours, theirs in rounds)
    print(f"1.3M files: first batch {first:.2f} s, os.scandir {walked:.2f} s, {times:.2f} times")
    print(f"  {in_new_process(bytes_a_sample, root):.0f} bytes a sample at the peak")
    sizes = in_new_process(over_epochs, photos)
    print("MB after epochs 10, 50, 100, 200:", *(f"{sizes[n - 1]:.0f}" for n in (10, 50, 100, 200)))
    around = in_new_process(around_giant, photos, derive("giant", photos, args.out))
    print("MB before, at and after a 100-megapixel image:", *(f"{size:.0f}" for size in around))
    Image.new("1", (15_000, 15_000)).save(blank := args.out / "blank.png")
    growth = in_new_process(growth_for, blank)
    print(f"A blank PNG of 225 megapixels in {blank.stat().st_size:,} bytes takes {growth:.0f} MB")


if __name__ == "__main__":
    main()
