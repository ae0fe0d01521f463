"""Finds the files that `paths` stands for, and opens many at once."""

import glob
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias, TypeVar

from .._errors import SourceError

T = TypeVar("T")
R = TypeVar("R")
Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_THREADS = 16


def find_files(
    paths: Paths,
    kind: str,
    is_data: Callable[[str], object],
    is_companion: Callable[[str], object] = lambda name: False,
) -> list[Path]:
    """A folder gives the names that are data, and a pattern all but their companions, sorted."""
    lone = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    given = [paths] if lone else list(paths)  # type: ignore[arg-type]
    if isinstance(paths, set) or not given:
        raise ValueError(f"paths must be a path or a list of at least one, not {paths!r}")
    found: list[Path] = []
    for entry in given:
        if not isinstance(entry, str | os.PathLike) or not os.fspath(entry):
            raise TypeError(f"paths must be a file, folder, pattern or a list, not {entry!r}")
        path = Path(entry).expanduser()
        try:
            if path.is_dir():
                files = [file for file in path.iterdir() if is_data(file.name.lower())]
                problem = f"no {kind} files in {path}: name them with a pattern, such as {path}/*"
            elif path.exists():
                found.append(path.absolute())
                continue
            else:
                files = [Path(match) for match in glob.glob(str(path), recursive=True)]
                problem = f"no such file, and none matches it as a pattern: {path}"
            files = [
                file.absolute()
                for file in sorted(files)
                if not (
                    file.name.startswith(".") or is_companion(file.name.lower()) or file.is_dir()
                )
            ]
        except OSError as error:
            raise unreadable(error) from None
        if not files:
            raise SourceError(problem)
        found += files
    return found


def name_below(root: Path, file: bytes) -> str:
    """Or the whole path, if the file lies elsewhere. Ingested ids are made from this."""
    return os.fsdecode(file).removeprefix(os.path.join(root, ""))


def unreadable(error: OSError) -> SourceError:
    if error.filename is None:
        return SourceError(f"can't read the data: {error}")
    return SourceError(f"can't read {error.filename}: {error.strerror}")


def for_each(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """On several threads, because storage is slow to answer. The first item's error wins."""
    pool = ThreadPoolExecutor(_THREADS, "headrace")
    try:
        results = list(pool.map(function, items))
    except BaseException as error:
        pool.shutdown(wait=False, cancel_futures=True)
        if isinstance(error, OSError):
            raise unreadable(error) from None
        raise
    pool.shutdown()
    return results


def described(files: Sequence[Path]) -> str:
    return repr(str(files[0])) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
