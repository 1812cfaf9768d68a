"""A throwaway Valkey, or Redis where Valkey cannot be had."""

import socket

from harness.service import LOOPBACK, Service
from harness.tools import find_tool
from harness.waiting import PATIENCE_SECONDS


class ValkeyError(Exception):
    """The server answered a command with an error."""


def _encode(words) -> bytes:
    encoded = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(encoded) + b"".join(
        b"$%d\r\n%s\r\n" % (len(word), word) for word in encoded
    )


def _read_reply(stream):
    line = stream.readline().rstrip(b"\r\n")
    kind, rest = line[:1], line[1:]
    match kind:
        case b"+":
            return rest
        case b":":
            return int(rest)
        case b"$":
            return None if rest == b"-1" else stream.read(int(rest) + 2)[:-2]
        case b"*":
            return [_read_reply(stream) for _ in range(int(rest))]
        case _:
            raise ValkeyError(rest.decode() or "the connection closed")


class Valkey(Service):
    """`options` are further command-line words. It writes a snapshot only when told to SAVE."""

    def __init__(self, *options: str):
        super().__init__()
        self._options = options

    @property
    def url(self) -> str:
        return f"redis://{LOOPBACK}:{self.port}"

    def call(self, *words):
        """Runs one command. Strings come back as bytes."""
        with socket.create_connection((LOOPBACK, self.port), PATIENCE_SECONDS) as connection:
            connection.sendall(_encode(words))
            with connection.makefile("rb") as stream:
                return _read_reply(stream)

    def command(self):
        program = find_tool("valkey-server", "redis-server")
        return [program, "--bind", LOOPBACK, "--port", self.port, "--save", "", *self._options]

    def is_ready(self):
        try:
            return self.call("PING") == b"PONG"
        except ValkeyError as error:
            return str(error).startswith("NOAUTH")
        except OSError:
            return False
