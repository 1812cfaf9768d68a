"""A repository that no other test uses, so that tests can share one server."""

import uuid

from harness.client import CacheClient
from harness.job import job_environment
from harness.server import Server


class Repository:
    """Each method makes a new job, and takes the arguments of job_claims.

    It is private, so the server has its name from one earlier job with `id-token: write`.
    """

    def __init__(self, server: Server):
        self.server = server
        self.name = f"octo-org/{uuid.uuid4().hex}"
        self.client("v1", id_token=True).send_listing("any").expect(200)

    def token(self, **claims) -> str:
        return self.server.issuer.token(repository=self.name, **claims)

    def client(self, protocol: str = "v2", **claims) -> CacheClient:
        return self.server.client(protocol, self.token(**claims))

    def environment(self, protocol: str, **claims) -> dict[str, str]:
        """For a real client."""
        return job_environment(f"{self.server.url}/", self.token(**claims), protocol)
