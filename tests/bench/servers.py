"""The servers under measurement, and the seeded data that outlives them."""

import os
import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench.meter import Meter
from harness.issuer import Issuer
from harness.postgres import Postgres
from harness.server import Server
from harness.service import LOOPBACK, Service
from harness.tools import find_tool

MANAGEMENT_KEY = "the-management-key-of-a-benchmark"
# Tiny payloads then stand for large ones: each has a file to check, to sweep and to delete.
ALL_IN_FILES = {"DB_PAYLOADS_MAX_SIZE_BYTES": 0}


def _write_certificate(folder: Path) -> tuple[Path, Path]:
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={LOOPBACK}"]
    command = [find_tool("openssl"), *request, "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    key.chmod(0o644)  # The folder is private, and may belong to another user.
    return certificate, key


class Product(Server):
    """Ours. It logs to a file, as any server of the harness does."""

    def __init__(self, issuer: Issuer, *, tls: bool = False, **settings):
        super().__init__(issuer, MANAGEMENT_API_KEY=MANAGEMENT_KEY, **settings)
        self._tls = tls
        if tls:
            certificate, key = _write_certificate(self.folder)
            self.settings |= {"TLS_CERT_FILE": certificate, "TLS_KEY_FILE": key}
            self.url = f"https://{LOOPBACK}:{self.port}"

    def is_ready(self):
        """Asks every millisecond, since the time to start is one of the figures."""
        probe = Service.is_ready if self._tls else Server.is_ready
        for _ in range(1000):
            if probe(self):
                return True
            time.sleep(0.001)
        return False

    def stop(self):
        if self.running:
            os.truncate(self.log_path, 0)  # Millions of lines, which stopping would read.
        return super().stop()


class Nginx(Service):
    refuses_root = True

    def __init__(self, *, tls: bool = False, proxy_to: str | None = None):
        """As a proxy, it takes one request on each connection."""
        super().__init__()
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        shutil.copy(Path(__file__).with_name("nginx.conf"), self.folder)
        listen = f"listen {LOOPBACK}:{self.port} reuseport backlog=4096"
        if tls:
            certificate, key = _write_certificate(self.folder)
            listen += f" ssl; ssl_certificate {certificate}; ssl_certificate_key {key}"
        proxy = (
            f"keepalive_timeout 0; location ~ / {{ proxy_pass {proxy_to};"
            " proxy_set_header Host $http_host; }"
        )
        (self.folder / "listen.conf").write_text(f"{listen};\n{proxy if proxy_to else ''}")

    def command(self):
        return [find_tool("nginx"), "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]

    def kill(self):
        """The workers would outlive a master that was killed."""
        self.stop()

    def is_ready(self):
        """The port opens before the workers exist, and a Meter must find both."""
        return len(Meter(self.process.pid).process_ids) == 3 and super().is_ready()


class LastingPostgres(Postgres):
    """Keeps its data in `home` from one run to the next."""

    def __init__(self, home: Path):
        super().__init__()
        home.mkdir(mode=0o700, exist_ok=True)
        os.chown(home, self.folder.stat().st_uid, self.folder.stat().st_gid)
        (self.folder / "data").symlink_to(home)

    def prepare(self):
        if not (self.folder / "data" / "PG_VERSION").exists():
            super().prepare()


@dataclass(frozen=True)
class Seed:
    """Entries with tiny payloads, saved once and kept in the work folder under `name`."""

    name: str
    entries: int
    prefix: str
    postgres: bool = False

    @property
    def key(self) -> str:
        return self.prefix + "{entry}"
