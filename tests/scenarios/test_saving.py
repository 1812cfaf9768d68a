"""What is finalized is what comes back, however the bytes arrived."""

import random

import pytest

from harness import blob
from harness.client import PROTOCOLS
from harness.payloads import KIB, MIB, make_payload
from harness.together import together
from harness.tokens import MAIN, READ
from harness.web import UnfinishedRequest, request


def uneven_pieces(payload: bytes, count: int, seed: int) -> list[tuple[int, bytes]]:
    cuts = [0, *sorted(random.Random(seed).sample(range(1, len(payload)), count - 1))]
    ends = [*cuts[1:], len(payload)]
    return [(start, payload[start:end]) for start, end in zip(cuts, ends, strict=True)]


def save_in_parallel(client, protocol: str, key: str, payload: bytes):
    pieces = uneven_pieces(payload, 7, seed=len(payload))
    upload = client.reserve(key)
    if protocol == "v1":
        together(lambda piece: client.send_chunk(upload, *piece).expect(204), pieces)
    else:
        blocks = {blob.new_block_id(): data for _, data in pieces}
        together(lambda block: blob.put_block(upload.url, *block).expect(201), blocks.items())
        blob.put_block_list(upload.url, blocks).expect(201)
    client.finalize(upload, len(payload))


@pytest.mark.parametrize("size", [0, 1, 100 * KIB])
def test_an_entry_saved_in_one_protocol_is_restored_in_all(repository, protocol, size):
    payload = make_payload(size)
    repository.client(protocol).save("key", payload)
    for reader in PROTOCOLS:
        assert repository.client(reader).restore("key") == payload


@pytest.mark.concurrent
@pytest.mark.parametrize("protocol", ["v1", "v2"])
@pytest.mark.parametrize("size", [MIB - 1, MIB, MIB + 1])
def test_uneven_pieces_sent_at_once_round_trip(repository, protocol, size):
    client, payload = repository.client(protocol), make_payload(size)
    save_in_parallel(client, protocol, "key", payload)
    assert client.restore("key") == payload


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize(("protocol", "size"), [("v1", 128 * MIB + 1), ("v2", 128 * MIB - 1)])
def test_large_uneven_pieces_sent_at_once_round_trip(server, protocol, size):
    client, payload = server.client(protocol), make_payload(size)
    save_in_parallel(client, protocol, "key", payload)
    assert client.restore("key") == payload


def test_bytes_follow_the_block_list_alone(repository):
    client = repository.client()
    upload = client.reserve("key")
    first, second, unlisted = (blob.new_block_id() for _ in range(3))
    blob.put_block(upload.url, second, b"a first attempt").expect(201)
    blob.put_block(upload.url, unlisted, b"never listed").expect(201)
    blob.put_block(upload.url, first, b"one ").expect(201)
    blob.put_block(upload.url, second, b"two").expect(201)
    blob.put_block_list(upload.url, [second, unlisted]).expect(201)
    blob.put_block_list(upload.url, [first, second]).expect(201)
    client.finalize(upload, 7)
    assert client.restore("key") == b"one two"


@pytest.mark.parametrize("spelling", ["a%2Bb%2Fcw%3D%3D", "a%2Bb/cw%3D%3D", "a+b/cw=="])
def test_a_block_id_is_the_same_however_the_query_escapes_it(repository, spelling):
    client = repository.client()
    upload = client.reserve("key")
    request("PUT", f"{upload.url}&comp=block&blockid={spelling}", b"data").expect(201)
    blob.put_block_list(upload.url, ["a+b/cw=="]).expect(201)
    client.finalize(upload, 4)
    assert client.restore("key") == b"data"


def test_the_last_whole_blob_wins(repository):
    client = repository.client()
    upload = client.reserve("key")
    blob.put_blob(upload.url, b"a longer first attempt").expect(201)
    blob.put_blob(upload.url, b"second").expect(201)
    client.finalize(upload, 6)
    assert client.restore("key") == b"second"


def test_an_append_blob_keeps_its_blocks_in_order_of_arrival(repository):
    client = repository.client("v2-protobuf")
    upload = client.reserve("key")
    request("PUT", upload.url, b"", {"x-ms-blob-type": "AppendBlob"}).expect(201)
    for piece in (b"one ", b"two ", b"three"):
        request("PUT", f"{upload.url}&comp=appendblock", piece).expect(201)
    assert request("PUT", f"{upload.url}&comp=seal", b"").status in (200, 201)
    client.finalize(upload, 13)
    assert client.restore("key") == b"one two three"


def test_a_v1_chunk_may_be_sent_again(repository):
    client = repository.client("v1")
    upload = client.reserve("key")
    for offset, data in [(4, b"XXXX"), (0, b"abcd"), (4, b"efgh")]:
        client.send_chunk(upload, offset, data).expect(204)
    client.finalize(upload, 8)
    assert client.restore("key") == b"abcdefgh"


def test_a_gap_fails_the_commit_until_it_is_filled(repository):
    client = repository.client("v1")
    upload = client.reserve("key")
    client.send_chunk(upload, 0, b"abc").expect(204)
    client.send_chunk(upload, 4, b"efg").expect(204)
    assert "3" in client.refusal(client.send_finalize(upload, 7), 400)
    assert client.lookup("key") is None

    client.send_chunk(upload, 3, b"d").expect(204)
    client.finalize(upload, 7)
    assert client.restore("key") == b"abcdefg"


@pytest.mark.parametrize("declared", [0, 999, 1001])
def test_a_wrong_size_fails_the_finalize(repository, protocol, declared):
    client = repository.client(protocol)
    upload = client.reserve("key")
    client.write(upload, make_payload(1000), block_size=300)
    assert "1000" in client.refusal(client.send_finalize(upload, declared), 400)
    assert client.lookup("key") is None


def test_an_unknown_block_fails_the_list(repository):
    client = repository.client()
    upload = client.reserve("key")
    known = blob.new_block_id()
    blob.put_block(upload.url, known, b"data").expect(201)
    response = blob.put_block_list(upload.url, [known, blob.new_block_id()])
    assert "block" in blob.refusal(response, 400)
    client.refusal(client.send_finalize(upload, 4), 400)
    assert client.lookup("key") is None


def test_finalize_gives_the_same_answer_when_repeated(repository, protocol):
    client = repository.client(protocol)
    upload = client.reserve("key")
    client.write(upload, b"payload")
    first, second = (client.send_finalize(upload, 7) for _ in range(2))
    assert (second.status, second.body) == (first.status, first.body)
    assert client.restore("key") == b"payload"


def test_a_finalized_entry_takes_no_more_writes(repository):
    client = repository.client()
    upload = client.reserve("key")
    client.write(upload, b"payload")
    client.finalize(upload, 7)
    blob.refusal(blob.put_blob(upload.url, b"changed"), 404)
    blob.refusal(blob.put_block(upload.url, blob.new_block_id(), b"changed"), 404)
    blob.refusal(blob.put_block_list(upload.url, []), 404)
    assert client.restore("key") == b"payload"


@pytest.mark.concurrent
def test_an_attempt_still_in_flight_at_finalize_changes_nothing(repository):
    client, payload = repository.client(), make_payload(MIB)
    upload = client.reserve("key")
    with UnfinishedRequest("PUT", upload.url, MIB, {"x-ms-blob-type": "BlockBlob"}) as straggler:
        straggler.send(bytes(MIB // 2))
        client.write(upload, payload)
        client.finalize(upload, MIB)
        straggler.send(bytes(MIB // 2))
        blob.refusal(straggler.response(), 404)
    assert client.restore("key") == payload


def test_a_key_is_taken_from_its_reservation_on(repository, protocol):
    owner, rival = repository.client(protocol), repository.client(protocol)
    upload = owner.reserve("key")
    rival.refusal(rival.send_reserve("key"), 409)
    owner.write(upload, b"first")
    assert rival.lookup("key") is None
    owner.finalize(upload, 5)
    rival.refusal(rival.send_reserve("key"), 409)
    assert rival.restore("key") == b"first"


@pytest.mark.concurrent
def test_of_twenty_reservations_at_once_one_wins(repository):
    clients = [repository.client() for _ in range(20)]
    replies = together(lambda client: client.send_reserve("key"), clients)
    assert sorted(reply.status for reply in replies) == [200] + [409] * 19


def test_a_read_only_job_restores_but_is_told_that_it_cannot_save(repository, protocol):
    repository.client().save("saved", b"payload")
    reader = repository.client(protocol, scopes={MAIN: READ})
    assert reader.restore("saved") == b"payload"

    response = reader.send_reserve("new")
    if protocol == "v1":
        message = reader.refusal(response, 403)
    else:
        reply = reader.decode("CreateCacheEntry", response)
        assert not reply.get("ok")
        message = reply["message"]
    assert message.startswith("cache write denied:")
    repository.client().save("new", b"the key is still free")


@pytest.mark.concurrent
def test_many_jobs_save_and_restore_small_entries_at_once(repository):
    def work(worker: int):
        client = repository.client("v2-protobuf")
        for number in range(4):
            key = f"sccache/{worker}/{number}"
            assert client.lookup(key) is None
            client.save(key, make_payload(2 * KIB, key))
            assert client.restore(key) == make_payload(2 * KIB, key)

    together(work, range(64))
