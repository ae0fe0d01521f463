"""Clips from every source, against a plain decode, and the promises that hold for them."""

import gzip
import pickle

import pytest
from numpy.testing import assert_array_equal, assert_equal

import headrace as hr

from gpu_checks import compare
from support import joined
from video_files import distance, plainly_decoded, video
from writers import tar_bytes, write_samples, write_table

FORMS = [("h264", "mp4", "mp4"), ("vp9", "webm", "webm"), ("mpeg4", "avi", "avi")]
FORMS += [("h264", "matroska", "mkv"), ("mpeg4", "mov", "MOV"), ("h264", "mp4", "m4v")]
WIDE, TALL = (32, 48), (48, 32)
SIZES = [WIDE, TALL, WIDE, WIDE, TALL, TALL]
CLIP = hr.RandomClip(3, 2)
STEPS = [CLIP, hr.RandomResizedCrop(8), hr.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Video n has the label n, and lies in a folder of that name."""
    root, paths = tmp_path_factory.mktemp("videos"), []
    for n, (codec, container, extension) in enumerate(FORMS):
        (path := root / f"{n}/clip.{extension}").parent.mkdir()
        path.write_bytes(video(16, SIZES[n], n, codec, container))
        paths.append(path)
    return paths


@pytest.fixture(scope="module")
def decoded(files):
    return [plainly_decoded(path.read_bytes()) for path in files]


@pytest.fixture
def folder(files):
    return hr.Folder(files[0].parents[1])


def shard(files):
    members = {}
    for n, path in enumerate(files):
        members |= {f"{n}{path.suffix}": path.read_bytes(), f"{n}.cls": b"%d" % n}
    return tar_bytes(members)


def labelled(videos):
    return {"video": list(videos), "label": range(len(FORMS))}


def make_source(kind, files, tmp_path, fixture):
    root, contents = files[0].parents[1], [path.read_bytes() for path in files]
    names = [str(path.relative_to(root)) for path in files]

    def written(name, data):
        (tmp_path / name).write_bytes(data.encode() if type(data) is str else data)
        return tmp_path / name

    listed = "".join(f"{name} {n}\n" for n, name in enumerate(names))
    match kind:
        case "Folder":
            return hr.Folder(root)
        case "Folder in S3":
            return hr.Folder(fixture("bucket").upload(root))
        case "list file":
            return hr.CSV(written("train.txt", listed), root=root)
        case "list file on the web":
            (web := fixture("web")).files |= dict(zip(names, contents, strict=True))
            return hr.CSV(written("train.txt", listed), root=web.url)
        case "ids":
            rows = "".join(f"{n}/clip,{n}\n" for n in range(len(files)))
            return hr.CSV(written("train.csv", f"video_id,label\n{rows}"), root=root)
        case "WebDataset":
            return hr.WebDataset(written("x.tar", shard(files)))
        case "WebDataset, gzip":
            return hr.WebDataset(written("x.tar.gz", gzip.compress(shard(files))))
        case "WebDataset in S3":
            return hr.WebDataset(fixture("bucket").put({"x.tar": shard(files)}))
        case "TFRecord":
            samples = [{"video": data, "label": n} for n, data in enumerate(contents)]
            return hr.TFRecord(write_samples(tmp_path, samples, shards=2))
        case "Parquet":
            cells = [{"bytes": data, "path": None} for data in contents]
            cells[1] = {"bytes": None, "path": str(files[1])}
            return hr.Parquet(write_table(tmp_path / "x.parquet", labelled(cells)))
        case "Arrow":
            return hr.Arrow(write_table(tmp_path / "x.arrow", labelled(contents)))
        case "Arrow of paths":
            return hr.Arrow(write_table(tmp_path / "x.arrow", labelled(map(str, files))))
        case "pairs":
            return [(path, n) for n, path in enumerate(files)]
        case "dicts":
            videos = [*map(str, files[:3]), *contents[3:]]
            return [{"video": one, "label": n} for n, one in enumerate(videos)]
    parts = [make_source(one, files, tmp_path, fixture) for one in kind.split(" and ")]
    return hr.Concat(hr.Subset(parts[n % len(parts)], [n]) for n in range(len(files)))


SHARDED = ["WebDataset", "WebDataset, gzip", "WebDataset in S3", "TFRecord", "Parquet", "Arrow"]
KINDS = ["Folder", "Folder in S3", "list file", "list file on the web", "ids", *SHARDED]
KINDS += ["Arrow of paths", "pairs", "dicts", "list file on the web and Parquet and pairs"]


@pytest.fixture(params=KINDS)
def source(request, files, tmp_path):
    return make_source(request.param, files, tmp_path, request.getfixturevalue)


def epoch(source, steps=STEPS, **options):
    with hr.Loader(source, steps, **{"batch_size": 4, "shuffle": True} | options) as loader:
        return list(loader)


def assert_plain_frames(batches, decoded):
    """Returns the labels of the clips, which are whole frames in the layout HWC."""
    labels = []
    for batch in batches:
        for n, label in enumerate(batch["label"]):
            assert distance(batch["image"][n], decoded[label][batch["frame_indices"][n]]) < 2
            labels.append(label)
    return labels


def test_buckets_give_whole_frames_of_a_plain_decode(source, decoded):
    batches = epoch(source, [CLIP, hr.Buckets([WIDE, TALL])], batch_size=3, layout="HWC")
    assert sorted(assert_plain_frames(batches, decoded)) == list(range(6))
    assert joined(batches, "original_size").tolist() == [
        list(SIZES[label]) for label in joined(batches, "label")
    ]


def test_a_pickle_gives_what_a_folder_gives(source, folder):
    assert_equal(epoch(pickle.loads(pickle.dumps(source))), epoch(folder))


@pytest.mark.parametrize("source", SHARDED, indirect=True)
def test_shard_shuffle(source, decoded):
    order = hr.ShardShuffle(source)
    batches = epoch(source, [CLIP], order=order, shuffle=False, batch_size=1, layout="HWC")
    assert sorted(assert_plain_frames(batches, decoded)) == list(range(6))


def test_a_stream(files, decoded):
    stream = hr.Stream(lambda: ({"video": path, "label": n} for n, path in enumerate(files)))
    batches = epoch(stream, [CLIP], shuffle=False, batch_size=1, layout="HWC")
    assert assert_plain_frames(batches, decoded) == list(range(6))


def test_a_long_video_in_another_column_comes_whole(files, tmp_path):
    long = files[0].read_bytes() + (9 << 20).to_bytes(4) + b"free" + bytes((9 << 20) - 8)
    (tmp_path / "long.mp4").write_bytes(long)
    cells = [{"bytes": None, "path": "long.mp4"}]
    source = hr.Arrow(write_table(tmp_path / "x.arrow", {"video": cells, "reference": cells}))
    (batch,) = epoch(source, [CLIP, hr.Buckets([WIDE, TALL])], batch_size=1)
    assert batch["image"].shape[-2:] == WIDE
    assert len(batch["reference"][0]) == len(long)


def test_threads_batch_size_and_ranks_change_no_byte(folder):
    (whole,) = epoch(folder, batch_size=6, threads=1)
    for name in ("image", "frame_indices"):
        assert_array_equal(joined(epoch(folder, batch_size=1, threads=3), name), whole[name])
        for rank in range(2):
            own = epoch(folder, batch_size=2, shard=(rank, 2))
            assert_array_equal(joined(own, name)[joined(own, "_valid")], whole[name][rank::2])


def test_resume(folder, files):
    first, second = (hr.Loader(folder, STEPS, batch_size=2, shuffle=True) for _ in range(2))
    next(loop := iter(first))
    second.load_state_dict(first.state_dict())
    assert_equal(list(second), list(loop))
    assert_equal(list(pickle.loads(pickle.dumps(first))), list(first))
    dicts = [{"video": path} for path in files]
    state = hr.Loader(dicts, STEPS, batch_size=2).state_dict()
    with pytest.raises(ValueError, match="samples"):
        hr.Loader(dicts[::-1], STEPS, batch_size=2).load_state_dict(state)


@pytest.mark.parametrize("steps", [[CLIP], [CLIP, hr.Buckets([WIDE])]])
def test_a_stand_in_has_its_own_frames(steps, files, decoded, place):
    good = {f"{n}/a.mp4": files[n].read_bytes() for n in (0, 2, 3)}
    source = hr.Folder(place(**good, **{"1/a.mp4": good["0/a.mp4"][:200], "4/a.mp4": b"<html>"}))
    with pytest.raises(hr.SampleError, match=r"1/a\.mp4"):
        epoch(source, steps, shuffle=False)
    batches = epoch(source, steps, batch_size=5, on_error="skip", layout="HWC")
    assert set(assert_plain_frames(batches, decoded)) == {0, 2, 3}
    assert joined(batches, "_valid").sum() == 3


@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
def test_it_gives_the_same_on_a_gpu(folder, decoder, gpu):
    compare(folder, [*STEPS, hr.Normalize()], output="torch", decoder=decoder, shuffle=True)
