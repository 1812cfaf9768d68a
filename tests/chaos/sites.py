"""The two set-ups, and the ways to look into their stores and databases behind their backs."""

import itertools
import os
import shutil
import sqlite3
from contextlib import ExitStack, closing
from datetime import datetime, timedelta, timezone
from pathlib import Path

from chaos.victims import Cable, LastingVolume, WholePostgres
from harness.clock import set_clock
from harness.cluster import MANAGEMENT_KEY, Replica, ShippedValkey
from harness.issuer import Issuer
from harness.minio import Minio
from harness.payloads import MIB
from harness.postgres import run_sql
from harness.service import Service
from harness.waiting import wait_until

VOLUME_BYTES = 256 * MIB
BUDGET_BYTES = 32 * MIB
REPOSITORY_COUNT = 2
MARKER = "actions-cached.marker"

# Longer than any lease, hold or idle Upload lasts, and than the grace period below.
MERGE_LEASE = 3
LONG_AFTER_SECONDS = 2 * 3600


class Site:
    """Each replica's DATA_DIR is on `volume`. Subclasses add the store and the database."""

    def __init__(self, stack: ExitStack):
        self._stack = stack
        self._issuer = stack.enter_context(Issuer())
        self._tokens = [
            self._issuer.token(repository=f"octo-org/app-{number}", exp=2**33)
            for number in range(REPOSITORY_COUNT)
        ]
        self.volume = stack.enter_context(LastingVolume(VOLUME_BYTES))
        self.replicas: list[Replica] = []
        self.dependencies: dict[str, Service] = {}
        self.cables: list[Cable] = []

    def _add_replica(self, **settings):
        replica = Replica(
            self._issuer,
            DATA_DIR=self.volume.mount_point / f"replica-{len(self.replicas)}",
            MANAGEMENT_API_KEY=MANAGEMENT_KEY,
            CACHE_MAX_SIZE_BYTES=BUDGET_BYTES,
            ORPHANED_STORAGE_GRACE_PERIOD_HOURS=1,
            **settings,
        )
        replica.launcher = self.volume.launcher
        self.replicas.append(self._stack.push(replica))
        revive(replica)

    def token_of(self, job: int) -> str:
        return self._tokens[job % REPOSITORY_COUNT]

    def manage(self, method: str, path: str) -> dict:
        """Keeps trying, since the last fault may still be felt."""

        def attempt():
            response = self.replicas[0].manage(method, f"/management-api{path}")
            return response.status == 200 and response.json()

        return wait_until(attempt, f"{method} {path} to succeed")

    def entries(self) -> dict[str, dict]:
        entries = {}
        for page in itertools.count(1):
            items = self.manage("GET", f"/cache-entries?itemsPerPage=100&page={page}")["items"]
            if not items:
                break
            entries |= {item["key"]: item for item in items}
        return entries

    def objects(self) -> dict[str, int]:
        """The size of all that is in the store but its marker, by name."""
        raise NotImplementedError

    def remove_object(self, name: str):
        raise NotImplementedError

    def column(self, query: str) -> list[str]:
        """The rows of a query that has one column. The replicas are stopped."""
        raise NotImplementedError

    def age_catalog(self):
        """Makes all rows LONG_AFTER_SECONDS older. The replicas are stopped."""
        raise NotImplementedError

    def age_objects(self):
        """Likewise for objects, where age_catalog did not."""


def revive(replica: Replica):
    """A replica refuses to start while a dependency is too slow, as on a busy machine."""

    def has_started():
        try:
            replica.start()
        except RuntimeError as error:
            if "exited with status 1:" not in str(error):
                raise
        return replica.running

    wait_until(has_started, "a replica to start")


class SingleSite(Site):
    """SQLite and the filesystem, on one volume."""

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        self._add_replica()
        self._data = self.volume.root / "replica-0"
        self._storage = self._data / "storage"

    def objects(self):
        sizes = {}
        for folder, _, names in os.walk(self._storage):
            for file in (Path(folder, name) for name in names if name != MARKER):
                try:
                    sizes[str(file.relative_to(self._storage))] = file.stat().st_size
                except FileNotFoundError:
                    continue
        return sizes

    def remove_object(self, name):
        (self._storage / name).unlink(missing_ok=True)

    def column(self, query):
        # SQLite resolves the link in /proc, and so would look outside the volume.
        copy = shutil.copy(self._data / "catalog.sqlite", self.volume.folder)
        with closing(sqlite3.connect(copy)) as database:
            rows = database.execute(query).fetchall()
        return [value.decode() if isinstance(value, bytes) else str(value) for (value,) in rows]

    def age_catalog(self):
        set_clock(self.replicas[0], ahead_seconds=LONG_AFTER_SECONDS)


class ClusterSite(Site):
    """Two replicas with Postgres, Valkey and MinIO. The volume holds their spools and tiers."""

    _PREFIX = "gh-actions-cache/"

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        self._postgres = stack.enter_context(WholePostgres())
        valkey = stack.enter_context(ShippedValkey())
        minio = stack.enter_context(Minio())
        self._bucket = minio.bucket()
        self.dependencies = {"Postgres": self._postgres, "Valkey": valkey, "the bucket": minio}
        self.cables = [stack.enter_context(Cable(end)) for end in self.dependencies.values()]

        to_postgres, to_valkey, to_minio = self.cables
        settings = self._bucket.settings | {
            "DB_PAYLOADS_MAX_SIZE_BYTES": None,
            "AWS_ENDPOINT_URL": to_minio.relayed(minio.url),
            "DB_DRIVER": "postgres",
            "DB_POSTGRES_URL": to_postgres.relayed(self._postgres.url),
            "VALKEY_URL": to_valkey.relayed(valkey.url),
        }
        self._add_replica(**settings, LOCAL_CACHE_MAX_SIZE_BYTES=BUDGET_BYTES // 2)
        self._add_replica(**settings, LOCAL_CACHE_MAX_SIZE_BYTES=0)

    def objects(self):
        sizes = self._bucket.sizes()
        sizes.pop(self._PREFIX + MARKER, None)
        return {name.removeprefix(self._PREFIX): size for name, size in sizes.items()}

    def remove_object(self, name):
        self._bucket.delete(self._PREFIX + name)

    def column(self, query):
        url = f"{self._postgres.url}?options=-cbytea_output%3Descape"
        return run_sql(url, query).splitlines()

    def age_catalog(self):
        set_clock(self._postgres, ahead_seconds=LONG_AFTER_SECONDS)
        self._postgres.restart()
        # A replica would take lapsed readers for a sign of an outage, and pause its deleting.
        self.column(f"DELETE FROM cached_leases WHERE kind <> {MERGE_LEASE}")

    def age_objects(self):
        """MinIO takes no false clock, and refuses a replica that has one; but it backdates."""
        then = datetime.now(timezone.utc) - timedelta(seconds=LONG_AFTER_SECONDS)
        headers = {"x-minio-source-mtime": then.strftime("%Y-%m-%dT%H:%M:%SZ")}
        minio = self._bucket.service
        for name in self.objects():
            target = f"/{self._bucket.name}/{self._PREFIX}{name}"
            if (old := minio.send("GET", target)).status == 200:
                minio.send("PUT", target, old.body, headers).expect(200)


SITES = {"single": SingleSite, "cluster": ClusterSite}
