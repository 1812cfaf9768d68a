"""Budgets, eviction and full volumes, and the readers that must not notice them."""

import contextlib
import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.build_tools import ToolClient
from harness.client import VERSION, Upload
from harness.payloads import KIB, MIB, make_payload
from harness.server import Server
from harness.together import together
from harness.volume import store_on_small_volume, volume_root
from harness.waiting import wait_until
from harness.web import SlowDownload, UnfinishedRequest


@pytest.mark.slow
@pytest.mark.one_backend
def test_eviction_takes_the_least_recently_used_and_spares_granted_downloads(start_server):
    server = start_server(CACHE_MAX_SIZE_BYTES=100 * KIB, DB_PAYLOADS_MAX_SIZE_BYTES=0)
    client, payload = server.client(), make_payload(25 * KIB)
    client.save("granted", payload)
    granted = client.lookup("granted").url
    for key in ("looked-up", "unused", "recent"):
        client.save(key, payload)
    assert client.lookup("looked-up"), "usage is at the budget, not over it"

    client.save("newest", payload)
    wait_until(lambda: len(server.stored_files()) == 4, "the unused entry's bytes to be deleted")
    keys = ("granted", "looked-up", "unused", "recent", "newest")
    assert [key for key in keys if client.lookup(key)] == ["looked-up", "recent", "newest"]
    assert blob.download(granted) == payload


def test_one_repository_cannot_flush_another(start_server):
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=100 * KIB)
    modest, greedy = (server.client("v1", repository=name) for name in ("a/modest", "a/greedy"))
    modest.save("key", b"payload")
    for key in ("first", "second", "third"):
        greedy.save(key, make_payload(40 * KIB))
    wait_until(lambda: not greedy.listing("first"), "eviction")
    assert greedy.lookup("second")
    assert modest.restore("key") == b"payload"


@pytest.mark.parametrize("budget", ["CACHE_MAX_SIZE_BYTES", "CACHE_REPOSITORY_MAX_SIZE_BYTES"])
def test_a_payload_over_a_budget_is_refused_and_evicts_nothing(start_server, budget):
    server = start_server(**{budget: 1000})
    v1, v2 = server.client("v1"), server.client("v2")
    v2.save("kept", b"payload")
    assert "1000" in v1.refusal(v1.send_reserve("large", cacheSize=1001), 400)
    assert "1000" in blob.refusal(blob.put_blob(v2.reserve("large").url, bytes(1001)), 413)
    assert v2.restore("kept") == b"payload"


@pytest.mark.slow
@pytest.mark.concurrent
def test_32_readers_get_the_right_bytes_through_merge_and_eviction(start_server):
    server = start_server(CACHE_MAX_SIZE_BYTES=10 * MIB)
    client, payload = server.client("v1"), make_payload(8 * MIB)
    server.client().save("key", payload, block_size=MIB)
    url, done, fillers = client.lookup("key").url, threading.Event(), itertools.count()

    def keep_reading():
        while not done.wait(1):
            assert blob.download(url) == payload
        assert blob.download(url) == payload

    def push_over_the_budget() -> bool:
        client.save(f"filler-{next(fillers)}", bytes(3 * MIB))
        return not client.listing("key")

    with SlowDownload(url) as slow, ThreadPoolExecutor(31) as pool:
        head = slow.read(1000)
        readers = [pool.submit(keep_reading) for _ in range(31)]
        try:
            wait_until(lambda: server.stored_files("merged"), "the Merge")
            push_over_the_budget()
        finally:
            done.set()
        for reader in readers:
            reader.result()
        assert head + slow.read() == payload

    # Eviction passed over the entry while it had readers.
    wait_until(push_over_the_budget, "the entry to be evicted")
    assert blob.download(url) == payload


@pytest.fixture
def small_server(issuer, backend_settings):
    """Its store is a 16 MiB mount apart from its data folder, and it has no temporary folder."""
    server = Server(issuer, TMPDIR="/nonexistent", **backend_settings)
    with contextlib.closing(server):
        store_on_small_volume(server, 16 * MIB)
        server.start()
        yield server
        print(server.log()[-8000:])


def try_to_save(client, key: str, payload: bytes) -> bool:
    """A full volume may refuse the bytes, but never as "already exists" or with a 5xx to retry."""
    reservation = client.send_reserve(key).expect(200).json()
    if not reservation["ok"]:
        assert "space" in reservation["message"]
        return False
    upload = Upload(key, VERSION, reservation["signed_upload_url"])
    response = blob.put_blob(upload.url, payload)
    if response.status != 201:
        assert "space" in blob.refusal(response, 413)
        return False
    client.finalize(upload, len(payload))
    return True


def test_ranges_that_fill_the_volume_together_are_refused_and_leave_nothing(small_server):
    small_server.settings["CACHE_MAX_SIZE_BYTES"] = "1GiB"
    small_server.restart()
    client, volume = small_server.client("v1"), volume_root(small_server)
    upload = client.reserve("key")

    def send(number: int):
        return client.send_chunk(upload, number * 6 * MIB, bytes(6 * MIB))

    refused = [reply for reply in together(send, range(4)) if reply.status == 400]
    assert "space" in client.refusal(refused[0], 400)
    wait_until(lambda: shutil.disk_usage(volume).used < MIB, "the Part to go")
    client.save("key", make_payload(4 * MIB), block_size=MIB)
    assert client.restore("key") == make_payload(4 * MIB)


@pytest.mark.slow
def test_saving_twice_the_volume_leaves_the_server_working(small_server):
    client, attempts, saved = small_server.client(), itertools.count(), []

    def save_one() -> bool:
        key = f"{next(attempts)}."
        if try_to_save(client, key, make_payload(MIB, key)):
            saved.append(key)
        return len(saved) == 32

    wait_until(save_one, "32 MiB to be saved")
    assert client.restore(saved[-1]) == make_payload(MIB, saved[-1])
    assert client.lookup(saved[0]) is None


@pytest.mark.slow
def test_a_volume_filled_by_other_data_recovers_with_no_save_completing(small_server):
    client, volume = small_server.client(), volume_root(small_server)
    for number in range(8):
        client.save(f"{number}.", make_payload(MIB, str(number)))
    with contextlib.suppress(OSError):
        (volume / "other-data").write_bytes(bytes(16 * MIB))

    assert not try_to_save(client, "refused", bytes(8 * MIB))
    wait_until(lambda: shutil.disk_usage(volume).free >= 16 * MIB // 20, "free space")
    assert client.restore("7.") == make_payload(MIB, "7")
    client.save("small", b"payload")


@pytest.mark.slow
@pytest.mark.one_backend
def test_the_cache_turns_over_for_ever_beside_other_data(small_server):
    client = small_server.client()
    (volume_root(small_server) / "other-data").write_bytes(bytes(10 * MIB))
    for number in range(90):
        client.save(f"{number}.", bytes(200 * KIB))
    assert client.restore("70.") == bytes(200 * KIB)


@pytest.mark.one_backend
@pytest.mark.parametrize("senders", [1, 4])
def test_blocks_that_overflow_the_volume_cost_another_repository_nothing(small_server, senders):
    other, greedy = (small_server.client(repository=name) for name in ("a/other", "a/greedy"))
    for number in range(12):
        other.save(f"{number}.", bytes(MIB))
    url = greedy.reserve("huge").url

    def send_until_refused(_):
        while (reply := blob.put_block(url, blob.new_block_id(), bytes(100 * KIB))).status == 201:
            pass
        return reply.status

    assert set(together(send_until_refused, range(senders))) <= {404, 413}
    other.save("next", bytes(MIB))
    assert all(other.lookup(f"{number}.") for number in range(12))


def test_parallel_uploads_cannot_pass_the_repositorys_budget_together(start_server):
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=2 * MIB)
    client = server.client()
    urls = [client.reserve(str(number)).url for number in range(8)]
    replies = together(lambda url: blob.put_blob(url, bytes(2 * MIB)), urls)
    assert sorted(reply.status for reply in replies) == [201] + 7 * [413]


@pytest.mark.slow
def test_inodes_count_as_space(issuer):
    server = Server(issuer, DB_PAYLOADS_MAX_SIZE_BYTES=0)
    with contextlib.closing(server):
        store_on_small_volume(server, 64 * MIB, inodes=400)
        server.start()
        client = server.client()
        for number in range(400):
            client.save(f"{number}.", b"payload")
        assert client.restore("350.") == b"payload"
        assert client.lookup("0.") is None

        with contextlib.suppress(OSError):
            for number in itertools.count():
                (volume_root(server) / f"other-{number}").touch()
                client.send_reserve(f"pressing-{number}")
        wait_until(lambda: "inodes" in server.run("status").stdout, "status to name the cause")


def tool_client(server, repository: str) -> ToolClient:
    return ToolClient(server.url, "http", server.issuer.token(repository=repository))


@pytest.mark.parametrize("budget", ["CACHE_MAX_SIZE_BYTES", "CACHE_REPOSITORY_MAX_SIZE_BYTES"])
@pytest.mark.parametrize("percent", [100, 10 * KIB], ids=["small", "large"])
def test_what_eviction_would_take_too_is_refused_and_evicts_nothing(start_server, budget, percent):
    server = start_server(**{budget: 100 * percent})
    client, tool = server.client("v1", repository="a/own"), tool_client(server, "a/own")
    client.save("kept", bytes(20 * percent))
    payload = bytes(92 * percent)

    upload = client.reserve("large")
    client.send_chunk(upload, 0, payload).expect(204)
    assert "over 90%" in client.refusal(client.send_finalize(upload, len(payload)), 400)
    assert "over 90%" in tool.put("large", payload).expect(413).text
    assert (client.lookup("large"), tool.read("large")) == (None, None)
    assert client.restore("kept") == bytes(20 * percent)


def test_a_block_that_is_listed_many_times_displaces_nothing(start_server):
    server = start_server(CACHE_MAX_SIZE_BYTES=400 * KIB)
    other, greedy = (server.client(repository=name) for name in ("a/other", "a/greedy"))
    for number in range(20):
        other.save(f"{number}.", bytes(15 * KIB))
    upload, block = greedy.reserve("repeats"), blob.new_block_id()
    blob.put_block(upload.url, block, bytes(KIB)).expect(201)
    blob.put_block_list(upload.url, [block] * 359).expect(201)
    assert "repeats or copies" in greedy.send_finalize(upload, 359 * KIB).text
    assert greedy.lookup("repeats") is None
    assert all(other.lookup(f"{number}.") for number in range(20))


def test_a_restarted_payload_is_told_that_its_earlier_blocks_count(start_server):
    client = start_server(CACHE_MAX_SIZE_BYTES=100 * KIB).client()
    url = client.reserve("key").url
    blob.put_block(url, blob.new_block_id(), bytes(50 * KIB)).expect(201)
    refused = blob.put_block(url, blob.new_block_id(), bytes(60 * KIB))
    assert "the blocks sent to this upload" in blob.refusal(refused, 413)
    client.save("key", bytes(60 * KIB))


@pytest.mark.one_backend
def test_a_tools_puts_in_flight_count_against_the_repository(start_server):
    server = start_server(CACHE_REPOSITORY_MAX_SIZE_BYTES=MIB)
    tool, payload = tool_client(server, "a/own"), bytes(800 * KIB)
    with UnfinishedRequest("PUT", tool.url + "first", len(payload), tool.headers) as first:
        first.send(payload[:-1])
        wait_until(server.stored_files, "the first put to begin")
        assert "unfinished uploads" in tool.put("second", payload).expect(413).text
        first.send(payload[-1:])
        assert first.response().status < 300
    assert tool.read("first") == payload


@pytest.mark.one_backend
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_tools_put_that_overflows_the_volume_costs_others_nothing(small_server, is_chunked):
    other = small_server.client(repository="a/other")
    for number in range(12):
        other.save(f"{number}.", bytes(MIB))
    pieces = [bytes(MIB)] * 14
    refused = tool_client(small_server, "a/greedy").put(
        "huge", pieces if is_chunked else b"".join(pieces)
    )
    assert "volume" in refused.expect(413).text
    assert all(other.lookup(f"{number}.") for number in range(12))


def test_a_short_volume_keeps_the_payloads_in_the_database(small_server):
    tool = tool_client(small_server, "a/own")
    for number in range(50):
        tool.put(str(number), bytes(8 * KIB))
    tool.put("file", bytes(200 * KIB))
    with contextlib.suppress(OSError):
        (volume_root(small_server) / "other-data").write_bytes(bytes(16 * MIB))

    assert "volume is full" in tool.put("refused", b"payload").expect(413).text
    assert tool.read("file") is None
    assert all(tool.read(str(number)) for number in range(50))
