"""Runs a command, such as ctest, while the services that module tests need are up.

    python -m harness.with_services [--only NAME]... [--s3 NAME] COMMAND [ARGUMENT]...

Each service tells the command where it is in TEST_* variables. One that is not installed sets
none, so its tests skip; under CI=true that is an error.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from harness.azure_front import AzureFront
from harness.azurite import Azurite
from harness.cloud_identity import CloudIdentity
from harness.fake_gcs import FakeGcs
from harness.minio import Minio
from harness.postgres import Postgres
from harness.s3_services import Garage, SeaweedFs
from harness.tools import IN_CI, MissingToolError
from harness.valkey import Valkey


def _start_postgres(stack: ExitStack) -> dict[str, str]:
    return {"TEST_POSTGRES_URL": stack.enter_context(Postgres()).url}


def _start_valkey(stack: ExitStack) -> dict[str, str]:
    return {"TEST_VALKEY_URL": stack.enter_context(Valkey()).url}


def _start_s3(stack: ExitStack, kind=Minio) -> dict[str, str]:
    service = stack.enter_context(kind())
    return {
        "TEST_S3_SERVICE": service.name,
        "TEST_S3_ENDPOINT": service.url,
        "TEST_S3_BUCKET": service.bucket().name,
        "TEST_S3_REGION": service.region,
        "TEST_S3_ACCESS_KEY_ID": service.key.id,
        "TEST_S3_SECRET_ACCESS_KEY": service.key.secret,
    }


def _start_fake_gcs(stack: ExitStack) -> dict[str, str]:
    fake = stack.enter_context(FakeGcs())
    return {"TEST_GCS_ENDPOINT": fake.url, "TEST_GCS_BUCKET": fake.bucket().name}


def _start_azurite(stack: ExitStack) -> dict[str, str]:
    """Behind its front, since Azurite cannot copy."""
    container = stack.enter_context(Azurite()).bucket()
    identity = CloudIdentity(Path(stack.enter_context(tempfile.TemporaryDirectory())))
    front = stack.enter_context(AzureFront(container, stack.enter_context(identity)))
    return {
        "TEST_AZBLOB_CONNECTION_STRING": container.connection_string(front.url),
        "TEST_AZBLOB_CONTAINER": container.name,
    }


S3_SERVICES = {"minio": Minio, "garage": Garage, "seaweedfs": SeaweedFs}
SERVICES = {
    "postgres": _start_postgres,
    "valkey": _start_valkey,
    "s3": _start_s3,
    "gcs": _start_fake_gcs,
    "azure": _start_azurite,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", action="append", choices=SERVICES, help="start just this service")
    parser.add_argument("--s3", choices=S3_SERVICES, default="minio", help="what stands for S3")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    if not arguments.command:
        parser.error("name a command to run")

    # Unwind on SIGTERM too, so that no service outlives us.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    environment = dict(os.environ)
    services = SERVICES | {"s3": partial(_start_s3, kind=S3_SERVICES[arguments.s3])}
    with ExitStack() as stack:
        for name in arguments.only or SERVICES:
            try:
                environment |= services[name](stack)
            except MissingToolError as error:
                if IN_CI:
                    raise
                print(f"Skipping the tests that need {name}: {error}", file=sys.stderr)
        return subprocess.run(arguments.command, env=environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
