"""The `headrace` command, as a user runs it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import _native
from headrace._cli.survey import survey

from coco_files import write_coco, write_yolo
from png_writer import compress, wrap
from support import encode, picture
from writers import tar_bytes, write_samples, write_table, write_videos


def headrace(*arguments, status=0, **options):
    """Returns standard output, or after a failure without any, standard error."""
    command = [sys.executable, "-m", "headrace", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout or done.stderr


def report(*arguments, **options):
    return json.loads(headrace(*arguments, "--json", **options))


@pytest.fixture(scope="module")
def stored(photos, tmp_path_factory):
    """The photographs and their labels as each kind of source."""
    root, folder = tmp_path_factory.mktemp("stored"), hr.Folder(photos)
    samples = list(folder)
    columns = {name: [sample[name] for sample in samples] for name in ("image", "label")}
    rows = (f"{p};{p.parent.name[-1]}\n" for p in sorted(photos.glob("*/*")))
    (root / "LIST.CSV").write_text("Image;Label\n" + "".join(rows))
    write_samples(root / "records", samples)
    (root / "tars").mkdir()
    members = [
        member
        for n, sample in enumerate(samples)
        for member in [(f"{n}.jpg", sample["image"]), (f"{n}.cls", b"%d" % sample["label"])]
    ]
    (root / "tars/0.tar").write_bytes(tar_bytes(members))
    write_table(root / "tars/0.parquet", {"url": ["img2dataset leaves these beside its shards"]})
    write_table(root / "rows.arrow", columns)
    write_table(root / "rows.parquet", columns)
    return {
        **{"Folder": photos, "CSV": root / "LIST.CSV", "TFRecord": root / "records/train-*"},
        **{"WebDataset": root / "tars", "Arrow": root / "rows.arrow"},
        "Parquet": root / "rows.parquet",
    }


@pytest.mark.parametrize("kind", ["Folder", "CSV", "TFRecord", "WebDataset", "Arrow", "Parquet"])
def test_check_finds_the_kind_and_reports_what_pillow_sees(kind, stored, photos):
    found = report("check", stored[kind])
    assert found["source"].startswith(f"<{kind} ")
    assert (found["samples"], found["damaged"]) == (23, [])
    images = [Image.open(path) for path in photos.glob("*/*")]
    assert found["formats"] == Counter(image.format for image in images)
    sizes = sorted((image.size for image in images), key=np.prod)
    for name, size in {"smallest": sizes[0], "median": sizes[11], "largest": sizes[-1]}.items():
        assert (found["sizes"][name]["width"], found["sizes"][name]["height"]) == size
    assert {name[-1]: count for name, count in found["classes"].items()} == {"0": 8, "1": 8, "2": 7}
    assert {why: len(names) for why, names in found["slow"].items()} == {"WEBP": 1, "CMYK JPEG": 1}


def test_check_names_damaged_and_slow_files(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "[red]copy")
    cut = root / "class0/00.jpg"
    cut.write_bytes(cut.read_bytes()[:-200])
    (root / "class2" / os.fsdecode(b"\xff.png")).write_text("not found")
    (root / "empty").mkdir()
    text = headrace("check", root, status=1)
    assert f"Damaged, or needing an argument: 2 of 24\n  {cut}: " in text
    assert "\\udcff.png: not an image" in text
    assert f"WEBP: 1\n    {root}/class1/13.jpg" in text
    assert f"CMYK JPEG: 1\n    {root}/class2/17.jpg" in text
    assert "class1 (8), class0 (7), class2 (7), empty (0)" in text
    assert [sample["index"] for sample in report("check", root, status=1)["damaged"]] == [0, 23]


def test_check_reads_masks(rng, tmp_path):
    for name, mask_height in {"good": 30, "bad": 31}.items():
        for folder, height in {"images": 30, "masks": mask_height}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            data = encode(picture(rng, height, 40)[..., 0], "PNG")
            (tmp_path / folder / f"{name}.png").write_bytes(data)
    found = report("check", "images", "-o", "masks=masks", cwd=tmp_path, status=1)
    assert ["bad.png" in sample["error"] for sample in found["damaged"]] == [True]


def test_check_decodes_a_mask_to_its_last_row(rng, tmp_path):
    rows = bytearray(b"\0" * 41 * 200)
    rows[-41] = 5  # no such filter
    files = {
        "images": encode(picture(rng, 200, 40), "PNG"),
        "masks": wrap(compress(bytes(rows)), 200, 40),
    }
    for folder, data in files.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.png").write_bytes(data)
        (tmp_path / folder / "good.png").write_bytes(encode(np.zeros((2, 2), "u1"), "PNG"))
    [damaged] = report("check", "images", "-o", "masks=masks", cwd=tmp_path, status=1)["damaged"]
    assert "masks/a.png: the image is damaged" in damaged["error"]


def test_check_reports_what_needs_an_argument_of_decode_and_takes_it(rng, tmp_path):
    drawing = np.zeros((8, 8, 4), np.uint8)
    drawing[:4, :, 3] = 255
    pixels = picture(rng, 8, 8)
    images = [encode(np.ones((8, 8), "f4"), "TIFF"), encode(drawing, "PNG"), encode(pixels)]
    images += [encode(pixels, orientation=3), encode(pixels)]
    boxes = [[[0.0, 0, 4, 4]]] * 4 + [[[0.1, 0.1, 0.5, 0.5]]]
    write_table(path := tmp_path / "a.arrow", {"image": images, "bbox": boxes})
    text = headrace("check", path, status=1)
    for advice in ("Decode(range=", "Decode(background=", "boxes in 'bbox'", "-d range=0,4095"):
        assert advice in text
    settled = ["-d", "range=0,1", "-d", "background=255"]
    assert not report("check", path, *settled, status=1)["damaged"]
    rotated, relative = report("check", path, *settled, "--boxes", "bbox", status=1)["damaged"]
    assert ("annotations=" in rotated["error"], "box_format=" in relative["error"]) == (True, True)
    settled += ["--boxes", "bbox", "-d", "annotations=upright", "-d", "box_format=xyxy"]
    assert "Damaged, or needing an argument: 0 of 5" in headrace("check", path, *settled)
    assert "Saved 5" in headrace("preview", path, *settled, "--picture", tmp_path / "a.png")
    assert "low below high" in headrace("check", path, "-d", "range=1,0", status=2)


def test_images_beside_a_shard_are_not_passed_over(photos, stored, tmp_path):
    root = shutil.copytree(photos / "class0", tmp_path / "photos")
    shutil.copy(root / "00.jpg", root / "train-00001-of-00002.jpg")
    assert report("check", root)["samples"] == 9
    shutil.copy(stored["WebDataset"] / "0.tar", root)
    assert "pass --kind folder or --kind webdataset" in headrace("check", root, status=1)


def test_a_folder_of_splits_names_them(stored, tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
        shutil.copy(stored["Arrow"], tmp_path / split)
    assert "pick one of its folders: 'test', 'train'" in headrace("check", tmp_path, status=1)


def test_classes_under_another_name(photos, tmp_path):
    (tmp_path / "list.csv").write_text("image\tbreed\n00.jpg\tpug\n03.jpg\tpug\n06.jpg\tchow\n")
    options = "-o", f"root={photos}/class0", "-o", r"separator=\t"
    options += "-o", 'fields={"breed": {"classes": true}}'
    assert report("check", tmp_path / "list.csv", *options)["classes"] == {"pug": 2, "chow": 1}


def test_clips_with_an_option(rng, tmp_path):
    write_videos(tmp_path / "videos.arrow", [np.stack([picture(rng, 30, 40)] * 12)])
    found = report("check", tmp_path, "-o", "length=3")
    assert found["formats"] == {"raw frames": 4}
    headrace("preview", tmp_path, "-o", "length=3", "--count", 1, cwd=tmp_path)
    assert Image.open(tmp_path / "headrace-preview.png").width == 3 * 225 - 1 + 8


def test_object_stores(bucket, stored):
    for kind in ("Folder", "WebDataset"):
        url = bucket.upload(stored[kind])
        assert report("check", url)["source"].startswith(f"<{kind} 's3://")


def test_cassandra(database, photo_table, stored):
    address = f"cassandra://127.0.0.1:{database.port}"
    assert report("check", f"{address}/{photo_table}")["samples"] == 23
    assert "it has 'label', 'name'" in headrace(
        "check", f"{address}/{photo_table}", "--masks", "m", status=1
    )
    table = database.new_name()
    headrace("ingest", stored["Parquet"], "--to", table, "--port", database.port)
    assert Counter(row.label for row in database.rows(table)) == {0: 8, 1: 8, 2: 7}


def test_preview_is_the_loaders(photos, tmp_path):
    headrace("preview", photos, "--seed", 5, "--count", 9, "--picture", tmp_path / "batch.png")
    steps = [hr.RandomResizedCrop(224), hr.RandomHorizontalFlip()]
    loader = hr.Loader(hr.Folder(photos), steps, batch_size=9, shuffle=True, seed=5)
    assert Image.open(tmp_path / "batch.png").tobytes() == loader.preview().tobytes()


def test_the_demo_draws_its_own_images_and_saves_a_picture(tmp_path):
    output = headrace("demo", "--images", 300, cwd=tmp_path)
    assert "draws its own JPEGs" in output
    assert re.search(r"300/300 [\d,]+ images/s", output)
    assert np.asarray(Image.open(tmp_path / "headrace-demo.png"))[4:228, 4:228].std() > 10


def test_the_demo_on_other_data(stored, tmp_path):
    assert "<TFRecord " in headrace("demo", stored["TFRecord"], "--images", 9, cwd=tmp_path)
    assert (tmp_path / "headrace-demo.png").exists()


def test_bench_compares_a_folder_with_installed_peers(stored):
    options = "--batch-size", 8, "--batches", 2, "--rounds", 1
    output = headrace("bench", stored["Folder"], *options)
    assert "Bottleneck: " in output
    assert re.search(r"DataLoader\D+[\d,]+\D+[\d.]+x", output)
    found = report("bench", stored["Arrow"], *options)
    assert (found["first_epoch"]["images"], list(found["images_per_second"])) == (16, ["Headrace"])


def test_info(monkeypatch):
    monkeypatch.setenv("HEADRACE_SIMD", "portable")
    found = report("info")
    assert (found["version"], found["instruction_set"]) == (hr.__version__, "portable")
    assert found["instruction_sets"] == _native.instruction_sets()
    assert 1 <= found["usable_cores"] <= len(os.sched_getaffinity(0))
    assert re.search(r"^io +pread; .*io_uring.*\n.*\ncuda +\w", headrace("info"), re.MULTILINE)


@pytest.mark.parametrize("command", ["demo", "check", "preview", "bench"])
def test_a_wrong_path(command, tmp_path):
    path = tmp_path / "[red]nowhere"
    expected = f"error: can't list the folder {path}: No such file or directory\n"
    assert headrace(command, path, status=1) == expected


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["check", "class0/00.jpg"], 1, "names samples, not a data set: name their folder"),
        (["check", "class0/*.jpg"], 1, "names samples, not a data set: name their folder"),
        (["check", __file__], 1, "can't tell what kind of data"),
        (["check", ".", "--kind", "tfrecord"], 1, "no TFRecord files in"),
        (["check", ".", "-o", "colour=red"], 1, "unexpected keyword argument 'colour'"),
        (["check", ".", "-o", "colour"], 2, "must be name=value"),
        (["check", ".", "--masks", "mask"], 1, "no column 'mask'; it has 'label'"),
        (["check", "cassandra://me:secret@127.0.0.1/a.b"], 1, "put the password in HEADRACE_"),
        (["preview", ".", "--boxes", "b"], 1, "no column 'b'"),
        (["preview", ".", "--picture", "x.txt"], 2, "must end in .png"),
        (["preview", ".", "--picture", "nowhere/x.png"], 2, "there is no folder nowhere"),
    ],
)
def test_a_mistake_gets_a_message(arguments, status, message, photos):
    assert message in headrace(*arguments, status=status, cwd=photos)


def test_check_counts_boxes_and_finds_bad_label_files(tmp_path):
    images, labels = write_yolo(tmp_path)
    (labels / "d.txt").write_text("0 12 12 5 5")
    found = report("check", images, "-o", f"boxes={labels}", status=1)
    assert (found["classes"], found["unnamed"]) == ({"cat": 2, "traffic light": 1}, [])
    assert ["d.txt, line 1" in sample["error"] for sample in found["damaged"]] == [True]
    images, annotations = write_coco(tmp_path)
    found = report("check", annotations, "-o", f"images={images}", "-o", "fields=labels,masks")
    assert found["classes"] == {"cat": 3, "dog": 2}


def test_a_survey_hushes_only_its_own_skipped_samples(caplog):
    source = hr.Samples([b"", encode(np.zeros((8, 8, 3), np.uint8))])
    assert len(survey(source, hr.Decode(), lambda count: None)["damaged"]) == 1
    assert not caplog.messages
    list(hr.Loader(source, [hr.Decode()], batch_size=2, on_error="skip"))
    assert len(caplog.messages) == 1
