"""Replicas that share a database, a store and a Valkey."""

import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.client import CacheClient
from harness.issuer import Issuer
from harness.payloads import KIB, make_payload
from harness.postgres import run_sql
from harness.server import Server
from harness.tools import PROJECT_ROOT
from harness.valkey import Valkey
from harness.waiting import PATIENCE_SECONDS, wait_until
from harness.web import request

MANAGEMENT_KEY = "the-key-of-this-test-cluster"


class ShippedValkey(Valkey):
    """Runs docker/valkey.conf."""

    def command(self):
        program, *options = super().command()
        return [program, PROJECT_ROOT / "docker" / "valkey.conf", *options]


class Replica(Server):
    def manage(self, method: str, path: str):
        return request(method, f"{self.url}{path}", None, {"X-Api-Key": MANAGEMENT_KEY})

    def cache_statistics(self) -> dict:
        return self.manage("GET", "/admin/api/cache/stats").expect(200).json()

    def counts(self, namespace: str) -> dict:
        return self.cache_statistics()["namespaces"][namespace]

    def wait_for_valkey(self, state: str = "up"):
        wait_until(
            lambda: self.cache_statistics()["valkey"]["state"] == state, f"Valkey to be {state}"
        )

    def warm(self, *keys: str) -> bytes | None:
        """Restores until the generation has come from Valkey and the match from a cache."""
        client = self.client()

        def is_served_from_the_caches():
            before = self.cache_statistics()["namespaces"]
            client.lookup(*keys)
            after = self.cache_statistics()["namespaces"]
            return all(
                after[name]["hits"] > before[name]["hits"] for name in ("generations", "matches")
            )

        payload = client.restore(*keys)
        wait_until(is_served_from_the_caches, f"the answer for {keys} to be cached")
        return payload


class Cluster:
    """`stack` stops the replicas, so what they need must be entered before they start."""

    def __init__(
        self, stack: ExitStack, issuer: Issuer, database_url: str, valkey: Valkey, store: Path
    ):
        self._stack = stack
        self._issuer = issuer
        self.database_url = database_url
        self.valkey = valkey
        self.settings = {
            "DB_DRIVER": "postgres",
            "DB_POSTGRES_URL": database_url,
            "STORAGE_FILESYSTEM_PATH": store,
            "MANAGEMENT_API_KEY": MANAGEMENT_KEY,
            "VALKEY_URL": valkey.url,
            # A busy machine must not pass for an outage.
            "VALKEY_TIMEOUT_MS": PATIENCE_SECONDS * 1000,
        }

    def new_replica(self, **settings) -> Replica:
        """Not started yet."""
        replica = self._stack.push(Replica(self._issuer, **self.settings | settings))
        # pytest shows this only for a test that failed.
        self._stack.callback(lambda: replica.log_path.exists() and print(replica.log()[-6000:]))
        return replica

    def start_replica(self, **settings) -> Replica:
        replica = self.new_replica(**settings)
        replica.start()
        replica.wait_for_valkey()
        return replica

    def start_pair(self, **settings) -> tuple[Replica, Replica]:
        return self.start_replica(**settings), self.start_replica(**settings)

    def sql(self, statement: str) -> str:
        return run_sql(self.database_url, statement)


class Load:
    """Jobs that each miss, save and restore a new key, over and over, and fail on any error."""

    def __init__(self, tolerates_misses: bool):
        self.saved: dict[str, bytes] = {}
        self.stopping = threading.Event()
        self.jobs = []
        self._tolerates_misses = tolerates_misses
        self._numbers = itertools.count()

    def run_job(self, writer: CacheClient, reader: CacheClient):
        while not self.stopping.is_set():
            key = f"load-{next(self._numbers)}."
            payload = make_payload(8 * KIB, key)
            # Only a key that repeats goes through Valkey. The second miss is kept, until the save.
            assert not any(reader.lookup(key) for _ in range(2)), key
            writer.save(key, payload, block_size=4 * KIB)
            restored = reader.restore(key)
            assert restored == payload or (restored is None and self._tolerates_misses), key
            self.saved[key] = payload

    def wait_for_progress(self, rounds: int = 12):
        goal = len(self.saved) + rounds

        def has_got_there():
            for job in self.jobs:
                if job.done():
                    job.result()
            return len(self.saved) >= goal

        wait_until(has_got_there, f"{rounds} more saves and restores")


@contextmanager
def under_load(
    jobs: list[tuple[CacheClient, CacheClient]], tolerates_misses: bool = False
) -> Iterator[Load]:
    """Each job is a client that saves and one that restores. Work goes on before and after."""
    load = Load(tolerates_misses)
    with ThreadPoolExecutor(len(jobs)) as pool:
        load.jobs = [pool.submit(load.run_job, *job) for job in jobs]
        try:
            load.wait_for_progress()
            yield load
            load.wait_for_progress()
        finally:
            load.stopping.set()
    for job in load.jobs:
        job.result()


def crosswise(one: Server, other: Server) -> list[tuple[CacheClient, CacheClient]]:
    """Jobs for under_load, each of which saves on one replica and restores from the other."""
    return [
        (writer.client(protocol), reader.client(protocol))
        for writer, reader in [(one, other), (other, one)]
        for protocol in ("v1", "v2")
    ]
