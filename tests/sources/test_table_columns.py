"""The types of the fields of Arrow and Parquet files, and the memory that they take."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from support import run_python
from writers import write_table, write_videos

LARGE = 2**53 + 1


def rows(**columns):
    return {"image": [b"x"] * len(next(iter(columns.values())))} | columns


@pytest.mark.parametrize("stored", [pa.int8(), pa.uint16(), pa.uint64()], ids=str)
def test_an_integer_label_is_int64_unless_a_dtype_is_asked_for(stored, table):
    numbers = pa.array([1, 2], stored)
    source = table(rows(label=numbers, other=numbers))
    assert_array_equal(source.column("label"), np.int64([1, 2]), strict=True)
    assert_array_equal(source.column("other"), numbers.to_numpy(), strict=True)
    for field, dtype in [("other", np.int64), (hr.Field("other", "int16"), np.int16)]:
        assert table.kind(table.path, fields={"label": field}).column("label").dtype == dtype


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (pa.array([2**24 + 1], pa.int32()), pa.array([0.5], pa.float32()), np.float64),
        (pa.array([2**63 - 1], pa.uint64()), pa.array([-1], pa.int8()), np.int64),
        (pa.array([2**64 - 1], pa.uint64()), pa.array([-1], pa.int8()), list),
        (pa.array([LARGE]), pa.array([0.5]), list),
        (pa.array([LARGE]), pa.array([None]), list),
        (pa.array([{"id": LARGE}]), pa.array([{"id": 0.5}]), list),
    ],
    ids=str,
)
def test_files_of_different_types_change_no_number(first, second, dtype, table):
    table(rows(id=first), "0")
    column = table(rows(id=second), "1").column("id")
    assert getattr(column, "dtype", list) == dtype
    assert (column if dtype is list else column.tolist()) == first.to_pylist() + second.to_pylist()


def test_a_field_settles_files_of_different_types(table):
    table(rows(id=[LARGE]), "0")
    source = table(rows(id=[2.0]), "1", fields={"id": hr.Field(dtype="int64")})
    assert_array_equal(source.column("id"), np.int64([LARGE, 2]), strict=True)
    with pytest.raises(hr.SourceError, match=r"1x\.\w+: 'id' holds .*Field\(dtype=str\)"):
        table(rows(id=["b"]), "1")
    source = table(rows(id=["b"]), "1", fields={"id": hr.Field(dtype=str)})
    assert source.column("id") == [str(LARGE), "b"]


@pytest.mark.parametrize(
    ("stored", "default", "expected"),
    [
        (pa.array([LARGE, None]), -1, np.int64([LARGE, -1])),
        (pa.array([7, None], pa.uint8()), 0, np.uint8([7, 0])),
        (pa.array([7, None], pa.uint8()), -1, np.int64([7, -1])),
        (pa.array([7, None]), np.nan, np.float64([7, np.nan])),
        (pa.array([True, None]), False, np.array([True, False])),
        (pa.array([None, None], pa.float32()), 0.5, np.float32([0.5, 0.5])),
        (pa.array([None, None]), 3, np.int64([3, 3])),
    ],
    ids=str,
)
def test_a_default_goes_with_the_stored_numbers(stored, default, expected, table):
    source = table(rows(x=stored), fields={"x": hr.Field(default=default)})
    assert_array_equal(source.column("x"), expected, strict=True)


def test_a_default_that_would_round_a_number_is_refused(table):
    with pytest.raises(ValueError, match="the default of 'x' must fit int64"):
        table(rows(x=[LARGE, None]), fields={"x": hr.Field(default=np.nan)})


def test_a_column_that_some_files_lack(table):
    table(rows(label=[0]), "0")
    source = table(rows(label=[1], note=["b"], mask=[b"m"]), "1")
    assert (source.column("note"), source.column("mask")) == ([None, "b"], [None, b"m"])
    with pytest.raises(hr.SourceError, match=r"2x\.\w+: no column 'label'.*default="):
        table(rows(note=["c"]), "2")


def test_a_test_set_without_any_label_opens(table):
    assert table(rows(label=pa.nulls(2, pa.int64()))).column("label") == [None, None]


@pytest.mark.parametrize(
    ("name", "values", "fields", "message"),
    [
        ("label", [0, None, 2], None, "is null: give it a Field"),
        ("box", [[1.0], [2, None], []], ["box"], "has a null in its list"),
    ],
)
def test_a_row_without_a_value_fails_alone(name, values, fields, message, table):
    source = table(rows(**{name: values}), fields=fields)
    assert [np.asarray(source[n][name]).tolist() for n in (0, 2)] == values[::2]
    with pytest.raises(hr.SampleError, match=f"row 1: its '{name}' {message}") as caught:
        source[1]
    assert caught.value.index == 1
    (batch,) = hr.Loader(source, batch_size=3, on_error="skip")
    assert batch["_valid"].tolist() == [True, False, True]


def test_text_that_is_not_utf_8_fails_alone(tmp_path):
    text = pa.array([b"a", b"\xff", b"c"]).view(pa.string())
    source = hr.Parquet(write_table(tmp_path / "x.parquet", rows(text=text)))
    assert source[2]["text"] == "c"
    with pytest.raises(hr.SampleError, match="row 1: its 'text' can't be read"):
        source.column("text")


def test_a_field_converts_a_binary_column(table):
    fields = {"label": hr.Field("kind", classes=True), "text": hr.Field("kind", str)}
    source = table(rows(kind=[b"dog", b"cat"]), fields=fields)
    assert (source.column("label").tolist(), source.column("text")) == ([1, 0], ["dog", "cat"])
    source = table(
        rows(kind=[None, b"cat"]), image="image", fields={"kind": hr.Field(default=b"?")}
    )
    assert source.column("kind") == [b"?", b"cat"]


@pytest.mark.parametrize("seed", range(3))
def test_repeated_text_comes_as_it_was_written(seed, table):
    rng, expected = np.random.default_rng(seed), []
    for prefix in "abc":
        words = [None, *(f"{prefix if n % 2 else ''}{n}" * 30 for n in range(rng.integers(1, 9)))]
        texts = pa.array(rng.choice(words, 23).tolist(), pa.string())
        encoded = texts.dictionary_encode("encode" if table.kind is hr.Arrow else "mask")
        tags = pa.ListArray.from_arrays(np.arange(24, dtype=np.int32), texts.dictionary_encode())
        expected += texts.to_pylist()
        columns = rows(text=encoded if rng.random() < 0.7 else texts, tags=tags)
        source = table(columns, prefix)
    assert source.column("text") == [sample["text"] for sample in source] == expected
    assert source.column("tags") == [[text] for text in expected]
    filled = [text or "none" for text in expected]
    label = hr.Field("text", default="none", classes=True)
    source = table(columns, "c", fields={"text": hr.Field(default="none"), "label": label})
    assert source.column("text") == filled
    assert source.classes == sorted(set(filled))
    assert [source.classes[n] for n in source.column("label")] == filled


def test_a_gigabyte_of_one_value_takes_little_memory(tmp_path, cache):
    count, text = 1000, "x" * 1_000_000
    column = pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), [text])
    nested = pa.StructArray.from_arrays([column], ["text"])
    blobs = pa.DictionaryArray.from_arrays(column.indices, [text.encode()])
    columns = pa.table({"image": blobs, "text": column, "nested": nested})
    pq.write_table(columns, tmp_path / "x.parquet", store_schema=False, write_statistics=False)
    write_table(tmp_path / "x.arrow", columns, 10)
    write_videos(tmp_path / "v.arrows", [np.zeros((4, 1, 1, 1), np.uint8)] * count, text=column)
    code = """if True:
        import headrace as hr, pyarrow as pa
        fields = {"text": "text", "label": hr.Field("text", classes=True)}
        for source in (hr.Parquet("x.parquet"), hr.Parquet("x.parquet", fields=fields),
                       hr.Arrow("x.arrow", fields=fields), hr.ArrowClips("v.arrows")):
            assert len(source[999]["text"]) == len(source.column("text")[500]) == 1_000_000
        print(pa.default_memory_pool().max_memory() < 300e6)
        """
    assert run_python("-c", code, cwd=tmp_path) == "True\n"
    assert sum(path.stat().st_size for path in cache.iterdir()) < 2e6


def test_images_that_begin_to_repeat_within_a_row_group(tmp_path):
    images = [b"%d" % n * 99 for n in range(200)] + [b"a" * 999, b"b" * 999] * 200
    source = hr.Parquet(write_table(tmp_path / "x.parquet", {"image": images}, len(images)))
    assert [sample["image"] for sample in source] == images


def labelled(labels, names, **more):
    notes = {"info": {"features": {"label": {"names": names}}}} | more
    return pa.table(rows(label=labels), metadata={"huggingface": json.dumps(notes)})


def test_class_names_are_held_once(table):
    names = [f"class {n}" for n in range(5000)]
    sizes = []
    for n in range(5):
        source = table(labelled([n], names, fingerprint=n), str(n))
        sizes.append(len(pickle.dumps(source)))
    assert source.classes == names
    assert [sample["label"] for sample in source] == list(range(5))
    assert sizes[-1] - sizes[0] < len("".join(names))


def test_stored_class_names_and_the_classes_of_a_field(table):
    def labels(columns, classes):
        source = table(columns, "1", fields={"label": hr.Field(classes=classes)})
        return source.classes, source.column("label").tolist()

    names = list("lkjihgfedcba")
    table(labelled([2, 10], names), "0")
    assert labels(labelled([11], names), True) == (names, [2, 10, 11])
    assert labels(labelled([11], names), ["a", "b", "j"]) == (["a", "b", "j"], [2, 1, 0])
    with pytest.raises(hr.SourceError, match=r"other class names .* Field\(classes=True\)"):
        table(labelled([0], ["b"]), "1")
    assert labels(labelled([0], ["b"]), True) == (["b", "j"], [1, 0, 0])


def test_nothing_needs_pandas(tmp_path):
    times = pa.array([1, 2], pa.timestamp("ns"))
    write_table(tmp_path / "x.parquet", rows(x=[1, None], time=times))
    (tmp_path / "a.png").touch()
    (tmp_path / "x.csv").write_text("file,x\na.png,1\na.png,\n")
    code = """if True:
        import sys
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        import headrace as hr
        for source in (hr.Parquet, "x.parquet"), (hr.CSV, "x.csv"):
            print(source[0](source[1], fields={"x": hr.Field(default=-1)}).column("x"))
        print(hr.Parquet("x.parquet")[1]["time"])
        """
    assert run_python("-c", code, cwd=tmp_path) == "[ 1 -1]\n" * 2 + (
        "1970-01-01T00:00:00.000000002\n"
    )


def test_damaged_files_give_only_our_errors(table, rng):
    images = [{"bytes": b"ab" if n % 2 else None, "path": "gone"} for n in range(7)]
    table({"text": ["a" * 9] * 7, "image": images, "label": range(7)})
    whole, refusals = table.path.read_bytes(), 0
    for _ in range(60):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.choice([0, 1, 8, 127, 255], 2)
        table.path.write_bytes(data.tobytes())
        try:
            table.kind(table.path)[1]
        except hr.Error:
            refusals += 1
    assert 0 < refusals < 60
