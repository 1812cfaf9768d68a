"""Payloads whose bytes follow from a name, so that a misplaced byte shows."""

import hashlib

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# Too large for the database, so a payload of this size goes to the store.
NOT_SMALL = 65 * KIB


def make_payload(size: int, name: str = "") -> bytes:
    """Incompressible, and the same on every run."""
    key = hashlib.sha256(name.encode()).digest()
    return Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor().update(bytes(size))


def pieces(payload: bytes, size: int) -> list[tuple[int, bytes]]:
    """Cuts a payload into (offset, bytes) pairs."""
    return [(offset, payload[offset : offset + size]) for offset in range(0, len(payload), size)]
