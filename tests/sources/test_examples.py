"""The sources' examples, run as a user would run them."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image

import headrace as hr

from delivery.frameworks.jobs import run, torchrun
from support import PROJECT, difference, picture, run_python
from writers import write_samples, write_videos


def test_csv_labels(photos, tmp_path):
    files = sorted((photos / "class0").iterdir())
    rows = "".join(f"{file.name},{n},{n / 4}\n" for n, file in enumerate(files))
    (tmp_path / "mos.csv").write_text("image,label1,label2\n" + rows)
    options = "-images_folder", photos / "class0", "-mos_file", "mos.csv", "-batch_size", 5
    output = run_python(PROJECT / "examples/csv_labels.py", *options, "-epochs", 2, cwd=tmp_path)
    assert re.findall(r"(\d+) images", output) == ["5", "3", "5", "3"]
    sheet = np.asarray(Image.open(tmp_path / "batches/epoch1_batch1.png"))
    assert sheet.shape == (244, 3 * 224, 3)
    expected = Image.open(files[5]).resize((224, 224), Image.Resampling.BILINEAR)
    assert difference(sheet[20:, :224], expected).max() <= 1
    assert sheet[:20].min() < 100, "the titles are missing"


def test_csv_labels_needs_no_flags(photos, tmp_path):
    (tmp_path / "images").symlink_to(photos / "class0")
    rows = [f"{file.name},1,2\n" for file in sorted((photos / "class0").iterdir())[:4]]
    (tmp_path / "images_info.csv").write_text("image,label1,label2\n" + "".join(rows))
    output = run_python(PROJECT / "examples/csv_labels.py", cwd=tmp_path)
    assert re.findall(r"(\d+) images", output) == ["3", "1"] * 3


@pytest.mark.parametrize("stored", ["records", "folder"])
def test_tfrecord_imagenet(stored, photos, tmp_path):
    write_samples(tmp_path, list(hr.Folder(photos)))
    data = (tmp_path,) if stored == "records" else (photos, "--folder")
    output = run_python(PROJECT / "examples/tfrecord_imagenet.py", *data, "--batch_size", 10)
    assert "images (10, 3, 224, 224), labels (10,)" in output
    assert re.search(r"69 images in .* images/s", output)


@pytest.mark.parametrize("flags", [[], ["--shuffle"]])
def test_tfrecord_imagenet_shuffles_only_when_asked(flags, photos, monkeypatch):
    batches, make_loader = [], hr.Loader

    def watched_loader(*arguments, **options):
        loader = make_loader(*arguments, **options)
        batches.append(loader.peek())
        return loader

    monkeypatch.setattr(hr, "Loader", watched_loader)
    monkeypatch.setattr("sys.argv", ["example", str(photos), "--folder", "--epochs", "1", *flags])
    runpy.run_path(str(PROJECT / "examples/tfrecord_imagenet.py"), run_name="__main__")
    ((_, labels),) = batches
    assert (labels.tolist() == sorted(labels)) == (not flags)


@pytest.mark.parametrize("ranks", [1, 2])
def test_arrow_clips(ranks, rng, tmp_path):
    videos = [np.stack([picture(rng, 30, width)] * 22) for width in (40, 50)]
    write_videos(tmp_path / "videos.arrow", videos)
    launcher = torchrun(ranks) if ranks > 1 else ()
    options = "--pyarrow_dir", tmp_path, "--size", 16, "--batch_size", 3
    output = run(*launcher, PROJECT / "examples/arrow_clips.py", *options)
    for rank in range(ranks):
        assert f"rank {rank}: opened 10 clips in " in output
        assert f"rank {rank}: batch 0 has the shape (3, 4, 3, 16, 16)" in output
        assert f"rank {rank}: loaded {10 // ranks} clips in " in output


@pytest.mark.parametrize("ranks", [1, 2])
def test_video_clips(ranks, tmp_path):
    from video_files import video  # which skips this without PyAV

    for n in range(6):
        (path := tmp_path / f"class{n % 2}/{n}.mp4").parent.mkdir(exist_ok=True)
        path.write_bytes(video(7))
    launcher = torchrun(ranks) if ranks > 1 else ()
    options = tmp_path, "--length", 4, "--stride", 2, "--size", 16, "--batch_size", 3
    output = run(*launcher, PROJECT / "examples/video_clips.py", *options)
    for rank in range(ranks):
        assert f"rank {rank}: opened 6 videos in 2 classes" in output
        assert f"rank {rank}: batch 0 has the shape (3, 4, 3, 16, 16)" in output
        assert f"rank {rank}: loaded {6 // ranks} clips in " in output
    assert "from frame 0 to 6" in output
