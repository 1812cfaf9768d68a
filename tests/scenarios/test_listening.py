"""The ports that the server listens on, and how it stops listening."""

import signal
from contextlib import closing

import pytest

from harness.payloads import MIB
from harness.service import LOOPBACK, ReservedPort, Service
from harness.together import together
from harness.waiting import wait_until
from harness.web import UnfinishedRequest, request

pytestmark = pytest.mark.one_backend


def test_a_management_port_takes_management_off_the_port_of_jobs(start_server, cleanup):
    port = cleanup.enter_context(closing(ReservedPort())).number
    server = start_server(MANAGEMENT_PORT=port)
    management = f"http://{LOOPBACK}:{port}"
    request("POST", f"{management}/management-api/tokens", b"{}").expect(401)
    request("POST", f"{server.url}/management-api/tokens", b"{}").expect(404)
    request("GET", f"{management}/ready").expect(200)

    client = server.client("v1", server.run("token", "--repository", "laptop").stdout.strip())
    client.send_lookup("key").expect(204)
    client.base_url = management
    client.send_lookup("key").expect(404)


def test_a_port_in_use_stops_start_up_and_is_named(server, tmp_path):
    result = server.run(DATA_DIR=tmp_path)
    assert result.returncode != 0
    assert f"cannot listen on port {server.port}" in result.stderr


def test_during_the_shutdown_delay_the_server_is_unready_but_serves(start_server):
    server = start_server(SHUTDOWN_DELAY_SECONDS=3600)
    request("GET", f"{server.url}/ready").expect(200)
    try:
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: request("GET", f"{server.url}/ready").status == 503, "unreadiness")
        client = server.client()
        client.save("key", b"payload")
        assert client.restore("key") == b"payload"
        assert request("GET", f"{server.url}/health").expect(200).headers["Connection"] == "close"
    finally:
        server.kill()


def test_while_it_drains_the_server_refuses_new_clients_and_leaves_none_hanging(start_server):
    server = start_server(SHUTDOWN_TIMEOUT_SECONDS=3600)
    with UnfinishedRequest("PUT", server.client().reserve("key").url, 16 * MIB + 1) as put:
        # More than the sockets buffer, so the server has begun on it.
        put.send(bytes(16 * MIB))
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not Service.is_ready(server), "the port to close")
        put.send(b"x")
        put.response().expect(201)
    assert server.wait() == 0


@pytest.mark.concurrent
def test_clients_past_the_connection_limit_wait_their_turn(start_server):
    client = start_server(MAX_CONNECTIONS=2).client()

    def round_trip(number: int):
        client.save(f"{number}.", bytes([number]) * MIB)
        assert client.restore(f"{number}.") == bytes([number]) * MIB

    together(round_trip, range(16))
