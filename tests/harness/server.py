"""The real binary. Every address that it could call out to is on loopback."""

import os
import re
import subprocess
from pathlib import Path

from harness.client import PROTOCOLS, CacheClient
from harness.issuer import Issuer
from harness.service import LOOPBACK, ReservedPort, Service
from harness.tools import server_binary
from harness.waiting import PATIENCE_SECONDS, wait_until
from harness.web import request

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
_PAYLOAD_FILE = re.compile(r"/[0-9a-f]{32}([./]merged|\.part|/parts/[^/]+)$")
_INHERITED_VARIABLES = re.compile(r"\w+SAN_OPTIONS|LD_LIBRARY_PATH")


def _as_written(name: str, value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    # A small size with no unit is refused as a mistake.
    return f"{value}B" if name.endswith("_BYTES") and isinstance(value, int) else str(value)


class Server(Service):
    """Keyword arguments are settings; None unsets one. `settings` may change between starts.

    Stopping fails unless the server exits with status 0 and no sanitizer has complained.
    """

    def __init__(self, issuer: Issuer, **settings):
        super().__init__()
        self.issuer = issuer
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.launcher: list = []  # A command that sets something up, then execs the binary.
        self._closed_port = ReservedPort()
        nowhere = f"{LOOPBACK}:{self._closed_port.number}"
        self.settings = {
            "HOST": LOOPBACK,
            "PORT": self.port,
            "DATA_DIR": self.folder / "data",
            "ALLOWED_REPOSITORIES": "*",
            "ACTIONS_TOKEN_ISSUER": issuer.name,
            "GITHUB_API_URL": issuer.api.url_for(self.port),
            "DEFAULT_ACTIONS_RESULTS_URL": f"http://{nowhere}",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{nowhere}",
            "AWS_ENDPOINT_URL": f"http://{nowhere}",
            "AWS_ENDPOINT_URL_STS": f"http://{nowhere}",
            "GCE_METADATA_HOST": nowhere,
            "AZURE_AUTHORITY_HOST": f"http://{nowhere}",
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": f"http://{nowhere}",
            **settings,
        }

    @property
    def data_folder(self) -> Path:
        return Path(self.settings["DATA_DIR"])

    @property
    def storage_folder(self) -> Path:
        return Path(self.settings.get("STORAGE_FILESYSTEM_PATH") or self.data_folder / "storage")

    def stored_files(self, text: str = "") -> list[Path]:
        """The payloads' files that have the text in their names: "merged", "part" or a location."""
        # os.walk passes over folders that the server deletes meanwhile.
        files = (
            Path(folder, name)
            for folder, _, names in os.walk(self.storage_folder)
            for name in names
        )
        names = ((file, _PAYLOAD_FILE.search(str(file))) for file in files)
        return [file for file, name in names if name and text in name[0]]

    def client(self, protocol: str = "v2", token: str | None = None, **claims) -> CacheClient:
        """A client of one of PROTOCOLS. Without a token it is a new job (see job_claims)."""
        return PROTOCOLS[protocol](self.url, token or self.issuer.token(**claims))

    def run(self, *arguments, **settings) -> subprocess.CompletedProcess:
        """Runs the binary to its end with this server's settings, as on the server's host."""
        result = subprocess.run(
            [server_binary(), *map(str, arguments)],
            env=self.environment(**settings),
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert not _SANITIZER_REPORT.search(result.stderr), result.stderr
        return result

    def metrics(self) -> dict[str, float]:
        """Each series by its name and labels, as /metrics spells them."""
        lines = request("GET", f"{self.url}/metrics").expect(200).text.splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if line and not line.startswith("#"))
        return {series: float(value) for series, value in samples}

    def wait_for_log(self, *texts: str) -> str:
        """Returns the first log line that holds all of the texts."""

        def matching_line():
            lines = self.log().splitlines()
            return next((line for line in lines if all(text in line for text in texts)), None)

        return wait_until(matching_line, f"a log line with {texts}")

    def command(self):
        return [*self.launcher, server_binary()]

    def environment(self, **overrides):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if _INHERITED_VARIABLES.fullmatch(name)
        }
        settings = {
            name: _as_written(name, value)
            for name, value in (self.settings | overrides).items()
            if value is not None
        }
        return super().environment() | inherited | settings

    def is_ready(self):
        try:
            return request("GET", f"{self.url}/health").status == 200
        except OSError:
            return False

    def stop(self):
        status = super().stop()
        if status is not None:
            log = self.log()
            assert status == 0, f"the server exited with status {status}:\n{log[-20000:]}"
            assert not _SANITIZER_REPORT.search(log), log[-20000:]
        return status

    def close(self):
        self._closed_port.close()
        super().close()
