"""A database belongs to one store, and a wrong setting loses no entry."""

import shutil

import pytest

from harness.payloads import KIB, make_payload
from harness.server import Server
from harness.together import together
from harness.volume import NAMESPACE

PAYLOAD = make_payload(100 * KIB)


def refusal_to_start(server: Server) -> str:
    result = server.run()
    assert result.returncode != 0
    return result.stderr


@pytest.fixture
def stopped(server):
    """A server that holds one entry."""
    server.client().save("key", PAYLOAD)
    server.stop()
    return server


def test_another_empty_folder_stops_start_up_and_loses_nothing(stopped, tmp_path):
    own = stopped.storage_folder
    stopped.settings["STORAGE_FILESYSTEM_PATH"] = tmp_path / "other"
    for _ in range(2):
        message = refusal_to_start(stopped)
        assert all(str(text) in message for text in ["copy", "STORAGE_ADOPT", own, tmp_path])
    stopped.settings["STORAGE_FILESYSTEM_PATH"] = own
    stopped.start()
    assert stopped.client().restore("key") == PAYLOAD


@pytest.mark.one_backend
def test_another_driver_bucket_or_prefix_stops_start_up(stopped, minio):
    stopped.settings |= minio.bucket().settings
    assert "STORAGE_ADOPT" in refusal_to_start(stopped)

    stopped.settings["STORAGE_ADOPT"] = True
    stopped.start()
    assert stopped.client().lookup("key") is None
    stopped.client().save("key", PAYLOAD)
    stopped.stop()

    own = stopped.settings | {"STORAGE_ADOPT": None}
    # The folder still has a marker of this database's, but the entries have moved on.
    folder = {"STORAGE_DRIVER": "filesystem"}
    for change in [minio.bucket().settings, {"STORAGE_PREFIX": "b"}, folder]:
        stopped.settings = own | change
        assert "STORAGE_ADOPT" in refusal_to_start(stopped)
    stopped.settings = own
    stopped.start()
    assert stopped.client().restore("key") == PAYLOAD


def test_a_copy_of_the_store_is_the_store_from_then_on(stopped, tmp_path):
    copy = shutil.copytree(stopped.storage_folder, tmp_path / "copy")
    stopped.settings["STORAGE_FILESYSTEM_PATH"] = copy
    stopped.start()
    assert stopped.client().restore("key") == PAYLOAD
    stopped.stop()

    shutil.rmtree(copy)
    stopped.settings["STORAGE_FILESYSTEM_PATH"] = f"{copy}/"
    stopped.start()
    assert stopped.client().lookup("key") is None


def test_a_database_with_no_entries_may_change_its_store(server, tmp_path):
    server.settings["STORAGE_FILESYSTEM_PATH"] = tmp_path / "other"
    server.restart()
    server.client().save("key", PAYLOAD)
    assert server.client().restore("key") == PAYLOAD


@pytest.mark.slow
@pytest.mark.parametrize("adopt", [False, True])
def test_a_second_replica_with_a_folder_of_its_own_refuses_to_start(cluster, adopt):
    first = cluster.start_replica(STORAGE_FILESYSTEM_PATH=None)
    second = cluster.new_replica(STORAGE_FILESYSTEM_PATH=None, STORAGE_ADOPT=adopt)
    assert "replicas must share one store" in refusal_to_start(second)

    # The refused replica leaves nothing that keeps the first from healing, or from starting.
    first.client().save("key", PAYLOAD)
    first.stored_files()[0].unlink()
    first.restart()
    first.client().save("key", PAYLOAD)
    assert first.client().restore("key") == PAYLOAD


@pytest.mark.slow
def test_a_volume_of_its_own_at_the_same_path_is_refused_even_later(cluster):
    """As in two containers that each have their own /data."""
    first = cluster.start_replica()
    first.client().save("key", PAYLOAD)
    second = cluster.new_replica()
    own = second.folder / "own"
    own.mkdir()
    script = 'mount --bind "$1" "$2" && exec "$3"'
    second.launcher = [*NAMESPACE, "sh", "-c", script, "sh", own, first.storage_folder]
    with pytest.raises(RuntimeError, match="a running replica does not see"):
        second.start()
    first.stop()
    with pytest.raises(RuntimeError, match="entries are in another store"):
        second.start()
    first.start()
    assert first.client().restore("key") == PAYLOAD


@pytest.mark.slow
def test_replicas_join_on_a_shared_store_that_is_new_or_was_wiped(cluster):
    replicas = [cluster.new_replica() for _ in range(3)]
    together(Server.start, replicas[:2])
    replicas[0].client().save("key", PAYLOAD)
    shutil.rmtree(replicas[0].storage_folder)
    replicas[2].start()
    replicas[2].client().save("newer", PAYLOAD)
    assert all(replica.client().restore("newer") == PAYLOAD for replica in replicas)
