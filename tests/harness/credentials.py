"""Credentials that must open nothing."""

import hmac
import json
import re
import time

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from harness.issuer import Issuer
from harness.tokens import SigningKey, base64url, signing_input


def invalid_tokens(issuer: Issuer, repository: str) -> dict[str, str | None]:
    """Tokens for that repository, by what is wrong with each."""
    key, claims, now = issuer.keys[-1], issuer.claims(repository=repository), int(time.time())
    public_key = key.private_key.public_key().public_bytes(
        Encoding.PEM, PublicFormat.SubjectPublicKeyInfo
    )
    symmetric = signing_input({"alg": "HS256", "kid": key.key_id}, claims)
    header, _, signature = issuer.token(repository="someone/else").split(".")

    def signed(**overrides) -> str:
        return issuer.token(repository=repository, **overrides)

    return {
        "no token": None,
        "an empty token": "",
        "not a JWT": "a.b.c",
        "signed by a stranger": SigningKey().sign(claims, kid=key.key_id, x5t=key.thumbprint),
        "claims swapped": f"{header}.{base64url(json.dumps(claims).encode())}.{signature}",
        "no signature": signing_input({"alg": "none", "kid": key.key_id}, claims) + ".",
        "the public key as an HMAC secret": (
            f"{symmetric}.{base64url(hmac.digest(public_key, symmetric.encode(), 'sha256'))}"
        ),
        "another algorithm named": key.sign(claims, alg="RS512"),
        "expired": signed(exp=now - 600),
        "no expiry": signed(exp=None),
        "not yet valid": signed(nbf=now + 3600),
        "another issuer": signed(iss=f"{issuer.name}/other"),
        "no repository": signed(repository_id=None),
        "unreadable scopes": signed(ac="[{"),
    }


def invalid_urls(url: str, other_location: str, other_direction: str) -> dict[str, str]:
    """Misuses of a signed URL, given sound ones for another location and the other direction."""
    path, query = url.split("?")
    return {
        "no signature": path,
        "an empty signature": re.sub(r"sig=\w+", "sig=", url),
        "a shortened signature": url[:-2],
        "a changed signature": url[:-1] + ("0" if url[-1] != "0" else "1"),
        "a later expiry": re.sub(r"expires=(\d+)", lambda m: f"expires={int(m[1]) + 1}", url),
        "another location": f"{other_location.split('?')[0]}?{query}",
        "the other direction": other_direction,
        "the other direction's signature": f"{path}?{other_direction.split('?')[1]}",
    }
