"""ALLOW_OVERWRITE replaces entries without disturbing their readers."""

import pytest

from harness import blob
from harness.buildkit import BUILDKIT_VERSION
from harness.payloads import MIB, make_payload
from harness.web import SlowDownload


@pytest.fixture
def server(start_server):
    return start_server(ALLOW_OVERWRITE=True)


def test_a_replaced_entry_stays_readable_for_those_who_already_hit_it(server):
    old, client = make_payload(8 * MIB, "old"), server.client()
    client.save("key", old)
    granted = client.lookup("key").url
    with SlowDownload(granted) as running:
        head = running.read(1000)
        server.client().save("key", b"new")
        assert client.restore("key") == b"new"
        assert head + running.read() == old
    assert blob.download(granted) == old


def test_the_old_entry_answers_until_its_replacement_is_finalized(server):
    server.client().save("key", b"old")
    writer = server.client("v1")
    upload = writer.reserve("key")
    writer.write(upload, b"new")
    assert writer.restore("key") == b"old"
    writer.finalize(upload, 3)
    assert writer.restore("key") == b"new"


def test_entries_of_buildkit_stay_immutable(server):
    server.client().save("index#1", b"first", BUILDKIT_VERSION)
    rival = server.client()
    rival.refusal(rival.send_reserve("index#1", BUILDKIT_VERSION), 409)
