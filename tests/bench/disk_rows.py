"""Rows for what saves cost the disk."""

import re
from pathlib import Path

from bench.generator import KIB, MIB, Work
from bench.lab import Lab, Sample
from bench.meter import Meter
from bench.servers import Product
from bench.sides import Side
from bench.table import Row

_WRITTEN = "bytes_written_a_byte"
_SMALL_ENTRIES = 10_000
_MERGES_BEGIN_SECONDS = 3.5

# The last block is short, as a real archive's is.
_LARGE = {"do": "save", "count": 1, "size": 500 * MIB + 12345}


def _bytes_written(server: Product) -> int:
    counters = Path(f"/proc/{server.process.pid}/io").read_text()
    return int(re.search(r"^write_bytes: (\d+)", counters, re.MULTILINE)[1])


def _writing(work: Work) -> Side:
    """All that the server sends to the disk, with the database and any Merge."""

    def take(lab: Lab) -> Sample:
        with lab.disposable(Product(lab.issuer)) as server:
            before = _bytes_written(server)
            lab.generate(server.url, work)
            Meter(server.process.pid).settle(quiet_seconds=_MERGES_BEGIN_SECONDS)
            written = _bytes_written(server) - before
        if written < work["size"]:
            raise RuntimeError("the kernel does not count writes to the work folder's filesystem")
        return {_WRITTEN: written / work["size"]}

    return take


def _keeping_small_entries(lab: Lab) -> Sample:
    """Measured after a clean stop, which empties SQLite's log."""
    saves = {"do": "save", "key": "{entry}", "size": 2 * KIB, "jobs": 32}
    with Product(lab.issuer) as server:
        lab.generate(server.url, saves | {"entries": _SMALL_ENTRIES, "count": _SMALL_ENTRIES})
        server.stop()
        sizes = [item.stat().st_blocks * 512 for item in server.data_folder.rglob("*")]
    return {"kibibytes": sum(sizes) / KIB / _SMALL_ENTRIES, "inodes": len(sizes) / _SMALL_ENTRIES}


def _written(name: str, client: str, shape: Work) -> Row:
    work = f"Bytes written to disk for each byte saved: {client}"
    return Row(name, work, _WRITTEN, _writing(_LARGE | shape), ceilings={_WRITTEN: 1.1}, heavy=True)


ROWS = [
    _written("written-buildkit", "BuildKit's blocks", {"block": MIB}),
    _written("written-toolkit", "the toolkit's parallel blocks", {"block": 64 * MIB, "streams": 8}),
    _written("written-v1", "v1's ranges", {"protocol": "v1", "block": 32 * MIB, "streams": 4}),
    Row(
        "small-disk",
        "Disk for an entry of 2 KiB, with its rows",
        "kibibytes",
        _keeping_small_entries,
        ceilings={"kibibytes": 5, "inodes": 0.01},
        heavy=True,
    ),
]
