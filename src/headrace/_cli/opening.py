"""Opens whatever the user names, as the right kind of source."""

import json
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, get_args
from urllib.parse import unquote, urlsplit

import typer

from .._errors import Error, SourceError
from .._sources.cassandra.source import Cassandra
from .._sources.clips.source import ArrowClips
from .._sources.coco.source import COCO
from .._sources.csv.source import CSV
from .._sources.field import Field, Fields
from .._sources.folder import Folder
from .._sources.source import BuiltinSource
from .._sources.tables.source import Arrow, Parquet
from .._sources.tfrecord.source import TFRecord
from .._sources.webdataset.source import WebDataset
from .kinds import KindName, kind_of

PASSWORD, KEY_PASSWORD = "HEADRACE_CASSANDRA_PASSWORD", "HEADRACE_CASSANDRA_KEY_PASSWORD"

_JSON_OPTIONS = {
    *("image", "fields", "classes", "extensions", "header", "length", "hop"),
    *("split", "where", "tls", "timeout", "retry_seconds", "read_ahead_bytes"),
}

_AS_OPTION = "\nHere, an argument is given as -o name=value."
_AS_JSON = """ A Field is JSON: -o 'fields={"label": {"key": "name", "classes": true}}'"""

Data = Annotated[
    str,
    typer.Argument(
        help="A folder, file, pattern or URL, or cassandra://[user@]host[:port]/keyspace.table."
    ),
]
Kind = Annotated[
    KindName | None, typer.Option(help=f"One of {', '.join(get_args(KindName))}; by default found.")
]
Options = Annotated[
    list[str] | None,
    typer.Option("--option", "-o", help="An argument of the source, as in -o root=images."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]


def open_source(
    path: str, kind: Kind, options: Options, csv_fields: Fields = None
) -> BuiltinSource:
    makers: dict[KindName, Callable[..., BuiltinSource]] = {
        **{"folder": Folder, "csv": partial(CSV, fields=csv_fields), "coco": _coco},
        **{"tfrecord": TFRecord, "webdataset": WebDataset},
        **{"arrow": Arrow, "parquet": Parquet, "clips": ArrowClips, "cassandra": _cassandra},
    }
    try:
        return makers[kind or kind_of(path)](path, **dict(map(_argument, options or ())))
    except (SourceError, ValueError, TypeError) as error:
        hint = _AS_OPTION * ("=" in str(error)) + _AS_JSON * ("Field(" in str(error))
        raise Error(f"{error}".replace(".__init__()", "") + hint) from None


def _argument(option: str) -> tuple[str, Any]:
    name, equals, text = option.partition("=")
    if not equals:
        raise typer.BadParameter("must be name=value, an argument of the source", param_hint="-o")
    if name.endswith("password"):
        raise typer.BadParameter(f"set {PASSWORD} or {KEY_PASSWORD} instead", param_hint="-o")
    if name not in _JSON_OPTIONS:
        return name, "\t" if text == r"\t" else text
    try:
        value = json.loads({"True": "true", "False": "false"}.get(text, text))
    except ValueError:
        return name, text.split(",") if name in ("fields", "classes", "extensions") else text
    if name == "fields" and isinstance(value, dict):
        value = {key: Field(**own) if isinstance(own, dict) else own for key, own in value.items()}
    return name, value


def _coco(annotations: str, images: str = "", **arguments: Any) -> BuiltinSource:
    """Without images=, they lie as in COCO's own download, or else beside the file."""
    if not images and "://" in annotations:
        raise Error("name the folder of its images, as in -o images=s3://bucket/train2017")
    folder, split = Path(annotations).absolute().parent, Path(annotations).stem.rpartition("_")[2]
    usual = folder.parent / split, folder.parent / "images" / split, folder / "images", folder
    return COCO(images or next(filter(Path.is_dir, usual), folder), annotations, **arguments)


def _cassandra(address: str, **arguments: Any) -> BuiltinSource:
    parts = urlsplit(address if "://" in address else f"cassandra:///{address}")
    if parts.password:
        raise Error(f"others can read a command's arguments: put the password in {PASSWORD}")
    if username := arguments.get("username") or unquote(parts.username or ""):
        arguments |= {"username": username, "password": ask_password()}
    if "cert_file" in arguments:
        arguments["key_password"] = os.environ.get(KEY_PASSWORD)
    place: dict[str, Any] = {"hosts": [parts.hostname or "127.0.0.1"], "port": parts.port or 9042}
    return Cassandra(unquote(parts.path[1:]), **place | arguments)


def ask_password() -> str:
    return os.environ.get(PASSWORD) or str(typer.prompt("Password", hide_input=True, err=True))
