"""The allow-list is written in names, and jobs' tokens have only ids."""

import re

import pytest

from harness.buildkit import BuildKit
from harness.client import V1_API
from harness.github_api import API_TOKEN
from harness.issuer import Issuer
from harness.job import job_environment
from harness.management import Management
from harness.sccache import Sccache
from harness.tokens import numeric_id
from harness.toolkit import Toolkit
from harness.tools import PROJECT_ROOT
from harness.waiting import wait_until
from harness.web import connect, read_response

APP = "my-org/app"


@pytest.fixture
def issuer(cleanup):
    """A GitHub of the test's own, where APP is private."""
    own = cleanup.enter_context(Issuer())
    own.api.create(APP)
    return own


@pytest.fixture
def github(issuer):
    return issuer.api


def admits(server, repository: str = APP, **claims) -> bool:
    token = server.issuer.token(repository=repository, **claims)
    return admits_token(server, token)


def admits_token(server, token: str) -> bool:
    reply = server.client("v1", token).send_reserve("key")
    assert reply.status in (201, 403, 409), reply
    return reply.status != 403


def problem_of(server, entry: str) -> str:
    def find():
        names = Management(server).get("/status")["unresolvedNames"]
        return next((name["problem"] for name in names if name["entry"] == entry), None)

    return wait_until(find, f"a problem with {entry}")


def paths_asked(github) -> list[str]:
    return [request.path.split("/", 2)[2] for request in github.requests]


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_real_clients_save_and_restore_on_the_server_of_the_readme(
    start_server, tmp_path, protocol
):
    readme = (PROJECT_ROOT / "README.md").read_text()
    server = start_server(ALLOWED_REPOSITORIES=re.search("ALLOWED_REPOSITORIES='(.*?)'", readme)[1])

    def new_job():
        return job_environment(f"{server.url}/", server.issuer.token(repository=APP), protocol)

    assert Toolkit(new_job(), tmp_path).save("deps", b"payload")
    assert Toolkit(new_job(), tmp_path).restore("deps") == ("deps", b"payload")
    assert BuildKit(new_job()).save("layer", b"payload")
    assert BuildKit(new_job()).load("layer") == b"payload"

    source = tmp_path / "answer.c"
    source.write_text("int answer(void) { return 42; }\n")
    with Sccache(new_job()) as first:
        compiled = first.compile(source)
        wait_until(lambda: first.statistics()["cache_writes"], "sccache to write")
    with Sccache(new_job()) as second:
        assert second.compile(source) == compiled
        assert second.statistics()["cache_hits"]["counts"] == {"C/C++": 1}
    assert not admits(server, "stranger/app")


def test_entries_admit_by_owner_name_id_and_claim(start_server, github):
    github.create("solo/App", public=True)
    entries = f"My-Org/*, SOLO/app, {numeric_id('by/id')}, runner_type=ours"
    server = start_server(ALLOWED_REPOSITORIES=entries)
    for name in (APP, "my-org/new", "solo/app", "by/id"):
        assert admits(server, name), name
    for name in ("my-org-evil/app", "solo/app-evil", "by/other", "evil/my-org"):
        assert not admits(server, name), name
        assert not admits(server, name, id_token=True), name
    assert admits(server, "by/claim", runner_type="ours")


@pytest.mark.parametrize("entries", [None, "none"])
def test_a_refusal_logs_what_would_admit_the_job(start_server, entries):
    server = start_server(ALLOWED_REPOSITORIES=entries)
    assert not admits(server)
    owner = f"repository_owner_id={numeric_id('my-org')}"
    server.wait_for_log("ALLOWED_REPOSITORIES", numeric_id(APP), owner)
    server.settings["ALLOWED_REPOSITORIES"] = owner
    server.restart()
    assert admits(server)


@pytest.mark.concurrent
def test_the_first_jobs_wait_for_one_call_to_a_slow_github(start_server, github, cleanup):
    github.answering.clear()
    server = start_server(ALLOWED_REPOSITORIES=f"my-org/*, {numeric_id('by/id')}")
    waiting = []
    for _ in range(8):
        connection, target = connect(f"{server.url}{V1_API}/cache?keys=key&version=1")
        cleanup.callback(connection.close)
        connection.request("GET", target, headers=server.client("v1", repository=APP).headers)
        waiting.append(connection)
    assert admits(server, "by/id")
    github.answering.set()
    assert [read_response(connection).status for connection in waiting] == [204] * 8
    assert paths_asked(github).count("users/my-org") == 1


@pytest.mark.parametrize("trouble", [{"available": False}, {"hourly_limit": 0}], ids=str)
def test_trouble_at_github_refuses_nobody_who_was_admitted_before(start_server, github, trouble):
    github.create("solo/app", public=True)
    server = start_server(ALLOWED_REPOSITORIES="my-org/*, solo/app")
    assert admits(server)
    assert admits(server, "solo/app")
    vars(github).update(trouble)
    server.restart()
    assert admits(server, "my-org/other")
    assert admits(server, "solo/app")
    assert Management(server).get("/status")["unresolvedNames"] == []


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_token_that_was_refused_during_an_outage_is_admitted_after_it(start_server, github):
    github.available = False
    server = start_server(ALLOWED_REPOSITORIES="my-org/*")
    token = server.issuer.token(repository=APP)
    assert not admits_token(server, token)
    assert "status 503" in problem_of(server, "my-org/*")
    github.available = True
    wait_until(lambda: admits_token(server, token), "GitHub to be asked again")
    assert Management(server).get("/status")["unresolvedNames"] == []


@pytest.mark.parametrize("entry", ["my-org/*", APP])
def test_a_token_with_names_teaches_a_server_that_cannot_reach_github(start_server, github, entry):
    github.available = False
    server = start_server(ALLOWED_REPOSITORIES=entry)
    assert not admits(server)
    assert admits(server, id_token=True)
    server.restart()
    assert admits(server)


@pytest.mark.parametrize("entry", ["my-org/*", APP])
def test_whoever_takes_over_a_name_is_refused_until_the_operator_says_so(
    start_server, github, entry
):
    server = start_server(ALLOWED_REPOSITORIES=entry, GITHUB_API_TOKEN=API_TOKEN)
    former = server.issuer.token(repository=APP)
    assert admits_token(server, former)
    github.create(APP, repository_id="2", owner_id="1")
    server.restart()
    assert not admits(server)
    assert not admits(server, id_token=True)
    assert "forget-owner my-org" in problem_of(server, entry)
    assert admits_token(server, former)

    assert server.run("forget-owner", "my").returncode == 1
    assert server.run("forget-owner", "My-Org").returncode == 0
    assert admits(server)
    assert not admits_token(server, former)
    assert Management(server).get("/status")["unresolvedNames"] == []


@pytest.mark.parametrize("id_token", [False, True])
def test_a_repository_that_its_owner_creates_again_is_admitted(start_server, github, id_token):
    server = start_server(ALLOWED_REPOSITORIES=APP, GITHUB_API_TOKEN=API_TOKEN)
    assert admits(server)
    earlier = server.issuer.token(repository=APP, id_token=True, iat=1)
    github.create(APP, repository_id="2")
    github.available = not id_token
    assert admits(server, id_token=id_token)
    assert not admits_token(server, earlier)
    assert admits(server)


def test_a_name_follows_a_rename_but_not_a_transfer(start_server, github):
    for old, new in [("my-org/old", "my-org/new"), ("my-org/sold", "buyer/bought")]:
        github.create(old, public=True)
        github.rename(old, new)
    server = start_server(ALLOWED_REPOSITORIES="my-org/old, my-org/sold")
    assert admits(server, "my-org/new")
    assert not admits(server, "buyer/bought")
    assert "Write buyer/bought instead" in problem_of(server, "my-org/sold")
    github.rename("my-org/new", "buyer/later")
    assert not admits(server, "buyer/later")


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("entry", "settings", "advice"),
    [
        ("my-ogr/*", {}, "no such owner"),
        (APP, {}, "set GITHUB_API_TOKEN"),
        (APP, {"GITHUB_API_TOKEN": "expired"}, "give GITHUB_API_TOKEN a token that can see it"),
    ],
)
def test_an_entry_that_cannot_be_resolved_is_named_with_advice(
    start_server, entry, settings, advice
):
    server = start_server(ALLOWED_REPOSITORIES=entry, **settings)
    assert not admits(server)
    assert advice in problem_of(server, entry)
    server.wait_for_log(entry, advice)
    server.wait_for_log("or its name there cannot be resolved", numeric_id(APP))
    assert f"{entry} cannot be resolved" in server.run("status").stdout


@pytest.mark.slow
@pytest.mark.one_backend
def test_strangers_use_little_of_the_rate_limit_and_listings_leave_half(start_server, github):
    server = start_server(ALLOWED_REPOSITORIES="my-org/*")
    for number in range(40):
        github.create(f"stranger/{number}", public=True)
        assert not admits(server, f"stranger/{number}", repository_visibility="public")
    wait_until(lambda: len(github.requests) > 5, "some strangers to be named")
    assert all(admits(server, f"my-org/{number}") for number in range(40))
    wait_until(lambda: len(github.requests) >= 30, "half of the limit to be used")
    Management(server).post("/cleanup", job="name-repositories")

    assert len(github.requests) == 30
    asked = paths_asked(github)
    # The strangers' share starts again on the hour.
    assert sum(f"repositories/{numeric_id(f'stranger/{n}')}" in asked for n in range(40)) <= 10


@pytest.mark.slow
def test_listings_show_the_names_that_github_gives(start_server):
    server = start_server(ALLOWED_REPOSITORIES="my-org/*", GITHUB_API_TOKEN=API_TOKEN)
    server.client(repository=APP).save("deps", b"payload")
    api = Management(server)
    [entry] = wait_until(lambda: api.items("/cache-entries", repository=APP), "the name")
    assert entry["repository"] == APP
    assert API_TOKEN not in server.log()


def test_a_name_is_kept_between_nameless_calls_of_the_same_second(server):
    clients = [server.client(repository=APP, id_token=named) for named in (False, True, False)]
    for client in clients:
        client.lookup("deps")
    clients[-1].save("deps", b"payload")
    [entry] = Management(server).items("/cache-entries", repository=APP)
    assert entry["repository"] == APP


@pytest.mark.slow
def test_replicas_share_what_one_of_them_learns_or_forgets(cluster, github):
    github.available = False
    one, other = cluster.start_pair(ALLOWED_REPOSITORIES="my-org/*")
    token = one.issuer.token(repository=APP)
    assert not admits_token(other, token)
    assert admits(one, id_token=True)
    # A stranger does not get in by being the first to show the name to the other replica.
    assert not admits(other, id_token=True, repository_id="2", repository_owner_id="1")
    wait_until(lambda: admits_token(other, token), "the other replica to learn the name")
    assert one.run("forget-owner", "my-org").returncode == 0
    wait_until(lambda: not admits_token(other, token), "the other replica to forget it")
