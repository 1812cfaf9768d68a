"""Runs a command, such as ctest, while the services that module tests need are up.

    python -m harness.with_services [--only NAME]... COMMAND [ARGUMENT]...

Each service tells the command where it is in TEST_* variables. One that is not installed sets
none, so its tests skip; under CI=true that is an error.
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

from harness.postgres import Postgres
from harness.tools import IN_CI, MissingToolError
from harness.valkey import Valkey


def _start_postgres(stack: ExitStack) -> dict[str, str]:
    return {"TEST_POSTGRES_URL": stack.enter_context(Postgres()).url}


def _start_valkey(stack: ExitStack) -> dict[str, str]:
    return {"TEST_VALKEY_URL": stack.enter_context(Valkey()).url}


SERVICES = {
    "postgres": _start_postgres,
    "valkey": _start_valkey,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", choices=SERVICES, help="start just this service")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name a command to run")

    # Unwind on SIGTERM too, so that no service outlives us.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    environment = dict(os.environ)
    with ExitStack() as stack:
        for name in arguments.only or SERVICES:
            try:
                environment |= SERVICES[name](stack)
            except MissingToolError as error:
                if IN_CI:
                    raise
                print(f"Skipping the tests that need {name}: {error}", file=sys.stderr)
        return subprocess.run(arguments.command, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
