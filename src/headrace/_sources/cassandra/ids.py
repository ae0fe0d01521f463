"""Which rows make up a source. Ids are held as an (N, 16) array of bytes."""

import logging
import os
import pickle
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from ... import _checks as checks
from ..._errors import SourceError
from ..field import quoted
from ..parallel import unreadable
from .id_pickle import read_pickle
from .table import Table

if TYPE_CHECKING:
    from .client import Client

Ids: TypeAlias = NDArray[np.uint8]
GivenIds: TypeAlias = Iterable[UUID | str] | str | os.PathLike[str]

_log = logging.getLogger("headrace")

_UUID = re.compile(r"\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}\b", re.IGNORECASE)
_PIECE_OF_ONE = re.compile(r"[0-9a-f]{8}-|-[0-9a-f]{8}|[0-9a-f]{20}", re.IGNORECASE)
_NO_CONTENT = re.compile(r"[\s,;\"]*(#.*|\(\d+ rows\))?\s*", re.IGNORECASE)  # or cqlsh's count
_PAGE_ROWS, _PAGE_ROWS_WITH_BLOBS = 5000, 500  # the server reads even unselected blobs


def given_ids(given: GivenIds, split: int | None) -> Ids:
    if split is not None:
        split = checks.integer("split", split, 0)
    if isinstance(given, str | os.PathLike):
        return _from_file(checks.path("ids", given), split)
    if split is not None:
        raise ValueError("split= needs the plugin's pickle as ids=")
    if isinstance(given, set | frozenset | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"ids must be a list of UUIDs or a path, not {type(given).__name__}")
    return _packed(given)


def _packed(ids: Iterable[Any]) -> Ids:
    packed = bytearray()
    for number, given in enumerate(ids):
        try:
            if isinstance(given, bytes) and len(given) == 16:
                packed += given
            else:
                packed += (given if isinstance(given, UUID) else UUID(str.strip(given))).bytes
        except (TypeError, ValueError):
            raise ValueError(f"ids must be UUIDs, but number {number} is {given!r}") from None
    return np.frombuffer(packed, np.uint8).reshape(-1, 16)


def _from_file(path: Path, split: int | None) -> Ids:
    try:
        with path.open("rb") as file:
            is_pickle = file.read(1) == pickle.PROTO
        if is_pickle:
            return _packed(read_pickle(path, split))
        if split is not None:
            raise SourceError(f"{path} is no pickle, so it has no split={split}")
        return _from_text(path)
    except OSError as error:
        raise unreadable(error) from None
    except UnicodeError as error:
        raise SourceError(f"{path} is neither a pickle nor UTF-8 text: {error}") from None
    except ValueError as error:
        raise SourceError(f"{path}: {error}") from None


def _from_text(path: Path) -> Ids:
    """One id a line, alone or among other columns, below any title or header."""
    ids: list[str] = []
    for number, line in enumerate(path.read_text("utf-8-sig").split("\n"), 1):
        if _NO_CONTENT.fullmatch(line):
            continue
        found = _UUID.findall(line)
        if len(found) > 1 or (not found and (ids or _PIECE_OF_ONE.search(line))):
            raise SourceError(f"{path}, line {number}: {line[:80]!r} is not one UUID")
        ids += found
    if not ids:
        raise SourceError(f"{path} has no UUID")
    return _packed(ids)


def found_ids(client: "Client", table: Table, where: Mapping[str, Any]) -> Ids:
    """The matching ids, sorted. Filtering in the client needs no index, and no page times out."""
    columns = list(map(table.column, where))
    wanted = [_alternatives(value) for value in where.values()]
    unseen = [list(values) for values in wanted]
    rows = _PAGE_ROWS_WITH_BLOBS if "blob" in table.types.values() else _PAGE_ROWS
    ids, examples = [], set[str]()
    for key, *values in client.scan(table.select([table.key, *columns]), rows):
        if all(map(list.__contains__, wanted, values)):
            ids.append(key.bytes)
            for left, value in zip(unseen, values, strict=True):
                if value in left:
                    left.remove(value)
        elif len(examples) < 10:
            examples.add(", ".join(map(repr, values)))
    if examples and not ids:
        has = "; ".join(sorted(examples))
        raise SourceError(
            f"{table}: no row fits where={where!r}; in {quoted(columns)}, rows have {has}"
        )
    for column, left in zip(columns, unseen, strict=True):
        if left:
            _log.warning("%s: no row that was kept has %s in %r", table, quoted(left), column)
    return _packed(sorted(ids))


def _alternatives(given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    is_lone = isinstance(given, str | bytes) or not isinstance(given, Iterable)
    return [given] if is_lone else list(given)
