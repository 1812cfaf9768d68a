"""What an operator changes while the server runs. It must take effect, and break nothing else."""

import math
import random
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from chaos.ledger import Ledger
from chaos.sites import GUEST, Site, repository_id_of
from chaos.transfers import FAILURES
from harness.waiting import wait_until

# Only these jobs' repositories may lose entries to the rules.
BUDGETED_JOB, RETAINED_JOB = 0, 1
REMOVED_BY_THE_RULES = (
    f"(reason = 30 AND repository = '{repository_id_of(BUDGETED_JOB)}')"
    f" OR (reason = 21 AND repository = '{repository_id_of(RETAINED_JOB)}')"
)

_ADMITTING_RULES = f"""\
allow: [{repository_id_of(GUEST)}]
repositories:
  - match: {repository_id_of(BUDGETED_JOB)}
    budget: 4MiB
retention:
  - match: {repository_id_of(RETAINED_JOB)}
    prefix: {RETAINED_JOB}-
    keep-newest: 2
"""
_MISTAKE = "allow: [nobody/*]\nretention:\n  - keep-newest: 1\n  - keep-newest: many\n"


def _expect_of_each_replica(site: Site, ledger: Ledger, holds: Callable, description: str):
    def holds_now():
        with suppress(*FAILURES):
            return all(holds(replica) for replica in range(len(site.replicas)))

    try:
        wait_until(holds_now, description)
    except TimeoutError as error:
        ledger.violate("wrong access", str(error))


def _write_rules(site: Site, text: str):
    draft = site.rules_file.with_suffix(".new")
    draft.write_text(text)
    draft.replace(site.rules_file)
    for replica in site.replicas:
        replica.process.send_signal(signal.SIGHUP)


def _expect_guest(site: Site, ledger: Ledger, rules: str):
    statuses = (201, 409) if rules == _ADMITTING_RULES else (403,)

    def gets_it(replica: int) -> bool:
        guest = site.replicas[replica].client("v1", site.token_of(GUEST))
        return guest.send_reserve("key").status in statuses

    _expect_of_each_replica(site, ledger, gets_it, f"the guest to get one of {statuses}")


def change_the_rules(site: Site, ledger: Ledger, _dice: random.Random):
    """Then a mistake in the file must leave the new rules in force."""
    rules = "{}" if site.rules_file.read_text() == _ADMITTING_RULES else _ADMITTING_RULES
    _write_rules(site, rules)
    _expect_guest(site, ledger, rules)

    def sees_the_mistake(replica: int) -> bool:
        return "line 4" in (site.manage("GET", "/status", replica)["rules"]["problem"] or "")

    _write_rules(site, _MISTAKE)
    _expect_of_each_replica(site, ledger, sees_the_mistake, "the mistake to be reported")
    _expect_guest(site, ledger, rules)
    _write_rules(site, rules)


@contextmanager
def management_key_rotated(site: Site, ledger: Ledger) -> Iterator[None]:
    """The other replica comes to hear of it while another fault is under way."""
    rotator = len(site.replicas) - 1
    old = site.management_key(rotator)
    site.manage("POST", "/rotations/management-key", rotator)
    yield

    def has_followed(replica: int) -> bool:
        keys = (old, site.management_key(rotator), site.management_key(replica))
        return [site.send("GET", "/status", replica, key).status for key in keys] == [401, 200, 200]

    _expect_of_each_replica(site, ledger, has_followed, "only the new management key to work")


def rotate_the_signing_secret(site: Site, ledger: Ledger, dice: random.Random):
    """With a grace period, which refuses no URL. While one still runs, at once."""
    rotator = dice.randrange(len(site.replicas))
    old = site.manage("POST", "/tokens?repository=laptop", rotator)["token"]

    def expect(token: str, status: int):
        def gets_it(replica: int) -> bool:
            return site.replicas[replica].client(token=token).send_lookup("key").status == status

        _expect_of_each_replica(site, ledger, gets_it, f"a token of ours to get {status}")

    if site.send("POST", "/rotations/signing-secret", rotator).status == 200:
        expect(old, 200)
    else:
        ledger.urls_count_from = math.inf
        site.manage("POST", "/rotations/signing-secret?graceSeconds=0", rotator)
        expect(old, 401)
    expect(site.manage("POST", "/tokens?repository=laptop", rotator)["token"], 200)
    ledger.urls_count_from = min(ledger.urls_count_from, time.monotonic())


CHANGES = [change_the_rules, rotate_the_signing_secret]
