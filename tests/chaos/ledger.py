"""What the jobs were told and what was done on purpose, against which the server is judged."""

import threading
from collections import Counter, deque
from dataclasses import dataclass

from harness.payloads import make_payload

VIOLATIONS = [
    "wrong bytes",
    "lost entry",
    "broken hit",
    "failed build",
    "bystander hurt",
    "wrong access",
    "wrong accounts",
    "lease left",
]
KEPT_HITS = 200
# The server remembers why it removed a tool's entry only for the last 20,000 of them.
KEPT_PUTS = 4000


def make_key(job: int, number: int, size: int) -> str:
    """No key is a prefix of another."""
    return f"{job}-{number}-{size}."


def job_of(key: str) -> int:
    return int(key.partition("-")[0])


def payload_of(key: str) -> bytes:
    return make_payload(int(key.rpartition("-")[2].rstrip(".")), key)


@dataclass
class GrantedHit:
    key: str
    url: str
    asked_at: float  # By time.monotonic.


@dataclass(frozen=True)
class Artifact:
    """What a build tool puts under a key that never changes its meaning."""

    tool: str
    key: str
    name: str  # From make_key, so it gives the job and the payload.


class Ledger:
    """Shared between threads."""

    def __init__(self):
        self.acknowledged: list[str] = []
        self.artifacts: dict[str, Artifact] = {}
        self.last_puts: deque[Artifact] = deque(maxlen=KEPT_PUTS)
        self.last_hits: deque[GrantedHit] = deque(maxlen=KEPT_HITS)
        self.removed_on_purpose: set[str] = set()
        # Of those, the ones whose damage a lookup cannot see.
        self.damaged_unseen: set[str] = set()
        # The URLs of lookups that began earlier were voided on purpose.
        self.urls_count_from = 0.0
        self.counts = Counter()
        self.violations: list[str] = []
        self._lock = threading.Lock()

    def count(self, label: str, amount: int = 1):
        with self._lock:
            self.counts[label] += amount

    def violate(self, kind: str, detail: str):
        self.count(f"violations: {kind}")
        self.violations.append(f"{kind}: {detail}")

    def check_bytes(self, key: str, received: bytes, expected: bytes):
        self.count("restores: bytes compared", len(received))
        if received != expected:
            self.violate("wrong bytes", f"{len(received)} bytes of {key}")
