"""A folder laid out as a stock runner's, and steps started as the runner starts them."""

import json
import os
import re
import subprocess
from pathlib import Path

from harness.tools import TOOLS_FOLDER, MissingToolError, find_tool
from harness.waiting import PATIENCE_SECONDS


def snapshot(folder: Path) -> dict:
    """Everything under a folder: names, modes, owners and bytes."""
    return {
        path.relative_to(folder): (
            path.lstat().st_mode,
            path.lstat().st_uid,
            path.read_bytes() if path.is_file() and not path.is_symlink() else None,
        )
        for path in folder.rglob("*")
    }


class Runner:
    """`github_url` is what the runner tells actions that GitHub's cache and Results are at."""

    def __init__(self, folder: Path, github_url: str, token: str):
        self.folder = folder
        self.env_file = folder / ".env"
        self.actions = folder / "_work" / "_actions"
        self.workspace = folder / "_work" / "project" / "project"
        self.node = folder / "externals" / "node20" / "bin" / "node"
        self.step_variables = {
            "RUNNER_TEMP": str(folder / "_work" / "_temp"),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_SERVER_URL": "https://github.com",
        }
        self.action_variables = {
            "ACTIONS_RUNTIME_TOKEN": token,
            "ACTIONS_CACHE_URL": f"{github_url}/",
            "ACTIONS_RESULTS_URL": f"{github_url}/",
            "ACTIONS_CACHE_SERVICE_V2": "True",
        }
        for path in (self.actions, self.workspace, self.node.parent, folder / "_work" / "_temp"):
            path.mkdir(parents=True)
        (folder / "run.sh").touch()
        self.node.symlink_to(find_tool("node"))

    def install_toolkit(self):
        """Lets actions import the real @actions/cache and @actions/artifact."""
        modules = TOOLS_FOLDER / "node" / "node_modules"
        if not modules.is_dir():
            raise MissingToolError("the Actions toolkit is not installed; run tests/run")
        (self.actions / "node_modules").symlink_to(modules)

    def settings(self) -> dict[str, str]:
        """The .env file as the runner reads it: literally, and the last line for a name wins."""
        text = self.env_file.read_bytes().decode("utf-8-sig", errors="surrogateescape")
        assignments = dict(re.findall(r"(?:^|(?<=[\r\n]))([^=\r\n]+)=([^\r\n]*)", text))
        return {name: value for name, value in assignments.items() if value}

    def download_action(self, name: str, source: str, entry: str = "dist/index.mjs") -> Path:
        """Returns the entry file."""
        folder = self.actions / name / "v1"
        (folder / entry).parent.mkdir(parents=True)
        (folder / entry).write_bytes(source.encode())
        (folder / "action.yml").write_text(f"runs:\n  using: node20\n  main: {json.dumps(entry)}\n")
        return folder / entry

    def run(self, *command, in_container=False, **variables) -> subprocess.CompletedProcess:
        """A `run:` step. `docker exec` passes on none of the runner's own environment."""
        inherited = {} if in_container else self.settings()
        return subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], **inherited, **self.step_variables, **variables},
            cwd=self.workspace,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    def start_job(self) -> subprocess.CompletedProcess:
        hook = self.settings()["ACTIONS_RUNNER_HOOK_JOB_STARTED"]
        return self.run("bash", "--noprofile", "--norc", "-e", "-o", "pipefail", hook)

    def run_action(self, entry: Path, **options) -> str:
        """Returns what it printed. The runner's URLs are set last, over anyone else's."""
        result = self.run(self.node, entry, **options | self.action_variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout
