"""Headrace feeds images to training loops: a source, a list of steps, a loader.

`__init__.pyi` lists the whole public interface. Each name is imported when it is first used.
"""

from importlib import import_module as _import_module

from . import _process as _process  # registers an exit handler, which must run after the program's

__version__ = "0.1.0"

with open(__file__.removesuffix(".py") + ".pyi") as _stub:
    _HOMES = {line.split()[-1]: line.split()[1] for line in _stub if line.startswith("from .")}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")
    globals()[name] = found = getattr(_import_module(_HOMES[name], __name__), name)
    return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
