"""Thousands of connections, and too few descriptors."""

import resource
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.client import V1_API, VERSION
from harness.payloads import KIB, MIB, NOT_SMALL, make_payload
from harness.resources import descriptor_count, resident_bytes, thread_count
from harness.service import LOOPBACK
from harness.together import together
from harness.waiting import PATIENCE_SECONDS, wait_until
from harness.web import UnfinishedRequest, connect, read_response

pytestmark = pytest.mark.one_backend


def dial(server) -> socket.socket:
    return socket.create_connection((LOOPBACK, server.port), PATIENCE_SECONDS)


def head(server, method: str, url: str, size: int = 0) -> bytes:
    target = url.removeprefix(server.url)
    return f"{method} {target} HTTP/1.1\r\nHost: test\r\nContent-Length: {size}\r\n\r\n".encode()


@pytest.mark.slow
def test_4000_idle_and_1000_slow_connections_leave_other_clients_served(server, cleanup):
    _, most_descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_descriptors, most_descriptors))
    client, descriptors = server.client(), descriptor_count(server)
    upload = client.reserve("slow")
    block_ids = [blob.new_block_id() for _ in range(500)]

    for _ in range(4000):
        cleanup.enter_context(dial(server))
    slow_headers = [cleanup.enter_context(dial(server)) for _ in range(500)]
    for connection in slow_headers:
        connection.sendall(b"GET /health HTTP/1.1\r\nHo")
    slow_bodies = [
        cleanup.enter_context(UnfinishedRequest("PUT", blob.block_url(upload.url, block_id), 2))
        for block_id in block_ids
    ]
    for put in slow_bodies:
        put.send(b"a")
    # One for each connection, less the few in the first count that were about to close.
    wait_until(lambda: descriptor_count(server) >= descriptors + 4990, "all to be taken")
    assert descriptor_count(server) < descriptors + 5600

    payload = make_payload(4 * MIB)
    client.save("key", payload, block_size=MIB)
    assert client.restore("key") == payload

    for connection in slow_headers:
        connection.sendall(b"st: test\r\n\r\n")
    for put in slow_bodies:
        put.send(b"b")
    assert all(connection.recv(KIB).startswith(b"HTTP/1.1 200") for connection in slow_headers)
    assert all(put.response().status == 201 for put in slow_bodies)
    blob.put_block_list(upload.url, block_ids).expect(201)
    client.finalize(upload, 1000)
    assert client.restore("slow") == b"ab" * 500
    cleanup.close()


@pytest.mark.slow
def test_10000_aborted_transfers_return_descriptors_threads_and_memory(start_server):
    # AddressSanitizer would otherwise keep all that is freed.
    server = start_server(ASAN_OPTIONS="quarantine_size_mb=1")
    client, payload = server.client(), make_payload(8 * MIB)
    client.save("saved", payload)
    get = head(server, "GET", client.lookup("saved").url)
    put = head(server, "PUT", blob.block_url(client.reserve("key").url, "id"), MIB)
    put = put.replace(b"\r\n\r\n", b"\r\nExpect: 100-continue\r\n\r\n")
    files, threads = server.stored_files(), thread_count(server)

    def abort(number: int):
        """Alternates downloads with uploads, and resets with closes."""
        with socket.socket() as connection:
            connection.settimeout(PATIENCE_SECONDS)
            connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", number % 4 // 2, 0)
            )
            connection.connect((LOOPBACK, server.port))
            # Either reply shows that the transfer has begun.
            connection.sendall(put if number % 2 else get)
            assert connection.recv(KIB).startswith((b"HTTP/1.1 100", b"HTTP/1.1 200"))
            if number % 2:
                connection.sendall(bytes(KIB))

    def abort_and_settle(count: int):
        """In small waves, since AddressSanitizer keeps the memory of the largest backlog."""
        for _ in range(count // 40):
            together(lambda worker: [abort(worker + number) for number in range(10)], range(4))
            wait_until(lambda: thread_count(server) <= threads, "the threads to end")
        wait_until(lambda: server.stored_files() == files, "the half-written Parts to go")

    abort_and_settle(400)
    descriptors, memory = descriptor_count(server), resident_bytes(server)
    abort_and_settle(10000)
    # The pool of database connections may have grown by a few.
    wait_until(lambda: descriptor_count(server) <= descriptors + 16, "the descriptors to close")
    assert resident_bytes(server) - memory < 24 * MIB
    assert client.restore("saved") == payload


def test_a_download_goes_on_after_the_server_was_paused_in_the_midst_of_it(server):
    client, payload = server.client(), make_payload(32 * MIB)
    client.save("key", payload)
    url = client.lookup("key").url
    with ThreadPoolExecutor() as pool:
        download = pool.submit(blob.download, url)
        for _ in range(100):
            server.freeze()
            time.sleep(0.001)
            server.thaw()
            time.sleep(0.002)
    assert download.result() == payload


def test_running_out_of_descriptors_deletes_nothing(server, cleanup):
    client = server.client("v1")
    client.save("key", bytes(NOT_SMALL))
    download = client.lookup("key").url.removeprefix(server.url)
    kept, lookup = connect(f"{server.url}{V1_API}/cache?keys=key&version={VERSION}")
    cleanup.callback(kept.close)

    def get(target: str):
        kept.request("GET", target, None, client.headers)
        return read_response(kept)

    get(lookup).expect(200)
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # No new descriptor can be had; `poll` still needs room for its few.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        assert get(lookup).status in (200, 204)
        get(download).expect(503)
        waiting = cleanup.enter_context(dial(server))
        waiting.sendall(head(server, "GET", download))
    finally:
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)

    assert waiting.recv(KIB).startswith(b"HTTP/1.1 200")
    assert client.restore("key") == bytes(NOT_SMALL)
    cleanup.close()


@pytest.mark.concurrent
def test_under_a_low_descriptor_limit_every_client_is_served_in_turn(server):
    server.launcher = ["prlimit", "--nofile=128"]
    server.restart()
    client = server.client()

    def round_trip(number: int):
        key, payload = f"{number}.", make_payload(100 * KIB, str(number))
        client.save(key, payload)
        assert client.restore(key) == payload

    together(round_trip, range(150))
