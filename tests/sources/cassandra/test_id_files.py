import os
import pickle

import numpy as np
import pytest

import headrace as hr
from headrace._sources.cassandra.ids import given_ids

from cassandra_tables import key

KEYS = [key(n) for n in (5, 3, 9)]


def read(tmp_path, data, split=None):
    (tmp_path / "ids").write_bytes(data)
    return [row.tobytes() for row in given_ids(tmp_path / "ids", split)]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("container", [list, np.array, lambda keys: np.array(keys, str)])
def test_the_plugins_pickles(protocol, container, tmp_path):
    splits = [np.array([2, 0], ">i4"), [np.int64(1)], np.arange(0)]
    stored = {"row_keys": container(KEYS), "split": splits, "label_type": "int", "n": np.int64(3)}
    data = pickle.dumps(stored, protocol)
    for split, numbers in {None: [0, 1, 2], 0: [2, 0], 1: [1], 2: []}.items():
        assert read(tmp_path, data, split) == [KEYS[n].bytes for n in numbers]
    with pytest.raises(hr.SourceError, match="has 3 splits, so there is no split=3"):
        read(tmp_path, data, 3)


def test_splits_of_equal_size_in_one_array(tmp_path):
    data = pickle.dumps({"row_keys": KEYS, "split": np.array([[0], [2]])})
    assert read(tmp_path, data, 1) == [KEYS[2].bytes]


class Call:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_runs_no_code(tmp_path):
    data = pickle.dumps({"row_keys": KEYS, "x": Call(os.mkdir, str(tmp_path / "made"))})
    with pytest.raises(hr.SourceError, match=r"names posix\.mkdir, which could run code"):
        read(tmp_path, data)
    assert not (tmp_path / "made").exists()
    pointers = Call(np.ndarray, (1,), np.dtype(object), b"\x08" * 8)
    with pytest.raises(hr.SourceError, match="stray ndarray"):
        read(tmp_path, pickle.dumps({"row_keys": pointers}))


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"keys": KEYS}, "it has no 'row_keys'"),
        ({"row_keys": KEYS, "split": [[3]]}, "split 0 has 3, but there are 3 ids"),
        ({"row_keys": [7], "split": [[0]]}, "must be UUIDs"),
    ],
)
def test_other_pickles(stored, message, tmp_path):
    with pytest.raises(hr.SourceError, match=message):
        read(tmp_path, pickle.dumps(stored), 0)


@pytest.mark.parametrize(
    "form",
    [
        "{0}\n{1}\n{2}",
        "\ufeff{0}\r\n\r\n{1} \r\n{2}\r\n",
        'Ids of 2024\nid;label\n"{0}";1\n"{1}";2\n;\n"{2}";3\n',
        "\n id\n------\n {0}\n {1}\n {2}\n\n(3 rows)\n",
        "{0.hex}\n# a comment\n{{{1}}}\n{2.urn}\n",
    ],
)
def test_text_as_people_save_it(form, tmp_path):
    for text in (form.format(*KEYS), form.format(*KEYS).upper()):
        assert read(tmp_path, text.encode()) == [key.bytes for key in KEYS]


@pytest.mark.parametrize(
    ("text", "line"),
    [(f"{KEYS[0]}\nx", 2), (f"{str(KEYS[0])[:-1]}\n{KEYS[1]}", 1), (f"id\n{KEYS[0]},{KEYS[1]}", 2)],
)
def test_a_line_that_is_not_one_id(text, line, tmp_path):
    with pytest.raises(hr.SourceError, match="ids has no UUID"):
        read(tmp_path, b"a.jpg\nb.jpg")
    with pytest.raises(hr.SourceError, match=f"ids, line {line}: .* is not one UUID"):
        read(tmp_path, text.encode())
