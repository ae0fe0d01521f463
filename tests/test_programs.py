"""The command line, the examples and the README, run as a user would run them."""

import re
import shutil

import numpy as np
import pytest
from PIL import Image

from support import PROJECT, run_python


def test_the_demo_draws_its_own_images_and_saves_a_picture(tmp_path):
    output = run_python("-m", "headrace", "demo", "--images", 300, cwd=tmp_path)
    assert "draws its own JPEGs" in output
    assert re.search(r"300/300 [\d,]+ images/s", output)
    picture = np.asarray(Image.open(tmp_path / "headrace-demo.png"))
    assert picture.shape == (4 * 246, 8 * 228, 3)
    assert picture[2:226, 2:226].std() > 10


def test_the_demo_on_a_flat_folder(photos, tmp_path):
    output = run_python("-m", "headrace", "demo", photos / "class0", "--images", 9, cwd=tmp_path)
    assert "draws its own" not in output
    assert (tmp_path / "headrace-demo.png").exists()


def test_bench_compares_with_installed_peers(photos):
    options = "--batch-size", 8, "--batches", 2, "--rounds", 1
    output = run_python("-m", "headrace", "bench", photos, *options)
    assert "Bottleneck: " in output
    assert re.search(r"DataLoader\D+[\d,]+\D+[\d.]+x", output)


@pytest.mark.parametrize("command", ["demo", "bench"])
def test_a_users_mistake_shows_no_traceback(command, tmp_path):
    output = run_python("-m", "headrace", command, tmp_path / "[red]nowhere", status=1)
    assert (
        output
        == f"error: can't list the folder {tmp_path}/[red]nowhere: No such file or directory\n"
    )


def test_flat_folder_example(public_data):
    options = "--batch_size", 4, "--image_size", 96, "--shuffle"
    folder = public_data / "coco/val2017"
    output = run_python(PROJECT / "examples/flat_folder.py", "--data_dir", folder, *options)
    assert "Found 10 files" in output
    assert "First batch: (4, 3, 96, 96) float32" in output


def test_flat_folder_example_logs_and_skips_unreadable_files(photos, tmp_path):
    folder = shutil.copytree(photos / "class0", tmp_path / "copy")
    (folder / "03.jpg").write_text("not found")
    output = run_python(PROJECT / "examples/flat_folder.py", "--data_dir", folder)
    assert f"WARNING skipped {folder}/03.jpg: not an image" in output
    assert "Loaded 7 images, skipped 1" in output


@pytest.mark.parametrize(("folder", "size"), [("imagenet", 200), ("coco", 20)])
def test_the_readmes_first_example(folder, size, public_data, tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "imagenet").mkdir()
    (tmp_path / "imagenet/train").symlink_to(public_data / folder)
    monkeypatch.chdir(tmp_path)
    steps = []

    def train_step(images, labels):
        steps.append((tuple(images.shape), tuple(labels.shape)))

    exec(code, {"train_step": train_step})
    assert steps == [((size, 3, 224, 224), (size,))] * 90
