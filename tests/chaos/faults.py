"""The faults, which come two at a time from a shuffled deck. Each is a context that mends it."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from chaos.ledger import Ledger
from chaos.sites import VOLUME_BYTES, Site, revive
from chaos.victims import Cable, LastingVolume
from harness.cluster import Replica
from harness.payloads import MIB
from harness.service import Service
from harness.valkey import Valkey
from harness.waiting import PATIENCE_SECONDS, wait_until

# The longest outlasts the server's patience with the database and the store.
_SECONDS_WEIGHTS = {0.2: 4, 1: 6, 2.5: 3, 7: 1}
SAVES_BETWEEN_ROUNDS = 15
ENTRIES_TO_DAMAGE = 5


@dataclass
class Fault:
    name: str
    target: object  # Two faults with one target never overlap.
    inflict: Callable[[], AbstractContextManager]
    is_long_at_first: bool = False  # So that even a short run sees its timeout pass.


@contextmanager
def killed(service: Service) -> Iterator[None]:
    service.kill()
    yield
    service.start()
    if isinstance(service, Valkey):
        service.call("SAVE")  # After the next kill it comes back with stale answers.


@contextmanager
def ended(replica: Replica, end: Callable) -> Iterator[None]:
    end()
    yield
    revive(replica)


@contextmanager
def frozen(service: Service) -> Iterator[None]:
    service.freeze()
    try:
        yield
    finally:
        service.thaw()


@contextmanager
def filled(volume: LastingVolume) -> Iterator[None]:
    filler = volume.root / "other-data"
    with suppress(OSError), filler.open("wb", buffering=0) as file:
        for _ in range(VOLUME_BYTES // MIB):
            file.write(bytes(MIB))
    yield
    filler.unlink(missing_ok=True)


@contextmanager
def cut(cables: list[Cable]) -> Iterator[None]:
    """After a silence, so that there are calls in flight whose outcome stays unknown."""
    for cable in cables:
        cable.freeze()
    yield
    for cable in cables:
        cable.cut()
        cable.thaw()


def _newest_entries(site: Site, dice: random.Random) -> list[dict]:
    newest = site.manage("GET", "/cache-entries")["items"]
    return dice.sample(newest, min(len(newest), ENTRIES_TO_DAMAGE))


def remove_objects(site: Site, ledger: Ledger, dice: random.Random):
    entries, names = _newest_entries(site, dice), site.objects()
    for entry in entries:
        if its_own := [name for name in names if entry["locationId"] in name]:
            ledger.removed_on_purpose.add(entry["key"])
            if len(its_own) > 1:
                ledger.lacking_one_of_many_parts.add(entry["key"])
            site.remove_object(dice.choice(its_own))


def delete_entries(site: Site, ledger: Ledger, dice: random.Random):
    for entry in _newest_entries(site, dice):
        ledger.removed_on_purpose.add(entry["key"])
        site.manage("DELETE", f"/cache-entries/{entry['id']}")


@contextmanager
def lasting(damage: Callable, site: Site, ledger: Ledger, dice: random.Random) -> Iterator[None]:
    # With dice of its own, since how often it rolls depends on what the jobs have saved.
    damage(site, ledger, random.Random(dice.random()))
    yield


def list_faults(site: Site, ledger: Ledger, dice: random.Random) -> list[Fault]:
    """In the order in which they may begin; they are mended in reverse."""
    faults = [
        Fault("remove objects", "entries", partial(lasting, remove_objects, site, ledger, dice)),
        Fault("delete entries", "entries", partial(lasting, delete_entries, site, ledger, dice)),
    ]
    for replica in site.replicas:
        faults += [
            Fault("restart a replica", replica, partial(ended, replica, replica.stop)),
            Fault("kill a replica", replica, partial(ended, replica, replica.kill)),
            Fault("freeze a replica", replica, partial(frozen, replica)),
        ]
    for name, service in site.dependencies.items():
        faults += [
            Fault(f"kill {name}", service, partial(killed, service)),
            Fault(f"freeze {name}", service, partial(frozen, service), name != "Valkey"),
        ]
    if site.cables:
        faults.append(Fault("cut the replicas' connections", "cables", partial(cut, site.cables)))
    return [*faults, Fault("fill the disk", site.volume, partial(filled, site.volume))]


def _deal_rounds(faults: list[Fault], dice: random.Random) -> Iterator[list[Fault]]:
    deck = dice.sample(faults, len(faults))
    while deck:
        hand = [deck.pop()]
        if deck and deck[-1].target != hand[0].target:
            hand.append(deck.pop())
        yield sorted(hand, key=faults.index)


def _seconds_for(hand: list[Fault], dice: random.Random, is_first_deck: bool) -> float:
    if is_first_deck and any(fault.is_long_at_first for fault in hand):
        return max(_SECONDS_WEIGHTS)
    return dice.choices(list(_SECONDS_WEIGHTS), list(_SECONDS_WEIGHTS.values()))[0]


def _wait_for_saves(site: Site, ledger: Ledger):
    goal = len(ledger.acknowledged) + SAVES_BETWEEN_ROUNDS

    def has_recovered():
        for replica in site.replicas:
            assert replica.running, f"a replica ended by itself:\n{replica.log()[-4000:]}"
        return len(ledger.acknowledged) >= goal

    # A job whose Part was lost with a replica spends a minute on its two tries to finalize.
    wait_until(has_recovered, "saves to succeed again", 60 + PATIENCE_SECONDS)


def inflict_faults(site: Site, ledger: Ledger, dice: random.Random, seconds: float):
    faults = list_faults(site, ledger, dice)
    deadline = time.monotonic() + seconds
    is_first_deck = True

    _wait_for_saves(site, ledger)
    while is_first_deck or time.monotonic() < deadline:
        for hand in _deal_rounds(faults, dice):
            if not is_first_deck and time.monotonic() > deadline:
                break
            with ExitStack() as mending:
                for fault in hand:
                    mending.enter_context(fault.inflict())
                    ledger.count(f"faults: {fault.name}")
                time.sleep(_seconds_for(hand, dice, is_first_deck))
            _wait_for_saves(site, ledger)
        is_first_deck = False
