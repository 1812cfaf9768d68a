"""What a piece of work costs a server, read from /proc."""

import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.tools import find_tool
from harness.waiting import wait_until

_SAMPLE_SECONDS = 0.05
_QUIET_SECONDS = 0.2
_QUIET_SHARE_OF_A_CORE = 0.02


def _cpu_clock(process_id: int) -> int:
    """Linux's clock of all the CPU time of a process, which clock_getcpuclockid(3) would give."""
    return ~process_id << 3 | 2


class Meter:
    """Watches a process and the children that it has now."""

    def __init__(self, process_id: int):
        children = Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()
        self.process_ids = [process_id, *map(int, children)]
        self._sweeps = [thread for thread, stat in self._threads() if "(sweep-orphans)" in stat]

    def _threads(self) -> Iterator[tuple[Path, str]]:
        for number in self.process_ids:
            for thread in Path(f"/proc/{number}/task").iterdir():
                with suppress(FileNotFoundError, ProcessLookupError):
                    yield thread, (thread / "stat").read_text()

    def cpu_seconds(self) -> float:
        """Without the daily sweep, which begins with every start whatever the work is."""
        whole = sum(time.clock_gettime(_cpu_clock(number)) for number in self.process_ids)
        sweeps = (int((each / "schedstat").read_text().split()[0]) for each in self._sweeps)
        return whole - sum(sweeps) / 1e9

    def memory(self) -> dict[str, float]:
        """Private memory is what no file backs."""
        kibibytes = {"RssAnon": 0, "VmRSS": 0}
        for number in self.process_ids:
            for line in Path(f"/proc/{number}/status").read_text().splitlines():
                name, _, value = line.partition(":")
                if name in kibibytes:
                    kibibytes[name] += int(value.split()[0])
        return {
            "private_mib": kibibytes["RssAnon"] / 1024,
            "resident_mib": kibibytes["VmRSS"] / 1024,
        }

    def _waits_for_disk(self) -> bool:
        return any(
            stat.rpartition(") ")[2].startswith("D") and thread not in self._sweeps
            for thread, stat in self._threads()
        )

    def settle(self, quiet_seconds: float = _QUIET_SECONDS, limit_seconds: float = 15):
        """Waits for background work to end, or for the limit."""
        deadline = time.monotonic() + limit_seconds
        while time.monotonic() < deadline:
            before = self.cpu_seconds()
            time.sleep(quiet_seconds)
            share = (self.cpu_seconds() - before) / quiet_seconds
            if share < _QUIET_SHARE_OF_A_CORE and not self._waits_for_disk():
                return

    @contextmanager
    def watch(self) -> Iterator[dict[str, float]]:
        """Yields readings that are whole after the block and the background work it caused."""
        readings = self.memory()
        over = threading.Event()

        def track_peaks():
            while not over.wait(_SAMPLE_SECONDS):
                readings.update(
                    {key: max(readings[key], now) for key, now in self.memory().items()}
                )

        sampler = threading.Thread(target=track_peaks)
        before = self.cpu_seconds()
        sampler.start()
        try:
            yield readings
            self.settle()
        finally:
            over.set()
            sampler.join()
        readings["cpu_seconds"] = self.cpu_seconds() - before


@contextmanager
def profiled(process_id: int, output: Path) -> Iterator[None]:
    """Keeps perf on the process for the length of the block."""
    output.unlink(missing_ok=True)
    options = ["--quiet", "-g", f"--pid={process_id}", f"--output={output}"]
    with subprocess.Popen([find_tool("perf"), "record", *options]) as perf:
        try:
            wait_until(lambda: output.exists() and output.stat().st_size, "perf to attach", 10)
            yield
        finally:
            perf.send_signal(signal.SIGINT)
