import os
import pickle

import pytest
from PIL import Image, ImageFile
from torchvision.datasets import ImageFolder

import headrace as hr


def make(root, *names):
    """Files that hold their own names. A name with a final slash is a folder."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).mkdir() if name.endswith("/") else (root / name).write_bytes(
            os.fsencode(name)
        )
    return root


def contents(source):
    return [(os.fsdecode(sample["image"]), sample.get("label")) for sample in source]


def test_order_and_labels_are_torchvisions(tmp_path):
    make(
        tmp_path,
        *("b/2.jpg", "b/10.jpg", "b/Z.JPEG", "b/deep/er/1.Png", "b/deep-x/1.jpg", "b/deep/9.jpg"),
        *("B/x.webp", "b-c/1.jpg", "b c/1 2.jpg", "10/1.bmp", "9/1.tif", "é/ü.jpg", "b/notes.txt"),
    )
    ours, theirs = hr.Folder(tmp_path), ImageFolder(tmp_path)
    assert ours.classes == theirs.classes
    assert contents(ours) == [(os.path.relpath(p, tmp_path), label) for p, label in theirs.samples]
    assert ours.column("label").tolist() == theirs.targets


def test_the_public_imagenet_folder(public_data):
    ours, theirs = hr.Folder(public_data / "imagenet"), ImageFolder(public_data / "imagenet")
    assert (len(ours), ours.classes) == (200, theirs.classes)


def test_a_flat_folder_has_no_labels(tmp_path):
    source = hr.Folder(make(tmp_path, "b.jpg", "a.jpg", "annotations/all.json", "empty/"))
    assert list(source) == [{"image": b"a.jpg"}, {"image": b"b.jpg"}]
    assert source.classes == []
    assert "label" not in next(iter(hr.Loader(source, batch_size=2)))
    with pytest.raises(hr.SourceError, match="no column 'label'"):
        source.column("label")


def test_clutter_is_not_data(tmp_path):
    make(tmp_path, "cat/1.jpg", "cat/._1.jpg", "cat/.ipynb_checkpoints/1.jpg", "cat/Thumbs.db")
    make(tmp_path, ".git/1.jpg", "__MACOSX/cat/1.jpg", "lost+found/", "README.md", "cat/jpg")
    os.mkfifo(tmp_path / "cat/pipe.jpg")
    source = hr.Folder(tmp_path)
    assert (source.classes, contents(source)) == (["cat"], [("cat/1.jpg", 0)])


def test_an_empty_class_keeps_its_label(tmp_path):
    source = hr.Folder(make(tmp_path, "a/1.jpg", "b/", "c/folder.jpg/1.jpg"))
    assert contents(source) == [("a/1.jpg", 0), ("c/folder.jpg/1.jpg", 2)]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "store/1.jpg", "store/blob", "root/b/")
    (tmp_path / "root/a").symlink_to("../store")
    (tmp_path / "root/b/2.jpg").symlink_to("../../store/blob")
    (tmp_path / "root/b/up").symlink_to("..")
    (tmp_path / "root/b/nowhere").symlink_to("missing")
    assert contents(hr.Folder(tmp_path / "root")) == [("store/1.jpg", 0), ("store/blob", 1)]


def test_a_broken_link_is_reported_when_it_is_read(tmp_path):
    (tmp_path / "gone.jpg").symlink_to("missing")
    with pytest.raises(hr.SampleError, match=r"gone\.jpg: .*No such file"):
        hr.Folder(tmp_path)[0]


def test_names_need_not_be_text(tmp_path):
    name = os.fsdecode(b"caf\xe9/\xff.jpg")
    source = hr.Folder(make(tmp_path, name))
    assert contents(source) == [(name, 0)]
    assert next(iter(hr.Loader(source, batch_size=1)))["image"] == [os.fsencode(name)]


def test_many_folders(tmp_path):
    names = sorted(f"{a:02}/{b}/{c}.jpg" for a in range(40) for b in range(5) for c in range(3))
    assert [name for name, _ in contents(hr.Folder(make(tmp_path, *names)))] == names


def test_chosen_classes(tmp_path):
    make(tmp_path, "a/1.jpg", "b/1.jpg", "c/1.jpg")
    assert contents(hr.Folder(tmp_path, classes=["c", "a"])) == [("a/1.jpg", 1), ("c/1.jpg", 0)]
    assert hr.Folder(tmp_path, classes=list("xabc")).column("label").tolist() == [1, 2, 3]
    with pytest.raises(hr.SourceError, match=r"no folder for the class 'B'.*its folder 'b'"):
        hr.Folder(tmp_path, classes=["a", "B", "c"])
    with pytest.raises(ValueError, match="twice"):
        hr.Folder(tmp_path, classes=["a", "a"])
    with pytest.raises(TypeError, match="list of names"):
        hr.Folder(tmp_path, classes="a")


def test_loose_images_beside_class_folders_need_a_decision(tmp_path):
    make(tmp_path, "preview.png", "a/1.jpg")
    with pytest.raises(hr.SourceError, match=r"preview\.png: pass classes=True"):
        hr.Folder(tmp_path)
    assert contents(hr.Folder(tmp_path, classes=True)) == [("a/1.jpg", 0)]
    assert contents(hr.Folder(tmp_path, classes=False)) == [
        ("preview.png", None),
        ("a/1.jpg", None),
    ]


@pytest.mark.parametrize(
    ("extensions", "expected"),
    [("PNG", ["b.png"]), ([".img", "*.jpg"], ["a.JPG", "c.img"]), ([""], ["d"])],
)
def test_chosen_extensions(extensions, expected, tmp_path):
    source = hr.Folder(make(tmp_path, "a.JPG", "b.png", "c.img", "d"), extensions=extensions)
    assert [name for name, _ in contents(source)] == expected


def test_a_missing_or_imageless_folder(tmp_path):
    with pytest.raises(hr.SourceError, match=r"nowhere: No such file"):
        hr.Folder(tmp_path / "nowhere")
    with pytest.raises(hr.SourceError, match=f"no images in {tmp_path}"):
        hr.Folder(tmp_path)
    with pytest.raises(hr.SourceError, match=r"a/scan\.img, pass extensions="):
        hr.Folder(make(tmp_path, "a/scan.img"))
    with pytest.raises(hr.SourceError, match="Not a directory"):
        hr.Folder(tmp_path / "a/scan.img")


def test_it_is_a_sequence_that_pickles_and_survives_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, "data/a/1.jpg", "data/b/2.jpg"))
    source = pickle.loads(pickle.dumps(hr.Folder("data")))
    monkeypatch.chdir("/")
    assert source[-1] == {"image": b"data/b/2.jpg", "label": 1}
    with pytest.raises(IndexError, match="2 is out of range for 2 samples"):
        source[2]


def labels(source):
    return source.column("label").tolist()


@pytest.mark.parametrize(
    "names",
    [
        ("train", "validation"),
        ("Test", "Train", "unlabeled"),
        ("seg_test", "seg_train"),
        ("train2017", "val2017"),
    ],
)
def test_splits_are_not_taken_for_classes(names, place):
    root = place(*(f"{name}/cat/1.jpg" for name in names))
    with pytest.raises(hr.SourceError, match=f"splits '{names[0]}', '{names[1]}'.*classes=True"):
        hr.Folder(root)
    assert hr.Folder(root, classes=True).classes == list(names)
    assert len(hr.Folder(root, classes=False)) == len(names)


@pytest.mark.parametrize(
    "names",
    [
        ("car", "train"),
        ("invalid", "valid"),
        ("test_tube", "train"),
        ("bullet_train", "test_tube"),
        ("book", "drink", "test", "train"),
    ],
)
def test_classes_that_only_sound_like_splits(names, tmp_path):
    assert hr.Folder(make(tmp_path, *(f"{name}/1.jpg" for name in names))).classes == list(names)


@pytest.mark.parametrize(
    ("train", "val"),
    [("train", "val"), ("Train", "Test"), ("training", "holdout"), ("seg_train", "seg_test")],
)
def test_a_split_whose_labels_would_shift(train, val, place):
    root = place(*(f"{train}/{name}/1.jpg" for name in "abc"), f"{val}/a/1.jpg", f"{val}/c/1.jpg")
    message = rf"lacks 'b' of the classes in .*{train}, so 'c' .* 1 here and 2 there: pass classes="
    with pytest.raises(hr.SourceError, match=message):
        hr.Folder(f"{root}/{val}")
    classes = hr.Folder(f"{root}/{train}").classes
    assert labels(hr.Folder(f"{root}/{val}", classes=classes)) == [0, 2]
    assert labels(hr.Folder(f"{root}/{val}", classes=True)) == [0, 1]


@pytest.mark.parametrize(
    ("own", "expected"), [("abcd", [3, 0, 1, 2]), ("abd", [3, 0, 2]), ("cx", [1, 3])]
)
def test_a_split_with_classes_of_its_own(own, expected, place):
    root = place(*(f"train/{name}/1.jpg" for name in "bcd"), *(f"val/{n}/1.jpg" for n in own))
    with pytest.raises(hr.SourceError, match=r"has '[ax]' beyond") as error:
        hr.Folder(f"{root}/val")
    advice = str(error.value).partition("pass classes=")[2].partition(" for the same")[0]
    assert labels(hr.Folder(f"{root}/val", classes=eval(advice, {"Folder": hr.Folder}))) == expected


@pytest.mark.parametrize(
    ("train", "val"),
    [
        ("train/images", "val/images"),
        ("Train/rgb/large", "Test/rgb/large"),
        ("train/images", "holdout/images"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_a_nested_split_whose_labels_would_shift(train, val, place):
    root = place(*(f"{train}/{name}/1.jpg" for name in "abc"), f"{val}/a/1.jpg", f"{val}/c/1.jpg")
    with pytest.raises(hr.SourceError, match=rf"classes=Folder\('.*/{train}'\)\.classes for"):
        hr.Folder(f"{root}/{val}")
    assert labels(hr.Folder(f"{root}/{train}")) == [0, 1, 2]


def test_another_data_set_beside_a_training_split(tmp_path):
    make(
        tmp_path, *(f"a/b/train/{n}/1.jpg" for n in "abc"), *(f"a/b/pets/{n}/1.jpg" for n in "cxy")
    )
    assert labels(hr.Folder(tmp_path / "a/b/pets")) == [0, 1, 2]


@pytest.mark.parametrize("own", ["abc", "ab", "xy", "abcd", "abx"])
def test_a_split_whose_labels_stay(own, place):
    root = place(*(f"train/{name}/1.jpg" for name in "abc"), *(f"val/{n}/1.jpg" for n in own))
    assert labels(hr.Folder(f"{root}/val")) == list(range(len(own)))
    assert labels(hr.Folder(f"{root}/train")) == [0, 1, 2]


def test_only_the_labels_of_images_can_shift(tmp_path):
    make(tmp_path, "train/.git/", "train/__MACOSX/", "train/0.txt", "val/a/1.jpg", "val/c/")
    make(tmp_path, *(f"train/{name}/1.jpg" for name in "abc"))
    assert labels(hr.Folder(tmp_path / "val")) == [0]


def test_a_folder_without_images_is_no_class_in_a_store(bucket):
    url = bucket.put(dict.fromkeys(["train/a/1.txt", "train/b/1.jpg", "val/b/1.jpg"], b"x"))
    assert labels(hr.Folder(f"{url}/val")) == labels(hr.Folder(f"{url}/train")) == [0]


@pytest.mark.parametrize("name", ["2.HEIC", "2.heif", "2.jxl", "2.CR2", "2.dcm", "2.exr"])
def test_images_that_pillow_lacks_are_not_left_out_unasked(name, place):
    root = place("a/1.jpg", "b/1.png", f"b/{name}")
    message = rf"leave them out, pass extensions=\['.jpg', '.png'\].*b/{name}, pass extensions="
    with pytest.raises(hr.SourceError, match=message):
        hr.Folder(root)
    assert len(hr.Folder(root, extensions=[".jpg", ".png"])) == 2
    assert len(hr.Folder(root, classes=["a"])) == 1


def test_a_folder_of_nothing_but_such_images(tmp_path):
    with pytest.raises(hr.SourceError, match=r"register_heif_opener\(\) does\. To get the bytes"):
        hr.Folder(make(tmp_path, "1.heic"))


def test_sidecars_and_second_copies_are_no_samples(place):
    copies = ["a/1.CR2", "a/1.heic", "b/2.nef"]
    root = place("a/1.JPG", "b/2.nef.jpg", "a/1.json", "a/3.txt", "b/3.xml", "b/2.xmp", *copies)
    source = hr.Folder(root)
    assert ([source._key(n) for n in range(len(source))], labels(source)) == (
        ["a/1.JPG", "b/2.nef.jpg"],
        [0, 1],
    )


class OnePixel(ImageFile.ImageFile):
    """A Pillow plugin for a format of four bytes and a grey level."""

    format = "HEIF"

    def _open(self):
        self._size, self._mode = (1, 1), "L"
        self.tile = [ImageFile._Tile("raw", (0, 0, 1, 1), 4, ("L", 0, 1))]


def test_a_registered_plugin_makes_them_samples(tmp_path, monkeypatch):
    Image.init()
    monkeypatch.setitem(Image.OPEN, "HEIF", (OnePixel, lambda start: start.startswith(b"heif")))
    monkeypatch.setitem(Image.EXTENSION, ".heic", "HEIF")
    make(tmp_path, "a/1.dng", "b/").joinpath("a/1.HEIC").write_bytes(b"heif\7")
    Image.new("L", (1, 1), 9).save(tmp_path / "b/2.png")
    (tmp_path / "b/2.heic").write_bytes(b"heif\7")
    batch = hr.Loader(hr.Folder(tmp_path), [hr.Decode()], batch_size=4).peek()
    assert (batch["image"][:, 0, 0, 0].tolist(), batch["label"].tolist()) == ([7, 9], [0, 1])
