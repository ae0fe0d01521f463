"""What users' programs may lean on."""

import importlib.metadata
import re
import sys

import pytest

import headrace as hr

import reference
from support import PROJECT, numbered, run_python


def test_names_signatures_and_options_are_the_released_ones():
    released = (PROJECT / "tests/fixtures/public.txt").read_text().splitlines()
    assert list(reference.surface()) == released


def test_nothing_else_is_public():
    assert {name for name in dir(hr) if not name.startswith("_")} - {"torch"} == set(hr.__all__)
    assert hr.__version__ == importlib.metadata.version("headrace")


def test_importing_loads_no_heavy_library():
    loaded = set(
        run_python("-c", "import sys; from headrace import *; print(*sys.modules)").split()
    )
    assert "numpy" in loaded
    assert not loaded & {"torch", "jax", "pyarrow", "typer", "rich", "ray", "obstore", "cassandra"}


@pytest.mark.parametrize(
    ("module", "use", "package"),
    [
        ("torch", lambda: hr.Loader(numbered(1), batch_size=1, output="torch"), "torch"),
        ("jax", lambda: hr.Loader(numbered(1), batch_size=1, output="jax"), "jax"),
        ("ray", lambda: hr.RayWorkers(1), '"headrace[ray]"'),
        ("obstore", lambda: hr.CSV("s3://b/a.csv"), '"headrace[cloud]"'),
    ],
)
def test_a_missing_extra_gives_its_command(module, use, package, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=re.escape(f"pip install {package}")):
        use()


def test_the_command_line_gives_it_too():
    code = (
        "import sys; sys.modules['cassandra'] = None; from headrace._cli.main import main; main()"
    )
    output = run_python("-c", code, "check", "cassandra://127.0.0.1:1/a.b", status=1)
    assert re.fullmatch(r'error: Cassandra needs .*: pip install "headrace\[cassandra\]"\n', output)
