"""Job tokens in the shape that GitHub gives them, and the keys that sign them."""

import base64
import hashlib
import json
import time
import uuid
from collections.abc import Mapping

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

READ, WRITE, READ_WRITE = 1, 2, 3
MAIN = "refs/heads/main"
REPOSITORY = "octo-org/app"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _compact(value) -> str:
    return json.dumps(value, separators=(",", ":"))


def signing_input(header: Mapping, claims: Mapping) -> str:
    """The first two parts of a JWT."""
    return ".".join(base64url(_compact(part).encode()) for part in (header, claims))


def numeric_id(name: str) -> str:
    """The id that tokens give to this repository or owner."""
    return str(int.from_bytes(hashlib.sha256(name.lower().encode()).digest()[:6], "big"))


def job_claims(
    issuer: str,
    repository: str = REPOSITORY,
    scopes: Mapping[str, int] | None = None,
    id_token: bool = False,
    **overrides,
) -> dict:
    """The claims of a new job. `scopes` maps refs to permissions; an override of None omits.

    As at GitHub, there are ids and no names unless the job has `id-token: write`.
    """
    scopes = {MAIN: READ_WRITE} if scopes is None else scopes
    owner = repository.partition("/")[0]
    ref = next(iter(scopes), MAIN)
    run, job, now = uuid.uuid4(), uuid.uuid4(), int(time.time())
    details = {
        "actor": "octocat",
        "event_name": "push",
        "ref": ref,
        "repository": repository,
        "repository_id": overrides.get("repository_id", numeric_id(repository)),
        "repository_owner": owner,
        "repository_owner_id": overrides.get("repository_owner_id", numeric_id(owner)),
        "repository_visibility": "private",
        "run_id": "9876543210",
        "workflow_ref": f"{repository}/.github/workflows/ci.yml@{ref}",
    }
    claims = {
        "IdentityTypeClaim": "System:ServiceIdentity",
        "ac": _compact([{"Scope": scope, "Permission": bits} for scope, bits in scopes.items()]),
        "acsl": "10",
        "aud": f"vso:{run}",
        "exp": now + 6 * 3600,
        "iat": now,
        "iss": issuer,
        "job_id": str(job),
        "nameid": str(uuid.uuid4()),
        "nbf": now - 300,
        "oidc_extra": _compact(details) if id_token else None,
        "oidc_sub": f"repo:{repository}:ref:{ref}" if id_token else None,
        "orch_id": f"{run}.build.__default",
        "owner_id": f"O_{numeric_id(owner)}",
        "plan_id": str(run),
        "repository_id": numeric_id(repository),
        "repository_owner_id": numeric_id(owner),
        "repository_visibility": "private",
        "run_id": details["run_id"],
        "runner_type": "self-hosted",
        "scp": f"Actions.Results:{run}:{job} Actions.Runner:{run}:{job}",
        **overrides,
    }
    return {name: value for name, value in claims.items() if value is not None}


class SigningKey:
    def __init__(self, bits: int = 2048):
        self.private_key = rsa.generate_private_key(public_exponent=65537, key_size=bits)
        self.key_id = str(uuid.uuid4())
        self.thumbprint = base64url(uuid.uuid4().bytes)

    def public_jwk(self) -> dict:
        numbers = self.private_key.public_key().public_numbers()
        return {
            "kty": "RSA",
            "alg": "RS256",
            "use": "sig",
            "kid": self.key_id,
            "x5t": self.thumbprint,
            "n": base64url(numbers.n.to_bytes(self.private_key.key_size // 8, "big")),
            "e": base64url(numbers.e.to_bytes(3, "big")),
        }

    def sign(self, claims: Mapping, **header_overrides) -> str:
        """Returns a JWT. A header override of None omits that member."""
        header = {"alg": "RS256", "typ": "JWT", "kid": self.key_id, "x5t": self.thumbprint}
        header = {name: value for name, value in (header | header_overrides).items() if value}
        content = signing_input(header, claims)
        signature = self.private_key.sign(content.encode(), padding.PKCS1v15(), hashes.SHA256())
        return f"{content}.{base64url(signature)}"
