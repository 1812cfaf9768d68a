"""A bucket that keeps the clouds' rules, and fails in the ways that they do."""

import os
import threading
from http.client import IncompleteRead

import pytest

from harness import blob
from harness.bucket_contents import payload_objects, wait_for_merges
from harness.bucket_front import (
    ALWAYS,
    PAGE_SIZE,
    cut_halfway,
    flip_a_bit,
    hang_up,
    ignore_range,
    lose_reply,
    refuse,
    serve_a_web_page,
)
from harness.clock import let_time_pass, set_clock
from harness.payloads import KIB, MIB, make_payload
from harness.waiting import wait_until
from harness.web import Response, request

pytestmark = [pytest.mark.one_backend, pytest.mark.slow]

SMALL = make_payload(64 * KIB)
LARGE = make_payload(17 * MIB)  # More than one piece.
STORE_ERRORS = 'cache_errors_total{dependency="store"}'
FAILED_MERGES = 'cache_merges_total{result="failed"}'
on_every_service = pytest.mark.parametrize(
    "bucket", ["minio", "fake_gcs", "azurite"], indirect=True
)


@pytest.fixture
def server_on(start_server):
    """With no local copies, every byte comes from the bucket."""
    return lambda front, **more: start_server(
        **front.settings(), LOCAL_CACHE_MAX_SIZE_BYTES=0, **more
    )


def save_in_blocks(server, payload: bytes, sizes: list[int]):
    """The last block takes what is left. They go last first, so that they stay separate Parts."""
    client = server.client("v1")
    upload = client.reserve("key")
    starts = [sum(sizes[:index]) for index in range(len(sizes) + 1)]
    for start, end in reversed(list(zip(starts, [*starts[1:], len(payload)], strict=True))):
        client.send_chunk(upload, start, payload[start:end]).expect(204)
    client.finalize(upload, len(payload))


def bytes_before_failure(url: str, statuses=range(500, 600)) -> bytes:
    """The download must end in an error that the client can see."""
    try:
        reply = request("GET", url)
    except IncompleteRead as cut:
        return cut.partial
    assert reply.status in statuses
    return b""


@pytest.mark.concurrent
def test_equal_blocks_are_joined_inside_the_bucket(server_on, front):
    server = server_on(front)
    payload = LARGE[: 11 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    assert list(wait_for_merges(front.bucket).values()) == [len(payload)]
    assert sum(len(request.body) for request in front.requests) < len(payload) + 64 * KIB
    assert server.client().restore("key") == payload


@pytest.mark.parametrize("sizes", [[6 * MIB, 7 * MIB], [MIB] * 16], ids=["uneven", "small"])
def test_blocks_that_s3_cannot_join_are_cut_into_equal_pieces(server_on, s3_front, sizes):
    server = server_on(s3_front)
    save_in_blocks(server, LARGE, sizes)
    wait_for_merges(s3_front.bucket)
    assert (s3_front.counts["copy"], s3_front.counts["piece"]) == (0, 2)
    assert server.client().restore("key") == LARGE


@pytest.mark.concurrent
def test_many_parts_are_joined_and_deleted_through_short_pages(server_on, front):
    front.bucket.put("gh-actions-cache-other/kept", b"kept")
    server = server_on(front)
    server.client().save("key", SMALL, block_size=KIB)
    wait_for_merges(front.bucket)
    assert front.counts["list"] > 64 / PAGE_SIZE
    assert server.client().restore("key") == SMALL
    assert front.bucket.sizes()["gh-actions-cache-other/kept"] == 4


@pytest.mark.concurrent
def test_a_storm_of_failures_reaches_no_client(server_on, front):
    server = server_on(front)
    for kind in ["put", "stat", "get", "list", "delete", "begin", "copy", "complete", "compose"]:
        front.inject(refuse(503, "SlowDown"), kind)
        front.inject(hang_up, kind)
        front.inject(refuse(429, "rateLimitExceeded"), kind)
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    assert server.client().restore("key") == payload
    wait_for_merges(front.bucket)
    assert server.client().restore("key") == payload
    assert front.faults_fired >= 18
    assert (server.metrics()[STORE_ERRORS], server.metrics()[FAILED_MERGES]) == (0, 0)


@pytest.mark.parametrize("payload", [SMALL, LARGE], ids=["one request", "pieces"])
def test_a_write_that_is_damaged_in_transit_is_refused_and_sent_again(server_on, front, payload):
    server = server_on(front)
    front.inject(flip_a_bit, "put", "piece", times=3)
    server.client().save("key", payload, block_size=len(payload))
    assert front.faults_fired == 3
    assert server.client().restore("key") == payload


def test_a_gcs_emulator_that_ignores_the_checksum_is_caught_by_its_reply(server_on, gcs_front):
    def flip_unnoticed(front, request):
        del request.headers["X-Goog-Hash"]
        return flip_a_bit(front, request)

    server = server_on(gcs_front)
    gcs_front.inject(flip_unnoticed, "put")
    server.client().save("key", SMALL)
    assert gcs_front.faults_fired == 1
    assert server.client().restore("key") == SMALL


def test_a_link_that_damages_every_write_fails_the_save_by_name(server_on, front):
    server = server_on(front)
    front.inject(flip_a_bit, "put", "piece", times=ALWAYS)
    upload = server.client().reserve("key")
    blob.refusal(blob.put_blob(upload.url, LARGE), 503)
    server.wait_for_log("damaged on their way to the bucket")
    assert not payload_objects(front.bucket)


def test_errors_inside_a_200_are_not_taken_for_success(server_on, s3_front):
    server = server_on(s3_front)
    for kind in ["begin", "copy", "complete"]:
        s3_front.inject(refuse(200, "InternalError"), kind)
        s3_front.inject(lambda *_: Response(200, b"   "), kind)
    one_failed = b"<DeleteResult><Error><Code>InternalError</Code></Error></DeleteResult>"
    s3_front.inject(lambda *_: Response(200, one_failed), "delete")
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    wait_for_merges(s3_front.bucket)
    assert s3_front.faults_fired == 7
    assert server.client().restore("key") == payload
    assert server.metrics()[FAILED_MERGES] == 0


def test_a_merge_that_fails_inside_a_200_keeps_its_parts(server_on, s3_front):
    server = server_on(s3_front)
    s3_front.inject(refuse(200, "InvalidPart"), "complete")
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    wait_until(lambda: server.metrics()[FAILED_MERGES], "the Merge to fail")
    assert s3_front.bucket.unfinished_uploads() == []
    assert server.client().restore("key") == payload


def test_a_completion_whose_reply_is_lost_still_counts(server_on, front):
    server = server_on(front)
    front.inject(lose_reply, "complete", "compose")
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    wait_for_merges(front.bucket)
    assert (front.faults_fired, server.metrics()[FAILED_MERGES]) == (1, 0)
    assert server.client().restore("key") == payload


def test_a_service_without_copies_or_batch_deletes_is_asked_only_once(server_on, s3_front):
    server = server_on(s3_front)
    s3_front.inject(refuse(501, "NotImplemented"), "copy", times=ALWAYS)
    s3_front.inject(refuse(501, "NotImplemented"), "delete")
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    wait_for_merges(s3_front.bucket)
    copies = s3_front.counts["copy"]
    server.client().save("another", payload, block_size=5 * MIB)
    wait_until(lambda: len(payload_objects(s3_front.bucket)) == 2, "the second Merge to end")
    assert server.metrics()[FAILED_MERGES] == 0
    assert s3_front.counts["copy"] == copies
    assert [request.target.endswith("?delete=") for request in s3_front.requests].count(True) == 1
    assert server.client().restore("key") == server.client().restore("another") == payload


def test_parts_that_azure_may_not_read_pass_through_us(server_on, azure_front):
    server = server_on(azure_front)
    azure_front.inject(refuse(403, "CannotVerifyCopySource"), "copy", times=ALWAYS)
    save_in_blocks(server, SMALL, [KIB])
    wait_for_merges(azure_front.bucket)
    assert azure_front.faults_fired
    assert server.metrics()[FAILED_MERGES] == 0
    assert server.client().restore("key") == SMALL


def test_a_stream_that_is_cut_again_and_again_resumes_by_range(server_on, front):
    server = server_on(front)
    server.client().save("key", SMALL)
    url = server.client().lookup("key").url

    def cut_payload(front, request):
        return front.serve(request) if "marker" in request.path else cut_halfway(front, request)

    front.inject(cut_payload, "get", times=14)
    assert blob.download(url) == SMALL
    ranges = [request.headers["Range"] for request in front.requests]
    assert {"bytes=32768-65535", "bytes=65472-65535"} <= set(ranges)


def cut_at(position: int):
    """Every GET of a payload ends at this byte of it."""

    def cut(front, request):
        reply = front.serve(request)
        if "marker" in request.path:
            return reply
        first = int(request.headers["Range"].removeprefix("bytes=").partition("-")[0])
        headers = {**reply.headers, "Connection": "close"}
        return Response(reply.status, reply.body[: max(position - first, 0)], headers)

    return cut


def assert_heals_after_one_failed_download(server, payload: bytes):
    client = server.client()
    assert payload.startswith(bytes_before_failure(client.lookup("key").url, [404]))
    wait_until(lambda: client.lookup("key") is None, "the entry to heal")
    client.save("key", b"again")
    assert client.restore("key") == b"again"


def test_an_object_whose_reads_all_stop_at_one_byte_heals(server_on, front):
    server = server_on(front)
    server.client().save("key", LARGE[:MIB])
    front.inject(cut_at(1000), "get", times=ALWAYS)
    assert_heals_after_one_failed_download(server, LARGE)


def test_an_object_whose_file_is_truncated_inside_minio_heals(start_server, minio):
    bucket = minio.bucket()
    server = start_server(**bucket.settings, LOCAL_CACHE_MAX_SIZE_BYTES=0)
    server.client().save("key", LARGE[: 3 * MIB])
    [file] = (minio.folder / "data" / bucket.name).rglob("part.1")
    os.truncate(file, 2 * MIB)
    assert_heals_after_one_failed_download(server, LARGE)


def test_a_link_that_drops_every_body_deletes_no_entry(server_on, s3_front):
    def drop_body(front, request):
        reply = front.serve(request)
        return Response(reply.status, b"", {**reply.headers, "Connection": "close"})

    server = server_on(s3_front)
    server.client().save("key", LARGE[:MIB])
    url = server.client().lookup("key").url
    s3_front.inject(drop_body, "get", times=ALWAYS)
    assert bytes_before_failure(url, [404]) == b""
    server.wait_for_log("could not heal")
    s3_front.heal()
    assert server.client().restore("key") == LARGE[:MIB]


def test_a_resumed_read_that_starts_over_gives_no_wrong_byte(server_on, front):
    server = server_on(front)
    server.client().save("key", SMALL)
    url = server.client().lookup("key").url

    def start_over(front, request):
        is_first = request.headers["Range"] == "bytes=0-65535"
        return (cut_halfway if is_first else ignore_range)(front, request)

    front.inject(start_over, "get", times=ALWAYS)
    assert SMALL[: 32 * KIB].startswith(bytes_before_failure(url))
    server.wait_for_log("the reply is not the range that was asked for")
    front.heal()
    assert server.client().restore("key") == SMALL


def test_a_read_that_hangs_is_made_again(server_on, s3_front, cleanup):
    server = server_on(s3_front)
    server.client().save("key", SMALL)
    has_ended = threading.Event()
    cleanup.callback(has_ended.set)
    hung = []

    def hang_once(front, request):
        if "marker" not in request.path and not hung:
            hung.append(request)
            has_ended.wait()
        return front.serve(request)

    s3_front.inject(hang_once, "get", times=ALWAYS)
    assert server.client().restore("key") == SMALL
    assert hung


def test_a_write_that_hangs_is_made_again_before_finalize_gives_up(server_on, s3_front, cleanup):
    server = server_on(s3_front)
    set_clock(server, speed=4)
    server.restart()
    has_ended = threading.Event()
    cleanup.callback(has_ended.set)
    hung = []

    def hang_once(front, request):
        if "/parts/" in request.path and not hung:
            hung.append(request)
            has_ended.wait()
        return front.serve(request)

    s3_front.inject(hang_once, "put", times=ALWAYS)
    server.client().save("key", SMALL)
    assert hung


OUTAGES = {
    "503": refuse(503, "SlowDown"),
    "403": refuse(403, "AccessDenied"),
    "no bucket": refuse(404, "NoSuchBucket"),
    "a proxy's 404": serve_a_web_page(404),
    "a proxy's 200": serve_a_web_page(200),
    "no reply": hang_up,
}


def test_no_outage_deletes_an_entry(server_on, front):
    server = server_on(front)
    server.client().save("key", SMALL)
    url = server.client().lookup("key").url
    for name, outage in OUTAGES.items():
        errors = server.metrics()[STORE_ERRORS]
        front.inject(outage, times=ALWAYS)
        assert server.client().lookup("key") is None, name
        assert server.metrics()[STORE_ERRORS] > errors, name
        if name not in ("503", "no reply"):  # A download rides these out for several seconds.
            assert bytes_before_failure(url) == b"", name
        front.heal()
        assert server.client().restore("key") == SMALL, name


@on_every_service
def test_a_bucket_that_is_gone_deletes_no_entry_but_an_emptied_one_heals(start_server, bucket):
    server = start_server(**bucket.settings)
    for key in ["restored", "lost"]:
        server.client().save(key, key.encode())
    objects = payload_objects(bucket)
    bucket.destroy()
    assert server.client().lookup("restored", "lost") is None

    bucket.create()
    bucket.put(max(objects, key=objects.get), b"restored")
    assert server.client().restore("restored") == b"restored"
    wait_until(lambda: server.client().send_reserve("lost").status == 200, "the key to be free")


@on_every_service
def test_a_truncated_object_is_a_miss_and_can_be_saved_again(start_server, bucket):
    server = start_server(**bucket.settings)
    server.client().save("key", SMALL)
    [name] = payload_objects(bucket)
    bucket.put(name, SMALL[:-1])
    assert server.client().lookup("key") is None
    server.client().save("key", SMALL)
    assert server.client().restore("key") == SMALL


def test_an_upload_left_by_a_killed_server_is_aborted_once_it_is_old(server_on, s3_front):
    bucket = s3_front.bucket
    bucket.service.send("POST", f"/{bucket.name}/someone-elses?uploads=").expect(200)
    server = server_on(s3_front, ORPHANED_STORAGE_GRACE_PERIOD_HOURS=1)
    s3_front.inject(hang_up, "copy", "abort", times=ALWAYS)
    payload = LARGE[: 6 * MIB]
    server.client().save("key", payload, block_size=5 * MIB)
    wait_until(lambda: s3_front.counts["copy"], "the Merge to begin")
    server.kill()
    assert len(bucket.unfinished_uploads()) == 2

    s3_front.heal()
    let_time_pass(server, 2 * 3600)
    wait_until(lambda: bucket.unfinished_uploads() == ["someone-elses"], "the sweep")
    assert server.client().restore("key") == payload
