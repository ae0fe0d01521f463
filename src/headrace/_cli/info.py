import contextlib
import ctypes
import importlib.metadata
import json
import platform

from .. import _native
from .._io import cache
from .._machine import has_io_uring, instruction_set, usable_cores
from .opening import AsJson
from .terminal import show

_PACKAGES = (
    *("numpy", "pillow", "pyarrow", "av", "torch", "jax"),
    *("cuda-bindings", "cassandra-driver", "obstore", "ray"),
)


def info(as_json: AsJson = False) -> None:
    """Print what a bug report needs."""
    ring = "io_uring on request" if has_io_uring() else "this kernel refuses io_uring"
    facts = {
        "version": importlib.metadata.version("headrace"),
        "python": f"{platform.python_version()} on {platform.platform()}",
        "instruction_set": instruction_set(),
        "instruction_sets": _native.instruction_sets(),
        "io": f"pread; {ring}",
        "usable_cores": usable_cores(),
        "cuda": _cuda_state(),
        "cache": f"{cache.folder()}, up to {cache.limit() / 1e9:g} GB",
        "packages": _installed(),
    }
    lines = (
        f"{name.replace('_', ' '):<18}{', '.join(fact) if isinstance(fact, list) else fact}"
        for name, fact in facts.items()
    )
    show(json.dumps(facts, indent=2) if as_json else "\n".join(lines))


def _installed() -> list[str]:
    found = []
    for name in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{name} {importlib.metadata.version(name)}")
    return found


def _cuda_state() -> str:
    """Asks the CUDA driver directly, so that neither torch nor an extra is needed."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver"
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    error = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    found = f"error {error} on starting it" if error else f"GPUs: {count.value}"
    return f"driver for CUDA {version.value // 1000}.{version.value % 1000 // 10}, {found}"
