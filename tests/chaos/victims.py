"""What the harness's services lack for being broken thoroughly."""

import os
import signal
import socket
import subprocess
import weakref
from contextlib import suppress
from pathlib import Path

from harness.postgres import Postgres
from harness.relay import Relay
from harness.service import Service
from harness.tools import MissingToolError
from harness.volume import NAMESPACE


class LastingVolume(Service):
    """A small tmpfs that outlives the programs that use it, and needs no root."""

    def __init__(self, size: int):
        super().__init__()
        self._size = size
        self.mount_point = self.folder / "volume"

    @property
    def launcher(self) -> list:
        """Runs a program that sees the volume at `mount_point`."""
        options = ["--user", "--mount", "--preserve-credentials"]
        return ["nsenter", "--target", self.process.pid, *options]

    @property
    def root(self) -> Path:
        """The way in from outside."""
        return Path(f"/proc/{self.process.pid}/root{self.mount_point}")

    def prepare(self):
        if subprocess.run([*NAMESPACE, "true"], check=False).returncode != 0:
            raise MissingToolError("this system does not allow user namespaces")
        self.mount_point.mkdir()

    def command(self):
        script = 'mount -t tmpfs -o "size=$1" none "$2" && touch "$2/ready" && exec sleep infinity'
        return [*NAMESPACE, "sh", "-c", script, "sh", self._size, self.mount_point]

    def is_ready(self):
        return (self.root / "ready").exists()


class WholePostgres(Postgres):
    """Signals reach every process of the cluster. `settings` are added to its environment."""

    def __init__(self):
        super().__init__()
        self.settings = {}

    def environment(self):
        return super().environment() | {name: str(value) for name, value in self.settings.items()}

    def _signal_children(self, number: int):
        """The postmaster is stopped, so it starts no child and frees no child's id."""
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                if f"\nPPid:\t{self.process.pid}\n" in status.read_text():
                    os.kill(int(status.parent.name), number)

    def freeze(self):
        super().freeze()
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        self._signal_children(signal.SIGSTOP)

    def thaw(self):
        self._signal_children(signal.SIGCONT)
        super().thaw()

    def kill(self):
        """Every process ends at once, unflushed, and the next start is a crash recovery."""
        self.process.send_signal(signal.SIGQUIT)
        self.wait()


class Cable(Relay):
    """A relay whose connections can be cut."""

    def __init__(self, service: Service):
        super().__init__(service)
        self._connections = weakref.WeakValueDictionary()

    def process_request(self, request, client_address):
        self._connections[client_address] = request
        super().process_request(request, client_address)

    def cut(self):
        for reference in self._connections.valuerefs():
            if connection := reference():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
