import os
import subprocess

import pytest

from headrace._delivery.cuda import driver, kernels, uploader, with_jax, with_torch
from headrace._executors.self_check import check_gpu

from delivery.cuda import jax_double
from delivery.cuda.double import Emulator, Gpu
from delivery.cuda.driver_double import DriverDouble
from delivery.cuda.torch_double import TorchDouble
from support import PROJECT


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulator")
    (folder / "backends/cuda").mkdir(parents=True)
    (folder / "backends/cuda/device").symlink_to(kernels.SOURCE.parent)  # as installed
    sanitizers = "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    source = PROJECT / "tests/native/emulate.cpp"
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", "-g", *sanitizers, "-I.", source]
    subprocess.run([*command, "-o", "emulate"], cwd=folder, check=True)
    running = Emulator(folder / "emulate")
    yield running
    running.close()


@pytest.fixture
def eager():
    return False


@pytest.fixture
def gpu(emulator, eager, monkeypatch):
    """With it, loaders find a GPU."""
    double = Gpu(emulator, eager)
    double.torch = TorchDouble(double, monkeypatch)
    double.driver = DriverDouble(double, monkeypatch)
    jax_double.install(double, monkeypatch)
    for module in (uploader, with_jax, with_torch):  # so that ASan guards each buffer's real end
        monkeypatch.setattr(module, "with_headroom", lambda size: size)
    yield double
    driver.open_driver.cache_clear()
    with_torch.side_stream.cache_clear()
    check_gpu.cache_clear()
    assert not double.driver.contexts
