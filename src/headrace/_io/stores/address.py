"""Parses URLs. A web URL may have a query, but in a bucket's URL "?" is part of the key."""

import re

SCHEMES = ("s3://", "gs://", "http://", "https://")

_ROOT = re.compile(r"(\w+://)([^/?#]*@)?([^/?#]*)")
_PATH = re.compile(r"[^?#]*")
_SIGNATURE = re.compile(r"(?<=[?&])X-(?:Amz|Goog)-[^&]*&?", re.IGNORECASE)


def is_url(text: object) -> bool:
    return isinstance(text, str) and text.startswith(SCHEMES)


def is_web(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def split_query(text: str) -> tuple[str, str]:
    """A web URL up to its query or fragment, and the rest. Any other text has no such rest."""
    end = match.end() if is_web(text) and (match := _PATH.match(text)) else len(text)
    return text[:end], text[end:]


def server_of(text: str) -> str:
    """The scheme with the host or bucket. It is empty for a path."""
    return match[1] + match[3] if (match := _ROOT.match(text)) else ""


def redacted(text: str) -> str:
    """For messages: a web URL without its login and query, which may let anybody read it."""
    if not is_web(text):
        return text
    path, query = split_query(text)
    return _ROOT.sub(r"\1\3", path, count=1) + "?..." * query.startswith("?")


def unsigned(text: str) -> str:
    """The URL without its S3 or Google signature, so that it is the same each time it is signed."""
    path, query = split_query(text)
    return path + _SIGNATURE.sub("", query)
