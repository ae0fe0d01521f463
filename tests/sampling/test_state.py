"""A state is for one order and one set of samples, wherever those lie."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.datasets import ImageFolder

import headrace as hr

from cassandra_tables import key
from support import encode, joined, numbered
from writers import tar_bytes, write_samples, write_table, write_videos


def state_of(source, steps=1, **options):
    loader = hr.Loader(source, batch_size=2, **options)
    loop = iter(loader)
    for _ in range(steps):
        next(loop)
    return loader.state_dict()


def load(state, source, **options):
    hr.Loader(source, batch_size=3, **options).load_state_dict(state)


ORDERS = [
    {},
    {"shuffle": True},
    {"order": hr.Repeated(2)},
    {"order": hr.Repeated(2, num_samples=16)},
    {"order": hr.Weighted(np.arange(8))},
    {"order": hr.Weighted(np.arange(8)[::-1])},
    {"order": hr.BlockShuffle(numbered(8))},
    {"order": lambda epoch, rng: range(8)},
    {"order": lambda epoch, rng: [0, 1, 2, 3, 4, 5, 7, 6]},
]


@pytest.mark.parametrize("saved", ORDERS)
def test_it_loads_into_its_own_order_alone(saved):
    state = state_of(numbered(8), **saved)
    load(state, numbered(8), **saved)
    for other in ORDERS:
        if other is not saved:
            with pytest.raises(ValueError, match="another order"):
                load(state, numbered(8), **other)


def test_between_epochs_a_function_may_give_other_indices():
    state = state_of(numbered(8), steps=2, order=lambda epoch, rng: [1, 2, 3, 4])
    load(state, numbered(8), order=lambda epoch, rng: [7, 6, 5, 4])
    with pytest.raises(ValueError, match="another order"):
        load(state, numbered(8), order=lambda epoch, rng: range(8))


def write_everything(root, first):
    """Six samples in each form. The sizes and the shards' names are the same for any `first`."""
    frames = [np.full((1, 4, 4, 3), n, np.uint8) for n in range(first, first + 6)]
    images = [encode(frame[0], "BMP") for frame in frames]
    for name in ("files/a", "tars", "tables"):
        (root / name).mkdir(parents=True)
    for n, image in enumerate(images, first):
        (root / f"files/a/{n}.bmp").write_bytes(image)
    rows = "".join(f"{root}/files/a/{n}.bmp,0\n" for n in range(first, first + 6))
    (root / "list.csv").write_text("image,label\n" + rows)
    for n in range(3):
        members = [(f"{k}.bmp", image) for k, image in enumerate(images[2 * n : 2 * n + 2])]
        (root / f"tars/{n}.tar").write_bytes(tar_bytes(members))
    write_samples(root / "records", [{"image": image, "label": 0} for image in images])
    write_table(root / "tables/a.parquet", {"image": images})
    write_table(root / "tables/a.arrow", {"image": images})
    write_videos(root / "clips.arrow", frames)


class Globbed:
    def __init__(self, root):
        self.paths = sorted(root.glob("files/*/*"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, n):
        return self.paths[n].read_bytes(), 0


SOURCES = {
    "Folder": lambda root: hr.Folder(f"{root}/files"),
    "WebDataset": lambda root: hr.WebDataset(f"{root}/tars"),
    "TFRecord": lambda root: hr.TFRecord(f"{root}/records"),
    "Parquet": lambda root: hr.Parquet(f"{root}/tables/a.parquet"),
    "Arrow": lambda root: hr.Arrow(f"{root}/tables/a.arrow"),
    "ArrowClips": lambda root: hr.ArrowClips(f"{root}/clips.arrow", length=1),
    "CSV": lambda root: hr.CSV(root / "list.csv"),
    "Concat": lambda root: hr.Concat([numbered(2), hr.Folder(root / "files")]),
    "list": lambda root: list(hr.Folder(root / "files")),
    "ImageFolder": lambda root: ImageFolder(root / "files"),
    "torch's Subset": lambda root: torch.utils.data.Subset(ImageFolder(root / "files"), [5, 1, 2]),
    "own": Globbed,
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_it_survives_a_move_and_refuses_other_samples(make, tmp_path):
    for name, first in {"here": 0, "moved/far": 0, "other": 1}.items():
        write_everything(tmp_path / name, first)
    state = state_of(make(tmp_path / "here"))
    shutil.rmtree(tmp_path / "here")
    load(state, make(tmp_path / "moved/far"))
    with pytest.raises(ValueError, match="other samples"):
        load(state, make(tmp_path / "other"))


def test_it_survives_a_move_into_a_store(tmp_path, bucket):
    write_everything(tmp_path, 0)
    url = bucket.upload(tmp_path)
    for make in list(SOURCES.values())[:6]:
        load(state_of(make(tmp_path)), make(url))


def test_urls_may_be_signed_anew(tmp_path):
    def source(*names):
        (tmp_path / "a.csv").write_text("".join(f"http://127.0.0.1:1/{n},1\n" for n in names))
        return hr.CSV(tmp_path / "a.csv", header=False, image=0)

    state = hr.Loader(source("a.jpg?sig=1", "get?id=1&X-Amz-Date=1"), batch_size=1).state_dict()
    load(state, source("a.jpg?sig=2", "get?id=1&X-Amz-Date=2"))
    with pytest.raises(ValueError, match="other samples"):
        load(state, source("a.jpg?sig=1", "get?id=2&X-Amz-Date=1"))


def test_the_same_samples_in_another_sequence_are_refused(tmp_path):
    write_everything(tmp_path, 0)
    folder, tars = hr.Folder(tmp_path / "files"), sorted(tmp_path.glob("tars/*"))
    pairs = [
        (hr.Subset(folder, [0, 1, 2]), hr.Subset(folder, [0, 2, 1])),
        (hr.WebDataset([*tars, tars[0]]), hr.WebDataset([tars[n] for n in (0, 2, 1, 0)])),
        tuple(torch.utils.data.Subset(numbered(6), picked) for picked in ([0, 1], [0, 2])),
    ]
    for one, other in pairs:
        with pytest.raises(ValueError, match="other samples"):
            load(state_of(one), other)


def test_shards_whose_middle_is_in_another_sequence_are_refused(tmp_path):
    images = [encode(np.zeros((20 * n, 20), np.uint8), "BMP") for n in range(1, 5)]
    for name, order in {"a": (0, 1, 2, 3), "b": (0, 2, 1, 3)}.items():
        (tmp_path / f"{name}.tar").write_bytes(tar_bytes([(f"{n}.bmp", images[n]) for n in order]))
        write_samples(tmp_path / name, [{"image": images[n], "label": 0} for n in order], 1)
    for kind, extension in {hr.WebDataset: ".tar", hr.TFRecord: ""}.items():
        with pytest.raises(ValueError, match="other samples"):
            load(state_of(kind(tmp_path / f"a{extension}")), kind(tmp_path / f"b{extension}"))


class Holder:
    def __init__(self, held, labels):
        self.labels, self.rows = labels, held

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, n):
        return b"", 0


@pytest.mark.parametrize("form", ["list", "array", "Series", "DataFrame"])
def test_the_names_that_a_data_set_holds_tell(form):
    pandas = pytest.importorskip("pandas")
    make = {
        "list": list,
        "array": np.array,
        "Series": pandas.Series,
        "DataFrame": lambda names: pandas.DataFrame({"class": ["x"] * 3, "file": names}),
    }[form]
    state = state_of(Holder(make(["d/a.jpg", "d/b.jpg", "d/c.jpg"]), ["x", "x", "y"]))
    load(state, Holder(make(["e/a.jpg", "e/b.jpg", "e/c.jpg"]), ["x", "y", "y"]))
    with pytest.raises(ValueError, match="other samples"):
        load(state, Holder(make(["d/a.jpg", "d/c.jpg", "d/b.jpg"]), ["x", "x", "y"]))


@pytest.mark.parametrize("wrap", [lambda rows: rows, lambda rows: Holder(rows, None)])
def test_a_hugging_face_data_set_tells_its_rows(wrap, tmp_path):
    datasets = pytest.importorskip("datasets")
    images = [encode(np.full((4, 4), n, np.uint8), "BMP") for n in range(8)]
    whole = datasets.Dataset.from_dict({"image": images}).cast_column("image", datasets.Image())
    for one, other in [
        (whole.shuffle(seed=0), whole.shuffle(seed=1)),
        (whole.select(range(4)), whole.select(range(4, 8))),
    ]:
        one.save_to_disk(tmp_path / str(len(one)))
        load(state_of(wrap(one)), wrap(datasets.load_from_disk(tmp_path / str(len(one)))))
        with pytest.raises(ValueError, match="other samples"):
            load(state_of(wrap(one)), wrap(other))


def test_cassandras_ids_tell(database, photo_table):
    ids = [key(n) for n in range(4)]
    state = state_of(database.open(photo_table, ids=ids))
    load(state, database.open(photo_table, ids=list(ids)))
    with pytest.raises(ValueError, match="other samples"):
        load(state, database.open(photo_table, ids=ids[::-1]))


def test_the_stored_states_of_version_2_open(tmp_path):
    write_everything(tmp_path, 0)
    stored = json.loads((Path(__file__).parents[1] / "fixtures/states_v2.json").read_text())
    for name, make in SOURCES.items():
        loader = hr.Loader(source := make(tmp_path), batch_size=2, shuffle=True)
        loader.load_state_dict(stored[name])
        assert len(joined(loader, "_index")) == len(source) - 2
    for options, state in zip(ORDERS, stored["orders"], strict=True):
        if not isinstance(options.get("order"), hr.Weighted | hr.BlockShuffle):  # NumPy's draws
            load(state, numbered(8), **options)
        load(state | {"position": 0, "order_fingerprint": state["between"]}, numbered(8), **options)
