"""The real cache client of BuildKit."""

import pytest

from harness.buildkit import BuildKit
from harness.payloads import MIB, make_payload
from harness.together import together

pytestmark = pytest.mark.parametrize("protocol", ["v1", "v2"])

LAYER = f"buildkit-blob-1-sha256:{'c0ffee00' * 8}"


@pytest.mark.parametrize("size", [0, 1, 3 * MIB + 5])
def test_a_layer_is_missed_saved_and_loaded(repository, protocol, size):
    buildkit, payload = BuildKit(repository.environment(protocol)), make_payload(size)
    assert buildkit.load(LAYER) is None
    assert buildkit.save(LAYER, payload)
    assert buildkit.load(LAYER) == payload


def test_reads_at_offsets_get_the_bytes_at_those_offsets(repository, protocol):
    buildkit, payload = BuildKit(repository.environment(protocol)), make_payload(3 * MIB)
    buildkit.save(LAYER, payload)
    stretches = [(2 * MIB - 10, 20), (0, 100), (5, MIB + 7), (3 * MIB - 1, 1), (MIB, 1)]
    expected = b"".join(payload[offset : offset + size] for offset, size in stretches)
    assert buildkit.read(LAYER, stretches) == expected


@pytest.mark.concurrent
def test_exports_that_share_a_layer_all_pass(repository, protocol):
    builds = [BuildKit(repository.environment(protocol)) for _ in range(4)]
    payload = make_payload(2 * MIB)
    assert together(lambda build: build.save(LAYER, payload), builds).count(True) == 1
    assert builds[0].load(LAYER) == payload


def test_an_index_follows_its_updates_past_the_ninth(repository, protocol):
    buildkit, lines = BuildKit(repository.environment(protocol)), [str(n) for n in range(11)]
    for line in lines:
        buildkit.append("index-buildkit-1-f921bd05", line)
    assert buildkit.load("index-buildkit-1-f921bd05").decode().split() == lines


@pytest.mark.slow
@pytest.mark.concurrent
def test_writers_of_one_index_lose_no_update(repository, protocol):
    writers = {name: BuildKit(repository.environment(protocol)) for name in ("a", "b", "c")}
    together(lambda name: writers[name].append("index", name), writers)
    assert sorted(writers["a"].load("index#").decode().split()) == ["a", "b", "c"]
