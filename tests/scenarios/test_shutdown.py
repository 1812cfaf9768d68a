"""What survives SIGTERM and kill -9."""

import contextlib
import http.client
import itertools
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.payloads import KIB, MIB, make_payload
from harness.results_origin import ARTIFACT_SERVICE
from harness.service import LOOPBACK
from harness.waiting import PATIENCE_SECONDS, wait_until
from harness.web import SlowDownload, UnfinishedRequest, connect, read_response


@pytest.mark.concurrent
def test_sigterm_lets_running_transfers_finish(server):
    client, payload = server.client(), make_payload(16 * MIB)
    client.save("saved", payload)
    upload = client.reserve("unfinished")
    with (
        SlowDownload(client.lookup("saved").url) as download,
        UnfinishedRequest("PUT", upload.url, len(payload)) as put,
    ):
        # More than the sockets buffer, so the server has begun on it.
        put.send(payload[:-1])
        server.process.send_signal(signal.SIGTERM)
        server.wait_for_log("stopping")
        put.send(payload[-1:])
        put.response().expect(201)
        assert download.read() == payload
    assert server.wait() == 0

    server.start()
    client.finalize(upload, len(payload))
    assert client.restore("unfinished") == payload


@pytest.mark.one_backend
def test_an_idle_connection_does_not_hold_up_the_end(start_server):
    server = start_server(SHUTDOWN_TIMEOUT_SECONDS=3600)
    connection, target = connect(f"{server.url}/health")
    with contextlib.closing(connection):
        connection.request("GET", target)
        assert read_response(connection).expect(200).text.strip() == "healthy"
        assert server.stop() == 0


@pytest.mark.one_backend
@pytest.mark.slow
def test_a_stalled_upload_holds_up_the_end_only_until_the_timeout(start_server):
    server = start_server(SHUTDOWN_TIMEOUT_SECONDS=1)
    with UnfinishedRequest("PUT", server.client().reserve("key").url, 32 * MIB) as put:
        put.send(bytes(16 * MIB))
        assert server.stop() == 0
    assert server.stored_files() == []


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_request_that_waits_for_a_silent_peer_does_not_hold_up_the_end(start_server, cleanup):
    silent = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    silent.settimeout(PATIENCE_SECONDS)
    server = start_server(
        SHUTDOWN_TIMEOUT_SECONDS=0,
        DEFAULT_ACTIONS_RESULTS_URL=f"http://{LOOPBACK}:{silent.getsockname()[1]}",
    )
    with UnfinishedRequest("POST", f"{server.url}{ARTIFACT_SERVICE}/ListArtifacts", 2) as call:
        call.send(b"{}")
        cleanup.enter_context(silent.accept()[0])
        assert server.stop() == 0
    assert "still waiting" in server.log()


def test_urls_and_uploads_outlive_the_process(server, protocol):
    client = server.client(protocol)
    client.save("saved", b"payload")
    granted, upload = client.lookup("saved").url, client.reserve("unfinished")
    client.write(upload, b"in two blocks", block_size=7)
    server.kill()
    server.start()
    assert blob.download(granted) == b"payload"
    client.finalize(upload, 13)
    assert client.restore("unfinished") == b"in two blocks"


def test_every_acknowledged_save_survives_kill_9(server):
    attempted, acknowledged = [], []

    def save_until_cut_off(writer: int):
        client = server.client(("v1", "v2")[writer % 2])
        with contextlib.suppress(OSError, http.client.HTTPException):
            for number in itertools.count():
                key = f"{writer}-{number}."
                attempted.append(key)
                client.save(
                    key, make_payload(60 * KIB, key), block_size=(20 + 40 * (number % 2)) * KIB
                )
                acknowledged.append(key)

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(save_until_cut_off, writer) for writer in range(4)]
        try:
            wait_until(lambda: len(acknowledged) >= 30, "some saves")
        finally:
            server.kill()
    for writer in writers:
        writer.result()

    server.start()
    client = server.client()
    for key in attempted:
        restored = client.restore(key)
        if key in acknowledged or restored is not None:
            assert restored == make_payload(60 * KIB, key), key
