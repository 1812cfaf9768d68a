"""V4 signatures, written apart from the server's so that each checks the other."""

import hashlib
import hmac
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from harness.web import Response, request

TIME_FORMAT = "%Y%m%dT%H%M%SZ"
UNSIGNED_PAYLOAD = "UNSIGNED-PAYLOAD"


@dataclass
class AccessKey:
    id: str
    secret: str
    token: str | None = None
    expires: float = float("inf")


def string_to_sign(
    algorithm: str,
    timestamp: str,
    scope: str,
    method: str,
    target: str,
    headers: Mapping[str, str],
    payload_hash: str,
) -> bytes:
    """`headers` are the signed ones, in lower case. A signature in the query is left out."""
    path, _, query = target.partition("?")
    parameters = sorted(
        (quote(name, safe=""), quote(value, safe=""))
        for name, value in parse_qsl(query, keep_blank_values=True)
        if not name.endswith("-Signature")
    )
    canonical_request = "\n".join(
        [
            method,
            quote(unquote(path)),
            "&".join(map("=".join, parameters)),
            "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in sorted(headers)),
            ";".join(sorted(headers)),
            payload_hash,
        ]
    )
    digest = hashlib.sha256(canonical_request.encode()).hexdigest()
    return f"{algorithm}\n{timestamp}\n{scope}\n{digest}".encode()


def aws_signature(secret: str, timestamp: str, scope: str, *request_parts) -> str:
    """`request_parts` are the remaining arguments of string_to_sign."""
    key = f"AWS4{secret}".encode()
    for word in scope.split("/"):
        key = hmac.digest(key, word.encode(), "sha256")
    text = string_to_sign("AWS4-HMAC-SHA256", timestamp, scope, *request_parts)
    return hmac.digest(key, text, "sha256").hex()


def signed_request(
    key: AccessKey,
    region: str,
    method: str,
    url: str,
    body: bytes = b"",
    headers: Mapping[str, str] | None = None,
    service: str = "s3",
) -> Response:
    payload_hash = UNSIGNED_PAYLOAD if service == "s3" else hashlib.sha256(body).hexdigest()
    parts = urlsplit(url)
    timestamp = time.strftime(TIME_FORMAT, time.gmtime())
    scope = f"{timestamp[:8]}/{region}/{service}/aws4_request"
    signed = {name.lower(): value for name, value in (headers or {}).items()} | {
        "host": parts.netloc,
        "x-amz-content-sha256": payload_hash,
        "x-amz-date": timestamp,
    }
    target = f"{parts.path}?{parts.query}"
    signature = aws_signature(key.secret, timestamp, scope, method, target, signed, payload_hash)
    authorization = (
        f"AWS4-HMAC-SHA256 Credential={key.id}/{scope}, "
        f"SignedHeaders={';'.join(sorted(signed))}, Signature={signature}"
    )
    return request(method, url, body, signed | {"authorization": authorization})
