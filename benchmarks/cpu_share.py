"""The processor time that each sample still takes with `device="cuda"` and `decoder="cuda"`.

It needs no GPU: batches are made in ordinary memory and go nowhere. CUDA's own calls are left out.
"""

from statistics import median
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np

import headrace as hr
from headrace._cli.bench.contenders import RECIPES
from headrace._cli.bench.rounds import of_length
from headrace._delivery.cuda.stream import Format, StagingBuffer
from headrace._delivery.cuda.target import Target
from headrace._delivery.cuda.uploader import KernelUploader, Uploader

from derived import folder_arguments


class Nowhere:
    """A CUDA stream, and a driver, that do nothing."""

    index = ordinal = handle = 0
    kernel_format = Format("float32", True, np.zeros((4, 256), np.float32))

    def new_buffer(self, size: int) -> StagingBuffer:
        return StagingBuffer(np.zeros(size, np.uint8))

    def new_images(self, *given: object) -> tuple[int, Any]:
        return 0, lambda: None

    def upload_images(self, *given: object) -> list[None]:
        return [None]

    def hand_over(self, values: dict[str, Any]) -> dict[str, Any]:
        return values

    def __getattr__(self, name: str) -> Any:
        return lambda *given: 0


def make_loader(source: Any, recipe: str, uploader: type[Uploader] | None) -> hr.Loader:
    loader = hr.Loader(source, RECIPES[recipe], batch_size=256, shuffle=True, threads=2)
    if uploader:
        nowhere: Any = Nowhere()
        with patch("headrace._delivery.cuda.uploader.open_driver", return_value=nowhere):
            opened = uploader(nowhere, loader._plan, "CHW")
        with patch.object(loader._executor, "_open_backend", return_value=opened):
            loader.peek()
        loader._executor.target = Target("torch", 0, uploader.packs)
    return loader


def microseconds_a_sample(loader: hr.Loader) -> float:
    start = process_time()
    samples = sum(len(batch["_index"]) for batch in loader)
    return (process_time() - start) / samples * 1e6


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    source = of_length(hr.Folder(args.data / "imagenet"), 4096)
    paths = {"the CPU's path": None, 'device="cuda"': Uploader, 'decoder="cuda"': KernelUploader}
    print("| recipe | path | microseconds a sample | share of the CPU's path | rounds |")
    print("| --- | --- | ---: | ---: | ---: |")
    for recipe in ("train", "validation"):
        loaders = {name: make_loader(source, recipe, uploader) for name, uploader in paths.items()}
        with patch.object(Target, "current_index", return_value=0):
            rounds = [
                [microseconds_a_sample(loader) for loader in loaders.values()]
                for _ in range(1 + args.rounds)
            ][1:]
        for column, name in enumerate(loaders):
            shares = [times[column] / times[0] for times in rounds]
            time = median(times[column] for times in rounds)
            spread = f"{min(shares):.0%} to {max(shares):.0%}"
            print(f"| {recipe} | {name} | {time:.0f} | {median(shares):.0%} | {spread} |")
        for loader in loaders.values():
            loader.close()


if __name__ == "__main__":
    main()
