"""The set-ups, and the ways to look into their stores and databases behind their backs."""

import hashlib
import itertools
import os
import random
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from chaos.victims import Cable, LastingVolume, WholePostgres
from harness.clock import set_clock
from harness.cluster import Replica, ShippedValkey
from harness.issuer import Issuer
from harness.minio import Minio
from harness.payloads import MIB
from harness.postgres import run_sql
from harness.service import Service
from harness.tokens import MAIN, READ, READ_WRITE, numeric_id
from harness.waiting import wait_until
from harness.web import Response, request

VOLUME_BYTES = 256 * MIB
BUDGET_BYTES = 32 * MIB
MARKER = "actions-cached.marker"
MERGE_LEASE = 3
# Longer than any lease, hold or idle Upload lasts, and than the grace period below.
LONG_AFTER_SECONDS = 7 * 3600

# The jobs that have a repository to themselves. All others share two.
BYSTANDER, FLOODER, GUEST = 100, 101, 102
_OWN_REPOSITORIES = {BYSTANDER: "octo-org/small", FLOODER: "octo-org/greedy", GUEST: "guest/app"}


def repository_of(job: int) -> str:
    return _OWN_REPOSITORIES.get(job, f"octo-org/app-{job % 2}")


def repository_id_of(job: int) -> str:
    return numeric_id(repository_of(job))


def _flip_bit(data: bytes, position: int) -> bytes:
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def flip_bit_in_file(path: Path, dice: random.Random):
    with path.open("r+b", buffering=0) as file:
        position = dice.randrange(os.fstat(file.fileno()).st_size or 1)
        if byte := os.pread(file.fileno(), 1, position):
            os.pwrite(file.fileno(), _flip_bit(byte, 0), position)


class Site:
    """Each replica's DATA_DIR is on `volume`. Subclasses add the store and the database."""

    has_tier = False

    def __init__(self, stack: ExitStack):
        self._stack = stack
        self._issuer = stack.enter_context(Issuer())
        self._tokens = {}
        self.token_of(BYSTANDER)  # So that the allow-list's owner exists.
        self.volume = stack.enter_context(LastingVolume(VOLUME_BYTES))
        self.rules_file = self.volume.folder / "rules.yaml"
        self.rules_file.write_text("{}")
        self.replicas: list[Replica] = []
        self.dependencies: dict[str, Service] = {}
        self.cables: list[Cable] = []

    def _add_replica(self, **settings):
        replica = Replica(
            self._issuer,
            DATA_DIR=self.volume.mount_point / f"replica-{len(self.replicas)}",
            ALLOWED_REPOSITORIES="octo-org/*",
            RULES_FILE=self.rules_file,
            CACHE_MAX_SIZE_BYTES=BUDGET_BYTES,
            ORPHANED_STORAGE_GRACE_PERIOD_HOURS=1,
            **settings,
        )
        replica.launcher = self.volume.launcher
        self.replicas.append(self._stack.push(replica))
        revive(replica)

    def token_of(self, job: int, is_pull_request: bool = False) -> str:
        whose = (repository_of(job), is_pull_request)
        if whose not in self._tokens:
            scopes = {"refs/pull/1/merge": READ_WRITE, MAIN: READ} if is_pull_request else None
            token = self._issuer.token(repository=whose[0], scopes=scopes, exp=2**33)
            self._tokens.setdefault(whose, token)
        return self._tokens[whose]

    def management_key(self, replica: int) -> str:
        return (self.volume.root / f"replica-{replica}" / "management.key").read_text().strip()

    def send(self, method: str, path: str, replica: int = 0, key: str | None = None) -> Response:
        """To the management API, with the key that the replica has last written down."""
        url = f"{self.replicas[replica].url}/management-api{path}"
        return request(method, url, None, {"X-Api-Key": key or self.management_key(replica)})

    def manage(self, method: str, path: str, replica: int = 0) -> dict:
        """Keeps trying, since the last fault may still be felt."""

        refusal = None

        def attempt():
            nonlocal refusal
            response = refusal = self.send(method, path, replica)
            return response.status == 200 and response

        try:
            return wait_until(attempt, f"{method} {path} to succeed").json()
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the last answer was {refusal}") from error

    def entries(self) -> list[dict]:
        entries = {}
        for page in itertools.count(1):
            items = self.manage("GET", f"/cache-entries?itemsPerPage=100&page={page}")["items"]
            if not items:
                break
            entries |= {item["id"]: item for item in items}
        return list(entries.values())

    def objects(self) -> dict[str, int]:
        """The size of all that is in the store but its marker, by name."""
        raise NotImplementedError

    def remove_object(self, name: str):
        raise NotImplementedError

    def flip_bit_in_object(self, name: str, dice: random.Random):
        raise NotImplementedError

    def flip_bits_in_rows(self, payloads: list[bytes]) -> int:
        """Damages those of the payloads that are in the database, and counts them."""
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


class FolderSite(Site):
    """The store is a folder on the volume."""

    def _add_replica(self, **settings):
        super()._add_replica(STORAGE_FILESYSTEM_PATH=self.volume.mount_point / "store", **settings)

    @property
    def _storage(self) -> Path:
        return self.volume.root / "store"

    def objects(self):
        sizes = {}
        for folder, _, names in os.walk(self._storage):
            for file in (Path(folder, name) for name in names if name != MARKER):
                with suppress(FileNotFoundError):
                    sizes[str(file.relative_to(self._storage))] = file.stat().st_size
        return sizes

    def remove_object(self, name):
        (self._storage / name).unlink(missing_ok=True)

    def flip_bit_in_object(self, name, dice):
        with suppress(FileNotFoundError):
            flip_bit_in_file(self._storage / name, dice)


class PostgresSite(Site):
    """The database is Postgres, which replicas reach through a cable."""

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        self._postgres = stack.enter_context(WholePostgres())
        cable = self._depend_on("Postgres", self._postgres)
        self._settings = {
            "DB_DRIVER": "postgres",
            "DB_POSTGRES_URL": cable.relayed(self._postgres.url),
        }

    def _depend_on(self, name: str, service: Service) -> Cable:
        self.dependencies[name] = service
        self.cables.append(self._stack.enter_context(Cable(service)))
        return self.cables[-1]

    def flip_bits_in_rows(self, payloads):
        sums = ",".join(hashlib.sha256(payload).hexdigest() for payload in payloads)
        [count] = self.column(
            "WITH flipped AS (UPDATE cached_small_payloads"
            " SET bytes = set_bit(bytes, 0, 1 - get_bit(bytes, 0))"
            f" WHERE encode(sha256(bytes), 'hex') = ANY('{{{sums}}}') RETURNING 1)"
            " SELECT count(*) FROM flipped"
        )
        return int(count)

    def column(self, query):
        url = f"{self._postgres.url}?options=-cbytea_output%3Descape"
        return run_sql(url, query).splitlines()

    def age_catalog(self):
        """Shadows the function that tells the time. Under libfaketime, Postgres's timers stop."""
        self.column(
            "CREATE FUNCTION public.statement_timestamp() RETURNS timestamptz STABLE LANGUAGE sql"
            f" AS $$SELECT pg_catalog.statement_timestamp() + '{LONG_AFTER_SECONDS} s'$$;"
            " ALTER DATABASE postgres SET search_path = public, pg_catalog"
        )
        # A replica that starts would take lapsed readers for a sign of an outage, and renew them.
        self.column(f"DELETE FROM cached_leases WHERE kind <> {MERGE_LEASE}")


class SingleSite(FolderSite):
    """SQLite and the filesystem, on one volume."""

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        self._add_replica()
        self._catalog = self.volume.root / "replica-0" / "catalog.sqlite"

    def flip_bits_in_rows(self, payloads):
        """The server locks the file, and keeps its newest pages elsewhere until it stops."""
        self.replicas[0].stop()
        content = self._catalog.read_bytes()
        starts = [payload[:32] for payload in payloads if payload[:32] in content]
        for start in starts:
            content = content.replace(start, _flip_bit(start, 0))
        with self._catalog.open("r+b") as file:
            file.write(content)
        revive(self.replicas[0])
        return len(starts)

    def column(self, query):
        # SQLite resolves the link in /proc, and so would look outside the volume.
        copy = shutil.copy(self._catalog, self.volume.folder)
        with closing(sqlite3.connect(copy)) as database:
            rows = database.execute(query).fetchall()
        return [value.decode() if isinstance(value, bytes) else str(value) for (value,) in rows]

    def age_catalog(self):
        set_clock(self.replicas[0], ahead_seconds=LONG_AFTER_SECONDS)


class SharedFolderSite(FolderSite, PostgresSite):
    """Two replicas with Postgres and one folder, so that an Upload's blocks reach both."""

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        for _ in range(2):
            self._add_replica(**self._settings)

    def age_objects(self):
        then = time.time() - LONG_AFTER_SECONDS
        for folder, _, names in os.walk(self._storage):
            for name in [".", *names]:
                with suppress(FileNotFoundError):
                    os.utime(Path(folder, name), (then, then))


class ClusterSite(PostgresSite):
    """Two replicas with Postgres, Valkey and MinIO. The volume holds their spools and tiers."""

    has_tier = True
    _PREFIX = "gh-actions-cache/"

    def __init__(self, stack: ExitStack):
        super().__init__(stack)
        valkey = stack.enter_context(ShippedValkey())
        minio = stack.enter_context(Minio())
        self._bucket = minio.bucket()
        self._settings |= self._bucket.settings | {
            "DB_PAYLOADS_MAX_SIZE_BYTES": None,
            "VALKEY_URL": self._depend_on("Valkey", valkey).relayed(valkey.url),
            "AWS_ENDPOINT_URL": self._depend_on("the bucket", minio).relayed(minio.url),
        }
        self._add_replica(**self._settings, LOCAL_CACHE_MAX_SIZE_BYTES=BUDGET_BYTES // 2)
        self._add_replica(**self._settings, LOCAL_CACHE_MAX_SIZE_BYTES=0)

    def objects(self):
        sizes = self._bucket.sizes()
        sizes.pop(self._PREFIX + MARKER, None)
        return {name.removeprefix(self._PREFIX): size for name, size in sizes.items()}

    def remove_object(self, name):
        self._bucket.delete(self._PREFIX + name)

    def _target(self, name: str) -> str:
        return f"/{self._bucket.name}/{self._PREFIX}{name}"

    def flip_bit_in_object(self, name, dice):
        old = self._bucket.service.send("GET", self._target(name))
        if old.status != 200 or not old.body:
            return
        self._bucket.put(self._PREFIX + name, _flip_bit(old.body, dice.randrange(len(old.body))))
        # That may have brought back a Part which the server had just deleted after its Merge.
        location, is_part, _ = name.partition("/parts/")
        if is_part and f"{location}/merged" in self.objects():
            self.remove_object(name)

    def age_objects(self):
        """MinIO takes no false clock, and refuses a replica that has one; but it backdates."""
        then = datetime.now(timezone.utc) - timedelta(seconds=LONG_AFTER_SECONDS)
        headers = {"x-minio-source-mtime": then.strftime("%Y-%m-%dT%H:%M:%SZ")}
        minio = self._bucket.service
        for name in self.objects():
            target = self._target(name)
            if (old := minio.send("GET", target)).status == 200:
                minio.send("PUT", target, old.body, headers).expect(200)


SITES = {"single": SingleSite, "shared-folder": SharedFolderSite, "cluster": ClusterSite}
