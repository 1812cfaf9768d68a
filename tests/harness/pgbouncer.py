"""PgBouncer in transaction mode, in front of every database of one Postgres."""

import signal

from harness.postgres import SUPERUSER, Postgres
from harness.service import LOOPBACK, Service
from harness.tools import find_tool


class PgBouncer(Service):
    refuses_root = True
    stop_signal = signal.SIGKILL  # Newer releases wait for their clients after SIGTERM.

    def __init__(self, postgres: Postgres, pool_size: int = 4):
        super().__init__()
        self._postgres = postgres
        self._pool_size = pool_size

    def pooled(self, database_url: str) -> str:
        """The URL that reaches the same database through the pooler."""
        return database_url.replace(f":{self._postgres.port}/", f":{self.port}/")

    def prepare(self):
        lines = [
            "[databases]",
            f"* = host={LOOPBACK} port={self._postgres.port} user={SUPERUSER}",
            "[pgbouncer]",
            f"listen_addr = {LOOPBACK}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = any",
            "pool_mode = transaction",
            f"default_pool_size = {self._pool_size}",
            "max_client_conn = 500",
        ]
        configuration = self.folder / "pgbouncer.ini"
        configuration.write_text("\n".join(lines) + "\n")
        configuration.chmod(0o644)

    def command(self):
        return [find_tool("pgbouncer"), "pgbouncer.ini"]
