"""Rows for harder conditions: a busy or cold disk, a distant client, a crowded server."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.generator import KIB, MIB, Work, front_before
from bench.lab import Lab, Sample
from bench.servers import Product
from bench.sides import Side, saving, server_and_dialect, timed
from bench.table import Row
from harness.tokens import READ_WRITE, numeric_id

RATE, THROUGHPUT = "operations_a_second", "mebibytes_a_second"

_TEN_GIGABITS = 1_250_000_000
_USUAL_CROWD = 30
_ENTRIES_IN_A_CROWD = 30_000

_MEMORY_BYTES = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_SAVE_LARGE = {"do": "save", "size": _MEMORY_BYTES // 6, "entries": 8, "count": 8, "jobs": 8}
_RESTORE = {"do": "restore", "size": 190 * MIB + 777, "entries": 6, "count": 6, "jobs": 6}
_SMALL_TRIPS = {"do": "round-trip", "key": "{unique}", "size": 37 * KIB, "jobs": 32}
_LARGE_TRIP = {"do": "round-trip", "size": 300 * MIB, "count": 1}


def _saving_to_disk(nginx: bool) -> Side:
    """The time runs until the last byte is on the disk."""

    def take(lab: Lab) -> Sample:
        server, dialect = server_and_dialect(lab, nginx)
        with lab.disposable(server):
            sample = lab.measure(server, _SAVE_LARGE | dialect)
            syncing_seconds = timed(os.sync)["milliseconds"] / 1000
        mebibytes = _SAVE_LARGE["size"] * _SAVE_LARGE["count"] / MIB
        return sample | {THROUGHPUT: mebibytes / (mebibytes / sample[THROUGHPUT] + syncing_seconds)}

    return take


def _drop_from_page_cache(folder: Path):
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _restoring_from_disk(nginx: bool) -> Side:
    def take(lab: Lab) -> Sample:
        server, dialect = server_and_dialect(lab, nginx)
        with lab.disposable(server):
            lab.generate(server.url, saving(_RESTORE) | dialect)
            _drop_from_page_cache(server.folder)
            return lab.measure(server, _RESTORE | dialect)

    return take


def _distant(name: str, work: str, figure: str, load: Work, delay_ms: int) -> Row:
    def side(nginx: bool) -> Side:
        def take(lab: Lab) -> Sample:
            server, dialect = server_and_dialect(lab, nginx)
            with lab.disposable(server), front_before(server.port, delay_ms, _TEN_GIGABITS) as link:
                return lab.watch(server, lambda: lab.generate(link.url, load | dialect))

        return take

    both = side(nginx=False), side(nginx=True)
    return Row(f"{name}-{delay_ms}ms", f"{work}, {delay_ms} ms away", figure, *both)


@contextmanager
def _crowded_server(lab: Lab, crowd: int) -> Iterator[tuple[Product, str]]:
    """So many repositories, refs, budgets and retention rules. The token is the last one's."""
    repositories = [f"octo-org/crowd-{number}" for number in range(crowd)]
    rules = {
        "repositories": [{"match": numeric_id(name), "budget": "50GiB"} for name in repositories],
        "retention": [{"prefix": f"{name}-", "unused-for": "3d"} for name in repositories],
    }
    server = Product(lab.issuer)
    server.settings["RULES_FILE"] = server.folder / "rules.yaml"
    server.settings["RULES_FILE"].write_text(json.dumps(rules))
    each = _ENTRIES_IN_A_CROWD // crowd
    with lab.disposable(server):
        for number, name in enumerate(repositories):
            scopes = {f"refs/pull/{number}/merge": READ_WRITE}
            token = lab.issuer.token(repository=name, scopes=scopes)
            saves = {"do": "save", "key": "{entry}", "entries": each, "count": each, "jobs": 16}
            lab.generate(server.url, saves, token)
        yield server, token


def _crowded(name: str, work: str, load: Work) -> Row:
    def side(crowd: int) -> Side:
        def take(lab: Lab) -> Sample:
            server, token = lab.keep(crowd, lambda: _crowded_server(lab, crowd))
            return lab.measure(server, load, token)

        return take

    many = 10 * _USUAL_CROWD
    title = f"{work} among {many} repositories, refs, budgets and retention rules"
    return Row(name, title, RATE, side(many), side(_USUAL_CROWD), f"among {_USUAL_CROWD}")


ROWS = [
    Row(
        "save-to-disk",
        "8 saves at once that are a third more than memory, until they are on the disk",
        THROUGHPUT,
        _saving_to_disk(nginx=False),
        _saving_to_disk(nginx=True),
        heavy=True,
    ),
    Row(
        "restore-from-disk",
        "6 restores of 190 MiB at once from a cold disk",
        THROUGHPUT,
        _restoring_from_disk(nginx=False),
        _restoring_from_disk(nginx=True),
    ),
    *(
        _distant(*details, delay_ms)
        for details in (
            ("small", "37 KiB saved then restored, 32 at once", RATE, _SMALL_TRIPS),
            ("large", "300 MiB saved then restored", THROUGHPUT, _LARGE_TRIP),
        )
        for delay_ms in (1, 20)
    ),
    _crowded(
        "crowd-lookups", "Hits", {"do": "lookup", "key": "{entry}", "entries": 100, "jobs": 64}
    ),
    _crowded("crowd-saves", "37 KiB saved then restored", _SMALL_TRIPS),
]
