"""Runs the set-ups side by side under faults, prints the counts, and fails on any violation."""

import argparse
import random
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import repeat
from pathlib import Path

from chaos.audit import audit
from chaos.faults import inflict_faults
from chaos.flood import settle_bystander
from chaos.jobs import ACTIONS_JOB_COUNT, ActionsJob
from chaos.ledger import VIOLATIONS, Ledger
from chaos.sites import SITES, Site
from chaos.tool_jobs import TOOL_JOB_COUNT, ToolJob
from harness.tools import IN_CI, MissingToolError

SHOWN_VIOLATIONS = 20


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    parser.add_argument(
        "--seconds",
        type=float,
        default=30,
        help="how long faults go on; each happens at least once (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        type=int,
        default=1,
        help="fixes the faults and each job's choices, but not their timing (default: %(default)s)",
    )
    parser.add_argument("--only", choices=SITES, nargs="+", help="run only these set-ups")
    return parser.parse_args()


def keep_logs(site: Site, ledger: Ledger):
    if ledger.violations:
        folder = Path(tempfile.mkdtemp(prefix="actions-cached-chaos-"))
        for number, replica in enumerate(site.replicas, 1):
            shutil.copy(replica.log_path, folder / f"replica-{number}.log")
        print(f"The logs of a failing set-up are in {folder}", flush=True)


@contextmanager
def running_jobs(site: Site, ledger: Ledger, seed: int) -> Iterator[None]:
    kinds = [ActionsJob] * ACTIONS_JOB_COUNT + [ToolJob] * TOOL_JOB_COUNT
    jobs = [kind(site, ledger, number, seed) for number, kind in enumerate(kinds)]
    stopping = threading.Event()
    with ThreadPoolExecutor(len(jobs)) as pool:
        runs = [pool.submit(job.run, stopping) for job in jobs]
        try:
            yield
        finally:
            stopping.set()
    for run in runs:
        run.result()


def run_site(name: str, options: argparse.Namespace) -> tuple[dict, list]:
    ledger, dice = Ledger(), random.Random(options.seed)
    with ExitStack() as stack:
        site = SITES[name](stack)
        try:
            settle_bystander(site)
            with running_jobs(site, ledger, options.seed):
                inflict_faults(site, ledger, dice, options.seconds)
            audit(site, ledger, dice)
        except Exception:  # Whatever it is, the counts so far are worth printing.
            ledger.violate("crashed or stuck", traceback.format_exc())
        keep_logs(site, ledger)
    return ledger.counts, ledger.violations


def print_counts(results: dict[str, tuple[dict, list]]):
    counted = {label for counts, _ in results.values() for label in counts}
    labels = sorted(counted | {f"violations: {kind}" for kind in VIOLATIONS})
    width = max(map(len, labels))
    print(" " * width, *(f"{name:>14}" for name in results))
    for label in labels:
        print(label.ljust(width), *(f"{counts[label]:>14,}" for counts, _ in results.values()))


def main() -> int:
    options = parse_arguments()
    names = options.only or list(SITES)
    print(f"Seed {options.seed}, {options.seconds:g} seconds of faults", flush=True)
    try:
        with ProcessPoolExecutor(len(names)) as pool:
            results = dict(zip(names, pool.map(run_site, names, repeat(options)), strict=True))
    except MissingToolError as error:
        print(f"Skipped: {error}")
        return int(IN_CI)

    print_counts(results)
    for name, (_, violations) in results.items():
        for violation in violations[:SHOWN_VIOLATIONS]:
            print(f"{name}: {violation}")
    return int(any(violations for _, violations in results.values()))


if __name__ == "__main__":
    sys.exit(main())
