"""A server that wants a login, TLS and a client's certificate."""

import http.server
import json
import logging
import ssl
import threading
import traceback
import zipfile

import pytest
import trustme
from cassandra.auth import PlainTextAuthProvider
from cryptography.hazmat.primitives import serialization

import headrace as hr

from cassandra_server import HOST, Server
from cassandra_tables import Database, require_java
from support import run_python, wait_for

PASSWORD = "open-sesame-4711"


def private_key(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = password and serialization.BestAvailableEncryption(password.encode())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(pem, form, lock or serialization.NoEncryption())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The server's certificate names "localhost", and no address."""
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA(key_type=trustme.KeyType.RSA)
    server, client = (
        authority.issue_cert(name, key_type=trustme.KeyType.RSA) for name in ("localhost", "client")
    )
    for name, content in {
        "ca.crt": authority.cert_pem.bytes(),
        "stranger.crt": trustme.CA().cert_pem.bytes(),
        "server.pem": private_key(server) + server.cert_chain_pems[0].bytes(),
        "cert": client.cert_chain_pems[0].bytes(),
        "key": private_key(client),
        "locked": private_key(client, PASSWORD),
    }.items():
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture(scope="module")
def secure(files, tmp_path_factory):
    """The arguments that open its table."""
    require_java()
    encryption = {
        "enabled": True,
        "optional": False,
        "require_client_auth": True,
        "ssl_context_factory": {
            "class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"
        },
        "keystore": str(files / "server.pem"),
        "truststore": str(files / "ca.crt"),
    }
    settings = {"authenticator": "PasswordAuthenticator", "client_encryption_options": encryption}
    with Server(tmp_path_factory.mktemp("secure"), **settings) as server:
        log = server.folder / "log"
        assert wait_for(lambda: "Created default superuser" in log.read_text(), 120)
        context = ssl.create_default_context(cafile=files / "ca.crt")
        context.load_cert_chain(files / "cert", files / "key")
        database = Database(
            server,
            auth_provider=PlainTextAuthProvider("cassandra", "cassandra"),
            ssl_context=context,
            ssl_options={"server_hostname": "localhost"},
        )
        database.session.execute(f"CREATE ROLE ann WITH PASSWORD = '{PASSWORD}' AND LOGIN = true")
        table = database.table({"data": "blob"}, [(bytes([n]) * 300_000,) for n in range(20)])
        database.cluster.shutdown()
        yield {
            **{"table": table, "hosts": ["localhost"], "port": server.port},
            **{"username": "ann", "password": PASSWORD, "ca_file": files / "ca.crt"},
            **{"cert_file": files / "cert", "key_file": files / "locked", "key_password": PASSWORD},
        }


def assert_reads(source):
    images = [image for batch in hr.Loader(source, batch_size=7) for image in batch["image"]]
    assert images == [bytes([n]) * 300_000 for n in range(20)]


def test_login_and_tls_show_no_password(secure, caplog):
    caplog.set_level(logging.DEBUG)
    assert_reads(source := hr.Cassandra(**secure))
    loader = hr.Loader(source, batch_size=1)
    shown = (
        repr(source),
        repr(vars(source)),
        loader.explain(),
        str(loader.state_dict()),
        caplog.text,
    )
    assert PASSWORD not in "".join(shown)


def test_the_name_in_the_certificate_can_be_given(secure):
    assert_reads(hr.Cassandra(**secure | {"hosts": [HOST], "server_name": "localhost"}))


NO_CERTIFICATE = dict.fromkeys(["cert_file", "key_file", "key_password"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": PASSWORD + "x"}, "password are incorrect"),
        ({"username": None, "password": None}, "wants a username and a password"),
        ({"hosts": [HOST]}, "IP address mismatch"),
        ({"server_name": "other"}, "Hostname mismatch"),
        ({"ca_file": "stranger.crt"}, "certificate verify failed"),
        ({"ca_file": "nowhere"}, "can't load the ca_file"),
        ({"key_password": None}, "check key_file and key_password"),
        (NO_CERTIFICATE, "(?i)certificate.required|bad.certificate|wants a cert_file"),
        (NO_CERTIFICATE | {"ca_file": None}, "check tls="),
    ],
)
def test_refusals(change, message, secure, files, caplog, monkeypatch):
    monkeypatch.chdir(files)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(hr.SourceError, match=message) as raised:
        hr.Cassandra(**secure | change)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value)) + caplog.text


def test_a_cloud_bundle(secure, files, tmp_path, monkeypatch):
    """The bundle names a metadata service, which names the real server as the cluster's proxy."""
    monkeypatch.setenv("no_proxy", "*")
    contact = {"local_dc": "datacenter1", "sni_proxy_address": f"{HOST}:{secure['port']}"}
    answer = json.dumps({"contact_info": contact | {"contact_points": ["node"]}}).encode()

    class Metadata(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(files / "server.pem")
    with http.server.HTTPServer((HOST, 0), Metadata) as service:
        service.socket = context.wrap_socket(service.socket, server_side=True)
        threading.Thread(target=service.handle_request, daemon=True).start()
        with zipfile.ZipFile(tmp_path / "bundle.zip", "w") as bundle:
            bundle.writestr("config.json", json.dumps({"host": HOST, "port": service.server_port}))
            for name in ("ca.crt", "cert", "key"):
                bundle.write(files / name, name)
        login = {name: secure[name] for name in ("table", "username", "password")}
        assert_reads(hr.Cassandra(**login, cloud_bundle=tmp_path / "bundle.zip"))


def test_the_command_line(secure, files, photos, monkeypatch):
    monkeypatch.setenv("HEADRACE_CASSANDRA_PASSWORD", PASSWORD)
    options = "--host", "localhost", "--port", secure["port"], "--username", "ann"
    options += "--ca-file", "ca.crt", "--cert-file", "cert", "--key-file", "key"
    run_python("-m", "headrace", "ingest", photos, "--to", "test.copy", *options, cwd=files)
    assert len(hr.Cassandra(**secure | {"table": "test.copy"})) == 23
