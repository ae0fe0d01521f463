"""Logins from ~/.aws. The S3 server is real, and a web server stands in for AWS's SSO portal."""

import hashlib
import json
import os
import pickle
import time
from datetime import UTC, datetime, timedelta

import pytest

import headrace as hr
from headrace._io.stores import aws_profile, failures

from bucket import forget_cloud_settings
from s3_server import KEY, SECRET
from support import wait_for

KEYS = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
WRONG_KEYS = KEYS.replace(SECRET, "wrong")
START_URL = "https://sso.invalid/start"
SSO = f"""sso_session = work
sso_account_id = 123456789012
sso_role_name = reader
[sso-session work]
sso_start_url = {START_URL}
sso_region = us-east-1
"""


class Home:
    """A user's folder, and an environment that has no login, region or endpoint."""

    def __init__(self, bucket, web, folder, monkeypatch):
        self.url = bucket.put({"a/0.jpg": b"zero", "b/1.jpg": b"one"})
        self.endpoint, self.folder = os.environ["AWS_ENDPOINT_URL"], folder / ".aws"
        self.setenv = monkeypatch.setenv
        forget_cloud_settings(monkeypatch)
        monkeypatch.delenv("AWS_CONFIG_FILE")
        monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
        self.setenv("HOME", str(folder))
        self.setenv("AWS_EC2_METADATA_DISABLED", "true")
        self.setenv("AWS_MAX_ATTEMPTS", "1")
        for service in "METADATA_ENDPOINT", "ENDPOINT_URL_SSO", "ENDPOINT_URL_SSO_OIDC":
            self.setenv(f"AWS_{service}", web.url)
        # botocore works this folder out when it is imported.
        cache = str(self.folder / "sso/cache")
        monkeypatch.setattr("botocore.credentials.SSOProvider._SSO_TOKEN_CACHE_DIR", cache)
        monkeypatch.setattr("botocore.tokens.SSOTokenProvider._SSO_TOKEN_CACHE_DIR", cache)

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def use_profile(self, settings, endpoint=None):
        place = f"region = eu-west-3\nendpoint_url = {endpoint or self.endpoint}\n"
        self.write("config", f"[profile lab]\n{place}{settings}")
        self.setenv("AWS_PROFILE", "lab")

    def log_in(self, hours):
        end = (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
        token = {"startUrl": START_URL, "accessToken": "dummy-token", "expiresAt": end}
        self.write(f"sso/cache/{hashlib.sha1(b'work').hexdigest()}.json", json.dumps(token))

    def assert_readable(self):
        """The server lets nobody list without a valid signature."""
        source = pickle.loads(pickle.dumps(hr.Folder(self.url)))
        assert hr.Loader(source, batch_size=2).peek()["image"] == [b"zero", b"one"]


@pytest.fixture
def home(bucket, web, tmp_path, monkeypatch):
    return Home(bucket, web, tmp_path, monkeypatch)


def signers(web):
    """The key and the region of each request."""
    scopes = (r.headers["Authorization"].split("Credential=")[1].split("/") for r in web.requests)
    return [(scope[0], scope[2]) for scope in scopes]


def role_credentials(request):
    if request.headers["x-amz-sso_bearer_token"] != "dummy-token":
        return 403
    end = int(time.time() + 3600) * 1000
    keys = {"accessKeyId": KEY, "secretAccessKey": SECRET, "sessionToken": "", "expiration": end}
    return 200, {}, json.dumps({"roleCredentials": keys}).encode()


@pytest.fixture
def one_image(web, tmp_path):
    web.files["b/0.jpg"] = b"zero"
    (tmp_path / "list.csv").write_text("image\ns3://b/0.jpg\n")
    return lambda: hr.CSV(tmp_path / "list.csv")


@pytest.mark.parametrize("variable", [None, ""])
def test_the_default_profile(variable, home):
    home.write("credentials", f"[default]\n{KEYS}")
    services = f"[services own]\ns3 =\n  endpoint_url = {home.endpoint}\n"
    home.write("config", f"[default]\nservices = own\n{services}")
    if variable is not None:
        home.setenv("AWS_PROFILE", variable)
    home.assert_readable()


def test_a_named_profile_in_a_file_of_ones_own(home):
    path = home.write("elsewhere", f"[default]\n{WRONG_KEYS}[lab]\n{KEYS}")
    home.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    home.use_profile("")
    home.assert_readable()
    path.write_text(f"[default]\n{KEYS}[lab]\n{WRONG_KEYS}")
    with pytest.raises(hr.SourceError, match="403"):
        hr.Folder(home.url)


def test_the_environment_comes_first(home, web, web_servers, one_image):
    home.use_profile(KEYS, web.url)
    assert one_image()[0]["image"] == b"zero"
    assert set(signers(web)) == {(KEY, "eu-west-3")}

    (other := web_servers()).files = web.files
    given = {"ACCESS_KEY_ID": "k", "SECRET_ACCESS_KEY": "s", "DEFAULT_REGION": "us-west-2"}
    for name, value in (given | {"ENDPOINT_URL": other.url}).items():
        home.setenv(f"AWS_{name}", value)
    assert one_image()[0]["image"] == b"zero"
    assert set(signers(other)) == {("k", "us-west-2")}


def test_a_public_bucket_needs_no_login(home, web, one_image):
    home.use_profile(SSO, web.url)
    home.setenv("AWS_SKIP_SIGNATURE", "true")
    assert one_image()[0]["image"] == b"zero"
    assert {request.headers["Authorization"] for request in web.requests} == {None}


def test_keys_in_the_environment_leave_the_default_profile_unread(home, bucket):
    home.write("config", "no valid file")
    bucket.reach_by(bucket.port)
    home.assert_readable()


def test_a_profile_without_keys_leaves_them_to_the_machine(home, web, monkeypatch):
    monkeypatch.setattr(failures, "RETRY_SECONDS", 0)
    home.use_profile("")
    with pytest.raises(hr.SourceError, match="the machine gives no credentials: set AWS_PROFILE"):
        hr.Folder(home.url)


def test_what_is_wrong_with_a_profile_is_named(home):
    home.use_profile("aws_access_key_id = only\n")
    with pytest.raises(hr.SourceError, match=r"'lab' gives no credentials.*aws_secret_access_key"):
        hr.Folder(home.url)
    home.setenv("AWS_PROFILE", "lap")
    with pytest.raises(hr.SourceError, match=r"s3://.*'lap', which AWS_PROFILE.*\.aws/config"):
        hr.Folder(home.url)
    home.write("config", "no valid file")
    with pytest.raises(hr.SourceError, match=r"parse.*\.aws/config"):
        hr.Folder(home.url)


def test_credentials_from_a_process_are_renewed(home, web, one_image, monkeypatch):
    def issue(key):
        end = (datetime.now(UTC) + timedelta(minutes=5)).isoformat()
        keys = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "s", "Expiration": end}
        return home.write("issued", json.dumps(keys))

    def signer_becomes(key):
        return source[0]["image"] == b"zero" and signers(web)[-1][0] == key

    monkeypatch.setattr(aws_profile, "_ASKING_SECONDS", 0)
    home.use_profile(f"credential_process = cat {issue('first')}\n", web.url)
    source = one_image()
    assert signer_becomes("first")
    path = issue("second")
    assert wait_for(lambda: signer_becomes("second"))
    path.unlink()
    with pytest.raises(hr.SourceError, match=r"'lab' gives no credentials.*No such file"):
        wait_for(lambda: not list(hr.Loader(source, batch_size=1, on_error="skip")))
    issue("third")
    assert signer_becomes("third")


def test_sso_through_an_outage_of_its_portal(home, web):
    home.use_profile(SSO)
    home.log_in(hours=1)
    web.fault = lambda request: 503 if len(web.requests) == 1 else role_credentials(request)
    home.assert_readable()
    assert "role_name=reader" in web.targets[-1]


@pytest.mark.parametrize("login", ["none", "expired", "revoked"])
def test_sso_without_a_valid_login(login, home, web):
    home.use_profile(SSO)
    if login != "none":
        home.log_in(hours=-1 if login == "expired" else 1)
    web.fault = lambda request: (401, {"x-amzn-ErrorType": "UnauthorizedException"}, b"{}")
    with pytest.raises(hr.SourceError, match=r"s3://.*run `aws sso login --profile lab`"):
        hr.Folder(home.url)


def test_pyarrow_lists_with_the_profile_too(home, web):
    keys = "a/0.jpg", "logs//x.txt"
    home.use_profile(KEYS, web.url)
    entry = "<Size>1</Size><LastModified>2020-01-01T00:00:00Z</LastModified>"
    entries = "".join(f"<Contents><Key>{key}</Key>{entry}</Contents>" for key in keys)
    web.fault = lambda request: (
        200,
        {},
        f"<ListBucketResult>{entries}</ListBucketResult>".encode(),
    )
    assert len(hr.Folder("s3://b")) == 1
    assert any("aws-sdk-cpp" in request.headers["User-Agent"] for request in web.requests)
    assert set(signers(web)) == {(KEY, "eu-west-3")}
