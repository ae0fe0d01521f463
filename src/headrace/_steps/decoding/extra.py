"""The modules of the extra "tiff"."""

import functools
import importlib
from types import ModuleType

from ..._errors import SourceError


@functools.cache
def installed(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return None


def missing(name: str, kind: str) -> SourceError:
    """The error for a missing module. That is no sample's fault, so it is never skipped."""
    return SourceError(
        f'a {kind} that Pillow cannot read needs the module {name}: pip install "headrace[tiff]"'
    )
