"""A stand-in for GitHub's token issuer: discovery, a key set, and tokens that it vouches for."""

from harness.github_api import GitHubApi
from harness.mock_http import MockHttpServer, Request
from harness.tokens import REPOSITORY, SigningKey, job_claims
from harness.web import Response

KEY_SET_PATH = "/.well-known/jwks"


class Issuer(MockHttpServer):
    """With a `path`, it is an enterprise's custom issuer, whose keys stay at the root.

    Set `available` to False for an outage, and `has_discovery` to False to hide that document.
    `api` is the same GitHub's REST API. A job's repository is created there, as a private one.
    """

    def __init__(self, path: str = ""):
        super().__init__()
        self.name = self.url + path
        self.key_set_url = self.url + KEY_SET_PATH
        self.keys = [SigningKey()]
        self.api = GitHubApi()
        self.api.create(REPOSITORY)
        self.available = True
        self.has_discovery = True
        self._discovery_path = f"{path}/.well-known/openid-configuration"

    def __enter__(self):
        self.api.__enter__()
        return super().__enter__()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self.api.__exit__(*exception)

    def claims(self, repository: str = REPOSITORY, **options) -> dict:
        """Takes the arguments of job_claims."""
        hosted = self.api.find_or_create(repository)
        ids = {"repository_id": hosted.id, "repository_owner_id": hosted.owner_id}
        return job_claims(self.name, repository, **ids | options)

    def token(self, **options) -> str:
        """The token of a new job, signed with the newest key. Takes the arguments of job_claims."""
        return self.keys[-1].sign(self.claims(**options))

    def rotate(self, *, withdraw_old: bool = False):
        self.keys = [*([] if withdraw_old else self.keys), SigningKey()]

    @property
    def key_set_fetches(self) -> int:
        return sum(request.path == KEY_SET_PATH for request in self.requests)

    def respond(self, request: Request) -> Response:
        if not self.available:
            return Response(503)
        if request.path == self._discovery_path and self.has_discovery:
            return Response.of_json({"issuer": self.name, "jwks_uri": self.key_set_url})
        if request.path == KEY_SET_PATH:
            return Response.of_json({"keys": [key.public_jwk() for key in self.keys]})
        return Response(404)
