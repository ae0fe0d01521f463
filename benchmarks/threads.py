"""How the loader uses threads: scaling, serial work, a busy GIL, and one huge image."""

import csv
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from time import clock_gettime, perf_counter, process_time, pthread_getcpuclockid, thread_time

import numpy as np

import headrace as hr
from headrace._cli.bench.contenders import RECIPES, Epoch, Workload, headrace
from headrace._cli.bench.rounds import of_length, race, ratio
from headrace._sources.members import members_of

from derived import derive, folder_arguments, with_masks

ROUNDS = 7
IMAGES = 4096

_worker_epoch: Epoch


def train_loader(folder: Path, threads: int) -> hr.Loader:
    return Workload(of_length(hr.Folder(folder), IMAGES), "train", threads).loader()


def start_worker(folder: Path) -> None:
    global _worker_epoch
    _worker_epoch = headrace(train_loader(folder, 1))


def run_worker(_: int) -> int:
    return _worker_epoch()


def scaling(photos: Path) -> None:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(2, spawn, start_worker, (photos,)) as pool:
        contenders = {
            "one": headrace(train_loader(photos, 1)),
            "two": headrace(train_loader(photos, 2)),
            "processes": lambda: sum(pool.map(run_worker, range(2))),
        }
        rates = race(contenders, ROUNDS)
    print(f"Two threads: {ratio(rates, 'two', 'one'):.2f} times one")
    print(f"Two separate processes: {ratio(rates, 'processes', 'one'):.2f} times one")


def serial_work(tiny: Path) -> None:
    """All of the consumer's time, plus all that the one worker spends outside the stages."""
    loader = Workload(of_length(hr.Folder(tiny), 100 * 256), "small", 1).loader()
    epoch = headrace(loader)
    consumer, locks = [], []
    for _ in range(ROUNDS + 1):
        staged = sum(loader.stats().stage_seconds.values())
        wall, cpu = perf_counter(), thread_time()
        images = epoch()
        wall, cpu = perf_counter() - wall, thread_time() - cpu
        staged = sum(loader.stats().stage_seconds.values()) - staged
        consumer.append(cpu / images * 1e6)
        locks.append((wall - staged) / images * 1e6)
    python, engine = median(consumer[1:]), median(locks[1:])
    print(
        f"Serial work: at most {python + engine:.2f} us a sample ({python:.2f} in the consumer, "
        f"{engine:.2f} in locks and hand-over), so up to {1e6 / (python + engine):,.0f} images/s"
    )


def routes(photos: Path, out: Path) -> dict[str, hr.Loader]:
    """A loader with one thread for each way in which samples reach the engine."""
    folder = of_length(hr.Folder(photos), IMAGES)
    listed = list(folder)
    with (manifest := out / "boxes.csv").open("w") as file:
        writer, rng = csv.writer(file), np.random.default_rng(0)
        writer.writerow(["image", "boxes", "labels"])
        for index in range(IMAGES):
            corners = np.sort(rng.uniform(2, 300, (7, 2, 2)).round(2), 1)  # COCO's average count
            path = Path(members_of(folder).name(index)).absolute()
            writer.writerow([path, corners.reshape(-1, 4).tolist(), list(range(7))])
    train = RECIPES["train"]
    with_boxes = [hr.Decode(boxes="boxes"), *train, hr.SanitizeBoundingBoxes()]
    cases = {
        "a folder": (folder, train),
        "boxes and their labels, from a manifest": (hr.CSV(manifest), with_boxes),
        "a list of bytes": (listed, train),
        "a Concat of a folder and one item": (hr.Concat([folder, listed[:1]]), train),
        "a Concat of a folder and a list as long": (hr.Concat([folder, listed]), train),
        "progressive JPEGs": (
            of_length(hr.Folder(derive("progressive", photos, out)), 2048),
            train,
        ),
        "PNGs": (of_length(hr.Folder(derive("png", photos, out)), 2048), train),
    }
    loaders = {
        name: hr.Loader(source, steps, batch_size=256, shuffle=True, threads=1)
        for name, (source, steps) in cases.items()
    }
    pairs = of_length(with_masks(photos, out), 2048)
    crop = hr.RandomCrop(480, pad_if_needed=True, fill={"mask": 255, "others": 0})
    steps = [
        hr.Decode(masks="mask"),
        hr.RandomResize(260, 1040),
        hr.RandomHorizontalFlip(),
        crop,
        hr.Normalize(),
    ]
    loaders["segmentation with PNG masks"] = hr.Loader(
        pairs, steps, batch_size=32, shuffle=True, threads=1
    )
    return loaders


def beside_busy_thread(epoch: Epoch) -> int:
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    images = epoch()
    done.set()
    thread.join()
    return images


def gil_microseconds(epoch: Epoch) -> float:
    """For a sample, at most: the processor time of all Python's threads, the consumer's too."""

    def so_far() -> float:
        idents = (thread.ident for thread in threading.enumerate())
        return sum(clock_gettime(pthread_getcpuclockid(ident)) for ident in idents if ident)

    start, images = so_far(), epoch()
    return (so_far() - start) / images * 1e6


def busy_gil(photos: Path, out: Path) -> None:
    print("| one thread | images/s | beside a busy Python thread | GIL for a sample |")
    print("| --- | ---: | ---: | ---: |")
    for name, loader in routes(photos, out).items():
        epoch = headrace(loader)
        rates = race({"alone": epoch, "busy": partial(beside_busy_thread, epoch)}, ROUNDS)
        held = median(gil_microseconds(epoch) for _ in range(ROUNDS))
        share = ratio(rates, "busy", "alone")
        print(f"| {name} | {median(rates['alone']):,.0f} | {share:.0%} | {held:.1f} us |")
        loader.close()


def huge_image(photos: Path, giant: Path) -> None:
    many = of_length(hr.Folder(photos, classes=False), 1024)
    source = hr.Concat([many, hr.Folder(giant), many])
    loader = hr.Loader(source, [hr.Resize((224, 224))], batch_size=256, threads=2)
    shares = []
    for _ in range(ROUNDS):
        wall, cpu = perf_counter(), process_time()
        headrace(loader)()
        shares.append((process_time() - cpu) / (perf_counter() - wall) / 2)
    print(
        f"With a 100-megapixel image among 2,048 photos, two threads are {median(shares):.0%} busy"
    )


def main() -> None:
    args = folder_arguments(__doc__).parse_args()
    photos = args.data / "imagenet"
    scaling(photos)
    serial_work(derive("tiny", photos, args.out))
    busy_gil(photos, args.out)
    huge_image(photos, derive("giant", photos, args.out))


if __name__ == "__main__":
    main()
