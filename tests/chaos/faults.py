"""The faults, which come two at a time from a shuffled deck. Each is a context that mends it.

Events take no time and are not mended. They have a deck of their own, and come between the rounds.
"""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from chaos.changes import CHANGES, management_key_rotated
from chaos.damage import list_damage
from chaos.flood import flooded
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


def list_faults(site: Site, ledger: Ledger) -> list[Fault]:
    """In the order in which they may begin; they are mended in reverse."""
    faults = [
        Fault("rotate the management key", "key", partial(management_key_rotated, site, ledger)),
        Fault("flood", "flood", partial(flooded, site, ledger)),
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


def _cause(event: Callable, site: Site, ledger: Ledger, dice: random.Random):
    # With dice of its own, since how often it rolls depends on what the jobs have saved.
    event(site, ledger, random.Random(dice.random()))
    ledger.count(f"faults: {event.__name__.replace('_', ' ')}")


def inflict_faults(site: Site, ledger: Ledger, dice: random.Random, seconds: float):
    faults, events = list_faults(site, ledger), [*list_damage(site), *CHANGES]
    deadline = time.monotonic() + seconds
    is_first_deck = True

    _wait_for_saves(site, ledger)
    while is_first_deck or time.monotonic() < deadline:
        hands, shuffled = list(_deal_rounds(faults, dice)), dice.sample(events, len(events))
        for turn, hand in enumerate(hands):
            if not is_first_deck and time.monotonic() > deadline:
                break
            for event in shuffled[turn :: len(hands)]:
                _cause(event, site, ledger, dice)
            with ExitStack() as mending:
                for fault in hand:
                    mending.enter_context(fault.inflict())
                    ledger.count(f"faults: {fault.name}")
                time.sleep(_seconds_for(hand, dice, is_first_deck))
            _wait_for_saves(site, ledger)
        is_first_deck = False
