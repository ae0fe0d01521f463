"""Tells from obstore's errors whether to retry, to skip a sample or to give up."""

import re

from ..._errors import SourceError
from ..retry import TransientError
from .reply import RefusedError, error_for

_STATUS = re.compile(r"status code: (\d{3})")
_EXPLANATION = re.compile(r"<(?:Code|Message)>([^<]*)")  # the rest may repeat a session's token
_WRONG_REGION = re.compile(
    r"incorrectly configured region|PermanentRedirect|IllegalLocationConstraint|the region \S+ is"
)
_WRONG_LOGIN = re.compile(
    r"<Code>(?:ExpiredToken|InvalidToken|TokenRefreshRequired|InvalidAccessKeyId"
    r"|SignatureDoesNotMatch|RequestTimeTooSkewed)<"
)
_UNUSABLE_REPLY = re.compile(r"Header missing|non-partial response|InvalidCertificate")
_ASKING_THE_MACHINE = re.compile(r"/latest/(?:api|meta-data)/|/computeMetadata/")


class OddKeyError(RefusedError):
    """obstore takes no key with an empty segment or a control character."""

    def __init__(self, key: str) -> None:
        super().__init__(
            f"the key {key!r} has an empty part, a dot as a part or a control character: rename it"
        )
        self.key = key


class NoLengthError(Exception):
    """obstore takes no chunked reply, such as a proxy in front of a store may give."""


def summary(error: Exception) -> str:
    return str(error).partition("\n\nDebug source")[0]


def translated(url: str, error: Exception) -> Exception:
    """Turns obstore's error into ours. Most of its failures differ only in their text."""
    text = summary(error)
    explanation = ": ".join(_EXPLANATION.findall(text))
    status = _STATUS.search(text)
    cause = error_for(int(status[1]), explanation) if status else None
    if _WRONG_REGION.search(text):
        return SourceError(
            f"can't read {url}: its bucket is in another region: set AWS_REGION to that one"
            + (f" ({explanation})" if explanation else "")
        )
    if _WRONG_LOGIN.search(text):
        return SourceError(f"can't read {url}: {cause}")
    if _ASKING_THE_MACHINE.search(text):
        cloud = "AWS" if url.startswith("s3") else "GOOGLE"
        login = (
            "AWS_PROFILE, or AWS_ACCESS_KEY_ID and its secret"
            if cloud == "AWS"
            else "GOOGLE_SERVICE_ACCOUNT"
        )
        return TransientError(
            f"the machine gives no credentials: set {login}, or for a public bucket "
            f"{cloud}_SKIP_SIGNATURE=true ({cause or text})"
        )
    if "Content-Length Header missing" in text:
        return NoLengthError()
    if cause:
        return TransientError(str(cause)) if explanation.startswith("RequestTimeout") else cause
    if odd := re.search(r'Path "(.*?)" contained|Error parsing Path "(.*?)"', text, re.DOTALL):
        return OddKeyError(odd[1] or odd[2])
    if unusable := _UNUSABLE_REPLY.search(str(error)):
        return SourceError(
            f"can't read {url}: {text}" + f" ({unusable[0]})" * (unusable[0] not in text)
        )
    return RefusedError(text) if isinstance(error, ValueError) else TransientError(text)
