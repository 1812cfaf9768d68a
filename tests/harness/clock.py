"""Runs a server on a false clock, through libfaketime. Postgres keeps the true time."""

import os
from pathlib import Path

from harness.server import Server
from harness.tools import MissingToolError


def set_clock(server: Server, *, ahead_seconds: int = 0, speed: int = 1):
    """Takes effect when the server next starts. `speed` also shortens its waits."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)
    if library is None:
        raise MissingToolError("libfaketime is not installed; see tests/install")
    server.settings |= {
        "LD_PRELOAD": library,
        "FAKETIME": f"+{ahead_seconds} x{speed}",
        # Shifting only the wall clock would end every timed wait at once.
        "FAKETIME_DONT_FAKE_MONOTONIC": 0,
        "NO_FAKE_STAT": 1,
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
    }


def let_time_pass(server: Server, seconds_since_start: int):
    """Restarts the server this far ahead of the true time."""
    server.stop()
    set_clock(server, ahead_seconds=seconds_since_start)
    server.start()
