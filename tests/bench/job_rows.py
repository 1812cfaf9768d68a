"""Rows for the background jobs. Their work is arranged by SQL while the server is stopped."""

import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from bench.generator import KIB, Work
from bench.lab import Lab, Sample
from bench.meter import Meter
from bench.servers import ALL_IN_FILES, MANAGEMENT_KEY, Product, Seed
from bench.sides import Side, exact, lookups, timed
from bench.table import Row
from harness.postgres import Postgres, run_sql
from harness.web import request

_RATE = "operations_a_second"
_VICTIMS = 100_000
_BUSY_MILLISECONDS = 3000
_IDLE_SECONDS = 5

# Copies of the first entries under keys next to theirs. They have no payload, and were last used a
# day ago. With a Storage Budget that leaves the real entries 90%, just these are evicted.
_ADD_VICTIMS = """
    CREATE TEMPORARY TABLE copies AS
        WITH RECURSIVE counted (place) AS (
            SELECT 1 UNION ALL SELECT place + 1 FROM counted WHERE place < {count}),
        newest AS (SELECT max(location) AS number FROM cached_entries)
        SELECT number + place AS copy, cached_entries.*
        FROM newest CROSS JOIN counted CROSS JOIN cached_entries
        WHERE location = (
            SELECT min(location) FROM cached_entries WHERE location > place % number);
    INSERT INTO cached_locations (number, id, size, object, part_count, created_at)
        SELECT copy, {random_id}, {size}, 1, 1, 1 FROM copies;
    INSERT INTO cached_accesses (location, recency) SELECT copy, {recency} + copy FROM copies;
    INSERT INTO cached_entries (location, shelf, key, repository, scope, version, job,
            repository_name, run, workflow, actor, client)
        SELECT copy, shelf, CAST(key || CAST(CAST(copy AS TEXT) AS {bytes}) AS {bytes}), repository,
            scope, version, job, repository_name, run, workflow, actor, client
        FROM copies;
    UPDATE cached_repositories SET entries = entries + {count}, bytes = bytes + {count} * {size}"""
_REMOVE_ALL = "DELETE FROM cached_entries; UPDATE cached_locations SET reap_at = 0"
_SQLITE_FRAGMENTS = {"random_id": "randomblob(16)", "bytes": "BLOB"}
_POSTGRES_FRAGMENTS = {"random_id": "uuid_send(gen_random_uuid())", "bytes": "BYTEA"}

_SMALL_SAVES = {"do": "save", "key": "{entry}", "size": 128, "jobs": 64}


def _sqlite_path(server: Product) -> Path:
    return Path(server.settings.get("DB_SQLITE_PATH") or server.data_folder / "catalog.sqlite")


def _change_catalog(server: Product, statements: str, **values):
    """Leaves the server stopped, and the disk with nothing to catch up on."""
    server.stop()
    if url := server.settings.get("DB_POSTGRES_URL"):
        run_sql(url, statements.format(**values, **_POSTGRES_FRAGMENTS))
        run_sql(url, "VACUUM ANALYZE")
    else:
        script = statements.format(**values, **_SQLITE_FRAGMENTS)
        with closing(sqlite3.connect(_sqlite_path(server))) as database:
            database.executescript(f"PRAGMA cache_size = -500000; BEGIN; {script}; COMMIT")
    os.sync()


def _stored_bytes(server: Product) -> int:
    return int(server.metrics()["cache_storage_bytes"])


def _evicted(server: Product) -> float:
    return server.metrics()['cache_removals_total{reason="evicted"}']


def _merged(server: Product) -> float:
    return server.metrics()['cache_merges_total{result="merged"}']


def _start_evicting(server: Product):
    real_bytes = _stored_bytes(server)
    a_day_ago = round((time.time() - 86400) * 1000)
    _change_catalog(server, _ADD_VICTIMS, count=_VICTIMS, size=256, recency=a_day_ago)
    server.settings["CACHE_MAX_SIZE_BYTES"] = real_bytes * 10 // 9 + 2
    server.start()


@contextmanager
def _on_a_copy(lab: Lab, seed: Seed) -> Iterator[Product]:
    """The seed's server on a copy of its catalog, so that the seed stays whole, and with no
    sweeps."""
    server = lab.seeded(seed)
    server.stop()
    copy = shutil.copy(_sqlite_path(server), server.folder / "copy.sqlite")
    server.settings = server.settings | {"DB_SQLITE_PATH": copy, "DISABLE_CLEANUP_JOBS": True}
    try:
        server.start()
        yield server
    finally:
        server.stop()
        copy.unlink()


@contextmanager
def _holding(
    lab: Lab, saves: Work, count: int, postgres: bool = False, **settings
) -> Iterator[Product]:
    """A new server that has been given `count` saves."""
    with ExitStack() as stack:
        server = Product(lab.issuer, **ALL_IN_FILES | settings)
        if postgres:
            url = stack.enter_context(lab.keep(Postgres, Postgres).database())
            server.settings |= {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": url}
        stack.enter_context(lab.disposable(server))
        lab.generate(server.url, saves | {"entries": count, "count": count})
        yield server


def _finish(lab: Lab, server: Product, job: str, left: Callable[[], float]) -> Sample:
    """Runs a job to its end. `left` counts the items that it still has before it."""

    def run():
        url = f"{server.url}/management-api/cleanup?job={job}"
        request("POST", url, None, {"X-Api-Key": MANAGEMENT_KEY}).expect(200)

    return lab.watch(server, lambda: timed(run, left()))


def _evict_all(lab: Lab, server: Product) -> Sample:
    _start_evicting(server)
    sample = _finish(lab, server, "evict", lambda: _VICTIMS - _evicted(server))
    if _evicted(server) != _VICTIMS:
        raise RuntimeError(f"{_evicted(server):.0f} entries were evicted, not {_VICTIMS}")
    return sample


def evicting(seed: Seed) -> Side:
    def take(lab: Lab) -> Sample:
        with _on_a_copy(lab, seed) as server:
            return _evict_all(lab, server)

    return take


def evicting_on_postgres(lab: Lab) -> Sample:
    with _holding(lab, _SMALL_SAVES, 1000, postgres=True) as server:
        return _evict_all(lab, server)


def lookups_while_evicting(seed: Seed) -> Side:
    """The lookups' own report, with the rate of eviction meanwhile as `evictions_a_second`."""
    work = {"do": "lookup", "jobs": 64, "entries": seed.entries, "random": True, **exact(seed)}

    def look_up(lab: Lab, server: Product) -> Sample:
        before = _evicted(server)
        sample = lab.generate(server.url, work | {"milliseconds": _BUSY_MILLISECONDS})
        evicted = _evicted(server)
        if evicted >= _VICTIMS:
            raise RuntimeError("the eviction ended before the lookups did")
        readings = Meter(server.process.pid).memory()
        return sample | readings | {"evictions_a_second": (evicted - before) / sample["seconds"]}

    def take(lab: Lab) -> Sample:
        with _on_a_copy(lab, seed) as server:
            _start_evicting(server)
            return look_up(lab, server)

    return take


def evicting_beside_lookups(seed: Seed) -> Side:
    def take(lab: Lab) -> Sample:
        sample = lookups_while_evicting(seed)(lab)
        return {_RATE: sample["evictions_a_second"], "private_mib": sample["private_mib"]}

    return take


def reaping(lab: Lab) -> Sample:
    """The job begins as the server starts, so only the files that are left then count."""
    with _holding(lab, _SMALL_SAVES, 10_000) as server:
        _change_catalog(server, _REMOVE_ALL)
        server.start()
        return _finish(lab, server, "reap", lambda: len(server.stored_files()))


def merging(lab: Lab) -> Sample:
    """Each first block goes to the database, so each payload needs a Merge."""
    count = 2000
    saves = _SMALL_SAVES | {"size": 8 * KIB, "block": 4 * KIB, "jobs": 32}
    with _holding(lab, saves, count, DB_PAYLOADS_MAX_SIZE_BYTES=None) as server:
        due = count - _merged(server)
        _change_catalog(server, "UPDATE cached_parts SET due_at = 0")
        server.start()
        return _finish(lab, server, "merge", lambda: due - _merged(server))


def sweeping_orphans(seed: Seed) -> Side:
    """The catalog is asked about each location that is over an hour old."""

    def take(lab: Lab) -> Sample:
        server = lab.seeded(seed, DISABLE_CLEANUP_JOBS=True, ORPHANED_STORAGE_GRACE_PERIOD_HOURS=1)
        return _finish(lab, server, "sweep-orphans", lambda: seed.entries)

    return take


def resting(seed: Seed) -> Side:
    """Leaves out the sweep of Orphaned Storage, which follows each start."""

    def take(lab: Lab) -> Sample:
        meter = Meter(lab.seeded(seed, DISABLE_CLEANUP_JOBS=True).process.pid)
        meter.settle()
        before = meter.cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        return {"milliseconds": (meter.cpu_seconds() - before) / _IDLE_SECONDS * 1000}

    return take


def job_rows(usual: Seed, million: Seed) -> list[Row]:
    def row(name: str, work: str, *sides: Side, figure: str = _RATE, **details) -> Row:
        return Row(name, work, figure, *sides, heavy=True, **details)

    lean = {"private_mib": 40}
    return [
        row(
            "jobs-idle",
            "CPU time in each idle second, with a million entries",
            resting(million),
            figure="milliseconds",
            ceilings={"milliseconds": 5},
        ),
        row(
            "evict",
            "Evicting 100,000 entries beside a million others",
            evicting(million),
            ceilings=lean,
        ),
        row("evict-busy", "The same beside 64 busy connections", evicting_beside_lookups(million)),
        row(
            "evicting",
            "Lookups from those connections meanwhile",
            lookups_while_evicting(million),
            lookups(million, exact, DISABLE_CLEANUP_JOBS=True),
            against="not evicting",
            at_least=0.5,
            ceilings=lean,
        ),
        row("evict-postgres", "Evicting 100,000 entries on Postgres", evicting_on_postgres),
        row("reap", "Deleting the rows and files of 10,000 removed entries", reaping),
        row("merge", "2,000 Merges of two small Parts, all due at once", merging),
        row("sweep", "Looking for Orphaned Storage among 100,000 files", sweeping_orphans(usual)),
    ]
