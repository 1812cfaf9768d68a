"""connect.sh, and the files that it installs, on a folder laid out as a stock runner's."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from harness.runner import Runner, snapshot
from harness.server import Server
from harness.service import LOOPBACK, ReservedPort
from harness.tools import PROJECT_ROOT, find_tool
from harness.web import Response, request

pytestmark = pytest.mark.one_backend

PRINT_URL = "console.log(process.env.ACTIONS_RESULTS_URL)"
PRINT_PROCESS = "console.log(JSON.stringify({ env: process.env, options: process.execArgv }))"
# What a shell would drop, or could mistake for its own syntax.
INPUTS = {"INPUT_RESTORE-KEYS": "a-\n'b' \"$(c)\" \\ é=\n", "INPUT_FAIL-ON-MISS": "", "1.x": "y"}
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


@pytest.fixture
def connected(server, runner, connect_runner):
    """A connected runner whose job has started."""
    connect_runner("--url", server.url, runner.folder)
    assert runner.start_job().stdout == f"This job's caches go to {server.url}/\n"
    return runner


@pytest.fixture
def users_runner(results_origin, cleanup):
    """The runner of a user who is not root, in a home that others can enter."""
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    home.chmod(0o755)
    runner = Runner(home / "runner", results_origin.url, "token")
    if os.geteuid() == 0:
        subprocess.run(["chown", "-hR", "nobody", runner.folder], check=True)
    return runner


def as_user(name: str) -> tuple[str, ...]:
    """Goes before a command. Only root can be another user."""
    is_root = os.geteuid() == 0
    return ("setpriv", f"--reuid={name}", "--regid=nogroup", "--clear-groups") if is_root else ()


def url_seen(runner: Runner, **variables) -> str:
    """Where a local action's caches would go."""
    action = runner.workspace / "action.js"
    action.write_text(PRINT_URL)
    return runner.run_action(action, **variables).splitlines()[-1].removesuffix("/")


@pytest.mark.slow
def test_the_served_script_sends_the_real_toolkits_caches_here(server, runner, results_origin):
    pipe = 'curl -fsS "$0/connect.sh" | sh -s "$1"'
    assert "Connected" in runner.run("sh", "-c", pipe, server.url, runner.folder).stdout
    runner.install_toolkit()
    action = runner.download_action("actions/cache", SAVE_AND_RESTORE)
    downloaded = snapshot(runner.actions)

    runner.start_job()
    runner.run_action(action, CACHE_KEY="key")

    assert (runner.workspace / "built.txt").read_text() == "the saved bytes"
    server.wait_for_log("v2 lookup", "result=hit")
    assert results_origin.requests == []
    assert snapshot(runner.actions) == downloaded


def test_busybox_is_enough_to_connect_and_a_missing_zstd_is_named(server, runner, tmp_path):
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("sh", "ls", "awk", "id", "mktemp", "rm", "chmod", "cat", "wget"):
        (programs / name).symlink_to(find_tool("busybox"))
    (programs / "apt-get").symlink_to(find_tool("true"))
    pipe = ("sh", "-c", 'wget -qO- "$0/connect.sh" | sh -s "$1"', server.url, runner.folder)

    assert "sudo apt-get install zstd" in runner.run(*pipe, PATH=str(programs)).stderr
    runner.start_job()
    assert url_seen(runner) == server.url
    assert "zstd" not in runner.run(*pipe).stderr


def test_what_a_request_or_a_user_gives_the_script_stays_text(server, runner, connect_runner):
    for header in ("Host", "X-Forwarded-Host", "X-Forwarded-Prefix", "X-Forwarded-Port"):
        headers = {"Host": "cache.test", header: "a'$(b)"}
        assert request("GET", f"{server.url}/connect.sh", headers=headers).status == 400
    connect_runner("--url", "http://cache.test/'$(id)'", runner.folder)
    assert runner.settings()["ACTIONS_CACHED_URL"] == "http://cache.test/'$(id)'/"


def test_an_action_gets_its_whole_environment_with_only_the_urls_changed(server, connected):
    action = connected.download_action("o/print", PRINT_PROCESS)
    variables = INPUTS | {"NODE_OPTIONS": "--title=own", "PWD": str(connected.workspace)}
    stock = connected.run(find_tool("node"), action, **variables | connected.action_variables)

    seen = json.loads(connected.run_action(action, **variables))

    urls = dict.fromkeys(("ACTIONS_CACHE_URL", "ACTIONS_RESULTS_URL"), f"{server.url}/")
    for name in ("SHLVL", "GITHUB_ENV"):
        seen["env"].pop(name, None)
    assert seen == {"env": json.loads(stock.stdout)["env"] | urls, "options": []}


def test_an_action_in_a_container_with_only_busybox_is_reached(
    server, runner, connect_runner, tmp_path
):
    runner.node.unlink()
    shutil.copy(find_tool("node"), runner.node)
    connect_runner("--url", server.url, runner.folder)
    runner.start_job()
    action = runner.download_action("o/print", PRINT_PROCESS)

    seen = json.loads(runner.run_action_in_container(action, tmp_path / "root", **INPUTS))["env"]

    assert seen == seen | INPUTS | {"ACTIONS_RESULTS_URL": f"{server.url}/"}
    shutil.rmtree(runner.externals)


def test_run_steps_cannot_tell(server, users_runner, connect_runner, tmp_path):
    runner = users_runner
    runner.folder.chmod(0o750)
    connect_runner("--url", server.url, runner.folder)
    runner.start_job(*as_user("nobody"))
    (tmp_path / "node").symlink_to(runner.node)
    restricted = ("--experimental-permission", "--eval", PRINT_URL)

    assert "NODE_OPTIONS" not in runner.settings() | runner.job_variables
    assert runner.run(*as_user("daemon"), "node", "--eval", PRINT_URL).stdout == "undefined\n"
    for node in ("node", runner.node, tmp_path / "node"):
        assert runner.run(node, *restricted).stdout == "undefined\n"
    assert url_seen(runner) == server.url


def test_a_job_that_starts_while_the_server_is_down_uses_github_and_the_next_tries_again(
    server, connected, results_origin
):
    server.stop()
    started = connected.start_job()

    assert started.returncode == 0
    (warning,) = started.stdout.splitlines()
    assert warning.startswith("::warning title=actions-cached::This job uses GitHub's cache")
    assert url_seen(connected) == results_origin.url

    server.start()
    connected.start_job()
    assert url_seen(connected) == server.url


def test_the_hook_puts_launchers_back_after_a_self_update_and_undo_finds_them_all(
    server, connected, connect_runner
):
    connected.update_itself()
    connected.start_job(NODE_OPTIONS="--require ./not-checked-out.cjs")
    assert url_seen(connected) == server.url

    connect_runner("--undo", connected.folder)
    left = list(connected.folder.glob("externals*/*/bin/*"))
    assert {(path.name, path.readlink()) for path in left} == {("node", find_tool("node"))}


@pytest.mark.slow
def test_runners_that_share_externals_each_keep_their_own_destination(
    server, connected, connect_runner, results_origin, tmp_path
):
    other = Runner(tmp_path / "other", results_origin.url, "token")
    shutil.rmtree(other.externals)
    other.externals.symlink_to(connected.externals)
    assert url_seen(other) == results_origin.url

    by_name = server.url.replace(LOOPBACK, "localhost")
    connect_runner("--url", by_name, other.folder)
    other.start_job()
    assert (url_seen(connected), url_seen(other)) == (server.url, by_name)

    connect_runner("--undo", other.folder)
    connected.start_job()
    assert url_seen(connected) == server.url


def test_hooks_that_put_launchers_at_once_never_lose_the_real_node(server, connected):
    connected.update_itself()
    hook = connected.settings()["ACTIONS_RUNNER_HOOK_JOB_STARTED"]
    at_once = 'for _ in 1 2 3 4 5 6; do sh "$0" & done; wait'

    logs = connected.run("sh", "-c", at_once, hook, GITHUB_ENV=os.devnull).stdout

    assert logs == 6 * f"This job's caches go to {server.url}/\n"
    assert url_seen(connected) == server.url


def test_read_only_externals_get_a_preload_that_children_do_not_inherit(
    server, users_runner, connect_runner, cleanup
):
    runner = users_runner
    runner.env_file.write_text("NODE_OPTIONS=--title=own\n")
    for folder in runner.externals.glob("*/bin"):
        folder.chmod(0o555)
        cleanup.callback(folder.chmod, 0o755)

    assert "preload" in connect_runner("--url", server.url, runner.folder).stderr
    assert "except from containers" in runner.start_job(*as_user("nobody")).stdout
    seen = json.loads(runner.run_action(runner.download_action("o/print", PRINT_PROCESS)))["env"]
    assert (seen["ACTIONS_RESULTS_URL"], seen["NODE_OPTIONS"]) == (f"{server.url}/", "--title=own")

    replaced = runner.start_job(*as_user("nobody"), NODE_OPTIONS="--title=workflow")
    assert "This job uses GitHub's cache" in replaced.stdout


@pytest.mark.slow
def test_arcs_config_map_is_enough_to_connect_a_runner(server, runner):
    recipe = yaml.safe_load((PROJECT_ROOT / "conf/runner/kustomization.yaml").read_text())
    mount = runner.folder / "actions-cached"
    (mount / "..data").mkdir(parents=True)
    for name in recipe["configMapGenerator"][0]["files"]:
        shutil.copyfile(PROJECT_ROOT / "conf/runner" / name, mount / "..data" / name)
        (mount / name).symlink_to(f"..data/{name}")
    settings = "\n".join(recipe["configMapGenerator"][1]["literals"])
    settings = settings.replace("/home/runner", str(runner.folder)).replace("=none", "=nx")
    runner.env_file.write_text(f"{settings}\nACTIONS_CACHED_URL={server.url}")

    runner.start_job()
    assert url_seen(runner) == server.url
    token = runner.job_variables["NX_SELF_HOSTED_REMOTE_CACHE_ACCESS_TOKEN"]
    server.client("v2", token).lookup("key")
    assert "1 miss" in runner.complete_job().stdout


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_folder_that_0_2_0_connected_is_upgraded_or_restored(
    server, runner, connect_runner, is_upgraded
):
    runner.env_file.write_text("NODE_OPTIONS=--title=own\n")
    original = snapshot(runner.folder)
    ours = runner.folder / "actions-cached"
    ours.mkdir()
    for name in ("preload.cjs", "patch-actions.cjs", "job-started.sh"):
        (ours / name).touch()
    runner.env_file.write_text(
        "NODE_OPTIONS=--title=own\n\n"
        "# Added by actions-cached connect-runner; its --undo takes this block out.\n"
        "ACTIONS_CACHED_URL=http://old.test/\n"
        f'NODE_OPTIONS=--require "{ours}/preload.cjs" --title=own\n'
        f"ACTIONS_RUNNER_HOOK_JOB_STARTED={ours}/job-started.sh\n"
        "# End of the actions-cached block.\n"
    )

    if is_upgraded:
        connect_runner("--url", server.url, runner.folder)
        runner.start_job()
        assert runner.settings()["NODE_OPTIONS"] == "--title=own"
        assert not (ours / "patch-actions.cjs").exists()
        assert url_seen(runner) == server.url
        (runner.workspace / "action.js").unlink()
        runner.forget_job()
    connect_runner("--undo", runner.folder)
    assert snapshot(runner.folder) == original


@pytest.mark.slow
def test_githubs_artifact_action_stays_on_github_also_when_linked(
    server, connected, results_origin
):
    upload_url = f"{results_origin.url}/account/container/blob"
    results_origin.replies = {
        "CreateArtifact": Response.of_json({"ok": True, "signed_upload_url": upload_url}),
        "blob": Response(201),
        "FinalizeArtifact": Response.of_json({"ok": True, "artifact_id": "7"}),
    }
    connected.install_toolkit()
    action = connected.download_action("actions/upload-artifact", UPLOAD_ARTIFACT)
    cached = action.parents[1].rename(connected.actions / "archive-cache")
    action.parents[1].symlink_to(cached)
    server.stop()

    assert "artifact 7" in connected.run_action(action)


@pytest.mark.slow
def test_the_check_workflow_passes_only_if_the_save_arrived(server, runner, connect_runner):
    workflow = yaml.safe_load((PROJECT_ROOT / "conf/workflows/cache-check.yaml").read_text())
    runner.install_toolkit()
    save = runner.download_action("actions/cache", SAVE_AND_RESTORE)
    script = workflow["jobs"]["check"]["steps"][-1]["with"]["script"]
    verify = runner.download_action("actions/github-script", script)
    job = {"CACHE_SERVER": f"{server.url}/", "CACHE_KEY": "cache-check-1-1"}
    connect_runner("--url", server.url, runner.folder)
    runner.start_job()

    with pytest.raises(AssertionError, match="Error: The save did not reach http"):
        runner.run_action(verify, **job)
    runner.run_action(save, **job)
    runner.run_action(verify, **job)


def test_the_owners_hook_may_overwrite_the_jobs_variables(server, runner, connect_runner):
    hook = runner.folder / "own.js"
    hook.write_text("require('fs').writeFileSync(process.env.GITHUB_ENV, 'OWN=1\\n')")
    runner.env_file.write_text(f"ACTIONS_RUNNER_HOOK_JOB_STARTED={hook}")
    connect_runner("--url", server.url, runner.folder)

    runner.start_job()
    assert (runner.job_variables["OWN"], url_seen(runner)) == ("1", server.url)


def test_a_gatekeeping_hook_still_runs_and_fails_the_job(runner, connect_runner, dead_url):
    hook = runner.folder / "gate.sh"
    hook.write_text("echo not on this runner\nfalse\necho unreachable\n")
    runner.env_file.write_text(f"ACTIONS_RUNNER_HOOK_JOB_STARTED={hook}")
    connect_runner("--url", dead_url, runner.folder)

    started = runner.start_job()
    assert started.returncode == 1
    assert started.stdout.endswith("not on this runner\n")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (None, ""),
        (b"", ""),
        (b"LANG=C.UTF-8\n", ""),
        (b"HOOK=a.sh", "a.sh"),
        (b"A=1\r\nHOOK=a.sh\r\n\r\n", "a.sh"),
        (b"A=1\rHOOK=a.sh\r", "a.sh"),
        (b"\xef\xbb\xbfHOOK=a.sh\n", "a.sh"),
        (b"NAME=Jos\xe9\nHOOK=a.sh\nHOOK=\n", ""),
        (b"#HOOK=a.sh\nexport HOOK=b.sh\nHOOK = c.sh\n", ""),
    ],
)
def test_connecting_twice_changes_nothing_and_undo_restores_the_folder(
    runner, connect_runner, text, kept
):
    if text is not None:
        runner.env_file.write_bytes(text.replace(b"HOOK", b"ACTIONS_RUNNER_HOOK_JOB_STARTED"))
        runner.env_file.chmod(0o600)
    original = snapshot(runner.folder)

    connect_runner("--url", "http://cache.test:3000", runner.folder)
    connected = snapshot(runner.folder)
    assert runner.settings().get("ACTIONS_CACHED_NEXT_HOOK", "") == kept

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
    assert runner.settings()["NODE_OPTIONS"] == "--later"

    connect_runner("--undo", runner.folder)
    assert runner.env_file.read_bytes() == b"A=1\r\nNODE_OPTIONS=--later\r\n"


def test_a_linked_env_file_stays_a_link(runner, connect_runner, tmp_path):
    (tmp_path / "shared.env").write_text("A=1\n")
    runner.env_file.symlink_to(tmp_path / "shared.env")
    connect_runner("--url", "http://cache.test", runner.folder)
    assert runner.env_file.is_symlink()
    assert runner.settings()["ACTIONS_CACHED_URL"] == "http://cache.test/"


def test_a_path_with_spaces_and_quotes_gets_its_hook_through_a_link(
    server, tmp_path, connect_runner, results_origin
):
    runner = Runner(tmp_path / 'my "big" runners' / "it's one", results_origin.url, "token")
    original = snapshot(tmp_path)
    connect_runner("--url", server.url, runner.folder)

    runner.start_job()
    assert url_seen(runner) == server.url

    (runner.workspace / "action.js").unlink()
    runner.forget_job()
    connect_runner("--undo", runner.folder)
    assert snapshot(tmp_path) == original


@pytest.mark.parametrize(
    ("url", "text", "status", "cause"),
    [
        ("cache.test:3000", b"", 2, "http://"),
        ("ftp://cache.test", b"", 2, "http://"),
        ("http://cache.test/\nPATH=/x", b"", 2, "http://"),
        ("http://cache.test/?a=1", b"", 2, "query"),
        ("http://cache.test", "A=1\n".encode("utf-16"), 1, "UTF-8"),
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


def test_it_acts_as_the_folders_owner_and_a_failed_write_leaves_nothing(
    users_runner, connect_runner
):
    folder = users_runner.folder
    locked = folder.parent / "locked"
    locked.mkdir()
    (locked / "settings").write_text("A=1\n")
    locked.chmod(0o555)
    users_runner.env_file.symlink_to(locked / "settings")
    original = snapshot(folder.parent)

    failed = connect_runner("--url", "http://cache.test", folder, status=1)
    assert "permission denied" in failed.stderr
    assert snapshot(folder.parent) == original

    users_runner.env_file.unlink()
    connect_runner("--url", "http://cache.test", folder)
    assert {path.lstat().st_uid for path in folder.rglob("*")} == {folder.stat().st_uid}
