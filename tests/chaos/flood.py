"""One repository takes all that it can, and a small one must lose no entry and no request."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from chaos.jobs import reader_of
from chaos.ledger import Ledger, make_key, payload_of
from chaos.sites import BUDGET_BYTES, BYSTANDER, FLOODER, Site
from chaos.transfers import FAILURES, download
from harness import blob
from harness.build_tools import ToolClient
from harness.client import CacheClient
from harness.payloads import KIB, MIB
from harness.waiting import wait_until
from harness.web import UnfinishedRequest

# Saved first and not used again, so Cache Recency alone would evict them before any other.
BYSTANDER_KEYS = [make_key(BYSTANDER, 0, size) for size in (KIB, 17 * KIB)]
STALLED_UPLOADS = 8
PAUSE_SECONDS = 0.05

_serials = itertools.count(1)


def _eventually(attempt: Callable, description: str):
    """A busy machine may fail any one call, but not all of them for a minute."""

    def has_succeeded():
        with suppress(*FAILURES):
            attempt()
            return True

    wait_until(has_succeeded, description)


def _save_once(site: Site, key: str):
    client = reader_of(site, key, 0)
    if not client.lookup(key):
        client.save(key, payload_of(key))


def settle_bystander(site: Site):
    for key in BYSTANDER_KEYS:
        _eventually(partial(_save_once, site, key), "the bystander's first saves")


def _round_trip(site: Site, ledger: Ledger, replica: int, size: int):
    key = make_key(BYSTANDER, next(_serials), size)
    client = reader_of(site, key, replica)
    client.save(key, payload_of(key))
    hit = client.lookup(key)
    assert hit
    assert download(ledger, hit) == 200
    site.manage("DELETE", f"/cache-entries?key={key}")  # So that it stays under its share.


class Flood:
    """Its payloads are zeros, and nothing restores them."""

    def __init__(self, site: Site, ledger: Ledger):
        self._site = site
        self._ledger = ledger
        self.saved_bytes = 0

    def _client(self) -> tuple[CacheClient, str]:
        serial = next(_serials)
        key = make_key(FLOODER, serial, 0)
        return reader_of(self._site, key, serial % len(self._site.replicas)), key

    def _save(self, size: int):
        client, key = self._client()
        client.save(key, bytes(size))
        self.saved_bytes += size
        self._ledger.count("flood: bytes saved", size)

    def save_much(self):
        self._save(4 * MIB)

    def save_nearly_the_budget(self):
        self._save(BUDGET_BYTES * 95 // 100)

    def list_a_block_many_times(self):
        client, key = self._client()
        upload, block_id = client.reserve(key), blob.new_block_id()
        blob.put_block(upload.url, block_id, bytes(MIB)).expect(201)
        count = BUDGET_BYTES // MIB - 4
        blob.put_block_list(upload.url, [block_id] * count).expect(201)
        client.finalize(upload, count * MIB)

    def never_finish(self):
        client, key = self._client()
        client.write(client.reserve(key), bytes(2 * MIB), MIB)

    def put_tiny_entries(self):
        client, key = self._client()
        ToolClient(client.base_url, "ccache", client.token).put(key, bytes(8 * KIB))

    def stall(self, stack: ExitStack):
        client, key = self._client()
        url = blob.block_url(client.reserve(key).url, blob.new_block_id())
        stack.enter_context(UnfinishedRequest("PUT", url, 8 * MIB)).send(bytes(MIB))

    def repeat(self, actions: list[Callable], stopping: threading.Event):
        for action in itertools.cycle(actions):
            if stopping.wait(PAUSE_SECONDS):
                return
            try:
                action()
            except FAILURES:
                self._ledger.count("flood: calls refused")


def _try_the_bystander(site: Site, ledger: Ledger):
    try:
        for replica, size in itertools.product(range(len(site.replicas)), (KIB, 300 * KIB)):
            _eventually(partial(_round_trip, site, ledger, replica, size), "a save and a restore")
            ledger.count("flood: the bystander's round trips")
    except TimeoutError as error:
        ledger.violate("bystander hurt", str(error))


@contextmanager
def flooded(site: Site, ledger: Ledger) -> Iterator[None]:
    """The bystander's requests are tried before any other fault joins in."""
    flood, stopping = Flood(site, ledger), threading.Event()
    lanes = [
        [flood.save_much],
        [flood.put_tiny_entries],
        [flood.save_nearly_the_budget, flood.list_a_block_many_times, flood.never_finish],
    ]
    with ThreadPoolExecutor(len(lanes)) as pool, ExitStack() as ending:
        ending.callback(stopping.set)
        with ExitStack() as stalled:
            for _ in range(STALLED_UPLOADS):
                with suppress(*FAILURES):
                    flood.stall(stalled)
            runs = [pool.submit(flood.repeat, lane, stopping) for lane in lanes]
            with suppress(TimeoutError):  # The flooder may rightly be refused.
                wait_until(lambda: flood.saved_bytes > BUDGET_BYTES, "the cache to turn over", 10)
            _try_the_bystander(site, ledger)
        yield
    for run in runs:
        run.result()
