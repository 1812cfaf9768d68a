"""Every route against every kind of credential.

The routes are read from the source. One with no row here must take only the management key.
"""

import re

import pytest

from harness import blob, forges, webhooks
from harness.build_tools import TOOLS, ToolClient, key_for
from harness.client import CACHE_SERVICE, V1_API, VERSION
from harness.credentials import invalid_tokens, invalid_urls
from harness.job import trade_token
from harness.management import Management
from harness.tokens import MAIN, READ, READ_WRITE, WRITE
from harness.tools import PROJECT_ROOT
from harness.web import request

# Sound tokens, as claims that differ from those of the job which owns the entry and the Upload.
OTHER_JOBS = {
    "another job": {},
    "read-only": {"scopes": {MAIN: READ}},
    "write-only": {"scopes": {MAIN: WRITE}},
    "cache-mode: none": {"ac": None},
    "an ID token": {"ac": None, "id_token": True},
    "another branch": {"scopes": {"refs/heads/other": READ_WRITE}},
    "another repository": {"repository_id": "1"},
}


# Each attempt returns the reply, and whether it read or changed what belongs to the owner.
def look_up(client, _owner, _upload):
    response = client.send_lookup("saved")
    return response, b"&sig=" in response.body


def list_entries(client, _owner, _upload):
    response = client.send_listing("saved")
    return response, VERSION in response.text


def reserve(client, owner, upload):
    key = f"{upload.key}-next"
    return client.send_reserve(key), owner.send_reserve(key).status == 409


def write_chunk(client, owner, upload):
    response = client.send_chunk(upload, 0, b"changed")
    owner.finalize(upload, 7)
    return response, owner.restore(upload.key) != b"payload"


def finalize(client, owner, upload):
    return client.send_finalize(upload, 7), owner.lookup(upload.key) is not None


READERS = {"the owner", "another job", "read-only"}
WRITERS = {"the owner", "another job", "write-only"}

# Route: (protocol, attempt, who succeeds).
JOB_ROUTES = {
    f"GET {V1_API}/cache": ("v1", look_up, READERS),
    f"GET {V1_API}/caches": ("v1", list_entries, READERS),
    f"POST {V1_API}/caches": ("v1", reserve, WRITERS),
    f"PATCH {V1_API}/caches/*": ("v1", write_chunk, {"the owner"}),
    f"POST {V1_API}/caches/*": ("v1", finalize, {"the owner"}),
    f"POST {CACHE_SERVICE}/GetCacheEntryDownloadURL": ("v2", look_up, READERS),
    f"POST {CACHE_SERVICE}/CreateCacheEntry": ("v2", reserve, WRITERS),
    f"POST {CACHE_SERVICE}/FinalizeCacheEntryUpload": ("v2", finalize, {"the owner"}),
}
SIGNED_ROUTES = {
    "GET /blobs/download/*",
    "PUT /blobs/upload/*",
    "PUT /blobs/download/*",
    "GET /blobs/upload/*",
    f"GET {V1_API}/artifacts/*",
}
OPEN_ROUTES = {
    "GET /health",
    "GET /ready",
    "GET /metrics",
    "GET /",
    "GET /dashboard/*",
    "GET /connect.sh",
    "GET /management-api/_docs/spec.json",
}
# The origin judges these tokens; test_passthrough.py shows where they may go.
FORWARDED_ROUTES = {"NULL /twirp/**"}
# test_gh_cache.py shows what each sound credential reaches.
GH_ROUTES = {
    "GET /repos/*/*/actions/caches",
    "DELETE /repos/*/*/actions/caches",
    "DELETE /repos/*/*/actions/caches/*",
    "GET /repos/*/*/actions/cache/usage",
}
# Each tool's table has these.
TOOL_ROUTES = {f"{method} /tools//**" for method in ("GET", "PUT", "DELETE", "POST")}
# Any sound token gets its own job's; test_job_report.py shows what that holds.
OWN_JOB_ROUTES = {"GET /job/report", "POST /job/token"}
WEBHOOK_ROUTES = {"POST /webhooks/github"}
ROWS = {*JOB_ROUTES, *TOOL_ROUTES, *WEBHOOK_ROUTES, *SIGNED_ROUTES, *OPEN_ROUTES, *FORWARDED_ROUTES}
RUNNER_ROUTES = {"POST /_internal/register", "POST /_internal/revoke"}
ROWS |= OWN_JOB_ROUTES | GH_ROUTES | RUNNER_ROUTES


def routes_in_the_source() -> set[str]:
    """Reads each array of routes, and the prefix of the table that follows it."""
    routes = set()
    for source in (PROJECT_ROOT / "src").rglob("*.c"):
        for text in re.split(r"struct route \w+\[\] =", source.read_text())[1:]:
            rows, table = text.split("};")[:2]
            prefix = "/management-api"
            if "MANAGEMENT_" not in table:
                prefix = re.search(r'\.prefix = "(.*?)"', table)[1]
            for method, path in re.findall(r'\{"?(\w+)"?,\s*"(.*?)"', rows):
                routes.add(f"{method} {prefix}{path}")
    return routes


def test_every_row_is_a_route():
    assert ROWS - routes_in_the_source() == set()


@pytest.mark.parametrize("route", JOB_ROUTES, ids=lambda route: route.replace(CACHE_SERVICE, "v2"))
def test_a_job_route_serves_only_those_whose_token_allows_it(repository, issuer, route):
    protocol, attempt, allowed = JOB_ROUTES[route]
    owner = repository.client(protocol)
    owner.save("saved", b"payload")
    sound = {name: repository.token(**claims) for name, claims in OTHER_JOBS.items()}
    sound["the owner"] = owner.token
    sound["the owner, traded"], sound["the owner's reporter"] = trade_token(owner).values()
    invalid = invalid_tokens(issuer, repository.name)

    for name, token in (sound | invalid).items():
        upload = owner.reserve(f"{repository.name} {name}.")
        owner.write(upload, b"payload")
        client = type(owner)(owner.base_url, token)
        response, succeeded = attempt(client, owner, upload)
        assert succeeded == (name.removesuffix(", traded") in allowed), (name, response)
        if name in invalid:
            client.refusal(response, 401)


@pytest.mark.parametrize("scheme", ["Bearer", "Basic"])
@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_route_serves_only_those_whose_token_allows_it(repository, issuer, tool, scheme):
    url = repository.server.url
    owner = ToolClient(url, tool, repository.token())
    sound = {name: repository.token(**claims) for name, claims in OTHER_JOBS.items()}
    sound["the owner"] = owner.token
    invalid = invalid_tokens(issuer, repository.name)
    # Any ref of the repository may read and add Bazel's blobs, which it cannot forge.
    others = {"another branch"} if tool == "bazel" else set()

    for name, token in (sound | invalid).items():
        client = ToolClient(url, tool, token, scheme)
        saved, new = name.encode(), f"new {name}".encode()
        owner.put(key_for(tool, saved), saved).expect(200)
        replies = [client.get(key_for(tool, saved)), client.put(key_for(tool, new), new)]
        replies += [client.send(method, key_for(tool, saved)) for method in ("DELETE", "POST")]

        assert (replies[0].body == saved) == (name in READERS | others), name
        assert (owner.read(key_for(tool, new)) == new) == (name in WRITERS | others), name
        was_deleted = owner.read(key_for(tool, saved)) is None
        assert was_deleted == (name in WRITERS and tool != "bazel"), name
        assert {reply.status == 401 for reply in replies} == {name in invalid}, name


@pytest.mark.parametrize("route", sorted(OWN_JOB_ROUTES))
def test_a_job_asks_about_itself_only_with_a_sound_token(repository, issuer, route):
    method, path = route.split()
    sound = {name: repository.token(**claims) for name, claims in OTHER_JOBS.items()}
    for name, token in (sound | invalid_tokens(issuer, repository.name)).items():
        headers = repository.server.client("v2", token).headers if token else {}
        response = request(method, repository.server.url + path, None, headers)
        assert response.status == (200 if name in sound else 401), name


def test_a_job_that_may_read_nothing_is_told_so_in_the_words_the_toolkit_knows(
    repository, protocol
):
    client = repository.client(protocol, scopes={MAIN: WRITE})
    assert client.refusal(client.send_lookup("key"), 403).startswith("cache read denied:")


def test_a_blob_route_serves_only_the_url_that_was_signed_for_it(repository):
    client = repository.client()
    uploads = {key: client.reserve(key) for key in ("saved", "other", "open", "other-open")}
    for key, upload in uploads.items():
        client.write(upload, b"payload")
        if key in ("saved", "other"):
            client.finalize(upload, 7)
    download, other_download = (client.lookup(key).url for key in ("saved", "other"))
    # A job's token is no substitute for a signature.
    headers = client.headers | {"x-ms-blob-type": "BlockBlob"}

    for name, url in invalid_urls(download, other_download, uploads["saved"].url).items():
        assert request("HEAD", url, None, headers).status == 403, name
        blob.refusal(request("GET", url, None, headers), 403)
        proxied = url.replace("/blobs/download", f"{V1_API}/artifacts")
        blob.refusal(request("GET", proxied, None, headers), 403)
    for url in invalid_urls(uploads["open"].url, uploads["other-open"].url, download).values():
        blob.refusal(request("PUT", url, b"changed", headers), 403)

    for key in ("open", "other-open"):
        client.finalize(uploads[key], 7)
    assert {client.restore(key) for key in uploads} == {b"payload"}


@pytest.mark.one_backend
def test_a_job_route_serves_a_forges_job_only_on_its_runners_word(start_server):
    server = start_server(RUNNER_CACHE_SECRET=forges.SECRET)
    gitea = forges.GiteaRunner(server.url)

    def forgejo_job(protocol, repository, **facts):
        job = server.client(protocol, forges.forge_token())
        job.headers |= forges.forgejo_headers(repository, **facts)
        job.headers |= {"Forgejo-Cache-Host": server.url, "Forgejo-Cache-RunId": job.token[-8:]}
        return job

    def gitea_job(protocol, repository):
        return gitea.job(repository, protocol)

    for number, (protocol, attempt, allowed) in enumerate(JOB_ROUTES.values()):
        name = f"team/app-{number}"
        for job in (forgejo_job, gitea_job):
            owner = job(protocol, name)
            owner.save("saved", b"payload")
            jobs = {
                "the owner": owner,
                "another job": job(protocol, name),
                "another repository": job(protocol, "team/other"),
                "revoked": gitea_job(protocol, name),
                "not vouched for": server.client(protocol, forges.forge_token()),
                "another secret": forgejo_job(protocol, name, secret="another"),
                "the secret itself": server.client(protocol, forges.SECRET),
            }
            gitea.revoke(jobs["revoked"])
            for who, client in jobs.items():
                upload = owner.reserve(f"{job.__name__} {who}.")
                owner.write(upload, b"payload")
                response, succeeded = attempt(client, owner, upload)
                assert succeeded == (who in allowed), (number, who, response)


@pytest.mark.one_backend
@pytest.mark.parametrize("route", sorted(RUNNER_ROUTES))
def test_a_runner_route_serves_only_the_runners_secret(start_server, issuer, route):
    server = start_server(RUNNER_CACHE_SECRET=forges.SECRET)
    job, call = forges.GiteaRunner(server.url).job("team/app"), route.rpartition("/")[2]
    job.save("saved", b"payload")
    message = {"token": job.token, "repo": "team/other"}
    for wrong in ("", forges.SECRET[:-1], job.token, issuer.token(), Management(server).key):
        forges.GiteaRunner(server.url, wrong).send(call, message).expect(401)
    assert job.restore("saved") == b"payload"
    request(
        "GET", f"{server.url}/management-api/status", None, {"X-Api-Key": forges.SECRET}
    ).expect(401)


@pytest.mark.one_backend
def test_the_webhook_serves_only_a_body_that_was_signed_with_its_secret(start_server, issuer):
    server = start_server(GITHUB_WEBHOOK_SECRET=webhooks.SECRET)
    key, body = Management(server).key, b"{}"
    wrong = [{}, {"Authorization": f"Bearer {issuer.token()}"}, {"X-Api-Key": key}]
    signatures = ["", "sha256=", webhooks.signature(b"{ }"), webhooks.signature(body)[:-2]]
    signatures += [webhooks.signature(body, secret) for secret in ("", key)]
    wrong += [{"X-Hub-Signature-256": signature} for signature in signatures]
    for headers in wrong:
        headers["X-GitHub-Event"] = "ping"
        request("POST", f"{server.url}/webhooks/github", body, headers).expect(401)
    webhooks.deliver(server, "ping", body).expect(200)


@pytest.mark.one_backend
def test_every_other_route_serves_only_the_management_key(server, issuer):
    token, routes = issuer.token(), routes_in_the_source() - ROWS
    assert {"POST /management-api/tokens", "GET /management-api/status"} < routes
    for route in sorted(routes):
        # One of the routes rotates the key.
        key = (server.data_folder / "management.key").read_text().strip()
        wrong = [{}, {"Authorization": f"Bearer {token}"}]
        wrong += [{"X-Api-Key": value} for value in ("", token, key[:-1], f"{key}0")]
        method, path = route.replace("*", "0").split()
        for headers in wrong:
            assert request(method, server.url + path, None, headers).status == 401, route
        assert request(method, server.url + path, None, {"X-Api-Key": key}).status != 401, route
    client = server.client("v2", key)
    client.refusal(client.send_lookup("key"), 401)


@pytest.mark.one_backend
def test_a_gh_route_refuses_every_invalid_token(repository, issuer):
    for route in GH_ROUTES:
        method, path = route.replace("*/*", repository.name).replace("*", "1").split()
        for name, token in invalid_tokens(issuer, repository.name).items():
            headers = {"Authorization": f"token {token}"}
            assert request(method, repository.server.url + path, None, headers).status == 401, name


@pytest.mark.parametrize("limit", [None, "1"])
def test_the_read_only_key_changes_nothing_and_shows_nothing_past_its_limit(start_server, limit):
    server = start_server(READ_ONLY_API_KEY="reader", READ_ONLY_API_KEY_REPOSITORIES=limit)
    client = server.client(repository="octo-org/hidden", id_token=True)
    client.save("hidden", b"payload")
    client.restore("hidden-too")
    [entry] = Management(server).items("/cache-entries")
    headers = {"X-Api-Key": "reader", "Authorization": "token reader"}

    shown = set()
    for route in routes_in_the_source() - ROWS | GH_ROUTES:
        identifier = entry["locationId" if "locations" in route else "id"]
        method, path = route.replace("*/*", f"_/{entry['repoId']}").replace("*", identifier).split()
        reply = request(method, server.url + path, None, headers)
        assert (reply.status == 403) == (method != "GET") or (limit and reply.status == 403), route
        if reply.status == 200 and "hidden" in reply.text:
            shown.add(route)
        assert not (limit and reply.status == 200 and entry["repoId"] in reply.text), route
    assert bool(shown) == (not limit), shown
    assert client.restore("hidden") == b"payload"


@pytest.mark.one_backend
def test_each_kind_of_credential_is_known_to_its_own_routes_and_to_no_other(start_server, issuer):
    server = start_server(
        MANAGEMENT_API_KEY="the-management-key",
        READ_ONLY_API_KEY="the-read-only-key",
        RUNNER_CACHE_SECRET=forges.SECRET,
        GITHUB_WEBHOOK_SECRET=webhooks.SECRET,
    )
    api, gitea = Management(server), forges.GiteaRunner(server.url)
    of_jobs = {*JOB_ROUTES, *TOOL_ROUTES, *OWN_JOB_ROUTES, *GH_ROUTES}
    of_keys = routes_in_the_source() - ROWS | GH_ROUTES

    def own_token() -> str:
        return api.post("/tokens", {"repository": "laptop"})["token"]

    of_old_secret = own_token()
    api.post("/rotations/signing-secret", graceSeconds=0)
    revoked, ended_job = own_token(), gitea.job("team/app")
    api.delete("/tokens")
    gitea.revoke(ended_job)
    traded = trade_token(server.client())
    kinds = {
        "a job's token": (issuer.token(), of_jobs),
        "a traded token": (traded["token"], of_jobs),
        "a reporter's token": (traded["reportToken"], of_jobs),
        "our own token": (own_token(), of_jobs),
        "our own token, revoked": (revoked, set()),
        "our own token, of an earlier secret": (of_old_secret, set()),
        "a Gitea job's token": (gitea.job("team/app").token, of_jobs),
        "a Gitea job's token, revoked": (ended_job.token, set()),
        "a Forgejo runner's signature": (forges.forge_token(), of_jobs),
        "the runners' secret": (forges.SECRET, RUNNER_ROUTES),
        "the webhook's secret": (webhooks.SECRET, set()),
        "the read-only key": ("the-read-only-key", of_keys),
        "the management key": (api.key, of_keys),  # Last, since it revokes tokens.
    }
    for kind, (secret, its_routes) in kinds.items():
        headers = {"Authorization": f"Bearer {secret}", "X-Api-Key": secret}
        headers |= forges.forgejo_headers("team/app") if "Forgejo" in kind else {}
        for route in sorted(of_jobs | of_keys | RUNNER_ROUTES | WEBHOOK_ROUTES):
            method, path = route.replace("//**", "/http/key").replace("*", "1").split()
            reply = request(method, server.url + path, None, headers)
            assert (reply.status != 401) == (route in its_routes), (kind, route, reply)


@pytest.mark.one_backend
def test_an_open_route_names_no_repository_or_key(repository):
    repository.client().save("private-key-name", b"payload")
    for route in OPEN_ROUTES:
        method, path = route.replace("*", "main.js").split()
        text = request(method, repository.server.url + path).expect(200).text
        assert "private-key-name" not in text
        assert repository.name not in text
