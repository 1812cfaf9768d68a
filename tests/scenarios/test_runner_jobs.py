"""What a connected runner adds to a job: its report, and the variables of build tools."""

import json
import re
import shutil
import subprocess

import pytest

from harness.client import PROTOCOLS
from harness.runner import Runner, snapshot
from harness.tools import PROJECT_ROOT, find_tool
from harness.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.one_backend

RESTORE_OR_SAVE = """
import { restoreCache, saveCache } from '@actions/cache';
import fs from 'node:fs';
fs.writeFileSync('built.txt', 'the saved bytes');
if (!await restoreCache(['built.txt'], 'deps')) await saveCache(['built.txt'], 'deps');
"""


@pytest.fixture
def runner(tmp_path, results_origin):
    runner = Runner(tmp_path / "runner", results_origin.url, "")
    runner.step_variables["GRADLE_USER_HOME"] = str(tmp_path / "gradle")
    (runner.actions / "checkout.js").touch()
    return runner


def connect(runner: Runner, server, *options):
    result = server.run("connect-runner", "--url", server.url, *options, runner.folder)
    assert result.returncode == 0, result.stderr


def start_job(runner: Runner, token: str, **variables) -> str:
    """Goes as far as the first action, and returns what that printed."""
    runner.action_variables["ACTIONS_RUNTIME_TOKEN"] = token
    runner.start_job()
    return runner.run_action(runner.actions / "checkout.js", **variables)


@pytest.mark.slow
def test_each_job_that_used_the_cache_ends_with_its_own_report(repository, runner):
    connect(runner, repository.server)
    runner.install_toolkit()
    action = runner.download_action("actions/cache", RESTORE_OR_SAVE)
    first = r'0 hits, 1 miss, 1 save \(\d+ B\)\n  Missed "deps". There is no record.*\n  Advice: .*'
    for expected in (first, r"1 hit \(\d+ B\), 0 misses, 0 saves"):
        assert start_job(runner, repository.token()) == ""
        runner.run_action(action)
        log = runner.complete_job().stdout
        assert re.fullmatch(rf"Cache \(actions\): {expected}\n", log)
        assert runner.summary.read_text() == f"```text\n{log}```\n"

    start_job(runner, repository.token())
    assert (runner.complete_job().stdout, runner.summary.read_text()) == ("", "")


def test_a_job_that_is_not_admitted_is_told_so(start_server, runner):
    server = start_server(ALLOWED_REPOSITORIES="1")
    connect(runner, server)
    assert "does not admit" in start_job(runner, server.issuer.token(repository_id="2"))
    assert start_job(runner, server.issuer.token(repository_id="1")) == ""


def test_keys_stay_text_in_the_log_and_the_summary(repository, runner):
    connect(runner, repository.server)
    job = repository.client()
    start_job(runner, job.token)
    job.save("near\n::error::saved", b"x")
    for key in ("near", "a\r::stop-commands::x", "a##[error]#\ufe0f#[b]", "a\n```\n<img>\u2028"):
        job.lookup(f"{key}\n::add-mask::e")

    log = runner.complete_job().stdout

    assert [line.split()[0] for line in log.splitlines()] == ["Cache", *4 * ["Missed"], "Advice:"]
    assert "##[" not in log.replace("\ufe0f", "")
    assert r'"near\u{a}::error::saved"' in log
    assert runner.summary.read_text() == f"```text\n{log}```\n"


def test_the_jobs_own_token_is_kept_nowhere_and_by_default_nothing_that_reads_the_cache_is(
    repository, runner
):
    connect(runner, repository.server)
    token = repository.token()
    printed = start_job(runner, token, GITHUB_REPOSITORY=repository.name)

    kept = [content for _, _, content in snapshot(runner.folder).values() if content]
    everywhere = b"".join(kept) + f"{printed}{runner.job_variables}".encode()
    assert token.split(".")[2].encode() not in everywhere + repository.server.log().encode()
    (on_disk,) = re.findall(rb"eyJ[\w.-]+", everywhere)
    assert PROTOCOLS["v2"](repository.server.url, on_disk.decode()).send_lookup("key").status == 403


@pytest.mark.slow
def test_a_server_that_has_gone_fails_neither_the_first_action_nor_the_last_hook(server, runner):
    connect(runner, server, "--tools", "nx")
    start_job(runner, server.issuer.token())
    server.stop()
    completed = runner.complete_job()
    assert (completed.returncode, completed.stdout[:34]) == (
        0,
        "The cache server's report is missi",
    )

    server.start()
    runner.start_job()
    server.stop()
    first, second = (runner.run_action(runner.actions / "checkout.js") for _ in range(2))
    assert first.startswith("::warning title=actions-cached::Build tools will not use")
    assert (second, set(runner.job_variables)) == ("", {"ACTIONS_CACHED_JOB_URL"})
    assert runner.complete_job().stdout == ""


def test_a_script_that_got_no_answer_says_so_and_waits_for_nothing_else(server):
    """The interval stands in for a connection to a host that never answers."""
    server.stop()
    script = """setInterval(() => {}, 1000);
        require('./job.cjs').ask(process.argv[1]).catch((error) => console.log(error.message));"""
    command = [find_tool("node"), "--eval", script, server.url]
    said = subprocess.check_output(
        command, cwd=PROJECT_ROOT / "conf/runner", timeout=PATIENCE_SECONDS
    )
    assert b"ECONNREFUSED" in said


@pytest.mark.parametrize("named_in", [".env", "the service"])
def test_the_owners_last_hook_runs_after_the_report_and_keeps_its_status(
    repository, runner, named_in
):
    name, hook = "ACTIONS_RUNNER_HOOK_JOB_COMPLETED", runner.folder / "own.sh"
    hook.write_text('rm "$RUNNER_TEMP"/actions-*\necho wiped\nexit 3\n')
    runner.env_file.write_text(f"{name}={hook}\n" if named_in == ".env" else "")
    connect(runner, repository.server)
    job = repository.client()
    start_job(runner, job.token)
    job.lookup("key")
    # The listener reads .env after it has started, and its worker starts the hook.
    child = ("sh", "-c", '"$@"; exit', "sh")
    listener = ("env", f"{name}={hook}", *child) if named_in == "the service" else ()

    completed = runner.complete_job(*listener, "env", f"{name}={runner.settings()[name]}", *child)

    assert re.fullmatch(r"Cache \(actions\): .*\nwiped\n", completed.stdout, re.DOTALL)
    assert completed.returncode == 3


def test_a_container_job_gets_tools_and_a_report(repository, runner, tmp_path):
    runner.node.unlink()
    shutil.copy(find_tool("node"), runner.node)
    connect(runner, repository.server, "--tools", "turbo,bazel")
    runner.action_variables["ACTIONS_RUNTIME_TOKEN"] = repository.token()
    runner.start_job()

    runner.run_action_in_container(runner.actions / "checkout.js", tmp_path / "root")

    assert runner.job_variables["BAZELRC"] == "/__w/_temp/actions-cached.bazelrc"
    repository.server.client("v2", runner.job_variables["TURBO_TOKEN"]).save("key", b"x")
    assert "1 save" in runner.complete_job().stdout
    shutil.rmtree(runner.externals)


def test_tools_get_a_masked_token_and_what_the_workflow_has_set_is_left_alone(repository, runner):
    connect(runner, repository.server, "--tools", "Turbo, nx,ccache,gradle,http,vcpkg")
    own = {"TURBO_TEAM": "own", "NX_SELF_HOSTED_REMOTE_CACHE_SERVER": "own", "GRADLE_OPTS": ""}
    job = repository.token()

    mask, notice = start_job(runner, job, **own).splitlines()

    given = runner.job_variables
    assert mask == f"::add-mask::{given['TURBO_TOKEN']}"
    assert notice == "Later steps have the remote cache for turbo, ccache, gradle, http, vcpkg."
    assert job not in json.dumps(given)
    assert not [name for name in given if name in own or name.startswith("NX_")]

    assert start_job(runner, job, ACTIONS_CACHED_TOOLS="none") == ""
    assert set(runner.job_variables) == {"ACTIONS_CACHED_JOB_URL"}


def test_tools_stay_on_until_others_are_named_and_an_unknown_one_is_refused(repository, runner):
    server = repository.server
    connect(runner, server, "--tools=bazel")
    connect(runner, server)
    refused = server.run("connect-runner", "--url", server.url, "--tools", "maven", runner.folder)
    assert (refused.returncode, runner.settings()["ACTIONS_CACHED_TOOLS"]) == (2, "bazel")
    assert '"maven" is not a tool' in refused.stderr

    connect(runner, server, "--tools", "none")
    assert start_job(runner, repository.token()) == ""
