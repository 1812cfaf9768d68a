"""Each stated limit, at its edge and just past it. A refusal names the limit."""

import json

import pytest

from harness import blob
from harness.client import CACHE_SERVICE, VERSION
from harness.payloads import GIB, KIB, MIB, make_payload
from harness.repository import Repository
from harness.tokens import READ_WRITE
from harness.web import UnfinishedRequest, request

BLOCK_ID = "YQ=="
MEMORY_CAP_MIB = 160


@pytest.fixture
def backend_settings(backend_settings):
    """Under AddressSanitizer, which takes part of the cap, a server that passes it is ended."""
    cap = f"quarantine_size_mb=4:hard_rss_limit_mb={MEMORY_CAP_MIB}"
    return backend_settings | {"ASAN_OPTIONS": cap}


@pytest.fixture
def repository(server):
    """On a server of its own, so that the cap applies."""
    return Repository(server)


def test_the_longest_key_version_and_scope_fit_together(repository, protocol):
    key, version, scope = (make_payload(size, "text").hex()[:size] for size in (2048, 256, 256))
    client = repository.client(protocol, scopes={scope: READ_WRITE})
    client.save(key, b"payload", version)
    assert client.matched_key(key, version=version) == key


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("key", "version", "limit"),
    [
        pytest.param("k" * 2049, "v", "2048", id="key"),
        pytest.param("é" * 1024 + "k", "v", "2048", id="key, counted in bytes"),
        pytest.param("k", "v" * 257, "256", id="version"),
    ],
)
def test_a_longer_key_or_version_is_refused(repository, protocol, key, version, limit):
    client = repository.client(protocol)
    assert limit in client.refusal(client.send_reserve(key, version), 400)
    assert limit in client.refusal(client.send_lookup("first", key, version=version), 400)


@pytest.mark.one_backend
def test_a_token_with_a_longer_scope_is_refused(repository):
    client = repository.client(scopes={"s" * 257: READ_WRITE})
    assert "256" in client.refusal(client.send_reserve("key"), 401)


def test_a_lookup_takes_32_keys(repository, protocol):
    client = repository.client(protocol)
    client.save("last", b"payload")
    keys = [f"other-{number}" for number in range(32)]
    assert client.matched_key(*keys[:31], "last") == "last"
    assert "32" in client.refusal(client.send_lookup(*keys, "last"), 400)


@pytest.mark.one_backend
@pytest.mark.parametrize("chunked", [False, True])
def test_an_api_body_may_be_256_kibibytes(repository, chunked):
    client = repository.client()

    def send(size: int):
        body = json.dumps({"key": "key", "version": VERSION}).ljust(size).encode()
        url = f"{client.base_url}{CACHE_SERVICE}/CreateCacheEntry"
        headers = client.headers | {"Content-Type": "application/json"}
        return request("POST", url, iter([body]) if chunked else body, headers)

    assert str(256 * KIB) in client.refusal(send(256 * KIB + 1), 413)
    assert send(256 * KIB).json()["ok"]


@pytest.mark.one_backend
def test_headers_may_be_32_kibibytes(repository):
    client = repository.client("v1")
    room = 32 * KIB - len(client.token)
    client.headers["X-Padding"] = "x" * (room - 400)
    client.send_lookup("key").expect(204)
    client.headers["X-Padding"] = "x" * room
    assert str(32 * KIB) in client.send_lookup("key").expect(431).text


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_payload_may_have_100_000_blocks(server):
    client = server.client()
    upload = client.reserve("key")
    blob.put_block(upload.url, BLOCK_ID, b"ab").expect(201)
    assert "100000" in blob.refusal(blob.put_block_list(upload.url, [BLOCK_ID] * 100_001), 413)
    blob.put_block_list(upload.url, [BLOCK_ID] * 100_000).expect(201)
    client.finalize(upload, 200_000)
    assert client.restore("key") == b"ab" * 100_000


@pytest.mark.one_backend
def test_a_block_list_may_be_16_mebibytes(repository):
    url = repository.client().reserve("key").url
    blob.put_block(url, BLOCK_ID, b"data").expect(201)

    def send(size: int):
        return request("PUT", f"{url}&comp=blocklist", blob.block_list([BLOCK_ID]).ljust(size))

    assert str(16 * MIB) in blob.refusal(send(16 * MIB + 1), 413)
    send(16 * MIB).expect(201)


def test_a_payload_may_be_100_gibibytes(start_server):
    server, limit = start_server(CACHE_MAX_SIZE_BYTES="2TB"), 100 * GIB
    v1 = server.client("v1")
    assert str(limit) in v1.refusal(v1.send_reserve("declared", cacheSize=limit + 1), 400)
    at_limit = v1.send_reserve("declared", cacheSize=limit)
    assert at_limit.status == 201 or "the volume has space for only" in at_limit.text

    upload = v1.reserve("ranged")
    assert str(limit) in v1.refusal(v1.send_chunk(upload, limit, b"x"), 400)
    v1.send_chunk(upload, limit - 1, b"x").expect(204)

    url = server.client().reserve("whole").url
    with UnfinishedRequest("PUT", url, limit + 1, {"x-ms-blob-type": "BlockBlob"}) as put:
        assert str(limit) in blob.refusal(put.response(), 413)


def test_a_block_list_cannot_multiply_a_payload_past_the_limit(start_server):
    client = start_server(CACHE_MAX_SIZE_BYTES="2TB").client()
    upload, count = client.reserve("key"), 51_201
    blob.put_block(upload.url, BLOCK_ID, bytes(2 * MIB)).expect(201)
    blob.put_block_list(upload.url, [BLOCK_ID] * count).expect(201)
    assert str(100 * GIB) in client.refusal(client.send_finalize(upload, count * 2 * MIB), 400)
