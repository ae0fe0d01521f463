"""How to reach a cluster."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeAlias

from ... import _checks as checks

File: TypeAlias = str | os.PathLike[str] | None

UNVERIFIED = "unverified"

_CONSISTENCIES = (
    "LOCAL_ONE",
    "ONE",
    "TWO",
    "THREE",
    "LOCAL_QUORUM",
    "QUORUM",
    "EACH_QUORUM",
    "ALL",
)
_FILES = ("ca_file", "cert_file", "key_file", "cloud_bundle")


@dataclass(frozen=True, kw_only=True)
class Settings:
    hosts: Iterable[str] = ("127.0.0.1",)
    port: int = 9042
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: bool | Literal["unverified"] = False
    ca_file: File = None
    cert_file: File = None
    key_file: File = None
    key_password: str | None = field(default=None, repr=False)
    server_name: str | None = None
    cloud_bundle: File = None
    consistency: str = "LOCAL_ONE"
    local_dc: str | None = None
    timeout: float = 20
    retry_seconds: float = 120

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Settings":
        known = [setting.name for setting in fields(cls)]
        for name in given.keys() - known:
            raise TypeError(f"no argument {name!r}; the connection's are {', '.join(known)}")
        return cls(**given)

    def __post_init__(self) -> None:
        for name in ("username", "password", "key_password", "server_name", "local_dc"):
            if not isinstance(value := getattr(self, name), str | None):
                raise TypeError(f"{name} must be text, not {type(value).__name__}")
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password must be given together")
        if (self.key_file or self.key_password) and not self.cert_file:
            raise ValueError("key_file and key_password need a cert_file")
        if self.tls == UNVERIFIED and self.server_name:
            raise ValueError(f'tls="{UNVERIFIED}" checks no name, so it takes no server_name')
        implied = bool(self.ca_file or self.cert_file or self.server_name)
        checked: dict[str, Any] = {
            "hosts": _host_names(self.hosts),
            "port": checks.integer("port", self.port, 1, 65535),
            "tls": _checked_tls(self.tls) or implied,
            "consistency": checks.choice(
                "consistency", str(self.consistency).upper(), _CONSISTENCIES
            ),
        }
        for name in _FILES:
            if getattr(self, name) is not None:
                checked[name] = checks.path(name, getattr(self, name))
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if checks.real("timeout", self.timeout) <= 0:
            raise ValueError(f"timeout must be above 0 seconds, not {self.timeout!r}")
        if checks.real("retry_seconds", self.retry_seconds) < 0:
            raise ValueError(f"retry_seconds must be 0 or more, not {self.retry_seconds!r}")
        if self.cloud_bundle and (self.tls or self.hosts != Settings.hosts):
            raise ValueError("a cloud_bundle has its own hosts and certificates: give no others")

    @property
    def connect_seconds(self) -> float:
        return min(self.timeout, 5)

    @property
    def address(self) -> str:
        return str(self.cloud_bundle or ", ".join(f"{host}:{self.port}" for host in self.hosts))


def _checked_tls(given: Any) -> bool | str:
    if isinstance(given, str) and given == UNVERIFIED:
        return given
    try:
        return checks.flag("tls", given)
    except TypeError:
        raise TypeError(f'tls must be True, False or "{UNVERIFIED}", not {given!r}') from None


def _host_names(given: Any) -> tuple[str, ...]:
    hosts = given.split(",") if isinstance(given, str) else given
    hosts = list(hosts) if isinstance(hosts, Iterable) else []
    if not hosts or not all(isinstance(host, str) and host.strip() for host in hosts):
        raise TypeError(f"hosts must be a list of names or addresses, not {given!r}")
    if any("@" in host or "/" in host or host.count(":") == 1 for host in hosts):
        raise ValueError("hosts takes bare names or addresses: give port= and a login apart")
    return tuple(host.strip() for host in hosts)
