"""Data sets of several shards in every form. Sample n has the label n and the image `image(n)`."""

import gzip
import json
import random
from itertools import accumulate, pairwise

import headrace as hr

from writers import example, framed, tar_bytes, write_table

COUNTS = (13, 7, 1, 20, 9, 11, 6)
TOTAL = sum(COUNTS)
SEQUENTIAL = ("tar", "tar.gz", "tfrecord", "tfrecord.gz")
FORMS = (*SEQUENTIAL, "parquet", "arrow", "zstd.arrow")


def image(number, size=300):
    """Not a picture, since most tests decode nothing."""
    return random.Random(number).randbytes(size + number % 7 * 50)


def members(numbers, size=300):
    pairs = (((f"{n}.jpg", image(n, size)), (f"{n}.cls", b"%d" % n)) for n in numbers)
    return [member for pair in pairs for member in pair]


def kind_of(form):
    kinds = {"tar": hr.WebDataset, "tfrecord": hr.TFRecord, "parquet": hr.Parquet}
    return kinds.get(form.removesuffix(".gz"), hr.Arrow)


def write_shards(folder, form="tar", counts=COUNTS, size=300, sidecar=True):
    """Returns the shards' paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{n:03}.{form}" for n in range(len(counts))]
    for path, bounds in zip(paths, pairwise(accumulate(counts, initial=0)), strict=True):
        numbers = range(*bounds)
        if form not in SEQUENTIAL:
            columns = {"image": [image(n, size) for n in numbers], "label": list(numbers)}
            write_table(path, columns, 4, compression="zstd" if "zstd" in form else None)
            continue
        if form.startswith("tar"):
            data = tar_bytes(members(numbers, size))
        else:
            data = b"".join(framed(example(image=image(n, size), label=n)) for n in numbers)
        path.write_bytes(gzip.compress(data, 1) if form.endswith(".gz") else data)
    if sidecar and form in SEQUENTIAL:
        write_sizes(folder, dict(zip((path.name for path in paths), counts, strict=True)))
    return paths


def write_sizes(folder, sizes):
    (folder / "sizes.json").write_text(json.dumps(sizes))


def serve(web, folder, paths):
    """Returns the shards' URLs."""
    web.files |= {f"data/{path.name}": path.read_bytes() for path in folder.iterdir()}
    return [f"{web.url}/data/{path.name}" for path in paths]


def downloads(web):
    """How many bytes of each file were asked for."""
    asked = dict.fromkeys(web.files, 0)
    for request in web.requests:
        if request.method == "GET" and (name := request.path[1:]) in asked:
            span = request.headers.get("Range", f"bytes=0-{2**40}")
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            asked[name] += len(web.files[name][first : last + 1])
    return {name.removeprefix("data/"): size for name, size in asked.items()}


def streaming(source, streams=4, buffer=5, **options):
    order = hr.ShardShuffle(source, streams=streams, buffer=buffer)
    return hr.Loader(source, order=order, **{"batch_size": 4, "threads": 1} | options)


def labels(batches, size=300):
    """Those of the valid samples, each checked against its image."""
    found = []
    for batch in batches:
        for data, label, is_valid in zip(
            batch["image"], batch["label"], batch["_valid"], strict=True
        ):
            assert bytes(data) == image(int(label), size)
            found += [int(label)] * bool(is_valid)
    return found
