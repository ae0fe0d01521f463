"""A loader reads other libraries' data sets as stored, and gives what their own items would."""

import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Subset, random_split

import headrace as hr

from data_sets import cifar, hugging_face, mnist, svhn
from support import draw_photos, encode, joined, picture

datasets = pytest.importorskip("datasets")
vision = pytest.importorskip("torchvision.datasets")
T = pytest.importorskip("torchvision.transforms")
timm_data = pytest.importorskip("timm.data")

CROP = [hr.CenterCrop(24)]


class Items:
    """Hides a data set's type, so that its items are fetched."""

    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        return self.dataset[index]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, rng = draw_photos(tmp_path_factory.mktemp("photos")), np.random.default_rng(0)
    (root / "class0/turned.jpg").write_bytes(encode(picture(rng, 40, 60), orientation=6))
    (root / "class1/deep.png").write_bytes(encode(rng.integers(0, 600, (40, 40), np.uint16), "PNG"))
    return root


def epoch(source, steps=(), *, stored=True, **options):
    with hr.Loader(source, steps, batch_size=7, **options) as loader:
        assert ("as stored, without Python" in loader.explain()) == stored
        return list(loader)


def same(ours, theirs):
    if isinstance(theirs, np.ndarray):
        return getattr(ours, "dtype", None) == theirs.dtype and np.array_equal(ours, theirs)
    if isinstance(theirs, list):
        return type(ours) is list and len(ours) == len(theirs) and all(map(same, ours, theirs))
    return type(ours) is type(theirs) and ours == theirs


def check_as_fetched(source, steps=CROP, *, stored=True, image=None, **options):
    fetched = epoch(hr.Samples(Items(source), image=image), steps, stored=False, **options)
    ours = epoch(
        hr.Samples(source, image=image) if image else source, steps, stored=stored, **options
    )
    for batch, expected in zip(ours, fetched, strict=True):
        assert list(batch) == list(expected)
        for name, values in expected.items():
            assert same(batch[name], values), name


def check_own_items(dataset, *, stored=True):
    batches = epoch(dataset, stored=stored)
    images, labels = zip(*(dataset[n] for n in range(len(dataset))), strict=True)
    np.testing.assert_allclose(joined(batches, "image"), torch.stack(images), atol=1e-5)
    assert joined(batches, "label").tolist() == list(labels)


@pytest.mark.parametrize(
    ("decode", "stored"),
    [
        (hr.Decode(), True),
        (hr.Decode(mode="L", exif=False), True),
        (hr.Decode(mode="unchanged"), True),
        (hr.Decode(mode="RGBA"), False),
    ],
)
def test_without_a_transform_batches_are_those_of_fetched_items(root, tmp_path, decode, stored):
    check_as_fetched(vision.ImageFolder(root), [decode, *CROP], stored=stored)
    for dataset in (cifar(tmp_path), mnist(tmp_path), hugging_face(tmp_path)):
        check_as_fetched(dataset, [decode, *CROP])


def test_without_steps_or_before_decoding_a_data_set_gives_its_own_items(root):
    def look(sample, rng):
        return sample | {"mode": sample["image"].mode}

    dataset = vision.ImageFolder(root)
    assert isinstance(epoch(dataset, stored=False)[0]["image"][0], Image.Image)
    assert epoch(dataset, [hr.Map(look, decode=False), *CROP], stored=False)[0]["mode"][0] == "RGB"


def test_own_transforms_give_the_data_sets_own_items(root, tmp_path):
    transform = T.Compose([T.CenterCrop(24), T.ToTensor(), T.Normalize([0.5], [0.25])])
    options = {"transform": transform, "target_transform": lambda label: label + 10}
    for dataset in [
        vision.ImageFolder(root, **options),
        timm_data.ImageDataset(str(root), **options),
        *(make(tmp_path, **options) for make in (cifar, mnist, svhn)),
    ]:
        check_own_items(dataset)
    mirror = T.Compose([T.CenterCrop(24), lambda image: image.rotate(180), T.ToTensor()])
    check_own_items(vision.ImageFolder(root, mirror))


def test_steps_follow_the_own_transform(root):
    dataset = vision.ImageFolder(root, T.CenterCrop(24))
    expected = np.stack([np.asarray(image)[:, ::-1] for image, _ in dataset])
    flip = hr.RandomHorizontalFlip(1)
    assert np.array_equal(joined(epoch(dataset, [flip], layout="HWC"), "image"), expected)
    decoded = epoch(dataset, [hr.Decode(), flip], layout="HWC", stored=False)
    assert np.array_equal(joined(decoded, "image"), expected)
    dataset.transform = T.Compose([T.ToTensor(), T.Normalize([0.5], [0.5])])
    with pytest.raises(ValueError, match="own transform comes before the loader's steps"):
        hr.Loader(dataset, [hr.Resize(8), hr.Normalize()], batch_size=1)


def test_subsets_and_concatenations(root, tmp_path):
    def transform(size=24):
        return T.Compose([T.CenterCrop(size), T.Pad((24 - size) // 2), T.ToTensor()])

    folder, small = vision.ImageFolder(root, transform()), cifar(tmp_path, transform=transform())
    half, _ = random_split(folder, [0.5, 0.5], torch.Generator().manual_seed(0))
    check_own_items(Subset(ConcatDataset([half, small, half]), [-1, 3, 14, 3, 20, 30]))
    other = vision.ImageFolder(root, transform(16))
    check_own_items(ConcatDataset([half, other]), stored=False)
    plain = vision.ImageFolder(root)
    check_as_fetched(hr.Subset(hr.Concat([plain, Subset(plain, range(4))]), [26, 0, 8]))
    check_as_fetched(ConcatDataset([plain, mnist(tmp_path)]))
    check_as_fetched(ConcatDataset([plain, hugging_face(tmp_path), [plain[0]]]))


def test_a_subclass_is_never_bypassed(root):
    class Folder(vision.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(0)

    class Backwards(Subset):
        def __getitem__(self, index):
            return super().__getitem__(len(self) - 1 - index)

        __getitems__ = None

    transform = T.Compose([T.CenterCrop(24), T.ToTensor()])
    check_own_items(Folder(root, transform), stored=False)
    check_own_items(Backwards(vision.ImageFolder(root, transform), [0, 20]), stored=False)


def test_labels_are_looked_up_each_epoch_and_other_changes_are_refused(root, tmp_path):
    small, folder = cifar(tmp_path), vision.ImageFolder(root)
    with hr.Loader(ConcatDataset([small, small]), CROP, batch_size=8) as loader:
        list(loader)
        small.targets = list(range(12))
        assert joined(list(loader), "label").tolist() == [*range(12)] * 2
        small.transform = T.CenterCrop(28)
        with pytest.raises(hr.SourceError, match=r"CIFAR10\.transform has changed"):
            list(loader)
    with hr.Loader(small, batch_size=8) as loader:
        small.transform.size = (8, 8)
        with pytest.raises(hr.SourceError, match="transform has changed"):
            list(loader)
    with hr.Loader(folder, CROP, batch_size=8) as loader:
        folder.samples.reverse()
        with pytest.raises(hr.SourceError, match=r"ImageFolder\.samples has changed"):
            list(loader)


def test_labels_of_other_types(tmp_path):
    one_hot = cifar(tmp_path, target_transform=lambda label: torch.eye(10)[label])
    check_as_fetched(ConcatDataset([one_hot, one_hot]))
    small = cifar(tmp_path)
    for targets in (np.arange(12, dtype=np.uint8), torch.arange(12.0), list("abcdefghijkl")):
        small.targets = targets
        check_as_fetched(small)


def test_hugging_faces_columns_keep_their_types(tmp_path):
    dataset = hugging_face(tmp_path, column="img")
    columns = {
        "small": np.arange(12, dtype=np.int8),
        "score": np.linspace(0, 1, 12, dtype=np.float32),
        "flag": [n % 2 == 0 for n in range(12)],
        "text": [f"photo {n}" if n else None for n in range(12)],
        "words": [list(range(n % 3)) for n in range(12)],
        "extra": [{"a": n, "b": "x"} for n in range(12)],
        "nothing": [None] * 12,
    }
    for name, values in columns.items():
        dataset = dataset.add_column(name, values)
    check_as_fetched(dataset.shuffle(seed=0))
    check_as_fetched(dataset.cast_column("img", datasets.Image(decode=False)))
    check_as_fetched(dataset.rename_column("text", "image"), image="img")
    assert hr.Samples(dataset).classes == ["a", "b", "c"]


def test_hugging_faces_annotations_are_on_the_upright_photo(tmp_path):
    def annotate(row):
        rng = np.random.default_rng(row["image"].width)
        mask = rng.integers(0, 9, row["image"].size[::-1], np.uint8)
        data = encode(mask, "PNG", orientation=3 if row["label"] == 1 else None)
        return {"mask": {"bytes": data, "path": None}, "boxes": [[2.0, 3.0, 20.0, 30.0]]}

    plain = hugging_face(tmp_path)
    rows = datasets.Dataset.from_list(list(map(annotate, plain)))
    dataset = datasets.concatenate_datasets([plain, rows], axis=1)
    dataset = dataset.cast_column("mask", datasets.Image())
    check_as_fetched(dataset, [hr.Decode(masks="mask", boxes="boxes"), *CROP])
    check_as_fetched(dataset.remove_columns("mask"), [hr.Decode()], ragged=True)


def test_hugging_faces_function_and_format_give_their_own_results(tmp_path):
    def transform(rows):
        images = [T.ToTensor()(T.CenterCrop(24)(image)) for image in rows["image"]]
        return {"pixel_values": images, "labels": rows["label"]}

    dataset = hugging_face(tmp_path)
    transformed = dataset.with_transform(transform)
    batches = epoch(transformed, stored=False)
    assert np.array_equal(joined(batches, "image"), torch.stack(transformed[:]["pixel_values"]))
    formatted = epoch(dataset.with_format("torch"), CROP, stored=False)
    assert np.array_equal(joined(formatted, "image"), joined(epoch(dataset, CROP), "image"))
    assert "label" not in epoch(dataset.with_format(None, ["image"]), CROP, stored=False)[0]


def test_errors_name_the_file_or_row(root, tmp_path):
    folder = vision.ImageFolder(root, target_transform=lambda label: 1 // (label - 2))
    folder.samples[1] = (str(tmp_path / "gone.jpg"), 0)
    with hr.Loader(folder, CROP, batch_size=8, on_error="skip") as loader:
        list(loader)
        assert "gone.jpg" in str(loader.errors[0])
        assert f"{folder.samples[-1][0]}: its target_transform raised Zero" in str(
            loader.errors[-1]
        )
    cells = [None, {"bytes": b"junk", "path": "junk.jpg"}, {"bytes": encode(np.uint8([[1]]))}]
    dataset = datasets.Dataset.from_dict({"image": cells}).cast_column("image", datasets.Image())
    with hr.Loader(dataset.select([2, 1, 0]), CROP, batch_size=3, on_error="skip") as loader:
        list(loader)
        first, second = map(str, loader.errors)
    assert first.startswith("row 1 of the Dataset (junk.jpg): not an image")
    assert second == "row 2 of the Dataset: its image is null or empty"


def test_a_state_is_the_same_however_the_data_set_is_read(root, tmp_path):
    folder = vision.ImageFolder(root)
    for source in [
        folder,
        cifar(tmp_path),
        mnist(tmp_path, transform=T.Compose([T.ElasticTransform(0.0), T.ToTensor()])),
        vision.ImageFolder(root, timm_data.create_transform(32, True, auto_augment="rand-m9")),
        hugging_face(tmp_path).shuffle(seed=0),
        hr.Concat([ConcatDataset([Subset(folder, [4, 2]), folder]), folder]),
    ]:
        loader = hr.Loader(source, CROP, batch_size=4, shuffle=True)
        fetching = hr.Loader(hr.Samples(source, thread_safe=False), batch_size=4, shuffle=True)
        if isinstance(source, hr.Concat):
            fetching = hr.Loader(source, batch_size=4, shuffle=True)
        assert loader.state_dict() == fetching.state_dict()
        with loader, pickle.loads(pickle.dumps(loader)) as copy:
            assert np.array_equal(joined(list(copy), "image"), joined(list(loader), "image"))


def test_empty_parts(root, tmp_path):
    folder, emptied = vision.ImageFolder(root), vision.ImageFolder(root)
    emptied.samples = []
    check_as_fetched(ConcatDataset([emptied, Subset(folder, []), folder]))
    with pytest.raises(hr.SourceError, match="no samples"):
        hr.Loader(hugging_face(tmp_path).select([]), CROP, batch_size=1)
