"""Runs calls at the same moment."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def together(action: Callable, arguments: Iterable) -> list:
    """Calls `action` on each argument, on threads released at once. Results keep their order."""
    arguments = list(arguments)
    starting_line = threading.Barrier(len(arguments))

    def run(argument):
        starting_line.wait()
        return action(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(run, arguments))
