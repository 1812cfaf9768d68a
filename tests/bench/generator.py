"""The load generator's two jobs, as Python calls."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from harness.service import LOOPBACK
from harness.tools import server_binary

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB

# A run with a count ends by that count; this only stops one that crawls.
_LONGEST_RUN_SECONDS = 300

# Options of load-generator by name, and under "do" its first argument.
Work = Mapping[str, object]


def _program() -> Path:
    return server_binary().with_name("load-generator")


def _arguments(options: Work) -> Iterator[str]:
    for name, value in options.items():
        for item in value if isinstance(value, tuple) else (value,):
            yield f"--{name}" if item is True else f"--{name}={item}"


def generate(url: str, token: str, work: Work) -> dict:
    """Runs the work to its end and returns the report."""
    options = {"milliseconds": _LONGEST_RUN_SECONDS * 1000, **work}
    result = subprocess.run(
        [_program(), options.pop("do"), f"{url}/", *_arguments(options)],
        env={"ACTIONS_RUNTIME_TOKEN": token},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=2 * _LONGEST_RUN_SECONDS,
        check=False,
    )
    if result.returncode != 0:
        raise RuntimeError(result.stderr.strip() or f"load-generator: status {result.returncode}")
    report = json.loads(result.stdout)
    if "milliseconds" not in work and report["operations"] != work["count"]:
        raise RuntimeError(f"only {report['operations']} of {work['count']} operations ran in time")
    return report


class Front:
    """Delays each request to a loopback port, and holds each connection to a speed."""

    def __init__(self, process: subprocess.Popen):
        self._process = process
        self.url = f"http://{LOOPBACK}:{int(process.stdout.readline())}"

    def bytes_to_clients(self) -> int:
        print(file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


@contextmanager
def front_before(port: int, delay_ms: int = 20, bytes_a_second: int = 50 * MIB) -> Iterator[Front]:
    command = [_program(), "front", str(port), str(delay_ms), str(bytes_a_second)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield Front(process)
