"""A stand-in for the Default Results Origin."""

from harness.mock_http import MockHttpServer, Request
from harness.web import Response

ARTIFACT_SERVICE = "/twirp/github.actions.results.api.v1.ArtifactService"


class ResultsOrigin(MockHttpServer):
    """Answers from `replies`, by the last segment of the path; anything else gets {"ok": true}."""

    def __init__(self):
        super().__init__()
        self.replies: dict[str, Response | None] = {}

    def respond(self, request: Request) -> Response | None:
        return self.replies.get(request.path.rpartition("/")[2], Response.of_json({"ok": True}))
