"""The recipe makes what Qwen-VL's processor does."""

import datasets
import numpy as np
import torch
from PIL import Image
from transformers.models.qwen2_vl.image_processing_pil_qwen2_vl import Qwen2VLImageProcessorPil

from doc_pages import blocks, run_blocks
from support import encode, picture


def on_white(image):
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def test_the_patches_are_the_processors(rng, tmp_path, monkeypatch):
    transparent = np.dstack([picture(rng, 90, 150), picture(rng, 90, 150)[..., 0]])
    rows = [
        [encode(picture(rng, 333, 500)), encode(transparent, "PNG")],
        [],
        [encode(picture(rng, 20, 31)[..., 0]), encode(picture(rng, 70, 130), orientation=6)],
        [encode(np.tile(picture(rng, 300, 250), (4, 4, 1)))],
    ]
    messages = [[{"role": "user", "content": str(n)}] for n in range(len(rows))]
    dataset = datasets.Dataset.from_dict({"images": rows, "messages": messages})
    dataset = dataset.cast_column("images", datasets.List(datasets.Image()))
    dataset.to_parquet(tmp_path / "conversations/0.parquet")
    monkeypatch.chdir(tmp_path)

    names = run_blocks(blocks("vision-language"))
    [batch] = names["loader"]
    bare = names["for_qwen"]({"image": [torch.zeros(3, 28, 56)], "messages": []})
    assert bare["image_grid_thw"].tolist() == [[1, 2, 4]]
    order = [messages.index(own) for own in batch["messages"]]
    assert sorted(order) == [0, 1, 2, 3]
    processor = Qwen2VLImageProcessorPil()
    images = [on_white(image).convert("RGB") for n in order for image in dataset[n]["images"]]
    expected = processor(images=images, return_tensors="pt")
    assert torch.equal(batch["image_grid_thw"], expected["image_grid_thw"])
    levels = (
        (batch["pixel_values"] - expected["pixel_values"]).abs() * 255 * max(processor.image_std)
    )
    for own in levels.split(expected["image_grid_thw"].prod(1).tolist()):
        assert own.mean() < 0.5
