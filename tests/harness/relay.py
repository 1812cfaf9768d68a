"""A TCP relay to a service on loopback, which can fall silent as a broken network does."""

import socket
import socketserver
import threading
from contextlib import suppress

from harness.service import LOOPBACK, Service


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(self.server.target) as target:
            replies = threading.Thread(target=self._copy, args=(target, self.request))
            replies.start()
            self._copy(self.request, target)
            replies.join()

    def _copy(self, source: socket.socket, destination: socket.socket):
        with suppress(OSError):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                self.server.flowing.wait()
                destination.sendall(self.server.edit(data))
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.ThreadingTCPServer):
    """Use as a context manager. While frozen it takes connections and bytes, and passes none on."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, service: Service):
        super().__init__((LOOPBACK, 0), _Connection)
        self.target = (LOOPBACK, service.port)
        self.flowing = threading.Event()
        self.flowing.set()

    def edit(self, data: bytes) -> bytes:
        """What is passed on of each piece, in either direction."""
        return data

    def relayed(self, url: str) -> str:
        """The URL that reaches the same service through the relay."""
        return url.replace(f"{LOOPBACK}:{self.target[1]}", f"{LOOPBACK}:{self.server_address[1]}")

    def freeze(self):
        self.flowing.clear()

    def thaw(self):
        self.flowing.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self.thaw()
        self.shutdown()
        self.server_close()
