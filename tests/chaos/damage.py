"""Lasting harm to new entries, which are the ones that jobs restore and Merges read."""

import random
from collections.abc import Callable
from contextlib import suppress

from chaos.ledger import Ledger, payload_of
from chaos.sites import BYSTANDER, FLOODER, Site, flip_bit_in_file, repository_id_of
from harness.payloads import KIB
from harness.tokens import MAIN

ENTRIES_TO_DAMAGE = 5
SMALL_PAYLOAD_BYTES = 16 * KIB


def _newest_entries(site: Site, dice: random.Random) -> list[dict]:
    newest = site.manage("GET", f"/cache-entries?scope={MAIN}&itemsPerPage=40")["items"]
    dice.shuffle(newest)
    spared = {repository_id_of(BYSTANDER), repository_id_of(FLOODER)}
    return [entry for entry in newest if entry["repoId"] not in spared]


def _stored_entries(site: Site, dice: random.Random) -> list[tuple[str, list[str]]]:
    """Keys, each with the names of its objects."""
    entries, names = _newest_entries(site, dice), site.objects()
    owned = [(e["key"], [name for name in names if e["locationId"] in name]) for e in entries]
    return [(key, its_own) for key, its_own in owned if its_own][:ENTRIES_TO_DAMAGE]


def delete_entries(site: Site, ledger: Ledger, dice: random.Random):
    for entry in _newest_entries(site, dice)[:ENTRIES_TO_DAMAGE]:
        ledger.removed_on_purpose.add(entry["key"])
        site.manage("DELETE", f"/cache-entries/{entry['id']}")


def remove_objects(site: Site, ledger: Ledger, dice: random.Random):
    for key, names in _stored_entries(site, dice):
        ledger.removed_on_purpose.add(key)
        # Before its Merge, an entry in a bucket is validated by its first Part alone.
        if len(names) > 1:
            ledger.damaged_unseen.add(key)
        site.remove_object(dice.choice(names))
        ledger.count("damage: objects removed")


def flip_bits_in_the_store(site: Site, ledger: Ledger, dice: random.Random):
    for key, names in _stored_entries(site, dice):
        ledger.removed_on_purpose.add(key)
        ledger.damaged_unseen.add(key)
        site.flip_bit_in_object(dice.choice(names), dice)
        ledger.count("damage: bits flipped in the store")


def flip_bits_in_the_tier(site: Site, ledger: Ledger, dice: random.Random):
    """This excuses nothing, since the bucket has the same bytes."""
    for entry in _newest_entries(site, dice):
        for file in site.volume.root.glob(f"*/local/{entry['locationId']}*"):
            with suppress(FileNotFoundError):
                flip_bit_in_file(file, dice)
                ledger.count("damage: bits flipped in the tier")


def flip_bits_in_the_database(site: Site, ledger: Ledger, dice: random.Random):
    payloads = {}
    for entry in _newest_entries(site, dice):
        key, is_small = entry["key"], KIB // 4 < entry["sizeBytes"] <= SMALL_PAYLOAD_BYTES
        if is_small and entry["tool"] == "actions":
            payloads[key] = payload_of(key)
        elif is_small and key in ledger.artifacts:
            payloads[key] = payload_of(ledger.artifacts[key].name)
    chosen = list(payloads)[:ENTRIES_TO_DAMAGE]
    ledger.removed_on_purpose.update(chosen)
    ledger.damaged_unseen.update(chosen)
    flipped = site.flip_bits_in_rows([payloads[key] for key in chosen])
    ledger.count("damage: bits flipped in the database", flipped)


def list_damage(site: Site) -> list[Callable]:
    damage = [delete_entries, remove_objects, flip_bits_in_the_store, flip_bits_in_the_database]
    return [*damage, flip_bits_in_the_tier] if site.has_tier else damage
