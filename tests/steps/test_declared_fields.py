"""Fields whose kinds the source knows."""

import numpy as np
import pytest
from torch.utils.data import ConcatDataset, Subset

import headrace as hr

from coco_files import content, write_coco, write_yolo
from support import run_python

FLIP = hr.RandomHorizontalFlip(1)


def first(source, steps):
    return hr.Loader(source, steps, batch_size=len(source), ragged=True).peek()


def test_each_member_of_a_concat_keeps_its_own_box_format(tmp_path):
    images, labels = write_yolo(tmp_path)
    given = content() | {
        "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "traffic light"}]
    }
    coco = hr.COCO(*write_coco(tmp_path, given), fields=["boxes", "labels"])
    members = [coco, hr.Folder(images, boxes=labels)]
    expected = [boxes.tolist() for member in members for boxes in first(member, [FLIP])["boxes"]]
    mixed = hr.Subset(hr.Concat(members), [4, 0, 5, 1])
    assert [boxes.tolist() for boxes in first(mixed, [FLIP])["boxes"]] == [
        expected[n] for n in (4, 0, 5, 1)
    ]
    assert expected[5] == [[0, 0, 30, 50]]


def test_the_sources_format_counts_unless_a_map_may_have_changed_it(tmp_path):
    source, decode = hr.COCO(*write_coco(tmp_path)), hr.Decode(boxes="boxes", box_format="xywh")
    assert first(source, [decode, FLIP])["boxes"][1].tolist() == [[8, 3, 28, 43]]
    with pytest.raises(ValueError, match="gives 'boxes' as 'xyxy', not as 'xywh'"):
        first(source, [hr.Map(lambda sample, rng: sample, decode=False), decode])


@pytest.mark.parametrize("decode", [False, True])
def test_a_map_may_use_a_field_up(tmp_path, decode):
    def counted(sample, rng):
        return {"pixels": int(sample.pop("masks").sum())} | sample

    source = hr.COCO(*write_coco(tmp_path), fields=["boxes", "masks"])
    batch = first(source, [hr.Map(counted, decode=decode), FLIP])
    assert batch["pixels"].tolist() == [sample["masks"].sum() for sample in source]
    assert "masks" not in batch
    assert batch["boxes"][1].tolist() == [[8, 3, 28, 43]]


def test_a_loader_without_steps_draws_the_masks(tmp_path):
    source = hr.COCO(*write_coco(tmp_path), fields=["masks"])
    batch = hr.Loader(source, batch_size=4).peek()
    for sample, image, masks in zip(source, batch["image"], batch["masks"], strict=True):
        assert bytes(image) == sample["image"]
        assert type(masks) is np.ndarray
        assert np.array_equal(masks, sample["masks"])


def test_a_narrow_stack_is_not_taken_for_colours_after_a_map(tmp_path):
    source = hr.COCO(*write_coco(tmp_path), fields=["masks"])
    resize, same = hr.Resize((8, 3)), hr.Map(lambda sample, _: sample)
    made, expected = (first(source, [resize, *own, FLIP])["masks"] for own in ([same], []))
    assert [masks.tolist() for masks in made] == [masks.tolist() for masks in expected]


def test_instances_that_a_map_merges_are_stacked_like_any_mask(tmp_path):
    source, resize = hr.COCO(*write_coco(tmp_path), fields=["masks"]), hr.Resize((8, 9))
    merge = hr.Map(lambda sample, _: sample | {"masks": sample["masks"].max(0, initial=0)})
    expected = [masks.max(0, initial=0).tolist() for masks in first(source, [resize])["masks"]]
    assert hr.Loader(source, [resize, merge], batch_size=4).peek()["masks"].tolist() == expected


def test_left_and_right_change_places_in_a_mirror_image(tmp_path):
    given = content()
    for category in given["categories"]:
        category["keypoints"] = ["nose", "left_eye", "right_eye"]
    for annotation in given["annotations"]:
        annotation["keypoints"] = [10, 9, 2, 12, 5, 1, 0, 0, 0]
    source, upside_down = hr.COCO(*write_coco(tmp_path, given)), hr.RandomVerticalFlip(1)
    for steps, expected in [
        ([FLIP], [[20, 9, 2], [0, 0, 0], [18, 5, 1]]),
        ([FLIP, upside_down], [[20, 41, 2], [18, 45, 1], [0, 0, 0]]),
        ([FLIP, hr.Map(lambda sample, rng: sample), FLIP], [[10, 9, 2], [12, 5, 1], [0, 0, 0]]),
    ]:
        assert first(source, steps)["keypoints"][1].tolist() == [expected]
    picked = hr.Map(lambda sample, rng: sample | {"keypoints": sample["keypoints"][:, 1:]})
    with pytest.raises(hr.SourceError, match="3 keypoints, but a Map has left 2"):
        first(source, [picked, FLIP])


@pytest.mark.parametrize("other", [["left_eye", "right_eye", "nose"], ["nose"] * 4])
def test_a_flip_does_not_guess_between_categories_that_disagree(tmp_path, other):
    given = content()
    given["categories"][0]["keypoints"] = ["nose", "left_eye", "right_eye"]
    given["categories"][1]["keypoints"] = other
    for annotation in given["annotations"]:
        annotation["keypoints"] = [10, 9, 2, 12, 5, 1, 0, 0, 0]
    source = hr.COCO(*write_coco(tmp_path, given))
    assert first(source, [hr.Decode()])["keypoints"][1][0, 0].tolist() == [10, 9, 2]
    with pytest.raises(hr.SourceError, match="name them in different orders"):
        first(source, [FLIP])


def test_views_name_the_field_that_they_would_leave_behind(tmp_path):
    with pytest.raises(ValueError, match=r"'boxes' would stay put.*fields="):
        first(hr.COCO(*write_coco(tmp_path)), [hr.Views({"a": [FLIP]})])


def test_torchs_subsets_hide_no_annotations(tmp_path):
    source = hr.COCO(*write_coco(tmp_path))
    batch = first(Subset(ConcatDataset([source, source]), [5, 1]), [FLIP])
    assert [boxes.tolist() for boxes in batch["boxes"]] == [[[8, 3, 28, 43]]] * 2


def test_yolos_boxes_need_the_upright_photo(tmp_path):
    images, labels = write_yolo(tmp_path)
    source = hr.Folder(images, boxes=labels)
    with pytest.raises(ValueError, match="for the upright photos"):
        first(source, [hr.Decode(exif=False)])
    assert len(first(source, [hr.Decode(exif=False, annotations="stored")])["boxes"][0]) == 2


def test_check_counts_classes_that_have_no_names(tmp_path):
    images, labels = write_yolo(tmp_path)
    (labels / "classes.txt").unlink()
    printed = run_python("-m", "headrace", "check", images, "-o", f"boxes={labels}")
    assert "Classes: 0 (2), 1 (1)" in printed
