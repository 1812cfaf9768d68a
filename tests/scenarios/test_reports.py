"""What the management API and the commands tell of repositories, refs and the store."""

import socket
from urllib.parse import urlsplit

import pytest

from harness import blob
from harness.management import Management
from harness.payloads import NOT_SMALL
from harness.server import Server
from harness.tokens import READ_WRITE
from harness.volume import heed_permissions, set_store_writable
from harness.waiting import wait_until
from harness.web import request


@pytest.fixture
def api(repository):
    return Management(repository.server)


def activity_of(api, repository) -> dict:
    return api.items("/repositories", repository=repository.name)[0]["activity"]


def test_a_star_in_a_ref_stands_for_any_text_and_nothing_else_does(api, repository):
    refs = ["refs/pull/7/merge", "refs/pull/7/head", "refs/pull/70/merge"]
    refs += ["refs/heads/a_%\\", "refs/heads/A_%\\", "refs/heads/ab%\\", "refs/heads/a_b\\"]
    for ref in refs:
        repository.client(scopes={ref: READ_WRITE}).save("deps", b"x")

    def matching(pattern):
        entries = api.items(
            "/cache-entries", repository=repository.name, scope=pattern, sort="oldest"
        )
        return [entry["scope"] for entry in entries]

    assert matching("refs/pull/7/*") == refs[:2]
    assert matching("*/merge") == [refs[0], refs[2]]
    assert matching(refs[3]) == matching("*a_%\\") == [refs[3]]
    assert matching("refs/pull/7") == []

    result = repository.server.run(
        "delete", "--repository", repository.name, "--ref", "refs/pull/7/*"
    )
    assert result.stdout == "Deleted 2 entries (2 B).\n"
    assert matching("*") == refs[2:]


def test_every_lookup_counts_for_its_repository_though_few_are_recorded(start_server):
    server = start_server()
    client = server.client(id_token=True)
    client.save("deps", b"x")
    for key in ["deps"] * 300 + ["other"]:
        client.lookup(key)
    server.client(repository="octo-org/other").lookup("deps")

    lines = [" ".join(line.split()) for line in server.run("status").stdout.splitlines()]
    assert lines[-2].startswith("octo-org/app 1 B 1 99.7% 0 B 1 B ")
    assert " 0 B 0 0% 0 B 0 B " in lines[-1]
    assert "Lookups 302 in the last day, of which 99.3% hit; 0 B downloaded" in lines


def test_only_the_bytes_that_were_sent_count_as_downloaded(api, repository):
    size = 48 << 20
    client = repository.client()
    client.save("deps", bytes(size))
    url = client.lookup("deps").url
    request("HEAD", url).expect(200)
    request("GET", url, None, {"Range": "bytes=10-19"}).expect(206)
    assert activity_of(api, repository)["downloadedBytes"] == 10

    parts = urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        connection.sendall(f"GET {parts.path}?{parts.query} HTTP/1.1\r\nHost: any\r\n\r\n".encode())
        connection.recv(1)
    wait_until(lambda: activity_of(api, repository)["downloadedBytes"] > 10, "the first bytes")
    assert activity_of(api, repository)["downloadedBytes"] < size / 2


@pytest.mark.slow
def test_a_store_that_cannot_be_written_is_down_until_it_can(issuer, cleanup):
    server = Server(issuer)
    heed_permissions(server)
    api = Management(cleanup.enter_context(server))
    client = server.client()
    client.save("old", bytes(NOT_SMALL))
    set_store_writable(server, False)
    cleanup.callback(set_store_writable, server, True)

    blob.put_blob(client.reserve("deps").url, bytes(NOT_SMALL)).expect(503)
    wait_until(lambda: server.run("status").returncode == 3, "status to fail")
    assert "DOWN: the store cannot be written" in server.run("status").stdout
    assert client.restore("old") == bytes(NOT_SMALL)
    server.client().lookup("deps")
    answer = api.get("/explanation", key="deps")
    assert answer["outcome"] == answer["lastLookup"]["outcome"] == "store_failed"
    assert "may write to the store" in answer["advice"]

    set_store_writable(server, True)
    wait_until(lambda: server.run("status").returncode == 0, "status to pass")
