"""Azure's Shared Key and shared access signatures, for the one account that tests use."""

import base64
import hmac
from urllib.parse import parse_qsl, urlencode

ACCOUNT = "testaccount"
ACCOUNT_KEY = bytes(range(192, 256))
VERSION = "2021-08-06"

_SIGNED_HEADERS = (
    *("content-encoding", "content-language", "content-length", "content-md5", "content-type"),
    *("date", "if-modified-since", "if-match", "if-none-match", "if-unmodified-since", "range"),
)
_DELEGATION_FIELDS = ("skoid", "sktid", "skt", "ske", "sks", "skv", "saoid", "suoid", "scid")


def _sign(key: bytes, lines: list[str]) -> str:
    return base64.b64encode(hmac.digest(key, "\n".join(lines).encode(), "sha256")).decode()


def shared_key(method: str, target: str, headers: dict[str, str], size: int) -> str:
    """The Authorization header. The names of `headers` are in lower case."""
    path, _, query = target.partition("?")
    headers = headers | {"content-length": str(size or "")}
    lines = [
        method,
        *(headers.get(name, "") for name in _SIGNED_HEADERS),
        *(f"{name}:{headers[name]}" for name in sorted(headers) if name.startswith("x-ms-")),
        f"/{ACCOUNT}{path}",
        *(f"{name}:{value}" for name, value in sorted(parse_qsl(query))),
    ]
    return f"SharedKey {ACCOUNT}:{_sign(ACCOUNT_KEY, lines)}"


def sas_signature(key: bytes, resource: str, query: dict[str, str]) -> str:
    """`resource` is /container or /container/blob."""
    names = [
        *("sp", "st", "se", "resource"),
        *(_DELEGATION_FIELDS if "skoid" in query else ["si"]),
        *("sip", "spr", "sv", "sr", "snapshot", "ses", "rscc", "rscd", "rsce", "rscl", "rsct"),
    ]
    fields = query | {"resource": f"/blob/{ACCOUNT}{resource}"}
    return _sign(key, [fields.get(name, "") for name in names])


def container_sas(container: str) -> str:
    """As an operator would make one."""
    query = {"sp": "rwdl", "se": "2100-01-01T00:00:00Z", "sv": VERSION, "sr": "c"}
    return urlencode(query | {"sig": sas_signature(ACCOUNT_KEY, f"/{container}", query)})
