"""The real sccache."""

import pytest

from harness.sccache import Sccache
from harness.together import together
from harness.waiting import wait_until


def compile_and_store(sccache: Sccache, source) -> bytes:
    """A daemon that went read-only at its start-up probe would count a write error."""
    compiled = sccache.compile(source)

    def writes() -> list[int]:
        return [sccache.statistics()[name] for name in ("cache_writes", "cache_write_errors")]

    wait_until(lambda: any(writes()), "sccache to write in the background")
    assert writes() == [1, 0]
    return compiled


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_a_compilation_misses_and_then_hits_in_the_next_job(repository, tmp_path, protocol):
    source = tmp_path / "answer.c"
    source.write_text("int answer(void) { return 42; }\n")
    with Sccache(repository.environment(protocol)) as first:
        compiled = compile_and_store(first, source)
        assert first.statistics()["cache_misses"]["counts"] == {"C/C++": 1}
    with Sccache(repository.environment(protocol)) as second:
        assert second.compile(source) == compiled
        assert second.statistics()["cache_hits"]["counts"] == {"C/C++": 1}


@pytest.mark.slow
@pytest.mark.one_backend
def test_daemons_that_race_for_the_probe_key_all_stay_writable(repository, tmp_path):
    def build(number: int):
        source = tmp_path / f"{number}.c"
        source.write_text(f"int number(void) {{ return {number}; }}\n")
        with Sccache(repository.environment("v2")) as sccache:
            compile_and_store(sccache, source)

    together(build, range(12))
    together(build, range(12, 14))
