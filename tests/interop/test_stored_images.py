"""Other libraries' images are read as stored, to the pixels that those libraries give."""

import pickle

import numpy as np
import pytest

import headrace as hr
from headrace._interop.datasets.recognizing import recognize
from headrace._interop.datasets.stored import UnreadableError

from data_sets import cifar, hugging_face, mnist, svhn
from support import draw_photos, encode, picture

datasets = pytest.importorskip("datasets")
vision = pytest.importorskip("torchvision.datasets")
timm_data = pytest.importorskip("timm.data")


def check(dataset, column=None, **options):
    stored = recognize(dataset, column)
    source, steps = pickle.loads(pickle.dumps(stored.images)), [stored.decode]
    with hr.Loader(
        hr.Concat([source, source]), steps, batch_size=5, ragged=True, layout="HWC", **options
    ) as loader:
        batches = list(loader)
    assert batches[0].keys() == {"image", "_index", "_valid"}
    images = [image for batch in batches for image in batch["image"]]
    assert len(images) == 2 * len(dataset)
    for number, image in enumerate(images):
        own = dataset[number % len(dataset)][column or 0]
        assert np.array_equal(image, np.atleast_3d(own)), number


def test_a_folder_goes_by_its_edited_samples(tmp_path):
    dataset = vision.ImageFolder(draw_photos(tmp_path))
    turned = tmp_path / "turned \udcff é.jpg"
    turned.write_bytes(encode(picture(np.random.default_rng(0), 30, 50), orientation=6))
    dataset.samples = [*dataset.samples[::-2], (turned, 0)]
    check(dataset)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_timms_folder(tmp_path, mode):
    check(timm_data.ImageDataset(str(draw_photos(tmp_path)), input_img_mode=mode))


@pytest.mark.parametrize("make", [cifar, mnist, svhn])
def test_arrays(tmp_path, make):
    check(make(tmp_path))


@pytest.mark.parametrize("is_mapped", [False, True])
def test_hugging_face_after_its_operations(tmp_path, is_mapped):
    dataset = hugging_face(tmp_path)
    if is_mapped:
        dataset.save_to_disk(tmp_path / "saved", num_shards=3)
        dataset = datasets.load_from_disk(tmp_path / "saved")
    for changed in [
        dataset,
        dataset.select(range(3, 9)),
        dataset.shuffle(seed=1).select([5, 0, 5, 2]),
        dataset.filter(lambda label: label != 1, input_columns="label"),
        datasets.concatenate_datasets([dataset.shuffle(seed=2), dataset.select([1, 2])]),
        dataset.remove_columns("label").add_column("n", list(range(12))),
        dataset.cast_column("image", datasets.Image(mode="L")),
        dataset.map(lambda row: {"image": row["image"].rotate(90)}, writer_batch_size=5),
    ]:
        check(changed, "image")
    for io in ("pread", "io_uring"):
        check(dataset.rename_column("image", "x"), "x", io=io)


def test_what_only_the_data_set_can_read_has_no_stored_images(tmp_path):
    class Own(vision.ImageFolder):
        pass

    root = draw_photos(tmp_path / "photos")
    floats = cifar(tmp_path)
    floats.data = floats.data / 255
    zipped = datasets.Dataset.from_dict({"image": ["zip://a.jpg::b.zip"]})
    assert recognize(Own(root)) is recognize([b""]) is None
    for dataset in [
        vision.ImageFolder(root, loader=lambda path: None),
        timm_data.ImageDataset(str(root), load_bytes=True),
        floats,
        zipped,
        zipped.cast_column("image", datasets.Image()),
        hugging_face(tmp_path).cast_column("image", datasets.Image(mode="RGBA")),
    ]:
        with pytest.raises(UnreadableError):
            recognize(dataset)
