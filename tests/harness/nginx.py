"""nginx with the shipped configuration, in round robin over some replicas."""

import shutil

from harness.service import LOOPBACK, Service
from harness.tools import PROJECT_ROOT, find_tool


class LoadBalancer(Service):
    def __init__(self, replicas: list[Service]):
        super().__init__()
        self._replicas = replicas
        self.url = f"http://{LOOPBACK}:{self.port}"

    def prepare(self):
        shutil.copy(PROJECT_ROOT / "docker" / "nginx.conf", self.folder)
        servers = [f"server {LOOPBACK}:{replica.port} max_fails=0;\n" for replica in self._replicas]
        (self.folder / "replicas.conf").write_text("".join(servers))
        # Included in the server block, so it can also move the folders that only root may make.
        kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        folders = [f"{kind}_temp_path {self.folder / kind};\n" for kind in kinds]
        listen = f"listen {LOOPBACK}:{self.port};\n"
        (self.folder / "listen.conf").write_text(listen + "".join(folders))

    def command(self):
        directives = f"daemon off; pid {self.folder / 'pid'};"
        configuration = self.folder / "nginx.conf"
        return [find_tool("nginx"), "-e", "stderr", "-c", configuration, "-g", directives]
