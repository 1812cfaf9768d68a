"""A stand-in for github-actions-cache-server, with only what its API gives to a copy."""

import uuid
from urllib.parse import parse_qsl

from harness.client import VERSION
from harness.mock_http import MockHttpServer, Request
from harness.tokens import MAIN, REPOSITORY, numeric_id
from harness.web import Response

KEY = "the-key-of-the-other-server"
_FILTERS = ("key", "version", "scope", "repoId")


class ForeignServer(MockHttpServer):
    """Release 9.4, or with `is_recent` 9.10, which has sizes and names a download by location.

    `endings` makes a key's download end otherwise than with its last chunk: see _download.
    """

    def __init__(self, is_recent: bool = False):
        super().__init__()
        self.is_recent = is_recent
        self.entries: list[dict] = []
        self.locations: dict[str, dict] = {}
        self.payloads: dict[str, bytes] = {}
        self.endings: dict[str, str] = {}

    def add(self, key: str, payload: bytes, saved_at: int, used_at: int | None = None, **members):
        location = str(uuid.uuid4())
        entry = {"id": str(uuid.uuid4()), "key": key, "version": VERSION, "scope": MAIN}
        entry |= {"repoId": numeric_id(REPOSITORY), "updatedAt": saved_at, "locationId": location}
        self.entries.append(entry | members)
        self.entries.sort(key=lambda entry: entry["id"])
        self.payloads[location] = payload
        self.locations[location] = {
            "id": location,
            "folderName": "1234567890",
            "partCount": 1,
            **dict.fromkeys(("mergeStartedAt", "mergedAt", "partsDeletedAt")),
            "lastDownloadedAt": used_at,
            **({"sizeBytes": len(payload)} if self.is_recent else {}),
        }

    def respond(self, request: Request) -> Response:
        folder, _, name = request.path.rpartition("/")
        if folder == "/download":
            return self._download(name)
        if request.headers["X-Api-Key"] != KEY:
            return Response.of_json({"code": "UNAUTHORIZED", "message": "Unauthorized"}, 401)
        if request.path == "/management-api/cache-entries":
            return self._list(dict(parse_qsl(request.target.partition("?")[2])))
        if folder == "/management-api/storage-locations" and name in self.locations:
            return Response.of_json(self.locations[name])
        return Response(404)

    def _list(self, query: dict) -> Response:
        size, page = int(query.get("itemsPerPage", 20)), int(query.get("page", 1))
        if size > 100:
            return Response(400)
        filters = {name: query[name] for name in _FILTERS if name in query}
        chosen = [entry for entry in self.entries if filters.items() <= entry.items()]
        return Response.of_json({"total": len(chosen), "items": chosen[(page - 1) * size :][:size]})

    def _download(self, name: str) -> Response:
        member = "locationId" if self.is_recent else "id"
        entry = next((entry for entry in self.entries if entry[member] == name), None)
        if not entry or entry["locationId"] not in self.payloads:
            return Response(404)
        self.locations[entry["locationId"]]["lastDownloadedAt"] = entry["updatedAt"] + 10**7
        payload = self.payloads[entry["locationId"]]
        ending = self.endings.get(entry["key"])
        headers = {"Content-Length": None, "Connection": "close" if ending else None}
        if ending:
            payload = payload[:-1]
        if ending == "closed by a proxy":
            return Response(200, payload, headers)
        last_chunk = b"" if ending == "cut" else b"0\r\n\r\n"
        body = b"%x\r\n%b\r\n%b" % (len(payload), payload, last_chunk)
        return Response(200, body, headers | {"Transfer-Encoding": "chunked"})
