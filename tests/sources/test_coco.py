import contextlib
import copy
import json
import os
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from PIL import Image
from pycocotools import mask as codes
from pycocotools.coco import COCO

import headrace as hr

from coco_files import content, write_coco
from gpu_checks import compare

ALL = ["image_id", "boxes", "labels", "masks", "iscrowd", "area"]


def opened(root, given=None, fields=ALL):
    return hr.COCO(*write_coco(root, given), fields=fields)


def changed(key, change):
    given = content()
    given[key] = [change(entry) for entry in given[key]]
    return given


def without(key, *names):
    return changed(key, lambda entry: {n: v for n, v in entry.items() if n not in names})


def with_first(**values):
    given = content()
    given["annotations"][0] |= values
    return given


def assert_as_pycocotools(source, path):
    theirs = COCO(path)
    assert list(source.column("image_id")) == theirs.getImgIds()
    for sample in source:
        own, image = theirs.imgToAnns[sample["image_id"]], theirs.imgs[sample["image_id"]]
        boxes = np.reshape([one["bbox"] for one in own], (-1, 4))
        boxes[:, 2:] += boxes[:, :2]
        masks = np.reshape([*map(theirs.annToMask, own)], (-1, image["height"], image["width"]))
        expected = {
            "boxes": boxes.astype("f4"),
            "labels": np.array([one["category_id"] for one in own], "i8"),
            "iscrowd": np.array([one["iscrowd"] for one in own], "i8"),
            "area": np.array([one["area"] for one in own], "f4"),
            "masks": masks.astype("u1"),
        }
        if "keypoints" in sample:
            points = np.array([one["keypoints"] for one in own], "f4")
            expected["keypoints"] = points.reshape(-1, 17, 3)
        for name, values in expected.items():
            assert type(sample[name]) is np.ndarray
            assert_array_equal(sample[name], values, strict=True)
    assert all(source.classes[key] == one["name"] for key, one in theirs.cats.items())


@pytest.mark.parametrize("kind", ["instances", "person_keypoints"])
def test_real_files_give_what_pycocotools_gives(public_data, kind):
    images, path = (public_data / "coco" / n for n in ("train2017", "annotations"))
    path, more = path / f"{kind}_train2017.json", ["keypoints"] * (kind != "instances")
    assert_as_pycocotools(hr.COCO(images, path, fields=ALL + more), path)
    sample = hr.COCO(images, path)[0]
    assert sample.keys() == {"image", *ALL, *more} - {"masks"}
    assert sample["image"] == (images / "000000522418.jpg").read_bytes()


def test_real_captions(public_data):
    path = public_data / "coco/annotations/captions_train2017.json"
    source, listed = hr.COCO(public_data / "coco/train2017", path), json.loads(path.read_text())
    batch = hr.Loader(source, [hr.Resize((8, 8))], batch_size=10).peek()
    assert list(batch) == ["image", "image_id", "captions", "_index", "_valid"]
    for key, captions in zip(batch["image_id"], batch["captions"], strict=True):
        assert captions == [
            one["caption"] for one in listed["annotations"] if one["image_id"] == key
        ]


@pytest.mark.parametrize("shift", [0, -3, 700, 0.0999])
def test_crowds_empty_images_and_any_coordinates(tmp_path, shift):
    code = codes.encode(np.asfortranarray(np.eye(36, 48, dtype="u1")))
    given = with_first(segmentation=[[1, 1, 9, 1, 9, 9], [2 + shift, 12, 30.5, 12, 20, 33 + shift]])
    given["annotations"][3]["segmentation"] = code | {"counts": code["counts"].decode()}
    source = opened(tmp_path, given)
    assert_as_pycocotools(source, tmp_path / "instances.json")
    assert source.classes == ["", "cat", "", "", "dog"]
    assert_equal(source.column("masks"), [sample["masks"] for sample in source])
    assert type(hr.Subset(source, [1]).column("masks")[0]) is np.ndarray


def as_text(value):
    if isinstance(value, dict):
        return {name: as_text(own) for name, own in value.items()}
    return list(map(as_text, value)) if isinstance(value, list) else str(value)


def reshaped(shape):
    def change(one):
        is_polygon = isinstance(outline := one["segmentation"], list)
        return one | {"segmentation": np.reshape(outline, shape).tolist()} if is_polygon else one

    return changed("annotations", change)


def named(pattern):
    return changed("images", lambda one: one | {"file_name": pattern.format(one["file_name"])})


def dragged_backwards(one):
    x, y, w, h = one["bbox"]
    return one | {"bbox": [x + w, y + h, -w, -h]}


def only_urls(one):
    name = one.pop("file_name")
    return one | {"coco_url": f"http://images.invalid/pictures/{name}"}


EXPORTS = {
    "numbers as text": changed("annotations", as_text),
    "sizes as floats": changed("images", lambda one: one | {"width": float(one["width"])}),
    "ids as floats": changed("annotations", lambda one: one | {"image_id": one["image_id"] + 0.0}),
    "categories as text": changed("categories", as_text),
    "no sizes": without("images", "width", "height"),
    "no annotation ids": without("annotations", "id"),
    "equal annotation ids": changed("annotations", lambda one: one | {"id": 1}),
    "flags": changed("annotations", lambda one: one | {"iscrowd": bool(one["iscrowd"]) or None}),
    "no boxes": without("annotations", "bbox"),
    "empty boxes": changed("annotations", lambda one: one | {"bbox": []}),
    "negative sizes": changed("annotations", dragged_backwards),
    "flat polygons": reshaped(-1),
    "points": reshaped((-1, 2)),
    "polygons of points": reshaped((1, -1, 2)),
    "names in annotations": changed("annotations", lambda one: one | {"file_name": "x.jpg"}),
    "image_id in images": changed("images", lambda one: one | {"image_id": 9}),
    "annotations first": dict(reversed(content().items())),
    "an image twice": content() | {"images": content()["images"] * 2},
    "an unlisted image": content()
    | {"annotations": [{"image_id": 77, "bbox": "?"}, *content()["annotations"]]},
    "the folder's name": named("pictures/{}"),
    "backslashes": named("pictures\\{}"),
    "a dot": named("./{}"),
    "another machine": named("/data/upload/1/{}"),
    "Windows": named("C:\\Users\\me\\{}"),
    "a folder above": named("../../export/{}"),
    "LVIS": changed("images", only_urls),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_exports_give_the_same(tmp_path, export):
    expected = list(opened(tmp_path))
    source = opened(tmp_path, EXPORTS[export])
    assert_equal(list(source), expected)
    assert source.classes[4] == "dog"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encodings_and_accents(tmp_path, encoding):
    expected, (images, path) = list(opened(tmp_path)), write_coco(tmp_path)
    (images / "9.jpg").rename(images / "e\u0301.jpg")
    path.write_text(path.read_text().replace("9.jpg", "\u00e9.jpg"), encoding)
    assert_equal(list(hr.COCO(images, path, fields=ALL)), expected)


def test_names_start_from_the_folder(tmp_path):
    expected = list(opened(tmp_path))
    for given in named("pictures/{}"), EXPORTS["LVIS"], named(f"{tmp_path}/pictures/{{}}"):
        assert_equal(list(hr.COCO(tmp_path, write_coco(tmp_path, given)[1], fields=ALL)), expected)
    with pytest.raises(hr.SampleError, match=r"pictures/val/9\.jpg.*No such file"):
        opened(tmp_path, named("val/{}"))[0]
    with pytest.raises(hr.SourceError, match=r"'/9/9\.jpg' and '/0/9\.jpg' would both be"):
        opened(tmp_path, changed("images", lambda one: one | {"file_name": f"/{one['id']}/9.jpg"}))


def test_what_a_file_lacks(tmp_path):
    bare = without("annotations", "iscrowd", "area", "segmentation")
    assert list(opened(tmp_path, bare, None)[0]) == ["image", "image_id", "boxes", "labels"]
    sample = opened(tmp_path, bare, ["iscrowd", "area"])[0]
    assert (sample["iscrowd"].tolist(), sample["area"].tolist()) == ([0, 0, 0], [600, 40, 312.5])
    with pytest.raises(hr.SourceError, match="no 'masks', as no annotation has a segmentation"):
        opened(tmp_path, bare)
    masks = opened(tmp_path, with_first(segmentation=[]))[0]["masks"]
    assert masks.any((1, 2)).tolist() == [False, True, True]
    test_dev = {"images": content()["images"]}
    assert list(opened(tmp_path, test_dev, None)[0]) == ["image", "image_id"]
    assert opened(tmp_path, test_dev)[0]["masks"].shape == (0, 40, 60)


def test_ids_stay_as_they_are(tmp_path):
    given = changed("images", lambda one: one | {"id": f"00{one['id']}"})
    for one in given["annotations"]:
        one |= {"image_id": f"00{one['image_id']}", "category_id": one["category_id"] * 10**9}
    given["categories"] = [{"id": 10**9, "name": "cat"}]
    source = opened(tmp_path, given)
    assert source.column("image_id") == ["009", "000", "003", "005"]
    assert source[0]["labels"].tolist() == [4 * 10**9, 10**9, 10**9]
    assert source.classes[10**9] == "cat"


@pytest.mark.parametrize(
    ("names", "mirrored"),
    [
        (["nose", "left_eye", "right_eye"], [0, 2, 1]),
        (["LShoulder", "Neck", "RShoulder"], [2, 1, 0]),
        (["Paw right 1", "Paw left 1", "Paw left 2"], [1, 0, 2]),
        (["bright", "bleft", "tail"], [0, 1, 2]),
    ],
)
def test_a_mirror_exchanges_left_and_right(tmp_path, names, mirrored):
    given = with_first(keypoints=[5, 6, 2, 7, 8, 1, 9, 10, 2])
    given["categories"][0]["keypoints"] = names
    source = opened(tmp_path, given, ["keypoints"])
    [points] = hr.Loader(source, [hr.RandomHorizontalFlip(1)], batch_size=1).peek()["keypoints"]
    assert_array_equal(points[0], np.array([[55, 6, 2], [53, 8, 1], [51, 10, 2]])[mirrored])
    assert not points[1:, :, 2].any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (content()["annotations"], "a list of results"),
        ({"data": []}, "with \"images\", but it has only 'data'"),
        ({"images": []}, "lists no images"),
        ({"images": ["9.jpg"]}, r"images\[0\] must be an object"),
        (without("images", "id"), r"images\[0\] must have an id and a file_name"),
        (
            without("annotations", "image_id"),
            r"annotations\[0\] must be an object with an image_id",
        ),
        (changed("images", lambda one: one | {"id": 9}), "'9.jpg' and '0.jpg' both have the id 9"),
        (changed("images", lambda one: one | {"width": "wide"}), "the width 'wide'"),
        (changed("images", lambda one: one | {"id": one["id"] + 99}), "no annotation belongs"),
        (changed("categories", lambda one: one | {"id": 1}), "'dog' and 'cat' both have the id"),
        (changed("categories", lambda one: one | {"id": "x"}), "the id 'x', but labels are"),
        (changed("annotations", lambda one: one | {"bbox": [0.1] * 4}), "between 0 and 1"),
        (changed("annotations", lambda one: one | {"category_id": "x"}), 'category_id "x"'),
        (with_first(file_name="9.png", segments_info=[]), "panoptic"),
        ({"images": content()["images"], "annotation": content()["annotations"]}, "must be in"),
    ],
)
def test_bad_files(tmp_path, given, message):
    with pytest.raises(hr.SourceError, match=rf"instances\.json.*{message}"):
        opened(tmp_path, given)


def test_bad_arguments(tmp_path):
    images, path = write_coco(tmp_path)
    with pytest.raises(ValueError, match="but not 'bbox'"):
        hr.COCO(images, path, fields=["bbox"])
    with pytest.raises(TypeError, match="fields must be a list"):
        hr.COCO(images, path, fields="boxes")
    with pytest.raises(hr.SourceError, match="images is not a folder"):
        hr.COCO(path, images)
    with pytest.raises(hr.SourceError, match=r"none\.json: No such file"):
        hr.COCO(images, tmp_path / "none.json")
    path.write_text(path.read_text()[:-9])
    with pytest.raises(hr.SourceError, match=r"instances\.json is not JSON: .*line 1 column"):
        hr.COCO(images, path)


@pytest.mark.parametrize(
    "values",
    [
        {"bbox": [1, 2, 3, 4, 5]},
        {"bbox": [1, 2, None, 4]},
        {"bbox": [1, 2, float("nan"), 4]},
        {"bbox": "1234"},
        {"category_id": 1.5},
        {"category_id": None},
        {"iscrowd": 2},
        {"area": "large"},
        {"segmentation": [[1, 2, 3, 4, 5, 6], [1, 2, 3]]},
        {"segmentation": {"counts": [1]}},
    ],
    ids=str,
)
def test_a_bad_annotation_fails_only_its_image(tmp_path, values):
    expected, source = list(opened(tmp_path)), opened(tmp_path, with_first(**values))
    with pytest.raises(hr.SampleError, match=rf"9\.jpg: annotation 7 has the {min(values)}"):
        source[0]
    assert_equal([source[n] for n in (1, 2, 3)], expected[1:])
    loader = hr.Loader(source, [hr.Resize((8, 8))], batch_size=4, on_error="skip")
    assert next(iter(loader))["_valid"].tolist() == [False, True, True, True]
    assert opened(tmp_path, with_first(**values), ["image_id"])[0]["image_id"] == 9


def test_the_cache_never_gives_other_samples(tmp_path, cache, monkeypatch):
    expected = list(opened(tmp_path))
    images, path = write_coco(tmp_path, with_first(notes=" " * 2**20))
    assert "masks" not in hr.COCO(images, path)[0]
    assert_equal(list(hr.COCO(images, path, fields=ALL)), expected)
    with monkeypatch.context() as patched:
        patched.setattr("headrace._sources.coco.parsing._read", None)
        assert_equal(list(hr.COCO(images, path, fields=ALL)), expected)
    for entry in cache.glob("headrace-" + "?" * 32):
        entry.write_bytes(entry.read_bytes()[:-99])
    assert_equal(list(hr.COCO(images, path, fields=ALL)), expected)
    write_coco(tmp_path, with_first(notes=" " * 2**20, category_id=1))
    assert hr.COCO(images, path, fields=ALL)[0]["labels"][0] == 1


def batches(source, **options):
    steps = [hr.RandomResizedCrop(24), hr.RandomHorizontalFlip(), hr.SanitizeBoundingBoxes()]
    return list(hr.Loader(source, steps, batch_size=3, shuffle=True, **options))


def test_the_fields_follow_the_image_without_a_decode(tmp_path):
    source = opened(tmp_path)
    batch = hr.Loader(source, [hr.RandomHorizontalFlip(1)], batch_size=4, ragged=True).peek()
    for n, sample in enumerate(source):
        left, top, right, bottom = sample["boxes"].T
        width = sample["masks"].shape[2]
        assert_allclose(batch["boxes"][n], np.c_[width - right, top, width - left, bottom])
        assert_array_equal(batch["masks"][n], sample["masks"][..., ::-1], strict=True)
        assert_array_equal(batch["iscrowd"][n], sample["iscrowd"], strict=True)


def test_views_pickles_and_buckets_give_the_same(tmp_path, bucket):
    source = opened(tmp_path)
    url, expected = bucket.upload(tmp_path), batches(source)
    parts = hr.Subset(source, [0, 1]), hr.Subset(opened(tmp_path), [2, 3])
    remote = hr.COCO(f"{url}/pictures", f"{url}/instances.json", fields=ALL)
    for other in hr.Concat(parts), pickle.loads(pickle.dumps(source)), remote:
        assert_equal(batches(other), expected)


def test_the_size_tells_how_a_rotated_photo_was_annotated(tmp_path):
    def first_batch(given):
        images, path = write_coco(tmp_path, given)
        exif = Image.Exif()
        exif[0x0112] = 6
        Image.new("RGB", (40, 60)).save(images / "9.jpg", exif=exif)
        return hr.Loader(hr.COCO(images, path, fields=ALL), [hr.Decode()], batch_size=1).peek()

    expected, batch = opened(tmp_path)[0], first_batch(content())
    assert batch["image"].shape == (1, 3, 40, 60)
    for name in "boxes", "masks":
        assert_array_equal(batch[name][0], expected[name])
    with pytest.raises(hr.SampleError, match="need a width and a height"):
        first_batch(without("images", "width"))
    with pytest.raises(hr.SampleError, match=r"9\.jpg.*61"):
        first_batch(changed("images", lambda one: one | {"width": 61}))


def test_ranks_resume_and_maps_change_nothing(tmp_path):
    source, steps = opened(tmp_path), [hr.Buckets([(16, 24)]), hr.SanitizeBoundingBoxes()]
    [whole] = hr.Loader(source, steps, batch_size=4, shuffle=True)

    def look(sample, rng):
        assert type(sample["masks"]) is np.ndarray
        return sample

    mapped = [hr.Map(look, decode=False), *steps, hr.Map(look)]
    assert_equal(hr.Loader(source, mapped, batch_size=4, shuffle=True).peek(), whole)
    first = hr.Loader(source, steps, batch_size=2, shuffle=True)
    next(iter(first))
    for rank in 0, 1:
        later = hr.Loader(source, steps, batch_size=1, shuffle=True, shard=(rank, 2))
        later.load_state_dict(first.state_dict())
        assert_equal(list(later), [{name: own[2 + rank :][:1] for name, own in whole.items()}])


def test_it_gives_the_same_on_a_gpu(tmp_path, gpu):
    steps = [hr.RandomResizedCrop(16), hr.SanitizeBoundingBoxes(), hr.Normalize()]
    compare(opened(tmp_path), steps, output="torch", decoder="cuda")


ODD_VALUES = [
    *(None, True, -1, 0, 1.5, 2**40, 10**400, float("nan"), float("inf"), "", "x", "\ud800/\0"),
    *([], [[]], [None], [1, 2], [[1, 2], 3], {}, {"image_id": 9}, {"size": [0, 0], "counts": []}),
]


def mutate(holder, rng):
    keys = list(holder) if isinstance(holder, dict) else range(len(holder))
    key = keys[rng.integers(len(keys))]
    if isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8:
        mutate(holder[key], rng)
    elif rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(ODD_VALUES[rng.integers(len(ODD_VALUES))])


def test_any_changed_file_gives_samples_or_one_of_our_errors(tmp_path, rng):
    (images, path), opened_count = write_coco(tmp_path), 0
    rounds = int(os.environ.get("HEADRACE_TEST_MUTATIONS", 300))
    for _ in range(rounds):
        given = with_first(keypoints=[1, 2, 2], caption="text")
        given["categories"][0]["keypoints"] = ["nose"]
        del given["annotations"][2]["bbox"]
        for _ in range(2):
            mutate(given, rng)
        path.write_text(json.dumps(given))
        with contextlib.suppress(hr.SourceError, hr.SampleError):
            for sample in hr.COCO(images, path, fields=[*ALL, "keypoints", "captions"]):
                assert len({len(sample[name]) for name in (*ALL[1:], "keypoints")}) == 1
            opened_count += 1
    assert 0 < opened_count < rounds
