"""examples/evaluate.py, with weights that are in the cache already: tests download nothing."""

import os
import re

import pytest
from huggingface_hub import try_to_load_from_cache

from delivery.frameworks.jobs import run
from support import PROJECT

MODEL, FILES = "timm/resnet18.a1_in1k", ("config.json", "model.safetensors")


def test_a_pretrained_model_predicts_as_it_does_through_torchvision(public_data):
    if not all(isinstance(try_to_load_from_cache(MODEL, name), str) for name in FILES):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"fetch the weights first: hf download {MODEL} {' '.join(FILES)}")
    data = "--data_dir", public_data / "imagenet", "--labels", public_data / "imagenet_labels.csv"
    output = run(PROJECT / "examples/evaluate.py", *data, OMP_NUM_THREADS="2")
    ours, theirs, agreed = map(int, re.findall(r": (\d+) of 200 ", output))
    assert theirs >= 140
    # Resized pixels differ a little, which may tip a near tie.
    assert abs(ours - theirs) <= 2
    assert agreed >= 196
