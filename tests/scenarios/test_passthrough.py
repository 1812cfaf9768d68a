"""Results calls that are not about the cache go to the Default Results Origin, and only there."""

import pytest

from harness.buildkit import BuildKit
from harness.client import CACHE_SERVICE
from harness.job import job_environment
from harness.postgres import Postgres
from harness.results_origin import ARTIFACT_SERVICE, ResultsOrigin
from harness.server import Server
from harness.web import Response, request

pytestmark = pytest.mark.one_backend


@pytest.fixture
def server(start_server, results_origin):
    return start_server(DEFAULT_ACTIONS_RESULTS_URL=f"{results_origin.url}/")


def call_artifacts(server, method: str = "CreateArtifact", **headers) -> Response:
    headers = server.client().headers | {"Content-Type": "application/json"} | headers
    return request("POST", f"{server.url}{ARTIFACT_SERVICE}/{method}", b"{}", headers)


def test_a_call_arrives_with_its_target_token_and_body_intact(server, results_origin):
    target, body = f"{ARTIFACT_SERVICE}/CreateArtifact?a=b+c%2F", bytes(range(256))
    headers = server.client().headers | {"Content-Type": "application/protobuf"}
    request("POST", server.url + target, body, headers).expect(200)

    [forwarded] = results_origin.requests
    assert (forwarded.method, forwarded.target, forwarded.body) == ("POST", target, body)
    assert {name: forwarded.headers[name] for name in headers} == headers


def test_a_reply_comes_back_as_the_origin_gave_it(server, results_origin):
    for status in (200, 403, 409, 429, 500):
        headers = {"Content-Type": "application/json", "Retry-After": "17"}
        results_origin.replies["CreateArtifact"] = Response(status, b'{"code":"theirs"}', headers)
        response = call_artifacts(server).expect(status)
        assert response.body == b'{"code":"theirs"}'
        assert {name: response.headers[name] for name in headers} == headers
    assert len(results_origin.requests) == 5, "a call that may have had effect is not repeated"


def test_the_token_goes_nowhere_but_to_the_origin(server, results_origin, cleanup):
    elsewhere = cleanup.enter_context(ResultsOrigin())
    results_origin.replies["Moved"] = Response(307, b"", {"Location": f"{elsewhere.url}/twirp/a/b"})
    call_artifacts(server, "Moved").expect(307)
    host = elsewhere.url.removeprefix("http://")
    call_artifacts(server, **{"Host": host, "X-Forwarded-Host": host}).expect(200)
    assert elsewhere.requests == []


def test_nothing_but_other_twirp_services_is_forwarded(server, results_origin):
    client = server.client()
    client.save("key", b"payload")
    for target in (
        f"{CACHE_SERVICE}/UnknownMethod",
        "/other",
        "/twirp/../other",
        "/twirp/%2e%2e/other",
    ):
        assert request("POST", server.url + target, b"{}", client.headers).status in (400, 404)
    assert results_origin.requests == []


def test_an_origin_that_hangs_up_is_a_twirp_error(server, results_origin):
    results_origin.replies["CreateArtifact"] = None
    assert "Results" in server.client().refusal(call_artifacts(server), 503)


def test_an_origin_that_leads_back_to_the_server_is_named_at_once(server):
    server.settings["DEFAULT_ACTIONS_RESULTS_URL"] = server.url
    server.restart()
    assert "DEFAULT_ACTIONS_RESULTS_URL" in server.client().refusal(call_artifacts(server), 412)


def test_a_job_that_may_not_use_the_cache_still_reaches_its_artifacts(start_server, results_origin):
    server = start_server(
        ALLOWED_REPOSITORIES="none", DEFAULT_ACTIONS_RESULTS_URL=results_origin.url
    )
    assert call_artifacts(server).expect(200).json() == {"ok": True}


def test_another_issuers_token_is_not_sent_to_github(start_server, results_origin):
    # With no origin set, the proxy keeps even a faulty server on loopback.
    server = start_server(DEFAULT_ACTIONS_RESULTS_URL=None, https_proxy=results_origin.url)
    assert "DEFAULT_ACTIONS_RESULTS_URL" in server.client().refusal(call_artifacts(server), 403)


@pytest.mark.slow
def test_artifacts_pass_with_the_database_and_the_store_down(issuer, results_origin, cleanup):
    postgres = cleanup.enter_context(Postgres())
    settings = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": postgres.url}
    with Server(issuer, DEFAULT_ACTIONS_RESULTS_URL=results_origin.url, **settings) as server:
        postgres.stop()
        server.storage_folder.rename(server.folder / "moved")
        assert call_artifacts(server).expect(200).json() == {"ok": True}


def test_a_job_that_is_not_admitted_goes_on_using_the_origins_cache(issuer, cleanup):
    origin = cleanup.enter_context(Server(issuer))
    settings = {"ALLOWED_REPOSITORIES": "none", "DEFAULT_ACTIONS_RESULTS_URL": origin.url}
    server = cleanup.enter_context(Server(issuer, **settings))

    buildkit = BuildKit(job_environment(f"{server.url}/below/a/prefix/", issuer.token(), "v2"))
    assert buildkit.save("layer", b"payload")
    assert not buildkit.save("layer", b"again")
    assert buildkit.load("layer") == b"payload"
    server.client("v2-protobuf").save("key", b"in protobuf")
    assert origin.client().restore("key") == b"in protobuf"

    assert server.metrics()["cache_uploads_total"] == 0
    server.wait_for_log("not admitted", "ALLOWED_REPOSITORIES")
    result = server.run("check", ACTIONS_RUNTIME_TOKEN=issuer.token())
    assert result.returncode == 1
    assert "saved" not in result.stdout


def test_where_nothing_can_be_forwarded_it_misses_and_is_told_why(start_server, protocol):
    server = start_server(ALLOWED_REPOSITORIES="none", DEFAULT_ACTIONS_RESULTS_URL=None)
    client = server.client(protocol)
    assert client.lookup("key") is None
    reply = client.send_reserve("key").expect(403 if protocol == "v1" else 200)
    assert b"cache write denied: " in reply.body
    assert b"ALLOWED_REPOSITORIES" in reply.body
