"""A small volume that only one server sees, and that needs no root."""

import os
import subprocess
from pathlib import Path

from harness.server import Server
from harness.tools import MissingToolError

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount"]


def store_on_small_volume(server: Server, size: int, inodes: int = 1_000_000):
    """From the server's next start until its end, its store is a tmpfs of `size` bytes."""
    if subprocess.run([*NAMESPACE, "true"], check=False).returncode != 0:
        raise MissingToolError("this system does not allow user namespaces")
    mount_point = server.folder / "volume"
    mount_point.mkdir()
    options = f"size={size},nr_inodes={inodes}"
    script = 'mount -t tmpfs -o "$1" none "$2" && exec "$3"'
    server.launcher = [*NAMESPACE, "sh", "-c", script, "sh", options, mount_point]
    server.settings["STORAGE_FILESYSTEM_PATH"] = mount_point / "storage"


def volume_root(server: Server) -> Path:
    """The way into that volume from outside, while the server runs."""
    return Path(f"/proc/{server.process.pid}/root{server.folder}/volume")


def heed_permissions(server: Server):
    """From the server's next start, folders' modes bind it even if it runs as root."""
    if os.geteuid() == 0:
        server.launcher = ["setpriv", "--bounding-set=-dac_override"]


def set_store_writable(server: Server, is_writable: bool):
    for folder, _, _ in os.walk(server.storage_folder):
        Path(folder).chmod(0o700 if is_writable else 0o500)
