"""A server that wants a login, TLS and a client's certificate."""

import http.server
import json
import logging
import socket
import ssl
import threading
import traceback
import zipfile

import pytest
import trustme
from cassandra.auth import PlainTextAuthProvider
from cryptography.hazmat.primitives import serialization

import headrace as hr
from headrace._cli.opening import open_source
from headrace._sources.cassandra.settings import Settings
from headrace._sources.cassandra.tls import name_chooser

from cassandra_server import HOST, Server
from cassandra_tables import Database, require_java
from delaying_proxy import DelayingProxy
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
def secure_database(files, tmp_path_factory):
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
        yield database
        database.cluster.shutdown()


@pytest.fixture(scope="module")
def secure(secure_database, files):
    """The arguments that open a table."""
    table = secure_database.table({"data": "blob"}, [(bytes([n]) * 300_000,) for n in range(20)])
    return {
        **{"table": table, "hosts": ["localhost"], "port": secure_database.port},
        **{"username": "ann", "password": PASSWORD, "ca_file": files / "ca.crt"},
        **{"cert_file": files / "cert", "key_file": files / "locked", "key_password": PASSWORD},
    }


@pytest.fixture
def announce(secure_database):
    """Has the server tell of a second node at a port, which owns half of the rows."""
    execute, peer = secure_database.session.execute, "peer = '127.0.0.2' AND peer_port = 1"
    own = execute("SELECT tokens, schema_version FROM system.local").one()
    opposite = int(next(iter(own.tokens))) % 2**64 - 2**63
    yield lambda port: execute(
        f"UPDATE system.peers_v2 SET native_address = '{HOST}', native_port = {port}, "
        f"data_center = 'datacenter1', rack = 'rack1', host_id = uuid(), "
        f"tokens = {{'{opposite}'}}, schema_version = {own.schema_version} WHERE {peer}"
    )
    execute(f"DELETE FROM system.peers_v2 WHERE {peer}")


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


def test_a_node_that_is_announced_by_its_address_is_used(secure, announce):
    """Opening waits for one node only, which serves every row until this slow one is connected."""

    def has_served_a_row():
        assert_reads(source)
        return node.bytes_from_target > 300_000

    with DelayingProxy(secure["port"], round_trip=0.1) as node:
        announce(node.port)
        source = hr.Cassandra(**secure)
        assert wait_for(has_served_a_row)


def test_reads_follow_a_node_that_joins_and_leaves(secure, secure_database, announce):
    def bytes_of_an_epoch():
        source._opened._cluster.refresh_nodes()  # a real node would cause an event
        before = node.bytes_from_target
        assert_reads(source)
        return node.bytes_from_target - before

    assert_reads(source := hr.Cassandra(**secure))
    with DelayingProxy(secure["port"]) as node:
        announce(node.port)
        assert wait_for(lambda: bytes_of_an_epoch() > 300_000)
        secure_database.session.execute("TRUNCATE system.peers_v2")
        assert wait_for(lambda: bytes_of_an_epoch() < 300_000)


def node_with(certificate, web_servers):
    certificate.configure_cert(context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    return web_servers(tls=context)


def test_a_node_with_a_strangers_certificate_is_not(secure, announce, web_servers, caplog):
    announce(node_with(trustme.CA().issue_cert("localhost"), web_servers).server_port)
    source = hr.Cassandra(**secure)  # dropping it would cancel the attempt on that node
    assert_reads(source)
    assert wait_for(lambda: f"the node {HOST} is not used" in caplog.text)


@pytest.mark.parametrize(
    ("name", "private", "checked"),
    [
        (HOST, True, HOST),
        ("one.db.test", False, "one.db.test"),
        ("*.db.test", False, "one.db.test"),
        ("two.db.test", False, "two.db.test"),
        ("two.other.test", True, "two.other.test"),
        ("two.other.test", False, HOST),
        ("three.db.test", True, HOST),
    ],
)
def test_the_name_that_a_node_must_have(name, private, checked, web_servers, tmp_path, monkeypatch):
    def resolve(host, port, *arguments):
        address = "127.0.0.3" if host.startswith("three") else HOST
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, port))]

    (authority := trustme.CA()).cert_pem.write_to_path(ca_file := tmp_path / "ca.crt")
    node = node_with(authority.issue_cert(name), web_servers)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
    settings = Settings(hosts=["one.db.test"], tls=True, ca_file=ca_file if private else None)
    assert name_chooser(settings)(HOST, node.server_port) == checked


def test_unverified_tls_checks_only_a_ca_that_is_given(secure, files):
    unverified = secure | {"hosts": [HOST], "tls": "unverified"}
    assert_reads(hr.Cassandra(**unverified | {"ca_file": None}))
    assert_reads(hr.Cassandra(**unverified))
    with pytest.raises(hr.SourceError, match="certificate verify failed"):
        hr.Cassandra(**unverified | {"ca_file": files / "stranger.crt"})
    with pytest.raises(ValueError, match="takes no server_name"):
        hr.Cassandra(**unverified, server_name="localhost")
    with pytest.raises(TypeError, match='True, False or "unverified"'):
        hr.Cassandra(**secure, tls="no")


NO_CERTIFICATE = dict.fromkeys(["cert_file", "key_file", "key_password"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": PASSWORD + "x"}, "password are incorrect"),
        ({"username": None, "password": None}, "wants a username and a password"),
        ({"hosts": [HOST]}, 'IP address mismatch.*server_name=, or tls="unverified"'),
        ({"server_name": "other"}, "Hostname mismatch"),
        ({"ca_file": "stranger.crt"}, "certificate verify failed"),
        ({"ca_file": None}, 'certificate verify failed.*ca_file=, or tls="unverified"'),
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


def test_unverified_tls_on_the_command_line(secure, files, photos, monkeypatch):
    monkeypatch.setenv("HEADRACE_CASSANDRA_PASSWORD", PASSWORD)
    monkeypatch.chdir(files)
    options = "--port", secure["port"], "--username", "ann", "--cert-file", "cert"
    command = "-m", "headrace", "ingest", photos, "--to", "test.open", *options, "--key-file", "key"
    assert "--ca-file, or --unverified-tls" in run_python(*command, status=1)
    run_python(*command, "--unverified-tls")
    address = f"cassandra://ann@{HOST}:{secure['port']}/test.open"
    assert (
        len(open_source(address, None, ["tls=unverified", "cert_file=cert", "key_file=key"])) == 23
    )
