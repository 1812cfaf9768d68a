"""A large body is refused before it is read, and the real client still learns why."""

import pytest

from harness.payloads import MIB, make_payload
from harness.repository import Repository
from harness.toolkit import Toolkit

pytestmark = [pytest.mark.one_backend, pytest.mark.slow]


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_the_toolkit_reports_an_exceeded_budget_and_does_not_retry(
    start_server, tmp_path, protocol
):
    server = start_server(CACHE_MAX_SIZE_BYTES=MIB)
    toolkit = Toolkit(Repository(server).environment(protocol), tmp_path)
    assert not toolkit.save("key", make_payload(24 * MIB))
    server.stop()
    assert "budget" in toolkit.output.lower()
    assert "another job" not in toolkit.output
    assert server.log().count(" error=") == 1
