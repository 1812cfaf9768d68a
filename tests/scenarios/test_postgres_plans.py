"""Statements stay on their indexes, whatever Postgres knows about the tables."""

import pytest

from harness.waiting import wait_until

# Copies of the first entry under other keys, all with the prefix "filler-". One is over the budget.
FILL = """
    WITH located AS (
        INSERT INTO cached_locations (id, size, object, part_count, created_at)
        SELECT decode(md5(copy::text), 'hex'), CASE copy WHEN 1 THEN 1000000 ELSE 1 END, 1, 1, 1
        FROM generate_series(1, {count}) AS copy
        RETURNING number, size),
    accessed AS (
        INSERT INTO cached_accesses (location, recency)
        SELECT number, extract(epoch FROM now()) * 1000 FROM located),
    counted AS (
        UPDATE cached_repositories
        SET entries = entries + {count}, bytes = bytes + (SELECT sum(size) FROM located))
    INSERT INTO cached_entries
    SELECT number, shelf, ('filler-' || number)::bytea, repository, scope, version, job,
        repository_name, run, workflow, actor, client
    FROM located, (SELECT * FROM cached_entries LIMIT 1) AS model"""
ROWS_READ = """
    SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
        + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)"""
MOST_READ = """
    SELECT indexrelname, idx_scan, idx_tup_read AS rows FROM pg_stat_user_indexes
    UNION ALL SELECT relname, seq_scan, seq_tup_read FROM pg_stat_user_tables
    ORDER BY rows DESC LIMIT 3"""
UPLOADS_ENDED = "SELECT n_tup_del FROM pg_stat_user_tables WHERE relname = 'cached_uploads'"
OTHER_SESSIONS = """
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()"""


@pytest.mark.slow
@pytest.mark.parametrize("analyzed", ["never", "while small", "when large"])
def test_no_statement_reads_a_whole_table_after_it_has_grown(cluster, analyzed):
    filler_count = 20_000
    replica = cluster.start_replica(
        DB_POSTGRES_POOL_SIZE=2, ALLOW_OVERWRITE=True, CACHE_MAX_SIZE_BYTES=500_000
    )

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
    # Otherwise this task may run during the fill, and count the rows that it cannot see yet.
    replica.manage("POST", "/management-api/cleanup?job=mark-dead").expect(200)
    cluster.sql(FILL.format(count=filler_count))
    if analyzed == "when large":
        cluster.sql("VACUUM ANALYZE")
    work("third")
    cluster.sql("UPDATE cached_parts SET due_at = 0")
    for job in ("merge", "tend-leases", "mark-dead", "evict", "drop-parts", "reap"):
        replica.manage("POST", f"/management-api/cleanup?job={job}").expect(200)
    assert replica.metrics()['cache_removals_total{reason="evicted"}'] > 0

    replica.stop()
    wait_until(lambda: not cluster.sql(OTHER_SESSIONS), "its sessions to report what they read")
    # Low figures mean something only if they count all 12 saves.
    wait_until(lambda: int(cluster.sql(UPLOADS_ENDED)) == 12, "the statistics of every save")
    assert 12 < int(cluster.sql(ROWS_READ)) < filler_count / 2, cluster.sql(MOST_READ)
