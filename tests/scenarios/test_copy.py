"""`copy`, from one of ours on SQLite into the chosen back end, and from the other server."""

import json
import time
from collections.abc import Callable

import pytest

from harness import foreign_server
from harness.build_tools import TOOLS, ToolClient, key_for
from harness.foreign_server import ForeignServer
from harness.management import Management
from harness.mock_http import MockHttpServer, Request
from harness.payloads import KIB, MIB, NOT_SMALL, make_payload
from harness.server import Server
from harness.tokens import MAIN, READ, READ_WRITE, REPOSITORY, numeric_id
from harness.web import Response, request

KEY = foreign_server.KEY
PULL = "refs/pull/7/merge"
ON_PULL = {PULL: READ_WRITE, MAIN: READ}
HOUR = 3_600_000


class Proxy(MockHttpServer):
    """Stands before a source, and lets `change` alter each reply."""

    def __init__(self, source: Server, change: Callable[[Request, Response], Response | None]):
        super().__init__()
        self.source, self.change = source, change

    def respond(self, sent: Request) -> Response | None:
        reply = request(sent.method, self.source.url + sent.target, None, sent.headers)
        return self.change(sent, Response(reply.status, reply.body))


@pytest.fixture
def source(issuer):
    with Server(issuer, MANAGEMENT_API_KEY=KEY) as started:
        yield started


def run_copy(server: Server, source, *arguments):
    return server.run("copy", "--from", source.url, *arguments, SOURCE_MANAGEMENT_API_KEY=KEY)


def copy(server: Server, source, *arguments, status: int = 0) -> dict:
    """The counts of entries that are not 0."""
    result = run_copy(server, source, "--json", *arguments)
    assert result.returncode == status, result.stderr
    counts = json.loads(result.stdout)
    return {name: count for name, count in counts.items() if count and name != "bytes"}


def entries(server: Server) -> list[dict]:
    """Oldest first, without what is a server's own."""
    api, found = Management(server), []
    while page := api.items(
        "/cache-entries", sort="oldest", itemsPerPage=100, page=(len(found) + 199) // 100
    ):
        found += [entry | {"id": None, "locationId": None} for entry in page]
    return found


def keys(server: Server) -> list[str]:
    return [entry["key"] for entry in entries(server)]


def export_path(source: Server, key: str) -> str:
    (entry,) = Management(source).items("/cache-entries", key=key)
    return f"/management-api/export/{entry['locationId']}"


def test_a_copy_has_all_that_the_source_knows_and_leaves_the_source_as_it_was(source, server):
    main = source.client(id_token=True)
    payloads = {f"k-{size}": make_payload(size) for size in (3 * MIB, 0, 256 * KIB, 1, NOT_SMALL)}
    for key, payload in payloads.items():
        main.save(key, payload, block_size=MIB if len(payload) > MIB else None)
    main.restore("k-1")
    pull = source.client(scopes=ON_PULL)
    pull.save("k-1", b"of the pull request")
    pull.restore("k-")
    pull.save("k-next", b"supersedes it")
    source.client(repository="other/app").save("naïve 'key'", b"another's")
    before = entries(source)
    assert (
        {entry["dead"] for entry in before} == {entry["onOtherRef"] for entry in before} != {False}
    )
    downloaded = Management(source).get("/status")["lastDay"]

    result = run_copy(server, source)
    assert (result.returncode, result.stdout) == (0, "Copied 8 entries, 3.3 MiB.\n")
    assert "At 0 of 8 entries" in result.stderr
    assert entries(server) == entries(source) == before
    assert Management(source).get("/status")["lastDay"] == downloaded
    by_recency = [
        [
            (entry["scope"], entry["key"])
            for entry in api.items("/cache-entries", sort="most-recent")
        ]
        for api in map(Management, (source, server))
    ]
    assert by_recency[0] == by_recency[1]
    assert Management(server).get("/cache-entries", repository=REPOSITORY)["total"] == 7

    assert {key: server.client().restore(key) for key in payloads} == payloads
    assert server.client(scopes=ON_PULL).restore("k-1") == b"of the pull request"
    assert server.client().restore("naïve 'key'") is None
    assert KEY not in server.log() + source.log()


def test_build_tools_entries_are_copied_with_their_headers(source, server):
    token, payloads = source.issuer.token(), (b"small", make_payload(NOT_SMALL))
    for tool in TOOLS:
        for payload in payloads:
            client = ToolClient(source.url, tool, token)
            client.put(key_for(tool, payload), payload, {"x-artifact-tag": "signed"}).expect(200)
    assert copy(server, source, "--tool", "nx") == {"copied": 2}
    assert copy(server, source) == {"copied": 2 * len(TOOLS) - 2, "present": 2}
    for tool in TOOLS:
        for payload in payloads:
            reply = ToolClient(server.url, tool, token).get(key_for(tool, payload))
            assert reply.body == payload
            assert (reply.headers["x-artifact-tag"] == "signed") == (tool == "turbo")


@pytest.mark.one_backend
def test_a_folder_moves_to_a_bucket_and_back(source, start_server, minio, issuer):
    payload = make_payload(2 * MIB)
    source.client().save("key", payload)
    server = start_server(MANAGEMENT_API_KEY=KEY, **minio.bucket().settings)
    assert copy(server, source) == {"copied": 1}
    with Server(issuer) as third:
        assert copy(third, server) == {"copied": 1}
        assert third.client().restore("key") == payload


def test_entries_are_saved_in_order_however_they_arrive(source, server):
    client = source.client()
    saved = [f"key-{number * 37 % 130}" for number in range(130)]
    for key in saved:
        client.save(key, key.encode())
    first, overtaken = export_path(source, saved[0]), []

    def delay_the_first(sent, reply):
        while sent.path == first and len(overtaken) < 7:
            time.sleep(0.01)
        overtaken.extend([sent.path] if "/export/" in sent.path else [])
        return reply

    assert server.client().restore("key-") is None
    with Proxy(source, delay_the_first) as proxy:
        assert copy(server, proxy) == {"copied": 130}
    assert keys(server) == saved
    assert server.client().matched_key("key-") == saved[-1]


def test_a_repeat_takes_only_what_has_changed(source, server):
    client = source.client()
    for key in ("same", "replaced", "ours"):
        client.save(key, b"old")
    assert copy(server, source) == {"copied": 3}
    assert copy(server, source) == {"present": 3}

    Management(source).delete("/cache-entries", key="replaced")
    client.save("replaced", b"new")
    source.client().restore("same")
    Management(server).delete("/cache-entries", key="ours")
    server.client().save("ours", b"saved here")
    assert copy(server, source) == {"copied": 1, "present": 2}
    assert entries(server)[0] == entries(source)[0]
    assert [server.client().restore(key) for key in ("replaced", "ours")] == [b"new", b"saved here"]


def test_a_job_that_is_saving_the_same_key_does_not_stop_a_copy(source, server):
    theirs, job = make_payload(NOT_SMALL), server.client()
    source.client().save("key", theirs)
    upload = job.reserve("key")
    assert copy(server, source) == {"copied": 1}
    assert job.restore("key") == theirs
    job.write(upload, b"ours")
    job.finalize(upload, len(b"ours"))
    assert job.restore("key") == b"ours"


def test_an_old_entry_that_comes_late_hides_no_newer_one(source, server):
    for key in ("key-old", "key-newer", "key-newest"):
        source.client().save(key, b"payload")
        time.sleep(0.002)
    assert copy(server, source, "key-new") == {"copied": 2}
    assert copy(server, source) == {"copied": 3}
    assert server.client().matched_key("key-") == "key-newest"
    assert copy(server, source) == {"present": 3}


@pytest.mark.parametrize("size", [100, NOT_SMALL])
def test_an_entry_that_is_copied_again_keeps_its_use_here(source, server, size):
    for key in ("key-old", "key-new"):
        source.client().save(key, make_payload(size))
        time.sleep(0.002)
    assert copy(server, source, "key-new") == {"copied": 1}
    server.client().restore("key-new")
    (used,) = entries(server)
    assert used["hits"] == 1
    assert copy(server, source) == {"copied": 2}
    assert entries(server)[-1] == used


@pytest.mark.parametrize("outage", [None, Response(503)], ids=["silent", "unavailable"])
def test_a_copy_stops_with_its_source_and_is_resumed_in_order(source, server, outage):
    saved = [f"key-{number}" for number in range(12)]
    for key in saved:
        source.client().save(key, make_payload(NOT_SMALL, key))
    broken = export_path(source, saved[4])
    with Proxy(source, lambda sent, reply: outage if sent.path == broken else reply) as proxy:
        result = run_copy(server, proxy)
    assert result.returncode == 1
    assert "stopped after 4 entries" in result.stderr
    assert keys(server) == saved[:4]
    assert Management(server).get("/status")["usage"]["uploads"] == 0
    assert copy(server, source) == {"copied": 8, "present": 4}
    assert entries(server) == entries(source)


FAULTS = {
    "a changed byte": lambda body: Response(200, bytes([body[0] ^ 1]) + body[1:]),
    "too short": lambda body: Response(200, body[:-1]),
    "too long": lambda body: Response(200, body + b"!"),
    "a login page": lambda _: Response(200, b"<html>"),
    "cut": lambda body: Response(200, body[:9], {"Content-Length": 999, "Connection": "close"}),
}


@pytest.mark.parametrize("size", [100, NOT_SMALL])
def test_bytes_that_change_on_the_way_are_not_stored(source, server, size):
    for key in (*FAULTS, "sound"):
        source.client().save(key, make_payload(size))
    faults = {export_path(source, key): fault for key, fault in FAULTS.items()}

    def spoil(sent, reply):
        return faults[sent.path](reply.body) if sent.path in faults else reply

    with Proxy(source, spoil) as proxy:
        result = run_copy(server, proxy)
    assert result.returncode == 3
    assert all(f"Could not copy {key}: " in result.stderr for key in FAULTS)
    assert keys(server) == ["sound"]


def test_what_is_damaged_at_the_source_or_too_large_here_holds_up_nothing(source, start_server):
    source.client().save("damaged", make_payload(MIB))
    (file,) = source.stored_files()
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    source.client().save("large", make_payload(3 * MIB))
    source.client().save("sound", b"payload")
    server = start_server(CACHE_MAX_SIZE_BYTES=2 * MIB)
    result = run_copy(server, source)
    assert result.returncode == 3
    assert "Could not copy large: the payload is larger than the Storage Budget" in result.stderr
    assert keys(server) == ["sound"]


def test_entries_that_fit_a_repositorys_budget_only_one_by_one_are_copied(source, start_server):
    saved = [f"key-{number}" for number in range(8)]
    for key in saved:
        source.client().save(key, make_payload(MIB))
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=3 * MIB)
    first = export_path(source, saved[0])

    def delay_the_first(sent, reply):
        time.sleep(0.5 if sent.path == first else 0)
        return reply

    with Proxy(source, delay_the_first) as proxy:
        assert copy(server, proxy) == {"copied": 8}
    assert keys(server)[-2:] == saved[-2:]


def test_the_first_entry_copied_has_its_owners_budget(source, start_server, tmp_path):
    source.client().save("key", make_payload(2 * MIB))
    (entry,) = entries(source)
    rules = tmp_path / "rules.yaml"
    rules.write_text(f"repositories: {{match: repository_owner_id={entry['ownerId']}, budget: 1G}}")
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=MIB, RULES_FILE=rules)
    assert copy(server, source) == {"copied": 1}


@pytest.mark.one_backend
def test_each_mistake_is_named(source, server):
    assert copy(server, source) == {}
    source.client().save("key", b"payload")
    source.settings["READ_ONLY_API_KEY"] = "a-key-that-only-reads"
    source.restart()
    nowhere = server.settings["DEFAULT_ACTIONS_RESULTS_URL"]
    for arguments, key, status, cause in [
        ([], KEY, 2, "needs --from"),
        (["--from", source.url], None, 2, "SOURCE_MANAGEMENT_API_KEY"),
        (["--from", "cache:3000"], KEY, 2, "--from must be like"),
        (["--from", f"{source.url}/management-api"], KEY, 2, "leave out /management-api"),
        (["--from", source.url, "--tool", "make"], KEY, 2, "--tool must be one of"),
        (["--from", source.url], "wrong", 1, "refuses SOURCE_MANAGEMENT_API_KEY"),
        (["--from", source.url], "a-key-that-only-reads", 1, "read-only"),
        (["--from", nowhere], KEY, 1, "no answer from the source"),
        (["--from", f" {source.url}/ ", "--branch", "none"], KEY, 0, ""),
    ]:
        result = server.run("copy", *arguments, SOURCE_MANAGEMENT_API_KEY=key)
        assert (result.returncode, cause in result.stderr) == (status, True), result.stderr
    assert keys(server) == []


@pytest.mark.one_backend
def test_a_source_of_0_2_0_is_told_to_upgrade(source, server):
    members = "id key version scope repoId locationId updatedAt sizeBytes hits accessedAt"
    members += " repository run workflow actor client"

    def as_0_2_0(_sent, reply):
        items = [{name: item[name] for name in members.split()} for item in reply.json()["items"]]
        return Response.of_json({"total": len(items), "items": items})

    source.client().save("key", b"payload")
    with Proxy(source, as_0_2_0) as proxy:
        result = run_copy(server, proxy)
    assert (result.returncode, "Upgrade it in place" in result.stderr) == (1, True)


@pytest.mark.one_backend
def test_the_server_fetches_from_no_other_path(server):
    api = Management(server)
    item = {"id": "1", "locationId": "1", "repoId": "1", "key": "k", "version": "v"}
    with ForeignServer() as other:
        order = {"from": other.url, "apiKey": KEY, "foreign": True, "items": [item]}
        for ending in ("/secret", "?", "#"):
            api.send("POST", "/copy", order | {"from": other.url + ending}).expect(400)
        api.send("POST", "/copy", order | {"apiKey": "a\r\nb: c"}).expect(400)
        items = [item | {name: "../secret"} for name in ("id", "locationId")]
        results = api.post("/copy", order | {"items": items})["results"]
        assert [result["outcome"] for result in results] == ["failed", "failed"]
        assert other.requests == []


@pytest.fixture(params=[False, True], ids=["9.4", "9.10"])
def foreign(request):
    with ForeignServer(is_recent=request.param) as stand_in:
        yield stand_in


def test_the_other_servers_entries_come_in_the_order_of_their_saves(foreign, server):
    start, large = int(time.time() * 1000) - HOUR, make_payload(MIB)
    for number in range(120):
        foreign.add(f"key-{number}", b"%d" % number, start + number)
    foreign.add("key-0", large, start + 200, used_at=start + 300)
    foreign.add("pull", b"payload", start + 201, scope=PULL)

    assert copy(server, foreign) == {"copied": 121}
    assert copy(server, foreign) == {"present": 121}
    *others, twice, pull = entries(server)
    assert [entry["key"] for entry in others] == [f"key-{number}" for number in range(1, 120)]
    assert (twice["updatedAt"], twice["accessedAt"]) == (start + 200, start + 300)
    assert (pull["scope"], pull["onOtherRef"], pull["accessedAt"]) == (PULL, True, None)
    assert server.client().restore("key-") == large
    assert server.client().restore("key-77") == b"77"


def test_the_other_servers_broken_entries_are_left_out(foreign, server):
    endings = ["cut", "closed by a proxy", *(["short"] if foreign.is_recent else [])]
    foreign.add("lost", b"payload", 1)
    foreign.payloads.clear()
    for ending in endings:
        foreign.add(ending, make_payload(NOT_SMALL), 2)
        foreign.endings[ending] = ending
    foreign.add("posing", b"payload", 3, version="tool:turbo")
    foreign.add("long", b"payload", 3, scope="x" * 300)
    foreign.add("sound", b"payload", int(time.time() * 1000))
    assert copy(server, foreign, status=3) == {"gone": 1, "failed": len(endings) + 2, "copied": 1}
    assert keys(server) == ["sound"]


@pytest.mark.one_backend
def test_filters_choose_among_the_other_servers_entries(server):
    now = int(time.time() * 1000)
    for arguments, chosen in {
        ("a",): {"a & b", "and"},
        ("--key", "a & b"): {"a & b"},
        ("--ref", "refs/pull/*"): {"and"},
        ("--repository", numeric_id(REPOSITORY), "--tool", "actions"): {"a & b", "and"},
        ("--version", "other"): {"c"},
        ("--tool", "nx"): set(),
        ("--newer-than", "2h"): {"c"},
        ("--older-than", "2h"): {"a & b", "and"},
        ("--unused-for", "2h"): {"and"},
    }.items():
        with ForeignServer() as foreign:
            foreign.add("a & b", b"payload", now - 5 * HOUR, used_at=now)
            foreign.add("and", b"payload", now - 5 * HOUR, scope=PULL)
            foreign.add("c", b"payload", now, repoId="5", version="other")
            copy(server, foreign, *arguments)
            assert set(keys(server)) == chosen, arguments
            Management(server).delete("/cache-entries", all="true")
    with ForeignServer() as foreign:
        foreign.add("key", b"payload", now)
        assert "--run is not kept" in run_copy(server, foreign, "--run", "1").stderr
        assert "must be an id" in run_copy(server, foreign, "--repository", REPOSITORY).stderr
