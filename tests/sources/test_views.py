import numpy as np
import pytest
from numpy.testing import assert_array_equal
from torchvision.datasets import ImageFolder

import headrace as hr

from support import joined, numbered

STEPS = [hr.RandomResizedCrop(8)]


def assert_same_batches(source, samples):
    ours, theirs = (
        list(hr.Loader(s, STEPS, batch_size=6, shuffle=True)) for s in (source, samples)
    )
    for name in ("image", "label", "_index"):
        assert_array_equal(joined(ours, name), joined(theirs, name), strict=True)


def test_subset(photos):
    folder = hr.Folder(photos)
    subset = hr.Subset(folder, [22, 0, 9, 9])
    assert list(subset) == [folder[22], folder[0], folder[9], folder[9]]
    assert (subset.column("label").tolist(), subset.classes) == ([2, 0, 1, 1], folder.classes)
    assert_same_batches(subset, list(subset))
    assert hr.Subset(folder, folder.column("label") == 1).column("label").tolist() == [1] * 8


@pytest.mark.parametrize("wrap", [lambda source: source, list], ids=["in place", "mixed"])
def test_concat(wrap, photos):
    folder = hr.Folder(photos)
    parts = [hr.Subset(folder, range(15, 20)), hr.Subset(folder, []), wrap(folder)]
    samples = [sample for part in parts for sample in part]
    concat = hr.Concat(parts)
    assert list(concat) == samples
    assert concat.column("label").tolist() == [sample["label"] for sample in samples]
    assert_same_batches(concat, samples)
    assert_same_batches(hr.Subset(concat, [20, 1, 7]), [samples[n] for n in (20, 1, 7)])


def test_errors_name_the_file_and_the_place_in_the_outer_source(tmp_path):
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).write_text("junk")
    source = hr.Subset(hr.Concat([hr.Folder(tmp_path)] * 2), [3])
    with pytest.raises(hr.SampleError, match=r"b\.jpg: not an image") as caught:
        hr.Loader(source, STEPS, batch_size=1).peek()
    assert caught.value.index == 0


def test_sources_that_do_not_go_together(photos):
    with pytest.raises(hr.SourceError, match=r"has the fields \[\], but .* has \['label'\]"):
        hr.Concat([hr.Folder(photos), hr.Folder(photos / "class0")])
    with pytest.raises(hr.SourceError, match="labels would clash"):
        hr.Concat([hr.Folder(photos), hr.Folder(photos, classes=["class2"])])
    with pytest.raises(ValueError, match="from 0 to 2, but one is -1"):
        hr.Subset(numbered(3), [-1])


def test_a_torch_dataset_gives_what_the_folder_gives(photos):
    dataset, folder = ImageFolder(photos), hr.Folder(photos)
    assert_same_batches(dataset, folder)
    everything = hr.Subset(dataset, range(len(dataset)))
    assert_array_equal(everything.column("label"), folder.column("label"), strict=True)
    assert everything.classes == folder.classes


def test_splitting_and_balancing_take_a_line_or_two(photos):
    folder = hr.Subset(hr.Folder(photos), [0, *range(8, 23)])
    held_out = np.arange(len(folder)) % 5 == 4
    train, validation = hr.Subset(folder, ~held_out), hr.Subset(folder, held_out)
    assert (len(train), len(validation)) == (13, 3)

    labels = train.column("label")
    balanced = hr.Weighted(1 / np.bincount(labels)[labels], 1500)
    counts = np.bincount(joined(hr.Loader(train, batch_size=500, order=balanced), "label"))
    assert np.all(abs(counts - 500) < 70)
