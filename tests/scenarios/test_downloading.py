"""Ranges and HEAD, whether the payload is one file, several Parts or a merged object."""

import pytest

from harness import blob
from harness.payloads import make_payload
from harness.waiting import wait_until
from harness.web import request

SIZE = 10_000
PAYLOAD = make_payload(SIZE)

# Range: its first and last byte.
RANGES = {
    "0-0": (0, 0),
    "0-": (0, SIZE - 1),
    "2999-3000": (2999, 3000),
    "3000-5999": (3000, 5999),
    "1234-8765": (1234, 8765),
    "9999-": (9999, 9999),
    "5000-999999": (5000, SIZE - 1),
    "-4500": (5500, SIZE - 1),
    "-999999": (0, SIZE - 1),
}


def saved_url(client, payload: bytes = PAYLOAD, block_size: int | None = None) -> str:
    client.save("key", payload, block_size=block_size)
    return client.lookup("key").url


def check_every_range(url: str):
    for header in ("Range", "x-ms-range"):
        for text, (first, last) in RANGES.items():
            response = request("GET", url, None, {header: f"bytes={text}"}).expect(206)
            assert response.headers["Content-Range"] == f"bytes {first}-{last}/{SIZE}"
            assert response.body == PAYLOAD[first : last + 1], text
        past_the_end = request("GET", url, None, {header: f"bytes={SIZE}-"})
        blob.refusal(past_the_end, 416)
        assert past_the_end.headers["Content-Range"] == f"bytes */{SIZE}"


@pytest.mark.parametrize("block_size", [None, 3000])
def test_ranges_of_a_fresh_entry(repository, block_size):
    check_every_range(saved_url(repository.client(), block_size=block_size))


@pytest.mark.slow
def test_a_url_granted_before_the_merge_serves_ranges_after_it(server):
    url = saved_url(server.client(), block_size=3000)
    wait_until(lambda: not server.stored_files("part"), "the Parts to be deleted")
    assert [file.read_bytes() for file in server.stored_files()] == [PAYLOAD]
    check_every_range(url)


@pytest.mark.parametrize("block_size", [None, 3000])
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_a_download_declares_its_length_and_is_never_encoded(repository, method, block_size):
    url = saved_url(repository.client(), block_size=block_size)
    response = request(method, url, None, {"Accept-Encoding": "gzip"}).expect(200)
    assert response.headers["Content-Length"] == str(SIZE)
    assert response.headers["Accept-Ranges"] == "bytes"
    assert "Content-Encoding" not in response.headers
    assert response.body == (PAYLOAD if method == "GET" else b"")


@pytest.mark.one_backend
def test_x_ms_range_wins_over_range(repository):
    headers = {"Range": "bytes=0-9", "x-ms-range": "bytes=10-19"}
    response = request("GET", saved_url(repository.client()), None, headers)
    assert response.expect(206).body == PAYLOAD[10:20]


@pytest.mark.one_backend
def test_a_range_of_an_empty_entry_tells_its_size(repository):
    response = request("GET", saved_url(repository.client(), b""), None, {"Range": "bytes=0-0"})
    assert response.expect(416).headers["Content-Range"] == "bytes */0"


@pytest.mark.one_backend
@pytest.mark.parametrize("text", ["bytes=9-3", "bytes=x-", "bytes=0-1,5-6", "lines=1-", "bytes=-"])
def test_an_unusable_x_ms_range_is_refused_and_not_ignored(repository, text):
    """BuildKit would take a whole payload for the bytes at its offset."""
    response = request("GET", saved_url(repository.client()), None, {"x-ms-range": text})
    assert response.status in (400, 416)
