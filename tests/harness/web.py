"""One HTTP exchange, with no redirects, retries or proxies to hide what the server said."""

import http.client
import json
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from harness.waiting import PATIENCE_SECONDS


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, value, status: int = 200) -> "Response":
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"})

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self):
        return json.loads(self.body)

    def expect(self, status: int) -> "Response":
        """Fails, showing the body, unless the reply has this status."""
        if self.status != status:
            raise AssertionError(f"expected status {status}, got {self}")
        return self

    def __repr__(self):
        return f"<{self.status} {self.body[:400]!r}>"


def connect(url: str) -> tuple[http.client.HTTPConnection, str]:
    """Returns a connection to the URL's host, and the target to ask it for."""
    parts = urlsplit(url)
    target = url.removeprefix(f"{parts.scheme}://{parts.netloc}") or "/"
    return http.client.HTTPConnection(parts.netloc, timeout=PATIENCE_SECONDS), target


def read_response(connection: http.client.HTTPConnection) -> Response:
    reply = connection.getresponse()
    return Response(reply.status, reply.read(), reply.headers)


def request(
    method: str,
    url: str,
    body: bytes | Iterable[bytes] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """An iterable body is sent chunked, unless `headers` has a Content-Length."""
    connection, target = connect(url)
    with closing(connection):
        connection.request(method, target, body, dict(headers or {}))
        return read_response(connection)


class UnfinishedRequest:
    """A request whose body the test sends piece by piece, and may never complete."""

    def __init__(self, method: str, url: str, size: int, headers: Mapping[str, str] | None = None):
        self._connection, target = connect(url)
        self._connection.request(method, target, None, {"Content-Length": size, **(headers or {})})

    def wait_for_continue(self):
        """With `Expect: 100-continue`, returns once the server has accepted the headers."""
        assert self._connection.sock.recv(64).startswith(b"HTTP/1.1 100")

    def send(self, piece: bytes):
        self._connection.send(piece)

    def response(self) -> Response:
        return read_response(self._connection)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._connection.close()


class SlowDownload:
    """A GET whose headers have arrived, and whose body the test reads when it chooses."""

    def __init__(self, url: str):
        self._connection, target = connect(url)
        self._connection.request("GET", target)
        self._reply = self._connection.getresponse()
        self.status = self._reply.status

    def read(self, size: int | None = None) -> bytes:
        """With no size, reads the rest and raises IncompleteRead if the body was cut short."""
        return self._reply.read(size)

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self._reply.close()
        self._connection.close()
