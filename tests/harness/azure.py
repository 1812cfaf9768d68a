"""Azure's own @azure/storage-blob, through tests/clients/azure.js."""

import subprocess

from harness.toolkit import CLIENTS_FOLDER
from harness.tools import MissingToolError, find_tool


def call_azure_sdk(call: str, url: str, *arguments, payload: bytes = b"") -> bytes:
    if not (CLIENTS_FOLDER / "node_modules").exists():
        raise MissingToolError("Azure's SDK is not installed; see tests/install")
    command = [find_tool("node"), CLIENTS_FOLDER / "azure.js", call, url, *map(str, arguments)]
    result = subprocess.run(command, env={}, input=payload, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()[:4000]
    return result.stdout
