"""The mistakes that people make with containers, volumes and env files, and what they are told."""

import subprocess

import pytest

from harness.postgres import run_sql
from harness.server import Server
from harness.tools import server_binary
from harness.volume import NAMESPACE
from harness.waiting import PATIENCE_SECONDS

# A user with no right to pass over a file's mode.
UNPRIVILEGED = ["unshare", "--user"]


@pytest.fixture
def idle(issuer, cleanup):
    server = Server(issuer)
    cleanup.callback(server.close)
    return server


def run(*command, **options) -> subprocess.CompletedProcess:
    options |= {"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS}
    return subprocess.run(list(map(str, command)), check=False, **options)


def last_words(result: subprocess.CompletedProcess) -> str:
    assert result.returncode in {1, 2}, result.stderr
    return result.stderr.splitlines()[-1]


def test_a_file_or_folder_of_the_wrong_kind_is_named_with_its_remedy(idle, tmp_path):
    text = tmp_path / "notes"
    text.write_text("neither a database nor a certificate\n" * 20)
    mistakes = [
        ({"DATA_DIR": text}, "A file is in the way"),
        ({"DB_SQLITE_PATH": tmp_path}, "Docker makes a folder"),
        ({"DB_SQLITE_PATH": text}, "DB_SQLITE_PATH names some other file"),
        ({"MANAGEMENT_API_KEY_FILE": tmp_path}, "Docker makes a folder"),
        ({"TLS_CERT_FILE": tmp_path / "absent", "TLS_KEY_FILE": text}, "mount them"),
        ({"TLS_CERT_FILE": text, "TLS_KEY_FILE": text}, "must be PEM"),
        ({"RULES_FILE": tmp_path / "absent"}, "mount them"),
        ({"HOST": "127.0.0.1:3000"}, "the port goes in PORT"),
    ]
    for settings, remedy in mistakes:
        assert remedy in last_words(idle.run(**settings))


def test_a_volume_that_cannot_be_written_is_named_with_its_remedy(idle, tmp_path):
    def start(*launcher):
        environment = idle.environment(DATA_DIR=tmp_path)
        return last_words(run(*launcher, server_binary(), env=environment))

    def on_volume(options):
        mount = f'mount -t tmpfs -o {options} volume "$DATA_DIR" && exec "$0"'
        return start(*NAMESPACE, "sh", "-c", mount)

    assert "Mount a writable volume" in on_volume("ro")
    assert "Free some space" in on_volume("size=8k")
    (tmp_path / "catalog.sqlite").touch(0o444)  # As after one start under another user.
    assert "chown" in start(*UNPRIVILEGED)
    (tmp_path / "catalog.sqlite").unlink()
    tmp_path.chmod(0o555)
    assert "the server runs as 65534:65534" in start(*UNPRIVILEGED)
    tmp_path.chmod(0o755)


def test_a_refusal_by_postgres_comes_with_its_remedy(idle, postgres):
    def start(url):
        return last_words(idle.run(DB_DRIVER="postgres", DB_POSTGRES_URL=url))

    with postgres.database() as url:
        assert "createdb" in start(f"{url}-mistyped")
        assert "createuser" in start(f"{url}?user=mistyped")
        assert "Turn on ssl" in start(f"{url}?sslmode=require")
        run_sql(url, "CREATE ROLE guest LOGIN")
        assert "GRANT CREATE" in start(f"{url}?user=guest")


@pytest.mark.slow
def test_a_bucket_that_cannot_be_reached_comes_with_its_remedy(idle, minio):
    settings = minio.bucket().settings
    with_tls = settings.pop("AWS_ENDPOINT_URL").replace("http:", "https:")
    assert "Check AWS_ENDPOINT_URL" in last_words(idle.run(**settings))
    assert "with http://" in last_words(idle.run(**settings, AWS_ENDPOINT_URL=with_tls))


def test_a_misnamed_variable_is_pointed_out(issuer):
    meant = {
        "CACHE_MAX_SIZE": "CACHE_MAX_SIZE_BYTES",
        "STORAGE_S3_BUCKET_NAME": "STORAGE_S3_BUCKET",
        "ALOW_OVERWRITE": "ALLOW_OVERWRITE",
        "db_driver": "DB_DRIVER",
        "export LOG_FORMAT": "LOG_FORMAT",
        "\ufeffVALKEY_URL": "VALKEY_URL",
        "DATABASE_URL": "DB_POSTGRES_URL",
        "DEBUG ": "DEBUG",
    }
    with Server(issuer, HOSTNAME="a", CACHE_PORT="a", **dict.fromkeys(meant, "a")) as server:
        lines = [line for line in server.log().splitlines() if "not a setting" in line]
    assert sorted(line.split("=")[-1] for line in lines) == sorted(meant.values())


def test_subcommands_find_the_service_with_no_flags(issuer, tmp_path):
    with Server(issuer) as server:
        (tmp_path / "settings.env").write_text(
            f'#PORT="1\r\n  PORT = "{server.port}"\r\n'
            'ALLOWED_REPOSITORIES="one/*,\n  two/*"\n'
            "READ_ONLY_API_KEY=\\\n  PORT=1\n"
        )
        install = f"""
            mount -t tmpfs etc /etc && ln -s {tmp_path} /etc/actions-cached &&
            mount -t tmpfs lib /var/lib && ln -s {server.data_folder} /var/lib/actions-cached &&
            exec "$0" status"""
        environment = server.environment(**dict.fromkeys(server.settings))
        result = run(
            *NAMESPACE, "sh", "-c", install, server_binary(), env=environment, cwd=tmp_path
        )
    assert result.returncode == 0, result.stderr
    assert "sqlite, up" in result.stdout
