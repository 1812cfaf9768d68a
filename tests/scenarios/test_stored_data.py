"""The data of each release, kept in tests/samples, still opens."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from harness.payloads import make_payload
from harness.postgres import postgres_tool, run_sql
from harness.samples import SAMPLES_FOLDER
from harness.server import Server
from harness.together import together
from harness.tokens import READ_WRITE
from harness.tools import server_binary
from harness.waiting import wait_until

SAMPLES = sorted(listing.parent for listing in SAMPLES_FOLDER.glob("*/entries.json"))
NO_EXPIRY = {"CACHE_CLEANUP_OLDER_THAN_DAYS": 0}
MERGES = 'cache_merges_total{result="merged"}'


@pytest.fixture(params=SAMPLES, ids=lambda sample: sample.name)
def sample(request):
    return request.param


def assert_in_working_order(sample: Path, *servers: Server):
    entries = json.loads((sample / "entries.json").read_text())
    for server in servers:
        for entry in entries:
            key = entry["key"]
            client = server.client(
                repository=entry["repository"], scopes={entry["scope"]: READ_WRITE}
            )
            assert client.restore(key) == make_payload(entry["size"], key)
            client.refusal(client.send_reserve(key), 409)
        assert server.metrics()["cache_storage_bytes"] == sum(entry["size"] for entry in entries)

    servers[0].client().save("whole-and-newer", b"payload")
    assert servers[-1].client().restore("whole-") == b"payload"


def test_a_data_folder_opens_with_every_entry(sample, issuer, tmp_path):
    data_folder = shutil.copytree(sample / "sqlite", tmp_path / "data")
    with Server(issuer, DATA_DIR=data_folder, **NO_EXPIRY) as server:
        assert_in_working_order(sample, server)


def test_its_files_are_merged_swept_and_deleted(sample, issuer, tmp_path):
    data_folder = shutil.copytree(sample / "sqlite", tmp_path / "data")
    with Server(issuer, DATA_DIR=data_folder, **NO_EXPIRY) as server:
        orphan = server.storage_folder / ("ab" * 16) / "parts" / ("1" * 16)
        orphan.parent.mkdir(parents=True)
        orphan.write_bytes(b"orphaned")
        for file in server.stored_files():
            with suppress(FileNotFoundError):  # The Merge has begun.
                os.utime(file, (0, 1))
        wait_until(lambda: server.metrics()[MERGES], "the Merge")
        assert server.run("cleanup").returncode == 0
        assert not orphan.parents[1].exists()
        assert_in_working_order(sample, server)

        def is_emptied():
            assert server.run("cleanup").returncode == 0
            return not any(server.storage_folder.glob("?" * 32)) and not server.stored_files()

        assert server.run("delete", "--all", "--yes").returncode == 0
        wait_until(is_emptied, "every file and every location's folder to go")


def load_into(cluster, sample: Path):
    shutil.copytree(sample / "postgres" / "storage", cluster.settings["STORAGE_FILESYSTEM_PATH"])
    run_sql(cluster.database_url, (sample / "postgres" / "catalog.sql").read_text())


def test_two_replicas_open_a_postgres_dump_at_once_with_every_entry(sample, cluster):
    load_into(cluster, sample)
    replicas = [cluster.new_replica(**NO_EXPIRY) for _ in range(2)]
    together(Server.start, replicas)
    assert_in_working_order(sample, *replicas)


def test_a_migration_that_is_killed_halfway_runs_again_and_loses_nothing(cluster):
    sample = SAMPLES_FOLDER / "0.2.0"
    load_into(cluster, sample)
    replica = cluster.new_replica(**NO_EXPIRY)
    locks = (
        "SELECT granted FROM pg_locks WHERE relation = 'cached_repositories'::regclass"
        " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
    )
    psql = [postgres_tool("psql"), "--no-psqlrc", "--quiet", cluster.database_url]

    # The migration alters this table after many others, and waits there for the reader.
    with subprocess.Popen(psql, stdin=subprocess.PIPE, text=True) as reader:
        print(
            "BEGIN; LOCK cached_repositories IN ACCESS SHARE MODE;", file=reader.stdin, flush=True
        )
        wait_until(lambda: cluster.sql(locks), "the reader's lock")
        with subprocess.Popen([server_binary()], env=replica.environment()) as migrating:
            try:
                wait_until(lambda: "f" in cluster.sql(locks), "the migration to wait")
            finally:
                migrating.kill()
    assert cluster.sql("SELECT max(number) FROM cached_migrations") == "2"

    replica.start()
    assert_in_working_order(sample, replica)
