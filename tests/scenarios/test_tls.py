"""HTTPS, and replacing its certificate while the server runs."""

import http.client
import signal
import socket
import ssl
import subprocess
from contextlib import closing

import pytest

from harness import web
from harness.certificate import Certificate
from harness.payloads import KIB, MIB, make_payload
from harness.resources import running_thread_count
from harness.server import Server
from harness.service import LOOPBACK, Service
from harness.together import together
from harness.waiting import PATIENCE_SECONDS, wait_until


class TlsServer(Server):
    is_ready = Service.is_ready

    def __init__(self, issuer, certificate: Certificate):
        super().__init__(issuer, TLS_CERT_FILE=certificate.file, TLS_KEY_FILE=certificate.key_file)
        self.url = f"https://{LOOPBACK}:{self.port}"

    def connect(self, trusted: Certificate) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(
            LOOPBACK, self.port, timeout=PATIENCE_SECONDS, context=trusted.trust
        )

    def health(self, trusted: Certificate) -> str:
        with closing(self.connect(trusted)) as connection:
            return health_over(connection)


def health_over(connection: http.client.HTTPSConnection) -> str:
    connection.request("GET", "/health")
    return web.read_response(connection).expect(200).text


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path, "first")


@pytest.fixture
def tls_server(issuer, certificate, monkeypatch):
    """The harness's clients reach it, and insist on `certificate` and on https URLs."""
    with TlsServer(issuer, certificate) as server:

        def connect(url: str):
            assert url.startswith(f"{server.url}/"), url
            return server.connect(certificate), url.removeprefix(server.url)

        server.wait_for_log("listening", server.url)
        monkeypatch.setattr(web, "connect", connect)
        yield server


def test_on_the_servers_host_check_trusts_its_certificate_but_not_for_a_given_url(tls_server):
    result = tls_server.run("check")
    assert result.returncode == 0, result.stderr
    assert "certificate" in tls_server.run("check", "--url", tls_server.url).stderr


def test_saves_restores_and_refusals_go_over_https(tls_server, protocol):
    client = tls_server.client(protocol)
    for size, block_size in [(1, None), (3 * MIB + 1, None), (3 * MIB, 700 * KIB)]:
        key, payload = f"{size}.", make_payload(size)
        client.save(key, payload, block_size=block_size)
        assert client.restore(key) == payload

    url = client.lookup(key).url
    assert web.request("GET", url, None, {"Range": "bytes=5-"}).expect(206).body == payload[5:]
    web.request("PUT", url, bytes(16 * MIB)).expect(403)


def test_a_handshake_that_waits_for_its_client_sleeps(tls_server, certificate, cleanup):
    for _ in range(12):
        slow = cleanup.enter_context(socket.create_connection((LOOPBACK, tls_server.port)))
        slow.sendall(b"\x16\x03")
    assert tls_server.health(certificate) == "healthy"
    wait_until(lambda: running_thread_count(tls_server) == 0, "every thread to sleep")
    cleanup.close()


def test_a_request_that_arrives_with_a_key_update_is_answered(tls_server, cleanup):
    command = (
        f"timeout {PATIENCE_SECONDS} openssl s_client -msg -connect {LOOPBACK}:{tls_server.port}"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    client = cleanup.enter_context(subprocess.Popen(command.split(), bufsize=0, **pipes))

    def say(text: bytes, awaited: bytes):
        client.stdin.write(text)
        assert any(awaited in line for line in client.stdout)

    request = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"
    say(request, b"HTTP/1.1 200")
    tls_server.freeze()
    say(b"k\n", b"KEYUPDATE")
    say(request, b", KeyUpdate")
    say(b"", b"InnerContent")
    tls_server.thaw()
    say(b"", b"HTTP/1.1 200")
    cleanup.close()


@pytest.mark.concurrent
def test_sighup_changes_the_certificate_and_disturbs_no_connection(
    tls_server, certificate, tmp_path
):
    renewed = Certificate(tmp_path, "renewed")
    with closing(tls_server.connect(certificate)) as earlier:
        health_over(earlier)
        certificate.file.write_bytes(renewed.file.read_bytes())
        certificate.key_file.write_bytes(renewed.key_file.read_bytes())
        tls_server.process.send_signal(signal.SIGHUP)
        tls_server.wait_for_log("certificate reloaded")
        assert health_over(earlier) == "healthy"
    with pytest.raises(ssl.SSLCertVerificationError):
        tls_server.health(certificate)

    def reload_and_connect(_worker):
        for _ in range(5):
            tls_server.process.send_signal(signal.SIGHUP)
            assert tls_server.health(renewed) == "healthy"

    together(reload_and_connect, range(4))


DAMAGE = {
    "missing": lambda certificate: certificate.file.unlink(),
    "half written": lambda certificate: certificate.file.write_text("-----BEGIN CERTIFICATE-----"),
    "with another key": lambda certificate: certificate.key_file.write_bytes(
        Certificate(certificate.file.parent, "other").key_file.read_bytes()
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_certificate_is_not_reloaded_and_stops_the_next_start(
    tls_server, certificate, damage
):
    DAMAGE[damage](certificate)
    tls_server.process.send_signal(signal.SIGHUP)
    tls_server.wait_for_log("keeping the old certificate", str(certificate.file))
    assert tls_server.health(certificate) == "healthy"

    tls_server.stop()
    result = tls_server.run()
    assert result.returncode != 0
    assert "TLS_CERT_FILE" in result.stderr


def test_subcommands_reach_a_server_that_speaks_https(tls_server):
    result = tls_server.run("token", "--repository", "laptop")
    assert result.returncode == 0, result.stderr
    client = tls_server.client("v2", result.stdout.strip())
    client.save("key", b"payload")
    assert client.restore("key") == b"payload"
