import re
from functools import partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from manifests import NAMES, assert_batch, open_manifest
from support import joined

CLEAN = "image,label,score,kind\na.jpg,300,0.5,cat\nb c.png,1,-2.25,dog\nd.JPG,2,3,cat\n"
FIELDS = {
    "label": np.array([300, 1, 2]),
    "score": np.array([0.5, -2.25, 3], np.float32),
    "kind": ["cat", "dog", "cat"],
}


@pytest.fixture
def manifest(tmp_path):
    return partial(open_manifest, tmp_path)


def each_line(text, change):
    return "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": CLEAN,
    "no final break": CLEAN[:-1],
    "byte-order mark": "\ufeff" + CLEAN,
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons, trailing, CRLF": CLEAN.replace(",", ";").replace("\n", ";\r\n"),
    "trailing in the header": CLEAN.replace("kind", "kind,"),
    "trailing in the rows": CLEAN.replace("cat", "cat,").replace("dog", "dog,"),
    "spaces": CLEAN.replace(",", ", "),
    "spaces and quotes": CLEAN.replace("dog", '"dog"').replace(",", ", "),
    "all quoted": each_line(CLEAN, lambda line: '"' + line.replace(",", '","') + '"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": re.sub(r"(\d)\.", r"\1,", CLEAN.replace(",", ";")),
    "tabs and decimal commas": re.sub(r"(\d)\.", r"\1,", CLEAN.replace(",", "\t")),
    "title": "Scores, as of May\n\n" + CLEAN,
    "padded title": "Scores 2024,,,\nExported,2024,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n,\n"),
    "empty first column": each_line(CLEAN, lambda line: "," + line),
    "letter case": CLEAN.replace("image,label", "IMAGE,Label"),
    "unknown heading": CLEAN.replace("image", "Bild"),
    "images last": each_line(CLEAN, lambda line: ",".join(line.split(",", 1)[::-1])),
    "no extensions": re.sub(r"\.(jpg|png|JPG)", "", CLEAN),
    "signs and exponents": CLEAN.replace("300", "+300").replace("0.5", "5E-1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_files_batch(form, manifest):
    assert_batch(manifest(FORMS[form]), NAMES, FIELDS)


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,3\nb c.png,1\nd.JPG,2\n",
        "a.jpg;3;\r\nb c.png;1;\r\nd.JPG;2;\r\n",
        "a.jpg 3\nb c.png 1\n\nd.JPG   2 \n",
        "path label\na.jpg 3\nb c.png 1\nd.JPG 2",
        "a 3\nb c 1\nd 2\n",
        "My list\n3,a.jpg\n1,b c.png\n2,d.JPG\n",
    ],
)
def test_no_header_and_list_files(text, manifest):
    assert_batch(manifest(text), NAMES, {"label": np.array([3, 1, 2])})


def test_a_list_file_with_commas_in_its_paths_and_several_labels(manifest):
    names = ["x, y 1.jpg", "z,w.jpg"]
    source = manifest("x, y 1.jpg 1 cat\nz,w.jpg -1 dog\n", names)
    assert_batch(source, names, {"label1": np.array([1, -1]), "label2": ["cat", "dog"]})


@pytest.mark.parametrize("heading", ["", "image\n"])
def test_names_alone(heading, manifest):
    assert_batch(manifest(heading + "\n".join(NAMES)), NAMES, {})


@pytest.mark.parametrize("heading", ["", "id,label\n", "nr,label\n"])
def test_ids_stay_text(heading, manifest):
    files = ["17.jpg", "000123.png", "000045.png", "NA", "007.jpg", "7.jpg", "sub/1.5.jpg"]
    rows = "17,0\n000123,1\n45,2\nNA,3\n007,4\n7,5\nsub/1.5,6\n"
    assert_batch(manifest(heading + rows, files), files, {"label": np.arange(7)})


def test_labels_that_are_ids_too(manifest):
    files = ["0.png", "1.png", "2.png"]
    assert_batch(
        manifest("label,id\n1,0\n0,1\n1,2\n", files), files, {"label": np.array([1, 0, 1])}
    )
    with pytest.raises(hr.SourceError, match="pass image=, as one of 'x', 'y'"):
        manifest("x,y\n1,0\n0,1\n1,2\n", files)


def test_an_id_that_fits_two_files(manifest):
    with pytest.raises(hr.SourceError, match=r"line 3: the id fits both 'e.jpg' and 'e.png'"):
        manifest("id\na\ne\n", [*NAMES, "e.png", "e.jpg"])


def test_roots_absolute_paths_and_backslashes(manifest, tmp_path):
    text = f"sub\\e.jpg,1\n{tmp_path}/a.jpg,2\n"
    assert_batch(
        manifest(text, ["sub/e.jpg", "a.jpg"]), ["sub/e.jpg", "a.jpg"], {"label": np.array([1, 2])}
    )
    assert manifest("e.jpg", root=tmp_path / "sub")[0] == {"image": b"sub/e.jpg"}
    with pytest.raises(hr.SourceError, match="root is not a folder"):
        manifest(CLEAN, root=tmp_path / "nowhere")


@pytest.mark.parametrize("extension", [".jpg", ""], ids=["names", "ids"])
@pytest.mark.parametrize(("written", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_in_the_other_unicode_form(written, stored, extension, manifest):
    stems = ["café", "été/1", "한글", "猫"]
    files = [normalize(stored, f"{stem}.jpg") for stem in stems]
    text = "".join(f"{n},{stem}{extension}\n" for n, stem in enumerate(stems))
    assert_batch(manifest(normalize(written, text), files), files, {"label": np.arange(4)})


def test_a_name_as_written_wins_over_its_other_form(manifest):
    """The rows span several of the parser's blocks."""
    files = ["a.jpg", "\u00e9.jpg", "e\u0301.jpg", "u\u0308.jpg"]
    rows = ["a.jpg"] * 400_000 + [*files[1:3], "\u00fc.jpg", "\u00f6.jpg"]
    source = manifest("\n".join(rows), files)
    assert [source[n]["image"].decode() for n in range(399_999, 400_003)] == files
    with pytest.raises(hr.SampleError, match=r"line 400004: .*\u00f6\.jpg"):
        source[400_003]


def test_two_columns_of_images(manifest):
    text = "left,right\na.jpg,d.JPG\n"
    with pytest.raises(hr.SourceError, match="pass image=, as one of 'left', 'right'"):
        manifest(text)
    assert manifest(text, image="RIGHT")[0] == {"image": b"d.JPG", "left": "a.jpg"}
    assert manifest(text, image=0)[0] == {"image": b"a.jpg", "right": "d.JPG"}


def test_fields_pick_rename_and_convert(manifest):
    fields = {"y": hr.Field("SCORE", "float64"), "text": hr.Field(1, str), "kind": hr.Field()}
    expected = {
        "y": FIELDS["score"].astype(float),
        "text": ["300", "1", "2"],
        "kind": FIELDS["kind"],
    }
    assert_batch(manifest(CLEAN, fields=fields), NAMES, expected)
    assert_batch(manifest(CLEAN, fields=["score"]), NAMES, {"score": FIELDS["score"]})
    assert_batch(manifest(CLEAN, fields=[]), NAMES, {})
    with pytest.raises(hr.SourceError, match="no column 'mos'; its columns are 'image', 'label'"):
        manifest(CLEAN, fields=["mos"])


def test_class_names_as_numbers(manifest):
    source = manifest(CLEAN, fields={"label": hr.Field("kind", classes=True)})
    assert source.classes == ["cat", "dog"]
    assert_batch(source, NAMES, {"label": np.array([0, 1, 0])})
    source = manifest(CLEAN, fields={"kind": hr.Field(classes=["eel", "dog", "cat"])})
    assert (source.classes, source.column("kind").tolist()) == (["eel", "dog", "cat"], [2, 1, 2])
    with pytest.raises(hr.SourceError, match="line 3: 'kind' is 'dog', but classes has 'cat'"):
        manifest(CLEAN, fields={"kind": hr.Field(classes=["cat"])})


def test_one_hot_columns_and_truth_values(manifest):
    text = "image,0,1,ok\na.jpg,1,0,TRUE\nd.JPG,0,1,false\n"
    source = manifest(text, fields={"hot": hr.Field(["0", "1"], "uint8"), "ok": "ok"})
    expected = {"hot": np.eye(2, dtype=np.uint8), "ok": np.array([True, False])}
    assert_batch(source, ["a.jpg", "d.JPG"], expected)


def test_tags(manifest):
    text = 'image,words,ids\na.jpg,"big cat, sky",7 1\nb c.png,,5\nd.JPG,sea,\n'
    assert manifest(text).column("ids") == ["7 1", "5", ""]
    source = manifest(text, fields={name: hr.Field(dtype=list) for name in ("words", "ids")})
    assert source.column("words") == [["big cat", "sky"], [], ["sea"]]
    assert [ids.tolist() for ids in source.column("ids")] == [[7, 1], [5], []]


@pytest.mark.parametrize("empty", ["", "NA", "nan"])
def test_empty_numbers_need_a_default(empty, manifest):
    text = CLEAN.replace(",1,", f",{empty},")
    with pytest.raises(hr.SourceError, match=r"list\.csv, line 3: 'label' is empty.*default="):
        manifest(text)
    for default, dtype in [(-1, np.int64), (np.nan, np.float32)]:
        source = manifest(text, fields={"label": hr.Field(default=default)})
        assert_batch(source, NAMES, {"label": np.array([300, default, 2], dtype)})
    with pytest.raises(ValueError, match="default of 'label' must fit uint16"):
        manifest(text, fields={"label": hr.Field(dtype="uint16", default=-1)})


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ("300", "uint8"),
        ("-1", "uint64"),
        ("1.5", "int32"),
        ("2", "bool"),
        ("70000", "float16"),
        ("1e40", "float32"),
        ("1e400", None),
        ("9223372036854775808", None),
    ],
)
def test_a_value_never_wraps(value, dtype, manifest):
    with pytest.raises(hr.SourceError, match=r"line 2: 'label' is \S+ which does not fit"):
        manifest(f"a.jpg,1\nd.JPG,{value}\n", fields={"label": hr.Field(dtype=dtype)})


def test_large_whole_numbers_stay_exact(manifest):
    text = f"a.jpg,{2**63 - 1},{2**64 - 1}\n"
    source = manifest(text, fields={"a": hr.Field(1), "b": hr.Field(2, "uint64")})
    assert (source[0]["a"], source[0]["b"]) == (2**63 - 1, 2**64 - 1)


def test_an_ambiguous_comma(manifest):
    text = 'image,n\na.jpg,5\nd.JPG,"1,250"\n'
    with pytest.raises(hr.SourceError, match="line 3: 'n' is '1,250', whose comma is ambiguous"):
        manifest(text)
    assert [manifest(text, decimal=mark)[1]["n"] for mark in ",."] == [1.25, 1250]


@pytest.mark.parametrize("rows", ["a.jpg;7;x\nd.JPG;1.311;y", "a.jpg;2.000;0,5\nd.JPG;1.311;1"])
def test_points_that_may_group_thousands_are_not_guessed(rows, manifest):
    text = "image;n;other\n" + rows
    with pytest.raises(hr.SourceError, match=r"line \d: 'n' is .*ambiguous.*decimal="):
        manifest(text)
    found = [manifest(text, decimal=mark, fields=["n"])[1]["n"] for mark in ",."]
    assert found == [1311, np.float32(1.311)]


def test_hard_spaces_group_thousands(manifest):
    source = manifest("image;n;x\na.jpg;7;0,5\nd.JPG;1\xa0311;2\u202f000,5")
    fields = {"n": np.array([7, 1311]), "x": np.array([0.5, 2000.5], np.float32)}
    assert_batch(source, ["a.jpg", "d.JPG"], fields)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,x,x", "'label' is 'x', not a number"),
        ("a.jpg,0xffffffffffffffff,x", "'label' is '0xf+', not a number"),
        ("a.jpg,1", "the row has 2 cells, but the header has 3"),
        ("a.jpg,1,x,y", "the row has 4 cells"),
        (",1,x", "the image's name is empty"),
        ('a.jpg,1,"x', "a quote is never closed"),
        ("gone.jpg,1,x", r".*gone\.jpg: can't read the file: No such file"),
        ("gone,1,x", ".*gone: can't read the file: No such file"),
    ],
)
@pytest.mark.parametrize("before", [1, 150_000])
def test_errors_name_the_line(row, message, before, manifest):
    above = (
        'Title\n\nimage,label,note\na.jpg,1,"two\r\nlines"\n\n \n,,\n'
        + "a.jpg,1,a note of some length\n" * before
    )
    with pytest.raises(hr.Error, match=rf"list\.csv, line {9 + before}: {message}"):
        manifest(f"{above}{row}\nd.JPG,2,z\n")[-2]


def test_a_ragged_list_file(manifest):
    with pytest.raises(hr.SourceError, match="line 3: the row has 1 cell, but other rows have 2"):
        manifest("a.jpg 1\n\nd.JPG\na.jpg 2\n")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_encodings(encoding, manifest):
    text = CLEAN.replace("dog", "chèvre" if encoding == "cp1252" else "goat")
    with pytest.raises(hr.SourceError, match=r"list\.csv is not text in encoding='utf-8-sig'"):
        manifest(text, saved_as=encoding)
    assert manifest(text, saved_as=encoding, encoding=encoding)[1]["kind"] in ("chèvre", "goat")


def test_a_long_text_is_decoded_as_a_whole(tmp_path):
    kinds = ["猫" * (n % 50 + 1) for n in range(5000)]
    data = "".join(["image,kind\r\n", *(f"a.jpg,{kind}\r\n" for kind in kinds)]).encode()
    (tmp_path / "list.csv").write_bytes(data)
    assert list(hr.CSV(tmp_path / "list.csv").column("kind")) == kinds
    (tmp_path / "list.csv").write_bytes(data + b"a.jpg,ch\xe8vre\r\n")
    with pytest.raises(hr.SourceError, match=r"encoding='utf-8-sig'.* 0xe8, on line 5002$"):
        hr.CSV(tmp_path / "list.csv")


def test_a_header_that_cannot_be_told(manifest):
    with pytest.raises(hr.SourceError, match="whether line 1 is a header"):
        manifest("x,cat\ny,dog\n")
    assert [len(manifest("x,cat\ny,dog\n", header=h, image=0)) for h in (True, False)] == [1, 2]


@pytest.mark.parametrize("text", ["", "\n\n", "image,label\n", "image,label\n,\n"])
def test_no_rows(text, manifest):
    with pytest.raises(hr.SourceError, match="no rows"):
        manifest(text)


def test_the_public_files(public_data):
    path = public_data / "csv/koniq10k_mos.csv"
    source, frame = hr.CSV(path), pytest.importorskip("pandas").read_csv(path)
    assert_array_equal(source.column("MOS"), frame["MOS"].to_numpy(np.float32), strict=True)
    assert source.column("set") == frame["set"].tolist()
    fields = {"label": hr.Field(classes=True)}
    source = hr.CSV(public_data / "csv/tfrecorder_split_uri_label.csv", fields=fields)
    assert source.classes == ["cat", "goat"]
    with pytest.raises(hr.SampleError, match=r"line 2: .*TEST/cat/cat-800x600-3\.jpg"):
        source[0]


def test_it_gives_what_the_folder_gives(photos, tmp_path):
    rows = [f"{p.relative_to(photos)},{p.parent.name}\n" for p in sorted(photos.glob("*/*"))]
    (tmp_path / "list.csv").write_text("".join(rows))
    source = hr.CSV(tmp_path / "list.csv", root=photos, fields={"label": hr.Field(classes=True)})
    ours, theirs = (
        list(hr.Loader(s, [hr.RandomResizedCrop(16)], batch_size=5, shuffle=True))
        for s in (source, hr.Folder(photos))
    )
    for name in ("image", "label"):
        assert_array_equal(joined(ours, name), joined(theirs, name), strict=True)


def test_labels_are_not_taken_for_ids_that_are_missing(manifest):
    files = ["0.png", "1.png"]
    source = manifest("image_id,label\nimg_0,0\nimg_1,1\n", files)
    with pytest.raises(hr.SampleError, match=r"line 2: .*img_0"):
        source[0]
    with pytest.raises(hr.SourceError, match="pass image=, as one of 'grade', 'id'"):
        manifest("id,grade\n11,0\n12,1\n", files)


@pytest.mark.parametrize("separator", ",\t")
def test_a_stray_quote_swallows_no_rows(separator, manifest):
    text = 'image,text\na.jpg,fine\na.jpg,"Big dog\na.jpg,x\nd.JPG,a "big" dog\na.jpg,y\n'
    with pytest.raises(hr.SourceError, match="line 3: a quote is never closed"):
        manifest(text.replace(",", separator))


def test_the_first_row_is_not_lost_as_a_header(manifest):
    assert_batch(manifest("a,photo\nd,sketch\n"), NAMES[::2], {"label": ["photo", "sketch"]})
    assert manifest("a.jgp,cat\n" + "d.JPG,dog\n" * 3).column("label") == ["cat", *["dog"] * 3]
    for text in ("a.jpg golden retriever\n", "a.jpg 1 2\n"):
        with pytest.raises(hr.SourceError, match="line 1: the row has 3 cells"):
            manifest(text + "d.JPG 1\n" * 3)


def test_what_pandas_writes_for_its_index(manifest):
    pandas = pytest.importorskip("pandas")
    for index in ({}, {"Unnamed: 0": [0, 1, 2]}):
        text = pandas.DataFrame(index | {"image": NAMES} | FIELDS).to_csv()
        assert_batch(manifest(text), NAMES, FIELDS)


def test_what_pandas_writes_for_unnamed_columns_and_lists(manifest):
    pandas = pytest.importorskip("pandas")
    text = pandas.DataFrame([["a.jpg", 5], ["d.JPG", 6]]).to_csv(index=False)
    assert_batch(manifest(text), NAMES[::2], {"label": np.array([5, 6])})
    lists = {"n": [[1, 2], [], [3]], "tags": [["a b", "c"], ["d"], []]}
    text = pandas.DataFrame({"image": NAMES} | lists).to_csv()
    source = manifest(text, fields=dict.fromkeys(lists, hr.Field(dtype=list)))
    assert {name: list(map(list, source.column(name))) for name in lists} == lists


def test_large_whole_numbers_beside_points(manifest):
    source = manifest(f"image,n\na.jpg,{2**53 + 1}\na.jpg,3.0", fields={"n": hr.Field(dtype=int)})
    assert source.column("n").tolist() == [2**53 + 1, 3]


@pytest.mark.parametrize("text", ["a.jpg,1\n", 'a.jpg, "x"\n', "a.jpg 1\n"])
def test_arrows_threads_hold_none_of_pythons_bytes(text, tmp_path, monkeypatch):
    """They would take the GIL to free them, which aborts a program that is ending."""
    given, reader = [], pa.BufferReader
    monkeypatch.setattr(pa, "BufferReader", lambda buffer: given.append(buffer) or reader(buffer))
    (tmp_path / "list.csv").write_text(text * 3)
    assert len(hr.CSV(tmp_path / "list.csv")) == 3
    assert [buffer.is_mutable for buffer in given] == [True]
