"""Jobs that save and restore through any replica. A call may fail; a success must be true."""

import itertools
import random
import threading
import time
from collections.abc import Callable

from chaos.ledger import GrantedHit, Ledger, job_of, make_key, payload_of
from chaos.sites import Site
from chaos.transfers import FAILURES, BlockSender, download
from harness import blob
from harness.client import PROTOCOLS, CacheClient
from harness.payloads import KIB, MIB
from harness.web import SlowDownload, UnfinishedRequest

ACTIONS_JOB_COUNT = 12
MEAN_PAUSE_SECONDS = 0.15
RECENT_KEYS = 30

# Those up to 16 KiB go in the database, and the largest go to a bucket in several pieces.
_SIZE_WEIGHTS = {0: 2, KIB: 40, 20 * KIB: 40, 64 * KIB: 70, 512 * KIB: 40, 3 * MIB: 7, 20 * MIB: 1}


def reader_of(site: Site, key: str, replica: int) -> CacheClient:
    return PROTOCOLS["v2"](site.replicas[replica].url, site.token_of(job_of(key)))


class Job:
    """Subclasses give actions(), with how often each is taken."""

    def __init__(self, site: Site, ledger: Ledger, number: int, seed: int):
        self._site = site
        self._ledger = ledger
        self._number = number
        self._dice = random.Random(f"{seed} {number}")
        self._serials = itertools.count()

    def actions(self) -> dict[Callable, int]:
        raise NotImplementedError

    def run(self, stopping: threading.Event):
        while not stopping.wait(self._dice.uniform(0, 2 * MEAN_PAUSE_SECONDS)):
            try:
                self._choose(self.actions())()
            except FAILURES:
                self._ledger.count("calls that failed visibly")

    def _choose(self, weights: dict):
        return self._dice.choices(list(weights), list(weights.values()))[0]

    def _new_key(self) -> str:
        largest = self._choose(_SIZE_WEIGHTS)
        size = self._dice.randint(largest // 3, largest)
        return make_key(self._number, next(self._serials), size)


class ActionsJob(Job):
    def actions(self):
        return {
            self._save_new: 35,
            self._save_again: 4,
            self._hang_up_on_upload: 2,
            self._restore: 40,
            self._restore_newest: 15,
            self._hang_up_on_download: 4,
        }

    def _client(self, job: int) -> CacheClient:
        protocol = self._dice.choice(list(PROTOCOLS.values()))
        return protocol(self._dice.choice(self._site.replicas).url, self._site.token_of(job))

    def _reroute(self, url: str) -> str:
        """As a load balancer would."""
        return f"{self._dice.choice(self._site.replicas).url}/{url.split('/', 3)[3]}"

    def _saved_key(self) -> str:
        """Mostly a recent one, whose Merge may be under way."""
        saved = self._ledger.acknowledged
        if not saved:
            return self._new_key()
        return self._dice.choice(saved[-RECENT_KEYS * self._dice.choice([1, 1, 10]) :])

    def _save(self, key: str):
        client, payload = self._client(job_of(key)), payload_of(key)
        block_count = self._dice.choice([1, 1, 2, 5])
        upload = client.reserve(key)
        upload.url = self._reroute(upload.url)
        sender = BlockSender(client, upload, self._dice, self._reroute)
        if block_count > 1:
            sender.send(payload, block_count)
        else:
            client.write(upload, payload)
        upload.url = self._reroute(upload.url)
        try:
            client.finalize(upload, len(payload))
        except FAILURES:
            # Whether the first try committed or not, a second may be acknowledged.
            client.finalize(upload, len(payload))
        self._ledger.acknowledged.append(key)
        self._ledger.count("saves: acknowledged")
        self._ledger.count("saves: acknowledged after a block was retried", sender.has_retried)
        self._ledger.count("saves: bytes", len(payload))

    def _save_new(self):
        self._save(self._new_key())

    def _save_again(self):
        """Refused while the entry is there, and a new life for the key once it has gone."""
        self._save(self._saved_key())

    def _hang_up_on_upload(self):
        key = make_key(self._number, next(self._serials), 256 * KIB)
        upload = reader_of(self._site, key, 0).reserve(key)
        url = blob.block_url(self._reroute(upload.url), blob.new_block_id())
        with UnfinishedRequest("PUT", url, 256 * KIB) as unfinished:
            unfinished.send(payload_of(key)[: self._dice.randrange(256 * KIB)])
        self._ledger.count("faults: a job hangs up on its upload")

    def _lookup(self, prefix: str) -> GrantedHit | None:
        asked_at = time.monotonic()
        hit = self._client(job_of(prefix)).lookup(prefix)
        self._ledger.count("lookups: hits" if hit else "lookups: misses")
        if not hit:
            return None
        if not hit.key.startswith(prefix):
            self._ledger.violate("wrong bytes", f"a lookup of {prefix} matched {hit.key}")
        granted = GrantedHit(hit.key, self._reroute(hit.url), asked_at)
        self._ledger.last_hits.append(granted)
        return granted

    def _restore(self, prefix: str | None = None):
        if not (hit := self._lookup(prefix or self._saved_key())):
            return
        size, span = len(payload_of(hit.key)), None
        if size > 0 and self._dice.random() < 0.3:
            start = self._dice.randrange(size)
            span = range(start, self._dice.randint(start + 1, size))
        status = download(self._ledger, hit, span)
        if status == 403 and hit.asked_at > self._ledger.urls_count_from:
            self._ledger.violate("wrong access", f"the URL of {hit.key} was refused")
        assert status in (200, 206)
        self._ledger.count("restores: completed")

    def _restore_newest(self):
        self._restore(f"{self._dice.randrange(ACTIONS_JOB_COUNT)}-")

    def _hang_up_on_download(self):
        if not (hit := self._lookup(self._saved_key())):
            return
        with SlowDownload(hit.url) as slow:
            assert slow.status == 200
            head = slow.read(self._dice.randrange(1, 16 * KIB))
            self._ledger.check_bytes(hit.key, head, payload_of(hit.key)[: len(head)])
        self._ledger.count("faults: a job hangs up on its download")
