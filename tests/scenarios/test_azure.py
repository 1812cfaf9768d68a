"""What Azure's clients ask of a signed URL is done, or is refused by name."""

import base64
import hashlib

import pytest

from harness import blob
from harness.azure import call_azure_sdk
from harness.buildkit import BUILDKIT_VERSION
from harness.client import VERSION
from harness.payloads import MIB, make_payload
from harness.web import Response, request

pytestmark = pytest.mark.one_backend

PAYLOAD = make_payload(MIB + 7)
# The published check value of CRC-64/NVME, and its input.
DIGITS = b"123456789"
DIGITS_CRC64 = base64.b64encode((0xAE8B14860A799888).to_bytes(8, "little")).decode()


def md5_of(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data).digest()).decode()


@pytest.fixture
def client(repository):
    return repository.client()


@pytest.fixture
def source(client) -> str:
    client.save("source", PAYLOAD, block_size=MIB // 3)
    return client.lookup("source").url


def copy_block(url: str, source: str, **headers) -> Response:
    headers = {f"x-ms-source-{name.replace('_', '-')}": value for name, value in headers.items()}
    return request("PUT", blob.block_url(url, "id"), b"", headers | {"x-ms-copy-source": source})


@pytest.mark.slow
@pytest.mark.parametrize("way", ["whole", "blocks", "stream", "appended"])
def test_the_sdk_uploads(client, way):
    upload = client.reserve("key")
    call_azure_sdk(f"upload-{way}", upload.url, payload=PAYLOAD)
    client.finalize(upload, len(PAYLOAD))
    assert client.restore("key") == PAYLOAD


@pytest.mark.slow
@pytest.mark.parametrize("offset", [0, 12345])
@pytest.mark.parametrize("way", ["stream", "blocks"])
def test_the_sdk_downloads(source, way, offset):
    assert call_azure_sdk(f"download-{way}", source, offset) == PAYLOAD[offset:]


def test_the_sdk_builds_a_payload_on_an_earlier_one(client, source):
    upload = client.reserve("key")
    call_azure_sdk("upload-after-copy", upload.url, source, 5, MIB - 10, payload=b"more")
    client.finalize(upload, MIB - 6)
    assert client.restore("key") == PAYLOAD[5 : MIB - 5] + b"more"


def test_a_source_is_copied_whole_and_never_fetched(client, source, results_origin):
    upload = client.reserve("key")
    copy_block(upload.url, source.replace(client.base_url, results_origin.url)).expect(201)
    blob.put_block_list(upload.url, ["id"]).expect(201)
    client.finalize(upload, len(PAYLOAD))
    assert client.restore("key") == PAYLOAD
    assert results_origin.requests == []


@pytest.mark.parametrize("version", [VERSION, BUILDKIT_VERSION])
def test_any_other_source_is_refused_by_name(client, source, results_origin, version):
    url = client.reserve("key", version).url
    for other, status in {
        f"{results_origin.url}/container/blob": 400,
        url: 400,
        url.replace("/upload/", "/download/"): 403,
        source.partition("?")[0]: 403,
        source.replace("expires=", "expires=1"): 403,
    }.items():
        assert "x-ms-copy-source" in blob.refusal(copy_block(url, other), status)
    for stretch in (f"bytes={len(PAYLOAD)}-", "0-5"):
        assert "x-ms-source-range" in blob.refusal(copy_block(url, source, range=stretch), 400)
    wrong = copy_block(url, source, content_md5=md5_of(b"other"))
    assert "x-ms-source-content-md5" in blob.refusal(wrong, 400)
    assert results_origin.requests == []


def test_what_is_not_implemented_is_refused_by_name(client, source):
    upload = client.reserve("key")
    for name, value in {
        "x-ms-copy-source": source,
        "x-ms-source-range": "bytes=0-1",
        "x-ms-blob-type": "PageBlob",
        "x-ms-structured-body": "XSM/1.0; properties=crc64",
        "x-ms-encryption-key": "c2VjcmV0",
        "X-MS-Meta-Owner": "me",
        "If-Match": "*",
    }.items():
        assert name in blob.refusal(request("PUT", upload.url, b"data", {name: value}), 400)
    assert "metadata" in blob.refusal(request("PUT", f"{upload.url}&comp=metadata", b""), 400)
    client.refusal(client.send_finalize(upload, 4), 400)

    for query in ("comp=blocklist", "snapshot=2020"):
        assert query in blob.refusal(request("GET", f"{source}&{query}"), 400)
    name = "x-ms-range-get-content-md5"
    assert name in blob.refusal(request("GET", source, None, {name: "true"}), 400)
    request("GET", source, None, {name: "false"}).expect(200)


def test_a_download_heeds_conditions_on_its_etag(source):
    etag = request("HEAD", source).expect(200).headers["ETag"]
    assert request("GET", source, None, {"If-Match": etag}).expect(200).body == PAYLOAD
    assert request("GET", source, None, {"If-None-Match": '"other"'}).expect(200).body == PAYLOAD
    blob.refusal(request("GET", source, None, {"If-Match": '"other"'}), 412)
    request("GET", source, None, {"If-None-Match": etag}).expect(304)


@pytest.mark.parametrize("version", [VERSION, BUILDKIT_VERSION])
@pytest.mark.parametrize(
    ("name", "value"), [("Content-MD5", md5_of(DIGITS)), ("x-ms-content-crc64", DIGITS_CRC64)]
)
def test_bytes_that_do_not_have_their_checksum_are_refused(client, version, name, value):
    upload = client.reserve("key", version)
    block = blob.block_url(upload.url, "id")
    request("PUT", block, iter([DIGITS[:4], DIGITS[4:]]), {name: value}).expect(201)
    for url in (block, upload.url, f"{upload.url}&comp=appendblock"):
        assert name in blob.refusal(request("PUT", url, b"123456780", {name: value}), 400)
    assert name in blob.refusal(request("PUT", block, DIGITS, {name: "not base64"}), 400)

    url, listed = f"{upload.url}&comp=blocklist", blob.block_list(["id"])
    assert name in blob.refusal(request("PUT", url, listed, {name: value}), 400)
    request("PUT", url, listed, {"Content-MD5": md5_of(listed)}).expect(201)
    client.finalize(upload, len(DIGITS))
    assert client.restore("key", version=version) == DIGITS


def test_the_md5_of_a_whole_blob_and_of_a_v1_chunk_is_checked_too(repository, client):
    name = "x-ms-blob-content-md5"
    wrong = request("PUT", client.reserve("blob").url, b"other", {name: md5_of(DIGITS)})
    assert name in blob.refusal(wrong, 400)

    v1 = repository.client("v1")
    upload = v1.reserve("chunk")
    v1.headers["Content-MD5"] = md5_of(DIGITS)
    assert "Content-MD5" in v1.refusal(v1.send_chunk(upload, 0, b"other"), 400)
    v1.send_chunk(upload, 0, DIGITS).expect(204)
