"""The pass conditions that can be judged only once the faults have stopped.

1. With no restart, every entry is a hit on every replica, and recent hits can be downloaded.
2. After a clean stop, no lease that was taken or renewed since the faults remains.
3. Hours later, after `verify` and the sweeps, the same holds with no excuse. The books balance.
4. Whatever was acknowledged and is gone was evicted, fell to a rule, or was removed on purpose.
5. The bystander has all of its entries.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from urllib.parse import urlencode

from chaos.changes import REMOVED_BY_THE_RULES
from chaos.damage import flip_bits_in_the_store, list_damage
from chaos.flood import BYSTANDER_KEYS
from chaos.jobs import reader_of
from chaos.ledger import GrantedHit, Ledger
from chaos.sites import FLOODER, Site, repository_id_of, revive
from chaos.tool_jobs import get_action_result, get_artifact
from chaos.transfers import FAILURES, download
from harness.client import Hit
from harness.waiting import wait_until

AUDITORS = 6
HIT_PROMISE_SECONDS = 600
LEASE_SECONDS = 120
EVICTED = "reason IN (1, 4)"  # Over the budget, and below the floor of free space.

# Once all is at rest, there are no such rows.
_LEFTOVERS = [
    "cached_uploads",
    "cached_blocks",
    "cached_part_checksums",
    "cached_arrivals",
    "cached_held_blobs",
    "cached_locations WHERE number NOT IN (SELECT location FROM cached_entries)",
    "cached_checksums WHERE location NOT IN (SELECT location FROM cached_entries)",
    "cached_locations AS stored WHERE object >= -1 AND size <>"
    " (SELECT coalesce(sum(size), 0) FROM cached_checksums WHERE location = stored.number)",
    "cached_repositories AS totals WHERE other_ref_bytes <>"
    " (SELECT coalesce(sum(size), 0) FROM cached_entries JOIN cached_locations ON number = location"
    " WHERE repository = totals.id AND on_other_ref > 0)",
]


def _can_download(ledger: Ledger, hit: Hit | GrantedHit) -> bool:
    """A busy machine may cause a passing error, but "gone" is final."""

    def final_status():
        with suppress(*FAILURES):
            status = download(ledger, hit)
            return status < 500 and status

    with suppress(TimeoutError):
        return wait_until(final_status, f"the download of {hit.key}") == 200
    return False


def _settled(site: Site, key: str, ask: Callable):
    """A miss counts only once the catalog, too, no longer has the entry."""
    hit = None

    def is_settled():
        nonlocal hit
        with suppress(*FAILURES):
            hit = ask()
        return hit or site.manage("GET", f"/cache-entries?key={key}")["total"] == 0

    wait_until(is_settled, f"a hit for {key}, which is in the catalog")
    return hit


def _ask_every_replica(site: Site, keys: list[str], ask: Callable) -> list:
    """Returns the hits of ask(key, replica)."""
    questions = itertools.product(keys, range(len(site.replicas)))
    with ThreadPoolExecutor(AUDITORS) as pool:
        hits = pool.map(lambda each: _settled(site, each[0], partial(ask, *each)), questions)
        return list(filter(None, hits))


def _broken_keys(ledger: Ledger, hits: list[Hit] | list[GrantedHit]) -> set[str]:
    ledger.count("audit: hits downloaded", len(hits))
    with ThreadPoolExecutor(AUDITORS) as pool:
        outcomes = pool.map(partial(_can_download, ledger), hits)
        return {hit.key for hit, is_sound in zip(hits, outcomes, strict=True) if not is_sound}


def _look_up_everything(site: Site) -> list[Hit]:
    keys = [
        entry["key"]
        for entry in site.entries()
        if entry["tool"] == "actions" and entry["repoId"] != repository_id_of(FLOODER)
    ]
    return _ask_every_replica(site, keys, lambda key, n: reader_of(site, key, n).lookup(key))


def _get_every_artifact(site: Site, ledger: Ledger) -> set[str]:
    def get(key: str, replica: int):
        return get_artifact(site, ledger, ledger.artifacts[key], replica) and key

    keys = [entry["key"] for entry in site.entries() if entry["key"] in ledger.artifacts]
    ledger.count("audit: tools' entries got", len(keys))
    return set(_ask_every_replica(site, keys, get))


def _check_action_results(site: Site, ledger: Ledger, restored: set[str]):
    """Bazel fails if it is given a result whose blob is gone."""
    listed = {entry["key"] for entry in site.entries()}
    for blob in ledger.artifacts.values():
        has_result = blob.tool == "bazel" and blob.key.replace("cas/", "ac/") in listed
        if has_result and blob.key not in restored:
            ledger.count("audit: Bazel's results that lack their blob")
            if get_action_result(site, ledger, blob):
                ledger.violate("failed build", f"a result names {blob.key}, which is gone")


def _broken_keys_right_after_faults(site: Site, ledger: Ledger) -> set[str]:
    promised_from = max(time.monotonic() - HIT_PROMISE_SECONDS, ledger.urls_count_from)
    earlier = [hit for hit in ledger.last_hits if hit.asked_at > promised_from]
    # Looking up comes first, since a download that fails would heal what it should find.
    fresh = _look_up_everything(site)
    broken = _broken_keys(ledger, fresh) - ledger.damaged_unseen
    _get_every_artifact(site, ledger)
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


def _verify(site: Site, ledger: Ledger):
    place = {"entry": 0, "offset": 0}
    while place:
        step = site.manage("POST", f"/verify?{urlencode(place)}")
        ledger.count("audit: damage found by verify", step["damaged"])
        place = step["next"]


def _sweep(site: Site):
    """Merges run in the background, so this waits; what stays wrong is reported afterwards."""

    def is_tidy():
        site.manage("POST", "/cleanup")
        sizes = Counter(entry["sizeBytes"] for entry in site.entries())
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

    for rows in _LEFTOVERS:
        _expect_none(site, ledger, "wrong accounts", rows)
    _expect_none(site, ledger, "lease left", "cached_leases")


def _wait_until_the_database_is_back(site: Site):
    """A replica that finds it back lengthens all readers' leases, those of dead replicas too."""
    for replica in range(len(site.replicas)):
        site.manage("POST", "/cleanup?job=watch-database", replica)


def audit(site: Site, ledger: Ledger, dice: random.Random):
    _wait_until_the_database_is_back(site)
    for damage in list_damage(site):
        damage(site, ledger, dice)  # The audit is the first to meet this.
    renewed_since_faults = f"expires_at > {int(time.time() + LEASE_SECONDS + 1) * 1000}"
    broken_at_first = _broken_keys_right_after_faults(site, ledger)
    _stop_replicas(site)
    _expect_none(site, ledger, "lease left", f"cached_leases WHERE {renewed_since_faults}")

    _resume_hours_later(site)
    flip_bits_in_the_store(site, ledger, dice)
    _verify(site, ledger)
    _sweep(site)
    hits = _look_up_everything(site)
    broken = _broken_keys(ledger, hits)
    restored = {hit.key for hit in hits} - broken | _get_every_artifact(site, ledger)
    _check_action_results(site, ledger, restored)
    _stop_replicas(site)
    _check_accounts(site, ledger)

    evicted, ruled_out = (
        set(site.column(f"SELECT key FROM cached_removals WHERE {condition}"))
        for condition in (EVICTED, REMOVED_BY_THE_RULES)
    )
    ledger.count("entries: evicted", len(evicted))
    ledger.count("entries: removed by the rules", len(ruled_out))
    ledger.count("entries: removed on purpose", len(ledger.removed_on_purpose))
    ledger.count("entries: restored at the end", len(restored))
    assert restored, "no entry is left, so the audit proves nothing"
    for key in sorted(broken | (broken_at_first - evicted - ruled_out)):
        ledger.violate("broken hit", key)
    acknowledged = {*ledger.acknowledged, *(artifact.key for artifact in ledger.last_puts)}
    excused = ledger.removed_on_purpose | evicted | ruled_out
    for key in sorted(acknowledged - restored - broken - excused):
        ledger.violate("lost entry", key)
    for key in sorted(set(BYSTANDER_KEYS) - restored):
        ledger.violate("bystander hurt", f"{key} is gone")
