import gc
import io
import os
import pickle
import uuid

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from headrace._io.window import Read

from cassandra_server import free_port
from cassandra_tables import key
from delivery.frameworks.jobs import run, torchrun
from support import PROJECT, joined, run_python, wait_for


def npy(array, **options):
    np.save(file := io.BytesIO(), array, **options)
    return file.getvalue()


def whole_batch(source, **options):
    return hr.Loader(source, batch_size=len(source), **options).peek()


def test_the_plugins_layout_gives_a_folders_batches(database, photos):
    folder = hr.Folder(photos)
    table = database.table({"data": "blob", "label": "int"}, [s.values() for s in folder])
    steps = [hr.RandomResizedCrop(16), hr.Normalize()]
    ours, theirs = (
        list(hr.Loader(source, steps, batch_size=5, shuffle=True))
        for source in (database.open(table), folder)
    )
    for name in ("image", "label", "_index"):
        assert_array_equal(joined(ours, name), joined(theirs, name))
    assert ours[0]["label"].dtype == np.int64


def test_images_of_any_size_stay_intact_while_later_ones_arrive(database, rng):
    sizes = [1, 3 << 20, 600_000, 1 << 20, *rng.integers(1, 530_000, 20), *range(1, 4000, 100)]
    images = [rng.bytes(size) for size in sizes]
    table = database.table({"data": "blob"}, [(image,) for image in images])
    loader = hr.Loader(database.open(table), batch_size=5, shuffle=True)
    kept = [batch for _ in range(4) for batch in list(loader)[::2]]
    for batch in kept:
        pairs = zip(batch["image"], batch["_index"], strict=True)
        assert all(bytes(image) == images[index] for image, index in pairs)


def test_columns_are_found_whatever_their_names(database):
    table = database.table({'"Pic ""x"", y"': "blob", "klass": "bigint"}, [(b"abc", 2**40)])
    assert database.open(table.upper())[0] == {"image": b"abc", "label": 2**40}
    assert database.open(database.table({"jpg": "blob"}, [(b"abc",)]))[0] == {"image": b"abc"}


def test_a_doubt_about_the_image_lists_the_candidates(database):
    table = database.table({"a": "blob", "b": "blob"}, [(b"1", b"2")])
    with pytest.raises(hr.SourceError, match="pass image=, as one of 'a', 'b'"):
        database.open(table)
    assert database.open(table, image="b")[0] == {"image": b"2", "label": b"1"}


def test_fields_of_every_kind(database):
    columns = {"data": "blob", "kind": "text", "score": "float", "tags": "list<int>"}
    rows = [(b"1", "dog", 0.5, [1, 2], [1, 2]), (b"2", "cat", None, [], [3, 4])]
    table = database.table(columns | {"spot": "vector<float, 2>"}, rows)
    fields = {"label": hr.Field("kind", classes=True), "score": hr.Field(default=-1)}
    source = database.open(table, fields=fields | {name: name for name in ("tags", "spot", "id")})
    batch = whole_batch(source)
    assert (source.classes, batch["label"].tolist()) == (["cat", "dog"], [1, 0])
    assert_array_equal(batch["score"], np.float32([0.5, -1]), strict=True)
    assert_array_equal(source.column("spot"), np.float32([[1, 2], [3, 4]]), strict=True)
    assert [tags.tolist() for tags in batch["tags"]] == [[1, 2], []]
    assert batch["id"] == source.ids == [key(0), key(1)]
    with pytest.raises(hr.SampleError, match=f"id {key(1)}: its 'score' is null.*default="):
        whole_batch(database.open(table))
    with pytest.raises(hr.SampleError, match=r"'score' has 0\.5, which does not fit int8"):
        database.open(table, fields={"score": hr.Field(dtype="int8")})[0]


@pytest.mark.parametrize("kind", ["tinyint", "int", "varint", "blob"])
def test_an_integer_label_is_int64_unless_a_field_says_otherwise(kind, database):
    stored = npy(np.uint8(3)) if kind == "blob" else 3
    table = database.table({"data": "blob", "label": kind, "n": "smallint"}, [(b"x", stored, 1)])
    batch = whole_batch(source := database.open(table))
    assert_array_equal(batch["label"], np.int64([3]), strict=True)
    assert (source.column("label").dtype, batch["n"].dtype) == (np.int64, np.int16)
    narrow = database.open(table, fields={"label": hr.Field(dtype="int16")})
    assert whole_batch(narrow)["label"].dtype == np.int16


def test_a_null_or_a_bad_value_is_one_samples_fault(database):
    columns = {"data": "blob", "label": "varint", "taken": "timestamp", "extra": "blob"}
    rows = [[b"x", n, 1_700_000_000_000, npy(np.float32([n]))] for n in range(12)]
    rows[0][3], rows[2][0], rows[4][1], rows[6][1] = b"no .npy file", None, None, 2**70
    rows[8][2] *= 1000  # microseconds, which as milliseconds are beyond Python's years
    source = database.open(database.table(columns, rows))
    loader = hr.Loader(source, batch_size=4, on_error="skip")
    batches = list(loader)
    assert joined(batches, "label")[joined(batches, "_valid")].tolist() == [1, 3, 5, 7, 9, 10, 11]
    causes = ["no usable .npy", "null or empty", "is null", "does not fit int64", '"taken"']
    assert all(cause in str(error) for cause, error in zip(causes, loader.errors, strict=True))
    with pytest.raises(hr.SampleError, match=f"id {key(8)}"):
        source[8]


def test_blob_labels(database, photos):
    vectors = np.arange(12, dtype=">f4").reshape(2, 2, 3)
    labels = [npy(vectors[0]), npy(np.asfortranarray(vectors[1]))]
    labels += [npy(np.array([{}]), allow_pickle=True), labels[0].replace(b"(2, 3)", b"(9, 9)")]
    table = database.table({"data": "blob", "label": "blob"}, [(b"x", label) for label in labels])
    source = database.open(table)
    batch = whole_batch(hr.Subset(source, [0, 1]))
    assert_array_equal(batch["label"], vectors.astype(np.float32), strict=True)
    for index, cause in ((2, "pickles are never loaded"), (3, "don't fit its shape")):
        with pytest.raises(hr.SampleError, match=f"id {key(index)}: its 'label' .*{cause}"):
            source[index]
    mask = hr.Folder(photos)[0]["image"]
    table = database.table({"data": "blob", "label": "blob"}, [(b"x", mask)])
    assert whole_batch(database.open(table))["label"] == [mask]


def test_found_ids_are_paged_filtered_and_sorted(database, caplog):
    table = database.table({"data": "blob"}, [(b"%d" % n,) for n in range(1200)])
    assert database.open(table).ids == list(map(key, range(1200)))
    listed = [(n % 4, ["train", "it's val"][n % 2]) for n in range(30)]
    metadata = database.table({"label": "int", "or_split": "text"}, listed)
    for where, numbers in (
        ({"or_split": "it's val"}, range(1, 30, 2)),
        ({"or_split": "train", "label": np.array([2, 3])}, range(2, 30, 4)),
        (None, range(30)),
    ):
        source = database.open(table, metadata=metadata, where=where)
        assert whole_batch(source)["image"] == [b"%d" % n for n in numbers]
    assert "no row that was kept has 3 in 'label'" in caplog.text
    with pytest.raises(hr.SourceError, match=r"no row fits .*'Train'.* rows have .*'train'"):
        database.open(table, metadata=metadata, where={"or_split": "Train"})


def test_given_ids_keep_their_order(database, photo_table, tmp_path):
    numbers = [7, 2, 2, 20]
    (tmp_path / "ids.txt").write_text("".join(f"{key(n)}\n" for n in numbers))
    stored = {"row_keys": list(map(key, range(23))), "split": [np.arange(3), np.array(numbers)]}
    (tmp_path / "ids.pckl").write_bytes(pickle.dumps(stored))
    for options in (
        {"ids": map(key, numbers)},
        {"ids": [str(key(n)) for n in numbers]},
        {"ids": tmp_path / "ids.txt"},
        {"ids": tmp_path / "ids.pckl", "split": 1},
    ):
        assert database.open(photo_table, **options).column("label").tolist() == numbers


def test_a_missing_row_is_a_sample_error(database, photo_table):
    stray = uuid.uuid4()
    source = database.open(photo_table, ids=[key(0), stray, key(2)])
    with pytest.raises(hr.SampleError, match=f"^{photo_table}, id {stray}: no such row") as raised:
        list(hr.Loader(source, batch_size=2))
    assert raised.value.index == 1
    loader = hr.Loader(source, batch_size=3, on_error="skip")
    (batch,) = loader
    assert (batch["label"].tolist(), batch["_valid"].tolist()) == ([0, 2, 2], [True, False, True])
    assert [error.index for error in loader.errors] == [1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "nowhere.x"}, "no keyspace 'nowhere'; the cluster has .*'test'"),
        ({"table": "test.nothing"}, "no table test.nothing; test has .*'table0'"),
        ({"table": "system.local"}, r"primary key must be one uuid, not \(key text\)"),
        ({"image": "label"}, "'label' is no blob"),
        ({"fields": ['label" FROM system.local --']}, "no column 'label.*; it has 'id', 'data'"),
        ({"fields": {"name": hr.Field(dtype="int8")}}, "'name' holds text, not numbers"),
        ({"local_dc": "moon"}, "no local_dc 'moon'; the cluster has 'datacenter1'"),
        ({"port": free_port()}, r"can't connect to 127\.0\.0\.1:\d+: .*refused"),
    ],
)
def test_what_cannot_be_opened(options, message, database, photo_table):
    with pytest.raises(hr.SourceError, match=message):
        database.open(**{"table": photo_table} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "x; DROP TABLE y.z"}, 'must be like "keyspace.table"'),
        ({"consistency": "most"}, "consistency must be 'LOCAL_ONE' or"),
        ({"pasword": "secret"}, "no argument 'pasword'"),
        ({"username": "a", "password": b"secret"}, "password must be text, not bytes$"),
        ({"hosts": "me:secret@127.0.0.1"}, "bare names"),
        ({"ids": ["7"]}, "number 0 is '7'"),
        ({"split": 0}, "needs the plugin's pickle"),
        ({"ids": [], "where": {}}, "either ids="),
    ],
)
def test_bad_arguments_need_no_server(options, message):
    with pytest.raises((TypeError, ValueError), match=message) as raised:
        hr.Cassandra(**{"table": "a.b", "port": free_port()} | options)
    assert "secret" not in str(raised.value)


def test_the_consistency_level_reaches_the_server(database, photo_table):
    source = database.open(photo_table, ids=[key(0)], consistency="two", retry_seconds=0)
    with pytest.raises(hr.SourceError, match="Cannot achieve consistency level TWO"):
        source[0]


def test_rows_do_not_wait_for_the_garbage_collector(database, photo_table):
    loader = hr.Loader(database.open(photo_table), batch_size=5)
    gc.collect()
    gc.disable()
    try:
        assert len(joined(loader, "label")) == 23
        assert wait_for(lambda: Read not in map(type, gc.get_objects()))
    finally:
        gc.enable()


def test_a_fork_and_an_exit_mid_epoch(database, photo_table):
    program = f"""if True:
        import os, headrace as hr
        source = hr.Subset(hr.Cassandra({photo_table!r}, port={database.port}), [0, 1] * 5000)
        loader = hr.Loader(source, batch_size=2)
        loop = iter(loader)
        next(loop)
        if (child := os.fork()) == 0:
            os.write(1, b"%d " % next(iter(loader))["label"].sum())
            os._exit(0)
        os.waitpid(child, 0)
        print(next(loop)["label"])
    """
    assert run_python("-W", "ignore", "-c", program, timeout=60) == "1 [0 1]\n"


def test_dropped_sources_and_broken_loops_leak_nothing(database, photo_table):
    def use():
        loader = hr.Loader(database.open(photo_table), batch_size=2)
        for _ in range(20):
            next(iter(loader))
        window = loader._executor.running.reader.window
        assert (window._answered, len(window._asked), len(window._waiting)) == (0, 0, 0)

    def counts():
        return np.array([len(os.listdir(f"/proc/self/{what}")) for what in ("fd", "task")])

    gc.collect()
    before = counts()
    for _ in range(4):
        use()
    assert wait_for(lambda: gc.collect() >= 0 and all(counts() <= before)), counts() - before


@pytest.mark.parametrize(("stored", "recipe"), [("table", "train"), ("folder", "validation")])
def test_the_example_on_two_ranks(stored, recipe, database, photo_table, photos):
    options = f"--{stored}", photo_table if stored == "table" else photos, "--port", database.port
    options += "--recipe", recipe, "--size", 40, "--crop", 32, "--batch_size", 5
    output = run(*torchrun(2), PROJECT / "examples/cassandra_imagenet.py", *options)
    for rank, count in enumerate((12, 11)):
        assert f"rank {rank}, epoch 0: {count} samples in 3 batches of (5, 3, 32, 32), " in output
