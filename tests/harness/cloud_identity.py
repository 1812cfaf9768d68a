"""Every service that hands out credentials, in one mock: STS, a container's agent, IMDSv2,
Google's token service, metadata server and IAM, and Entra and Azure's two identity services.
A BucketFront believes only what it has issued."""

import base64
import json
import secrets
import time
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harness.mock_http import MockHttpServer, Request
from harness.sigv4 import AccessKey
from harness.web import Response

ACCOUNT = "cache@project.iam.gserviceaccount.com"
ROLE = "arn:aws:iam::123456789012:role/cache"
AWS_SOURCES = ["environment", "web-identity", "profile", "container", "instance"]
GOOGLE_SOURCES = ["key-file", "metadata"]
AZURE_SOURCES = ["client-secret", "workload-identity", "app-service", "virtual-machine"]
_AZURE_CLIENT = {"AZURE_TENANT_ID": "tenant.test", "AZURE_CLIENT_ID": "a-client"}
_AZURE_RESOURCE = "https://storage.azure.com/"
_IMDS_ROLES = "/latest/meta-data/iam/security-credentials/"
_METADATA = "/computeMetadata/v1/instance/service-accounts/default"


@cache
def _account_key() -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(65537, 2048)


def google_signature(text: bytes) -> bytes:
    """The same every time, so comparing with it checks a signature."""
    return _account_key().sign(text, padding.PKCS1v15(), hashes.SHA256())


def _decode(part: str) -> bytes:
    return base64.urlsafe_b64decode(part + "==")


class CloudIdentity(MockHttpServer):
    def __init__(self, folder: Path):
        super().__init__()
        self.lifetime_seconds = 3600
        self.may_sign = True
        self.refusals: list[Response] = []  # These answer the next requests.
        self._azure_secret = f"{secrets.token_urlsafe()}~&+="
        self.issued: dict[str, AccessKey] = {}  # A bearer token is the id of its key.
        self._folder = folder
        self._proof = ""
        self._write_files()

    def _issue(self, *, is_temporary: bool = True) -> AccessKey:
        key = AccessKey(f"id-{secrets.token_hex(8)}", secrets.token_urlsafe())
        if is_temporary:
            key.token = base64.b64encode(secrets.token_bytes(700)).decode()
            key.expires = int(time.time()) + self.lifetime_seconds
        self.issued[key.id] = key
        return key

    def _write_files(self):
        self._proof = secrets.token_urlsafe()
        (self._folder / "proof").write_text(f"{self._proof}\n")
        key = self._issue()
        (self._folder / "profile").write_text(
            f"[default]\naws_access_key_id = {key.id}\naws_secret_access_key = {key.secret}\n"
            f"aws_session_token = {key.token}\n"
        )

    def rotate(self):
        """Ends all that has been issued, and replaces the files with which a server gets more."""
        old_keys = list(self.issued.values())
        self._write_files()
        for key in old_keys:
            key.expires = 0

    def secrets(self) -> list[str]:
        keys = list(self.issued.values())
        texts = [text for key in keys for text in (key.secret, key.token) if text]
        return [self._proof, self._azure_secret, *texts]

    def settings(self, source: str) -> dict:
        """Makes a server take its credentials from a source in one of the lists above."""
        match source:
            case "environment":
                key = self._issue(is_temporary=False)
                return {"AWS_ACCESS_KEY_ID": key.id, "AWS_SECRET_ACCESS_KEY": key.secret}
            case "web-identity":
                return {
                    "AWS_WEB_IDENTITY_TOKEN_FILE": self._folder / "proof",
                    "AWS_ROLE_ARN": ROLE,
                    "AWS_ENDPOINT_URL_STS": f"{self.url}/sts",
                }
            case "profile":
                return {"AWS_SHARED_CREDENTIALS_FILE": self._folder / "profile"}
            case "container":
                return {
                    "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.url}/agent",
                    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": self._folder / "proof",
                }
            case "instance":
                return {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url}
            case "key-file":
                return {"STORAGE_GCS_SERVICE_ACCOUNT_KEY": self._write_key_file()}
            case "metadata":
                host = self.url.removeprefix("http://")
                return {"GCE_METADATA_HOST": host, "STORAGE_GCS_IAM_ENDPOINT": self.url}
        return self._azure_settings(source)

    def _azure_settings(self, source: str) -> dict:
        entra = _AZURE_CLIENT | {"AZURE_AUTHORITY_HOST": f"{self.url}/"}
        return {
            "client-secret": entra | {"AZURE_CLIENT_SECRET": self._azure_secret},
            "workload-identity": entra | {"AZURE_FEDERATED_TOKEN_FILE": self._folder / "proof"},
            "app-service": {
                "IDENTITY_ENDPOINT": f"{self.url}/msi/token",
                "IDENTITY_HEADER": self._azure_secret,
            },
            "virtual-machine": _AZURE_CLIENT | {"AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url},
        }[source]

    def _write_key_file(self) -> Path:
        pem = _account_key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        key = {
            "type": "service_account",
            "client_email": ACCOUNT,
            "private_key": pem.decode(),
            "token_uri": f"{self.url}/oauth",
        }
        path = self._folder / "key.json"
        path.write_text(json.dumps(key))
        return path

    def accepts_bearer(self, request: Request, header: str = "Authorization") -> bool:
        key = self.issued.get(request.headers.get(header, "").removeprefix("Bearer "))
        return key is not None and key.expires > time.time()

    def _aws_keys(self, token_name: str) -> dict[str, str]:
        key = self._issue()
        return {
            "AccessKeyId": key.id,
            "SecretAccessKey": key.secret,
            token_name: key.token,
            "Expiration": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(key.expires)),
        }

    def _oauth_token(self) -> Response:
        token = {"access_token": self._issue().id, "expires_in": self.lifetime_seconds}
        return Response.of_json(token)

    def _sts(self, form: dict) -> Response:
        expected = {
            "Action": "AssumeRoleWithWebIdentity",
            "Version": "2011-06-15",
            "RoleArn": ROLE,
            "RoleSessionName": "actions-cached",
            "WebIdentityToken": self._proof,
        }
        if form != expected:
            error = b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>"
            return Response(403, error)
        keys = self._aws_keys("SessionToken")
        text = "".join(f"<{name}>{value}</{name}>" for name, value in keys.items())
        for name in ["Credentials", f"{form['Action']}Result", f"{form['Action']}Response"]:
            text = f"<{name}>\n{text}\n</{name}>"
        return Response(200, text.encode())

    def _oauth(self, form: dict) -> Response:
        signed, _, signature = form["assertion"].rpartition(".")
        header, claims = (json.loads(_decode(part)) for part in signed.split("."))
        if (
            form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            and header["alg"] == "RS256"
            and _decode(signature) == google_signature(signed.encode())
            and (claims["iss"], claims["aud"]) == (ACCOUNT, "https://oauth2.googleapis.com/token")
            and claims["scope"].endswith("/devstorage.read_write")
            and claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        ):
            return self._oauth_token()
        return Response.of_json({"error": "invalid_grant"}, 400)

    def _imds(self, request: Request) -> Response:
        if request.method == "PUT" and "x-aws-ec2-metadata-token-ttl-seconds" in request.headers:
            return Response(200, self._proof.encode())
        if request.headers["x-aws-ec2-metadata-token"] != self._proof:
            return Response(401)
        if request.path == f"{_IMDS_ROLES}cache":
            return Response.of_json(self._aws_keys("Token"))
        return Response(200, b"cache\n") if request.path == _IMDS_ROLES else Response(404)

    def _sign_blob(self, request: Request) -> Response:
        if not (self.may_sign and self.accepts_bearer(request)):
            return Response.of_json({"error": {"message": "Permission denied"}}, 403)
        signature = google_signature(base64.b64decode(json.loads(request.body)["payload"]))
        return Response.of_json({"signedBlob": base64.b64encode(signature).decode()})

    def _entra(self, form: dict) -> Response:
        common = {
            "grant_type": "client_credentials",
            "client_id": "a-client",
            "scope": f"{_AZURE_RESOURCE}.default",
        }
        assertion = {
            "client_assertion": self._proof,
            "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        }
        if form in (common | assertion, common | {"client_secret": self._azure_secret}):
            return self._oauth_token()
        refusal = {"error": "invalid_client", "error_description": "AADSTS7000215\r\nTrace ID: 1"}
        return Response.of_json(refusal, 401)

    def _managed_identity(self, request: Request, expected: dict) -> Response:
        query = dict(parse_qsl(request.target.partition("?")[2]))
        if query != expected | {"resource": _AZURE_RESOURCE}:
            return Response.of_json({"error": "invalid_request"}, 400)
        key = self._issue()
        return Response.of_json({"access_token": key.id, "expires_on": str(key.expires)})

    def respond(self, request):
        if self.refusals:
            return self.refusals.pop()
        form = dict(parse_qsl(request.body.decode()))
        is_form = request.headers["Content-Type"] == "application/x-www-form-urlencoded"
        is_flavoured = request.headers["Metadata-Flavor"] == "Google"
        path = request.path
        if path == "/sts/" and is_form:
            return self._sts(form)
        if path == "/agent" and request.headers["Authorization"] == self._proof:
            return Response.of_json(self._aws_keys("Token"))
        if path.startswith("/latest/"):
            return self._imds(request)
        if path == "/oauth" and is_form:
            return self._oauth(form)
        if path == f"{_METADATA}/token" and is_flavoured:
            return self._oauth_token()
        if path == f"{_METADATA}/email" and is_flavoured:
            return Response(200, ACCOUNT.encode())
        if path == f"/v1/projects/-/serviceAccounts/{ACCOUNT}:signBlob":
            return self._sign_blob(request)
        return self._azure(request, form if is_form else {})

    def _azure(self, request: Request, form: dict) -> Response:
        path = request.path
        if path == "/tenant.test/oauth2/v2.0/token":
            return self._entra(form)
        if path == "/msi/token" and request.headers["X-IDENTITY-HEADER"] == self._azure_secret:
            return self._managed_identity(request, {"api-version": "2019-08-01"})
        if path == "/metadata/identity/oauth2/token" and request.headers["Metadata"] == "true":
            expected = {"api-version": "2018-02-01", "client_id": "a-client"}
            return self._managed_identity(request, expected)
        return Response(403)
