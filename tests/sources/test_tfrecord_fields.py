"""Records whose features differ from one another's, and SequenceExamples."""

import gzip

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tfrecord.tools.tfrecord2idx import create_index
from tfrecord.writer import TFRecordWriter

import headrace as hr
from headrace import _native

from writers import example, framed, sequence_example, write_records

IN_PYTHON = [hr.Map(lambda sample, rng: sample, decode=False)]
PLAIN = example(image=b"image", label=0, width=4)
RARE = example(image=b"image", label=1, width=4, weight=0.5, id=2**62 + 1, note=b"x")


@pytest.fixture
def open_records(tmp_path):
    def open_(*payloads, **options):
        return hr.TFRecord(write_records(tmp_path / "x.tfrecord", payloads), **options)

    return open_


@pytest.fixture
def one_rare(tmp_path):
    """Only record 1 is rare, and no evenly spread sample of the records has it."""
    return write_records(tmp_path / "x.tfrecord", [PLAIN, RARE, *[PLAIN] * 3000])


def whole(source, steps=(), **options):
    return hr.Loader(source, steps, batch_size=len(source), **options).peek()


def plain(value):
    return [plain(item) for item in value] if isinstance(value, list | np.ndarray) else value


@pytest.mark.parametrize("steps", [[], IN_PYTHON])
@pytest.mark.parametrize("stored", ["plain", "gzip", "indexed"])
def test_a_rare_feature_is_a_list_with_none(stored, steps, one_rare):
    if stored == "gzip":
        one_rare.write_bytes(gzip.compress(one_rare.read_bytes()))
    if stored == "indexed":
        create_index(str(one_rare), f"{one_rare}.idx")
    for source in (hr.TFRecord(one_rare), hr.TFRecord(one_rare)):  # then from the cache
        batches = list(hr.Loader(hr.Subset(source, [1, 0, 2]), steps, batch_size=1))
        for name, value in {"weight": 0.5, "id": 2**62 + 1, "note": b"x"}.items():
            assert [batch[name] for batch in batches] == [[value], [None], [None]]
            assert source.column(name)[:3] == [None, value, None]
        assert_array_equal(batches[0]["width"], np.array([4]), strict=True)


def test_the_survey_is_cached_and_made_anew_when_it_is_lost(one_rare, cache, monkeypatch):
    expected = hr.TFRecord(one_rare)[1]
    for entry in [path for path in cache.iterdir() if path.is_file()]:
        entry.unlink()
        assert hr.TFRecord(one_rare)[1] == expected
    monkeypatch.delattr(_native, "RecordSurvey")
    assert hr.TFRecord(one_rare)[1] == expected


def test_a_rare_feature_that_is_asked_for(one_rare):
    create_index(str(one_rare), f"{one_rare}.idx")
    source = hr.TFRecord(one_rare, fields=["weight"])
    assert source[1]["weight"] == 0.5
    with pytest.raises(hr.SampleError, match=r"'weight' is missing or empty: give it a Field"):
        source[0]


def test_an_indexed_object_is_only_sampled_but_loses_no_feature(one_rare, bucket):
    create_index(str(one_rare), f"{one_rare}.idx")
    url = bucket.upload(one_rare.parent)
    with pytest.raises(hr.SampleError, match=r"record 1 .*sampled on opening.* fields="):
        hr.TFRecord(url)[1]
    assert hr.TFRecord(url, fields={"weight": hr.Field(default=1.0)})[1]["weight"] == 0.5


def test_one_record_with_several_values_makes_a_list(open_records):
    payloads = [example(image=b"x", tags=[7, 8] if n == 1 else 7) for n in range(3000)]
    assert plain(open_records(*payloads, fields=["tags"]).column("tags")[:3]) == [[7], [7, 8], [7]]


def test_the_last_entry_of_a_key_decides_its_form(open_records):
    assert open_records(example(image=b"x", v=[b"a", b"b"]) + example(v=3))[0]["v"] == 3


@pytest.mark.parametrize("key", ["label", "image__class__label"])
def test_a_missing_label_is_an_error(key, open_records):
    source = open_records(example(image=b"x"), example(image=b"x", **{key: 1}))
    with pytest.raises(hr.SampleError, match=r"record 0 .*label' is missing"):
        whole(source)
    assert_array_equal(whole(source, on_error="skip")["label"], np.array([1, 1]), strict=True)


@pytest.mark.parametrize("size", [10, 20_000])
def test_bad_records_change_no_field(size, tmp_path):
    good = framed(example(image=bytes(size), label=1, width=4))
    damaged = good.replace(b"width", b"wadth")
    others = [framed(payload) for payload in (example(), example(label=1, other=[1, 2]), b"\xff")]
    (tmp_path / "x").write_bytes(b"".join([damaged, good, damaged, *others, good]))
    batch = whole(hr.TFRecord(tmp_path / "x"), on_error="skip")
    assert batch.keys() == {"image", "label", "width", "_index", "_valid"}
    assert_array_equal(batch["width"], np.full(7, 4), strict=True)
    assert np.flatnonzero(batch["_valid"]).tolist() == [1, 6]


def test_a_damaged_record_in_a_compressed_file(tmp_path):
    good = framed(PLAIN)
    (tmp_path / "x").write_bytes(gzip.compress(good.replace(b"width", b"wadth") + good))
    assert whole(hr.TFRecord(tmp_path / "x"), on_error="skip")["_valid"].tolist() == [False, True]


def test_opening_leaves_the_images_unread(tmp_path):
    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    payloads = [example(image=bytes(200_000), label=n, a=[0.5] * 20_000) for n in range(40)]
    path = write_records(tmp_path / "x", payloads)
    before = bytes_read()
    hr.TFRecord(path)
    assert bytes_read() - before < path.stat().st_size / 8


def test_a_column_checks_the_crc_of_a_small_record(tmp_path):
    good, other = (framed(example(image=bytes(9000), label=n)) for n in (1, 2))
    (tmp_path / "x").write_bytes(good + other[:-4] + good[-4:])
    with pytest.raises(hr.SampleError, match=r"record 1 .*CRC is wrong"):
        hr.TFRecord(tmp_path / "x").column("label")


def test_integers_beside_floats_are_both_kept(open_records):
    values = [2**24 + 1, 0.5, 0]
    source = open_records(*(example(image=b"x", one=v, many=[v, v]) for v in values))
    for column in (whole(source).get, source.column):
        assert_array_equal(column("one"), np.array(values, np.float64), strict=True)
        assert plain(column("many")) == [[v, v] for v in values]


def test_a_label_of_mostly_integers_stays_int64(open_records):
    payloads = [example(image=b"x", label=value) for value in (1, 2, 0.5)]
    with pytest.raises(hr.SampleError, match=r"record 2 .*both with Field\(dtype=float\)"):
        whole(open_records(*payloads))
    assert whole(open_records(*payloads), on_error="skip")["label"].dtype == np.int64
    source = open_records(*payloads, fields={"label": hr.Field(dtype=float)})
    assert source.column("label").tolist() == [1, 2, 0.5]


def test_an_integer_that_a_float_would_round(open_records):
    payloads = [example(image=b"x", id=value) for value in (0.5, 1, 2**53 + 1)]
    source = open_records(*payloads)
    for read in (whole, lambda source: source.column("id")):
        with pytest.raises(hr.SampleError, match=r"record 2 .*Field\(dtype=float\)"):
            read(source)
    assert open_records(*payloads, fields={"id": hr.Field(dtype=float)})[2]["id"] == 2**53


def test_feature_lists(open_records):
    lists = {
        "tokens": [[5, 2**62 + 1], [7], []],
        "points": [[[0.5, 1.0], [], [2.0]], [[3.0]], []],
        "words": [[b"a", b"b"], [b""], []],
        "names": [[[b"a", b"b"], [b"c"]], [[]], []],
    }
    payloads = [
        sequence_example({"image": b"x", "label": n}, **{k: v[n] for k, v in lists.items()})
        for n in range(3)
    ]
    source = open_records(*payloads, example(image=b"x", label=3))
    for column in (whole(source).get, whole(source, IN_PYTHON).get, source.column):
        assert {name: plain(column(name)) for name in lists} == {
            name: [*values, []] for name, values in lists.items()
        }
        assert (column("tokens")[0].dtype, column("points")[0][0].dtype) == (np.int64, np.float32)
        assert column("label").tolist() == [0, 1, 2, 3]


def test_the_tfrecord_packages_own_sequences(tmp_path):
    writer = TFRecordWriter(str(tmp_path / "x.tfrecord"))
    writer.write({"image": (b"abc", "byte")}, {"tokens": ([[0, 1], [2, 3]], "int")})
    writer.close()
    assert plain(hr.TFRecord(tmp_path)[0]["tokens"]) == [[0, 1], [2, 3]]


def test_fields_of_feature_lists(open_records):
    fields = {
        "boxes": hr.Field(dtype=("float32", 2), default=-1),
        "text": hr.Field("words", str, "none"),
        "nested": hr.Field("feature_lists/n", list, 9),
        "n": hr.Field(),
    }
    context = {"image": b"x", "n": 1}
    source = open_records(
        sequence_example(context, boxes=[[1, 2], [3, 4]], words=["é".encode()], n=[5, 6]),
        sequence_example(context),
        sequence_example(context, boxes=[[1, 2], [3]]),
        sequence_example(context, n=[5, b"x"]),
        fields=fields,
    )
    batch = whole(hr.Subset(source, [0, 1]))
    assert_array_equal(batch["boxes"][0], np.float32([[1, 2], [3, 4]]), strict=True)
    assert_array_equal(batch["boxes"][1], np.float32([[-1, -1]]), strict=True)
    assert (batch["text"], batch["n"].tolist()) == ([["é"], ["none"]], [1, 1])
    assert plain(batch["nested"]) == [[[5], [6]], [[9]]]
    with pytest.raises(hr.SampleError, match=r"record 2 .*step of 1 values, not 2"):
        whole(hr.Subset(source, [0, 1, 2]))
    with pytest.raises(hr.SampleError, match="steps of different kinds"):
        source[3]


def test_records_without_an_image_say_what_they_have(open_records):
    with pytest.raises(hr.SourceError, match=r"image's bytes; the records have 'x', 'y'$"):
        open_records(example(x=1, y=[0.5]))
    with pytest.raises(hr.SourceError, match="such as 'frames', can't be the image"):
        open_records(sequence_example({"label": 1}, frames=[b"a", b"b"]))


def test_a_rare_image_is_no_rival(open_records):
    source = open_records(example(image=b"a", image_raw=b"b"), *[example(image=b"c")] * 2)
    assert whole(source)["image_raw"] == [b"b", None, None]
