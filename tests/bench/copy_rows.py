"""Rows for `actions-cached copy`, into an empty server. Both servers share this machine."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.generator import KIB, MIB, Work
from bench.lab import Lab, Sample
from bench.meter import Meter
from bench.servers import MANAGEMENT_KEY, Product
from bench.sides import Side, later, saving, timed
from bench.table import Row
from harness.postgres import Postgres

_RESTORE_LARGE = {"do": "restore", "size": 128 * MIB, "entries": 8, "jobs": 8}
_SAVE_LARGE = saving(_RESTORE_LARGE)
_SAVE_SMALL = {"do": "save", "key": "{entry}", "size": 2 * KIB, "jobs": 32}
_SAVE_SMALL |= {"entries": 5000, "count": 5000}


def _copying(saves: Work, postgres: bool = False) -> Side:
    @contextmanager
    def prepare(lab: Lab) -> Iterator[Product]:
        with lab.disposable(Product(lab.issuer)) as source:
            lab.generate(source.url, saves)
            Meter(source.process.pid).settle(quiet_seconds=1.5, limit_seconds=60)
            yield source

    def run(server: Product, source: Product):
        key = {"SOURCE_MANAGEMENT_API_KEY": MANAGEMENT_KEY}
        result = server.run("copy", "--from", source.url, "--json", **key)
        if result.returncode or json.loads(result.stdout)["copied"] != saves["count"]:
            raise RuntimeError(f"copy: {result.stdout}{result.stderr}")

    def take(lab: Lab) -> Sample:
        source = lab.keep(take, lambda: prepare(lab))
        with ExitStack() as stack:
            settings = {}
            if postgres:
                url = stack.enter_context(lab.keep(Postgres, Postgres).database())
                settings = {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": url}
            server = stack.enter_context(lab.disposable(Product(lab.issuer, **settings)))
            sample = lab.watch(server, lambda: timed(lambda: run(server, source), saves["count"]))
        return sample | {"mebibytes_a_second": sample["operations_a_second"] * saves["size"] / MIB}

    return take


def _small(name: str, database: str, postgres: bool) -> Row:
    work = f"Copy of 5,000 entries of 2 KiB into {database}"
    side = _copying(_SAVE_SMALL, postgres)
    return Row(name, work, "operations_a_second", side, floors={"operations_a_second": 1000})


ROWS = [
    Row(
        "copy-large",
        "Copy of 8 entries of 128 MiB",
        "mebibytes_a_second",
        _copying(_SAVE_LARGE),
        later(_RESTORE_LARGE, after=_SAVE_LARGE),
        against="restoring them",
        at_least=0.5,
    ),
    _small("copy-small", "SQLite", postgres=False),
    _small("copy-small-postgres", "Postgres", postgres=True),
]
