"""The management API. Every reply here is also held against the OpenAPI description."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.client import VERSION
from harness.management import DESCRIPTION, PREFIX, Management, resolved
from harness.postgres import postgres_tool, run_sql
from harness.server import Server
from harness.tokens import MAIN, READ, READ_WRITE, numeric_id
from harness.tools import PROJECT_ROOT
from harness.waiting import wait_until
from harness.web import SlowDownload, request

FEATURE = "refs/heads/feature"
OPERATIONS = [
    (method.upper(), path, operation)
    for path, item in DESCRIPTION["paths"].items()
    for method, operation in item.items()
]


@pytest.fixture
def api(repository):
    return Management(repository.server)


@pytest.fixture
def keys(api, repository):
    """The keys of the repository's entries that a query lists."""

    def listed(**query):
        entries = api.items("/cache-entries", repository=repository.name, **query)
        return [entry["key"] for entry in entries]

    return listed


def test_the_description_is_served_without_a_key_and_has_every_route(api):
    assert request("GET", f"{api.url}/_docs/spec.json").expect(200).json() == DESCRIPTION
    sources = (path.read_text() for path in (PROJECT_ROOT / "src/api").rglob("*.c"))
    managing = "".join(text for text in sources if re.search("MANAGEMENT_TABLE\\(|" + PREFIX, text))
    routes = set(re.findall(r'\{"([A-Z]+)", "(/[^"]+)", "', managing))
    described = {(method, path.replace("{id}", "*")) for method, path, _ in OPERATIONS}
    assert routes | {("GET", "/_docs/spec.json")} == described


def test_every_described_parameter_is_known_to_the_server(api):
    for method, path, operation in OPERATIONS:
        for parameter in map(resolved, operation.get("parameters", [])):
            if parameter["in"] == "query":
                name = parameter["name"]
                reply = api.send(method, path.replace("{id}", "0"), **{name: ""})
                assert reply.expect(400).json()["message"] == f"{name} is empty"


def test_no_route_ignores_a_parameter_that_it_does_not_know(api):
    for method, path, operation in OPERATIONS:
        if operation.get("security") != []:
            reply = api.send(method, path.replace("{id}", "0"), misspelt="true")
            assert "no parameter 'misspelt'" in reply.expect(400).json()["message"]


def test_every_route_but_the_description_wants_the_management_key(api, repository):
    token = repository.token()
    wrong = [{}, {"X-Api-Key": api.key[:-1]}, {"X-Api-Key": token}, {"Authorization": api.key}]
    for method, path, operation in OPERATIONS:
        for headers in wrong if operation.get("security") != [] else []:
            reply = request(method, api.url + path.replace("{id}", "1"), None, headers)
            assert reply.expect(401).json()["code"] == "UNAUTHORIZED"


def test_an_entry_tells_who_wrote_it_and_how_often_it_was_hit(api, repository):
    client = repository.client(id_token=True)
    client.headers["User-Agent"] = "toolkit/4"
    client.save("deps", b"12345")
    [unused] = api.items("/cache-entries/", repoId=numeric_id(repository.name))
    client.lookup("deps")
    client.lookup("other", "de")

    entry = api.get(f"/cache-entries/{unused['id']}")
    assert (unused["hits"], unused["accessedAt"]) == (0, None)
    assert entry["accessedAt"] is not None
    assert entry == entry | {
        "key": "deps",
        "version": VERSION,
        "scope": MAIN,
        "sizeBytes": 5,
        "hits": 2,
        "repository": repository.name,
        "run": "9876543210",
        "workflow": f"{repository.name}/.github/workflows/ci.yml@{MAIN}",
        "actor": "octocat",
        "client": "toolkit/4",
    }


def test_filters_take_their_values_as_plain_text(api, repository, keys):
    awkward = ["a%", "a_", "a'; --", "A", "a\\", "a&b=c+d", "ä"]
    for key in awkward:
        repository.client().save(key, b"x")
    repository.client(scopes={FEATURE: READ_WRITE}, run_id="7").save("ab", b"x", version="two")

    for key in awkward:
        assert keys(key=key) == keys(prefix=key) == [key]
    assert keys(scope=FEATURE) == keys(run="7") == keys(version="two") == ["ab"]
    assert keys(run="7", scope=MAIN) == []
    assert api.get("/cache-entries", repository=repository.name.upper())["total"] == 8


def test_a_name_that_two_repositories_have_had_lists_both(repository, keys):
    repository.client(id_token=True).save("before", b"x")
    repository.client(repository_id=numeric_id(f"new {repository.name}"), id_token=True).save(
        "after", b"x"
    )
    assert keys() == ["after", "before"]


def test_pages_follow_the_order_and_know_the_total(api, repository, keys):
    for key, size in {"a": 2, "b": 3, "c": 1}.items():
        repository.client().save(key, b"x" * size)
    assert keys() == ["c", "b", "a"]
    assert keys(sort="largest", itemsPerPage=2) == ["b", "a"]
    assert keys(sort="largest", itemsPerPage=2, page=2) == ["c"]
    for page in (1, 2, 3):
        query = {"repository": repository.name, "itemsPerPage": 2, "page": page}
        assert api.get("/cache-entries", **query)["total"] == 3


def test_match_names_the_kind_of_match_and_is_no_access(api, repository):
    repository.client().save("deps-1", b"x")
    common = f"repoId={numeric_id(repository.name)}&version={VERSION}&scopes[]=x&scopes[]={MAIN}"

    def match(query):
        return api.get(f"/cache-entries/match?{common}&{query}")

    assert match("primaryKey=deps-1")["type"] == "exact-primary"
    assert match("primaryKey=deps")["type"] == "prefixed-primary"
    assert match("primaryKey=x&restoreKeys=y&restoreKeys=deps-1")["type"] == "exact-restore"
    assert match("primaryKey=x&restoreKeys[0]=y&restoreKeys[1]=d")["type"] == "prefixed-restore"
    assert match("primaryKey=x") is None
    assert match("primaryKey=deps")["match"]["hits"] == 0
    assert api.send("GET", "/cache-entries/match", key="x").status == 400


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("query", "body", "complaint"),
    [
        ("", None, "give a filter, or all=true"),
        ("?all=false&maxId=999999999", {}, "give a filter, or all=true"),
        ("?all=true&kye=a", None, "no parameter 'kye'"),
        ("?all=true&prefix=", None, "prefix is empty"),
        ("?all=true&key", None, "key is empty"),
        ("?key=a&key=b", None, "key is given twice"),
        ("?key=a", {"key": "b"}, "key is given twice"),
        ("?key=a&dryRun=ture", None, "dryRun must be one of: false, true"),
        ("?key=a&createdBefore=0", None, "createdBefore must be a whole number, 1 or more"),
        ("?key=a&usedBefore=7d", None, "usedBefore must be a whole number"),
        ("?key=%ff", None, "key is not valid UTF-8"),
        (f"?prefix={'a' * 2049}", None, "prefix is longer than 2048 bytes"),
        ("?all=true", {"key": None}, "key must be a string"),
        ("?all=true", {"key": []}, "key must be a string"),
        ("?all=true", {"key": ["a"]}, "key must be a string"),
        ("?all=true", ["a"], "must be a JSON object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_filter_deletes_nothing(api, repository, keys, query, body, complaint):
    repository.client().save("a", b"x")
    reply = api.send("DELETE", f"/cache-entries{query}", body)
    assert complaint in reply.expect(400).json()["message"]
    assert keys() == ["a"]


@pytest.mark.one_backend
def test_a_member_that_a_body_gives_twice_deletes_nothing(api, repository, keys):
    repository.client().save("a", b"x")
    body = b'{"key": "a", "dryRun": true, "dryRun": false}'
    reply = request("DELETE", f"{api.url}/cache-entries", body, {"X-Api-Key": api.key})
    assert "duplicate" in reply.expect(400).json()["message"]
    assert keys() == ["a"]


def test_a_purge_can_be_rehearsed_and_spares_what_was_saved_since(api, repository, keys):
    client = repository.client()
    for key in ("old-1", "old-2", "other"):
        client.save(key, b"xyz")
    stale_url = client.lookup("old-1").url
    chosen = {"repoId": numeric_id(repository.name), "prefix": "old"}

    rehearsal = api.delete("/cache-entries", **chosen, dryRun=True)
    assert (rehearsal["entries"], rehearsal["bytes"]) == (2, 6)
    client.save("old-3", b"xyz")
    assert len(keys()) == 4

    assert api.delete("/cache-entries", chosen | {"maxId": rehearsal["maxId"]})["entries"] == 2
    assert keys() == ["old-3", "other"]
    assert client.lookup("old-1") is None
    request("GET", stale_url).expect(404)
    removals = api.items("/removals", repository=repository.name)
    assert {(item["key"], item["reason"]) for item in removals} == {
        ("old-1", "deleted"),
        ("old-2", "deleted"),
    }


def test_an_unknown_id_is_not_found_but_may_be_deleted(api, repository, keys):
    repository.client().save("a", b"x")
    for unknown in ("0", "999999999", "nonsense", "f" * 32):
        for collection in ("cache-entries", "storage-locations"):
            assert api.send("GET", f"/{collection}/{unknown}").status == 404
            api.delete(f"/{collection}/{unknown}")
    assert keys() == ["a"]


def test_a_location_cannot_be_deleted_under_its_reader(api, repository, keys):
    payload = bytes(24 << 20)
    repository.client().save("large", payload)
    [entry] = api.items("/cache-entries", repository=repository.name)
    path = f"/storage-locations/{entry['locationId']}"
    url = repository.client().lookup("large").url

    with SlowDownload(url) as download:
        assert api.send("DELETE", path).status == 409
        assert api.get(path)["sizeBytes"] == len(payload)
        assert download.read() == payload
    wait_until(lambda: api.send("DELETE", path).status == 200, "the reader's lease to end")
    assert keys() == []
    assert api.send("GET", path).status == 404


@pytest.mark.slow
def test_a_location_shows_its_merge(api, repository):
    repository.client().save("blocks", b"abcdef", block_size=2)
    [entry] = api.items("/cache-entries", repository=repository.name)
    path = f"/storage-locations/{entry['locationId']}"
    wait_until(lambda: api.get(path)["partsDeletedAt"], "the Parts to be deleted")
    location = api.get(path)
    assert location["partCount"] == 3
    assert location["mergeStartedAt"] <= location["mergedAt"] <= location["partsDeletedAt"]


def test_status_and_activity_add_up_what_jobs_did(start_server):
    server = start_server(CACHE_MAX_SIZE_BYTES="1MiB", ALLOWED_REPOSITORIES="octo-org/*")
    api = Management(server)
    server.client(id_token=True).save("a", b"12345")
    server.client(repository="octo-org/large", id_token=True).save("a", b"1234567")
    blob.download(server.client(id_token=True).lookup("a").url)
    server.client(scopes={FEATURE: READ}, id_token=True).lookup("a")
    server.client(id_token=True).reserve("unfinished")
    server.client("v1", repository="stranger/app", id_token=True).send_reserve("a").expect(403)

    status = api.get("/status")
    totals = {"hits": 1, "misses": 1, "saves": 2, "uploadedBytes": 12, "downloadedBytes": 5}
    periods = api.items("/activity", hours=1, periodMinutes=1)
    assert status["lastDay"] == totals
    assert {name: sum(period[name] for period in periods) for name in totals} == totals
    usage = {"entries": 2, "sizeBytes": 12, "budgetBytes": 1 << 20, "uploads": 1}
    assert status["usage"] == status["usage"] | usage
    sizes = [(item["repository"], item["sizeBytes"]) for item in api.items("/repositories")]
    assert sizes == [("octo-org/large", 7), ("octo-org/app", 5)]
    assert [item["activity"] for item in status["largestRepositories"]] == [
        {"hits": 0, "misses": 0, "saves": 1, "uploadedBytes": 7, "downloadedBytes": 0},
        {"hits": 1, "misses": 1, "saves": 1, "uploadedBytes": 5, "downloadedBytes": 5},
    ]

    [refused] = status["refusedRepositories"]
    server.settings["ALLOWED_REPOSITORIES"] = refused["allowWith"]
    server.restart()
    assert api.items("/repositories", refused=True) == []
    server.client(repository="stranger/app", id_token=True).save("a", b"x")


def test_tokens_are_as_described(issuer):
    with Server(issuer) as server:
        api = Management(server)
        client = server.client(token=api.post("/tokens", {"repository": "laptop"})["token"])
        client.save("a", b"x")
        assert api.get("/cache-entries", repository="laptop")["total"] == 1
        reader = api.post("/tokens?readOnly=true", {"repository": "laptop", "readRefs": []})
        server.client("v1", token=reader["token"]).send_reserve("b").expect(403)
        api.delete("/tokens")
        client.send_lookup("a").expect(401)


@pytest.mark.slow
@pytest.mark.concurrent
def test_slow_searches_leave_database_connections_for_jobs(issuer, postgres, cleanup):
    url = cleanup.enter_context(postgres.database())
    settings = {"DB_POSTGRES_POOL_SIZE": 6, "DB_POSTGRES_TIMEOUT_SECONDS": 300}
    server = cleanup.enter_context(
        Server(issuer, DB_DRIVER="postgres", DB_POSTGRES_URL=url, **settings)
    )
    server.client().save("deps", b"x")
    api = Management(server)

    def locks(condition):
        table = "relation = 'cached_removals'::regclass"
        return int(run_sql(url, f"SELECT count(*) FROM pg_locks WHERE {table} AND {condition}"))

    locking = [postgres_tool("psql"), "--no-psqlrc", "--quiet", url]
    with ThreadPoolExecutor(12) as pool, subprocess.Popen(locking, stdin=subprocess.PIPE) as psql:
        psql.stdin.write(b"BEGIN; LOCK TABLE cached_removals;\n")
        psql.stdin.flush()
        wait_until(lambda: locks("granted AND mode = 'AccessExclusiveLock'"), "the lock")
        searches = [pool.submit(api.items, "/removals") for _ in range(12)]
        wait_until(lambda: locks("NOT granted") >= 2, "the searches to be held up")

        assert server.client().restore("deps") == b"x"
        assert api.get("/status")["usage"]["entries"] == 1
    assert [search.result() for search in searches] == [[]] * 12
