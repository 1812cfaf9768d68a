"""Where payloads end up: small ones in the database, and others in one file, written once."""

from dataclasses import replace

import pytest

from harness import blob
from harness.bucket_contents import payload_objects
from harness.buildkit import BuildKit
from harness.job import job_environment
from harness.payloads import KIB, MIB, make_payload, pieces
from harness.server import Server
from harness.together import together
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import request

SMALL = make_payload(2 * KIB)


def assert_written_once(server) -> bytes:
    """The one entry is the file that its blocks went to, with no Merge to come."""
    [file] = server.stored_files()
    assert file.suffix == ".part"
    assert {item for item in server.storage_folder.rglob("*") if item.is_dir()} == {file.parent}
    return file.read_bytes()


def test_a_small_payload_takes_no_file_and_survives_a_kill(server, protocol):
    client = server.client(protocol)
    client.save("key", SMALL)
    server.kill()
    server.start()
    url = client.lookup("key").url
    assert blob.download(url) == SMALL
    assert request("GET", url, None, {"Range": "bytes=100-199"}).expect(206).body == SMALL[100:200]
    assert server.stored_files() == []
    assert server.metrics()["cache_database_payload_bytes"] == len(SMALL)


def test_small_payloads_reach_a_bucket_only_past_their_bound(start_server, bucket):
    settings = {"DB_PAYLOADS_MAX_SIZE_BYTES": "3KiB", "ENABLE_DIRECT_DOWNLOADS": True}
    client = start_server(**bucket.settings | settings).client()
    client.headers["User-Agent"] = "@actions/cache-4.0.0"
    client.save("first", SMALL)
    assert payload_objects(bucket) == {}
    client.save("second", SMALL)
    assert list(payload_objects(bucket).values()) == [len(SMALL)]
    assert client.restore("first") == client.restore("second") == SMALL


def test_sqlite_uses_the_space_of_small_payloads_again(cleanup, issuer):
    server = cleanup.enter_context(Server(issuer))
    client, sizes = server.client(), []
    for turn in range(3):
        for number in range(40):
            client.save(f"{turn}-{number}", make_payload(12 * KIB))
        assert server.run("delete", "--all", "--yes").returncode == 0
        assert server.run("cleanup").returncode == 0
        server.restart()
        assert server.metrics()["cache_database_payload_bytes"] == 0
        sizes.append((server.data_folder / "catalog.sqlite").stat().st_size)
    assert sizes[-1] - sizes[0] < 40 * 12 * KIB / 4


def test_v1_ranges_that_arrive_together_are_written_once(server):
    client, payload = server.client("v1"), make_payload(8 * MIB + 5)
    upload = client.reserve("key")
    chunks = reversed(pieces(payload, MIB))
    together(lambda chunk: client.send_chunk(upload, *chunk).expect(204), chunks)
    client.finalize(upload, len(payload))
    assert assert_written_once(server) == client.restore("key") == payload


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_buildkits_blocks_are_written_once(server, issuer, protocol):
    buildkit = BuildKit(job_environment(server.url, issuer.token(), protocol))
    payload = make_payload(5 * MIB + 5)
    assert buildkit.save("key", payload)
    assert assert_written_once(server) == buildkit.load("key") == payload


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_the_toolkits_parallel_blocks_are_written_once(server, issuer, tmp_path, protocol):
    toolkit = Toolkit(job_environment(f"{server.url}/", issuer.token(), protocol), tmp_path)
    assert toolkit.save("key", make_payload(130 * MIB))
    version = server.client("v1").listing("key")[0]["cacheVersion"]
    assert assert_written_once(server) == server.client().restore("key", version=version)


@pytest.mark.slow
def test_an_upload_goes_on_after_a_kill_and_ends_as_one_file(server):
    client, payload = server.client("v1"), make_payload(3 * MIB)
    upload = client.reserve("key")
    first, *rest = pieces(payload, MIB)
    client.send_chunk(upload, *first).expect(204)
    server.kill()
    server.start()
    for chunk in rest:
        client.send_chunk(upload, *chunk).expect(204)
    client.finalize(upload, len(payload))
    assert client.restore("key") == payload

    wait_until(lambda: not server.stored_files("part"), "the Merge, and the Parts to go")
    assert [file.read_bytes() for file in server.stored_files()] == [payload]


def test_replicas_on_one_folder_take_turns_at_an_upload(cluster, issuer):
    token = issuer.token()
    clients = [cluster.start_replica().client("v1", token=token) for _ in range(2)]
    payload = make_payload(4 * MIB)
    upload = clients[0].reserve("key")

    def send(chunk: tuple[int, bytes]):
        client = clients[chunk[0] // MIB % 2]
        url = upload.url.replace(clients[0].base_url, client.base_url)
        client.send_chunk(replace(upload, url=url), *chunk).expect(204)

    together(send, pieces(payload, MIB // 2))
    clients[0].finalize(upload, len(payload))
    assert [client.restore("key") for client in clients] == [payload] * 2
