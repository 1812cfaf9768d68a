"""Two replicas behind nginx, with nothing to tie a client to either."""

import pytest

from harness.buildkit import BuildKit
from harness.client import PROTOCOLS
from harness.cluster import under_load
from harness.job import job_environment
from harness.nginx import LoadBalancer
from harness.payloads import MIB, make_payload
from harness.sccache import Sccache
from harness.together import together
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import SlowDownload, request

MERGE_LEASE, PART_READER_LEASE = 3, 1


@pytest.mark.slow
def test_the_real_clients_work_through_nginx_in_round_robin(cluster, cleanup, issuer, tmp_path):
    replicas = cluster.start_pair()
    nginx = cleanup.enter_context(LoadBalancer(replicas))
    payload = make_payload(3 * MIB + 1)

    def new_job(protocol):
        return job_environment(f"{nginx.url}/", issuer.token(), protocol)

    for protocol in ("v1", "v2"):
        assert Toolkit(new_job(protocol), tmp_path).save(protocol, payload)
        assert Toolkit(new_job(protocol), tmp_path).restore(protocol) == (protocol, payload)
        assert BuildKit(new_job(protocol)).save(protocol, payload)
        assert BuildKit(new_job(protocol)).load(protocol) == payload

    source = tmp_path / "answer.c"
    source.write_text("int answer(void) { return 42; }\n")
    with Sccache(new_job("v2")) as first:
        compiled = first.compile(source)
        wait_until(lambda: first.statistics()["cache_writes"], "sccache to save")
    with Sccache(new_job("v2")) as second:
        assert second.compile(source) == compiled
        assert sum(second.statistics()["cache_hits"]["counts"].values()) == 1

    assert all(replica.counts("tokens")["misses"] > 0 for replica in replicas)


def test_each_request_of_a_save_may_reach_another_replica(cluster):
    one, other = cluster.start_pair()
    payload = make_payload(3000)
    for protocol in PROTOCOLS:
        first = one.client(protocol)
        second = other.client(protocol, first.token)

        upload = first.reserve(protocol)
        upload.url = upload.url.replace(one.url, other.url)
        second.write(upload, payload, block_size=1000)
        upload.url = upload.url.replace(other.url, one.url)
        first.finalize(upload, len(payload))

        url = second.lookup(protocol).url.replace(other.url, one.url)
        assert request("GET", url).expect(200).body == payload


@pytest.mark.concurrent
def test_replicas_that_start_together_become_one_installation(cluster):
    replicas = [cluster.new_replica() for _ in range(4)]
    together(lambda replica: replica.start(), replicas)

    replicas[0].client().save("key", b"payload")
    url = replicas[0].client().lookup("key").url
    for replica in replicas:
        assert request("GET", url.replace(replicas[0].url, replica.url)).body == b"payload"
        replica.wait_for_valkey()
        assert "do not share" not in replica.log()
    assert cluster.sql("SELECT count(*) FROM cached_installation") == "1"
    assert sum(replica.cache_statistics()["valkey"]["flushes"] for replica in replicas) == 1


@pytest.mark.slow
@pytest.mark.concurrent
def test_a_rolling_restart_fails_no_save_or_restore(cluster, cleanup, issuer):
    replicas = cluster.start_pair()
    nginx = cleanup.enter_context(LoadBalancer(replicas))
    clients = [kind(nginx.url, issuer.token()) for kind in PROTOCOLS.values() for _ in range(2)]

    with under_load([(client, client) for client in clients]) as load:
        for replica in replicas:
            replica.stop()
            load.wait_for_progress()
            replica.start()
            wait_until(
                lambda replica=replica: replica.metrics()["cache_uploads_total"] > 0,
                "nginx to send work to the replica again",
            )

    assert all(clients[0].restore(key) == payload for key, payload in load.saved.items())


@pytest.mark.slow
def test_a_replica_killed_in_a_merge_and_a_download_leaves_leases_that_expire(cluster):
    doomed = cluster.start_replica()
    # The Merge is turned back at its commit, and so goes on trying, for as long as this stands.
    cluster.sql("""
        CREATE FUNCTION turn_back() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN RAISE serialization_failure; END';
        CREATE TRIGGER stall BEFORE UPDATE OF merged_at ON cached_locations
            EXECUTE FUNCTION turn_back()""")
    payload = make_payload(32 * MIB)
    doomed.client().save("key", payload, block_size=8 * MIB)

    with SlowDownload(doomed.client().lookup("key").url) as download:
        assert download.read(MIB) == payload[:MIB]
        wait_until(lambda: doomed.stored_files("merged"), "the Merge to reach its commit")
        survivor = cluster.start_replica()
        doomed.kill()
    cluster.sql("DROP TRIGGER stall ON cached_locations")
    kinds = cluster.sql("SELECT kind FROM cached_leases ORDER BY kind")
    assert kinds.split() == [str(PART_READER_LEASE), str(MERGE_LEASE)]
    assert survivor.client().restore("key") == payload

    def let_two_minutes_pass_for(kind):
        cluster.sql(
            f"UPDATE cached_leases SET expires_at = expires_at - 120000 WHERE kind = {kind}"
        )

    let_two_minutes_pass_for(MERGE_LEASE)
    wait_until(lambda: cluster.sql("SELECT merged_at FROM cached_locations"), "the Merge")
    assert [file.read_bytes()[:MIB] for file in survivor.stored_files("part")] == [
        payload[24 * MIB : 25 * MIB]
    ]

    let_two_minutes_pass_for(PART_READER_LEASE)
    wait_until(lambda: not survivor.stored_files("part"), "the Parts to be deleted")
    assert survivor.client().restore("key") == payload
