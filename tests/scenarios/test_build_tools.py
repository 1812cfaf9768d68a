"""The real Turborepo, Nx, ccache, Gradle and Bazel, each with only loopback."""

import re

import pytest

from harness.build_tools import ToolClient
from harness.management import Management
from harness.postgres import Postgres
from harness.projects import Bazel, Ccache, Gradle, Nx, Turbo
from harness.runner import Runner
from harness.server import Server
from harness.tokens import MAIN, READ, READ_WRITE
from harness.tools import PROJECT_ROOT
from harness.volume import store_on_small_volume, volume_root
from harness.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.one_backend]
ON_JAVA = [
    pytest.param(kind, marks=[pytest.mark.java, pytest.mark.timeout(900)])
    for kind in (Gradle, Bazel)
]


@pytest.fixture(params=[Turbo, Nx, Ccache, *ON_JAVA], ids=lambda kind: kind.tool)
def project_on(request, tmp_path):
    return lambda server: request.param(server, tmp_path)


def count(server: Server, series: str, tool: str, result: str) -> float:
    return server.metrics()[f'cache_tool_{series}_total{{tool="{tool}",result="{result}"}}']


def test_everyone_gets_mains_outputs_and_main_gets_no_one_elses(server, issuer, project_on):
    project, main = project_on(server), issuer.token()
    fork = issuer.token(scopes={"refs/pull/7/merge": READ_WRITE, MAIN: READ})
    laptop = issuer.token(scopes={MAIN: READ})

    assert project.build(fork, "planted") == "planted"
    assert project.build(laptop, "local") == "local"
    assert project.build(main, "trusted") == "trusted"
    outputs = project.read_outputs()
    assert project.build(laptop, "rebuilt") == "trusted"
    assert project.read_outputs() == outputs
    assert project.build(fork, "rebuilt") == "planted"


def test_a_connected_runner_gives_a_job_all_that_its_tool_needs(
    server, issuer, results_origin, project_on, tmp_path
):
    project = project_on(server)
    runner = Runner(tmp_path / "runner", results_origin.url, issuer.token())
    runner.step_variables["GRADLE_USER_HOME"] = str(tmp_path / "gradle")
    server.run("connect-runner", "--url", server.url, "--tools", project.tool, runner.folder)
    runner.start_job()
    runner.run_action(runner.download_action("actions/checkout", ""))

    for stamp in ("first", "rebuilt"):
        assert project.build_with(runner.job_variables, stamp) == "first"
    assert f"Cache ({project.tool}): " in runner.complete_job().stdout


def test_the_manuals_workflow_step_gets_a_masked_token_on_any_runner(
    repository, results_origin, tmp_path
):
    manual = (PROJECT_ROOT / "docs/build-tools.md").read_text()
    script = re.search(r"script: \|\n(.*?)```", manual, re.DOTALL)[1]
    job, url = repository.token(), repository.server.url
    runner = Runner(tmp_path / "runner", results_origin.url, job)
    runner.install_toolkit()
    action = runner.download_action("a/script", f"import * as core from '@actions/core';{script}")

    with runner.exporting() as exported:
        variables = runner.action_variables | {"CACHE": url, "GITHUB_ENV": str(exported)}
        printed = runner.run(runner.node, action, **variables).stdout
        token = exported.read_text().splitlines()[1]
        exported.write_text("")

    assert printed == f"::add-mask::{token}\n"
    ToolClient(url, "http", token).put("key", b"output").expect(200)
    assert ToolClient(url, "http", job).read("key") == b"output"


def test_ccache_finds_both_versions_of_a_header_through_one_rewritten_manifest(
    server, issuer, tmp_path
):
    project, token = Ccache(server, tmp_path), issuer.token()
    for source in "12":
        project.build(token, f"first {source}", source)
    misses = count(server, "gets", "ccache", "miss")
    for source in "12":
        assert project.build(token, "rebuilt", source) == f"first {source}"
    assert count(server, "gets", "ccache", "miss") == misses
    assert Management(server).get("/status")["usage"]["entries"] == 3


def test_a_build_passes_while_the_cache_evicts_and_when_it_is_full(cleanup, issuer, project_on):
    server = Server(issuer, CACHE_MAX_SIZE_BYTES=300_000)
    store_on_small_volume(server, 16 << 20)
    project, token = project_on(cleanup.enter_context(server)), issuer.token()

    assert project.build(token, "evicted") == "evicted"
    for index in range(8):
        server.client().save(f"filler {index}", bytes(60_000))
    listing = Management(server).items
    wait_until(lambda: "filler" in listing("/cache-entries", sort="oldest")[0]["key"], "eviction")

    with pytest.raises(OSError, match="No space"):
        (volume_root(server) / "other data").write_bytes(bytes(16 << 20))
    assert project.build(token, "not kept") == "not kept"
    assert count(server, "puts", project.tool, "not_kept") > 0


def test_a_build_passes_when_the_database_is_lost(cleanup, issuer, project_on):
    postgres = cleanup.enter_context(Postgres())
    server = cleanup.enter_context(
        Server(issuer, DB_DRIVER="postgres", DB_POSTGRES_URL=postgres.url)
    )
    project, token = project_on(server), issuer.token()
    server.client(token=token).lookup("the issuer's keys are known")
    postgres.stop()
    assert project.build(token, "not kept") == "not kept"
    assert count(server, "gets", project.tool, "miss") > 0
    assert count(server, "puts", project.tool, "not_kept") > 0
