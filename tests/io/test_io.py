"""Reading ahead, through io_uring and through the pool of pread threads."""

import errno
import fcntl
import functools
import os
import platform
import re
import shutil
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from headrace import _native

from support import encode, joined, picture, pillow_pixels, run_python, wait_for
from writers import write_samples, write_videos


@pytest.fixture(params=["io_uring", "pread"])
def io(request, photos):
    loader = hr.Loader(hr.Folder(photos), batch_size=1, io=request.param)
    loader.peek()
    if request.param not in ("auto", loader.stats().io):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the kernel refuses io_uring")
    return request.param


def contents(loader):
    return [bytes(image) for batch in loader for image in batch["image"]]


@pytest.mark.parametrize("depth", [1, 3, 32, 1024])
@pytest.mark.parametrize("largest_read", [333, 1 << 30])
def test_files_and_ranges_with_short_reads(io, depth, largest_read, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(
        _native, "Threads", functools.partial(_native.Threads, largest_read=largest_read)
    )
    folder = hr.Folder(photos)
    write_samples(tmp_path, folder)
    source = hr.Concat([folder, hr.TFRecord(tmp_path)])
    loader = hr.Loader(source, batch_size=7, io=io, queue_depth=depth)
    assert contents(loader) == [path.read_bytes() for path in sorted(photos.glob("*/*"))] * 2
    assert (loader.stats().io, loader.stats().read_ahead) == (io, 46)
    assert f"Read ahead with {io}: 46 samples" in str(loader.stats())


def test_a_file_that_is_shorter_than_it_claims(io, tmp_path):
    (tmp_path / "a.jpg").symlink_to("/sys/devices/system/cpu/online")
    with pytest.raises(hr.SampleError, match=r"a\.jpg: the file has shrunk"):
        contents(hr.Loader(hr.Folder(tmp_path), batch_size=1, io=io))


@pytest.mark.parametrize("kind", ["records", "clips", "mapped clips"])
def test_a_file_that_shrinks_between_epochs(io, kind, rng, tmp_path):
    frames = rng.integers(0, 256, (8, 300, 600, 3), np.uint8)
    if kind == "records":
        (path,) = write_samples(tmp_path, [{"image": f.tobytes()} for f in frames], shards=1)
        source = hr.TFRecord(path)
    else:
        source = hr.ArrowClips(path := write_videos(tmp_path / "x.arrow", [frames]), length=1)
    steps = [hr.Resize(8)] if kind == "mapped clips" else []
    loader = hr.Loader(source, steps, batch_size=8, io=io, on_error="skip")
    assert [batch["_valid"].all() for batch in loader] == [True]
    os.truncate(path, int(5.5 * frames[0].nbytes))
    with pytest.raises(hr.SourceError, match=f"{path} has changed since the source was opened"):
        list(loader)


def test_a_missing_file(io, photos, tmp_path):
    source = hr.Folder(shutil.copytree(photos / "class0", tmp_path / "copy"))
    (source.root / "03.jpg").unlink()
    with pytest.raises(hr.SampleError, match=r"03\.jpg: can't read the file: No such file"):
        contents(hr.Loader(source, batch_size=8, io=io))


@pytest.mark.parametrize("io", ["auto", "io_uring", "pread"], indirect=True)
@pytest.mark.parametrize("largest_read", [333, 1 << 30])
@pytest.mark.parametrize("fields", [["mask"], ["mask", "parts"], ["parts", "mask"]], ids="+".join)
@pytest.mark.parametrize("kind", ["CSV", "list of bytes", "list of arrays"])
def test_masks_are_read_from_their_files(
    kind, fields, largest_read, io, rng, tmp_path, monkeypatch
):
    monkeypatch.setattr(
        _native, "Threads", functools.partial(_native.Threads, largest_read=largest_read)
    )
    missing, empty, bmp, count = 2, 5, 7, 12
    images = [encode(picture(rng, 30, 40)) for _ in range(count)]
    masks = {"mask": rng.integers(0, 2**8, (count, 30, 40), "u1")}
    masks["parts"] = rng.integers(0, 2**16, (count, 30, 40), "u2")
    rows = [{name: tmp_path / f"{name}{n}.png" for name in fields} for n in range(count)]
    for n, row in enumerate(rows):
        for name, path in row.items():
            path.write_bytes(encode(masks[name][n], "PNG"))
    rows[missing]["mask"].unlink()
    rows[empty]["mask"].write_bytes(b"")
    rows[bmp]["mask"].write_bytes(encode(masks["mask"][bmp], "BMP"))
    if kind == "CSV":
        lines = [",".join(["image", *fields])]
        for n, row in enumerate(rows):
            (tmp_path / f"{n}.jpg").write_bytes(images[n])
            lines.append(",".join([f"{n}.jpg", *(path.name for path in row.values())]))
        (tmp_path / "list.csv").write_text("\n".join(lines))
        source = hr.CSV(tmp_path / "list.csv")
    else:
        given = images if kind == "list of bytes" else map(pillow_pixels, images)
        source = [{"image": image} | row for image, row in zip(given, rows, strict=True)]

    options = {"batch_size": 5, "layout": "HWC", "io": io, "on_error": "skip"}
    with hr.Loader(source, [hr.Decode(masks=fields)], **options) as loader:
        batches, stats = list(loader), loader.stats()
    indices = joined(batches, "_index")
    assert indices[joined(batches, "_valid")].tolist() == sorted({*range(count)} - {missing, empty})
    assert_array_equal(joined(batches, "image"), [pillow_pixels(images[n]) for n in indices])
    for name in fields:
        assert_array_equal(joined(batches, name), masks[name][indices], strict=True)
    assert [str(error).partition("its 'mask': ")[2] for error in loader.errors] == [
        f"{rows[missing]['mask']}: No such file or directory",
        f"{rows[empty]['mask']}: the image has no bytes",
    ]
    assert stats.pillow == {"mask": 1}


@pytest.mark.parametrize("io", ["auto", "io_uring", "pread"])
def test_reads_run_ahead_of_a_stuck_one(io, photos, tmp_path):
    """Opening a leased file blocks until the lease is given up, and shows in the lease."""
    source = hr.Folder(shutil.copytree(photos / "class0", tmp_path / "copy"))
    paths = sorted(source.root.iterdir())
    handler = signal.signal(signal.SIGIO, signal.SIG_IGN)
    leases = [os.open(path, os.O_RDONLY) for path in (paths[0], paths[-1])]
    for lease in leases:
        fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    both_wanted = []

    def give_up_once_both_are_wanted():
        def wanted():
            return all(fcntl.fcntl(n, fcntl.F_GETLEASE) != fcntl.F_WRLCK for n in leases)

        both_wanted.append(wait_for(wanted, 20))
        for lease in leases:
            os.close(lease)

    (thread := threading.Thread(target=give_up_once_both_are_wanted)).start()
    found = contents(hr.Loader(source, batch_size=8, threads=1, io=io))
    thread.join()
    signal.signal(signal.SIGIO, handler)
    assert (both_wanted, found) == ([True], [path.read_bytes() for path in paths])


def refusing(call, error):
    """Code with which a child process forbids itself a system call, as Docker would."""
    return f"""if True:
        import ctypes, struct
        load_number, if_equal, give = 0x20, 0x15, 0x06
        rules = ctypes.create_string_buffer(struct.pack(
            "HBBI" * 4, load_number, 0, 0, 0, if_equal, 0, 1, {call},
            give, 0, 0, 0x50000 | {error}, give, 0, 0, 0x7FFF0000))
        prctl, no_new_privileges, set_seccomp = ctypes.CDLL(None).prctl, 38, 22
        assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
        assert prctl(set_seccomp, 2, struct.pack("HP", 4, ctypes.addressof(rules))) == 0\n"""


@pytest.mark.parametrize("refused", [425, 426], ids=["io_uring_setup", "io_uring_enter"])
def test_the_pool_takes_over_where_the_kernel_refuses(refused, photos):
    code = """if True:
        import sys, headrace as hr
        loader = hr.Loader(hr.Folder(sys.argv[1]), batch_size=5, io="io_uring")
        print(sum(len(batch["image"]) for batch in loader), loader.stats().io)
        """
    assert run_python("-c", refusing(refused, errno.EPERM) + code, photos) == "23 pread\n"


@pytest.mark.parametrize("can_scan", [True, False], ids=["this kernel", "before Linux 6.7"])
def test_a_mapped_clip_that_loses_a_page_is_read_again(can_scan, rng, tmp_path):
    """The crop touches neither page, so only reading can bring them back."""
    frames = rng.integers(0, 256, (1, 2000, 2000, 3), np.uint8)
    code = """if True:
        import ctypes, mmap, os, sys, headrace as hr
        source = hr.ArrowClips(sys.argv[1], length=1)
        loader = hr.Loader(source, [hr.CenterCrop(8)], batch_size=1, prefetch=1)
        def epochs():
            for _ in range(4):
                list(loader)
        epochs()
        starts = [int(m.split("-")[0], 16) for m in open("/proc/self/maps") if sys.argv[1] in m]
        entries = os.open("/proc/self/pagemap", os.O_RDONLY)
        def present(offset):
            places = [(start + offset) // mmap.PAGESIZE * 8 for start in starts]
            return any(os.pread(entries, 8, place)[7] & 128 for place in places)
        for offset in (1 << 20, 11 << 20):
            for start in starts:
                page = ctypes.c_void_p(start + offset)
                assert ctypes.CDLL(None).madvise(page, mmap.PAGESIZE, mmap.MADV_DONTNEED) == 0
            before = present(offset)
            epochs()
            print(before, present(offset))
        """
    if not can_scan:
        code = refusing({"x86_64": 16, "aarch64": 29}[platform.machine()], errno.ENOTTY) + code
    path = write_videos(tmp_path / "x.arrow", [frames])
    assert run_python("-c", code, path) == "False True\n" * 2


@pytest.mark.skipif(
    not os.path.exists("/sys/kernel/mm/transparent_hugepage") or os.sysconf("SC_PAGESIZE") != 4096,
    reason="needs huge pages of 2 MiB",
)
@pytest.mark.parametrize(
    ("length", "share_of_memory", "huge"), [(2, 0.01, True), (1, 0.01, False), (2, 0.6, False)]
)
def test_only_large_clips_that_fit_in_memory_ask_for_huge_pages(
    io, length, share_of_memory, huge, rng, tmp_path
):
    frames = rng.integers(0, 256, (8, 1000, 1000, 3), np.uint8)
    path = write_videos(tmp_path / "x.arrow", [frames])
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    copies = 1 + int(share_of_memory * memory / path.stat().st_size)
    source = hr.ArrowClips([path] * copies, length=length)
    with hr.Loader(source, [hr.Decode()], batch_size=2, io=io, layout="HWC") as loader:
        clips = next(iter(loader))["image"]
        with open("/proc/self/smaps") as maps:
            flags = re.findall(rf"{re.escape(str(path))}\n.*?VmFlags:(.*?)\n", maps.read(), re.S)
    assert np.array_equal(clips.reshape(-1, 1000, 1000, 3), frames[: 2 * length])
    assert flags
    assert any("hg" in line.split() for line in flags) == huge


def test_closing_mid_epoch_leaves_no_descriptor(io, photos, tmp_path):
    write_samples(tmp_path, hr.Folder(photos))
    source = hr.Concat([hr.Folder(photos), hr.TFRecord(tmp_path)] * 50)
    before = set(os.listdir("/proc/self/fd"))
    for _ in range(50):
        with hr.Loader(source, batch_size=64, shuffle=True, io=io, prefetch=8) as loader:
            next(iter(loader))
    assert len(os.listdir("/proc/self/fd")) <= len(before)
