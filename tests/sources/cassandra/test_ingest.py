import hashlib
import io
import shutil
import uuid

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from delivery.frameworks.jobs import run, torchrun
from support import picture, run_python


def command(database, source, table, *options):
    return "-m", "headrace", "ingest", source, "--to", table, "--port", database.port, *options


def contents(samples):
    return sorted((sample["image"], int(sample["label"])) for sample in samples)


def test_a_folder_into_a_new_keyspace(database, photos):
    output = run_python(*command(database, photos, "fresh.data", "--split", "train"))
    assert "23/23" in output
    assert "Copied 23 samples to fresh.data" in output
    rows = database.rows("fresh.data")
    options = database.session.execute(
        "SELECT compression FROM system_schema.tables WHERE keyspace_name = 'fresh' "
        "AND table_name = 'data'"
    )
    assert options.one().compression == {"enabled": "false"}
    assert rows[0]._fields == ("id", "data", "label")
    assert sorted((row.data, row.label) for row in rows) == contents(hr.Folder(photos))
    listed = [(row.id, row.label, f"class{row.label}", "train") for row in rows]
    assert database.rows("fresh.data_metadata") == listed
    where = {"or_split": "train"}
    source = database.open("fresh.data", metadata="fresh.data_metadata", where=where)
    assert contents(source) == contents(hr.Folder(photos))


def test_signed_urls_leave_no_signature_and_no_duplicates(database, web, tmp_path):
    web.files, table = {"a.jpg": b"image", "a.png": b"mask"}, database.new_name()
    for signature in ("first", "second"):
        row = ",".join(f"{web.url}/{name}?Signature={signature}" for name in web.files)
        (tmp_path / "list.csv").write_text(f"image,mask\n{row}\n")
        hr.ingest(hr.CSV(tmp_path / "list.csv"), table, port=database.port)
    assert [(row.data, row.label) for row in database.rows(table)] == [(b"image", b"mask")]
    assert database.rows(f"{table}_metadata")[0].filename == f"{web.url}/a.jpg?..."


def test_wide_pixels_are_never_clipped(database):
    samples = [{"image": Image.new("I", (2, 2), value)} for value in (60_000, 70_000)]
    (error,) = hr.ingest(samples, table := database.new_name(), port=database.port, on_error="skip")
    assert (error.index, "16 bits" in str(error)) == (1, True)
    assert Image.open(io.BytesIO(database.rows(table)[0].data)).getpixel((0, 0)) == 60_000


def test_the_ids_of_format_1(database, tmp_path):
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/a.jpg").write_bytes(b"pixels")
    hr.ingest(hr.Folder(tmp_path), table := database.new_name(), split="val", port=database.port)
    digest = hashlib.sha256(b"val\0cat/a.jpg\x000\0pixels").digest()
    assert [row.id for row in database.rows(table)] == [uuid.UUID(bytes=digest[:16], version=4)]
    database.session.execute(f"ALTER TABLE {table} WITH comment = 'headrace format 2'")
    with pytest.raises(hr.SourceError, match="is in headrace format 2"):
        hr.ingest(hr.Folder(tmp_path), table, port=database.port)


def test_an_interrupted_run_is_repeated_from_a_moved_and_grown_folder(database, photos, tmp_path):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    table = database.new_name()
    with pytest.raises(KeyboardInterrupt):
        hr.ingest(hr.Folder(photos), table, port=database.port, progress=interrupt)
    moved = shutil.copytree(photos, tmp_path / "moved")
    shutil.copy(moved / "class0/03.jpg", moved / "class0/00 copy.jpg")
    assert hr.ingest(hr.Folder(moved), table, port=database.port) == []
    assert contents(database.open(table)) == contents(hr.Folder(moved))


def test_ranks_share_the_work(database, photos):
    table = database.new_name()
    output = run(*torchrun(2), *command(database, photos, table))
    assert "Copied 12 samples" in output
    assert f"Copied 11 samples to {table}, as rank 1 of 2" in output
    assert contents(database.open(table)) == contents(hr.Folder(photos))


@pytest.mark.parametrize("megabytes", [5, 20])
def test_an_image_over_the_write_limit_is_named(megabytes, database, photos, tmp_path):
    folder = shutil.copytree(photos / "class0", tmp_path / "copy")
    (folder / "00 huge.jpg").write_bytes(bytes(megabytes << 20))
    (folder / "large.jpg").write_bytes(bytes((4 << 20) - 512))
    output = run_python(*command(database, folder, table := database.new_name()), status=1)
    assert f"{folder}/00 huge.jpg: its {megabytes << 20:,} bytes don't fit" in output
    assert "limit of 4,194,304" in output
    assert "Copied 9 samples" in output
    assert max(len(sample["image"]) for sample in database.open(table)) == (4 << 20) - 512


def test_manifests(database, photos, tmp_path):
    manifest, root = tmp_path / "list.csv", ("-o", f"root={photos}/class0")
    manifest.write_text("image,kind,a,b\n00.jpg,dog,1,0.5\n00.jpg,cat,2,1.5\n")
    output = run_python(*command(database, manifest, database.new_name(), *root), status=1)
    assert "pick others with label=" in output
    run_python(*command(database, manifest, table := database.new_name(), *root, "--label", "kind"))
    listed = sorted((row.label, row.or_label) for row in database.rows(f"{table}_metadata"))
    assert listed == [(0, "cat"), (1, "dog")]
    options = *root, "--label", "a", "--label", "b"
    run_python(*command(database, manifest, vectors := database.new_name(), *options))
    labels = np.sort([np.load(io.BytesIO(row.label)) for row in database.rows(vectors)], axis=0)
    assert_array_equal(labels, np.float32([[1, 0.5], [2, 1.5]]), strict=True)
    assert [row.filename for row in database.rows(f"{vectors}_metadata")] == ["00.jpg"] * 2
    output = run_python(*command(database, manifest, table, *options), status=1)
    assert f"error: {table} has label int, but the source needs blob" in output


def test_pixels_into_a_table_with_other_names(database, rng):
    table = database.table({"img": "blob", "klass": "int"}, [])
    pixels = picture(rng, 9, 11)
    samples = [(pixels, 7), (pixels, 2**31), (np.stack([pixels] * 2), 1)]
    errors = hr.ingest(samples, table, port=database.port, on_error="skip")
    assert [error.index for error in errors] == [1, 2]
    assert "does not fit Cassandra's int" in str(errors[0])
    (sample,) = database.open(table)
    assert_array_equal(hr.decode(sample["image"]), pixels)
    assert sample["label"] == 7


def test_splits_agree_on_their_classes(database, photos):
    def ingest(split, *numbers):
        folder = hr.Folder(photos, classes=[f"class{n}" for n in numbers])
        hr.ingest(folder, table, split=split, port=database.port)

    table = database.new_name()
    ingest("train", 0, 1)
    ingest("val", 1)
    with pytest.raises(hr.SourceError, match=r"has the label \d for 'class\d', but the source"):
        ingest("test", 1, 2)
    ingest("test", 0, 1, 2)
    listed = {(row.label, row.or_label) for row in database.rows(f"{table}_metadata")}
    assert listed == {(n, f"class{n}") for n in range(3)}


def test_a_table_is_copied_in_overlapping_parts(database, photo_table):
    source, table = database.open(photo_table, fields=["label"]), database.new_name()
    for ids in (source.ids[1:11], source.ids[:11]):
        hr.ingest(database.open(photo_table, ids=ids), table, port=database.port)
    assert contents(database.open(table)) == contents(hr.Subset(source, range(11)))
    bare = database.table({"filename": "text"}, [])
    with pytest.raises(hr.SourceError, match="no text column 'or_split'"):
        hr.ingest(source, table, metadata=bare, split="x", port=database.port)
