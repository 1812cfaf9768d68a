"""sccache with its GitHub Actions back end: a daemon, and compilers that run through it."""

import json
import signal
import subprocess
from pathlib import Path

from harness.service import Service
from harness.tools import find_tool


class Sccache(Service):
    stop_signal = signal.SIGKILL  # It keeps nothing locally.

    def __init__(self, environment: dict[str, str]):
        super().__init__()
        self._job_environment = environment

    def _settings(self) -> dict[str, str]:
        settings = {"SCCACHE_GHA_ENABLED": "true", "SCCACHE_SERVER_PORT": str(self.port)}
        return super().environment() | self._job_environment | settings

    def environment(self):
        return self._settings() | {"SCCACHE_START_SERVER": "1", "SCCACHE_NO_DAEMON": "1"}

    def command(self):
        return [find_tool("sccache")]

    def _call(self, *arguments) -> bytes:
        command = [*self.command(), *arguments]
        return subprocess.run(
            command, env=self._settings(), stdout=subprocess.PIPE, check=True
        ).stdout

    def compile(self, source: Path) -> bytes:
        """Returns the object file."""
        output = source.with_suffix(".o")
        output.unlink(missing_ok=True)
        self._call("gcc", "-c", source, "-o", output)
        return output.read_bytes()

    def statistics(self) -> dict:
        return json.loads(self._call("--show-stats", "--stats-format=json"))["stats"]
