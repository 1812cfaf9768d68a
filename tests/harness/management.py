"""A client of the management API that holds every call against the OpenAPI description."""

import json
import re
from urllib.parse import urlencode

from jsonschema import Draft202012Validator

from harness.server import Server
from harness.tools import PROJECT_ROOT
from harness.web import Response, request

PREFIX = "/management-api"
DESCRIPTION = json.loads((PROJECT_ROOT / "src/api/management/openapi.json").read_text())


def _closed(schema):
    """The description leaves room for later members. Today's replies may have none."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closing = {"additionalProperties": False} if "properties" in schema else {}
    return {name: _closed(value) for name, value in schema.items()} | closing


_CLOSED = _closed(DESCRIPTION)


def resolved(item: dict) -> dict:
    if "$ref" not in item:
        return item
    _, _, kind, name = item["$ref"].split("/")
    return _CLOSED["components"][kind][name]


def operation_of(method: str, path: str) -> dict:
    paths = _CLOSED["paths"]
    return (paths.get(path) or paths[re.sub(r"[^/]+$", "{id}", path)])[method.lower()]


class Management:
    """Keyword arguments are query parameters. `send` returns any reply; the rest want 200."""

    def __init__(self, server: Server):
        self.url = server.url + PREFIX
        self.key = (
            server.settings.get("MANAGEMENT_API_KEY")
            or (server.data_folder / "management.key").read_text().strip()
        )

    def send(self, method: str, target: str, body: dict | None = None, **parameters) -> Response:
        query = f"?{urlencode(parameters, doseq=True)}" if parameters else ""
        content = None if body is None else json.dumps(body).encode()
        reply = request(method, self.url + target + query, content, {"X-Api-Key": self.key})

        operation = operation_of(method, target.partition("?")[0].rstrip("/"))
        responses = operation["responses"]
        described = resolved(responses.get(str(reply.status), responses["default"]))
        schema = described["content"][reply.headers["Content-Type"]]["schema"]
        Draft202012Validator(schema | {"components": _CLOSED["components"]}).validate(reply.json())
        if reply.status == 200:
            known = {resolved(item)["name"] for item in operation.get("parameters", [])}
            assert set(parameters) <= known
        return reply

    def get(self, path: str, **parameters):
        return self.send("GET", path, **parameters).expect(200).json()

    def post(self, path: str, body: dict | None = None, **parameters):
        return self.send("POST", path, body, **parameters).expect(200).json()

    def delete(self, path: str, body: dict | None = None, **parameters):
        return self.send("DELETE", path, body, **parameters).expect(200).json()

    def items(self, path: str, **parameters) -> list[dict]:
        return self.get(path, **parameters)["items"]
