"""Usage: record_seeds.py FOLDER. Writes payloads, TFRecord and tar files, and CQL replies."""

import sys
from pathlib import Path

import numpy as np

import cql_writer as cql
from writers import example, framed, sequence_example, tar_bytes

rng = np.random.default_rng(0)
payloads = [
    example(
        image=rng.bytes(size),
        label=int(rng.integers(-200, 200)),
        ids=rng.integers(-(2**62), 2**62, count).tolist(),
        boxes=rng.random(4 * count).tolist(),
        names=[rng.bytes(5) for _ in range(count)],
    )
    for size in (1, 200, 4090, 9000)
    for count in (0, 1, 7)
]
payloads += [
    sequence_example(
        {"image": rng.bytes(size), "ids": [1, 2]},
        ids=rng.integers(-(2**62), 2**62, steps).tolist(),
        points=[rng.random(count).tolist() for count in range(steps)],
        words=[[rng.bytes(size // 4)] * count for count in range(steps)],
    )
    for size in (8, 9000)
    for steps in (0, 1, 3)
]
files = [b"".join(map(framed, payloads[start : start + 3])) for start in (0, 3, 5, 12)]
for form, key in enumerate(["a/b", "é" * 70, "long/" * 30 + "c"] * 2):
    members = {
        f"{key}{n}.{extension}": b"12" for n in range(2) for extension in ("jpg", "cls", "txt")
    }
    files.append(tar_bytes(members, form % 3 if key.isascii() else 2))
files.append(tar_bytes(dict.fromkeys(["0.jpg", "1.a.jpg", "1.a.cls", "0.txt", "2.png"], b" ")))
replies = [
    cql.frame(cql.RESULT, cql.rows([cql.BLOB, cql.INT], [rng.bytes(200), None]), with_extras=True),
    cql.frame(cql.RESULT, cql.rows(cql.NESTED_TYPES, [b"cell"] * 4, one_table=False)),
    cql.frame(cql.RESULT, cql.rows([cql.BLOB])),
    cql.frame(cql.RESULT, cql.prepared(rng.bytes(16), cql.NESTED_TYPES)),
    cql.frame(cql.ERROR, cql.error(0x2500, b"unknown id")),
    cql.frame(cql.AUTHENTICATE, cql.string(b"PasswordAuthenticator")),
    cql.frame(cql.CHALLENGE, cql.cell(b"token")),
    cql.frame(cql.RESULT, b"\0\0\0\1"),  # a write is done
    cql.frame(cql.READY),
]
files += [*replies, b"".join(replies)]
folder = Path(sys.argv[1])
folder.mkdir(parents=True)
for number, data in enumerate(payloads + files):
    (folder / f"{number:02}").write_bytes(data)
