"""The train recipe on a GPU, with all usable cores, beside nvJPEG and DALI where installed."""

import argparse
import io
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import numpy as np
import torch
from PIL import Image

import headrace as hr
from headrace._cli.bench import contenders
from headrace._cli.bench.contenders import Epoch, Workload
from headrace._cli.bench.rounds import of_length, race, ratio
from headrace._machine import usable_cores

NVJPEG = "nvJPEG, decoding alone, from memory"


def draw_photos(folder: Path) -> None:
    """Of about ImageNet's size, in pixels and in bytes."""
    rng = np.random.default_rng(0)
    for number in range(200):
        coarse = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8))
        grainy = np.asarray(coarse.resize((500, 375))) + rng.normal(0, 14, (375, 500, 1))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(
            folder / f"{number}.jpg", quality=93
        )


def nvjpeg(work: Workload) -> Epoch:
    from torchvision.io import decode_jpeg

    files = {path: Path(path).read_bytes() for path in set(work.paths())}
    tensors = {
        path: torch.frombuffer(bytearray(data), dtype=torch.uint8)
        for path, data in files.items()
        if Image.open(io.BytesIO(data)).mode in ("RGB", "L") and data.startswith(b"\xff\xd8")
    }
    spread = work.paths()[:: max(len(work.source) // (8 * work.batch_size), 1)]
    images = [tensors[path] for path in spread if path in tensors]
    batches = [images[n : n + work.batch_size] for n in range(0, len(images), work.batch_size)]
    return lambda: sum(len(decode_jpeg(batch, "RGB", work.device)) for batch in batches)


def finished(epoch: Epoch, device: str) -> Epoch:
    def run() -> int:
        images = epoch()
        if device != "cpu":
            torch.cuda.synchronize()
        return images

    return run


def gpu_work(epoch: Epoch, batches: int) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        finished(epoch, "cuda")()
    times = [
        (event.key[:24], event.device_time_total / batches) for event in profile.key_averages()
    ]
    return ", ".join(f"{name} {time:.0f}" for name, time in times if time >= 1)


def run(folder: Path, device: str, batches: int, rounds: int) -> None:
    source = of_length(hr.Folder(folder, classes=False), batches * 256)
    work = Workload(source, "train", usable_cores(), device=device, decoder=device)
    loaders = {
        f'Headrace, decoder="{decoder}"': replace(work, decoder=decoder).loader()
        for decoder in (device, "cpu")
    }
    epochs = {name: contenders.headrace(loader) for name, loader in loaders.items()}
    peers: dict[str, Callable[[Workload], Epoch]] = {}
    if find_spec("torchvision"):
        peers[NVJPEG] = nvjpeg
    if "DALI" in contenders.installed_peers():
        peers["DALI"] = contenders.dali
    for name, make in peers.items():
        try:
            (epoch := make(work))()
            epochs[name] = epoch
        except Exception as error:  # our own figures are still worth having
            print(f"{name} failed, and is left out: {error}")
    rates = race({name: finished(epoch, device) for name, epoch in epochs.items()}, rounds)

    print(f"{work.threads} threads, medians of {rounds} alternating rounds\n")
    print("| loader | images/s | times nvJPEG |\n| --- | ---: | ---: |")
    for name in rates:
        times = f"{ratio(rates, name, NVJPEG):.1f}" if NVJPEG in rates else ""
        print(f"| {name} | {median(rates[name]):,.0f} | {times} |")
    print(f"\n{next(iter(loaders.values())).stats()}")
    for name in loaders if device == "cuda" else ():
        print(f"{name}, the GPU's microseconds a batch: {gpu_work(epochs[name], batches)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, nargs="?", help="has imagenet/; by default it draws JPEGs"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batches", type=int, default=128, help="in an epoch")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as drawn:
        if not args.data:
            print("These figures are for drawn JPEGs, not photographs.")
            draw_photos(Path(drawn))
        folder = args.data / "imagenet" if args.data else Path(drawn)
        run(folder, args.device, args.batches, args.rounds)


if __name__ == "__main__":
    main()
