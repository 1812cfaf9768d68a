"""A plain client of each cache protocol, acting as one job.

Methods named send_* return the server's reply as it is. The others assert success.
"""

import json
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from harness import blob, protobuf
from harness.payloads import pieces
from harness.web import Response, request

VERSION = "5d1f" * 16
V1_API = "/_apis/artifactcache"
CACHE_SERVICE = "/twirp/github.actions.results.api.v1.CacheService"

_TWIRP_CODES = {
    400: {"invalid_argument", "malformed"},
    401: {"unauthenticated"},
    403: {"permission_denied"},
    404: {"not_found", "bad_route"},
    409: {"already_exists"},
    412: {"failed_precondition"},
    413: {"invalid_argument"},
    500: {"internal"},
    503: {"unavailable"},
}


@dataclass
class Hit:
    key: str
    url: str


@dataclass
class Upload:
    key: str
    version: str
    url: str  # Where the bytes go.


class CacheClient:
    """What the protocols have in common. A token of None sends no Authorization header."""

    def __init__(self, base_url: str, token: str | None):
        self.base_url = base_url
        self.token = token
        self.headers = {} if token is None else {"Authorization": f"Bearer {token}"}

    def refusal(self, response: Response, status: int) -> str:
        """Asserts that the reply is this protocol's error form, and returns its message."""
        assert response.expect(status).headers["Content-Type"] == "application/json"
        message = self.error_message(response)
        # BuildKit reads these words, in any error, as "the key is taken".
        assert ("already exists" in message.lower()) == (status == 409), message
        return message

    def save(self, key: str, payload: bytes, version: str = VERSION, block_size: int | None = None):
        """With a `block_size`, blocks go last first. In v2 the payload then needs a Merge."""
        upload = self.reserve(key, version)
        self.write(upload, payload, block_size)
        self.finalize(upload, len(payload))

    def restore(self, *keys: str, version: str = VERSION) -> bytes | None:
        hit = self.lookup(*keys, version=version)
        return blob.download(hit.url) if hit else None

    def matched_key(self, *keys: str, version: str = VERSION) -> str | None:
        hit = self.lookup(*keys, version=version)
        return hit.key if hit else None


class V1Client(CacheClient):
    def error_message(self, response: Response) -> str:
        return response.json()["message"]

    def send_json(self, url: str, message: dict) -> Response:
        headers = {**self.headers, "Content-Type": "application/json"}
        return request("POST", url, json.dumps(message, indent=2).encode(), headers)

    def send_lookup(self, *keys: str, version: str = VERSION) -> Response:
        query = urlencode({"keys": ",".join(keys), "version": version}, quote_via=quote)
        return request("GET", f"{self.base_url}{V1_API}/cache?{query}", None, self.headers)

    def send_listing(self, prefix: str) -> Response:
        url = f"{self.base_url}{V1_API}/caches?key={quote(prefix)}"
        return request("GET", url, None, self.headers)

    def send_reserve(self, key: str, version: str = VERSION, **members) -> Response:
        message = {"key": key, "version": version, **members}
        return self.send_json(f"{self.base_url}{V1_API}/caches", message)

    def send_chunk(self, upload: Upload, offset: int, data: bytes) -> Response:
        headers = {
            **self.headers,
            "Content-Type": "application/octet-stream",
            "Content-Range": f"bytes {offset}-{offset + len(data) - 1}/*",
        }
        return request("PATCH", upload.url, iter([data]), headers)

    def send_finalize(self, upload: Upload, size: int) -> Response:
        return self.send_json(upload.url, {"size": size})

    def listing(self, prefix: str) -> list[dict]:
        """Unlike a lookup, this is no Cache Access."""
        return self.send_listing(prefix).expect(200).json()["artifactCaches"]

    def lookup(self, *keys: str, version: str = VERSION) -> Hit | None:
        response = self.send_lookup(*keys, version=version)
        if response.status == 204:
            return None
        entry = response.expect(200).json()
        return Hit(entry["cacheKey"], entry["archiveLocation"])

    def reserve(self, key: str, version: str = VERSION) -> Upload:
        upload_id = self.send_reserve(key, version).expect(201).json()["cacheId"]
        return Upload(key, version, f"{self.base_url}{V1_API}/caches/{upload_id}")

    def write(self, upload: Upload, payload: bytes, block_size: int | None = None):
        for offset, data in reversed(pieces(payload, block_size or len(payload) or 1)):
            self.send_chunk(upload, offset, data).expect(204)

    def finalize(self, upload: Upload, size: int):
        self.send_finalize(upload, size).expect(204)


class TwirpClient(CacheClient):
    """v2 in JSON."""

    content_type = "application/json"

    def error_message(self, response: Response) -> str:
        error = response.json()
        assert error["code"] in _TWIRP_CODES[response.status], error
        assert "message" not in error, "it would make BuildKit ignore the code"
        return error["msg"]

    def encode(self, _method: str, message: dict) -> bytes:
        return json.dumps(message).encode()

    def decode(self, _method: str, response: Response) -> dict:
        return response.expect(200).json()

    def send(self, method: str, message: dict | bytes) -> Response:
        body = message if isinstance(message, bytes) else self.encode(method, message)
        headers = {**self.headers, "Content-Type": self.content_type}
        return request("POST", f"{self.base_url}{CACHE_SERVICE}/{method}", body, headers)

    def send_lookup(self, *keys: str, version: str = VERSION) -> Response:
        message = {"key": keys[0], "restore_keys": list(keys[1:]), "version": version}
        return self.send("GetCacheEntryDownloadURL", message)

    def send_reserve(self, key: str, version: str = VERSION) -> Response:
        return self.send("CreateCacheEntry", {"key": key, "version": version})

    def send_finalize(self, upload: Upload, size: int) -> Response:
        message = {"key": upload.key, "size_bytes": size, "version": upload.version}
        return self.send("FinalizeCacheEntryUpload", message)

    def lookup(self, *keys: str, version: str = VERSION) -> Hit | None:
        reply = self.decode("GetCacheEntryDownloadURL", self.send_lookup(*keys, version=version))
        return Hit(reply["matched_key"], reply["signed_download_url"]) if reply.get("ok") else None

    def reserve(self, key: str, version: str = VERSION) -> Upload:
        reply = self.decode("CreateCacheEntry", self.send_reserve(key, version))
        assert reply.get("ok"), reply
        return Upload(key, version, reply["signed_upload_url"])

    def write(self, upload: Upload, payload: bytes, block_size: int | None = None):
        if block_size is None:
            blob.put_blob(upload.url, payload).expect(201)
            return
        blocks = {blob.new_block_id(): data for _, data in pieces(payload, block_size)}
        for block_id, data in reversed(blocks.items()):
            blob.put_block(upload.url, block_id, data).expect(201)
        blob.put_block_list(upload.url, blocks).expect(201)

    def finalize(self, upload: Upload, size: int):
        reply = self.decode("FinalizeCacheEntryUpload", self.send_finalize(upload, size))
        assert reply.get("ok"), reply


class ProtobufClient(TwirpClient):
    """v2 in protobuf."""

    content_type = "application/protobuf"

    def encode(self, method: str, message: dict) -> bytes:
        return protobuf.encode_request(method, message)

    def decode(self, method: str, response: Response) -> dict:
        return protobuf.decode_reply(method, response.expect(200).body)


PROTOCOLS = {"v1": V1Client, "v2": TwirpClient, "v2-protobuf": ProtobufClient}
