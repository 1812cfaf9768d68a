"""Operators can see which runners lack zstd."""

import gzip
import json
import shutil

import pytest

from harness.job import job_environment
from harness.management import Management
from harness.toolkit import Toolkit


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_status_and_list_show_what_the_toolkit_saved_without_zstd(
    start_server, issuer, tmp_path, protocol
):
    server = start_server()
    environment = job_environment(f"{server.url}/", issuer.token(), protocol)
    programs = tmp_path / "bin"
    programs.mkdir()
    for name in ("tar", "gzip"):
        (programs / name).symlink_to(shutil.which(name))

    assert Toolkit(environment, tmp_path).save("with-zstd", b"bytes")
    server.client(protocol).save("layer", gzip.compress(b"another client's own format"))
    assert "zstd" not in server.run("status").stdout
    assert Toolkit(environment | {"PATH": str(programs)}, tmp_path).save("without", b"bytes")

    listed = json.loads(server.run("list", "--json").stdout)["items"]
    assert {entry["key"]: (entry["gzip"], entry["runner"]) for entry in listed} == {
        "with-zstd": (False, "127.0.0.1"),
        "layer": (False, "127.0.0.1"),
        "without": (True, "127.0.0.1"),
    }
    (saver,) = Management(server).get("/status")["gzipSavers"]
    assert saver == saver | {"repoId": listed[0]["repoId"], "runner": "127.0.0.1", "entries": 1}
    table = server.run("status").stdout.split("SAVED WITH GZIP")[1]
    assert "127.0.0.1" in table
    assert "Install zstd" in table
