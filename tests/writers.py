"""Writes data sets with other people's code: protobuf, the tfrecord package, PyArrow, tarfile."""

import io
import struct
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tfrecord import example_pb2
from tfrecord.writer import TFRecordWriter


def _fill(feature, given):
    values = given if isinstance(given, list) else [given]
    feature.SetInParent()
    if values:
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(feature, kind).value.extend(values)


def example(**features):
    """Bytes, floats or integers, alone or in a list. Keys have `__` for a slash."""
    message = example_pb2.Example()
    for key, given in features.items():
        _fill(message.features.feature[key.replace("__", "/")], given)
    return message.SerializeToString()


def sequence_example(context, **feature_lists):
    """Each feature list has an item for each step, like a feature of `example`."""
    message = example_pb2.SequenceExample()
    for key, given in context.items():
        _fill(message.context.feature[key], given)
    for key, steps in feature_lists.items():
        (stored := message.feature_lists.feature_list[key]).SetInParent()
        for step in steps:
            _fill(stored.feature.add(), step)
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
    columns = {"frames": pa.array(frames, binary or pa.binary()), "shape": shapes} | columns
    return write_table(path, columns, rows, form=form, compression=compression)


def tar_bytes(members, format=tarfile.PAX_FORMAT):
    """`members` maps names to bytes, or is a list of such pairs."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def write_table(path, columns, rows=5, *, form="file", compression=None):
    """Parquet or Arrow, by the name's extension, with `rows` to a row group or a record batch."""
    table = pa.table(columns)
    if path.suffix == ".parquet":
        pq.write_table(table, path, rows, compression=compression or "snappy")
        return path
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with getattr(pa.ipc, f"new_{form}")(path, table.schema, options=options) as writer:
        writer.write_table(table, rows)
    return path
