"""Finds the programs that tests need, where tests/run installs them or on PATH."""

import os
import shutil
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[2]
TOOLS_FOLDER = Path(os.environ.get("TEST_TOOLS_DIR") or PROJECT_ROOT / ".tools").resolve()
IN_CI = os.environ.get("CI") == "true"


class MissingToolError(Exception):
    """A program is not installed. pytest reports a skip, or under CI=true a failure."""


def find_tool(*names: str) -> Path:
    """Returns the first of these programs that is installed. Our pinned copies win over PATH."""
    folders = [TOOLS_FOLDER / "bin", *os.get_exec_path(), "/usr/sbin"]
    for name in names:
        if found := shutil.which(name, path=os.pathsep.join(map(str, folders))):
            return Path(found)
    raise MissingToolError(f"{' or '.join(names)} is not installed; see the output of tests/run")


def server_binary() -> Path:
    """The build under test."""
    path = os.environ.get("ACTIONS_CACHED_BINARY") or PROJECT_ROOT / "build" / "actions-cached"
    return Path(path).resolve()
