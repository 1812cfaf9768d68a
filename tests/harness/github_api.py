"""A stand-in for GitHub's REST API, as far as it gives ids for names and names for ids."""

import threading
import time
from collections import Counter
from dataclasses import dataclass

from harness.mock_http import MockHttpServer, Request
from harness.tokens import numeric_id
from harness.web import Response

API_TOKEN = "github_pat_of_this_test"
_MOVED = 301


@dataclass
class Hosted:
    """A repository at GitHub."""

    name: str
    id: str
    owner_id: str
    public: bool


class GitHubApi(MockHttpServer):
    """Only API_TOKEN sees private repositories. Set `available` to False for an outage.

    GitHub limits calls by address. All of ours are loopback, so the first segment of the path
    stands in for the caller's: see url_for.
    """

    def __init__(self):
        super().__init__()
        self.available = True
        self.answering = threading.Event()  # Clear it to hold replies back.
        self.answering.set()
        self.hourly_limit = 60
        self.calls = Counter()
        self.owners: dict[str, str] = {}
        self.repositories: dict[str, Hosted] = {}
        self._by_name: dict[str, Hosted] = {}  # With former names.
        self._reset = int(time.time()) + 3600

    def url_for(self, caller) -> str:
        return f"{self.url}/{caller}"

    def create(self, name: str, public=False, repository_id=None, owner_id=None) -> Hosted:
        """Takes the name, and with an `owner_id` the owner's name, from whoever has it."""
        owner = name.partition("/")[0].lower()
        self.owners[owner] = owner_id or self.owners.get(owner, numeric_id(owner))
        hosted = Hosted(name, repository_id or numeric_id(name), self.owners[owner], public)
        if (former := self._by_name.get(name.lower())) and former.name.lower() == name.lower():
            del self.repositories[former.id]
        self.repositories[hosted.id] = self._by_name[name.lower()] = hosted
        return hosted

    def find_or_create(self, name: str) -> Hosted:
        return self._by_name.get(name.lower()) or self.create(name)

    def rename(self, old: str, new: str):
        """With another owner in `new`, it is a transfer."""
        hosted, owner = self._by_name[old.lower()], new.partition("/")[0].lower()
        hosted.name, hosted.owner_id = new, self.owners.setdefault(owner, numeric_id(owner))
        self._by_name[new.lower()] = hosted

    def respond(self, request: Request) -> Response:
        _, caller, path = request.path.split("/", 2)
        authorization = request.headers["Authorization"]
        self.answering.wait()
        if not self.available:
            return Response(503)
        if not request.headers["User-Agent"]:
            return Response(403, b"Request forbidden by administrative rules.")
        if authorization not in (None, f"Bearer {API_TOKEN}"):
            return Response.of_json({"message": "Bad credentials"}, 401)

        limit = 5000 if authorization else self.hourly_limit
        self.calls[caller] += 1
        response = self._answer(caller, path, sees_private=bool(authorization))
        if self.calls[caller] > limit:
            response = Response.of_json({"message": "API rate limit exceeded"}, 403)
        response.headers |= {
            "X-RateLimit-Limit": limit,
            "X-RateLimit-Remaining": max(0, limit - self.calls[caller]),
            "X-RateLimit-Reset": self._reset,
        }
        return response

    def _answer(self, caller: str, path: str, sees_private: bool) -> Response:
        kind, _, name = path.lower().partition("/")
        if kind == "users" and name in self.owners:
            return Response.of_json({"login": name, "id": int(self.owners[name])})
        hosted = {"repos": self._by_name, "repositories": self.repositories}.get(kind, {}).get(name)
        if not hosted or not (hosted.public or sees_private):
            return Response.of_json({"message": "Not Found"}, 404)
        if kind == "repos" and hosted.name.lower() != name:
            url = f"{self.url_for(caller)}/repositories/{hosted.id}"
            response = Response.of_json({"message": "Moved Permanently", "url": url}, _MOVED)
            response.headers |= {"Location": url}
            return response
        owner = {"login": hosted.name.partition("/")[0], "id": int(hosted.owner_id)}
        return Response.of_json({"id": int(hosted.id), "full_name": hosted.name, "owner": owner})
