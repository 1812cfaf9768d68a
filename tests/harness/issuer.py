"""A stand-in for GitHub's token issuer: discovery, a key set, and tokens that it vouches for."""

from harness.mock_http import MockHttpServer, Request
from harness.tokens import SigningKey, job_claims
from harness.web import Response

KEY_SET_PATH = "/.well-known/jwks"


class Issuer(MockHttpServer):
    """With a `path`, it is an enterprise's custom issuer, whose keys stay at the root.

    Set `available` to False for an outage, and `has_discovery` to False to hide that document.
    """

    def __init__(self, path: str = ""):
        super().__init__()
        self.name = self.url + path
        self.key_set_url = self.url + KEY_SET_PATH
        self.keys = [SigningKey()]
        self.available = True
        self.has_discovery = True
        self._discovery_path = f"{path}/.well-known/openid-configuration"

    def claims(self, **options) -> dict:
        """Takes the arguments of job_claims."""
        return job_claims(self.name, **options)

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
