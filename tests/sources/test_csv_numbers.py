"""No number of a manifest is rounded or refused because of its neighbours."""

import json
import pickle
import random

import numpy as np
import pytest

import headrace as hr

from manifests import open_manifest

BIG = 2**53 + 1
LIST = hr.Field(dtype=list)


@pytest.fixture
def column(tmp_path):
    """Reads cells as the one field of a manifest."""

    def read(cells, field=None, name="x", separator="\t", **options):
        text = "".join(f"a.jpg{separator}{cell}\n" for cell in cells)
        fields = {name: field or hr.Field()}
        source = open_manifest(
            tmp_path, f"image{separator}{name}\n{text}", fields=fields, **options
        )
        return pickle.loads(pickle.dumps(source)).column(name)

    return read


def typed(values):
    return (values.dtype.name, values.tolist()) if isinstance(values, np.ndarray) else values


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["0.5", "0", "16777215", "-inf"], ("float32", [0.5, 0, 2**24 - 1, -np.inf])),
        (["0.1", "16777216"], ("float64", [0.1, 2**24])),
        (["0.1", "-16777217"], ("float64", [0.1, -(2**24) - 1])),
        (["0,5", "1700000030,5"], ("float64", [0.5, 1700000030.5])),
        (["\u22123.5", "100"], ("float32", [-3.5, 100])),
        (["100.000.001", "1.311"], ("int64", [100000001, 1311])),
        (["1e-50", "0.1"], ("float64", [1e-50, 0.1])),
        (["1e-40", "1"], ("float64", [1e-40, 1])),
        (["6.02e23", "1e40", "3"], ("float64", [6.02e23, 1e40, 3])),
        ([f"{BIG}", "3.0"], ("int64", [BIG, 3])),
        ([f"{BIG}.0", "3.0"], ("int64", [BIG, 3])),
        ([f"{BIG}", "0.5"], [BIG, 0.5]),
        ([f"{2**63}", "1"], ("uint64", [2**63, 1])),
        ([f"{2**64 - 1}", "-1"], [2**64 - 1, -1]),
        ([f"{10**30 + 1}", "+2"], [10**30 + 1, 2]),
    ],
)
@pytest.mark.parametrize("before", [0, 1001], ids=["alone", "among many"])
def test_a_column_gets_the_type_that_holds_it(cells, expected, before, column):
    found = column(["1"] * before + cells + ["1"] * before)
    assert typed(found[before:][: len(cells)]) == expected


def test_random_columns_keep_their_numbers(column):
    draw = random.Random(0)
    kinds = [
        lambda: draw.randrange(-9, 10),
        lambda: draw.randrange(-(2 ** draw.randrange(70)), 2 ** draw.randrange(70)),
        lambda: draw.randrange(-99, 100) / 4,
        lambda: draw.random() * 10.0 ** draw.choice([-60, 30]),
    ]
    for _ in range(100):
        numbers = [draw.choice(kinds)() for _ in range(3)]
        found = column(map(repr, numbers))
        assert (found if isinstance(found, list) else found.tolist()) == numbers


@pytest.mark.parametrize(
    ("cell", "default", "expected"),
    [
        ("100000001", 0.5, ("float64", [100000001, 0.5])),
        ("1", 0.5, ("float32", [1, 0.5])),
        ("0.5", 100000001, ("float64", [0.5, 100000001])),
        (f"{BIG}", -1.0, ("int64", [BIG, -1])),
        (f"{BIG}", 0.5, [BIG, 0.5]),
        ("NA", 7, ("int64", [7, 7])),
    ],
)
def test_a_default_is_a_neighbour_too(cell, default, expected, column):
    assert typed(column([cell, ""], hr.Field(default=default))) == expected


def test_a_dtype_is_kept(column):
    assert typed(column([BIG, "1e3", "1e17"], hr.Field(dtype=int))) == (
        "int64",
        [BIG, 1000, 10**17],
    )
    assert typed(column([BIG, "0.5"], hr.Field(dtype="float32"))) == ("float32", [2**53, 0.5])
    with pytest.raises(hr.SourceError, match=r"line 3: 'x' is 0\.5, which does not fit int64"):
        column([BIG, "0.5"], hr.Field(dtype=int))


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("1,0.5", ("float32", [[1, 0.5]])),
        ("100000001,0.1", ("float64", [[100000001, 0.1]])),
        ("0.1,1e-60", ("float64", [[0.1, 1e-60]])),
        (f"true,{BIG}", ("int64", [[1, BIG]])),
        (f"{BIG},0.5", [[BIG, 0.5]]),
        (f"01,{2**63 + 1}", ("uint64", [[1, 2**63 + 1]])),
    ],
)
def test_stacked_columns(row, expected, tmp_path):
    source = open_manifest(tmp_path, f"a.jpg,{row}\n", fields={"x": hr.Field([1, 2])})
    assert typed(source.column("x")) == expected


def test_stacked_columns_share_their_classes(tmp_path):
    fields = {"label": hr.Field([1, 2], classes=True)}
    source = open_manifest(tmp_path, "a.jpg,cat,eel\nd.JPG,dog,dog\n", fields=fields)
    assert source.classes == ["cat", "dog", "eel"]
    assert source.column("label").tolist() == [[0, 2], [1, 1]]
    with pytest.raises(hr.SourceError, match="stacked as 'x', and 'label2' is read as text"):
        open_manifest(tmp_path, "a.jpg,1,eel\n", fields={"x": hr.Field([1, 2])})


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 +2", ""], [("int64", [1, 2]), ("int64", [])]),
        (["1|2", "0.5"], [("float32", [1, 2]), ("float32", [0.5])]),
        (["100000001", "0.1"], [("float64", [100000001]), ("float64", [0.1])]),
        ([f"{BIG} 1", "0.5"], [[BIG, 1], [0.5]]),
        (["007 12", "3"], [["007", "12"], ["3"]]),
        (["[[1, 2], [3, 4]]", "[]"], [("int64", [1, 2, 3, 4]), ("int64", [])]),
    ],
)
def test_numbers_in_tags(cells, expected, column):
    assert list(map(typed, column(cells, LIST))) == expected


def test_a_default_list(column):
    found = column(["1 2", ""], hr.Field(dtype=list, default=[0.5]))
    assert list(map(typed, found)) == [("float32", [1, 2]), ("float32", [0.5])]
    assert column(["a b", ""], hr.Field(dtype=list, default=["x"])) == [["a", "b"], ["x"]]


@pytest.mark.parametrize("write", [repr, json.dumps, lambda tags: str(np.array(tags))])
@pytest.mark.parametrize("lists", [[["big cat"], []], [["a, b", "it's"], ['"é" 🐈']]])
def test_quoted_tags_stay_whole(lists, write, tmp_path):
    pandas = pytest.importorskip("pandas")
    text = pandas.DataFrame({"image": "a.jpg", "x": map(write, lists)}).to_csv()
    assert open_manifest(tmp_path, text, fields={"x": LIST}).column("x") == lists


def test_ids_keep_their_zeros(column):
    cells = ["12"] * 999 + ["007", "", "0"]
    assert column(cells) == cells
    assert typed(column(["007", "12"], hr.Field(dtype=int))) == ("int64", [7, 12])
    assert typed(column(["00014", "0"], name="label")) == ("int64", [14, 0])
    assert typed(column(["0", "10"])) == ("int64", [0, 10])
    assert typed(column(["1"] * 999 + ["0.5"])[-1:]) == ("float32", [0.5])


def test_labels_that_differ_only_in_zeros(column):
    cells = ["0042", "7", "042"]
    with pytest.raises(
        hr.SourceError, match=r"line 4: .*'042', and elsewhere '0042'.*classes=True"
    ):
        column(cells, name="label")
    assert typed(column(cells, hr.Field(classes=True), name="label")) == ("int64", [0, 2, 1])
    assert typed(column(cells, hr.Field(dtype=int), name="label")) == ("int64", [42, 7, 42])


def test_one_row_among_many_is_seen(column):
    def among(cell):
        return ["7"] * 1001 + [cell] + ["7"] * 1001

    with pytest.raises(hr.SourceError, match=r"line 1003: 'x' is '1\.311', whose point is ambig"):
        column(among("1.311"), separator=";")
    assert column(among("1\xa0311"))[1001] == 1311
    assert column(["1.311", *among("0.5")], separator=";")[0] == np.float32(1.311)
    assert column(["7", "cat", "dog"] * 199) == ["7", "cat", "dog"] * 199


def test_only_decimal_commas_make_a_point_ambiguous(tmp_path):
    text = "image\tscore\tother\n" + "a.jpg\t3.456\t1\n" * 5000 + "a.jpg\t2.125\t{}\n"
    assert open_manifest(tmp_path, text.format("[1,2]"), fields=["score"])[-1]["score"] == 2.125
    with pytest.raises(hr.SourceError, match="whose point is ambiguous"):
        open_manifest(tmp_path, text.format("0,5"), fields=["score"])


def test_a_missing_class_does_not_become_one(column):
    with pytest.raises(hr.SourceError, match=r"line 3: 'x' is 'NA'.*default=.*classes="):
        column(["cat", "NA"], hr.Field(classes=True))
    assert column(["cat", "NA"], hr.Field(classes=True, default=-1)).tolist() == [0, -1]
    assert column(["cat", "NA"], hr.Field(classes=["cat", "NA"])).tolist() == [0, 1]
    assert column(["NA", "EU"], hr.Field(classes=True)).tolist() == [1, 0]
    assert column(["none", "mild"], hr.Field(classes=True)).tolist() == [1, 0]
