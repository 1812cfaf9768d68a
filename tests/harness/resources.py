"""What a running program holds, from /proc."""

import re
from contextlib import suppress
from pathlib import Path

from harness.service import Service


def _status(service: Service, field: str) -> int:
    status = Path(f"/proc/{service.process.pid}/status").read_text()
    return int(re.search(rf"^{field}:\s+(\d+)", status, re.MULTILINE)[1])


def thread_count(service: Service) -> int:
    return _status(service, "Threads")


def running_thread_count(service: Service) -> int:
    count = 0
    for stat in Path(f"/proc/{service.process.pid}/task").glob("*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):  # The thread has ended.
            count += ") R " in stat.read_text()
    return count


def resident_bytes(service: Service) -> int:
    return _status(service, "VmRSS") * 1024


def peak_resident_bytes(service: Service) -> int:
    return _status(service, "VmHWM") * 1024


def descriptor_count(service: Service) -> int:
    return len(list(Path(f"/proc/{service.process.pid}/fd").iterdir()))
