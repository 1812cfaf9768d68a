"""The image and the Debian package, each built from a clone of HEAD and run on its own root."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness.issuer import Issuer
from harness.server import Server
from harness.service import Service
from harness.tools import PROJECT_ROOT, TOOLS_FOLDER, find_tool

DEBIAN_12, DEBIAN_13 = "debian-bookworm", "debian-trixie"


def run(*command, cwd=None) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-8000:]
    return result.stdout.strip()


class Buildah:
    """Needs no daemon and no overlay filesystem, and keeps everything under one folder."""

    def __init__(self, folder: Path):
        self.command = [find_tool("buildah"), "--storage-driver=vfs"]
        self.command += [f"--root={folder}/images", f"--runroot={folder}/state"]

    def __call__(self, *arguments) -> str:
        return run(*self.command, *arguments)

    def inside(self, container: str, *options) -> list:
        """The start of a command that runs a program in the container."""
        return [*self.command, "run", "--isolation=chroot", *options, container, "--"]


class ContainedServer(Server):
    """The server in a container that shares this machine's loopback."""

    def __init__(self, issuer, buildah: Buildah, container: str, *options, **settings):
        super().__init__(issuer, **settings)
        variables = [f"--env={name}={value}" for name, value in self.settings.items() if value]
        self.inside = buildah.inside(container, *options, *variables)

    def command(self):
        return [*self.inside, "actions-cached"]

    def stop(self):
        """buildah answers SIGTERM by killing its program, so the exit status says nothing."""
        return Service.stop(self)

    def assert_it_saves_and_restores(self):
        payload = os.urandom(3 * 2**20)
        client = self.client()
        client.save("key", payload, block_size=2**20)
        assert client.restore("key") == payload
        run(*self.command(), "health")
        assert "v2: saved" in run(*self.command(), "check")


@pytest.fixture(scope="module")
def issuer():
    with Issuer() as mock:
        yield mock


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """Has an image of each bare Debian that tests/install made."""
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    for name in (DEBIAN_12, DEBIAN_13):
        container = buildah("from", "scratch")
        buildah("add", container, TOOLS_FOLDER / name, "/")
        buildah("commit", "--rm", container, name)
    return buildah


@pytest.fixture
def clone(tmp_path):
    run("git", "clone", PROJECT_ROOT.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def test_the_image_serves_as_a_user_who_can_write_only_to_its_volume(buildah, clone, issuer):
    options = ["--isolation=chroot", "--format=docker", f"--build-arg=BASE_IMAGE={DEBIAN_13}"]
    buildah("build", *options, "--tag=cache", f"--file={clone}/docker/Dockerfile", clone)

    settings = json.loads(buildah("inspect", "--type=image", "cache"))["Docker"]["config"]
    assert settings["User"] == "1000:1000"
    assert list(settings["Volumes"]) == ["/data"]
    assert settings["Entrypoint"] == ["actions-cached"]
    assert settings["Healthcheck"]["Test"] == ["CMD", "actions-cached", "health"]

    container = buildah("from", "cache")
    root = Path(buildah("mount", container))
    files = {path: path.stat() for path in root.rglob("*")}
    writable = [path for path, file in files.items() if file.st_uid or file.st_mode & 0o002]
    assert writable == [root / "data"]
    assert not list(root.rglob("sh"))
    assert list(root.rglob("libhiredis_ssl.so*")), "for Valkey over TLS"
    assert list((root / "usr/lib/ssl/certs").glob("*.0")), "where OpenSSL looks for authorities"
    assert sum(file.st_size for file in files.values()) < 40 * 2**20

    with ContainedServer(issuer, buildah, container, DATA_DIR=None) as server:
        server.assert_it_saves_and_restores()


def test_the_package_installs_on_a_bare_system_and_serves(buildah, clone, issuer, tmp_path):
    build, prefix = clone / "build", tmp_path / "prefix"
    run("cmake", "-S", clone, "-B", build)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()))
    run("cmake", "--install", build, "--prefix", prefix)
    assert "actions-cached" in run(prefix / "bin/actions-cached", "--version")
    assert (prefix / "share/man/man1/actions-cached.1").is_file()

    run("cpack", cwd=build)
    [package] = build.glob("actions-cached_*.deb")
    container = buildah("from", DEBIAN_12)
    buildah("copy", container, package, "/package.deb")
    as_root = buildah.inside(container)
    run(*as_root, "apt-get", "update")
    run(*as_root, "apt-get", "install", "--yes", "--no-install-recommends", "/package.deb")

    root = Path(buildah("mount", container))
    settings = root / "etc/actions-cached/settings.env"
    assert settings.stat().st_mode & 0o777 == 0o640
    assert (root / "usr/lib/systemd/system/actions-cached.service").is_file()
    user, data = "--user=actions-cached", "/var/lib/actions-cached"
    with ContainedServer(issuer, buildah, container, user, DATA_DIR=data) as server:
        server.assert_it_saves_and_restores()
        settings.write_text(f"PORT={server.port}\n")
        assert "sqlite, up" in run(*as_root, "actions-cached", "status")
    shared = root / "usr/share"
    assert (shared / "doc/actions-cached/docs/operating.md").is_file()
    for name in ("alerts.yaml", "grafana.json"):
        assert (shared / "actions-cached/monitoring" / name).is_file()

    settings.write_text("PORT=8080\n")
    run(*as_root, "dpkg", "--install", "/package.deb")
    run(*as_root, "dpkg", "--remove", "actions-cached")
    assert settings.read_text() == "PORT=8080\n"
    assert (root / "var/lib/actions-cached/management.key").is_file()
    assert not (root / "usr/bin/actions-cached").exists()


def test_a_clone_builds_itself_on_a_bare_system_and_passes_check(buildah, clone, issuer):
    container = buildah("from", DEBIAN_13)
    buildah("copy", container, clone, "/clone")
    assert "actions-cached" in run(*buildah.inside(container), "/clone/run", "--version")

    run(*buildah.inside(container), "ln", "--symbolic", "/clone/run", "/usr/bin/actions-cached")
    with ContainedServer(issuer, buildah, container, DATA_DIR="/data") as server:
        server.assert_it_saves_and_restores()
