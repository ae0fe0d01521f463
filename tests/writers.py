"""Writes data sets with other people's code: protobuf and the tfrecord package, and PyArrow."""

import struct

import numpy as np
import pyarrow as pa
from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter


def example(**features):
    """Bytes, floats or integers, alone or in a list. Keys have `__` for a slash."""
    message = example_pb2.Example()
    for key, given in features.items():
        values = given if isinstance(given, list) else [given]
        feature = message.features.feature[key.replace("__", "/")]
        feature.SetInParent()
        if values:
            kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
            getattr(feature, kind).value.extend(values)
    return message.SerializeToString()


def framed(payload, length=None):
    header = struct.pack("<Q", len(payload) if length is None else length)
    return header + TFRecordWriter.masked_crc(header) + payload + TFRecordWriter.masked_crc(payload)


def write_records(path, payloads):
    path.write_bytes(b"".join(map(framed, payloads)))
    return path


def write_samples(folder, samples, shards=3):
    """Returns the files' paths."""
    folder.mkdir(exist_ok=True)
    payloads = [example(**sample) for sample in samples]
    return [
        write_records(folder / f"train-{n:05}-of-{shards:05}", [payloads[i] for i in part])
        for n, part in enumerate(np.array_split(range(len(payloads)), shards))
    ]


def write_videos(
    path, videos, *, form="file", compression=None, rows=1, binary=None, shapes=None, **columns
):
    """`rows` videos to a record batch."""
    frames = [None if video is None else video.tobytes() for video in videos]
    shapes = [video.shape for video in videos] if shapes is None else shapes
    table = pa.table({"frames": pa.array(frames, binary or pa.binary()), "shape": shapes} | columns)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with getattr(pa.ipc, f"new_{form}")(path, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return path
