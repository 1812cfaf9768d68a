"""Why a lookup missed, on record and on demand. Reasons that take time to come about are in
tests/modules/test_engine_journal.c."""

import pytest

from harness.build_tools import ToolClient
from harness.client import VERSION
from harness.management import Management
from harness.payloads import NOT_SMALL
from harness.postgres import Postgres
from harness.repository import Repository
from harness.server import Server
from harness.together import together
from harness.tokens import MAIN, READ, READ_WRITE
from harness.waiting import wait_until

FEATURE = "refs/heads/feature"


@pytest.fixture
def api(repository):
    return Management(repository.server)


@pytest.fixture
def explain_miss(api, repository):
    """Has a new job miss, and returns the explanation, which the record must agree with."""

    def explain(*keys, version=VERSION, **claims):
        assert repository.client(**claims).lookup(*keys, version=version) is None
        answer = api.get("/explanation", key=keys[0], repository=repository.name)
        recorded = answer["lastLookup"]
        assert (recorded["outcome"], recorded["summary"]) == (answer["outcome"], answer["summary"])
        return answer

    return explain


def test_another_version_is_named_in_the_explanation_and_the_log(repository, explain_miss):
    repository.client().save("deps", b"x", version="with-zstd")
    answer = explain_miss("deps", version="with-gzip")
    assert answer["outcome"] == "other_version"
    assert answer["summary"] == (
        "This key is saved under version with-zstd, but the job asked for version with-gzip."
    )
    assert "compression" in answer["advice"]
    repository.server.wait_for_log("miss explained", "other_version", "with-zstd")


def test_a_branch_that_the_job_cannot_read_is_named(repository, explain_miss):
    repository.client(scopes={FEATURE: READ_WRITE}).save("deps-1", b"x")
    answer = explain_miss("deps-2", "deps-", scopes={"refs/pull/7/merge": READ_WRITE, MAIN: READ})
    assert answer["outcome"] == "other_scope"
    assert answer["summary"] == (
        f'The matching key "deps-1" is saved on {FEATURE}, '
        f"but the job can read only refs/pull/7/merge and {MAIN}."
    )


def test_a_key_that_is_uploading_or_deleted_on_another_branch_is_found(
    api, repository, explain_miss
):
    saver = repository.client(scopes={FEATURE: READ_WRITE})
    upload = saver.reserve("deps")
    answer = explain_miss("deps")
    assert answer["outcome"] == "other_scope"
    assert answer["summary"].startswith(f"This key is being saved on {FEATURE}, but the job")

    saver.write(upload, b"x")
    saver.finalize(upload, 1)
    api.delete("/cache-entries", repository=repository.name)
    answer = explain_miss("deps")
    assert answer["outcome"] == "other_scope"
    assert (
        f"last seen on {FEATURE}, but the job can read only {MAIN}. There, it was deleted"
        in answer["summary"]
    )


def test_the_last_of_ten_long_keys_explains_a_miss(repository, explain_miss):
    keys = [str(number) * 512 for number in range(10)]
    repository.client().save(keys[-1], b"x", version="other")
    assert explain_miss(*keys)["outcome"] == "other_version"


def test_a_repository_s_budget_is_named_as_the_cause_and_in_the_advice(start_server):
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=1500)
    for key in ("first", "second"):
        server.client().save(key, bytes(1000))
    wait_until(lambda: Management(server).items("/removals"), "an eviction")
    lines = server.run("explain", "first").stdout.splitlines()
    assert lines[0].startswith("Would miss (evicted).")
    assert lines[0].endswith("to stay within its repository's budget.")
    assert "CACHE_REPOSITORY_MAX_SIZE_BYTES" in lines[1]


def test_a_build_tools_delete_is_not_blamed_on_the_operator(server):
    tool = ToolClient(server.url, "http", server.issuer.token())
    tool.put("deleted", b"x").expect(200)
    tool.send("DELETE", "deleted").expect(200)
    tool.get("deleted").expect(404)
    (miss,) = Management(server).items("/lookups", key="deleted")
    assert "by a job" in miss["summary"]


def test_an_unfinished_upload_explains_a_miss_until_it_is_finalized(api, repository, explain_miss):
    saver = repository.client()
    upload = saver.reserve("deps")
    saver.write(upload, b"12345")
    assert "still being uploaded: 5 bytes" in explain_miss("deps")["summary"]

    saver.finalize(upload, 5)
    answer = api.get("/explanation", key="deps", repository=repository.name)
    assert (answer["outcome"], answer["lastLookup"]["outcome"]) == ("hit", "uploading")


def test_a_new_key_is_shown_beside_the_nearest_one(repository, explain_miss):
    for key in ("Linux-go-1", "Linux-node-aaa", "Linux-rust-1"):
        repository.client().save(key, b"x")
    Repository(repository.server).client().save("Linux-node-bbb", b"another repository's")
    answer = explain_miss("Linux-node-bbb")
    assert answer["outcome"] == "never_saved"
    assert 'nearest is "Linux-node-aaa", which differs after "Linux-node-"' in answer["summary"]


def test_a_job_that_saves_what_it_missed_is_not_its_own_reason(api, repository):
    client = repository.client()
    client.lookup("saved")
    client.save("saved", b"x")
    client.lookup("reserved")
    client.reserve("reserved")
    recorded = api.items("/lookups", repository=repository.name)
    assert [lookup["outcome"] for lookup in recorded] == ["never_saved"] * 2


def test_a_deletion_says_more_than_another_version(api, repository, explain_miss):
    repository.client().save("deps", b"x")
    repository.client().save("deps", b"x", version="other")
    api.delete("/cache-entries", repository=repository.name, version=VERSION)
    answer = explain_miss("deps")
    assert [clue["outcome"] for clue in answer["clues"]] == ["deleted", "other_version"]
    assert answer["summary"].startswith("This key was deleted on 20")


def test_explaining_finds_lost_bytes_but_leaves_healing_to_a_lookup(api, repository, explain_miss):
    repository.client().save("deps", bytes(NOT_SMALL))
    [entry] = api.items("/cache-entries", repository=repository.name)
    [file] = repository.server.stored_files(entry["locationId"])
    file.unlink()

    assert api.get("/explanation", key="deps", repository=repository.name)["outcome"] == "dangling"
    assert api.items("/cache-entries", repository=repository.name) == [entry]
    assert "its bytes were gone" in explain_miss("deps")["summary"]


def test_a_key_alone_is_looked_for_in_every_repository(api, repository):
    other, key = Repository(repository.server), repository.name
    assert api.get("/explanation", key=key)["repoId"] is None
    other.client().save(f"{key}-longer", b"x")
    repository.client().save(key, b"x")

    answer = api.get("/explanation", key=key)
    assert (answer["outcome"], answer["repository"]) == ("hit", repository.name)
    assert [item["repository"] for item in answer["otherRepositories"]] == [other.name]
    assert api.get("/explanation", key=key, scopes=FEATURE)["outcome"] == "other_scope"
    assert api.get("/explanation", key=key, version="2")["outcome"] == "other_version"
    assert "No repository of" in api.get("/explanation", key=key, repository="a/typo")["summary"]


def test_a_restore_key_is_looked_for_in_every_repository_too(api, repository):
    key = repository.name
    repository.client().save(f"{key}-old", b"x")
    answer = api.get("/explanation", key=f"{key}-new", restoreKeys=[f"{key}-none", f"{key}-"])
    assert (answer["outcome"], answer["repository"]) == ("hit", repository.name)


def test_the_longest_lookup_is_recorded_as_valid_text(api, repository):
    keys = [f"{number:02}" + "€" * 682 for number in range(32)]
    scopes = {f"{number:02}" + "é" * 127: READ for number in range(16)}
    repository.client().save(keys[0], b"x", version="€" * 85)
    client = repository.client(scopes=scopes)
    client.headers["User-Agent"] = "\xff"
    client.lookup(*keys, version="€" * 84)

    [lookup] = api.items("/lookups", repository=repository.name, outcome="other_version")
    assert (lookup["key"], lookup["scopes"], lookup["client"]) == (keys[0], list(scopes), None)
    assert lookup["restoreKeys"] == keys[1:2]


@pytest.mark.concurrent
def test_every_miss_is_counted_once_while_the_journal_is_being_read(server):
    api = Management(server)

    def work(number):
        client = server.client(repository=f"octo-org/{number % 2}")
        for turn in range(40):
            client.lookup(f"key-{turn}")
        api.get("/status")

    together(work, range(6))
    assert api.get("/status")["lastDay"]["misses"] == 240
    counts = server.metrics()
    assert sum(counts[name] for name in counts if name.startswith("cache_misses_total")) == 240
    recorded = api.items("/lookups", outcome="miss", limit=1000)
    assert len(recorded) == counts['cache_misses_total{reason="never_saved"}'] >= 64


def test_without_recording_a_key_can_still_be_explained(issuer):
    with Server(issuer, RECORD_LOOKUPS=False) as server:
        api = Management(server)
        server.client().save("deps", b"x")
        server.client().lookup("deps", version="2")
        assert api.items("/lookups") == []
        assert api.get("/status")["lastDay"]["misses"] == 1
        assert api.get("/explanation", key="deps", version="2")["outcome"] == "other_version"


@pytest.mark.slow
def test_an_outage_shows_in_status_and_afterwards_in_every_replica_s_record(issuer, cleanup):
    postgres = cleanup.enter_context(Postgres())
    settings = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": postgres.url}
    one = cleanup.enter_context(Server(issuer, **settings))
    settings["STORAGE_FILESYSTEM_PATH"] = one.storage_folder
    other = Management(cleanup.enter_context(Server(issuer, **settings)))

    postgres.stop()
    assert one.client().lookup("deps") is None
    status = Management(one).get("/status")
    assert (status["dependencies"]["database"]["up"], status["usage"]) == (False, None)
    assert status["dependencies"]["store"]["up"]
    result = one.run("status")
    assert (result.returncode, "postgres, DOWN: " in result.stdout) == (3, True)

    postgres.start()
    [lookup] = wait_until(lambda: other.send("GET", "/lookups").json().get("items"), "the record")
    assert (lookup["key"], lookup["outcome"]) == ("deps", "database_failed")
