import dataclasses
import os
import threading
import time

import pytest

import headrace as hr

from support import numbered


def test_it_counts_images_bytes_and_stages(photos):
    loader = hr.Loader(hr.Folder(photos), [hr.Resize((8, 8))], batch_size=5, threads=2)
    assert str(loader.stats()) == "No batch has been handed over yet."
    for _ in range(2):
        list(loader)
    loader.close()
    stats = loader.stats()
    assert (stats.images, stats.threads) == (46, 2)
    assert stats.bytes == 2 * sum(os.path.getsize(path) for path in photos.rglob("*.jpg"))
    assert stats.pillow == {"WEBP": 2, "CMYK JPEG": 2}
    assert 0 < stats.waited_seconds <= stats.seconds
    assert stats.images_per_second == 46 / stats.seconds
    assert {name for name, seconds in stats.stage_seconds.items() if not seconds} == {
        "pack",
        "python",
        "unpack",
        "video",
    }
    assert "2 CMYK JPEG" in str(stats)


@pytest.mark.parametrize(("files", "threads"), [(8, 1), (1, 8)])
def test_a_wait_for_storage_counts_once(files, threads, tmp_path):
    paths = [tmp_path / f"{n}.jpg" for n in range(files)]
    for path in paths:
        path.touch()
    source = hr.Folder(tmp_path)
    for path in paths:
        path.unlink()
        os.mkfifo(path)  # opening it waits for a writer
    writer = threading.Timer(0.3, lambda: [path.write_bytes(b"") for path in paths])
    writer.daemon = True
    wall, processor = time.perf_counter(), time.process_time()
    with hr.Loader(source, batch_size=files, threads=threads, io="pread") as loader:
        writer.start()
        with pytest.raises(hr.SampleError, match="empty"):
            list(loader)
        stats = loader.stats()
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    assert 0 < stats.storage_seconds <= stats.stage_seconds["read"] < wall + processor


def test_map_counts_as_python():
    loader = hr.Loader(numbered(4), [hr.Map(lambda sample, rng: sample)], batch_size=2)
    list(loader)
    assert loader.stats().stage_seconds["python"] > 0


@pytest.mark.parametrize(
    ("changes", "stages", "bottleneck", "advice"),
    [
        ({"waited_seconds": 0.1}, {}, "consumer", "your own loop"),
        ({}, {}, "cores", "more cores"),
        ({}, {"read": 99}, "cores", "more cores"),
        ({}, {"inflate": 9, "pillow": 9}, "cores", "smaller images"),
        ({"storage_seconds": 9}, {}, "storage", "prefetch="),
        ({"gpu_seconds": 7}, {}, "gpu", "the bus"),
        ({}, {"pillow": 9}, "pillow", "as JPEG or PNG"),
        ({}, {"video": 9}, "video", "keyframes"),
        ({}, {"python": 9}, "python", "built-in steps"),
    ],
)
def test_it_names_the_bottleneck_and_what_to_change(changes, stages, bottleneck, advice):
    idle = hr.Loader(numbered(1), batch_size=1).stats()
    busy = {"images": 100, "seconds": 10.0, "waited_seconds": 8.0} | changes
    stage_seconds = dict.fromkeys(idle.stage_seconds, 1.0) | stages
    stats = dataclasses.replace(idle, stage_seconds=stage_seconds, **busy)
    assert stats.bottleneck == bottleneck
    assert advice in str(stats).splitlines()[-1]
