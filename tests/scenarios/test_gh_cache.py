"""The cache routes of GitHub's REST API, and the real `gh cache` on them."""

import json
import subprocess

import pytest
import yaml

from harness.build_tools import ToolClient, key_for
from harness.certificate import Certificate
from harness.job import trade_token
from harness.management import Management
from harness.service import LOOPBACK, ReservedPort
from harness.tokens import MAIN, READ, READ_WRITE, REPOSITORY, WRITE, numeric_id
from harness.tools import PROJECT_ROOT, find_tool
from harness.waiting import PATIENCE_SECONDS
from harness.web import request

PULL = "refs/pull/7/merge"
PULL_SCOPES = {PULL: READ_WRITE, MAIN: READ}


def call(server, credential: str, method: str, target: str, name: str = REPOSITORY):
    url = f"{server.url}/repos/{name}/actions/{target}"
    return request(method, url, None, {"Authorization": f"Bearer {credential}"})


def listed(response) -> set[tuple[str, str]]:
    return {(item["ref"], item["key"]) for item in response.expect(200).json()["actions_caches"]}


@pytest.fixture
def gh(server, tmp_path):
    """Saves some entries, restarts the server with TLS, and runs shell commands that use gh."""
    main = server.client(id_token=True)
    for number in range(105):
        main.save(f"key {number}", bytes(number + 1))
    server.client(scopes=PULL_SCOPES).save("key 1", b"pull")
    server.stop()
    certificate = Certificate(tmp_path, "server")
    server.settings |= {"TLS_CERT_FILE": certificate.file, "TLS_KEY_FILE": certificate.key_file}
    server.is_ready = lambda: "https://" in server.log()
    server.start()

    def run(script: str, token: str, fails: bool = False, **variables) -> str:
        result = subprocess.run(
            ["/bin/sh", "-ec", script],
            env={
                "PATH": str(find_tool("gh").parent),
                "HOME": str(tmp_path),
                "SSL_CERT_FILE": str(certificate.file),
                "GH_HOST": f"{LOOPBACK}:{server.port}",
                "GH_REPO": REPOSITORY,
                "GH_ENTERPRISE_TOKEN": token,
                "GH_TELEMETRY": "false",
                "GH_NO_UPDATE_NOTIFIER": "1",
                **variables,
            },
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert bool(result.returncode) == fails, result.stderr
        return result.stderr if fails else result.stdout

    return run


@pytest.mark.slow
def test_gh_lists_and_deletes(server, issuer, gh):
    key, pull = Management(server).key, issuer.token(scopes=PULL_SCOPES)

    def entries(token: str, options: str = "") -> list[dict]:
        script = f"gh cache list --limit 500 --json id,key,ref,sizeInBytes {options}"
        return json.loads(gh(script, token))

    assert len({entry["id"] for entry in entries(pull)}) == 106
    assert len(entries(issuer.token())) == 105
    smallest = entries(key, "--key 'key 10' --sort size_in_bytes --order asc")
    assert [entry["sizeInBytes"] for entry in smallest] == [11, 101, 102, 103, 104, 105]
    assert "key 104\t105 B" in gh("gh cache list", key)

    gh("gh cache delete 'key 1'", pull)
    assert len(entries(pull, f"--ref {MAIN}")) == len(entries(key)) == 105
    assert "not find" in gh(f"gh cache delete {smallest[0]['id']}", pull, fails=True)
    gh(f"gh cache delete {smallest[0]['id']}", key)
    assert len(entries(key)) == 104
    gh("gh cache delete --all", key)
    assert entries(key) == []


@pytest.mark.slow
@pytest.mark.one_backend
def test_the_manuals_workflow_step_deletes_an_entry(server):
    """Node runs the step's script, as actions/github-script does."""
    client = server.client()
    client.save("my-key", b"payload")
    manual = (PROJECT_ROOT / "docs/operating.md").read_text().split("## `gh cache`")[1]
    [step] = yaml.safe_load(manual.split("```yaml")[1].split("```")[0])
    variables = step["env"] | {
        "CACHE_SERVER": server.url,
        "ACTIONS_RUNTIME_TOKEN": client.token,
        "GITHUB_REPOSITORY": REPOSITORY,
    }
    for _ in ("it is there", "it is gone"):
        command = [find_tool("node"), "--input-type=module", "--eval", step["with"]["script"]]
        subprocess.run(command, env=variables, check=True, timeout=PATIENCE_SECONDS)
        assert client.restore("my-key") is None
    assert "by a job" in Management(server).get("/explanation", key="my-key")["summary"]


def test_a_job_lists_what_it_can_read_and_deletes_where_it_can_write(server, issuer):
    for ref in (MAIN, PULL, "refs/heads/main-2"):
        server.client(scopes={ref: READ_WRITE}, id_token=True).save("key", b"payload")
    server.client(repository="other/app").save("key", b"payload")
    api = Management(server)
    pull = issuer.token(scopes=PULL_SCOPES)

    assert listed(call(server, pull, "GET", "caches")) == {(MAIN, "key"), (PULL, "key")}
    assert listed(call(server, pull, "GET", "caches?ref=main")) == {(MAIN, "key")}
    assert listed(call(server, pull, "GET", "caches?ref=main-2")) == set()
    assert call(server, pull, "GET", "cache/usage").json()["active_caches_size_in_bytes"] == 14
    for claims in ({"scopes": {MAIN: WRITE}}, {"ac": None}):
        assert listed(call(server, issuer.token(**claims), "GET", "caches")) == set()

    call(server, issuer.token(scopes={MAIN: READ}), "DELETE", "caches?key=key").expect(404)
    for target in ("caches", "caches?key=", "caches?key=key&ref="):
        call(server, pull, "DELETE", target).expect(400)
    call(server, pull, "DELETE", "caches?key=ke").expect(404)
    call(server, pull, "DELETE", "caches?key=key", name="other/app").expect(403)
    for entry in api.items("/cache-entries"):
        if entry["scope"] != PULL:
            call(server, pull, "DELETE", f"caches/{entry['id']}").expect(404)
    assert listed(call(server, pull, "DELETE", "caches?key=key")) == {(PULL, "key")}
    assert api.get("/cache-entries")["total"] == 3

    assert "_/ID" in call(server, api.key, "GET", "caches", name="other/app").expect(404).text
    by_id = f"_/{numeric_id('other/app')}"
    assert listed(call(server, api.key, "DELETE", "caches?key=key", by_id)) == {(MAIN, "key")}
    assert api.get("/cache-entries")["total"] == 2


def test_no_job_lists_or_deletes_the_blobs_that_all_refs_share(server, issuer):
    token = issuer.token(scopes={PULL: READ_WRITE, "refs/heads/topic": READ_WRITE})
    bazel, key = ToolClient(server.url, "bazel", token), key_for("bazel", b"blob")
    bazel.put(key, b"blob").expect(200)
    assert listed(call(server, token, "GET", "caches")) == set()
    call(server, token, "DELETE", f"caches?key={key}").expect(404)
    assert bazel.read(key) == b"blob"


@pytest.mark.one_backend
def test_an_own_token_deletes_nothing_under_another_repositorys_name(server):
    server.client(id_token=True).save("key", b"payload")
    by_id, by_name = (
        Management(server).post("/tokens", {"repository": repository})["token"]
        for repository in (numeric_id(REPOSITORY), "team/laptop")
    )
    call(server, by_id, "DELETE", "caches?key=key", "other/app").expect(403)
    assert "is for team/laptop" in call(server, by_name, "GET", "caches").expect(403).text
    assert listed(call(server, by_id, "GET", "caches")) == {(MAIN, "key")}


@pytest.mark.one_backend
@pytest.mark.parametrize("label", [REPOSITORY, "octo-org/misnamed"])
def test_a_runners_label_does_not_decide_what_a_job_reaches(server, label):
    job = server.client()
    job.save("key", b"payload")
    trade_token(job, repository=label)
    assert listed(call(server, job.token, "DELETE", "caches?key=key")) == {(MAIN, "key")}


def test_a_limited_key_lists_its_repositories_and_cannot_tell_that_there_are_others(start_server):
    own = str(numeric_id(REPOSITORY))
    server = start_server(READ_ONLY_API_KEY="reader", READ_ONLY_API_KEY_REPOSITORIES=own)
    for name in (REPOSITORY, "other/app"):
        server.client(repository=name, id_token=True).save(name, b"payload")

    assert listed(call(server, "reader", "GET", "caches")) == {(MAIN, REPOSITORY)}
    call(server, "reader", "DELETE", f"caches?key={REPOSITORY}").expect(403)
    for name in ("other/app", "other/absent"):
        assert "no repository" in call(server, "reader", "GET", "caches", name).expect(404).text


@pytest.mark.one_backend
def test_with_a_management_port_the_key_works_only_there(start_server, issuer, cleanup):
    port = ReservedPort()
    cleanup.callback(port.close)
    server = start_server(MANAGEMENT_PORT=port.number)
    server.client(id_token=True).save("key", b"payload")
    key = Management(server).key
    call(server, issuer.token(), "GET", "caches").expect(200)
    call(server, key, "GET", "caches").expect(401)
    url = f"http://{LOOPBACK}:{port.number}/repos/{REPOSITORY}/actions/caches"
    request("GET", url, None, {"Authorization": f"token {key}"}).expect(200)
