"""The log tells what happened, and can be shown to anyone."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import blob
from harness.results_origin import ARTIFACT_SERVICE
from harness.tokens import MAIN, READ, SigningKey
from harness.web import request


def signature_of(url: str) -> str:
    return parse_qs(urlsplit(url).query)["sig"][0]


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_no_token_key_or_signature_is_logged(start_server, backend_settings, issuer, log_format):
    settings = {"MANAGEMENT_API_KEY": "management-key-of-this-test"}
    if url := backend_settings.get("DB_POSTGRES_URL"):
        settings["DB_POSTGRES_URL"] = url.replace("@", ":database-password@")
    server = start_server(DEBUG=1, LOG_FORMAT=log_format, **settings)
    tokens = [
        issuer.token(),
        issuer.token(exp=1),
        SigningKey().sign(issuer.claims()),
        server.run("token", "--repository", "laptop").stdout.strip(),
    ]
    for token in tokens:
        for protocol in ("v1", "v2"):
            client = server.client(protocol, token)
            client.send_lookup("key")
            client.send_reserve("reserved")
        request("POST", f"{server.url}{ARTIFACT_SERVICE}/CreateArtifact", b"{}", client.headers)

    client = server.client("v2", tokens[0])
    upload = client.reserve("key")
    client.write(upload, b"payload", block_size=4)
    client.finalize(upload, 7)
    download = client.lookup("key").url
    for url in (upload.url, download):
        request("GET", url)
        blob.put_blob(url, b"refused")
        request("GET", url.replace("/blobs/", "/no-such-route/"))
    server.stop()

    log = server.log()
    assert "reserved" in log
    secrets = [part for token in tokens for part in token.split(".")[1:]]
    secrets += [signature_of(upload.url), signature_of(download)]
    for secret in [*secrets, settings["MANAGEMENT_API_KEY"], "database-password"]:
        assert secret[:24] not in log


@pytest.mark.one_backend
def test_each_api_call_is_one_json_line_whatever_the_key_holds(start_server):
    server, key = start_server(LOG_FORMAT="json"), 'a"b\\c\n{"forged": 1}\x1b[2J'
    client = server.client()
    client.lookup(key)
    client.save(key, b"payload")
    client.lookup(key)
    server.stop()
    records = [json.loads(line) for line in server.log().splitlines()]
    calls = [record for record in records if "status" in record]
    assert [call["key"] for call in calls if "key" in call] == [key] * 4


@pytest.mark.one_backend
def test_a_refused_reservation_is_a_warning_in_every_protocol(start_server, protocol):
    server = start_server(LOG_FORMAT="json")
    server.client(protocol, scopes={MAIN: READ}).send_reserve("key")
    server.stop()
    records = [json.loads(line) for line in server.log().splitlines()]
    [refusal] = [record for record in records if "error" in record]
    assert refusal["level"] == "warning"
    assert refusal["error"].startswith("cache write denied:")
    assert refusal["repository"]


@pytest.mark.one_backend
def test_a_key_cannot_forge_a_line_of_the_text_log(server):
    server.client().lookup("start\nforged\x1b[2J")
    assert "start" in server.wait_for_log("forged")
    assert "\x1b" not in server.log()
