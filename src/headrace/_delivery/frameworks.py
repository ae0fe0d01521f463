"""Hands a batch's arrays to the user's framework, without copying them."""

import importlib
from collections.abc import Collection, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _checks as checks
from .._checks import import_extra
from .._errors import Error
from .._steps.plan import Plan
from .backend import Backend
from .collate import Transformed


class Output:
    def __init__(self, framework: str, plan: Plan, as_tuple: Sequence[str] | None) -> None:
        self.framework = checks.choice("output", framework, ("numpy", "torch", "jax"))
        self._as_stored = () if plan.final else ("image",)
        # NumPy has no bfloat16, so these views arrive as 16-bit integers with the same bits.
        self._bfloat16 = {view.name for view in plan.views if view.dtype == "bfloat16"}
        self._bfloat16 |= set(plan.further_images if self._bfloat16 else ())
        if as_tuple is not None and not _are_names(as_tuple):
            raise TypeError(f'as_tuple must be names like ("image", "label"), not {as_tuple!r}')
        self.names = None if as_tuple is None else tuple(as_tuple)
        import_extra(framework, f'output="{framework}"')
        if self._bfloat16 and framework != "torch":
            import_extra("ml_dtypes", "bfloat16 in NumPy")

    def check_names(self, names: Collection[str]) -> None:
        for name in self.names or ():
            if name not in names:
                raise ValueError(f"as_tuple names {name!r}, but batches have only {list(names)}")

    def convert(self, batch: dict[str, Any], backend: Backend) -> Any:
        if self.framework == "numpy" and not self._bfloat16 and not self.names:
            return batch
        self.check_names(batch)
        converted = self.convert_some(batch, self.names or batch, backend)
        return tuple(converted[name] for name in self.names) if self.names else converted

    def convert_some(
        self, batch: dict[str, Any], names: Collection[str], backend: Backend
    ) -> dict[str, Any]:
        converted = {name: self._convert(name, batch[name]) for name in names}
        return backend.hand_over(converted, len(batch["_index"]))

    def _convert(self, name: str, value: Any) -> Any:
        is_stored = name in self._as_stored and not isinstance(value, Transformed)
        if isinstance(value, list) and not is_stored and _holds_arrays(value):
            return [self._convert(name, item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        if value.dtype.kind in "OSU" and self.framework != "numpy":
            return value.tolist()
        bfloat16 = name in self._bfloat16 and value.dtype == np.int16
        module = importlib.import_module(self.framework)
        if self.framework == "torch":
            tensor = module.from_numpy(value)
            return tensor.view(module.bfloat16) if bfloat16 else tensor
        if bfloat16:
            value = value.view(importlib.import_module("ml_dtypes").bfloat16)
        return _to_jax(module, name, value) if self.framework == "jax" else value


def _holds_arrays(value: Any) -> bool:
    """Whether a list holds arrays. With nested lists, any of them may be the one that does."""
    first = next((item for item in value if item is not None), None)
    if isinstance(first, list):
        return any(_holds_arrays(item if isinstance(item, list) else [item]) for item in value)
    return type(first) is np.ndarray


def _are_names(given: object) -> bool:
    return (
        isinstance(given, tuple | list) and bool(given) and all(isinstance(n, str) for n in given)
    )


def _to_jax(jax: ModuleType, name: str, array: NDArray[Any]) -> Any:
    if (narrowed := jax.dtypes.canonicalize_dtype(array.dtype)) != array.dtype:
        # Rounding an ordinary float is expected. From 2^24 on, it would change ids and times.
        large = array if narrowed.kind in "iu" else array[np.abs(array) >= 2**24]
        with np.errstate(over="ignore"):
            if np.any(large.astype(narrowed) != large):
                raise Error(
                    f"{name!r} has values that JAX's {narrowed} can't hold: set jax_enable_x64, or "
                    "leave it out of the source's fields="
                )
    try:
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise Error(f'batches start on the CPU: add ",cpu" to JAX_PLATFORMS ({error})') from None
    # Naming the device to device_put would commit the array, and a computation follows its
    # committed arguments. An uncommitted one goes to wherever it is needed.
    with jax.default_device(cpu):
        return jax.device_put(array, may_alias=True)
