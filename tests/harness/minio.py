"""A throwaway MinIO, what it shares with other S3 services, and buckets in them."""

import secrets
import signal
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from harness.service import LOOPBACK, Service
from harness.sigv4 import AccessKey, signed_request
from harness.tools import find_tool
from harness.web import Response, request


class S3Service(Service):
    stop_signal = signal.SIGKILL  # MinIO syncs what it acknowledges, and is slow to stop politely.
    region = "eu-test-1"
    key = AccessKey("test-access-key", "test/secret+key")

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def send(self, method: str, target: str, body: bytes = b"", headers=None) -> Response:
        return signed_request(self.key, self.region, method, self.url + target, body, headers)

    def bucket(self) -> "S3Bucket":
        """A new, empty bucket."""
        bucket = S3Bucket(self, f"test-{secrets.token_hex(6)}")
        bucket.create()
        return bucket


class Minio(S3Service):
    def keys_limited_to(self, policy: str) -> dict[str, str]:
        """The settings of temporary keys that have only the rights in this policy."""
        form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": policy})
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        reply = signed_request(
            self.key, self.region, "POST", f"{self.url}/", form.encode(), headers, "sts"
        )
        keys = ElementTree.fromstring(reply.expect(200).body).find(".//{*}Credentials")
        return {
            "AWS_ACCESS_KEY_ID": keys.findtext("{*}AccessKeyId"),
            "AWS_SECRET_ACCESS_KEY": keys.findtext("{*}SecretAccessKey"),
            "AWS_SESSION_TOKEN": keys.findtext("{*}SessionToken"),
        }

    def command(self):
        address = f"{LOOPBACK}:{self.port}"
        return [find_tool("minio"), "server", "--quiet", "--address", address, self.folder / "data"]

    def environment(self):
        return super().environment() | {
            "MINIO_ROOT_USER": self.key.id,
            "MINIO_ROOT_PASSWORD": self.key.secret,
            "MINIO_SITE_REGION": self.region,
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # Reserves less memory.
            "MINIO_API_REQUESTS_MAX": "1000",
        }

    def is_ready(self):
        try:
            return request("GET", f"{self.url}/minio/health/cluster").status == 200
        except OSError:
            return False


class S3Bucket:
    """`settings` point a Server at it. The methods go behind that server's back."""

    def __init__(self, service: S3Service, name: str):
        self.service = service
        self.name = name
        self.settings = {
            "STORAGE_DRIVER": "s3",
            "DB_PAYLOADS_MAX_SIZE_BYTES": 0,  # So that payloads of any size test the bucket.
            "STORAGE_S3_BUCKET": name,
            "AWS_ENDPOINT_URL": service.url,
            "AWS_REGION": service.region,
            "AWS_ACCESS_KEY_ID": service.key.id,
            "AWS_SECRET_ACCESS_KEY": service.key.secret,
        }

    def _query(self, parameters: dict) -> ElementTree.Element:
        reply = self.service.send("GET", f"/{self.name}?{urlencode(parameters, quote_via=quote)}")
        return ElementTree.fromstring(reply.expect(200).body)

    def create(self):
        self.service.send("PUT", f"/{self.name}").expect(200)

    def destroy(self):
        force = {"x-minio-force-delete": "true"}
        self.service.send("DELETE", f"/{self.name}", headers=force).expect(204)

    def sizes(self) -> dict[str, int]:
        """The size of every object, by name."""
        sizes, parameters = {}, {"list-type": 2}
        while True:
            page = self._query(parameters)
            for item in page.iterfind("{*}Contents"):
                sizes[item.findtext("{*}Key")] = int(item.findtext("{*}Size"))
            if not (token := page.findtext("{*}NextContinuationToken")):
                return sizes
            parameters["continuation-token"] = token

    def unfinished_uploads(self) -> list[str]:
        """MinIO lists those of every bucket, so each one is asked for in this bucket."""
        names = []
        for upload in self._query({"uploads": ""}).iterfind("{*}Upload"):
            name, upload_id = upload.findtext("{*}Key"), upload.findtext("{*}UploadId")
            target = f"/{self.name}/{quote(name)}?uploadId={quote(upload_id, safe='')}"
            if self.service.send("GET", target).status == 200:
                names.append(name)
        return names

    def put(self, name: str, data: bytes):
        self.service.send("PUT", f"/{self.name}/{quote(name)}", data).expect(200)

    def delete(self, name: str):
        self.service.send("DELETE", f"/{self.name}/{quote(name)}").expect(204)
