"""No damaged byte is sent or merged, whether it lies in a file, the local tier or a bucket."""

import http.client
import json
import os
import random
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from harness import blob
from harness.bucket_contents import payload_objects, wait_for_merges
from harness.management import Management
from harness.payloads import KIB, MIB, make_payload
from harness.postgres import run_sql
from harness.samples import SAMPLES_FOLDER
from harness.server import Server
from harness.tokens import READ_WRITE
from harness.waiting import wait_until
from harness.web import SlowDownload, request

CHUNK = 256 * KIB
PAYLOAD = make_payload(4 * CHUNK + 1000)
OLD_SAMPLE = SAMPLES_FOLDER / "0.2.0"
REMOVED = 'cache_removals_total{reason="damaged"}'


def flipped(data: bytes, position: int) -> bytes:
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def flip(folder: Path, payload: bytes, position: int):
    """Flips a bit of that byte in each file under the folder that holds it."""
    needle, found = payload[position : position + 16], False
    for path in filter(Path.is_file, folder.rglob("*")):
        if (offset := path.read_bytes().find(needle)) >= 0:
            with path.open("r+b") as file:
                file.seek(offset)
                file.write(flipped(needle, 0))
            found = True
    assert found


def get_range(url: str, start: int, end: int):
    return request("GET", url, None, {"Range": f"bytes={start}-{end - 1}"})


def assert_fails_before(url: str, payload: bytes, position: int):
    with pytest.raises(http.client.IncompleteRead) as cut:
        request("GET", url)
    assert payload[:position].startswith(cut.value.partial)


def assert_healed(server, key: str = "key"):
    client = server.client()
    wait_until(lambda: server.metrics()[REMOVED] == 1, "the entry to be removed")
    assert client.lookup(key) is None
    assert Management(server).get("/explanation", key=key)["outcome"] == "damaged"
    client.save(key, PAYLOAD)
    assert client.restore(key) == PAYLOAD


def change_catalog(server, statement: str):
    """Restarts the server."""
    server.stop()
    if url := server.settings.get("DB_POSTGRES_URL"):
        run_sql(url, statement)
    else:
        with closing(sqlite3.connect(server.data_folder / "catalog.sqlite")) as database:
            database.executescript(statement)
    server.start()


def verify(server, status: int = 0) -> dict:
    result = server.run("verify", "--json")
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(("protocol", "block_size"), [("v2", None), ("v2", 300_000), ("v1", CHUNK)])
def test_a_flipped_bit_cuts_the_download_and_frees_the_key(server, protocol, block_size):
    server.client(protocol).save("key", PAYLOAD, block_size=block_size)
    url = server.client().lookup("key").url
    flip(server.storage_folder, PAYLOAD, 3 * CHUNK)
    with suppress(http.client.IncompleteRead):
        request("GET", url).expect(404)  # A Merge may find the damage first.
    assert_healed(server)


def test_a_range_fails_only_if_it_shares_a_chunk_with_the_damage(server):
    server.client().save("key", PAYLOAD)
    url = server.client().lookup("key").url
    assert blob.download(url) == PAYLOAD
    flip(server.storage_folder, PAYLOAD, CHUNK + 5)
    for start, end in [
        (0, CHUNK),
        (7, 9),
        (2 * CHUNK, len(PAYLOAD)),
        (2 * CHUNK + 1, 4 * CHUNK + 1),
    ]:
        assert get_range(url, start, end).expect(206).body == PAYLOAD[start:end]
    assert "checksum" in blob.refusal(get_range(url, CHUNK + 100, CHUNK + 200), 404)
    assert_healed(server)


@pytest.mark.one_backend
@pytest.mark.parametrize("harm", ["flip", "truncate"])
def test_damage_during_a_download_cuts_it_at_once(server, harm):
    payload = make_payload(48 * MIB)
    server.client().save("key", payload)
    with SlowDownload(server.client().lookup("key").url) as download:
        assert download.read(KIB) == payload[:KIB]
        if harm == "flip":
            flip(server.storage_folder, payload, 47 * MIB)
        else:
            os.truncate(*server.stored_files(), 47 * MIB)
        with pytest.raises(http.client.IncompleteRead) as cut:
            download.read()
    assert cut.value.partial == payload[KIB : 47 * MIB]
    assert_healed(server)


@pytest.mark.slow
def test_a_block_of_several_runs_is_checked_to_its_end(server):
    payload = make_payload(130 * MIB)
    server.client().save("key", payload)
    assert verify(server)["gainedBytes"] == 0
    flip(server.storage_folder, payload, 129 * MIB)
    assert_fails_before(server.client().lookup("key").url, payload, 129 * MIB)


def test_a_block_that_is_listed_twice_is_checked_in_both_places(server):
    client, block = server.client(), PAYLOAD[: CHUNK + 10]
    upload = client.reserve("key")
    blob.put_block(upload.url, "QQ==", block).expect(201)
    blob.put_block_list(upload.url, ["QQ==", "QQ=="]).expect(201)
    client.finalize(upload, 2 * len(block))
    assert verify(server)["gainedBytes"] == 0
    assert client.restore("key") == block * 2


@pytest.mark.parametrize("seed", range(3))
def test_ranges_that_overlap_leave_no_byte_unchecked(start_server, seed):
    server = start_server()
    client, dice = server.client("v1"), random.Random(seed)
    upload, expected = client.reserve("key"), bytearray(PAYLOAD)
    client.write(upload, PAYLOAD, 2 * CHUNK)
    for number in range(8):
        start = dice.randrange(len(PAYLOAD))
        data = make_payload(dice.randint(1, min(CHUNK, len(PAYLOAD) - start)), str(number))
        client.send_chunk(upload, start, data).expect(204)
        expected[start : start + len(data)] = data
    client.finalize(upload, len(PAYLOAD))
    assert verify(server)["gainedBytes"] == 0
    assert client.restore("key") == expected


def test_damage_in_an_overlapped_range_is_not_given_a_checksum(server):
    client = server.client("v1")
    upload = client.reserve("key")
    client.write(upload, PAYLOAD)
    client.send_chunk(upload, 1000, b"later").expect(204)
    flip(server.storage_folder, PAYLOAD, 2000)
    assert "checksum" in client.refusal(client.send_finalize(upload, len(PAYLOAD)), 404)
    client.save("key", PAYLOAD)


@pytest.mark.slow
def test_a_merge_finds_damage_that_no_job_has_met(server):
    client = server.client()
    upload = client.reserve("key")
    blob.put_block(upload.url, "QQ==", PAYLOAD).expect(201)
    blob.put_block_list(upload.url, ["QQ==", "QQ=="]).expect(201)
    flip(server.storage_folder, PAYLOAD, CHUNK)
    client.finalize(upload, 2 * len(PAYLOAD))
    assert_healed(server)
    assert server.metrics()['cache_merges_total{result="merged"}'] == 0


@pytest.mark.one_backend
def test_a_damaged_local_copy_is_fetched_again_unnoticed(start_server, bucket):
    server = start_server(**bucket.settings)
    client = server.client()
    client.save("key", PAYLOAD)
    flip(server.data_folder / "local", PAYLOAD, 2 * CHUNK)
    assert client.restore("key") == client.restore("key") == PAYLOAD
    server.wait_for_log("a local copy was damaged")
    assert server.log().count("a local copy was damaged") == 1
    assert server.metrics()[REMOVED] == 0


@pytest.mark.slow
@pytest.mark.one_backend
def test_damage_in_the_local_tier_is_not_merged_into_the_bucket(start_server, bucket):
    server = start_server(**bucket.settings)
    client = server.client()
    upload = client.reserve("key")
    client.write(upload, PAYLOAD, 2 * CHUNK)
    flip(server.data_folder / "local", PAYLOAD, 3 * CHUNK)
    client.finalize(upload, len(PAYLOAD))
    wait_for_merges(bucket)
    assert verify(server)["entries"] == 1
    assert client.restore("key") == PAYLOAD


@pytest.mark.one_backend
@pytest.mark.parametrize("finder", ["download", "verify"])
def test_a_flipped_bit_in_the_bucket_frees_the_key(start_server, bucket, finder):
    # `verify` must see past a good local copy.
    tier = {"LOCAL_CACHE_MAX_SIZE_BYTES": 0} if finder == "download" else {}
    server = start_server(**bucket.settings, **tier)
    server.client().save("key", PAYLOAD)
    [name] = payload_objects(bucket)
    bucket.put(name, flipped(PAYLOAD, 3 * CHUNK))
    if finder == "download":
        assert_fails_before(server.client().lookup("key").url, PAYLOAD, 3 * CHUNK)
    else:
        assert verify(server, status=3)["damaged"] == 1
    assert_healed(server)


def test_verify_removes_what_is_damaged_or_missing_and_nothing_else(server):
    client = server.client()
    payloads = {key: make_payload(CHUNK, key) for key in ("gone", "key", "sound")}
    payloads |= {"small": b"small", "empty": b""}
    for key, payload in payloads.items():
        client.save(key, payload)
    assert server.run("verify").stdout == "Checked 5 entries, 768.0 KiB. Found no damage.\n"

    next(file for file in server.stored_files() if file.read_bytes() == payloads["gone"]).unlink()
    flip(server.storage_folder, payloads["key"], 5)
    result = server.run("verify")
    assert result.returncode == 3
    assert "Removed 1 entry with damaged bytes.\nRemoved 1 entry with missing" in result.stdout
    assert Management(server).post("/verify")["entries"] == 3
    assert_healed(server)


@pytest.mark.one_backend
def test_verify_keeps_an_entry_that_it_cannot_read(server):
    server.client().save("key", PAYLOAD)
    [file] = server.stored_files()
    kept = file.rename(server.folder / "kept")
    file.symlink_to(file.name)
    report = verify(server, status=3)
    assert report["unreadable"] == 1
    assert "symbolic links" in report["problem"]
    kept.replace(file)
    assert server.client().restore("key") == PAYLOAD


@pytest.mark.slow
def test_the_background_pass_finds_damage_before_a_job_does(start_server):
    server = start_server(VERIFY_INTERVAL_HOURS=0.0001)
    server.client().save("key", PAYLOAD)
    flip(server.storage_folder, PAYLOAD, CHUNK)
    assert_healed(server)


@pytest.mark.one_backend
def test_what_an_earlier_release_stored_gains_checksums_in_the_background(issuer, tmp_path):
    data_folder = shutil.copytree(OLD_SAMPLE / "sqlite", tmp_path / "data")
    entry = json.loads((OLD_SAMPLE / "entries.json").read_text())[1]
    with Server(issuer, DATA_DIR=data_folder, CACHE_CLEANUP_OLDER_THAN_DAYS=0) as server:
        series = 'cache_job_last_success_timestamp_seconds{name="verify"}'
        wait_until(lambda: server.metrics().get(series), "the first step of the pass")
        flip(server.storage_folder, make_payload(entry["size"], entry["key"]), 100)
        client = server.client(repository=entry["repository"], scopes={entry["scope"]: READ_WRITE})
        assert "checksum" in blob.refusal(request("GET", client.lookup(entry["key"]).url), 404)


@pytest.mark.slow
def test_in_a_bucket_only_what_is_restored_is_read_to_gain_checksums(start_server, minio):
    server = start_server(**minio.bucket().settings, VERIFY_INTERVAL_HOURS=0.0001)
    server.client().save("restored", PAYLOAD)
    server.client().save("unused", PAYLOAD[:CHUNK])
    change_catalog(server, "DELETE FROM cached_checksums")
    assert server.client().restore("restored") == PAYLOAD
    Management(server).post("/cleanup", job="verify")
    assert verify(server)["gainedBytes"] == CHUNK
    assert verify(server)["gainedBytes"] == 0


@pytest.mark.slow
@pytest.mark.one_backend
def test_the_database_is_not_migrated_under_a_running_replica_of_an_earlier_release(cluster):
    shutil.copytree(
        OLD_SAMPLE / "postgres" / "storage", cluster.settings["STORAGE_FILESYSTEM_PATH"]
    )
    cluster.sql((OLD_SAMPLE / "postgres" / "catalog.sql").read_text())
    now = "extract(epoch FROM now()) * 1000"
    cluster.sql(f"INSERT INTO cached_replicas VALUES ('earlier', 'store', {now})")
    replica = cluster.new_replica()

    with ThreadPoolExecutor() as pool:
        start = pool.submit(replica.run, "serve")
        beat = f"UPDATE cached_replicas SET seen_at = {now}"
        wait_until(lambda: (cluster.sql(beat), start.done())[1], "the refusal")
    assert start.result().returncode == 1
    assert "Stop all of those replicas" in start.result().stderr + start.result().stdout
    assert cluster.sql("SELECT max(number) FROM cached_migrations").strip() == "2"

    cluster.sql("UPDATE cached_replicas SET seen_at = seen_at - 8000")
    replica.start()
