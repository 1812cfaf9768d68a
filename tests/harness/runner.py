"""A folder laid out as a stock runner's, and steps started as the runner starts them."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness.tools import TOOLS_FOLDER, MissingToolError, find_tool
from harness.volume import NAMESPACE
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
        self.externals = folder / "externals"
        self.actions = folder / "_work" / "_actions"
        self.workspace = folder / "_work" / "project" / "project"
        self.temp = folder / "_work" / "_temp"
        self.summary = self.temp / "step_summary"
        self.node = self.externals / "node20" / "bin" / "node"
        self.job_variables = {}
        self.step_variables = {
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_WORKSPACE": str(self.workspace),
            "GITHUB_SERVER_URL": "https://github.com",
        }
        self.action_variables = {
            "ACTIONS_RUNTIME_TOKEN": token,
            "ACTIONS_CACHE_URL": f"{github_url}/",
            "ACTIONS_RESULTS_URL": f"{github_url}/",
            "ACTIONS_CACHE_SERVICE_V2": "True",
        }
        for path in (self.actions, self.workspace, self.temp):
            path.mkdir(parents=True)
        (folder / "run.sh").touch()
        _unpack_externals(self.externals)

    def update_itself(self):
        """As the runner's update.sh does."""
        self.externals.rename(self.folder / "externals.2.330.0")
        _unpack_externals(self.folder / "externals.2.331.0")
        self.externals.symlink_to(self.folder / "externals.2.331.0")

    def install_toolkit(self):
        """Lets actions import the real @actions/cache and @actions/artifact."""
        modules = TOOLS_FOLDER / "node" / "node_modules"
        if not modules.is_dir():
            raise MissingToolError("the Actions toolkit is not installed; run tests/run")
        (self.actions / "node_modules").symlink_to(modules)

    def settings(self) -> dict[str, str]:
        """The .env file as the runner reads it: literally, and the last line for a name wins."""
        if not self.env_file.exists():
            return {}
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

    def run(self, *command, inherits=True, **variables) -> subprocess.CompletedProcess:
        """A `run:` step. `docker exec` passes on none of the runner's own environment."""
        inherited = self.settings() if inherits else {}
        given = inherited | self.job_variables | self.step_variables | variables
        return subprocess.run(
            command,
            env={"PATH": os.environ["PATH"], **given},
            cwd=self.workspace,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )

    def forget_job(self):
        """As the runner does before and after each."""
        self.job_variables = {}
        owner = self.temp.stat()
        shutil.rmtree(self.temp)
        self.temp.mkdir()
        os.chown(self.temp, owner.st_uid, owner.st_gid)

    def start_job(self, *wrapper, **variables) -> subprocess.CompletedProcess:
        self.forget_job()
        return self.run_hook("STARTED", *wrapper, **variables)

    def complete_job(self, *wrapper, **variables) -> subprocess.CompletedProcess:
        """A hook gets none of the job's variables."""
        self.job_variables = {}
        self.summary.write_text("")
        return self.run_hook(
            "COMPLETED", *wrapper, GITHUB_STEP_SUMMARY=str(self.summary), **variables
        )

    def run_hook(self, moment: str, *wrapper, **variables) -> subprocess.CompletedProcess:
        """The runner does not quote a hook's path."""
        hook = self.settings()[f"ACTIONS_RUNNER_HOOK_JOB_{moment}"]
        shell = ("bash", "--noprofile", "--norc", "-e", "-o", "pipefail")
        with self.exporting() as exported:
            return self.run(*wrapper, *shell, *hook.split(), GITHUB_ENV=str(exported), **variables)

    @contextmanager
    def exporting(self):
        """Gives a step's GITHUB_ENV, and keeps the variables that it sets."""
        exported = self.temp / "set_env"
        exported.write_text("")
        exported.chmod(0o666)
        yield exported
        self.job_variables |= dict(line.split("=", 1) for line in exported.read_text().splitlines())
        exported.unlink()

    def run_action(self, entry: Path, **options) -> str:
        """Returns what it printed. The runner's URLs are set last, over anyone else's."""
        with self.exporting() as exported:
            options |= self.action_variables | {"GITHUB_ENV": str(exported)}
            return _output(self.run(self.node, entry, **options))

    def run_action_in_container(self, entry: Path, root: Path, **variables) -> str:
        """Makes `root` a container's: busybox, node's libraries, and the runner's two mounts."""
        libraries = subprocess.check_output(["ldd", find_tool("node")], text=True)
        for library in re.findall(r"/\S+", libraries):
            (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, root / library[1:])
        for name in ("bin", "dev", "proc", "__e", "__w"):
            (root / name).mkdir()
        shutil.copy(find_tool("busybox"), root / "bin" / "sh")

        work = self.folder / "_work"
        enter = (
            'mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev"'
            ' && mount --bind -r "$1" "$0/__e"'
            ' && mount --bind "$2" "$0/__w" && exec "$3" "$0" /__e/node20/bin/node "/__w/$4"'
        )
        # bash, unlike dash, passes on every variable.
        command = (
            *(*NAMESPACE, "bash", "-c", enter),
            *(root, self.externals, work, find_tool("chroot"), entry.relative_to(work)),
        )
        variables |= {"RUNNER_TEMP": "/__w/_temp", "GITHUB_ENV": "/__w/_temp/set_env"}
        with self.exporting():
            return _output(self.run(*command, inherits=False, **variables | self.action_variables))


def _unpack_externals(externals: Path):
    for name in ("node20", "node20_alpine", "node24"):
        (externals / name / "bin").mkdir(parents=True)
        (externals / name / "bin" / "node").symlink_to(find_tool("node"))


def _output(result: subprocess.CompletedProcess) -> str:
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
