"""READ_ONLY_API_KEY, with and without a limit. test_access.py tries it on every route."""

import pytest

from harness.build_tools import ToolClient
from harness.management import Management
from harness.tokens import MAIN, numeric_id
from harness.waiting import wait_until

KEY = "a-key-that-only-reads"


@pytest.mark.slow
def test_a_limited_key_sees_its_repositories_as_if_there_were_no_others(start_server):
    server = start_server(READ_ONLY_API_KEY=KEY, READ_ONLY_API_KEY_REPOSITORIES="team/*, solo/app")
    for name in ("team/one", "team/two", "solo/app", "solo/hidden"):
        client = server.client(repository=name, id_token=True)
        client.save("shared", b"payload")
        client.save("gone", b"payload")
        client.restore("shared")
    full, api = Management(server), Management(server)
    api.key = KEY
    full.delete("/cache-entries", key="gone")
    own = {"team/one", "team/two", "solo/app"}
    wait_until(lambda: api.get("/cache-entries")["total"] == 3, "the names to be resolved")

    for path in ("/cache-entries", "/lookups", "/removals", "/repositories"):
        assert {item["repository"] for item in api.items(path)} == own, path
        assert api.items(path, repository="solo/hidden") == [], path
    assert api.get("/cache-entries", itemsPerPage=1)["total"] == 3
    assert api.get("/cache-entries", repoId=numeric_id("solo/hidden"))["total"] == 0
    assert ToolClient(server.url, "nx", client.token).read("key") is None
    assert full.get("/status")["tools"]
    status = api.get("/status")
    assert status["tools"] == []
    assert (status["access"], status["usage"]) == ("limited", {"entries": 3, "sizeBytes": 21})

    assert api.get("/explanation", key="shared")["repository"] == "solo/app"
    explanation = api.get("/explanation", key="gone")
    assert {item["repository"] for item in [explanation, *explanation["otherRepositories"]]} == own
    assert api.get("/explanation", key="shared", repository="solo/hidden")["clues"] == []
    for entry in full.items("/cache-entries"):
        is_own = entry["repository"] in own
        api.send("GET", f"/cache-entries/{entry['id']}").expect(200 if is_own else 404)
        search = {"primaryKey": "shared", "scopes": MAIN, "version": entry["version"]}
        assert bool(api.get("/cache-entries/match", repoId=entry["repoId"], **search)) == is_own
    api.send("GET", "/cache-entries", sort="next-evicted").expect(403)


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"READ_ONLY_API_KEY_REPOSITORIES": "a/*"}, "needs READ_ONLY_API_KEY"),
        ({"READ_ONLY_API_KEY": KEY, "MANAGEMENT_API_KEY": KEY}, "must differ"),
        ({"READ_ONLY_API_KEY": KEY, "READ_ONLY_API_KEY_REPOSITORIES": "a=b"}, "'a=b' is not"),
    ],
)
def test_settings_that_cannot_be_meant_stop_a_start(server, settings, cause):
    server.stop()
    assert cause in server.run(**settings).stderr
