"""What the build tools' routes do, request by request. test_build_tools.py runs the tools."""

import hashlib
import re
import sqlite3

import pytest

from harness.build_tools import TOOLS, ToolClient, key_for
from harness.management import Management
from harness.payloads import KIB, MIB, NOT_SMALL, make_payload
from harness.protobuf import encode_field
from harness.together import together
from harness.tokens import MAIN, READ, READ_WRITE
from harness.waiting import wait_until
from harness.web import UnfinishedRequest, request

PULL_REQUEST = {"scopes": {"refs/pull/7/merge": READ_WRITE, MAIN: READ}}
SIZES = [2 * KIB, NOT_SMALL]


def client_of(repository, tool: str, **claims) -> ToolClient:
    return ToolClient(repository.server.url, tool, repository.token(**claims))


@pytest.mark.parametrize("tool", TOOLS)
def test_a_payload_of_any_size_comes_back_as_it_was_put(repository, tool):
    client = client_of(repository, tool)
    for size in (0, 1, 16 * KIB, 16 * KIB + 1, MIB + 1):
        whole, chunked = make_payload(size), make_payload(size + 2, "chunked")
        assert client.read(key_for(tool, whole)) is None
        client.put(key_for(tool, whole), whole).expect(200)
        client.put(key_for(tool, chunked), iter([chunked[:1], chunked[1:]])).expect(200)
        for payload in (whole, chunked):
            assert client.read(key_for(tool, payload)) == payload
            head = client.send("HEAD", key_for(tool, payload)).expect(200)
            assert head.headers["Content-Length"] == str(len(payload))


def test_no_two_kinds_of_client_share_a_key(repository, protocol):
    actions = repository.client(protocol)
    for tool in TOOLS:
        assert client_of(repository, tool).read("ac/key") is None
        client_of(repository, tool).put("ac/key", b"").expect(200)
        assert client_of(repository, tool).read("ac/ke") is None
    assert "ac/key" not in repository.client("v1").send_listing("ac/").text
    for version in ("tool:http", "tool:bazel/cas"):
        assert "build tools" in actions.refusal(actions.send_lookup("ac/key", version=version), 400)
        actions.refusal(actions.send_reserve("ac/key", version=version), 400)


def test_a_base_url_may_end_with_a_slash_and_a_key_may_look_like_another_route(repository):
    nx, http = client_of(repository, "nx"), client_of(repository, "http")
    request("PUT", nx.url.replace("/v1", "//v1") + "1", b"one", nx.headers).expect(200)
    assert nx.read("1") == b"one"
    for key in ("blobs/upload/1", "tools/nx/v1/cache/1", "../x y".replace(" ", "%20")):
        http.put(key, key.encode()).expect(200)
        assert http.read(key) == key.encode()
    assert "UTF-8" in http.put("%ff", b"x").expect(400).text


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("tool", ["turbo", "ccache", "http"])
def test_a_rewritten_key_is_replaced_only_in_the_writers_scope(repository, tool, size):
    main, fork = client_of(repository, tool), client_of(repository, tool, **PULL_REQUEST)
    old, new, planted = (make_payload(size, name) for name in ("old", "new", "planted"))
    main.put("key", old).expect(200)
    assert fork.read("key") == old
    fork.put("key", planted).expect(200)
    assert main.read("key") == old
    main.put("key", new).expect(200)
    assert (main.read("key"), fork.read("key")) == (new, planted)
    for _ in range(2):
        fork.send("DELETE", "key").expect(200)
        assert fork.read("key") == new


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("tool", "status"), [("nx", 409), ("gradle", 200)])
def test_the_first_save_of_a_key_that_is_never_rewritten_stays(repository, tool, status, size):
    client, first = client_of(repository, tool), make_payload(size)
    client.put("key", first).expect(200)
    client.put("key", make_payload(size, "second")).expect(status)
    assert client.read("key") == first


@pytest.mark.concurrent
def test_a_key_that_many_rewrite_at_once_is_always_one_whole_payload(repository):
    client = client_of(repository, "ccache")
    payloads = [make_payload(SIZES[index % 2] + index, str(index)) for index in range(24)]

    def rewrite(payload):
        for _ in range(5):
            assert client.put("manifest", payload).expect(200).body == b""
            assert client.read("manifest") in payloads

    together(rewrite, payloads)
    management = Management(repository.server)
    (entry,) = management.items("/cache-entries", repository=repository.name)
    (totals,) = management.items("/repositories", repository=repository.name)
    assert (totals["entries"], totals["sizeBytes"]) == (1, entry["sizeBytes"])


def test_a_stalled_put_keeps_no_other_from_the_key_and_leaves_nothing(server):
    blob = make_payload(MIB)
    key, management = key_for("bazel", blob), Management(server)
    main = ToolClient(server.url, "bazel", server.issuer.token())
    fork = ToolClient(server.url, "bazel", server.issuer.token(**PULL_REQUEST))
    with UnfinishedRequest("PUT", fork.url + key, MIB, fork.headers) as stalled:
        stalled.send(bytes(MIB // 2))
        wait_until(server.stored_files, "the stalled put's file")
        assert main.read(key) is None
        main.put(key, blob).expect(200)
    wait_until(lambda: len(server.stored_files()) == 1, "the broken put to be dropped")
    assert main.read(key) == blob
    assert management.get("/status")["usage"]["uploads"] == 0


def test_a_put_cannot_be_written_to_or_finalized_through_the_actions_cache(server):
    bazel = ToolClient(server.url, "bazel", server.issuer.token(**PULL_REQUEST))
    blob = make_payload(MIB)
    key = key_for("bazel", blob)
    with UnfinishedRequest("PUT", bazel.url + key, MIB, bazel.headers) as put:
        put.send(blob[:-1])
        (file,) = wait_until(server.stored_files, "the put's file")
        number = int(re.findall("[0-9a-f]{32}", str(file))[-1][:12], 16) + 1
        url = f"{server.url}/_apis/artifactcache/caches/{number}"
        request("PATCH", url, b"x", bazel.headers | {"Content-Range": "bytes 0-0/*"}).expect(403)
        request("POST", url, b'{"size":0}', bazel.headers).expect(403)
        put.send(blob[-1:])
        put.response().expect(200)
    assert bazel.read(key) == blob


@pytest.mark.parametrize(
    ("header", "value"), [("Content-Range", "bytes 4-7/8"), ("Content-Encoding", "gzip")]
)
def test_a_body_that_is_not_the_payload_replaces_nothing(repository, header, value):
    http = client_of(repository, "http")
    http.put("key", b"the whole", {"Content-Encoding": "identity"}).expect(200)
    assert header in http.put("key", b"rest", {header: value}).expect(400).text
    assert http.read("key") == b"the whole"


@pytest.mark.one_backend
def test_only_the_bytes_that_were_sent_are_counted(server):
    http, size = ToolClient(server.url, "http", server.issuer.token()), 32 * MIB
    http.put("key", bytes(size)).expect(200)

    def sent_bytes() -> int:
        return Management(server).get("/status")["tools"][0]["downloadedBytes"]

    with UnfinishedRequest("GET", http.url + "key", 0, http.headers):
        assert wait_until(sent_bytes, "the download to begin") < size


@pytest.mark.parametrize("size", SIZES)
def test_turborepo_gets_its_headers_back(repository, size):
    turbo = client_of(repository, "turbo")
    kept = {"x-artifact-duration": "1200", "x-artifact-tag": "c2ln+/8=", "x-artifact-sha": "abc"}
    turbo.put("hash?slug=team", bytes(size), kept | {"x-other": "1"}).expect(200)
    headers = turbo.get("hash?teamId=team").expect(200).headers
    assert {name: value for name, value in headers.items() if name.startswith("x-")} == kept
    assert turbo.get("status").json() == {"status": "enabled"}
    turbo.send("POST", "events", b"[]" * MIB).expect(200)


UNKEPT = {"turbo": 200, "nx": 403, "gradle": 200, "bazel": 200, "ccache": 200}


def test_a_put_that_is_not_kept_gets_the_status_that_its_tool_takes_calmly(start_server, issuer):
    server = start_server(CACHE_MAX_SIZE_BYTES=MIB, ALLOWED_REPOSITORIES="octo-org/*")
    cases = [
        (issuer.token(scopes={MAIN: READ}), 403, "no writable scopes"),
        (issuer.token(repository="stranger/other"), 403, "ALLOWED_REPOSITORIES"),
        (issuer.token(), 413, "Budget"),
    ]
    payload = make_payload(8 * MIB)
    for tool in TOOLS:
        for token, status, reason in cases:
            client, key = ToolClient(server.url, tool, token), key_for(tool, payload)
            assert reason in client.put(key, payload).expect(UNKEPT.get(tool, status)).text
            assert client.read(key) is None
    assert server.stored_files() == []
    assert server.metrics()['cache_tool_puts_total{tool="nx",result="not_kept"}'] == len(cases)


@pytest.mark.one_backend
def test_a_damaged_payload_is_a_miss_and_can_be_put_again(server):
    if server.settings.get("DB_DRIVER"):
        server.settings["DB_DRIVER"] = server.settings["DB_POSTGRES_URL"] = None
        server.restart()
    nx = ToolClient(server.url, "nx", server.issuer.token())
    payloads = {str(size): make_payload(size) for size in SIZES}
    for key, payload in payloads.items():
        nx.put(key, payload).expect(200)
    server.stop()
    server.stored_files()[0].write_bytes(bytes(NOT_SMALL))
    database = sqlite3.connect(next(server.data_folder.glob("*.sqlite")), isolation_level=None)
    database.execute("UPDATE cached_small_payloads SET bytes = zeroblob(length(bytes))")
    database.close()
    server.start()
    for key, payload in payloads.items():
        assert nx.read(key) is None
        nx.put(key, payload).expect(200)
        assert nx.read(key) == payload


def digest_of(blob: bytes, size: int | None = None) -> bytes:
    return encode_field(1, hashlib.sha256(blob).hexdigest()) + encode_field(2, size or len(blob))


def file_of(blob: bytes, size: int | None = None) -> bytes:
    """An OutputFile, which is also a FileNode."""
    return encode_field(1, "name") + encode_field(2, digest_of(blob, size))


@pytest.mark.parametrize("size", SIZES)
def test_a_pull_request_shares_true_blobs_and_can_plant_no_other(repository, size):
    main, fork = client_of(repository, "bazel"), client_of(repository, "bazel", **PULL_REQUEST)
    blob, forged = make_payload(size), make_payload(size, "forged")
    key = key_for("bazel", blob)
    for expected in (None, blob):
        assert "SHA-256" in fork.put(key, forged).expect(400).text
        fork.put(key.upper(), forged).expect(400)
        fork.send("DELETE", key)
        assert main.read(key) == expected
        fork.put(key, blob).expect(200)
    fork.put("ac/1", encode_field(2, file_of(blob))).expect(200)
    assert fork.read("ac/1")
    assert main.read("ac/1") is None


def test_an_action_result_hits_only_while_all_of_its_blobs_are_there(repository):
    bazel, management = client_of(repository, "bazel"), Management(repository.server)
    output, stdout, stderr, in_root, in_child = (make_payload(9, name) for name in "abcde")
    root = encode_field(1, [file_of(in_root), *[file_of(b"")] * 400])
    tree = encode_field(1, root) + encode_field(2, encode_field(1, file_of(in_child)))
    result = encode_field(2, file_of(output)) + encode_field(3, encode_field(3, digest_of(tree)))
    result += encode_field(6, digest_of(stdout)) + encode_field(8, digest_of(stderr))
    result += encode_field(9, bytes(NOT_SMALL))
    blobs = [output, stdout, stderr, in_root, in_child, tree]
    bazel.put("ac/1", result).expect(200)
    for blob in blobs:
        bazel.put(key_for("bazel", blob), blob).expect(200)

    for blob in blobs:
        key = key_for("bazel", blob)
        assert bazel.read("ac/1") == result
        management.delete("/cache-entries", repository=repository.name, key=key)
        assert key in bazel.get("ac/1").expect(404).text
        bazel.put(key, blob).expect(200)
    for unusable in (encode_field(2, file_of(output, size=10)), result[:-1], b"\xff"):
        bazel.put("ac/1", unusable).expect(200)
        assert bazel.read("ac/1") is None


@pytest.mark.parametrize("size", SIZES)
def test_the_blobs_of_a_hit_outlive_their_eviction(start_server, size):
    server = start_server(CACHE_MAX_SIZE_BYTES=10 * size)
    bazel, management = ToolClient(server.url, "bazel", server.issuer.token()), Management(server)
    blob = make_payload(size)
    key = key_for("bazel", blob)
    bazel.put(key, blob).expect(200)
    bazel.put("ac/1", encode_field(2, file_of(blob))).expect(200)
    assert bazel.read("ac/1")
    for index in range(20):
        bazel.put(f"ac/filler{index}", bytes(size)).expect(200)
    wait_until(lambda: not management.items("/cache-entries", key=key), "the blob's eviction")

    assert bazel.read(key) == blob
    assert ToolClient(server.url, "bazel", server.issuer.token(repository="a/b")).read(key) is None
    bazel.put("ac/1", encode_field(2, file_of(blob))).expect(200)
    assert bazel.read("ac/1") is None


def test_operators_can_tell_the_tools_apart(server):
    token, management = server.issuer.token(), Management(server)
    server.client(token=token).save("key", b"archive")
    for tool in ("nx", "http"):
        ToolClient(server.url, tool, token).put("key", b"output").expect(200)
    ToolClient(server.url, "bazel", token).put(key_for("bazel", b"blob"), b"blob").expect(200)
    assert ToolClient(server.url, "nx", token).read("key") == b"output"
    assert ToolClient(server.url, "turbo", token).read("key") is None

    for tool in ("actions", "nx", "http", "bazel"):
        assert [entry["tool"] for entry in management.items("/cache-entries", tool=tool)] == [tool]
    assert " nx " in server.run("list", "--tool", "NX").stdout
    assert "turbo, nx" in server.run("list", "--tool", "make").stderr
    assert management.get("/explanation", key="key", tool="nx")["outcome"] == "hit"
    assert management.get("/explanation", key="ke", tool="nx")["outcome"] == "never_saved"
    assert management.get("/explanation", key="key", tool="turbo")["outcome"] == "never_saved"
    assert server.run("explain", key_for("bazel", b"blob")).stdout.startswith("Would hit")
    assert "never_saved" in server.run("explain", "--tool", "turbo").stdout

    status = management.get("/status")
    counts = {row["tool"]: (row["hits"], row["misses"], row["saves"]) for row in status["tools"]}
    assert counts == {"turbo": (0, 1, 0), "nx": (1, 0, 1), "bazel": (0, 0, 1), "http": (0, 0, 1)}
    assert [status["lastDay"][total] for total in ("hits", "misses", "saves")] == [0, 0, 1]
    assert management.items("/repositories")[0]["activity"]["downloadedBytes"] == len(b"output")
    assert management.delete("/cache-entries", tool="http")["entries"] == 1


def test_a_flood_of_tiny_lookups_crowds_no_other_out_of_the_record_or_the_log(server):
    token, management = server.issuer.token(), Management(server)
    ccache = ToolClient(server.url, "ccache", token)
    for index in range(300):
        assert ccache.read(f"object{index}") is None
        if index == 150:
            assert server.client(token=token).lookup("wanted") is None

    assert [lookup["key"] for lookup in management.items("/lookups")] == ["wanted"]
    assert {lookup["tool"] for lookup in management.items("/lookups", tool="ccache")} == {"ccache"}
    server.wait_for_log("miss explained", "wanted")
    assert "object" not in server.log()
