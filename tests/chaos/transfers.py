"""Downloads whose every byte is checked, and uploads that go as the real clients' do."""

import base64
import random
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPException, IncompleteRead

from chaos.ledger import GrantedHit, Ledger, payload_of
from harness import blob
from harness.client import CacheClient, Hit, Upload, V1Client
from harness.payloads import pieces
from harness.web import Response, UnfinishedRequest, connect

# The harness's clients assert success.
FAILURES = (OSError, HTTPException, AssertionError)

# Longer than a fault lasts, so that uploads outlive a killed replica.
RETRY_SECONDS = 10
LONGEST_PAUSE_SECONDS = 0.2


def checked_get(ledger: Ledger, key: str, url: str, headers: dict, expected: bytes) -> int:
    """Returns the status. What arrived of a body that was cut short must be right too."""
    connection, target = connect(url)
    with closing(connection):
        connection.request("GET", target, None, headers)
        reply = connection.getresponse()
        if reply.status in (200, 206):
            try:
                ledger.check_bytes(key, reply.read(), expected)
            except IncompleteRead as cut:
                ledger.count("restores: cut short")
                ledger.check_bytes(key, cut.partial, expected[: len(cut.partial)])
                raise
        return reply.status


def download(ledger: Ledger, hit: Hit | GrantedHit, span: range | None = None) -> int:
    payload = payload_of(hit.key)
    if not span:
        return checked_get(ledger, hit.key, hit.url, {}, payload)
    headers = {"Range": f"bytes={span.start}-{span.stop - 1}"}
    return checked_get(ledger, hit.key, hit.url, headers, payload[span.start : span.stop])


class BlockSender:
    """Sends one Upload's blocks, with pauses so that faults fall between and within them."""

    def __init__(self, client: CacheClient, upload: Upload, dice: random.Random, reroute: Callable):
        self._client = client
        self._upload = upload
        self._dice = dice
        self._reroute = reroute
        self.has_retried = False

    def send(self, payload: bytes, block_count: int):
        blocks = pieces(payload, len(payload) // block_count + 1)
        # A block's place in a shared Part follows from its offset, its id or its turn.
        ids = self._dice.choice([_indexed_ids, _opaque_ids])(len(blocks))
        order = list(range(len(blocks)))
        if self._dice.random() < 0.5:
            self._dice.shuffle(order)
        if order and self._dice.random() < 0.1:
            order.append(self._dice.choice(order))  # As after a reply that was lost.

        for index in order:
            time.sleep(self._dice.uniform(0, LONGEST_PAUSE_SECONDS))
            self._send_block(ids[index], *blocks[index])
        if not isinstance(self._client, V1Client):
            self._retry(lambda: blob.put_block_list(self._upload.url, ids))

    def _send_block(self, block_id: str, offset: int, data: bytes):
        if self._dice.random() < 0.2:
            self._upload.url = self._reroute(self._upload.url)
        if isinstance(self._client, V1Client):
            self._retry(lambda: self._client.send_chunk(self._upload, offset, data))
            return
        if self._dice.random() < 0.15:
            self._break_off(block_id, len(data))
        self._retry(lambda: blob.put_block(self._upload.url, block_id, data))

    def _break_off(self, block_id: str, size: int):
        """With wrong bytes, which would show if any of them stayed in the payload."""
        url = blob.block_url(self._upload.url, block_id)
        with suppress(*FAILURES), UnfinishedRequest("PUT", url, size) as unfinished:
            unfinished.send(bytes(self._dice.randrange(size)))

    def _retry(self, send: Callable[[], Response]):
        deadline = time.monotonic() + RETRY_SECONDS
        while time.monotonic() < deadline:
            with suppress(OSError, HTTPException):
                if (response := send()).status < 500:
                    assert response.status in (201, 204), response
                    return
            self.has_retried = True
            time.sleep(LONGEST_PAUSE_SECONDS)
        raise TimeoutError("gave up on a block")


def _indexed_ids(count: int) -> list[str]:
    """As the toolkit's are."""
    prefix = uuid.uuid4()
    return [base64.b64encode(f"{prefix}{index:012}".encode()).decode() for index in range(count)]


def _opaque_ids(count: int) -> list[str]:
    return [blob.new_block_id() for _ in range(count)]
