"""A program that listens on loopback, with a port, a folder and a log of its own.

The port and the folder last until close(), so a service can be stopped and started again.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from harness.waiting import PATIENCE_SECONDS, wait_until

LOOPBACK = "127.0.0.1"


class ReservedPort:
    """A port that the kernel gives to nobody else, and that refuses connections until used.

    The socket is bound but never listens, so a program that sets SO_REUSEADDR can still take it.
    """

    def __init__(self):
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((LOOPBACK, 0))
        self.number = self._socket.getsockname()[1]

    def close(self):
        self._socket.close()


class Service:
    """Subclasses give command(), and may override prepare(), environment() and is_ready().

    Use as a context manager, which starts the program and at the end stops it and cleans up.
    """

    stop_signal = signal.SIGTERM
    refuses_root = False

    def __init__(self):
        self.name = type(self).__name__
        self.folder = Path(tempfile.mkdtemp(prefix=f"actions-cached-{self.name.lower()}-"))
        self.log_path = self.folder / "output.log"
        self.process: subprocess.Popen | None = None
        self._reserved_port = ReservedPort()
        self.port = self._reserved_port.number
        self.account = {}
        if self.refuses_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)

    def command(self) -> list:
        raise NotImplementedError

    def environment(self) -> dict[str, str]:
        """The program's whole environment: the caller's proxies and credentials stay out."""
        return {"PATH": os.environ["PATH"], "HOME": str(self.folder)}

    def prepare(self):
        """Runs once, before the first start."""

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((LOOPBACK, self.port)) == 0

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def log(self) -> str:
        """All that the program has printed, over every start."""
        return self.log_path.read_text(errors="replace")

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self.command()],
                env=self.environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self.account,
            )
        wait_until(lambda: not self.running or self.is_ready(), f"{self.name} to start")
        if not self.running:
            status = self.wait()
            raise RuntimeError(f"{self.name} exited with status {status}:\n{self.log()}")

    def wait(self) -> int:
        """Waits for the program to end and returns its status. One that hangs is killed."""
        process, self.process = self.process, None
        try:
            return process.wait(PATIENCE_SECONDS)
        finally:
            process.kill()
            process.wait()

    def stop(self) -> int | None:
        """Asks the program to end and returns its status, or None if it was not started."""
        if self.process is None:
            return None
        self.thaw()
        self.process.send_signal(self.stop_signal)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Makes the program hang with its sockets open, until thaw()."""
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        try:
            self.stop()
        finally:
            self._reserved_port.close()
            shutil.rmtree(self.folder)

    def __enter__(self):
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_exception):
        self.close()
