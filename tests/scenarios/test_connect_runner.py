"""connect-runner, and the files that it installs, on a folder laid out as a stock runner's."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
import yaml

from harness.runner import Runner, snapshot
from harness.server import Server
from harness.service import LOOPBACK, ReservedPort
from harness.tools import PROJECT_ROOT
from harness.web import Response

pytestmark = pytest.mark.one_backend

PRINT_URL = "console.log(process.env.ACTIONS_RESULTS_URL)"
SAVE_AND_RESTORE = """
import { restoreCache, saveCache } from '@actions/cache';
import fs from 'node:fs';
fs.writeFileSync('built.txt', 'the saved bytes');
await saveCache(['built.txt'], process.env.CACHE_KEY);
fs.rmSync('built.txt');
await restoreCache(['built.txt'], process.env.CACHE_KEY);
"""
UPLOAD_ARTIFACT = """
import artifact from '@actions/artifact';
import fs from 'node:fs';
fs.writeFileSync('report.txt', 'a report');
console.log('artifact', (await artifact.uploadArtifact('report', ['report.txt'], '.')).id);
"""


@pytest.fixture
def runner(tmp_path, results_origin, issuer):
    return Runner(tmp_path / "runner", results_origin.url, issuer.token())


@pytest.fixture
def dead_url():
    port = ReservedPort()
    yield f"http://{LOOPBACK}:{port.number}/"
    port.close()


@pytest.fixture
def connect_runner(issuer, cleanup):
    """Runs the subcommand, which needs no running server."""
    server = Server(issuer)
    cleanup.callback(server.close)

    def run(*arguments, status=0):
        result = server.run("connect-runner", *arguments)
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.mark.parametrize("in_container", [False, True])
def test_the_real_toolkit_saves_to_this_server_and_not_to_github(
    server, runner, connect_runner, results_origin, in_container
):
    connect_runner("--url", server.url, runner.folder)
    runner.install_toolkit()
    action = runner.download_action("actions/cache", SAVE_AND_RESTORE)
    if in_container:
        assert runner.start_job().stdout == f"This job's caches go to {server.url}/\n"

    runner.run_action(action, in_container=in_container, CACHE_KEY="key")

    assert (runner.workspace / "built.txt").read_text() == "the saved bytes"
    server.wait_for_log("v2 lookup", "result=hit")
    assert results_origin.requests == []


def test_githubs_artifact_action_works_with_this_server_down(
    runner, connect_runner, results_origin, dead_url
):
    upload_url = f"{results_origin.url}/account/container/blob"
    results_origin.replies = {
        "CreateArtifact": Response.of_json({"ok": True, "signed_upload_url": upload_url}),
        "blob": Response(201),
        "FinalizeArtifact": Response.of_json({"ok": True, "artifact_id": "7"}),
    }
    connect_runner("--url", dead_url, runner.folder)
    runner.install_toolkit()
    action = runner.download_action("actions/upload-artifact", UPLOAD_ARTIFACT)

    started = runner.start_job()

    assert started.returncode == 0
    assert started.stdout.startswith(
        f"::warning title=actions-cached::The cache server at {dead_url}"
    )
    assert "artifact 7" in runner.run_action(action)


def test_the_check_workflow_passes_only_if_the_save_arrived(server, runner, connect_runner):
    workflow = yaml.safe_load((PROJECT_ROOT / "conf/workflows/cache-check.yaml").read_text())
    runner.install_toolkit()
    save = runner.download_action("actions/cache", SAVE_AND_RESTORE)
    script = workflow["jobs"]["check"]["steps"][-1]["with"]["script"]
    verify = runner.download_action("actions/github-script", script)
    job = {"CACHE_SERVER": f"{server.url}/", "CACHE_KEY": "cache-check-1-1"}
    connect_runner("--url", server.url, runner.folder)

    with pytest.raises(AssertionError, match="Error: The save did not reach http"):
        runner.run_action(verify, **job)
    runner.run_action(save, **job)
    runner.run_action(verify, **job)


def test_the_preload_is_silent_and_idle_without_a_job_token(runner, connect_runner, dead_url):
    connect_runner("--url", dead_url, runner.folder)
    result = runner.run(runner.node, "--eval", PRINT_URL)
    assert (result.stdout, result.stderr) == ("undefined\n", "")


def test_patched_actions_of_every_kind_see_the_url_and_keep_their_meaning(
    runner, connect_runner, dead_url
):
    strict = f"if (function () {{ return this; }}()) throw 'sloppy'; {PRINT_URL}"
    sources = {
        "plain.js": f"({PRINT_URL})",
        "strict.js": f"/* é */\r\n// licence\r\n'use strict'\r\n{strict}",
        "shebang.js": f'#!/usr/bin/env node\n"use strict";{strict}',
        "main.cjs": f"if (require.main === module) {PRINT_URL}",
        "bundle.js": "/******/ " * 200 + PRINT_URL,
        "marked.js": f"\ufeff{PRINT_URL}",
        "imports.mjs": f'import "data:text/javascript,{PRINT_URL}"',
        "awaits.mjs": f"await 0; {PRINT_URL}",
    }
    entries = [runner.download_action(f"o/{name}", text, name) for name, text in sources.items()]
    connect_runner("--url", dead_url, runner.folder)

    runner.start_job()
    patched = snapshot(runner.actions)
    runner.start_job()

    assert snapshot(runner.actions) == patched
    for entry in entries:
        assert runner.run_action(entry, in_container=True) == f"{dead_url}\n", entry


def test_existing_node_options_and_a_gatekeeping_hook_still_apply(runner, connect_runner, dead_url):
    hook = runner.folder / "gate.sh"
    hook.write_text("echo not on this runner\nfalse\necho unreachable\n")
    runner.env_file.write_text(
        f"NODE_OPTIONS=--title=old\nNODE_OPTIONS=--title=kept\nACTIONS_RUNNER_HOOK_JOB_STARTED={hook}"
    )
    action = runner.download_action("o/title", f"{PRINT_URL}; console.log(process.title)")
    connect_runner("--url", dead_url, runner.folder)

    assert runner.run_action(action) == f"{dead_url}\nkept\n"
    started = runner.start_job()
    assert started.returncode == 1
    assert started.stdout.endswith("not on this runner\n")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (None, ""),
        (b"", ""),
        (b"LANG=C.UTF-8\n", ""),
        (b"NODE_OPTIONS=--a", " --a"),
        (b"A=1\r\nNODE_OPTIONS=--a\r\n\r\n", " --a"),
        (b"A=1\rNODE_OPTIONS=--a\r", " --a"),
        (b"\xef\xbb\xbfNODE_OPTIONS=--a\n", " --a"),
        (b"NAME=Jos\xe9\nNODE_OPTIONS=--a\nNODE_OPTIONS=\n", ""),
        (b"#NODE_OPTIONS=--a\nexport NODE_OPTIONS=--b\nNODE_OPTIONS = --c\n", ""),
    ],
)
def test_connecting_twice_changes_nothing_and_undo_restores_the_folder(
    runner, connect_runner, text, kept
):
    if text is not None:
        runner.env_file.write_bytes(text)
        runner.env_file.chmod(0o600)
    original = snapshot(runner.folder)

    connect_runner("--url", "http://cache.test:3000", runner.folder)
    connected = snapshot(runner.folder)
    preload = runner.folder / "actions-cached" / "preload.cjs"
    assert runner.settings()["NODE_OPTIONS"] == f'--require "{preload}"{kept}'
    assert preload.read_bytes() == (PROJECT_ROOT / "conf/runner/preload.cjs").read_bytes()

    again = connect_runner("--url", " HTTP://cache.test:3000/ ", f"{runner.folder}/")
    assert snapshot(runner.folder) == connected
    assert "Nothing changed" in again.stdout

    connect_runner("--undo", runner.folder)
    assert snapshot(runner.folder) == original


def test_later_edits_survive_a_new_url_and_an_undo(runner, connect_runner):
    runner.env_file.write_bytes(b"A=1")
    connect_runner("--url", "http://old.test", runner.folder)
    edited = runner.env_file.read_bytes() + b"NODE_OPTIONS=--later\n"
    runner.env_file.write_bytes(edited.replace(b"\n", b"\r\n"))

    connect_runner("--url", "https://new.test", runner.folder)
    assert runner.settings()["ACTIONS_CACHED_URL"] == "https://new.test/"
    assert runner.settings()["NODE_OPTIONS"].endswith('preload.cjs" --later')

    connect_runner("--undo", runner.folder)
    assert runner.env_file.read_bytes() == b"A=1\r\nNODE_OPTIONS=--later\r\n"


def test_a_linked_env_file_stays_a_link(runner, connect_runner, tmp_path):
    (tmp_path / "shared.env").write_text("A=1\n")
    runner.env_file.symlink_to(tmp_path / "shared.env")
    connect_runner("--url", "http://cache.test", runner.folder)
    assert runner.env_file.is_symlink()
    assert runner.settings()["ACTIONS_CACHED_URL"] == "http://cache.test/"


def test_a_path_with_spaces_gets_the_preload_and_a_warning_for_the_hook(
    tmp_path, connect_runner, results_origin, dead_url
):
    runner = Runner(tmp_path / 'my "big" runner', results_origin.url, "token")
    result = connect_runner("--url", dead_url, runner.folder)

    assert "container" in result.stderr
    assert "ACTIONS_RUNNER_HOOK_JOB_STARTED" not in runner.settings()
    assert runner.run_action(runner.download_action("o/url", PRINT_URL)) == f"{dead_url}\n"


@pytest.mark.parametrize(
    ("url", "text", "status", "cause"),
    [
        ("cache.test:3000", b"", 2, "http://"),
        ("ftp://cache.test", b"", 2, "http://"),
        ("http://cache.test/\nPATH=/x", b"", 2, "http://"),
        ("http://cache.test/?a=1", b"", 2, "query"),
        ("http://cache.test", "A=1\n".encode("utf-16"), 1, "UTF-8"),
        pytest.param("http://cache.test", b"#" * (2**20 - 9), 1, "1 MiB", id="too-large"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(
    runner, connect_runner, url, text, status, cause
):
    runner.env_file.write_bytes(text)
    original = snapshot(runner.folder)
    assert cause in connect_runner("--url", url, runner.folder, status=status).stderr
    assert snapshot(runner.folder) == original


def test_a_folder_that_is_no_runners_is_refused(connect_runner, tmp_path):
    assert "run.sh" in connect_runner("--url", "http://cache.test", tmp_path, status=1).stderr
    assert snapshot(tmp_path) == {}


def test_it_acts_as_the_folders_owner_and_a_failed_write_leaves_nothing(connect_runner, cleanup):
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    folder, locked = home / "runner", home / "locked"
    folder.mkdir()
    locked.mkdir()
    (folder / "run.sh").touch()
    (locked / "settings").write_text("A=1\n")
    (folder / ".env").symlink_to(locked / "settings")
    home.chmod(0o755)
    locked.chmod(0o555)
    if os.geteuid() == 0:
        shutil.chown(folder, "nobody")
    original = snapshot(home)

    failed = connect_runner("--url", "http://cache.test", folder, status=1)
    assert "Permission denied" in failed.stderr
    assert snapshot(home) == original

    (folder / ".env").unlink()
    connect_runner("--url", "http://cache.test", folder)
    assert {path.owner() for path in folder.rglob("*") if path.name != "run.sh"} == {folder.owner()}
