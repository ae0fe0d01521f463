"""Which files a folder or a pattern stands for, on a disk and in an object store."""

import json
import re

import pytest

import headrace as hr
from headrace._io.stores.client import Client
from headrace._sources.paths import find_files


def is_data(name):
    return name.endswith((".tar", ".arrow", ".parquet")) or "-of-" in name


def shards(count, numbers=None, name="train-{:05}-of-{:05}.tar"):
    return [name.format(n, count) for n in numbers or range(count)]


def hashed(count, digest, numbers=None):
    return shards(count, numbers, "train-{0:05}-of-{1:05}-" + digest * 15 + "{0}.parquet")


def advice(error, root):
    """The patterns that an error proposes."""
    return re.findall(rf"{re.escape(root)}/([^\s,]+)", str(error.value))


def found(root, entry=""):
    files = find_files(f"{root}/{entry}", Client(), "tar", is_data)
    return [str(file).removeprefix(f"{root}/") for file in files]


def test_a_folder_includes_its_partition_folders(place):
    data = ["a.tar", "day=1/b.tar", "day=1/kind=a%2Fb/c.tar", "day=1-2/d.tar", "day=2/kind=/e.tar"]
    others = ["old/f.tar", "old/day=3/g.tar", "day=1/_temporary/h.tar", ".day=4/i.tar"]
    assert found(place(*data, *others, "day=1/_SUCCESS")) == data


def test_a_partition_folder_that_links_back_up_is_read_once(tmp_path):
    (tmp_path / "day=1").mkdir()
    (tmp_path / "day=1/a.tar").touch()
    (tmp_path / "day=1/again=1").symlink_to("..")
    assert found(tmp_path) == ["day=1/a.tar"]


def test_a_pattern_means_the_same_in_a_store(place):
    root = place("a/b/train-1.tar", "a/pretrain-2.tar", "a/.old/train-3.tar", "train-x/4.tar")
    assert found(root, "**/train-*") == found(root, "*/*/*.tar") == ["a/b/train-1.tar"]
    assert found(root, "a/**") == ["a/b/train-1.tar", "a/pretrain-2.tar"]


@pytest.mark.parametrize(
    "names",
    [
        shards(3),
        shards(3, [1, 2, 3]),
        shards(3, [0, 1, 2, 3]),  # the last number in place of the count
        shards(12, name="{}_of_{}.tar"),
        hashed(3, "a"),
        shards(2, name="x.tfrecord-{:05}-of-{:05}"),
        shards(2, name="cats-{}-of-{}.tar") + shards(3, name="dogs-{}-of-{}.tar"),
        ["day=1/part-0-of-2.tar", "day=1/part-1-of-2.tar", "day=2/part-1-of-2.tar"],
        ["best-2019-of-12.tar"],
    ],
)
def test_whole_saves(names, place):
    assert sorted(found(place(*names))) == sorted(names)


@pytest.mark.parametrize("entry", ["", "*", "train-*", "{train,train}-*"])
@pytest.mark.parametrize(
    ("names", "missing"),
    [
        (shards(3, [0, 2]), "train-00001-of-00003.tar:"),
        (shards(3, [0, 1]), "train-00002-of-00003.tar:"),
        (shards(3, [1, 3]), "train-00002-of-00003.tar:"),
        (shards(3, [1, 2]), "train-00000-of-00003.tar (or train-00003-of-00003.tar, if"),
        (hashed(3, "a", [0, 2]), "train-00001-of-00003-????????????????.parquet:"),
    ],
)
def test_a_missing_shard(entry, names, missing, place):
    with pytest.raises(hr.SourceError, match=re.escape(f"lacks 1 of 3 shards, such as {missing}")):
        found(place(*names), entry)


@pytest.mark.parametrize("first", [0, 1])
def test_some_shards_may_be_picked(first, place):
    root = place(*shards(20, [n for n in range(first, first + 20) if n != 15]))
    for entry, numbers in {
        "train-0000[0-3]-*": range(first, 4),
        "train-0000*": range(first, 10),
        "train-0000?-of-00020.tar": range(first, 10),
        "train-{00002..00004}-*": [2, 3, 4],
        "train-{00002,00007}-of-00020.tar": [2, 7],
        "train-00005-of-00020.tar": [5],
    }.items():
        assert found(root, entry) == shards(20, numbers)
    with pytest.raises(hr.SourceError, match="such as train-00015-of-00020"):
        found(root, "train-0001*")


def test_a_pattern_that_picks_by_the_hash(place):
    assert found(place(*hashed(3, "a")), "*aa1.parquet") == hashed(3, "a", [1])


def test_shards_in_several_folders(place):
    spread = ["spread/0/x-0-of-3.tar", "spread/0/x-1-of-3.tar", "spread/1/x-2-of-3.tar"]
    root = place(*spread, "own/a/x-0-of-2.tar", "own/a/x-1-of-2.tar", "own/b/x-0-of-2.tar")
    assert found(root, "spread/**/*.tar") == spread
    with pytest.raises(hr.SourceError, match="own/b lacks 1 of 2 shards"):
        found(root, "own/*/*.tar")


@pytest.mark.parametrize("saves", [(shards(2), shards(3)), (hashed(2, "a"), hashed(3, "b"))])
@pytest.mark.parametrize("entry", ["", "train-*"])
def test_shards_of_two_saves(saves, entry, place):
    root = place(*saves[0], *saves[1])
    with pytest.raises(hr.SourceError, match="has shards of 2 saves") as error:
        found(root, entry)
    assert [found(root, pattern) for pattern in advice(error, root)] == list(saves)


@pytest.mark.parametrize(
    "names",
    [hashed(2, "a") + hashed(2, "b"), ["x-0-of-1.tfrecord", "x-0-of-1.tfrecord.gz"]],
)
def test_one_shard_twice(names, place):
    with pytest.raises(hr.SourceError, match="has one shard twice"):
        found(place(*names))


def state(names):
    return {"state.json": json.dumps({"_data_files": [{"filename": n} for n in names]}).encode()}


def test_the_state_file_decides(place):
    old, new = (shards(count, name="data-{:05}-of-{:05}.arrow") for count in (3, 2))
    root = place(*old, *new, **state(new))
    assert found(root) == found(root, "*.arrow") == found(root, "data-*") == new
    assert found(root, "data-00001-*") == new[1:]
    assert found(root, "*-of-00003.arrow") == old


def test_a_file_that_the_state_names_is_missing(place):
    with pytest.raises(hr.SourceError, match=r"that its state\.json names, such as b\.arrow"):
        found(place("a.arrow", **state(["a.arrow", "b.arrow"])))


@pytest.mark.parametrize("content", [b"{", b"[]", b'{"step": 5}', b'{"_data_files": [1]}'])
def test_another_programs_state_has_no_say(content, place):
    assert found(place("a.arrow", **{"state.json": content})) == ["a.arrow"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("train-00000-of-00001", "validation-00000-of-00001"),
        ("x-test.tfrecord-00000-of-00001", "x-train.tfrecord-00000-of-00001"),
        ("extra-0-of-1.tar", "train-0-of-1.tar"),
        ("en-00000-of-00001.parquet", "fr-00000-of-00001.parquet"),
        ("0-of-1-test.tar", "0-of-1-train.tar"),
        ("Train_augmented_01.tar", "val.tar"),
        ("test_run-train-000.tar", "test_run-val-000.tar"),
        ("x.dev.tar", "x.train.tar"),
    ],
)
def test_a_folder_of_several_splits(first, second, place):
    root = place(first, second)
    with pytest.raises(hr.SourceError, match="has the splits") as error:
        found(root)
    assert [found(root, pattern) for pattern in advice(error, root)] == [[first]]
    assert found(root, "*") == [first, second]


@pytest.mark.parametrize(
    "names",
    [
        ["train-0.tar", "train-1.tar"],
        ["Train-0.tar", "training-1.tar"],
        ["interval.tar", "latest.tar", "train.tar"],
        ["bullet_train.tar", "test_tube.tar"],
        ["test_tube.tar", "train_station.tar"],
        ["bullet_train-0-of-1.tar", "cat-0-of-1.tar"],
        ["train-a-0-of-1.tar", "train-b-0-of-1.tar"],
        ["train_val-0.tar", "train_val-1.tar"],
        ["env=dev/0.parquet", "env=test/0.parquet"],
        ["split=train/a=1/0.parquet", "split=train/a=2/0.parquet"],
        [f"word={word}/0.parquet" for word in ("book", "drink", "test", "train")],
    ],
)
def test_names_that_only_sound_like_splits(names, place):
    assert found(place(*names)) == names


def test_a_folder_without_data_says_what_it_has(place):
    root = place("train/0.tar", "test/0.tar")
    with pytest.raises(hr.SourceError, match=r"pick one of its folders: 'test', 'train'$"):
        found(root)


@pytest.mark.parametrize(
    ("source", "extension"),
    [
        (hr.TFRecord, "tfrecord"),
        (hr.WebDataset, "tar"),
        (hr.Arrow, "arrow"),
        (hr.Parquet, "parquet"),
        (hr.ArrowClips, "arrow"),
    ],
)
def test_every_source_checks_its_shards(source, extension, tmp_path):
    (tmp_path / f"x-00000-of-00002.{extension}").touch()
    with pytest.raises(hr.SourceError, match="lacks 1 of 2 shards"):
        source(tmp_path)


def test_a_delta_table_may_hold_the_files_of_earlier_versions(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    for name in ("part-0.parquet", f"_delta_log/{0:020}.json"):
        (tmp_path / name).write_text("{}")
    assert find_files(tmp_path, Client(), "", is_data) == [tmp_path / "part-0.parquet"]
    (tmp_path / f"_delta_log/{1:020}.json").write_text("{}")
    with pytest.raises(hr.SourceError, match=r"is a Delta table.*as a list"):
        find_files(tmp_path, Client(), "", is_data)
