"""What is evicted first: dead entries, GitHub's webhook, and the guards."""

import json
from urllib.parse import urlencode

import pytest

from harness import webhooks
from harness.buildkit import BuildKit
from harness.management import Management
from harness.tokens import MAIN, READ, READ_WRITE, REPOSITORY, numeric_id
from harness.waiting import wait_until
from harness.web import request

PULL = "refs/pull/7/merge"
QUEUED = "refs/heads/gh-readonly-queue/main/pr-7-c0ffee"
CLOSED = {"action": "closed", "number": 7, "pull_request": {"body": "50% + \0 größer"}}
ENDINGS = {
    PULL: ("pull_request", CLOSED),
    "refs/heads/fix/größe": ("delete", {"ref_type": "branch", "ref": "fix/größe"}),
    "refs/tags/fix/größe": ("delete", {"ref_type": "tag", "ref": "fix/größe"}),
    QUEUED: ("merge_group", {"action": "destroyed", "merge_group": {"head_ref": QUEUED}}),
}


def payload(members: dict) -> bytes:
    return json.dumps(members | {"repository": {"id": int(numeric_id(REPOSITORY))}}).encode()


def job_on(server, ref: str, **claims):
    return server.client(scopes={ref: READ_WRITE, MAIN: READ}, **claims)


def dead_keys(management: Management, **parameters) -> list[str]:
    entries = management.items("/cache-entries", sort="oldest", **parameters)
    return [entry["key"] for entry in entries if entry["dead"]]


@pytest.fixture
def hooked(start_server):
    return start_server(GITHUB_WEBHOOK_SECRET=webhooks.SECRET)


@pytest.mark.parametrize("content_type", ["json", "form"])
def test_each_ending_marks_just_the_entries_of_its_ref(hooked, content_type):
    for ref in ENDINGS:
        job_on(hooked, ref).save(ref, b"payload")
    job_on(hooked, PULL, repository="octo-org/other").save("another repository's", b"payload")

    for count, (ref, (event, members)) in enumerate(ENDINGS.items(), 1):
        body = payload(members)
        if content_type == "form":
            body = urlencode({"payload": body}).encode()
        assert webhooks.deliver(hooked, event, body).expect(200).text == f"ended {ref}"
        expected = list(ENDINGS)[:count]
        wait_until(lambda keys=expected: dead_keys(Management(hooked)) == keys, "the marks")


@pytest.mark.one_backend
def test_other_deliveries_change_nothing_and_bad_ones_are_told_why(hooked):
    webhooks.deliver(hooked, "pull_request", payload(CLOSED)).expect(200)
    for event, members in [
        ("pull_request", CLOSED | {"action": "reopened"}),
        ("pull_request", CLOSED | {"action": "synchronize"}),
        ("create", {"ref_type": "branch", "ref": "main"}),
        ("delete", {"ref_type": "branch", "ref": "x" * 300}),
        ("ping", {"zen": "Keep it logically awesome."}),
    ]:
        webhooks.deliver(hooked, event, payload(members)).expect(200)
    job_on(hooked, PULL).save("key", b"payload")
    assert dead_keys(Management(hooked)) == []

    assert "number" in webhooks.deliver(hooked, "pull_request", payload({"action": "closed"})).text
    assert "repository" in webhooks.deliver(hooked, "delete", b'{"ref": "a"}').expect(400).text
    # GitHub's own example of a signature.
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"X-GitHub-Event": "ping", "X-Hub-Signature-256": signature}
    reply = request("POST", f"{hooked.url}/webhooks/github", b"Hello, World!", headers)
    assert "not valid JSON" in reply.expect(400).text


@pytest.mark.one_backend
def test_the_webhook_is_off_without_its_secret(server):
    assert "GITHUB_WEBHOOK_SECRET" in webhooks.deliver(server, "ping", b"{}").expect(404).text


def test_dead_entries_are_counted_listed_first_and_evicted_first(start_server):
    server = start_server(GITHUB_WEBHOOK_SECRET=webhooks.SECRET, CACHE_MAX_SIZE_BYTES=4096)
    management = Management(server)
    for key in ("oldest", "older"):
        server.client().save(key, bytes(1024))
    job_on(server, PULL).save("pull", bytes(1536))
    webhooks.deliver(server, "pull_request", payload(CLOSED)).expect(200)
    wait_until(lambda: management.get("/status")["usage"]["deadBytes"] == 1536, "the mark")
    assert "Dead      1.5 KiB in 1 entry" in server.run("status").stdout
    listed = json.loads(server.run("list", "--sort", "next-evicted", "--json").stdout)["items"]
    assert [entry["key"] for entry in listed] == ["pull", "oldest", "older"]

    server.client().save("newest", bytes(1024))
    wait_until(lambda: management.get("/status")["usage"]["deadBytes"] == 0, "eviction")
    assert management.get("/cache-entries")["total"] == 3


def test_buildkits_older_indexes_are_dead(repository):
    buildkit, index = BuildKit(repository.environment("v2")), "index-buildkit-1-f921bd05"
    for line in ("one", "two", "three"):
        buildkit.append(index, line)
    buildkit.append("index-other-1-f921bd05", "one")
    assert buildkit.load(index)
    assert buildkit.save(f"buildkit-blob-1-sha256:{'c0ffee00' * 8}", b"layer")
    dead = dead_keys(Management(repository.server), repoId=numeric_id(repository.name))
    assert dead == [f"{index}#1", f"{index}#2"]


@pytest.mark.slow
def test_a_restore_on_one_replica_and_a_save_on_another_supersede(cluster):
    one, other = cluster.start_pair()
    one.client().save("build-1", b"payload")
    job = one.client()
    assert job.matched_key("build-2", "build-") == "build-1"
    other.client(token=job.token).save("build-2", b"payload")
    wait_until(lambda: dead_keys(Management(other)) == ["build-1"], "the mark")
    assert one.client().lookup("build-1")
    wait_until(lambda: dead_keys(Management(one)) == [], "the revival")


@pytest.mark.slow
def test_a_pull_request_that_floods_two_replicas_evicts_only_its_own_entries(cluster):
    replicas = cluster.start_pair(CACHE_MAX_SIZE_BYTES=40 * 1024)
    keys = [f"deps-{number}" for number in range(5)]
    keepers = [replicas[0].client(), replicas[1].client(repository="octo-org/small")]
    for keeper in keepers:
        for key in keys:
            keeper.save(key, bytes(1024))

    for number in range(120):
        job_on(replicas[number % 2], PULL).save(f"flood-{number}", bytes(1024))

    management = Management(replicas[0])
    wait_until(lambda: management.get("/cache-entries")["total"] <= 40, "eviction")
    assert all(keeper.lookup(key) for keeper in keepers for key in keys)
    assert job_on(replicas[0], PULL).lookup("flood-119")
