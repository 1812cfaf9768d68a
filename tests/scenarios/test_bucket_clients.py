"""The real clients on each kind of bucket, through the server and straight from the bucket."""

import base64
import json
import re
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from harness import blob
from harness.azure import call_azure_sdk
from harness.azure_signatures import ACCOUNT
from harness.bucket_contents import wait_for_merges
from harness.bucket_front import ALWAYS, refuse, url_expiry
from harness.buildkit import BuildKit
from harness.payloads import KIB, MIB, make_payload
from harness.repository import Repository
from harness.sccache import Sccache
from harness.toolkit import Toolkit
from harness.waiting import wait_until
from harness.web import request

pytestmark = [pytest.mark.one_backend, pytest.mark.slow]

PAYLOAD = make_payload(64 * KIB)
# With no local copies, every byte comes from the bucket.
DIRECT = {"ENABLE_DIRECT_DOWNLOADS": True, "LOCAL_CACHE_MAX_SIZE_BYTES": 0}
TOOLKIT = {"User-Agent": "actions/cache"}


def url_for_toolkit(server, key: str = "key", **arguments) -> str:
    """Where the toolkit would get the payload, after any redirect."""
    client = server.client()
    client.headers["User-Agent"] = "@actions/cache-6.3.0 actions_orchestration_id/build"
    url = client.lookup(key, **arguments).url
    if not url.startswith(f"{server.url}/"):
        return url
    return request("GET", url, headers=TOOLKIT).headers.get("Location", url)


def direct_url(server) -> str:
    """Waits for the entry to count as merged."""

    def url_elsewhere():
        url = url_for_toolkit(server)
        return not url.startswith(f"{server.url}/") and url

    return wait_until(url_elsewhere, "a URL of the bucket")


@pytest.mark.parametrize(("protocol", "is_direct"), [("v1", True), ("v2", True), ("v2", False)])
def test_the_toolkit_saves_and_restores(start_server, front, tmp_path, protocol, is_direct):
    server = start_server(**front.settings() | DIRECT | {"ENABLE_DIRECT_DOWNLOADS": is_direct})
    toolkit = Toolkit(Repository(server).environment(protocol), tmp_path)
    payload = make_payload(MIB)
    assert toolkit.save("key", payload)
    assert toolkit.restore("key") == ("key", payload)
    assert not toolkit.complained
    assert front.counts["direct"] == int(is_direct)

    log = toolkit.output
    for secret in re.findall(r"^::add-mask::(.+)$", log, re.MULTILINE):
        log = log.replace(secret, "***")
    assert not re.search(r"(sig|signature)=[^*]", log, re.IGNORECASE)


@pytest.mark.parametrize("protocol", ["v1", "v2"])
def test_buildkit_can_seek_because_it_is_never_sent_to_the_bucket(start_server, front, protocol):
    server = start_server(**front.settings(), **DIRECT)
    buildkit = BuildKit(Repository(server).environment(protocol))
    layer = make_payload(3 * MIB + 1)
    assert buildkit.save("layer", layer)
    assert buildkit.load("layer") == layer
    assert buildkit.read("layer", [(2 * MIB, 9), (5, 9)]) == layer[2 * MIB :][:9] + layer[5:14]
    assert front.counts["direct"] == 0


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
    request("GET", url.replace("X-Amz-Expires=180", "X-Amz-Expires=181")).expect(403)


def test_only_a_safe_client_gets_a_url_and_for_the_runners_endpoint(start_server, front):
    public = f"http://localhost:{front.port}"
    server = start_server(**front.settings(), **DIRECT, DIRECT_DOWNLOAD_ENDPOINT=f"{public}/")
    server.client().save("key", PAYLOAD)
    url = direct_url(server)
    assert url.startswith(f"{public}/{front.bucket.name}/")
    assert blob.download(url) == PAYLOAD
    own_url = server.client().lookup("key").url
    assert own_url.startswith(server.url)
    assert blob.download(own_url) == PAYLOAD
    request("GET", own_url, headers=TOOLKIT | {"x-ms-range": "bytes=1-"}).expect(206)
    request("GET", f"{own_url[:-8]}00000000", headers=TOOLKIT).expect(403)


def test_the_toolkit_is_not_redirected_from_https_to_http(start_server, s3_front):
    server = start_server(**s3_front.settings(), **DIRECT)
    server.client().save("key", PAYLOAD)
    url = server.client().lookup("key").url
    request("GET", url, headers=TOOLKIT).expect(302)
    behind_tls = TOOLKIT | {"X-Forwarded-Proto": "https"}
    assert request("GET", url, headers=behind_tls).expect(200).body == PAYLOAD


def test_a_redirect_has_expired_when_the_toolkit_would_print_it(start_server, s3_front):
    server = start_server(**s3_front.settings("container"), **DIRECT)
    server.client().save("key", PAYLOAD)
    url = direct_url(server)
    lifetime = url_expiry(dict(parse_qsl(urlsplit(url).query)), "X-Amz") - time.time()
    assert 2 * 60 < lifetime <= 3 * 60
    assert blob.download(url) == PAYLOAD


@pytest.mark.parametrize("source", ["container", "profile"])
def test_credentials_that_may_end_soon_sign_nothing(start_server, s3_front, source):
    s3_front.identity.lifetime_seconds = 3 * 60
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


def test_azurite_itself_takes_our_signatures_and_no_other(start_server, azurite):
    container = azurite.bucket()
    server = start_server(**container.settings, **DIRECT)
    server.client().save("key", PAYLOAD, block_size=32 * KIB)
    wait_for_merges(container)
    url = direct_url(server)
    assert url.startswith(f"{azurite.url}/{ACCOUNT}/{container.name}/gh-actions-cache/")
    assert blob.download(url) == PAYLOAD
    request("GET", url.replace("sp=r", "sp=rw")).expect(403)
    request("DELETE", url).expect(403)


def test_with_entra_one_delegation_key_signs_as_azures_sdk_does(start_server, azure_front):
    server = start_server(**azure_front.settings("workload-identity"), **DIRECT)
    server.client().save("key", PAYLOAD)
    urls = [direct_url(server) for _ in range(3)]
    assert blob.download(urls[0]) == PAYLOAD
    assert azure_front.counts["delegate"] == 1
    key = base64.b64encode(azure_front.delegation_key).decode()
    signature = call_azure_sdk("sign-again", urls[0], ACCOUNT, key).decode()
    assert dict(parse_qsl(urlsplit(urls[0]).query))["sig"] == signature


@pytest.mark.parametrize(("source", "asked"), [("sas", 0), ("client-secret", 1)])
def test_without_a_key_from_azure_we_serve(start_server, azure_front, source, asked):
    azure_front.inject(refuse(403, "AuthorizationPermissionMismatch"), "delegate", times=ALWAYS)
    server = start_server(**azure_front.settings(source), **DIRECT)
    server.client().save("key", PAYLOAD)
    for _ in range(3):
        assert url_for_toolkit(server).startswith(server.url)
    assert azure_front.counts["delegate"] == asked
