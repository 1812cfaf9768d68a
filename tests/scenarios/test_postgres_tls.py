"""The sslmode in DB_POSTGRES_URL is obeyed."""

import os

import pytest

from harness.certificate import Certificate
from harness.postgres import Postgres, run_sql
from harness.server import Server

OUR_CONNECTIONS = "pg_stat_activity JOIN pg_stat_ssl USING (pid) WHERE pid <> pg_backend_pid()"


class TlsPostgres(Postgres):
    def prepare(self):
        super().prepare()
        self.certificate = Certificate(self.folder, "postgres")
        os.chown(self.certificate.key_file, self.folder.stat().st_uid, -1)

    def command(self):
        return [
            *super().command(),
            "--ssl=on",
            f"--ssl_cert_file={self.certificate.file}",
            f"--ssl_key_file={self.certificate.key_file}",
        ]


@pytest.mark.slow
def test_a_url_alone_gives_verified_tls(issuer, cleanup, tmp_path):
    postgres = cleanup.enter_context(TlsPostgres())
    url = f"{postgres.url}?sslmode=verify-full&sslrootcert="
    settings = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": f"{url}{postgres.certificate.file}"}
    server = cleanup.enter_context(Server(issuer, **settings))
    server.client().save("key", b"payload")
    assert server.client().restore("key") == b"payload"
    assert run_sql(postgres.url, f"SELECT bool_and(ssl) FROM {OUR_CONNECTIONS}") == "t"


@pytest.mark.slow
def test_with_no_authority_named_the_systems_are_trusted(issuer, cleanup):
    postgres = cleanup.enter_context(TlsPostgres())
    settings = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": f"{postgres.url}?sslmode=verify-full"}
    server = cleanup.enter_context(
        Server(issuer, **settings, SSL_CERT_FILE=postgres.certificate.file)
    )
    assert run_sql(postgres.url, f"SELECT bool_and(ssl) FROM {OUR_CONNECTIONS}") == "t"

    untrusted = server.run(SSL_CERT_FILE=None).stderr
    assert "Add Postgres's authority to the system's bundle" in untrusted
    assert "waiting for the database" not in untrusted
    # Any certificate from a public authority would pass this mode.
    unnamed = server.run(DB_POSTGRES_URL=f"{postgres.url}?sslmode=verify-ca").stderr
    assert "sslrootcert" in unnamed
