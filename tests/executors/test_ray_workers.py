import re
from pathlib import Path

from delivery.frameworks.jobs import run
from local_ray import ray_variables
from support import PROJECT


def test_on_a_cluster_of_two_nodes(tmp_path):
    """In a process of its own, because Ray takes over signals and the program's exit."""
    with ray_variables() as variables:
        checks = Path(__file__).with_name("with_ray_workers.py")
        options = "-s", f"--basetemp={tmp_path}/in"
        output = run("-m", "pytest", checks, *options, cwd=PROJECT, **variables)
    assert " passed" in output
    assert not re.search(r"\d skipped", output)
    assert "has constructor arguments in the object store" not in output
