"""The benchmarks are too slow to run here, but their data must open."""

import runpy

import pytest
from PIL import Image

from support import PROJECT


@pytest.mark.parametrize("kind", ["imagenet", "coco", "tiny", "progressive", "png", "webp", "mix"])
def test_each_kind_of_data_opens(kind, tmp_path):
    for folder in "imagenet/cat", "imagenet/dog", "coco/train2017", "coco/val2017":
        (tmp_path / folder).mkdir(parents=True)
        Image.new("RGB", (40, 30)).save(tmp_path / folder / "photo.jpg")
    open_images = runpy.run_path(PROJECT / "benchmarks/derived.py")["open_images"]
    assert len(open_images(kind, tmp_path, tmp_path / "made")) == 2
