"""The details of replies on which one client or another depends."""

import re
from datetime import datetime, timezone
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest

from harness import blob
from harness.client import V1_API, VERSION, V1Client
from harness.protobuf import encode_field
from harness.tokens import MAIN
from harness.web import connect, read_response, request

pytestmark = pytest.mark.one_backend

WORD = "[A-Za-z0-9_-]+"
SIGNED_TARGET = re.compile(rf"(/{WORD}){{3}}\?({WORD}={WORD}&)*sig=[0-9a-f]+(&{WORD}={WORD})*")


def test_a_v1_miss_is_empty_and_a_hit_describes_the_entry(repository):
    client = repository.client("v1")
    assert client.send_lookup("key").expect(204).body == b""
    client.save("key", b"payload")

    entry = client.send_lookup("key").expect(200).json()
    created = datetime.fromisoformat(entry.pop("creationTime").replace("Z", "+00:00"))
    assert abs((datetime.now(timezone.utc) - created).total_seconds()) < 600
    assert blob.download(entry.pop("archiveLocation")) == b"payload"
    assert entry == {"cacheKey": "key", "cacheVersion": VERSION, "scope": MAIN}


def test_a_v1_upload_id_is_a_number_that_javascript_holds_exactly(repository):
    upload_id = repository.client("v1").send_reserve("key", cacheSize=7).json()["cacheId"]
    assert isinstance(upload_id, int)
    assert 0 < upload_id < 2**53


def test_a_v1_duplicate_has_the_words_that_each_client_looks_for(repository):
    repository.client().save("key", b"payload")
    error = repository.client("v1").send_reserve("key").expect(409).json()
    assert "Cache already exists" in error["message"]
    assert error["typeKey"] == "ArtifactCacheItemAlreadyExistsException"


def test_v1_keys_may_be_form_encoded_with_raw_commas(repository):
    client = repository.client("v1")
    client.save("a b/c", b"payload")
    url = f"{client.base_url}{V1_API}/cache?version={VERSION}&keys=other,a+b/c"
    assert request("GET", url, None, client.headers).expect(200).json()["cacheKey"] == "a b/c"


def test_the_v1_listing_shows_every_version_that_the_job_may_read(repository):
    client = repository.client("v1")
    client.save("key", b"x", version="one")
    client.save("key", b"x", version="two")
    repository.client(scopes={"refs/heads/other": 3}).save("key", b"x", version="hidden")
    listing = client.send_listing("key").expect(200).json()
    assert listing["totalCount"] == 2
    assert {entry["cacheVersion"] for entry in listing["artifactCaches"]} == {"one", "two"}


def test_v1_works_under_a_path_prefix(repository):
    base_url = f"{repository.server.url}/tenant/abc"
    client = V1Client(base_url, repository.token())
    client.save("key", b"payload")
    assert client.lookup("key").url.startswith(f"{base_url}/")
    assert client.restore("key") == b"payload"


def test_v2_replies_in_the_encoding_of_the_request(repository):
    for protocol, miss in [("v2", b'{"ok":false}'), ("v2-protobuf", b"")]:
        client = repository.client(protocol)
        client.headers["Accept"] = "application/json;api-version=6.0-preview.1"
        response = client.send_lookup("key").expect(200)
        assert (response.headers["Content-Type"], response.body) == (client.content_type, miss)


@pytest.mark.parametrize("size", [{"size_bytes": 7}, {"size_bytes": "7"}, {"sizeBytes": "7"}])
def test_v2_takes_a_size_in_every_json_form_and_gives_the_id_as_a_string(repository, size):
    client = repository.client()
    client.write(client.reserve("key"), b"payload")
    response = client.send("FinalizeCacheEntryUpload", {"key": "key", "version": VERSION, **size})
    entry_id = response.expect(200).json()["entry_id"]
    assert isinstance(entry_id, str)
    assert 0 < int(entry_id) < 2**53


def test_v2_json_takes_camel_case_and_ignores_members_it_does_not_need(repository):
    client = repository.client()
    client.save("key", b"payload")
    message = {"key": "no", "restoreKeys": ["k"], "version": VERSION, "metadata": None, "new": [1]}
    assert client.send("GetCacheEntryDownloadURL", message).json()["matched_key"] == "key"


def test_v2_protobuf_ignores_metadata_and_unknown_fields(repository):
    client = repository.client("v2-protobuf")
    client.save("key", b"payload")
    metadata = encode_field(1, 42) + encode_field(2, encode_field(1, "refs/heads/other"))
    fields = {1: metadata, 2: "key", 4: VERSION, 90: 5, 91: "new"}
    body = b"".join(encode_field(number, value) for number, value in fields.items())
    response = client.send("GetCacheEntryDownloadURL", body)
    assert client.decode("GetCacheEntryDownloadURL", response)["matched_key"] == "key"


def test_signed_urls_have_the_shape_that_azure_clients_leave_intact(repository):
    client = repository.client()
    client.save("saved/a b", b"payload")
    for url in (client.reserve("new/a b").url, client.lookup("saved/a b").url):
        assert SIGNED_TARGET.fullmatch(url.removeprefix(repository.server.url)), url


def test_a_signed_url_survives_reordered_and_added_parameters(repository):
    client = repository.client()
    client.save("key", b"payload")
    parts = urlsplit(client.lookup("key").url)
    query = urlencode([("timeout", "30"), *reversed(parse_qsl(parts.query))])
    assert blob.download(parts._replace(query=query).geturl()) == b"payload"


def test_every_blob_reply_has_a_request_id(repository):
    url, block_id = repository.client().reserve("key").url, blob.new_block_id()
    for response in (
        blob.put_blob(url, b"data").expect(201),
        blob.put_block(url, block_id, b"data").expect(201),
        blob.put_block_list(url, [block_id]).expect(201),
        blob.put_block_list(url, [blob.new_block_id()]).expect(400),
    ):
        assert response.headers["x-ms-request-id"]


@pytest.mark.parametrize(
    ("headers", "origin"),
    [
        ({"Host": "cache.example:8080"}, "http://cache.example:8080"),
        ({"Host": "cache.example"}, "http://cache.example"),
        ({"Host": "[::1]:3000"}, "http://[::1]:3000"),
        ({"X-Forwarded-Host": "a.example", "X-Forwarded-Proto": "https"}, "https://a.example"),
    ],
)
def test_urls_point_where_the_client_reached_the_server(repository, headers, origin):
    client = repository.client()
    client.headers |= headers
    url = client.reserve("key").url
    assert SIGNED_TARGET.fullmatch(url.removeprefix(origin)), url


@pytest.mark.parametrize("base_url", ["https://cache.example", "https://cache.example/"])
def test_a_configured_base_url_wins_over_the_request(start_server, base_url):
    url = start_server(API_BASE_URL=base_url).client().reserve("key").url
    assert SIGNED_TARGET.fullmatch(url.removeprefix("https://cache.example")), url


def test_one_connection_carries_hits_misses_and_refusals(repository):
    """A connection that closes under BuildKit fails the build."""
    client = repository.client("v1")
    client.save("key", b"payload")
    connection, download = connect(client.lookup("key").url)
    lookup = f"{V1_API}/cache?version={VERSION}&keys="
    duplicate = f'{{"key":"key","version":"{VERSION}"}}'
    for method, target, body, status in [
        ("GET", f"{lookup}key", None, 200),
        ("GET", f"{lookup}other", None, 204),
        ("POST", f"{V1_API}/caches", duplicate, 409),
        ("GET", download, None, 200),
    ]:
        connection.request(method, target, body, client.headers)
        assert read_response(connection).expect(status).headers["Connection"] != "close"
    connection.close()
