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

from harness.fake_gcs import FakeGcs
from harness.minio import Minio
from harness.postgres import Postgres
from harness.tools import IN_CI, MissingToolError
from harness.valkey import Valkey


def _start_postgres(stack: ExitStack) -> dict[str, str]:
    return {"TEST_POSTGRES_URL": stack.enter_context(Postgres()).url}


def _start_valkey(stack: ExitStack) -> dict[str, str]:
    return {"TEST_VALKEY_URL": stack.enter_context(Valkey()).url}


def _start_minio(stack: ExitStack) -> dict[str, str]:
    minio = stack.enter_context(Minio())
    return {
        "TEST_S3_ENDPOINT": minio.url,
        "TEST_S3_BUCKET": minio.bucket().name,
        "TEST_S3_REGION": minio.region,
        "TEST_S3_ACCESS_KEY_ID": minio.key.id,
        "TEST_S3_SECRET_ACCESS_KEY": minio.key.secret,
    }


def _start_fake_gcs(stack: ExitStack) -> dict[str, str]:
    fake = stack.enter_context(FakeGcs())
    return {"TEST_GCS_ENDPOINT": fake.url, "TEST_GCS_BUCKET": fake.bucket().name}


SERVICES = {
    "postgres": _start_postgres,
    "valkey": _start_valkey,
    "s3": _start_minio,
    "gcs": _start_fake_gcs,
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
