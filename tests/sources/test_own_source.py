"""A user's subclass of `Source`, with and without its optional abilities."""

import pickle
import threading

import numpy as np
import pytest

import headrace as hr

from support import joined


class Plain(hr.Source):
    def __init__(self, bad=None):
        self.bad, self.reads = bad, 0

    def __len__(self):
        return 9

    def __getitem__(self, index):
        self.reads += 1
        return (b"junk" if index == self.bad else np.full((2, 2, 3), index, np.uint8)), index % 3


class Able(Plain):
    classes = ("a", "b", "c")

    def __init__(self, bad=None, version="one"):
        super().__init__(bad)
        self.version = version

    def sample_name(self, index):
        return f"photo {index}.jpg"

    def identity(self):
        return [self.version]

    def read_column(self, name, indices):
        return indices % 3


def loader(source, **options):
    return hr.Loader(source, [hr.Decode()], batch_size=4, **options)


def test_a_length_and_indexing_are_enough():
    batches = list(loader(Plain(), shuffle=True))
    indices = joined(batches, "_index")
    assert sorted(indices) == list(range(9))
    assert joined(batches, "image")[:, 0, 0, 0].tolist() == indices.tolist()
    assert Plain().column("label").tolist() == [0, 1, 2] * 3
    assert [label for _, label in Plain()] == [0, 1, 2] * 3
    assert len(list(pickle.loads(pickle.dumps(loader(Plain()))))) == 3


def test_both_are_required():
    class Short(hr.Source):
        def __len__(self):
            return 1

    with pytest.raises(TypeError, match="__getitem__"):
        Short()


def test_the_built_in_sources_are_sources(photos):
    folder = hr.Folder(photos)
    for source in (folder, hr.Subset(folder, [4, 2]), hr.Concat([folder]), hr.Samples([])):
        assert isinstance(source, hr.Source)
    assert hr.Subset(folder, [4, 2]).sample_name(1) == str(sorted(photos.glob("*/*"))[2])


@pytest.mark.parametrize(
    "wrap",
    [lambda s: s, lambda s: hr.Subset(s, range(8, -1, -1)), lambda s: hr.Concat([Able(), s])],
)
def test_the_abilities_reach_through_subset_and_concat(wrap):
    with pytest.raises(hr.SampleError, match=r"^photo 5\.jpg: not an image"):
        list(loader(wrap(Able(bad=5))))
    source = wrap(own := Able())
    assert list(source.classes) == ["a", "b", "c"]
    assert sorted(set(source.column("label"))) == [0, 1, 2]
    assert own.reads == 0
    state = loader(source).state_dict()
    loader(wrap(Able())).load_state_dict(state)
    with pytest.raises(ValueError, match="other samples"):
        loader(wrap(Able(version="two"))).load_state_dict(state)


def test_those_names_mean_nothing_in_other_sequences():
    class Faces(list):
        identity, sample_name, read_column = [7, 8], "all", None

    source = hr.Samples(Faces([(b"junk", 3)]))
    assert (source.sample_name(0), source.column("label").tolist()) == ("sample 0", [3])
    assert loader(source).state_dict()["source_length"] == 1


def test_it_is_read_on_one_thread_at_a_time():
    inside = threading.Lock()

    class Seeking(Plain):
        def __getitem__(self, index):
            assert inside.acquire(blocking=False)
            threading.Event().wait(0.002)
            inside.release()
            return super().__getitem__(index)

    assert len(joined(loader(Seeking(), threads=4), "_index")) == 9


@pytest.mark.parametrize("given", [[1, 2], np.arange(99), None, iter(range(9))])
def test_a_column_must_have_a_value_for_each_index(given):
    source = Able()
    source.read_column = lambda name, indices: given
    for wrapped in (source, hr.Subset(source, [0, 1, 2]), hr.Concat([source, Able()])):
        with pytest.raises(hr.SourceError, match=r"Able\.read_column must give"):
            wrapped.column("label")


@pytest.mark.parametrize(
    "given", [None, {"a", "b"}, {"version": 1}, [("x", np.arange(3))], [np.array([None])]]
)
def test_an_identity_that_would_not_tell_is_refused_at_once(given):
    source = Able()
    source.identity = lambda: given
    with pytest.raises(TypeError, match=r"Able\.identity must give"):
        loader(source)


def test_a_name_may_be_a_path(tmp_path):
    source = Able(bad=5)
    source.sample_name = lambda index: tmp_path / str(index)
    list(skipping := loader(source, on_error="skip"))
    assert str(skipping.errors[0]).startswith(f"{tmp_path}/5: not an image")


def test_the_class_itself_is_no_source():
    with pytest.raises(TypeError, match=r"pass Plain\(\.\.\.\)"):
        loader(Plain)
