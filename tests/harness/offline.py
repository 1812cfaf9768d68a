"""Runs a program in a network namespace, from which it can reach only one server on loopback.

A relay inside listens on the server's port, and passes bytes through a Unix socket to one outside.
"""

import fcntl
import socket
import socketserver
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.service import LOOPBACK
from harness.tools import PROJECT_ROOT, MissingToolError

_NAMESPACE = ["unshare", "--user", "--map-root-user", "--net"]
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1


def _copy(source: socket.socket, destination: socket.socket):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


@contextmanager
def _relay(kind: type[socketserver.TCPServer], address, connect: Callable[[], socket.socket]):
    def pass_on(client: socket.socket, *_):
        with connect() as target:
            threading.Thread(target=_copy, args=(target, client), daemon=True).start()
            _copy(client, target)

    settings = {"daemon_threads": True, "request_queue_size": 128}
    with type("Relay", (kind,), settings)(address, pass_on) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        yield
        relay.shutdown()


def run_offline(command: list, port: int, folder: Path, environment: dict[str, str]) -> str:
    """Returns all that the command printed. Fails unless its status is 0."""
    if subprocess.run([*_NAMESPACE, "true"], check=False).returncode != 0:
        raise MissingToolError("this system does not allow user namespaces")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        door = f"{scratch}/door"
        outside = socketserver.ThreadingUnixStreamServer
        with _relay(outside, door, lambda: socket.create_connection((LOOPBACK, port))):
            result = subprocess.run(
                [*_NAMESPACE, sys.executable, "-m", __name__, door, str(port), *map(str, command)],
                cwd=folder,
                env=environment | {"PYTHONPATH": str(PROJECT_ROOT / "tests")},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                check=False,
            )
        output.seek(0)
        printed = output.read()
    assert result.returncode == 0, printed
    return printed


def _inside(door: str, port: str, *command: str) -> int:
    def connect() -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(door)
        return connection

    with socket.socket() as control:
        fcntl.ioctl(control, _SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", _UP))
    with _relay(socketserver.ThreadingTCPServer, (LOOPBACK, int(port)), connect):
        return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(_inside(*sys.argv[1:]))
