"""The base of every mock: an HTTP server on a thread of the test's own process."""

import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.service import LOOPBACK
from harness.web import Response


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while not chunks or chunks[-1]:
            chunks.append(self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
        return b"".join(chunks)

    def _serve(self):
        body = self._read_body()
        request = Request(self.command, self.path, self.headers, body)
        self.server.mock.requests.append(request)
        response = self.server.mock.respond(request)
        if response is None:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in {"Content-Length": len(response.body), **response.headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_GET = do_HEAD = do_PUT = do_PATCH = do_POST = do_DELETE = _serve

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # Tests kill servers in mid-request.

    def log_message(self, *_arguments):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256


class MockHttpServer:
    """Subclasses give respond(). `requests` records all that arrived. Use as a context manager."""

    def __init__(self):
        self.requests: list[Request] = []
        self._listener = _Listener((LOOPBACK, 0), _Handler)
        self._listener.mock = self
        self.port = self._listener.server_address[1]
        self.url = f"http://{LOOPBACK}:{self.port}"

    def respond(self, request: Request) -> Response | None:
        """Runs on the connection's thread. None drops the connection with no reply."""
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self._listener.shutdown()
        self._listener.server_close()
