"""Lifetimes of minutes to months, on a false clock. Only with SQLite is that the only clock."""

import pytest

from harness import blob
from harness.clock import let_time_pass
from harness.management import Management
from harness.payloads import KIB
from harness.server import Server
from harness.waiting import wait_until
from harness.web import request

MINUTE, HOUR, DAY = 60, 3600, 86400
FAR_FUTURE = 2**33


@pytest.fixture
def server(issuer):
    with Server(issuer) as server:
        yield server
        print(server.log()[-8000:])


def test_an_idle_upload_is_taken_over_and_its_url_then_writes_nothing(server):
    vanished, successor = server.client(), server.client()
    stale = vanished.reserve("key")
    blob.put_block(stale.url, blob.new_block_id(), b"half of it").expect(201)
    let_time_pass(server, MINUTE)
    successor.refusal(successor.send_reserve("key"), 409)

    let_time_pass(server, 3 * MINUTE)
    upload = successor.reserve("key")
    successor.write(upload, b"payload")
    blob.refusal(blob.put_blob(stale.url, b"changed"), 404)
    vanished.refusal(vanished.send_finalize(stale, 7), 404)
    successor.finalize(upload, 7)
    assert successor.restore("key") == b"payload"


def test_a_slow_upload_that_keeps_sending_is_kept(server):
    owner, rival = server.client("v1"), server.client()
    upload = owner.reserve("key")
    for minute in range(1, 4):
        let_time_pass(server, minute * MINUTE)
        rival.refusal(rival.send_reserve("key"), 409)
        owner.send_chunk(upload, minute - 1, b"x").expect(204)
    owner.finalize(upload, 3)


def test_an_abandoned_upload_is_swept_and_reported(server):
    client = server.client()
    client.write(client.reserve("half-sent"), bytes(100 * KIB))
    client.headers["Host"] = "unreachable.example"
    client.reserve("never-sent")
    let_time_pass(server, 15 * MINUTE)
    server.wait_for_log("never-sent", "unreachable.example")
    wait_until(lambda: server.metrics()["cache_abandoned_uploads_total"] == 2, "both to be counted")
    wait_until(lambda: not server.stored_files(), "its Part to be deleted")


def test_a_download_url_lives_six_hours(server):
    client = server.client(exp=FAR_FUTURE)
    client.save("key", b"payload")
    url = client.lookup("key").url
    let_time_pass(server, 6 * HOUR - 10 * MINUTE)
    assert blob.download(url) == b"payload"
    let_time_pass(server, 6 * HOUR + 10 * MINUTE)
    assert "expired" in blob.refusal(request("GET", url), 403)
    assert client.restore("key") == b"payload"


def test_entries_expire_by_their_last_access_or_else_their_save(server):
    """A longer step of the clock than these would not count as time that has passed."""
    server.settings["CACHE_CLEANUP_OLDER_THAN_DAYS"] = 12 * MINUTE / DAY
    client = server.client("v1", exp=FAR_FUTURE)
    client.save("never-read", b"payload")
    client.save("read", b"payload")
    let_time_pass(server, 7 * MINUTE)
    url = client.lookup("read").url

    let_time_pass(server, 14 * MINUTE)
    wait_until(lambda: not client.listing("never-read"), "the first entry to expire")
    assert client.listing("read")
    let_time_pass(server, 21 * MINUTE)
    wait_until(lambda: not client.listing("read"), "the second entry to expire")
    let_time_pass(server, DAY)
    wait_until(lambda: request("GET", url).status == 404, "the expired URL to say that it is gone")


def test_starting_with_the_clock_a_year_ahead_expires_nothing(server):
    client = server.client(exp=FAR_FUTURE)
    client.save("key", b"payload")
    let_time_pass(server, 365 * DAY)
    Management(server).post("/cleanup", job="expire")
    assert client.restore("key") == b"payload"


@pytest.mark.slow
def test_orphaned_storage_goes_after_its_grace_period_and_foreign_files_stay(server):
    client = server.client(exp=FAR_FUTURE)
    client.save("kept", bytes(100 * KIB))
    orphan = server.storage_folder / ("ab" * 16) / "merged"
    foreign = server.storage_folder / "1234567890" / "merged"
    for file in (orphan, foreign):
        file.parent.mkdir()
        file.write_bytes(b"left behind")

    let_time_pass(server, 25 * HOUR)
    wait_until(lambda: not orphan.exists(), "the sweep")
    assert client.restore("kept") == bytes(100 * KIB)
    assert foreign.exists()
