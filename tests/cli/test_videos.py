"""The commands, the preview and the statistics, on compressed videos."""

import json
import re
import struct

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import headrace as hr
from headrace._cli.bench import torchcodec_peer
from headrace._cli.main import app

import pyav_ffmpeg
from support import encode, picture, run_python
from video_files import distance, plainly_decoded, video
from writers import tar_bytes


def headrace(*arguments, status=0):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.stdout


def report(*arguments, status=0):
    text = headrace(*arguments, "--json", status=status)
    return json.loads(text[text.index("{") :])  # an old Typer mixes the progress bar in


@pytest.fixture
def videos(tmp_path):
    files = {
        "run/a.mp4": video(30),
        "run/b.mkv": video(10, codec="mpeg4", container="matroska"),
        "walk/c.mp4": video(20, (32, 40)),
    }
    for name, data in files.items():
        (path := tmp_path / "videos" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "videos"


def test_check_reports_containers_codecs_sizes_and_lengths(videos):
    found = report("check", videos)
    assert sorted(found["formats"].values()) == [1, 2]
    assert found["classes"] == {"run": 2, "walk": 1}
    assert found["sizes"]["smallest"] == {"width": 40, "height": 32, "samples": 1}
    assert found["videos"]["codecs"] == {"h264 yuv420p": 2, "mpeg4 yuv420p": 1}
    assert found["videos"]["lengths"]["median"] == {"frames": 20, "seconds": pytest.approx(0.8)}
    text = headrace("check", videos)
    assert "longest 30 frames (1.2 s), in all 60 frames (2.4 s)" in text
    assert "Pillow" not in text


def test_check_finds_damage_in_the_last_frames_and_in_the_first_file(videos):
    data = video(30)
    end = data.rindex(b"moov") - 4
    (videos / "run/late.mp4").write_bytes(data[: end - 150] + b"\xff" * 150 + data[end:])
    (videos / "run/0.mp4").touch()
    found = report("check", videos, status=1)
    assert [re.search(r"(\w+)\.mp4", own["error"])[1] for own in found["damaged"]] == ["0", "late"]
    assert found["videos"]["frames"] == 60


def test_check_reads_videos_in_shards_and_beside_images(rng, videos):
    (videos / "0.tar").write_bytes(tar_bytes([("a.mp4", video(30)), ("a.cls", b"1")]))
    assert report("check", videos / "0.tar")["videos"]["frames"] == 30
    (videos / "still.png").write_bytes(encode(picture(rng, 8, 8), "PNG"))
    (videos / "list.csv").write_text("path,label\nstill.png,0\nrun/a.mp4,1\n")
    found = report("check", videos / "list.csv", status=1)
    assert (found["damaged"][0]["index"], found["videos"]["frames"]) == (0, 30)
    (videos / "list.csv").write_text("path,label\nstill.png,0\nrun/a.mp4,1\nstill.png,1\n")
    [damaged] = report("check", videos / "list.csv", status=1)["damaged"]
    assert "run/a.mp4: it is a video" in damaged["error"].replace(")", "")


def test_videos_beside_a_table_are_not_passed_over(videos):
    (videos / "labels.parquet").touch()
    with pytest.raises(hr.Error, match=r"has both videos and labels\.parquet"):
        headrace("check", videos)


@pytest.mark.parametrize("command", ["check", "preview"])
def test_a_long_video_is_not_read_whole(command, tmp_path, monkeypatch):
    def bytes_read():
        with open("/proc/self/io") as file:
            return int(file.readline().split()[1])

    with open(tmp_path / "long.mp4", "wb") as file:
        file.write(video(30) + struct.pack(">I4s", 1 << 28, b"free"))
        file.truncate(len(video(30)) + (1 << 28))
    monkeypatch.chdir(tmp_path)
    before = bytes_read()
    headrace(command, tmp_path)
    assert bytes_read() - before < 1 << 26


def strip(picture, count):
    """The first sample's frames, which are shown 128 pixels wide."""
    return np.stack([np.asarray(picture)[4:100, 4 + 129 * n :][:, :128] for n in range(count)])


def test_preview_shows_frames_from_all_over_a_video_that_no_step_decodes(tmp_path):
    (tmp_path / "a.mp4").write_bytes(data := video(30, (96, 128)))
    headrace("preview", tmp_path, "--recipe", "none", "--picture", tmp_path / "made.png")
    picked = hr.Loader([data], [hr.UniformClip(4)], batch_size=1).peek()["frame_indices"][0]
    for shown in Image.open(tmp_path / "made.png"), hr.Loader([data], batch_size=1).preview():
        assert distance(strip(shown, 4), plainly_decoded(data)[picked]) < 2


def test_preview_shows_eight_frames_of_a_clip_and_their_numbers(monkeypatch):
    titles, data = [], video(30, (96, 128))
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.text", lambda _, at, text, *a: titles.append(text))
    loader = hr.Loader([(data, 7)], [hr.RandomClip(15), hr.Normalize()], batch_size=1)
    picked = loader.peek()["frame_indices"][0]
    assert distance(strip(loader.preview(), 8), plainly_decoded(data)[picked[::2]]) < 2
    assert titles == [f"7, frames {picked[0]} to {picked[-1]}"]


def test_the_statistics_and_the_plan_show_the_video_decoder():
    loader = hr.Loader([video(30)] * 3, [hr.RandomClip(1, keyframes=True)], batch_size=2)
    list(loader)
    stats = loader.stats()
    assert (stats.clips, stats.bytes) == (3, 3 * len(video(30)))
    assert 3 <= stats.video_frames < 12
    assert stats.stage_seconds["video"] > 0
    assert re.search(r"clips/s.*\n(.*\n)*  video .* us a clip", str(stats))
    assert "Pillow" not in str(stats)
    assert "\nPyAV decodes" in loader.explain()


def test_the_demo(videos):
    text = headrace("demo", videos, "--images", 250, "--picture", videos / "demo.png")
    assert "Loading 3 samples of 3 videos" in text
    assert Image.open(videos / "demo.png").width > 8 * 224


@pytest.mark.skipif(not torchcodec_peer.installed(), reason="TorchCodec is not installed")
def test_bench_compares_with_torchcodec(videos, tmp_path):
    options = "--threads", 1, "--batch-size", 2, "--batches", 1, "--rounds", 1
    short_rounds = "from headrace._cli import bench, main; bench.rounds.race.__defaults__ = (0,)"
    text = run_python(
        *("-c", f"{short_rounds}; main.main()", "bench", videos, *options),
        env=pyav_ffmpeg.environment(tmp_path / "ffmpeg"),
    )
    assert re.search(r"loader\W+clips/s", text)
    assert re.search(r"TorchCodec\D+[\d,.]+\D+[\d.]+x", text)


def test_a_check_names_what_a_loader_of_videos_would_fail_at_or_leave_out(tmp_path):
    still = encode(np.zeros((8, 8, 3), np.uint8))
    for name, data in {"a.3gp": video(), "b.mp4": still, "c.flv": b"FLV\1" + bytes(20)}.items():
        (tmp_path / name).write_bytes(data)
    damaged = report("check", tmp_path, status=1)["damaged"]
    assert sorted(sample["index"] for sample in damaged) == [1, 2]
    assert all("ffmpeg -i FILE -c copy" in sample["error"] for sample in damaged)
    (tmp_path / "thumbnail.jpg").write_bytes(still)
    advice = "Videos left out beside the images: 2. For those, pass -o extensions=.3gp,.mp4"
    assert advice in headrace("check", tmp_path)
    assert "2 videos" in headrace("check", tmp_path, "-o", "extensions=.3gp,.mp4", status=1)
