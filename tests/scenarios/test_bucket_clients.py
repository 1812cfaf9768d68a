"""The real clients on MinIO and on fake-gcs-server, through the server and straight from them."""

import json
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import blob
from harness.bucket_contents import wait_for_merges
from harness.bucket_front import url_expiry
from harness.buildkit import BUILDKIT_VERSION, BuildKit
from harness.payloads import KIB, MIB, make_payload
from harness.repository import Repository
from harness.sccache import Sccache
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import request

pytestmark = pytest.mark.one_backend

PAYLOAD = make_payload(64 * KIB)
# With no local copies, every byte comes from the bucket.
DIRECT = {"ENABLE_DIRECT_DOWNLOADS": True, "LOCAL_CACHE_MAX_SIZE_BYTES": 0}


def url_for_toolkit(server, key: str = "key", **arguments) -> str:
    client = server.client()
    client.headers["User-Agent"] = "@actions/cache-6.3.0 actions_orchestration_id/build"
    return client.lookup(key, **arguments).url


def direct_url(server) -> str:
    """Waits for the entry to count as merged."""

    def url_elsewhere():
        url = url_for_toolkit(server)
        return not url.startswith(f"{server.url}/") and url

    return wait_until(url_elsewhere, "a URL of the bucket")


@pytest.mark.slow
@pytest.mark.parametrize(("protocol", "is_direct"), [("v1", True), ("v2", True), ("v2", False)])
def test_the_toolkit_saves_and_restores(start_server, front, tmp_path, protocol, is_direct):
    server = start_server(**front.settings() | DIRECT | {"ENABLE_DIRECT_DOWNLOADS": is_direct})
    toolkit = Toolkit(Repository(server).environment(protocol), tmp_path)
    payload = make_payload(MIB)
    assert toolkit.save("key", payload)
    assert toolkit.restore("key") == ("key", payload)
    assert not toolkit.complained
    assert front.counts["direct"] == int(is_direct)


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_buildkit_can_seek_because_it_is_never_sent_to_the_bucket(start_server, front, protocol):
    server = start_server(**front.settings(), **DIRECT)
    buildkit = BuildKit(Repository(server).environment(protocol))
    layer = make_payload(3 * MIB + 1)
    assert buildkit.save("layer", layer)
    assert buildkit.load("layer") == layer
    assert buildkit.read("layer", [(2 * MIB, 9), (5, 9)]) == layer[2 * MIB :][:9] + layer[5:14]
    assert front.counts["direct"] == 0


@pytest.mark.slow
def test_sccache_hits_what_it_saved(start_server, front, tmp_path):
    repository = Repository(start_server(**front.settings(), **DIRECT))
    source = tmp_path / "answer.c"
    source.write_text("int answer(void) { return 42; }\n")
    with Sccache(repository.environment("v2")) as sccache:
        compiled = sccache.compile(source)
        wait_until(lambda: sccache.statistics()["cache_writes"], "sccache to save")
        assert sccache.compile(source) == compiled
        assert sum(sccache.statistics()["cache_hits"]["counts"].values()) == 1
    assert front.counts["direct"] == 0


def test_minio_itself_takes_our_signed_url_and_no_other(start_server, minio):
    bucket = minio.bucket()
    server = start_server(**bucket.settings, **DIRECT)
    server.client().save("key", PAYLOAD, block_size=32 * KIB)
    wait_for_merges(bucket)
    url = direct_url(server)
    assert url.startswith(f"{minio.url}/{bucket.name}/gh-actions-cache/")
    assert blob.download(url) == PAYLOAD
    request("GET", url.replace("X-Amz-Expires=3600", "X-Amz-Expires=3601")).expect(403)


def test_only_a_safe_client_gets_a_url_and_for_the_runners_endpoint(start_server, front):
    public = f"http://localhost:{front.port}"
    server = start_server(**front.settings(), **DIRECT, DIRECT_DOWNLOAD_ENDPOINT=f"{public}/")
    server.client().save("key", PAYLOAD)
    server.client().save("key", PAYLOAD, BUILDKIT_VERSION)
    url = direct_url(server)
    assert url.startswith(f"{public}/{front.bucket.name}/")
    assert blob.download(url) == PAYLOAD
    assert server.client().lookup("key").url.startswith(server.url)
    assert url_for_toolkit(server, version=BUILDKIT_VERSION).startswith(server.url)


def test_a_url_ends_before_the_credentials_that_signed_it(start_server, s3_front):
    s3_front.identity.lifetime_seconds = 20 * 60
    server = start_server(**s3_front.settings("container"), **DIRECT)
    server.client().save("key", PAYLOAD)
    url = direct_url(server)
    lifetime = url_expiry(dict(parse_qsl(urlsplit(url).query)), "X-Amz") - time.time()
    assert 10 * 60 < lifetime < 20 * 60
    assert blob.download(url) == PAYLOAD


@pytest.mark.parametrize("source", ["container", "profile"])
def test_credentials_that_may_end_soon_sign_nothing(start_server, s3_front, source):
    s3_front.identity.lifetime_seconds = 9 * 60
    server = start_server(**s3_front.settings(source), **DIRECT, DEBUG=1)
    server.client().save("key", PAYLOAD)
    assert blob.download(url_for_toolkit(server)) == PAYLOAD
    server.wait_for_log("no direct download", "expire")
    assert s3_front.counts["direct"] == 0


def test_temporary_keys_in_the_environment_sign_nothing(start_server, minio):
    everything = {"Effect": "Allow", "Action": "s3:*", "Resource": "arn:aws:s3:::*"}
    keys = minio.keys_limited_to(json.dumps({"Version": "2012-10-17", "Statement": [everything]}))
    server = start_server(**minio.bucket().settings | keys, **DIRECT)
    server.client().save("key", PAYLOAD)
    assert url_for_toolkit(server).startswith(server.url)


def test_without_a_key_iam_signs_and_if_it_refuses_we_serve(start_server, gcs_front):
    server = start_server(**gcs_front.settings("metadata"), **DIRECT)
    server.client().save("key", PAYLOAD)
    assert blob.download(direct_url(server)) == PAYLOAD

    gcs_front.identity.may_sign = False
    gcs_front.identity.requests.clear()
    for _ in range(3):
        assert blob.download(url_for_toolkit(server)) == PAYLOAD
    assert (gcs_front.counts["direct"], len(gcs_front.identity.requests)) == (1, 1)
    server.wait_for_log("cannot sign URLs", "iam.serviceAccounts.signBlob")
