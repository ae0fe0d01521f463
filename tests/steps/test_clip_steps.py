"""Which frames the clip steps pick, and how they go with the other steps."""

from fractions import Fraction

import numpy as np
import pytest

import headrace as hr

from support import encode, repeated, run_python
from video_files import frames, video, write


def raw(count):
    """Frames whose pixels all tell their number."""
    return np.arange(count, dtype=np.uint8).reshape(-1, 1, 1, 1).repeat(3, -1).repeat(4, 1)


def picked(image, step, count=1):
    return repeated(image, [step], count, output="numpy")["frame_indices"].tolist()


@pytest.mark.parametrize(
    ("step", "count", "expected"),
    [
        (hr.CenterClip(4), 10, [3, 4, 5, 6]),
        (hr.CenterClip(3, 4), 30, [10, 14, 18]),
        (hr.CenterClip(4, 3), 10, [0, 3, 6, 9]),
        (hr.CenterClip(5, 3), 8, [0, 3, 6, 7, 7]),
        (hr.RandomClip(4, 2**31 - 1), 3, [0, 2, 2, 2]),
        (hr.RandomClip(3, keyframes=True), 1, [0, 0, 0]),
        (hr.UniformClip(4), 30, [0, 10, 19, 29]),
        (hr.UniformClip(5), 3, [0, 1, 2, 2, 2]),
        (hr.UniformClip(1), 9, [4]),
    ],
)
def test_videos_and_raw_frames_give_the_same_numbers(step, count, expected):
    batch = repeated(raw(count), [step], 1, output="numpy")
    assert batch["frame_indices"].dtype == np.int64
    assert batch["frame_indices"].tolist() == [expected]
    assert batch["image"][0, :, 0, 0, 0].tolist() == expected
    assert picked(video(count), step) == [expected]


def test_a_random_clip_starts_wherever_it_fits():
    clips = np.array(picked(raw(12), hr.RandomClip(3, 2), 800))
    assert (np.diff(clips) == 2).all()
    counts = np.bincount(clips[:, 0])
    assert len(counts) == 8
    assert 65 < counts.min() <= counts.max() < 135


def test_keyframes_are_the_only_starts_if_asked_for():
    starts = {clip[0] for clip in picked(video(40), hr.RandomClip(3, 4, keyframes=True), 40)}
    assert starts == {0, 12, 24}  # no clip fits after frame 36


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_fps_takes_whole_steps_although_times_are_rounded(container):
    data = write(frames(60, (16, 16)), container=container, rate=30)
    clips = np.array(picked(data, hr.RandomClip(8, fps=10), 30))
    assert (np.diff(clips) == 3).all()
    assert clips.max() < 60
    assert picked(data, hr.CenterClip(4, fps=60)) == [[29, 29, 30, 30]]


@pytest.mark.parametrize(("rate", "fps"), [(30000, 30), (30000, 15), (24000, 24)])
def test_rounded_times_of_a_nearly_equal_rate_cause_no_stutter(rate, fps):
    data = write(frames(120, (16, 16)), container="matroska", rate=Fraction(rate, 1001))
    stride = rate // 1000 // fps
    for steps in np.diff(picked(data, hr.RandomClip(50, fps=fps), 30)).tolist():
        # The video is a little slower than the clip, which makes up for that once.
        assert sorted(steps) in ([stride] * 49, [stride - 1] + [stride] * 48)


def test_fps_follows_a_variable_rate_from_a_late_start():
    times = 5000 + np.cumsum([0, 40, 40, 400, 20, 20, 20, 20, 100, 40, 300, 40])
    data = write(frames(12, (16, 16)), container="matroska", times=times)
    for clip in picked(data, hr.RandomClip(4, fps=8), 30):
        moments = times[clip[0]] + 125 * np.arange(4)
        assert clip == (np.searchsorted(times, moments, "right") - 1).tolist()
    assert picked(data, hr.CenterClip(4, fps=1)) == [[0, 10, 11, 11]]


STEPS = {
    "resized": [hr.RandomResizedCrop(20), hr.RandomHorizontalFlip(), hr.Normalize()],
    "padded": [hr.RandomCrop(60, padding=9, padding_mode="reflect"), hr.RandomVerticalFlip()],
    "coloured": [hr.ColorJitter(0.4, 0.4, 0.4, 0.1), hr.RandomRotation(30), hr.Grayscale()],
    "erased": [
        hr.RandAugment(),
        hr.Normalize(dtype="float16"),
        hr.RandomErasing(1, value="random"),
    ],
    "grey": [hr.Decode(mode="L"), hr.Resize(17, interpolation="bicubic")],
    "floats": [hr.Decode(dtype="float32", range=(0, 255)), hr.RandomResizedCrop(20)],
    "mapped": [hr.RandomCrop(30), hr.Map(lambda sample, _: sample), hr.RandomResizedCrop(9)],
    "views": [hr.Views({"a": [hr.RandomResizedCrop(20)], "b": [hr.RandomCrop(9), hr.Grayscale()]})],
}


@pytest.mark.parametrize("layout", ["CHW", "HWC"])
@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_steps_treat_a_video_as_they_do_its_raw_frames(steps, layout):
    whole = repeated(video(10), [hr.UniformClip(10)], 1, output="numpy")["image"][0]
    ours, expected = (
        repeated(image, [hr.RandomClip(length, 3), *steps], 3, layout=layout, output="numpy")
        for length in [3 if layout == "CHW" else 6]  # the longer one repeats frames
        for image in (video(10), whole)
    )
    assert ours.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(ours[name], value, strict=True)


def test_a_clips_frames_share_their_random_values():
    steps = [hr.CenterClip(3), hr.RandomResizedCrop(16), hr.ColorJitter(0.5)]
    clips = repeated(video(1), steps, 2, output="numpy")["image"]
    assert (clips == clips[:, :1]).all()
    assert (clips[0] != clips[1]).any()


def test_a_map_gets_the_frame_numbers_and_may_change_them():
    def backwards(sample, rng):
        return {name: value[::-1] for name, value in sample.items()}

    batch = repeated(raw(9), [hr.CenterClip(3, 2), hr.Map(backwards)], 2, output="numpy")
    assert batch["frame_indices"].tolist() == [[6, 4, 2]] * 2
    assert batch["image"][0, :, 0, 0, 0].tolist() == [6, 4, 2]


def test_a_mask_with_frames_gets_those_of_the_clip():
    mask = np.broadcast_to(np.arange(30, dtype=np.uint8)[:, None, None], (30, 48, 64))
    steps = [hr.Decode(masks="mask"), hr.RandomClip(3, 5), hr.RandomCrop(8)]
    batch = repeated({"image": video(30), "mask": mask}, steps, 4, output="numpy")
    assert (batch["mask"] == batch["frame_indices"][..., None, None]).all()
    with pytest.raises(hr.SampleError, match=r"'mask'.*\(29, 48, 64\)"):
        repeated({"image": video(30), "mask": mask[1:]}, steps, 1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [hr.RandomClip(0)], "length must be"),
        (lambda: [hr.RandomClip(4, 0)], "stride must be"),
        (lambda: [hr.CenterClip(4, fps=0)], "fps must be"),
        (lambda: [hr.RandomClip(4, 2, fps=5)], "give only one"),
        (lambda: [hr.Resize(8), hr.RandomClip(4)], "put it first"),
        (lambda: [hr.UniformClip(8), hr.RandomClip(4)], "put it first"),
        (lambda: [hr.Map(lambda sample, _: sample), hr.RandomClip(4)], "put it first"),
        (lambda: [hr.RandomApply([hr.RandomClip(4)])], "RandomClip"),
    ],
)
def test_wrong_steps_are_refused_at_once(make, message):
    with pytest.raises(ValueError, match=message):
        hr.Loader([video()], make(), batch_size=1)


def test_an_image_that_starts_like_a_video_is_still_an_image():
    ppm = b"P6\n#wide angle\n1 1\n255\n\1\2\3"
    assert repeated(ppm, [hr.Decode()], 1, output="numpy")["image"].ravel().tolist() == [1, 2, 3]


STILL = frames(1)[0]


@pytest.mark.parametrize(
    ("sample", "steps", "message"),
    [
        (video(), [hr.Resize(8)], "RandomClip, CenterClip or UniformClip"),
        (encode(STILL), [hr.RandomClip(2)], "it is a still image"),
        (encode(STILL, "GIF"), [hr.RandomClip(2)], "not a video in MP4, MOV.*GIF8"),
        (raw(4), [hr.RandomClip(2, fps=3)], "raw frames have no times"),
        ([encode(STILL)] * 2, [hr.RandomClip(2)], "not a list of files"),
        (video(), [hr.RandomClip(2), hr.Decode(mode="RGBA")], "without alpha"),
        (video(), [hr.RandomClip(2), hr.Decode(range=(16, 235))], "leave out Decode's range"),
        (video(), [hr.RandomClip(2), hr.Decode(max_pixels=3000)], "64 x 48 = 3072 pixels"),
        (
            {"image": video(), "depth": video()},
            [hr.RandomClip(2), hr.Decode(images="depth")],
            "'depth'.*it is a video",
        ),
        (
            {"image": raw(2), "depth": [encode(STILL)] * 2},
            [hr.RandomClip(2), hr.Decode(images="depth")],
            "'depth'.*beside a clip, it must be an array",
        ),
    ],
    ids=range(10),
)
def test_a_sample_that_does_not_suit_the_steps_says_why(sample, steps, message):
    with pytest.raises(hr.SampleError, match=message):
        repeated(sample, steps, 1)


@pytest.mark.parametrize("maps", [[], [hr.Map(lambda sample, _: sample)]])
def test_a_field_is_not_overwritten_by_the_frame_numbers(maps):
    with pytest.raises(hr.SourceError, match="CenterClip gives batches 'frame_indices'"):
        repeated({"image": raw(3), "frame_indices": 7}, [hr.CenterClip(2), *maps], 1)


def test_without_pyav_raw_clips_work_and_a_video_names_the_extra(tmp_path):
    (tmp_path / "a.mp4").write_bytes(video())
    program = f"""if True:
        import sys; sys.modules["av"] = None
        import numpy as np, headrace as hr
        for image in np.zeros((3, 2, 2, 3), np.uint8), {str(tmp_path / "a.mp4")!r}:
            loader = hr.Loader([image], [hr.RandomClip(2)], batch_size=1, on_error="skip")
            print(loader.peek()["image"].shape)"""
    printed = run_python("-c", program, status=1)
    assert "(1, 2, 3, 2, 2)" in printed
    assert 'SourceError: a video needs the module av: pip install "headrace[video]"' in printed
