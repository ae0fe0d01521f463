"""List files, headers without a name for the files, and which column names the images."""

import csv
import io
import random
from functools import partial

import numpy as np
import pytest

import headrace as hr

from manifests import NAMES, assert_batch, open_manifest
from support import encode

FACES = ["000001.jpg", "000002.jpg", "000003.jpg"]
PETS = ["Abyssinian_1.jpg", "Abyssinian_2.jpg", "pug_1.jpg"]
A, B = np.array([1, -1, 1]), np.array([5, 6, 7])
TEXTS = ["sea lion", "great white shark", "a dog with 2 balls"]
FISH = ["tench", "great white shark", "tench, Tinca tinca"]


@pytest.fixture
def manifest(tmp_path):
    return partial(open_manifest, tmp_path)


def rows(form, *columns):
    return "".join(form.format(*cells) + "\n" for cells in zip(*columns, strict=True))


def stems(names):
    return [name[:-4] for name in names]


PETS_TOP = "#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37 ids\n#All images are of pets\n"
# The text, its files and its fields.
LISTS = {
    "CelebA": (
        "3\nBald Young \n" + rows("{} {:2} {:2}", FACES, A, B),
        FACES,
        {"Bald": A, "Young": B},
    ),
    "CelebA by id": (
        "3\nBald Young\n" + rows("{} {} {}", stems(FACES), A, B),
        FACES,
        {"Bald": A, "Young": B},
    ),
    "CelebA, one column": ("3\nBald\n" + rows("{} {}", FACES, A), FACES, {"Bald": A}),
    "CelebA's boxes": (
        "3\nimage_id x y\n" + rows("{}    {}  {}", FACES, A, B),
        FACES,
        {"x": A, "y": B},
    ),
    "CelebA's partition": (rows("{} {}", FACES, B), FACES, {"label": B}),
    "a title": ("Faces seen in May\n" + rows("{} {}", FACES, B), FACES, {"label": B}),
    "captions": (rows("{} {}", NAMES, TEXTS), NAMES, {"label": TEXTS}),
    "ids and captions": (rows("{} {}", stems(NAMES), TEXTS), NAMES, {"label": TEXTS}),
    "a count": ("30\n" + rows("{} {}", FACES, B), FACES, {"label": B}),
    "R": ('"file" "x"\n' + rows('"{}" "{}" {}', "123", NAMES, B), NAMES, {"x": B}),
    "R, row names": (
        '"x" "a b"\n' + rows('"{}" {} "{}"', NAMES, B, FISH),
        NAMES,
        {"x": B, "a b": FISH},
    ),
    "R, one column": ('"x"\n' + rows('"{}" {}', NAMES, B), NAMES, {"x": B}),
    "R, no quotes": ("file x\n" + rows("{} {} {}", "123", PETS, B), PETS, {"x": B}),
    "Pets": (PETS_TOP + rows("{} {} {}", stems(PETS), A, B), PETS, {"label1": A, "label2": B}),
    "NumPy": ("# image x\n" + rows("{} {}", NAMES, B), NAMES, {"x": B}),
    "VOC": (rows("{} {:2}", stems(FACES), A), FACES, {"label": A}),
    "CUB": (rows("{} {}", B, NAMES), NAMES, {"label": B}),
    "id and class": (rows("{} {}", stems(PETS), "xyx"), PETS, {"label": list("xyx")}),
    "id and words": (rows("{} {}", stems(PETS), FISH), PETS, {"label": FISH}),
    "id and commas": (
        rows("{} {}, x", stems(PETS), "abc"),
        PETS,
        {"label1": ["a,", "b,", "c,"], "label2": ["x"] * 3},
    ),
    "spaces on both sides": (rows("{} {}", stems(NAMES), FISH), NAMES, {"label": FISH}),
    "name and words": (rows("{} {} {}", NAMES, B, FISH), NAMES, {"label1": B, "label2": FISH}),
    "heading and words": (
        "image kind\n" + rows("{} sea lion", NAMES),
        NAMES,
        {"kind": ["sea lion"] * 3},
    ),
}


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("layout", LISTS)
def test_list_files(layout, explicit, manifest):
    text, files, fields = LISTS[layout]
    options = {
        "separator": " ",
        "header": not next(iter(fields)).startswith("label"),
        "image": int(layout in ("R", "R, no quotes", "CUB")),
    }
    assert_batch(manifest(text, files, **options if explicit else {}), files, fields)


@pytest.mark.parametrize("separator", ",\t")
def test_rs_tables_with_other_separators(separator, manifest):
    for text in (
        '"x","y"\n' + rows('"{}",{},{}', NAMES, A, B),
        "file,x,y\n" + rows("{},{},{},{}", "123", NAMES, A, B),
    ):
        assert_batch(manifest(text.replace(",", separator)), NAMES, {"x": A, "y": B})


@pytest.mark.parametrize("header", ["image,score", "Bild,Note"])
def test_a_header_that_lacks_its_last_name_is_not_shifted(header, manifest):
    with pytest.raises(hr.SourceError, match="line 2: the row has 3 cells, but the header has 2"):
        manifest(f"{header}\na.jpg,0,5\nd.JPG,1,5\n")


@pytest.mark.parametrize("name", ["a.jpg", "a"])
@pytest.mark.parametrize("classes", [("sea lion", "pug"), ("pug", "sea lion")])
def test_a_late_class_with_another_number_of_words(name, classes, manifest):
    labels = [classes[0]] * 150 + [classes[1]]
    assert manifest(rows(name + " {}", labels)).column("label") == labels


def test_an_id_that_starts_with_another(manifest):
    files = ["x.jpg", "x copy.jpg"]
    assert_batch(manifest("x cat\nx copy dog\n", files), files, {"label": ["cat", "dog"]})


def test_an_extension_within_a_name(manifest):
    files = ["a.jpg copy.jpg", "x.png files/b.png", "1 c.jpg"]
    assert_batch(manifest(rows("{} {}", files, B), files), files, {"label": B})


def test_random_lists_from_pythons_writer(manifest):
    draw = random.Random(0)
    files = ["a.jpg", "b c.png", "x/y  z.jpg", "1 é.png", "q,r.jpg"]
    for _ in range(60):
        names = draw.choices(files, k=draw.choice([3, 9]))
        texts = draw.choices(["cat", "sea lion", 'a "b" c', "x;y"], k=len(names))
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
        writer = csv.writer(text := io.StringIO(), delimiter=" ", quoting=quoting)
        writer.writerows([("image", "text", "n"), *zip(names, texts, range(99), strict=False)])
        expected = {"text": texts, "n": np.arange(len(names))}
        assert_batch(manifest(text.getvalue(), files), names, expected)


def test_any_text_opens_or_is_refused_by_name(manifest):
    draw = random.Random(0)
    pieces = [
        *NAMES,
        *' ,;\t"#\\/',
        *"\n\n\n  ",
        *["a", "1", "0.5", "image", "label", "Total", "é.jpg", "NA"],
    ]
    pieces += ["https://x.invalid/a.png?k=1", "\xa0", "\r", '""']
    for _ in range(400):
        text = "".join(draw.choices(pieces, k=draw.randrange(1, 20)))
        try:
            assert len(manifest(text, separator=draw.choice([None, " "]))) > 0
        except hr.SourceError as error:
            assert "list.csv" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("img/{}.png", "gt/{}.png"),
        ("a/{}.jpg", "b/{}.png"),
        ("with_mask/{}.jpg", "b/{}.png"),
        ("labelled/{}.png", "seg/{}.png"),
        ("my photos/{}.png", "my masks/{}.png"),
        ("leftImg8bit/{}_leftImg8bit.png", "gtFine/{}_gtFine_labelIds.png"),
        ("/JPEGImages/{}.jpg", "/SegmentationClassAug/{}.png"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"separator": " ", "header": False, "image": 0}])
def test_lists_of_images_and_masks(image, mask, options, manifest):
    images, masks = ([form.format(n) for n in range(3)] for form in (image, mask))
    files = [name.lstrip("/") for name in images + masks]
    source = manifest(rows("{} {}", images, masks), files, **options)
    assert_batch(source, files[:3], {"mask": masks})
    assert source._file(1, masks[1]).read_text() == files[4]


def test_a_list_of_images_and_masks_needs_no_argument(tmp_path):
    (tmp_path / "0.jpg").write_bytes(encode(np.zeros((4, 4, 3), np.uint8)))
    (tmp_path / "0.png").write_bytes(encode(np.full((4, 4), 5, np.uint8), "PNG"))
    (tmp_path / "list.txt").write_text("0.jpg 0.png 3\n")
    batch = hr.Loader(
        hr.CSV(tmp_path / "list.txt"), [hr.Decode(masks=["mask"])], batch_size=1
    ).peek()
    assert (batch["mask"].tolist(), batch["label"].tolist()) == ([[[5] * 4] * 4], [3])


def test_two_columns_of_images_that_do_not_tell(manifest):
    files = ["left/0.png", "right/0.png"]
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 0, 1$"):
        manifest(" ".join(files), files)
    assert_batch(manifest(" ".join(files), files, image=1), files[1:], {"label": files[:1]})
    with pytest.raises(hr.SourceError, match=r"pass image=, as one of 0, 1$"):
        manifest("file,file\n" + ",".join(files))
    with pytest.raises(hr.SourceError, match=r"named 'file': pick one by its number, of 0, 1$"):
        manifest("file,file\n" + ",".join(files), image="file")


@pytest.mark.parametrize(
    "text",
    [
        "id,mask\n17,m/17.png\n",
        "mask,input\nm/17.png,17.jpg\n",
        "m/17_mask.png,17.jpg\n",
        "image_id,saved_as\n17,17.jpg\n",
        "id,Bild\n1,17.jpg\n",
        "file,page\n17.jpg,https://x.invalid/17.jpg?w=3\n",
        "id,page\n17,https://x.invalid/17\n",
        "17.jpg,https://x.invalid/17\n",
        "https://x.invalid/17,17.jpg\n",
        "Bild mask\n17 m/17.png\n",
        ",label\n17,1\n",
    ],
)
def test_the_column_of_images_is_found(text, manifest):
    assert manifest(text, ["17.jpg", "1.jpg", "m/17.png"])[0]["image"] == b"17.jpg"


@pytest.mark.parametrize(
    ("text", "candidates"),
    [
        ("image_id,thumbnail\n17,m/17.png\n", "'image_id', 'thumbnail'"),
        (",grade\n17,1\n1,1\n", "'grade', 0"),
        ("17 gt/17.png\n", "0, 1"),
        ("17,https://x.invalid/17\n", "0, 1"),
        ("x_5,1\nx_6,1\n", "1, 0"),
        ("name,url\ngone.jpg,https://x.invalid/1.jpg?k=1\n", "'name', 'url'"),
    ],
)
def test_other_files_are_not_taken_for_the_images(text, candidates, manifest):
    with pytest.raises(hr.SourceError, match=f"pass image=, as one of {candidates}$"):
        manifest(text, ["17.jpg", "1.jpg", "m/17.png", "gt/17.png"])


def test_the_first_images_may_be_missing(manifest):
    text = "Nr,Art\n" + rows("x_{},1", range(300))
    source = manifest(text, [f"x_{n}.jpg" for n in range(150, 300)], header=True)
    assert source[299] == {"image": b"x_299.jpg", "Art": 1}


def test_each_name_is_spelled_by_itself(manifest):
    files = ["a\\b.jpg", "sub/e.jpg"]
    for order in (1, -1):
        source = manifest(rows("{}", ["a\\b.jpg", "sub\\e.jpg"][::order]), files)
        assert_batch(source, files[::order], {})
    files = [f"\u00e9{n}.jpg" for n in range(200)] + ["u\u0308.jpg", "m/u\u0308.png"]
    source = manifest(rows("{}", [files[0], "\u00fc.jpg", *files[1:200]]), files)
    assert source[1]["image"].decode() == files[200]
    assert source._file(1, "m\\\u00fc.png").read_text() == files[201]


def test_an_id_does_not_take_the_file_of_another(manifest):
    source = manifest("id\n007\n7\n", ["007.jpg"])
    assert source[0]["image"] == b"007.jpg"
    with pytest.raises(hr.SampleError, match="line 3"):
        source[1]
