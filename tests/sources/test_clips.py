import re
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr
from headrace._sources.ipc import IpcFile

from support import difference, joined, picture, run_python
from writers import write_videos


def video(rng, frames, height=6, width=8, channels=3):
    return rng.integers(0, 256, (frames, height, width, channels), np.uint8)


def every_sample(source, steps=(), **options):
    batches = list(hr.Loader(source, steps, batch_size=3, layout="HWC", **options))
    return {name: [value for batch in batches for value in batch[name]] for name in batches[0]}


@pytest.mark.parametrize("form", ["file", "stream"])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
@pytest.mark.parametrize("binary", [pa.binary(), pa.large_binary(), pa.binary_view()], ids=str)
def test_every_whole_clip_comes_once(form, compression, binary, rng, tmp_path):
    for trial in range(4):
        length, hop, rows = rng.integers(1, 6, 3).tolist()
        videos = [video(rng, *rng.integers([0, 1, 1, 1], [14, 9, 9, 5])) for _ in range(9)]
        videos += [video(rng, 1, 1, 1), video(rng, length)]
        names = pa.array([f"v{n}" for n in range(11)]).dictionary_encode()
        paths = [
            write_videos(
                tmp_path / f"{trial}{part}.arrow",
                videos[part],
                form=form,
                compression=compression,
                binary=binary,
                rows=rows,
                name=names[part],
            )
            for part in (slice(0, 4), slice(4, 11))
        ]
        expected = [
            (n, s) for n, v in enumerate(videos) for s in range(0, len(v) - length + 1, hop)
        ]
        source = hr.ArrowClips(paths, length=length, hop=hop)
        got = every_sample(source, shuffle=True)
        clips = list(zip(got["video_index"], got["start_frame"], strict=True))
        assert sorted(clips) == expected
        for (n, start), image, name, index in zip(
            clips, got["image"], got["name"], got["_index"], strict=True
        ):
            assert_array_equal(image, videos[n][start : start + length], strict=True)
            assert_array_equal(source[index]["image"], image)
            assert name == f"v{n}"
        assert source.column("start_frame").tolist() == [start for _, start in expected]


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("io", ["auto", "io_uring", "pread"])
def test_large_clips_are_resized_as_pillow_does(io, compression, level, rng, tmp_path):
    frames = np.stack([picture(rng, 241, 427) for _ in range(5)])
    path = write_videos(tmp_path / "x.arrow", [frames], compression=compression)
    batch = hr.Loader(hr.ArrowClips(path, hop=1), [hr.Resize((56, 56))], batch_size=2, io=io).peek()
    assert batch["image"].shape == (2, 4, 3, 56, 56)
    expected = np.stack([Image.fromarray(f).resize((56, 56), Image.BILINEAR) for f in frames])
    for start, clip in enumerate(batch["image"]):
        assert difference(clip.transpose(0, 2, 3, 1), expected[start : start + 4]).max() <= 1


def test_steps_see_what_they_would_in_memory(rng, tmp_path):
    def invert(sample, rng):
        sample["image"] ^= 255
        return sample

    frames = video(rng, 12, 30, 40)
    binary = pa.binary(frames.nbytes)
    source = hr.ArrowClips(write_videos(tmp_path / "x.arrow", [frames], binary=binary))
    clips = [{"image": clip} for clip in frames.reshape(3, 4, 30, 40, 3)]
    for first in ([], [hr.Map(invert)], [hr.Map(invert, decode=False)]):
        steps = [*first, hr.RandomResizedCrop(9), hr.RandomHorizontalFlip(), hr.Normalize()]
        assert_array_equal(
            every_sample(source, steps)["image"], every_sample(clips, steps)["image"]
        )


def test_other_columns(rng, tmp_path):
    columns = {
        "label": pa.array([7, 9], pa.int16()),
        "weather": ["rain", None],
        "speeds": pa.array([[1.5], [2, 3]], pa.list_(pa.float32())),
        "place": pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        "gap": [None, 2.5],
    }
    path = write_videos(tmp_path / "x.arrow", [video(rng, 4), video(rng, 8)], **columns)
    assert hr.ArrowClips(path).column("gap") == [None, 2.5, 2.5]
    with pytest.raises(hr.SourceError, match=r"x\.arrow, row 0: 'gap' is empty"):
        hr.ArrowClips(path, fields=["gap"])
    fields = {name: hr.Field() for name in columns} | {
        "gap": hr.Field(default=-1),
        "kind": hr.Field("weather", default="dry", classes=True),
        "extra": hr.Field(default="none"),
    }
    source = hr.ArrowClips(path, fields=fields)
    for steps in ([], [hr.Map(lambda sample, rng: sample)]):
        batch = hr.Loader(source, steps, batch_size=3).peek()
        assert_array_equal(batch["label"], np.int64([7, 9, 9]), strict=True)
        assert_array_equal(batch["place"], np.uint8([[1, 2], [3, 4], [3, 4]]), strict=True)
        assert [speeds.tolist() for speeds in batch["speeds"]] == [[1.5], [2, 3], [2, 3]]
        assert (batch["weather"], batch["extra"]) == (["rain", None, None], ["none"] * 3)
        assert (batch["gap"].tolist(), batch["kind"].tolist()) == ([-1, 2.5, 2.5], [1, 0, 0])
    assert source.classes == ["dry", "rain"]
    with pytest.raises(hr.SourceError, match="no column 'lable'; it has 'shape', 'label'"):
        hr.ArrowClips(path, fields=["lable"])


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ([5, 6, 8, 3], r"the shape \(5, 6, 8, 3\) needs 720 bytes, but the frames have 576"),
        ([4, 6, 24], "the shape must be"),
        ([4, 3, 6, 8], "the shape must be"),
        ([-4, -6, 8, 3], "the shape must be"),
        ([4, None, 8, 3], "the shape must be"),
        ([2**31, 2**29, 2**29, 4], "the shape must be"),
        (None, "the shape must be"),
    ],
)
def test_a_video_whose_shape_does_not_fit_fails_alone(shape, message, compression, rng, tmp_path):
    shapes = [[4, 6, 8, 3]] * 3 + [shape]
    path = write_videos(
        tmp_path / "x.arrow", [video(rng, 4)] * 4, shapes=shapes, rows=2, compression=compression
    )
    if compression and "needs" in message:  # only unpacking shows it
        message = "the frames are null, or don't fit the shape"
    source = hr.ArrowClips(path)
    with pytest.raises(hr.SampleError, match=rf"x\.arrow, row 3.*: {message}"):
        source[3]
    loader = hr.Loader(source, [hr.Resize(4)], batch_size=4, on_error="skip")
    assert joined(loader, "_valid").tolist() == [True] * 3 + [False]
    assert re.search(message, str(loader.errors[0]))


@pytest.mark.parametrize("form", ["file", "stream"])
def test_files_that_are_no_videos(form, rng, tmp_path):
    path = write_videos(tmp_path / "x.arrow", [None] * 2, shapes=[[4, 6, 8, 3]] * 2, form=form)
    with pytest.raises(hr.SourceError, match="row 0: the frames are null"):
        hr.ArrowClips(path)
    whole = write_videos(path, [video(rng, 3)], form=form).read_bytes()
    with pytest.raises(hr.SourceError, match="no video has 4 frames for a clip; the longest has 3"):
        hr.ArrowClips(path)
    for data in (whole[:-300], b"", b"some text that is not Arrow"):
        path.write_bytes(data)
        with pytest.raises(hr.SourceError, match=r"x\.arrow: no Arrow IPC file, or cut off"):
            hr.ArrowClips(tmp_path)


def test_a_public_file_of_images_is_refused(public_data):
    with pytest.raises(hr.SourceError, match="can't find the frames: it has no binary column"):
        hr.ArrowClips(public_data / "arrow/hf_lerobot_pusht")


def test_each_compressed_batch_is_unpacked_once(rng, tmp_path, monkeypatch):
    unpacked, read = [], IpcFile.read_column
    monkeypatch.setattr(IpcFile, "read_column", lambda *a: unpacked.append(a[1]) or read(*a))
    path = write_videos(tmp_path / "x.arrow", [video(rng, 40)] * 6, rows=2, compression="lz4")
    for _ in range(2):
        loader = hr.Loader(
            hr.ArrowClips(path), [hr.Decode()], batch_size=8, shuffle=True, threads=4
        )
        assert len(joined(loader, "image")) == 60
    assert sorted(unpacked) == [0, 1, 2]


def test_a_value_over_16_gigabytes_is_neither_read_nor_held(tmp_path):
    class Sparse:
        """A file that leaves holes for large writes."""

        def __init__(self, file):
            self.file, self.closed = file, False

        def write(self, data):
            if len(data) < 1 << 20:
                return self.file.write(data)
            self.file.seek(len(data) - 4, 1)
            return self.file.write(bytes(data[-4:]))

    shape = (6400, 720, 1280, 3)
    with open(tmp_path / "zeros", "wb") as file:
        file.seek(np.prod(shape) - 4)
        file.write(b"last")
    zeros = pa.memory_map(str(tmp_path / "zeros")).read_buffer()
    bounds = pa.py_buffer(np.int64([0, zeros.size]))
    frames = pa.Array.from_buffers(pa.large_binary(), 1, [None, bounds, zeros])
    batch = pa.record_batch({"frames": frames, "shape": [shape]})
    with (
        open(tmp_path / "x.arrow", "wb") as file,
        pa.ipc.new_file(Sparse(file), batch.schema) as writer,
    ):
        writer.write_batch(batch)
    code = """if True:
        import sys, headrace as hr
        source = hr.ArrowClips(sys.argv[1])
        last = hr.Subset(source, [1599])
        loader = hr.Loader(last, [hr.Decode()], batch_size=1, layout="HWC")
        batch = loader.peek()
        assert sys.argv[1] not in open("/proc/self/maps").read()
        peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
        print(len(source), batch["image"].tobytes()[-4:], peak < 500_000)
        """
    assert run_python("-c", code, tmp_path / "x.arrow") == "1600 b'last' True\n"


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_file_that_is_replaced_or_deleted(compression, rng, tmp_path):
    videos, path = [video(rng, 4)], tmp_path / "x.arrow"
    sources = [hr.ArrowClips(write_videos(path, videos, compression=compression)) for _ in range(2)]
    write_videos(tmp_path / "new", videos, compression=compression, more=[1]).replace(path)
    with pytest.raises(hr.Error, match="since the source was opened"):
        every_sample(sources[0])
    path.unlink()
    with pytest.raises(hr.Error, match=r"x\.arrow.*No such file"):
        every_sample(sources[1])


def test_files_stay_mapped_until_the_loader_closes(rng, tmp_path):
    frames = video(rng, 12, 300, 200)
    path = write_videos(tmp_path / "x.arrow", [frames])
    with hr.Loader(hr.ArrowClips(path), [hr.Decode()], batch_size=2, layout="HWC") as loader:
        for _ in range(2):
            assert np.array_equal(joined(loader, "image").reshape(frames.shape), frames)
            assert Path("/proc/self/maps").read_text().count(str(path)) == 1
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_a_damaged_compressed_batch_can_be_skipped(rng, tmp_path):
    videos = [np.zeros((4, 60, 80, 3), np.uint8), video(rng, 4, 60, 80)]
    path = write_videos(tmp_path / "x.arrow", videos, compression="zstd")
    start = videos[0].nbytes.to_bytes(8, "little") + b"\x28\xb5\x2f\xfd"
    path.write_bytes(path.read_bytes().replace(start, start[:-1] + b"?", 1))
    loader = hr.Loader(hr.ArrowClips(path, fields=["video_index"]), batch_size=2, on_error="skip")
    assert joined(loader, "video_index").tolist() == [1, 1]
    assert "row 0, frames 0 to 3: its record batch is damaged" in str(loader.errors[0])


def test_a_stream_needs_its_end_mark_and_nothing_after_it(rng, tmp_path):
    path = write_videos(tmp_path / "x y.arrow", [video(rng, 4)], form="stream")
    whole = path.read_bytes()
    path.write_bytes(whole[:-8])
    with pytest.raises(hr.SourceError, match="lacks the mark of a stream's end") as caught:
        hr.ArrowClips(path)
    advice = str(caught.value).partition("add the mark with ")[2]
    subprocess.run(["sh", "-c", advice], cwd=tmp_path, check=True)
    assert (path.read_bytes(), len(hr.ArrowClips(path))) == (whole, 1)
    path.write_bytes(whole + whole)
    with pytest.raises(hr.SourceError, match="goes on after the end of its stream"):
        hr.ArrowClips(path)
