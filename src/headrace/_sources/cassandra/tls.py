"""TLS for a cluster, and the name that each node's certificate must have.

Nodes announce each other by address, while their certificates usually have names. So a node that
was found that way passes with a certificate for its address, for one of the `hosts` (a shared or a
wildcard certificate), or for a name that resolves to its address.
"""

import contextlib
import socket
import ssl
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..._errors import SourceError
from .settings import UNVERIFIED, Settings


def make_context(settings: Settings, *, checks_names: bool = True) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file and str(settings.ca_file))
    except OSError as error:
        raise SourceError(f"can't load the ca_file {settings.ca_file}: {error}") from None
    context.check_hostname = checks_names and settings.tls != UNVERIFIED
    if settings.tls == UNVERIFIED and not settings.ca_file:
        context.verify_mode = ssl.CERT_NONE
    try:
        if settings.cert_file:  # without any password, OpenSSL would ask at the terminal
            context.load_cert_chain(
                settings.cert_file, settings.key_file, settings.key_password or ""
            )
    except OSError as error:
        raise SourceError(
            f"can't load the cert_file {settings.cert_file} with its key: check key_file and "
            f"key_password: {error}"
        ) from None
    return context


def explained(problem: str, settings: Settings) -> str:
    """Adds the remedies to the text of a failed check."""
    if "certificate verify failed" not in problem or settings.cloud_bundle:
        return problem
    if "mismatch" in problem:
        return (
            f"{problem}; pass the name in the certificate as server_name=, or "
            f'tls="{UNVERIFIED}" to accept any name'
        )
    return (
        f'{problem}; pass the server\'s CA as ca_file=, or tls="{UNVERIFIED}" without a ca_file to '
        "accept any certificate, as cassandra-dali-plugin does"
    )


def name_chooser(settings: Settings) -> Callable[[str, int], str] | None:
    """A function from a node's address and port to the name to check. None if settings fix it."""
    if settings.tls is not True or settings.server_name:
        return None
    return partial(_choose_name, settings, make_context(settings, checks_names=False))


def _choose_name(settings: Settings, context: ssl.SSLContext, address: str, port: int) -> str:
    """Picks the name to expect. The real connection's handshake then verifies it.

    `context` is only for fetching a certificate; no data is sent over it.
    """
    if address in settings.hosts:
        return address
    with (
        socket.create_connection((address, port), settings.connect_seconds) as plain,
        context.wrap_socket(plain) as secure,
    ):
        names = list(_names_in(secure.getpeercert() or {}))
    given = (
        host for host in settings.hosts if host.lower() in names or f"*.{_domain(host)}" in names
    )
    own = (
        name for name in names if _may_name_a_node(name, settings) and _resolves_to(name, address)
    )
    return address if address in names else next(given, None) or next(own, address)


def _may_name_a_node(name: str, settings: Settings) -> bool:
    """A public CA certifies anybody's domain, and its owner can point it at any address."""
    domains = filter(None, map(_domain, settings.hosts))
    return bool(settings.ca_file) or any(
        "." in domain and name.endswith(f".{domain}") for domain in domains
    )


def _names_in(certificate: dict[str, Any]) -> Iterator[str]:
    fields = [*certificate.get("subjectAltName", ())]
    fields += (field for part in certificate.get("subject", ()) for field in part)
    return (name.lower() for kind, name in fields if kind in ("DNS", "IP Address", "commonName"))


def _domain(host: str) -> str:
    return host.lower().partition(".")[2]


def _resolves_to(name: str, address: str) -> bool:
    with contextlib.suppress(OSError, UnicodeError):
        return any(found[4][0] == address for found in socket.getaddrinfo(name, None))
    return False
