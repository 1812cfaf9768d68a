"""Rows for the order of eviction: a synthetic month of pull requests, replayed on the engine."""

import json
import subprocess
import tempfile
from functools import cache

from bench.lab import Sample, say
from bench.sides import Side
from bench.table import Row
from harness.tools import server_binary

_SEED = 1
_WORKLOADS = {
    "uneven": "60 repositories of uneven activity",
    "slow-reviews": "the same with a day between pushes",
    "even": "20 repositories of even activity",
    "monorepo": "a monorepo among 99 small repositories",
    "hoarders": "a monorepo among 99 that also save what no job restores",
}


@cache
def _replay(workload: str, mode: str) -> Sample:
    program = server_binary().with_name("month-replay")
    with tempfile.TemporaryDirectory() as folder:
        report = subprocess.check_output([program, workload, mode, str(_SEED), folder], text=True)
    say(f"{workload}, {mode}: {report.strip()}")
    return json.loads(report)


def _side(workload: str, mode: str) -> Side:
    return lambda _lab: _replay(workload, mode)


ROWS = [
    Row(
        f"month-{workload}{suffix}",
        f"Restores that find nothing in a synthetic month: {description}{remark}",
        "percent_missed",
        _side(workload, mode),
        _side(workload, "recency"),
        against="plain recency",
        at_most=0.2,
        heavy=True,
    )
    for workload, description in _WORKLOADS.items()
    for mode, suffix, remark in [("no-webhooks", "", ""), ("webhooks", "-hooks", ", with webhooks")]
]
