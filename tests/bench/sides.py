"""Ways to take one sample. A row sets one side, ours, against another.

Each function here that returns a Side only describes it; nothing runs until it is given a Lab.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from bench.generator import Work
from bench.lab import Lab, Sample
from bench.meter import Meter
from bench.servers import MANAGEMENT_KEY, Nginx, Product, Seed
from harness.valkey import Valkey
from harness.web import request

Side = Callable[[Lab], Sample]

_BRIEFLY = {"milliseconds": 250}

# Which keys a lookup asks for, given the seed.
Question = Callable[[Seed], Work]


def exact(seed: Seed) -> Work:
    return {"key": seed.key}


def repeated(seed: Seed) -> Work:
    return {"key": seed.key, "entries": 20}


def prefixed(seed: Seed) -> Work:
    return {"key": (seed.prefix + "{unique}", seed.prefix)}


def lone(seed: Seed) -> Work:
    """As sccache asks for an object that nobody has built."""
    return {"key": seed.prefix + "{unique}", "expect": "miss"}


def missing(seed: Seed) -> Work:
    restore_keys = (seed.prefix + "next-", "Linux-build-next-", "Linux-test-", "macOS-")
    return {"key": (seed.prefix + "{unique}", *restore_keys), "expect": "miss"}


def _lookup_work(seed: Seed, question: Question) -> Work:
    return {"do": "lookup", "jobs": 64, "entries": seed.entries, "random": True, **question(seed)}


def _token(lab: Lab, question: Question) -> str:
    return lab.pull_request_token if question is missing else lab.main_token


def _require_settings(server: Product, names):
    """The server ignores a variable that it does not know, and both sides would be the same."""
    described = server.run("--help").stdout
    for name in names:
        if name not in described and name.lower().replace("_", "-") not in described:
            raise RuntimeError(f"the server has no setting {name}")


def lookups(
    seed: Seed, question: Question, protocol: str = "json", valkey: bool = False, **settings
) -> Side:
    def take(lab: Lab) -> Sample:
        tier = {"VALKEY_URL": lab.keep(Valkey, Valkey).url} if valkey else {}
        server = lab.seeded(seed, **settings, **tier)
        _require_settings(server, settings)
        work = _lookup_work(seed, question) | {"protocol": protocol}
        lab.generate(server.url, work | _BRIEFLY, _token(lab, question))  # It may have restarted.
        return lab.measure(server, work, _token(lab, question))

    return take


def nginx_lookups(seed: Seed, question: Question) -> Side:
    """The same requests, byte for byte, answered by `return 200`."""
    work = _lookup_work(seed, question) | {"expect": "either"}
    return lambda lab: lab.measure(lab.keep(Nginx, Nginx), work, _token(lab, question))


def server_and_dialect(lab: Lab, nginx: bool, tls: bool = False):
    if nginx:
        return Nginx(tls=tls), {"protocol": "webdav"}
    return Product(lab.issuer, tls=tls), {}


def saving(restore: Work, block: int = 0) -> Work:
    """The work that saves, once each, the entries that `restore` asks for."""
    entries = restore["entries"]
    shape = {"size": restore["size"], "block": block}
    return {"do": "save", "entries": entries, "count": entries, "jobs": entries, **shape}


def once(work: Work, *, after: Work | None = None, nginx: bool = False) -> Side:
    """Work on a new, empty server, straight after some other work if that is given."""

    def take(lab: Lab) -> Sample:
        server, dialect = server_and_dialect(lab, nginx)
        with lab.disposable(server):
            if after:
                lab.generate(server.url, after | dialect)
            return lab.measure(server, work | dialect)

    return take


def later(work: Work, *, after: Work, nginx: bool = False, tls: bool = False) -> Side:
    """Work on one server for all rounds, which has had the time to merge what it was given."""

    @contextmanager
    def prepare(lab: Lab) -> Iterator[tuple]:
        server, dialect = server_and_dialect(lab, nginx, tls)
        with lab.disposable(server):
            lab.generate(server.url, after | dialect)
            Meter(server.process.pid).settle(quiet_seconds=1.5, limit_seconds=60)
            yield server, dialect

    def take(lab: Lab) -> Sample:
        server, dialect = lab.keep(take, lambda: prepare(lab))
        return lab.measure(server, work | dialect)

    return take


def finalizing(size: int, block: int) -> Side:
    """The block list and the finalize call together. A small save first pays for the start."""
    first = {"do": "save", "key": "first", "count": 1, "block": block}
    save = once({"do": "save", "count": 1, "size": size, "block": block, "streams": 4}, after=first)

    def take(lab: Lab) -> Sample:
        steps = save(lab)["mean_step_ms"]
        return {"milliseconds": steps["list"] + steps["finalize"]}

    return take


def idle(lab: Lab) -> Sample:
    """After one small save and restore."""
    with lab.disposable(Product(lab.issuer)) as server:
        lab.generate(server.url, {"do": "round-trip", "count": 1})
        meter = Meter(server.process.pid)
        meter.settle()
        return meter.memory()


def timed(action: Callable[[], object], operations: float = 1) -> Sample:
    start = time.perf_counter()
    action()
    seconds = time.perf_counter() - start
    return {
        "milliseconds": seconds * 1000,
        "operations": operations,
        "operations_a_second": operations / seconds,
    }


def starting(seed: Seed) -> Side:
    def take(lab: Lab) -> Sample:
        server = lab.seeded(seed)
        server.stop()
        return timed(server.start) | Meter(server.process.pid).memory()

    return take


def subcommand(seed: Seed, *arguments: str) -> Side:
    def run(server: Product):
        result = server.run(*arguments)
        if result.stderr or not result.stdout:  # Status 1 may only mean that a key would miss.
            raise RuntimeError(f"{arguments[0]}: status {result.returncode}: {result.stderr}")

    def take(lab: Lab) -> Sample:
        server = lab.seeded(seed)
        return lab.watch(server, lambda: timed(lambda: run(server)))

    return take


def dashboard(seed: Seed) -> Side:
    """The page, then the slowest of the management API's reads that need no parameter."""

    def get(url: str):
        return request("GET", url, headers={"X-Api-Key": MANAGEMENT_KEY}).expect(200)

    def plain_reads(server: Product) -> Iterator[str]:
        description = get(f"{server.url}/management-api/_docs/spec.json").json()
        root = urlsplit(description.get("servers", [{"url": ""}])[0]["url"]).path.rstrip("/")
        for path, item in description["paths"].items():
            if "get" in item and "{" not in path:
                yield server.url + root + path

    def load(server: Product, reads: list[str]) -> Sample:
        page = timed(lambda: get(f"{server.url}/"))["milliseconds"]
        slowest = max(timed(lambda url=url: get(url))["milliseconds"] for url in reads)
        return {"milliseconds": page + slowest}

    def take(lab: Lab) -> Sample:
        server = lab.seeded(seed)
        key = {"X-Api-Key": MANAGEMENT_KEY}
        reads = [url for url in plain_reads(server) if request("GET", url, None, key).status != 400]
        return lab.watch(server, lambda: load(server, reads))

    return take
