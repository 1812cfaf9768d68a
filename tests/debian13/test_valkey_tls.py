"""Valkey over TLS, which Debian 12's hiredis cannot speak."""

from contextlib import ExitStack

import pytest

from harness.certificate import Certificate
from harness.cluster import Cluster
from harness.issuer import Issuer
from harness.postgres import Postgres
from harness.service import LOOPBACK, ReservedPort
from harness.valkey import Valkey


@pytest.fixture
def certificate(tmp_path):
    return Certificate(tmp_path, "valkey")


@pytest.fixture
def cluster(certificate, tmp_path):
    with ExitStack() as stack:
        port = ReservedPort()
        stack.callback(port.close)
        options = ["--tls-port", port.number, "--tls-auth-clients", "no"]
        options += ["--tls-cert-file", certificate.file, "--tls-key-file", certificate.key_file]
        valkey = stack.enter_context(Valkey(*options))
        database_url = stack.enter_context(stack.enter_context(Postgres()).database())
        issuer = stack.enter_context(Issuer())
        cluster = Cluster(stack, issuer, database_url, valkey, tmp_path / "store")
        cluster.settings["VALKEY_URL"] = f"valkeys://{LOOPBACK}:{port.number}"
        yield cluster


def test_lookups_are_cached_over_tls(cluster, certificate):
    replica = cluster.start_replica(SSL_CERT_FILE=certificate.file)
    replica.client().save("key", b"payload")

    assert replica.warm("key") == b"payload"
    assert cluster.valkey.call("DBSIZE") > 0


@pytest.mark.parametrize(
    ("host", "is_trusted", "cause"),
    [(LOOPBACK, False, "self-signed certificate"), ("localhost", True, "hostname mismatch")],
)
def test_a_wrong_certificate_is_named_and_lookups_go_on(
    cluster, certificate, host, is_trusted, cause
):
    replica = cluster.new_replica(
        VALKEY_URL=cluster.settings["VALKEY_URL"].replace(LOOPBACK, host),
        SSL_CERT_FILE=certificate.file if is_trusted else None,
    )
    replica.start()
    replica.wait_for_log(cause)

    replica.client().save("key", b"payload")
    assert replica.client().restore("key") == b"payload"
    assert cluster.valkey.call("DBSIZE") == 0
