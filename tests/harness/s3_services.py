"""Throwaway single nodes of Garage and SeaweedFS, for the bucket contract."""

import json
import secrets
import subprocess

from harness.minio import S3Service
from harness.service import LOOPBACK, ReservedPort
from harness.sigv4 import AccessKey
from harness.tools import find_tool


class _WithMorePorts(S3Service):
    def __init__(self):
        super().__init__()
        self._more_ports: list[ReservedPort] = []

    def another_port(self) -> int:
        self._more_ports.append(ReservedPort())
        return self._more_ports[-1].number

    def close(self):
        super().close()
        for port in self._more_ports:
            port.close()


class Garage(_WithMorePorts):
    key = AccessKey(f"GK{'1' * 24}", "2" * 64)

    def prepare(self):
        rpc_address = f"{LOOPBACK}:{self.another_port()}"
        (self.folder / "garage.toml").write_text(f"""
            metadata_dir = "{self.folder}/meta"
            data_dir = "{self.folder}/data"
            replication_factor = 1
            rpc_bind_addr = "{rpc_address}"
            rpc_public_addr = "{rpc_address}"
            rpc_secret = "{secrets.token_hex(32)}"
            [s3_api]
            s3_region = "{self.region}"
            api_bind_addr = "{LOOPBACK}:{self.port}"
        """)

    def _garage(self, words: str) -> list:
        return [find_tool("garage"), "--config", self.folder / "garage.toml", *words.split()]

    def _administer(self, words: str) -> str:
        return subprocess.check_output(self._garage(words), env={"RUST_LOG": "error"}, text=True)

    def command(self):
        return self._garage("server")

    def start(self):
        super().start()
        node = self._administer("node id --quiet").partition("@")[0]
        self._administer(f"layout assign --zone here --capacity 1G {node}")
        self._administer("layout apply --version 1")
        self._administer(f"key import --yes {self.key.id} {self.key.secret}")
        self._administer(f"key allow --create-bucket {self.key.id}")


class SeaweedFs(_WithMorePorts):
    def prepare(self):
        keys = {"accessKey": self.key.id, "secretKey": self.key.secret}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def command(self):
        ports = ["master.port", "volume.port", "filer.port"]
        ports += [f"{name}.grpc" for name in [*ports, "s3.port"]]
        return [
            *(find_tool("weed"), "server", f"-ip={LOOPBACK}", f"-dir={self.folder}"),
            *(f"-{name}={self.another_port()}" for name in ports),
            *(f"-{name}.localSocket={self.folder}/{name}.sock" for name in ["filer", "s3"]),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"),
            *("-s3", f"-s3.port={self.port}", "-s3.port.iceberg=0", "-s3.config=s3.json"),
        ]
