"""A file that changes under an open source is an error. One that only looks new is not."""

import gzip
import os
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace._io import data_file

from writers import example, framed, tar_bytes, write_table, write_videos

ROWS = 8
KINDS = ["parquet", "arrow", "lz4", "clips", "mapped", "tar", "tgz", "records", "gzip records"]


class Data:
    """One file, in which all bytes of an image equal its label. Any order has the same size."""

    def __init__(self, kind, folder):
        self.kind, self.path = kind, folder / "data"
        self.side = 420 if kind == "mapped" else 40
        self.path.write_bytes(self.content(range(ROWS)))
        opens = {"parquet": hr.Parquet, "arrow": hr.Arrow, "lz4": hr.Arrow}
        opens |= {"tar": hr.WebDataset, "tgz": hr.WebDataset}
        if kind in ("clips", "mapped"):
            self.source = hr.ArrowClips(self.path, length=1)
        else:
            self.source = opens.get(kind, hr.TFRecord)(self.path)

    def content(self, labels):
        labels, draft = list(labels), self.path.with_name("draft")
        frames = [np.full((1, self.side, self.side, 3), label, np.uint8) for label in labels]
        images = [frame.tobytes() for frame in frames]
        columns = {"image": images, "label": labels}
        if self.kind == "parquet":
            pq.write_table(pa.table(columns), draft, compression="none")
        elif self.kind in ("arrow", "lz4"):
            write_table(draft, columns, compression="lz4" if self.kind == "lz4" else None)
        elif self.kind in ("clips", "mapped"):
            write_videos(draft, frames, label=labels)
        else:
            pairs = list(enumerate(zip(images, labels, strict=True)))
            plain = b"".join(framed(example(image=x, label=y)) for _, (x, y) in pairs)
            if self.kind in ("tar", "tgz"):
                members = [((f"{n}.jpg", x), (f"{n}.cls", b"%d" % y)) for n, (x, y) in pairs]
                plain = tar_bytes([member for sample in members for member in sample])
            packs = self.kind in ("tgz", "gzip records")
            return gzip.compress(plain, 0, mtime=0) if packs else plain
        return draft.read_bytes()

    def loader(self, **options):
        steps = [hr.Resize(4)] if self.kind == "mapped" else []
        return hr.Loader(self.source, steps, batch_size=2, on_error="skip", prefetch=1, **options)

    def rewrite(self, labels=range(ROWS - 1, -1, -1)):
        content = self.content(labels)
        assert len(content) == self.path.stat().st_size
        with self.path.open("r+b") as file:
            file.write(content)

    def rewrite_keeping_times(self):
        before = self.path.stat()
        self.rewrite()
        os.utime(self.path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def replace(self):
        (new := self.path.with_name("new")).write_bytes(self.content(range(ROWS - 1, -1, -1)))
        new.replace(self.path)

    def cut(self):
        os.truncate(self.path, 100)

    def delete(self):
        self.path.unlink()

    def chmod(self):
        self.path.chmod(0o400)

    def link(self):
        os.link(self.path, self.path.with_name("link"))

    def touch(self):
        os.utime(self.path, (1, 1))

    def copy(self):
        shutil.copyfile(self.path, self.path.with_name("new")).replace(self.path)


@pytest.fixture(params=KINDS)
def data(request, tmp_path):
    return Data(request.param, tmp_path)


def labels_of(batches):
    """Checks that each goes with its image."""
    labels = []
    for batch in batches:
        assert batch["_valid"].all()
        assert [np.asarray(image).flat[-1] for image in batch["image"]] == list(batch["label"])
        labels += batch["label"].tolist()
    return labels


def refused(data):
    return pytest.raises(hr.SourceError, match=rf"{data.path}( has changed|: No such file)")


@pytest.mark.parametrize("change", ["rewrite", "rewrite_keeping_times", "replace", "cut", "delete"])
def test_every_way_to_a_sample_notices_a_change(change, data):
    getattr(data, change)()
    with refused(data):
        data.loader().peek()
    with refused(data):
        data.source[0]
    with refused(data):
        data.source.column("label")
    with refused(data):
        pickle.loads(pickle.dumps(data.source))[0]


@pytest.mark.parametrize("io", ["auto", "io_uring", "pread"])
@pytest.mark.parametrize("change", ["rewrite", "replace"])
def test_a_change_in_the_middle_of_an_epoch(change, io, data):
    with data.loader(io=io) as loader:
        assert labels_of(loader) == list(range(ROWS))
        next(batches := iter(loader))
        getattr(data, change)()
        with refused(data):
            labels_of(batches)


@pytest.mark.parametrize("event", ["chmod", "link", "touch", "copy"])
def test_a_new_stamp_on_the_same_content_is_no_change(event, data, monkeypatch):
    with data.loader() as loader:
        assert labels_of(loader) == list(range(ROWS))
        getattr(data, event)()
        assert labels_of(loader) == list(range(ROWS))
        elsewhere = pickle.loads(pickle.dumps(data.source))
        assert [sample["label"] for sample in elsewhere] == list(range(ROWS))
        assert data.source.column("label").tolist() == list(range(ROWS))
        labels_of(loader)  # what was read ahead
        monkeypatch.delattr(data_file.DataFile, "check")  # the engine needs Python no more
        assert labels_of(loader) == list(range(ROWS))


@pytest.mark.parametrize("kind", ["parquet", "arrow", "clips", "tar"])
def test_a_small_change_in_the_depths_of_a_large_file(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(data_file, "_pieces", lambda *_: [])  # as if they all missed it
    data = Data(kind, tmp_path)
    data.touch()
    assert data.source[3]["label"] == 3
    data.rewrite([0, 1, 2, 4, 3, 5, 6, 7])
    with refused(data):
        data.source[3]
