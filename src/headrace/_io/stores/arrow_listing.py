"""Lists a bucket with PyArrow, which unlike obstore accepts any key. It returns no ETags."""

import os
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from ..._errors import SourceError
from ..retry import TransientError
from .aws_profile import ENDPOINT_VARIABLES, REGION_VARIABLES, Profile, first_set, skips_signature
from .reply import CONNECT_SECONDS, SILENT_SECONDS

_REFUSALS = ("ACCESS_DENIED", "PERMISSION_DENIED", "UNAUTHENTICATED")


def list_with_pyarrow(
    folder: str, profile: Profile | None, *, deep: bool, reason: str
) -> tuple[list[str], list[str]]:
    """The names of the objects and subfolders in `folder`. `reason` says why obstore failed."""
    from pyarrow import fs  # slow to import

    scheme, _, base = folder.partition("://")
    try:
        system = _s3(profile) if scheme == "s3" else _gcs()
        found = system.get_file_info(fs.FileSelector(base, allow_not_found=True, recursive=deep))
    except (ImportError, OSError, ValueError) as error:
        problem = f"{reason}. Listing past it failed: {error}"
        if isinstance(error, OSError) and not any(word in str(error) for word in _REFUSALS):
            raise TransientError(problem) from None
        raise SourceError(f"can't list {folder}: {problem}") from None
    objects, folders = (
        [entry.path[len(base) + 1 :] for entry in found if entry.type == kind]
        for kind in (fs.FileType.File, fs.FileType.Directory)
    )
    return objects, folders


def _s3(profile: Profile | None) -> Any:
    """An S3 file system set up as obstore is. Without a profile, PyArrow finds the keys itself."""
    from pyarrow.fs import S3FileSystem

    settings, keys = (
        profile.settings if profile else {},
        profile() if profile and profile.signs else {},
    )
    return S3FileSystem(
        access_key=keys.get("access_key_id"),
        secret_key=keys.get("secret_access_key"),
        session_token=keys.get("token"),
        anonymous=skips_signature("s3://"),
        region=settings.get("region") or first_set(*REGION_VARIABLES) or "us-east-1",
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENT_SECONDS,
        **_endpoint(settings.get("endpoint") or first_set(*ENDPOINT_VARIABLES)),
    )


def _gcs() -> Any:
    from pyarrow.fs import GcsFileSystem

    if any(name.startswith("GOOGLE_SERVICE_ACCOUNT") for name in os.environ):
        raise ValueError("PyArrow takes a service account only as GOOGLE_APPLICATION_CREDENTIALS")
    return GcsFileSystem(
        anonymous=skips_signature("gs://"),
        retry_time_limit=timedelta(seconds=CONNECT_SECONDS),
        **_endpoint(first_set("GOOGLE_BASE_URL")),
    )


def _endpoint(url: str) -> dict[str, str]:
    parts = urlsplit(url)
    address = parts.netloc + parts.path.rstrip("/")
    return {"scheme": parts.scheme, "endpoint_override": address} if url else {}
