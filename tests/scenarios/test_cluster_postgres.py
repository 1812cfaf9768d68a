"""Postgres as it is in production: pooled, restarted, frozen, upgraded and large."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cluster import crosswise, under_load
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


# Copies of the first entry under other keys, all with the prefix "filler-".
FILL = """
    WITH located AS (
        INSERT INTO cached_locations (id, size, object, part_count, created_at)
        SELECT decode(md5(copy::text), 'hex'), 1, 1, 1, 1 FROM generate_series(1, {count}) AS copy
        RETURNING number),
    accessed AS (
        INSERT INTO cached_accesses (location, recency)
        SELECT number, extract(epoch FROM now()) * 1000 FROM located)
    INSERT INTO cached_entries
    SELECT number, shelf, ('filler-' || number)::bytea, repository, scope, version, job,
        repository_name, run, workflow, actor, client
    FROM located, (SELECT * FROM cached_entries LIMIT 1) AS model"""
ROWS_READ = """
    SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)"""
OTHER_SESSIONS = """
    SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"""


@pytest.mark.slow
@pytest.mark.parametrize("analyzed", ["never", "while small", "when large"])
def test_no_statement_reads_a_whole_table_after_it_has_grown(cluster, analyzed):
    filler_count = 20_000
    replica = cluster.start_replica(DB_POSTGRES_POOL_SIZE=2, ALLOW_OVERWRITE=True)

    def work(round_name):
        for protocol in ("v1", "v2"):
            client = replica.client(protocol)
            key = f"filler-{round_name}-{protocol}"
            for payload in (b"first", b"replaced"):
                upload = client.reserve(key)
                client.write(upload, payload, block_size=3)
                client.finalize(upload, len(payload))
            client.finalize(upload, len(payload))
            assert client.restore(key) == client.restore("absent", "filler-") == payload

    work("first")
    if analyzed == "while small":
        cluster.sql("VACUUM ANALYZE")
    work("second")
    cluster.sql(FILL.format(count=filler_count))
    if analyzed == "when large":
        cluster.sql("VACUUM ANALYZE")
    work("third")
    wait_until(lambda: cluster.sql("SELECT count(*) FROM cached_parts") == "0", "background jobs")

    replica.stop()
    wait_until(lambda: not cluster.sql(OTHER_SESSIONS), "its sessions to report what they read")
    assert int(cluster.sql(ROWS_READ)) < filler_count / 2
