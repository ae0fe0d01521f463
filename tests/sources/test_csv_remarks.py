"""Totals, notes and repeated headers are no samples. Rows whose image is missing are."""

from functools import partial

import numpy as np
import pytest

import headrace as hr

from manifests import assert_batch, open_manifest

FILES = ["x_1.jpg", "x_2.jpg", "x_3.jpg"]
CLASSES = {"label": hr.Field("kind", classes=True), "n": hr.Field()}
EXPECTED = {"label": np.array([0, 1, 0]), "n": np.array([4, 5, 6])}


@pytest.fixture
def manifest(tmp_path):
    return partial(open_manifest, tmp_path, files=FILES)


def with_row(row, at, extension=".jpg", separator=","):
    lines = [f"x_1{extension},cat,4", f"x_2{extension},dog,5", f"x_3{extension},cat,6"]
    lines.insert(at, row)
    return "\n".join(["file,kind,n", *lines, ""]).replace(",", separator)


@pytest.mark.parametrize(
    "row",
    [
        "Total,3,15",
        "Grand Total,,15",
        "TOTAL:,15",
        "Mean,,5.0",
        ",cat Total,10",
        "Source: example.org",
        "Checked twice by the lab",
        "Checked twice by the lab,,",
        "# the second day",
        "(3 rows)",
        "-,-,kg",
        "file,kind,n",
        "\ufeffFile,Kind,N",
    ],
)
@pytest.mark.parametrize("at", [0, 2, 3])
@pytest.mark.parametrize(
    ("extension", "separator"), [(".jpg", ","), ("", ";"), (".jpg", " "), ("", " ")]
)
def test_remarks_are_left_out(row, at, extension, separator, manifest):
    source = manifest(with_row(row, at, extension, separator), fields=CLASSES)
    assert source.classes == ["cat", "dog"]
    assert_batch(source, FILES, EXPECTED)


def test_what_is_left_out_is_logged_and_lines_stay_right(manifest, caplog):
    source = manifest("file,n\nx_1.jpg,1\n\nNotes\nSum,1\nfile,n\ngone.jpg,2\n")
    assert caplog.messages[0].endswith("line 4 ('Notes'), line 5 ('Sum 1')")
    with pytest.raises(hr.SampleError, match=r"line 7: .*gone\.jpg"):
        source[1]


@pytest.mark.parametrize(
    "name", ["x_9.jpg", "x_9.jgp", "x_9", "gone", "total.jpg", "total_9", "my x", ""]
)
@pytest.mark.parametrize("at", [0, 3])
@pytest.mark.parametrize("extension", [".jpg", ""])
def test_a_missing_image_can_be_skipped(name, at, extension, manifest):
    source = manifest(with_row(f"{name},dog,9", at, extension), fields=CLASSES)
    loader = hr.Loader(source, batch_size=4, on_error="skip")
    (batch,) = loader
    assert batch["n"][batch["_valid"]].tolist() == [4, 5, 6]
    assert [f"line {at + 2}:" in str(error) for error in loader.errors] == [True]


@pytest.mark.parametrize("name", ["x_9.jpg", "x_9.jgp"])
def test_a_missing_image_keeps_its_class(name, manifest):
    assert manifest(with_row(f"{name},ant,9", 3), fields=CLASSES).classes == ["ant", "cat", "dog"]


@pytest.mark.parametrize(("row", "at"), [("Yhteensä,3,15", 3), ("Yhteensä,2,9", 2), (",3,15", 3)])
def test_a_total_in_unknown_words_adds_no_class(row, at, manifest):
    with pytest.raises(hr.SourceError, match=rf"line {at + 2}: .* delete the row .*classes="):
        manifest(with_row(row, at), fields=CLASSES)


def test_a_total_beside_the_column_of_images(manifest):
    for text in ("cat,x_1.jpg\ndog,x_2.jpg\nTotal,2\n", "cat,1\ndog,3\nTotal,2\n"):
        source = manifest("label,id\n" + text, files=[*FILES, "1.jpg", "2.jpg", "3.jpg"])
        assert source.column("label") == ["cat", "dog"]


def test_files_may_be_named_like_remarks(manifest):
    files = ["Total.jpg", "id.jpg", "#1.jpg"]
    source = manifest("id,label\nTotal,0\nid,1\nid,label\n#1,2\n", files=files)
    assert_batch(source, files, {"label": np.arange(3)})


def test_a_missing_id_is_no_comment(manifest):
    with pytest.raises(hr.SampleError, match="line 3"):
        manifest("id,label\n#1,0\n#2,1\n", files=["#1.jpg"])[1]


def test_a_second_header_in_another_order(manifest):
    with pytest.raises(hr.SourceError, match="line 3: a second header has the columns in another"):
        manifest("file,x,y\nx_1.jpg,1,2\nfile,y,x\nx_2.jpg,2,1\n")


@pytest.mark.parametrize(
    "text", ["x_9,ant\nx_1,cat\nx_2,dog\n", "gone,dog\nx_1.jpg,cat\nx_2.jpg,dog\n"]
)
def test_a_first_row_with_a_missing_image_is_no_header(text, manifest):
    with pytest.raises(hr.SampleError, match="line 1"):
        manifest(text)[0]


def test_a_first_row_that_may_be_either(manifest):
    text, files = "gone,ant\na,cat\nb,dog\n", ["a.jpg", "b.jpg"]
    with pytest.raises(hr.SourceError, match="whether line 1 is a header, or a row whose image"):
        manifest(text, files=files)
    assert [len(manifest(text, files=files, header=header)) for header in (True, False)] == [2, 3]
