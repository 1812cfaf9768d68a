"""Every speed target, in groups. Ratios are of ours to nginx unless a row says otherwise."""

from bench import (
    bucket_sides,
    client_rows,
    copy_rows,
    disk_rows,
    hard_rows,
    month_rows,
    route_rows,
    sides,
    tool_rows,
)
from bench.generator import GIB, KIB, MIB, Work
from bench.job_rows import job_rows
from bench.servers import Seed
from bench.sides import Question, exact, later, lookups, missing, once, prefixed, repeated, saving
from bench.table import Row
from harness.azurite import Azurite
from harness.minio import Minio

RATE, THROUGHPUT, TIME = "operations_a_second", "mebibytes_a_second", "milliseconds"
LEAN = {"private_mib": 40}

USUAL = Seed("100k", 100_000, "Linux-build-{group}-")
MILLION = Seed("million", 1_000_000, "Linux-build-")
CLUSTER = Seed("postgres", 100_000, "Linux-build-{group}-", postgres=True)
SEEDS = {seed.name: seed for seed in (USUAL, MILLION, CLUSTER)}

QUESTIONS = {
    "exact": (exact, "exact hits on random keys"),
    "prefix": (prefixed, "prefix hits behind a new primary key"),
    "miss": (missing, "misses over 3 scopes and 5 keys"),
}

EIGHT = {"size": 128 * MIB, "entries": 8, "jobs": 8}
SAVE_EIGHT = {"do": "save", "count": 8, **EIGHT}
SAVE_IN_BLOCKS = SAVE_EIGHT | {"block": 32 * MIB, "streams": 4}
SAVE_LIKE_BUILDKIT = {"do": "save", "count": 1, "size": 512 * MIB, "block": MIB}
SAVE_LIKE_SCCACHE = {"do": "round-trip", "key": "{unique}", "size": 256 * KIB, "jobs": 32}
SAVE_SMALL = SAVE_LIKE_SCCACHE | {"size": 2 * KIB}
RESTORE_EIGHT = {"do": "restore", **EIGHT}
RESTORE_RANGES = RESTORE_EIGHT | {"range": 4 * MIB, "streams": 8}
RESTORE_SHARED = RESTORE_EIGHT | {"entries": 1}
# One turn of all 500 takes most of a second, so a round is longer than others.
RESTORE_CROWD = {"do": "restore", "size": 8 * MIB, "entries": 1, "jobs": 500, "milliseconds": 5000}
RESTORE_ONE = {"do": "restore", "size": GIB, "entries": 1, "count": 1}
MOVE_EIGHT_LARGE = SAVE_EIGHT | {"do": "round-trip", "size": GIB, "block": 64 * MIB}


def _lookup(name: str, question: Question, work: str) -> Row:
    both = lookups(USUAL, question), sides.nginx_lookups(USUAL, question)
    title = f"Lookups at 100,000 entries: {work}"
    return Row(f"lookup-{name}", title, RATE, *both, ceilings=LEAN)


def _variant(name: str, work: str, question: Question, seed: Seed, protocol: str = "json") -> Row:
    both = lookups(seed, question, protocol), lookups(USUAL, question)
    return Row(name, work, RATE, *both, "JSON at 100,000", at_least=0.8, ceilings=LEAN)


def _cluster(name: str, work: str, question: Question, valkey: bool, target: float) -> Row:
    both = lookups(CLUSTER, question, valkey=valkey), sides.nginx_lookups(CLUSTER, question)
    return Row(name, work, RATE, *both, at_least=target)


def _with_valkey(name: str, work: str, question: Question) -> Row:
    both = lookups(CLUSTER, question, valkey=True), lookups(CLUSTER, question)
    return Row(name, f"Postgres and Valkey: {work}", RATE, *both, "Postgres alone", at_least=2 / 3)


def _save(name: str, work: str, load: Work, target: float) -> Row:
    both = once(load), once(load, nginx=True)
    return Row(name, work, THROUGHPUT, *both, at_least=target, ceilings=LEAN)


def _first(restore: Work, nginx: bool = False) -> sides.Side:
    save = saving(restore, block=0 if nginx else 32 * MIB)
    return once(restore | {"count": restore["entries"]}, after=save, nginx=nginx)


def _later(restore: Work, nginx: bool = False, tls: bool = False) -> sides.Side:
    save = saving(restore, block=0 if nginx else 32 * MIB)
    return later(restore, after=save, nginx=nginx, tls=tls)


def _restore(name: str, work: str, side, load: Work, ceilings: dict = LEAN) -> Row:
    both = side(load), side(load, nginx=True)
    # Checks may cost a quarter of the speed, but a tenth where a matrix of jobs reads one entry.
    target = 0.9 if load["entries"] == 1 else 0.75
    return Row(name, work, THROUGHPUT, *both, at_least=target, ceilings=ceilings)


def _answer(name: str, work: str, side: sides.Side) -> Row:
    return Row(name, f"{work} with a million entries", TIME, side, ceilings={TIME: 200})


def _bucket_rows(group: str, kind: bucket_sides.Kind, place: str) -> list[Row]:
    return [
        Row(
            f"{group}-cold",
            f"One cold restore of 1 GiB from {place}",
            THROUGHPUT,
            bucket_sides.cold(kind, RESTORE_ONE),
            bucket_sides.one_connection,
            against="one connection",
            at_least=6,
        ),
        Row(
            f"{group}-buildkit",
            f"One save of 256 MiB to {place} in 1 MiB blocks",
            THROUGHPUT,
            bucket_sides.save(kind, SAVE_LIKE_BUILDKIT | {"size": 256 * MIB}),
            bucket_sides.one_put_for_each_block,
            against="a PUT for each block",
            at_least=5,
        ),
        Row(
            f"{group}-local",
            "One restore of 1 GiB from the local tier",
            THROUGHPUT,
            bucket_sides.warm(kind, RESTORE_ONE),
            _later(RESTORE_ONE),
            against="filesystem store",
            at_least=0.9,
        ),
        Row(
            f"{group}-shared",
            "Read from the bucket for 32 cold restores of one entry",
            "payloads_read",
            bucket_sides.cold(kind, RESTORE_ONE | {"size": 128 * MIB, "jobs": 32, "count": 32}),
            ceilings={"payloads_read": 1.1},
        ),
        Row(
            f"{group}-memory",
            f"10 jobs each sending 8 blocks of 64 MiB at once to {place}",
            THROUGHPUT,
            bucket_sides.save(
                kind,
                {"do": "save", "size": 512 * MIB, "block": 64 * MIB, "streams": 8}
                | {"entries": 10, "jobs": 10, "count": 10},
            ),
            ceilings={"resident_mib": 96},
            heavy=True,
        ),
    ]


GROUPS = {
    "lookups": [_lookup(name, *details) for name, details in QUESTIONS.items()],
    "protocols": [
        _variant(f"{protocol}-{name}", f"Lookups in {protocol}: {work}", question, USUAL, protocol)
        for protocol in ("v1", "protobuf")
        for name, (question, work) in QUESTIONS.items()
    ],
    "saves": [
        _save("save-blocks", "8 saves of 128 MiB at once, in 32 MiB blocks", SAVE_IN_BLOCKS, 1.2),
        _save("save-whole", "8 saves of 128 MiB at once, as single PUTs", SAVE_EIGHT, 1.2),
        _save("save-buildkit", "One save of 512 MiB in 1 MiB blocks", SAVE_LIKE_BUILDKIT, 1.0),
        Row(
            "sccache",
            "256 KiB saved then restored, 32 at once",
            RATE,
            once(SAVE_LIKE_SCCACHE | {"protocol": "protobuf"}),
            once(SAVE_LIKE_SCCACHE, nginx=True),
            at_least=0.6,
            ceilings=LEAN,
        ),
        Row(
            "small",
            "2 KiB saved then restored, 32 at once",
            RATE,
            once(SAVE_SMALL | {"protocol": "protobuf"}),
            once(SAVE_SMALL, nginx=True),
            at_least=0.45,
            ceilings=LEAN,
        ),
    ],
    "tools": tool_rows.ROWS,
    "disk": disk_rows.ROWS,
    "copy": copy_rows.ROWS,
    "month": month_rows.ROWS,
    "restores": [
        _restore("restore-first", "8 first restores of 128 MiB at once", _first, RESTORE_EIGHT),
        _restore("restore-later", "8 later restores of 128 MiB at once", _later, RESTORE_EIGHT),
        _restore("ranges-first", "8 first restores in 4 MiB ranges", _first, RESTORE_RANGES),
        _restore("ranges-later", "8 later restores in 4 MiB ranges", _later, RESTORE_RANGES),
        _restore(
            "restore-shared", "8 restores of one 128 MiB entry at once", _later, RESTORE_SHARED
        ),
        _restore("restore-crowd", "500 readers of one 8 MiB entry", _later, RESTORE_CROWD, {}),
        Row(
            "restore-unmerged",
            "The first restore of 1 GiB saved in blocks",
            THROUGHPUT,
            _first(RESTORE_ONE),
            _later(RESTORE_ONE),
            against="a later one",
            at_least=0.8,
        ),
        Row(
            "restore-tls",
            "8 restores of 128 MiB at once over TLS",
            THROUGHPUT,
            _later(RESTORE_EIGHT, tls=True),
            _later(RESTORE_EIGHT, tls=True, nginx=True),
            at_least=0.7,
        ),
    ],
    "hard": hard_rows.ROWS,
    "sizes": [
        Row("idle", "Memory when idle", "private_mib", sides.idle, ceilings={"private_mib": 4}),
        Row(
            "memory-large",
            "8 payloads of 1 GiB saved then restored at once",
            THROUGHPUT,
            once(MOVE_EIGHT_LARGE),
            ceilings={"resident_mib": 64},
            heavy=True,
        ),
        Row(
            "finalize",
            "Block list and finalize of 10 GiB",
            TIME,
            sides.finalizing(10 * GIB, block=64 * MIB),
            sides.finalizing(MIB, block=64 * MIB),
            against="1 MiB",
            at_most=3,
            heavy=True,
        ),
    ],
    "cluster": [
        _cluster("cluster-repeated", "Postgres and Valkey: repeated lookups", repeated, True, 0.45),
        _cluster("cluster-exact", "Postgres alone: exact hits on random keys", exact, False, 0.15),
        _cluster("cluster-new", "Postgres alone: lookups that never repeat", prefixed, False, 0.15),
        _with_valkey("cluster-new-valkey", "lookups that never repeat", prefixed),
        _with_valkey("cluster-lone-valkey", "single keys that never repeat", sides.lone),
    ],
    "bucket": [
        *_bucket_rows("bucket", Minio, "a bucket"),
        Row(
            "bucket-tls",
            "128 lookups at once, each on a new TLS connection to a bucket",
            RATE,
            bucket_sides.reconnecting(with_public_roots=True),
            bucket_sides.reconnecting(with_public_roots=False),
            against="one trusted root",
            at_least=0.8,
        ),
    ],
    "azure": _bucket_rows("azure", Azurite, "Azurite"),
    "operating": [
        _answer("list", "`list`", sides.subcommand(MILLION, "list")),
        _answer("status", "`status`", sides.subcommand(MILLION, "status")),
        _answer("explain", "`explain`", sides.subcommand(MILLION, "explain", "Linux-build-none")),
        _answer("dashboard", "The dashboard", sides.dashboard(MILLION)),
        Row(
            "recording",
            "Misses, with lookups recorded",
            RATE,
            lookups(USUAL, missing),
            lookups(USUAL, missing, RECORD_LOOKUPS=False),
            against="not recorded",
            at_least=0.9,
        ),
    ],
    "routes": route_rows.rows(MILLION),
    "clients": client_rows.ROWS,
    "million": [
        *(
            _variant(f"million-{name}", f"Lookups at a million entries: {work}", question, MILLION)
            for name, (question, work) in QUESTIONS.items()
        ),
        Row(
            "start",
            "Start to healthy with a million entries",
            TIME,
            sides.starting(MILLION),
            ceilings={TIME: 50},
        ),
    ],
    "jobs": job_rows(USUAL, MILLION),
}
