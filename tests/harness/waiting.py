"""Polling, so that no test sleeps and hopes."""

import time
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE_SECONDS = 60


def wait_until(
    condition: Callable[[], Value], description: str, timeout: float = PATIENCE_SECONDS
) -> Value:
    """Returns the first true value of `condition`. `description` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up after {timeout} s waiting for {description}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
