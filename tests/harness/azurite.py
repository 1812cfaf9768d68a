"""A throwaway Azurite, and containers in it. It has no Put Block From URL, and gives no tokens."""

import base64
import secrets
import signal
from email.utils import formatdate
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

from harness.azure_signatures import ACCOUNT, ACCOUNT_KEY, VERSION, shared_key
from harness.service import LOOPBACK, Service
from harness.tools import TOOLS_FOLDER, MissingToolError, find_tool
from harness.web import Response, request

_PROGRAM = TOOLS_FOLDER / "azurite/node_modules/azurite/dist/src/blob/main.js"
_KEY_TEXT = base64.b64encode(ACCOUNT_KEY).decode()


class Azurite(Service):
    stop_signal = signal.SIGKILL

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def send(self, method: str, target: str, body: bytes = b"", headers=None) -> Response:
        """`target` starts with the container."""
        target = f"/{ACCOUNT}{target}"
        headers = {name.lower(): value for name, value in (headers or {}).items()}
        headers |= {"x-ms-date": formatdate(usegmt=True), "x-ms-version": VERSION}
        headers["authorization"] = shared_key(method, target, headers, len(body))
        return request(method, self.url + target, body or None, headers)

    def bucket(self) -> "AzureContainer":
        """A new, empty container."""
        container = AzureContainer(self, f"test-{secrets.token_hex(6)}")
        container.create()
        return container

    def command(self):
        if not _PROGRAM.exists():
            raise MissingToolError("Azurite is not installed; see tests/install")
        return [
            *(find_tool("node"), _PROGRAM, "--disableTelemetry", "--silent"),
            *("--blobHost", LOOPBACK, "--blobPort", self.port, "--location", self.folder),
        ]

    def environment(self):
        return super().environment() | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{_KEY_TEXT}"}


class AzureContainer:
    """`settings` point a Server at it. The methods go behind that server's back."""

    def __init__(self, service: Azurite, name: str):
        self.service = service
        self.name = name
        self.settings = {
            "STORAGE_DRIVER": "azblob",
            "DB_PAYLOADS_MAX_SIZE_BYTES": 0,  # So that payloads of any size test the bucket.
            "STORAGE_AZBLOB_CONTAINER": name,
            "STORAGE_AZBLOB_CONNECTION_STRING": self.connection_string(f"{service.url}/{ACCOUNT}"),
        }

    @staticmethod
    def connection_string(endpoint: str) -> str:
        return f"AccountName={ACCOUNT};AccountKey={_KEY_TEXT};BlobEndpoint={endpoint};"

    def create(self):
        self.service.send("PUT", f"/{self.name}?restype=container").expect(201)

    def destroy(self):
        self.service.send("DELETE", f"/{self.name}?restype=container").expect(202)

    def sizes(self) -> dict[str, int]:
        """The size of every blob, by name."""
        sizes, parameters = {}, {"restype": "container", "comp": "list"}
        while True:
            reply = self.service.send("GET", f"/{self.name}?{urlencode(parameters)}")
            page = ElementTree.fromstring(reply.expect(200).body)
            for item in page.iterfind("Blobs/Blob"):
                sizes[item.findtext("Name")] = int(item.findtext("Properties/Content-Length"))
            if not (marker := page.findtext("NextMarker")):
                return sizes
            parameters["marker"] = marker

    def put(self, name: str, data: bytes):
        headers = {"x-ms-blob-type": "BlockBlob"}
        self.service.send("PUT", f"/{self.name}/{quote(name)}", data, headers).expect(201)

    def delete(self, name: str):
        self.service.send("DELETE", f"/{self.name}/{quote(name)}").expect(202)
