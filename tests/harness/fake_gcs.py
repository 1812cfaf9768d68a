"""A throwaway fake-gcs-server, and buckets in it. It checks no token and pages no listing."""

import json
import secrets
from urllib.parse import quote

from harness.service import LOOPBACK, Service
from harness.tools import find_tool
from harness.web import Response, request


class FakeGcs(Service):
    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def send(self, method: str, target: str, body: bytes = b"", headers=None) -> Response:
        return request(method, self.url + target, body, headers)

    def bucket(self) -> "GcsBucket":
        """A new, empty bucket."""
        bucket = GcsBucket(self, f"test-{secrets.token_hex(6)}")
        bucket.create()
        return bucket

    def command(self):
        return [
            find_tool("fake-gcs-server"),
            *("-scheme", "http", "-host", LOOPBACK, "-port", self.port),
            *("-public-host", f"{LOOPBACK}:{self.port}", "-external-url", self.url),
            *("-backend", "memory", "-log-level", "error"),
        ]


class GcsBucket:
    """`settings` point a Server at it. The methods go behind that server's back."""

    def __init__(self, service: FakeGcs, name: str):
        self.service = service
        self.name = name
        self._path = f"/storage/v1/b/{name}"
        self.settings = {
            "STORAGE_DRIVER": "gcs",
            "DB_PAYLOADS_MAX_SIZE_BYTES": 0,  # So that payloads of any size test the bucket.
            "STORAGE_GCS_BUCKET": name,
            "STORAGE_GCS_ENDPOINT": service.url,
            # With an emulator's endpoint and no such host, the server asks nobody for a token.
            "GCE_METADATA_HOST": None,
        }

    def create(self):
        description = json.dumps({"name": self.name}).encode()
        self.service.send("POST", "/storage/v1/b", description).expect(200)

    def destroy(self):
        for name in self.sizes():
            self.delete(name)
        self.service.send("DELETE", self._path).expect(200)

    def sizes(self) -> dict[str, int]:
        """The size of every object, by name."""
        listing = self.service.send("GET", f"{self._path}/o").expect(200).json()
        return {item["name"]: int(item.get("size", 0)) for item in listing.get("items") or []}

    def put(self, name: str, data: bytes):
        target = f"/upload{self._path}/o?uploadType=media&name={quote(name, safe='')}"
        self.service.send("POST", target, data).expect(200)

    def delete(self, name: str):
        self.service.send("DELETE", f"{self._path}/o/{quote(name, safe='')}").expect(200)
