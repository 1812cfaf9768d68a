"""The runners of Forgejo (12) and Gitea (3.3), as far as a cache server can see them."""

import hmac
import json
import re
import secrets
import time
from base64 import urlsafe_b64encode
from urllib.parse import urlsplit

from harness.client import PROTOCOLS, CacheClient
from harness.mock_http import MockHttpServer, Request
from harness.web import Response, request

SECRET = "the secret of these runners"
SHARED_SCOPE = "refs/shared"


def forge_token(run: int = 7) -> str:
    """What either forge gives a job: it names no issuer and no repository."""
    now = int(time.time())
    claims = {"exp": now + 86400, "nbf": now, "scp": f"Actions.Results:{run}:1"}
    claims |= {"TaskID": secrets.randbelow(1 << 40), "RunID": run, "JobID": 1}
    claims["ac"] = json.dumps([{"Scope": "", "Permission": 2}])
    parts = [json.dumps(part).encode() for part in ({"alg": "HS256", "typ": "JWT"}, claims)]
    parts.append(secrets.token_bytes(32))
    return ".".join(urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def forgejo_headers(
    repository: str, run="7", started=None, isolation_key="", secret=SECRET
) -> dict[str, str]:
    signed = {
        "Repo": repository,
        "RunNumber": run,
        "Timestamp": str(int(time.time()) if started is None else started),
        "WriteIsolationKey": isolation_key,
    }
    mac = hmac.new(secret.encode(), ">".join(signed.values()).encode(), "sha256").hexdigest()
    values = signed | {"MAC": mac}
    return {f"Forgejo-Cache-{name}": value for name, value in values.items() if value}


class ForgejoRunner(MockHttpServer):
    """The proxy that its jobs talk to. It passes on these routes and no others."""

    _ROUTES = re.compile(
        r"(GET /cache|POST /caches|(PATCH|POST) /caches/[^/]+|GET /artifacts/[^/]+|POST /clean)"
    )
    _OWN_HEADERS = frozenset({"host", "connection", "content-length", "transfer-encoding"})

    def __init__(self, server_url: str):
        super().__init__()
        self.server_url = server_url
        self._jobs: dict[str, dict[str, str]] = {}

    def job(self, repository: str, **facts) -> CacheClient:
        """`facts` are those of forgejo_headers."""
        job_id = secrets.token_hex(4)
        unsigned = {"Forgejo-Cache-RunId": job_id, "Forgejo-Cache-Host": self.url}
        self._jobs[job_id] = forgejo_headers(repository, **facts) | unsigned
        return PROTOCOLS["v1"](f"{self.url}/{job_id}", forge_token())

    def respond(self, sent: Request) -> Response:
        job_id, api, route = urlsplit(sent.target).path[1:].partition("/_apis/artifactcache")
        if not api or not self._ROUTES.fullmatch(f"{sent.method} {route}"):
            return Response(404)
        url = self.server_url + sent.target.removeprefix(f"/{job_id}")
        headers = self._end_to_end(sent.headers) | self._jobs[job_id]
        reply = request(sent.method, url, sent.body or None, headers)
        return Response(reply.status, reply.body, self._end_to_end(reply.headers))

    def _end_to_end(self, headers) -> dict[str, str]:
        return {
            name: text for name, text in headers.items() if name.lower() not in self._OWN_HEADERS
        }


class GiteaRunner:
    def __init__(self, server_url: str, secret: str = SECRET):
        self.server_url = server_url
        self._headers = {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}

    def send(self, call: str, message) -> Response:
        url = f"{self.server_url}/_internal/{call}"
        return request("POST", url, json.dumps(message).encode(), self._headers)

    def send_register(self, token: str, repository: str) -> Response:
        message = {"insecure_tls": False, "public_url": self.server_url, "repo": repository}
        return self.send("register", message | {"results": "http://gitea.test", "token": token})

    def job(self, repository: str, protocol: str = "v1", token: str | None = None) -> CacheClient:
        token = token or forge_token()
        self.send_register(token, repository).expect(200)
        return PROTOCOLS[protocol](self.server_url, token)

    def revoke(self, job: CacheClient):
        self.send("revoke", {"token": job.token}).expect(200)
