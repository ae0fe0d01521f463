"""Data sets that are safe under DataLoader, where each process has its own."""

import io
import pickle
import tarfile
import threading
import time

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image
from torchvision.datasets import ImageFolder

import headrace as hr

from support import encode, joined, numbered
from writers import tar_bytes

TILES = [encode(np.full((8, 8, 3), n, np.uint8), "BMP") for n in range(60)]


class Packed:
    """Seeks in one file, and reads into one buffer."""

    def __init__(self):
        self.file, self.buffer = io.BytesIO(b"".join(TILES)), bytearray(len(TILES[0]))

    def __len__(self):
        return len(TILES)

    def __getitem__(self, n):
        self.file.seek(n * len(self.buffer))
        time.sleep(0.001)
        self.file.readinto(self.buffer)
        return self.buffer, n


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, n):
        return self.inner[n]


def slow(sample, rng):
    time.sleep(0.002)
    return sample


def assert_labels_fit(batches):
    assert_array_equal(joined(batches, "image")[:, 0, 0, 0], joined(batches, "label"))


def test_loaders_that_share_a_data_set_take_turns():
    packed = Packed()
    sources = [packed, Wrapper(packed), torch.utils.data.Subset(packed, range(59, -1, -1))]
    steps = [hr.Map(slow, decode=False), hr.Decode()]
    loaders = [hr.Loader(source, steps, batch_size=10, threads=3) for source in sources]
    for batches in zip(*loaders, strict=True):
        assert_labels_fit(batches)


def test_an_image_that_pillow_has_yet_to_read_from_a_shared_file(tmp_path):
    class Slow(io.FileIO):
        def read(self, size=-1):
            time.sleep(0.0005)
            return super().read(size)

    class Archive:
        tar = None

        def __len__(self):
            return len(members)

        def __getitem__(self, n):
            member = self.tar.extractfile(members[n])
            # Pillow 13.1 expects UnsupportedOperation here, but tarfile raises AttributeError.
            member.fileno = io.BytesIO().fileno
            return Image.open(member), n

    images = [encode(np.full((80, 80, 3), n, np.uint8), "BMP") for n in range(40)]
    (tmp_path / "a.tar").write_bytes(tar_bytes([(f"{n}.bmp", i) for n, i in enumerate(images)]))
    with Slow(tmp_path / "a.tar") as file, tarfile.open(fileobj=file) as Archive.tar:
        members = Archive.tar.getmembers()
        assert_labels_fit(list(hr.Loader(Archive(), [hr.Decode()], batch_size=20, threads=4)))


class Meeting(Wrapper):
    """Gives an item only while two threads are fetching."""

    def __init__(self, inner):
        self.inner, self.both = inner, threading.Barrier(2, timeout=30)

    def __getitem__(self, n):
        self.both.wait()
        return self.inner[n]


def test_a_safe_data_set_is_fetched_on_several_threads():
    source = hr.Samples(Meeting(numbered(2)), thread_safe=True)
    assert joined(hr.Loader(source, batch_size=2, threads=2), "label").tolist() == [0, 1]


def test_the_steps_still_run_on_several_threads():
    both = threading.Barrier(2, timeout=30)
    meet = hr.Map(lambda sample, rng: (both.wait(), sample)[1])
    [batch] = hr.Loader(Wrapper(numbered(2)), [meet], batch_size=2, threads=2)
    assert batch["label"].tolist() == [0, 1]


def test_which_data_sets_are_known_to_be_safe(photos):
    class Listed(list):
        pass

    table = pytest.importorskip("datasets").Dataset.from_dict({"image": [b""]})
    safe = [[], ImageFolder(photos), torch.utils.data.Subset(ImageFolder(photos), [0]), table]
    unknown = [Listed(), ImageFolder(photos, print), table.with_transform(print)]
    unknown.append(torch.utils.data.ConcatDataset([[0], Packed()]))
    assert not any(hr.Samples(sequence)._locks for sequence in safe)
    assert all(hr.Samples(sequence)._locks for sequence in unknown)
    assert hr.Samples([], thread_safe=False)._locks
    assert pickle.loads(pickle.dumps(hr.Samples([(b"", 1)], thread_safe=False)))[0]["label"] == 1


@pytest.mark.parametrize("thread_safe", [None, True])
def test_stats_say_when_taking_turns_is_the_bottleneck(thread_safe):
    class Sleepy(Wrapper):
        def __getitem__(self, n):
            time.sleep(0.05)
            return self.inner[n]

    loader = hr.Loader(
        hr.Samples(Sleepy(numbered(16)), thread_safe=thread_safe), batch_size=4, threads=4
    )
    list(loader)
    assert loader.stats().bottleneck == ("python" if thread_safe else "sequence")
    assert ("thread_safe=True" in str(loader.stats())) == (not thread_safe)
