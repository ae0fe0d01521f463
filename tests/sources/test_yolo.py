import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from PIL import Image

import headrace as hr

from coco_files import write_yolo

BOXES = np.array([[0.5, 0.25, 0.5, 0.25], [0.25, 0.5, 0.125, 1]], "f4")


@pytest.fixture
def folders(tmp_path):
    return write_yolo(tmp_path)


def first_batch(source, **options):
    return next(iter(hr.Loader(source, [hr.Resize((80, 160))], batch_size=4, **options)))


def test_labels_are_as_stored_and_batches_have_pixels(folders):
    source = hr.Folder(folders[0], boxes=folders[1])
    assert source.classes == ["cat", "traffic light"]
    assert list(source[0]) == ["image", "boxes", "labels"]
    assert_array_equal(source[0]["boxes"], BOXES, strict=True)
    assert [own.tolist() for own in source.column("labels")] == [[1, 0], [0], [], []]
    batch = first_batch(source)
    assert_allclose(batch["boxes"][0], [[40, 10, 120, 30], [30, 0, 50, 80]])
    for empty in 2, 3:
        assert_array_equal(batch["boxes"][empty], np.zeros((0, 4), "f4"), strict=True)
        assert_array_equal(batch["labels"][empty], np.zeros(0, "i8"), strict=True)


def test_pickles_and_buckets_give_the_same(folders, tmp_path, bucket):
    source, url = hr.Folder(folders[0], boxes=folders[1]), bucket.upload(tmp_path)
    remote = hr.Folder(f"{url}/images/train", boxes=f"{url}/labels/train")
    for other in pickle.loads(pickle.dumps(source)), remote, hr.Subset(remote, range(4)):
        assert_equal(first_batch(other), first_batch(source))
        assert other.classes == source.classes


def test_boxes_are_on_the_upright_photo(folders):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 60)).save(folders[0] / "a.jpg", exif=exif)
    batch = hr.Loader(hr.Folder(folders[0], boxes=folders[1]), [hr.Decode()], batch_size=1).peek()
    assert_allclose(batch["boxes"][0][0], [15, 5, 45, 15])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1 0.5 0.25 0.5 0.25\r\n0 0.25 0.5 0.125 1\r\n",
        "\n 1\t0.5\t0.25\t0.5\t0.25 \n\n0  .25 .5 .125 1",
        "1,0.5,0.25,0.5,0.25\n0, 0.25, 0.5, 0.125, 1\n",
        "1 0,5 0,25 0,5 0,25\r0;0,25;0,5;0,125;1",
        "1.0e+00 5e-1 0.25 0.5 0.25\n0.0 0.25 0.5 0.125 1.0",
    ],
)
def test_spellings(folders, text):
    (folders[1] / "a.txt").write_bytes(text.encode())
    sample = hr.Folder(folders[0], boxes=folders[1])[0]
    assert_array_equal(sample["boxes"], BOXES)
    assert sample["labels"].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 0.5 0.1 0.1 0.98", "has 6 numbers.*A confidence"),
        ("0 0.1 0.1 0.5 0.1 0.5 0.5", "has 7 numbers.*a polygon"),
        ("0 0.5 0.5 0.1", "has 4 numbers"),
        ("cat 0.5 0.5 0.1 0.1", "must be five numbers"),
        ("0.5 0.5 0.1 0.1 1", "must start with a class"),
        ("-1 0.5 0.5 0.1 0.1", "must start with a class"),
        ("2 0.5 0.5 0.1 0.1", "only 2 classes have names"),
        ("0 30 20 10 10", "in fractions"),
        ("0 0.5 nan 0.1 0.1", "in fractions"),
        ("0 0.5 0.5 -0.1 0.1", "in fractions"),
    ],
)
def test_a_bad_line_fails_only_its_image(folders, line, message):
    (folders[1] / "b.txt").write_text(f"0 0.5 0.5 1 1\n\n{line}\n")
    source = hr.Folder(folders[0], boxes=folders[1])
    with pytest.raises(hr.SampleError, match=rf"b\.jpg: .*b\.txt, line 3: .*{message}"):
        first_batch(source)
    assert first_batch(source, on_error="skip")["_valid"].tolist() == [True, False, True, True]


def test_a_file_that_has_gone_is_not_an_empty_one(folders):
    source = hr.Folder(folders[0], boxes=folders[1])
    (folders[1] / "a.txt").unlink()
    with pytest.raises(hr.SampleError, match=r"a\.txt: No such file"):
        source[0]


def test_layouts(folders, tmp_path):
    images, labels = folders
    (labels / "classes.txt").rename(tmp_path / "classes.txt")
    (images / "a.jpg").rename(images / "e\u0301.jpg")
    (labels / "a.txt").rename(labels / "\u00e9.txt")
    (labels / "b.txt").rename(labels / "b.jpg.txt")
    source = hr.Folder(images, boxes=labels)
    assert source.classes == ["cat", "traffic light"]
    assert list(map(len, source.column("boxes"))) == [1, 0, 0, 2]
    assert hr.Folder(images, boxes=labels, classes=["x", "y"]).classes == ["x", "y"]
    assert hr.Folder(images, boxes=labels, classes=False).classes == []
    with pytest.raises(hr.SourceError, match=r"no image in .* would be .*labels/b\.txt.* train/"):
        hr.Folder(images, boxes=labels.parent)

    nested = [folder.rename(folder.with_name("day 1")).parent for folder in folders]
    flat = hr.Folder(nested[0] / "day 1", boxes=nested[1] / "day 1")
    assert_equal(list(hr.Folder(nested[0], boxes=nested[1])), list(flat))
    assert hr.Folder(nested[0], boxes=nested[1], classes=True)[0]["label"] == 0
    for file in (nested[1] / "day 1").iterdir():
        file.rename(nested[0] / "day 1" / file.name)
    assert list(map(len, hr.Folder(nested[0], boxes=nested[0]).column("boxes"))) == [1, 0, 0, 2]


def test_splits_are_not_mixed(folders):
    (folders[0].parent / "val").symlink_to(folders[0])
    with pytest.raises(hr.SourceError, match="has the splits 'train', 'val'"):
        hr.Folder(folders[0].parent, boxes=folders[1].parent)
