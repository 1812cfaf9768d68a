"""The Azure Blob calls that clients make on signed URLs."""

import base64
import os
from collections.abc import Iterable
from urllib.parse import quote
from xml.etree import ElementTree

from harness.web import Response, request


def new_block_id() -> str:
    """Random, as OpenDAL's are, so that it says nothing about order."""
    return base64.b64encode(os.urandom(16)).decode()


def block_url(url: str, block_id: str) -> str:
    return f"{url}&comp=block&blockid={quote(block_id, safe='')}"


def block_list(block_ids: Iterable[str]) -> bytes:
    items = "".join(f"<Latest>{block_id}</Latest>" for block_id in block_ids)
    return f'<?xml version="1.0" encoding="utf-8"?><BlockList>{items}</BlockList>'.encode()


def put_blob(url: str, payload: bytes) -> Response:
    return request("PUT", url, payload, {"x-ms-blob-type": "BlockBlob"})


def put_block(url: str, block_id: str, data: bytes) -> Response:
    return request("PUT", block_url(url, block_id), data)


def put_block_list(url: str, block_ids: Iterable[str]) -> Response:
    return request("PUT", f"{url}&comp=blocklist", block_list(block_ids))


def refusal(response: Response, status: int) -> str:
    """Asserts that the reply is Azure's error form, and returns its message."""
    error = ElementTree.fromstring(response.expect(status).body)
    assert response.headers["Content-Type"] == "application/xml"
    assert response.headers["x-ms-error-code"] == error.findtext("Code")
    assert error.findtext("Message")
    return error.findtext("Message")


def download(url: str) -> bytes:
    return request("GET", url).expect(200).body
