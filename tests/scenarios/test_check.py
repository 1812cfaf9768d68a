"""`check` and `health`, against the real server and against proxies that are set up wrongly."""

import re

import pytest

from harness.mock_http import MockHttpServer
from harness.service import LOOPBACK, ReservedPort
from harness.web import Response, request

pytestmark = pytest.mark.one_backend


class FaultyProxy(MockHttpServer):
    """Forwards to a server. `fault` sees each request and its reply, and returns the reply."""

    def __init__(self, server, fault):
        super().__init__()
        self.origin = server.url
        self.fault = fault

    def respond(self, incoming):
        reply = request(
            incoming.method, self.origin + incoming.target, incoming.body, dict(incoming.headers)
        )
        return self.fault(incoming, Response(reply.status, reply.body))


def limit_bodies(incoming, reply):
    return Response(413) if len(incoming.body) > 2**20 else reply


def drop_large_requests(incoming, reply):
    return None if len(incoming.body) > 2**20 else reply


def alter_downloads(_incoming, reply):
    return Response(200, reply.body[::-1]) if len(reply.body) > 2**20 else reply


def show_a_login_page(_incoming, _reply):
    return Response(200, b"<html>Sign in</html>")


def redirect(_incoming, _reply):
    return Response(308)


def test_on_the_servers_host_it_needs_no_arguments(server):
    result = server.run("check")

    assert result.returncode == 0, result.stderr
    assert re.findall(r"^(v\d): saved 8 MiB at [\d.]+ MB/s", result.stdout, re.M) == ["v1", "v2"]
    for protocol in ("v1", "v2"):
        server.wait_for_log(f"{protocol} finalize", f"bytes={8 * 2**20}")
        server.wait_for_log(f"{protocol} lookup", "result=hit")


def test_it_reaches_this_hosts_server_past_a_proxy_for_the_internet(server, results_origin):
    result = server.run("check", http_proxy=results_origin.url)
    assert result.returncode == 0, result.stderr
    assert results_origin.requests == []


def test_a_bad_url_is_named_after_where_it_came_from(server):
    result = server.run("check", ACTIONS_CACHED_URL="cache.test:3000")
    assert (result.returncode, "ACTIONS_CACHED_URL must be" in result.stderr) == (2, True)


def test_elsewhere_it_needs_only_the_url_and_a_token(server, issuer):
    elsewhere = {"PORT": None, "DATA_DIR": "/nonexistent"}

    without = server.run("check", "--url", server.url, **elsewhere)
    assert without.returncode == 1
    assert "ACTIONS_RUNTIME_TOKEN" in without.stderr

    token = f"{issuer.token()}\r\n"
    result = server.run("check", "--url", server.url, ACTIONS_RUNTIME_TOKEN=token, **elsewhere)
    assert result.returncode == 0, result.stderr


def test_a_wrong_advertised_address_is_named_without_its_signature(start_server, cleanup):
    closed = ReservedPort()
    cleanup.callback(closed.close)
    advertised = f"http://{LOOPBACK}:{closed.number}"
    server = start_server(API_BASE_URL=advertised)

    result = server.run("check", "--url", server.url)

    assert result.returncode == 1
    assert "v1: download failed" in result.stderr
    assert "v2: upload failed" in result.stderr
    assert f"hands out URLs on {advertised}," in result.stderr
    assert "sig=" not in result.stderr


@pytest.mark.parametrize(
    ("fault", "step", "cause"),
    [
        (limit_bodies, "upload", "client_max_body_size"),
        (drop_large_requests, "upload", "MTU"),
        (alter_downloads, "download", "alters bodies"),
        (show_a_login_page, "reserve", "another program"),
        (redirect, "reserve", "redirects"),
    ],
)
def test_a_faulty_proxy_fails_both_protocols_at_the_right_step(server, issuer, fault, step, cause):
    with FaultyProxy(server, fault) as proxy:
        result = server.run("check", "--url", proxy.url, ACTIONS_RUNTIME_TOKEN=issuer.token())

    assert result.returncode == 1
    assert re.findall(r"(v\d): (\w+) failed", result.stderr) == [("v1", step), ("v2", step)]
    assert result.stderr.count(cause) == 2


def test_a_refused_token_shows_the_servers_reason(server, issuer):
    read_only = issuer.token(scopes={"refs/heads/main": 1})
    result = server.run("check", ACTIONS_RUNTIME_TOKEN=read_only)
    assert result.returncode == 1
    assert result.stderr.count("cache write denied") == 2

    result = server.run("check", ACTIONS_RUNTIME_TOKEN=issuer.token(exp=1))
    assert result.stderr.count("status 401") == 2


def test_both_commands_tell_a_running_server_from_a_stopped_one(server, issuer):
    assert server.run("health").returncode == 0
    server.stop()
    assert server.run("health").returncode == 1

    result = server.run("check", ACTIONS_RUNTIME_TOKEN=issuer.token())
    assert result.returncode == 1
    assert "not running" in result.stderr
