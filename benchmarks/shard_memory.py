"""The memory that streaming takes. streaming.py runs this, in a process that imports no torch."""

import sys
from itertools import islice
from time import perf_counter, sleep

import headrace as hr

from memory import megabytes

KINDS = {"tar": hr.WebDataset, "records": hr.TFRecord, "parquet": hr.Parquet, "arrow": hr.Arrow}


def buffers(kind: str, url: str, laps: str) -> str:
    """With a slow consumer and no decoding, so the buffers are full and the batches small."""
    source = KINDS[kind]([url] * int(laps))
    before, order = megabytes(), hr.ShardShuffle(source)
    for _ in islice(hr.Loader(source, batch_size=256, order=order), 64):
        sleep(0.05)
    return f"{order!r} adds {megabytes('VmHWM') - before:.0f} MB"


def opening(kind: str, folder: str) -> str:
    start, source = perf_counter(), KINDS[kind](folder)
    loader = hr.Loader(source, batch_size=256, order=hr.ShardShuffle(source), shard=(0, 64))
    loader.load_state_dict(loader.state_dict())
    next(iter(loader))
    seconds, peak = perf_counter() - start, megabytes("VmHWM")
    return f"{len(source):,} samples: first batch after {seconds:.1f} s, {peak:.0f} MB in all"


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
