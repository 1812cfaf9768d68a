"""A build that would pass without us passes with us. Any error of the client fails a test."""

import pytest

from harness import blob
from harness.buildkit import BUILDKIT_VERSION, BuildKit
from harness.clock import let_time_pass, set_clock
from harness.issuer import Issuer
from harness.job import job_environment
from harness.payloads import MIB, make_payload
from harness.postgres import Postgres, run_sql
from harness.server import Server
from harness.tokens import MAIN, READ
from harness.volume import store_on_small_volume
from harness.waiting import wait_until

pytestmark = pytest.mark.parametrize("protocol", ["v1", "v2"])

DROPPED = "cache_dropped_saves_total"


def build_on(server: Server, protocol: str, **claims) -> BuildKit:
    return BuildKit(job_environment(f"{server.url}/", server.issuer.token(**claims), protocol))


def export(buildkit: BuildKit, layer: bytes):
    """The calls of an export with one layer."""
    assert buildkit.load("layer") is None
    assert buildkit.save("layer", layer)
    buildkit.append("index", "layer")


@pytest.fixture
def own_postgres(cleanup):
    return cleanup.enter_context(Postgres())


@pytest.mark.parametrize("budget", ["CACHE_MAX_SIZE_BYTES", "CACHE_REPOSITORY_MAX_SIZE_BYTES"])
def test_a_layer_over_a_budget_is_dropped_and_the_index_is_kept(start_server, protocol, budget):
    server = start_server(**{budget: 2 * MIB})
    buildkit = build_on(server, protocol)
    export(buildkit, make_payload(5 * MIB))

    assert buildkit.load("layer") is None
    assert buildkit.load("index#") == b"layer\n"
    assert "did not fit in a budget" in server.run("explain", "layer").stdout
    assert server.metrics()[DROPPED] == 1
    server.wait_for_log("cannot keep a save", "larger than")
    assert buildkit.save("layer", b"small")
    assert buildkit.load("layer") == b"small"


@pytest.mark.one_backend
@pytest.mark.slow
def test_a_full_volume_drops_the_layer(issuer, cleanup, protocol):
    server = Server(issuer, CACHE_MAX_SIZE_BYTES="1GiB")
    store_on_small_volume(server, 4 * MIB)
    buildkit = build_on(cleanup.enter_context(server), protocol)
    export(buildkit, make_payload(6 * MIB))
    assert buildkit.load("layer") is None
    assert server.metrics()[DROPPED] == 1
    wait_until(lambda: server.metrics()['cache_misses_total{reason="dropped"}'], "the reason")


def test_a_store_that_is_down_drops_layer_and_index(start_server, protocol):
    server = start_server(DB_PAYLOADS_MAX_SIZE_BYTES=0)  # A small index would need no store.
    buildkit, away = build_on(server, protocol), server.folder / "away"
    build_on(server, protocol).append("index", "earlier")
    server.storage_folder.rename(away)
    export(buildkit, make_payload(2 * MIB + 1))
    assert server.metrics()[DROPPED] == 2

    away.rename(server.storage_folder)
    assert buildkit.load("index#") == b"earlier\n"
    assert buildkit.load("layer") is None


@pytest.mark.slow
def test_a_database_that_is_down_is_waited_for_once(issuer, own_postgres, cleanup, protocol):
    server = Server(issuer, DB_DRIVER="postgres", DB_POSTGRES_URL=own_postgres.url)
    set_clock(server, speed=10)
    buildkit = build_on(cleanup.enter_context(server), protocol)
    own_postgres.stop()
    export(buildkit, make_payload(3 * MIB))
    assert server.metrics()[DROPPED] == 2
    assert server.log().count("cannot keep a save") == 1


@pytest.mark.one_backend
def test_an_issuer_that_is_down_is_a_miss_and_a_dropped_save(start_server, cleanup, protocol):
    issuer = cleanup.enter_context(Issuer())
    issuer.available = False
    server = start_server(issuer)
    export(build_on(server, protocol), b"layer")
    assert server.metrics()[DROPPED] == 2
    assert server.stored_files() == []


@pytest.mark.one_backend
def test_an_upload_that_was_taken_over_ends_quietly_and_changes_nothing(issuer, cleanup, protocol):
    server = cleanup.enter_context(Server(issuer))
    slow = server.client(protocol)
    upload = slow.reserve("layer", BUILDKIT_VERSION)
    let_time_pass(server, 150)
    buildkit = build_on(server, protocol)
    assert buildkit.save("layer", b"second")

    slow.write(upload, b"first!", block_size=2)
    slow.finalize(upload, 6)
    assert buildkit.load("layer") == b"second"
    assert server.metrics()[DROPPED] == 1


def test_a_save_that_lacks_a_block_is_never_served_and_frees_its_key(repository, protocol):
    client = repository.client(protocol)
    upload = client.reserve("layer", BUILDKIT_VERSION)
    if protocol == "v1":
        client.send_chunk(upload, 3, b"def").expect(204)
    else:
        blob.put_block(upload.url, "two", b"def").expect(201)
        blob.put_block_list(upload.url, ["one", "two"]).expect(201)
    client.finalize(upload, 6)

    buildkit = BuildKit(repository.environment(protocol))
    assert buildkit.load("layer") is None
    assert buildkit.save("layer", b"abcdef")


def test_a_token_that_may_not_write_is_refused_as_github_refuses_it(repository, protocol):
    reader = repository.client(protocol, scopes={MAIN: READ})
    assert "cache write denied:" in reader.send_reserve("layer", BUILDKIT_VERSION).text


@pytest.mark.slow
def test_hits_are_served_after_postgres_turns_read_only(issuer, own_postgres, cleanup, protocol):
    server = Server(issuer, DB_DRIVER="postgres", DB_POSTGRES_URL=own_postgres.url)
    client, payloads = cleanup.enter_context(server).client(protocol), {}
    for key, size, block_size in [
        ("first", MIB, None),
        ("whole", MIB, None),
        ("blocks", 3 * MIB, MIB),
        ("small", 100, None),
    ]:
        payload = make_payload(size)
        client.save(key, payload, BUILDKIT_VERSION, block_size)
        payloads[client.lookup(key, version=BUILDKIT_VERSION).url] = payload
    server.restart()  # Like another replica, it remembers nothing of the hits.

    run_sql(own_postgres.url, "ALTER SYSTEM SET default_transaction_read_only = on")
    run_sql(own_postgres.url, "SELECT pg_reload_conf()")
    wait_until(
        lambda: run_sql(own_postgres.url, "SHOW transaction_read_only") == "on", "the reload"
    )
    for url, payload in payloads.items():
        assert blob.download(url) == payload
        server.wait_for_log("waiting for the database")
