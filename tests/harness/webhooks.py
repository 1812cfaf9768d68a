"""Deliveries as GitHub's webhook makes them."""

import hmac

from harness.server import Server
from harness.web import Response, request

SECRET = "It's a Secret to Everybody"


def signature(body: bytes, secret: str = SECRET) -> str:
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


def deliver(server: Server, event: str, body: bytes) -> Response:
    headers = {"X-GitHub-Event": event, "X-Hub-Signature-256": signature(body)}
    return request("POST", f"{server.url}/webhooks/github", body, headers)
