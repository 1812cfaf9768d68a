"""Clients that take all the connections, memory or descriptors that they can get stop no other."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise

import pytest

from harness import blob
from harness.bucket_front import ALWAYS, refuse
from harness.build_tools import ToolClient
from harness.client import CACHE_SERVICE
from harness.payloads import KIB, MIB, make_payload
from harness.resources import peak_resident_bytes, resident_bytes
from harness.service import LOOPBACK
from harness.together import together
from harness.tools import server_binary
from harness.waiting import wait_until
from harness.web import Response, SlowDownload, UnfinishedRequest, request

pytestmark = pytest.mark.one_backend

ARTIFACT_CALL = "/twirp/github.actions.results.api.v1.ArtifactService/CreateArtifact"
LOOKUP = f"{CACHE_SERVICE}/GetCacheEntryDownloadURL"
BLOCK_ID = "YQ=="
MEMORY_CAP = 128 * MIB


def is_sanitized() -> bool:
    return bool(re.search(rb"__[at]san_init", server_binary().read_bytes()))


@pytest.fixture
def capped_server(server):
    """Its peak is checked afterwards, unless a sanitizer adds memory of its own."""
    yield server
    if not is_sanitized():
        assert peak_resident_bytes(server) < MEMORY_CAP


def assert_serves(server):
    client = server.client()
    client.save("served", b"payload", block_size=4)
    assert client.restore("served") == b"payload"


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("POST", LOOKUP, 401), ("GET", "/health", 413), ("PUT", "/blobs/upload/00", 403)],
)
def test_without_a_token_a_declared_body_is_refused_before_it_is_sent(server, method, path, status):
    with UnfinishedRequest(method, server.url + path, 100) as unfinished:
        unfinished.response().expect(status)


@pytest.mark.slow
@pytest.mark.concurrent
@pytest.mark.parametrize("path", [LOOKUP, ARTIFACT_CALL, "/nowhere", None])
def test_trickling_without_a_token_on_every_connection_stops_no_job(start_server, cleanup, path):
    server = start_server(MAX_CONNECTIONS=20)
    url = server.client().reserve("slow").url
    upload = cleanup.enter_context(UnfinishedRequest("PUT", blob.block_url(url, BLOCK_ID), 2))
    upload.send(b"a")
    head = f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: 100000\r\n\r\n"
    tricklers = [
        cleanup.enter_context(socket.create_connection((LOOPBACK, server.port))) for _ in range(50)
    ]
    for trickler in tricklers:
        trickler.sendall(head.encode() if path else b"GET /")

    def trickle_until(future):
        for trickler in tricklers:
            with suppress(OSError):
                trickler.send(b"x")
        return future.done()

    with ThreadPoolExecutor() as pool:
        health = pool.submit(request, "GET", f"{server.url}/health")
        wait_until(lambda: trickle_until(health), "/health to answer", timeout=20)
    health.result().expect(200)
    upload.send(b"b")
    upload.response().expect(201)
    assert_serves(server)
    cleanup.close()


@pytest.mark.slow
@pytest.mark.concurrent
@pytest.mark.parametrize("transfer", ["download", "upload", "put"])
def test_one_jobs_slow_transfers_on_every_connection_stop_no_other(start_server, cleanup, transfer):
    server = start_server(MAX_CONNECTIONS=70)
    token, other, payload = (
        server.issuer.token(),
        server.client(repository="a/other"),
        bytes(8 * MIB),
    )
    greedy, tool = server.client(token=token), ToolClient(server.url, "http", token)
    for client in (greedy, other):
        client.save("large", payload)
    url, others_url = greedy.reserve("key").url, other.lookup("large").url
    download_url = greedy.lookup("large").url
    start = {
        "download": lambda: SlowDownload(download_url),
        "upload": lambda: UnfinishedRequest("PUT", blob.block_url(url, BLOCK_ID), 2),
        "put": lambda: UnfinishedRequest("PUT", tool.url + "key", 2, tool.headers),
    }[transfer]

    for _ in range(69):
        cleanup.enter_context(start())
    with SlowDownload(others_url) as newest:
        assert_serves(server)
        assert newest.read() == payload
    cleanup.close()


@pytest.mark.slow
@pytest.mark.concurrent
def test_300_unfinished_passthrough_bodies_share_one_ceiling(capped_server, cleanup):
    for _ in range(300):
        call = UnfinishedRequest("POST", capped_server.url + ARTIFACT_CALL, MIB)
        cleanup.enter_context(call).send(bytes(MIB - 1))
    url = capped_server.client().reserve("key").url
    blob.put_block(url, BLOCK_ID, b"data").expect(201)
    request("PUT", f"{url}&comp=blocklist", blob.block_list([BLOCK_ID]).ljust(16 * MIB)).expect(201)
    assert_serves(capped_server)
    cleanup.close()


@pytest.mark.slow
@pytest.mark.concurrent
def test_large_passthrough_replies_share_that_ceiling(capped_server, results_origin):
    capped_server.settings["DEFAULT_ACTIONS_RESULTS_URL"] = results_origin.url
    capped_server.restart()

    def call():
        return request("POST", capped_server.url + ARTIFACT_CALL, b"{}")

    results_origin.replies["CreateArtifact"] = Response(200, bytes(16 * MIB))
    assert set(together(lambda _: len(call().expect(200).body), range(24))) == {16 * MIB}
    results_origin.replies["CreateArtifact"] = Response(200, bytes(16 * MIB + 1))
    assert str(16 * MIB) in call().expect(503).text


@pytest.mark.slow
@pytest.mark.concurrent
def test_a_download_takes_no_more_memory_than_the_manual_allows(server, cleanup):
    client = server.client()
    client.save("key", bytes(16 * MIB))
    url, before = client.lookup("key").url, resident_bytes(server)
    for _ in range(200):
        cleanup.enter_context(SlowDownload(url)).read(1)
    assert is_sanitized() or resident_bytes(server) - before < 200 * 384 * KIB
    cleanup.close()


@pytest.mark.slow
@pytest.mark.concurrent
@pytest.mark.parametrize("shape", ["long ids", "short ids", "attributes"])
def test_20_of_the_largest_block_lists_take_turns(capped_server, shape):
    block_id = "Q" * (128 if shape == "long ids" else 4)
    body, status = blob.block_list([block_id] * 100_000), 201
    if shape == "attributes":
        names = b"".join(b' a%x=""' % number for number in range(1_500_000))
        body, status = b"<BlockList" + names + b"/>", 400
    client = capped_server.client()

    def send(number: int):
        url = client.reserve(str(number)).url
        blob.put_block(url, block_id, b"data").expect(201)
        request("PUT", f"{url}&comp=blocklist", body).expect(status)

    together(send, range(20))


@pytest.mark.slow
@pytest.mark.concurrent
def test_a_stalled_block_list_is_cut_when_another_needs_its_memory(server):
    url = server.client().reserve("key").url
    blob.put_block(url, BLOCK_ID, b"data").expect(201)
    url, body = f"{url}&comp=blocklist", blob.block_list([BLOCK_ID]).ljust(16 * MIB)
    with UnfinishedRequest("PUT", url, len(body)) as stalled:
        stalled.send(body[:-1])
        request("PUT", url, body).expect(201)
        with pytest.raises(ConnectionError):
            stalled.response()


@pytest.mark.concurrent
def test_lookups_full_of_empty_objects_take_turns(capped_server):
    client = capped_server.client()
    headers = client.headers | {"Content-Type": "application/json"}

    def send(size: int):
        body = b"[" + b"{}," * (size // 3 - 2) + b"{}]"
        return request("POST", capped_server.url + LOOKUP, body, headers).status

    assert set(together(send, [MIB] * 8)) == {413}
    assert set(together(send, [256 * KIB] * 40)) == {400}


@pytest.mark.slow
@pytest.mark.concurrent
def test_slow_downloads_of_parts_fit_the_stated_connection_limit(start_server, s3_front, cleanup):
    def refuse_merges(front, call):
        return (
            refuse(403, "AccessDenied")(front, call)
            if "/merged" in call.path
            else front.serve(call)
        )

    s3_front.inject(refuse_merges, "put", times=ALWAYS)
    server = start_server(**s3_front.settings(), LOCAL_CACHE_MAX_SIZE_BYTES=0)
    server.launcher = ["prlimit", "--nofile=512"]
    server.restart()
    server.wait_for_log("max_connections=85")
    # A download stalls in the first Part, and could read ahead through all the others.
    client, payload = server.client("v1"), make_payload(MIB + 16 * KIB)
    edges = [0, *range(MIB, len(payload) + 1, KIB)]

    def save(number: int) -> str:
        upload = client.reserve(f"{number}.")
        for start, end in reversed(list(pairwise(edges))):
            client.send_chunk(upload, start, payload[start:end]).expect(204)
        client.finalize(upload, len(payload))
        return client.lookup(f"{number}.").url

    urls = together(save, range(31))
    downloads = [cleanup.enter_context(SlowDownload(url)) for url in urls * 2]
    assert all(download.status == 200 for download in downloads)
    assert_serves(server)
    assert all(download.read() == payload for download in downloads[:31])
    assert "Too many open files" not in server.log()
    cleanup.close()
