"""The pass conditions that can be judged only once the faults have stopped.

1. With no restart, every entry is a hit on every replica, and recent hits can be downloaded.
2. After a clean stop, no lease that was taken or renewed since the faults remains.
3. Hours later and after the sweeps, the same holds with no excuse, and the books balance.
4. Whatever was acknowledged and is gone was evicted, or was removed on purpose.
"""

import itertools
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from chaos.jobs import FAILURES, download, reader_of
from chaos.ledger import GrantedHit, Ledger
from chaos.sites import Site, revive
from harness.client import Hit
from harness.waiting import wait_until

AUDITORS = 6
HIT_PROMISE_SECONDS = 600
LEASE_SECONDS = 120
EVICTION_REASONS = "1, 4"  # Over the budget, and below the floor of free space.


def _can_download(ledger: Ledger, hit: Hit | GrantedHit) -> bool:
    """A busy machine may cause a passing error, but "gone" is final."""

    def final_status():
        with suppress(*FAILURES):
            status = download(ledger, hit)
            return status < 500 and status

    with suppress(TimeoutError):
        return wait_until(final_status, f"the download of {hit.key}") == 200
    return False


def _settled_lookup(site: Site, key: str, replica: int) -> Hit | None:
    """A miss counts only once the catalog, too, no longer has the entry."""
    hit = None

    def is_settled():
        nonlocal hit
        with suppress(*FAILURES):
            hit = reader_of(site, key, replica).lookup(key)
        return hit or site.manage("GET", f"/cache-entries?key={key}")["total"] == 0

    wait_until(is_settled, f"a hit for {key}, which is in the catalog")
    return hit


def _broken_keys(ledger: Ledger, hits: list[Hit] | list[GrantedHit]) -> set[str]:
    ledger.count("audit: hits downloaded", len(hits))
    with ThreadPoolExecutor(AUDITORS) as pool:
        outcomes = pool.map(partial(_can_download, ledger), hits)
        return {hit.key for hit, is_sound in zip(hits, outcomes, strict=True) if not is_sound}


def _look_up_everything(site: Site) -> list[Hit]:
    questions = itertools.product(site.entries(), range(len(site.replicas)))
    with ThreadPoolExecutor(AUDITORS) as pool:
        return list(filter(None, pool.map(lambda each: _settled_lookup(site, *each), questions)))


def _broken_keys_right_after_faults(site: Site, ledger: Ledger) -> set[str]:
    earlier = [hit for hit in ledger.last_hits if time.monotonic() - hit.at < HIT_PROMISE_SECONDS]
    # Looking up comes first, since a download that fails would heal what it should find.
    fresh = _look_up_everything(site)
    # Before its Merge, an entry in a bucket is validated by its first Part alone.
    broken = _broken_keys(ledger, fresh) - ledger.lacking_one_of_many_parts
    return broken | (_broken_keys(ledger, earlier) - ledger.removed_on_purpose)


def _stop_replicas(site: Site):
    for replica in site.replicas:
        replica.stop()


def _expect_none(site: Site, ledger: Ledger, kind: str, rows: str):
    [count] = site.column(f"SELECT count(*) FROM {rows}")
    if count != "0":
        ledger.violate(kind, f"{count} rows in {rows}")


def _resume_hours_later(site: Site):
    site.age_catalog()
    for replica in site.replicas:
        replica.settings["CACHE_MAX_SIZE_BYTES"] = None  # An eviction now would start a new hold.
        revive(replica)
    site.manage("POST", "/cleanup")
    site.age_objects()


def _sweep(site: Site):
    """Merges run in the background, so this waits; what stays wrong is reported afterwards."""

    def is_tidy():
        site.manage("POST", "/cleanup")
        sizes = Counter(entry["sizeBytes"] for entry in site.entries().values())
        objects = Counter(site.objects().values())
        in_database = site.replicas[0].metrics()["cache_database_payload_bytes"]
        return objects <= sizes and sum((sizes - objects).elements()) == in_database

    with suppress(TimeoutError):
        wait_until(is_tidy, "one object or row for each entry")


def _check_accounts(site: Site, ledger: Ledger):
    [accounted] = site.column("SELECT coalesce(sum(bytes), 0) FROM cached_repositories")
    [small_total] = site.column("SELECT coalesce(sum(bytes), 0) FROM cached_small_totals")
    in_database = sum(map(int, site.column("SELECT length(bytes) FROM cached_small_payloads")))
    objects = site.objects()
    ledger.count("audit: bytes accounted", int(accounted))
    ledger.count("audit: bytes stored", sum(objects.values()))
    ledger.count("audit: bytes in the database", in_database)
    if int(accounted) != sum(objects.values()) + in_database:
        ledger.violate("wrong accounts", f"{accounted} bytes, for {len(objects)} objects")
    if int(small_total) != in_database:
        ledger.violate("wrong accounts", f"a total of {small_total} for {in_database} small bytes")

    unowned = "cached_locations WHERE number NOT IN (SELECT location FROM cached_entries)"
    for rows in ("cached_uploads", "cached_blocks", unowned):
        _expect_none(site, ledger, "wrong accounts", rows)
    _expect_none(site, ledger, "lease left", "cached_leases")


def audit(site: Site, ledger: Ledger):
    renewed_since_faults = f"expires_at > {int(time.time() + LEASE_SECONDS + 1) * 1000}"
    broken_at_first = _broken_keys_right_after_faults(site, ledger)
    _stop_replicas(site)
    _expect_none(site, ledger, "lease left", f"cached_leases WHERE {renewed_since_faults}")

    _resume_hours_later(site)
    _sweep(site)
    hits = _look_up_everything(site)
    broken = _broken_keys(ledger, hits)
    restored = {hit.key for hit in hits} - broken
    _stop_replicas(site)
    _check_accounts(site, ledger)

    evicted = site.column(f"SELECT key FROM cached_removals WHERE reason IN ({EVICTION_REASONS})")
    excused = ledger.removed_on_purpose.union(evicted)
    ledger.count("entries: evicted", len(evicted))
    ledger.count("entries: removed on purpose", len(ledger.removed_on_purpose))
    ledger.count("entries: restored at the end", len(restored))
    assert restored, "no entry is left, so the audit proves nothing"
    for key in sorted(broken | (broken_at_first - set(evicted))):
        ledger.violate("broken hit", key)
    for key in sorted(set(ledger.acknowledged) - restored - broken - excused):
        ledger.violate("lost entry", key)
