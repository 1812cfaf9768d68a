"""Help, settings, start-up and the token subcommand, as an operator meets them."""

import base64
import json
import re
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness.server import Server
from harness.service import LOOPBACK, ReservedPort
from harness.waiting import PATIENCE_SECONDS
from harness.web import request

CONFIGURATION_PAGE = Path(__file__).parents[2] / "docs" / "configuration.md"


@pytest.fixture
def idle(issuer, cleanup):
    """A server that has not been started."""
    server = Server(issuer)
    cleanup.callback(server.close)
    return server


@pytest.fixture(scope="module")
def running(issuer):
    with Server(issuer) as server:
        yield server


def claims_of(token: str) -> dict:
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


def test_the_configuration_page_is_current(idle):
    assert idle.run("--help=markdown").stdout == CONFIGURATION_PAGE.read_text(), (
        "run: actions-cached --help=markdown > docs/configuration.md"
    )


def test_help_and_version_work_whatever_the_settings(idle):
    assert re.fullmatch(r"actions-cached \d+\.\d+\.\d+\n", idle.run("--version", PORT="x").stdout)
    assert "DATA_DIR, --data-dir" in idle.run("--help", PORT="x").stdout
    token_help = idle.run("token", "--help").stdout
    assert "--revoke-all" in token_help
    assert "DATA_DIR" not in token_help


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("sevre", 2, "no subcommand 'sevre'"),
        ("--prot=hunter2", 2, "--prot is not an option"),
        ("-x", 2, "no option -x"),
        ("serve now", 2, "'now' is not expected"),
        ("--port http", 2, "PORT: 'http'"),
        ("--allowed-repositories octo-org", 2, "'octo-org' is not owner/*"),
        ("--host 192.0.2.1 --allowed-repositories=", 1, "ALLOWED_REPOSITORIES must say"),
        ("--db-postgres-url postgres://me:hunter2@127.0.0.1", 1, "DB_DRIVER=postgres"),
        ("token", 2, "needs --repository"),
        ("token --repository", 2, "--repository needs a value"),
        ("token --repository a --ttl soon", 2, "'soon' is not a time"),
        ("token --repository a --revoke-all", 2, "takes no other option"),
        ("token --repository a", 1, "management.key"),
        ("token --repository a --management-api-key hunter2", 1, "is the server running"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(idle, arguments, status, message):
    result = idle.run(*arguments.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "hunter2" not in result.stderr
    assert not idle.data_folder.exists()


def test_a_token_has_the_refs_and_lifetime_that_were_asked_for(running):
    arguments = "token --repository a/b --ref topic --read main --read-only --ttl 90m"
    before = time.time()
    claims = claims_of(running.run(*arguments.split()).stdout)
    assert json.loads(claims["ac"]) == [
        {"Scope": "topic", "Permission": 1},
        {"Scope": "main", "Permission": 1},
    ]
    assert claims["nbf"] < before <= claims["exp"] - 90 * 60 <= time.time() + 1


def test_the_servers_refusal_reaches_the_user(running):
    refused = running.run("token", "--repository", "unverified:42")
    assert (refused.returncode, "colon" in refused.stderr) == (2, True)
    refused = running.run("token", "--repository", "a", MANAGEMENT_API_KEY="wrong")
    assert (refused.returncode, "not the management key" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    "order",
    [
        {},
        {"repository": "a", "readonly": True},
        {"repository": "a", "readOnly": "yes"},
        {"repository": "a", "readRefs": {"ref": "main"}},
        {"repository": "a", "readRefs": [None]},
        {"repository": "a", "ttlSeconds": 2**63 - 1},
    ],
)
def test_an_order_that_is_not_understood_gives_no_token(running, order):
    key = (running.data_folder / "management.key").read_text().strip()
    url = f"{running.url}/management-api/tokens"
    request("POST", url, headers={"X-Api-Key": key}, body=json.dumps(order).encode()).expect(400)


def test_a_second_server_on_the_same_data_stops_and_leaves_the_first_alone(running, cleanup):
    port = ReservedPort()
    cleanup.callback(port.close)
    second = running.run(PORT=port.number)
    assert second.returncode == 1
    assert "catalog.sqlite" in second.stderr.splitlines()[-1]
    assert running.run("token", "--repository", "a").returncode == 0


def test_a_generated_key_is_private_and_lasts_until_one_is_given(issuer):
    with Server(issuer) as server:
        key_file = server.data_folder / "management.key"
        assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
        key = key_file.read_text()
        server.restart()
        assert key_file.read_text() == key

        server.settings["MANAGEMENT_API_KEY"] = "hunter2"
        server.restart()
        assert not key_file.exists()
        assert server.run("token", "--repository", "a").returncode == 0
        assert server.run("token", "--revoke-all", MANAGEMENT_API_KEY=key).returncode == 1
        assert "MANAGEMENT_API_KEY=(hidden)" in server.wait_for_log("starting", "MANAGEMENT")
        assert "hunter2" not in server.log()


def test_subcommands_find_a_separate_management_port(issuer, cleanup):
    port = ReservedPort()
    cleanup.callback(port.close)
    with Server(issuer, MANAGEMENT_PORT=port.number) as server:
        assert server.run("token", "--repository", "a").returncode == 0
        assert server.run("token", "--repository", "a", MANAGEMENT_PORT=None).returncode == 1


def test_sigterm_ends_a_start_that_waits_for_its_database(idle, cleanup):
    silent = cleanup.enter_context(socket.create_server((LOOPBACK, 0)))
    silent.settimeout(PATIENCE_SECONDS)
    environment = idle.environment(
        DB_DRIVER="postgres", DB_POSTGRES_HOST=LOOPBACK, DB_POSTGRES_PORT=silent.getsockname()[1]
    )
    with subprocess.Popen(idle.command(), env=environment, stderr=subprocess.PIPE) as process:
        cleanup.enter_context(silent.accept()[0])
        process.terminate()
        assert b"stopped while starting" in process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 0
