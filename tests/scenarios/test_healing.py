"""An entry whose bytes are gone becomes a clean miss; a store that cannot tell deletes nothing."""

import http.client
import os
import shutil
from pathlib import Path

import pytest

from harness import blob
from harness.buildkit import BUILDKIT_VERSION, BuildKit
from harness.client import VERSION
from harness.job import job_environment
from harness.payloads import KIB, MIB, make_payload
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import request

BLOCK_SIZE = 100 * KIB


def remove_all(parts):
    shutil.rmtree(parts[0].parents[1])


def remove_the_middle(parts):
    parts[1].unlink()


def truncate_the_last(parts):
    os.truncate(parts[2], BLOCK_SIZE - 1)


DAMAGES = [remove_all, remove_the_middle, truncate_the_last]


def write_separate_parts(server, client, upload, payload: bytes, part_size: int) -> list[Path]:
    """Returns their files in order. A block that is sent again becomes a Part of its own."""
    earlier = set(server.stored_files())
    for _ in range(2):
        client.write(upload, payload, part_size)
    parts = set(server.stored_files("parts/")) - earlier
    return sorted(parts, key=lambda file: payload.find(file.read_bytes()))


def save_damaged(server, key: str, damage, version: str = VERSION):
    """Saves three Parts and damages them at once, before a Merge can read them."""
    client, payload = server.client("v1"), make_payload(3 * BLOCK_SIZE, key)
    upload = client.reserve(key, version)
    parts = write_separate_parts(server, client, upload, payload, BLOCK_SIZE)
    assert len(parts) == 3
    client.finalize(upload, len(payload))
    damage(parts)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.slow
def test_a_lookup_passes_over_a_dangling_entry_and_frees_its_key(server, damage):
    client = server.client()
    client.save("key-old", b"older")
    save_damaged(server, "key-new", damage)
    assert client.restore("key-new", "key-") == b"older"
    wait_until(lambda: not server.stored_files(), "what is left of it to be deleted")
    client.save("key-new", b"saved again")
    assert client.restore("key-") == b"saved again"


def test_a_dangling_entry_does_not_block_a_save_that_looked_nothing_up(server, protocol):
    save_damaged(server, "key", remove_all)
    client = server.client(protocol)
    client.save("key", b"saved again")
    assert client.restore("key") == b"saved again"


@pytest.mark.parametrize("damage", [os.unlink, lambda file: os.truncate(file, 3)])
def test_a_download_that_finds_its_bytes_gone_fails_visibly(server, damage):
    client = server.client()
    client.save("key", make_payload(BLOCK_SIZE))
    url = client.lookup("key").url
    damage(*server.stored_files())
    blob.refusal(request("GET", url), 404)
    assert client.lookup("key") is None


@pytest.mark.parametrize("part_size", [BLOCK_SIZE, 3 * MIB], ids=["copied", "sendfile"])
def test_a_download_that_meets_a_missing_part_is_cut_short(server, part_size):
    client, payload = server.client("v1"), make_payload(3 * part_size)
    upload = client.reserve("key")
    _, middle, _ = write_separate_parts(server, client, upload, payload, part_size)
    client.finalize(upload, len(payload))
    url = client.lookup("key").url
    middle.unlink()

    with pytest.raises(http.client.IncompleteRead) as cut:
        request("GET", url)
    assert cut.value.partial == payload[:part_size]
    assert client.lookup("key") is None


def test_a_store_that_is_out_of_reach_loses_no_entry(server):
    client, payload = server.client(), make_payload(BLOCK_SIZE)
    client.save("key", payload)
    url = client.lookup("key").url

    unmounted = server.storage_folder.rename(server.folder / "unmounted")
    assert client.lookup("key") is None
    blob.refusal(request("GET", url), 503)
    assert server.metrics()['cache_errors_total{dependency="store"}'] > 0

    unmounted.rename(server.storage_folder)
    assert client.restore("key") == payload


def test_a_wiped_store_heals_by_misses(server):
    client = server.client()
    client.save("key", make_payload(BLOCK_SIZE))
    server.stop()
    shutil.rmtree(server.storage_folder)
    server.storage_folder.mkdir()
    server.start()
    assert client.lookup("key") is None
    client.save("key", b"saved again")
    assert client.restore("key") == b"saved again"


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_buildkit_gets_the_next_match_or_a_miss_and_saves_again(server, issuer, protocol):
    buildkit = BuildKit(job_environment(server.url, issuer.token(), protocol))
    buildkit.save("layer-old", b"older")
    for number, damage in enumerate(DAMAGES):
        save_damaged(server, f"layer-{number}", damage, BUILDKIT_VERSION)
    assert buildkit.load("layer-1") is None
    assert buildkit.load("layer-") == b"older"
    assert buildkit.save("layer-2", b"saved again")
    assert buildkit.load("layer-") == b"saved again"


@pytest.mark.slow
@pytest.mark.one_backend
def test_the_toolkit_gets_the_next_match_or_a_miss_and_saves_again(server, issuer, tmp_path):
    toolkit = Toolkit(job_environment(f"{server.url}/", issuer.token(), "v2"), tmp_path)
    toolkit.save("deps-old", b"older")
    version = server.client("v1").listing("deps")[0]["cacheVersion"]
    for number, damage in enumerate(DAMAGES):
        save_damaged(server, f"deps-{number}", damage, version)

    assert toolkit.restore("deps-1") is None
    assert not toolkit.complained
    assert toolkit.restore("deps-2", "deps-") == ("deps-old", b"older")
    assert toolkit.save("deps-2", b"saved again")
    assert toolkit.restore("deps-") == ("deps-2", b"saved again")
