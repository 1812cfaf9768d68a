"""Clients that vanish or send a great deal cost the server nothing lasting."""

import pytest

from harness import blob
from harness.payloads import GIB, MIB, make_payload
from harness.resources import descriptor_count, peak_resident_bytes, thread_count
from harness.together import together
from harness.waiting import wait_until
from harness.web import SlowDownload, UnfinishedRequest, request

pytestmark = pytest.mark.one_backend


@pytest.mark.concurrent
def test_broken_transfers_leave_no_descriptor_thread_or_part(server):
    v1, v2 = server.client("v1"), server.client("v2")
    v2.save("saved", make_payload(8 * MIB))
    download, chunked, whole = v2.lookup("saved").url, v1.reserve("v1"), v2.reserve("v2")
    uploads = [
        ("PATCH", chunked.url, v1.headers | {"Content-Range": f"bytes 0-{MIB - 1}/*"}),
        ("PUT", whole.url, {"x-ms-blob-type": "BlockBlob"}),
        ("PUT", blob.block_url(whole.url, blob.new_block_id()), {}),
        ("PUT", f"{whole.url}&comp=blocklist", {}),
    ]
    files, descriptors, threads = (
        server.stored_files(),
        descriptor_count(server),
        thread_count(server),
    )

    def break_transfers(_worker):
        for _ in range(5):
            for method, url, headers in uploads:
                with UnfinishedRequest(method, url, MIB, headers) as upload:
                    upload.send(b" " * (MIB // 4))
            with SlowDownload(download) as abandoned:
                abandoned.read(1000)

    together(break_transfers, range(8))
    wait_until(lambda: thread_count(server) <= threads, "the threads to end")
    # The pool of database connections may have grown; 200 broken transfers would leak far more.
    wait_until(lambda: descriptor_count(server) <= descriptors + 16, "the descriptors to close")
    wait_until(lambda: server.stored_files() == files, "the half-written Parts to go")
    v1.refusal(v1.send_finalize(chunked, MIB // 4), 400)
    v2.refusal(v2.send_finalize(whole, MIB // 4), 400)


def test_a_broken_retry_leaves_the_earlier_block_in_place(repository):
    client = repository.client()
    upload, block_id = client.reserve("key"), blob.new_block_id()
    blob.put_block(upload.url, block_id, b"complete").expect(201)
    with UnfinishedRequest("PUT", blob.block_url(upload.url, block_id), 32 * MIB) as retry:
        retry.send(bytes(16 * MIB))
    blob.put_block_list(upload.url, [block_id]).expect(201)
    client.finalize(upload, 8)
    assert client.restore("key") == b"complete"


@pytest.mark.slow
def test_memory_does_not_grow_with_the_payload(start_server):
    # AddressSanitizer would otherwise keep all that is freed.
    server = start_server(ASAN_OPTIONS="quarantine_size_mb=4")
    client, piece = server.client(), make_payload(MIB)
    client.save("warm-up", piece)
    peak = peak_resident_bytes(server)

    upload, blocks = client.reserve("key"), [blob.new_block_id() for _ in range(4)]
    together(
        lambda block: request("PUT", blob.block_url(upload.url, block), [piece] * 64).expect(201),
        blocks,
    )
    blob.put_block_list(upload.url, blocks).expect(201)
    client.finalize(upload, 256 * MIB)
    with SlowDownload(client.lookup("key").url) as download:
        assert all(download.read(MIB) == piece for _ in range(256))
    assert peak_resident_bytes(server) - peak < 32 * MIB


@pytest.mark.huge
@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_a_payload_over_four_gibibytes_round_trips(server, protocol):
    client, filler = server.client(protocol), make_payload(64 * MIB)
    count = 4 * GIB // len(filler) + 1
    upload, block_ids = client.reserve("key"), [blob.new_block_id() for _ in range(count)]

    def piece(number: int) -> bytes:
        return bytes([number]) + filler[1:]

    for number in reversed(range(count)):
        if protocol == "v1":
            client.send_chunk(upload, number * len(filler), piece(number)).expect(204)
        else:
            blob.put_block(upload.url, block_ids[number], piece(number)).expect(201)
    if protocol == "v2":
        blob.put_block_list(upload.url, block_ids).expect(201)
    client.finalize(upload, count * len(filler))

    url = client.lookup("key").url
    with SlowDownload(url) as download:
        assert all(download.read(len(filler)) == piece(number) for number in range(count))
    if protocol == "v2":  # v1's ranges say where they belong, so they need none.
        wait_until(lambda: server.stored_files("merged"), "the Merge", timeout=240)
    tail = request("GET", url, None, {"x-ms-range": f"bytes={4 * GIB}-"})
    assert tail.expect(206).body == piece(count - 1)
