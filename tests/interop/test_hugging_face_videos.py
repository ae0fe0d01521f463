"""A Hugging Face `Dataset` of videos gives the clips of its files, without its own decoder."""

import pickle
import zipfile

import pytest
import torch
from numpy.testing import assert_array_equal

import headrace as hr
from headrace.torch import DataLoader

from support import encode, picture
from video_files import video

datasets = pytest.importorskip("datasets")

STEPS = [hr.RandomClip(2), hr.RandomResizedCrop(8)]
FILES = [video(6, (32, 32), seed) for seed in range(3)]


@pytest.fixture
def dataset(tmp_path, monkeypatch):
    """The videos are bytes, a file, and a member of an archive."""
    monkeypatch.setattr(datasets.Video, "decode_example", lambda *_, **__: pytest.fail("decoded"))
    (tmp_path / "1.mp4").write_bytes(FILES[1])
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("2.mp4", FILES[2])
    paths = [None, f"{tmp_path}/1.mp4", f"zip://2.mp4::{tmp_path}/a.zip"]
    cells = [{"bytes": None if path else FILES[0], "path": path} for path in paths]
    plain = datasets.Dataset.from_dict({"video": cells, "label": [0, 1, 2]})
    plain = plain.cast_column("label", datasets.ClassLabel(names=["a", "b", "c"]))
    return plain.cast_column("video", datasets.Video())


def first(source, steps=STEPS):
    with hr.Loader(source, steps, batch_size=3) as loader:
        return loader.peek()


FORMS = {
    "plain": lambda dataset: dataset.select([2, 0, 1]),
    "torch's Subset": lambda dataset: torch.utils.data.Subset(dataset, [2, 0, 1]),
    "torch's format": lambda dataset: dataset.select([2, 0, 1]).with_format("torch"),
    "NumPy's format": lambda dataset: dataset.select([2, 0, 1]).with_format("numpy"),
    "another name": lambda dataset: dataset.select([2, 0, 1]).rename_column("video", "mp4"),
    "Concat": lambda dataset: hr.Concat([[(FILES[2], 2)], hr.Subset(dataset, [0, 1])]),
}


@pytest.mark.parametrize("form", FORMS)
def test_it_gives_what_its_files_give(form, dataset):
    loader = hr.Loader(FORMS[form](dataset), STEPS, batch_size=3)
    expected = first([(FILES[n], n) for n in (2, 0, 1)])
    for batch in loader.peek(), pickle.loads(pickle.dumps(loader)).peek():
        for name in ("image", "frame_indices", "label"):
            assert_array_equal(batch[name], expected[name])
    assert dataset.features["video"].decode


def test_beside_images_videos_must_be_asked_for(dataset, rng):
    both = dataset.add_column("thumbnail", [encode(picture(rng, 8, 8))] * 3)
    both = both.cast_column("thumbnail", datasets.Image())
    assert_array_equal(first(hr.Samples(both, image="video"))["image"], first(dataset)["image"])


def test_a_state_knows_its_videos(dataset):
    state = hr.Loader(dataset, STEPS, batch_size=1).state_dict()
    with pytest.raises(ValueError, match="samples"):
        hr.Loader(dataset.select([0, 2, 1]), STEPS, batch_size=1).load_state_dict(state)


def test_a_data_loader_gives_torch_s_batches_and_says_what_is_faster(dataset, caplog):
    sizes = dataset.select([0, 0]).cast_column("video", datasets.Video(decode=False))
    sizes.set_transform(lambda rows: {"size": [len(cell["bytes"]) for cell in rows["video"]]})
    (batch,) = DataLoader(sizes, batch_size=2)
    assert batch["size"].tolist() == [len(FILES[0])] * 2
    assert "headrace.Loader, with RandomClip" in caplog.text


def test_errors_name_the_cause(dataset, tmp_path):
    with pytest.raises(hr.SampleError, match=r"row 0 of the Dataset.*RandomClip"):
        first(dataset.select([0]), STEPS[1:])
    with pytest.raises(hr.SourceError, match="asks for stream 1"):
        first(dataset.cast_column("video", datasets.Video(stream_index=1)))
    (tmp_path / "1.mp4").unlink()
    with pytest.raises(hr.SampleError, match=r"row 0 of the Dataset \(.*1\.mp4\)"):
        first(dataset.select([1, 0, 2]))
