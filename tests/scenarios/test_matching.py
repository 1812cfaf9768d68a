"""Which entry a lookup finds: by repository, version, scope, key and age, in that order."""

import pytest

from harness.repository import Repository
from harness.tokens import MAIN, READ, READ_WRITE, WRITE

BASE = "refs/heads/release"
PULL_REQUEST = "refs/pull/7/merge"
PULL_REQUEST_SCOPES = {PULL_REQUEST: READ_WRITE, BASE: READ, MAIN: READ}


def save(repository, *keys: str, scope: str = MAIN):
    """Saves in this order. Each payload says where it was saved."""
    client = repository.client(scopes={scope: READ_WRITE})
    for key in keys:
        client.save(key, scope.encode())


@pytest.mark.parametrize(
    ("saved", "asked", "expected"),
    [
        pytest.param(["a", "a-newer"], ["a"], "a", id="exact beats a newer prefix match"),
        pytest.param(["a-1", "b"], ["a", "b"], "a-1", id="the primary key is also a prefix"),
        pytest.param(["b-1", "c"], ["a", "b", "c"], "b-1", id="restore keys go in order"),
        pytest.param(["b", "b-newer"], ["a", "b"], "b", id="a restore key is tried exactly first"),
        pytest.param(["a-3", "a-1", "a-2"], ["a-"], "a-2", id="the newest prefix match wins"),
        pytest.param(["i#9", "i#10"], ["i#"], "i#10", id="newest is not key order"),
        pytest.param(["ab"], ["abc", "b"], None, id="only a start of the saved key matches"),
        pytest.param(["MiXed"], ["mixed", "MIX", "MiX"], "MiXed", id="case is kept"),
        pytest.param(["MiXed"], ["mixed", "MIX"], None, id="case matters"),
        pytest.param(["abc"], ["a%", "a_c", "a*", "a?c", "[a]", "a\\"], None, id="no wildcards"),
        pytest.param(["a\U0010ffffz", "b"], ["a"], "a\U0010ffffz", id="the last code point"),
        pytest.param(["é-1", "ê"], ["é"], "é-1", id="a prefix ends at its own last byte"),
    ],
)
def test_keys_within_a_scope(repository, saved, asked, expected):
    save(repository, *saved)
    assert repository.client("v1").matched_key(*asked) == expected
    assert repository.client("v2").matched_key(*asked) == expected


def test_keys_are_only_text(repository, protocol):
    client = repository.client(protocol)
    keys = ["../../escape", "/", "a b+c%20&d=e#f?", "'; DROP TABLE x;--", '<"\\>\t', "%s%n", "鍵🔑"]
    for key in keys:
        client.save(key, key.encode(), version=key)
    for key in keys:
        assert client.matched_key(key, version=key) == key
        assert client.restore(key, version=key) == key.encode()


def test_reading_an_entry_does_not_make_it_the_newest(repository):
    save(repository, "a-old", "a-new")
    client = repository.client()
    assert client.matched_key("a-old") == "a-old"
    assert client.matched_key("a-") == "a-new"


def test_newest_means_finalized_last(repository):
    client = repository.client()
    slow = client.reserve("a-reserved-first")
    client.write(slow, b"x")
    client.save("a-reserved-second", b"x")
    client.finalize(slow, 1)
    assert client.matched_key("a-") == "a-reserved-first"


def test_a_save_is_seen_at_once_by_a_lookup_that_was_just_answered(repository):
    client = repository.client()
    for key in [None, "a-1", "a-2", "a"]:
        if key:
            save(repository, key)
        assert [client.matched_key("a") for _ in range(3)] == [key] * 3


def test_versions_are_separate(repository, protocol):
    client = repository.client(protocol)
    client.save("key", b"one", version="version-1")
    assert client.lookup("key", version="version-") is None
    assert client.lookup("key", version="version-2") is None
    client.save("key", b"two", version="version-2")
    assert client.restore("key", version="version-1") == b"one"
    assert client.restore("key", version="version-2") == b"two"


def test_repositories_are_separate(repository):
    save(repository, "key")
    neighbour = Repository(repository.server).client()
    assert neighbour.lookup("key") is None
    neighbour.save("key", b"the neighbour's")
    assert repository.client().restore("key") == MAIN.encode()


def test_a_pull_request_reads_its_own_ref_then_its_base_then_the_default_branch(repository):
    client = repository.client(scopes=PULL_REQUEST_SCOPES)
    save(repository, "key", scope="refs/pull/8/merge")
    assert client.lookup("key") is None
    for scope in (MAIN, BASE, PULL_REQUEST):
        save(repository, "key", scope=scope)
        assert client.restore("key") == scope.encode()


def test_a_restore_key_in_the_own_ref_beats_an_exact_key_in_the_default_branch(repository):
    save(repository, "fallback-1", scope=PULL_REQUEST)
    save(repository, "key")
    client = repository.client(scopes=PULL_REQUEST_SCOPES)
    assert client.matched_key("key", "fallback") == "fallback-1"


def test_the_writable_scope_goes_first_wherever_the_token_lists_it(repository):
    client = repository.client(scopes={MAIN: READ, PULL_REQUEST: READ_WRITE})
    client.save("key", b"the pull request's")
    assert repository.client().lookup("key") is None
    save(repository, "key")
    assert client.restore("key") == b"the pull request's"


def test_a_scope_without_the_read_bit_is_not_searched(repository):
    client = repository.client(scopes={PULL_REQUEST: WRITE, MAIN: READ})
    client.save("key", b"payload")
    assert client.lookup("key") is None
    assert repository.client(scopes={PULL_REQUEST: READ}).restore("key") == b"payload"


def test_a_scope_is_not_a_prefix(repository):
    save(repository, "key", scope=f"{MAIN}-fork")
    assert repository.client().lookup("key") is None
