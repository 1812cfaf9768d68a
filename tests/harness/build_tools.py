"""The build tools' protocols, one request at a time."""

import base64
import hashlib

from harness.web import Response, request

# What comes between each tool's base URL and a key.
TOOLS = {
    "turbo": "v8/artifacts/",
    "nx": "v1/cache/",
    "gradle": "",
    "bazel": "",
    "ccache": "",
    "http": "",
}


def key_for(tool: str, payload: bytes) -> str:
    """A key under which the tool may save the payload."""
    digest = hashlib.sha256(payload).hexdigest()
    return f"cas/{digest}" if tool == "bazel" else digest


class ToolClient:
    def __init__(self, server_url: str, tool: str, token: str, scheme: str = "Bearer"):
        self.url = f"{server_url}/tools/{tool}/{TOOLS[tool]}"
        self.token = token
        basic = base64.b64encode(f"anyone:{token}".encode()).decode()
        self.headers = {"Authorization": f"{scheme} {basic if scheme == 'Basic' else token}"}

    def send(self, method: str, key: str, body=None, headers=None) -> Response:
        return request(method, self.url + key, body, self.headers | (headers or {}))

    def put(self, key: str, body, headers=None) -> Response:
        return self.send("PUT", key, body, headers)

    def get(self, key: str) -> Response:
        return self.send("GET", key)

    def read(self, key: str) -> bytes | None:
        """None for a miss."""
        response = self.get(key)
        return None if response.status == 404 else response.expect(200).body
