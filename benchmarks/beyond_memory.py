"""Shuffled epochs of Parquet files that are many times the memory. large.py runs this alone."""

import os
import shutil
import sys
import threading
from pathlib import Path
from time import perf_counter, sleep

import headrace as hr
from headrace._cli.bench.contenders import RECIPES

from memory import evict, megabytes

BUDGET = 600e6  # for private memory and the page cache together


def moved(*counters: str) -> int:
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return sum(int(counts[name]) for name in counters)


class Warden(threading.Thread):
    """Takes the data out of the page cache whenever a sixth of the budget has gone through it."""

    def __init__(self, folders: list[Path]) -> None:
        super().__init__(daemon=True)
        self._folders, self.most_private = folders, 0.0

    def run(self) -> None:
        while True:
            start = moved("read_bytes", "wchar")
            for folder in self._folders:
                evict([path for path in folder.iterdir() if not path.is_dir()])
            while moved("read_bytes", "wchar") - start < BUDGET / 6:
                self.most_private = max(self.most_private, megabytes("RssAnon"))
                sleep(0.01)


def main(data: Path, cache: Path, in_blocks: bool) -> None:
    total = sum(file.stat().st_size for file in data.iterdir())
    shutil.rmtree(cache, ignore_errors=True)
    cache.mkdir()
    os.environ["HEADRACE_CACHE"] = str(cache)
    os.environ["HEADRACE_CACHE_GB"] = str(total * (0.25 if in_blocks else 2) / 1e9)
    (warden := Warden([data, cache])).start()
    source = hr.Parquet(data)
    order = hr.BlockShuffle(source, total / 16e9) if in_blocks else None
    loader = hr.Loader(
        source, RECIPES["train"], batch_size=64, shuffle=True, order=order, threads=2
    )
    for epoch in range(2):
        start, written = perf_counter(), moved("wchar")
        speed = sum(len(batch["image"]) for batch in loader) / (perf_counter() - start)
        unpacked = (moved("wchar") - written) / total
        print(
            f"| Parquet, {total / 1e9:.1f} GB, {order or 'shuffled'} | epoch {epoch} "
            f"| {speed:,.0f} | unpacks {unpacked:.2f} times; {warden.most_private:.0f} MB private |"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3] == "blocks")
