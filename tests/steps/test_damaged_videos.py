"""A damaged video is a quiet `SampleError`, and FFmpeg opens nothing but the video."""

import io
import os
import random

import numpy as np
import pytest

import headrace as hr
from headrace._steps.decoding.video import DescriptionChanged, Video

from support import repeated
from video_files import av, frames, video, write

FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
KINDS = {
    "mp4": video,
    "fragments": lambda: write(frames(30), muxing=FRAGMENTS),
    "hevc": lambda: video(codec="hevc", container="mov"),
    "matroska": lambda: video(container="matroska"),
    "webm": lambda: video(codec="vp9", container="webm"),
    "avi": lambda: video(codec="mpeg4", container="avi"),
}


def clip(data, step=None):
    return repeated(data, [step or hr.UniformClip(30)], 1, output="numpy")["image"]


def packets_of(data):
    with av.open(io.BytesIO(data)) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    return [(data.index(packet), len(packet)) for packet in packets]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_off_video_fails_also_where_the_clip_is_whole(kind, tmp_path):
    data = KINDS[kind]()
    start, size = packets_of(data)[-2]
    for end in start, start + size // 2:
        with pytest.raises(hr.SampleError, match=f"cut off: it has {end:,} bytes"):
            clip(data[:end], hr.CenterClip(1))
        (path := tmp_path / "video").write_bytes(data[:end])
        with pytest.raises(Exception, match="cut off"), Video(str(path), hr.Decode()) as opened:
            list(opened.frames([0]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("packet", [0, 1, 13])
def test_a_hole_in_a_frame_that_others_need_is_an_error(kind, packet, capfd):
    data = KINDS[kind]()
    start, size = packets_of(data)[packet]
    capfd.readouterr()
    for skipped in 0, max(size - 140, 12):
        holed = data[: start + skipped] + bytes(130) + data[start + skipped + 130 :]
        with pytest.raises(hr.SampleError, match="the video is damaged"):
            clip(holed, hr.UniformClip(4))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("kind", "mark"), [("fragments", b"moof"), ("webm", b"\x1f\x43\xb6\x75"), ("avi", b"00dc")]
)
def test_lost_frames_do_not_renumber_the_others(kind, mark):
    data = KINDS[kind]()
    at = data.rindex(mark, 0, packets_of(data)[20][0])
    with pytest.raises(hr.SampleError, match="the video is damaged"):
        clip(data[: at - 4] + bytes(12) + data[at + 8 :], hr.CenterClip(1))


@pytest.mark.parametrize(
    ("kind", "box", "skipped"),
    [
        ("fragments", b"moof", 0),
        ("fragments", b"tfdt", 0),
        ("fragments", b"trun", 4),
        ("mp4", b"stsz", 96),
    ],
)
def test_zeros_in_an_index_do_not_hide_frames(kind, box, skipped):
    data = KINDS[kind]()
    at = data.rindex(box) + skipped
    with pytest.raises(hr.SampleError, match="the video is damaged"):
        clip(data[:at] + bytes(16) + data[at + 16 :], hr.CenterClip(1))


def test_a_refused_video_is_closed_while_its_error_lives(monkeypatch):
    data, opened, real_open = video(), [], av.open

    def noting_open(*arguments, **options):
        opened.append(real_open(*arguments, **options))
        return opened[-1]

    monkeypatch.setattr(av, "open", noting_open)
    with pytest.raises(hr._native.SampleFailure, match="pixels"):
        Video(data, hr.Decode(max_pixels=100))
    with pytest.raises(Exception, match="not open"):
        next(opened[-1].demux())


@pytest.mark.parametrize("kind", ["mp4", "matroska"])
def test_too_many_frames_are_refused(kind, monkeypatch):
    monkeypatch.setattr("headrace._steps.decoding.video.table.MOST_FRAMES", 29)
    with pytest.raises(hr.SampleError, match="more frames than the limit of 29"):
        clip(KINDS[kind]())


def with_sound(codec, sample_count):
    """A MOV file with a video track, and then one of silence."""
    file = io.BytesIO()
    with av.open(io.BytesIO(video())) as source, av.open(file, "w", format="mov") as output:
        picture = output.add_stream_from_template(source.streams.video[0])
        sound = output.add_stream(codec, 48000, layout="mono")
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = picture
            output.mux(packet)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, sample_count), np.int16), "s16", "mono")
        silence.rate = 48000
        output.mux(sound.encode(silence) + sound.encode())
    return file.getvalue()


@pytest.mark.parametrize(
    ("find", "count", "message"),
    [
        (bytes.index, 80_000_000, "more frames than the limit of 16,777,216"),
        (bytes.index, 10_000_000, "damaged at byte"),
        (bytes.rindex, 80_000_000, "damaged at byte"),  # of the sound
    ],
)
def test_ffmpeg_never_sees_a_track_that_claims_too_many_packets(find, count, message, monkeypatch):
    data = with_sound("aac", 4096)
    at = find(data, b"stsz") + 8
    monkeypatch.delattr(av, "open")
    with pytest.raises(hr.SampleError, match=message):
        clip(data[:at] + (1).to_bytes(4) + count.to_bytes(4) + data[at + 8 :])


def test_sound_may_have_more_samples_than_a_video_may_have_frames():
    data = with_sound("pcm_u8", 2**24 + 1)
    at = data.rindex(b"stsz") + 12
    assert int.from_bytes(data[at : at + 4]) == 2**24 + 1
    assert np.array_equal(clip(data), clip(video()))


def test_sound_may_have_more_samples_than_the_file_has_bytes():
    data = with_sound("pcm_u8", 4096)
    # So QuickTime counts compressed sound, such as IMA ADPCM.
    for at in data.rindex(b"stsz") + 12, data.rindex(b"stts") + 12:
        data = data[:at] + (2 * len(data)).to_bytes(4) + data[at + 4 :]
    assert np.array_equal(clip(data), clip(video()))


@pytest.mark.parametrize(("before", "bit"), [(4, 0x80), (4, 0x02), (1, 0x02), (1, 0x04), (1, 0x06)])
def test_a_wrong_track_or_lacing_in_a_blocks_header_hides_no_frames(before, bit):
    data = bytearray(KINDS["webm"]())
    data[packets_of(data)[14][0] - before] ^= bit
    with pytest.raises(hr.SampleError, match="the video is damaged"):
        clip(bytes(data), hr.CenterClip(1))


def test_matroskas_checksums_show_one_wrong_bit():
    data = bytearray(KINDS["matroska"]())
    data[sum(packets_of(data)[5]) - 1] ^= 1
    with pytest.raises(hr.SampleError, match="damaged at byte"):
        clip(bytes(data))


def test_sound_with_a_cover_has_no_picture():
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        sound, cover = output.add_stream("aac", 8000), output.add_stream("png")
        context = cover.codec_context
        context.width, context.height, context.pix_fmt = 64, 48, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 1024), np.float32), "fltp", "stereo")
        silence.rate = 8000
        output.mux(sound.encode(silence) + sound.encode())
        output.mux(cover.encode(av.VideoFrame.from_ndarray(frames(1)[0])) + cover.encode())
    with pytest.raises(hr.SampleError, match="no video track"):
        clip(file.getvalue())


@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nreal.mp4\n",
    ],
)
@pytest.mark.parametrize("head", [b"", b"#   ftyp    \n"])
def test_a_playlist_is_not_followed(text, head, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "real.mp4").write_bytes(video())
    (tmp_path / "list.mp4").write_bytes(head + text.encode())
    with pytest.raises(hr.SampleError, match=r"not a video in MP4, MOV|the video is damaged"):
        clip(tmp_path / "list.mp4")


@pytest.mark.parametrize("kind", KINDS)
def test_random_damage_gives_frames_or_a_failure_and_leaves_nothing_open(kind, tmp_path, capfd):
    whole, rng, failures = KINDS[kind](), random.Random(kind), 0
    # Most of it goes to the headers, which our own parsers read.
    places = [0, max(whole.find(b"moov"), 0), *(start - 12 for start, _ in packets_of(whole))]
    capfd.readouterr()
    before = len(os.listdir("/proc/self/fd"))
    for trial in range(120):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 4)):
            at = rng.choice(places) + rng.randrange(rng.choice([20, 20, 900]))
            data[max(at, 12) % len(data)] = rng.choice([0, 1, 255, rng.randrange(256)])
        (path := tmp_path / "video").write_bytes(data)
        try:
            given = str(path) if trial % 4 == 0 else bytes(data)
            with Video(given, hr.Decode(max_pixels=10**6), probes=False) as opened:
                numbers = range(0, opened.frame_count, 7)
                assert len(list(opened.frames(numbers))) == len(numbers)
        except (hr._native.SampleFailure, DescriptionChanged):
            failures += 1
    assert 20 < failures < 120
    assert len(os.listdir("/proc/self/fd")) <= before
    assert capfd.readouterr() == ("", "")
