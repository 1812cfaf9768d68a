"""The subcommands status, list, explain, delete and cleanup."""

import json
import os
import subprocess

import pytest

from harness.server import Server
from harness.tokens import READ_WRITE, numeric_id
from harness.tools import server_binary
from harness.waiting import PATIENCE_SECONDS

pytestmark = pytest.mark.one_backend


@pytest.fixture
def run(repository):
    """Runs a subcommand on the test's repository, checks its status, and returns its output."""

    def run_it(*arguments, status=0):
        result = repository.server.run(*arguments, "--repository", repository.name)
        assert result.returncode == status, result
        assert bool(result.stderr) == (status in {1, 2}), result
        return result.stdout + result.stderr

    return run_it


@pytest.fixture
def keys(run):
    def listed(*filters):
        return [entry["key"] for entry in json.loads(run("list", "--json", *filters))["items"]]

    return listed


def test_status_shows_usage_and_how_to_admit_a_refused_repository(issuer):
    with Server(issuer, ALLOWED_REPOSITORIES="octo-org/*", CACHE_MAX_SIZE_BYTES=6144) as server:
        assert "No job has used this server yet" in server.run("status").stdout
        server.client(id_token=True).save("deps", bytes(1536))
        server.client(id_token=True).lookup("deps")
        server.client(id_token=True).lookup("other")
        server.client(repository="stranger/app", id_token=True).send_lookup("deps")

        result = server.run("status")
        lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
        assert result.returncode == 0
        assert "Stored 1.5 KiB in 1 entry, 25% of the Storage Budget of 6.0 KiB" in lines
        assert "Lookups 2 in the last day, of which 50% hit; 0 B downloaded" in lines
        assert lines[-4].startswith("octo-org/app 1.5 KiB 1 50% 0 B 1.5 KiB ")
        assert lines[-2].endswith("ADD TO ALLOWED_REPOSITORIES")
        assert lines[-1].startswith("stranger/app ")
        assert lines[-1].endswith(numeric_id("stranger/app"))
        assert json.loads(server.run("status", "--json").stdout)["usage"]["entries"] == 1


def test_list_aligns_its_columns_and_keeps_control_characters_from_the_terminal(repository, run):
    repository.client(scopes={"refs/heads/größe": READ_WRITE}).save("plain", bytes(2 << 20))
    repository.client().save("\x1b[2J\n\x9bkey", b"x")
    heading, hostile, plain = run("list").splitlines()

    assert hostile[heading.index("KEY") :] == "\\x1b[2J\\x0a\\x9bkey"
    assert plain[heading.index("KEY") :] == "plain"
    assert plain[: heading.index("SIZE") + len("SIZE")].endswith(" 2.0 MiB")
    assert run("list", "--limit", "1").endswith("Showing 1 of 2 entries.\n")


def test_each_filter_chooses_its_entries(repository, keys):
    repository.client().save("a-1", b"xx")
    repository.client(scopes={"refs/heads/x&y": READ_WRITE}, run_id="7").save("b-1", b"x")
    assert keys("a-") == keys("--prefix", "a") == keys("--key", "a-1") == ["a-1"]
    assert keys("--branch", "x&y") == keys("--ref", "refs/heads/x&y") == ["b-1"]
    assert keys("--run", "7") == keys("--sort", "largest", "--limit", "1", "--page", "2") == ["b-1"]
    assert keys("--newer-than", "1h") == ["b-1", "a-1"]
    assert keys("--older-than", "1h") == keys("--unused-for", "99999d") == []


def test_explain_exits_with_3_for_a_key_that_would_miss(repository, run):
    repository.client().save("deps", b"x", version="one")
    assert run("explain", "deps").startswith("Would hit. This key is saved on refs/heads/main.")
    assert run("explain", "new", "de").startswith('Would hit. The closest match is "deps"')

    repository.client().lookup("deps", version="two")
    output = run("explain", "deps", status=3)
    assert output.startswith("Would miss (other_version). This key is saved under version one,")
    assert "by run 9876543210: missed, other_version" in output
    assert run("explain", "deps", "--version", "one").startswith("Would hit.")
    assert run("explain").split()[-2:] == ["other_version", "deps"]


def test_delete_rehearses_and_says_when_nothing_matches(repository, run, keys):
    repository.client(run_id="7").save("poisoned", b"123")
    repository.client().save("sound", b"123")
    rehearsal = run("delete", "--run", "7", "--dry-run")
    assert rehearsal.endswith("poisoned\nWould delete 1 entry (3 B).\n")
    assert run("delete", "--run", "7") == "Deleted 1 entry (3 B).\n"
    assert run("delete", "--run", "7", status=3) == "No entry matches.\n"

    [entry] = json.loads(run("list", "--json"))["items"]
    assert repository.server.run("delete", entry["id"], "--dry-run").returncode == 0
    padded_unknown_id = entry["id"].zfill(48) + "0" * 9
    assert repository.server.run("delete", padded_unknown_id, "--dry-run").returncode == 3
    assert keys() == ["sound"]
    result = repository.server.run("delete", entry["id"], "--json")
    assert json.loads(result.stdout) == {"entries": 1, "bytes": 3, "dryRun": False}
    assert keys() == []


def answer_on_a_terminal(server, arguments, answer: bytes) -> subprocess.CompletedProcess:
    keyboard, terminal = os.openpty()
    with (
        os.fdopen(keyboard, "wb", buffering=0) as typed,
        os.fdopen(terminal, "rb") as standard_input,
    ):
        typed.write(answer)
        return subprocess.run(
            [server_binary(), *arguments],
            env=server.environment(),
            stdin=standard_input,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )


def test_delete_asks_before_deleting_many(repository, run, keys):
    client = repository.client()
    for number in range(11):
        client.save(f"key-{number}", b"x")
    arguments = ["delete", "--repository", repository.name]

    assert "would delete 11 entries (11 B): add --yes" in run("delete", status=1)
    declined = answer_on_a_terminal(repository.server, arguments, b"\n")
    assert (declined.returncode, len(keys())) == (1, 11)
    assert declined.stderr.startswith("Delete 11 entries (11 B)? [y/N]")
    agreed = answer_on_a_terminal(repository.server, arguments, b"Y\n")
    assert (agreed.returncode, keys()) == (0, [])


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["delete", "--yes"], "delete takes ids, or filters"),
        (["delete", "--all", "--key", "a"], "delete takes ids, or filters"),
        (["delete", "1", "--key", "a"], "not both"),
        (["delete", "a"], "for a key, use --key"),
        (["delete", "--prefix", ""], "--prefix is empty"),
        (["delete", "--branch", ""], "--branch is empty"),
        (["delete", "--older-than", "30"], "needs a unit, as in 30d"),
        (["delete", "--older-than", "soon"], "--older-than: 'soon' is not a time"),
        (["list", "--sort", "size"], "sort must be one of: newest, oldest, largest"),
        (["list", "--limit", "500"], "--limit must be a whole number from 1 to 100"),
        (["delete", "--ref", "a", "--branch", "b"], "--ref is given twice"),
        (["explain", "a", "--run", "7"], "--run and --limit narrow recent misses"),
        (["explain", "--branch", "main"], "need a key to explain"),
        (["list", "a", "b"], "'b' is not expected"),
        (["cleanup", "--job", "all"], "job must be one of: "),
    ],
)
def test_a_mistake_is_named_and_deletes_nothing(repository, keys, arguments, complaint):
    repository.client().save("a", b"x")
    result = repository.server.run(*arguments)
    assert (result.returncode, complaint in result.stderr) == (2, True), result
    assert keys() == ["a"]


def test_cleanup_says_what_it_freed_and_delete_all_empties_the_cache(issuer):
    with Server(issuer, DISABLE_CLEANUP_JOBS=True, DB_PAYLOADS_MAX_SIZE_BYTES=0) as server:
        server.client().save("orphaned", bytes(2048))
        [file] = server.stored_files()
        orphan = file.with_stem(file.stem[:-8] + "0" * 8)
        orphan.write_bytes(file.read_bytes())
        os.utime(orphan, (0, 1))

        assert server.run("cleanup").stdout.endswith("Freed 2.0 KiB.\n")
        assert server.stored_files() == [file]
        assert server.run("delete", "--all").returncode == 1
        assert server.run("delete", "--all", "--yes").stdout == "Deleted 1 entry (2.0 KiB).\n"
