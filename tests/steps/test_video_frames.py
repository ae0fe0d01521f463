"""Frame n of a video is the nth that a plain decode shows, and little else is decoded or read."""

import io
import os
import struct

import numpy as np
import pytest

import headrace as hr
from headrace._steps.decoding.video import DescriptionChanged, Video

from support import repeated
from video_files import (
    av,
    distance,
    frames,
    lengthened,
    plainly_decoded,
    remuxed,
    video,
    with_unit,
    write,
)

PIXELS = frames(40)
OPEN = {"x264-params": "keyint=12:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}
X265 = "keyint=12:min-keyint=12:scenecut=0:bframes=3:pools=none:log-level=none"


def open_groups(container="mp4", **more):
    return write(PIXELS, container=container, options=OPEN, **more)


def shifted(frames_earlier):
    """An edit list hides the frames that get negative times."""

    def shift(packets):
        for packet in packets:
            packet.pts, packet.dts = (t - frames_earlier * 512 for t in (packet.pts, packet.dts))
        return packets

    return shift


def from_second_keyframe(packets, earlier=0):
    return packets[[n for n, own in enumerate(packets) if own.is_keyframe][1] - earlier :]


def hevc_cut_before_an_open_group(container):
    data = write(PIXELS, "hevc", options={"x265-params": X265 + ":b-adapt=0:bframes=4"})
    return remuxed(data, lambda own: from_second_keyframe(own, 3), container)


def in_decoding_order(packets):
    for number, packet in enumerate(packets):
        packet.pts = packet.dts = number * 512
    return packets


def all_keys(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def with_false_start(packets):
    """A cut within a group, whose first packet the writer has marked as a keyframe."""
    packets[5].is_keyframe = True
    return packets[5:]


def with_wrong_size(data):
    at = data.rindex(b"avc1") + 28
    return data[:at] + struct.pack(">HH", 32, 32) + data[at + 4 :]


def with_broken_metadata(packets):
    """A message that claims more bytes than it has, as some cameras write."""
    return [with_unit(packet, b"\x06\x05\xf0\1\x80", first=True) for packet in packets]


def with_two_descriptions():
    """Two encodings joined, as by an editor. The second has parameters of its own."""
    first, second = (
        write(part, options={"x264-params": f"keyint=6:scenecut=0:qp={qp}"})
        for qp, part in [(20, PIXELS[:18]), (26, PIXELS[18:])]
    )
    with av.open(io.BytesIO(second)) as container:
        later = shifted(-18)([packet for packet in container.demux() if packet.size])
        parameters = container.streams.video[0].codec_context.extradata
        kind = av.packet.packet_sidedata_type_from_literal("new_extradata")
        (side_data := av.packet.PacketSideData(kind, len(parameters))).update(parameters)
        later[0].set_sidedata(side_data)
        return remuxed(first, lambda own: own + later)


def with_edits(data, spans):
    """An MP4 that shows these spans of frames, each a start and a length."""
    rows = [struct.pack(">3I", 40 * length, 512 * (start + 2), 1 << 16) for start, length in spans]
    box = struct.pack(">I4s2I", 16 + 12 * len(rows), b"elst", 0, len(rows)) + b"".join(rows)
    at = data.index(b"elst") - 4
    size = int.from_bytes(data[at : at + 4])
    made = bytearray(data[:at] + box + data[at + size :])
    for parent in (made.rindex(name, 0, at) - 4 for name in (b"moov", b"trak", b"edts")):
        made[parent : parent + 4] = (
            int.from_bytes(made[parent : parent + 4]) + len(box) - size
        ).to_bytes(4)
    return bytes(made)


KINDS = {
    "h264 mp4": lambda: video(40),
    "h264 avi": lambda: video(40, container="avi"),
    "hevc mov": lambda: video(40, codec="hevc", container="mov"),
    "vp9 webm": lambda: video(40, codec="vp9", container="webm"),
    "av1 matroska": lambda: video(40, (64, 64), codec="av1", container="matroska"),
    "mpeg4 avi": lambda: video(40, codec="mpeg4", container="avi"),
    "mpeg4 mp4": lambda: video(40, codec="mpeg4"),
    "avi without b-frames": lambda: write(PIXELS, "mpeg4", "avi", options={"bf": "0"}),
    "vp8": lambda: write(PIXELS, "libvpx", "webm", options={"g": "12"}),
    "motion jpeg": lambda: write(PIXELS, "mjpeg", "avi", pixel_format="yuvj420p"),
    "open groups": open_groups,
    "open groups in matroska": lambda: open_groups("matroska"),
    "fragments": lambda: open_groups(muxing={"movflags": "frag_keyframe+empty_moov"}),
    "live matroska": lambda: open_groups("matroska", muxing={"live": "1"}),
    "temporal layers": lambda: write(
        PIXELS, "hevc", options={"x265-params": X265 + ":temporal-layers=3"}
    ),
    "gradual refresh": lambda: write(PIXELS, options={"x264-params": "keyint=12:intra-refresh=1"}),
    "variable rate": lambda: write(PIXELS, times=np.cumsum(np.arange(40) % 7 * 30 + 5)),
    "late start": lambda: remuxed(open_groups(), shifted(-200)),
    "edit list": lambda: remuxed(open_groups(), shifted(17)),
    "two edits": lambda: with_edits(video(40), [(0, 10), (20, 15)]),
    "edits that change the order": lambda: with_edits(video(40), [(24, 12), (0, 24)]),
    "two sample descriptions": with_two_descriptions,
    "a trailer after the fragments": lambda: KINDS["fragments"]() + b"a camera's own data",
    "two matroska segments": lambda: video(20, container="matroska") * 2,
    "cut at an open group": lambda: remuxed(open_groups(), from_second_keyframe, "matroska"),
    "hevc cut at an open group": lambda: remuxed(
        write(PIXELS, "hevc", options={"x265-params": X265 + ":b-adapt=0:bframes=4"}),
        from_second_keyframe,
        "matroska",
    ),
    "hevc cut before an open group": lambda: hevc_cut_before_an_open_group("mp4"),
    "that in matroska": lambda: hevc_cut_before_an_open_group("matroska"),
    "cut within a group": lambda: remuxed(video(40), lambda own: from_second_keyframe(own, 3)),
    "mpeg4 cut within a group": lambda: remuxed(
        video(40, codec="mpeg4"), lambda own: from_second_keyframe(own, 3)
    ),
    "times in decoding order": lambda: remuxed(video(40), in_decoding_order),
    "false keyframes": lambda: remuxed(video(40), all_keys),
    "a false first keyframe": lambda: remuxed(video(40), with_false_start),
    "wrong size in the header": lambda: with_wrong_size(video(40)),
    "broken metadata": lambda: remuxed(video(40), with_broken_metadata),
}


def taken(data, numbers):
    with Video(data, hr.Decode(), probes=False) as opened:
        while True:
            try:
                made = [frame.to_ndarray(format="rgb24") for frame in opened.frames(numbers)]
                return np.stack(made), opened.frame_count, opened.stored_size
            except DescriptionChanged:
                continue


def check_frames(path, starts):
    expected = plainly_decoded(path)
    for start in range(0, len(expected), starts):
        numbers = range(start, len(expected), 1 + start % 17)[: 1 + start % 3]
        # A path is read as a long video is.
        made, count, size = taken(str(path) if start % 2 else path.read_bytes(), numbers)
        assert (count, size) == (len(expected), expected.shape[1:3])
        assert np.array_equal(made, expected[numbers]), numbers


@pytest.mark.parametrize("kind", KINDS)
def test_each_frame_is_that_of_a_plain_decode(kind, tmp_path):
    (path := tmp_path / "video").write_bytes(KINDS[kind]())
    check_frames(path, 1)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_an_empty_packet_takes_no_number(container):
    options = {"x264-params": "keyint=4:scenecut=0:bframes=0:qp=4"}
    muxing = {"write_crc32": "0"} if container == "matroska" else None
    data = write(PIXELS[:24], container=container, options=options, muxing=muxing)
    with av.open(io.BytesIO(data)) as opened:
        before, lost = [bytes(packet) for packet in opened.demux()][2:4]
    at, size = data.index(lost), len(lost)
    if container == "mp4":  # its bytes become filler in the packet before
        filler = (size - 4).to_bytes(4) + b"\x0c" + b"\xff" * (size - 6) + b"\x80"
        sizes = struct.pack(">2I", len(before), size), struct.pack(">2I", len(before) + size, 0)
        changed = data.replace(lost, filler).replace(*sizes)
    else:  # they become a Void element after the block's header
        void = b"\xec" + (0x4000 + size - 3).to_bytes(2) + bytes(size - 3)
        changed = data[: at - 6] + b"\x40\4" + data[at - 4 : at] + void + data[at + size :]
    made, count, _ = taken(changed, [21])
    assert count == 23
    assert np.array_equal(made[0], plainly_decoded(data)[22])


@pytest.mark.parametrize("name", ["mmaction_test.avi", "torchcodec_edit_list.mp4"])
def test_so_it_is_with_packed_b_frames_and_a_hidden_keyframe(name, public_data):
    check_frames(public_data / "video" / name, 7)


@pytest.mark.parametrize("kind", ["times in decoding order", "wrong size in the header"])
def test_a_loader_plans_again_when_the_container_was_wrong(kind):
    data = KINDS[kind]()
    batch = repeated(data, [hr.RandomClip(3, 2)], 6, output="numpy")
    assert distance(batch["image"], plainly_decoded(data)[batch["frame_indices"]]) < 2


def test_frames_of_another_size_get_that_of_the_first():
    small = write(frames(6, (24, 32)), "vp9", "webm", times=range(240, 480, 40))
    with av.open(io.BytesIO(small)) as second:
        later = [packet for packet in second.demux() if packet.size]
        data = remuxed(video(6, codec="vp9", container="webm"), lambda own: own + later, "webm")
    [clip] = repeated(data, [hr.UniformClip(2)], 1, output="numpy")["image"]
    assert clip.shape == (2, 48, 64, 3)
    assert distance(clip[1, ::2, ::2], plainly_decoded(small)[-1]) < 6


def decoded_packets(data, numbers):
    with Video(data, hr.Decode()) as opened:
        assert len(list(opened.frames(numbers))) == len(numbers)
        return opened.take_counts()[0]


@pytest.mark.parametrize("codec", ["h264", "hevc", "mpeg4"])
def test_only_what_a_clip_needs_is_decoded(codec):
    data = video(40, codec=codec)
    assert decoded_packets(data, [0, 24]) == 2  # both are keyframes
    assert decoded_packets(data, [33]) < 10  # of the ten or more since its keyframe


@pytest.mark.parametrize("container", ["mp4", "ismv", "matroska"])  # the second has fragments
def test_a_long_file_is_not_read_whole(container, tmp_path):
    (path := tmp_path / "long").write_bytes(lengthened(video(120), container))
    steps = [hr.CenterClip(4, 2)]
    with hr.Loader([path], steps, batch_size=1, layout="HWC", output="numpy", prefetch=0) as loader:
        [batch] = loader
        assert 0 < loader.stats().bytes < os.path.getsize(path) / 5
    assert distance(batch["image"], plainly_decoded(video(120))[batch["frame_indices"]]) < 2


def test_a_long_file_is_whole_for_a_map_and_needs_a_clip_step(tmp_path):
    (path := tmp_path / "long.mp4").write_bytes(data := lengthened(video(120)))
    measure = hr.Map(lambda sample, _: sample | {"size": len(sample["image"])}, decode=False)
    loader = hr.Loader(hr.Folder(tmp_path), [measure, hr.CenterClip(2)], batch_size=1)
    assert loader.peek()["size"].tolist() == [len(data)]
    assert len(hr.Loader(hr.Folder(tmp_path), batch_size=1).peek()["image"][0]) == len(data)
    with pytest.raises(hr.SampleError, match="RandomClip, CenterClip or UniformClip"):
        repeated(path, [hr.Resize(8)], 1)


def test_a_changed_file_or_cache_gives_no_stale_table(tmp_path, cache):
    path = tmp_path / "video.mkv"
    for count in 30, 40:
        path.write_bytes(video(count, container="matroska"))
        assert taken(str(path), [0])[1] == count
    entries = list(cache.glob("headrace-" + "?" * 32))
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-9])
    assert taken(str(path), [0])[1] == 40
