"""Opening shards from the counts beside them, from an index, or by a scan that ranks share."""

import copy
import json
import pickle
import random
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import headrace as hr
from headrace._cli.main import app
from headrace._sources.shards import scanning

from shard_sets import (
    COUNTS,
    SEQUENTIAL,
    TOTAL,
    downloads,
    image,
    kind_of,
    labels,
    members,
    serve,
    streaming,
    write_shards,
    write_sizes,
)
from writers import example, tar_bytes, write_records, write_table

LARGE = 20_000


def sidecars(writer, names, counts):
    """As each writer leaves them, with another split beside the one that is read."""
    if writer == "img2dataset":
        stats = ({"count": count + 3, "successes": count} for count in counts)
        return {
            f"{name.split('.')[0]}_stats.json": own for name, own in zip(names, stats, strict=True)
        }
    if writer == "OpenCLIP":
        return {"sizes.json": dict(zip(names, counts, strict=True))}
    if writer == "timm":
        splits = {"val": (["val.tar"], [5]), "train": (names, counts)}
        named = {
            n: {"filenames": own, "shard_lengths": lengths} for n, (own, lengths) in splits.items()
        }
        return {"_info.json": {"splits": named}}
    splits = {"train": [5] * len(counts), "extra-train": counts}
    listed = [{"name": name, "shardLengths": list(map(str, own))} for name, own in splits.items()]
    return {"dataset_info.json": {"splits": listed}}


def write_counted(folder, writer, counts=COUNTS, size=300):
    form = "tfrecord" if writer == "TFDS" else "tar"
    paths = write_shards(folder, form, counts, size, sidecar=False)
    if writer == "TFDS":
        names = (f"set-extra-train.tfrecord-{n:05}-of-{len(counts):05}" for n in range(len(counts)))
        paths = [path.rename(folder / name) for path, name in zip(paths, names, strict=True)]
    for name, content in sidecars(writer, [path.name for path in paths], list(counts)).items():
        (folder / name).write_text(json.dumps(content))
    return kind_of(form), paths


WRITERS = "img2dataset", "OpenCLIP", "timm", "TFDS"


@pytest.mark.parametrize("writer", WRITERS)
def test_counts_spare_all_but_the_heads_of_a_few_shards(writer, web, tmp_path):
    kind, paths = write_counted(tmp_path, writer, [40] * 6, LARGE)
    source = kind(serve(web, tmp_path, paths))
    assert len(source) == 240
    shares = sorted(downloads(web)[path.name] / path.stat().st_size for path in paths)
    assert shares[1] < 0.001
    assert shares[-1] < 0.35
    web.requests.clear()
    assert source[85] == {"image": image(85, LARGE), "label": 85}
    assert [name for name, size in downloads(web).items() if size] == [paths[2].name]
    assert sorted(labels(hr.Loader(source, batch_size=50, shuffle=True), LARGE)) == [*range(240)]


@pytest.mark.parametrize("form", SEQUENTIAL)
def test_counts_change_no_sample_and_no_state(form, tmp_path):
    paths = write_shards(tmp_path, form, sidecar=False)
    scanned = kind_of(form)(paths)
    write_sizes(tmp_path, {paths[0].name: 13, paths[1].name: 0, paths[3].name: "20"})
    for use in (list, lambda own: own.column("label").tolist()):
        assert use(kind_of(form)(paths)) == use(scanned)
    states = [hr.Loader(own, batch_size=4).state_dict() for own in (kind_of(form)(paths), scanned)]
    assert states[0] == states[1]


def test_many_names_take_few_requests(web, tmp_path):
    names = [f"{n:04}.tar" for n in range(2000)]
    web.files = dict.fromkeys(names, tar_bytes(members(range(4))))
    web.files["sizes.json"] = json.dumps(dict.fromkeys(names, 4)).encode()
    assert len(hr.WebDataset(f"{web.url}/{{0000..1999}}.tar")) == 8000
    assert len(web.requests) < 50


def test_a_bucket_with_many_stats_files_is_read_once_for_all_ranks(bucket, monkeypatch):
    shard, stats = tar_bytes(members(range(2))), b'{"successes": 2}'
    monkeypatch.setattr("headrace._sources.shards.counts.MANY_FILES", 3)
    monkeypatch.setattr("headrace._sources.paths.MANY_FILES", 3)
    bucket.put(
        {
            f"{n}{end}": data
            for n in range(6)
            for end, data in [(".tar", shard), ("_stats.json", stats)]
        }
    )
    pattern = bucket.url + "/{0..5}.tar"
    assert len(hr.WebDataset(pattern)) == 12
    with monkeypatch.context() as patched:
        patched.delattr("headrace._sources.shards.counts._successes")
        assert len(hr.WebDataset(pattern)) == 12
    bucket.put({"3.tar": tar_bytes(members(range(3))), "3_stats.json": b'{"successes": 3}'})
    assert len(hr.WebDataset(pattern)) == 13


def test_a_member_that_is_first_met_later_names_fields(tmp_path):
    paths = write_shards(tmp_path, "tar", [12])
    paths[0].write_bytes(tar_bytes([*members(range(12)), ("11.txt", b"late")]))
    for loader in (streaming(hr.WebDataset(paths)), hr.Loader(hr.WebDataset(paths), batch_size=4)):
        with pytest.raises(hr.SampleError, match=r"key '11': its member \.txt .* fields="):
            list(loader)
    source = hr.WebDataset(paths, fields={"label": "cls", "txt": hr.Field(default="")})
    assert sorted(text for batch in streaming(source) for text in batch["txt"])[-2:] == ["", "late"]


def test_a_feature_that_is_first_met_later_names_fields(tmp_path):
    records = [
        example(image=image(n), label=n, **{"late": 1} if n == 11 else {}) for n in range(12)
    ]
    path = write_records(tmp_path / "0.tfrecord", records)
    write_sizes(tmp_path, {path.name: 12})
    with pytest.raises(hr.SampleError, match=r"'late' .* fields="):
        list(streaming(hr.TFRecord(path)))
    assert sorted(labels(streaming(hr.TFRecord(path, fields=["label"])))) == list(range(12))


def test_a_label_in_json_gets_its_type_from_the_heads(tmp_path):
    pairs = [((f"{n}.jpg", image(n)), (f"{n}.json", b'{"class": %d}' % n)) for n in range(8)]
    (tmp_path / "0.tar").write_bytes(tar_bytes([member for pair in pairs for member in pair]))
    write_sizes(tmp_path, {"0.tar": 8})
    batch = streaming(hr.WebDataset(tmp_path, fields={"label": "json.class"})).peek()
    assert batch["label"].dtype == np.int64


def mutated(content, rng):
    """JSON with one value, anywhere in it, removed or replaced."""
    root = holder = [copy.deepcopy(content)]
    key = 0
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
        holder = holder[key]
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
    odd = [None, -1, 0, 3, 2**70, 1.5, float("inf"), True, "", "x", "\ud800", "1+1", [], [[]], {}]
    if holder is not root and rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(odd)
    return json.dumps(root[0])


def is_right_or_refused(open_source, total):
    try:
        assert sorted(labels(streaming(open_source(), 2))) == list(range(total))
    except (hr.SourceError, hr.SampleError):
        return False
    return True


@pytest.mark.parametrize("writer", WRITERS)
def test_no_sidecar_gives_a_wrong_sample_or_an_unclear_error(writer, tmp_path):
    (kind, paths), rng = write_counted(tmp_path, writer, (4, 5)), random.Random(0)
    sidecar = min(tmp_path.glob("*.json"))
    content, outcomes = json.loads(sidecar.read_text()), set()
    for _ in range(40):
        sidecar.write_text(mutated(content, rng))
        outcomes.add(is_right_or_refused(lambda: kind(paths), 9))
    assert True in outcomes


def test_a_sidecar_that_is_no_json_is_named_and_the_shards_are_scanned(tmp_path, caplog):
    paths = write_shards(tmp_path)
    (tmp_path / "sizes.json").write_text('{"000.tar": 1')
    assert len(hr.WebDataset(paths)) == TOTAL
    assert "sizes.json is no JSON" in caplog.text


def make_index(path, to, *options):
    result = CliRunner().invoke(app, ["index", str(path), "--to", str(to), *options])
    if result.exception:
        raise result.exception
    return to


@pytest.mark.parametrize("form", SEQUENTIAL)
def test_an_index_opens_moved_shards_without_reading_any(form, web, tmp_path, cache):
    paths = write_shards(tmp_path / "local", form, sidecar=False)
    make_index(tmp_path / "local", tmp_path / "local/index.json")
    urls = serve(web, tmp_path / "local", paths)
    source = kind_of(form)(urls[1:], index=f"{web.url}/data/index.json")
    assert {name for name, size in downloads(web).items() if size > 1} == {"index.json"}
    assert sorted(labels(streaming(source, 8))) == list(range(COUNTS[0], TOTAL))
    assert source.column("label").tolist() == list(range(COUNTS[0], TOTAL))


def test_an_index_knows_every_field_and_tells_folders_apart(tmp_path):
    write_shards(tmp_path / "a", "tar", [3], sidecar=False)
    write_shards(tmp_path / "b", "tar", [5], sidecar=False)
    (tmp_path / "b/000.tar").write_bytes(tar_bytes([*members(range(5)), ("4.txt", b"late")]))
    index = make_index(tmp_path / "*/*.tar", tmp_path / "index")
    source = hr.WebDataset(tmp_path / "b", index=index)
    assert source.column("txt") == [None] * 4 + ["late"]


@pytest.mark.parametrize("form", ["tar", "tfrecord"])
def test_with_an_index_a_run_starts_near_its_first_sample(form, web, tmp_path):
    paths = write_shards(tmp_path / "data", form, [64], LARGE, sidecar=False)
    index = make_index(paths[0], tmp_path / "index")
    source = kind_of(form)(serve(web, tmp_path / "data", paths), index=index)
    assert sorted(labels(streaming(source, shard=(3, 4)), LARGE)) == list(range(48, 64))
    assert downloads(web)[paths[0].name] < 0.3 * paths[0].stat().st_size


def test_an_index_that_does_not_fit_says_why(tmp_path):
    paths = write_shards(tmp_path, "tar", [16, 4], sidecar=False)
    index = make_index(paths[0], tmp_path / "index.json")
    with pytest.raises(hr.SourceError, match=f"{index} lacks {paths[1]}"):
        hr.WebDataset(paths, index=index)
    with pytest.raises(hr.SourceError, match="for WebDataset, not for TFRecord"):
        hr.TFRecord(paths[0], index=index)
    with pytest.raises(hr.SourceError, match=r"can't read .*nothing"):
        hr.WebDataset(paths, index=tmp_path / "nothing")
    size = paths[0].stat().st_size
    paths[0].write_bytes(tar_bytes(members([*range(5, 16), *range(5)])))
    assert paths[0].stat().st_size == size
    with pytest.raises(hr.SourceError, match="is not there: run headrace index again"):
        list(streaming(hr.WebDataset(paths[0], index=index), 8, on_error="skip"))
    for numbers, size in ((range(30), 300), (range(3), 300), (range(16), 900)):
        paths[0].write_bytes(tar_bytes(members(numbers, size)))
        source = hr.WebDataset(paths[0], index=index)
        for loader in (streaming(source, on_error="skip"), hr.Loader(source, batch_size=4)):
            with pytest.raises(hr.SourceError, match=f"{index} says that {paths[0]} has"):
                list(loader)
    index.write_text(json.dumps(json.loads(index.read_text()) | {"version": 2}))
    with pytest.raises(hr.SourceError, match=r"version 2.*upgrade"):
        hr.WebDataset(paths[0], index=index)


@pytest.mark.parametrize("form", ["tar", "tfrecord"])
def test_an_index_of_version_1_opens(form, tmp_path, pytestconfig):
    paths = write_shards(tmp_path, form, (8, 3), sidecar=False)
    index = pytestconfig.rootpath / f"tests/fixtures/index_v1_{form}.json"
    assert sorted(labels(streaming(kind_of(form)(paths, index=index)))) == list(range(11))


@pytest.mark.parametrize("form", ["tar", "tfrecord"])
def test_no_index_gives_a_wrong_sample_or_an_unclear_error(form, tmp_path):
    paths, rng = write_shards(tmp_path / "data", form, (8, 3), sidecar=False), random.Random(0)
    index = make_index(tmp_path / "data", tmp_path / "index")
    content, outcomes = json.loads(index.read_text()), set()
    for _ in range(150):
        index.write_text(mutated(content, rng))
        outcomes.add(
            is_right_or_refused(lambda: kind_of(form)(paths, index=index, fields=["label"]), 11)
        )
    assert outcomes == {True, False}


def test_an_index_tells_a_cut_between_records_and_notes_a_count_that_differs(tmp_path):
    (path,) = write_shards(tmp_path, "tfrecord", [8])
    index = make_index(path, tmp_path / "index")
    write_records(path, [example(image=image(n), label=n) for n in range(5)])
    loader = streaming(hr.TFRecord(path, index=index), on_error="skip")
    assert sorted(labels(loader)) == list(range(5))
    assert ["cut off" in str(error) for error in loader.errors] == [True] * 3
    printed = CliRunner().invoke(app, ["index", str(path), "--to", str(index)]).stdout
    assert f"{path} has 5, but {tmp_path}/sizes.json says 8" in printed


def test_indexing_resumes_where_it_failed(web, tmp_path, monkeypatch):
    paths, index = write_shards(tmp_path / "data", sidecar=False), tmp_path / "index"
    serve(web, tmp_path / "data", paths)
    pattern = f"{web.url}/data/{{000..006}}.tar"
    web.files["data/004.tar"] = paths[4].read_bytes()[:3000]
    with pytest.raises(hr.Error, match=r"(?s)1 of 7 files can't be read.*004\.tar: .* is cut off"):
        make_index(pattern, index)
    assert not index.exists()
    with (tmp_path / "index.partial").open("a") as journal:
        journal.write('\n["WebDataset 1", "cut o')
    serve(web, tmp_path / "data", paths)
    web.requests.clear()
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "other cache"))
    make_index(pattern, index)
    assert {name for name, size in downloads(web).items() if size > 100} == {"004.tar"}
    assert len(hr.WebDataset(paths, index=index)) == TOTAL
    assert not (tmp_path / "index.partial").exists()


def test_indexing_overwrites_nothing_but_an_index(tmp_path, photos):
    paths = write_shards(tmp_path)
    with pytest.raises(hr.Error, match="exists and is no index"):
        make_index(tmp_path, paths[0])
    with pytest.raises(hr.Error, match="only WebDataset and TFRecord"):
        make_index(photos, tmp_path / "index")
    make_index(tmp_path, make_index(tmp_path, tmp_path / "index"))


@pytest.mark.parametrize("form", ["tar", "tfrecord"])
def test_ranks_scan_each_file_once_between_them(form, web, tmp_path):
    paths = write_shards(tmp_path, form, [5] * 6, LARGE, sidecar=False)
    urls, name = serve(web, tmp_path, paths), kind_of(form).__name__
    code = f"import sys, headrace as hr; print(); input(); print(len(hr.{name}(sys.argv[1:])))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    ranks = [subprocess.Popen([sys.executable, "-uc", code, *urls], **pipes) for _ in range(2)]
    web.fault = lambda request: time.sleep(0.2 * ("Range" in request.headers))  # so that they meet
    for rank in ranks:
        rank.stdout.readline()
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    assert [rank.communicate()[0] for rank in ranks] == ["30\n"] * 2
    assert all(1 <= downloads(web)[path.name] / path.stat().st_size < 1.01 for path in paths)


@pytest.mark.parametrize("form", SEQUENTIAL)
def test_a_column_takes_no_second_download(form, web, tmp_path):
    paths = write_shards(tmp_path, form, size=2000, sidecar=False)
    source = kind_of(form)(serve(web, tmp_path, paths))
    web.requests.clear()
    assert source.column("label").tolist() == list(range(TOTAL))
    assert not web.requests


def test_small_members_are_kept_and_large_ones_are_read_again(web):
    texts = {"txt": ["a", "b"], "caption": ["c", "d" * 20_000]}
    web.files["0.tar"] = tar_bytes(
        {
            f"{n}.{e}": own[n].encode()
            for n in range(2)
            for e, own in ({"jpg": "xy"} | texts).items()
        }
    )
    source = hr.WebDataset(f"{web.url}/0.tar")
    web.requests.clear()
    assert (source.column("txt"), web.requests) == (texts["txt"], [])
    assert source.column("caption") == texts["caption"]


def test_a_large_feature_of_a_remote_file_is_read_again(web, tmp_path):
    texts = [b"a", b"b" * 5000]
    path = write_records(tmp_path / "0.tfrecord", [example(image=b"x", text=t) for t in texts])
    assert hr.TFRecord(serve(web, tmp_path, [path])).column("text") == texts


def test_a_slow_scan_shows_its_progress(web, tmp_path, monkeypatch, capsys):
    urls = serve(web, tmp_path, write_shards(tmp_path, sidecar=False))
    monkeypatch.setattr(scanning, "_QUIET_SECONDS", 0)
    web.fault = lambda request: time.sleep(0.05)
    hr.WebDataset(urls)
    printed = capsys.readouterr()
    assert ("Scanning shards" in printed.err, "7/7" in printed.err, printed.out) == (True, True, "")


def parquet_files(web, tmp_path, columns):
    """Six files of 8 rows. `columns` maps names to types and functions of a row's number."""
    paths = [tmp_path / f"{n}.parquet" for n in range(6)]
    for number, path in enumerate(paths):
        rows = range(8 * number, 8 * number + 8)
        own = {name: pa.array(map(value, rows), kind) for name, (kind, value) in columns.items()}
        write_table(path, {"image": [image(n, LARGE) for n in rows]} | own, 4)
    return paths, serve(web, tmp_path, paths)


def late_null(value):
    return lambda n: None if n == 29 else value(n)


def test_the_warning_about_a_small_cache_counts_files_that_were_unread(
    web, tmp_path, monkeypatch, caplog
):
    paths, urls = parquet_files(web, tmp_path, {})
    monkeypatch.setenv("HEADRACE_CACHE_GB", "0.0001")
    hr.Loader(hr.Concat([hr.Parquet(urls), hr.Parquet(paths[0])]), batch_size=4, shuffle=True)
    assert "unpacks to 0.001" in caplog.text
    caplog.clear()
    hr.Loader(hr.Parquet(urls), batch_size=4, shuffle=True).peek()
    assert "or order=ShardShuffle(source)" in caplog.text


def test_a_parquet_file_that_changes_after_its_first_read_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("headrace._sources.tables.source.MANY_FILES", 3)
    paths = write_shards(tmp_path, "parquet", [4] * 6)
    source = hr.Parquet(paths)
    assert [source[n]["label"] for n in (8, 12)] == [8, 12]
    paths[2].write_bytes(paths[1].read_bytes())
    with pytest.raises(hr.SourceError, match=f"{paths[2]} has changed"):
        list(streaming(source))


def test_parquet_opens_from_its_footers(web, tmp_path):
    paths, urls = parquet_files(web, tmp_path, {"label": (pa.int32(), int)})
    source = hr.Parquet(urls)
    ranges = [r.headers["Range"] for r in web.requests if r.path.endswith("3.parquet")]
    assert [own for own in ranges if own != "bytes=0-0"] == [
        f"bytes={(size := paths[3].stat().st_size) - 65536}-{size - 1}"
    ]
    assert source[29] == {"image": image(29, LARGE), "label": 29}
    loader = pickle.loads(pickle.dumps(streaming(source)))
    assert sorted(labels(loader, LARGE)) == list(range(48))
    assert loader.state_dict() == streaming(hr.Parquet(paths)).state_dict() | {"position": 48}
    assert sorted(labels(hr.Loader(source, batch_size=9, shuffle=True), LARGE)) == list(range(48))


@pytest.mark.parametrize(
    ("kind", "value", "fields"),
    [
        (pa.int16(), late_null(int), None),
        (pa.float32(), late_null(float), None),
        (pa.bool_(), late_null(bool), None),
        (pa.string(), late_null(str), None),
        (pa.binary(), late_null(bytes), None),
        (pa.list_(pa.int32()), late_null(lambda n: [n] * (n % 3)), None),
        (pa.list_(pa.int32()), lambda n: [n], None),
        (pa.struct({"a": pa.int32()}), late_null(lambda n: {"a": n}), None),
        (
            pa.struct({"a": pa.int32()}),
            late_null(lambda n: {"a": n}),
            {"x": hr.Field("x.a", default=0.5)},
        ),
        (pa.uint8(), late_null(int), {"x": hr.Field(default=-1)}),
        (pa.string(), lambda n: f"class {n // 9}", {"x": hr.Field(classes=True)}),
    ],
)
def test_parquet_from_footers_has_the_fields_that_reading_all_gives(
    kind, value, fields, web, tmp_path
):
    paths, urls = parquet_files(web, tmp_path, {"x": (kind, value)})
    counted, read = (streaming(hr.Parquet(own, fields=fields)) for own in (urls, paths))
    for ours, theirs in zip(counted, read, strict=True):
        assert repr(ours["x"]) == repr(theirs["x"])
