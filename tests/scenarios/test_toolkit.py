"""The real @actions/cache and @actions/artifact."""

import io
import zipfile

import pytest

from harness.job import job_environment
from harness.payloads import MIB, make_payload
from harness.tokens import MAIN, READ
from harness.toolkit import Toolkit
from harness.web import Response

pytestmark = pytest.mark.one_backend
both_protocols = pytest.mark.parametrize("protocol", ["v1", "v2"])


@both_protocols
@pytest.mark.parametrize(
    "size",
    [
        1,
        pytest.param(3 * MIB, marks=pytest.mark.slow),
        pytest.param(129 * MIB, marks=pytest.mark.slow, id="parallel blocks"),
    ],
)
def test_a_saved_file_is_restored_by_a_restore_key(repository, tmp_path, protocol, size):
    payload = make_payload(size)
    assert Toolkit(repository.environment(protocol), tmp_path).save("Deps-abc", payload)
    next_job = Toolkit(repository.environment(protocol), tmp_path)
    assert next_job.restore("Deps-def", "Other-", "Deps-") == ("Deps-abc", payload)
    assert not next_job.complained


@pytest.mark.slow
@both_protocols
def test_a_miss_and_a_duplicate_save_raise_no_warning(repository, tmp_path, protocol):
    toolkit = Toolkit(repository.environment(protocol) | {"RUNNER_DEBUG": "1"}, tmp_path)
    assert toolkit.restore("key") is None
    assert not toolkit.complained
    assert toolkit.save("key", b"first")
    assert not toolkit.save("key", b"second")
    assert "another job may be creating this cache" in toolkit.output
    assert not toolkit.complained
    assert toolkit.restore("key") == ("key", b"first")


@pytest.mark.slow
@both_protocols
def test_a_read_only_job_restores_and_learns_why_it_cannot_save(repository, tmp_path, protocol):
    Toolkit(repository.environment(protocol), tmp_path).save("key", b"payload")
    reader = Toolkit(repository.environment(protocol, scopes={MAIN: READ}), tmp_path)
    assert reader.restore("key") == ("key", b"payload")
    assert not reader.save("other", b"payload")
    assert "cache write denied:" in reader.output
    assert "another job" not in reader.output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("base_url", "server_url"),
    [
        pytest.param("http://cache.test:{port}", "https://github.com", id="a name and no slash"),
        pytest.param("http://127.0.0.1:{port}/a/b/", "https://ghes.test", id="GHES and a prefix"),
    ],
)
def test_other_forms_of_the_base_url_work(repository, tmp_path, base_url, server_url):
    base_url = base_url.format(port=repository.server.port)
    environment = job_environment(base_url, repository.token(), "v2")
    toolkit = Toolkit(environment | {"GITHUB_SERVER_URL": server_url}, tmp_path)
    assert toolkit.save("key", b"payload")
    assert toolkit.restore("key") == ("key", b"payload")


def test_an_artifact_reaches_the_results_origin(start_server, issuer, results_origin, tmp_path):
    server = start_server(DEFAULT_ACTIONS_RESULTS_URL=results_origin.url)
    upload_url = f"{results_origin.url}/account/container/artifact.zip?sig=0"
    results_origin.replies = {
        "CreateArtifact": Response.of_json({"ok": True, "signed_upload_url": upload_url}),
        "artifact.zip": Response(201),
        "FinalizeArtifact": Response.of_json({"ok": True, "artifact_id": "42"}),
    }
    token = issuer.token()
    toolkit = Toolkit(job_environment(f"{server.url}/", token, "v2"), tmp_path)
    assert toolkit.upload_artifact("report", b"payload")["id"] == 42

    create, block, _block_list, finalize = results_origin.requests
    assert create.headers["Authorization"] == finalize.headers["Authorization"] == f"Bearer {token}"
    assert zipfile.ZipFile(io.BytesIO(block.body)).read("payload.bin") == b"payload"
