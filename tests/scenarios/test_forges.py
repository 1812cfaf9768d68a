"""Jobs of Forgejo and Gitea, which their runners vouch for with RUNNER_CACHE_SECRET."""

import time
from collections import Counter

import pytest

from harness import blob
from harness.build_tools import ToolClient, key_for
from harness.buildkit import BuildKit
from harness.client import V1Client
from harness.clock import let_time_pass
from harness.forges import (
    SECRET,
    SHARED_SCOPE,
    ForgejoRunner,
    GiteaRunner,
    forge_token,
    forgejo_headers,
)
from harness.job import job_environment
from harness.management import Management
from harness.payloads import KIB, MIB, make_payload
from harness.postgres import Postgres
from harness.server import Server
from harness.tokens import READ_WRITE
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import request

PULL = "refs/pull/12/head"
DAY_SECONDS = 24 * 60 * 60


@pytest.fixture
def server(start_server):
    return start_server(RUNNER_CACHE_SECRET=SECRET)


@pytest.fixture
def forgejo(server):
    with ForgejoRunner(server.url) as runner:
        yield runner


@pytest.fixture
def gitea(server):
    return GiteaRunner(server.url)


@pytest.fixture(params=["forgejo", "gitea"])
def runner(request, forgejo, gitea):
    return forgejo if request.param == "forgejo" else gitea


def signed_job(server, headers) -> V1Client:
    job = V1Client(server.url, forge_token())
    job.headers |= headers
    return job


def test_a_gitea_job_deletes_an_entry_under_its_repositorys_name(server, gitea):
    job = gitea.job("Team/App")
    job.save("key", b"payload")
    for name, status in (("team/other", 403), ("Team/App", 200)):
        url = f"{server.url}/repos/{name}/actions/caches?key=key"
        request("DELETE", url, None, job.headers).expect(status)
    assert job.lookup("key") is None


@pytest.mark.slow
def test_the_toolkit_and_buildkit_save_and_restore(runner, tmp_path):
    def environment():
        job = runner.job("team/app")
        return job_environment(f"{job.base_url}/", job.token, "v1")

    payload = make_payload(2 * MIB)
    saver, restorer = Toolkit(environment(), tmp_path), Toolkit(environment(), tmp_path)
    assert saver.save("deps-1", payload)
    assert restorer.restore("deps-2", "deps-") == ("deps-1", payload)
    assert not saver.complained
    assert not restorer.complained

    assert BuildKit(environment()).save("layer", payload)
    assert BuildKit(environment()).read("layer", [(MIB, 9)]) == payload[MIB : MIB + 9]


def test_repositories_of_one_name_never_meet(server, forgejo, gitea):
    scopes = {SHARED_SCOPE: READ_WRITE}
    own = server.run("token", "--repository", "team/app", "--ref", SHARED_SCOPE).stdout.strip()
    jobs = [runner.job(name) for runner in (forgejo, gitea) for name in ("team/app", "team/other")]
    jobs += [server.client(repository="team/app", id_token=True, scopes=scopes)]
    jobs += [server.client(token=own)]
    for number, job in enumerate(jobs):
        assert job.restore("deps") is None
        job.save("deps", b"%d" % number)

    assert [job.restore("deps") for job in jobs] == [b"%d" % n for n in range(len(jobs))]
    assert [runner.job("Team/App").restore("deps") for runner in (forgejo, gitea)] == [b"0", b"2"]
    assert "colon" in server.run("token", "--repository", "gitea:team/app").stderr


def test_only_the_job_that_reserved_an_upload_finishes_it(runner):
    started = {"started": int(time.time())} if isinstance(runner, ForgejoRunner) else {}
    owner, other = (runner.job("team/app", **started) for _ in range(2))
    upload = owner.reserve("deps")
    owner.write(upload, b"payload")
    url = upload.url.replace(owner.base_url, other.base_url)
    other.send_json(url, {"size": 7}).expect(404)
    owner.finalize(upload, 7)


def test_a_forgejo_pull_request_reads_what_is_shared_and_keeps_its_writes_apart(forgejo):
    branch, pull = forgejo.job("team/app"), forgejo.job("team/app", isolation_key=PULL)
    branch.save("deps-1", b"trusted")
    assert pull.restore("deps-1") == b"trusted"
    pull.save("deps-1", b"changed")
    pull.save("deps-2", b"newer")

    assert forgejo.job("team/app", isolation_key=PULL).restore("deps-1") == b"changed"
    for job in (branch, forgejo.job("team/app", isolation_key="refs/pull/13/head")):
        assert job.restore("deps-1") == job.restore("deps-") == b"trusted"


def test_a_forgejo_job_downloads_through_its_runner(forgejo):
    job = forgejo.job("team/app")
    job.save("deps", b"payload")
    url = job.lookup("deps").url
    assert url.startswith(f"{job.base_url}/_apis/artifactcache/artifacts/")
    assert blob.download(url) == b"payload"
    # The runner's headers are on this one too.
    request("GET", url.partition("?")[0]).expect(403)


@pytest.mark.one_backend
def test_the_mac_is_the_one_in_forgejos_own_tests(start_server):
    server = start_server(RUNNER_CACHE_SECRET="this is my cool secret string :3")
    for key, mac in {
        "": "4754474b21329e8beadd2b4054aa4be803965d66e710fa1fee091334ed804f29",
        PULL: "9ca8f4cb5e1b083ee8cd215215bc00f379b28511d3ef7930bf054767de34766d",
    }.items():
        headers = forgejo_headers("org/reponame", "42", 1337, key) | {"Forgejo-Cache-MAC": mac}
        job = signed_job(server, headers)
        # The age is judged only once the MAC has passed.
        assert "more than a day ago" in job.refusal(job.send_lookup("deps"), 401)


@pytest.mark.one_backend
def test_forgejos_headers_count_only_as_they_were_signed(server):
    now = int(time.time())
    sound = forgejo_headers("team/app", isolation_key=PULL)
    changes = {"Repo": "team/other", "RunNumber": "8", "Timestamp": str(now - 9), "MAC": "00"}
    changes["WriteIsolationKey"] = ""
    refused = [(sound | {f"Forgejo-Cache-{name}": text}, "MAC") for name, text in changes.items()]
    refused += [
        (forgejo_headers("team/app", secret="another"), "RUNNER_CACHE_SECRET"),
        (forgejo_headers("team/app", started=now - DAY_SECONDS - 60), "a day ago"),
        (forgejo_headers("team/app", started=now + 2 * DAY_SECONDS), "clock"),
        (forgejo_headers("team/app", run="7>8"), "numbers"),
        (forgejo_headers("team/app", isolation_key="x" * 257), "256 bytes"),
        (forgejo_headers("team/app", isolation_key=SHARED_SCOPE), "must be a ref"),
        (forgejo_headers("team/app>7"), "owner/name"),
    ]
    for headers, cause in refused:
        job = signed_job(server, headers)
        assert cause in job.refusal(job.send_reserve("deps"), 401), headers
    signed_job(server, forgejo_headers("team/app", started=now + 600)).save("deps", b"payload")


def test_a_gitea_token_works_until_it_is_revoked_as_often_as_it_was_registered(gitea, protocol):
    job = gitea.job("team/app", protocol)
    gitea.job("team/app", token=job.token)
    job.save("deps", b"payload")
    gitea.revoke(job)
    assert job.restore("deps") == b"payload"

    for _ in range(2):
        gitea.revoke(job)
        assert "no Gitea runner" in job.refusal(job.send_lookup("deps"), 401)
    assert gitea.job("team/app", token=job.token).restore("deps") == b"payload"


def test_giteas_runner_is_told_to_leave_artifacts_with_gitea(gitea):
    assert gitea.send_register(forge_token(), "team/app").expect(200).json() == {"results_url": ""}


def test_an_old_gitea_and_its_runner_work_below_a_path(server):
    token = "5e" * 20
    GiteaRunner(f"{server.url}/cache").send("register", {"token": token, "repo": "a/b"}).expect(200)
    V1Client(f"{server.url}/cache", token).save("deps", b"payload")


def test_a_gitea_token_serves_build_tools_but_cannot_be_traded_for_a_lasting_one(server, gitea):
    job = gitea.job("team/app")
    tool, key = ToolClient(server.url, "nx", job.token), key_for("nx", b"output")
    tool.put(key, b"output").expect(200)
    assert tool.read(key) == b"output"
    request("POST", f"{server.url}/job/token", b"", job.headers).expect(403)


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ([], "object"),
        ({"repo": "team/app"}, "token"),
        ({"token": 1, "repo": "team/app"}, "token"),
        ({"token": "t"}, "owner/name"),
        ({"token": "t", "repo": "12345"}, "owner/name"),
        ({"token": "t", "repo": "a/" + "b" * 249}, "250 bytes"),
    ],
)
def test_a_bad_registration_is_refused_with_its_cause(gitea, message, cause):
    assert cause in gitea.send("register", message).expect(400).json()["message"]


def test_a_registration_outlasts_a_crash_but_not_a_new_secret(server, gitea):
    job = gitea.job("team/app")
    server.kill()
    server.start()
    job.save("deps", b"payload")
    assert job.token not in server.log()
    assert SECRET not in server.log()

    server.settings["RUNNER_CACHE_SECRET"] = "a new secret"
    server.restart()
    job.refusal(job.send_lookup("deps"), 401)
    assert GiteaRunner(server.url, "a new secret").job("team/app").restore("deps") == b"payload"


def test_a_registration_whose_revocation_was_lost_ends_after_a_day(issuer, cleanup):
    """On SQLite, since Postgres keeps the true time."""
    server = cleanup.enter_context(Server(issuer, RUNNER_CACHE_SECRET=SECRET))
    job = GiteaRunner(server.url).job("team/app")
    let_time_pass(server, DAY_SECONDS - 600)
    job.save("deps", b"payload")
    let_time_pass(server, DAY_SECONDS + 600)
    job.refusal(job.send_lookup("deps"), 401)


def test_every_replica_knows_a_job_at_once_and_forgets_it_at_once(cluster, cleanup):
    one, other = cluster.start_pair(RUNNER_CACHE_SECRET=SECRET)
    token = GiteaRunner(one.url).job("team/app").token
    jobs = [replica.client("v1", token) for replica in (one, other)]
    jobs[1].save("deps", b"payload")
    assert jobs[0].restore("deps") == b"payload"
    GiteaRunner(other.url).revoke(jobs[0])
    for job in jobs:
        job.refusal(job.send_lookup("deps"), 401)

    forgejo = cleanup.enter_context(ForgejoRunner(one.url))
    job = forgejo.job("team/app")
    upload = job.reserve("deps")
    forgejo.server_url = other.url
    job.write(upload, b"payload")
    job.finalize(upload, 7)
    url = job.lookup("deps").url
    forgejo.server_url = one.url
    assert blob.download(url) == b"payload"

    GiteaRunner(one.url).job("team/running")
    one.restart()
    left = "SELECT repository FROM cached_registrations"
    wait_until(lambda: cluster.sql(left) == "gitea:team/running", "the spent row to go")


def test_without_the_database_a_gitea_job_is_told_to_wait_and_buildkit_goes_on(issuer, cleanup):
    postgres = cleanup.enter_context(Postgres())
    database = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": postgres.url}
    server = cleanup.enter_context(Server(issuer, RUNNER_CACHE_SECRET=SECRET, **database))
    job = GiteaRunner(server.url).job("team/app")
    job.save("deps", b"payload")

    postgres.stop()
    assert job.refusal(job.send_lookup("deps"), 503) == "the server's database failed"
    buildkit = BuildKit(job_environment(f"{server.url}/", job.token, "v1"))
    assert buildkit.load("layer") is None
    assert buildkit.save("layer", b"dropped")
    postgres.start()
    wait_until(lambda: job.send_lookup("deps").status == 200, "the job to be known again")


@pytest.mark.one_backend
def test_without_the_secret_runners_are_told_what_to_set(start_server):
    server = start_server()
    assert (
        "RUNNER_CACHE_SECRET" in GiteaRunner(server.url).send_register("t", "a/b").expect(404).text
    )
    job = signed_job(server, forgejo_headers("team/app"))
    assert "RUNNER_CACHE_SECRET" in job.refusal(job.send_lookup("deps"), 401)


@pytest.mark.one_backend
def test_runners_can_take_up_the_secret_one_by_one_while_validation_is_off(start_server):
    server = start_server(RUNNER_CACHE_SECRET=SECRET, SKIP_TOKEN_VALIDATION=True)
    V1Client(server.url, forge_token()).save("deps", b"anyone's")
    assert GiteaRunner(server.url).job("team/app").restore("deps") is None


def test_listings_and_explanations_name_the_forge_the_repository_and_the_run(
    server, forgejo, gitea
):
    forgejo.job("team/app", run="41", isolation_key=PULL).save("deps", b"payload")
    gitea.job("team/app", token=forge_token(run=42)).save("tools", b"payload")
    assert forgejo.job("team/app").lookup("deps") is None
    api = Management(server)

    entries = {(e["repository"], e["scope"], e["run"]) for e in api.items("/cache-entries")}
    assert entries == {("forgejo:team/app", PULL, "41"), ("gitea:team/app", SHARED_SCOPE, "42")}
    explanation = api.get("/explanation", key="deps", repository="Forgejo:Team/App")
    assert (explanation["outcome"], PULL in explanation["summary"]) == ("other_scope", True)
    assert "deps" in server.run("list", "--repository", "forgejo:team/app").stdout
    assert api.items("/cache-entries", repository="team/app") == []


def test_rules_and_the_read_only_key_choose_repositories_by_forge(start_server, cleanup, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text("""
        repositories:
          - {match: "*", budget: 11KiB}
          - {match: gitea:*, budget: 21KiB}
          - {match: Gitea:Team/*, budget: 31KiB}
          - {match: gitea:team/app, budget: 41KiB}
          - {match: team/*, budget: 51KiB}
        retention:
          - {match: forgejo:team/*, ref: refs/pull/*, keep-newest: 1}
        """)
    server = start_server(
        RUNNER_CACHE_SECRET=SECRET,
        RULES_FILE=rules,
        READ_ONLY_API_KEY="reader",
        READ_ONLY_API_KEY_REPOSITORIES="gitea:team/*",
    )
    gitea, forgejo = GiteaRunner(server.url), cleanup.enter_context(ForgejoRunner(server.url))
    jobs = [forgejo.job("team/app"), *map(gitea.job, ["teams/app", "team/app2", "team/app"])]
    for job in jobs:
        for number in range(5):
            job.save(f"deps-{number}", make_payload(9 * KIB))
    api = Management(server)
    kept = {"forgejo:team/app": 1, "gitea:teams/app": 2, "gitea:team/app2": 3, "gitea:team/app": 4}
    wait_until(
        lambda: Counter(entry["repository"] for entry in api.items("/cache-entries")) == kept,
        "each to be within its budget",
    )

    pull = forgejo.job("team/app", isolation_key=PULL)
    for key in ("pull-1", "pull-2"):
        pull.save(key, b"payload")
    assert server.run("cleanup").returncode == 0
    assert [entry["key"] for entry in api.items("/cache-entries", scope=PULL)] == ["pull-2"]

    api.key = "reader"
    seen = {entry["repository"] for entry in api.items("/cache-entries")}
    assert seen == {"gitea:team/app", "gitea:team/app2"}


@pytest.mark.one_backend
def test_the_allow_list_is_not_for_forges(start_server):
    server = start_server(RUNNER_CACHE_SECRET=SECRET, ALLOWED_REPOSITORIES=None)
    GiteaRunner(server.url).job("team/app").save("deps", b"payload")
    server.stop()
    assert "RUNNER_CACHE_SECRET admits" in server.run(ALLOWED_REPOSITORIES="gitea:team/*").stderr
