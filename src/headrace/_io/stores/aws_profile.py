"""Takes credentials, the region and the endpoint from `~/.aws`, through botocore."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from ..._checks import import_extra
from ..._errors import SourceError
from ..retry import TransientError

REGION_VARIABLES = ("AWS_REGION", "AWS_DEFAULT_REGION")
ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
# obstore asks the machine itself, and the others are files of tools that have long been replaced.
_OTHER_PROVIDERS = ("env", "container-role", "iam-role", "ec2-credentials-file", "boto-config")
_ASKING_SECONDS = 30.0  # botocore renews credentials ten minutes or more before they expire


def first_set(*variables: str) -> str:
    return next(filter(None, map(os.environ.get, variables)), "")


def skips_signature(url: str) -> bool:
    variable = "AWS_SKIP_SIGNATURE" if url.startswith("s3") else "GOOGLE_SKIP_SIGNATURE"
    return first_set(variable).lower() in ("1", "true", "on", "yes", "y")


def find_profile() -> "Profile | None":
    """The profile that is named. Else the default one, unless the environment has a login."""
    has_login = skips_signature("s3://") or bool(first_set("AWS_ACCESS_KEY_ID"))
    if name := first_set("AWS_PROFILE", "AWS_DEFAULT_PROFILE"):
        return Profile(name, signs=not has_login)
    if has_login or first_set("AWS_WEB_IDENTITY_TOKEN_FILE"):
        return None
    return Profile(None, signs=True) if any(map(os.path.isfile, _paths())) else None


def _paths() -> list[str]:
    return [os.path.expanduser(os.environ.get(name, usual)) for name, usual in _FILES.items()]


class Profile:
    """Calling it gives current credentials, so it is a credential provider for obstore."""

    refresh_threshold = timedelta(0)  # obstore asks again when `expires_at` is this near

    def __init__(self, name: str | None, *, signs: bool) -> None:
        self._name = name or "default"
        botocore = import_extra("botocore.session", "an AWS profile", '"headrace[cloud]"')
        # Left to read AWS_PROFILE itself, botocore would take an empty one for a name.
        session = botocore.Session({"profile": (None, None, None, None)}, profile=name)
        self.failure: Exception | None = None  # of the last call; obstore keeps only its text
        with self._translating():
            own = session.get_scoped_config()
            services = session.full_config.get("services", {}).get(own.get("services"), {})
            resolver = session.get_component("credential_provider")
            for provider in _OTHER_PROVIDERS:
                resolver.remove(provider)
            self._credentials = session.get_credentials() if signs else None
        self.signs = self._credentials is not None
        endpoint = services.get("s3", {}).get("endpoint_url") or own.get("endpoint_url")
        ignores = first_set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS") or own.get(
            "ignore_configured_endpoint_urls", ""
        )
        self.settings: dict[str, str] = {}  # those that the environment leaves open
        if own.get("region") and not first_set(*REGION_VARIABLES):
            self.settings["region"] = own["region"]
        if endpoint and ignores.lower() != "true" and not first_set(*ENDPOINT_VARIABLES):
            self.settings["endpoint"] = endpoint

    def __call__(self) -> dict[str, Any]:
        try:
            with self._translating():
                keys = self._credentials.get_frozen_credentials()  # type: ignore[union-attr]
        except (SourceError, TransientError) as error:
            self.failure = type(error)(str(error))  # without the traceback, which refers to self
            raise
        self.failure = None
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + timedelta(seconds=_ASKING_SECONDS),
        }

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        from botocore import exceptions

        subject = f"the AWS profile {self._name!r}"
        try:
            yield
        except exceptions.ProfileNotFound:
            raise SourceError(
                f"{subject}, which AWS_PROFILE names, is not in {' or '.join(_paths())}"
            ) from None
        except (exceptions.SSOError, exceptions.TokenRetrievalError) as error:
            raise self._login_needed(error) from None
        except Exception as error:  # a credential_process may cause any kind
            problem = f"{subject} gives no credentials: {error}"
            is_passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
            if isinstance(error, exceptions.ClientError):
                status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
                is_passing = status == 429 or status >= 500
                if error.operation_name == "CreateToken" and not is_passing:
                    raise self._login_needed(error) from None
            raise (TransientError if is_passing else SourceError)(problem) from None

    def _login_needed(self, error: Exception) -> SourceError:
        return SourceError(
            f"the AWS profile {self._name!r} has no valid SSO login: run "
            f"`aws sso login --profile {self._name}` ({error})"
        )
