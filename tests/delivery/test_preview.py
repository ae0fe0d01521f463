"""`Loader.preview`. A first tile starts 4 pixels from the picture's corner."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import ImageDraw

import headrace as hr

from coco_files import write_coco, write_yolo
from support import difference, encode, picture, pillow_pixels


def first_tile(loader, height, width):
    return np.asarray(loader.preview())[4 : 4 + height, 4 : 4 + width]


@pytest.mark.parametrize("output", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_shows_the_next_batch_before_normalizing(photos, output, layout, dtype):
    crop, options = hr.RandomResizedCrop(160), {"batch_size": 5, "shuffle": True}
    plain = hr.Loader(hr.Folder(photos), [crop], layout="HWC", **options)
    options |= {"output": output, "layout": layout, "as_tuple": ("image", "_index")}
    loader = hr.Loader(hr.Folder(photos), [crop, hr.Normalize(dtype=dtype)], **options)
    expected, tile = plain.peek(), first_tile(loader, 160, 160)
    assert difference(tile, expected["image"][0]).max() <= (dtype == "bfloat16")
    assert_array_equal(next(iter(loader))[1], expected["_index"])


def test_in_a_loop_it_uses_up_nothing(photos):
    loader = hr.Loader(hr.Folder(photos), [hr.Resize((128, 128))], batch_size=8, layout="HWC")
    batches = iter(loader)
    next(batches)
    assert_array_equal(first_tile(loader, 128, 128), next(batches)["image"][0])


def test_a_plain_readers_images_are_decoded(rng):
    data = encode(picture(rng, 130, 150))
    loader = hr.Loader([{"image": data}, {"image": b"text"}], batch_size=2)
    assert_array_equal(np.asarray(loader.preview(1))[4:134, 4:154], pillow_pixels(data))
    with pytest.raises(hr.SampleError, match="sample 1: not an image"):
        loader.preview()


def test_clips_and_views_are_strips(rng):
    clip = np.stack([picture(rng, 128, 128) for _ in range(3)])
    strip = first_tile(hr.Loader([{"image": clip}], [hr.Decode()], batch_size=1), 128, 3 * 129)
    assert_array_equal(strip.reshape(128, 3, 129, 3)[:, :, :128].swapaxes(0, 1), clip)
    views = hr.Views({"plain": [], "flipped": [[hr.RandomHorizontalFlip(1)]]})
    strip = first_tile(hr.Loader([{"image": clip[0]}], [views], batch_size=1), 128, 2 * 129)
    assert_array_equal(strip[:, 129:-1], clip[0, :, ::-1])


def test_masks_are_tinted_and_boxes_outlined():
    mask = np.zeros((200, 200), np.uint8)
    mask[:50, :50] = 3
    sample = {"image": np.full((200, 200, 3), 90, np.uint8), "mask": mask}
    sample["boxes"] = [[20, 100, 80, 150]]
    steps = [hr.Decode(masks=("mask",), boxes=("boxes",)), hr.RandomHorizontalFlip(1)]
    tile = first_tile(hr.Loader([sample], steps, batch_size=1), 200, 200)
    changed = (tile != 90).any(2)
    assert_array_equal(changed[:90], mask[:90, ::-1] > 0)
    assert_array_equal(tile[100, 120:180], [(255, 255, 0)] * 60)
    assert not changed[103:147, 123:177].any()


def test_titles_follow_the_labels():
    def title(**fields):
        loader = hr.Loader([{"image": np.zeros((128, 128), np.uint8), **fields}], batch_size=1)
        return np.asarray(loader.preview())[132:].tobytes()

    assert title(label=7) == title(caption="7") != title(label=8)
    assert title(label=[[1, 2], [3]]) == title()
    assert title(label=0.25) == title(label="0.25")
    assert len({title(), title(caption="\udcff猫\n" * 999), title(label=np.arange(3), t="x")}) == 3


def test_a_stream_and_a_notebook(rng):
    images = [picture(rng, 128, 128) for _ in range(2)]
    loader = hr.Loader(hr.Stream(lambda: zip(images, "ab", strict=True)), batch_size=2)
    assert loader.preview()._repr_png_().startswith(b"\x89PNG")
    assert [batch["label"] for batch in loader] == [["a", "b"]]


def test_instances_have_their_own_tints_and_keypoints_are_dots():
    masks = np.zeros((2, 200, 200), np.uint8)
    masks[0, 10:20, 10:20] = masks[1, :50, :50] = 1
    sample = {"image": np.full((200, 200, 3), 90, np.uint8), "masks": masks}
    sample["points"] = [[[100, 100, 2], [120, 100, 1], [140, 100, 0]]]
    steps = [hr.Decode(masks="masks", keypoints="points")]
    tile = first_tile(hr.Loader([sample], steps, batch_size=1), 200, 200)
    assert_array_equal((tile[:90] != 90).any(2), masks[1, :90])
    assert (tile[15, 15] != tile[30, 30]).any()
    assert_array_equal(tile[100, [100, 120, 140]], [(255, 0, 0), (0, 0, 255), (90, 90, 90)])


def test_boxes_have_the_names_of_their_classes(tmp_path, monkeypatch):
    from torchvision import datasets

    def texts(source, *steps):
        written = []
        monkeypatch.setattr(
            ImageDraw.ImageDraw, "text", lambda _, at, text, *a: written.append(text)
        )
        hr.Loader(source, steps, batch_size=2, ragged=True).preview()
        return written

    files, (images, labels) = write_coco(tmp_path), write_yolo(tmp_path)
    assert texts(hr.COCO(*files), hr.Decode()) == ["dog", "cat", "cat", "cat", "9.jpg", "0.jpg"]
    assert texts(hr.Folder(images, boxes=labels))[:3] == ["traffic light", "cat", "cat"]
    assert texts(hr.Folder(images, boxes=labels, classes=False))[:3] == ["1", "0", "0"]
    wrapped = datasets.wrap_dataset_for_transforms_v2(datasets.CocoDetection(*files))
    assert texts(wrapped, hr.Decode())[:1] == ["cat"]
