"""What a ShardShuffle downloads, and what becomes of shards that are damaged."""

import gzip
import threading
from itertools import chain, islice

import pyarrow as pa
import pytest

import headrace as hr

from shard_sets import (
    COUNTS,
    FORMS,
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
from support import joined, run_python
from writers import tar_bytes, write_table

LARGE = 20_000


def skipping(source, **options):
    """The valid labels and the errors of an epoch, in which each position must be one of them."""
    loader = streaming(source, on_error="skip", **options)
    batches = list(loader)
    valid = joined(batches, "_index")[joined(batches, "_valid")].tolist()
    assert sorted(valid + [error.index for error in loader.errors]) == list(range(len(source)))
    return sorted(labels(batches)), sorted(loader.errors, key=lambda error: error.index)


@pytest.mark.parametrize("form", FORMS)
def test_ranks_download_each_shard_once_in_few_requests(form, web, tmp_path, cache):
    source = kind_of(form)(serve(web, tmp_path, write_shards(tmp_path, form, [24] * 8, LARGE)))
    if form == "parquet":
        source.column("label")  # reads the footers, which are a large part of such small files
    web.requests.clear()
    shares = [labels(streaming(source, shard=(rank, 4)), LARGE) for rank in range(4)]
    assert sorted(chain(*shares)) == list(range(8 * 24))
    assert sum(downloads(web).values()) < 1.1 * sum(map(len, web.files.values()))
    assert len(web.requests) <= 4 * 8
    assert sum(path.stat().st_size for path in cache.iterdir() if path.is_file()) < 1000


def test_shards_stream_from_a_bucket(bucket, tmp_path):
    paths = write_shards(tmp_path)
    assert labels(streaming(hr.WebDataset(bucket.upload(tmp_path)))) == labels(
        streaming(hr.WebDataset(paths))
    )


def test_resuming_reads_no_shard_that_is_used_up(web, tmp_path):
    source = hr.WebDataset(serve(web, tmp_path, write_shards(tmp_path, "tar", [10] * 12)))
    first, second = streaming(source, 2), streaming(source, 2, shard=(1, 2))
    taken = labels(islice(first, 18))  # 36 of each run: 3 shards, and a buffer in the fourth
    second.load_state_dict(first.state_dict())
    first.close()
    web.requests.clear()
    rest = labels(second)
    assert rest == labels(streaming(hr.WebDataset(tmp_path), 2))[len(taken) + 1 :: 2]
    read = {name for name, size in downloads(web).items() if size}
    assert read >= {f"{label // 10:03}.tar" for label in rest}
    used_up = {f"{n:03}.tar" for n in range(12) if set(range(10 * n, 10 * n + 10)) <= set(taken)}
    assert len(used_up) == 6
    assert read.isdisjoint(used_up)


@pytest.mark.parametrize("form", ["tar", "tfrecord.gz", "parquet"])
@pytest.mark.parametrize("fault", ["drop", "reset"])
def test_a_dropped_connection_resumes_at_its_byte(form, fault, web, tmp_path):
    source = kind_of(form)(serve(web, tmp_path, write_shards(tmp_path, form, [9], 3000)))
    web.requests.clear()
    web.fault = lambda request: fault
    assert sorted(labels(streaming(source, 1), 3000)) == list(range(9))
    starts = [request.headers["Range"].split("-")[0] for request in web.requests]
    assert len(set(starts)) > 8


@pytest.mark.parametrize("form", SEQUENTIAL)
def test_a_cut_off_shard_costs_only_its_lost_samples(form, tmp_path):
    paths = write_shards(tmp_path, form)
    data = paths[3].read_bytes()
    paths[3].write_bytes(data[: len(data) // 2 + 1])
    source, own = kind_of(form)(paths), range(21, 41)
    valid, errors = skipping(source)
    lost = [error.index for error in errors]
    assert lost == list(own[-len(lost) :])
    assert 5 < len(lost) < 15
    assert valid == [n for n in range(TOTAL) if n not in lost]
    assert all(f"{paths[3]}, sample" in str(e) and "cut off" in str(e) for e in errors)
    with pytest.raises(hr.SampleError, match="cut off"):
        list(streaming(source))


@pytest.mark.parametrize("form", ["tar", "tfrecord"])
@pytest.mark.parametrize("content", [b"", b"<html>Sorry</html>"])
def test_a_shard_with_nothing_readable_costs_only_its_samples(form, content, tmp_path):
    paths = write_shards(tmp_path, form)
    paths[0].write_bytes(content)
    assert skipping(kind_of(form)(paths))[0] == list(range(COUNTS[0], TOTAL))


def test_a_wrong_checksum_at_the_end_of_a_gzip_file_is_reported(tmp_path):
    paths = write_shards(tmp_path, "tfrecord.gz")
    paths[1].write_bytes(paths[1].read_bytes()[:-8] + bytes(8))
    assert "incorrect data check" in str(skipping(hr.TFRecord(paths))[1][-1])


def test_stand_ins_depend_on_no_rank_or_batch_size(tmp_path):
    paths = write_shards(tmp_path)
    paths[3].write_bytes(b"")
    source = hr.WebDataset(paths)
    whole = joined(streaming(source, on_error="skip", batch_size=7), "label")
    share = joined(streaming(source, on_error="skip", shard=(0, 2), batch_size=3), "label")
    assert share.tolist() == whole[::2].tolist()


def test_a_source_without_a_readable_sample_raises(tmp_path):
    source = hr.WebDataset(write_shards(tmp_path))
    order = hr.ShardShuffle(source)
    loader = hr.Loader(source, [hr.Resize((4, 4))], batch_size=4, order=order, on_error="skip")
    with pytest.raises(hr.SourceError, match="no sample of the source can be read"):
        list(loader)


@pytest.mark.parametrize("packs", [bytes, gzip.compress])
def test_a_repeated_key_costs_only_its_samples(packs, tmp_path):
    paths = write_shards(tmp_path, "tar", [8, 8])
    paths[1].write_bytes(packs(tar_bytes(members([8, 9, 10, 11, 11, 13, 14, 8]))))
    source, left = hr.WebDataset(paths), sorted([*range(11), 8, 13, 14])
    for streams in (1, 16):
        valid, errors = skipping(source, streams=streams)
        assert valid == left
        assert "key '11': it has two members" in str(errors[0])
        assert "written under one key" in str(errors[1])
    shuffled = hr.Loader(source, batch_size=4, shuffle=True, on_error="skip")
    assert (sorted(labels(shuffled)), len(shuffled.errors)) == (left, 2)
    assert skipping(source, streams=16)[0] == left  # now that the offsets are known


@pytest.mark.parametrize("form", SEQUENTIAL)
@pytest.mark.parametrize("count", [6, 8])
def test_a_wrong_count_names_both_files_and_is_never_skipped(form, count, tmp_path):
    paths = write_shards(tmp_path, form, [9, 7])
    write_sizes(tmp_path, {paths[0].name: 9, paths[1].name: count})
    message = f"{tmp_path}/sizes.json says that {paths[1]} has {count} samples, but it has"
    with pytest.raises(hr.SourceError, match=message):
        list(streaming(kind_of(form)(paths), on_error="skip"))
    with pytest.raises(hr.SourceError, match=f"{message} 7"):
        list(hr.Loader(kind_of(form)(paths), batch_size=4, shuffle=True, on_error="skip"))


def test_a_loop_goes_on_once_a_missing_shard_is_back(tmp_path):
    paths = write_shards(tmp_path)
    whole, taken = labels(streaming(hr.WebDataset(paths))), []
    batches = iter(streaming(hr.WebDataset(paths), on_error="skip"))
    away = paths[3].rename(tmp_path / "away")
    with pytest.raises(hr.SourceError, match=f"can't read {paths[3]}"):
        taken.extend(batches)
    away.rename(paths[3])
    assert labels([*taken, *batches]) == whole


@pytest.mark.parametrize("form", ["tar", "tfrecord.gz"])
@pytest.mark.parametrize("shuffles", [False, True])
def test_a_counted_shard_that_changes_after_its_first_read_is_refused(form, shuffles, tmp_path):
    paths = write_shards(tmp_path, form, [4] * 8)
    source = kind_of(form)(paths)
    list(loader := streaming(source, on_error="skip"))
    paths[5].touch()
    assert sorted(labels(loader)) == list(range(32))
    paths[5].write_bytes(paths[0].read_bytes())
    with pytest.raises(hr.SourceError, match=f"{paths[5]} has changed"):
        list(hr.Loader(source, batch_size=4, shuffle=True) if shuffles else loader)


def test_an_empty_shard_on_a_server_costs_only_its_samples(web, tmp_path):
    paths = write_shards(tmp_path)
    paths[0].write_bytes(b"")
    source = hr.WebDataset(serve(web, tmp_path, paths))
    assert skipping(source)[0] == list(range(COUNTS[0], TOTAL))


def test_a_silent_server_does_not_hold_up_the_exit(web, tmp_path):
    urls = serve(web, tmp_path, write_shards(tmp_path, "parquet"))
    code = """if True:
        import sys, threading, urllib.request, headrace as hr
        source = hr.Parquet(sys.argv[1:])
        loader = hr.Loader(source, batch_size=4, order=hr.ShardShuffle(source, buffer=1))
        urllib.request.urlopen(sys.argv[1] + "?silence").close()
        threading.Thread(target=list, args=[loader], daemon=True).start()
        urllib.request.urlopen(sys.argv[1] + "?stalled").close()
        """

    def fault(request):
        if request.path.endswith("?stalled"):
            return None if stalled.wait(60) else 500
        if any(target.endswith("?silence") for target in web.targets[:-1]):
            return stalled.set() or "silent"
        return None

    stalled, web.fault = threading.Event(), fault
    assert run_python("-c", code, *urls, timeout=25) == ""  # a request gives up after 30 seconds


@pytest.mark.parametrize("form", ["tar", "arrow", "parquet"])
def test_a_file_that_has_changed_since_its_scan_is_refused(form, tmp_path):
    source = kind_of(form)(write_shards(tmp_path, form, sidecar=False))
    write_shards(tmp_path, form, size=299, sidecar=False)
    with pytest.raises(hr.SourceError, match="has changed"):
        list(streaming(source, on_error="skip"))


def test_rows_with_nulls_paths_and_other_binary_columns_stream(table, tmp_path):
    (tmp_path / "linked.jpg").write_bytes(image(2))
    images = [{"bytes": image(n), "path": None} for n in range(12)]
    images[2], images[7] = ({"bytes": None, "path": name} for name in ("linked.jpg", "gone.jpg"))
    images[4], images[9] = {"bytes": None, "path": None}, None
    masks = [None if n == 1 else b"mask %d" % n for n in range(12)]
    source = table({"image": images, "label": list(range(12)), "mask": masks})
    valid, errors = skipping(source)
    assert valid == [0, 1, 2, 3, 5, 6, 8, 10, 11]
    assert [str(e).endswith("null or empty") for e in errors] == [True, False, True]
    assert "No such file" in str(errors[1])
    for batch in streaming(source, on_error="skip"):
        assert batch["mask"] == [masks[n] for n in batch["label"]]


@pytest.mark.parametrize("kind", ["dictionary", "binary_view", "large_binary"])
def test_other_binary_types_stream(kind, tmp_path):
    numbers = [n * 5 % 13 for n in range(30)]
    values = [image(n, 200_000) for n in numbers]
    encoded = kind == "dictionary"
    column = (
        pa.array(values).dictionary_encode() if encoded else pa.array(values, getattr(pa, kind)())
    )
    source = hr.Arrow(write_table(tmp_path / "0.arrow", {"image": column, "label": numbers}))
    assert sorted(labels(streaming(source), 200_000)) == sorted(numbers)


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    (path,) = write_shards(tmp_path, "parquet", [16])
    chunk = pa.parquet.read_metadata(path).row_group(1).column(0)
    data, start = bytearray(path.read_bytes()), chunk.dictionary_page_offset
    data[start : start + 40] = bytes(40)
    path.write_bytes(data)
    valid, errors = skipping(hr.Parquet(path))
    assert valid == [*range(4), *range(8, 16)]
    assert "row 4: its row group is damaged" in str(errors[0])


def test_explain_counts_the_requests_of_a_full_shuffle_without_a_scan(web, tmp_path):
    paths = write_shards(tmp_path)
    source = hr.WebDataset(serve(web, tmp_path, paths))
    web.requests.clear()
    text = hr.Loader(source, batch_size=4, shuffle=True).explain()
    assert f"requests: {TOTAL} an epoch" in text
    assert "order=ShardShuffle(source)" in text
    assert not web.requests
    assert "requests: 5 an" in hr.Loader(hr.Subset(source, range(5)), batch_size=4).explain()
    assert "requests" not in hr.Loader(hr.WebDataset(paths), batch_size=4, shuffle=True).explain()
