"""Runs rows of the benchmark and prints a Markdown table. The status is 1 if a row failed to run.

Seeded entries stay in the work folder for the next run; a million take some GiB. Delete the folder
to get the space back, or after a change to the way that entries are stored.
"""

import argparse
import fcntl
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path

from bench.lab import Lab, say
from bench.rows import GROUPS, SEEDS
from bench.table import Row, failure_line, heading, result_line, run_row
from harness.issuer import Issuer


def _positive(kind):
    def number(text: str):
        if kind(text) <= 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a row, a group or a pattern (all rows)")
    add("--list", action="store_true", help="name the groups and rows")
    add("--seed", nargs="+", choices=SEEDS, help="only prepare these sets of entries")
    add("--seconds", type=_positive(float), default=1, help="length of a timed run (1)")
    add("--rounds", type=_positive(int), help="rounds after the warm-up (3; 1 for heavy rows)")
    add("--threads", type=_positive(int), default=2, help="threads of the load generator (2)")
    add("--perf", action="store_true", help="profile our last round into FOLDER/ROW.perf")
    default_folder = Path(f"/var/tmp/actions-cached-bench-{os.getuid()}")
    add("--folder", type=Path, default=default_folder, help="the work folder (%(default)s)")
    return parser


def _select(parser: argparse.ArgumentParser, patterns: list[str]) -> list[Row]:
    chosen = {}
    for pattern in patterns or ["*"]:
        matches = GROUPS.get(pattern) or [
            row for rows in GROUPS.values() for row in rows if fnmatch(row.name, pattern)
        ]
        if not matches:
            parser.error(f"no row or group matches {pattern}; see --list")
        chosen |= {row.name: row for row in matches}
    return list(chosen.values())


def _print_list():
    for group, rows in GROUPS.items():
        print(group)
        for row in rows:
            print(f"  {row.name:26}{row.work}{' (heavy)' if row.heavy else ''}")


def _run_rows(lab: Lab, rows: list[Row], options: argparse.Namespace) -> int:
    """Prints each line as it is known, so that an interrupted run loses only one row."""
    status = 0
    print(heading(), flush=True)
    for row in rows:
        start = time.monotonic()
        try:
            try:
                line = result_line(run_row(lab, row, options.rounds, options.perf))
            finally:
                lab.clear()
        except Exception:  # The other rows are still worth having.
            traceback.print_exc(limit=-2)
            line, status = failure_line(row), 1
        say(f"{row.name} took {time.monotonic() - start:.0f} s")
        print(line, flush=True)
    return status


def _seed(lab: Lab, names: list[str]) -> int:
    for name in names:
        try:
            lab.seeded(SEEDS[name])
        finally:
            lab.clear()
    return 0


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    if options.list:
        _print_list()
        return 0
    rows = _select(parser, options.rows)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that servers are stopped.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.tempdir = str(folder)  # Every server then writes to the same volume.
    with (folder / "lock").open("w") as lock, Issuer() as issuer:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            parser.error(f"another run is using {folder}")
        lab = Lab(issuer, folder, options.seconds, options.threads)
        return _seed(lab, options.seed) if options.seed else _run_rows(lab, rows, options)


if __name__ == "__main__":
    sys.exit(main())
