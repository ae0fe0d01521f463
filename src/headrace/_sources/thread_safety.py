"""Fetches from a user's data set on one thread at a time, unless it is known to need no such care.

Under DataLoader each process has a copy of the data set, so one that seeks in a file is safe there.
The locks are for classes and not for objects, because a training and a validation set often share
a file, through their class or a data set that both wrap.
"""

import contextlib
import io
import sys
import threading
from collections.abc import Iterator, Mapping
from time import perf_counter
from typing import Any

import numpy as np
from PIL import Image

from .._names import class_name
from .._process import PerProcess
from .base import Sample
from .items import ImageList
from .source import BuiltinSource

_MOST_PARTS = 1000  # how many nested data sets are inspected

_locks = PerProcess(dict[str, "threading.RLock"])


class FetchTimes(threading.local):
    """This thread's seconds so far."""

    waiting = 0.0  # for its turn
    fetching = 0.0


times = FetchTimes()


def is_known_safe(sequence: Any) -> bool:
    """Whether threads may fetch at once. Only exact types count: a subclass may do anything."""
    match class_name(sequence):
        case "builtins.list" | "builtins.tuple" | "builtins.dict" | "numpy.ndarray":
            return True
        case "torch.utils.data.dataset.Subset":
            return is_known_safe(sequence.dataset)
        case "torch.utils.data.dataset.ConcatDataset":
            return all(map(is_known_safe, sequence.datasets))
        case "torchvision.datasets.folder.ImageFolder":
            reads_itself = getattr(sequence.loader, "__module__", "").startswith("torchvision.")
            return reads_itself and not (sequence.transform or sequence.target_transform)
        case "datasets.arrow_dataset.Dataset":
            return bool(sequence.format["type"] != "custom")
    return isinstance(sequence, BuiltinSource)  # which takes care of its own


def lock_names(sequence: object) -> list[str]:
    """The classes to lock: the sequence's and its inner data sets'. Sorted, to avoid deadlock."""
    parts, seen = [sequence], {id(sequence)}
    for part in parts:
        for held in getattr(part, "__dict__", {}).values():
            is_group = isinstance(held, list | tuple) and held and _is_data_set(held[0])
            for inner in held[:_MOST_PARTS] if is_group else [held]:
                if _is_data_set(inner) and id(inner) not in seen and len(parts) < _MOST_PARTS:
                    seen.add(id(inner))
                    parts.append(inner)
    names = {class_name(part) for part in parts[1:] if not is_known_safe(part)}
    own = class_name(sequence)
    # torch's wrappers have no state of their own, and would tie unrelated data sets together.
    return sorted({n for n in {own, *names} if not n.startswith("torch.utils.data.")} or {own})


def _is_data_set(value: object) -> bool:
    kind = type(value)
    is_plain = kind.__module__.partition(".")[0] in ("builtins", "numpy", "pandas")
    is_sequence = hasattr(kind, "__getitem__") and hasattr(kind, "__len__")
    return is_sequence and not is_plain and not hasattr(kind, "__array__")


@contextlib.contextmanager
def holding(names: list[str]) -> Iterator[None]:
    """Holds the locks of these names, which must be sorted."""
    locks = _locks()
    with contextlib.ExitStack() as held:
        for name in names:
            held.enter_context(locks.get(name) or locks.setdefault(name, threading.RLock()))
        yield


@contextlib.contextmanager
def taking_turns(names: list[str]) -> Iterator[None]:
    """As `holding`, and it counts the seconds in `times`."""
    asked = perf_counter()
    with holding(names):
        start = perf_counter()
        times.waiting += start - asked
        yield
        times.fetching += perf_counter() - start


def detached(value: Any) -> Any:
    """Copies or loads a value, since the user's code may reuse its buffer or file."""
    if type(value) in (bytes, int, float, str):
        return value
    if type(value) is dict:
        return {key: detached(item) for key, item in value.items()}
    if type(value) in (list, tuple, ImageList):
        is_flat = value and type(value[0]) in (int, float, str)
        return type(value)(value if is_flat else map(detached, value))
    if isinstance(value, Image.Image):
        # Pillow reads when the pixels are first needed. A file of the image's own can wait.
        file = getattr(value, "fp", None)
        if file and not (getattr(value, "_exclusive_fp", False) or isinstance(file, io.BytesIO)):
            value.load()
    elif isinstance(value, np.ndarray | bytearray):
        return value.copy()
    elif isinstance(value, memoryview) and not value.readonly:
        return value.tobytes()
    elif (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return value.clone()
    return value


def with_detached_fields(sample: Mapping[str, Any], own: Mapping[str, Any]) -> Sample:
    """Detaches all but the image, which the engine takes at once, and arrays already in `own`."""
    return {
        name: value
        if name == "image" or (isinstance(value, np.ndarray) and value is own.get(name))
        else detached(value)
        for name, value in sample.items()
    }
