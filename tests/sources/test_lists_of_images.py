"""Tables and Hugging Face data sets whose rows have lists of images."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_equal

import headrace as hr

from support import encode, picture, pillow_pixels, run_python
from writers import write_table

CELL = pa.struct({"bytes": pa.binary(), "path": pa.string()})
FILES = [encode(picture(np.random.default_rng(n), 20 + n, 30), orientation=n + 1) for n in range(6)]
ROWS = [[], FILES[:3], None, FILES[3:4], [], FILES[4:], None]
MESSAGES = [
    [
        {
            "role": "user",
            "content": [{"type": "text", "text": "?" * n}, {"type": "image", "text": None}],
        }
    ]
    for n in range(len(ROWS))
]


def datasets():
    """It needs pandas, which the check of the oldest versions leaves out."""
    return pytest.importorskip("datasets")


def cells(rows):
    return [row and [{"bytes": file, "path": "gone.jpg"} for file in row] for row in rows]


def assert_loads(source, rows=ROWS, decode=None, **options):
    """Returns the loader."""
    steps, seen = [decode or hr.Decode()], []
    with hr.Loader(source, steps, batch_size=3, layout="HWC", **options) as loader:
        for batch in loader:
            for slot, index in enumerate(batch["_index"].tolist()):
                assert_equal(batch["image"][slot], list(map(pillow_pixels, rows[index] or ())))
                assert type(batch["image"][slot]) is list
                assert "messages" not in batch or batch["messages"][slot] == MESSAGES[index]
                seen.append(index)
        assert sorted(seen) == list(range(len(rows)))
        loader.pillow = loader.stats().pillow
    return loader


def hugging_face(rows=ROWS, feature=None, **more):
    columns = {"messages": MESSAGES[: len(rows)], "images": cells(rows)} | more
    return (
        datasets()
        .Dataset.from_dict(columns)
        .cast_column("images", datasets().List(feature or datasets().Image()))
    )


@pytest.mark.parametrize(
    "column",
    [
        pa.array(cells(ROWS), pa.list_(CELL)),
        pa.array(ROWS, pa.list_(pa.binary())),
        pa.array(ROWS, pa.large_list(pa.large_binary())),
    ],
    ids=["cells", "bytes", "large"],
)
def test_a_tables_only_column_of_images_may_have_lists(column, table):
    source = table({"origin": ["a.jpg"] * len(ROWS), "images": column, "messages": MESSAGES})
    assert source[1] == {"image": FILES[:3], "origin": "a.jpg", "messages": MESSAGES[1]}
    assert [sample["image"] for sample in source] == [row or [] for row in ROWS]
    assert assert_loads(pickle.loads(pickle.dumps(source)), shuffle=True).state_dict()
    assert_loads(source, order=hr.ShardShuffle(source))
    assert hr.Loader(source, batch_size=2).peek()["image"] == ROWS[:2]


def test_lists_of_one_length(table):
    rows = [FILES[:2], FILES[2:4], FILES[4:]]
    assert_loads(table({"pair": pa.array(rows, pa.list_(pa.binary(), 2))}), rows)


def test_lists_beside_the_image_are_fields_as_stored(table):
    others = {"cells": cells(ROWS), "parts": [[b"", None, b"a"], None, *[[]] * 5]}
    source = table({"photo": FILES + FILES[:1]} | others)
    batch = hr.Loader(source, [hr.CenterCrop(8)], batch_size=9).peek()
    assert batch["image"].shape == (7, 3, 8, 8)
    assert {name: batch[name] for name in others} == others
    assert source.column("cells") == others["cells"]
    assert_loads(table.kind(table.path, image="cells"))
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 'cells', 'parts'"):
        table(others)


def test_decode_may_name_a_column_of_lists(table):
    photos = FILES + FILES[:1]
    dataset = hugging_face(photo=photos).cast_column("photo", datasets().Image())
    lists = hugging_face(other=cells(ROWS)).cast_column(
        "other", datasets().List(datasets().Image())
    )
    for source in (
        table({"photo": photos, "images": cells(ROWS)}),
        dataset,
        hr.Samples(lists, image="other"),
    ):
        steps = [hr.Decode(images="images")]
        with hr.Loader(source, steps, batch_size=9, ragged=True, layout="HWC") as loader:
            expected = [list(map(pillow_pixels, row or ())) for row in ROWS]
            assert_equal(loader.peek()["images"], expected)
            assert not loader.stats().pillow


def test_a_file_of_only_empty_lists_has_no_type(table):
    table({"images": ROWS}, "a")
    assert_loads(table({"images": [[], []]}, "b"), [*ROWS, [], []])
    with pytest.raises(hr.SourceError, match="'images' has one value in each row, but lists in"):
        table({"images": FILES}, "c")


def test_paths_start_from_the_table_and_errors_name_row_and_image(table, tmp_path):
    (tmp_path / "one.jpg").write_bytes(FILES[0])
    good = {"bytes": None, "path": "one.jpg"}
    rows = [[good], [good, {"bytes": b"junk"}], [{"path": "gone.jpg"}], [good, good, None]]
    source = table({"images": pa.array(rows, pa.list_(CELL))})
    with hr.Loader(source, [hr.Decode()], batch_size=4, layout="HWC", on_error="skip") as loader:
        [batch] = loader
    assert_equal(batch["image"], [[pillow_pixels(FILES[0])]] * 4)
    starts = ["1: its image 1: ", f"2: its image 0 ({tmp_path}/gone.jpg): No", "3: its image 2: "]
    for error, start in zip(loader.errors, starts, strict=True):
        assert str(error).startswith(f"{table.path}, row {start}")


@pytest.mark.parametrize("name", ["x.arrow", "x.parquet"])
def test_on_a_server(name, web, tmp_path):
    write_table(tmp_path / name, {"images": pa.array(cells(ROWS), pa.list_(CELL))})
    web.files[name] = (tmp_path / name).read_bytes()
    source = (hr.Arrow if "arrow" in name else hr.Parquet)(f"{web.url}/{name}")
    assert_loads(source)
    assert_loads(source, order=hr.ShardShuffle(source))


def test_what_hugging_face_writes(tmp_path):
    dataset = hugging_face()
    dataset.to_parquet(tmp_path / "x.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    sources = hr.Parquet(tmp_path / "x.parquet"), hr.Arrow(tmp_path / "saved"), dataset
    for source in sources:
        assert not assert_loads(source).pillow
    parts = [hr.Subset(source, range(2 * n, 2 * n + 2)) for n, source in enumerate(sources)]
    assert not assert_loads(hr.Concat(parts), ROWS[:6]).pillow
    assert dataset[3]["images"][0].size == (30, 23)  # it still decodes


def test_a_data_set_decodes_where_the_pixels_would_differ():
    grey = hugging_face(feature=datasets().Image(mode="L"))
    [made] = hr.Loader(grey, [hr.Decode(mode="unchanged")], batch_size=4).peek()["image"][3]
    assert_equal(made[0], np.asarray(grey[3]["images"][0]))
    assert assert_loads(hugging_face(), decode=hr.Decode(exif=False)).pillow  # it has turned them
    rows = [FILES[:2], [], FILES[:1] * 2]
    for form in ("numpy", "torch"):
        assert_loads(hugging_face(rows).remove_columns("messages").with_format(form), rows)


def test_check_counts_each_image(tmp_path):
    write_table(tmp_path / "x.parquet", {"images": [*ROWS, [FILES[0], b"junk"]]})
    output = run_python("-m", "headrace", "check", tmp_path, "--json", status=1)
    report = json.loads(output[output.index("{") :])  # after the progress bar
    assert (report["samples"], report["formats"]) == (8, {"JPEG": 6})
    assert report["sizes"]["smallest"] == {"width": 30, "height": 20, "samples": 1}
    assert "row 7: its image 1: " in report["damaged"][0]["error"]


def test_a_state_knows_a_data_sets_lists():
    first, other = (hr.Loader(hugging_face(rows), batch_size=2) for rows in (ROWS, ROWS[::-1]))
    with pytest.raises(ValueError, match="samples"):
        other.load_state_dict(first.state_dict())


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_column_may_list_paths(kind, tmp_path):
    for n, data in enumerate(FILES):
        (tmp_path / f"{n}.jpg").write_bytes(data)
    names = {data: f"file://{tmp_path}/" * (n % 2) + f"{n}.jpg" for n, data in enumerate(FILES)}
    paths = [row and [names[file] for file in row] for row in ROWS]
    write_table(tmp_path / f"a.{kind}", {"images": paths, "messages": MESSAGES}, 3)
    assert_loads((hr.Parquet if kind == "parquet" else hr.Arrow)(tmp_path / f"a.{kind}"))


def test_rows_from_pandas_and_file_urls(tmp_path):
    pytest.importorskip("pandas")
    assert_loads(pa.table({"images": ROWS}).to_pandas().to_dict("records"))
    (tmp_path / "a.jpg").write_bytes(FILES[0])
    assert_loads([{"images": [f"file://{tmp_path}/a.jpg"]}], [FILES[:1]])


def test_decode_need_not_name_the_samples_own_list(tmp_path):
    hugging_face().to_parquet(tmp_path / "a.parquet")
    for source in hugging_face(), hr.Parquet(tmp_path / "a.parquet"), [{"images": FILES}]:
        with pytest.raises((hr.SampleError, ValueError), match='own list of images is its "image"'):
            hr.Loader(source, [hr.Decode(images="images")], batch_size=2).peek()


def test_arrays_of_text_reach_torch_as_lists():
    samples = [{"image": FILES[0], "words": np.array(["a", "b"])}]
    assert hr.Loader(samples, batch_size=1, output="torch").peek()["words"] == [["a", "b"]]
