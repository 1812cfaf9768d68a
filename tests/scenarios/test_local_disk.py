"""The local tier, the spool and the backlog, in front of a real bucket.

A frozen bucket shows what is served from the local disk, and what waits for the bucket.
"""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.minio import Minio
from harness.payloads import KIB, MIB, make_payload, pieces
from harness.server import Server
from harness.together import together
from harness.volume import store_on_small_volume, volume_root
from harness.waiting import wait_until
from harness.web import UnfinishedRequest

pytestmark = pytest.mark.one_backend


@pytest.fixture(scope="module")
def own_minio():
    with Minio() as service:
        yield service


@pytest.fixture
def bucket(own_minio):
    yield own_minio.bucket()
    own_minio.thaw()


@pytest.fixture
def start_on_small_volume(issuer, cleanup, bucket):
    """DATA_DIR is on the volume, and the database is not."""

    def start(size: int, **settings) -> Server:
        server = Server(issuer, **bucket.settings, **settings)
        cleanup.callback(server.close)
        store_on_small_volume(server, size)
        server.settings["DATA_DIR"] = server.settings.pop("STORAGE_FILESYSTEM_PATH")
        server.settings["DB_SQLITE_PATH"] = server.folder / "catalog.sqlite"
        server.start()
        return server

    return start


def object_names(bucket) -> list[str]:
    """Those in locations, without the prefix and the location."""
    return [name.split("/", 2)[2] for name in bucket.sizes() if name.count("/") > 1]


def download_with_frozen_bucket(server, bucket, key: str) -> bytes:
    hit = server.client().lookup(key)
    bucket.service.freeze()
    try:
        return blob.download(hit.url)
    finally:
        bucket.service.thaw()


def write_blocks(upload, payload: bytes):
    """As BuildKit does: one at a time."""
    blocks = {blob.new_block_id(): data for _, data in pieces(payload, 64 * KIB)}
    for block_id, data in blocks.items():
        blob.put_block(upload.url, block_id, data).expect(201)
    blob.put_block_list(upload.url, blocks).expect(201)


@pytest.mark.slow
def test_a_saved_payload_is_served_locally_after_its_merge_and_a_restart(start_server, bucket):
    server = start_server(**bucket.settings)
    payload = make_payload(3 * MIB)
    server.client().save("key", payload, block_size=MIB)
    wait_until(lambda: object_names(bucket) == ["merged"], "the Merge, and the Parts to go")
    assert download_with_frozen_bucket(server, bucket, "key") == payload
    server.restart()
    assert download_with_frozen_bucket(server, bucket, "key") == payload


def test_after_a_crash_a_copy_that_was_not_synced_is_not_believed(start_server, bucket):
    server = start_server(**bucket.settings)
    payload = make_payload(MIB)
    server.client().save("key", payload)
    server.kill()
    # What a power cut can leave: the right size, and none of the bytes.
    for file in server.data_folder.glob("local/*.new"):
        file.write_bytes(bytes(len(payload)))
    server.start()
    assert not list(server.data_folder.glob("local/*.new"))
    assert server.client().restore("key") == payload


def test_a_local_copy_does_not_hide_that_the_bucket_lost_the_entry(start_server, bucket):
    server = start_server(**bucket.settings)
    server.client().save("key", make_payload(KIB))
    assert server.metrics()["cache_local_tier_bytes"] == KIB
    bucket.delete(next(name for name in bucket.sizes() if "/parts/" in name))
    assert server.client().lookup("key") is None
    assert server.metrics()["cache_local_tier_bytes"] == 0


@pytest.mark.concurrent
@pytest.mark.parametrize("tier_bytes", [0, 12 * MIB])
def test_restores_that_outgrow_the_tier_get_their_bytes(start_server, bucket, tier_bytes):
    server = start_server(**bucket.settings, LOCAL_CACHE_MAX_SIZE_BYTES=tier_bytes)
    payloads = {key: make_payload(5 * MIB, key) for key in ("a", "b", "c")}
    for key, payload in payloads.items():
        server.client().save(key, payload, block_size=2 * MIB)
    keys = list(payloads) * 3
    assert all(together(lambda key: server.client().restore(key) == payloads[key], keys))
    assert server.metrics()["cache_local_tier_bytes"] <= tier_bytes


@pytest.mark.slow
def test_the_tier_fits_a_small_volume(start_on_small_volume):
    server = start_on_small_volume(24 * MIB)
    payloads = {f"key-{number}": make_payload(2 * MIB, str(number)) for number in range(20)}
    for key, payload in payloads.items():
        server.client().save(key, payload)
    assert all(server.client().restore(key) == payload for key, payload in payloads.items())
    assert 0 < server.metrics()["cache_local_tier_bytes"] <= 12 * MIB


@pytest.mark.concurrent
@pytest.mark.slow
def test_a_merge_needs_no_room_for_its_pieces(start_on_small_volume, bucket):
    server = start_on_small_volume(8 * MIB)
    payload = make_payload(17 * MIB)
    server.client().save("key", payload, block_size=256 * KIB)
    wait_until(lambda: object_names(bucket) == ["merged"], "the Merge, and the Parts to go")
    assert server.metrics()['cache_merges_total{result="failed"}'] == 0
    assert server.client().restore("key") == payload


@pytest.mark.concurrent
def test_restores_go_on_when_the_volume_is_full(start_on_small_volume):
    server = start_on_small_volume(24 * MIB, LOCAL_CACHE_MAX_SIZE_BYTES=0)
    payload = make_payload(9 * MIB)
    server.client().save("key", payload)
    with pytest.raises(OSError, match="No space left"):
        (volume_root(server) / "filler").write_bytes(bytes(24 * MIB))
    assert all(together(lambda _: server.client().restore("key") == payload, range(3)))
    assert "downloads pass through memory" in server.log()


@pytest.mark.concurrent
def test_blocks_do_not_wait_for_the_bucket_but_finalize_does(start_server, bucket):
    server = start_server(**bucket.settings)
    client = server.client()
    payload = make_payload(256 * KIB)
    upload = client.reserve("key")
    bucket.service.freeze()
    write_blocks(upload, payload)
    with ThreadPoolExecutor() as pool:
        finalized = pool.submit(client.finalize, upload, len(payload))
        assert server.metrics()["cache_spool_bytes"] == len(payload)
        assert server.client().lookup("key") is None
        assert not finalized.done()
        bucket.service.thaw()
        finalized.result()
    server.kill()
    server.settings["LOCAL_CACHE_MAX_SIZE_BYTES"] = 0
    server.start()
    assert client.restore("key") == payload


def test_a_shutdown_sends_the_blocks_that_it_has_acknowledged(start_server, bucket):
    server = start_server(**bucket.settings, LOCAL_CACHE_MAX_SIZE_BYTES=0)
    client = server.client()
    payload = make_payload(40 * 64 * KIB)  # More blocks than are sent at once.
    upload = client.reserve("key")
    bucket.service.freeze()
    write_blocks(upload, payload)
    server.process.send_signal(signal.SIGTERM)
    bucket.service.thaw()
    assert server.wait() == 0
    server.start()
    client.finalize(upload, len(payload))
    assert client.restore("key") == payload


def test_a_block_larger_than_the_spool_is_refused_by_name(start_server, bucket):
    server = start_server(**bucket.settings, SPOOL_MAX_SIZE_BYTES="64KiB")
    upload = server.client().reserve("key")
    response = blob.put_blob(upload.url, make_payload(64 * KIB + 1))
    assert "SPOOL_MAX_SIZE_BYTES" in blob.refusal(response, 413)
    assert server.metrics()["cache_spool_bytes"] == 0


@pytest.mark.slow
@pytest.mark.concurrent
def test_stalled_uploads_that_fill_the_spool_block_no_other(start_server, bucket, cleanup):
    server = start_server(**bucket.settings, SPOOL_MAX_SIZE_BYTES="4MiB")
    client, payload = server.client(), make_payload(3 * MIB)
    urls = [client.reserve(f"stalled-{number}").url for number in range(4)]
    headers = {"x-ms-blob-type": "BlockBlob"}
    stalled = []
    for url in urls:
        stalled.append(cleanup.enter_context(UnfinishedRequest("PUT", url, len(payload), headers)))
        stalled[-1].send(payload[:-1])
        sent = len(stalled) * (len(payload) - 1)
        wait_until(lambda sent=sent: server.metrics()["cache_spool_bytes"] == sent, "its bytes")

    client.save("tiny", b"x")
    assert server.metrics()["cache_spool_bytes"] == sent
    client.save("large", payload)
    assert client.restore("large") == payload

    stalled[0].send(payload[-1:])
    assert "stalled" in blob.refusal(stalled[0].response(), 503)
    blob.put_blob(urls[0], payload).expect(201)
