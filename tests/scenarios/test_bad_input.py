"""Bad input gets its protocol's error form, with the cause, and stores nothing."""

import socket

import pytest

from harness import blob
from harness.client import V1_API, VERSION, Upload
from harness.payloads import MIB
from harness.protobuf import encode_field
from harness.service import LOOPBACK
from harness.waiting import PATIENCE_SECONDS
from harness.web import request

pytestmark = pytest.mark.one_backend


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "JSON"),
        (b'{"key": "key", "version": "v"', "JSON"),
        (b'["key"]', "object"),
        pytest.param(b"[" * 100_000, "JSON", id="deeply nested"),
        (b'{"key": "\xff", "version": "v"}', "JSON"),
        (b'{"key": "key\\u0000tail", "version": "v"}', "JSON"),
        (b'{"version": "v"}', "key"),
        (b'{"key": "", "version": "v"}', "key"),
        (b'{"key": 5, "version": "v"}', "key"),
        (b'{"key": "key"}', "version"),
    ],
)
def test_a_bad_json_reservation_is_refused(repository, body, cause):
    v1, v2 = repository.client("v1"), repository.client("v2")
    response = request("POST", f"{v1.base_url}{V1_API}/caches", body, v1.headers)
    assert cause in v1.refusal(response, 400)
    assert cause in v2.refusal(v2.send("CreateCacheEntry", body), 400)
    v2.save("key", b"the key is still free", version="v")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"\x12\x7fshort", "protobuf", id="a field longer than the body"),
        pytest.param(b"\x12" + b"\xff" * 11, "protobuf", id="an endless length"),
        pytest.param(b"\x17", "protobuf", id="an unknown wire type"),
        pytest.param(b"", "key", id="no fields"),
        pytest.param(encode_field(2, b"\xff") + encode_field(3, "v"), "UTF-8", id="not text"),
        pytest.param(encode_field(2, "key\0tail") + encode_field(3, "v"), "key", id="a NUL"),
    ],
)
def test_a_bad_protobuf_reservation_is_refused(repository, body, cause):
    client = repository.client("v2-protobuf")
    assert cause in client.refusal(client.send("CreateCacheEntry", body), 400)
    client.save("key", b"the key is still free", version="v")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("version=v", "key"),
        ("keys=&version=v", "key"),
        ("keys=key", "version"),
        ("keys=key%00tail&version=v", "NUL"),
    ],
)
def test_a_bad_v1_lookup_is_refused(repository, query, cause):
    client = repository.client("v1")
    client.save("key", b"payload", version="v")
    response = request("GET", f"{client.base_url}{V1_API}/cache?{query}", None, client.headers)
    assert cause in client.refusal(response, 400)


@pytest.mark.parametrize("restore_keys", ["key", [5], {"key": "key"}])
def test_restore_keys_must_be_a_list_of_strings(repository, restore_keys):
    client = repository.client()
    message = {"key": "key", "restore_keys": restore_keys, "version": VERSION}
    assert "restore_keys" in client.refusal(client.send("GetCacheEntryDownloadURL", message), 400)


@pytest.mark.parametrize("protocol", ["v1", "v2"])
@pytest.mark.parametrize("size", [-1, 1.5, "many", "7 bytes", "9" * 30, [7]])
def test_a_size_must_be_a_whole_number(repository, protocol, size):
    client = repository.client(protocol)
    upload = client.reserve("key")
    client.write(upload, b"payload")
    assert "size" in client.refusal(client.send_finalize(upload, size), 400)
    assert client.lookup("key") is None


@pytest.mark.parametrize(
    "content_range",
    [None, "bytes 3-0/*", "bytes -1-2/*", "bytes 0-/*", "0-3", f"bytes 0-{'9' * 30}/*"],
)
def test_a_chunk_needs_a_sound_content_range(repository, content_range):
    client = repository.client("v1")
    upload = client.reserve("key")
    headers = client.headers | ({"Content-Range": content_range} if content_range else {})
    assert "Content-Range" in client.refusal(request("PATCH", upload.url, b"data", headers), 400)
    client.refusal(client.send_finalize(upload, 4), 400)


@pytest.mark.parametrize("body", [b"abc", b"abcde"])
def test_a_chunk_must_fill_its_range_exactly(repository, body):
    client = repository.client("v1")
    upload = client.reserve("key")
    headers = client.headers | {"Content-Range": "bytes 0-3/*"}
    assert "4" in client.refusal(request("PATCH", upload.url, iter([body]), headers), 400)
    for size in (3, 4, 5):
        client.refusal(client.send_finalize(upload, size), 400)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"not XML",
        b"<BlockList><Latest>YQ==</Latest>",
        b"<Other><Latest>YQ==</Latest></Other>",
        b'<!DOCTYPE x [<!ENTITY id "YQ==">]><BlockList><Latest>&id;</Latest></BlockList>',
    ],
)
def test_a_bad_block_list_is_refused(repository, body):
    client = repository.client()
    upload = client.reserve("key")
    blob.put_block(upload.url, "YQ==", b"data").expect(201)
    blob.refusal(request("PUT", f"{upload.url}&comp=blocklist", body), 400)
    client.refusal(client.send_finalize(upload, 4), 400)


@pytest.mark.parametrize(("query", "cause"), [("comp=block", "blockid"), ("comp=page", "comp")])
def test_an_unknown_blob_operation_is_refused(repository, query, cause):
    client = repository.client()
    upload = client.reserve("key")
    assert cause in blob.refusal(request("PUT", f"{upload.url}&{query}", b"data"), 400)
    client.refusal(client.send_finalize(upload, 4), 400)


def test_finalizing_what_was_never_reserved_is_refused(repository, protocol):
    client = repository.client(protocol)
    upload = Upload("key", VERSION, f"{client.base_url}{V1_API}/caches/12345")
    client.refusal(client.send_finalize(upload, 0), 404)
    assert client.lookup("key") is None


def test_an_unknown_method_gets_the_error_form_of_its_protocol(repository):
    v1, v2 = repository.client("v1"), repository.client("v2")
    v1.refusal(request("GET", f"{v1.base_url}{V1_API}/other", None, v1.headers), 404)
    v2.refusal(v2.send("DeleteEverything", {}), 404)


def test_the_refusal_of_a_large_upload_reaches_the_client(repository):
    """A reset in mid-body would make the client retry what can never work."""
    forged = repository.client().reserve("key").url + "00"
    blob.refusal(blob.put_blob(forged, bytes(32 * MIB)), 403)


@pytest.mark.parametrize(
    "framing",
    [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 0",
        "Transfer-Encoding: gzip",
    ],
)
def test_a_request_whose_end_is_ambiguous_is_refused_and_hides_no_other(repository, framing):
    server, client = repository.server, repository.client()
    target = client.reserve("key").url.removeprefix(server.url)
    with socket.create_connection((LOOPBACK, server.port), PATIENCE_SECONDS) as connection:
        head = f"PUT {target} HTTP/1.1\r\nHost: cache\r\n{framing}\r\n\r\n"
        connection.sendall(f"{head}0\r\n\r\nGET /health HTTP/1.1\r\nHost: cache\r\n\r\n".encode())
        with connection.makefile("rb") as stream:
            # libmicrohttpd 1.0 refuses an unknown encoding itself, with 501.
            assert stream.readline().split()[1] in (b"400", b"501")
            assert b"healthy" not in stream.read()


def test_a_refusal_that_quotes_a_control_character_is_still_xml(repository):
    response = request("GET", f"{repository.server.url}/blobs/%01%3Ca%3E")
    assert "/blobs/?<a>" in blob.refusal(response, 404)
