"""Samples whose members differ from one another's, or are bad."""

import gzip
import io
import json

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import headrace as hr

from support import encode
from writers import tar_bytes

JPEG, PNG = (encode(np.zeros((4, 4, 3), np.uint8), format) for format in ("JPEG", "PNG"))
IN_PYTHON = [hr.Map(lambda sample, rng: sample, decode=False)]


def npy(value):
    np.save(file := io.BytesIO(), value)
    return file.getvalue()


def numbered(samples):
    """Each has a JPEG, unless it has None in its place."""
    return [
        (f"{n}.{extension}", data)
        for n, sample in enumerate(samples)
        for extension, data in ({"jpg": JPEG} | sample).items()
        if data is not None
    ]


@pytest.fixture
def open_tar(tmp_path):
    def open_(members, **options):
        (tmp_path / "x.tar").write_bytes(tar_bytes(members))
        return hr.WebDataset(tmp_path / "x.tar", **options)

    return open_


def whole(source, steps=(), **options):
    return hr.Loader(source, steps, batch_size=len(source), **options).peek()


def assert_column(source, name, expected):
    for column in (whole(source)[name], source.column(name)):
        assert_array_equal(column, expected, strict=True)


@pytest.mark.parametrize("steps", [[], IN_PYTHON])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_member_that_some_samples_lack(steps, pack, place):
    rare = {"txt": b"a", "json": b"[1]", "id": b"9007199254740993", "depth": b"\0"}
    first = tar_bytes(numbered([{"index": b"1"}] * 3))
    second = tar_bytes(numbered([{"index": b"1"} | rare, {"index": b"1", "json": b"null"}]))
    root = place(**{"0.tar": pack(first), "1.tar": pack(second)})
    for source in (hr.WebDataset(root), hr.WebDataset(root)):  # the second time from the cache
        batches = list(hr.Loader(source, steps, batch_size=1))
        for name, value in {"txt": "a", "json": [1], "id": 2**53 + 1, "depth": b"\0"}.items():
            assert [batch[name] for batch in batches] == [[None]] * 3 + [[value], [None]]
            assert source.column(name) == [None] * 3 + [value, None]
        assert {batch["index"].dtype for batch in batches} == {np.dtype(np.int64)}


def test_arrays_beside_none_go_to_the_framework(open_tar):
    source = open_tar(numbered([{}, {"npy": npy([1, 2])}]))
    missing, array = whole(source, output="torch")["npy"]
    assert missing is None
    assert torch.equal(array, torch.tensor([1, 2]))


def test_a_label_and_a_field_that_is_asked_for_are_required(open_tar):
    members = numbered([{}, {"cls": b"1", "txt": b"a"}])
    for options, extension in (({}, "cls"), ({"fields": ["txt"]}, "txt")):
        source = open_tar(members, **options)
        with pytest.raises(hr.SampleError, match=rf"key '0'.*no member \.{extension}.*default="):
            whole(source)
        assert whole(source, on_error="skip")["_valid"].tolist() == [False, True]
    assert whole(open_tar(members, fields={"txt": hr.Field(default="")}))["txt"] == ["", "a"]


@pytest.mark.parametrize(
    "first",
    [[("notes.md", b"x")], [("a.cls", b"1")], [("a.jpg", JPEG), ("a.JPG", JPEG), ("a.cls", b"1")]],
)
def test_a_bad_first_sample_is_like_any_other(first, open_tar):
    batch = whole(open_tar(first + numbered([{"cls": b"1"}] * 2)), on_error="skip")
    assert batch.keys() == {"image", "label", "_index", "_valid"}
    assert batch["_valid"].tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["README.md", "./LICENSE.txt", "data/readme.TXT", "CITATION.cff"])
def test_a_document_is_no_sample(name, open_tar):
    members = [("notice.jpg", JPEG), ("notice.txt", b"a"), ("b.jpg", JPEG), ("b.txt", b"b")]
    for at in (0, 2, 4):
        assert whole(open_tar([*members[:at], (name, b"x"), *members[at:]]))["txt"] == ["a", "b"]


@pytest.mark.parametrize(
    ("samples", "field", "expected"),
    [
        ([{}, {"seg.png": PNG}, {"seg.png": PNG}], "seg.png", [None, PNG, PNG]),
        ([{"png": PNG}, {}, {}], "png", [PNG, None, None]),
    ],
)
def test_a_mask_that_some_samples_lack(samples, field, expected, open_tar):
    batch = whole(open_tar(numbered(samples)))
    assert (list(map(bytes, batch["image"])), batch[field]) == ([JPEG] * 3, expected)


@pytest.mark.parametrize("mask", ["png", "seg.png"])
def test_a_mask_does_not_stand_in_for_a_missing_image(mask, open_tar):
    members = numbered([{"jpg": None, mask: PNG}, {mask: PNG}, {mask: PNG}])
    with pytest.raises(hr.SourceError, match=f"pass image=, as one of 'jpg', '{mask}'$"):
        open_tar(members)
    with pytest.raises(hr.SampleError, match=rf"it has no member \.jpg, only \.{mask}$"):
        whole(open_tar(members, image="jpg"))


def test_an_image_that_no_sample_has(open_tar):
    with pytest.raises(hr.SourceError, match=r"member 'png': pass image=, as one of 'jpg'$"):
        open_tar(numbered([{}]), image="png")


@pytest.mark.parametrize("image", [None, "jpg"])
@pytest.mark.parametrize("name", ["cat.{}", "photo{0}_jpg.rf.{0}f"])
def test_dots_in_every_name(name, image, open_tar):
    members = [(f"{name.format(n)}.{e}", JPEG) for n in range(4) for e in ("jpg", "txt")]
    with pytest.raises(hr.SourceError, match="key ends at the first dot") as caught:
        open_tar(members, image=image)
    assert "sort" not in str(caught.value)
    assert "image=" not in str(caught.value).partition("first dot")[0]


def test_two_images_in_each_sample_are_no_stray_dots(open_tar):
    members = numbered([{"jpg": None, "left.jpg": JPEG, "right.jpg": JPEG}] * 3)
    with pytest.raises(hr.SourceError, match=r"is the image: pass image=, as one of 'left\.jpg'"):
        open_tar(members)


def test_a_dot_in_one_name(open_tar):
    source = open_tar([("v1.2.jpg", JPEG), ("v1.2.cls", b"1"), *numbered([{"cls": b"1"}] * 2)])
    with pytest.raises(hr.SampleError, match=r"first dot, so if 'v1\.2\.jpg' is") as caught:
        whole(source)
    assert "sort" not in str(caught.value)
    assert whole(source, on_error="skip").keys() == {"image", "label", "_index", "_valid"}


def test_only_an_unsorted_tar_is_told_to_be_sorted(open_tar):
    members = sorted(numbered([{"cls": b"1"}] * 2), key=lambda member: member[0][::-1])
    source = open_tar(members)
    for index in range(4):
        with pytest.raises(hr.SampleError, match="tar --sort=name"):
            source[index]
    with pytest.raises(hr.SampleError, match=r"only \.cls$"):
        open_tar(members[1:])[1]


def test_too_many_rare_members(open_tar):
    members = numbered([{f"v{n}.txt": b""} for n in range(1001)])
    with pytest.raises(hr.SourceError, match="over the limit of 1,000: name those to read"):
        open_tar(members)
    assert len(open_tar(members, fields=[])) == 1001


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        (hr.Field("json"), b"{}", b'{"a":'),
        (hr.Field("json"), b"{}", b"\xff"),
        (hr.Field("json"), b"{}", b"[" * 100_000),
        (hr.Field("json"), b"{}", b"9" * 5000),
        (hr.Field("json.a", "float32"), b'{"a": 1}', b'{"a": 1%s}' % (b"0" * 400)),
        (hr.Field("json.a", "float32"), b'{"a": 1}', b'{"a": 1e39}'),
        (hr.Field("json.a", "int64"), b'{"a": 1}', b'{"a": NaN}'),
        (hr.Field("json.a", "int64"), b'{"a": 1}', b'{"a": 9223372036854775808}'),
        (hr.Field("json.a", "int64"), b'{"a": 1}', b'{"a": [1]}'),
        (hr.Field("json.a", classes=True), b'{"a": "cat"}', b"{"),
        (hr.Field("json.a", classes=True), b'{"a": "cat"}', b"{}"),
        (hr.Field("txt", "int64"), b"1", b"1e999999999"),
        (hr.Field("txt", "int64"), b"1", b"1.5"),
        (hr.Field("txt", "float32"), b"1", b"sNaN"),
        (hr.Field("cls", classes=True), b"cat", b"\n"),
        (hr.Field("cls", classes=["cat"]), b"cat", b"dog"),
        (hr.Field("cls", "uint8"), b"1", b"256"),
        (hr.Field("cls"), b"1", b"1_0"),
        (hr.Field("npy"), npy([1]), npy([1])[:-1]),
        (hr.Field("npy"), npy([1]), npy([None])),
    ],
    ids=lambda value: "" if isinstance(value, hr.Field) else repr(value[-12:]),
)
def test_a_bad_member_is_its_own_samples_fault(field, good, bad, open_tar):
    extension = field.key.partition(".")[0]
    members = numbered([{extension: data} for data in (good, good, bad, good)])
    source = open_tar(members, fields={"value": field})
    assert source.classes in ([], ["cat"])
    for read in (whole, lambda source: source.column("value"), lambda source: source[2]):
        with pytest.raises(hr.SampleError, match=r"x\.tar, key '2'") as caught:
            read(source)
        assert caught.value.index == 2
    assert whole(source, on_error="skip")["_valid"].tolist() == [True, True, False, True]


def test_no_number_is_rounded_for_its_neighbours(open_tar):
    large = 2**53 + 1
    samples = [
        {"json": json.dumps({"id": large}).encode(), "txt": b"%d" % large, "id": b"%d" % large},
        {"json": b'{"id": 2.0}', "txt": b"2e0\n", "id": b"2"},
        {"id": b""},
    ]
    keys = ("json.id", "txt", "id")
    fields = {key: hr.Field(dtype="int64", default=-1.0) for key in keys}
    source = open_tar(numbered(samples), fields=fields)
    for key in keys:
        assert_column(source, key, np.array([large, 2, -1]))


def test_an_integers_ending_takes_the_type_that_is_asked_for(open_tar):
    members = numbered([{"id": b"%d" % (2**64 - 1), "cls": b"0.5"}, {"id": b"1", "cls": b"1"}])
    source = open_tar(
        members, fields={"id": hr.Field(dtype="uint64"), "label": hr.Field("cls", float)}
    )
    assert_column(source, "id", np.array([2**64 - 1, 1], np.uint64))
    assert_column(source, "label", np.array([0.5, 1]))


def test_a_number_as_default_is_no_class(open_tar):
    members = numbered([{"json": b'{"kind": "cat"}'}, {"json": b"{}"}, {}])
    source = open_tar(members, fields={"label": hr.Field("json.kind", default=-1, classes=True)})
    assert source.classes == ["cat"]
    assert_column(source, "label", np.array([0, -1, -1]))


@pytest.mark.parametrize(
    ("key", "store"),
    [
        ("json.class", lambda n: b'{"class": %d}' % n),
        ("json", lambda n: b"%d" % n),
        ("npy", lambda n: npy(np.uint8(n))),
        ("label", lambda n: b"%d\n" % n),
    ],
)
def test_an_integer_label_is_int64(key, store, open_tar):
    members = numbered([{key.partition(".")[0]: store(n)} for n in range(3)])
    assert_column(open_tar(members, fields={"label": key}), "label", np.arange(3))


@pytest.mark.parametrize("labels", [[1, 2, 0.5], ["007", "1"], [[1], [2]], [True, False]])
def test_other_labels_stay_as_they_are(labels, open_tar):
    members = numbered([{"json": json.dumps(label).encode()} for label in labels])
    column = whole(open_tar(members, fields={"label": "json"}))["label"]
    assert repr(column) == repr(labels)
