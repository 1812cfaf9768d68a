"""GitHub's own @actions/cache and @actions/artifact, through tests/clients/toolkit.js."""

import json
import subprocess
from pathlib import Path

from harness.tools import PROJECT_ROOT, MissingToolError, find_tool

CLIENTS_FOLDER = PROJECT_ROOT / "tests" / "clients"
_FILE_NAME = "payload.bin"


class Toolkit:
    """One job with a workspace of its own, which caches a single file.

    The toolkit turns most failures into log lines, so `output` holds those of the last call.
    """

    def __init__(self, environment: dict[str, str], workspace: Path):
        if not (CLIENTS_FOLDER / "node_modules").exists():
            raise MissingToolError("the Actions toolkit is not installed; see tests/install")
        self.environment = environment | {
            "GITHUB_WORKSPACE": str(workspace),
            "RUNNER_TEMP": str(workspace),
        }
        self.output = ""
        self._file = workspace / _FILE_NAME

    def _call(self, *arguments: str):
        result = subprocess.run(
            [find_tool("node"), CLIENTS_FOLDER / "toolkit.js", *arguments],
            env=self.environment,
            cwd=self._file.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        self.output = result.stdout
        print(self.output)
        assert result.returncode == 0, self.output
        return json.loads(self.output.splitlines()[-1])

    @property
    def complained(self) -> bool:
        return "::warning::" in self.output or "::error::" in self.output

    def save(self, key: str, payload: bytes) -> bool:
        """Returns whether the toolkit reported a new entry."""
        self._file.write_bytes(payload)
        return self._call("save", key, _FILE_NAME) != -1

    def restore(self, *keys: str) -> tuple[str, bytes] | None:
        """Returns the matched key and the restored bytes."""
        self._file.unlink(missing_ok=True)
        matched_key = self._call("restore", _FILE_NAME, *keys)
        return (matched_key, self._file.read_bytes()) if matched_key else None

    def upload_artifact(self, name: str, payload: bytes) -> dict:
        self._file.write_bytes(payload)
        return self._call("upload-artifact", name, _FILE_NAME)
