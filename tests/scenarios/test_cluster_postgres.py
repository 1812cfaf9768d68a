"""Postgres as it is in production: pooled, restarted, frozen and upgraded."""

import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

import pytest

from harness.cluster import crosswise, under_load
from harness.payloads import MIB, make_payload
from harness.pgbouncer import PgBouncer
from harness.postgres import Postgres, run_sql
from harness.relay import Relay
from harness.together import together
from harness.waiting import wait_until
from harness.web import request

DATABASE_UP = 'cache_dependency_up{dependency="database"}'


@pytest.mark.concurrent
def test_replicas_work_behind_pgbouncer_and_leave_nothing_in_its_sessions(
    cluster, cleanup, postgres
):
    pooler = cleanup.enter_context(PgBouncer(postgres, pool_size=2))
    url = pooler.pooled(cluster.database_url)
    replicas = [cluster.new_replica(DB_POSTGRES_URL=url, L2_ENABLED=False) for _ in range(2)]
    together(lambda replica: replica.start(), replicas)

    with under_load(crosswise(*replicas)):
        assert run_sql(url, "SELECT count(*) FROM pg_prepared_statements") == "0"
        assert run_sql(url, "SHOW statement_timeout") == "0"
    for replica in replicas:
        assert replica.metrics()['cache_errors_total{dependency="database"}'] == 0


def test_a_database_from_a_newer_release_is_refused(cluster):
    replica = cluster.start_replica()
    replica.stop()
    cluster.sql("INSERT INTO cached_migrations SELECT max(number) + 1 FROM cached_migrations")

    result = replica.run()
    assert result.returncode != 0
    assert "newer release" in result.stderr


def test_a_server_that_turns_the_replica_away_stops_the_start(cluster, postgres):
    result = cluster.new_replica(DB_POSTGRES_URL=postgres.database_url("mistyped")).run()
    assert result.returncode != 0
    assert 'database "mistyped" does not exist' in result.stderr
    assert "waiting for the database" not in result.stderr


@pytest.mark.concurrent
def test_a_role_with_fewer_connections_than_the_pool_still_serves_every_request(cluster):
    role = cluster.sql("SELECT current_database()")
    cluster.sql(
        f"CREATE ROLE {role} LOGIN CONNECTION LIMIT 2; GRANT ALL ON SCHEMA public TO {role}"
    )
    replica = cluster.start_replica(DB_POSTGRES_URL=f"{cluster.database_url}?user={role}")

    with under_load(crosswise(replica, replica)):
        assert "waiting for the database" not in replica.log()


@pytest.mark.slow
@pytest.mark.concurrent
def test_service_resumes_by_itself_when_postgres_is_restarted_under_load(cluster, cleanup):
    own = cleanup.enter_context(Postgres())
    replicas = cluster.start_pair(DB_POSTGRES_URL=own.url)

    with under_load(crosswise(*replicas), tolerates_misses=True) as load:
        for own.stop_signal in (signal.SIGQUIT, signal.SIGINT):  # A crash, then a clean stop.
            own.stop()
            for replica in replicas:
                wait_until(lambda replica=replica: not replica.metrics()[DATABASE_UP], "the gauge")
                request("GET", f"{replica.url}/ready").expect(200)
            own.start()
            load.wait_for_progress()

    for replica in replicas:
        client = replica.client()
        wait_until(lambda client=client: client.lookup("load-"), "lookups to hit again")
        assert all(client.restore(key) == payload for key, payload in load.saved.items())


@pytest.mark.slow
def test_a_download_that_has_its_lease_waits_for_postgres_to_give_its_checksums(cluster, cleanup):
    own = cleanup.enter_context(Postgres())
    replica = cluster.start_replica(DB_POSTGRES_URL=own.url)
    client, payload = replica.client(), make_payload(32 * MIB)
    client.save("key", payload)
    url = client.lookup("key").url
    # This download is never read, so it keeps a lease for the next one to share.
    cleanup.enter_context(build_opener(ProxyHandler({})).open(url))

    own.stop()
    with ThreadPoolExecutor() as background:
        download = background.submit(request, "GET", url)
        wait_until(lambda: not replica.metrics()[DATABASE_UP], "the gauge")
        own.start()
        assert download.result().expect(200).body == payload


@pytest.mark.slow
def test_while_postgres_is_frozen_lookups_miss_and_saves_wait(cluster, cleanup, postgres):
    relay = cleanup.enter_context(Relay(postgres))
    replica = cluster.start_replica(
        DB_POSTGRES_URL=relay.relayed(cluster.database_url), DB_POSTGRES_TIMEOUT_SECONDS=1
    )
    client = replica.client()
    client.save("before", b"before")

    relay.freeze()
    with ThreadPoolExecutor() as background:
        save = background.submit(client.save, "during", b"during")
        # More of them than the pool has connections, and too many to wait out a timeout each.
        assert together(client.lookup, ["before"] * 30) == [None] * 30
        assert not any(client.lookup("before") for _ in range(200))
        assert not save.done()
        relay.thaw()
        save.result()

    assert client.restore("before") == b"before"
    assert client.restore("during") == b"during"
