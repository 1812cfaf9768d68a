"""Reaching a bucket: credentials, proxies, certificates, and what a failed start-up says."""

import re

import pytest

from harness.azure_front import AzureFront
from harness.bucket_contents import wait_for_merges
from harness.bucket_front import ALWAYS, refuse, serve_a_web_page
from harness.certificate import Certificate
from harness.cloud_identity import AWS_SOURCES, AZURE_SOURCES, GOOGLE_SOURCES
from harness.gcs_front import GcsFront
from harness.payloads import KIB, MIB, make_payload
from harness.s3_front import S3Front
from harness.server import Server
from harness.service import LOOPBACK, ReservedPort
from harness.tools import PROJECT_ROOT
from harness.web import Response

pytestmark = [pytest.mark.one_backend, pytest.mark.slow]

PAYLOAD = make_payload(KIB)


@pytest.fixture
def start_up_failure(issuer, cleanup):
    """Returns what a server with these settings says as it refuses to start."""

    def attempt(settings: dict, **more) -> str:
        server = Server(issuer, **settings | more)
        cleanup.callback(server.close)
        result = server.run()
        assert result.returncode in (1, 2), result.stderr
        return result.stderr

    return attempt


def assert_works(server, key: str = "key"):
    server.client().save(key, PAYLOAD)
    assert server.client().restore(key) == PAYLOAD


FRONT_OF = {
    **dict.fromkeys(AWS_SOURCES[1:], "s3_front"),
    **dict.fromkeys(GOOGLE_SOURCES, "gcs_front"),
    **dict.fromkeys(AZURE_SOURCES, "azure_front"),
}


@pytest.mark.parametrize("source", FRONT_OF)
def test_credentials_that_end_early_are_renewed_unnoticed(start_server, request, source):
    front = request.getfixturevalue(FRONT_OF[source])
    server = start_server(**front.settings(source), LOCAL_CACHE_MAX_SIZE_BYTES=0, DEBUG=1)
    assert_works(server)
    front.identity.rotate()
    assert server.client().restore("key") == PAYLOAD
    front.identity.rotate()
    assert_works(server, "another")
    assert len(front.identity.issued) <= 6
    server.stop()
    assert not [secret for secret in front.identity.secrets() if secret in server.log()]


@pytest.mark.parametrize(
    ("source", "status", "codes"),
    [
        ("web-identity", 400, ["Throttling", "InvalidIdentityToken"]),
        ("virtual-machine", 410, ["Gone"]),
    ],
)
def test_start_up_rides_out_a_passing_refusal_of_credentials(
    start_server, request, source, status, codes
):
    front = request.getfixturevalue(FRONT_OF[source])
    bodies = (
        f"<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>" for code in codes
    )
    front.identity.refusals = [Response(status, body.encode()) for body in bodies]
    assert_works(start_server(**front.settings(source)))
    assert not front.identity.refusals


@pytest.mark.parametrize("source", ["account-key", "sas", "workload-identity"])
def test_azure_joins_parts_itself_under_each_kind_of_authority(start_server, azure_front, source):
    server = start_server(**azure_front.settings(source), LOCAL_CACHE_MAX_SIZE_BYTES=0, DEBUG=1)
    server.client().save("key", PAYLOAD, block_size=300)
    wait_for_merges(azure_front.bucket)
    assert (azure_front.counts["copy"], azure_front.counts["complete"]) == (4, 1)
    assert server.client().restore("key") == PAYLOAD
    assert not re.search("AccountKey|sig=| warning ", server.log())


def test_what_azure_and_entra_refuse_is_explained(start_up_failure, azure_front):
    string = azure_front.bucket.connection_string(azure_front.url).replace("Key=", "Key=AAAA")
    assert "the key, SAS or token is wrong" in start_up_failure(
        azure_front.settings(), STORAGE_AZBLOB_CONNECTION_STRING=string
    )
    assert "the bucket does not exist: check STORAGE_AZBLOB_CONTAINER" in start_up_failure(
        azure_front.settings(), STORAGE_AZBLOB_CONTAINER="missing"
    )
    settings = azure_front.settings("client-secret")
    message = start_up_failure(settings, AZURE_CLIENT_SECRET="wrong")
    assert "Entra answered 401 invalid_client: AADSTS7000215" in message
    assert "needs AZURE_TENANT_ID" in start_up_failure(settings, AZURE_TENANT_ID=None)
    assert "no credentials: set STORAGE_AZBLOB_CONNECTION_STRING" in start_up_failure(
        azure_front.settings("virtual-machine"), AZURE_CLIENT_ID="another"
    )


def test_the_documented_policy_is_enough(start_server, start_up_failure, minio):
    bucket = minio.bucket()
    policy = re.search(r"```json(.*?)```", (PROJECT_ROOT / "docs/stores.md").read_text(), re.S)[1]
    settings = bucket.settings | minio.keys_limited_to(policy.replace("ci-cache", bucket.name))
    server = start_server(**settings, LOCAL_CACHE_MAX_SIZE_BYTES=0)
    payload = make_payload(6 * MIB)
    server.client().save("key", payload, block_size=5 * MIB)
    wait_for_merges(bucket)
    assert server.client().restore("key") == payload
    assert " warning " not in server.log()
    assert "the right s3:PutObject" in start_up_failure(settings, STORAGE_PREFIX="elsewhere")


def test_a_missing_bucket_is_named(start_up_failure, bucket):
    bucket.destroy()
    message = start_up_failure(bucket.settings)
    assert bucket.name in message
    assert "the bucket does not exist: check STORAGE_" in message


@pytest.mark.parametrize(
    ("setting", "value", "advice"),
    [
        ("AWS_REGION", "us-east-1", "is in region eu-test-1, not us-east-1: set AWS_REGION"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "the secret key is wrong"),
        ("AWS_ACCESS_KEY_ID", "wrong", "the access key is unknown"),
    ],
)
def test_what_minio_refuses_is_explained(start_up_failure, minio, setting, value, advice):
    assert advice in start_up_failure(minio.bucket().settings | {setting: value})


def test_a_redirect_to_another_region_is_named_and_not_followed(start_up_failure, s3_front):
    headers = {"x-amz-bucket-region": "ap-south-1", "Location": s3_front.url}
    s3_front.inject(lambda *_: Response(301, b"", headers))
    assert "is in region ap-south-1" in start_up_failure(s3_front.settings())
    assert len(s3_front.requests) == 1


@pytest.mark.parametrize(
    ("kinds", "rights"),
    [
        (["put"], ("s3:PutObject", "storage.objects.create", "to write")),
        (["stat", "get"], ("s3:GetObject", "storage.objects.get", "to read")),
        (["list"], ("s3:ListBucket", "storage.objects.list", "to list")),
        (["delete"], ("s3:DeleteObject", "storage.objects.delete", "to delete")),
    ],
)
def test_a_missing_right_is_named(start_up_failure, front, kinds, rights):
    front.inject(refuse(403, "AccessDenied"), *kinds, times=ALWAYS)
    right = rights[[S3Front, GcsFront, AzureFront].index(type(front))]
    assert f"the right {right}" in start_up_failure(front.settings())


def test_a_403_for_a_missing_object_names_the_right_to_list(start_up_failure, s3_front):
    s3_front.hides_absence = True
    assert "s3:ListBucket to see that an object is missing" in start_up_failure(s3_front.settings())


def test_an_endpoint_that_is_no_bucket_is_refused(start_up_failure, front):
    front.inject(serve_a_web_page(200), times=ALWAYS)
    assert "check the endpoint" in start_up_failure(front.settings())


def test_having_no_credentials_is_named(start_up_failure, s3_front, gcs_front):
    assert "no credentials: set AWS_ACCESS_KEY_ID" in start_up_failure(
        s3_front.bucket.settings | s3_front.own_settings()
    )
    assert "STS answered 403 AccessDenied" in start_up_failure(
        s3_front.settings("web-identity"), AWS_ROLE_ARN="arn:aws:iam::1:role/other"
    )
    assert "needs STORAGE_GCS_SERVICE_ACCOUNT_KEY" in start_up_failure(
        gcs_front.bucket.settings | gcs_front.own_settings()
    )


def test_s3_warns_of_what_would_be_billed_unseen(start_server, s3_front):
    versioning = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    s3_front.bucket.service.send("PUT", f"/{s3_front.bucket.name}?versioning=", versioning).expect(
        200
    )
    s3_front.inject(refuse(403, "AccessDenied"), "uploads", "abort", times=ALWAYS)
    server = start_server(**s3_front.settings())
    for text in ["versioning on", "s3:ListBucketMultipartUploads", "s3:AbortMultipartUpload"]:
        server.wait_for_log(text)


def test_gcs_warns_of_soft_delete(start_server, gcs_front):
    description = {"softDeletePolicy": {"retentionDurationSeconds": "604800"}}
    gcs_front.inject(lambda *_: Response.of_json(description), "describe")
    start_server(**gcs_front.settings()).wait_for_log("soft delete on")


def test_azure_warns_of_soft_delete(start_server, azure_front):
    policy = "<DeleteRetentionPolicy><Enabled>true</Enabled><Days>7</Days></DeleteRetentionPolicy>"
    body = f"<StorageServiceProperties>{policy}</StorageServiceProperties>".encode()
    azure_front.inject(lambda *_: Response(200, body, {"x-ms-request-id": "1"}), "describe")
    start_server(**azure_front.settings()).wait_for_log("soft delete on")


def test_the_bucket_can_be_named_in_the_host(start_server, s3_front):
    # libcurl takes every name under localhost for loopback, and looks none up.
    endpoint = {"AWS_ENDPOINT_URL": f"http://localhost:{s3_front.port}"}
    assert_works(start_server(**s3_front.settings() | endpoint, STORAGE_S3_ADDRESSING="virtual"))
    hosts = {request.headers["Host"] for request in s3_front.requests}
    assert hosts == {f"{s3_front.bucket.name}.localhost:{s3_front.port}"}


def test_a_proxy_carries_calls_to_the_bucket_but_not_to_imds(start_server, s3_front, cleanup):
    closed_port = ReservedPort()
    cleanup.callback(closed_port.close)
    settings = s3_front.settings("instance") | {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{closed_port.number}",
        "http_proxy": s3_front.url,
        "SKIP_TOKEN_VALIDATION": True,  # The issuer is not behind that proxy.
    }
    assert_works(start_server(**settings))


def test_a_private_authority_is_trusted_once_named(start_server, minio, identity, tmp_path):
    certificate = Certificate(tmp_path, "bucket")
    with S3Front(minio.bucket(), identity).over_tls(certificate) as front:
        assert_works(start_server(**front.settings(), AWS_CA_BUNDLE=certificate.file))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("other.pem", "SSL certificate problem"),
        ("missing.pem", "cannot read the trusted authorities"),
    ],
)
def test_no_other_authority_is_trusted(start_up_failure, minio, identity, tmp_path, name, cause):
    Certificate(tmp_path, "other")
    with S3Front(minio.bucket(), identity).over_tls(Certificate(tmp_path, "bucket")) as front:
        assert cause in start_up_failure(front.settings(), SSL_CERT_FILE=tmp_path / name)
