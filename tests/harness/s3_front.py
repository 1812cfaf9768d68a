"""The rules of Amazon S3 and R2 that MinIO does not apply, and its own keys in place of MinIO's."""

import hashlib
import re
import time
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from harness.bucket_front import PAGE_SIZE, BucketFront, md5_of, query_of, url_expiry
from harness.payloads import MIB
from harness.sigv4 import UNSIGNED_PAYLOAD, aws_signature
from harness.web import Response

_AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=(\S+), SignedHeaders=(\S+), Signature=(\w+)"
)
_UNPORTABLE_HEADER = re.compile(r"x-amz-(acl|checksum|sdk-checksum|storage-class|trailer)")
_FORWARDED = [
    "Content-MD5",
    "Content-Type",
    "Range",
    "x-amz-copy-source",
    "x-amz-copy-source-range",
]


class S3Front(BucketFront):
    usual_source = "environment"

    def __init__(self, bucket, identity):
        super().__init__(bucket, identity)
        self.region = bucket.service.region
        # Amazon hides that an object is missing from those who may not list.
        self.hides_absence = False

    def own_settings(self):
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": None,
            "AWS_SECRET_ACCESS_KEY": None,
        }

    def refusal(self, status, code):
        body = f"<Error><Code>{code}</Code><Region>{self.region}</Region></Error>"
        # Amazon keeps a slow call's connection alive with blanks.
        return Response(status, (f"  \n{body}" if status == 200 else body).encode())

    def kind_of(self, request):
        query = query_of(request)
        if "X-Amz-Signature" in query:
            return "direct"
        if "uploadId" in query:
            part = "copy" if "x-amz-copy-source" in request.headers else "piece"
            return {"PUT": part, "POST": "complete", "DELETE": "abort"}[request.method]
        if "uploads" in query:
            return "begin" if request.method == "POST" else "uploads"
        named = {"list-type": "list", "delete": "delete", "versioning": "describe"}
        plain = {"PUT": "put", "GET": "get", "HEAD": "stat", "DELETE": "delete"}
        return next((named[name] for name in query if name in named), plain.get(request.method))

    def _claims(self, request) -> tuple:
        """The credential, signed header names, signature, time, token and payload hash."""
        query, headers = query_of(request), request.headers
        if "X-Amz-Signature" in query:
            names = ["Credential", "SignedHeaders", "Signature", "Date", "Security-Token"]
            return (*(query.get(f"X-Amz-{name}") for name in names), UNSIGNED_PAYLOAD)
        names = ["date", "security-token", "content-sha256"]
        match = _AUTHORIZATION.fullmatch(headers["Authorization"])
        return (*match.groups(), *(headers[f"x-amz-{name}"] for name in names))

    def authenticate(self, request):
        # As the target of a request to a proxy, it starts with the origin.
        request.target = re.sub(r"^http://[^/]+", "", request.target)
        credential, names, signature, timestamp, token, payload_hash = self._claims(request)
        key_id, _, scope = credential.partition("/")
        key = self.identity.issued.get(key_id)
        if key is None or key.token != token:
            return self.refusal(403, "InvalidAccessKeyId")
        if key.expires <= time.time():
            return self.refusal(400, "ExpiredToken")
        if scope != f"{timestamp[:8]}/{self.region}/s3/aws4_request":
            return self.refusal(400, "AuthorizationHeaderMalformed")

        # Proxies change this header, so a signature must not cover it.
        del request.headers["Accept-Encoding"]
        signed = {name: request.headers.get(name, "") for name in names.split(";")}
        parts = (request.method, request.target, signed, payload_hash)
        if signature != aws_signature(key.secret, timestamp, scope, *parts):
            return self.refusal(403, "SignatureDoesNotMatch")
        if self.kind_of(request) == "direct":
            expiry = url_expiry(query_of(request), "X-Amz")
            return None if time.time() < expiry <= key.expires else self.refusal(403, "Expired")
        return self._check_headers(request, signed, payload_hash)

    def _check_headers(self, request, signed: dict, payload_hash: str) -> Response | None:
        own_headers = [name.lower() for name in request.headers if name.lower().startswith("x-amz")]
        if any(name not in signed or _UNPORTABLE_HEADER.match(name) for name in own_headers):
            return self.violation(request, "InvalidArgument")
        if payload_hash not in (UNSIGNED_PAYLOAD, hashlib.sha256(request.body).hexdigest()):
            return self.violation(request, "XAmzContentSHA256Mismatch")
        return None

    def _forward(self, request, method: str, query: dict, body: bytes = b"") -> Response:
        path = request.path
        if request.headers["Host"].startswith(f"{self.bucket.name}."):
            path = f"/{self.bucket.name}{path}"
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        target = f"{path}?{urlencode(query, quote_via=quote)}"
        return self.bucket.service.send(method, target, body, headers)

    def _has_sound_pieces(self, request) -> bool:
        listing = self._forward(request, "GET", query_of(request) | {"max-parts": 10000})
        parts = ElementTree.fromstring(listing.body).iterfind("{*}Part/{*}Size")
        *others, last = [int(size.text) for size in parts] or [0]
        return not others or (len(set(others)) == 1 and others[0] >= max(5 * MIB, last))

    def _broken_rule(self, request, kind: str) -> str | None:
        if kind == "complete" and request.headers["Content-Type"] != "application/xml":
            return "InvalidRequest"
        if kind == "complete" and not self._has_sound_pieces(request):
            return "EntityTooSmall"
        if kind in ("piece", "copy") and not 1 <= int(query_of(request)["partNumber"]) <= 10000:
            return "InvalidArgument"
        if kind == "delete" and request.method == "POST":
            is_too_long = request.body.count(b"<Key>") > 700
            if request.headers["Content-MD5"] != md5_of(request) or is_too_long:
                return "InvalidDigest"
        return None

    def serve(self, request):
        kind = self.kind_of(request)
        if code := self._broken_rule(request, kind):
            return self.violation(request, code)
        query = {} if kind == "direct" else query_of(request)
        if kind == "list":
            query["max-keys"] = PAGE_SIZE
        reply = self._forward(request, request.method, query, request.body)
        if reply.status == 404 and self.hides_absence:
            return self.refusal(403, "AccessDenied")
        return self.relayed(reply)
