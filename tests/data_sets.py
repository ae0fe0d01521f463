"""Small data sets of torchvision and Hugging Face, in their real formats."""

import pickle
import struct
from unittest import mock

import numpy as np

from support import encode, picture


def cifar(root, count=12, **options):
    from torchvision.datasets import CIFAR10

    rng, folder = np.random.default_rng(2), root / CIFAR10.base_folder
    folder.mkdir(exist_ok=True)
    batch = {
        "data": rng.integers(0, 256, (count, 3072), np.uint8),
        "labels": rng.integers(0, 10, count).tolist(),
    }
    (folder / "test_batch").write_bytes(pickle.dumps(batch))
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))
    # The real files' checksums are built in.
    with mock.patch("torchvision.datasets.cifar.check_integrity", return_value=True):
        return CIFAR10(root, train=False, **options)


def mnist(root, count=12, **options):
    from torchvision.datasets import MNIST

    rng, folder = np.random.default_rng(3), root / "MNIST/raw"
    folder.mkdir(parents=True, exist_ok=True)
    images = struct.pack(">4I", 0x803, count, 28, 28) + rng.bytes(count * 28 * 28)
    labels = struct.pack(">2I", 0x801, count) + bytes(rng.integers(0, 10, count).tolist())
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(images)
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(labels)
    return MNIST(root, **options)


def svhn(root, count=6, **options):
    """Its file is MATLAB's, which would take SciPy, so this sets what reading it would."""
    from torchvision.datasets import SVHN, VisionDataset

    rng, dataset = np.random.default_rng(4), SVHN.__new__(SVHN)
    VisionDataset.__init__(dataset, root, **options)
    dataset.data = rng.integers(0, 256, (32, 32, 3, count), np.uint8).transpose(3, 2, 0, 1)
    dataset.labels = rng.integers(0, 10, count)
    return dataset


def hugging_face(root, count=12, column="image"):
    """In memory. Every third cell has only a path, and the photos have all EXIF orientations."""
    import datasets

    rng, cells = np.random.default_rng(5), []
    for n in range(count):
        pixels = picture(rng, *rng.integers(40, 200, 2), "noise" if n % 4 else "photo")
        data = encode(pixels, "PNG" if n == 4 else "JPEG", orientation=n % 8 + 1, quality=95)
        (path := root / f"cell{n}.jpg").write_bytes(data)
        cells.append({"bytes": data if n % 3 else None, "path": str(path) if n % 3 < 2 else None})
    features = {column: datasets.Image(), "label": datasets.ClassLabel(names=["a", "b", "c"])}
    rows = {column: cells, "label": [n % 3 for n in range(count)]}
    return datasets.Dataset.from_dict(rows, datasets.Features(features))
