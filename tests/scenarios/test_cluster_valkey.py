"""Valkey makes lookups cheaper. Whatever happens to it, none fails and none is late for long."""

import re
import time
from contextlib import suppress

import pytest

from harness.cluster import crosswise, under_load
from harness.payloads import KIB, NOT_SMALL, make_payload
from harness.relay import Relay
from harness.server import Server
from harness.together import together
from harness.waiting import wait_until
from harness.web import request

LATENESS_BOUND_SECONDS = 2.3
DAY_MS = 24 * 60 * 60 * 1000


def keys_of(valkey, namespace: str) -> list[bytes]:
    return valkey.call("KEYS", f"actions-cached:*:{namespace}:*")


def warm_for_good(cluster, replica, *keys: str) -> bytes | None:
    """Leaves a generation in Valkey that will not expire, so that only a DEL can correct it."""
    pin = "return redis.call('GET', KEYS[1]) and redis.call('PERSIST', KEYS[1]) + 1"
    payload = replica.warm(*keys)

    def is_pinned():
        replica.client().lookup(*keys)
        generations = keys_of(cluster.valkey, "generations")
        return any(cluster.valkey.call("EVAL", pin, 1, key) for key in generations)

    wait_until(is_pinned, "a generation in Valkey")
    return payload


def assert_right_within_the_bound(reader, key: str, payload: bytes):
    """Call it as soon as the save has been acknowledged."""
    deadline = time.monotonic() + LATENESS_BOUND_SECONDS
    client = reader.client()

    def is_right():
        may_be_late = time.monotonic() < deadline
        found = client.restore(key) == payload
        assert found or may_be_late
        return found

    wait_until(is_right, f"the right answer for {key}")


def test_a_save_replacement_or_delete_shows_in_the_other_replicas_next_lookup(cluster):
    one, other = cluster.start_pair(ALLOW_OVERWRITE=True)

    assert warm_for_good(cluster, other, "deps-1") is None
    one.client().save("deps-1", b"first")
    assert other.client().restore("deps-1") == b"first"

    assert warm_for_good(cluster, other, "deps-3", "deps-") == b"first"
    one.client().save("deps-2", b"second")
    assert other.client().restore("deps-3", "deps-") == b"second"

    assert warm_for_good(cluster, other, "deps-1") == b"first"
    one.client().save("deps-1", b"replaced")
    assert other.client().restore("deps-1") == b"replaced"

    assert warm_for_good(cluster, other, "deps-") == b"replaced"
    one.manage("DELETE", "/management-api/cache-entries?key=deps-1").expect(200)
    assert other.client().matched_key("deps-") == "deps-2"


@pytest.mark.slow
def test_an_eviction_shows_in_the_other_replicas_next_lookup(cluster):
    one = cluster.start_replica(CACHE_MAX_SIZE_BYTES=100 * KIB)
    other = cluster.start_replica()
    one.client().save("old", make_payload(60 * KIB))
    warm_for_good(cluster, other, "old")
    wait_until(lambda: cluster.sql("SELECT max(hits) FROM cached_accesses") != "0", "the access")

    # In another version, so that this save itself leaves the cached answer standing.
    one.client().save("new", make_payload(60 * KIB), version="another")
    wait_until(lambda: not keys_of(cluster.valkey, "generations"), "the eviction")
    assert other.client().lookup("old") is None


def test_a_healed_entry_stays_gone_on_the_other_replica(cluster):
    one, other = cluster.start_pair()
    one.client().save("deps-1", b"older")
    older_files = one.stored_files()
    one.client().save("deps-2", bytes(NOT_SMALL))
    assert warm_for_good(cluster, other, "deps-") == bytes(NOT_SMALL)

    (lost,) = set(one.stored_files()) - set(older_files)
    lost.unlink()
    assert one.client().restore("deps-") == b"older"

    misses = other.counts("matches")["misses"] + other.counts("matches")["l2Hits"]
    assert other.client().restore("deps-") == b"older"
    assert other.counts("matches")["misses"] + other.counts("matches")["l2Hits"] == misses + 1


@pytest.mark.concurrent
def test_two_hundred_lookups_of_a_cold_key_cost_at_most_two_match_queries_a_replica(cluster):
    replicas = cluster.start_pair()
    replicas[0].client().save("cold", b"payload")
    clients = [replica.client() for replica in replicas] * 100

    assert together(lambda client: client.matched_key("cold"), clients) == ["cold"] * 200
    counts = [replica.counts("matches") for replica in replicas]
    # Each replica's first goes straight to the catalog, and so is not counted.
    assert [count["hits"] + count["misses"] for count in counts] == [99, 99]
    assert all(count["misses"] <= 1 for count in counts)
    assert any(count["misses"] for count in counts)


def test_single_keys_that_never_repeat_leave_valkey_alone(cluster):
    replica = cluster.start_replica()
    client = replica.client()
    client.save("saved", b"payload")

    assert client.matched_key("saved") == "saved"
    assert not any(client.lookup(f"new-{number}") for number in range(20))
    for namespace in ("generations", "matches"):
        counts = replica.counts(namespace)
        assert (counts["hits"], counts["misses"]) == (0, 0)
        assert keys_of(cluster.valkey, namespace) == []


def test_replicas_match_the_restore_keys_behind_new_primary_keys_once(cluster):
    one, other = cluster.start_pair()
    one.client().save("deps-1", b"payload")

    for number, replica in enumerate([one] * 5 + [other] * 5):
        assert replica.client().matched_key(f"new-{number}", "deps-") == "deps-1"
    assert [replica.counts("matches")["misses"] for replica in (one, other)] == [1, 0]
    assert len(keys_of(cluster.valkey, "matches")) == 1

    one.client().save("deps-2", b"newer")
    assert other.client().matched_key("newest", "deps-") == "deps-2"


def test_every_key_has_a_jittered_lifetime_of_at_most_a_day(cluster):
    client = cluster.start_replica().client()
    for number in range(20):
        client.save(f"key-{number}", b"two parts", block_size=5)
        assert client.restore(f"key-{number}") == client.restore(f"key-{number}") == b"two parts"

    lifetimes = {key: cluster.valkey.call("PTTL", key) for key in cluster.valkey.call("KEYS", "*")}
    expired_meanwhile = -2
    assert all(0 <= left <= DAY_MS or left == expired_meanwhile for left in lifetimes.values())
    assert any(key.endswith(b":marker") for key in lifetimes)
    of_parts = [left for key, left in lifetimes.items() if b":parts:" in key]
    assert len(of_parts) == 20
    assert max(of_parts) - min(of_parts) > 5 * 60 * 1000


def test_the_counters_need_the_key_and_can_be_reset_without_emptying_the_cache(cluster):
    replica = cluster.start_replica()
    request("GET", f"{replica.url}/admin/api/cache/stats").expect(401)
    request("POST", f"{replica.url}/admin/api/cache/metrics/reset").expect(401)
    replica.client().save("key", b"payload")
    replica.warm("key")

    valkey = replica.cache_statistics()["valkey"]
    assert valkey["memory"]["policy"] == "allkeys-lfu"
    assert 0 < valkey["memory"]["usedBytes"] < valkey["memory"]["maxBytes"]
    assert valkey["lastFlushAt"].endswith("Z")
    assert replica.counts("matches")["misses"] == 1

    replica.manage("POST", "/admin/api/cache/metrics/reset").expect(200)
    assert replica.client().lookup("key")
    counts = {"mode": "B1", "hits": 1, "l1Hits": 1, "l2Hits": 0, "misses": 0, "errors": 0}
    assert replica.counts("matches") == counts


def test_an_unusable_valkey_url_stops_the_start(issuer, cleanup):
    result = cleanup.push(Server(issuer, VALKEY_URL="http://127.0.0.1:1")).run()
    assert result.returncode != 0
    assert "VALKEY_URL must start with valkey://" in result.stderr


def test_a_url_that_asks_for_tls_is_never_served_in_the_clear(cluster):
    """A build whose hiredis has no TLS refuses to start. Any other fails its handshake."""
    replica = cluster.new_replica(VALKEY_URL=cluster.valkey.url.replace("redis:", "rediss:"))
    with suppress(RuntimeError):
        replica.start()
    replica.wait_for_log("TLS")
    assert cluster.valkey.call("DBSIZE") == 0


@pytest.mark.concurrent
def test_no_request_fails_when_valkey_is_killed(cluster):
    replicas = cluster.start_pair()
    with under_load(crosswise(*replicas)):
        cluster.valkey.kill()

    for replica in replicas:
        replica.wait_for_log("doing without Valkey")
        assert replica.metrics()['cache_dependency_up{dependency="valkey"}'] == 0
        assert replica.cache_statistics()["valkey"]["problem"]
        request("GET", f"{replica.url}/ready").expect(200)


@pytest.mark.slow
def test_a_frozen_valkey_is_given_up_and_taken_back(cluster):
    one, other = cluster.start_pair(VALKEY_TIMEOUT_MS=None)
    assert other.warm("key") is None

    cluster.valkey.freeze()
    one.client().save("key", b"payload")
    assert other.client().restore("key") == b"payload"
    errors = other.counts("generations")["errors"]
    assert all(other.client().lookup("key") for _ in range(20))
    assert other.counts("generations")["errors"] == errors, "requests went on asking Valkey"

    cluster.valkey.thaw()
    other.wait_for_valkey()
    assert_right_within_the_bound(other, "key", b"payload")
    assert other.warm("key") == b"payload"


@pytest.mark.concurrent
@pytest.mark.parametrize("policy", ["allkeys-lfu", "noeviction"])
def test_no_request_fails_and_no_answer_is_late_when_valkey_is_full(cluster, policy):
    replicas = cluster.start_pair()
    with under_load(crosswise(*replicas)):
        cluster.valkey.call("CONFIG", "SET", "maxmemory-policy", policy, "maxmemory", 1)
    assert sum(replica.counts("generations")["errors"] for replica in replicas) > 0


@pytest.mark.slow
def test_a_replica_cut_off_from_valkey_makes_the_other_late_only_within_the_bound(cluster, cleanup):
    relay = cleanup.enter_context(Relay(cluster.valkey))
    cut_off = cluster.start_replica(
        VALKEY_URL=relay.relayed(cluster.valkey.url), VALKEY_TIMEOUT_MS=None
    )
    other = cluster.start_replica()
    assert cut_off.warm("key") is None
    relay.freeze()
    assert other.warm("key") is None

    cut_off.client().save("key", b"payload")
    assert cut_off.client().restore("key") == b"payload"
    assert_right_within_the_bound(other, "key", b"payload")
    assert cut_off.counts("generations")["errors"] > 0


def test_a_restart_from_an_old_snapshot_flushes_mode_b_once_and_keeps_mode_a(cluster):
    replicas = one, other = cluster.start_pair()
    one.client().save("deps-1", b"in two parts", block_size=6)
    warm_for_good(cluster, other, "deps-")
    parts = keys_of(cluster.valkey, "parts")
    assert parts
    assert keys_of(cluster.valkey, "matches")
    cluster.valkey.call("SAVE")
    one.client().save("deps-2", b"after the snapshot")

    cluster.valkey.kill()
    for replica in replicas:
        replica.wait_for_valkey("down")
        replica.manage("POST", "/admin/api/cache/metrics/reset").expect(200)
    cluster.valkey.start()
    for replica in replicas:
        replica.wait_for_valkey()

    assert sum(replica.cache_statistics()["valkey"]["flushes"] for replica in replicas) == 1
    assert keys_of(cluster.valkey, "generations") + keys_of(cluster.valkey, "matches") == []
    assert keys_of(cluster.valkey, "parts") == parts
    assert other.warm("deps-") == b"after the snapshot"

    one.restart()
    one.wait_for_valkey()
    assert one.cache_statistics()["valkey"]["flushes"] == 0
    assert keys_of(cluster.valkey, "matches")


class NoKeylessScripts(Relay):
    """As a serverless Valkey, which cannot tell where to run such a script."""

    def edit(self, data):
        return re.sub(rb"EVAL(\r\n.*\r\n.*\r\n\$1\r\n0\r\n)", rb"NOPE\1", data)


class NoRunId(NoKeylessScripts):
    def edit(self, data):
        return super().edit(data).replace(b"\nrun_id:", b"\nhidden:")


def test_every_script_names_its_keys(cluster, cleanup):
    relay = cleanup.enter_context(NoKeylessScripts(cluster.valkey))
    replica = cluster.start_replica(VALKEY_URL=relay.relayed(cluster.valkey.url))
    replica.client().save("key", b"payload")
    assert replica.warm("key") == b"payload"
    assert replica.cache_statistics()["valkey"]["flushes"] == 1
    assert "doing without Valkey" not in replica.log()


@pytest.mark.slow
def test_a_valkey_with_no_run_id_is_asked_once_and_left_unused_with_the_reason(cluster, cleanup):
    relay = cleanup.enter_context(NoRunId(cluster.valkey))
    replica = cluster.new_replica(VALKEY_URL=relay.relayed(cluster.valkey.url))
    replica.start()
    replica.wait_for_log("doing without Valkey", "no run_id")
    assert "no run_id" in replica.cache_statistics()["valkey"]["problem"]

    cluster.valkey.call("CONFIG", "RESETSTAT")
    replica.client().save("key", b"payload")
    assert [replica.client().restore("key") for _ in range(3)] == [b"payload"] * 3
    own_questions = []

    def commands_after_two_pings():
        own_questions.append(cluster.valkey.call("INFO", "commandstats").decode())
        calls = dict(re.findall(r"cmdstat_(\w+):calls=(\d+)", own_questions[-1]))
        return int(calls.get("ping", 0)) >= 2 and calls

    assert int(wait_until(commands_after_two_pings, "two pings")["info"]) < len(own_questions)
    assert replica.log().count("doing without Valkey") == 1
    assert cluster.valkey.call("DBSIZE") == 0
