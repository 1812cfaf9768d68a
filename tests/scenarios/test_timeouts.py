"""The two-minute timeouts, on a clock that runs fast."""

import contextlib
import select
import socket
import time

import pytest

from harness.clock import set_clock
from harness.payloads import MIB, make_payload
from harness.server import Server
from harness.service import LOOPBACK
from harness.waiting import wait_until
from harness.web import SlowDownload, UnfinishedRequest

pytestmark = pytest.mark.slow

SPEED = 20


def server_seconds() -> float:
    return time.monotonic() * SPEED


@pytest.fixture
def server(issuer):
    with contextlib.closing(Server(issuer)) as server:
        set_clock(server, speed=SPEED)
        server.start()
        yield server
        print(server.log()[-8000:])


def test_silent_and_dawdling_connections_close_after_two_minutes(server, cleanup):
    opened_at, lifetimes = server_seconds(), {}
    connections = {
        name: cleanup.enter_context(socket.create_connection((LOOPBACK, server.port)))
        for name in ("silent", "endless headers")
    }
    connections["endless headers"].sendall(b"GET /health HTTP/1.1\r\nX-Endless: ")

    def both_closed() -> bool:
        with contextlib.suppress(ConnectionError):
            connections["endless headers"].sendall(b"x")
        for name, connection in connections.items():
            if select.select([connection], [], [], 0)[0]:
                lifetimes.setdefault(name, server_seconds() - opened_at)
        return len(lifetimes) == 2

    wait_until(both_closed, "the server to close both connections")
    # The pools of Go and Rust clients reuse a connection for 90 seconds.
    assert min(lifetimes.values()) > 110


def test_transfers_that_keep_moving_outlast_every_timeout(server):
    owner, rival, payload = server.client(), server.client(), make_payload(16 * MIB)
    owner.save("saved", payload)
    upload, until = owner.reserve("key"), server_seconds() + 150
    with (
        SlowDownload(owner.lookup("saved").url) as download,
        UnfinishedRequest("PUT", upload.url, len(payload)) as put,
    ):
        while server_seconds() < until:
            put.send(download.read(MIB))
            time.sleep(30 / SPEED)
        rival.refusal(rival.send_reserve("key"), 409)
        put.send(download.read())
        put.response().expect(201)
    owner.finalize(upload, len(payload))
    assert rival.restore("key") == payload
