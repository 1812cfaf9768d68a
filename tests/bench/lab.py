"""What the rows of one run share: options, tokens, seeded data, and the way to measure."""

import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from bench.generator import Work, generate
from bench.meter import Meter, profiled
from bench.servers import ALL_IN_FILES, LastingPostgres, Product, Seed
from harness.issuer import Issuer
from harness.postgres import run_sql
from harness.service import Service
from harness.tokens import MAIN, READ, READ_WRITE

_TOKEN_BYTES = 2048
_SEED_BATCH_ENTRIES = 20_000
_TAKEOVER_SECONDS = 120
_STAYS_WARM_SECONDS = 60
_WARMING_LIMIT_MILLISECONDS = 120_000
_PULL_REQUEST = {"refs/pull/7/merge": READ_WRITE, "refs/heads/release": READ, MAIN: READ}

# The generator's report and a Meter's readings, by name.
Sample = dict[str, float]


def say(text: str):
    """Progress goes to standard error, which leaves the table alone on standard output."""
    print(text, file=sys.stderr, flush=True)


def _full_size_token(issuer: Issuer, scopes: Mapping[str, int]) -> str:
    tokens = (issuer.token(scopes=scopes, padding="x" * size) for size in itertools.count(0, 32))
    return next(token for token in tokens if len(token) >= _TOKEN_BYTES)


class Lab:
    def __init__(self, issuer: Issuer, folder: Path, seconds: float, threads: int):
        self.issuer = issuer
        self.folder = folder
        self.profile_path: Path | None = None
        self.main_token = _full_size_token(issuer, {MAIN: READ_WRITE})
        self.pull_request_token = _full_size_token(issuer, _PULL_REQUEST)
        self._milliseconds = round(seconds * 1000)
        self._threads = threads
        self._last_served = {}
        self._kept = {}
        self._kept_stack = ExitStack()

    def keep(self, name: Hashable, start: Callable[[], AbstractContextManager]):
        """Starts something the first time a row asks for it, and keeps it until clear()."""
        if name not in self._kept:
            self._kept[name] = self._kept_stack.enter_context(start())
        return self._kept[name]

    def clear(self):
        self._kept.clear()
        self._kept_stack.close()
        os.sync()

    def generate(self, url: str, work: Work, token: str | None = None) -> Sample:
        """Work with no count runs for the chosen time."""
        timed = {} if "count" in work else {"milliseconds": self._milliseconds}
        return generate(url, token or self.main_token, {"threads": self._threads, **timed, **work})

    def watch(self, server: Service, action: Callable[[], Sample]) -> Sample:
        """The action's own sample, with what it cost the server."""
        number = server.process.pid
        profile = profiled(number, self.profile_path) if self.profile_path else nullcontext()
        with profile, Meter(number).watch() as readings:
            sample = action()
        return sample | readings

    def measure(self, server: Service, work: Work, token: str | None = None) -> Sample:
        return self.watch(server, lambda: self.generate(server.url, work, token))

    @contextmanager
    def disposable(self, server: Service) -> Iterator[Service]:
        """Runs a server, then drops its data and leaves the disk with nothing to catch up on."""
        with server:
            yield server
            server.kill()
        os.sync()

    def seeded(self, seed: Seed, **settings) -> Product:
        """Our server on the seed's entries, restarted if it last ran with other settings."""
        server, own_settings = self.keep(seed, lambda: self._serve_seed(seed))
        if server.settings != own_settings | settings:
            server.settings = own_settings | settings
            server.restart()
        return server

    def _progress_path(self, seed: Seed) -> Path:
        return self.folder / seed.name / "entries-saved"

    @contextmanager
    def _serve_seed(self, seed: Seed) -> Iterator[tuple[Product, dict]]:
        home = self.folder / seed.name
        home.mkdir(exist_ok=True)
        settings = {"DATA_DIR": home / "data", **ALL_IN_FILES}
        with ExitStack() as stack:
            if seed.postgres:
                postgres = stack.enter_context(LastingPostgres(home / "postgres"))
                settings |= {"DB_DRIVER": "postgres", "DB_POSTGRES_URL": postgres.url}
            server = stack.enter_context(Product(self.issuer, **settings))
            if self._complete_seed(seed, server) and seed.postgres:
                run_sql(postgres.url, "VACUUM ANALYZE")  # As autovacuum would in a minute.
            self._warm(seed, server)
            yield server, dict(server.settings)
            self._last_served[seed] = time.monotonic()

    def _warm(self, seed: Seed, server: Product):
        """Brings the entries' folders into the kernel's caches, which other rows may empty."""
        if time.monotonic() - self._last_served.get(seed, -math.inf) > _STAYS_WARM_SECONDS:
            every = {"entries": seed.entries, "milliseconds": _WARMING_LIMIT_MILLISECONDS}
            work = {"do": "lookup", "key": seed.key, "jobs": 64, "count": seed.entries}
            self.generate(server.url, work | every)

    def _complete_seed(self, seed: Seed, server: Product) -> bool:
        """Carries on from where an earlier run stopped. False if nothing was left to do."""
        progress = self._progress_path(seed)
        saved = int(progress.read_text()) if progress.exists() else 0
        if saved == seed.entries:
            return False
        if progress.exists():
            say(f"seeding {seed.name}: waiting until the Uploads that were cut off give way")
            time.sleep(_TAKEOVER_SECONDS)
        progress.write_text(str(saved))
        work = {"do": "save", "key": seed.key, "size": 128, "jobs": 64, "expect": "either"}
        for first in range(saved, seed.entries, _SEED_BATCH_ENTRIES):
            count = min(_SEED_BATCH_ENTRIES, seed.entries - first)
            batch = {"first": first, "entries": count, "count": count}
            rate = self.generate(server.url, work | batch)["operations_a_second"]
            progress.write_text(str(first + count))
            say(f"seeding {seed.name}: {first + count:,} entries, {rate:,.0f} a second")
        Meter(server.process.pid).settle(quiet_seconds=2, limit_seconds=120)
        return True
