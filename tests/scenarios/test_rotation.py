"""Replacing the management key and the signing secret while jobs run."""

import pytest

from harness.cluster import crosswise, under_load
from harness.management import Management
from harness.payloads import KIB, make_payload
from harness.waiting import wait_until
from harness.web import UnfinishedRequest, request

PAYLOAD = make_payload(64 * KIB)


def succeed(server, *arguments) -> str:
    result = server.run(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def own_token(server) -> str:
    return succeed(server, "token", "--repository", "laptop")


def traded_token(server) -> str:
    headers = {"Authorization": f"Bearer {server.issuer.token()}"}
    return request("POST", f"{server.url}/job/token", b"", headers).expect(200).json()["token"]


def lookup_status(server, token: str) -> int:
    return server.client(token=token).send_lookup("key").status


def test_a_rotated_management_key_replaces_the_old_one_for_good(server):
    old, token = Management(server), own_token(server)
    assert str(server.data_folder / "management.key") in succeed(server, "rotate", "management-key")
    new = Management(server)
    for _ in range(2):
        assert old.send("GET", "/status").status == 401
        assert new.send("GET", "/status").status == 200
        assert lookup_status(server, token) == 200
        server.restart()
    assert (server.data_folder / "management.key").stat().st_mode & 0o777 == 0o600
    assert new.post("/rotations/management-key") == {}
    assert new.key not in server.log()


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_rotated_key_that_cannot_be_written_at_first_is_written_later(server):
    old, file = Management(server), server.data_folder / "management.key"
    file.unlink()
    file.mkdir()
    old.post("/rotations/management-key")
    server.wait_for_log("cannot save the management key")
    file.rmdir()
    wait_until(file.exists, "the key to be written")
    succeed(server, "status")


def test_a_key_that_is_a_setting_is_not_rotated(start_server):
    result = start_server(MANAGEMENT_API_KEY="chosen-by-the-operator").run(
        "rotate", "management-key"
    )
    assert result.returncode == 1
    assert "set by MANAGEMENT_API_KEY" in result.stderr


def test_a_deleted_key_file_gives_a_new_key_or_says_that_it_does_not(server, backend):
    old = Management(server)
    server.wait_for_log("listening")
    assert "was missing" not in server.log()
    (server.data_folder / "management.key").unlink()
    server.restart()
    if backend == "sqlite":
        server.wait_for_log("the key is a new one")
        assert old.send("GET", "/status").status == 401
    else:
        server.wait_for_log("rotate management-key")
        assert Management(server).key == old.key
    succeed(server, "status")


def test_what_the_old_secret_signed_works_through_the_grace_period(server):
    tokens = [own_token(server), traded_token(server)]
    client = server.client()
    client.save("saved", PAYLOAD)
    hit, upload = client.lookup("saved"), client.reserve("running")

    assert "24h" in succeed(server, "rotate", "signing-secret")
    client.write(upload, PAYLOAD)
    client.finalize(upload, len(PAYLOAD))
    server.restart()
    assert client.restore("running") == PAYLOAD
    assert request("GET", hit.url).expect(200).body == PAYLOAD
    assert [lookup_status(server, token) for token in tokens] == [200, 200]

    again = server.run("rotate", "signing-secret", "--grace", "1h")
    assert again.returncode == 1
    assert "grace period" in again.stderr
    assert [lookup_status(server, token) for token in tokens] == [200, 200]

    tokens.append(own_token(server))
    succeed(server, "rotate", "signing-secret", "--now")
    assert [lookup_status(server, token) for token in tokens] == [401, 401, 401]
    assert request("GET", hit.url).status in {401, 403}
    assert client.restore("saved") == PAYLOAD


@pytest.mark.slow
def test_a_token_made_after_the_rotation_outlasts_the_grace_period(server):
    old = own_token(server)
    Management(server).post("/rotations/signing-secret", graceSeconds=1)
    new = own_token(server)
    wait_until(lambda: lookup_status(server, old) == 401, "the grace period to end")
    assert lookup_status(server, new) == 200
    succeed(server, "rotate", "signing-secret")


def status_of_call_that_spans(rotation, server, path: str, headers: dict[str, str]) -> int:
    headers = headers | {"Expect": "100-continue"}
    with UnfinishedRequest("POST", server.url + path, 2, headers) as held:
        held.wait_for_continue()
        succeed(server, "rotate", *rotation.split())
        held.send(b"{}")
        return held.response().status


@pytest.mark.parametrize(("option", "status"), [("--now", 401), ("--grace 1h", 409)])
def test_a_trade_carries_no_token_past_a_rotation(server, option, status):
    headers = {"Authorization": f"Bearer {own_token(server)}"}
    rotation = f"signing-secret {option}"
    assert status_of_call_that_spans(rotation, server, "/job/token", headers) == status


def test_a_call_that_is_held_open_does_not_outlast_its_key(server):
    headers = {"X-Api-Key": Management(server).key}
    path = "/management-api/tokens?repository=1"
    assert status_of_call_that_spans("management-key", server, path, headers) == 401


@pytest.mark.one_backend
def test_a_mistaken_command_rotates_nothing(server):
    mistakes = {
        "": "either",
        "key": "either",
        "management-key signing-secret": "either",
        "management-key --grace 1h": "no option",
        "signing-secret --grace 24": "needs a unit",
        "signing-secret --grace 0": "--now",
        "signing-secret --grace 1h --now": "one of",
        "signing-secret --grace 999d": "graceSeconds",
    }
    for arguments, words in mistakes.items():
        result = server.run("rotate", *arguments.split())
        assert result.returncode == 2
        assert words in result.stderr
    assert "rotated" not in server.log()


@pytest.mark.slow
def test_replicas_follow_both_rotations_and_fail_no_transfer(cluster):
    one, other = (cluster.new_replica(MANAGEMENT_API_KEY=None) for _ in range(2))
    one.start()
    other.start()
    old, token = Management(other), own_token(one)
    with under_load(crosswise(one, other)):
        succeed(one, "rotate", "signing-secret")
        assert lookup_status(other, own_token(one)) == 200
        succeed(one, "rotate", "management-key")
        wait_until(lambda: Management(other).key != old.key, "the other replica's file to change")
    assert Management(other).key == Management(one).key
    assert old.send("GET", "/status").status == 401
    assert lookup_status(other, token) == 200

    succeed(other, "rotate", "signing-secret", "--now")
    wait_until(lambda: lookup_status(one, token) == 401, "the first replica to follow")
