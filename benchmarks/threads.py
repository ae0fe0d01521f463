"""How the loader uses threads: scaling, serial work, a busy GIL, and one huge image."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter, process_time, thread_time

import headrace as hr
from headrace._cli.bench.contenders import Epoch, Workload, headrace
from headrace._cli.bench.rounds import of_length, race, ratio

from derived import derive, folder_arguments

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


def busy_gil(photos: Path) -> None:
    epoch = headrace(train_loader(photos, 1))

    def beside_busy_thread() -> int:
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

    rates = race({"alone": epoch, "busy": beside_busy_thread}, ROUNDS)
    print(f"One thread beside a busy GIL: {ratio(rates, 'busy', 'alone'):.0%} of its speed")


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
    busy_gil(photos)
    huge_image(photos, derive("giant", photos, args.out))


if __name__ == "__main__":
    main()
