import gzip
import itertools
import struct
import zlib

import numpy as np
import pytest
import torch
from google.protobuf.message import DecodeError
from numpy.testing import assert_array_equal
from tfrecord import example_pb2
from tfrecord.reader import tfrecord_iterator
from tfrecord.tools.tfrecord2idx import create_index
from tfrecord.writer import TFRecordWriter

import headrace as hr
from headrace import _native

from support import encode, joined, picture, run_python
from writers import example, framed, write_records, write_samples

TRAIN = [hr.RandomResizedCrop(16), hr.RandomHorizontalFlip()]


@pytest.fixture
def open_records(tmp_path):
    def open_(*payloads, **options):
        return hr.TFRecord(write_records(tmp_path / "x.tfrecord", payloads), **options)

    return open_


def numbered(count):
    return [example(image=b"image %d" % n * (n + 1), label=n) for n in range(count)]


def whole_batch(source, steps=(), **options):
    return hr.Loader(source, steps, batch_size=len(source), **options).peek()


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress])
def test_it_gives_what_the_folder_gives(pack, photos, tmp_path):
    folder = hr.Folder(photos)
    for path in write_samples(tmp_path, folder):
        path.write_bytes(pack(path.read_bytes()))
    source = hr.TFRecord(tmp_path)
    assert list(source) == list(folder)
    assert_array_equal(source.column("label"), folder.column("label"), strict=True)
    ours, theirs = (list(hr.Loader(s, TRAIN, batch_size=5, shuffle=True)) for s in (source, folder))
    for name in ("image", "label", "_index"):
        assert_array_equal(joined(ours, name), joined(theirs, name), strict=True)


def test_the_tfrecord_packages_own_writer(tmp_path):
    writer = TFRecordWriter(str(tmp_path / "x.tfrecords"))
    writer.write({"image_raw": (b"abc", "byte"), "label": (-5, "int"), "mos": (0.5, "float")})
    writer.close()
    assert list(hr.TFRecord(tmp_path)) == [{"image": b"abc", "label": -5, "mos": 0.5}]


def test_paths(tmp_path):
    first, second, third = write_samples(tmp_path, [{"image": b"x", "label": n} for n in range(3)])
    for name in (f"{first.name}.idx", "dataset_info.json", f"._{first.name}", "README"):
        (tmp_path / name).write_text("0 0")
    (tmp_path / "empty.tfrecord").touch()
    for paths, labels in [
        (tmp_path, [0, 1, 2]),
        (f"{tmp_path}/train-*", [0, 1, 2]),
        ([third, str(first)], [2, 0]),
        (second, [1]),
    ]:
        assert hr.TFRecord(paths).column("label").tolist() == labels
    with pytest.raises(hr.SourceError, match=r"no such file.*val-\*"):
        hr.TFRecord(tmp_path / "val-*")
    with pytest.raises(hr.SourceError, match="no records"):
        hr.TFRecord(tmp_path / "empty.tfrecord")


def test_kinds_of_features(open_records):
    source = open_records(
        example(image=b"a", n=-(2**63), x=0.5, name=b"\xff", boxes=[1.0, 2.0], tags=[b"s", b"t"]),
        example(image=b"b", n=2**63 - 1, x=1.5, name=b"", boxes=[3.0], tags=[]),
        example(image=b"c", n=0, x=2.5, name=b"c"),
    )
    for steps in ([], [hr.Map(lambda sample, rng: sample, decode=False)]):
        batch = whole_batch(source, steps)
        assert [bytes(image) for image in batch["image"]] == [b"a", b"b", b"c"]
        for column in (batch.get, source.column):
            assert_array_equal(column("n"), np.array([-(2**63), 2**63 - 1, 0]), strict=True)
            assert_array_equal(column("x"), np.float32([0.5, 1.5, 2.5]), strict=True)
            assert column("name") == [b"\xff", b"", b"c"]
            assert column("tags") == [[b"s", b"t"], [], []]
            assert [(b.dtype, b.tolist()) for b in column("boxes")] == [
                (np.float32, values) for values in ([1, 2], [3], [])
            ]
    # One batch's contents don't decide the kind.
    (boxes,) = hr.Loader(hr.Subset(source, [1]), batch_size=1, output="torch").peek()["boxes"]
    assert torch.equal(boxes, torch.tensor([3.0]))


def test_fields_and_defaults(open_records):
    fields = {
        "label": hr.Field(dtype="uint8", default=9),
        "name": hr.Field("file", str, "none"),
        "point": hr.Field(dtype=("float64", 2), default=-1),
        "one": hr.Field("label", list),
        "absent": hr.Field(default=0.5),
    }
    first = example(image=b"a", label=3, file="é".encode(), point=[1, 2], other=1)
    batch = whole_batch(open_records(first, example(image=b"b", label=[]), fields=fields))
    assert list(batch) == ["image", *fields, "_index", "_valid"]
    assert_array_equal(batch["label"], np.uint8([3, 9]), strict=True)
    assert_array_equal(batch["point"], np.float64([[1, 2], [-1, -1]]), strict=True)
    assert_array_equal(batch["absent"], np.float32([0.5, 0.5]), strict=True)
    assert (batch["name"], [x.tolist() for x in batch["one"]]) == (["é", "none"], [[3], []])
    with pytest.raises(hr.SourceError, match="no feature 'lable'; the records have 'file', "):
        open_records(first, fields=["lable"])
    with pytest.raises(hr.SourceError, match="'file' holds bytes, not int64"):
        open_records(first, fields={"file": hr.Field(dtype=int)})


def test_the_classic_label_is_not_shifted(open_records):
    record = example(image__encoded=b"a", image__class__label=1, image__format=b"JPEG")
    assert (
        open_records(record)[0]["label"] == open_records(record, fields=["label"])[0]["label"] == 1
    )


def test_finding_the_image(open_records, rng):
    png = encode(picture(rng, 4, 4), "PNG")
    assert open_records(example(scan=png, name=b"x"))[0]["image"] == png
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 'left', 'right'$"):
        open_records(example(left=png, right=png, name=b"x"))
    assert open_records(example(left=b"l", right=b"r"), image="right")[0]["image"] == b"r"


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (example(label=1), "'image' is missing"),
        (example(image=b"a"), "'label' is missing or empty: give it a Field"),
        (example(image=b"a", label=0.5), "'label' holds floats, not integers"),
        (example(image=b"a", label=[1, 2]), "'label' has 2 values, not 1"),
        (example(image=b"a", label=256), "'label' has 256, which does not fit uint8"),
        (example(image=[b"a", b"b"], label=1), "'image' is not one image's bytes"),
        (b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\x7f", "not a tf.train.Example"),
    ],
)
def test_a_bad_example_is_named_and_can_be_skipped(payload, message, open_records):
    good = numbered(3)
    source = open_records(*good[:2], payload, good[2], fields={"label": hr.Field(dtype="uint8")})
    place = rf"x\.tfrecord, record 2 at offset {len(good[0] + good[1]) + 32}: .*{message}"
    with pytest.raises(hr.SampleError, match=place):
        source[2]
    with pytest.raises(hr.SampleError, match=place):
        whole_batch(source)
    batch = whole_batch(source, on_error="skip")
    assert (batch["label"].tolist(), batch["_valid"].tolist()) == ([0, 1, 2, 2], [1, 1, 0, 1])


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def part(number, *contents):
    return varint(number << 3 | 2) + varint(len(b"".join(contents))) + b"".join(contents)


UNKNOWN = (
    part(9, b"?") + b"\x50\x01" + b"\x59" + bytes(8) + b"\x65" + bytes(4) + b"\x6b\x08\x01\x6c"
)
IMAGE = part(1, part(1, b"image"), part(2, part(1, part(1, b"pixels"))))
ODD_ENTRIES = {
    "unpacked": part(1, part(1, b"v"), part(2, part(3, b"\x08", varint(-7), b"\x08\x02"))),
    "mixed": part(1, part(1, b"v"), part(2, part(3, part(1, b"\x01\x02"), b"\x08\x03", part(1)))),
    "floats": part(1, part(1, b"v"), part(2, part(2, b"\x0d", struct.pack("<f", 1.5)))),
    "value first": part(1, part(2, part(3, b"\x08\x04")), part(1, b"v")),
    "duplicate": b"".join(
        part(1, part(1, b"v"), part(2, part(3, b"\x08", n))) for n in (b"1", b"2")
    ),
    "merged": part(1, part(1, b"v"), part(2, part(3, b"\x08\x01")), part(2, part(3, b"\x08\x02"))),
    "other kind": part(1, part(1, b"v"), part(2, part(1, part(1, b"x")), part(3, b"\x08\x05"))),
    "unknown": UNKNOWN + part(1, part(1, b"v"), part(2, UNKNOWN, part(3, UNKNOWN, b"\x08\x06"))),
}


def values_by_protobuf(payload):
    features = example_pb2.Example.FromString(payload).features.feature
    return {
        key: list(getattr(feature, kind).value) if (kind := feature.WhichOneof("kind")) else []
        for key, feature in features.items()
    }


@pytest.mark.parametrize("form", ODD_ENTRIES)
def test_every_encoding_reads_as_protobuf_reads_it(form, open_records):
    payload = part(1, ODD_ENTRIES[form]) + UNKNOWN + part(1, IMAGE)
    source = open_records(payload, fields={"v": hr.Field(dtype=list)})
    expected = values_by_protobuf(payload)["v"]
    assert expected
    assert source[0]["v"].tolist() == source.column("v")[0].tolist() == expected


def test_changed_examples_read_as_protobuf_reads_them(rng):
    original = example(image=b"pixels", ints=[1, -2, 300], floats=[0.5, 2.0], texts=[b"a", b"bc"])
    agreed = 0
    for _ in range(3000):
        payload = bytearray(original)
        payload[rng.integers(len(payload))] = rng.integers(256 if rng.random() < 0.5 else 32)
        try:
            ours = _native.describe_record(np.frombuffer(framed(bytes(payload)), np.uint8))
        except _native.SampleFailure:
            with pytest.raises(DecodeError):
                values_by_protobuf(bytes(payload))
            continue
        try:
            theirs = values_by_protobuf(bytes(payload))
        except DecodeError:  # it also insists on UTF-8 keys
            continue
        # protobuf sets aside a map's entry that has unknown fields.
        assert {k: len(v) for k, v in theirs.items()}.items() <= {
            k: v[1] for k, v in ours.items()
        }.items()
        agreed += 1
    assert agreed > 500


def test_crcs_of_every_length(rng):
    data = rng.integers(0, 256, 10_000, np.uint8)
    around_the_steps = (*range(1530, 1550), 3072, *range(4090, 4100), 4352, *range(6140, 6150))
    for length in (*range(40), *around_the_steps, 9999):
        expected = TFRecordWriter.masked_crc(data[1 : 1 + length].tobytes())
        assert struct.pack("<I", _native.masked_crc(data[1 : 1 + length])) == expected


def test_no_changed_byte_goes_unnoticed(tmp_path):
    payloads = numbered(3)
    whole, start = b"".join(map(framed, payloads)), len(framed(payloads[0]))
    for at in range(start, start + len(framed(payloads[1]))):
        (tmp_path / f"{at}").write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        error = hr.SourceError if at < start + 12 else hr.SampleError
        with pytest.raises(error, match=rf"/{at}\b.* at offset {start}: .*CRC"):
            whole_batch(hr.TFRecord(tmp_path / f"{at}"))


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (framed(b"payload")[:5], "cut off within a record's header"),
        (framed(b"payload")[:-1], "cut off within a record of 7 bytes"),
        (framed(b"", 2**30), "cut off within a record of 1073741824 bytes"),
        (framed(b"", 2**64 - 1), "over the limit of 2 GiB"),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_off_file(tail, message, pack, tmp_path):
    whole = framed(numbered(1)[0])
    (tmp_path / "x").write_bytes(pack(whole + tail))
    with pytest.raises(hr.SourceError, match=rf"/x\b.*: at offset {len(whole)}: .*{message}"):
        hr.TFRecord(tmp_path / "x")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\xff\xd8 a JPEG, not a record", "at offset 0: .*not a TFRecord file"),
        (gzip.compress(b"some other compressed file"), "at offset 0: .*no TFRecord file"),
        (gzip.compress(framed(b"x"))[:-3], r"at offset \d+: the file is cut off"),
        (gzip.compress(framed(b"x"))[:-8] + bytes(8), r"damaged from offset \d+"),
        (framed(b"\xff"), "at offset 0: it is not a tf.train.Example"),
    ],
)
def test_foreign_and_damaged_files(data, message, tmp_path):
    (tmp_path / "x").write_bytes(data)
    with pytest.raises(hr.SourceError, match=rf"/x\b.*{message}"):
        hr.TFRecord(tmp_path / "x")


@pytest.mark.parametrize("length", [0x8B1F, 0x9C78])
def test_a_length_that_looks_like_compression(length, open_records):
    sizes = (example(image=bytes(size)) for size in range(length - 30, length))
    assert len(open_records(next(payload for payload in sizes if len(payload) == length))) == 1


def test_gzip_files_joined_with_cat(tmp_path):
    records = [framed(example(image=bytes(3_000_000), label=n)) for n in range(3)]
    (tmp_path / "x").write_bytes(b"".join(map(gzip.compress, records)))
    assert hr.TFRecord(tmp_path / "x").column("label").tolist() == [0, 1, 2]


def count_scans(monkeypatch):
    scans, scan = [], _native.scan_records
    monkeypatch.setattr(_native, "scan_records", lambda *given: scans.append(1) or scan(*given))
    return scans


def test_offsets_are_cached_until_a_file_changes(tmp_path, monkeypatch):
    scans, payloads = count_scans(monkeypatch), numbered(5)
    path = write_records(tmp_path / "x", payloads)
    assert list(hr.TFRecord(path)) == list(hr.TFRecord(path))
    assert len(scans) == 1
    write_records(path, payloads[::-1])
    assert hr.TFRecord(path).column("label").tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize("index", ["x.idx", "x.tfrecord.idx", "x.tfindex"])
def test_an_index_saves_the_scan(index, tmp_path, monkeypatch):
    scans = count_scans(monkeypatch)
    create_index(str(write_records(tmp_path / "x.tfrecord", numbered(20))), str(tmp_path / index))
    assert [sample["label"] for sample in hr.TFRecord(tmp_path)] == list(range(20))
    assert not scans


@pytest.mark.parametrize("indexed", [numbered(19), numbered(21), numbered(20)[::-1], [], None])
def test_an_index_of_another_file_is_noticed(indexed, tmp_path, caplog):
    (tmp_path / "x.idx").write_text("not numbers")
    if indexed is not None:
        create_index(str(write_records(tmp_path / "x.tfrecord", indexed)), str(tmp_path / "x.idx"))
    write_records(tmp_path / "x.tfrecord", numbered(20))
    assert [sample["label"] for sample in hr.TFRecord(tmp_path)] == list(range(20))
    assert "x.idx does not match" in caplog.text


def test_an_index_that_is_wrong_in_one_place_gives_no_wrong_sample(tmp_path):
    payloads = numbered(100)
    create_index(str(write_records(tmp_path / "x.tfrecord", payloads)), str(tmp_path / "x.idx"))
    payloads[3:5] = payloads[4], payloads[3]
    with pytest.raises(hr.SampleError, match=r"record 3 .*index file that does not match"):
        whole_batch(hr.TFRecord(write_records(tmp_path / "x.tfrecord", payloads)))


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


def test_a_column_leaves_the_images_unread(open_records):
    source = open_records(*(example(image=bytes(1_000_000), label=n, a=n) for n in range(10)))
    before = bytes_read()
    assert hr.Subset(source, [7, 0, 7, 3]).column("label").tolist() == [7, 0, 7, 3]
    assert bytes_read() - before < 100_000


@pytest.mark.parametrize("io", ["auto", "io_uring", "pread"])
def test_thousands_of_shards_with_256_descriptors(io, tmp_path):
    write_samples(tmp_path, [{"image": b"x", "label": n} for n in range(3000)], shards=3000)
    code = f"""if True:
        import resource, sys, headrace as hr
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        source = hr.TFRecord(sys.argv[1])
        loaders = [hr.Loader(source, batch_size=64, shuffle=True, io={io!r}) for _ in range(4)]
        for loader in loaders:
            print(sorted(n for batch in loader for n in batch["label"]) == list(range(3000)))
        """
    assert run_python("-c", code, tmp_path).split()[-4:] == ["True"] * 4


def test_the_public_files_read_as_protobuf_reads_them(public_data):
    images = {
        "tfx": "image",
        "datumaro": "image/encoded",
        "tfrecorder": "image",
        "torchdata": "x_byte",
    }
    paths = sorted((public_data / "tfrecord").iterdir())
    assert len(paths) >= 6
    for path in paths:
        key = images[path.name.split("_")[0]]
        records = tfrecord_iterator(
            str(path), compression_type="gzip" if path.suffix == ".gz" else None
        )
        expected = [values_by_protobuf(bytes(record)) for record in records]
        source = hr.TFRecord(path, image=key if key == "x_byte" else None)
        for sample, values in itertools.zip_longest(source, expected):
            sample[key] = sample.pop("image")
            assert {k: np.ravel(np.array(v, object)).tolist() for k, v in sample.items()} == values
    batch = whole_batch(
        hr.TFRecord(public_data / "tfrecord/tfx_cifar10_train.tfrecord"), [hr.Decode()]
    )
    assert (batch["image"].shape, batch["label"].shape) == ((128, 3, 32, 32), (128,))
