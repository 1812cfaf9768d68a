"""What a job may ask about itself: its report, and a token for the cache alone."""

import base64
import json

import pytest

from harness.build_tools import TOOLS, ToolClient, key_for
from harness.buildkit import BuildKit
from harness.client import VERSION
from harness.job import job_report, trade_token
from harness.management import Management
from harness.sccache import Sccache
from harness.tokens import MAIN, READ, READ_WRITE, numeric_id
from harness.waiting import wait_until

PULL_REQUEST = {"refs/pull/7/merge": READ_WRITE, MAIN: READ}


def counts(tool: dict) -> tuple:
    return tuple(tool[name] for name in ("hits", "hitBytes", "misses", "saves", "savedBytes"))


def claims_of(token: str) -> dict:
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def test_a_report_counts_all_that_its_job_did_and_nothing_that_another_did(repository, protocol):
    job, other = repository.client(protocol), repository.client(protocol)
    assert job_report(job) == {}
    other.save("shared", b"12345")
    for index in range(60):
        other.lookup(f"other-{index}")
        job.lookup(f"absent-{index}")
        job.lookup("shared")
    job.save("absent-0", b"123")
    job.lookup("sccache/a/b/c/abc")

    report = job_report(job)

    assert {name: counts(tool) for name, tool in report.items()} == {
        "actions": (60, 300, 60, 1, 3),
        "sccache": (0, 0, 1, 0, 0),
    }
    listed = [(miss["key"], miss["outcome"]) for miss in report["actions"]["firstMisses"]]
    assert listed == [(f"absent-{index}", "never_saved") for index in range(8)]


def test_a_miss_has_its_reason_and_nothing_of_refs_that_the_job_cannot_read(repository):
    hidden = repository.client(scopes={"refs/heads/secret": READ_WRITE})
    for key in ("same", "deps-secret", "near-secret"):
        hidden.save(key, b"x")
    hidden.save("other-version", b"x", version="secret")
    hidden.reserve("uploading")
    repository.client().save("on-main", b"x", version="gzip")
    repository.server.client().save("elsewhere", b"x")
    job = repository.client(scopes=PULL_REQUEST)
    unseen = [("deps-1", "deps-"), ("near-1",), ("other-version",), ("uploading",), ("elsewhere",)]
    for keys in [("same",), ("on-main",), *unseen]:
        job.lookup(*keys, version=VERSION)

    misses = job_report(job)["actions"]["firstMisses"]

    outcomes = ["other_scope", "other_version"] + ["never_saved"] * len(unseen)
    assert [miss["outcome"] for miss in misses] == outcomes
    assert "saved on another ref" in misses[0]["summary"]
    assert "default branch" in misses[0]["advice"]
    assert "secret" not in json.dumps(misses)


@pytest.mark.one_backend
def test_without_a_record_of_lookups_a_report_has_no_keys(start_server):
    job = start_server(RECORD_LOOKUPS=False).client()
    job.lookup("key")
    actions = job_report(job)["actions"]
    assert (actions["misses"], actions["firstMisses"]) == (1, [])


@pytest.mark.slow
def test_replicas_add_up_one_report_which_outlives_them(cluster, issuer):
    token = issuer.token()
    first, second = cluster.start_pair()
    one, other = first.client("v2", token), second.client("v2", token)
    one.lookup("key")
    other.save("key", b"1234")
    one.lookup("key")
    other.lookup("key")
    wait_until(lambda: counts(job_report(other)["actions"]) == (2, 8, 1, 1, 4), "the whole report")

    one.lookup("last")
    first.stop()
    assert [miss["key"] for miss in job_report(other)["actions"]["firstMisses"]] == ["key", "last"]


def test_a_traded_token_is_the_same_job_with_the_same_scopes_and_end(repository):
    repository.client().save("main's", b"main")
    job = repository.client(scopes=PULL_REQUEST, id_token=True)
    tokens = trade_token(job)
    traded, reporter = (repository.server.client("v2", token) for token in tokens.values())

    assert traded.restore("main's") == b"main"
    traded.save("own", b"pull")
    assert (job.restore("own"), repository.client().restore("own")) == (b"pull", None)
    reporter.refusal(reporter.send_lookup("own"), 403)
    assert counts(job_report(reporter)["actions"]) == (2, 8, 0, 1, 4)

    again = trade_token(reporter)["token"]
    assert repository.server.client("v2", again).send_lookup("own").status == 403
    assert {claims_of(token)["exp"] for token in (job.token, traded.token, again)} == {
        claims_of(job.token)["exp"]
    }
    (entry,) = Management(repository.server).items(
        "/cache-entries", key="own", repoId=numeric_id(repository.name)
    )
    assert (entry["run"], entry["actor"]) == ("9876543210", "octocat")


@pytest.mark.one_backend
def test_a_traded_token_ends_when_the_one_that_it_was_traded_for_does(server):
    def traded(job):
        return server.client("v2", trade_token(job)["token"])

    management = Management(server)
    own = server.client("v2", management.post("/tokens", {"repository": "laptops"})["token"])
    of_own, of_job = traded(own), traded(server.client())
    assert of_own.lookup("key") is None

    management.delete("/tokens")
    assert (of_own.send_lookup("key").status, of_job.send_lookup("key").status) == (401, 200)

    server.stop()
    server.settings["ALLOWED_REPOSITORIES"] = "1"
    server.start()
    assert server.client("v1", of_job.token).send_reserve("key").status == 403


def test_a_reported_name_is_a_label_that_decides_nothing(start_server):
    server = start_server(ALLOWED_REPOSITORIES="1,2")
    management = Management(server)
    named = server.client(repository="octo-org/named", repository_id="2", id_token=True)
    named.save("key", b"x")
    nameless = server.client(repository_id="1")
    nameless.save("key", b"x")
    management.items("/cache-entries")

    trade_token(nameless, repository="::error::<b>")
    for job in (nameless, server.client(repository_id="2")):
        trade_token(job, repository="octo-org/named")

    names = {entry["repoId"]: entry["repository"] for entry in management.items("/cache-entries")}
    assert names == {"1": "octo-org/named (unverified)", "2": "octo-org/named"}
    found = management.items("/cache-entries", repository="octo-org/named")
    assert [entry["repoId"] for entry in found] == ["2"]
    marked = management.get("/explanation", key="key", repository=names["1"])
    assert marked["repoId"] == "1"


@pytest.mark.one_backend
@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_the_real_sccache_and_buildkit_are_told_apart(repository, tmp_path, protocol):
    environment = repository.environment(protocol)
    job = repository.server.client("v2", environment["ACTIONS_RUNTIME_TOKEN"])
    source = tmp_path / "answer.c"
    source.write_text("int answer(void) { return 42; }\n")
    with Sccache(environment) as sccache:
        sccache.compile(source)
    assert BuildKit(environment).save("layer", b"bytes")

    saved = {name: tool["saves"] > 0 for name, tool in job_report(job).items()}
    assert saved == {"buildkit": True, "sccache": True}


def test_build_tools_are_told_apart_and_crowd_out_no_other_miss(repository):
    job = repository.client()
    token = trade_token(job)["token"]
    for number, tool in enumerate(TOOLS):
        client = ToolClient(repository.server.url, tool, token)
        for index in range(40):
            client.read(key_for(tool, b"%d" % index))
        for payload in (bytes(1 + number), bytes(100_000)):
            client.put(key_for(tool, payload), payload)
        client.read(key_for(tool, bytes(100_000)))
    job.lookup("deps")

    report = job_report(job)

    assert [miss["key"] for miss in report.pop("actions")["firstMisses"]] == ["deps"]
    assert {name: counts(tool) for name, tool in report.items()} == {
        tool: (1, 100_000, 40, 2, 100_001 + number) for number, tool in enumerate(TOOLS)
    }
