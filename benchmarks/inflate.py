"""The PNG codec's inflate beside ISA-L, libdeflate and zlib, on photographs and on masks."""

import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

import deflate
from isal import isal_zlib

import headrace as hr
from headrace import _native

from derived import derive, folder_arguments, with_masks

ROUNDS = 9
LIBRARIES: dict[str, Callable[[bytes, int], object]] = {
    "ISA-L": lambda stream, size: isal_zlib.decompress(stream, bufsize=size),
    "libdeflate": deflate.zlib_decompress,
    "zlib": lambda stream, size: zlib.decompress(stream, bufsize=size),
}
Timer = Callable[[], float]  # inflates every file once, and returns the seconds for that


def zlib_stream(png: bytes) -> bytes:
    parts, start = [], 8
    while start < len(png):
        length, kind = struct.unpack_from(">I4s", png, start)
        parts += [png[start + 8 : start + 8 + length]] * (kind == b"IDAT")
        start += length + 12
    return b"".join(parts)


def ours(files: list[bytes], instruction_set: str) -> Timer:
    """Like the libraries, it inflates whole streams and checks their sums."""
    steps = [hr.Resize((64, 64))]
    loader = hr.Loader(
        [{"image": f} for f in files], steps, batch_size=len(files), threads=1, prefetch=0
    )
    with patch.dict(os.environ, HEADRACE_SIMD=instruction_set):
        list(loader)  # a loader keeps the instruction set that it starts with

    def timer() -> float:
        before = loader.stats().stage_seconds["inflate"]
        list(loader)
        return loader.stats().stage_seconds["inflate"] - before

    return timer


def library(files: list[bytes], inflate: Callable[[bytes, int], object]) -> Timer:
    streams = [(stream, len(zlib.decompress(stream))) for stream in map(zlib_stream, files)]

    def timer() -> float:
        start = perf_counter()
        for stream, size in streams:
            inflate(stream, size)
        return perf_counter() - start

    return timer


def main() -> None:
    args = folder_arguments(__doc__).parse_args()
    photos = args.data / "imagenet"
    kinds = {
        "photographs": sorted(derive("png", photos, args.out).iterdir()),
        "masks": list(map(Path, with_masks(photos, args.out).column("mask"))),
    }
    print("| files | inflater | microseconds a file | times as long as ISA-L |")
    print("| --- | --- | ---: | ---: |")
    for kind, paths in kinds.items():
        files = [path.read_bytes() for path in paths]
        timers = {
            f"Headrace {name}": ours(files, name) for name in _native.instruction_sets()[::-1]
        }
        timers |= {name: library(files, inflate) for name, inflate in LIBRARIES.items()}
        rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
        for name in timers:
            each = median(seconds[name] for seconds in rounds) / len(files) * 1e6
            times = median(seconds[name] / seconds["ISA-L"] for seconds in rounds)
            print(f"| {kind} | {name} | {each:,.0f} | {times:.2f} |")


if __name__ == "__main__":
    main()
