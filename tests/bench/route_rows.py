"""Rows for the routes and subcommands that are not a lookup, a save or a restore."""

from contextlib import closing

from bench import sides
from bench.lab import Lab, Sample
from bench.servers import Nginx, Product, Seed
from bench.table import Row
from harness.results_origin import ARTIFACT_SERVICE
from harness.tokens import REPOSITORY, numeric_id
from harness.web import connect, read_response

_CALLS = 1000
_MOST_BLOCKS = 100_000
_DELETED_ENTRIES = 20_000


def _calls_in_turn(method: str, url: str, body: bytes | None = None, **headers: str) -> Sample:
    connection, target = connect(url)

    def call_all():
        for _ in range(_CALLS):
            connection.request(method, target, body, headers)
            read_response(connection).expect(200)

    with closing(connection):
        return sides.timed(call_all, _CALLS)


def _scrapes(seed: Seed) -> sides.Side:
    def take(lab: Lab) -> Sample:
        server = lab.seeded(seed)
        return lab.watch(server, lambda: _calls_in_turn("GET", f"{server.url}/metrics"))

    return take


def _artifact_calls(passed_through: bool) -> sides.Side:
    def take(lab: Lab) -> Sample:
        server = origin = lab.keep(Nginx, Nginx)
        if passed_through:
            settings = {"DEFAULT_ACTIONS_RESULTS_URL": origin.url}
            server = lab.keep(Product, lambda: Product(lab.issuer, **settings))
        url, token = f"{server.url}{ARTIFACT_SERVICE}/ListArtifacts", f"Bearer {lab.main_token}"
        return lab.watch(server, lambda: _calls_in_turn("POST", url, b"{}", Authorization=token))

    return take


def _deleting(lab: Lab) -> Sample:
    """The CPU time includes deleting the payloads, which goes on after the command has ended."""
    count = _DELETED_ENTRIES
    work = {"do": "save", "key": "key-{entry}", "entries": count, "count": count, "jobs": 64}

    def delete(server: Product):
        result = server.run("delete", "--prefix", "key-", "--yes")
        if f"Deleted {count:,} entries" not in result.stdout:
            raise RuntimeError(f"delete: {result.stdout}{result.stderr}")

    with lab.disposable(Product(lab.issuer)) as server:
        lab.generate(server.url, work)
        return lab.watch(server, lambda: sides.timed(lambda: delete(server), count))


def rows(million: Seed) -> list[Row]:
    """None of them changes the seed."""

    def search(name: str, work: str, *arguments: str, ceiling: int = 2000) -> Row:
        """The ceiling is in milliseconds, and is lower for a search that the dashboard makes."""
        side = sides.subcommand(million, "list", *arguments)
        title = f"`list` at a million entries: {work}"
        return Row(name, title, "milliseconds", side, ceilings={"milliseconds": ceiling})

    largest = "--repository", numeric_id(REPOSITORY), "--sort", "largest"
    return [
        search("search-ref", "a ref that matches nothing", "--ref", "refs/heads/none"),
        search(
            "search-size", "the largest of one repository that has them all", *largest, ceiling=200
        ),
        search("search-count", "an exact count under their prefix", million.prefix, "--json"),
        search("search-deep", "the page in the middle", "--page", str(million.entries // 40)),
        Row(
            "delete-dry-run",
            "`delete --dry-run` of a million entries, by prefix",
            "milliseconds",
            sides.subcommand(million, "delete", "--prefix", million.prefix, "--dry-run"),
        ),
        Row(
            "delete",
            f"`delete` of {_DELETED_ENTRIES:,} entries",
            "operations_a_second",
            _deleting,
            heavy=True,
        ),
        Row(
            "metrics",
            "`/metrics` at a million entries, one call at a time",
            "operations_a_second",
            _scrapes(million),
        ),
        Row(
            "passthrough",
            "Results Passthrough to nginx, one call at a time",
            "operations_a_second",
            _artifact_calls(passed_through=True),
            _artifact_calls(passed_through=False),
            against="straight to it",
        ),
        Row(
            "block-list",
            f"Block list and finalize of {_MOST_BLOCKS:,} blocks",
            "milliseconds",
            sides.finalizing(_MOST_BLOCKS * 16, block=16),
            heavy=True,
        ),
    ]
