"""Reads cassandra-dali-plugin's pickles of ids without running any code.

Not even NumPy's classes are safe to unpickle, since they can make objects out of raw pointers. So
every class that such a file may name is replaced by one that only keeps its arguments.
"""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from ..._errors import SourceError

_KINDS = {
    ("uuid", "UUID"): "uuid",
    ("uuid", "SafeUUID"): "other",
    ("numpy", "dtype"): "dtype",
    ("numpy", "ndarray"): "other",
    ("numpy.core.multiarray", "_reconstruct"): "array",
    ("numpy.core.multiarray", "scalar"): "scalar",
    ("numpy.core.numeric", "_frombuffer"): "buffer",
    ("_codecs", "encode"): "bytes",
    ("__builtin__", "bytes"): "bytes",
}


class _Inert:
    kind = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        kind = _KINDS.get((module.replace("._core.", ".core."), name))
        if kind is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which could run code")
        return type(name, (_Inert,), {"kind": kind})  # a new class: a pickle can modify it


def read_pickle(path: Path, split: int | None) -> list[Any]:
    """The ids, as 16 bytes or as text."""
    with path.open("rb") as file:
        try:
            stored = _Unpickler(file).load()
            has_keys = isinstance(stored, dict)
            ids = [_plain(item) for item in _plain(stored["row_keys"] if has_keys else stored)]
            splits = _plain(stored.get("split") or []) if has_keys and split is not None else []
            splits = [[_plain(index) for index in _plain(part)] for part in splits]
        except Exception as error:  # a damaged pickle raises all kinds
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise SourceError(f"{path} is no pickle of ids: {cause}") from None
    if split is None:
        return ids
    if split >= len(splits):
        raise SourceError(f"{path} has {len(splits)} splits, so there is no split={split}")
    for index in splits[split]:
        if type(index) is not int or not 0 <= index < len(ids):
            raise SourceError(f"{path}: split {split} has {index!r}, but there are {len(ids)} ids")
    return [ids[index] for index in splits[split]]


def _plain(value: Any) -> Any:
    """The plain value that an `_Inert` represents. Items nested in it are not converted."""
    if not isinstance(value, _Inert):
        return value
    if value.kind == "uuid":
        return int.to_bytes(value.state["int"], 16)
    if value.kind == "bytes":
        return str.encode(value.arguments[0], "latin-1") if value.arguments else b""
    if value.kind == "scalar":
        dtype, data = value.arguments
        return _values(dtype, data, (), False)
    if value.kind == "buffer":
        data, dtype, shape, order = value.arguments
        return _values(dtype, data, shape, order == "F")
    if value.kind != "array":
        raise TypeError(f"it has a stray {type(value).__name__}")
    _, shape, dtype, fortran, data = value.state
    return data if isinstance(data, list) else _values(dtype, data, shape, fortran)


def _values(dtype: _Inert, data: Any, shape: tuple[int, ...], fortran: bool) -> Any:
    kind = np.dtype(str(dtype.state[1]) + str(dtype.arguments[0]))
    if kind.kind not in "iufU":
        raise TypeError(f"it has an array of {kind}")
    values = np.frombuffer(_plain(data), kind)
    return values.reshape(shape, order="F" if fortran else "C").tolist() if values.size else []
