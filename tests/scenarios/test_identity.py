"""Whose tokens are believed: issuers and their keys, the allow-list, and our own tokens."""

import time

import pytest

from harness.client import V1Client
from harness.issuer import Issuer
from harness.together import together
from harness.tokens import MAIN, READ, REPOSITORY, SigningKey, numeric_id, signing_input
from harness.waiting import wait_until

pytestmark = pytest.mark.one_backend

# What act and Gitea give their jobs: no issuer, no repository, an empty scope and no read bit.
ACT_CLAIMS = {"ac": '[{"Scope":"","Permission":2}]', "TaskID": 1, "RunID": 1, "JobID": 1}


def status_for(server, token: str | None = None, **claims) -> int:
    """The listing is the one call that is neither forwarded nor answered as a miss."""
    return server.client("v1", token, **claims).send_listing("key").status


@pytest.fixture
def own_issuer(cleanup):
    return cleanup.enter_context(Issuer())


def test_keys_are_fetched_when_first_needed_and_once(start_server, own_issuer):
    server = start_server(own_issuer)
    assert own_issuer.requests == []
    assert together(lambda _: status_for(server), range(8)) == [200] * 8
    assert own_issuer.key_set_fetches == 1


def test_a_custom_issuer_whose_keys_are_at_the_root_is_found_by_discovery(start_server, cleanup):
    server = start_server(cleanup.enter_context(Issuer("/octo-enterprise")))
    assert status_for(server) == 200


def test_without_discovery_keys_come_from_the_usual_path(start_server, own_issuer):
    own_issuer.has_discovery = False
    assert status_for(start_server(own_issuer)) == 200


def test_a_configured_key_set_url_serves_an_issuer_that_is_not_a_url(start_server, issuer):
    server = start_server(ACTIONS_TOKEN_ISSUER="vstoken", ACTIONS_TOKEN_JWKS_URL=issuer.key_set_url)
    assert status_for(server, iss="vstoken") == 200
    assert status_for(server) == 401


@pytest.mark.parametrize("omitted", ["kid", "x5t"])
def test_a_token_may_name_its_key_in_either_way(repository, issuer, omitted):
    token = issuer.keys[0].sign(issuer.claims(), **{omitted: None})
    assert status_for(repository.server, token) == 200


@pytest.mark.slow
def test_rotation_admits_the_new_key_and_shuts_out_the_withdrawn_one(start_server, own_issuer):
    server, old_token = start_server(own_issuer), own_issuer.token()
    assert status_for(server, old_token) == 200
    own_issuer.rotate(withdraw_old=True)
    wait_until(lambda: status_for(server) == 200, "the new key to be accepted")
    assert status_for(server, old_token) == 401


def test_unknown_keys_do_not_flood_the_issuer(start_server, own_issuer):
    server, stranger = start_server(own_issuer), SigningKey()
    for number in range(50):
        assert status_for(server, stranger.sign(own_issuer.claims(), kid=f"key-{number}")) == 401
    assert own_issuer.key_set_fetches < 10


def test_known_keys_outlast_an_outage_of_the_issuer(start_server, own_issuer):
    server = start_server(own_issuer)
    assert status_for(server) == 200
    own_issuer.available = False
    assert status_for(server, SigningKey().sign(own_issuer.claims())) in (401, 503)
    assert status_for(server) == 200


def test_an_outage_of_the_issuer_is_not_remembered(start_server, own_issuer, protocol):
    own_issuer.available = False
    client = start_server(own_issuer).client(protocol)
    client.refusal(client.send_reserve("key"), 503)
    own_issuer.available = True
    wait_until(lambda: client.send_lookup("key").status != 503, "the issuer to be asked again")
    client.save("key", b"payload")


def test_the_audience_is_checked_once_it_is_set(start_server):
    server = start_server(ACTIONS_TOKEN_AUDIENCE="first, second")
    assert status_for(server, aud="second") == 200
    assert status_for(server, aud=["other", "first"]) == 200
    assert status_for(server, aud="other") == 401
    assert status_for(server, aud=None) == 401


def test_a_token_with_no_ac_is_answered_as_github_answers_it(repository):
    client = repository.client(ac=None)
    assert client.refusal(client.send_lookup("key"), 403).startswith("cache read denied:")
    reservation = client.send_reserve("key").expect(200).json()
    assert not reservation.get("ok")
    assert reservation["message"].startswith("cache write denied:")


def test_a_token_with_no_repository_id_is_told_which_claim_it_lacks(repository):
    client = repository.client("v1", repository_id=None)
    assert "no repository_id claim" in client.refusal(client.send_reserve("key"), 401)


def own_token(server, *options: str) -> str:
    result = server.run("token", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_our_own_tokens_need_no_allow_list_and_carry_their_scopes(start_server):
    server = start_server(ALLOWED_REPOSITORIES=None)

    def client(*options: str):
        return server.client("v1", own_token(server, "--repository", "laptop", *options))

    client("--ref", MAIN).save("key", b"payload")
    assert client("--ref", "refs/heads/topic").lookup("key") is None
    assert client("--ref", "refs/heads/topic", "--read", MAIN).restore("key") == b"payload"
    reader = client("--ref", MAIN, "--read-only")
    assert reader.restore("key") == b"payload"
    reader.refusal(reader.send_reserve("other"), 403)


def test_our_own_token_joins_a_repository_by_its_id_alone(server):
    server.client().save("key", b"payload")
    for name, expected in [(REPOSITORY, None), (numeric_id(REPOSITORY), b"payload")]:
        token = own_token(server, "--repository", name, "--ref", MAIN)
        assert server.client("v2", token).restore("key") == expected


def test_our_own_tokens_last_until_they_are_revoked(server):
    token = own_token(server, "--repository", "laptop")
    server.restart()
    assert status_for(server, token) == 200
    own_token(server, "--revoke-all")
    assert status_for(server, token) == 401
    assert status_for(server, own_token(server, "--repository", "laptop")) == 200
    server.restart()
    assert status_for(server, token) == 401


def test_another_installation_refuses_our_own_token(server, repository):
    assert status_for(repository.server, own_token(server, "--repository", "laptop")) == 401


def test_skipping_validation_serves_act_and_warns(start_server):
    server = start_server(SKIP_TOKEN_VALIDATION=True, ALLOWED_REPOSITORIES=None)
    claims = ACT_CLAIMS | {"exp": int(time.time()) + 3600}
    V1Client(server.url, signing_input({"alg": "HS256"}, claims) + ".AAAA").save("key", b"payload")
    next_job = signing_input({"alg": "HS256"}, claims | {"JobID": 2}) + ".AAAA"
    assert V1Client(server.url, next_job).restore("key") == b"payload"
    assert "warn" in server.wait_for_log("SKIP_TOKEN_VALIDATION", "anyone").lower()


def test_what_was_saved_without_validation_is_kept_from_verified_jobs(start_server):
    server = start_server(SKIP_TOKEN_VALIDATION=True)
    server.client().save("key", b"anyone could have written this")
    server.settings["SKIP_TOKEN_VALIDATION"] = False
    server.restart()
    assert server.client(scopes={MAIN: READ}).lookup("key") is None
