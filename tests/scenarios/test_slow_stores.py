"""What jobs see of a store that is slow, or away."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import blob
from harness.bucket_front import ALWAYS, refuse
from harness.payloads import MIB, NOT_SMALL, make_payload
from harness.resources import peak_resident_bytes
from harness.waiting import wait_until

pytestmark = pytest.mark.one_backend


def test_a_failing_store_is_told_in_each_protocols_error_form(server, protocol):
    client = server.client(protocol)
    upload = client.reserve("key")
    server.storage_folder.rename(server.folder / "unmounted")
    if protocol == "v1":
        client.refusal(client.send_chunk(upload, 0, bytes(NOT_SMALL)), 503)
    else:
        blob.refusal(blob.put_blob(upload.url, bytes(NOT_SMALL)), 503)


def test_neither_finalize_nor_the_next_hit_needs_the_bucket_to_move_bytes(start_server, s3_front):
    client, payload = start_server(**s3_front.settings()).client(), make_payload(11 * MIB)
    upload = client.reserve("key")
    s3_front.inject(refuse(503, "SlowDown"), "begin", "piece", "copy", times=ALWAYS)
    client.write(upload, payload, block_size=MIB)
    client.finalize(upload, len(payload))
    assert client.restore("key") == payload
    assert not any(name.endswith("/merged") for name in s3_front.bucket.sizes())
    s3_front.heal()


@pytest.mark.slow
def test_uploads_that_wait_for_the_bucket_do_not_wait_in_memory(start_server, minio, cleanup):
    # AddressSanitizer would otherwise keep all that is freed.
    server = start_server(**minio.bucket().settings, ASAN_OPTIONS="quarantine_size_mb=4")
    payload, keys = make_payload(16 * MIB), [f"{job}." for job in range(10)]
    server.client().save("warm-up", payload, block_size=8 * MIB)
    peak = peak_resident_bytes(server)

    pool = cleanup.enter_context(ThreadPoolExecutor(len(keys)))
    cleanup.callback(minio.thaw)
    minio.freeze()
    saves = [pool.submit(server.client().save, key, payload) for key in keys]
    wait_until(
        lambda: server.metrics()["cache_spool_bytes"] >= len(keys) * len(payload) // 2,
        "uploads to pile up",
    )
    minio.thaw()
    for save in saves:
        save.result()
    assert peak_resident_bytes(server) - peak < len(keys) * len(payload) // 4
    assert all(server.client().restore(key) == payload for key in keys)
