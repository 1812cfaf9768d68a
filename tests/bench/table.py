"""A row of the benchmark, how its rounds are run, and how it is printed."""

import math
from dataclasses import dataclass, field
from statistics import median

from bench.lab import Lab, Sample, say
from bench.sides import Side

_UNITS = {
    "operations_a_second": "/s",
    "mebibytes_a_second": " MiB/s",
    "milliseconds": " ms",
    "p99_ms": " ms p99",
    "private_mib": " MiB private",
    "resident_mib": " MiB resident",
    "payloads_read": " payloads",
    "bytes_written_a_byte": " bytes",
    "kibibytes": " KiB",
    "inodes": " inodes",
    "percent_missed": "%",
}
_COLUMNS = (
    *("Row", "Work", "Ours", "Against", "Ratio", "Target", "Met"),
    *("p50, p99 (ms)", "CPU per operation: ours, theirs", "Peak MiB: private, resident"),
)


@dataclass(frozen=True)
class Row:
    """`at_least` and `at_most` bound the ratio; `ceilings` and `floors`, our own figures."""

    name: str
    work: str
    figure: str
    ours: Side
    theirs: Side | None = None
    against: str = "nginx"
    at_least: float | None = None
    at_most: float | None = None
    ceilings: dict[str, float] = field(default_factory=dict)
    floors: dict[str, float] = field(default_factory=dict)
    heavy: bool = False  # One round and no warm-up, unless more are asked for.


@dataclass
class Result:
    row: Row
    ours: list[Sample] = field(default_factory=list)
    theirs: list[Sample] = field(default_factory=list)

    def our(self, figure: str) -> float:
        """Memory is the peak of all rounds, and anything else the median."""
        summary = max if figure.endswith("_mib") else median
        return summary(sample[figure] for sample in self.ours)

    @property
    def ratio(self) -> float:
        figure = self.row.figure
        pairs = zip(self.ours, self.theirs, strict=True)
        return median(ours[figure] / theirs[figure] for ours, theirs in pairs)

    def checks(self) -> dict[str, bool]:
        """Each target in words, and whether it was met."""
        row, checks = self.row, {}
        if row.at_least is not None:
            checks[f"≥ {row.at_least:.2g}"] = self.ratio >= row.at_least
        if row.at_most is not None:
            checks[f"≤ {row.at_most:.2g}"] = self.ratio <= row.at_most
        for figure, ceiling in row.ceilings.items():
            checks[f"≤ {ceiling:g}{_UNITS[figure]}"] = self.our(figure) <= ceiling
        for figure, floor in row.floors.items():
            checks[f"≥ {floor:g}{_UNITS[figure]}"] = self.our(figure) >= floor
        return checks


def run_row(lab: Lab, row: Row, rounds: int | None, profile: bool) -> Result:
    """Alternates the sides. Round 0 is the warm-up."""
    result = Result(row)
    last = rounds or (1 if row.heavy else 3)
    for number in range(1 if row.heavy else 0, last + 1):
        lab.profile_path = None
        theirs = [row.theirs(lab)] if row.theirs else []
        if profile and number == last:
            lab.profile_path = lab.folder / f"{row.name}.perf"
        ours = row.ours(lab)
        figures = " against ".join(_number(sample[row.figure]) for sample in (ours, *theirs))
        say(f"{row.name}, {f'round {number}' if number else 'warm-up'}: {figures}")
        if number > 0:
            result.ours.append(ours)
            result.theirs += theirs
    return result


def _number(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def _cpu_per_operation(samples: list[Sample]) -> str:
    if not samples or not {"cpu_seconds", "operations"} <= samples[0].keys():
        return ""
    seconds = median(sample["cpu_seconds"] / sample["operations"] for sample in samples)
    return f"{_number(seconds * 1e6)} µs" if seconds < 1e-3 else f"{_number(seconds * 1e3)} ms"


def _line(*cells: str) -> str:
    return "| " + " | ".join([*cells, *[""] * (len(_COLUMNS) - len(cells))]) + " |"


def heading() -> str:
    return _line(*_COLUMNS) + "\n" + _line(*["---"] * len(_COLUMNS))


def failure_line(row: Row) -> str:
    return _line(row.name, row.work, "failed")


def result_line(result: Result) -> str:
    row, unit, checks = result.row, _UNITS[result.row.figure], result.checks()

    def ours(*figures: str) -> str:
        return ", ".join(_number(result.our(name)) for name in figures if name in result.ours[0])

    comparison = ["", ""]
    if row.theirs:
        theirs = median(sample[row.figure] for sample in result.theirs)
        comparison = [f"{_number(theirs)}{unit} ({row.against})", f"{result.ratio:.2f}"]
    missed = [target for target, met in checks.items() if not met]
    return _line(
        row.name,
        row.work,
        ours(row.figure) + unit,
        *comparison,
        ", ".join(checks),
        f"**no**: {', '.join(missed)}" if missed else "yes" if checks else "",
        ours("p50_ms", "p99_ms"),
        ", ".join(filter(None, map(_cpu_per_operation, (result.ours, result.theirs)))),
        ours("private_mib", "resident_mib"),
    )
