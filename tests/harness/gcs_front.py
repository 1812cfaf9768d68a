"""The rules of Google Cloud Storage that fake-gcs-server does not apply."""

import base64
import json
import time

from harness.bucket_front import PAGE_SIZE, BucketFront, md5_of, query_of, url_expiry
from harness.cloud_identity import ACCOUNT, google_signature
from harness.sigv4 import UNSIGNED_PAYLOAD, string_to_sign
from harness.web import Response


class GcsFront(BucketFront):
    usual_source = "key-file"

    def own_settings(self):
        return {"STORAGE_GCS_ENDPOINT": self.url}

    def refusal(self, status, code, message=""):
        error = {"code": status, "message": message, "errors": [{"reason": code}]}
        return Response.of_json({"error": error}, status)

    def kind_of(self, request):
        path = request.path
        if request.method == "POST":
            return "compose" if path.endswith("/compose") else "put"
        if request.method == "DELETE":
            return "delete"
        if path.startswith("/download/"):
            return "get"
        if not path.startswith("/storage/v1/"):
            return "direct"
        return "stat" if "/o/" in path else "list" if path.endswith("/o") else "describe"

    def _is_signed(self, request) -> bool:
        query = query_of(request)
        timestamp = query["X-Goog-Date"]
        scope = f"{timestamp[:8]}/auto/storage/goog4_request"
        parts = (
            request.method,
            request.target,
            {"host": request.headers["Host"]},
            UNSIGNED_PAYLOAD,
        )
        text = string_to_sign("GOOG4-RSA-SHA256", timestamp, scope, *parts)
        return (
            query["X-Goog-Credential"] == f"{ACCOUNT}/{scope}"
            and query["X-Goog-Signature"] == google_signature(text).hex()
            and time.time() < url_expiry(query, "X-Goog")
        )

    def authenticate(self, request):
        if self.kind_of(request) == "direct":
            return None if self._is_signed(request) else self.refusal(403, "SignatureDoesNotMatch")
        return None if self.identity.accepts_bearer(request) else self.refusal(401, "authError")

    @staticmethod
    def _page(listing: dict, query: dict) -> bytes:
        after = base64.b64decode(query.get("pageToken", "")).decode()
        items = [item for item in listing.get("items") or [] if item["name"] > after]
        size = min(PAGE_SIZE, int(query.get("maxResults", PAGE_SIZE)))
        page = {"kind": listing["kind"]}
        if items:
            page["items"] = items[:size]
        if items[size:]:
            page["nextPageToken"] = base64.b64encode(items[size - 1]["name"].encode()).decode()
        wanted = {name: value for name, value in page.items() if name in query["fields"]}
        return json.dumps(wanted).encode()

    def serve(self, request):
        kind = self.kind_of(request)
        if kind == "compose" and not 1 <= len(json.loads(request.body)["sourceObjects"]) <= 32:
            return self.violation(request, "invalid")
        if request.headers["X-Goog-Hash"] not in (None, f"md5={md5_of(request)}"):
            return self.refusal(400, "invalid", "Provided MD5 hash doesn't match calculated hash.")
        kept = ["Content-Type", "Range"]
        headers = {name: request.headers[name] for name in kept if name in request.headers}
        target = request.path if kind == "direct" else request.target
        reply = self.bucket.service.send(request.method, target, request.body, headers)
        if kind == "list" and reply.status == 200:
            return self.relayed(reply, self._page(reply.json(), query_of(request)))
        return self.relayed(reply)
