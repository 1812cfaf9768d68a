"""What Azure has and Azurite lacks: Entra's tokens, delegation keys, Put Block From URL, its own
refusal of a wrong MD5, and addresses that do not start with the account."""

import base64
import secrets
import time
from datetime import datetime
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit
from xml.etree import ElementTree

from harness.azure_signatures import ACCOUNT, ACCOUNT_KEY, container_sas, sas_signature, shared_key
from harness.bucket_front import PAGE_SIZE, BucketFront, md5_of, query_of
from harness.web import Response

_FORWARDED = ["Content-MD5", "Content-Type", "Range", "x-ms-blob-type"]
_OPERATION_PARAMETERS = ["restype", "comp", "blockid", "prefix", "marker"]
_KEY_FIELDS = {"Oid": "a-user", "Tid": "a-tenant", "Service": "b", "Version": "2021-08-06"}


def seconds_of(text: str) -> float:
    """Azure takes no fraction of a second."""
    return datetime.strptime(text, "%Y-%m-%dT%H:%M:%S%z").timestamp()


class AzureFront(BucketFront):
    usual_source = "account-key"

    def __init__(self, bucket, identity):
        super().__init__(bucket, identity)
        self.delegation_key = secrets.token_bytes(32)

    def own_settings(self):
        return {
            "STORAGE_AZBLOB_CONNECTION_STRING": None,
            "STORAGE_AZBLOB_ACCOUNT": ACCOUNT,
            "STORAGE_AZBLOB_ENDPOINT": self.url,
        }

    def settings(self, source=None):
        sas = container_sas(self.bucket.name)
        strings = {
            "account-key": self.bucket.connection_string(self.url),
            "sas": f"BlobEndpoint={self.url}/;SharedAccessSignature={sas}",
        }
        if string := strings.get(source or self.usual_source):
            return self.bucket.settings | {"STORAGE_AZBLOB_CONNECTION_STRING": string}
        return super().settings(source)

    def refusal(self, status, code):
        body = f"\ufeff<Error><Code>{code}</Code><Message>No.\nRequestId:1</Message></Error>"
        return Response(status, body.encode(), {"x-ms-error-code": code, "x-ms-request-id": "1"})

    def kind_of(self, request):
        query = query_of(request)
        if query.get("sr") == "b":
            return "direct"
        named = {
            "block": "copy" if "x-ms-copy-source" in request.headers else "piece",
            "blocklist": "complete",
            "list": "list",
            "properties": "describe",
            "userdelegationkey": "delegate",
        }
        plain = {"PUT": "put", "GET": "get", "HEAD": "stat", "DELETE": "delete"}
        return named[query["comp"]] if "comp" in query else plain[request.method]

    def _sas_allows(self, target: str, right: str) -> bool:
        parts = urlsplit(target)
        query, resource = dict(parse_qsl(parts.query)), unquote(parts.path)
        if query.get("sr") == "c":
            resource = "/".join(resource.split("/")[:2])
        key = self.delegation_key if "skoid" in query else ACCOUNT_KEY
        return (
            query.get("sig") == sas_signature(key, resource, query)
            and right in query["sp"]
            and time.time() < seconds_of(query["se"]) <= seconds_of(query.get("ske", query["se"]))
        )

    def authenticate(self, request):
        kind = self.kind_of(request)
        if kind != "direct" and "x-ms-version" not in request.headers:
            return self.violation(request, "MissingRequiredHeader")
        authorization = request.headers["Authorization"]
        if authorization is None:
            right = "l" if kind == "list" else {"PUT": "w", "DELETE": "d"}.get(request.method, "r")
            is_allowed = self._sas_allows(request.target, right)
        elif authorization.startswith("Bearer "):
            is_known = self.identity.accepts_bearer(request)
            return None if is_known else self.refusal(401, "InvalidAuthenticationInfo")
        else:
            headers = {name.lower(): value for name, value in request.headers.items()}
            expected = shared_key(request.method, request.target, headers, len(request.body))
            is_allowed = authorization == expected
        return None if is_allowed else self.refusal(403, "AuthenticationFailed")

    def _delegate(self, request) -> Response:
        asked = ElementTree.fromstring(request.body)
        times = {name: asked.findtext(name) for name in ["Start", "Expiry"]}
        start, expiry = map(seconds_of, times.values())
        is_entra = request.headers["Authorization"].startswith("Bearer ")
        if not is_entra or not start < expiry < time.time() + 7 * 86400:
            return self.violation(request, "InvalidXmlNodeValue")
        fields = {f"Signed{name}": value for name, value in (_KEY_FIELDS | times).items()}
        fields["Value"] = base64.b64encode(self.delegation_key).decode()
        text = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        body = f"\ufeff<UserDelegationKey>{text}</UserDelegationKey>"
        return Response(200, body.encode(), {"x-ms-request-id": "1"})

    def _copy(self, request) -> Response:
        source = request.headers["x-ms-copy-source"]
        may_read = self._sas_allows(source, "r") or self.identity.accepts_bearer(
            request, "x-ms-copy-source-authorization"
        )
        if request.body or not source.startswith(f"{self.url}/") or not may_read:
            return self.violation(request, "CannotVerifyCopySource")
        wanted = {"Range": request.headers["x-ms-source-range"]}
        read = self.bucket.service.send("GET", urlsplit(source).path, headers=wanted)
        if read.status >= 300:
            return self.refusal(read.status, "CannotVerifyCopySource")
        return self._forward(request, read.body)

    def _forward(self, request, body: bytes) -> Response:
        given = query_of(request)
        query = {name: given[name] for name in _OPERATION_PARAMETERS if name in given}
        if query.get("comp") == "list":
            query["maxresults"] = PAGE_SIZE
        headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
        target = f"{request.path}?{urlencode(query, quote_via=quote)}".removesuffix("?")
        return self.relayed(self.bucket.service.send(request.method, target, body, headers))

    def serve(self, request):
        kind = self.kind_of(request)
        if kind == "delegate":
            return self._delegate(request)
        if kind == "copy":
            return self._copy(request)
        if request.headers["Content-MD5"] not in (None, md5_of(request)):
            return self.refusal(400, "Md5Mismatch")
        return self._forward(request, request.body)
