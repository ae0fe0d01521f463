"""Which files a folder or a pattern stands for, on a disk and in an object store."""

import pytest

from headrace._cloud.client import Client
from headrace._sources.paths import find_files


@pytest.fixture(params=["disk", "store"])
def place(request, tmp_path):
    """Makes files, from names or from names with contents, and returns their folder."""

    def make(*names, **contents):
        files = dict.fromkeys(names, b"data") | contents
        if request.param == "store":
            return request.getfixturevalue("bucket").put(files)
        for name, data in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(data)
        return str(tmp_path)

    return make


def found(root, entry=""):
    files = find_files(f"{root}/{entry}", Client(), "tar", lambda name: name.endswith(".tar"))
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
