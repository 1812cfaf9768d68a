"""Makes a sample of stored data, for tests/samples/make.

A sample is a SQLite data folder, a Postgres dump with its store, and the list of their entries.
Each entry's bytes are make_payload(size, key).
"""

import json
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from harness.issuer import Issuer
from harness.payloads import make_payload
from harness.postgres import Postgres, postgres_tool, run_sql
from harness.server import Server
from harness.tokens import MAIN, READ_WRITE, REPOSITORY
from harness.tools import PROJECT_ROOT, server_binary
from harness.waiting import wait_until

SAMPLES_FOLDER = PROJECT_ROOT / "tests" / "samples"

_ENTRIES = [
    {"repository": REPOSITORY, "scope": MAIN, "protocol": "v2", "blockSize": None} | entry
    for entry in [
        {"key": "empty", "size": 0},
        {"key": "whole-Ünïcode", "size": 700},
        {"key": "whole-v1", "size": 500, "protocol": "v1", "scope": "refs/pull/7/merge"},
        {"key": "in-a-file", "size": 33_000},
        {"key": "merged", "size": 900, "blockSize": 400, "repository": "octo-org/other"},
        {"key": "unmerged", "size": 1000, "blockSize": 400},
    ]
]

# What tells of the machine. With another boot id, the sample always opens as after a reboot.
_SCRUB = """
    DELETE FROM cached_replicas;
    UPDATE cached_installation SET boot_id = 'an earlier boot' WHERE boot_id <> '';
    UPDATE cached_installation SET store_address = NULL;
"""


def _save(server: Server, entry: dict):
    scopes = {entry["scope"]: READ_WRITE}
    client = server.client(entry["protocol"], repository=entry["repository"], scopes=scopes)
    payload = make_payload(entry["size"], entry["key"])
    client.save(entry["key"], payload, block_size=entry["blockSize"])


def _fill(server: Server):
    """Leaves the server stopped, before the last entry's Merge is due."""
    *settled, unmerged = _ENTRIES
    for entry in settled:
        _save(server, entry)
    objects = sum(entry["key"] in ("in-a-file", "merged") for entry in settled)
    wait_until(lambda: len(server.stored_files()) == objects, "a Merge, and its Parts to go")
    _save(server, unmerged)
    server.stop()
    assert len(server.stored_files("merged")) == 1, "a Merge came too soon; run this again"


def _make_sqlite_sample(issuer: Issuer, folder: Path):
    with Server(issuer) as server:
        _fill(server)
        made_at_start = shutil.ignore_patterns("management.key", "*-reserve")
        shutil.copytree(server.data_folder, folder, ignore=made_at_start)
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as database:
        database.executescript(f"{_SCRUB} VACUUM;")


def _make_postgres_sample(issuer: Issuer, folder: Path):
    with Postgres() as postgres:
        with Server(issuer, DB_DRIVER="postgres", DB_POSTGRES_URL=postgres.url) as server:
            _fill(server)
            shutil.copytree(server.storage_folder, folder / "storage")
        run_sql(postgres.url, _SCRUB)
        command = [postgres_tool("pg_dump"), "--no-owner", "--inserts", postgres.url]
        dump = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Session settings and psql's own commands differ from one version of Postgres to the next.
    lines = (line for line in dump.splitlines() if not line.startswith(("--", "SET ", "\\")))
    (folder / "catalog.sql").write_text("".join(f"{line}\n" for line in lines if line))


def _check_anonymous(sample: Path):
    for trace in (socket.gethostname(), f"{tempfile.gettempdir()}/", str(PROJECT_ROOT)):
        for file in filter(Path.is_file, sample.rglob("*")):
            assert trace.encode() not in file.read_bytes(), f"{file} holds {trace!r}"


def main():
    version = subprocess.check_output([server_binary(), "--version"], text=True).split()[-1]
    with tempfile.TemporaryDirectory() as scratch, Issuer() as issuer:
        sample = Path(scratch, version)
        _make_sqlite_sample(issuer, sample / "sqlite")
        _make_postgres_sample(issuer, sample / "postgres")
        (sample / "entries.json").write_text(json.dumps(_ENTRIES, indent=2) + "\n")
        _check_anonymous(sample)
        shutil.rmtree(SAMPLES_FOLDER / version, ignore_errors=True)
        print(shutil.move(sample, SAMPLES_FOLDER))


if __name__ == "__main__":
    main()
