"""The build tools' routes, with tokens on and 32 connections. nginx gets the same requests."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from bench.generator import KIB, MIB, Work
from bench.lab import Lab, Sample, say
from bench.meter import Meter
from bench.servers import Nginx, Product
from bench.sides import Side
from bench.table import Row
from harness.postgres import Postgres, run_sql

RATE = "operations_a_second"
_BUILD = {"protocol": "tool", "jobs": 32}
_MANY_ENTRIES = 10_000_000
_SEED_BATCH = 500_000


def _server(lab: Lab, nginx: bool):
    return lab.disposable(Nginx() if nginx else Product(lab.issuer))


def _puts(work: Work, nginx: bool) -> Side:
    def take(lab: Lab) -> Sample:
        with _server(lab, nginx) as server:
            return lab.measure(server, {"do": "save", "key": "{unique}"} | _BUILD | work)

    return take


def _gets(work: Work, nginx: bool) -> Side:
    @contextmanager
    def prepare(lab: Lab) -> Iterator:
        with _server(lab, nginx) as server:
            lab.generate(server.url, _BUILD | work | {"do": "save", "count": work["entries"]})
            Meter(server.process.pid).settle()
            yield server

    def take(lab: Lab) -> Sample:
        server = lab.keep(take, lambda: prepare(lab))
        return lab.measure(server, {"do": "restore", "random": True} | _BUILD | work)

    return take


def _row(name: str, title: str, side, work: Work, target: float) -> Row:
    return Row(f"tool-{name}", title, RATE, side(work, False), side(work, True), at_least=target)


def _copies(first: int, postgres: bool) -> str:
    """SQL for a batch of copies of entry 1, whose ids and keys are spread over all hashes."""
    spread = f"n * {(1 << 63) // (_MANY_ENTRIES + 2)}"
    hash_text = f"lpad(to_hex({spread}), 16, '0')" if postgres else f"printf('%016x', {spread})"
    as_bytes = f"convert_to({hash_text}, 'UTF8')" if postgres else f"CAST({hash_text} AS BLOB)"
    overriding = "OVERRIDING SYSTEM VALUE" if postgres else ""
    numbers = (
        f"WITH RECURSIVE numbers (n) AS (SELECT CAST({first} AS BIGINT) UNION ALL"
        f" SELECT n + 1 FROM numbers WHERE n < {first + _SEED_BATCH - 1})"
    )
    alike = "shelf, repository, scope, version, job, repository_name, run, workflow, actor, client"
    return f"""
        {numbers} INSERT INTO cached_small_payloads {overriding} SELECT n, checksum, bytes
            FROM numbers, cached_small_payloads WHERE number = 1;
        {numbers} INSERT INTO cached_locations (number, id, size, object, created_at, part_count)
            {overriding} SELECT n, {as_bytes}, size, -1 - n, created_at, 1
            FROM numbers, cached_locations WHERE number = 1;
        {numbers} INSERT INTO cached_accesses (location, recency) SELECT n, recency
            FROM numbers, cached_accesses WHERE location = 1;
        {numbers} INSERT INTO cached_entries (location, key, {alike}) SELECT n, {as_bytes}, {alike}
            FROM numbers, cached_entries WHERE location = 1;
        UPDATE cached_repositories
            SET entries = entries + {_SEED_BATCH}, bytes = bytes + {_SEED_BATCH};
    """


def _multiply_entry(server: Product, postgres: Postgres | None):
    for first in range(2, _MANY_ENTRIES, _SEED_BATCH):
        say(f"seeding: {first - 1:,} entries")
        if postgres:
            run_sql(postgres.url, _copies(first, postgres=True))
        else:
            with closing(sqlite3.connect(server.data_folder / "catalog.sqlite")) as database:
                database.executescript(f"PRAGMA synchronous = OFF; {_copies(first, False)}")
    for table in ("cached_locations", "cached_small_payloads") if postgres else ():
        sequence = f"pg_get_serial_sequence('{table}', 'number')"
        run_sql(postgres.url, f"SELECT setval({sequence}, max(number)) FROM {table}")


def _memory(on_postgres: bool, is_full: bool) -> Side:
    """Puts and gets on a cache of one entry, or of ten million."""

    def take(lab: Lab) -> Sample:
        with ExitStack() as stack:
            postgres = stack.enter_context(Postgres()) if on_postgres else None
            settings = postgres and {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": postgres.url}
            server = stack.enter_context(lab.disposable(Product(lab.issuer, **settings or {})))
            lab.generate(server.url, _BUILD | {"do": "save", "count": 1})
            server.stop()
            if is_full:
                _multiply_entry(server, postgres)
            server.start()
            work = {"do": "round-trip", "key": "{unique}", "size": 2 * KIB, "count": 20_000}
            return lab.measure(server, _BUILD | work)

    return take


def _memory_row(name: str, on_postgres: bool) -> Row:
    both = _memory(on_postgres, is_full=True), _memory(on_postgres, is_full=False)
    title = f"Memory with ten million small entries on {name}"
    return Row(
        f"ten-million-{name.lower()}", title, "private_mib", *both, "empty", at_most=1.5, heavy=True
    )


SMALL = {"size": 2 * KIB, "entries": 10_000}
MEDIUM = {"size": 256 * KIB, "entries": 1000}
LARGE = {"size": 64 * MIB, "entries": 8}
ANEW = SMALL | {"reconnect": True}

ROWS = [
    _row("get-small", "GETs of 2 KiB", _gets, SMALL, 0.5),
    _row("put-small", "PUTs of 2 KiB", _puts, SMALL, 0.7),
    _row("get-medium", "GETs of 256 KiB", _gets, MEDIUM, 0.8),
    _row("put-medium", "PUTs of 256 KiB", _puts, MEDIUM, 0.8),
    _row("get-large", "GETs of 64 MiB", _gets, LARGE, 0.8),
    _row("put-large", "PUTs of 64 MiB", _puts, LARGE | {"count": 32}, 0.8),
    _row("get-anew", "GETs of 2 KiB, each on a new connection", _gets, ANEW, 0.3),
    _row("put-anew", "PUTs of 2 KiB, each on a new connection", _puts, ANEW, 0.3),
    _memory_row("SQLite", on_postgres=False),
    _memory_row("Postgres", on_postgres=True),
]
