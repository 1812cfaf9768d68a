"""Rows for the real clients. Each time is end to end, so most of it is the client's own: starting,
packing and compiling. The server's part shows in its CPU time."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from bench.generator import KIB, MIB
from bench.lab import Lab, Sample
from bench.servers import Product
from bench.sides import Side, timed
from bench.table import Row
from harness.buildkit import BuildKit
from harness.job import job_environment
from harness.payloads import make_payload
from harness.sccache import Sccache
from harness.toolkit import Toolkit
from harness.waiting import wait_until

_SIZES = {"small": (64 * KIB, "64 KiB"), "large": (256 * MIB, "256 MiB")}
_SOURCES = 30

# Takes a job's environment, an empty folder and a payload.
Client = Callable[[dict[str, str], Path, bytes], None]


def _toolkit(environment: dict[str, str], folder: Path, payload: bytes):
    toolkit = Toolkit(environment, folder)
    with redirect_stdout(io.StringIO()):  # The table goes there.
        is_right = toolkit.save("key", payload) and toolkit.restore("key") == ("key", payload)
    if not is_right:
        raise RuntimeError(f"the toolkit did not restore what it saved: {toolkit.output}")


def _buildkit(environment: dict[str, str], _folder: Path, payload: bytes):
    buildkit = BuildKit(environment)
    if not buildkit.save("key", payload) or buildkit.load("key") != payload:
        raise RuntimeError("BuildKit's client did not restore what it saved")


def _sccache(environment: dict[str, str], folder: Path, _payload: bytes):
    sources = [folder / f"{number}.c" for number in range(_SOURCES)]
    for source in sources:
        source.write_text(f"int number(void) {{ return {source.stem}; }}\n")
    with Sccache(environment) as sccache:
        compiled = [sccache.compile(source) for source in sources]
        wait_until(lambda: sccache.statistics()["cache_writes"] == _SOURCES, "sccache to write")
        restored = [sccache.compile(source) for source in sources]
        hits = sccache.statistics()["cache_hits"]["counts"]
    if restored != compiled or hits != {"C/C++": _SOURCES}:
        raise RuntimeError(f"sccache did not restore what it saved: its hits are {hits}")


def _job(client: Client, protocol: str, size: int) -> Side:
    def take(lab: Lab) -> Sample:
        payload = make_payload(size)
        with lab.disposable(Product(lab.issuer)) as server:
            lab.generate(server.url, {"do": "round-trip", "count": 1})  # It pays for the start.
            environment = job_environment(f"{server.url}/", lab.main_token, protocol)
            folder = server.folder / "workspace"
            folder.mkdir()
            return lab.watch(server, lambda: timed(lambda: client(environment, folder, payload)))

    return take


def _round_trips(name: str, title: str, client: Client, protocol: str) -> list[Row]:
    return [
        Row(
            f"{name}-{size_name}",
            f"{title}: {size_text} saved then restored",
            "milliseconds",
            _job(client, protocol, size),
        )
        for size_name, (size, size_text) in _SIZES.items()
    ]


ROWS = [
    *_round_trips("toolkit-v1", "The actions/cache toolkit in v1", _toolkit, "v1"),
    *_round_trips("toolkit-v2", "The actions/cache toolkit in v2", _toolkit, "v2"),
    *_round_trips("buildkit", "BuildKit's client", _buildkit, "v2"),
    Row(
        "sccache-build",
        f"sccache: {_SOURCES} small files compiled, then compiled again from the cache",
        "milliseconds",
        _job(_sccache, "v2", 0),
    ),
]
