import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from ..._errors import Error, SourceError
from ..._sampling.ranks import find_shard
from ..._sources.cassandra.settings import UNVERIFIED
from ..._sources.csv.source import CSV
from ..._sources.field import Field
from ..._sources.source import BuiltinSource
from ..opening import KEY_PASSWORD, PASSWORD, Data, Kind, Options, ask_password, open_source
from ..terminal import progress_bar
from . import ingest as write_table


def _option(text: str, panel: str | None = None) -> Any:
    return typer.Option(help=text, rich_help_panel=panel)


def _server(text: str) -> Any:
    return _option(text, "Connection")


def ingest(
    path: Data,
    to: Annotated[str, _option("The data table, as keyspace.table.")],
    metadata: Annotated[str | None, _option("By default, the table's name + _metadata.")] = None,
    split: Annotated[str | None, _option("A name such as train, for the metadata.")] = None,
    label: Annotated[list[str] | None, _option("The label's field; repeat to stack.")] = None,
    kind: Kind = None,
    option: Options = None,
    shard: Annotated[tuple[int, int] | None, _option("Rank and world; by default found.")] = None,
    host: Annotated[list[str] | None, _server("By default 127.0.0.1; may be repeated.")] = None,
    port: Annotated[int, _server("The port.")] = 9042,
    username: Annotated[str | None, _server(f"The password is asked, or {PASSWORD}.")] = None,
    tls: Annotated[bool, _server("Implied by the next five.")] = False,
    unverified_tls: Annotated[
        bool, _server("Check no name in the certificate, and without --ca-file nothing.")
    ] = False,
    ca_file: Annotated[Path | None, _server("The CA's certificate.")] = None,
    cert_file: Annotated[Path | None, _server("The client's certificate.")] = None,
    key_file: Annotated[Path | None, _server(f"Its password is {KEY_PASSWORD}.")] = None,
    server_name: Annotated[str | None, _server("The name in the nodes' certificates.")] = None,
    cloud_bundle: Annotated[Path | None, _server("A secure connect bundle.")] = None,
    consistency: Annotated[str, _server("Of the writes.")] = "LOCAL_QUORUM",
    local_dc: Annotated[str | None, _server("The data centre to write through.")] = None,
    timeout: Annotated[float, _server("Seconds for one request.")] = 20,
) -> None:
    """Copy images into Cassandra. Running it again adds no duplicates."""
    password = None if username is None else ask_password()
    connection: dict[str, Any] = {
        **{"hosts": ",".join(host or ["127.0.0.1"]), "port": port, "cloud_bundle": cloud_bundle},
        **{"username": username, "password": password, "server_name": server_name},
        **{"tls": UNVERIFIED if unverified_tls else tls},
        **{"ca_file": ca_file, "cert_file": cert_file, "key_file": key_file},
        **{"key_password": os.environ.get(KEY_PASSWORD) if cert_file else None},
        **{"consistency": consistency, "local_dc": local_dc, "timeout": timeout},
    }
    samples = _open(path, kind, option, label)
    with _advice_as_options(), progress_bar() as progress:
        bar = progress.add_task("Copying", total=None)
        errors = write_table(
            samples,
            to,
            metadata=metadata,
            split=split,
            label=label,
            shard=shard,
            on_error="skip",
            progress=lambda done, total: progress.update(bar, completed=done, total=total),
            **connection,
        )
    rank, world = shard or find_shard()
    share = f", as rank {rank} of {world}" * (world > 1)
    print(f"Copied {int(progress.tasks[0].completed) - len(errors):,} samples to {to}{share}.")
    if errors:
        raise Error(f"{len(errors):,} could not be copied, and are named above")


@contextlib.contextmanager
def _advice_as_options() -> Iterator[None]:
    """Rewrites the `hr.ingest` arguments in connection errors as command-line options."""
    try:
        yield
    except SourceError as error:
        text = str(error).replace(f'tls="{UNVERIFIED}"', "--unverified-tls")
        names = r"\b(tls|ca_file|server_name)="
        raise SourceError(re.sub(names, lambda m: f"--{m[1].replace('_', '-')}", text)) from None


def _open(path: str, kind: Kind, options: Options, labels: list[str] | None) -> BuiltinSource:
    """Opens the source. If a manifest's only label column holds names, they become classes."""
    source = open_source(path, kind, options, csv_fields=labels)
    if isinstance(source, CSV):
        columns = source._empty_fields()
        names = labels or (["label"] if "label" in columns else list(columns))
        if len(names) == 1 and isinstance(columns.get(names[0]), list):
            fields = {name: Field(classes=name in names) for name in columns}
            return open_source(path, kind, options, csv_fields=fields)
    return source
