import numpy as np
import pytest

import headrace as hr

from support import encode, repeated

BLACK = np.zeros((20, 30, 3), np.uint8)
NAMED = hr.Decode(keypoints="keypoints")


def moved(points, steps, decode=NAMED, image=BLACK):
    return repeated({"image": image, "keypoints": points}, [decode, *steps], 1)["keypoints"][0]


@pytest.mark.parametrize(
    "step",
    [
        hr.RandomResizedCrop(90),
        hr.RandomRotation(60),
        hr.RandomAffine(20, (0.3, 0.3), (1, 2), 10),
        hr.RandomPerspective(p=1),
        hr.RandomCrop(70, padding=9),
    ],
)
def test_a_visible_point_lies_on_its_spot_of_the_image(step):
    image = np.zeros((80, 100, 3), np.uint8)
    spots = [(12, 14), (50, 40), (88, 66)]
    for channel, (x, y) in enumerate(spots):
        image[y - 4 : y + 4, x - 4 : x + 4, channel] = 255
    sample = {"image": image, "keypoints": [[(x, y, 2) for x, y in spots]]}
    batch = repeated(sample, [NAMED, hr.RandomHorizontalFlip(), step], 40)
    for pixels, [points] in zip(batch["image"], batch["keypoints"], strict=True):
        height, width = pixels.shape[:2]
        for channel, (x, y, seen) in enumerate(points):
            assert seen == 2 * (0 <= x <= width and 0 <= y <= height)
            assert not seen or pixels[min(int(y), height - 1), min(int(x), width - 1), channel] > 99


def test_a_point_that_was_cut_off_stays_invisible_on_later_padding():
    points = moved([[2, 10, 2], [15, 10, 1]], [hr.CenterCrop((20, 10)), hr.Pad(10)])
    assert points.dtype == np.float32
    assert points.tolist() == [[2, 20, 0], [15, 20, 1]]


def test_points_on_the_border_stay_visible_and_unlabelled_ones_stay_zero():
    steps = [hr.Resize((71, 113)), hr.RandomHorizontalFlip(1), hr.Resize((20, 30))]
    points = moved([[0, 0, 2], [30, 20, 2], [0, 0, 0], [np.nan, 3, 2]], steps)
    assert np.allclose(points[:3], [[30, 0, 2], [0, 20, 2], [0, 0, 0]], atol=1e-4)
    assert points[3, 2] == 0


@pytest.mark.parametrize(
    ("given", "shape"),
    [
        ([[4, 5, 2] * 17], (1, 17, 3)),
        ([4, 5, 2] * 17, (17, 3)),
        ("[[4, 5], [4, 5]]", (2, 2)),
        ([4, 5] * 5, (5, 2)),
        ([4, 5], (1, 2)),
        (np.zeros((0, 17, 3)), (0, 17, 3)),
        (np.zeros((0, 51)), (0, 17, 3)),
        ([], (0, 0, 3)),
    ],
)
def test_forms(given, shape):
    points = moved(given, [hr.RandomHorizontalFlip(1)])
    assert points.shape == shape
    assert np.all(points[..., :2] == (26, 5))


def test_fractions_go_with_the_boxes_format():
    relative = hr.Decode(keypoints="keypoints", box_format="relative_cxcywh")
    assert moved([[0.5, 0.25, 2]], [], relative).tolist() == [[15, 5, 2]]
    with pytest.raises(hr.SampleError, match="coordinate 15, but box_format"):
        moved([[15, 5, 2]], [], relative)
    with pytest.raises(hr.SampleError, match=r"look like fractions.*box_format"):
        moved([[0.5, 0.25, 2]], [])


@pytest.mark.parametrize(
    ("given", "message"),
    [([1] * 12, "may be either"), ("left eye", "not 'left eye'"), (np.ones((2, 5)), r"\(2, 5\)")],
)
def test_what_is_not_points_is_an_error(given, message):
    with pytest.raises(hr.SampleError, match=f"its 'keypoints': .*{message}"):
        moved(given, [])


def test_a_rotated_photo_needs_to_be_told_how_they_were_drawn():
    photo = encode(BLACK, orientation=6)
    with pytest.raises(hr.SampleError, match="annotations="):
        moved([[4, 5, 2]], [], image=photo)
    for drawn, expected in {"stored": [15, 4, 2], "upright": [4, 5, 2]}.items():
        decode = hr.Decode(keypoints="keypoints", annotations=drawn)
        assert moved([[4, 5, 2]], [], decode, photo).tolist() == [expected]


def test_keypoints_that_are_not_named_are_not_left_behind():
    with pytest.raises(hr.SourceError, match=r"Decode\(keypoints="):
        moved([[4, 5, 2]], [hr.CenterCrop(8)], hr.Decode())


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_flat_list_is_split_among_the_boxes(count):
    boxes = [[0, 0, 0, 0]] + [[1, 1, 9, 9]] * (count - 1)
    sample = {"image": BLACK, "boxes": boxes, "keypoints": np.repeat(np.arange(count) + 2, 51)}
    decode = hr.Decode(boxes="boxes", keypoints="keypoints")
    [points] = repeated(sample, [decode, hr.SanitizeBoundingBoxes(labels_getter=None)], 1)[
        "keypoints"
    ]
    assert points.shape == (count - 1, 17, 3)
    assert points[:, 0, 0].tolist() == [3, 4][: count - 1]
