"""Pretrained models predict the same through both. Their weights must be in the cache already."""

import os

import pytest
import timm
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

import headrace as hr

from interop.transforms.comparing import is_native, opened, some_photos

PHOTOS = int(os.environ.get("HEADRACE_TEST_PHOTOS", "4"))


def cached(name, *more):
    """The model's folder."""
    files = ("config.json", "model.safetensors", *more)
    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"fetch the weights first: hf download {name} {' '.join(files)}")
    return os.path.dirname(paths[0])


def outputs(model, steps, by_library, files):
    assert is_native(steps)
    pairs = []
    loader = hr.Loader([(file, 0) for file in files], steps, batch_size=8, output="torch")
    with loader, torch.inference_mode():
        for batch in loader:
            theirs = torch.stack([by_library(opened(files[n])) for n in batch["_index"]])
            pairs.append(torch.stack([model(batch["image"]), model(theirs)]))
    return torch.cat(pairs, dim=1)


def assert_same_predictions(ours, theirs):
    agreed = int((ours.argmax(1) == theirs.argmax(1)).sum())
    change = (ours.softmax(1) - theirs.softmax(1)).abs().max()
    print(f"the same class for {agreed} of {len(ours)}; probabilities differ by {change:.4f}")
    assert agreed >= 0.99 * len(ours)  # a near tie may tip
    assert change < 0.1


def through_processor(name, kind, field, files):
    folder = cached(name, "preprocessor_config.json")
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    model = kind.from_pretrained(folder).eval()

    def process(image):
        return processor(image, return_tensors="pt")["pixel_values"][0]

    return outputs(lambda images: model(images)[field], processor, process, files)


def test_timms_resnet(public_data):
    model = timm.create_model(f"local-dir:{cached('timm/resnet18.a1_in1k')}", pretrained=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    files = some_photos(public_data, PHOTOS)
    assert_same_predictions(*outputs(model.eval(), transform, transform, files))


def test_a_resnet_with_convnexts_processor(public_data):
    kind, files = transformers.AutoModelForImageClassification, some_photos(public_data, PHOTOS)
    assert_same_predictions(*through_processor("microsoft/resnet-50", kind, "logits", files))


def test_dinov2s_embeddings(public_data):
    kind, files = transformers.AutoModel, some_photos(public_data, PHOTOS)
    ours, theirs = through_processor("facebook/dinov2-small", kind, "pooler_output", files)
    least = torch.cosine_similarity(ours, theirs).min()
    print(f"the least cosine similarity is {least:.5f}")
    assert least > 0.998
