"""Whatever happens to the cache costs time, and never a sample."""

import errno
import gzip
import os
import shutil
import signal
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace._io import cache as _cache
from headrace._io import cache_space as _cache_space

from support import run_python, wait_for
from writers import tar_bytes, write_samples, write_table, write_videos

SAMPLE_BYTES = 3000


def write_data(kind, folder, seed=0):
    """Returns how to open six files of four samples each, and the samples' bytes."""
    data = np.random.default_rng(seed).integers(0, 256, (6, 4, 10, 100, 3), np.uint8)
    images = [frame.tobytes() for video in data for frame in video]
    if kind == "clips":
        for n, video in enumerate(data):
            write_videos(folder / f"{n}.arrow", [video], compression="lz4")
        return lambda: hr.ArrowClips(folder, length=1), images
    if kind == "shards":
        for n, video in enumerate(data):
            members = {f"{m}.jpg": frame.tobytes() for m, frame in enumerate(video)}
            (folder / f"{n}.tgz").write_bytes(gzip.compress(tar_bytes(members)))
        return lambda: hr.WebDataset(folder), images
    if kind == "row groups":
        write_table(folder / "x.parquet", {"image": images}, 4)
        return lambda: hr.Parquet(folder), images
    for path in write_samples(folder, [{"image": image} for image in images], shards=6):
        path.write_bytes(gzip.compress(path.read_bytes()))
    return lambda: hr.TFRecord(folder), images


@pytest.fixture(params=["records", "clips", "shards", "row groups"])
def kind(request):
    return request.param


def epoch(loader):
    found = {i: x.tobytes() for b in loader for i, x in zip(b["_index"], b["image"], strict=True)}
    return [found[index] for index in sorted(found)]


def reader(source):
    return hr.Loader(source, batch_size=5, shuffle=True, threads=3)


def entries(cache):
    return sorted(path for path in cache.iterdir() if path.is_file())


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def rotate_contents(cache):
    contents = [path.read_bytes() for path in entries(cache)]
    for path, content in zip(entries(cache), contents[1:] + contents[:1], strict=True):
        path.write_bytes(content)


MISHAPS = {
    "deleted": shutil.rmtree,
    "emptied": lambda cache: [path.write_bytes(b"") for path in entries(cache)],
    "zeroed": lambda cache: [p.write_bytes(bytes(p.stat().st_size)) for p in entries(cache)],
    "halved": lambda cache: [os.truncate(p, p.stat().st_size // 2) for p in entries(cache)],
    "a bit flipped": lambda cache: [flip_a_bit(path) for path in entries(cache)],
    "mixed up": rotate_contents,
}


@pytest.mark.parametrize("mishap", MISHAPS)
@pytest.mark.parametrize("then", ["same loader", "new source", "indexing"])
def test_a_mishap_gives_no_wrong_sample(mishap, then, kind, tmp_path, cache):
    open_, images = write_data(kind, tmp_path)
    loader = reader(source := open_())
    assert epoch(loader) == images
    assert len(entries(cache)) >= 6
    MISHAPS[mishap](cache)
    if then == "indexing":
        assert [bytes(sample["image"]) for sample in source] == images
    else:
        assert epoch(loader if then == "same loader" else reader(open_())) == images


def test_files_that_change_but_keep_their_times(kind, tmp_path):
    open_, _ = write_data(kind, tmp_path)
    epoch(reader(open_()))
    times = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    open_, images = write_data(kind, tmp_path, seed=1)
    for path, time in times.items():
        os.utime(path, ns=(time, time))
    assert epoch(reader(open_())) == images


def test_a_file_that_changes_under_an_open_source(kind, tmp_path, cache):
    loader = reader(write_data(kind, tmp_path)[0]())
    epoch(loader)
    write_data(kind, tmp_path, seed=1)
    shutil.rmtree(cache)
    with pytest.raises(hr.SourceError, match="has changed since the source was opened"):
        epoch(loader)


def test_a_cache_that_cannot_be_written(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", "/proc/self")
    open_, images = write_data(kind, tmp_path)
    assert epoch(reader(open_())) == images


def test_another_version_is_rebuilt(kind, tmp_path, cache, monkeypatch):
    open_, images = write_data(kind, tmp_path)
    epoch(reader(open_()))
    before = len(entries(cache))
    monkeypatch.setattr(_cache, "_VERSION", _cache._VERSION + 1)
    assert epoch(reader(open_())) == images
    assert len(entries(cache)) == 2 * before


def test_the_limit_holds_and_spares_other_files(kind, tmp_path, cache, monkeypatch, caplog):
    monkeypatch.setenv("HEADRACE_CACHE_GB", str(10 * SAMPLE_BYTES / 1e9))
    (cache / "mine.txt").write_text("not Headrace's")
    open_, images = write_data(kind, tmp_path)
    assert epoch(reader(open_())) == images
    assert "more than the cache holds" in caplog.text
    assert sum(path.stat().st_size for path in entries(cache)) <= 10 * SAMPLE_BYTES
    assert (cache / "mine.txt").exists()


def test_a_file_over_the_limit_is_refused(kind, tmp_path, cache, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_GB", str(2 * SAMPLE_BYTES / 1e9))
    open_, _ = write_data(kind, tmp_path)
    with pytest.raises(hr.SourceError, match=r"more than the cache's limit.*HEADRACE_CACHE_GB"):
        epoch(reader(open_()))


class SmallDisks:
    """Writes below a folder fail as they do on a disk of the size in `sizes`."""

    def __init__(self, monkeypatch):
        self.sizes, self.written, self.error = {}, 0, errno.ENOSPC
        self._write = os.write
        monkeypatch.setattr(os, "write", self.write)

    def write(self, descriptor, data):
        path = Path(os.readlink(f"/proc/self/fd/{descriptor}"))
        for disk, size in self.sizes.items():
            if path.is_relative_to(disk):
                room = size - self._used(disk) - (0 if path.exists() else os.fstat(descriptor)[6])
                if room <= 0:
                    raise OSError(self.error, os.strerror(self.error))
                data = bytes(data)[:room]
        self.written += len(data)
        return self._write(descriptor, data)

    def _used(self, disk):
        try:
            return sum(path.stat().st_size for path in disk.rglob("headrace-*") if path.is_file())
        except FileNotFoundError:  # another thread has evicted one
            return self._used(disk)


@pytest.fixture
def disks(monkeypatch):
    return SmallDisks(monkeypatch)


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("temporary")))
    monkeypatch.setattr(_cache, "_temporary", _cache_space.TemporaryCache())
    return folder


@pytest.mark.parametrize("error", [errno.ENOSPC, errno.EDQUOT])
def test_a_full_disk_is_evicted(error, kind, tmp_path, cache, temporary, disks):
    open_, images = write_data(kind, tmp_path)
    disks.sizes, disks.error = {cache: 300_000, temporary: 0}, error
    for n in range(30):
        _cache.store(_cache.name_for(n), bytes(9968))
        os.utime(cache / _cache.name_for(n), (n, n))
    assert sum(path.stat().st_size for path in entries(cache)) == 300_000
    assert epoch(reader(open_())) == images
    assert _cache.load(_cache.name_for(0)) is None
    assert _cache.load(_cache.name_for(29)) == bytes(9968)


def test_a_disk_without_room_for_one_block(kind, tmp_path, cache, temporary, disks):
    open_, images = write_data(kind, tmp_path)
    disks.sizes = {cache: SAMPLE_BYTES}
    loader = reader(open_())
    assert epoch(loader) == images
    disks.written = 0
    assert epoch(loader) == images
    assert disks.written == 0

    shutil.rmtree(_cache._temporary.path)
    disks.sizes[temporary] = SAMPLE_BYTES
    with pytest.raises(hr.SourceError, match=r"No space left.*set HEADRACE_CACHE"):
        epoch(hr.Loader(open_(), batch_size=5, on_error="skip"))
    assert wait_for(lambda: not any(path.suffix for path in entries(cache)))


@pytest.mark.parametrize("evictable", [True, False])
def test_a_download_to_a_full_disk(evictable, web, tmp_path, cache, temporary, monkeypatch):
    def pwrite(descriptor, data, offset, real=os.pwrite):
        in_cache = os.readlink(f"/proc/self/fd/{descriptor}").startswith(str(cache))
        if in_cache and (entries(cache) or not evictable):
            raise OSError(errno.ENOSPC, "No space left on device")
        places.add(in_cache)
        return real(descriptor, data[:1000], offset)

    images, places = [bytes([n]) * 3000 for n in range(5)], set()
    web.files["x.arrow"] = write_table(tmp_path / "x.arrow", {"image": images}).read_bytes()
    _cache.store(_cache.name_for("old"), b"x")
    monkeypatch.setattr(os, "pwrite", pwrite)
    assert [bytes(sample["image"]) for sample in hr.Arrow(f"{web.url}/x.arrow")] == images
    assert places == {evictable}


def test_evicting_waits_for_whoever_else_is_evicting(cache, monkeypatch):
    _cache.store(old := _cache.name_for("old"), bytes(600))
    monkeypatch.setenv("HEADRACE_CACHE_GB", "1e-6")
    _cache_space._room.clear()
    writer = threading.Thread(target=_cache.store, args=(_cache.name_for("new"), bytes(600)))
    with _cache_space.locked(cache, "eviction"):
        writer.start()
        writer.join(0.2)
        assert writer.is_alive()
        assert _cache.load(old)
    writer.join()
    assert not _cache.load(old)


KILLED_WRITER = """
import os
from headrace._io import cache as _cache
fill = lambda write: (write(bytes(100_000)), os.kill(os.getpid(), 9))
_cache._write_entry(_cache.folder() / _cache.name_for(), "", fill)
"""


def test_drafts_go_when_their_writer_is_dead_and_only_then(cache, monkeypatch):
    run_python("-c", KILLED_WRITER, status=-signal.SIGKILL)
    assert len(entries(cache)) == 1
    recent, old = (cache / f"{_cache.name_for(n)}.elsewhere_x" for n in range(2))
    recent.write_bytes(bytes(5000))
    old.touch()
    os.utime(old, (0, 0))
    monkeypatch.setenv("HEADRACE_CACHE_GB", "1e-6")
    with _cache_space.new_draft(cache, _cache.name_for("slow")) as (file, living), file:
        os.utime(living, (0, 0))
        _cache.store(name := _cache.name_for("new"), b"x")
        assert entries(cache) == sorted([recent, living, cache / name])


def test_the_temporary_folder_of_a_killed_process_goes(temporary):
    living = _cache._temporary.open()
    homeless = os.environ | {"HEADRACE_CACHE": "/proc/self", "TMPDIR": str(temporary)}
    run_python("-c", KILLED_WRITER, status=-signal.SIGKILL, env=homeless)
    assert len(list(temporary.iterdir())) == 2
    run_python("-c", "from headrace._io import cache as _cache; _cache.folder()", env=homeless)
    assert list(temporary.iterdir()) == [living]


def test_unpacking_to_index_a_file_stops_at_the_limit(tmp_path, disks, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_GB", "0.003")
    (tmp_path / "x.tgz").write_bytes(gzip.compress(tar_bytes({"0.jpg": bytes(20 << 20)})))
    with pytest.raises(hr.SourceError, match=r"x\.tgz unpacks to more than the cache's limit"):
        hr.WebDataset(tmp_path)
    assert 0 < disks.written <= 3e6


def test_a_block_over_the_limit_is_not_unpacked_for_each_sample(tmp_path, disks, monkeypatch):
    write_table(tmp_path / "x.parquet", {"image": [bytes([n]) * 50_000 for n in range(20)]}, 20)
    monkeypatch.setenv("HEADRACE_CACHE_GB", "0.0005")
    with pytest.raises(hr.SourceError, match="more than the cache's limit"):
        hr.Loader(hr.Parquet(tmp_path, image="image"), batch_size=20).peek()
    assert 0 < disks.written <= 500_000


@pytest.mark.parametrize("zeros", [1, 200_000])
def test_zeros_after_a_gzip_stream_are_padding(zeros, tmp_path):
    tar = tar_bytes({"0.jpg": b"first", "1.jpg": b"second"})
    streams = (gzip.compress(part) + bytes(zeros) for part in (tar[:700], tar[700:]))
    (tmp_path / "x.tgz").write_bytes(packed := b"".join(streams))
    assert gzip.decompress(packed) == tar
    assert [bytes(sample["image"]) for sample in hr.WebDataset(tmp_path)] == [b"first", b"second"]
