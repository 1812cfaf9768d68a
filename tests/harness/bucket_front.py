"""A front for MinIO, fake-gcs-server or Azurite that is as strict as the clouds, and can fail.

s3_front.py, gcs_front.py and azure_front.py hold the rules of each. All name the kind of every
request: put, get, stat, list, delete, describe, direct (by a signed URL), delegate, and for uploads
in pieces compose, or begin, piece, copy, complete, abort and uploads.
"""

import base64
import calendar
import hashlib
import math
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import parse_qsl

from harness.cloud_identity import CloudIdentity
from harness.mock_http import MockHttpServer, Request
from harness.sigv4 import TIME_FORMAT
from harness.web import Response

ALWAYS = math.inf
PAGE_SIZE = 3

Fault = Callable[["BucketFront", Request], Response | None]


def md5_of(request: Request) -> str:
    return base64.b64encode(hashlib.md5(request.body).digest()).decode()


def query_of(request: Request) -> dict[str, str]:
    return dict(parse_qsl(request.target.partition("?")[2], keep_blank_values=True))


def url_expiry(query: dict[str, str], prefix: str) -> int:
    signed_at = calendar.timegm(time.strptime(query[f"{prefix}-Date"], TIME_FORMAT))
    return signed_at + int(query[f"{prefix}-Expires"])


@dataclass
class _Injection:
    fault: Fault
    kinds: tuple[str, ...]
    times: float


class BucketFront(MockHttpServer):
    """A request that breaks a rule of the clouds is refused, and fails the test when it ends."""

    usual_source: str

    def __init__(self, bucket, identity: CloudIdentity):
        super().__init__()
        self.bucket = bucket
        self.identity = identity
        self.counts = Counter()
        self.faults_fired = 0
        self._violations = []
        self._injections: list[_Injection] = []
        self._lock = threading.Lock()

    def own_settings(self) -> dict:
        raise NotImplementedError

    def kind_of(self, request: Request) -> str:
        raise NotImplementedError

    def authenticate(self, request: Request) -> Response | None:
        """Returns a refusal, or None to let the request in."""
        raise NotImplementedError

    def serve(self, request: Request) -> Response:
        """Applies the rules, and asks the service behind."""
        raise NotImplementedError

    def refusal(self, status: int, code: str) -> Response:
        raise NotImplementedError

    def settings(self, source: str | None = None) -> dict:
        """Points a Server at this front, with credentials from `source`."""
        credentials = self.identity.settings(source or self.usual_source)
        return self.bucket.settings | self.own_settings() | credentials

    def over_tls(self, certificate):
        """Call before entering."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate.file, certificate.key_file)
        self._listener.socket = context.wrap_socket(self._listener.socket, server_side=True)
        self.url = self.url.replace("http:", "https:")
        return self

    def inject(self, fault: Fault, *kinds: str, times: float = 1):
        """`fault` answers the next requests of these kinds, or of any kind if none is named."""
        with self._lock:
            self._injections.append(_Injection(fault, kinds, times))

    def heal(self):
        with self._lock:
            self._injections.clear()

    def violation(self, request: Request, code: str) -> Response:
        self._violations.append(f"{code}: {request.method} {request.path}")
        return self.refusal(400, code)

    @staticmethod
    def relayed(reply: Response, body: bytes | None = None) -> Response:
        """The reply of the service behind, perhaps with another body."""
        kept = ["Content-Range", "Content-Type", "ETag", "x-ms-error-code", "x-ms-request-id"]
        if body is None:
            kept.append("Content-Length")
        headers = {name: reply.headers[name] for name in kept if name in reply.headers}
        return Response(reply.status, reply.body if body is None else body, headers)

    def _take_fault(self, kind: str) -> Fault | None:
        with self._lock:
            self.counts[kind] += 1
            for injection in self._injections:
                if injection.times > 0 and (kind in injection.kinds or not injection.kinds):
                    injection.times -= 1
                    self.faults_fired += 1
                    return injection.fault
        return None

    def respond(self, request):
        if "Transfer-Encoding" in request.headers:
            return self.violation(request, "MissingContentLength")
        if refusal := self.authenticate(request):
            return refusal
        fault = self._take_fault(self.kind_of(request))
        return fault(self, request) if fault else self.serve(request)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        assert not self._violations


def refuse(status: int, code: str) -> Fault:
    return lambda front, _request: front.refusal(status, code)


def hang_up(_front: BucketFront, _request: Request):
    return None


def lose_reply(front: BucketFront, request: Request):
    """The request takes effect, but its reply breaks off."""
    front.serve(request)
    return Response(200, b" ", {"Content-Length": 100, "Connection": "close"})


def cut_halfway(front: BucketFront, request: Request) -> Response:
    reply = front.serve(request)
    headers = {**reply.headers, "Connection": "close"}
    return Response(reply.status, reply.body[: len(reply.body) // 2], headers)


def flip_a_bit(front: BucketFront, request: Request) -> Response:
    """In the request's body, as a bad link might."""
    request.body = request.body[:-1] + bytes([request.body[-1] ^ 1])
    return front.serve(request)


def ignore_range(front: BucketFront, request: Request) -> Response:
    del request.headers["Range"]
    return front.serve(request)


def serve_a_web_page(status: int) -> Fault:
    """As a proxy does, which knows nothing of the bucket."""
    return lambda _front, _request: Response(status, b"<html><body>Hello</body></html>")
