"""Tells a `worker_init_fn` that only seeds the generators, and so is not missed without workers."""

from functools import partial
from types import FunctionType

from .._interop.intercepting import operations

_FRAMEWORKS = ("transformers", "timm", "accelerate", "ray")
_LIGHTNING = ("lightning", "lightning_fabric", "pytorch_lightning")
_SEEDERS = ("torch", "numpy", "random")
_STORES = ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")


def only_seeds(function: object, depth: int = 3) -> bool:
    if type(function) is partial:
        return only_seeds(function.func, depth)
    if not isinstance(function, FunctionType) or not depth:
        return False
    if str(function.__module__).partition(".")[0] in (*_FRAMEWORKS, *_LIGHTNING, *_SEEDERS):
        return True
    steps = list(operations(function.__code__))
    names = {target for name, target in steps if name.startswith("LOAD_") and type(target) is str}
    helpers = [own for name in names if type(own := function.__globals__.get(name)) is FunctionType]
    return (
        "dataset" not in names
        and not any(name in _STORES for name, _ in steps)
        and (bool(helpers) or any("seed" in name.lower() for name in names))
        and all(only_seeds(helper, depth - 1) for helper in helpers)
    )
