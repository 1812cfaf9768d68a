"""BuildKit's cache client, through the program in tests/clients/buildkit."""

import subprocess

from harness.tools import find_tool

# BuildKit sends this version with every key.
BUILDKIT_VERSION = "693bb7016429d80366022f036f84856888c9f13e00145f5f6f4dce303a38d6f2"
_MISS, _EXISTS = 3, 4


class BuildKit:
    """One job. Any error that would fail a build fails the test."""

    def __init__(self, environment: dict[str, str]):
        self._program = find_tool("buildkit-cache-client")
        self._environment = environment

    def _call(self, *arguments: str, payload: bytes = b"", tolerate: int = 0) -> bytes | None:
        result = subprocess.run(
            [self._program, *arguments],
            env=self._environment,
            input=payload,
            capture_output=True,
            check=False,
        )
        assert result.returncode in (0, tolerate), (result.returncode, result.stderr)
        return result.stdout if result.returncode == 0 else None

    def save(self, key: str, payload: bytes) -> bool:
        """Returns False if the key already exists."""
        return self._call("save", key, payload=payload, tolerate=_EXISTS) is not None

    def load(self, *keys: str) -> bytes | None:
        return self._call("load", *keys, tolerate=_MISS)

    def read(self, key: str, stretches: list[tuple[int, int]]) -> bytes:
        """Reads each (offset, size) in turn, and returns them joined."""
        return self._call("read", key, *(f"{offset}:{size}" for offset, size in stretches))

    def append(self, key: str, line: str):
        """Adds a line to a mutable entry, whose newest form matches `key#`."""
        self._call("append", key, line)
