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
from harness.waiting import wait_until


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
    """Signals reach every process of the cluster."""

    def _live_children(self) -> list[int]:
        children = []
        for file in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                status = file.read_text()
                if f"\nPPid:\t{self.process.pid}\n" in status and "\nState:\tZ" not in status:
                    children.append(int(file.parent.name))
        return children

    def _signal_children(self, number: int):
        for child in self._live_children():
            with suppress(ProcessLookupError):
                os.kill(child, number)

    def freeze(self):
        # Once stopped, the postmaster starts no child and frees no child's id.
        super().freeze()
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        self._signal_children(signal.SIGSTOP)

    def thaw(self):
        self._signal_children(signal.SIGCONT)
        super().thaw()

    def kill(self):
        self.freeze()
        self._signal_children(signal.SIGKILL)
        # Postgres will not start while one of them holds its shared memory.
        wait_until(lambda: not self._live_children(), "Postgres's processes to end")
        super().kill()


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
