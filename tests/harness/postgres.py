"""A throwaway PostgreSQL cluster, and fresh databases in it."""

import signal
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.service import LOOPBACK, Service
from harness.tools import find_tool

SUPERUSER = "postgres"

# The data is thrown away, so nothing needs to survive a power cut.
_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "max_connections": "300",
    "unix_socket_directories": "",
}


def postgres_tool(name: str) -> Path:
    """Debian keeps the server's programs off PATH, in a folder for each version."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/postgres")
    newest = max(installed, key=lambda path: float(path.parts[-3]), default=None)
    return newest.with_name(name) if newest else find_tool(name)


def run_sql(url: str, statement: str) -> str:
    """Returns the rows, one a line, with | between columns."""
    options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
    command = [postgres_tool("psql"), *options, "--command", statement, url]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Postgres(Service):
    refuses_root = True
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def database_url(self, database: str) -> str:
        return f"postgresql://{SUPERUSER}@{LOOPBACK}:{self.port}/{database}"

    @property
    def url(self) -> str:
        """The superuser's URL for the maintenance database."""
        return self.database_url("postgres")

    @contextmanager
    def database(self) -> Iterator[str]:
        """Yields the URL of an empty database, and drops it afterwards."""
        name = f"test_{uuid.uuid4().hex}"
        run_sql(self.url, f"CREATE DATABASE {name}")
        try:
            yield self.database_url(name)
        finally:
            if self.running:
                run_sql(self.url, f"DROP DATABASE {name} WITH (FORCE)")

    def prepare(self):
        options = ["--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run(
            [postgres_tool("initdb"), *options, f"--username={SUPERUSER}", "data"],
            check=True,
            cwd=self.folder,
            env=self.environment(),
            stdout=subprocess.DEVNULL,
            **self.account,
        )

    def command(self):
        options = [f"--{name}={value}" for name, value in _SETTINGS.items()]
        return [postgres_tool("postgres"), "-D", "data", "-h", LOOPBACK, "-p", self.port, *options]

    def is_ready(self):
        probe = [postgres_tool("pg_isready"), "--quiet", "--dbname", self.url]
        return subprocess.run(probe, check=False).returncode == 0
