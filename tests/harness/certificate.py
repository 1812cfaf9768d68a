"""Certificates for tests of TLS."""

import ssl
import subprocess
from pathlib import Path

from harness.service import LOOPBACK


class Certificate:
    """Self-signed, for loopback."""

    def __init__(self, folder: Path, name: str):
        self.file, self.key_file = folder / f"{name}.pem", folder / f"{name}.key"
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
            f" -subj /CN={name} -addext subjectAltName=IP:{LOOPBACK}"
        )
        files = ["-out", self.file, "-keyout", self.key_file]
        subprocess.run([*command.split(), *files], check=True, capture_output=True)
        self.trust = ssl.create_default_context(cafile=self.file)
